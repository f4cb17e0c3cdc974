//! A GPU's scans. Along the last axis, each thread takes a segment of a tile in shared memory, and starts from the
//! running total of the earlier groups of segments, then of the earlier segments of its group. Along another axis, each thread takes a part of one lane.

use super::steps::{finish, identity, lift, merge};
use crate::kernel::{Block, Input, Number, Output, Value};
use crate::ops::lanes::around;
use crate::{Result, TensorRef, kernel};

pub(super) const THREADS: usize = 128;
pub(super) const SEGMENT: usize = 16;
pub(super) const GROUP: usize = 8;
pub(super) const TILE: usize = THREADS * SEGMENT;
/// A tile has a gap after every so many elements, which puts the segments' starts in different banks.
const BANKS: usize = 32;
const PADDED_TILE: usize = TILE + TILE / BANKS;

/// How the rows of a flat tensor are dealt out to blocks.
#[derive(Clone, Copy, Value)]
struct Rows {
    len: usize,
    part_len: usize,
    /// A block takes this many whole rows, with `span` threads for each, or else one part of a row.
    together: u32,
    span: u32,
}

/// The tile only lets neighbouring threads touch neighbouring elements. With a `ROOM` of one, they do without it.
#[kernel]
fn scan_rows<T: Number, S: Number, O: Number, const OP: u8, const ROOM: usize>(
    block: &Block<THREADS>,
    #[index] [group, part]: [usize; 2],
    x: &Input<T, 1>,
    carried: &Input<S, 2>,
    y: &Output<O, 1>,
    rows: Rows,
) {
    let Rows { len, part_len, together, span } = rows;
    let start = group * together as usize * len + part * part_len;
    let end = x.len().min(start + together as usize * part_len.min(len - part * part_len));
    let mut tile = block.shared::<[O; ROOM]>();
    let mut totals = block.shared::<[S; THREADS]>();
    let mut groups = block.shared::<[S; THREADS]>();
    let mut carry =
        block.per_thread(if part > 0 { carried[[group, part - 1]] } else { identity::<S, OP>() });
    let mut items = block.per_thread([S::ZERO; SEGMENT]);
    let mut segment = block.per_thread((0u32, 0u32));
    let mut lanes = block.per_thread(0usize);
    block.each(|thread| lanes[thread] = (thread as u32 % span) as usize);
    for first in (start..end).step_by(TILE) {
        let count = TILE.min(end - first) as u32;
        let first = first.min(x.len());
        if ROOM > 1 {
            block.each(|thread| {
                let mut loaded = [T::ZERO; SEGMENT];
                for i in 0..SEGMENT {
                    if ((i * THREADS + thread) as u32) < count {
                        loaded[i] = x[first + (i * THREADS + thread)];
                    }
                }
                for i in 0..SEGMENT {
                    tile[i * (THREADS + THREADS / BANKS) + thread + thread / BANKS] =
                        loaded[i].cast();
                }
            });
        }
        block.each(|thread| {
            let (row, row_len) = (thread as u32 / span, len.min(TILE) as u32);
            let from = row * row_len + (thread as u32 - row * span) * SEGMENT as u32;
            let own = count.min((row + 1) * row_len).saturating_sub(from);
            let mut total = identity::<S, OP>();
            for i in 0..SEGMENT {
                let position = (from as usize + i) % TILE;
                items[thread][i] = lift::<O, S, OP>(if ROOM == 1 {
                    x[first + position.min(count as usize - 1)].cast()
                } else {
                    tile[position + position / BANKS]
                });
                if (i as u32) < own {
                    total = merge::<S, OP>(total, items[thread][i]);
                }
            }
            (totals[thread], segment[thread]) = (total, (from, own));
        });
        block.each(|thread| {
            if span as usize > GROUP && lanes[thread] & (GROUP - 1) == 0 {
                let mut total = identity::<S, OP>();
                for i in 0..GROUP {
                    if lanes[thread] + i < span as usize {
                        total = merge::<S, OP>(total, totals[(thread + i) % THREADS]);
                    }
                }
                groups[thread] = total;
            }
        });
        block.each(|thread| {
            let ((from, own), lane, mut running) = (segment[thread], lanes[thread], carry[thread]);
            if span as usize > GROUP {
                // Only a row of several tiles needs the carry beyond its own group, and such a row has all the threads.
                for group in 0..THREADS / GROUP {
                    running = if group == lane / GROUP { carry[thread] } else { running };
                    carry[thread] = merge::<S, OP>(
                        carry[thread],
                        groups[(thread - lane + group * GROUP) % THREADS],
                    );
                }
            }
            for i in 0..GROUP - 1 {
                if i < lane % GROUP {
                    running =
                        merge::<S, OP>(running, totals[(thread - lane % GROUP + i) % THREADS]);
                }
            }
            for i in 0..SEGMENT {
                running = merge::<S, OP>(running, items[thread][i]);
                if (i as u32) < own {
                    let position = (from as usize + i) % TILE;
                    if ROOM == 1 {
                        y.set(first + position, finish::<S, O, OP>(running));
                    } else {
                        tile[position + position / BANKS] = finish::<S, O, OP>(running);
                    }
                }
            }
        });
        if ROOM > 1 {
            block.each(|thread| {
                for i in 0..SEGMENT {
                    if ((i * THREADS + thread) as u32) < count {
                        y.set(
                            first + (i * THREADS + thread),
                            tile[i * (THREADS + THREADS / BANKS) + thread + thread / BANKS],
                        );
                    }
                }
            });
        }
    }
}

/// Each thread takes every `THREADS`th element of a part.
#[kernel]
fn total_rows<T: Number, S: Number, const OP: u8>(
    block: &Block<THREADS>,
    #[index] [row, part]: [usize; 2],
    x: &Input<T, 2>,
    part_len: usize,
) -> S {
    let mut totals = block.per_thread(identity::<S, OP>());
    let end = x.shape()[1].min((part + 1) * part_len);
    block.each(|thread| {
        for first in (part * part_len + thread..end).step_by(TILE) {
            let (mut loaded, left) = ([T::ZERO; SEGMENT], TILE.min(end - first) as u32);
            for i in 0..SEGMENT {
                if ((i * THREADS) as u32) < left {
                    loaded[i] = x[[row, first + i * THREADS]];
                }
            }
            for i in 0..SEGMENT {
                if ((i * THREADS) as u32) < left {
                    totals[thread] = merge::<S, OP>(totals[thread], lift::<T, S, OP>(loaded[i]));
                }
            }
        }
    });
    block.reduce(&totals, |a, b| merge::<S, OP>(a, b))
}

/// Up to a segment of a lane, whose loads are all in flight together.
#[kernel(helper)]
fn load_segment<T: Number>(
    x: &Input<T, 3>,
    [outer, first, inner]: [usize; 3],
    left: u32,
) -> [T; SEGMENT] {
    let mut loaded = [T::ZERO; SEGMENT];
    for i in 0..SEGMENT {
        if (i as u32) < left {
            loaded[i] = x[[outer, first + i, inner]];
        }
    }
    loaded
}

#[kernel]
fn scan_columns<T: Number, S: Number, O: Number, const OP: u8>(
    #[index] [outer, part, inner]: [usize; 3],
    x: &Input<T, 3>,
    carried: &Input<S, 3>,
    y: &Output<O, 3>,
    part_len: usize,
) {
    let mut running =
        if part > 0 { carried[[outer, part - 1, inner]] } else { identity::<S, OP>() };
    let end = x.shape()[1].min((part + 1) * part_len);
    for first in (part * part_len..end).step_by(SEGMENT) {
        let (first, left) = (first.min(x.shape()[1]), SEGMENT.min(end - first) as u32);
        let loaded = load_segment(x, [outer, first, inner], left);
        for i in 0..SEGMENT {
            if (i as u32) < left {
                running = merge::<S, OP>(running, lift::<T, S, OP>(loaded[i]));
                y.set([outer, first + i, inner], finish::<S, O, OP>(running));
            }
        }
    }
}

#[kernel]
fn total_columns<T: Number, S: Number, const OP: u8>(
    #[index] [outer, part, inner]: [usize; 3],
    x: &Input<T, 3>,
    part_len: usize,
) -> S {
    let (mut total, end) = (identity::<S, OP>(), x.shape()[1].min((part + 1) * part_len));
    for first in (part * part_len..end).step_by(SEGMENT) {
        let (first, left) = (first.min(x.shape()[1]), SEGMENT.min(end - first) as u32);
        let loaded = load_segment(x, [outer, first, inner], left);
        for i in 0..SEGMENT {
            if (i as u32) < left {
                total = merge::<S, OP>(total, lift::<T, S, OP>(loaded[i]));
            }
        }
    }
    total
}

pub(super) fn totals<T: Number, S: Number, const OP: u8>(
    x: &TensorRef<T>,
    part_len: usize,
    totals: &mut TensorRef<S>,
) -> Result<()> {
    match around(totals.shape(), 1) {
        [rows, parts, 1] => total_rows::with::<T, S, OP>(&x.reshape(&x.shape()[..2])?, part_len)
            .collect_into(&mut *totals.view_mut().into_shape([rows, parts])?),
        _ => total_columns::with::<T, S, OP>(x, part_len).collect_into(totals),
    }
}

pub(super) fn scan<T: Number, S: Number, O: Number, const OP: u8>(
    x: &TensorRef<T>,
    carried: &TensorRef<S>,
    part_len: usize,
    y: &mut TensorRef<O>,
) -> Result<()> {
    let [outer, len, inner] = around(x.shape(), 1);
    let parts = len.div_ceil(part_len);
    if inner > 1 {
        return scan_columns::with::<T, S, O, OP>(x, carried, y, part_len)
            .over([outer, parts, inner])
            .run();
    }
    let span = len.div_ceil(SEGMENT).min(THREADS);
    let rows = Rows { len, part_len, together: (THREADS / span) as u32, span: span as u32 };
    let (x, carried) = (x.reshape([x.len()])?, carried.reshape(&carried.shape()[..2])?);
    let (mut y, blocks) =
        (y.view_mut().into_shape([x.len()])?, [outer.div_ceil(THREADS / span), parts]);
    let room = x.device().info().capabilities().shared_bytes;
    // Only a tile of the largest elements is too much for Metal and DirectX 12.
    if const { size_of::<O>() == 16 } && room < (PADDED_TILE + 2 * THREADS) * size_of::<O>() {
        return scan_rows::with::<T, S, O, OP, 1>(&x, &carried, &mut y, rows).over(blocks).run();
    }
    scan_rows::with::<T, S, O, OP, PADDED_TILE>(&x, &carried, &mut y, rows).over(blocks).run()
}

//! The CPU's scans, in the order of the GPU's.

use super::kernels::{GROUP, SEGMENT, THREADS};
use super::steps::{SUM, finish, identity, lift};
use crate::kernel::Number;
use crate::ops::lanes::around;
use crate::ops::slices::{Unwritten, rows_per_piece, width};
use crate::{Result, TensorRef};
use anyaccel_kernels::__private::vectorised;
use std::mem::MaybeUninit;

/// The neighbouring lanes whose running values are kept at once.
const STRIP: usize = 512;

/// [`steps::merge`](super::steps::merge), which wraps only within a kernel.
#[inline(always)]
fn merge<S: Number, const OP: u8>(a: S, b: S) -> S {
    if OP == SUM { a.plus(b) } else { a.times(b) }
}

pub(super) fn totals<T: Number, S: Number, const OP: u8>(
    x: &TensorRef<T>,
    part_len: usize,
    totals: &mut TensorRef<S>,
) -> Result<()> {
    let [_, len, inner] = around(x.shape(), 1);
    x.device().run_loop("totals", (x, Unwritten(totals)), move |workers, (x, totals)| {
        let parts = x.chunks(len * inner).flat_map(|lanes| lanes.chunks(part_len * inner));
        workers.share(
            width(workers, x.len(), 2),
            parts.zip(totals.chunks_mut(inner)),
            |(part, totals)| {
                vectorised(
                    #[inline(always)]
                    || total_of_part::<T, S, OP>(part, totals),
                )
            },
        );
        Ok(())
    })
}

#[inline(always)]
fn total_of_part<T: Number, S: Number, const OP: u8>(part: &[T], totals: &mut [MaybeUninit<S>]) {
    // A row's threads are lanes too.
    let (mut strip, inner) = ([identity::<S, OP>(); STRIP], totals.len());
    let row_len = if inner == 1 { THREADS } else { inner };
    for (first, totals) in (0..).step_by(STRIP).zip(totals.chunks_mut(STRIP)) {
        strip.fill(identity::<S, OP>());
        for row in part.chunks(row_len) {
            for (total, &x) in strip.iter_mut().zip(&row[first..]) {
                *total = merge::<S, OP>(*total, lift::<T, S, OP>(x));
            }
        }
        for pairs in (0..THREADS.ilog2()).rev().map(|level| 1 << level).filter(|_| inner == 1) {
            (0..pairs).for_each(|pair| {
                strip[pair] = merge::<S, OP>(strip[2 * pair], strip[2 * pair + 1])
            });
        }
        totals.iter_mut().zip(&strip).for_each(|(total, &own)| _ = total.write(own));
    }
}

pub(super) fn scan<T: Number, S: Number, O: Number, const OP: u8>(
    x: &TensorRef<T>,
    carried: &TensorRef<S>,
    part_len: usize,
    y: &mut TensorRef<O>,
) -> Result<()> {
    let [_, len, inner] = around(x.shape(), 1);
    x.device().run_loop("scan", (x, carried, Unwritten(y)), move |workers, (x, carried, y)| {
        // A piece is one part, or several whole lanes' worth.
        let (parts, part_size) = (len.div_ceil(part_len), part_len * inner);
        let together = if parts == 1 { rows_per_piece(part_size) } else { 1 };
        let groups = x.chunks(len * inner * together).zip(y.chunks_mut(len * inner * together));
        let pieces = groups.flat_map(|(x, y)| {
            x.chunks(part_size * together).zip(y.chunks_mut(part_size * together))
        });
        workers.share(width(workers, x.len(), 5), pieces.enumerate(), |(piece, (x, y))| {
            let carried = (piece % parts > 0).then(|| &carried[(piece - 1) * inner..piece * inner]);
            vectorised(
                #[inline(always)]
                || {
                    let mut strip = [identity::<S, OP>(); STRIP];
                    for (x, y) in x.chunks(part_size).zip(y.chunks_mut(part_size)) {
                        match inner {
                            1 => scan_row::<T, S, O, OP>(
                                x,
                                carried.map_or(identity::<S, OP>(), |own| own[0]),
                                y,
                            ),
                            _ => scan_columns::<T, S, O, OP>(x, carried, inner, &mut strip, y),
                        }
                    }
                },
            )
        });
        Ok(())
    })
}

/// A segment's sums wait for the earlier segments' totals alone, so several segments are in progress at once.
#[inline(always)]
fn scan_row<T: Number, S: Number, O: Number, const OP: u8>(
    x: &[T],
    mut carry: S,
    y: &mut [MaybeUninit<O>],
) {
    for (x, y) in x.chunks(GROUP * SEGMENT).zip(y.chunks_mut(GROUP * SEGMENT)) {
        let ((segments, rest), (outputs, last)) =
            (x.as_chunks::<SEGMENT>(), y.as_chunks_mut::<SEGMENT>());
        let (mut start, mut group) = (carry, identity::<S, OP>());
        for (x, y) in segments.iter().zip(outputs) {
            let [total, running] = scan_segment::<T, S, O, OP>(x, start, y);
            (start, group) = (
                if OP == SUM { merge::<S, OP>(start, total) } else { running },
                merge::<S, OP>(group, total),
            );
        }
        scan_segment::<T, S, O, OP>(rest, start, last);
        carry = if OP == SUM { merge::<S, OP>(carry, group) } else { start };
    }
}

/// Returns the segment's own total, and its last running value.
#[inline(always)]
fn scan_segment<T: Number, S: Number, O: Number, const OP: u8>(
    x: &[T],
    start: S,
    y: &mut [MaybeUninit<O>],
) -> [S; 2] {
    let (mut total, mut running) = (identity::<S, OP>(), start);
    for (&x, y) in x.iter().zip(y) {
        let x = lift::<T, S, OP>(x);
        (total, running) = (merge::<S, OP>(total, x), merge::<S, OP>(running, x));
        y.write(finish::<S, O, OP>(running));
    }
    [total, running]
}

#[inline(always)]
fn scan_columns<T: Number, S: Number, O: Number, const OP: u8>(
    x: &[T],
    carried: Option<&[S]>,
    inner: usize,
    strip: &mut [S; STRIP],
    y: &mut [MaybeUninit<O>],
) {
    for first in (0..inner).step_by(STRIP) {
        let (end, strip) = (inner.min(first + STRIP), &mut strip[..STRIP.min(inner - first)]);
        match carried {
            Some(carried) => strip.copy_from_slice(&carried[first..end]),
            None => strip.fill(identity::<S, OP>()),
        }
        for (x, y) in x.chunks_exact(inner).zip(y.chunks_exact_mut(inner)) {
            for ((running, &x), y) in strip.iter_mut().zip(&x[first..end]).zip(&mut y[first..end]) {
                *running = merge::<S, OP>(*running, lift::<T, S, OP>(x));
                y.write(finish::<S, O, OP>(*running));
            }
        }
    }
}

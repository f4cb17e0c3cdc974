//! A GPU's stable sort, by digits from the least significant up. A block sorts a tile in shared memory, four bits in each
//! round. A tile holds several short rows whole. Longer rows take a pass for every eight bits, in which each tile is
//! sorted by those, and its runs are written where the counts of all tiles put them.

use super::keys::key;
use super::{Request, Sorted};
use crate::kernel::{Block, Input, Ordered, Output, Value};
use crate::ops::cumulative::running_sums;
use crate::{Device, Element, Result, Tensor, TensorCow, TensorRef, kernel};

const THREADS: usize = 256;
const ROUND_BITS: u32 = 4;
const PASS_BITS: u32 = 8;
/// A pass has one digit for each thread.
const DIGITS: usize = THREADS;
/// A thread counts its 16 digits in the halves of 8 words. One more keeps the threads' runs in different banks.
const WORDS: usize = 9;
const COUNTERS: usize = WORDS * THREADS;
/// Up to this length, it is quicker for each element to count those that come before it.
const SHORT_ROW: usize = 16;
/// That is also quicker if it takes only so many comparisons in all, since a tile has few blocks for such a job.
const FEW_COMPARISONS: usize = 1 << 19;

/// The shared memory for a full tile with its origins. Metal and DirectX 12 have only 32 KiB.
const FULL_TILE_BYTES: usize = 48 << 10;

/// What a launch reads and writes.
#[derive(Clone, Copy, Value)]
struct Mode {
    is_descending: bool,
    /// Whether a tile is a part of a row.
    is_pass: bool,
    reads_origins: bool,
    writes_values: bool,
    writes_origins: bool,
    writes_positions: bool,
}

/// A thread's share of a tile.
#[derive(Clone, Copy, Value)]
struct Share {
    /// Its row within the tile, and its number among that row's threads.
    row: u32,
    lane: u32,
    /// The length of its row within the tile.
    len: u32,
}

/// `ITEMS` is odd, so that the threads' items start in different banks. `ORIGINS` is `TILE`, or 1 if none are wanted.
/// Each row has `span` threads. `ends` has, for each row, tile and digit, the count up to and including that tile.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn sort_tiles<T: Ordered, const ITEMS: usize, const TILE: usize, const ORIGINS: usize>(
    block: &Block<THREADS>,
    #[index] [group, tile]: [usize; 2],
    values: &Input<T, 2>,
    origins: &Input<u32, 2>,
    ends: &Input<u32, 3>,
    sorted: &Output<T, 2>,
    sorted_origins: &Output<u32, 2>,
    positions: &Output<i64, 2>,
    [span, first_bit, rounds]: [u32; 3],
    #[constant] mode: Mode,
) {
    let ([rows, len], span) = (values.shape(), if mode.is_pass { THREADS as u32 } else { span });
    let (together, first) = (THREADS as u32 / span, (tile * TILE) as u32);
    let first_row = group as u32 as usize * together as usize;
    let mut items = block.shared::<[T; TILE]>();
    let mut item_origins = block.shared::<[u32; ORIGINS]>();
    let mut counters = block.shared::<[u32; COUNTERS]>();
    let mut shares = block.per_thread(Share { row: 0, lane: 0, len: 0 });
    let mut held = block.per_thread([T::ZERO; ITEMS]);
    let mut held_origins = block.per_thread([0u32; ITEMS]);
    // Each item's digit, and above it how many of the thread's earlier items have that too.
    let mut tags = block.per_thread([0u32; ITEMS]);
    let mut sums = block.per_thread(0u32);
    // How many keys have the thread's digit: in the whole row, in this tile, and in the earlier ones.
    let mut counts = block.per_thread([0u32; 3]);

    block.each(|thread| {
        let (row, lane) = (thread as u32 / span, thread as u32 % span);
        let (at, exists) =
            (first_row + row as usize, row < together && first_row + (row as usize) < rows);
        let own_len = if exists { (len as u32 - first).min(TILE as u32) } else { 0 };
        shares[thread] = Share { row, lane, len: own_len };
        if !exists {
            return;
        }
        for i in 0..ITEMS {
            let column = first + lane + i as u32 * span;
            held_origins[thread][i] = column;
            if lane + i as u32 * span < own_len {
                held[thread][i] = values[[at, column as usize]];
                if mode.reads_origins {
                    held_origins[thread][i] = origins[[at, column as usize]];
                }
            }
        }
        if mode.is_pass {
            let earlier = if tile > 0 { ends[[at, tile - 1, thread]] } else { 0 };
            counts[thread] = [
                ends[[at, ends.shape()[1] - 1, thread]],
                ends[[at, tile, thread]] - earlier,
                earlier,
            ];
        }
    });
    block.each(|thread| {
        let Share { row, lane, len } = shares[thread];
        for i in 0..ITEMS {
            let place =
                (row * span * ITEMS as u32 + lane + i as u32 * span).min(TILE as u32 - 1) as usize;
            if lane + i as u32 * span < len {
                items[place] = held[thread][i];
                if ORIGINS > 1 {
                    item_origins[place] = held_origins[thread][i];
                }
            }
        }
    });

    for round in 0..rounds.min(64 / ROUND_BITS) {
        let shift = first_bit + round * ROUND_BITS;
        block.each(|thread| {
            let Share { row, lane, len } = shares[thread];
            let (own, column) =
                (len.saturating_sub(lane * ITEMS as u32), row * span * WORDS as u32 + lane);
            for word in 0..WORDS as u32 {
                if row < together {
                    counters[(column + word * span).min(COUNTERS as u32 - 1) as usize] = 0;
                }
            }
            for i in 0..ITEMS {
                held[thread][i] = items[thread * ITEMS + i];
                if ORIGINS > 1 {
                    held_origins[thread][i] = item_origins[thread * ITEMS + i];
                }
            }
            for i in 0..ITEMS {
                if (i as u32) < own {
                    let digit = (key(held[thread][i], mode.is_descending) >> shift) as u32 & 15;
                    let (word, half) = (
                        (column + digit % 8 * span).min(COUNTERS as u32 - 1) as usize,
                        digit / 8 * 16,
                    );
                    let count = counters[word];
                    counters[word] = count + (1 << half);
                    tags[thread][i] = (count >> half << 4) + digit;
                }
            }
        });
        // In memory the counters lie by row, then by word, then by thread, which is the order of the ranks.
        block.each(|thread| {
            sums[thread] = 0;
            for word in 0..WORDS {
                sums[thread] += counters[thread * WORDS + word];
            }
        });
        block.scan(&mut sums, |a, b| a + b);
        block.each(|thread| {
            for back in 0..WORDS {
                sums[thread] -= counters[thread * WORDS + (WORDS - 1 - back) % WORDS];
                counters[thread * WORDS + (WORDS - 1 - back) % WORDS] = sums[thread];
            }
        });
        block.each(|thread| {
            let Share { row, lane, len } = shares[thread];
            let (own, first_word) =
                (len.saturating_sub(lane * ITEMS as u32), row * span * WORDS as u32);
            let before = counters[first_word.min(COUNTERS as u32 - 1) as usize];
            let in_row =
                counters[(first_word + 8 * span).min(COUNTERS as u32 - 1) as usize] - before;
            // The digits of the upper halves come after all those of the lower.
            let offset =
                (row * span * ITEMS as u32 * 0x1_0001 + (in_row << 16)).wrapping_sub(before);
            for i in 0..ITEMS {
                if (i as u32) < own {
                    let tag = tags[thread][i];
                    let word = counters
                        [(first_word + lane + tag % 8 * span).min(COUNTERS as u32 - 1) as usize];
                    let rank = (word.wrapping_add(offset) >> ((tag & 8) * 2))
                        .wrapping_add(tag >> 4)
                        & 0xffff;
                    let place = rank.min(TILE as u32 - 1) as usize;
                    items[place] = held[thread][i];
                    if ORIGINS > 1 {
                        item_origins[place] = held_origins[thread][i];
                    }
                }
            }
        });
    }

    if mode.is_pass {
        // Each digit's run moves by its start in the row less its start in the tile.
        block.each(|thread| sums[thread] = counts[thread][0] - counts[thread][1]);
        block.scan(&mut sums, |a, b| a + b);
        block.each(|thread| {
            let [all, own, earlier] = counts[thread];
            counters[thread] = sums[thread] - (all - own) + earlier;
        });
    }
    block.each(|thread| {
        let Share { row, lane, len } = shares[thread];
        let at = first_row + row as usize;
        let kept = if mode.is_pass {
            len
        } else {
            len.min(
                sorted.shape()[1].max(sorted_origins.shape()[1]).max(positions.shape()[1]) as u32
            )
        };
        for i in 0..ITEMS {
            let mut column = lane + i as u32 * span;
            if column < kept {
                let place = (row * span * ITEMS as u32 + column).min(TILE as u32 - 1) as usize;
                let value = items[place];
                if mode.is_pass {
                    column +=
                        counters[(key(value, mode.is_descending) >> first_bit) as usize % DIGITS];
                }
                if mode.writes_values {
                    sorted.set([at, column as usize], value);
                }
                if ORIGINS > 1 && mode.writes_origins {
                    sorted_origins.set([at, column as usize], item_origins[place]);
                }
                if ORIGINS > 1 && mode.writes_positions {
                    positions.set([at, column as usize], item_origins[place].into());
                }
            }
        }
    });
}

#[kernel]
fn count_digits<T: Ordered, const ITEMS: usize>(
    block: &Block<THREADS>,
    #[index] [row, tile]: [usize; 2],
    values: &Input<T, 2>,
    counts: &Output<u32, 3>,
    first_bit: u32,
    #[constant] is_descending: bool,
) {
    let mut own = block.shared::<[u32; DIGITS]>();
    block.each(|thread| {
        let (first, mut loaded) = (tile * THREADS * ITEMS + thread, [T::ZERO; ITEMS]);
        for i in 0..ITEMS {
            if first + i * THREADS < values.shape()[1] {
                loaded[i] = values[[row, first + i * THREADS]];
            }
        }
        for i in 0..ITEMS {
            if first + i * THREADS < values.shape()[1] {
                block.fetch_add(
                    &mut own[(key(loaded[i], is_descending) >> first_bit) as usize % DIGITS],
                    1,
                );
            }
        }
    });
    block.each(|thread| counts.set([row, tile, thread], own[thread]));
}

#[kernel]
fn sort_short_rows<T: Ordered>(
    #[index] [row, column]: [usize; 2],
    values: &Input<T, 2>,
    sorted: &Output<T, 2>,
    sorted_origins: &Output<u32, 2>,
    positions: &Output<i64, 2>,
    #[constant] mode: Mode,
) {
    let (value, mut rank) = (values[[row, column]], 0u32);
    let own = key(value, mode.is_descending);
    for first in (0..values.shape()[1]).step_by(SHORT_ROW) {
        for offset in 0..SHORT_ROW {
            let other = first + offset;
            if other < values.shape()[1] {
                let theirs = key(values[[row, other]], mode.is_descending);
                rank += u32::from(if other < column { theirs <= own } else { theirs < own });
            }
        }
    }
    let at = [row, rank as usize];
    if at[1] < sorted.shape()[1] {
        sorted.set(at, value);
    }
    if at[1] < sorted_origins.shape()[1] {
        sorted_origins.set(at, column as u32);
    }
    if at[1] < positions.shape()[1] {
        positions.set(at, column as i64);
    }
}

/// The most elements of a row that one launch sorts.
pub(super) const fn tile_len<T>() -> usize {
    THREADS * if size_of::<T>() == 8 { 9 } else { 17 }
}

/// The result has at least the wanted columns, from the first on. `ORIGINS` says whether the request has origins or
/// positions.
pub(super) fn sort<T: Ordered, const ORIGINS: bool>(
    rows: TensorCow<'_, T>,
    request: &Request,
) -> Result<Sorted<T>> {
    // Only the branch that is taken is compiled.
    if const { cfg!(feature = "substitutes") && ORIGINS }
        && rows.device().info().capabilities().shared_bytes < FULL_TILE_BYTES
    {
        sort_in::<T, 5, { 5 * THREADS }, { 5 * THREADS }>(rows, request)
    } else if const { size_of::<T>() == 8 && ORIGINS } {
        sort_in::<T, 9, { 9 * THREADS }, { 9 * THREADS }>(rows, request)
    } else if const { size_of::<T>() == 8 } {
        sort_in::<T, 9, { 9 * THREADS }, 1>(rows, request)
    } else if ORIGINS {
        sort_in::<T, 17, { 17 * THREADS }, { 17 * THREADS }>(rows, request)
    } else {
        sort_in::<T, 17, { 17 * THREADS }, 1>(rows, request)
    }
}

fn unwritten<T: Element>(
    device: &Device,
    is_wanted: bool,
    [rows, len]: [usize; 2],
) -> Result<Tensor<T>> {
    device.uninitialised(&[rows, if is_wanted { len } else { 0 }])
}

fn outputs<T: Element>(device: &Device, mode: Mode, shape: [usize; 2]) -> Result<Sorted<T>> {
    Ok(Sorted {
        values: unwritten(device, mode.writes_values, shape)?,
        origins: unwritten(device, mode.writes_origins, shape)?,
        positions: unwritten(device, mode.writes_positions, shape)?,
    })
}

fn sort_in<T: Ordered, const ITEMS: usize, const TILE: usize, const ORIGINS: usize>(
    mut values: TensorCow<'_, T>,
    request: &Request,
) -> Result<Sorted<T>> {
    let (device, [rows, len]) = (values.device().clone(), [values.shape()[0], values.shape()[1]]);
    let last = Mode {
        is_descending: request.is_descending,
        is_pass: len > TILE,
        reads_origins: false,
        writes_values: request.wants_values,
        writes_origins: request.wants_origins,
        writes_positions: request.wants_positions,
    };
    let launch = |values: &TensorRef<T>,
                  origins: &TensorRef<u32>,
                  ends: &TensorRef<u32>,
                  steps,
                  mode,
                  grid: [usize; 2]| {
        let mut own =
            outputs(&device, mode, [rows, if len > TILE { len } else { request.ranks.end }])?;
        let Sorted { values: sorted, origins: sorted_origins, positions } = &mut own;
        match len <= SHORT_ROW || (rows * len).saturating_mul(len) <= FEW_COMPARISONS {
            true => sort_short_rows::with(values, sorted, sorted_origins, positions, mode)
                .over([rows, len]),
            false => sort_tiles::with::<T, ITEMS, TILE, ORIGINS>(
                values,
                origins,
                ends,
                sorted,
                sorted_origins,
                positions,
                steps,
                mode,
            )
            .over(grid),
        }
        .run()
        .map(|()| own)
    };
    let mut origins = unwritten::<u32>(&device, false, [rows, len])?;
    if len <= TILE {
        // Rows that fill their warps keep the counters in different banks.
        let together = THREADS / len.div_ceil(ITEMS);
        let steps = [
            (THREADS / together) as u32,
            request.bits.start,
            (request.bits.len() as u32).div_ceil(ROUND_BITS),
        ];
        let together = THREADS / steps[0] as usize;
        return launch(
            &values,
            &origins,
            &origins.reshape([0; 3])?,
            steps,
            last,
            [rows.div_ceil(together), 1],
        );
    }
    let (tiles, mut first_bit) = (len.div_ceil(TILE), request.bits.start);
    loop {
        let counts = device.filled(&[rows, tiles, DIGITS], |counts| {
            count_digits::with::<T, ITEMS>(&values, counts, first_bit, last.is_descending)
                .over([rows, tiles])
                .run()
        })?;
        let ends = running_sums(&counts)?;
        drop(counts);
        let is_last = first_bit + PASS_BITS >= request.bits.end;
        let onward = Mode {
            writes_values: true,
            writes_origins: ORIGINS > 1,
            writes_positions: false,
            ..last
        };
        let mode =
            Mode { reads_origins: !origins.is_empty(), ..if is_last { last } else { onward } };
        let sorted = launch(
            &values,
            &origins,
            &ends,
            [0, first_bit, PASS_BITS / ROUND_BITS],
            mode,
            [rows, tiles],
        )?;
        if is_last {
            return Ok(sorted);
        }
        (values, origins, first_bit) =
            (sorted.values.into(), sorted.origins, first_bit + PASS_BITS);
    }
}

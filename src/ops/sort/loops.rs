//! The CPU's sort. Each row's keys are sorted as integers. Where positions are wanted they take a key's low bits, which
//! also makes the order stable.

use super::keys::{from_key, key};
use crate::kernel::{Cast, Ordered};
use crate::ops::slices::{PIECE, Unwritten, rows_per_piece, width};
use crate::{Result, TensorRef};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::lock;
use anyaccel_cpu::Workers;
use anyaccel_cpu::sort::Key;
use anyaccel_kernels::__private::vectorised;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

/// About how many simple operations an element takes.
const WEIGHT: u32 = 30;

/// The threads that share one row.
#[derive(Clone, Copy)]
struct Team<'a> {
    workers: &'a Workers,
    width: usize,
}

impl Team<'_> {
    /// Sets each output from its input and its position.
    #[inline(always)]
    fn map<A: Copy + Sync, B: Send>(
        self,
        from: &[A],
        to: &mut [B],
        convert: impl Fn(usize, A) -> B + Sync,
    ) {
        let piece = |(piece, (from, to)): (usize, (&[A], &mut [B]))| {
            vectorised(
                #[inline(always)]
                || {
                    for (offset, (&from, to)) in from.iter().zip(to).enumerate() {
                        *to = convert(piece * PIECE + offset, from);
                    }
                },
            )
        };
        match self.width {
            1 => piece((0, (from, to))),
            width => self.workers.share(
                width,
                from.chunks(PIECE).zip(to.chunks_mut(PIECE)).enumerate(),
                piece,
            ),
        }
    }
}

/// Calls `work` for each row with its outputs and room for its keys. Threads take whole rows if there are enough.
fn for_each_row<T: Sync, K: Key, O: Send>(
    workers: &Workers,
    (x, len): (&[T], usize),
    outputs: impl Iterator<Item = O> + Send,
    work: impl Fn(&[T], O, &mut [K], Team<'_>) + Sync,
) -> Result<()> {
    let width = width(workers, x.len(), WEIGHT);
    let (outer, inner) =
        if len > PIECE && x.len() / len < 2 * width { (1, width) } else { (width, 1) };
    let (pieces, failure) =
        (Mutex::new(x.chunks(len * rows_per_piece(len)).zip(outputs)), Mutex::new(Ok(())));
    workers.for_each(outer, outer, &|_, _| match zeroed_vec(len) {
        Ok(mut keys) => {
            let next = || lock(&pieces).next();
            while let Some((rows, outputs)) = next() {
                work(rows, outputs, &mut keys, Team { workers, width: inner });
            }
        }
        Err(error) => *lock(&failure) = Err(error),
    });
    lock(&failure).clone()
}

/// Writes the values of these ranks. Unless that is all of them, every zero is positive and every NaN the same.
pub(super) fn sort_values<T: Ordered>(
    x: &TensorRef<T>,
    Range { start, end }: Range<usize>,
    is_descending: bool,
    sorted: &mut TensorRef<T>,
) -> Result<()> {
    let len = x.shape()[1];
    x.device().run_loop("sort", (x, Unwritten(sorted)), move |workers, (x, sorted)| {
        if const { size_of::<T>() == 8 } {
            sort_values_as::<T, i64>(workers, (x, len), start..end, is_descending, sorted)
        } else {
            sort_values_as::<T, i32>(workers, (x, len), start..end, is_descending, sorted)
        }
    })
}

fn sort_values_as<T: Ordered, K: Key>(
    workers: &Workers,
    (x, len): (&[T], usize),
    ranks: Range<usize>,
    is_descending: bool,
    sorted: &mut [MaybeUninit<T>],
) -> Result<()> {
    let pieces = sorted.chunks_mut(ranks.len() * rows_per_piece(len));
    for_each_row(workers, (x, len), pieces, |rows, sorted, keys: &mut [K], team| {
        let sign = const { 1u64 << (8 * size_of::<K>() - 1) };
        let signed = |x: T| (key(x, is_descending) ^ sign).cast::<K>();
        let has_twins = ranks.len() == len
            && vectorised(
                #[inline(always)]
                || rows.iter().fold(false, |any, &x| any | is_twin(x)),
            );
        for (row, sorted) in rows.chunks_exact(len).zip(sorted.chunks_exact_mut(ranks.len())) {
            team.map(
                row,
                keys,
                #[inline(always)]
                |_, x| signed(x),
            );
            K::sort(keys, ranks.clone(), workers, team.width);
            let value = |_, key: K| {
                MaybeUninit::new(from_key::<T>(key.cast::<u64>() ^ sign, is_descending))
            };
            team.map(&keys[ranks.clone()], sorted, value);
            // Values that differ but are equal in order keep the order that they had.
            for twin in [signed(T::ZERO), signed(T::of(f64::NAN))].into_iter().filter(|_| has_twins)
            {
                let run = &mut sorted[keys.partition_point(|&key| key < twin)
                    ..keys.partition_point(|&key| key <= twin)];
                run.iter_mut()
                    .zip(row.iter().filter(|&&x| signed(x) == twin))
                    .for_each(|(own, &x)| _ = own.write(x));
            }
        }
    })
}

/// Whether its key does not tell its bits.
#[inline(always)]
fn is_twin<T: Ordered>(x: T) -> bool {
    match T::DTYPE.size() {
        _ if !T::DTYPE.is_real_float() => false,
        8 => x.cast::<f64>().is_nan() | (x.cast::<f64>().to_bits() == (-0.0f64).to_bits()),
        _ => x.cast::<f32>().is_nan() | (x.cast::<f32>().to_bits() == (-0.0f32).to_bits()),
    }
}

/// Writes the first positions in sorted order, and their values unless that output is empty.
pub(super) fn sort_positions<T: Ordered>(
    x: &TensorRef<T>,
    is_descending: bool,
    values: &mut TensorRef<T>,
    positions: &mut TensorRef<i64>,
) -> Result<()> {
    let (len, kept) = (x.shape()[1], positions.shape()[1]);
    x.device().run_loop(
        "argsort",
        (x, Unwritten(values), Unwritten(positions)),
        move |workers, (x, values, positions)| {
            let piece = kept * rows_per_piece(len);
            let values = values.chunks_mut(piece).chain(std::iter::repeat_with(Default::default));
            for_each_row(
                workers,
                (x, len),
                positions.chunks_mut(piece).zip(values),
                |rows, (positions, values), keys, team| {
                    let mut values = values.chunks_exact_mut(kept);
                    for (row, positions) in
                        rows.chunks_exact(len).zip(positions.chunks_exact_mut(kept))
                    {
                        let mask = order_row(row, is_descending, kept, keys, team);
                        team.map(
                            &keys[..kept],
                            positions,
                            #[inline(always)]
                            |_, key| MaybeUninit::new(key & mask),
                        );
                        if let Some(values) = values.next() {
                            team.map(
                                &keys[..kept],
                                values,
                                #[inline(always)]
                                |_, key| MaybeUninit::new(row[(key & mask) as usize]),
                            );
                        }
                    }
                },
            )
        },
    )
}

/// Puts the first `kept` in order, and returns the mask of a key's position.
#[inline(always)]
fn order_row<T: Ordered>(
    row: &[T],
    is_descending: bool,
    kept: usize,
    keys: &mut [i64],
    team: Team<'_>,
) -> i64 {
    let mask = row.len().next_power_of_two() as i64 - 1;
    let whole = |x: T| {
        (key(x, is_descending) << if size_of::<T>() == 8 { 0 } else { 32 }) as i64 ^ i64::MIN
    };
    team.map(
        row,
        keys,
        #[inline(always)]
        |position, x| whole(x) & !mask | position as i64,
    );
    i64::sort(keys, 0..kept, team.workers, team.width);
    if size_of::<T>() < 8 {
        return mask;
    }
    // A wide key has lost its low bits. Runs that agree on the rest are sorted again by those, with any part of the last
    // run that was left out.
    let (last, mut end) = (keys[kept - 1] & !mask, kept);
    for later in kept..keys.len() {
        if keys[later] & !mask == last {
            keys.swap(end, later);
            end += 1;
        }
    }
    for run in keys[..end].chunk_by_mut(|a, b| (a ^ b) & !mask == 0).filter(|run| run.len() > 1) {
        for key in &mut *run {
            *key = ((whole(row[(*key & mask) as usize]) & mask) << mask.count_ones() | *key & mask)
                ^ i64::MIN;
        }
        i64::sort(run, 0..run.len(), team.workers, if run.len() > PIECE { team.width } else { 1 });
    }
    mask
}

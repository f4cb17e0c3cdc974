//! Attention on the CPU, as small products whose scores stay in the cache.

use super::Problem;
use crate::kernel::RealFloat;
use crate::ops::slices::{Strided, Unwritten, width};
use crate::{Element, Result, TensorCow, TensorRef, TensorView};
use anyaccel_core::{Address, Layout, Loops};
use anyaccel_cpu::{CpuBackend, Matrix};
use anyaccel_kernels::__private::vectorised;
use anyaccel_kernels::reducers::fold;
use std::mem::MaybeUninit;

/// The queries and the keys of a tile.
const ROWS: usize = 96;
const KEYS: usize = 256;

/// Packed elements, of which those that are broadcast appear once.
fn distinct<T: Element>(x: TensorView<'_, T>) -> Result<TensorCow<'_, T>> {
    let distinct = x.untyped().region.layout().without_repeats();
    x.with_layout(distinct).into_packed(&distinct.shape)
}

fn packed<T>(first: *const T, [rows, columns]: [usize; 2]) -> Matrix {
    Matrix {
        address: Address::new(first),
        rows,
        columns,
        row_stride: columns as isize,
        column_stride: 1,
    }
}

/// `c = a · b`, where `c` is packed and has elements.
///
/// # Safety
///
/// `a` and `b` are readable matrices of `T`, and `c` has their product's size.
unsafe fn multiply<T: RealFloat>(c: &mut [T], a: Matrix, b: Matrix) {
    if a.columns == 0 {
        return c.fill(T::ZERO);
    }
    let c = packed(c.as_mut_ptr(), [a.rows, b.columns]);
    // SAFETY: the caller vouches for the factors, and `c` is borrowed.
    assert!(unsafe { CpuBackend::multiply_serially(T::DTYPE, &[c, a, b]) });
}

/// Some queries of one matrix. The keys have their features down the rows.
struct Band<'a, T> {
    operands: [Matrix; 3],
    /// From the first query's first key on, with the steps to the next query and the next key.
    mask: Option<(&'a [bool], [usize; 2])>,
    /// The first query's number, under a causal mask.
    diagonal: Option<usize>,
    scale: T,
}

impl<'a, T: RealFloat> Band<'a, T> {
    /// Scales a row of scores, and sets those of hidden keys to −∞.
    #[inline(always)]
    fn hide(&self, scores: &mut [T], [row, first_key]: [usize; 2]) {
        let from_here = |(all, [down, across]): (&'a [bool], [usize; 2])| {
            (&all[row * down + first_key * across..], across)
        };
        match self.mask.map(from_here) {
            Some((elements, 1)) => {
                for (score, &is_seen) in scores.iter_mut().zip(elements) {
                    *score = if is_seen { *score * self.scale } else { T::LOWEST };
                }
            }
            Some(([false, ..], _)) => scores.fill(T::LOWEST),
            _ => scores.iter_mut().for_each(|score| *score *= self.scale),
        }
        if let Some(first_row) = self.diagonal {
            let seen = (first_row + row + 1).saturating_sub(first_key).min(scores.len());
            scores[seen..].fill(T::LOWEST);
        }
    }

    /// # Safety
    ///
    /// The operands are readable matrices of `T` whose shapes fit each other and the output.
    #[inline(always)]
    unsafe fn attend(&self, output: &mut [MaybeUninit<T>]) {
        let [queries, keys, values] = self.operands;
        let (rows, features, count, width) =
            (queries.rows, keys.rows, keys.columns, values.columns);
        let count = self.diagonal.map_or(count, |first_row| count.min(first_row + rows));
        let mut buffer = vec![T::ZERO; rows * (2 * width + KEYS.min(count))];
        let (results, rest) = buffer.split_at_mut(rows * width);
        let (shares, scores) = rest.split_at_mut(rows * width);
        let (mut greatest, mut sums, mut factors) =
            ([T::LOWEST; ROWS], [T::ZERO; ROWS], [T::ZERO; ROWS]);
        for first_key in (0..count).step_by(KEYS) {
            let len = KEYS.min(count - first_key);
            let scores = &mut scores[..rows * len];
            let own_keys = first_key..first_key + len;
            // SAFETY: these are parts of the caller's matrices.
            unsafe { multiply(scores, queries, keys.block::<T>(0..features, own_keys.clone())) };
            for (row, scores) in scores.chunks_exact_mut(len).enumerate() {
                self.hide(scores, [row, first_key]);
                // A NaN may be passed over here, since it spoils the sum.
                let raised = fold(
                    scores,
                    greatest[row],
                    T::cast,
                    #[inline(always)]
                    |a, b| if b > a { b } else { a },
                );
                let shift = if raised == T::LOWEST { T::ZERO } else { raised };
                (factors[row], greatest[row]) = (greatest[row] - shift, raised);
                scores.iter_mut().for_each(|score| *score -= shift);
            }
            // All at once, so that short rows still fill the vectors.
            for own in [&mut *scores, &mut factors[..rows]] {
                own.iter_mut().for_each(
                    #[inline(always)]
                    |x| *x = x.exp(),
                );
            }
            let weights = packed(scores.as_ptr(), [rows, len]);
            // SAFETY: the weights are the scores, and the values a part of the caller's.
            unsafe { multiply(shares, weights, values.block::<T>(own_keys, 0..width)) };
            for (row, (results, shares)) in
                results.chunks_exact_mut(width).zip(shares.chunks_exact(width)).enumerate()
            {
                sums[row] = sums[row] * factors[row]
                    + fold(&scores[row * len..][..len], T::ZERO, T::cast, T::add);
                results
                    .iter_mut()
                    .zip(shares)
                    .for_each(|(result, &share)| *result = *result * factors[row] + share);
            }
        }
        for ((output, results), sum) in
            output.chunks_exact_mut(width).zip(results.chunks_exact(width)).zip(sums)
        {
            let factor = if sum == T::ZERO { T::ZERO } else { sum.recip() };
            output
                .iter_mut()
                .zip(results)
                .for_each(|(output, &result)| _ = output.write(result * factor));
        }
    }
}

pub(super) fn attend<T: RealFloat>(
    problem: Problem<'_, T>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let Problem { operands: [queries, keys, values], mask, is_causal, scale } = problem;
    let (device, axes) = (queries.device(), output.ndim() - 2);
    let (rows, columns, count) =
        (output.shape()[axes], output.shape()[axes + 1], keys.shape()[axes]);
    let (has_mask, everything) = (mask.is_some(), device.full([], true)?);
    let mask = mask
        .map_or_else(|| everything.broadcast([&output.shape()[..axes + 1], &[1]].concat()), Ok)?;
    // The three are often parts of one pending tensor, which the copy below would compute again.
    queries.evaluate()?;
    // Small products are much faster if the second factor lies by rows.
    let (turned, seen) = (distinct(keys.mt())?, distinct(mask)?);
    let turned = turned.broadcast(keys.mt().shape())?;
    let of_mask = Layout::contiguous(seen.shape())?.stretched(mask.shape());
    let operands =
        ((Strided(&queries), Strided(&turned), Strided(&values)), &*seen, Unwritten(output));
    device.run_loop(
        "attention",
        operands,
        move |workers, ((queries, keys, values), mask, output)| {
            // The first layout sets the order of the loops, which must be the output's.
            let order = Layout::contiguous(&queries.shape()[..axes])?;
            let batch = Loops::over(
                [&order, queries.layout(), keys.layout(), values.layout(), &of_mask],
                0..axes,
            );
            let steps = [axes, axes + 1].map(|axis| of_mask.strides[axis] as usize);
            let threads = width(workers, (output.len() / columns).saturating_mul(count), 20);
            let bands =
                output.chunks_mut(rows * columns).enumerate().flat_map(|(position, output)| {
                    let bands = output.chunks_mut(ROWS * columns).enumerate();
                    bands.map(move |(band, output)| (position, band * ROWS, output))
                });
            workers.share(threads, bands, |(position, first_row, output)| {
                let [_, of_queries, of_keys, of_values, of_mask] = batch.offsets(position);
                let (queries, own_rows) = (
                    Matrix::of(&queries, of_queries),
                    first_row..first_row + output.len() / columns,
                );
                let band = Band {
                    operands: [
                        queries.block::<T>(own_rows, 0..queries.columns),
                        Matrix::of(&keys, of_keys),
                        Matrix::of(&values, of_values),
                    ],
                    mask: has_mask
                        .then(|| (&mask[of_mask as usize + first_row * steps[0]..], steps)),
                    diagonal: is_causal.then_some(first_row),
                    scale,
                };
                vectorised(
                    #[inline(always)]
                    // SAFETY: the matrices lie within the loop's inputs, whose shapes have been checked.
                    || unsafe { band.attend(output) },
                );
            });
            Ok(())
        },
    )
}

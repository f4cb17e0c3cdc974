//! Attention on the CPU, as small products whose scores stay in the cache.

use super::Problem;
use crate::kernel::RealFloat;
use crate::ops::slices::{Unwritten, width};
use crate::{Element, Result, TensorCow, TensorRef, TensorView};
use anyaccel_core::{Address, Layout, Loops};
use anyaccel_cpu::{CpuBackend, Matrix};
use anyaccel_kernels::__private::vectorised;
use anyaccel_kernels::reducers::fold;
use std::mem::MaybeUninit;

/// The queries and the keys of a tile.
const ROWS: usize = 96;
const KEYS: usize = 256;

/// Packed elements, of which those that are broadcast appear once, and the strides that give the view back.
fn packed<T: Element>(x: TensorView<'_, T>) -> Result<(TensorCow<'_, T>, Layout)> {
    let distinct = x.untyped().region.layout().without_repeats();
    Ok((
        x.with_layout(distinct).into_packed(&distinct.shape)?,
        Layout::contiguous(&distinct.shape)?.stretched(x.shape()),
    ))
}

/// A matrix in a slice.
#[derive(Clone, Copy)]
struct Part<'a, T> {
    elements: &'a [T],
    steps: [usize; 2],
}

impl<T: Element> Part<'_, T> {
    fn from(self, [row, column]: [usize; 2]) -> Self {
        Self { elements: &self.elements[row * self.steps[0] + column * self.steps[1]..], ..self }
    }

    fn matrix(self, [rows, columns]: [usize; 2]) -> Matrix {
        assert!(!self.from([rows - 1, columns - 1]).elements.is_empty());
        let [row_stride, column_stride] = self.steps.map(|step| step as isize);
        Matrix {
            address: Address::new(self.elements.as_ptr()),
            rows,
            columns,
            row_stride,
            column_stride,
        }
    }
}

/// `c = a · b`, where `c` is packed and has elements.
fn multiply<T: RealFloat>(c: &mut [T], [a, b]: [Part<'_, T>; 2], [rows, terms]: [usize; 2]) {
    if terms == 0 {
        return c.fill(T::ZERO);
    }
    let columns = c.len() / rows;
    let address = Address::new(c.as_mut_ptr());
    let c = Matrix { address, rows, columns, row_stride: columns as isize, column_stride: 1 };
    // SAFETY: each matrix lies within its borrowed slice, and the shapes fit and are not empty.
    assert!(unsafe {
        CpuBackend::multiply_serially(
            T::DTYPE,
            &[c, a.matrix([rows, terms]), b.matrix([terms, columns])],
        )
    });
}

/// Some queries of one matrix. The keys have their features down the rows.
struct Band<'a, T> {
    operands: [Part<'a, T>; 3],
    mask: Option<Part<'a, bool>>,
    /// The first query's number, under a causal mask.
    diagonal: Option<usize>,
    /// The numbers of keys and features, and the result's width.
    sizes: [usize; 3],
    scale: T,
}

impl<T: RealFloat> Band<'_, T> {
    /// Scales a row of scores, and sets those of hidden keys to −∞.
    #[inline(always)]
    fn hide(&self, scores: &mut [T], [row, first_key]: [usize; 2]) {
        match self.mask.map(|mask| mask.from([row, first_key])) {
            Some(Part { elements, steps: [_, 1] }) => {
                for (score, &is_seen) in scores.iter_mut().zip(elements) {
                    *score = if is_seen { *score * self.scale } else { T::LOWEST };
                }
            }
            Some(Part { elements: [false, ..], .. }) => scores.fill(T::LOWEST),
            _ => scores.iter_mut().for_each(|score| *score *= self.scale),
        }
        if let Some(first_row) = self.diagonal {
            let seen = (first_row + row + 1).saturating_sub(first_key).min(scores.len());
            scores[seen..].fill(T::LOWEST);
        }
    }

    #[inline(always)]
    fn attend(&self, output: &mut [MaybeUninit<T>]) {
        let ([queries, keys, values], [count, features, width]) = (self.operands, self.sizes);
        let rows = output.len() / width;
        let count = self.diagonal.map_or(count, |first_row| count.min(first_row + rows));
        let mut buffer = vec![T::ZERO; rows * (2 * width + KEYS.min(count))];
        let (results, rest) = buffer.split_at_mut(rows * width);
        let (shares, scores) = rest.split_at_mut(rows * width);
        let (mut greatest, mut sums, mut factors) =
            ([T::LOWEST; ROWS], [T::ZERO; ROWS], [T::ZERO; ROWS]);
        for first_key in (0..count).step_by(KEYS) {
            let len = KEYS.min(count - first_key);
            let scores = &mut scores[..rows * len];
            multiply(
                scores,
                [queries, keys.from([0, if features == 0 { 0 } else { first_key }])],
                [rows, features],
            );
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
            let weights = Part { elements: scores, steps: [len, 1] };
            multiply(shares, [weights, values.from([first_key, 0])], [rows, len]);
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
    let (rows, sizes) = (
        output.shape()[axes],
        [keys.shape()[axes], keys.shape()[axes + 1], output.shape()[axes + 1]],
    );
    let (has_mask, everything) = (mask.is_some(), device.full([], true)?);
    let mask = mask
        .map_or_else(|| everything.broadcast([&output.shape()[..axes + 1], &[1]].concat()), Ok)?;
    let [queries, keys, values] = [queries, keys.mt(), values].map(packed);
    let ((queries, a), (keys, b), (values, c), (mask, d)) =
        (queries?, keys?, values?, packed(mask)?);
    let steps =
        [a, b, c, d].map(|own| [own.strides[axes] as usize, own.strides[axes + 1] as usize]);
    // The first layout sets the order of the loops, which must be the output's.
    let batch = Loops::over([output.untyped().region.layout(), &a, &b, &c, &d], 0..axes);
    let operands = ((&*queries, &*keys, &*values), &*mask, Unwritten(output));
    device.run_loop(
        "attention",
        operands,
        move |workers, ((queries, keys, values), mask, output)| {
            let threads = width(workers, (output.len() / sizes[2]).saturating_mul(sizes[0]), 20);
            let bands =
                output.chunks_mut(rows * sizes[2]).enumerate().flat_map(|(matrix, output)| {
                    output
                        .chunks_mut(ROWS * sizes[2])
                        .enumerate()
                        .map(move |(band, output)| (matrix, band * ROWS, output))
                });
            workers.share(threads, bands, |(matrix, first_row, output)| {
                let offsets = batch.offsets(matrix);
                fn part<T>(
                    elements: &[T],
                    offset: isize,
                    steps: [usize; 2],
                    first_row: usize,
                ) -> Part<'_, T> {
                    Part {
                        elements: elements
                            .get(offset as usize + first_row * steps[0]..)
                            .unwrap_or_default(),
                        steps,
                    }
                }
                let band = Band {
                    operands: [
                        part(queries, offsets[1], steps[0], first_row),
                        part(keys, offsets[2], steps[1], 0),
                        part(values, offsets[3], steps[2], 0),
                    ],
                    mask: has_mask.then(|| part(mask, offsets[4], steps[3], first_row)),
                    diagonal: is_causal.then_some(first_row),
                    sizes,
                    scale,
                };
                vectorised(
                    #[inline(always)]
                    || band.attend(output),
                );
            });
            Ok(())
        },
    )
}

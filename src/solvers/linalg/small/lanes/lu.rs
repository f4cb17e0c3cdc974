//! LU and its solves, with a matrix in each lane.

use super::{LANES, Lanes, MAX_ORDER, interleave, separate, settle, sharing, suits};
use crate::kernel::{Cast, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::conditioning::noise;
use crate::linalg::factors::Factors;
use crate::linalg::scaling::root_of_range;
use crate::linalg::small::lu::{are_plain_rows, is_clearly_regular};
use crate::ops::Unwritten;
use crate::{Field, Result, TensorRef};
use anyaccel_kernels::__private::vectorised;
use std::array::from_fn;

/// Writes the LU factors, and clears the status of each matrix that is plainly regular.
pub(in super::super) fn lu<T: Field>(
    a: &TensorRef<T>,
    factors: &mut Factors<T>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    if !suits(a) {
        return Ok(());
    }
    let order = a.shape()[1];
    let operands = (a, Unwritten(&mut factors.elements), Unwritten(&mut factors.swaps), status);
    a.device().run_loop("lu", operands, move |workers, (a, both, swaps, status)| {
        let ((width, step), len) = (sharing(workers, a.len(), order), order * order);
        let pieces = a.chunks(step * len).zip(both.chunks_mut(step * len));
        let pieces = pieces.zip(swaps.chunks_mut(step * order).zip(status.chunks_mut(step)));
        workers.share(width, pieces, |((a, both), (swaps, status))| {
            let (mut cells, mut exchanges) = (vec![[T::ZERO; LANES]; len], vec![[0; LANES]; order]);
            let mut weights = vec![[0.cast(); LANES]; 2 * order];
            let groups = a.chunks(LANES * len).zip(both.chunks_mut(LANES * len));
            let groups = groups.zip(swaps.chunks_mut(LANES * order).zip(status.chunks_mut(LANES)));
            vectorised(
                #[inline(always)]
                || {
                    for ((a, both), (swaps, status)) in groups {
                        interleave(a, &mut cells);
                        settle(status, eliminate(&mut cells, &mut exchanges, &mut weights));
                        separate(&cells, both);
                        separate(&exchanges, swaps);
                    }
                },
            );
        });
        Ok(())
    })
}

/// `weights` has room for the squared lengths of the rows and the columns.
#[inline(always)]
fn eliminate<T: Field<Part = R>, R: RealFloat>(
    cells: &mut [Lanes<T>],
    swaps: &mut [Lanes<i32>],
    weights: &mut [Lanes<R>],
) -> Lanes<bool> {
    let (order, large) = (swaps.len(), R::of(root_of_range::<T>()));
    let (rows, columns) = weights.split_at_mut(order);
    let (mut least, mut greatest) = ([R::INFINITY; LANES], [R::ZERO; LANES]);
    columns.fill([R::ZERO; LANES]);
    for (row, squares) in cells.chunks_exact(order).zip(&mut *rows) {
        let own: Lanes<R> = row
            .iter()
            .fold([R::ZERO; LANES], |sum, x| from_fn(|lane| sum[lane] + x[lane].norm_sqr()));
        let weight = own.map(R::recip);
        for (x, sum) in row.iter().zip(&mut *columns) {
            *sum = from_fn(|lane| sum[lane] + x[lane].norm_sqr() * weight[lane]);
        }
        least = from_fn(|lane| if own[lane] < least[lane] { own[lane] } else { least[lane] });
        greatest =
            from_fn(|lane| if own[lane] > greatest[lane] { own[lane] } else { greatest[lane] });
        *squares = own;
    }

    let mut volume = [R::ONE; LANES];
    for k in 0..order {
        let (mut best, mut size) = ([k.cast::<R>(); LANES], [R::ZERO; LANES]);
        for (index, row) in cells.chunks_exact(order).enumerate().skip(k) {
            let (own, index) =
                (row[k].map(|x| x.real().norm() + x.imag().norm()), (index as i32).cast::<R>());
            best = from_fn(|lane| if own[lane] > size[lane] { index } else { best[lane] });
            size = from_fn(|lane| if own[lane] > size[lane] { own[lane] } else { size[lane] });
        }
        let (own, below) = cells[k * order..].split_at_mut(order);
        swaps[k] = best.map(|best| best.cast::<i32>() + 1);
        for lane in 0..LANES {
            let best = swaps[k][lane] as usize - 1;
            if best > k {
                for (x, y) in own.iter_mut().zip(&mut below[(best - k - 1) * order..]) {
                    std::mem::swap(&mut x[lane], &mut y[lane]);
                }
                (rows[k][lane], rows[best][lane]) = (rows[best][lane], rows[k][lane]);
            }
        }
        let pivot = own[k];
        volume = from_fn(|lane| match columns[k][lane] > large.recip() {
            true => volume[lane] * (pivot[lane].norm_sqr() / (rows[k][lane] * columns[k][lane])),
            false => R::ZERO,
        });
        for row in below.chunks_exact_mut(order) {
            let factor: Lanes<T> = from_fn(|lane| row[k][lane] / pivot[lane]);
            row[k] = factor;
            for (x, y) in row[k + 1..].iter_mut().zip(&own[k + 1..]) {
                *x = from_fn(|lane| x[lane] - factor[lane] * y[lane]);
            }
        }
    }
    let noise = noise::<T>(order).cast();
    from_fn(|lane| {
        are_plain_rows::<T, R>(least[lane], greatest[lane])
            && is_clearly_regular(volume[lane], noise)
    })
}

/// Solves by LU factors that lie by rows. Returns false if it leaves that to a kernel.
pub(in super::super) fn solve<T: Field>(
    factors: &Factors<T>,
    b: &TensorRef<T>,
    x: &mut TensorRef<T>,
) -> Result<bool> {
    let [_, order, columns] = dimensions(b);
    if !suits(&factors.elements) || !b.is_packed() || !x.is_packed() || columns > MAX_ORDER {
        return Ok(false);
    }
    let operands = (&*factors.elements, &*factors.swaps, b, Unwritten(x));
    b.device().run_loop("lu_solve", operands, move |workers, (both, swaps, b, x)| {
        let ((width, step), len, sides) =
            (sharing(workers, both.len() + b.len(), order), order * order, order * columns);
        let pieces = both.chunks(step * len).zip(swaps.chunks(step * order));
        let pieces = pieces.zip(b.chunks(step * sides).zip(x.chunks_mut(step * sides)));
        workers.share(width, pieces, |((both, swaps), (b, x))| {
            let (mut cells, mut unknowns) =
                (vec![[T::ZERO; LANES]; len], vec![[T::ZERO; LANES]; sides]);
            let groups = both.chunks(LANES * len).zip(swaps.chunks(LANES * order));
            let groups = groups.zip(b.chunks(LANES * sides).zip(x.chunks_mut(LANES * sides)));
            vectorised(
                #[inline(always)]
                || {
                    for ((both, swaps), (b, x)) in groups {
                        interleave(both, &mut cells);
                        interleave(b, &mut unknowns);
                        substitute(&cells, swaps, &mut unknowns, [order, columns]);
                        separate(&unknowns, x);
                    }
                },
            );
        });
        Ok(())
    })?;
    Ok(true)
}

/// `swaps` has those of each lane's matrix in turn.
#[inline(always)]
fn substitute<T: Field>(
    both: &[Lanes<T>],
    swaps: &[i32],
    x: &mut [Lanes<T>],
    [order, columns]: [usize; 2],
) {
    for (lane, swaps) in swaps.chunks_exact(order).take(LANES).enumerate() {
        for (row, &other) in
            swaps.iter().enumerate().filter(|&(row, &other)| other as usize > row + 1)
        {
            for column in 0..columns {
                let (own, other) =
                    (row * columns + column, (other as usize - 1) * columns + column);
                (x[own][lane], x[other][lane]) = (x[other][lane], x[own][lane]);
            }
        }
    }
    for step in 0..2 * order {
        let (row, is_upper) =
            if step < order { (step, false) } else { (2 * order - 1 - step, true) };
        let elements = &both[row * order..][..order];
        for column in 0..columns {
            let mut rest = x[row * columns + column];
            for known in if is_upper { row + 1..order } else { 0..row } {
                let (element, known) = (elements[known], x[known * columns + column]);
                rest = from_fn(|lane| rest[lane] - element[lane] * known[lane]);
            }
            x[row * columns + column] =
                if is_upper { from_fn(|lane| rest[lane] / elements[row][lane]) } else { rest };
        }
    }
}

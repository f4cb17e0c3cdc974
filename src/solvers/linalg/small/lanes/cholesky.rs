//! Cholesky's factorisation, with a matrix in each lane.

use super::{LANES, Lanes, interleave, separate, settle, sharing, suits};
use crate::kernel::RealFloat;
use crate::linalg::scaling::root_of_range;
use crate::linalg::small::is_sound_pivot;
use crate::ops::Unwritten;
use crate::{Field, Result, TensorRef};
use anyaccel_kernels::__private::vectorised;
use std::array::from_fn;

/// Writes the transposes of Cholesky's factors, and clears the status of each that is right.
pub(in super::super) fn cholesky<T: Field>(
    a: &TensorRef<T>,
    columns: &mut TensorRef<T>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    if !suits(a) {
        return Ok(());
    }
    let order = a.shape()[1];
    a.device().run_loop(
        "cholesky",
        (a, Unwritten(columns), status),
        move |workers, (a, columns, status)| {
            let ((width, step), len) = (sharing(workers, a.len(), order), order * order);
            let pieces = a
                .chunks(step * len)
                .zip(columns.chunks_mut(step * len))
                .zip(status.chunks_mut(step));
            workers.share(width, pieces, |((a, columns), status)| {
                let mut cells = vec![[T::ZERO; LANES]; len];
                let groups = a
                    .chunks(LANES * len)
                    .zip(columns.chunks_mut(LANES * len))
                    .zip(status.chunks_mut(LANES));
                vectorised(
                    #[inline(always)]
                    || {
                        for ((a, columns), status) in groups {
                            interleave(a, &mut cells);
                            settle(status, factorise_hermitian(&mut cells, order));
                            separate(&cells, columns);
                        }
                    },
                );
            });
            Ok(())
        },
    )
}

/// The factor grows in the lower triangle, and moves to the upper one at the end.
#[inline(always)]
fn factorise_hermitian<T: Field<Part = R>, R: RealFloat>(
    cells: &mut [Lanes<T>],
    order: usize,
) -> Lanes<bool> {
    let least = R::of(root_of_range::<T>()).sqrt().recip();
    let (mut is_sound, mut is_large) = ([true; LANES], [false; LANES]);
    for k in 0..order {
        let (own, below) = cells[k * order..].split_at_mut(order);
        let before = own[k].map(T::real);
        let square =
            own[..k].iter().fold(before, |rest, x| from_fn(|lane| rest[lane] - x[lane].norm_sqr()));
        let root = square.map(R::sqrt);
        let inverse = root.map(R::recip);
        own[k] = root.map(|root| T::from_parts(root, R::ZERO));
        for lane in 0..LANES {
            is_sound[lane] &= is_sound_pivot(square[lane], before[lane], k);
            is_large[lane] |= before[lane] >= least;
        }
        for row in below.chunks_exact_mut(order) {
            let terms = row[..k].iter().zip(&own[..k]);
            let rest = terms
                .fold(row[k], |rest, (x, y)| from_fn(|lane| rest[lane] - x[lane] * y[lane].conj()));
            row[k] = from_fn(|lane| rest[lane].scale(inverse[lane]));
        }
    }
    for row in 0..order {
        for column in 0..row {
            cells[column * order + row] =
                std::mem::replace(&mut cells[row * order + column], [T::ZERO; LANES]);
        }
    }
    from_fn(|lane| is_sound[lane] & is_large[lane])
}

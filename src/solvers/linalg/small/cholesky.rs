//! Cholesky's factorisation, a column at a time.

use super::steps::least_side;
use super::{SUSPECT, lanes};
use crate::kernel::{Block, Cast, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::scaling::root_of_range;
use crate::linalg::status::{NOT_FINITE, OK};
use crate::{Field, Result, Tensor, TensorRef, kernel};

/// A pivot that is mere rounding error would be positive on one device and not on another.
#[kernel(helper)]
pub(in crate::solvers::linalg) fn is_sound_pivot<R: RealFloat>(
    square: R,
    before: R,
    row: usize,
) -> bool {
    square > R::EPSILON * R::of(4.0) * (row as u32).cast::<R>().sqrt() * before.abs()
}

#[kernel]
fn factorise<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    a: &Input<T, 3>,
    output: &Output<T, 3>,
    status: &mut i32,
) {
    if *status != SUSPECT {
        return;
    }
    let order = least_side(a.shape(), output.shape()).min(N);
    let mut columns = block.shared::<[[T; PITCH]; N]>();
    block.each(|column| {
        if column < order {
            for row in 0..order {
                columns[column][row] = a[[matrix, row, column]];
            }
        }
    });
    // The products of a tiny matrix would underflow.
    let mut greatest = R::ZERO;
    for k in 0..order {
        greatest = if columns[k][k].real() > greatest { columns[k][k].real() } else { greatest };
    }
    let large = R::of(const { root_of_range::<T>() });
    let is_tiny = greatest < large.sqrt().recip();
    let (unit, root_unit) = if is_tiny { (large, large.sqrt().recip()) } else { (R::ONE, R::ONE) };

    *status = OK;
    for k in 0..order {
        let mut rest = block.per_thread(T::ZERO);
        block.each(|row| rest[row] = columns[k][row].scale(unit));
        let before = columns[k][k].real() * unit;
        let mut square = before;
        for earlier in 0..k {
            let factor = columns[earlier][k].conj();
            square -= factor.norm_sqr();
            block.each(|row| rest[row] -= columns[earlier][row] * factor);
        }
        if !is_sound_pivot(square, before, k) {
            *status = k as i32 + 1;
            break;
        }
        let root = square.sqrt();
        let inverse = root.recip();
        block.each(|row| {
            let other = if row == k { T::from_parts(root, R::ZERO) } else { T::ZERO };
            columns[k][row] = if row > k { rest[row].scale(inverse) } else { other };
        });
    }
    // What is not finite always spoils a pivot.
    if *status != OK {
        for row in 0..order {
            for column in 0..row + 1 {
                let element = a[[matrix, row, column]];
                if !element.real().is_finite() || (column < row && !element.is_finite()) {
                    *status = NOT_FINITE;
                }
            }
        }
    }
    for column in 0..order {
        block.each(|row| {
            if row < order {
                output.set([matrix, column, row], columns[column][row].scale(root_unit));
            }
        });
    }
}

/// The factors' transposes, and the statuses.
pub(in crate::solvers::linalg) fn cholesky<T: Field>(
    a: &TensorRef<T>,
) -> Result<(Tensor<T>, Tensor<i32>)> {
    let ([count, order, _], device) = (dimensions(a), a.device());
    let (mut columns, mut status) =
        (device.uninitialised(a.shape())?, device.full([count], SUSPECT)?);
    lanes::cholesky(a, &mut columns, &mut status)?;
    super::launch!(factorise::<T>(a, &mut columns, &mut status), count, order)?;
    Ok((columns, status))
}

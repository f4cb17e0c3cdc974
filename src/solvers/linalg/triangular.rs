//! Systems whose matrices are triangular.

use super::batch::{Batch, dimensions};
use super::status::{OK, SINGULAR, first_failure, spoil};
use super::{check_system, small};
use crate::blas::{self, Diagonal, Side, Triangle};
use crate::kernel::{Input, Output, Value};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use ndarray::s;

/// Past so many products for each matrix, the CPU's vectors repay a call of BLAS.
const MAX_CPU_PRODUCTS: usize = 1 << 13;
/// A GPU's thread takes about as long over this many products as the host takes to launch a routine.
const PRODUCTS_PER_LAUNCH: usize = 256;

/// The `x` for which `a · x = b`, where only one triangle of `a` is read. `b` is a vector, or has one in each column. For
/// the transposed system, give `a.mt()` and the other triangle.
///
/// ```
/// use anyaccel::{Device, blas::Triangle, linalg, ndarray::array};
///
/// let device = Device::auto()?;
/// let (l, b) = (device.upload(&array![[2.0, 0.0], [1.0, 1.0]])?, device.upload(&array![4.0, 5.0])?);
/// assert_eq!(linalg::solve_triangular(&l, &b, Triangle::Lower)?.download()?, array![2.0, 3.0].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape), and [`Singular`](crate::ErrorKind::Singular) if the diagonal has a
/// zero. Looking for that waits for `a`, which [`blas::trsm`](crate::blas::trsm) does not.
#[doc(alias("trtrs"))]
pub fn solve_triangular<T: Field>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    triangle: Triangle,
) -> Result<Tensor<T>> {
    let batch = Batch::square(a.shape())?;
    check_system(batch, a, b)?;
    let a = batch.stack(a)?;
    if let Some((position, _)) = first_failure(&pivot_status::launch(a.diagonal(0)?)?)? {
        let (name, row) = (batch.name(position / batch.rows), position % batch.rows);
        bail!(Singular, "{name} is singular: element {row} of the triangle's diagonal is zero");
    }
    solve_stack(&batch, &a, b, triangle, None)
}

pub(super) fn solve_with_status<T: Field>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    triangle: Triangle,
) -> Result<(Tensor<T>, Tensor<i32>)> {
    let batch = Batch::square(a.shape())?;
    check_system(batch, a, b)?;
    let a = batch.stack(a)?;
    let status = match a.is_empty() {
        true => a.device().zeros([batch.count])?,
        false => pivot_status::with(a.diagonal(0)?).min_axes([1])?,
    };
    Ok((solve_stack(&batch, &a, b, triangle, Some(&status))?, batch.unstack(status)?))
}

fn solve_stack<T: Field>(
    batch: &Batch,
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    triangle: Triangle,
    status: Option<&TensorRef<i32>>,
) -> Result<Tensor<T>> {
    batch.solved(b, &|b, x| {
        batch.solve_stacked(b, x, &|b, x| {
            x.assign(b)?;
            substitute(a, triangle, Diagonal::Stored, Form::Plain, x)?;
            status.map_or(Ok(()), |status| spoil(x, status))
        })
    })
}

#[kernel]
fn pivot_status<T: Field>(x: &T) -> i32 {
    if *x == T::ZERO { SINGULAR } else { OK }
}

#[derive(Clone, Copy, Value)]
pub(super) struct Reading {
    pub is_lower: bool,
    pub is_unit: bool,
    pub is_conjugated: bool,
}

/// Applies the inverse of one matrix's triangle to one column of `x`.
#[kernel(helper)]
pub(super) fn substitute_column<T: Field>(
    a: &Input<T, 3>,
    x: &Output<T, 3>,
    [matrix, column]: [usize; 2],
    reading: Reading,
) {
    let order = a.shape()[2];
    for step in 0..order {
        let row = if reading.is_lower { step } else { order - 1 - step };
        let (start, end) = if reading.is_lower { (0, row) } else { (row + 1, order) };
        let mut rest = x.get([matrix, row, column]);
        for known in start..end {
            let element = a[[matrix, row, known]];
            let element = if reading.is_conjugated { element.conj() } else { element };
            rest -= element * x.get([matrix, known, column]);
        }
        if !reading.is_unit {
            let pivot = a[[matrix, row, row]];
            rest /= if reading.is_conjugated { pivot.conj() } else { pivot };
        }
        x.set([matrix, row, column], rest);
    }
}

#[kernel]
fn substitute_each<T: Field>(
    #[index] place: [usize; 2],
    a: &Input<T, 3>,
    x: &Output<T, 3>,
    #[constant] reading: Reading,
) {
    substitute_column(a, x, place, reading);
}

/// `x = a⁻¹ · x` for stacks, with `a` plain or adjoint.
pub(super) fn substitute<T: Field>(
    a: &TensorRef<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    form: Form,
    x: &mut TensorRef<T>,
) -> Result<()> {
    let [count, order, width] = dimensions(x);
    let products = order.saturating_mul(order) / 2;
    let is_small = match a.device().is_cpu() {
        true => products.saturating_mul(width) <= MAX_CPU_PRODUCTS,
        false => products / PRODUCTS_PER_LAUNCH <= count,
    };
    let is_for_blocks = small::suits_substitution(a, width);
    if is_for_blocks || count > 1 && is_small {
        let is_adjoint = form == Form::Adjoint;
        let reading = Reading {
            is_lower: (triangle == Triangle::Lower) != is_adjoint,
            is_unit: diagonal == Diagonal::Unit,
            is_conjugated: is_adjoint,
        };
        let a = if is_adjoint { a.mt() } else { a.view() };
        return match is_for_blocks {
            true => small::substitute(&a, &[reading], x),
            false => substitute_each::with(&a, x, reading).over([count, width]).run(),
        };
    }
    a.unstack(0)?.enumerate().try_for_each(|(position, a)| match width {
        1 => blas::trsv(&a, triangle, diagonal, form, &mut *x.slice_mut(s![position, .., 0])?),
        _ => {
            let mut x = x.slice_mut(s![position, .., ..])?;
            blas::trsm(Side::Left, T::ONE, &a, triangle, diagonal, form, &mut x)
        }
    })
}

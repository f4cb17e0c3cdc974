//! Settles the signs, and complex phases, that a factorisation leaves free in a stack of matrices.

use crate::kernel::{Cast, Input};
use crate::{Field, Keep, Result, Tensor, TensorRef, kernel};

/// Not 1, or rounding would choose between elements of equal size.
pub(super) const NEARLY_GREATEST: f64 = 0.99;

/// The number of size 1 that points as `x` does, or 1.
#[kernel(helper)]
pub(super) fn phase<T: Field>(x: T) -> T {
    let size = x.norm();
    if size.cast::<f64>() > 0.0 { T::from_parts(x.real() / size, x.imag() / size) } else { T::ONE }
}

#[kernel]
fn size<T: Field>(x: &T) -> f64 {
    x.norm().cast()
}

#[kernel]
fn is_nearly_greatest<T: Field>(x: &T, greatest: &f64) -> u8 {
    (x.norm().cast::<f64>() >= NEARLY_GREATEST * *greatest) as u8
}

#[kernel]
fn phase_at<T: Field>(
    #[index] [matrix, column]: [usize; 2],
    vectors: &Input<T, 3>,
    row: &i64,
) -> T {
    phase(vectors[[matrix, *row as usize, column]])
}

/// For each column, the phase of its first element that is nearly the greatest.
pub(super) fn leading_phases<T: Field>(vectors: &TensorRef<T>) -> Result<Tensor<T>> {
    if vectors.is_empty() {
        return vectors.device().ones([vectors.shape()[0], vectors.shape()[2]]);
    }
    let greatest = size::with(vectors).max_axes(Keep([1]))?;
    phase_at::launch(vectors, &is_nearly_greatest::with(vectors, &greatest).argmax_axes([1])?)
}

#[kernel]
fn turned<T: Field>(
    #[index] [matrix, row, column]: [usize; 3],
    x: &T,
    phases: &Input<T, 2>,
    by_rows: bool,
    back: bool,
) -> T {
    let index = if by_rows { row } else { column };
    if index >= phases.shape()[1] {
        *x
    } else if back {
        *x * phases[[matrix, index]].conj()
    } else {
        *x * phases[[matrix, index]]
    }
}

/// A row-major copy whose leading columns are multiplied by the phases.
pub(super) fn turn_columns<T: Field>(x: &TensorRef<T>, phases: &TensorRef<T>) -> Result<Tensor<T>> {
    turned::launch(x, phases, false, false)
}

/// As [`turn_columns`], but divided.
pub(super) fn straighten_columns<T: Field>(
    x: &TensorRef<T>,
    phases: &TensorRef<T>,
) -> Result<Tensor<T>> {
    turned::launch(x, phases, false, true)
}

/// A row-major copy of a stack, with each column's leading element real and positive.
pub(crate) fn with_settled_phases<T: Field>(vectors: &TensorRef<T>) -> Result<Tensor<T>> {
    straighten_columns(vectors, &*leading_phases(vectors)?)
}

/// As [`turn_columns`], for rows.
pub(super) fn turn_rows<T: Field>(x: &TensorRef<T>, phases: &TensorRef<T>) -> Result<Tensor<T>> {
    turned::launch(x, phases, true, false)
}

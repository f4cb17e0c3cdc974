//! Settles the signs, and complex phases, that a factorisation leaves free.

use crate::kernel::{Cast, Input};
use crate::{Field, Result, Tensor, TensorRef, kernel};

/// Not 1, or rounding would choose between elements of equal size.
const NEARLY_GREATEST: f64 = 0.99;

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
fn phase_at<T: Field>(#[index] column: usize, vectors: &Input<T, 2>, row: &i64) -> T {
    phase(vectors[[*row as usize, column]])
}

/// For each column, the phase of its first element that is nearly the greatest.
pub(super) fn leading_phases<T: Field>(vectors: &TensorRef<T>) -> Result<Tensor<T>> {
    if vectors.is_empty() {
        return vectors.device().ones([vectors.shape()[1]]);
    }
    let greatest = size::with(vectors).max_axes([0])?;
    phase_at::launch(vectors, &is_nearly_greatest::with(vectors, &greatest).argmax_axes([0])?)
}

#[kernel]
fn turned<T: Field>(
    #[index] [row, column]: [usize; 2],
    x: &T,
    phases: &Input<T, 1>,
    by_rows: bool,
    back: bool,
) -> T {
    let index = if by_rows { row } else { column };
    if index >= phases.len() {
        *x
    } else if back {
        *x * phases[index].conj()
    } else {
        *x * phases[index]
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

/// As [`turn_columns`], for rows.
pub(super) fn turn_rows<T: Field>(x: &TensorRef<T>, phases: &TensorRef<T>) -> Result<Tensor<T>> {
    turned::launch(x, phases, true, false)
}

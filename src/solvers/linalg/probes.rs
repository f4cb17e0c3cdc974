//! Estimates the errors of a stack's spectra, in time that grows only with the matrices' size.

use super::batch::dimensions;
use super::epsilon;
use super::spectrum::Spectrum;
use super::status::OK;
use crate::kernel::{Cast, Input};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// With this many random vectors, an error is taken for a tenth of its size once in 5,000 times.
const PROBES: usize = 4;

/// ∞ if the method failed, or if this value is out of order or a negative singular value.
#[kernel]
fn disorder<T: Field>(
    #[index] [matrix, index]: [usize; 2],
    values: &Input<T::Part, 2>,
    outcome: &i32,
    is_svd: bool,
) -> f64 {
    let value = values[[matrix, index]].cast::<f64>();
    let before = values[[matrix, index.saturating_sub(1)]].cast::<f64>();
    let is_in_order = if is_svd { before >= value && value >= 0.0 } else { before <= value };
    if is_in_order && *outcome == OK { 0.0 } else { f64::INFINITY }
}

/// Right values have the matrix's norm as their `size`, and only that of a matrix of zeros is below 1.
#[kernel]
fn worsen<T: Field>(greatest: &mut f64, error: &T::Part, size: &T::Part, factor: f64) {
    let own = error.cast::<f64>().abs() / size.cast::<f64>().max(1.0) * factor;
    *greatest = if own.is_nan() { f64::INFINITY } else { own.max(*greatest) };
}

#[kernel]
fn stretch<T: Field>(x: &T, by: &T::Part) -> T {
    x.scale(*by)
}

#[kernel]
fn real_excess<T: Field>(x: &T, value: &T::Part) -> f64 {
    x.real().cast::<f64>() - value.cast::<f64>()
}

/// The greatest relative error for each matrix, as a multiple of the documented bound. It is never NaN.
pub(super) fn errors_in_bounds<T: Field>(
    columns: &TensorRef<T>,
    Spectrum { values, vectors }: &Spectrum<T>,
    outcome: &TensorRef<i32>,
    kind: Decomposition,
) -> Result<Tensor<f64>> {
    let ([count, short, long], is_svd) = (dimensions(columns), kind == Decomposition::Svd);
    let mut errors = disorder::with::<T>(values, outcome.insert_axis(1)?, is_svd)
        .over([count, short])
        .max_axes([1])?;
    let (size, one) = (values.norm_axes([1])?, columns.device().ones::<T::Part>([])?);
    let size = size.cast::<T::Part>()?;
    let bound = 10.0 * (long as f64).sqrt() * epsilon::<T>();
    let mut note = |error: Tensor<T::Part>, size: &TensorRef<T::Part>, terms: usize| {
        worsen::launch::<T>(&mut errors, &error, size, (bound * (terms as f64).sqrt()).recip())
    };
    let (Some(left), Some(right)) = (vectors.first(), vectors.last()) else {
        // The values have the matrix's norm, and eigenvalues add up to its trace.
        note(columns.norm_axes([1, 2])?.sub(&size)?, &size, 1)?;
        if !is_svd {
            note(
                real_excess::with(columns.diagonal(0)?, values).sum_axes([1])?.cast()?,
                &size,
                short,
            )?;
        }
        return Ok(errors);
    };

    // Each probe is a row, so it meets the transposes. Its elements have a variance of 1.
    let all = columns.device().normal::<T::Part>([PROBES, left.shape()[1]], 0)?.cast::<T>()?;
    let probes = all.slice(s![.., ..short])?;
    let [there, back] =
        if is_svd { [Form::Adjoint, Form::Plain] } else { [Form::Plain, Form::Adjoint] };
    let mixed = probes.strict_product(right, there)?;
    let mut residual = stretch::launch(probes, values.insert_axis(1)?)?
        .strict_product(&*left.slice(s![.., ..short, ..])?, Form::Plain)?;
    residual.subtract_strict_product(&mixed, columns, Form::Plain)?;
    note(residual.norm_axes([1, 2])?, &size, PROBES)?;

    // Orthonormal vectors bring the probes back.
    let skew = mixed.strict_product(right, back)?.sub(probes)?;
    note(skew.norm_axes([1, 2])?, &one, probes.len())?;
    if is_svd {
        let there = all.strict_product(left, Form::Plain)?;
        let skew = there.strict_product(left, Form::Adjoint)?.sub(&all)?;
        note(skew.norm_axes([1, 2])?, &one, all.len())?;
    }
    Ok(errors)
}

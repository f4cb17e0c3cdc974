//! Estimates a spectrum's error in time that grows only with the matrix's size.

use super::spectrum::Spectrum;
use super::{diagonal_of, epsilon, matrix_shape};
use crate::kernel::Cast;
use crate::{Field, Form, Result, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;
use num_complex::Complex64;

/// With this many random vectors, an error is taken for a tenth of its size once in 5,000 times.
const PROBES: usize = 4;

/// The vectors here are short, so a download costs less than a reduction's launches.
fn norm<T: Field>(x: &TensorRef<T>) -> Result<f64> {
    Ok(x.download()?.iter().map(|x| x.cast::<Complex64>().norm_sqr()).sum::<f64>().sqrt())
}

/// The greatest relative error, as a multiple of the documented bound, or ∞ for NaN or disorder. `values`
/// are those that were `found`.
pub(super) fn error_in_bounds<T: Field>(
    columns: &TensorRef<T>,
    values: &[f64],
    found: &Spectrum<T>,
    kind: Decomposition,
) -> Result<f64> {
    if columns.is_empty() {
        return Ok(0.0);
    }
    let is_svd = kind == Decomposition::Svd;
    if is_svd && !values.iter().chain(&[0.0]).is_sorted_by(|a, b| a >= b) {
        return Ok(f64::INFINITY);
    }
    // Right values have the matrix's norm, and only that of a matrix of zeros is below 1.
    let size = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    let errors = match found.vectors.is_empty() {
        true => invariants(columns, values, size, is_svd)?,
        false => probe(columns, found, size.max(1.0), is_svd)?,
    };
    let greatest = errors
        .iter()
        .map(|&error| if error.is_nan() { f64::INFINITY } else { error })
        .fold(0.0, f64::max);
    Ok(greatest / (10.0 * (columns.shape()[1] as f64).sqrt() * epsilon::<T>()))
}

#[kernel]
fn stretch<T: Field>(x: &T, by: &T::Part) -> T {
    x.scale(*by)
}

/// The relative residual, and how far each set of vectors is from orthonormal.
fn probe<T: Field>(
    columns: &TensorRef<T>,
    Spectrum { values, vectors }: &Spectrum<T>,
    size: f64,
    is_svd: bool,
) -> Result<Vec<f64>> {
    let ([short, _], left, right) =
        (matrix_shape(columns.shape())?, &vectors[0], &vectors[vectors.len() - 1]);
    let mut all = columns.device().normal::<T::Part>([PROBES, left.shape()[0]], 0)?.cast::<T>()?;
    // Each probe is a row, so it meets the transposes.
    let [there, back] =
        if is_svd { [Form::Adjoint, Form::Plain] } else { [Form::Plain, Form::Adjoint] };
    let probes = all.slice(s![.., ..short])?;
    let mixed = probes.strict_product(right, there)?;
    let mut residual = stretch::launch(probes, values)?
        .strict_product(&*left.slice(s![..short, ..])?, Form::Plain)?;
    residual.subtract_strict_product(&mixed, columns, Form::Plain)?;
    let mut left_skew = None;
    if is_svd {
        let skew = left_skew.insert(all.try_clone()?);
        skew.subtract_strict_product(
            &*all.strict_product(left, Form::Plain)?,
            left,
            Form::Adjoint,
        )?;
    }
    let mut right_skew = all.slice_mut(s![.., ..short])?;
    right_skew.subtract_strict_product(&mixed, right, back)?;

    // Everything is queued before the first wait. The probes' elements have a variance of 1.
    let mut errors = vec![norm(&residual)? / size / (PROBES as f64).sqrt()];
    for skew in left_skew.as_deref().into_iter().chain([&*right_skew]) {
        errors.push(norm(skew)? / (skew.len() as f64).sqrt());
    }
    Ok(errors)
}

/// The values have the matrix's norm, and eigenvalues add up to its trace.
fn invariants<T: Field>(
    columns: &TensorRef<T>,
    values: &[f64],
    size: f64,
    is_svd: bool,
) -> Result<Vec<f64>> {
    let mut errors = vec![(columns.norm()?.item()?.cast::<f64>() - size).abs()];
    if !is_svd {
        let diagonal = diagonal_of(columns)?.download()?;
        let excess: f64 =
            diagonal.iter().zip(values).map(|(x, value)| x.cast::<f64>() - value).sum();
        errors.push(excess.abs() / (values.len() as f64).sqrt());
    }
    Ok(errors.into_iter().map(|error| error / size.max(1.0)).collect())
}

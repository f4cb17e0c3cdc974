//! Estimates a spectrum's error in time that grows only with the matrix's size.

use super::spectrum::Spectrum;
use super::{diagonal_of, epsilon, matrix_shape};
use crate::kernel::{Analytic, Cast};
use crate::{Field, Form, Result, TensorRef};
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// With this many random vectors, an error is taken for a tenth of its size once in 5,000 times.
const PROBES: usize = 4;

fn norm<T: Analytic>(x: &TensorRef<T>) -> Result<f64> {
    Ok(x.norm()?.item()?.cast())
}

/// The greatest relative error, as a multiple of the documented bound, or ∞ for NaN or disorder.
pub(super) fn error_in_bounds<T: Field>(
    columns: &TensorRef<T>,
    found: &Spectrum<T>,
    kind: Decomposition,
) -> Result<f64> {
    if columns.is_empty() {
        return Ok(0.0);
    }
    let values = found.values.download()?.mapv(Cast::cast::<f64>);
    let is_in_order = match kind {
        Decomposition::Svd => values.iter().chain(&[0.0]).is_sorted_by(|a, b| a >= b),
        _ => values.iter().is_sorted(),
    };
    if !is_in_order {
        return Ok(f64::INFINITY);
    }
    let ([short, long], size) = (matrix_shape(columns.shape())?, norm(columns)?);
    // Only a matrix of zeros has a size below 1.
    let errors = match &found.vectors[..] {
        [] => invariants(columns, &found.values, kind, size)?,
        vectors => {
            let (left, right) = (&vectors[0], &vectors[vectors.len() - 1]);
            let all =
                columns.device().normal::<T::Part>([PROBES, left.shape()[0]], 0)?.cast::<T>()?;
            let probes = all.slice(s![.., ..short])?;
            // Each probe is a row, so it meets the transposes.
            let [there, back] = match kind {
                Decomposition::Svd => [Form::Adjoint, Form::Plain],
                _ => [Form::Plain, Form::Adjoint],
            };
            let mixed = probes.strict_product(right, there)?;
            let stretched = probes.mul(&found.values.cast::<T>()?)?;
            let expected = stretched.strict_product(&*left.slice(s![..short, ..])?, Form::Plain)?;
            let residual = mixed.strict_product(columns, Form::Plain)?.sub(&expected)?;
            let skew = mixed.strict_product(right, back)?.sub(probes)?;
            let length = norm(&probes)?;
            let mut errors = vec![
                norm(&residual)? / size.max(1.0) / length * (short as f64).sqrt(),
                norm(&skew)? / length,
            ];
            if kind == Decomposition::Svd {
                let again =
                    all.strict_product(left, Form::Plain)?.strict_product(left, Form::Adjoint)?;
                errors.push(norm(&*again.sub(&all)?)? / norm(&all)?);
            }
            errors
        }
    };
    let greatest = errors
        .iter()
        .map(|&error| if error.is_nan() { f64::INFINITY } else { error })
        .fold(0.0, f64::max);
    Ok(greatest / (10.0 * (long as f64).sqrt() * epsilon::<T>()))
}

/// The values have the matrix's norm, and eigenvalues add up to its trace.
fn invariants<T: Field>(
    columns: &TensorRef<T>,
    values: &TensorRef<T::Part>,
    kind: Decomposition,
    size: f64,
) -> Result<Vec<f64>> {
    let mut errors = vec![(norm(values)? - size).abs() / size.max(1.0)];
    if kind != Decomposition::Svd {
        let excess = diagonal_of(columns)?.sub(&values.cast::<T>()?)?.sum()?.item()?;
        errors.push(excess.cast::<f64>().abs() / size.max(1.0) / (values.len() as f64).sqrt());
    }
    Ok(errors)
}

//! Solves a large system in double precision by the LU factors in single precision, and iterative refinement.

use super::batch::Batch;
use super::conditioning::noise;
use super::elimination::Elimination;
use super::factors::Factorised;
use super::is_single_precision;
use super::scaling::{element_size, relative_exponent, shifted, size};
use super::status::Wait;
use crate::{Device, ErrorKind, Field, Form, Keep, Precision, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{bail, error};
use ndarray::s;

/// From here the factorisation saves more than the steps cost: on the CPU, and in leaves on a device that has them.
const MIN_CPU_ORDER: usize = 1536;
const MIN_LEAVES: usize = 32;
/// Each step solves for every right-hand side, so there is at most one for so many rows.
const ROWS_PER_SYSTEM: usize = 256;
/// The matrix's sizes are taken in so many strips, which need that much less memory.
const STRIPS: usize = 16;

fn min_order(device: &Device) -> Option<usize> {
    match device.precision() {
        Precision::Strict => None,
        _ if device.is_cpu() => Some(MIN_CPU_ORDER),
        _ => device.info().leaf_order().map(|leaf| MIN_LEAVES * leaf),
    }
}

/// The solution, unless the system does not suit this method or defeats it.
pub(super) fn solve<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Option<Tensor<T>>> {
    let (batch, device) = (Batch::square(a.shape())?, a.device());
    let is_large = min_order(device).is_some_and(|least| batch.rows >= least);
    let suits = is_large && batch.count == 1 && !is_single_precision::<T>();
    if !suits || !(1..=batch.rows / ROWS_PER_SYSTEM).contains(&(b.len() / batch.rows)) {
        return Ok(None);
    }
    let a = batch.stack(a)?;
    match batch.solved(b, &|b, x| batch.solve_stacked(b, x, &|b, x| refine(&a, &batch, b, x))) {
        // The second is an element past the range of single precision.
        Err(cause)
            if matches!(cause.kind(), ErrorKind::NotConverged | ErrorKind::InvalidArgument) =>
        {
            device.note_recomputation(&error!(
                NotConverged,
                "a system is too hard for single precision"
            ));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

#[kernel]
fn narrowed<T: Field, S: Field>(x: &T, unit: &i32) -> S {
    shifted(*x, -*unit).cast()
}

#[kernel]
fn add_widened<T: Field, S: Field>(x: &mut T, step: &S, unit: &i32) {
    *x += shifted(step.cast::<T>(), *unit);
}

/// It is ∞ for NaN.
#[kernel]
fn relative_size<T: Field>(residual: &T, terms: &f64) -> f64 {
    let ratio = size(*residual) / terms.max(f64::MIN_POSITIVE);
    if terms.is_finite() { ratio } else { f64::INFINITY }
}

/// `|a| · |x| + |b|`.
fn term_sizes<T: Field>(
    a: &TensorRef<T>,
    x: &TensorRef<T>,
    b: &TensorRef<T>,
) -> Result<Tensor<f64>> {
    let (order, x, mut sums) = (a.shape()[1], element_size::launch(x)?, element_size::launch(b)?);
    let height = order.div_ceil(STRIPS);
    for start in (0..order).step_by(height) {
        let rows = start..order.min(start + height);
        let strip = element_size::launch(a.slice(s![.., rows.clone(), ..])?)?;
        sums.slice_mut(s![.., rows, ..])?.gemm(1.0, &strip, Form::Plain, &x, Form::Plain, 1.0)?;
    }
    Ok(sums)
}

/// Succeeds once each row's residual is a rounding error beside that row's own terms (Oettli and Prager, 1964), which no
/// scaling changes. It gives up when a step fails to quarter the worst.
fn refine<T: Field>(
    a: &TensorRef<T>,
    batch: &Batch,
    given: &TensorRef<T>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let factors = Elimination::new(&*a.cast::<T::InSinglePrecision>()?, (batch, 0), Wait::Yes)?;
    // A singular matrix may have a solution for the given right-hand sides, but has none for a random one.
    let (device, width) = (a.device(), given.shape()[2]);
    let mut b = device.normal::<f64>([1, batch.rows, width + 1], 0)?.cast::<T>()?;
    b.slice_mut(s![.., .., ..width])?.assign(given)?;
    let (mut x, mut residual) = (device.zeros::<T>(b.shape())?, b.try_clone()?);
    let (mut terms, mut before) = (None, f64::INFINITY);
    loop {
        let units = relative_exponent::with(&residual, 0).max_axes(Keep([1]))?;
        let rest = narrowed::launch::<T, T::InSinglePrecision>(&residual, &units)?;
        let step = device.filled(b.shape(), |step| factors.solve_into(&rest, step))?;
        add_widened::launch(&mut x, &step, &units)?;
        residual.assign(&b)?;
        residual.subtract_strict_product(a, &x, Form::Plain)?;

        let worst = |terms: &TensorRef<f64>| relative_size::with(&residual, terms).max()?.item();
        // The terms hardly change from step to step, so they are found anew only to confirm the end.
        let mut error = terms.as_deref().map_or(Ok(0.0), worst)?;
        if error <= noise::<T>(batch.rows) {
            error = worst(terms.insert(term_sizes(a, &x, &b)?))?;
        }
        if error <= noise::<T>(batch.rows) {
            return output.assign(&*x.slice(s![.., .., ..width])?);
        }
        if error >= before / 4.0 {
            bail!(NotConverged, "refinement stalls at a backward error of {error:e}");
        }
        before = error;
    }
}

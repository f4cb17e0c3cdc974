//! Holds values to a bound, and checks the operations that the CPU can simply repeat.

use super::Evidence;
use super::values::{Values, epsilon, range};
use crate::{DType, Result};
use anyaccel_core::ops::{FftKind, Op};
use anyaccel_core::{Error, error};
use anyaccel_cpu::CpuBackend;
use num_complex::Complex64;
use std::fmt::Debug;

/// A bound that is not finite comes from an overflow or a NaN on the way, after which anything may happen.
pub(super) fn agree(actual: Complex64, expected: Complex64, bound: f64) -> bool {
    let are_alike = |x: f64, y: f64| x == y || (x.is_nan() && y.is_nan());
    (are_alike(actual.re, expected.re) && are_alike(actual.im, expected.im))
        || !bound.is_finite()
        || (actual - expected).norm() <= bound
}

pub(super) fn disagreement(
    element: impl Debug,
    dtype: DType,
    [actual, expected]: [Complex64; 2],
    bound: f64,
) -> Error {
    let [actual, expected] = [actual, expected].map(|x| match dtype.is_complex() {
        true => format!("{x:e}"),
        false if epsilon(dtype) == 0.0 => x.re.to_string(),
        false => format!("{:e}", x.re),
    });
    error!(
        VerificationFailed,
        "element {element:?} is {actual}, but the CPU has {expected}, and the bound is {bound:.1e}"
    )
}

pub(super) fn hold(
    element: impl Debug,
    dtype: DType,
    pair: [Complex64; 2],
    bound: f64,
) -> Result<()> {
    if agree(pair[0], pair[1], bound) {
        Ok(())
    } else {
        Err(disagreement(element, dtype, pair, bound))
    }
}

/// The bound for a sum of so many terms, whose sizes add up to `size`. Both sides may be off.
pub(super) fn sum_bound(dtype: DType, terms: usize, size: f64) -> f64 {
    let [tiny, greatest] = range(dtype);
    let rounding =
        4.0 * (terms + 2) as f64 * epsilon(dtype).min(f32::EPSILON.into()) + epsilon(dtype);
    if size > greatest / 2.0 { f64::INFINITY } else { rounding * size + tiny }
}

/// The disagreements, in row-major order. `bound` is given each expected element in turn. Integers must
/// be equal.
pub(super) fn disagreements<'a>(
    [actual, expected]: [&'a Values; 2],
    mut bound: impl FnMut(Complex64) -> f64 + 'a,
) -> impl Iterator<Item = Error> + 'a {
    let is_exact = epsilon(actual.dtype()) == 0.0;
    actual.offsets().zip(expected.offsets()).enumerate().filter_map(
        move |(position, (own, other))| {
            let pair = [actual.get(own), expected.get(other)];
            let bound = if is_exact { 0.0 } else { bound(pair[1]) };
            let agrees = if is_exact {
                actual.integer(own) == expected.integer(other)
            } else {
                agree(pair[0], pair[1], bound)
            };
            (!agrees).then(|| disagreement(actual.index(position), actual.dtype(), pair, bound))
        },
    )
}

pub(super) fn within(pair: [&Values; 2], bound: impl FnMut(Complex64) -> f64) -> Result<()> {
    disagreements(pair, bound).next().map_or(Ok(()), Err)
}

pub(crate) fn same_elements(actual: &Values, expected: &Values) -> Result<()> {
    within([actual, expected], |_| 0.0)
}

/// `tolerance` is a share of the greatest element.
pub(crate) fn close_elements(
    actual: &Values,
    expected: &Values,
    tolerance: Option<f64>,
) -> Result<()> {
    if actual.shape() != expected.shape() {
        return Err(error!(
            VerificationFailed,
            "the shape is {:?}, not {:?}",
            actual.shape(),
            expected.shape()
        ));
    }
    let bound = tolerance.unwrap_or(epsilon(actual.dtype()).sqrt()) * expected.greatest();
    within([actual, expected], |_| bound)
}

/// The Euclidean norm, with no overflow on the way.
pub(super) fn norm(values: impl Iterator<Item = Complex64>) -> f64 {
    values.fold(0.0, |sum, x| sum.hypot(x.norm()))
}

/// The same random signs for every check.
pub(super) fn signs(len: usize) -> Vec<Complex64> {
    let stir = |i: u64| (i ^ i >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=len as u64)
        .map(|i| if stir(stir(i)) >> 63 == 0 { Complex64::ONE } else { -Complex64::ONE })
        .collect()
}

/// # Safety
///
/// The operation is on the evidence from before.
pub(super) unsafe fn repeat(op: &Op, evidence: &Evidence<'_>) -> Result<()> {
    // SAFETY: the evidence is this operation's own copies in host memory, and the caller does not share it.
    unsafe { op.run(evidence.cpu, CpuBackend::STREAM)? };
    let pair @ [actual, expected] = [&evidence.after[0], &evidence.before[0]];
    let dtype = actual.dtype();
    match op {
        Op::Scale(_) => within(pair, |x| sum_bound(dtype, 0, x.norm())),
        Op::Fft(op) => {
            let points: f64 =
                op.axes().iter().map(|&axis| op.signal_shape()[axis] as f64).product();
            let mirrored = if op.kind() == FftKind::RealInverse { 2.0 } else { 1.0 };
            let size = norm(evidence.before[1].iter()) * (mirrored * points).sqrt();
            let [tiny, greatest] = range(dtype);
            let bound =
                4.0 * epsilon(dtype) * points.log2().max(1.0) * size * op.scale() + tiny * points;
            let errors = || actual.iter().zip(expected.iter()).map(|(x, y)| x - y);
            if size > greatest || !bound.is_finite() || norm(errors()) <= bound {
                return Ok(());
            }
            // The bound is on the norm, so the element to name is the worst.
            let worst = errors()
                .map(|error| error.norm())
                .enumerate()
                .max_by(|x, y| x.1.abs().total_cmp(&y.1.abs()));
            let index = actual.index(worst.map_or(0, |worst| worst.0));
            Err(disagreement(&index, dtype, pair.map(|values| values.at(&index)), bound))
        }
        _ => same_elements(actual, expected),
    }
}

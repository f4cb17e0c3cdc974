//! Checks a factorisation. Its factors are not unique, so they are multiplied out on a random vector.

use super::Evidence;
use super::compare::{hold, norm, signs, sum_bound, within};
use super::values::Values;
use crate::Result;
use anyaccel_core::ops::{Decompose, Decomposition, Operation};
use anyaccel_cpu::CpuBackend;
use num_complex::Complex64;

type Vector = Vec<Complex64>;

/// The product of a vector and a matrix of `rows` rows, which is known by its elements.
fn times(rows: usize, element: impl Fn(usize, usize) -> Complex64, vector: &[Complex64]) -> Vector {
    let mut sums = vec![Complex64::ZERO; rows];
    for (j, x) in vector.iter().enumerate() {
        sums.iter_mut().enumerate().for_each(|(i, sum)| *sum += element(i, j) * x);
    }
    sums
}

fn whole(matrix: &Values) -> impl Fn(usize, usize) -> Complex64 + Copy {
    |i, j| matrix.at(&[i, j])
}

fn only(
    keep: fn(usize, usize) -> bool,
    matrix: &Values,
) -> impl Fn(usize, usize) -> Complex64 + Copy {
    move |i, j| if keep(i, j) { matrix.at(&[i, j]) } else { Complex64::ZERO }
}

fn adjoint(element: impl Fn(usize, usize) -> Complex64) -> impl Fn(usize, usize) -> Complex64 {
    move |i, j| element(j, i).conj()
}

fn scaled(vector: Vector, factors: &Values) -> Vector {
    vector.into_iter().zip(factors.iter()).map(|(x, factor)| x * factor).collect()
}

/// # Safety
///
/// The evidence is this operation's, and nothing else uses it.
pub(super) unsafe fn check(op: &Decompose, evidence: &Evidence<'_>) -> Result<()> {
    let (given, [status, factors, results @ ..]) = (&evidence.before[1], evidence.after) else {
        return Ok(());
    };
    let (m, n, dtype) = (given.shape()[0], given.shape()[1], given.dtype());
    let is_hermitian = matches!(
        op.kind(),
        Decomposition::Cholesky | Decomposition::Eigenvalues | Decomposition::Eigenvectors
    );
    let a = |i, j| if is_hermitian && i < j { given.at(&[j, i]).conj() } else { given.at(&[i, j]) };
    let (probe, upper, lower) =
        (signs(n), only(|i, j| i <= j, factors), only(|i, j| i >= j, factors));
    let (mut expected, mut size) = (times(m, a, &probe), norm(given.iter()));
    let product = match (op.kind(), results) {
        // The runtime reports a method's failure itself.
        _ if status.integer(0) != 0 && op.kind() != Decomposition::Lu => return Ok(()),
        (Decomposition::Lu, [swaps]) => {
            for (row, other) in swaps.iter().enumerate() {
                expected.swap(row, (other.re as usize).clamp(1, m) - 1);
            }
            // Pivoting lets the elements grow, though seldom by much.
            size = size.max(factors.greatest().min(size * 2f64.powi(n as i32 - 1).min(1e6)));
            let unit = |i, j| if i == j { Complex64::ONE } else { lower(i, j) };
            times(m, unit, &times(n, upper, &probe))
        }
        (Decomposition::Cholesky, _) => times(n, lower, &times(n, adjoint(lower), &probe)),
        (Decomposition::Qr, [q]) => times(m, whole(q), &times(m.min(n), upper, &probe)),
        (Decomposition::Eigenvectors, [values]) => {
            times(n, whole(factors), &scaled(times(n, adjoint(whole(factors)), &probe), values))
        }
        (Decomposition::Svd, [values, u, vh]) => {
            times(m, whole(u), &scaled(times(n, whole(vh), &probe), values))
        }
        _ => {
            // SAFETY: the caller vouches for the evidence.
            unsafe {
                op.relocated(&evidence.operands_before()).run(evidence.cpu, CpuBackend::STREAM)?;
            };
            return within([&results[0], &evidence.before[2]], |_| {
                sum_bound(dtype, 4 * m.max(n), size)
            });
        }
    };
    let bound = sum_bound(dtype, 4 * m.max(n), size);
    product.into_iter().zip(expected).enumerate().try_for_each(|(row, pair)| {
        hold([row], dtype, pair.into(), bound)
            .map_err(|error| error.context("in the factors' product with a random vector"))
    })
}

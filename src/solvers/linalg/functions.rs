//! Norms, condition numbers and powers of matrices.

use super::batch::Batch;
use super::status::{SINGULAR, Wait};
use super::systems::Systems;
use super::{identity, inverse, svdvals};
use crate::kernel::{Cast, RealFloat};
use crate::{Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;

/// A measure of a matrix's size. NumPy's `ord` is in brackets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squares (`"fro"`).
    #[default]
    Frobenius,
    /// The sum of the singular values (`"nuc"`).
    Nuclear,
    /// The greatest sum of a column's absolute values (1).
    One,
    /// The greatest singular value (2).
    Two,
    /// The greatest sum of a row's absolute values (∞).
    Infinity,
    /// The least sum of a column's absolute values (−1).
    NegativeOne,
    /// The least singular value (−2).
    NegativeTwo,
    /// The least sum of a row's absolute values (−∞).
    NegativeInfinity,
}

#[kernel]
pub(super) fn absolute<T: Field>(x: &T) -> f64 {
    x.norm().cast()
}

/// The norm of each matrix. That of an empty one is 0.
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) with fewer than two axes, and for a norm of singular values the
/// errors of [`svd`](fn@super::svd).
#[doc(alias("norm", "lange"))]
pub fn matrix_norm<T: Field>(a: &TensorRef<T>, norm: MatrixNorm) -> Result<Tensor<T::Part>> {
    let batch = Batch::of(a.shape())?;
    let sums = |axis: isize| absolute::with(a).sum_axes([axis]);
    match norm {
        _ if a.is_empty() => a.device().zeros(&*batch.shape(&[])),
        MatrixNorm::Frobenius => a.norm_axes([-2, -1]),
        MatrixNorm::Nuclear => svdvals(a)?.sum_axes([-1])?.cast(),
        MatrixNorm::One => sums(-2)?.max_axes([-1])?.cast(),
        MatrixNorm::Two => svdvals(a)?.max_axes([-1]),
        MatrixNorm::Infinity => sums(-1)?.max_axes([-1])?.cast(),
        MatrixNorm::NegativeOne => sums(-2)?.min_axes([-1])?.cast(),
        MatrixNorm::NegativeTwo => svdvals(a)?.min_axes([-1]),
        MatrixNorm::NegativeInfinity => sums(-1)?.min_axes([-1])?.cast(),
    }
}

#[kernel]
fn ratio<R: RealFloat>(above: &R, below: &R) -> R {
    if *below == R::ZERO { R::INFINITY } else { *above / *below }
}

#[kernel]
fn product_if_regular<R: RealFloat>(own: &R, inverse: &R, status: &i32) -> R {
    if *status == SINGULAR { R::INFINITY } else { *own * *inverse }
}

/// The condition number of each matrix: its norm times that of its inverse. That is ∞ for a singular matrix, though by
/// singular values it may only come near 1 / ε.
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if it is empty, or is not square for another norm than `Two` and
/// `NegativeTwo`, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
pub fn cond<T: Field>(a: &TensorRef<T>, norm: MatrixNorm) -> Result<Tensor<T::Part>> {
    let batch = Batch::of(a.shape())?;
    if batch.rows.min(batch.columns) == 0 {
        bail!(InvalidShape, "an empty matrix, of shape {:?}, has no condition number", a.shape());
    }
    match norm {
        MatrixNorm::Two | MatrixNorm::NegativeTwo => {
            let values = svdvals(a)?;
            let found = ratio::launch(&values.max_axes([-1])?, &values.min_axes([-1])?)?;
            if norm == MatrixNorm::Two { Ok(found) } else { found.recip() }
        }
        MatrixNorm::Nuclear => {
            let values = Batch::square(a.shape()).and_then(|_| svdvals(a))?;
            let ratios = ratio::launch(&values.sum_axes(crate::Keep([-1]))?.cast()?, &values)?;
            ratios.sum_axes([-1])?.cast()
        }
        _ => {
            let mut systems = Systems::new(a, Wait::Yes)?;
            systems.fails = false;
            let status = batch.unstack(systems.status()?.try_clone()?)?;
            product_if_regular::launch(
                &matrix_norm(a, norm)?,
                &matrix_norm(&*systems.inverse()?, norm)?,
                &status,
            )
        }
    }
}

/// A whole power of each matrix, by repeated squaring. A negative one is that of the inverse.
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and for a negative power the errors of [`inverse`].
pub fn matrix_power<T: Field>(a: &TensorRef<T>, exponent: i64) -> Result<Tensor<T>> {
    let batch = Batch::square(a.shape())?;
    if exponent == 0 {
        return identity(a.device(), &batch)?.broadcast(a.shape())?.try_clone();
    }
    let (inverted, bits) =
        ((exponent < 0).then(|| inverse(a)).transpose()?, exponent.unsigned_abs());
    let base = inverted.as_deref().unwrap_or(a);
    let mut power = base.try_clone()?;
    for bit in (0..bits.ilog2()).rev() {
        power = power.matmul(&power)?;
        if bits >> bit & 1 == 1 {
            power = power.matmul(base)?;
        }
    }
    Ok(power)
}

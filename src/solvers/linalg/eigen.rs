//! Eigenvalues and eigenvectors of Hermitian matrices.

use super::batch::Batch;
use super::phases::with_settled_phases;
use super::scaling::times_power_of_two;
use super::spectrum::{Request, Spectrum};
use super::status::{OK, Wait, spoil};
use super::workpiece::Workpiece;
use super::{Cholesky, small};
use crate::kernel::Input;
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;

/// Hermitian matrices, each as `vectors · diag(values) · vectorsᴴ`.
pub struct Eigh<T: Field> {
    pub(crate) values: Tensor<T::Part>,
    pub(crate) vectors: Tensor<T>,
}

impl<T: Field> Eigh<T> {
    pub(super) fn new(
        a: &TensorRef<T>,
        has_vectors: bool,
        wait: Wait,
    ) -> Result<(Self, Tensor<i32>)> {
        let batch = Batch::square(a.shape())?;
        let a = batch.stack(a)?;
        let (mut values, mut vectors, status) = match small::suits(&a, 1) {
            true => small::eigh(&a, has_vectors)?,
            false => decompose(&a, has_vectors, &batch, wait)?,
        };
        batch.check(&status, T::DTYPE, wait)?;
        if wait == Wait::No {
            spoil(&mut values, &status).and_then(|()| spoil(&mut vectors, &status))?;
        }
        let this = Self { values: batch.unstack(values)?, vectors: batch.unstack(vectors)? };
        Ok((this, batch.unstack(status)?))
    }

    /// The eigenvalues, ascending.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    #[doc(alias("eigenvalues"))]
    pub fn values(&self) -> &TensorRef<T::Part> {
        &self.values
    }

    /// Orthonormal eigenvectors, one in each column. Those of [`generalised_eigh`] are so under its `b`.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    #[doc(alias("eigenvectors"))]
    pub fn vectors(&self) -> &TensorRef<T> {
        &self.vectors
    }

    /// `(values, vectors)`.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    pub fn into_parts(self) -> (Tensor<T::Part>, Tensor<T>) {
        (self.values, self.vectors)
    }
}

/// The eigenvalues and eigenvectors of the Hermitian matrix that has `a`'s lower triangle.
///
/// See the [example](crate::linalg#eigenvalues).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square,
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless that triangle is finite, and
/// [`NotConverged`](crate::ErrorKind::NotConverged) if no method's result passes its check.
#[doc(alias("syev", "syevd", "heev", "heevd"))]
pub fn eigh<T: Field>(a: &TensorRef<T>) -> Result<Eigh<T>> {
    Ok(Eigh::new(a, true, Wait::Yes)?.0)
}

/// The eigenvalues of [`eigh`] alone, which takes less time.
///
/// See the [example](crate::linalg#eigenvalues).
#[doc(alias("eigenvalues"))]
pub fn eigvalsh<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    Ok(Eigh::new(a, false, Wait::Yes)?.0.values)
}

/// The values and vectors for which `a · vector = value · b · vector`, where `a` is Hermitian and `b` positive definite.
/// Only their lower triangles are read. The errors grow with `b`'s condition number.
///
/// See the [example](crate::linalg#eigenvalues).
///
/// # Errors
///
/// Those of [`eigh`] for `a`, and of [`cholesky`](fn@super::cholesky) for `b`.
#[doc(alias("generalized_eigh", "sygv", "sygvd", "hegv", "hegvd"))]
pub fn generalised_eigh<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Eigh<T>> {
    Ok(generalised(a, b, Wait::Yes)?.0)
}

#[kernel]
fn earlier_failure(first: &i32, second: &i32) -> i32 {
    if *first == OK { *second } else { *first }
}

pub(super) fn generalised<T: Field>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    wait: Wait,
) -> Result<(Eigh<T>, Tensor<i32>)> {
    let own = Batch::square(a.shape())?;
    if Batch::square(b.shape())?.solution_shape(a.shape()).is_err() {
        let (a, b) = (a.shape(), b.shape());
        anyaccel_core::bail!(InvalidShape, "the two matrices' shapes {a:?} and {b:?} do not fit");
    }
    a.device().check_same(b.device())?;
    let (factors, of_b) = Cholesky::new(b, wait).map_err(|error| error.context("in `b`"))?;
    let stack = own.stack(a)?;
    let whole = own.unstack(mirrored::with(&stack.mt()).over(stack.shape()).collect()?.conj()?)?;
    let half = factors.substituted(&[Form::Plain], &whole)?;
    let reduced = factors.substituted(&[Form::Plain], &*half.mt().conj()?)?;
    let (Eigh { values, vectors }, of_a) = Eigh::new(&reduced, true, wait)?;
    let (batch, vectors) =
        (Batch::of(vectors.shape())?, factors.substituted(&[Form::Adjoint], &vectors)?);
    let vectors = batch.stack(&vectors)?;
    let found = Eigh { values, vectors: batch.unstack(with_settled_phases(&vectors)?)? };
    Ok((found, earlier_failure::launch(&of_b, &of_a)?))
}

/// The whole matrices, from their lower triangles. Both lie by columns.
#[kernel]
fn mirrored<T: Field>(#[index] [matrix, column, row]: [usize; 3], lower: &Input<T, 3>) -> T {
    let element = lower[[matrix, row.min(column), row.max(column)]];
    if row < column {
        element.conj()
    } else if row == column {
        T::ONE.scale(element.real())
    } else {
        element
    }
}

/// The stacks of values, of any vectors and of statuses.
pub(super) type Found<T> = (Tensor<<T as crate::kernel::Analytic>::Part>, Tensor<T>, Tensor<i32>);

fn decompose<T: Field>(
    a: &TensorRef<T>,
    has_vectors: bool,
    batch: &Batch,
    wait: Wait,
) -> Result<Found<T>> {
    let (mut lower, mut survey) = Workpiece::hermitian(a, batch, wait)?;
    lower.normalise(&survey.exponents, &survey.status)?;
    let whole = mirrored::with(&lower.columns).over(a.shape()).collect()?;
    drop(lower);
    let kind = if has_vectors { Decomposition::Eigenvectors } else { Decomposition::Eigenvalues };
    let found = Spectrum::new(&whole, Request { kind, basis: None }, &mut survey.status, wait)?;
    let vectors = match found.vectors.first().map(|vectors| vectors.mt()) {
        Some(vectors) => with_settled_phases(&vectors)?,
        None => a.device().zeros([batch.count, 0, 0])?,
    };
    let values = times_power_of_two::launch(&found.values, survey.exponents.remove_axis(2)?)?;
    Ok((values, vectors, survey.status))
}

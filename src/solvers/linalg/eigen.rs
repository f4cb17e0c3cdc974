//! Eigenvalues and eigenvectors of Hermitian matrices.

use super::phases::{leading_phases, straighten_columns};
use super::scaling::{shift, shifted};
use super::spectrum::{Request, Spectrum};
use super::workpiece::Workpiece;
use crate::kernel::Input;
use crate::{Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;

/// A Hermitian matrix as `vectors · diag(values) · vectorsᴴ`.
pub struct Eigh<T: Field> {
    values: Tensor<T::Part>,
    vectors: Tensor<T>,
}

impl<T: Field> Eigh<T> {
    /// The eigenvalues, ascending.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    #[doc(alias("eigenvalues"))]
    pub fn values(&self) -> &TensorRef<T::Part> {
        &self.values
    }

    /// Orthonormal eigenvectors, one in each column.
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
    let Spectrum { values, vectors } = decompose(a, Decomposition::Eigenvectors)?;
    let vectors = vectors[0].t();
    Ok(Eigh { values, vectors: straighten_columns(&vectors, &*leading_phases(&vectors)?)? })
}

/// The eigenvalues of [`eigh`] alone, which takes less time.
///
/// See the [example](crate::linalg#eigenvalues).
#[doc(alias("eigenvalues"))]
pub fn eigvalsh<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    Ok(decompose(a, Decomposition::Eigenvalues)?.values)
}

#[kernel]
fn mirrored<T: Field>(#[index] [column, row]: [usize; 2], lower: &Input<T, 2>, by: i32) -> T {
    shifted(if row < column { lower[[row, column]].conj() } else { lower[[column, row]] }, by)
}

fn decompose<T: Field>(a: &TensorRef<T>, kind: Decomposition) -> Result<Spectrum<T>> {
    let (lower, exponent) = Workpiece::hermitian(a)?;
    let whole = mirrored::with(&lower.columns, -exponent).over(a.shape()).collect()?;
    drop(lower);
    let mut spectrum = Spectrum::new(&whole, Request { kind, basis: None })?;
    shift(&mut spectrum.values, exponent).map(|()| spectrum)
}

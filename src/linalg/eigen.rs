//! Eigenvalues and eigenvectors of Hermitian matrices.

use super::phases::{leading_phases, straighten_columns};
use super::workpiece::{Workpiece, room};
use crate::device::View;
use crate::kernel::Cast;
use crate::{Field, Result, Tensor, TensorRef};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;

/// A Hermitian matrix as `vectors · diag(values) · vectorsᴴ`.
pub struct Eigh<T: Field> {
    values: Tensor<T::Part>,
    vectors: Tensor<T>,
}

impl<T: Field> Eigh<T> {
    /// The eigenvalues, ascending.
    pub fn values(&self) -> &TensorRef<T::Part> {
        &self.values
    }

    /// Orthonormal eigenvectors, one in each column.
    pub fn vectors(&self) -> &TensorRef<T> {
        &self.vectors
    }

    /// `(values, vectors)`.
    pub fn into_parts(self) -> (Tensor<T::Part>, Tensor<T>) {
        (self.values, self.vectors)
    }
}

/// The eigenvalues and eigenvectors of the Hermitian matrix that has `a`'s lower triangle.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless that triangle is finite.
pub fn eigh<T: Field>(a: &TensorRef<T>) -> Result<Eigh<T>> {
    let mut work = Workpiece::hermitian(a)?;
    let values = spectrum(&mut work, Decomposition::Eigenvectors, &[])?;
    let vectors = work.columns.t();
    Ok(Eigh { values, vectors: straighten_columns(&vectors, &*leading_phases(&vectors)?)? })
}

/// The eigenvalues of [`eigh`] alone, which takes less time.
pub fn eigvalsh<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    spectrum(&mut Workpiece::hermitian(a)?, Decomposition::Eigenvalues, &[])
}

/// Runs a decomposition whose first result is a real value for each column.
pub(super) fn spectrum<T: Field>(
    work: &mut Workpiece<T>,
    kind: Decomposition,
    vectors: &[View<'_>],
) -> Result<Tensor<T::Part>> {
    let mut values = room::<T::Part>(work.columns.device(), &work.columns.shape()[..1])?;
    if work.decompose(kind, &[&[values.untyped()], vectors].concat())? != 0 {
        bail!(DeviceFailure, "{kind:?} did not converge on {}", values.device());
    }
    if work.unit != 1.0 {
        values.mul_assign(work.unit.cast::<T::Part>())?;
    }
    Ok(values)
}

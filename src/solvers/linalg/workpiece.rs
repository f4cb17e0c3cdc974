//! The copy of a matrix that a backend factorises in place.

use super::matrix_shape;
use super::scaling::{NO_EXPONENT, element_size, exponent, size};
use crate::device::View;
use crate::{Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::{self, Decomposition};

/// Leaves only what a Hermitian matrix's lower triangle means, and returns its size.
#[kernel]
fn keep_lower<T: Field>(#[index] [column, row]: [usize; 2], x: &mut T) -> f64 {
    if row < column {
        *x = T::ZERO;
    } else if row == column {
        *x = T::ONE.scale(x.real());
    }
    size(*x)
}

/// The exponent of a matrix's greatest element, or 0 if it has only zeros.
pub(super) fn finite_exponent(greatest_size: f64) -> Result<i32> {
    if !greatest_size.is_finite() {
        bail!(InvalidArgument, "the matrix has an element that is NaN or infinite");
    }
    Ok(Some(exponent(greatest_size)).filter(|&exponent| exponent != NO_EXPONENT).unwrap_or(0))
}

pub(super) struct Workpiece<T> {
    /// The transpose, so that the matrix lies by columns.
    pub columns: Tensor<T>,
}

impl<T: Field> Workpiece<T> {
    /// A copy that the caller checks for NaN.
    pub(super) fn unchecked(a: &TensorRef<T>) -> Result<Self> {
        matrix_shape(a.shape())?;
        Ok(Self { columns: a.t().try_clone()? })
    }

    /// A copy, and its [`finite_exponent`].
    pub(super) fn general(a: &TensorRef<T>) -> Result<(Self, i32)> {
        let this = Self::unchecked(a)?;
        let greatest =
            if a.is_empty() { 0.0 } else { element_size::with(&this.columns).max()?.item()? };
        Ok((this, finite_exponent(greatest)?))
    }

    /// The same for the lower triangle.
    pub(super) fn hermitian(a: &TensorRef<T>) -> Result<(Self, i32)> {
        super::order(a.shape())?;
        let mut this = Self::unchecked(a)?;
        let greatest =
            if a.is_empty() { 0.0 } else { keep_lower::with(&mut this.columns).max()?.item()? };
        Ok((this, finite_exponent(greatest)?))
    }

    /// Factorises it and waits. Returns the status. `results` are new, and matrices among them are
    /// given by their columns too.
    pub(super) fn decompose(&mut self, kind: Decomposition, results: &[View<'_>]) -> Result<i32> {
        self.decompose_with(kind, results, false)
    }

    pub(super) fn decompose_with(
        &mut self,
        kind: Decomposition,
        results: &[View<'_>],
        prefers_safety: bool,
    ) -> Result<i32> {
        if self.columns.is_empty() {
            return Ok(0);
        }
        let status = self.columns.device().zeros::<i32>([])?;
        let views =
            [status.untyped(), self.columns.untyped()].into_iter().chain(results.iter().copied());
        let (operands, storages): (Vec<_>, Vec<_>) = views
            .map(|view| Ok((view.operand()?.transposed(), view.storage)))
            .collect::<Result<_>>()?;
        let op = ops::decompose(kind, operands, prefers_safety)?;
        // SAFETY: the status and the results are new, and the borrow gives the right to write the matrix.
        unsafe { self.columns.device().submit(&op, &storages)? };
        match status.item()? {
            status @ ..0 => bail!(
                DeviceFailure,
                "{} refused argument {} of {kind:?}",
                self.columns.device(),
                -status
            ),
            status => Ok(status),
        }
    }

    /// Zeroes what a factorisation has left above the diagonal, and in the diagonal's imaginary parts.
    pub(super) fn keep_lower(&mut self) -> Result<()> {
        keep_lower::with(&mut self.columns).sum().map(drop)
    }
}

/// Memory for a result, which is initialised only by [`Workpiece::decompose`].
pub(super) fn uninitialised<T: crate::Element>(
    device: &crate::Device,
    shape: &[usize],
) -> Result<Tensor<T>> {
    device.allocate(T::DTYPE, shape).map(Tensor::new)
}

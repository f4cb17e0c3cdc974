//! The copy of a matrix that a backend factorises in place.

use super::matrix_shape;
use crate::device::View;
use crate::kernel::Cast;
use crate::{DType, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::{self, Decomposition};

/// The greater of the parts' absolute values, and ∞ for NaN.
#[kernel(helper)]
pub(super) fn size<T: Field>(x: T) -> f64 {
    if x.is_nan() {
        f64::INFINITY
    } else {
        x.real().cast::<f64>().abs().max(x.imag().cast::<f64>().abs())
    }
}

#[kernel]
fn element_size<T: Field>(x: &T) -> f64 {
    size(*x)
}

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

#[kernel]
fn scale_by<T: Field>(x: &mut T, factor: &T::Part) {
    *x = x.scale(*factor);
}

pub(super) fn check_finite(greatest_size: f64) -> Result<()> {
    if !greatest_size.is_finite() {
        bail!(InvalidArgument, "the matrix has an element that is NaN or infinite");
    }
    Ok(())
}

pub(super) struct Workpiece<T> {
    /// The transpose, so that the matrix lies by columns.
    pub columns: Tensor<T>,
    /// The power of two that the matrix has been divided by.
    pub unit: f64,
}

impl<T: Field> Workpiece<T> {
    /// A copy that the caller checks for NaN.
    pub(super) fn unchecked(a: &TensorRef<T>) -> Result<Self> {
        matrix_shape(a.shape())?;
        Ok(Self { columns: a.t().try_clone()?, unit: 1.0 })
    }

    pub(super) fn general(a: &TensorRef<T>) -> Result<Self> {
        let mut this = Self::unchecked(a)?;
        if !a.is_empty() {
            this.normalise(element_size::with(&this.columns).max()?.item()?)?;
        }
        Ok(this)
    }

    pub(super) fn hermitian(a: &TensorRef<T>) -> Result<Self> {
        super::order(a.shape())?;
        let mut this = Self::unchecked(a)?;
        if !a.is_empty() {
            let greatest = keep_lower::with(&mut this.columns).max()?.item()?;
            this.normalise(greatest)?;
        }
        Ok(this)
    }

    /// Keeps the squares of the elements in range, which not every library does.
    fn normalise(&mut self, greatest: f64) -> Result<()> {
        check_finite(greatest)?;
        if greatest == 0.0 || (1e-6..1e6).contains(&greatest) {
            return Ok(());
        }
        let most = if T::DTYPE.real() == DType::F32 { 126.0 } else { 1022.0 };
        // An even power has an exact root, for Cholesky's factor.
        self.unit = (2.0 * (greatest.log2().clamp(-most, most) / 2.0).round()).exp2();
        rescale(&mut self.columns, self.unit.recip())
    }

    /// Factorises it and waits. Returns the status. `results` are new, and matrices among them are
    /// given by their columns too.
    pub(super) fn decompose(&mut self, kind: Decomposition, results: &[View<'_>]) -> Result<i32> {
        if self.columns.is_empty() {
            return Ok(0);
        }
        let status = self.columns.device().zeros::<i32>([])?;
        let views =
            [status.untyped(), self.columns.untyped()].into_iter().chain(results.iter().copied());
        let (operands, storages): (Vec<_>, Vec<_>) =
            views.map(|view| (view.operand.transposed(), view.storage)).unzip();
        // SAFETY: the status and the results are new, and the borrow gives the right to write the matrix.
        unsafe { self.columns.device().submit_whole(&ops::decompose(kind, operands)?, &storages)? };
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

pub(super) fn rescale<T: Field>(x: &mut TensorRef<T>, factor: f64) -> Result<()> {
    if factor == 1.0 { Ok(()) } else { scale_by::launch(x, factor.cast::<T::Part>()) }
}

/// Memory for a result, which is initialised only by [`Workpiece::decompose`].
pub(super) fn room<T: crate::Element>(
    device: &crate::Device,
    shape: &[usize],
) -> Result<Tensor<T>> {
    device.allocate(T::DTYPE, shape).map(Tensor::new)
}

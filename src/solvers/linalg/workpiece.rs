//! The copy of a stack of matrices that a backend factorises in place.

use super::batch::{Batch, dimensions};
use super::scaling::{NO_EXPONENT, element_size, exponent, is_ordinary, shifted};
use super::status::{DEVICE_FAILURE, NOT_CONVERGED, NOT_FINITE, OK, Wait};
use crate::device::View;
use crate::{Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::{self, Decomposition};

/// Leaves only what a Hermitian matrix's lower triangle means.
#[kernel]
fn keep_lower<T: Field>(#[index] [_, column, row]: [usize; 3], x: &mut T) {
    let own = if row == column { T::ONE.scale(x.real()) } else { *x };
    *x = if row < column { T::ZERO } else { own };
}

#[kernel]
fn classify(greatest: &f64, unit: &mut i32, status: &mut i32) {
    let own = exponent(*greatest);
    *unit = if own == NO_EXPONENT { 0 } else { own };
    *status = if greatest.is_finite() { OK } else { NOT_FINITE };
}

/// What the greatest element of each matrix tells.
pub(super) struct Survey {
    /// Of shape `[count, 1, 1]`. It is 0 for a matrix that has only zeros, or is not finite.
    pub exponents: Tensor<i32>,
    pub status: Tensor<i32>,
    /// Whether the host has seen that no matrix needs scaling.
    pub is_ordinary: bool,
}

impl Survey {
    /// `greatest` has the size of each matrix's greatest element.
    pub(super) fn new<T: Field>(
        greatest: &TensorRef<f64>,
        batch: &Batch,
        wait: Wait,
    ) -> Result<Self> {
        let (device, count) = (greatest.device(), greatest.len());
        let (mut exponents, mut status) = (device.zeros([count])?, device.zeros([count])?);
        classify::launch(greatest.reshape([count])?, &mut exponents, &mut status)?;
        let mut all_ordinary = false;
        if wait == Wait::Yes {
            let sizes = greatest.download()?;
            if let Some(position) = sizes.iter().position(|size| !size.is_finite()) {
                return Err(batch.failure(position, NOT_FINITE, T::DTYPE));
            }
            all_ordinary = sizes.iter().all(|&own| own == 0.0 || is_ordinary::<T>(exponent(own)));
        }
        Ok(Self {
            exponents: exponents.into_shape([count, 1, 1])?,
            status,
            is_ordinary: all_ordinary,
        })
    }

    pub(super) fn of<T: Field>(stack: &TensorRef<T>, batch: &Batch, wait: Wait) -> Result<Self> {
        let greatest = match stack.is_empty() {
            true => stack.device().zeros([stack.shape()[0]])?,
            false => element_size::with(stack).max_axes([1, 2])?,
        };
        Self::new::<T>(&greatest, batch, wait)
    }
}

#[kernel]
fn divide_or_clear<T: Field>(x: &mut T, exponent: &i32, status: &i32) {
    *x = if *status == OK { shifted(*x, -*exponent) } else { T::ZERO };
}

/// Divides by `2^exponents`. A matrix that is not finite becomes zeros, since a library may hang on it.
pub(super) fn normalise<T: Field>(
    stack: &mut TensorRef<T>,
    exponents: &TensorRef<i32>,
    status: &TensorRef<i32>,
) -> Result<()> {
    divide_or_clear::launch(stack, exponents, status.reshape([status.len(), 1, 1])?)
}

#[kernel]
fn note_failure(status: &mut i32, info: &i32, is_cholesky: bool, iterates: bool) {
    if *status == OK && *info < 0 {
        *status = DEVICE_FAILURE;
    } else if *status == OK && *info > 0 {
        *status = if is_cholesky {
            *info
        } else if iterates {
            NOT_CONVERGED
        } else {
            OK
        };
    }
}

pub(super) struct Workpiece<T> {
    /// The transposes, so that the matrices lie by columns.
    pub columns: Tensor<T>,
}

impl<T: Field> Workpiece<T> {
    /// A copy that the caller checks for NaN.
    pub(super) fn unchecked(stack: &TensorRef<T>) -> Result<Self> {
        Ok(Self { columns: stack.mt().try_clone()? })
    }

    pub(super) fn general(
        stack: &TensorRef<T>,
        batch: &Batch,
        wait: Wait,
    ) -> Result<(Self, Survey)> {
        let this = Self::unchecked(stack)?;
        Survey::of(&this.columns, batch, wait).map(|survey| (this, survey))
    }

    /// A copy of the lower triangles.
    pub(super) fn hermitian(
        stack: &TensorRef<T>,
        batch: &Batch,
        wait: Wait,
    ) -> Result<(Self, Survey)> {
        let mut this = Self::unchecked(stack)?;
        this.keep_lower()?;
        Survey::of(&this.columns, batch, wait).map(|survey| (this, survey))
    }

    pub(super) fn normalise(
        &mut self,
        exponents: &TensorRef<i32>,
        status: &TensorRef<i32>,
    ) -> Result<()> {
        normalise(&mut self.columns, exponents, status)
    }

    /// Has the backend factorise each matrix, and notes its failures in `status`. `results` are new stacks, and
    /// matrices among them are given by their columns too.
    pub(super) fn decompose(
        &mut self,
        kind: Decomposition,
        results: &[View<'_>],
        prefers_safety: bool,
        status: &mut TensorRef<i32>,
    ) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let (device, [count, ..]) = (self.columns.device(), dimensions(&self.columns));
        let info = device.zeros::<i32>([count])?;
        let stacks = [&[info.untyped(), self.columns.untyped()], results].concat();
        let storages = Vec::from_iter(stacks.iter().map(|stack| stack.storage));
        for position in 0..count {
            let own = |stack: &View<'_>| {
                let region = stack.region.narrow(0, position..position + 1);
                let region = region.with_layout(region.layout().select(1..region.shape().len()));
                Ok(View { region, ..*stack }.operand()?.transposed())
            };
            let op = ops::decompose(
                kind,
                stacks.iter().map(own).collect::<Result<_>>()?,
                prefers_safety,
            )?;
            // SAFETY: `info` and the results are new, and the borrow gives the right to write the matrices.
            unsafe { device.submit(&op, &storages)? };
        }
        let is_direct = matches!(kind, Decomposition::Lu | Decomposition::Qr);
        note_failure::launch(status, &info, kind == Decomposition::Cholesky, !is_direct)
    }

    /// Zeroes what lies above the diagonal, and in the diagonal's imaginary parts.
    pub(super) fn keep_lower(&mut self) -> Result<()> {
        keep_lower::launch(&mut self.columns)
    }
}

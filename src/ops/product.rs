//! Products of tensors.

use crate::device::{Buffer, View};
use crate::{Float, Form, Precision, Result, Tensor, TensorRef};
use anyaccel_core::ops::{self, Product};
use num_complex::Complex64;

impl<T: Float> TensorRef<T> {
    /// The matrix product, by the rules of NumPy's `matmul`: the last two axes are matrices, the
    /// others broadcast, and a vector is a row on the left and a column on the right.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), which names both shapes.
    pub fn matmul(&self, other: &Self) -> Result<Tensor<T>> {
        matmul(&self.untyped(), &other.untyped()).map(Tensor::new)
    }

    /// [`matmul`](Self::matmul) into an output of exactly the result's shape.
    pub fn matmul_into(&self, other: &Self, output: &mut Self) -> Result<()> {
        let [one, zero] = [1.0, 0.0].map(|weight| T::narrow(weight.into()));
        output.gemm(one, self, Form::Plain, other, Form::Plain, zero)
    }

    /// `self = alpha · a · b + beta · self`, with shapes as for [`matmul`](Self::matmul).
    ///
    /// As in BLAS, `self` is not read if `beta` is zero, nor the factors if `alpha` is.
    pub fn gemm(
        &mut self,
        alpha: T,
        a: &Self,
        a_form: Form,
        b: &Self,
        b_form: Form,
        beta: T,
    ) -> Result<()> {
        let factors = [(&a.untyped(), a_form), (&b.untyped(), b_form)];
        // SAFETY: the borrows give the right to write `self` and keep writers from the factors.
        unsafe {
            gemm(&self.untyped(), alpha.widen(), factors, beta.widen(), self.device().precision())
        }
    }

    /// The product of two matrices on one device, or with each of a batch, whatever precision that was asked for.
    pub(crate) fn strict_product(&self, other: &Self, form: Form) -> Result<Tensor<T>> {
        let (batch, own) = other.shape().split_at(other.ndim() - 2);
        let columns = own[usize::from(matches!(form, Form::Plain | Form::Conjugated))];
        let shape = [batch, &[self.shape()[self.ndim() - 2], columns]].concat();
        let factors = [(&self.untyped(), Form::Plain), (&other.untyped(), form)];
        // SAFETY: the output is new, and is not read because beta is zero.
        self.device().filled(&shape, |output| unsafe {
            gemm(&output.untyped(), 1.0.into(), factors, 0.0.into(), Precision::Strict)
        })
    }

    /// Subtracts [`a.strict_product(b, form)`](Self::strict_product).
    pub(crate) fn subtract_strict_product(&mut self, a: &Self, b: &Self, form: Form) -> Result<()> {
        self.subtract_product(a, b, form, Precision::Strict)
    }

    /// Subtracts `a · b`, with `b` in a form, whatever precision the device was asked for.
    pub(crate) fn subtract_product(
        &mut self,
        a: &Self,
        b: &Self,
        form: Form,
        precision: Precision,
    ) -> Result<()> {
        let factors = [(&a.untyped(), Form::Plain), (&b.untyped(), form)];
        // SAFETY: the borrows give the right to write `self` and keep writers from the factors.
        unsafe { gemm(&self.untyped(), (-1.0).into(), factors, 1.0.into(), precision) }
    }
}

pub(super) fn matmul(a: &View<'_>, b: &View<'_>) -> Result<Buffer> {
    a.device().check_same(b.device())?;
    let shape = ops::product_shape(a.region.shape(), b.region.shape())?;
    // The factors come first, since that can free what they were computed from.
    a.storage.compute().and(b.storage.compute())?;
    let output = a.device().allocate(a.region.dtype(), &shape)?;
    // SAFETY: the output is new, and is not read because beta is zero.
    unsafe {
        gemm(
            &output.view(),
            1.0.into(),
            [(a, Form::Plain), (b, Form::Plain)],
            0.0.into(),
            a.device().precision(),
        )?
    };
    Ok(output)
}

unsafe fn gemm(
    output: &View<'_>,
    alpha: Complex64,
    [a, b]: [(&View<'_>, Form); 2],
    beta: Complex64,
    precision: Precision,
) -> Result<()> {
    let product = Product { alpha, a: (&a.0.operand()?, a.1), b: (&b.0.operand()?, b.1), beta };
    let op = ops::gemm(&product, &output.operand()?, precision)?;
    // SAFETY: the caller has the right to write the output.
    unsafe { output.submit(&op, &[a.0.storage, b.0.storage]) }
}

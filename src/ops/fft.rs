//! Fourier transforms of tensors.

use crate::device::{Buffer, View};
use crate::{DType, Element, FftOptions, Real, Result, Tensor, TensorRef};
use anyaccel_core::ops::{self, FftKind};
use anyaccel_core::{Dims, Operand};
use num_complex::Complex;

/// A transform as the user asked for it.
#[derive(Clone, Copy)]
pub(crate) struct Transform<'a>(pub FftKind, pub &'a FftOptions);

/// An axis that is too short, and the shape that it must have.
type Padding = (usize, Dims<usize>);

impl Transform<'_> {
    /// As in NumPy, a real inverse ignores surplus bins and takes missing ones as zero. Returns the
    /// input to use, and how to pad it.
    pub(crate) fn fit(
        &self,
        input: &Operand,
        output: &Operand,
    ) -> Result<(Operand, Option<Padding>)> {
        let Self(FftKind::RealInverse, options) = *self else { return Ok((*input, None)) };
        let axis = options.real_axis(input.shape())?;
        let len = output.shape().get(axis).copied().unwrap_or(1);
        ops::check_output(output, &ops::fft_shape(self.0, input.shape(), len, options)?)?;
        let mut shape = input.layout().shape;
        shape[axis] = len / 2 + 1;
        Ok(match shape[axis] <= input.shape()[axis] {
            true => (input.narrow(axis, 0..shape[axis]), None),
            false => (*input, Some((axis, shape))),
        })
    }

    /// # Safety
    ///
    /// The caller has the right to write the output, which is the input or does not overlap it.
    pub(crate) unsafe fn write(&self, input: &View<'_>, output: &View<'_>) -> Result<()> {
        input.device().check_same(output.device())?;
        let (bins, padding) = self.fit(&input.operand()?, &output.operand()?)?;
        let mut input = input.with(bins.region());
        let padded;
        // SAFETY: the padded copy is new, and the caller vouches for the output.
        unsafe {
            if let Some((axis, shape)) = padding {
                padded = input.device().allocate_zeros(bins.dtype(), &shape)?;
                padded
                    .view()
                    .with(padded.region.narrow(axis, 0..bins.shape()[axis]))
                    .assign(&input)?;
                input = padded.view();
            }
            output.submit(
                &ops::fft(self.0, &input.operand()?, &output.operand()?, self.1)?,
                &[input.storage],
            )
        }
    }

    /// Only the real inverse uses `len`.
    pub(crate) fn allocate(&self, input: &View<'_>, dtype: DType, len: usize) -> Result<Buffer> {
        let output = input
            .device()
            .allocate(dtype, &ops::fft_shape(self.0, input.region.shape(), len, self.1)?)?;
        // SAFETY: the output is new.
        unsafe { self.write(input, &output.view())? };
        Ok(output)
    }
}

impl<T: Element> TensorRef<T> {
    fn transform<O: Element>(
        &self,
        kind: FftKind,
        len: usize,
        options: &FftOptions,
    ) -> Result<Tensor<O>> {
        Transform(kind, options).allocate(&self.untyped(), O::DTYPE, len).map(Tensor::new)
    }

    fn transform_into<O: Element>(
        &self,
        kind: FftKind,
        output: &mut TensorRef<O>,
        options: &FftOptions,
    ) -> Result<()> {
        // SAFETY: the borrows give the right to write the output, and keep it apart from the input.
        unsafe { Transform(kind, options).write(&self.untyped(), &output.untyped()) }
    }

    fn shift(&self, options: &FftOptions, undo: bool) -> Result<Tensor<T>> {
        let output = self.device().allocate(T::DTYPE, self.shape())?;
        // SAFETY: the output is new.
        unsafe { shift(&self.untyped(), &output.view(), options, undo)? };
        Ok(Tensor::new(output))
    }

    /// Moves the zero frequency to the middle of every axis.
    pub fn fftshift(&self) -> Result<Tensor<T>> {
        self.shift(&FftOptions::new().all_axes(), false)
    }

    /// Undoes [`fftshift`](Self::fftshift).
    pub fn ifftshift(&self) -> Result<Tensor<T>> {
        self.shift(&FftOptions::new().all_axes(), true)
    }

    /// [`fftshift`](Self::fftshift) on the axes that the options name.
    pub fn fftshift_with(&self, options: &FftOptions) -> Result<Tensor<T>> {
        self.shift(options, false)
    }

    /// [`ifftshift`](Self::ifftshift) on the axes that the options name.
    pub fn ifftshift_with(&self, options: &FftOptions) -> Result<Tensor<T>> {
        self.shift(options, true)
    }

    /// [`fftshift_with`](Self::fftshift_with) into an output of the same shape.
    pub fn fftshift_into(&self, output: &mut Self, options: &FftOptions) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { shift(&self.untyped(), &output.untyped(), options, false) }
    }

    /// [`ifftshift_with`](Self::ifftshift_with) into an output of the same shape.
    pub fn ifftshift_into(&self, output: &mut Self, options: &FftOptions) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { shift(&self.untyped(), &output.untyped(), options, true) }
    }
}

unsafe fn shift(
    input: &View<'_>,
    output: &View<'_>,
    options: &FftOptions,
    undo: bool,
) -> Result<()> {
    let corners = ops::fft_shift(&input.operand()?, &output.operand()?, options, undo)?;
    // SAFETY: the caller has the right to write the output.
    corners.iter().try_for_each(|op| unsafe { output.submit(op, &[input.storage]) })
}

/// Transforms fail with [`InvalidShape`](crate::ErrorKind::InvalidShape) for an axis that is
/// missing, repeated or empty, and for an output of the wrong shape.
impl<T: Real> TensorRef<Complex<T>> {
    /// The discrete Fourier transform along the last axis, with NumPy's sign and scaling.
    pub fn fft(&self) -> Result<Tensor<Complex<T>>> {
        self.fft_with(&FftOptions::new())
    }

    /// [`fft`](Self::fft) over any axes, with any scaling.
    pub fn fft_with(&self, options: &FftOptions) -> Result<Tensor<Complex<T>>> {
        self.transform(FftKind::Forward, 0, options)
    }

    /// [`fft_with`](Self::fft_with) into an output of the same shape.
    pub fn fft_into(&self, output: &mut Self, options: &FftOptions) -> Result<()> {
        self.transform_into(FftKind::Forward, output, options)
    }

    /// [`fft_with`](Self::fft_with), replacing the input.
    pub fn fft_in_place(&mut self, options: &FftOptions) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { Transform(FftKind::Forward, options).write(&self.untyped(), &self.untyped()) }
    }

    /// The inverse of [`fft`](Self::fft).
    pub fn ifft(&self) -> Result<Tensor<Complex<T>>> {
        self.ifft_with(&FftOptions::new())
    }

    /// [`ifft`](Self::ifft) over any axes, with any scaling.
    pub fn ifft_with(&self, options: &FftOptions) -> Result<Tensor<Complex<T>>> {
        self.transform(FftKind::Inverse, 0, options)
    }

    /// [`ifft_with`](Self::ifft_with) into an output of the same shape.
    pub fn ifft_into(&self, output: &mut Self, options: &FftOptions) -> Result<()> {
        self.transform_into(FftKind::Inverse, output, options)
    }

    /// [`ifft_with`](Self::ifft_with), replacing the input.
    pub fn ifft_in_place(&mut self, options: &FftOptions) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { Transform(FftKind::Inverse, options).write(&self.untyped(), &self.untyped()) }
    }

    /// The inverse of [`rfft`](TensorRef::rfft): `len` real samples along the last axis.
    ///
    /// As in NumPy, it uses `len / 2 + 1` bins, ignoring any more and taking missing ones as zero,
    /// and ignores the imaginary parts that no real signal can have.
    pub fn irfft(&self, len: usize) -> Result<Tensor<T>> {
        self.irfft_with(len, &FftOptions::new())
    }

    /// [`irfft`](Self::irfft) over any axes, with `len` samples along the one listed last.
    pub fn irfft_with(&self, len: usize, options: &FftOptions) -> Result<Tensor<T>> {
        self.transform(FftKind::RealInverse, len, options)
    }

    /// [`irfft_with`](Self::irfft_with) into an output, whose shape gives the length.
    pub fn irfft_into(&self, output: &mut TensorRef<T>, options: &FftOptions) -> Result<()> {
        self.transform_into(FftKind::RealInverse, output, options)
    }

    /// Replaces the `len` [samples](Self::samples_mut) in each row by their bins. The options must
    /// list the last axis last.
    pub fn rfft_in_place(&mut self, len: usize, options: &FftOptions) -> Result<()> {
        let (bins, samples) = self.in_place_views(len, options)?;
        // SAFETY: the borrow gives the right to write.
        unsafe { Transform(FftKind::RealForward, options).write(&samples, &bins) }
    }

    /// Replaces the bins in each row by `len` [samples](Self::samples_mut). The options must list
    /// the last axis last. The rest of each row is left with unspecified numbers.
    pub fn irfft_in_place(&mut self, len: usize, options: &FftOptions) -> Result<()> {
        let (bins, samples) = self.in_place_views(len, options)?;
        // SAFETY: the borrow gives the right to write.
        unsafe { Transform(FftKind::RealInverse, options).write(&bins, &samples) }
    }

    fn in_place_views(&self, len: usize, options: &FftOptions) -> Result<(View<'_>, View<'_>)> {
        let (bins, axis) = (self.untyped(), options.real_axis(self.shape())?);
        if axis + 1 != self.ndim() {
            anyaccel_core::bail!(
                InvalidShape,
                "in place, the real axis of shape {:?} must be the last, not {axis}",
                self.shape()
            );
        }
        Ok((bins, bins.with(bins.region.real_samples(axis, len)?)))
    }
}

impl<T: Real> TensorRef<T> {
    /// The transform of a real signal along the last axis: the `n / 2 + 1` bins from frequency
    /// zero up, since the others are their conjugates.
    ///
    /// # Errors
    ///
    /// As for [`fft`](TensorRef::fft).
    pub fn rfft(&self) -> Result<Tensor<Complex<T>>> {
        self.rfft_with(&FftOptions::new())
    }

    /// [`rfft`](Self::rfft) over any axes. Only the one listed last is halved.
    pub fn rfft_with(&self, options: &FftOptions) -> Result<Tensor<Complex<T>>> {
        self.transform(FftKind::RealForward, 0, options)
    }

    /// [`rfft_with`](Self::rfft_with) into an output of the result's shape.
    pub fn rfft_into(
        &self,
        output: &mut TensorRef<Complex<T>>,
        options: &FftOptions,
    ) -> Result<()> {
        self.transform_into(FftKind::RealForward, output, options)
    }
}

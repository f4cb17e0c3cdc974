//! Fourier transforms of host arrays.

use crate::device::{lend, lend_mut, new_array};
use crate::ops::fft::Transform;
use crate::{Element, FftOptions, Real, Result, Runtime};
use anyaccel_core::ops::{self, FftKind};
use anyaccel_core::{Operand, bail};
use ndarray::{Array, Array1, ArrayRef, Dimension};
use num_complex::Complex;

/// Each is the method of the same name on [`TensorRef`](crate::TensorRef), for host arrays, and
/// fails in the same cases.
impl Runtime {
    /// The discrete Fourier transform along the last axis, with NumPy's sign and scaling.
    ///
    /// ```
    /// # use anyaccel::{Runtime, ndarray::arr1, num_complex::Complex32};
    /// let bins = Runtime::global()?.fft(&arr1(&[Complex32::ONE; 2]))?;
    /// assert_eq!(bins, arr1(&[2.0.into(), Complex32::ZERO]));
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn fft<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
    ) -> Result<Array<Complex<T>, D>> {
        self.fft_with(input, &FftOptions::new())
    }

    /// [`fft`](Self::fft) over any axes, with any scaling.
    pub fn fft_with<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<Array<Complex<T>, D>> {
        self.transform(Transform(FftKind::Forward, options), input, 0)
    }

    /// [`fft_with`](Self::fft_with) into an output of the same shape.
    pub fn fft_into<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
        output: &mut ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<()> {
        self.transform_into(Transform(FftKind::Forward, options), input, output)
    }

    /// [`fft_with`](Self::fft_with), replacing the input.
    pub fn fft_in_place<T: Real, D: Dimension>(
        &self,
        data: &mut ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<()> {
        let data = lend_mut(data)?;
        // SAFETY: the array is borrowed mutably.
        unsafe { self.transform_lent(Transform(FftKind::Forward, options), &data, &data) }
    }

    /// The inverse of [`fft`](Self::fft).
    pub fn ifft<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
    ) -> Result<Array<Complex<T>, D>> {
        self.ifft_with(input, &FftOptions::new())
    }

    /// [`ifft`](Self::ifft) over any axes, with any scaling.
    pub fn ifft_with<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<Array<Complex<T>, D>> {
        self.transform(Transform(FftKind::Inverse, options), input, 0)
    }

    /// [`ifft_with`](Self::ifft_with) into an output of the same shape.
    pub fn ifft_into<T: Real, D: Dimension>(
        &self,
        input: &ArrayRef<Complex<T>, D>,
        output: &mut ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<()> {
        self.transform_into(Transform(FftKind::Inverse, options), input, output)
    }

    /// [`ifft_with`](Self::ifft_with), replacing the input.
    pub fn ifft_in_place<T: Real, D: Dimension>(
        &self,
        data: &mut ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<()> {
        let data = lend_mut(data)?;
        // SAFETY: the array is borrowed mutably.
        unsafe { self.transform_lent(Transform(FftKind::Inverse, options), &data, &data) }
    }

    /// The `n / 2 + 1` bins of a real signal along the last axis, from frequency zero up.
    pub fn rfft<T: Real, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
    ) -> Result<Array<Complex<T>, D>> {
        self.rfft_with(signal, &FftOptions::new())
    }

    /// [`rfft`](Self::rfft) over any axes. Only the one listed last is halved.
    pub fn rfft_with<T: Real, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
        options: &FftOptions,
    ) -> Result<Array<Complex<T>, D>> {
        self.transform(Transform(FftKind::RealForward, options), signal, 0)
    }

    /// [`rfft_with`](Self::rfft_with) into an output of the result's shape.
    pub fn rfft_into<T: Real, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
        output: &mut ArrayRef<Complex<T>, D>,
        options: &FftOptions,
    ) -> Result<()> {
        self.transform_into(Transform(FftKind::RealForward, options), signal, output)
    }

    /// The inverse of [`rfft`](Self::rfft): `len` real samples from the first `len / 2 + 1` bins.
    pub fn irfft<T: Real, D: Dimension>(
        &self,
        bins: &ArrayRef<Complex<T>, D>,
        len: usize,
    ) -> Result<Array<T, D>> {
        self.irfft_with(bins, len, &FftOptions::new())
    }

    /// [`irfft`](Self::irfft) over any axes, with `len` samples along the one listed last.
    pub fn irfft_with<T: Real, D: Dimension>(
        &self,
        bins: &ArrayRef<Complex<T>, D>,
        len: usize,
        options: &FftOptions,
    ) -> Result<Array<T, D>> {
        self.transform(Transform(FftKind::RealInverse, options), bins, len)
    }

    /// [`irfft_with`](Self::irfft_with) into an output, whose shape gives the length.
    pub fn irfft_into<T: Real, D: Dimension>(
        &self,
        bins: &ArrayRef<Complex<T>, D>,
        output: &mut ArrayRef<T, D>,
        options: &FftOptions,
    ) -> Result<()> {
        self.transform_into(Transform(FftKind::RealInverse, options), bins, output)
    }

    /// Moves the zero frequency to the middle of every axis.
    pub fn fftshift<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        self.shift(input, &FftOptions::new().all_axes(), false)
    }

    /// Undoes [`fftshift`](Self::fftshift).
    pub fn ifftshift<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        self.shift(input, &FftOptions::new().all_axes(), true)
    }

    /// [`fftshift`](Self::fftshift) on the axes that the options name.
    pub fn fftshift_with<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
        options: &FftOptions,
    ) -> Result<Array<T, D>> {
        self.shift(input, options, false)
    }

    /// [`ifftshift`](Self::ifftshift) on the axes that the options name.
    pub fn ifftshift_with<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
        options: &FftOptions,
    ) -> Result<Array<T, D>> {
        self.shift(input, options, true)
    }

    fn shift<T: Element, D: Dimension>(
        &self,
        input: &ArrayRef<T, D>,
        options: &FftOptions,
        undo: bool,
    ) -> Result<Array<T, D>> {
        let mut output = new_array(input.shape())?;
        let corners = ops::fft_shift(&lend(input)?, &lend_mut(&mut output)?, options, undo)?;
        // SAFETY: the input is borrowed, and the output is new.
        corners.iter().try_for_each(|op| unsafe { self.execute(op) })?;
        Ok(output)
    }

    fn transform<I: Element, O: Element, D: Dimension>(
        &self,
        transform: Transform<'_>,
        input: &ArrayRef<I, D>,
        len: usize,
    ) -> Result<Array<O, D>> {
        if let Some(output) = self.small_transform(transform, input, len) {
            return Ok(output);
        }
        let mut output = new_array(&ops::fft_shape(transform.0, input.shape(), len, transform.1)?)?;
        self.transform_into(transform, input, &mut output)?;
        Ok(output)
    }

    fn transform_into<I: Element, O: Element, D: Dimension>(
        &self,
        transform: Transform<'_>,
        input: &ArrayRef<I, D>,
        output: &mut ArrayRef<O, D>,
    ) -> Result<()> {
        if self.small_transform_into(transform, input, output) {
            return Ok(());
        }
        // SAFETY: both are borrowed, the output mutably.
        unsafe { self.transform_lent(transform, &lend(input)?, &lend_mut(output)?) }
    }

    unsafe fn transform_lent(
        &self,
        transform: Transform<'_>,
        input: &Operand,
        output: &Operand,
    ) -> Result<()> {
        let (mut input, padding) = transform.fit(input, output)?;
        let padded;
        // SAFETY: the caller vouches for the operands, and the padded copy is new host memory.
        unsafe {
            if let Some((axis, shape)) = padding {
                padded = self.cpu().allocate_zeros(input.dtype(), &shape)?;
                padded
                    .view()
                    .with(padded.region.narrow(axis, 0..input.shape()[axis]))
                    .upload(&input)?;
                input = padded.operand()?;
            }
            self.execute(&ops::fft(transform.0, &input, output, transform.1)?)
        }
    }
}

/// The frequency of each bin of an [`fft`](crate::fft) of `len` samples that lie `spacing` apart.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if `len` is zero, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `spacing` is zero or not finite.
pub fn fftfreq<T: Real>(len: usize, spacing: T) -> Result<Array1<T>> {
    frequencies(len, spacing, len, |bin| {
        if bin < len.div_ceil(2) { bin as f64 } else { -((len - bin) as f64) }
    })
}

/// [`fftfreq`] for the `len / 2 + 1` bins of an [`rfft`](crate::rfft).
pub fn rfftfreq<T: Real>(len: usize, spacing: T) -> Result<Array1<T>> {
    frequencies(len, spacing, len / 2 + 1, |bin| bin as f64)
}

fn frequencies<T: Real>(
    len: usize,
    spacing: T,
    bins: usize,
    cycles: impl Fn(usize) -> f64,
) -> Result<Array1<T>> {
    let spacing = spacing.widen().re;
    if len == 0 {
        bail!(InvalidShape, "a signal of length 0 has no frequencies");
    }
    if spacing == 0.0 || !spacing.is_finite() {
        bail!(
            InvalidArgument,
            "the spacing of samples must be finite and not zero, but is {spacing}"
        );
    }
    let mut frequencies: Array1<T> = new_array(&[bins])?;
    for (bin, frequency) in frequencies.iter_mut().enumerate() {
        *frequency = T::narrow((cycles(bin) / (len as f64 * spacing)).into());
    }
    Ok(frequencies)
}

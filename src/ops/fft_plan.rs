//! Transforms that are planned once and run often.

use crate::ops::fft::Transform;
use crate::{Device, Element, FftOptions, Real, Result, Tensor, TensorRef};
use anyaccel_core::ops::{self, FftKind, Op};
use anyaccel_core::process::Uninherited;
use anyaccel_core::{Address, Dims, Layout, Operand, bail};
use num_complex::Complex;
use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

/// A transform from `I` to `O` for one shape on one device.
///
/// Plain transforms plan on first use and keep the plan in a bounded cache. This plans at once,
/// for row-major tensors, and its plan is never evicted.
///
/// ```
/// use anyaccel::{Device, FftOptions, FftPlan};
///
/// let device = Device::auto()?;
/// let plan = FftPlan::rfft(&device, [64, 100], &FftOptions::new().all_axes())?;
/// let image = device.zeros::<f32>([64, 100])?;
/// let mut bins = device.zeros(plan.output_shape())?;
/// for _ in 0..3 {
///     plan.run_into(&image, &mut bins)?;
/// }
/// assert_eq!(bins.shape(), [64, 51]);
/// # Ok::<(), anyaccel::Error>(())
/// ```
pub struct FftPlan<I, O = I> {
    device: Device,
    kind: FftKind,
    options: FftOptions,
    input_shape: Dims<usize>,
    output_shape: Dims<usize>,
    _kept: Uninherited<Box<dyn Any + Send + Sync>>,
    elements: PhantomData<fn(I) -> O>,
}

impl<T: Real> FftPlan<Complex<T>> {
    /// Plans [`TensorRef::fft_with`].
    pub fn fft(device: &Device, shape: impl AsRef<[usize]>, options: &FftOptions) -> Result<Self> {
        Self::new(device, FftKind::Forward, shape.as_ref(), options)
    }

    /// Plans [`TensorRef::ifft_with`].
    pub fn ifft(device: &Device, shape: impl AsRef<[usize]>, options: &FftOptions) -> Result<Self> {
        Self::new(device, FftKind::Inverse, shape.as_ref(), options)
    }

    /// [`run`](Self::run), replacing the input.
    pub fn run_in_place(&self, data: &mut TensorRef<Complex<T>>) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { self.checked(data)?.write(&data.untyped(), &data.untyped()) }
    }
}

impl<T: Real> FftPlan<T, Complex<T>> {
    /// Plans [`TensorRef::rfft_with`] for a signal of this shape.
    pub fn rfft(
        device: &Device,
        signal_shape: impl AsRef<[usize]>,
        options: &FftOptions,
    ) -> Result<Self> {
        Self::new(device, FftKind::RealForward, signal_shape.as_ref(), options)
    }
}

impl<T: Real> FftPlan<Complex<T>, T> {
    /// Plans [`TensorRef::irfft_with`] to give a signal of this shape.
    pub fn irfft(
        device: &Device,
        signal_shape: impl AsRef<[usize]>,
        options: &FftOptions,
    ) -> Result<Self> {
        Self::new(device, FftKind::RealInverse, signal_shape.as_ref(), options)
    }
}

impl<I: Element, O: Element> FftPlan<I, O> {
    fn new(device: &Device, kind: FftKind, signal: &[usize], options: &FftOptions) -> Result<Self> {
        let bins = ops::fft_shape(
            if kind.is_real() { FftKind::RealForward } else { kind },
            signal,
            0,
            options,
        )?;
        let signal = Dims::checked(signal)?;
        let (input_shape, output_shape) =
            if kind.is_inverse() { (bins, signal) } else { (signal, bins) };
        // Planning reads no memory, so any two well-aligned addresses will do.
        let [from, to] =
            [0x100, 0x200].map(|number| Address::new(std::ptr::without_provenance::<u8>(number)));
        let input = Operand::new(from, I::DTYPE, Layout::contiguous(&input_shape)?);
        let output = Operand::new(to, O::DTYPE, Layout::contiguous(&output_shape)?);
        let kept = match ops::fft(kind, &input, &output, options)? {
            Op::Fft(op) => device.backend()?.routines().plan_fft(&op).or_else(|error| {
                let has_kernels = error.kind() == crate::ErrorKind::Unsupported
                    && device.supports(crate::Family::Fft, I::DTYPE);
                match device.stand_in(&error) {
                    // Portable kernels need no plan.
                    _ if has_kernels => Ok(Box::new(()) as _),
                    Some(cpu) => cpu.backend()?.routines().plan_fft(&op),
                    None => Err(error),
                }
            })?,
            _ => Box::new(()),
        };
        let (device, options) = (device.clone(), options.clone());
        Ok(Self {
            device,
            kind,
            options,
            input_shape,
            output_shape,
            _kept: Uninherited::new(kept),
            elements: PhantomData,
        })
    }

    /// The shape that an input must have.
    pub fn input_shape(&self) -> &[usize] {
        &self.input_shape
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// Transforms a tensor with any strides.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) or
    /// [`DeviceMismatch`](crate::ErrorKind::DeviceMismatch) if the plan was made for another.
    pub fn run(&self, input: &TensorRef<I>) -> Result<Tensor<O>> {
        let transform = self.checked(input)?;
        let output = self.device.allocate(O::DTYPE, &self.output_shape)?;
        // SAFETY: the output is new.
        unsafe { transform.write(&input.untyped(), &output.view())? };
        Ok(Tensor::new(output))
    }

    /// [`run`](Self::run) into an output of the result's shape.
    pub fn run_into(&self, input: &TensorRef<I>, output: &mut TensorRef<O>) -> Result<()> {
        ops::check_output(&output.untyped().outline(), &self.output_shape)?;
        // SAFETY: the borrows give the right to write the output, and keep it apart from the input.
        unsafe { self.checked(input)?.write(&input.untyped(), &output.untyped()) }
    }

    fn checked(&self, input: &TensorRef<I>) -> Result<Transform<'_>> {
        self.device.check_same(input.device())?;
        if input.shape() != self.input_shape() {
            bail!(
                InvalidShape,
                "the plan is for shape {:?}, not {:?}",
                self.input_shape,
                input.shape()
            );
        }
        Ok(Transform(self.kind, &self.options))
    }
}

impl<I, O> fmt::Debug for FftPlan<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FftPlan({:?}, {:?} on {})", self.kind, self.input_shape, self.device)
    }
}

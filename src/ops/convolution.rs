//! Convolution through the FFT.

use crate::device::{Buffer, View};
use crate::ops::fft::Transform;
use crate::{Axes, DType, FftOptions, Field, Norm, Real, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::{FftKind, check_output, is_smooth};
use anyaccel_core::{Dims, Layout, bail};
use num_complex::{Complex, Complex32, Complex64};

/// Which part of a convolution is returned, along an axis where the signal has `n` elements and the
/// filter `m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvolveMode {
    /// All `n + m − 1` elements.
    #[default]
    Full,
    /// The `n` in the middle.
    Same,
    /// The `|n − m| + 1` for which one lies within the other. It must be the same one along every axis.
    Valid,
    /// `n` elements, for a signal that repeats. The filter's first element is at offset zero.
    Circular,
}

/// The axes and the mode of a convolution: by default the last axis, in full.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ConvolveOptions {
    axes: FftOptions,
    mode: ConvolveMode,
}

impl ConvolveOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// These axes, counted from the end if negative. The others broadcast.
    pub fn axes<A>(self, axes: impl Axes<A>) -> Self {
        Self { axes: self.axes.axes(axes), ..self }
    }

    /// Every axis.
    pub fn all_axes(self) -> Self {
        Self { axes: self.axes.all_axes(), ..self }
    }

    /// The part that is returned.
    pub fn mode(self, mode: ConvolveMode) -> Self {
        Self { mode, ..self }
    }
}

/// The shapes of one convolution, all of one rank.
pub(crate) struct Shapes {
    axes: Dims<usize>,
    /// The signal's and the filter's.
    given: [Dims<usize>; 2],
    /// That of the circular convolution which holds the result, and where in it the result starts.
    pub padded: Dims<usize>,
    starts: Dims<usize>,
    pub result: Dims<usize>,
}

impl Shapes {
    pub(crate) fn new(
        signal: &[usize],
        filter: &[usize],
        options: &ConvolveOptions,
    ) -> Result<Self> {
        let rank = signal.len().max(filter.len());
        let [long_signal, long_filter] = [signal, filter]
            .map(|shape| Dims::checked(&[&vec![1; rank - shape.len()], shape].concat()));
        let given = [long_signal?, long_filter?];
        let axes = options.axes.resolve_axes(&given[0])?;
        let (mut padded, mut starts, mut result) = (Dims::new(), Dims::new(), Dims::new());
        for (axis, (&n, &m)) in given[0].iter().zip(given[1].iter()).enumerate() {
            let lens = match (axes.contains(&axis), n, m) {
                (false, len, 1) | (false, 1, len) => Ok([len, 0, len]),
                (false, n, m) if n == m => Ok([n, 0, n]),
                (false, ..) => Err("the other axes do not broadcast"),
                (true, n, m) => lengths(options.mode, n, m),
            };
            match lens {
                Ok([whole, start, len]) => {
                    _ = (padded.push(whole), starts.push(start), result.push(len))
                }
                Err(why) => {
                    bail!(InvalidShape, "cannot convolve shapes {signal:?} and {filter:?}: {why}")
                }
            }
        }
        let has_longer =
            |which: usize| axes.iter().any(|&axis| given[which][axis] > given[1 - which][axis]);
        if options.mode == ConvolveMode::Valid && has_longer(0) && has_longer(1) {
            bail!(
                InvalidShape,
                "cannot convolve shapes {signal:?} and {filter:?}: in this mode one must lie within the other"
            );
        }
        if axes.is_empty() {
            bail!(InvalidShape, "a convolution of shapes {signal:?} and {filter:?} needs an axis");
        }
        Ok(Self { axes, given, padded, starts, result })
    }

    fn options(&self, norm: Norm) -> FftOptions {
        FftOptions::new().axes(&*self.axes).norm(norm)
    }

    /// The unscaled spectrum of the signal or the filter.
    fn spectrum(&self, view: View<'_>, which: usize) -> Result<Buffer> {
        let (given, dtype) = (self.given[which], view.region.dtype());
        let (mut view, mut shape) =
            (view.with(view.region.with_layout(view.region.layout().stretched(&given))), given);
        self.axes.iter().for_each(|&axis| shape[axis] = self.padded[axis]);
        let padded;
        if *shape != *given {
            padded = view.device().allocate_zeros(dtype, &shape)?;
            let corner =
                self.axes.iter().fold(padded.region, |all, &axis| all.narrow(axis, 0..given[axis]));
            // SAFETY: the copy is new.
            unsafe { padded.view().with(corner).assign(&view)? };
            view = padded.view();
        }
        let kind = if dtype.is_complex() { FftKind::Forward } else { FftKind::RealForward };
        let bins = if dtype.real() == DType::F32 { DType::Complex32 } else { DType::Complex64 };
        Transform(kind, &self.options(Norm::Backward)).allocate(&view, bins, 0)
    }

    /// # Safety
    ///
    /// The caller has the right to write the output.
    unsafe fn convolve(&self, signal: View<'_>, filter: View<'_>, output: View<'_>) -> Result<()> {
        let (device, dtype) = (signal.device(), output.region.dtype());
        check_output(&output.outline(), &self.result)?;
        device.check_same(filter.device()).and(device.check_same(output.device()))?;
        if output.region.layout().is_empty() {
            return Ok(());
        }
        Layout::contiguous(&self.padded)?;
        let spectra = [self.spectrum(signal, 0)?, self.spectrum(filter, 1)?];
        let scale = self.axes.iter().fold(1.0, |scale, &axis| scale / self.padded[axis] as f64);
        let product = match dtype.real() {
            DType::F32 => multiply(spectra, |x, y| scaled_product32::launch(x, y, scale as f32)),
            _ => multiply(spectra, |x, y| scaled_product64::launch(x, y, scale)),
        }?;
        // The product has taken the scale, so this is the inverse that has none.
        let kind = if dtype.is_complex() { FftKind::Inverse } else { FftKind::RealInverse };
        let inverse = Transform(kind, &self.options(Norm::Forward));
        // SAFETY: the caller vouches for the output.
        unsafe {
            if *self.padded == *self.result {
                return inverse.write(&product.view(), &output);
            }
            let whole = inverse.allocate(
                &product.view(),
                dtype,
                self.padded[self.axes[self.axes.len() - 1]],
            )?;
            let range = |axis: usize| self.starts[axis]..self.starts[axis] + self.result[axis];
            let part =
                self.axes.iter().fold(whole.region, |all, &axis| all.narrow(axis, range(axis)));
            output.assign(&whole.view().with(part))
        }
    }
}

/// The length of the transform along an axis, and the start and length of the result within it.
fn lengths(mode: ConvolveMode, n: usize, m: usize) -> Result<[usize; 3], &'static str> {
    let (start, len) = match mode {
        _ if n == 0 || m == 0 => return Err("an axis is empty"),
        _ if n.max(m) >> 40 != 0 => return Err("an axis has 2^40 elements or more"),
        ConvolveMode::Full => (0, n + m - 1),
        ConvolveMode::Same => ((m - 1) / 2, n),
        ConvolveMode::Valid => (n.min(m) - 1, n.abs_diff(m) + 1),
        _ if m > n => return Err("in this mode the filter cannot be longer than the signal"),
        ConvolveMode::Circular => return Ok([n, 0, n]),
    };
    // What wraps round may land on the elements before the start.
    let least = (n + m - 1 - start).max(m);
    let step = (least.next_power_of_two() / 64).max(2);
    let fast = (least.div_ceil(step)..).map(|count| count * step).find(|&len| is_smooth(len, 5));
    Ok([fast.unwrap_or(least), start, len])
}

type Spectrum<R> = TensorRef<Complex<R>>;

fn multiply<R: Real>(
    spectra: [Buffer; 2],
    product: impl FnOnce(&Spectrum<R>, &Spectrum<R>) -> Result<Tensor<Complex<R>>>,
) -> Result<Buffer> {
    let [x, y] = spectra.map(Tensor::new);
    product(&x, &y).map(Tensor::into_buffer)
}

#[kernel]
fn scaled_product32(x: &Complex32, y: &Complex32, scale: f32) -> Complex32 {
    x.scale(scale) * *y
}

#[kernel]
fn scaled_product64(x: &Complex64, y: &Complex64, scale: f64) -> Complex64 {
    x.scale(scale) * *y
}

/// A convolution goes through the FFT, so its error is relative to the result's norm, not to each
/// element. It fails with [`InvalidShape`](crate::ErrorKind::InvalidShape), which names both shapes.
impl<T: Field> TensorRef<T> {
    /// The full convolution with a filter along the last axis. The other axes broadcast.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let device = Device::auto()?;
    /// let smoothed = device.upload(&array![2.0f64, 4.0, 8.0])?.convolve(&*device.upload(&array![0.5, 0.5])?)?;
    /// assert_eq!(smoothed.download()?.mapv(f64::round), array![1.0, 3.0, 6.0, 4.0].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn convolve(&self, filter: &Self) -> Result<Tensor<T>> {
        self.convolve_with(filter, &ConvolveOptions::new())
    }

    /// [`convolve`](Self::convolve) over any axes, and in any mode.
    pub fn convolve_with(&self, filter: &Self, options: &ConvolveOptions) -> Result<Tensor<T>> {
        let shape = Shapes::new(self.shape(), filter.shape(), options)?.result;
        self.device().filled(&shape, |output| self.convolve_into(filter, output, options))
    }

    /// [`convolve_with`](Self::convolve_with) into an output of exactly the result's shape.
    pub fn convolve_into(
        &self,
        filter: &Self,
        output: &mut Self,
        options: &ConvolveOptions,
    ) -> Result<()> {
        let shapes = Shapes::new(self.shape(), filter.shape(), options)?;
        // SAFETY: the borrow gives the right to write.
        unsafe { shapes.convolve(self.untyped(), filter.untyped(), output.untyped()) }
    }
}

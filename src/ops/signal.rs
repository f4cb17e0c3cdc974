//! Window functions, and the short-time Fourier transform.

use crate::kernel::{Input, RealFloat};
use crate::{Device, Real, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use num_complex::Complex;
use std::f64::consts::PI;

/// Beyond this, a Kaiser window's Bessel function overflows.
const MAX_BETA: f64 = 700.0;

/// The shape of a [window](Device::window).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Window {
    /// A raised cosine that ends at zero.
    #[doc(alias = "hanning")]
    Hann,
    /// A raised cosine that ends at 0.08.
    Hamming,
    /// A sum of two cosines, with low side lobes.
    Blackman,
    /// A triangle.
    Bartlett,
    /// Kaiser's, with its β. A greater one lowers the side lobes and widens the main one.
    Kaiser(f64),
}

/// The modified Bessel function I₀, by its series.
#[kernel(helper)]
fn bessel(x: f64) -> f64 {
    let (mut term, mut sum, mut k) = (1.0, 1.0, 1.0);
    while term > sum * f64::EPSILON {
        term *= 0.25 * x * x / (k * k);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}

/// From −1 to 1 over `period` steps.
#[kernel(helper)]
fn centred(position: usize, period: usize) -> f64 {
    (2.0 * position as f64 - period as f64) / period as f64
}

#[kernel]
fn cosines<T: RealFloat>(#[index] position: usize, period: usize, [a, b, c]: [f64; 3]) -> T {
    let angle = PI * centred(position, period);
    T::of(a + b * angle.cos() + c * (2.0 * angle).cos())
}

#[kernel]
fn bartlett<T: RealFloat>(#[index] position: usize, period: usize) -> T {
    T::of(1.0 - centred(position, period).abs())
}

#[kernel]
fn kaiser<T: RealFloat>(#[index] position: usize, period: usize, beta: f64) -> T {
    let x = centred(position, period);
    T::of(bessel(beta * (1.0 - x * x).sqrt()) / bessel(beta))
}

impl Device {
    fn window_of_period<T: RealFloat>(
        &self,
        window: Window,
        len: usize,
        period: usize,
    ) -> Result<Tensor<T>> {
        let launch = match window {
            Window::Kaiser(beta) if beta.is_nan() || beta.abs() > MAX_BETA => {
                bail!(InvalidArgument, "a Kaiser window's β is at most {MAX_BETA}, not {beta}")
            }
            _ if len <= 1 => return self.ones([len]),
            Window::Hann => cosines::with(period, [0.5, 0.5, 0.0]),
            Window::Hamming => cosines::with(period, [0.54, 0.46, 0.0]),
            Window::Blackman => cosines::with(period, [0.42, 0.5, 0.08]),
            Window::Bartlett => bartlett::with(period),
            Window::Kaiser(beta) => kaiser::with(period, beta),
        };
        launch.on(self).over([len]).collect()
    }

    /// A symmetric window, as NumPy's are. It suits the design of filters.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a Kaiser window whose β is over 700.
    pub fn window<T: RealFloat>(&self, window: Window, len: usize) -> Result<Tensor<T>> {
        self.window_of_period(window, len, len.saturating_sub(1))
    }

    /// A [`window`](Self::window) of one more point without its last. It suits spectra, and is SciPy's and PyTorch's default.
    #[doc(alias = "get_window")]
    pub fn periodic_window<T: RealFloat>(&self, window: Window, len: usize) -> Result<Tensor<T>> {
        self.window_of_period(window, len, len)
    }
}

/// The least-squares estimate of a sample from the frames that hold it (Griffin and Lim, 1984).
#[kernel]
fn overlap_add<T: RealFloat>(
    #[index] [signal, sample]: [usize; 2],
    frames: &Input<T, 3>,
    window: &Input<T, 1>,
    hop: usize,
) -> T {
    let (mut sum, mut weight) = (T::ZERO, T::ZERO);
    for frame in (sample + 1).saturating_sub(window.len()).div_ceil(hop)
        ..frames.shape()[1].min(sample / hop + 1)
    {
        let own = window[sample - frame * hop];
        (sum, weight) = (
            own.mul_add(frames[[signal, frame, sample - frame * hop]], sum),
            own.mul_add(own, weight),
        );
    }
    if weight == T::ZERO { T::ZERO } else { sum / weight }
}

fn check_framing(window: &[usize], hop: usize) -> Result<usize> {
    match *window {
        [_] if hop == 0 => bail!(InvalidArgument, "the hop between frames is at least 1, not 0"),
        [len] if len > 0 => Ok(len),
        _ => bail!(InvalidShape, "a window is a vector that is not empty, not shape {window:?}"),
    }
}

impl<T: RealFloat + Real> TensorRef<T> {
    /// The short-time Fourier transform along the last axis, which becomes two: the frames, and their bins. A frame starts
    /// every `hop` samples, and is multiplied by the window before its [`rfft`](Self::rfft). Only whole frames count, so to
    /// centre them as librosa and PyTorch do, [`pad`](Self::pad) by half a window first.
    ///
    /// ```
    /// use anyaccel::{Device, PadMode, Window};
    ///
    /// let device = Device::auto()?;
    /// let (sound, window) = (device.normal::<f32>([16_000], 1)?, device.periodic_window(Window::Hann, 400)?);
    /// let spectra = sound.pad([[200, 200]], PadMode::Reflect)?.stft(&window, 160)?;
    /// assert_eq!(spectra.norm_sqr()?.shape(), [101, 201]);
    /// assert_eq!(spectra.istft(&window, 160)?.shape(), [16_400]);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the window is a vector that fits the signal, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `hop` is zero.
    pub fn stft(&self, window: &Self, hop: usize) -> Result<Tensor<Complex<T>>> {
        let len = check_framing(window.shape(), hop)?;
        self.sliding_windows(len, hop, -1)?.mul(window)?.rfft()
    }
}

impl<T: RealFloat + Real> TensorRef<Complex<T>> {
    /// The signal whose [`stft`](TensorRef::stft) is nearest to these spectra. A sample that no window gives weight to is 0.
    ///
    /// # Errors
    ///
    /// As for `stft`, and [`InvalidShape`](crate::ErrorKind::InvalidShape) unless there are frames with the window's bins.
    pub fn istft(&self, window: &TensorRef<T>, hop: usize) -> Result<Tensor<T>> {
        let len = check_framing(window.shape(), hop)?;
        let (batch, frames) = match *self.shape() {
            [ref batch @ .., frames, bins] if frames > 0 && bins == len / 2 + 1 => (batch, frames),
            ref shape => bail!(
                InvalidShape,
                "a window of {len} needs frames of {} bins, not shape {shape:?}",
                len / 2 + 1
            ),
        };
        let (signals, samples) =
            (batch.iter().product(), (frames - 1).saturating_mul(hop).saturating_add(len));
        let frames = self.irfft(len)?.into_shape([signals, frames, len])?;
        overlap_add::with(&frames, window, hop)
            .over([signals, samples])
            .collect()?
            .into_shape([batch, &[samples]].concat())
    }
}

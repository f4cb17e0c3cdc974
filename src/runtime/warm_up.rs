//! Pays a device's first-use costs ahead of time.

use crate::{Device, Family, Float, Real, Result};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

impl Device {
    /// Does now what would slow the first real calls: this thread's stream and library handles,
    /// the libraries' and our own kernels, and the pinned ring. A thread with deadlines should call
    /// it for itself, inside [`Stream::run`](crate::Stream::run) if it uses one, and make an
    /// [`FftPlan`](crate::FftPlan) for each transform. A kernel, an array operation or a
    /// large `f32` product is compiled at its first use, so run each of those once too.
    ///
    /// Its few small operations appear in the device's counts.
    pub fn warm_up(&self) -> Result<()> {
        self.prepare_staging()?;
        self.warm_product::<f32>()?;
        self.warm_product::<f64>()?;
        self.warm_product::<Complex32>()?;
        self.warm_product::<Complex64>()?;
        self.warm_product::<f16>()?;
        self.warm_product::<bf16>()?;
        self.warm_transform::<f32>()?;
        self.warm_transform::<f64>()
    }

    fn warm_product<T: Float>(&self) -> Result<()> {
        if !self.supports(Family::Product, T::DTYPE) {
            return Ok(());
        }
        // One for our own small kernel, and one for the library.
        [32, 96].into_iter().try_for_each(|side| {
            let x = self.zeros::<T>([side, side])?;
            x.matmul(&x)?.t().try_clone()?.wait()
        })
    }

    fn warm_transform<T: Real>(&self) -> Result<()> {
        if !self.supports(Family::Fft, T::DTYPE) {
            return Ok(());
        }
        self.zeros::<T>([64])?.rfft()?.irfft(64)?.wait()
    }
}

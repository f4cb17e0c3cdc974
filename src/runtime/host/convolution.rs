//! Convolutions of host arrays.

use super::cost::Work;
use crate::device::{lend, new_array};
use crate::ops::convolution::Shapes;
use crate::{ConvolveOptions, Field, Result, Runtime};
use anyaccel_core::ops::check_output;
use ndarray::{Array, ArrayRef, Dimension};

/// Each is the method of the same name on [`TensorRef`](crate::TensorRef), for host arrays. The work goes to the CPU or to
/// one GPU.
impl Runtime {
    /// The full convolution with a filter along the last axis.
    pub fn convolve<T: Field, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
        filter: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        self.convolve_with(signal, filter, &ConvolveOptions::new())
    }

    /// [`convolve`](Self::convolve) over any axes, and in any mode.
    pub fn convolve_with<T: Field, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
        filter: &ArrayRef<T, D>,
        options: &ConvolveOptions,
    ) -> Result<Array<T, D>> {
        let mut output = new_array(&Shapes::new(signal.shape(), filter.shape(), options)?.result)?;
        self.convolve_into(signal, filter, &mut output, options).map(|()| output)
    }

    /// [`convolve_with`](Self::convolve_with) into an output of exactly the result's shape.
    pub fn convolve_into<T: Field, D: Dimension>(
        &self,
        signal: &ArrayRef<T, D>,
        filter: &ArrayRef<T, D>,
        output: &mut ArrayRef<T, D>,
        options: &ConvolveOptions,
    ) -> Result<()> {
        let shapes = Shapes::new(signal.shape(), filter.shape(), options)?;
        check_output(&lend(output)?, &shapes.result)?;
        let points = shapes.padded.iter().map(|&len| len as f64).product();
        self.execute_whole(&Work::convolution(T::DTYPE, points), &mut |device| {
            device
                .upload(signal)?
                .convolve_with(&*device.upload(filter)?, options)?
                .download_into(output)
        })
    }
}

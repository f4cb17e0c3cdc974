//! Layer normalisation. Its steps fuse with each other, and with whatever computes its input or uses its result. Half
//! precision is computed in `f32`, which is the type `W` here.

use super::axes::{Keep, ReducedAxes};
use crate::kernel::{RealFloat, TensorOrScalar};
use crate::{Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_kernels::reducers::sum;

#[kernel]
fn squared_deviation<T: RealFloat, W: RealFloat>(x: &T, mean: &W) -> W {
    (x.cast::<W>() - *mean) * (x.cast::<W>() - *mean)
}

#[kernel]
fn inverse_deviation<W: RealFloat>(variance: &W, epsilon: W) -> W {
    (*variance + epsilon).sqrt().recip()
}

#[kernel]
fn layer_norm<T: RealFloat, W: RealFloat>(x: &T, mean: &W, factor: &W, weight: &T, bias: &T) -> T {
    ((x.cast::<W>() - *mean) * *factor).mul_add(weight.cast(), bias.cast()).cast()
}

fn normalise<T: RealFloat, W: RealFloat>(
    x: &TensorRef<T>,
    weight: impl TensorOrScalar<T>,
    bias: impl TensorOrScalar<T>,
    epsilon: f64,
) -> Result<Tensor<T>> {
    let last = || Some(Keep([-1]).listed());
    let mean = x.elements().reduced::<W>("layer_norm", sum::get::<T, f64, W, true>(), last())?;
    let variance = squared_deviation::with::<T, W>(x, &mean).reduced::<W>(
        "layer_norm",
        sum::get::<W, f64, W, true>(),
        last(),
    )?;
    let factor = inverse_deviation::launch(&variance, W::of(epsilon))?;
    layer_norm::with::<T, W>(x, &mean, &factor, weight, bias).over(x.shape()).collect()
}

impl<T: RealFloat> TensorRef<T> {
    /// `(x − mean) / √(variance + epsilon) · weight + bias`, with the mean and the population's variance along the last
    /// axis. The weight and the bias are broadcast to this shape, or are one value each.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[1.0f32, 5.0], [8.0, 0.0]])?;
    /// assert_eq!(x.layer_norm(1.0, 0.0, 0.0)?.download()?, array![[-1.0, 1.0], [1.0, -1.0]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no axis or a shape does not fit, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `epsilon` is negative or NaN.
    pub fn layer_norm(
        &self,
        weight: impl TensorOrScalar<T>,
        bias: impl TensorOrScalar<T>,
        epsilon: f64,
    ) -> Result<Tensor<T>> {
        if epsilon < 0.0 || epsilon.is_nan() {
            bail!(InvalidArgument, "the epsilon of layer_norm is zero or more, not {epsilon}");
        }
        if const { size_of::<T>() == 8 } {
            normalise::<T, f64>(self, weight, bias, epsilon)
        } else {
            normalise::<T, f32>(self, weight, bias, epsilon)
        }
    }
}

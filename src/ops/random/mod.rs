//! Random numbers. Each is a function of the seed and its position, computed with exactly rounded
//! operations alone, so every device gives the same bits.

mod distributions;
mod permutation;

pub(crate) use distributions::philox;

use super::lanes::change_reshaped;
use super::slices::{PIECE, Unwritten, width};
use crate::kernel::{Integral, Number, Output, RealFloat, Value};
use crate::{Device, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_kernels::__private::vectorised;
use distributions::{INTEGERS, NORMAL, UNIFORM, draw, per_draw};
use std::ops::{Bound, RangeBounds};

/// A draw gives two or four values, which lie this far apart. So neighbouring threads write neighbouring elements.
const LANES: usize = 32;

#[derive(Clone, Copy, Value)]
struct Source {
    seed: u64,
    /// For integers, the least and how many greater ones there are.
    least: i64,
    others: u64,
}

#[kernel]
fn fill_random<T: Number, const KIND: u32>(
    #[index] counter: usize,
    values: &Output<T, 1>,
    source: Source,
) {
    let drawn = draw::<T, KIND>(counter as u64, source.seed, source.least, source.others);
    let first = counter / LANES * LANES * const { per_draw(T::DTYPE, KIND) } + counter % LANES;
    for i in 0..const { per_draw(T::DTYPE, KIND) } {
        if first + i * LANES < values.len() {
            values.set(first + i * LANES, drawn[i]);
        }
    }
}

fn fill_on_the_cpu<T: Number, const KIND: u32>(
    values: &mut TensorRef<T>,
    source: Source,
) -> Result<()> {
    let device = values.device().clone();
    device.run_loop("random", Unwritten(values), move |workers, values| {
        workers.share(
            width(workers, values.len(), 20),
            values.chunks_mut(PIECE).enumerate(),
            |(piece, values)| {
                vectorised(
                    #[inline(always)]
                    || {
                        let (count, mut drawn) =
                            (const { per_draw(T::DTYPE, KIND) }, [[T::ZERO; LANES]; 4]);
                        for (first, values) in (piece * PIECE / count..)
                            .step_by(LANES)
                            .zip(values.chunks_mut(count * LANES))
                        {
                            for lane in 0..LANES {
                                let own = draw::<T, KIND>(
                                    (first + lane) as u64,
                                    source.seed,
                                    source.least,
                                    source.others,
                                );
                                [drawn[0][lane], drawn[1][lane], drawn[2][lane], drawn[3][lane]] =
                                    own;
                            }
                            values
                                .iter_mut()
                                .zip(drawn.as_flattened())
                                .for_each(|(value, &own)| _ = value.write(own));
                        }
                    },
                )
            },
        );
        Ok(())
    })
}

fn fill<T: Number, const KIND: u32>(tensor: &mut TensorRef<T>, source: Source) -> Result<()> {
    let (len, is_cpu) = (tensor.len(), tensor.device().is_cpu());
    let draws = len.div_ceil(per_draw(T::DTYPE, KIND) * LANES) * LANES;
    let fill = |values: &mut TensorRef<T>| match is_cpu {
        true => fill_on_the_cpu::<T, KIND>(values, source),
        false => fill_random::with::<T, KIND>(values, source).over([draws]).run(),
    };
    change_reshaped(tensor, &[len], is_cpu, fill)
}

impl Device {
    /// Random numbers, uniform from 0 up to but not including 1.
    ///
    /// Each depends only on the seed, the type and its row-major position, and has the same bits on
    /// every device. The generator is Philox 4×32-10, which is not fit for secrets.
    #[doc(alias = "rand", alias = "random")]
    pub fn uniform<T: RealFloat>(
        &self,
        shape: impl AsRef<[usize]>,
        seed: u64,
    ) -> Result<Tensor<T>> {
        self.filled(shape.as_ref(), |tensor| {
            fill::<T, UNIFORM>(tensor, Source { seed, ..Value::ZEROED })
        })
    }

    /// Normal random numbers with mean 0 and variance 1. They repeat as [`uniform`](Self::uniform)
    /// ones do, and are independent of those of the same seed. In single precision none is beyond ±6.77.
    #[doc(alias = "randn", alias = "standard_normal")]
    pub fn normal<T: RealFloat>(&self, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor<T>> {
        self.filled(shape.as_ref(), |tensor| {
            fill::<T, NORMAL>(tensor, Source { seed, ..Value::ZEROED })
        })
    }

    /// Random integers from a range, which repeat as [`uniform`](Self::uniform) numbers do. Each comes of 64 random bits,
    /// so its chance is within 2⁻⁶⁴ of the others'.
    ///
    /// ```
    /// let dice = anyaccel::Device::auto()?.integers([1000], 1..=6, 42)?;
    /// assert_eq!((dice.min()?.item()?, dice.max()?.item()?), (1, 6));
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the range is empty.
    #[doc(alias = "randint")]
    pub fn integers<T: Integral>(
        &self,
        shape: impl AsRef<[usize]>,
        range: impl RangeBounds<T>,
        seed: u64,
    ) -> Result<Tensor<T>> {
        let end = |bound: Bound<&T>, unbounded: T, inwards: i128| match bound {
            Bound::Included(end) => i128::from(end.cast::<i64>()),
            Bound::Excluded(end) => i128::from(end.cast::<i64>()) + inwards,
            Bound::Unbounded => unbounded.cast::<i64>().into(),
        };
        let (least, greatest) =
            (end(range.start_bound(), T::LOWEST, 1), end(range.end_bound(), T::HIGHEST, -1));
        if least > greatest {
            bail!(InvalidArgument, "there is no integer from {least} up to {greatest}");
        }
        let source = Source { seed, least: least as i64, others: (greatest - least) as u64 };
        self.filled(shape.as_ref(), |tensor| fill::<T, INTEGERS>(tensor, source))
    }
}

impl<T: RealFloat> TensorRef<T> {
    /// Sets the elements to those of [`Device::uniform`].
    pub fn fill_uniform(&mut self, seed: u64) -> Result<()> {
        fill::<T, UNIFORM>(self, Source { seed, ..Value::ZEROED })
    }

    /// Sets the elements to those of [`Device::normal`].
    pub fn fill_normal(&mut self, seed: u64) -> Result<()> {
        fill::<T, NORMAL>(self, Source { seed, ..Value::ZEROED })
    }
}

//! Softmax and its relatives. Each subtracts the greatest value first, so that no exponential overflows. Half precision is
//! computed in `f32`, which is the type `W` here.

use super::axes::{Keep, ReducedAxes};
use super::lanes::{Reduced, around};
use super::slices::{PIECE, Unwritten, rows_per_piece, width};
use crate::kernel::{Block, Input, Output, RealFloat, Value};
use crate::{AxisIndex, Result, Tensor, TensorRef, kernel};
use anyaccel_core::resolve_axis;
use anyaccel_kernels::__private::vectorised;
use anyaccel_kernels::reducers::{exponentials, extreme, fold};
use num_complex::Complex64;
use std::mem::MaybeUninit;

const THREADS: usize = 256;
/// The most elements that a thread holds in registers, and how many it takes where there are threads to spare.
const MAX_ITEMS: usize = 32;
const USUAL_ITEMS: usize = 16;
/// Up to so many elements, one launch is quicker even if its reads are not coalesced.
const FEW: usize = 1 << 18;

/// Each row has `width` threads, and each of those `items` elements.
#[derive(Clone, Copy, Value)]
struct Plan {
    width: usize,
    items: usize,
    is_log: bool,
}

/// The last axis is the one to normalise. A row is read once, and stays in registers.
#[kernel]
fn softmax_rows<T: RealFloat, W: RealFloat>(
    block: &Block<THREADS>,
    #[index] group: usize,
    x: &Input<T, 3>,
    y: &Output<T, 3>,
    #[constant] plan: Plan,
) {
    let (Plan { width, items, is_log }, [outer, inner, len]) = (plan, x.shape());
    let mut values = block.per_thread([W::LOWEST; MAX_ITEMS]);
    let mut totals = block.per_thread(W::LOWEST);
    let mut rows = block.per_thread([0usize; 2]);
    block.each(|thread| {
        let row = group * (THREADS / width) + thread / width;
        let [a, b] = if inner > 1 {
            [(row as u32 / inner as u32) as usize, (row as u32 % inner as u32) as usize]
        } else {
            [row, 0]
        };
        rows[thread] = [a, b];
        if a < outer && b < inner {
            for i in 0..items {
                if i * width + thread % width < len {
                    values[thread][i] = x[[a, b, i * width + thread % width]].cast();
                }
            }
        }
        for i in 0..items {
            totals[thread] =
                if values[thread][i] > totals[thread] { values[thread][i] } else { totals[thread] };
        }
    });
    block.reduce_groups(&mut totals, width, |a, b| if a > b { a } else { b });
    block.each(|thread| {
        let (greatest, mut sum) = (totals[thread], W::ZERO);
        for i in 0..items {
            let shifted = values[thread][i] - greatest;
            let exponential = shifted.exp();
            (values[thread][i], sum) =
                (if is_log { shifted } else { exponential }, sum + exponential);
        }
        totals[thread] = sum;
    });
    block.reduce_groups(&mut totals, width, |a, b| a + b);
    block.each(|thread| {
        let ([a, b], sum) = (rows[thread], totals[thread]);
        let factor = if is_log { sum.ln() } else { sum.recip() };
        if a < y.shape()[0] && b < y.shape()[1] {
            for i in 0..items {
                if i * width + thread % width < y.shape()[2] {
                    let value = if is_log {
                        values[thread][i] - factor
                    } else {
                        values[thread][i] * factor
                    };
                    y.set([a, b, i * width + thread % width], value.cast());
                }
            }
        }
    });
}

/// Takes several packed rows at once, so that short ones still fill the vectors.
#[inline(always)]
fn softmax_piece<T: RealFloat, W: RealFloat>(
    x: &[T],
    len: usize,
    is_log: bool,
    y: &mut [MaybeUninit<T>],
) {
    const BUFFER: usize = 2048;
    let together = (BUFFER / len).max(1) * len;
    let mut buffer = vec![W::ZERO; 2 * together.min(x.len())];
    let (shifted, exponentials) = buffer.split_at_mut(together.min(x.len()));
    for (x, y) in x.chunks(together).zip(y.chunks_mut(together)) {
        for (row, shifted) in x.chunks_exact(len).zip(shifted.chunks_exact_mut(len)) {
            // A NaN may be passed over here, since it spoils the sum.
            let greatest = fold(
                row,
                W::LOWEST,
                T::cast,
                #[inline(always)]
                |a, b| if a > b { a } else { b },
            );
            row.iter().zip(shifted).for_each(
                #[inline(always)]
                |(x, own)| *own = x.cast::<W>() - greatest,
            );
        }
        for (own, shifted) in exponentials.iter_mut().zip(&shifted[..x.len()]) {
            *own = shifted.exp();
        }
        for ((row, shifted), y) in exponentials
            .chunks_exact(len)
            .zip(shifted.chunks_exact(len))
            .zip(y.chunks_exact_mut(len))
        {
            let mut sum = 0.0;
            for part in row.chunks(BUFFER) {
                sum += fold(part, W::ZERO, W::cast, W::add).cast::<f64>();
            }
            if is_log {
                let log = W::of(sum).ln();
                y.iter_mut().zip(shifted).for_each(
                    #[inline(always)]
                    |(y, &own)| _ = y.write((own - log).cast()),
                );
            } else {
                let factor = W::of(sum).recip();
                y.iter_mut().zip(row).for_each(
                    #[inline(always)]
                    |(y, &own)| _ = y.write((own * factor).cast()),
                );
            }
        }
    }
}

#[kernel]
fn widened<T: RealFloat, W: RealFloat>(x: &T) -> W {
    x.cast()
}

#[kernel]
fn exponential<T: RealFloat, W: RealFloat>(x: &T, greatest: &W) -> W {
    let x = x.cast::<W>();
    if x == *greatest { W::ONE } else { (x - *greatest).exp() }
}

#[kernel]
fn part<W: RealFloat>(pair: &Complex64, is_second: bool) -> W {
    W::of(if is_second { pair.im } else { pair.re })
}

/// Turns each sum into what the elements are multiplied by, or for logarithms lessened by.
#[kernel]
fn to_factor<W: RealFloat>(sum: &mut W, greatest: &W, is_log: bool) {
    *sum = if !greatest.is_finite() {
        W::NAN
    } else if is_log {
        sum.ln()
    } else {
        sum.recip()
    };
}

#[kernel]
fn normalised<T: RealFloat, W: RealFloat, const IS_LOG: bool>(
    x: &T,
    greatest: &W,
    factor: &W,
) -> T {
    let shifted = x.cast::<W>() - *greatest;
    if IS_LOG { shifted - *factor } else { shifted.exp() * *factor }.cast()
}

#[kernel]
fn log_of_sum<T: RealFloat, W: RealFloat>(greatest: &W, sum: &W) -> T {
    (*greatest + sum.ln()).cast()
}

/// The greatest over some axes, which are kept, and the sum of the exponentials of the distances from it.
fn greatest_and_sum<T: RealFloat, W: RealFloat>(
    x: &TensorRef<T>,
    axes: &[usize],
) -> Result<[Tensor<W>; 2]> {
    let kept = || Some(Keep(axes).listed());
    if x.device().is_cpu() {
        // Two passes in vectors are quicker than one that is not.
        let greatest =
            widened::with::<T, W>(x).reduced("maximum", extreme::get::<W, true>(), kept())?;
        let sum = anyaccel_kernels::reducers::sum::get::<W, f64, W, false>();
        let sum = exponential::with::<T, W>(x, &greatest).reduced("sum", sum, kept())?;
        return Ok([greatest, sum]);
    }
    let pairs =
        widened::with::<T, W>(x).reduced::<Complex64>("sum", exponentials::get::<W>(), kept())?;
    Ok([part::launch(&pairs, false)?, part::launch(&pairs, true)?])
}

fn softmax<T: RealFloat, W: RealFloat, const IS_LOG: bool>(
    x: &TensorRef<T>,
    axis: isize,
) -> Result<Tensor<T>> {
    let (device, axis) = (x.device(), resolve_axis(x.shape(), axis)?);
    let lanes @ [outer, len, inner] = around(x.shape(), axis);
    if x.is_empty() {
        return x.try_clone();
    }
    if device.is_cpu() && inner == 1 && (len <= PIECE || outer >= 8) {
        let rows = x.view().into_packed(&lanes)?;
        return device.filled(x.shape(), |y| {
            device.run_loop("softmax", (&*rows, Unwritten(y)), move |workers, (x, y)| {
                let piece = len * rows_per_piece(len);
                workers.share(
                    width(workers, x.len(), 10),
                    x.chunks(piece).zip(y.chunks_mut(piece)),
                    |(x, y)| {
                        vectorised(
                            #[inline(always)]
                            || softmax_piece::<T, W>(x, len, IS_LOG, y),
                        )
                    },
                );
                Ok(())
            })
        });
    }
    if !device.is_cpu() && len <= THREADS * MAX_ITEMS && (inner == 1 || x.len() <= FEW) {
        // Eight threads to a row use whole sectors of memory, but each needs a few elements to repay its start.
        let width =
            len.div_ceil(USUAL_ITEMS).max(len.div_ceil(4).min(8)).next_power_of_two().min(THREADS);
        let plan = Plan { width, items: len.div_ceil(width), is_log: IS_LOG };
        let rows = x.to_shape(lanes)?;
        return device.filled(x.shape(), |y| {
            softmax_rows::with::<T, W>(
                &rows.mt(),
                &mut y.view_mut().into_shape(lanes)?.into_mt(),
                plan,
            )
            .over([(outer * inner).div_ceil(THREADS / width)])
            .run()
        });
    }
    // The result comes first, so that one too large for memory is refused before the long pass.
    device.filled(x.shape(), |y| {
        let [greatest, mut factors] = greatest_and_sum::<T, W>(x, &[axis])?;
        to_factor::launch(&mut factors, &greatest, IS_LOG)?;
        normalised::with::<T, W, IS_LOG>(x, &greatest, &factors).collect_into(y)
    })
}

fn log_sum_exp<T: RealFloat, W: RealFloat>(
    x: &TensorRef<T>,
    Reduced { axes, shape, .. }: Reduced,
) -> Result<Tensor<T>> {
    let [greatest, sum] = greatest_and_sum::<T, W>(x, &axes)?;
    log_of_sum::launch::<T, W>(&greatest, &sum)?.into_shape(&*shape)
}

impl<T: RealFloat> TensorRef<T> {
    /// The exponentials, divided by their sum along an axis. An element of −∞ gives 0. A lane that has NaN or ∞, or only
    /// −∞, is all NaN.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let scores = Device::auto()?.upload(&array![1000.0, 1000.0, f32::NEG_INFINITY])?;
    /// assert_eq!(scores.softmax(-1)?.download()?, array![0.5, 0.5, 0.0].into_dyn());
    /// assert_eq!(scores.log_sum_exp()?.item()?, 1000.0 + 2f32.ln());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis.
    pub fn softmax(&self, axis: impl AxisIndex) -> Result<Tensor<T>> {
        let axis = axis.signed();
        if const { size_of::<T>() == 8 } {
            softmax::<T, f64, false>(self, axis)
        } else {
            softmax::<T, f32, false>(self, axis)
        }
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that rounds to 0.
    pub fn log_softmax(&self, axis: impl AxisIndex) -> Result<Tensor<T>> {
        let axis = axis.signed();
        if const { size_of::<T>() == 8 } {
            softmax::<T, f64, true>(self, axis)
        } else {
            softmax::<T, f32, true>(self, axis)
        }
    }

    /// The logarithm of the sum of the exponentials, with no overflow on the way. That of no elements is −∞.
    #[doc(alias = "logsumexp")]
    pub fn log_sum_exp(&self) -> Result<Tensor<T>> {
        self.log_sum_exp_axes(0..self.ndim())
    }

    /// [`log_sum_exp`](Self::log_sum_exp) over some axes, as for [`sum_axes`](Self::sum_axes).
    pub fn log_sum_exp_axes<A>(&self, axes: impl ReducedAxes<A>) -> Result<Tensor<T>> {
        let reduced = Reduced::new("log_sum_exp", self.shape(), Some(&axes.listed()))?;
        if const { size_of::<T>() == 8 } {
            log_sum_exp::<T, f64>(self, reduced)
        } else {
            log_sum_exp::<T, f32>(self, reduced)
        }
    }
}

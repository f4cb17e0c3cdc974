//! Counts of values in bins. Each block, and each of the CPU's threads, counts in bins of its own first.

use super::slices::width;
use crate::kernel::{
    Analytic, Atomic, Block, Cast, Input, Integral, Number, Ordered, RealFloat, Value,
};
use crate::{Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::{bail, lock};
use anyaccel_kernels::__private::vectorised;
use std::ops::RangeInclusive;
use std::sync::Mutex;

const THREADS: usize = 256;
const ITEMS: usize = 8;
const TILE: usize = THREADS * ITEMS;
const SHARED_BINS: usize = 4096;
/// Each block adds all its bins to the result, so there are only enough to fill a GPU a few times.
const MAX_BLOCKS: usize = 2048;
const MAX_BINS: usize = i32::MAX as usize;

type Edge<T> = <<T as Number>::Mean as Analytic>::Part;

/// Bins of equal width.
#[derive(Clone, Copy, Value)]
struct Bins {
    count: u32,
    low: f64,
    high: f64,
    step: f64,
    /// The reciprocal of the step.
    scale: f64,
    /// Within this share of a bin from an edge, rounding may decide the side.
    margin: f64,
}

/// The edges are rounded to `E`, and a value is compared with those.
#[kernel(helper)]
#[inline(always)]
fn edge<E: Number>(bins: Bins, position: u32) -> f64 {
    E::of(if position >= bins.count {
        bins.high
    } else {
        f64::from(position) * bins.step + bins.low
    })
    .cast()
}

/// The bin, and whether it is certain.
#[kernel(helper)]
#[inline(always)]
fn estimate(x: f64, bins: Bins) -> (u32, bool) {
    // Adding this leaves a whole number in the lowest bits, which is quicker than a conversion.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let place = ((x - bins.low) * bins.scale - 0.5).clamp(-2.0, f64::from(bins.count) + 1.0);
    let rounded = place + ROUNDER;
    (rounded.to_bits() as u32, (place - (rounded - ROUNDER)).abs() < 0.5 - bins.margin)
}

/// A value outside the bins gets a number beyond them.
#[kernel(helper)]
#[inline(always)]
fn bin_of<T: Ordered, const IS_INDEX: bool>(x: T, bins: Bins) -> u32 {
    if IS_INDEX {
        return x.cast();
    }
    let x = x.cast::<f64>();
    let (bin, is_certain) = estimate(x, bins);
    if is_certain {
        return bin;
    }
    if !(x >= edge::<T::Mean>(bins, 0) && x <= edge::<T::Mean>(bins, bins.count)) {
        return u32::MAX;
    }
    let mut bin = (bin as i32).clamp(0, bins.count as i32 - 1) as u32;
    while bin > 0 && x < edge::<T::Mean>(bins, bin) {
        bin -= 1;
    }
    while bin + 1 < bins.count && x >= edge::<T::Mean>(bins, bin + 1) {
        bin += 1;
    }
    bin
}

#[kernel]
fn edges<E: Number>(#[index] position: usize, bins: Bins) -> E {
    edge::<E>(bins, position as u32).cast()
}

#[kernel]
fn count_bins<T: Ordered, const IS_INDEX: bool>(
    block: &Block<THREADS>,
    #[index] own: usize,
    x: &Input<T, 1>,
    counts: &Atomic<i64, 1>,
    bins: Bins,
    blocks: usize,
) {
    let mut shared = block.shared::<[u32; SHARED_BINS]>();
    block.each(|thread| {
        for first in (own * TILE + thread..x.len()).step_by(blocks * TILE) {
            let (first, mut loaded) = (first.min(x.len()), [T::ZERO; ITEMS]);
            for i in 0..ITEMS {
                if first + i * THREADS < x.len() {
                    loaded[i] = x[first + i * THREADS];
                }
            }
            for i in 0..ITEMS {
                let bin = bin_of::<T, IS_INDEX>(loaded[i], bins);
                if first + i * THREADS < x.len() && bin < bins.count {
                    if (bin as usize) < SHARED_BINS {
                        block.fetch_add(&mut shared[bin as usize % SHARED_BINS], 1);
                    } else {
                        counts.fetch_add(bin as usize, 1);
                    }
                }
            }
        }
    });
    block.each(|thread| {
        for bin in (thread..SHARED_BINS.min(counts.len())).step_by(THREADS) {
            if shared[bin] > 0 {
                counts.fetch_add(bin, shared[bin].into());
            }
        }
    });
}

fn count_on_the_cpu<T: Ordered, const IS_INDEX: bool>(
    x: &TensorRef<T>,
    bins: Bins,
    counts: &mut TensorRef<i64>,
) -> Result<()> {
    x.device().run_loop("histogram", (x, counts), move |workers, (x, counts)| {
        let width = width(workers, x.len(), 4).min(x.len() / (2 * counts.len()));
        if width <= 1 {
            count_part::<T, IS_INDEX>(x, bins, counts);
            return Ok(());
        }
        let mut own: Vec<Vec<i64>> =
            (0..width).map(|_| zeroed_vec(counts.len())).collect::<Result<_>>()?;
        let counts = Mutex::new(counts);
        workers.share(width, x.chunks(x.len().div_ceil(width)).zip(&mut own), |(part, own)| {
            count_part::<T, IS_INDEX>(part, bins, own);
            lock(&counts).iter_mut().zip(own).for_each(|(count, own)| *count += *own);
        });
        Ok(())
    })
}

fn count_part<T: Ordered, const IS_INDEX: bool>(x: &[T], bins: Bins, counts: &mut [i64]) {
    const UNCERTAIN: u32 = 1 << 31;
    vectorised(
        #[inline(always)]
        || {
            let mut estimates = [0; THREADS];
            for piece in x.chunks(THREADS) {
                for (own, &x) in estimates.iter_mut().zip(piece) {
                    let (bin, is_certain) =
                        if IS_INDEX { (x.cast(), true) } else { estimate(x.cast(), bins) };
                    *own = if is_certain { bin } else { UNCERTAIN };
                }
                for (&bin, &x) in estimates.iter().zip(piece) {
                    let bin = if bin == UNCERTAIN { bin_of::<T, IS_INDEX>(x, bins) } else { bin };
                    if let Some(count) = counts.get_mut(bin as usize) {
                        *count += 1;
                    }
                }
            }
        },
    )
}

fn count<T: Ordered, const IS_INDEX: bool>(x: &TensorRef<T>, bins: Bins) -> Result<Tensor<i64>> {
    let (mut counts, x) =
        (x.device().zeros([bins.count as usize])?, x.view().into_packed(&[x.len()])?);
    let blocks = x.len().div_ceil(TILE).min(MAX_BLOCKS);
    match x.device().is_cpu() && blocks > 0 {
        true => count_on_the_cpu::<T, IS_INDEX>(&x, bins, &mut counts)?,
        false => {
            count_bins::with::<T, IS_INDEX>(&x, &mut counts, bins, blocks).over([blocks]).run()?
        }
    }
    Ok(counts)
}

/// A negative number becomes the greatest there is.
#[kernel]
fn as_bin<T: Integral>(x: &T) -> T {
    if *x < T::ZERO { T::HIGHEST } else { *x }
}

impl<T: Ordered> TensorRef<T> {
    /// How many elements lie in each of `bins` equal parts of a range, and the `bins + 1` edges. A bin has its lower edge,
    /// and the last its upper edge too. NaN is in none. Without a range, it waits for the least and the greatest element.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![0.5, 1.0, 1.5, 4.0, 9.0])?;
    /// let (counts, edges) = x.histogram(2, 0.0..=4.0)?;
    /// assert_eq!(counts.download()?, array![3, 1].into_dyn());
    /// assert_eq!(edges.download()?, array![0.0, 2.0, 4.0].into_dyn());
    /// assert_eq!(x.histogram(2, None)?.0.download()?, array![4, 1].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless there are 1 to 2³¹ − 1 bins, and the range is finite,
    /// ascends, and is wide enough for the edges' type to tell them apart.
    pub fn histogram(
        &self,
        bins: usize,
        range: impl Into<Option<RangeInclusive<f64>>>,
    ) -> Result<(Tensor<i64>, Tensor<T::Mean>)> {
        if !(1..=MAX_BINS).contains(&bins) {
            bail!(InvalidArgument, "a histogram has 1 to {MAX_BINS} bins, not {bins}");
        }
        let (low, high) = match range.into() {
            Some(range) => range.into_inner(),
            None if self.is_empty() => (0.0, 1.0),
            None => (self.min()?.item()?.cast(), self.max()?.item()?.cast()),
        };
        if !(low <= high && (high - low).is_finite()) {
            bail!(
                InvalidArgument,
                "a histogram needs a finite range that ascends, not {low}..={high}"
            );
        }
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let (step, scale) = ((high - low) / bins as f64, bins as f64 / (high - low));
        let [epsilon, least]: [f64; 2] =
            [Edge::<T>::EPSILON, Edge::<T>::MIN_POSITIVE].map(Cast::cast);
        let rounding = epsilon * low.abs().max(high.abs()).max(least) * scale;
        if rounding.is_nan() || rounding > 2.0 {
            bail!(
                InvalidArgument,
                "{low}..={high} is too narrow for {bins} bins of {}",
                Edge::<T>::DTYPE
            );
        }
        let bins = Bins { count: bins as u32, low, high, step, scale, margin: 8.0 * rounding };
        let edges =
            edges::with(bins).on(self.device()).over([bins.count as usize + 1]).collect()?;
        Ok((count::<T, false>(self, bins)?, edges))
    }
}

impl<T: Integral> TensorRef<T> {
    /// How often each number from 0 to the greatest appears, in a vector of at least `min_len`. It waits, to learn the
    /// length. For sums of weights, use [`index_add`](Self::index_add).
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if an element is negative, or there would be 2³¹ bins or more.
    pub fn bincount(&self, min_len: usize) -> Result<Tensor<i64>> {
        let greatest =
            if self.is_empty() { -1 } else { as_bin::with::<T>(self).max()?.item()?.cast::<i64>() };
        let len = min_len.max(greatest.saturating_add(1) as usize);
        if len > MAX_BINS {
            match self.min().and_then(|least| least.item()) {
                Ok(least) if least < T::ZERO => {
                    bail!(InvalidArgument, "a negative number has no bin, and {least:?} is one")
                }
                _ => bail!(InvalidArgument, "{len} bins are too many: the limit is {MAX_BINS}"),
            }
        }
        count::<T, true>(self, Bins { count: len as u32, ..Value::ZEROED })
    }
}

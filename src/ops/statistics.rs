//! Variances and quantiles.

use super::axes::{Keep, Listed, ReducedAxes};
use super::lanes::Reduced;
use super::sort::{ranked, rows_to_sort, select, sorted_rows};
use crate::kernel::{Cast, Number, Ordered};
use crate::{Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_kernels::reducers::squares;

/// The mean of one value in this many is within four standard deviations of the whole mean.
const SAMPLED: usize = 16;

#[kernel]
fn deviation<T: Ordered, C: Number>(x: &T, centre: &C) -> f64 {
    x.cast::<f64>() - centre.cast::<f64>()
}

#[kernel]
fn variance<O: Number>(squares: &f64, divisor: f64, takes_root: bool) -> O {
    let variance = *squares / divisor;
    if takes_root { variance.sqrt() } else { variance }.cast()
}

/// `greatest` is NaN if any of the values is.
#[kernel]
fn interpolate<T: Ordered, O: Number>(low: &T, high: &T, greatest: &T, share: f64) -> O {
    let (low, high, greatest) = (low.cast::<f64>(), high.cast::<f64>(), greatest.cast::<f64>());
    let between = if share == 0.0 || low == high {
        low + 0.0
    } else if share == 0.5 || !(high - low).is_finite() {
        low * (1.0 - share) + high * share
    } else if share < 0.5 {
        low + (high - low) * share
    } else {
        high - (high - low) * (1.0 - share)
    };
    if greatest.is_nan() { greatest } else { between }.cast()
}

impl<T: Ordered> TensorRef<T> {
    /// One pass adds the distances from a centre and their squares, in double precision. The nearer that is to the mean,
    /// the fewer digits cancel. Any one of the values is near enough for a result in single precision.
    fn spread(
        &self,
        listed: Option<Listed>,
        ddof: usize,
        takes_root: bool,
    ) -> Result<Tensor<T::Mean>> {
        let Reduced { axes, shape, count } =
            Reduced::new("variance", self.shape(), listed.as_ref())?;
        if self.is_empty() {
            return self.device().full(&*shape, T::Mean::of(f64::NAN));
        }
        let squares = if const { <T::Mean as Element>::DTYPE.size() == 8 } {
            let longest = axes.iter().copied().max_by_key(|&axis| self.shape()[axis]);
            let sample = longest.map_or(self.view(), |axis| {
                self.view().narrow(axis, 0..self.shape()[axis].div_ceil(SAMPLED))
            });
            deviation::with(self, &sample.mean_axes(Keep(&*axes))?).reduced(
                "variance",
                squares::get(),
                listed,
            )?
        } else {
            let first = axes.iter().fold(self.view(), |view, &axis| view.narrow(axis, 0..1));
            deviation::with::<T, T>(self, first).reduced::<f64>(
                "variance",
                squares::get(),
                listed,
            )?
        };
        variance::launch(&squares, count.saturating_sub(ddof) as f64, takes_root)
    }

    /// The sum of the squared distances from the mean, divided by the number of elements less `ddof`. That is 0 for a
    /// population's variance, and 1 for an estimate from a sample.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[1.0f64, 2.0], [3.0, 6.0]])?;
    /// assert_eq!(x.var(0)?.item()?, 3.5);
    /// assert_eq!(x.std_axes([0], 0)?.download()?, array![1.0, 2.0].into_dyn());
    /// assert_eq!(x.median()?.item()?, 2.5);
    /// assert_eq!(x.quantile_axes([1], 0.25)?.download()?, array![1.25, 3.75].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn var(&self, ddof: usize) -> Result<Tensor<T::Mean>> {
        self.spread(None, ddof, false)
    }

    /// [`var`](Self::var) over some axes, as for [`sum_axes`](Self::sum_axes).
    pub fn var_axes<A>(&self, axes: impl ReducedAxes<A>, ddof: usize) -> Result<Tensor<T::Mean>> {
        self.spread(Some(axes.listed()), ddof, false)
    }

    /// The standard deviation: the root of [`var`](Self::var).
    pub fn std(&self, ddof: usize) -> Result<Tensor<T::Mean>> {
        self.spread(None, ddof, true)
    }

    /// [`std`](Self::std) over some axes, as for [`sum_axes`](Self::sum_axes).
    pub fn std_axes<A>(&self, axes: impl ReducedAxes<A>, ddof: usize) -> Result<Tensor<T::Mean>> {
        self.spread(Some(axes.listed()), ddof, true)
    }

    fn order_statistic(
        &self,
        name: &str,
        listed: Option<Listed>,
        q: f64,
    ) -> Result<Tensor<T::Mean>> {
        let Reduced { axes, shape, count } = Reduced::new(name, self.shape(), listed.as_ref())?;
        if !(0.0..=1.0).contains(&q) {
            bail!(InvalidArgument, "a quantile lies between 0 and 1, but this is {q}");
        }
        if self.is_empty() {
            return self.device().full(&*shape, T::Mean::of(f64::NAN));
        }
        let (rows, place) = (rows_to_sort(self, &axes)?, q * (count - 1) as f64);
        let (low, high) = (place as usize, place.ceil() as usize);
        // Which columns have the lower and the higher value, and one that is NaN if any is.
        let (values, greatest, columns) = if self.device().is_cpu() {
            (
                ranked(&rows, false, low..high + 1)?,
                Some(rows.max_axes(Keep([1]))?),
                [0, high - low, 0],
            )
        } else if select::is_worthwhile(rows.shape()[0], count) {
            (select::neighbours(&rows, [low, high])?, None, [0, 1, 2])
        } else {
            (sorted_rows(rows, false)?, None, [low, high, count - 1])
        };
        let [low, high, last] = columns.map(|column| values.view().narrow(1, column..column + 1));
        let greatest = greatest.as_ref().map_or(last, |own| own.view());
        interpolate::launch::<T, T::Mean>(low, high, greatest, place.fract())?.into_shape(&*shape)
    }

    /// The middle element in sorted order, or the mean of the middle two. It is NaN if an element is, or if there is none.
    pub fn median(&self) -> Result<Tensor<T::Mean>> {
        self.order_statistic("median", None, 0.5)
    }

    /// [`median`](Self::median) over some axes, as for [`sum_axes`](Self::sum_axes).
    pub fn median_axes<A>(&self, axes: impl ReducedAxes<A>) -> Result<Tensor<T::Mean>> {
        self.order_statistic("median", Some(axes.listed()), 0.5)
    }

    /// The value a share `q` of the way through the sorted elements, on the straight line between the nearest two. NaN is
    /// as for [`median`](Self::median).
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless `q` lies between 0 and 1.
    #[doc(alias = "percentile")]
    pub fn quantile(&self, q: f64) -> Result<Tensor<T::Mean>> {
        self.order_statistic("quantile", None, q)
    }

    /// [`quantile`](Self::quantile) over some axes, as for [`sum_axes`](Self::sum_axes).
    pub fn quantile_axes<A>(&self, axes: impl ReducedAxes<A>, q: f64) -> Result<Tensor<T::Mean>> {
        self.order_statistic("quantile", Some(axes.listed()), q)
    }
}

//! The distances between every pair of rows of two matrices.

use super::{Keep, PadMode};
use crate::kernel::{Input, RealFloat};
use crate::{Real, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;

/// Up to this many coordinates, a product saves nothing.
const FEW_COORDINATES: usize = 8;
/// A squared distance below this share of the points' squared lengths has lost too many digits to cancellation.
const NEAR: f64 = 1.0 / 64.0;

/// How [`pairwise_distances`](TensorRef::pairwise_distances) measures, under SciPy's meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The root of the sum of the squared differences.
    Euclidean,
    /// That sum itself.
    #[doc(alias = "sqeuclidean")]
    SquaredEuclidean,
    /// The sum of the absolute differences.
    #[doc(alias = "cityblock")]
    Manhattan,
    /// One less the cosine of the angle between the two, which is NaN for a zero vector.
    Cosine,
}

#[kernel(helper)]
fn squared_distance<T: RealFloat>(a: &Input<T, 2>, b: &Input<T, 2>, [i, j]: [usize; 2]) -> f64 {
    let mut sum = 0.0;
    for axis in 0..a.shape()[1] {
        let difference = a[[i, axis]].cast::<f64>() - b[[j, axis]].cast::<f64>();
        sum = difference.mul_add(difference, sum);
    }
    sum
}

/// `b` has a point in each column, so that neighbouring invocations read neighbours.
#[kernel]
fn of_few<T: RealFloat, const N: usize>(
    #[index] [i, j]: [usize; 2],
    a: &Input<T, 2>,
    b: &Input<T, 2>,
    takes_root: bool,
) -> T {
    let mut sum = T::ZERO;
    for axis in 0..N {
        let difference = a[[i, axis]] - b[[axis, j]];
        sum = difference.mul_add(difference, sum);
    }
    if takes_root { sum.sqrt() } else { sum }
}

#[kernel]
fn square<T: RealFloat>(x: &T) -> T {
    *x * *x
}

/// Turns a product of two points into their distance. Where that cancels, it gives −1.
#[kernel(helper)]
fn from_product<T: RealFloat>(product: T, lengths: T, takes_root: bool) -> T {
    let squared = T::of(-2.0).mul_add(product, lengths);
    let distance = if takes_root { squared.sqrt() } else { squared };
    if squared > T::of(NEAR) * lengths { distance } else { -T::ONE }
}

#[kernel]
fn from_products<T: RealFloat>(distance: &mut T, a_length: &T, b_length: &T, takes_root: bool) {
    *distance = from_product(*distance, *a_length + *b_length, takes_root);
}

/// With `HAS_PRODUCTS`, it does the work of [`from_products`] first.
#[kernel]
fn mend_near<T: RealFloat, const HAS_PRODUCTS: bool>(
    #[index] pair: [usize; 2],
    distance: &mut T,
    a_length: &T,
    b_length: &T,
    a: &Input<T, 2>,
    b: &Input<T, 2>,
    takes_root: bool,
) {
    if HAS_PRODUCTS {
        *distance = from_product(*distance, *a_length + *b_length, takes_root);
    }
    if *distance < T::ZERO {
        let squared = squared_distance(a, b, pair);
        *distance = T::of(if takes_root { squared.sqrt() } else { squared });
    }
}

#[kernel]
fn absolute_difference<T: RealFloat>(a: &T, b: &T) -> T {
    (*a - *b).abs()
}

#[kernel]
fn from_cosine<T: RealFloat>(cosine: &mut T) {
    *cosine = (T::ONE - *cosine).clamp(T::ZERO, T::of(2.0));
}

/// `|a − b|² = |a|² + |b|² − 2 a·b` leaves the work to a product. Moving the points' middle to zero makes cancellation rare.
fn euclidean<T: RealFloat + Real>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    takes_root: bool,
) -> Result<Tensor<T>> {
    let shape = [a.shape()[0], b.shape()[0]];
    if a.shape()[1] <= FEW_COORDINATES {
        let width = a.shape()[1].max(2).next_power_of_two();
        let widened =
            |x: &TensorRef<T>| x.pad([[0, width - x.shape()[1]]], PadMode::Constant(T::ZERO));
        let (a, b) = (widened(a)?, widened(b)?.t().try_clone()?);
        return match width {
            2 => of_few::with::<T, 2>(&a, &b, takes_root),
            4 => of_few::with::<T, 4>(&a, &b, takes_root),
            _ => of_few::with::<T, FEW_COORDINATES>(&a, &b, takes_root),
        }
        .over(shape)
        .collect();
    }
    let middle = b.mean_axes([0])?.cast::<T>()?;
    let (centred_a, centred_b) = (a.sub(&middle)?, b.sub(&middle)?);
    let lengths = |x: &TensorRef<T>| square::with::<T>(x).sum_in_own_type(Keep([1]));
    let (a_lengths, b_lengths) = (lengths(&centred_a)?, lengths(&centred_b)?);
    let mut distances = centred_a.matmul(&centred_b.t())?;
    if a.device().is_cpu() {
        // Without the rare loop, the first pass vectorises.
        from_products::launch(&mut distances, &a_lengths, b_lengths.t(), takes_root)?;
        mend_near::launch::<T, false>(&mut distances, T::ZERO, T::ZERO, a, b, takes_root)?;
    } else {
        mend_near::launch::<T, true>(&mut distances, &a_lengths, b_lengths.t(), a, b, takes_root)?;
    }
    Ok(distances)
}

impl<T: RealFloat + Real> TensorRef<T> {
    /// The distance from each row of this matrix to each row of another. Euclidean distances come from a product, except
    /// those of near points, which would lose their digits that way. So a point's distance from itself is 0.
    ///
    /// ```
    /// use anyaccel::{Device, Metric, ndarray::array};
    ///
    /// let points = Device::auto()?.upload(&array![[0.0, 0.0], [3.0, 4.0]])?;
    /// let distances = points.pairwise_distances(&points, Metric::Euclidean)?;
    /// assert_eq!(distances.download()?, array![[0.0, 5.0], [5.0, 0.0]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless both are matrices with as many columns.
    #[doc(alias = "cdist")]
    pub fn pairwise_distances(&self, other: &Self, metric: Metric) -> Result<Tensor<T>> {
        if self.ndim() != 2 || other.ndim() != 2 || self.shape()[1] != other.shape()[1] {
            bail!(
                InvalidShape,
                "distances need two matrices with as many columns, not shapes {:?} and {:?}",
                self.shape(),
                other.shape()
            );
        }
        match metric {
            Metric::Euclidean | Metric::SquaredEuclidean => {
                euclidean(self, other, metric == Metric::Euclidean)
            }
            Metric::Manhattan => {
                absolute_difference::with::<T>(self.insert_axis(1)?, other).sum_in_own_type([2])
            }
            Metric::Cosine => {
                let direction = |x: &Self| x.div(&x.norm_axes(Keep([1]))?);
                let mut cosines = direction(self)?.matmul(&direction(other)?.t())?;
                from_cosine::launch(&mut cosines).map(|()| cosines)
            }
        }
    }
}

//! Binary search.

use crate::kernel::{Input, Ordered, TensorOrScalar};
use crate::{Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;

/// Which end of a run of equal elements [`search_sorted`](TensorRef::search_sorted) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchSide {
    /// The position of the first.
    Left,
    /// The position after the last.
    Right,
}

/// Every invocation takes the same steps, with no branch on the data, so the CPU overlaps several.
#[kernel]
#[allow(clippy::eq_op)]
fn search_sorted<T: Ordered>(x: &T, sorted: &Input<T, 1>, #[constant] is_right: bool) -> i64 {
    let (own, mut first, mut len) = (*x, 0, sorted.len() + 1);
    while len > 1 {
        let (half, other) = (len / 2, sorted[first + len / 2 - 1]);
        // NaN is greatest.
        let is_before = if is_right {
            (other <= own) | (own != own)
        } else {
            (other < own) | (own != own) & (other == other)
        };
        first += half & usize::from(is_before).wrapping_neg();
        len -= half;
    }
    first as i64
}

impl<T: Ordered> TensorRef<T> {
    /// For each of `values`, where it would go in this vector, which is in the order of [`sort`](Self::sort).
    ///
    /// ```
    /// use anyaccel::{Device, SearchSide, ndarray::array};
    ///
    /// let device = Device::auto()?;
    /// let (edges, x) = (device.upload(&array![1, 3, 3, 8])?, device.upload(&array![0, 3, 9])?);
    /// assert_eq!(edges.search_sorted(&x, SearchSide::Left)?.download()?, array![0, 1, 4].into_dyn());
    /// assert_eq!(edges.search_sorted(3, SearchSide::Right)?.item()?, 3);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless this has one axis.
    #[doc(alias = "searchsorted", alias = "digitize")]
    pub fn search_sorted(
        &self,
        values: impl TensorOrScalar<T>,
        side: SearchSide,
    ) -> Result<Tensor<i64>> {
        if self.ndim() != 1 {
            bail!(InvalidShape, "only a vector can be searched, not shape {:?}", self.shape());
        }
        let is_one = values.as_scalar().is_some();
        let launch = search_sorted::with(values, self, side == SearchSide::Right);
        if is_one { launch.over([]) } else { launch }.collect()
    }
}

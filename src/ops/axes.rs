//! The axes that a reduction runs over.

use crate::Axes;
use anyaccel_core::AxisList;

/// Makes a reduction keep its axes, with length 1, as NumPy's `keepdims` does. The result then broadcasts against
/// the input.
///
/// ```
/// use anyaccel::{Device, Keep, ndarray::array};
///
/// let x = Device::auto()?.upload(&array![[1.0, 3.0], [4.0, 2.0]])?;
/// let greatest = x.max_axes(Keep([-1]))?;
/// assert_eq!(greatest.shape(), [2, 1]);
/// assert_eq!(x.sub(&greatest)?.download()?, array![[-2.0, 0.0], [0.0, -2.0]].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[doc(alias = "keepdims")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep<L>(pub L);

/// The axes of a reduction: a list of [`Axes`], which may be inside [`Keep`]. The
/// parameter only tells the implementations apart, and is always inferred.
pub trait ReducedAxes<A> {
    #[doc(hidden)]
    fn listed(self) -> Listed;
}

/// The axes as they were given.
#[doc(hidden)]
pub struct Listed {
    pub axes: AxisList,
    pub are_kept: bool,
}

impl<A, L: Axes<A>> ReducedAxes<A> for L {
    fn listed(self) -> Listed {
        Listed { axes: self.into_list(), are_kept: false }
    }
}

impl<A, L: Axes<A>> ReducedAxes<Keep<A>> for Keep<L> {
    fn listed(self) -> Listed {
        Listed { axes: self.0.into_list(), are_kept: true }
    }
}

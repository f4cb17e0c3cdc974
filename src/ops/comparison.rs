//! Comparisons, and choices between elements.

use super::elementwise;
use crate::kernel::{Ordered, TensorOrScalar};
use crate::{Element, Result, Tensor, TensorRef, kernel};
use anyaccel_kernels::reducers::extreme;

elementwise! {
    impl[T: Element] T, x;
    /// Where the elements equal another tensor's, broadcast as in NumPy, or one value.
    equal, equal_into [other] -> bool = *x == *other;
    /// `!=`, as for [`equal`](Self::equal).
    not_equal, not_equal_into [other] -> bool = *x != *other;
}

elementwise! {
    impl[T: Ordered] T, x;
    /// `<`, as for [`equal`](Self::equal).
    less, less_into [other] -> bool = *x < *other;
    /// `<=`, as for [`equal`](Self::equal).
    less_equal, less_equal_into [other] -> bool = *x <= *other;
    /// `>`, as for [`equal`](Self::equal).
    greater, greater_into [other] -> bool = *x > *other;
    /// `>=`, as for [`equal`](Self::equal).
    greater_equal, greater_equal_into [other] -> bool = *x >= *other;
    /// The lesser of each pair, or NaN if either is.
    minimum, minimum_into [other] -> T = extreme::merge::<T, false>(*x, *other);
    /// The greater of each pair, or NaN if either is.
    maximum, maximum_into [other] -> T = extreme::merge::<T, true>(*x, *other);
    /// The [`maximum`](Self::maximum) with `low`, and then the [`minimum`](Self::minimum) with `high`.
    #[doc(alias = "clip")]
    clamp, clamp_into [low, high] -> T = extreme::merge::<T, false>(extreme::merge::<T, true>(*x, *low), *high);
}

#[kernel]
fn select<T: Element>(mask: &bool, chosen: &T, otherwise: &T) -> T {
    let (chosen, otherwise) = (*chosen, *otherwise);
    if *mask { chosen } else { otherwise }
}

impl TensorRef<bool> {
    /// `chosen` where the mask holds and `otherwise` elsewhere, as NumPy's `where`.
    #[doc(alias = "where")]
    pub fn select<T: Element>(
        &self,
        chosen: impl TensorOrScalar<T>,
        otherwise: impl TensorOrScalar<T>,
    ) -> Result<Tensor<T>> {
        select::launch(self, chosen, otherwise)
    }

    /// [`select`](Self::select) into an output, to whose shape the inputs are broadcast.
    pub fn select_into<T: Element>(
        &self,
        chosen: impl TensorOrScalar<T>,
        otherwise: impl TensorOrScalar<T>,
        output: &mut TensorRef<T>,
    ) -> Result<()> {
        select::with(self, chosen, otherwise).collect_into(output)
    }
}

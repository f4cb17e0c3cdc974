//! Axes as users name them: counted from the start, or from the end if negative.

use crate::{Dims, MAX_RANK, Result, bail};
use smallvec::SmallVec;

mod sealed {
    pub trait Sealed {}
}

/// The number of an axis: a `usize`, an `isize` or an `i32`. A negative one counts from the end, so `-1` is the
/// last axis.
#[diagnostic::on_unimplemented(
    message = "an axis is a `usize`, an `isize` or an `i32`, not `{Self}`"
)]
pub trait AxisIndex: Copy + sealed::Sealed {
    #[doc(hidden)]
    fn signed(self) -> isize;
}

macro_rules! axis_indices {
    ($($type:ty)*) => {$(
        impl sealed::Sealed for $type {}

        impl AxisIndex for $type {
            #[inline]
            fn signed(self) -> isize {
                // A number that does not fit is out of range either way, and must not wrap to a negative one.
                isize::try_from(self).unwrap_or(isize::MAX)
            }
        }
    )*};
}
axis_indices!(usize isize i32);

/// Axes as they were given, before they meet a shape.
pub type AxisList = SmallVec<[isize; MAX_RANK]>;

/// A list of [axes](AxisIndex): an array, a slice, a `Vec`, a range or an iterator. The parameter only tells the
/// implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of axes, such as `[0, -1]` or `0..2`"
)]
pub trait Axes<A> {
    #[doc(hidden)]
    fn into_list(self) -> AxisList;
}

/// One more than the most axes is enough to refuse a list, however long it is.
fn list(axes: impl Iterator<Item: AxisIndex>) -> AxisList {
    axes.take(MAX_RANK + 1).map(AxisIndex::signed).collect()
}

impl<L: AsRef<[usize]>> Axes<usize> for L {
    fn into_list(self) -> AxisList {
        list(self.as_ref().iter().copied())
    }
}

impl<I: Iterator<Item: AxisIndex>> Axes<()> for I {
    fn into_list(self) -> AxisList {
        list(self)
    }
}

/// Array lengths are spelled out, so that `[]` has only one implementation and needs no annotation.
macro_rules! signed_lists {
    ($type:ty) => {
        signed_lists!($type: 1 2 3 4 5 6 7 8);
    };
    ($type:ty: $($len:literal)*) => {
        signed_lists!($type => &[$type], Vec<$type>, &Vec<$type> $(, [$type; $len], &[$type; $len])*);
    };
    ($type:ty => $($list:ty),*) => {$(
        impl Axes<$type> for $list {
            fn into_list(self) -> AxisList {
                list(self.iter().copied())
            }
        }
    )*};
}
signed_lists!(isize);
signed_lists!(i32);

/// The axis of `shape` that a user has named, counted from the start.
pub fn resolve_axis(shape: &[usize], given: isize) -> Result<usize> {
    let axis = usize::try_from(given).unwrap_or(shape.len().wrapping_add_signed(given));
    if axis >= shape.len() {
        bail!(InvalidShape, "shape {shape:?} has no axis {given}");
    }
    Ok(axis)
}

/// [`resolve_axis`] for a list, which may name each axis only once.
pub fn resolve_axes(shape: &[usize], listed: &[isize]) -> Result<Dims<usize>> {
    let mut axes = Dims::new();
    for &given in listed {
        let axis = resolve_axis(shape, given)?;
        if axes.contains(&axis) {
            bail!(InvalidShape, "{listed:?} names axis {axis} of shape {shape:?} twice");
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// One of so many parts of an axis. Where the length does not divide, the first are longer by one.
#[inline]
pub fn even_range(len: usize, parts: usize, part: usize) -> std::ops::Range<usize> {
    let start = |part: usize| part * (len / parts) + part.min(len % parts);
    start(part)..start(part + 1)
}

//! Views that add, drop, move or combine axes.

use super::{RawView, TensorRef, TensorView, TensorViewMut};
use crate::{AxisIndex, Element, Result};
use anyaccel_core::{Dims, Layout, Region, bail, broadcast_shapes, error, resolve_axis};

fn from_axes(axes: impl Iterator<Item = (usize, isize)>) -> Result<Layout> {
    let (shape, strides): (Vec<_>, Vec<_>) = axes.unzip();
    Ok(Layout { shape: Dims::checked(&shape)?, strides: Dims::checked(&strides)? })
}

fn insert_axis(region: &Region, given: isize) -> Result<Region> {
    let (layout, rank) = (region.layout(), region.shape().len());
    let axis = usize::try_from(given).unwrap_or((rank + 1).wrapping_add_signed(given));
    if axis > rank {
        bail!(InvalidShape, "shape {:?} has no place for a new axis {given}", region.shape());
    }
    Ok(region.with_layout(from_axes(
        layout.axes().take(axis).chain([(1, 1)]).chain(layout.axes().skip(axis)),
    )?))
}

fn without_axis(region: &Region, axis: usize) -> Region {
    region.with_layout(region.layout().select((0..region.shape().len()).filter(|&own| own != axis)))
}

fn remove_axis(region: &Region, axis: isize) -> Result<Region> {
    let axis = resolve_axis(region.shape(), axis)?;
    if region.shape()[axis] != 1 {
        bail!(
            InvalidShape,
            "axis {axis} of shape {:?} cannot be removed, since its length is not 1",
            region.shape()
        );
    }
    Ok(without_axis(region, axis))
}

fn move_axis(region: &Region, from: isize, to: isize) -> Result<Region> {
    let (from, to) = (resolve_axis(region.shape(), from)?, resolve_axis(region.shape(), to)?);
    let others = || (0..region.shape().len()).filter(|&axis| axis != from);
    Ok(region.with_layout(
        region.layout().select(others().take(to).chain([from]).chain(others().skip(to))),
    ))
}

fn flip(region: &Region, axis: isize) -> Result<Region> {
    region.slice_axis(resolve_axis(region.shape(), axis)?, 0, None, -1)
}

fn diagonal(region: &Region, offset: isize) -> Result<Region> {
    let (&[ref batch @ .., rows, columns], &[.., down, across]) =
        (region.shape(), region.strides())
    else {
        bail!(InvalidShape, "a diagonal needs two axes or more, not shape {:?}", region.shape())
    };
    let [row, column] =
        [offset.min(0).unsigned_abs().min(rows), offset.max(0).unsigned_abs().min(columns)];
    let len = (rows - row).min(columns - column);
    let corner = region.narrow(batch.len(), row..rows).narrow(batch.len() + 1, column..columns);
    let mut layout = region.layout().select(0..batch.len());
    layout.push(len, down.wrapping_add(across));
    Ok(corner.with_layout(layout))
}

fn sliding_windows(region: &Region, len: usize, step: usize, axis: isize) -> Result<Region> {
    let (shape, axis) = (region.shape(), resolve_axis(region.shape(), axis)?);
    if step == 0 {
        bail!(InvalidArgument, "the step between windows is at least 1, not 0");
    }
    let Some(room) = shape[axis].checked_sub(len) else {
        bail!(InvalidShape, "a window of {len} does not fit axis {axis} of shape {shape:?}")
    };
    let (stride, mut layout) = (region.strides()[axis], *region.layout());
    (layout.shape[axis], layout.strides[axis]) =
        (room / step + 1, stride.wrapping_mul(step.min(room) as isize));
    let layout = from_axes(layout.axes().chain([(len, stride)]))?;
    // This refuses more elements than can be counted.
    Layout::contiguous(&layout.shape).map(|_| region.with_layout(layout))
}

/// Gives tensors each method, and views one that keeps their own lifetime, so that they chain.
macro_rules! views {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty => $passed:expr),*);)*) => {
        impl<T: Element> TensorRef<T> {$(
            $(#[$doc])*
            pub fn $name(&self, $($argument: $type),*) -> Result<TensorView<'_, T>> {
                self.view().$name($($argument),*)
            }
        )*}

        impl<T: Element> TensorView<'_, T> {$(
            #[doc = concat!("See [`TensorRef::", stringify!($name), "`].")]
            pub fn $name(self, $($argument: $type),*) -> Result<Self> {
                Ok(Self { raw: RawView { region: $name(&self.raw.region, $($passed),*)?, ..self.raw }, ..self })
            }
        )*}
    };
}

views! {
    /// A view with a new axis of length 1, whose number counts among the result's.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[1i64, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(x.insert_axis(-1)?.move_axis(0, 2)?.shape(), [3, 1, 2]);
    /// assert_eq!(x.flip(1)?.diagonal(0)?.download()?, array![3, 5].into_dyn());
    /// assert_eq!(x.sliding_windows(2, 1, 1)?.sum_axes([-1])?.download()?, array![[3, 5], [9, 11]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// This and the views that follow give [`InvalidShape`](crate::ErrorKind::InvalidShape) for an axis that does not fit.
    #[doc(alias = "expand_dims", alias = "unsqueeze", alias = "newaxis")]
    insert_axis(axis: impl AxisIndex => axis.signed());
    /// A view without an axis of length 1.
    #[doc(alias = "squeeze")]
    remove_axis(axis: impl AxisIndex => axis.signed());
    /// A view with one axis in another place, and the rest in their order.
    #[doc(alias = "moveaxis")]
    move_axis(from: impl AxisIndex => from.signed(), to: impl AxisIndex => to.signed());
    /// A view with an axis reversed.
    flip(axis: impl AxisIndex => axis.signed());
    /// A view of a diagonal of each matrix of the last two axes. The main one is 0, and those above it are positive.
    diagonal(offset: isize => offset);
    /// A view of every `step`th run of `len` neighbours along an axis. That axis counts the runs, and a new last one goes
    /// through each.
    #[doc(alias = "sliding_window_view", alias = "unfold")]
    sliding_windows(len: usize => len, step: usize => step, axis: impl AxisIndex => axis.signed());
}

impl<T: Element> TensorRef<T> {
    /// [`diagonal`](Self::diagonal), to write.
    pub fn diagonal_mut(&mut self, offset: isize) -> Result<TensorViewMut<'_, T>> {
        self.view_mut().rearranged(|view| view.diagonal(offset))
    }

    /// A view of each position of an axis, without that axis.
    #[doc(alias = "unbind")]
    pub fn unstack(
        &self,
        axis: impl AxisIndex,
    ) -> Result<impl ExactSizeIterator<Item = TensorView<'_, T>>> {
        let (view, axis) = (self.view(), resolve_axis(self.shape(), axis.signed())?);
        Ok((0..self.shape()[axis]).map(move |position| {
            let region = without_axis(&view.raw.region.narrow(axis, position..position + 1), axis);
            TensorView { raw: RawView { region, ..view.raw }, ..view }
        }))
    }
}

/// Views of tensors, all broadcast to one shape.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such shape.
#[doc(alias = "broadcast_arrays")]
pub fn broadcast_together<'a, T: Element>(
    tensors: &[&'a TensorRef<T>],
) -> Result<Vec<TensorView<'a, T>>> {
    let shape = tensors.iter().try_fold(Dims::new(), |shape, x| {
        broadcast_shapes(&shape, x.shape()).ok_or_else(|| {
            error!(InvalidShape, "cannot broadcast shapes {shape:?} and {:?} together", x.shape())
        })
    })?;
    tensors.iter().map(|x| x.broadcast(&*shape)).collect()
}

/// The order of a [`meshgrid`]'s axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// That of the vectors, which NumPy calls `ij`.
    Matrix,
    /// The first two are swapped, so that x runs across and y down. NumPy calls it `xy`.
    Cartesian,
}

/// Views of vectors, each repeated along the others' axes, which together give every point of a grid.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless each has one axis, and there are at most 8.
pub fn meshgrid<'a, T: Element>(
    vectors: &[&'a TensorRef<T>],
    indexing: Indexing,
) -> Result<Vec<TensorView<'a, T>>> {
    if let Some(other) = vectors.iter().find(|vector| vector.ndim() != 1) {
        bail!(InvalidShape, "a grid is made of vectors, not shape {:?}", other.shape());
    }
    let swaps = indexing == Indexing::Cartesian && vectors.len() > 1;
    let axis_of = |position: usize| if swaps && position < 2 { 1 - position } else { position };
    let shape = Dims::checked(
        &(0..vectors.len()).map(|axis| vectors[axis_of(axis)].len()).collect::<Vec<_>>(),
    )?;
    let spread = |(position, vector): (usize, &&'a TensorRef<T>)| {
        let own: Dims<usize> = (0..shape.len())
            .map(|axis| if axis == axis_of(position) { vector.len() } else { 1 })
            .collect();
        vector.reshape(&*own)?.broadcast(&*shape)
    };
    vectors.iter().enumerate().map(spread).collect()
}

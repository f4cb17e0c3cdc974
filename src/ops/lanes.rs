//! The shapes under which operations along an axis see a tensor. A *lane* is the elements that differ only in that axis.

use super::axes::Listed;
use crate::{Element, Result, Tensor, TensorCow, TensorRef};
use anyaccel_core::{Dims, resolve_axes};

/// The lengths of all that lies before an axis, of the axis, and of all that lies after it.
pub(super) fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// A shape with another length for one axis.
pub(super) fn with_len(shape: &[usize], axis: usize, len: usize) -> Dims<usize> {
    shape.iter().enumerate().map(|(own, &old)| if own == axis { len } else { old }).collect()
}

/// Lets `work` change a tensor under another shape, through a copy if strides cannot express that, or if it must be
/// packed and is not.
pub(crate) fn change_reshaped<T: Element>(
    tensor: &mut TensorRef<T>,
    shape: &[usize],
    must_be_packed: bool,
    work: impl FnOnce(&mut TensorRef<T>) -> Result<()>,
) -> Result<()> {
    let mut copy = None;
    let is_direct = tensor.is_packed() || !must_be_packed && tensor.reshape(shape).is_ok();
    let own = if is_direct { &mut *tensor } else { copy.insert(tensor.try_clone()?) };
    work(&mut *own.view_mut().into_shape(shape)?)?;
    copy.map_or(Ok(()), |copy| tensor.assign(&copy))
}

/// A matrix whose packed rows are the elements that differ only in `axes`.
pub(super) fn as_rows<'a, T: Element>(
    x: &'a TensorRef<T>,
    axes: &[usize],
) -> Result<TensorCow<'a, T>> {
    let others = (0..x.ndim()).filter(|axis| !axes.contains(axis));
    let count = |axes: &mut dyn Iterator<Item = usize>| axes.map(|axis| x.shape()[axis]).product();
    let shape: [usize; 2] = [count(&mut others.clone()), count(&mut axes.iter().copied())];
    x.permute(others.chain(axes.iter().copied()))?.into_packed(&shape)
}

/// Undoes [`as_rows`] for one axis of `shape`, whose length may have changed.
pub(super) fn from_rows<T: Element>(
    rows: Tensor<T>,
    shape: &[usize],
    axis: usize,
) -> Result<Tensor<T>> {
    let ([outer, _, inner], len) = (around(shape, axis), rows.shape()[1]);
    let rows =
        if inner == 1 { rows } else { rows.reshape([outer, inner, len])?.mt().try_clone()? };
    rows.into_shape(&*with_len(shape, axis, len))
}

/// A reduction's axes, which have met a shape.
pub(super) struct Reduced {
    pub axes: Dims<usize>,
    /// The result's shape.
    pub shape: Dims<usize>,
    /// How many values each result has.
    pub count: usize,
}

impl Reduced {
    /// `None` stands for every axis.
    pub(super) fn new(name: &str, shape: &[usize], listed: Option<&Listed>) -> Result<Self> {
        let axes = match listed {
            None => (0..shape.len()).collect(),
            Some(Listed { axes, .. }) => resolve_axes(shape, axes).map_err(|error| {
                error.context(format_args!(
                    "the {name} needs distinct axes that exist, not {axes:?}"
                ))
            })?,
        };
        let count = axes.iter().map(|&axis| shape[axis]).product();
        Ok(Self {
            shape: result_shape(shape, &axes, listed.is_some_and(|own| own.are_kept)),
            axes,
            count,
        })
    }
}

pub(super) fn result_shape(shape: &[usize], axes: &[usize], are_kept: bool) -> Dims<usize> {
    let len =
        |axis: usize| if axes.contains(&axis) { are_kept.then_some(1) } else { Some(shape[axis]) };
    (0..shape.len()).filter_map(len).collect()
}

//! Joins tensors.

use crate::device::View;
use crate::{AxisIndex, Element, Result, Tensor, TensorRef};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Dims, bail, resolve_axis};

/// Joins tensors of one shape along a new axis, whose number counts among the result's.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are none, or their shapes differ.
pub fn stack<T: Element>(parts: &[&TensorRef<T>], axis: impl AxisIndex) -> Result<Tensor<T>> {
    let Some(first) = parts.first() else { bail!(InvalidShape, "there are no tensors to stack") };
    if let Some(other) = parts.iter().find(|part| part.shape() != first.shape()) {
        bail!(InvalidShape, "cannot stack shapes {:?} and {:?}", first.shape(), other.shape());
    }
    let views = parts.iter().map(|part| part.insert_axis(axis)).collect::<Result<Vec<_>>>()?;
    concatenate(&views.iter().map(|view| &**view).collect::<Vec<_>>(), axis)
}

/// Joins tensors along an axis.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are none, or their other axes differ.
#[doc(alias = "concat")]
pub fn concatenate<T: Element>(parts: &[&TensorRef<T>], axis: impl AxisIndex) -> Result<Tensor<T>> {
    let views: Vec<_> = parts.iter().map(|part| part.untyped()).collect();
    let (shape, axis) = joined_shape(&views, axis.signed())?;
    // SAFETY: the output is new, and has the joined shape.
    views[0].device().filled(&shape, |output| unsafe { join(&views, axis, output.untyped()) })
}

/// [`concatenate`] into an output of exactly the result's shape.
pub fn concatenate_into<T: Element>(
    parts: &[&TensorRef<T>],
    axis: impl AxisIndex,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let views: Vec<_> = parts.iter().map(|part| part.untyped()).collect();
    let (shape, axis) = joined_shape(&views, axis.signed())?;
    check_output(&output.untyped().outline(), &shape)?;
    // SAFETY: the borrow gives the right to write the output, whose shape has been checked.
    unsafe { join(&views, axis, output.untyped()) }
}

/// The result's shape, and the axis counted from the start.
fn joined_shape(parts: &[View<'_>], axis: isize) -> Result<(Dims<usize>, usize)> {
    let Some(first) = parts.first() else {
        bail!(InvalidShape, "there are no tensors to concatenate")
    };
    let mut shape = first.region.layout().shape;
    let axis = resolve_axis(&shape, axis)?;
    for part in &parts[1..] {
        let own = part.region.shape();
        first.device().check_same(part.device())?;
        if own.len() != shape.len()
            || (0..own.len()).any(|other| other != axis && own[other] != shape[other])
        {
            bail!(
                InvalidShape,
                "cannot concatenate shapes {:?} and {own:?} along axis {axis}",
                first.region.shape()
            );
        }
        shape[axis] = shape[axis].saturating_add(own[axis]);
    }
    Ok((shape, axis))
}

/// # Safety
///
/// The caller has the right to write the output, which has the joined shape.
unsafe fn join(parts: &[View<'_>], axis: usize, output: View<'_>) -> Result<()> {
    let mut start = 0;
    for part in parts {
        let end = start + part.region.shape()[axis];
        // SAFETY: the caller vouches for the output, and holding the views keeps writers away.
        unsafe { output.with(output.region.narrow(axis, start..end)).assign(part)? };
        start = end;
    }
    Ok(())
}

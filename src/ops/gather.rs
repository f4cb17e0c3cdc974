//! New tensors from other tensors' elements.

use super::{around, change_reshaped};
use crate::device::View;
use crate::kernel::{Input, Integral};
use crate::{AxisIndex, Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Dims, bail, resolve_axis};

/// A negative index counts from the end. One that is still negative becomes huge, and so faults.
#[kernel(helper)]
pub(super) fn resolve<I: Integral>(index: I, len: usize) -> usize {
    let index = index.cast::<i64>();
    (if index < 0 { index + len as i64 } else { index }) as usize
}

#[kernel]
fn take<T: Element, I: Integral>(
    #[index] [outer, _, inner]: [usize; 3],
    x: &Input<T, 3>,
    index: &I,
) -> T {
    x[[outer, resolve(*index, x.shape()[1]), inner]]
}

/// [`take`] with nothing after the axis, which would make each of the CPU's rows one element.
#[kernel]
fn take_last<T: Element, I: Integral>(
    #[index] [outer, _]: [usize; 2],
    x: &Input<T, 2>,
    index: &I,
) -> T {
    x[[outer, resolve(*index, x.shape()[1])]]
}

fn taken_shape(shape: &[usize], indices: &[usize], axis: usize) -> Result<Dims<usize>> {
    Dims::checked(&[&shape[..axis], indices, &shape[axis + 1..]].concat())
}

impl<T: Element> TensorRef<T> {
    /// The positions of an axis that `indices` lists, as NumPy's `take`: that axis is replaced by the
    /// axes of `indices`, and a negative index counts from the end.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis. An index out of
    /// bounds is a [`KernelFault`](crate::ErrorKind::KernelFault).
    pub fn take<I: Integral>(
        &self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
    ) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let shape = taken_shape(self.shape(), indices.shape(), axis)?;
        self.device().filled(&shape, |output| self.take_into(indices, axis, output))
    }

    /// [`take`](Self::take) into an output of exactly the result's shape.
    pub fn take_into<I: Integral>(
        &self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
        output: &mut Self,
    ) -> Result<()> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        check_output(
            &output.untyped().operand(),
            &taken_shape(self.shape(), indices.shape(), axis)?,
        )?;
        let ([outer, len, inner], count) = (around(self.shape(), axis), indices.len());
        let x = self.to_shape([outer, len, inner])?;
        let indices = indices.to_shape([count, 1])?;
        if inner == 1 {
            let (x, indices) = (x.reshape([outer, len])?, indices.t());
            change_reshaped(output, &[outer, count], |output| {
                take_last::with(&x, indices).collect_into(output)
            })
        } else {
            change_reshaped(output, &[outer, count, inner], |output| {
                take::with(&x, &indices).collect_into(output)
            })
        }
    }
}

/// Joins tensors along an axis.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are none, or their other axes differ.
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
    check_output(&output.untyped().operand(), &shape)?;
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

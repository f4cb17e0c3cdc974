//! New tensors from other tensors' elements, by index.

use super::lanes::{around, change_reshaped, with_len};
use super::slices::{PIECE, Unwritten, width};
use crate::kernel::{Input, Integral};
use crate::{AxisIndex, Element, Error, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Dims, broadcast_shapes, error, resolve_axis};
use std::mem::MaybeUninit;

/// A negative index counts from the end. One that is still negative becomes huge, and so faults.
#[kernel(helper)]
#[inline(always)]
pub(super) fn resolve<I: Integral>(index: I, len: usize) -> usize {
    let index = index.cast::<i64>();
    (index as usize).wrapping_add(len & (index >> 63) as usize)
}

/// What the CPU's own loops give for a kernel's fault.
pub(super) fn out_of_bounds(operation: &str, index: i64, len: usize) -> Error {
    error!(
        KernelFault,
        "in `{operation}`, the index {index} is out of bounds for a length of {len}"
    )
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

/// [`take`] from a tensor that is broadcast, whose lanes are therefore given too.
#[kernel]
fn take_from_lanes<T: Element, I: Integral>(
    x: &Input<T, 3>,
    outer: &i64,
    index: &I,
    inner: &i64,
) -> T {
    x[[*outer as usize, resolve(*index, x.shape()[1]), *inner as usize]]
}

/// Each has three axes, and the indices are broadcast to the output.
fn take_middle<T: Element, I: Integral>(
    x: &TensorRef<T>,
    indices: &TensorRef<I>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    match *output.shape() {
        [outer, count, 1] => {
            take_last::with(&x.reshape(&x.shape()[..2])?, indices.reshape(&indices.shape()[..2])?)
                .collect_into(&mut *output.view_mut().into_shape([outer, count])?)
        }
        _ => take::with(x, indices).collect_into(output),
    }
}

/// All are packed. The indices serve every lane, unless there is one for each of the output's rows.
fn take_on_the_cpu<T: Element, I: Integral>(
    x: &TensorRef<T>,
    indices: &TensorRef<I>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let ([_, len, inner], count) = (around(x.shape(), 1), output.shape()[1]);
    x.device().run_loop(
        "take",
        (x, indices, Unwritten(output)),
        move |workers, (x, indices, output)| {
            let rows = PIECE.div_ceil(inner);
            let lane_step = if indices.len() > count { count } else { 0 };
            workers.try_share(
                width(workers, output.len(), 4),
                output.chunks_mut(rows * inner).enumerate(),
                |(piece, mut output)| {
                    let (mut outer, mut first) = (piece * rows / count, piece * rows % count);
                    while let Some(own) = output
                        .split_off_mut(..output.len().min((count - first) * inner))
                        .filter(|own| !own.is_empty())
                    {
                        let lane = &x[outer * len * inner..][..len * inner];
                        if let Err(index) =
                            take_from_lane(lane, &indices[outer * lane_step + first..], inner, own)
                        {
                            return Err(out_of_bounds("take", index.cast(), len));
                        }
                        (outer, first) = (outer + 1, 0);
                    }
                    Ok(())
                },
            )
        },
    )
}

/// Stops at an index that is out of bounds.
#[inline(always)]
fn take_from_lane<T: Element, I: Integral>(
    lane: &[T],
    indices: &[I],
    inner: usize,
    output: &mut [MaybeUninit<T>],
) -> std::result::Result<(), I> {
    if inner == 1 {
        for (own, &index) in output.iter_mut().zip(indices) {
            own.write(*lane.get(resolve(index, lane.len())).ok_or(index)?);
        }
        return Ok(());
    }
    let len = lane.len() / inner;
    for (row, &index) in output.chunks_exact_mut(inner).zip(indices) {
        let position = Some(resolve(index, len)).filter(|&own| own < len).ok_or(index)?;
        row.iter_mut().zip(&lane[position * inner..]).for_each(|(own, &x)| _ = own.write(x));
    }
    Ok(())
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
    #[doc(alias = "index_select")]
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
            &output.untyped().outline(),
            &taken_shape(self.shape(), indices.shape(), axis)?,
        )?;
        let ([outer, len, inner], count) = (around(self.shape(), axis), indices.len());
        let x = self.to_shape([outer, len, inner])?;
        change_reshaped(output, &[outer, count, inner], false, |output| {
            // Packing repays itself only if much of the input is taken.
            let is_worth_packing = x.is_packed() || 2 * output.len() >= x.len();
            if self.device().is_cpu()
                && is_worth_packing
                && output.is_packed()
                && !output.is_empty()
            {
                let (x, indices) =
                    (x.view().into_packed(x.shape())?, indices.view().into_packed(&[count])?);
                return take_on_the_cpu(&x, &indices, output);
            }
            let indices = indices.to_shape([1, count, 1])?;
            match (x.view().in_vectors(), output.view_mut().into_vectors()) {
                (Some(x), Some(mut output)) => take_middle(&x, &indices, &mut output),
                _ => take_middle(&x, &indices, output),
            }
        })
    }

    /// For each lane along an axis, the positions that the same lane of `indices` lists, as those from
    /// [`argsort`](Self::argsort) do. Both have as many axes, and the others are broadcast together.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the shapes do not fit. An index out of bounds is a
    /// [`KernelFault`](crate::ErrorKind::KernelFault).
    #[doc(alias = "take_along_axis", alias = "gather")]
    pub fn take_along<I: Integral>(
        &self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
    ) -> Result<Tensor<T>> {
        let (device, own) = (self.device(), self.shape());
        let (axis, mismatch) = (resolve_axis(own, axis.signed())?, || {
            error!(InvalidShape, "indices of shape {:?} do not fit shape {own:?}", indices.shape())
        });
        let lanes = with_len(own, axis, 1);
        let shape = broadcast_shapes(&lanes, indices.shape())
            .filter(|_| indices.ndim() == own.len())
            .ok_or_else(mismatch)?;
        let x = self.to_shape(around(own, axis))?;
        if with_len(&shape, axis, 1) == lanes
            && let Ok(indices) = indices.broadcast(&*shape)?.reshape(around(&shape, axis))
        {
            let has_rows = device.is_cpu()
                && x.shape()[2] == 1
                && x.is_packed()
                && indices.is_packed()
                && !indices.is_empty();
            let take = if has_rows { take_on_the_cpu } else { take_middle };
            return device
                .filled(indices.shape(), |output| take(&x, &indices, output))?
                .into_shape(&*shape);
        }
        let [outer, inner] = [0..axis, axis + 1..own.len()].map(|axes| {
            let shape: Dims<usize> = (0..own.len())
                .map(|axis| if axes.contains(&axis) { own[axis] } else { 1 })
                .collect();
            device.arange::<i64>(shape.iter().product())?.into_shape(&*shape)
        });
        take_from_lanes::launch(&x, &outer?, indices, &inner?)
    }
}

//! Writes at indices. As for [`index_add`](super::index_add), a GPU sorts the indices so that every run gives one result.

use super::gather::{out_of_bounds, resolve};
use super::index_add::{checked_key, destinations};
use super::lanes::{around, change_reshaped, with_len};
use super::slices::{rows_per_piece, width};
use super::sort::sorted_keys;
use crate::kernel::{Input, Integral, Output, TensorOrScalar};
use crate::{AxisIndex, Element, Precision, Result, TensorRef, kernel};
use anyaccel_core::{bail, resolve_axis};

const SHORT_LANE: usize = 16;

/// Its name is the one that a fault gives.
#[kernel]
fn put_along<I: Integral>(index: &I, destinations: &Input<u32, 1>) -> u32 {
    checked_key(*index, destinations)
}

/// The last of each run of equal keys is the one that is written. The axis comes last here.
#[kernel]
fn put_last<T: Element>(
    #[index] [outer, inner, i]: [usize; 3],
    keys: &Input<u32, 3>,
    origin: &u32,
    source: &Input<T, 3>,
    target: &Output<T, 3>,
) {
    let key = keys[[outer, inner, i]];
    if i + 1 == keys.shape()[2] || keys[[outer, inner, i + 1]] != key {
        target.set([outer, inner, key as usize], source[[outer, inner, *origin as usize]]);
    }
}

/// It has the name that a fault should give, too.
mod unordered {
    use super::*;

    #[kernel]
    pub fn put_along<T: Element, I: Integral>(
        #[index] [outer, _, inner]: [usize; 3],
        index: &I,
        value: &T,
        target: &Output<T, 3>,
    ) {
        target.set([outer, resolve(*index, target.shape()[1]), inner], *value);
    }
}

/// One thread goes through a short lane in order.
mod in_order {
    use super::*;

    #[kernel]
    pub fn put_along<T: Element, I: Integral>(
        #[index] [outer, inner]: [usize; 2],
        indices: &Input<I, 3>,
        values: &Input<T, 3>,
        target: &Output<T, 3>,
    ) {
        const TOGETHER: usize = 8;
        let count = indices.shape()[1];
        for first in (0..count).step_by(TOGETHER) {
            // The loads are in flight together. Places past the end repeat the last write.
            let mut loaded = [(I::ZERO, T::ZEROED); TOGETHER];
            for i in 0..TOGETHER {
                let at = [outer, (first + i).min(count - 1), inner];
                loaded[i] = (indices[at], values[at]);
            }
            for i in 0..TOGETHER {
                target.set([outer, resolve(loaded[i].0, target.shape()[1]), inner], loaded[i].1);
            }
        }
    }
}

fn put_on_the_cpu<T: Element, I: Integral>(
    indices: &TensorRef<I>,
    values: &TensorRef<T>,
    target: &mut TensorRef<T>,
) -> Result<()> {
    let ([_, len, inner], count) = (around(target.shape(), 1), indices.shape()[1]);
    values.device().run_loop(
        "put_along",
        (indices, values, target),
        move |workers, (indices, values, target)| {
            let together = rows_per_piece(count * inner);
            let given = indices
                .chunks(together * count * inner)
                .zip(values.chunks(together * count * inner));
            workers.try_share(
                width(workers, values.len(), 4),
                given.zip(target.chunks_mut(together * len * inner)),
                |((indices, values), target)| {
                    let given =
                        indices.chunks_exact(count * inner).zip(values.chunks_exact(count * inner));
                    for ((indices, values), target) in
                        given.zip(target.chunks_exact_mut(len * inner))
                    {
                        let mut lane = 0;
                        for (&index, &value) in indices.iter().zip(values) {
                            match resolve(index, len) {
                                position if position < len => {
                                    target[position * inner + lane] = value
                                }
                                _ => {
                                    return Err(out_of_bounds("put_along", index.cast(), len));
                                }
                            }
                            lane = if lane + 1 == inner { 0 } else { lane + 1 };
                        }
                    }
                    Ok(())
                },
            )
        },
    )
}

fn put_by_sorting<T: Element, I: Integral>(
    indices: &TensorRef<I>,
    values: &TensorRef<T>,
    target: &mut TensorRef<T>,
) -> Result<()> {
    let ([outer, count, inner], len) = (around(indices.shape(), 1), target.shape()[1]);
    let unread = values.device().uninitialised(&[1])?;
    let keys = put_along::launch(indices.mt(), &destinations(&unread, len)?)?;
    let [keys, origins] = sorted_keys(keys.into_shape([outer * inner, count])?, len as u32 - 1)?;
    let lanes = [outer, inner, count];
    put_last::launch(
        &keys.reshape(lanes)?,
        origins.reshape(lanes)?,
        &values.mt(),
        &mut target.view_mut().into_mt(),
    )
}

impl<T: Element> TensorRef<T> {
    /// Writes `values` where [`take_along`](Self::take_along) would read with these indices. `values` is one value, or is
    /// broadcast to the indices' shape. Of values with the same index the last is kept, except that under `fast` precision
    /// a GPU keeps any one.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let device = Device::auto()?;
    /// let mut one_hot = device.zeros([2, 3])?;
    /// one_hot.put_along(&device.upload(&array![[2], [0]])?, 1, 1.0)?;
    /// assert_eq!(one_hot.download()?, array![[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the indices' other axes broadcast to this tensor's. An index
    /// out of bounds is a [`KernelFault`](crate::ErrorKind::KernelFault).
    #[doc(alias = "put_along_axis", alias = "scatter")]
    pub fn put_along<I: Integral>(
        &mut self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
        values: impl TensorOrScalar<T>,
    ) -> Result<()> {
        let (device, axis) = (indices.device(), resolve_axis(self.shape(), axis.signed())?);
        if indices.ndim() != self.ndim() {
            bail!(
                InvalidShape,
                "indices of shape {:?} do not fit shape {:?}",
                indices.shape(),
                self.shape()
            );
        }
        let (shape, [outer, len, inner]) =
            (with_len(self.shape(), axis, indices.shape()[axis]), around(self.shape(), axis));
        let values = values.to_tensor(device)?;
        let (indices, values, lanes) =
            (indices.broadcast(&*shape)?, values.broadcast(&*shape)?, [outer, shape[axis], inner]);
        [device, values.device()]
            .into_iter()
            .try_for_each(|device| self.device().check_same(device))?;
        if indices.is_empty() {
            return Ok(());
        }
        if len == 0 {
            bail!(
                InvalidShape,
                "axis {axis} of shape {:?} has no position to write to",
                self.shape()
            );
        }
        change_reshaped(self, &[outer, len, inner], device.is_cpu(), |target| {
            if device.is_cpu() {
                return put_on_the_cpu(
                    &indices.into_packed(&lanes)?,
                    &values.into_packed(&lanes)?,
                    target,
                );
            }
            let (indices, values) = (indices.into_reshaped(&lanes)?, values.into_reshaped(&lanes)?);
            // Where a lane has only one value, the order makes no difference.
            match shape[axis] == 1
                || values.strides()[1] == 0
                || device.precision() == Precision::Fast
            {
                true => unordered::put_along::launch(&indices, &values, target),
                false if shape[axis] <= SHORT_LANE => {
                    in_order::put_along::with(&indices, &values, target).over([outer, inner]).run()
                }
                false => put_by_sorting(&indices, &values, target),
            }
        })
    }
}

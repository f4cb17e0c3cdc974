//! The greatest few of each row. Cut into groups, a row has its top k in the k groups with the greatest maxima. So one
//! pass over it leaves two far shorter searches: among the maxima, and within those groups.

use super::radix::tile_len;
use super::{ordered_rows, rows_to_sort, sorted_rows};
use crate::kernel::{Input, Ordered};
use crate::ops::lanes::from_rows;
use crate::{AxisIndex, Result, Tensor, TensorCow, TensorRef, kernel};
use anyaccel_core::{bail, resolve_axis};

/// With smaller groups, the two searches are not much shorter than the row.
const MIN_GROUP: usize = 8;
/// Up to so many elements, the further launches take longer than sorting does.
const FEW: usize = 1 << 21;
const FEW_ON_THE_CPU: usize = 1 << 13;

/// Where a candidate lies in its row. The elements that fill no group follow the chosen groups'.
#[kernel(helper)]
fn origin(
    groups: &Input<i64, 2>,
    [row, candidate]: [usize; 2],
    group_bits: u32,
    len: usize,
) -> usize {
    let (chosen, offset) = (candidate >> group_bits, candidate & ((1 << group_bits) - 1));
    let group =
        if chosen < groups.shape()[1] { groups[[row, chosen]] as usize } else { len >> group_bits };
    (group << group_bits) + offset
}

#[kernel]
fn candidates<T: Ordered>(
    #[index] at: [usize; 2],
    x: &Input<T, 2>,
    groups: &Input<i64, 2>,
    group_bits: u32,
) -> T {
    x[[at[0], origin(groups, at, group_bits, x.shape()[1])]]
}

#[kernel]
fn to_origins(
    #[index] [row, _]: [usize; 2],
    position: &mut i64,
    groups: &Input<i64, 2>,
    group_bits: u32,
    len: usize,
) {
    *position = origin(groups, [row, *position as usize], group_bits, len) as i64;
}

fn top_of_rows<T: Ordered>(x: TensorCow<'_, T>, k: usize) -> Result<(Tensor<T>, Tensor<i64>)> {
    let [rows, len] = [x.shape()[0], x.shape()[1]];
    let group = (len / k.max(1)).isqrt().next_power_of_two();
    let is_small = match x.device().is_cpu() {
        true => x.len() <= FEW_ON_THE_CPU,
        false => x.len() <= FEW && len <= tile_len::<T>(),
    };
    if is_small || k == 0 || rows == 0 || group <= MIN_GROUP {
        return ordered_rows(x, true, k, true);
    }
    let (group_bits, whole) = (group.ilog2(), len / group);
    let maxima =
        x.view().narrow(1, 0..whole * group).reshape([rows, whole, group])?.max_axes([2])?;
    // In the order of their positions, so that ties still go to the first.
    let groups = sorted_rows(top_of_rows(maxima.into(), k)?.1.into(), false)?;
    let candidates = candidates::with(&x, &groups, group_bits)
        .over([rows, k * group + len % group])
        .collect()?;
    let (values, mut positions) = top_of_rows(candidates.into(), k)?;
    to_origins::launch(&mut positions, &groups, group_bits, len)?;
    Ok((values, positions))
}

impl<T: Ordered> TensorRef<T> {
    /// The `k` greatest elements along an axis, greatest first, and their positions. NaN is greatest, and of equal
    /// elements the earlier comes first.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let (values, positions) = Device::auto()?.upload(&array![2.0, 7.0, 1.0, 7.0])?.top_k(3, 0)?;
    /// assert_eq!(values.download()?, array![7.0, 7.0, 2.0].into_dyn());
    /// assert_eq!(positions.download()?, array![1, 3, 0].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`sort`](Self::sort), and [`InvalidShape`](crate::ErrorKind::InvalidShape) if the axis is shorter than `k`.
    #[doc(alias = "topk", alias = "argpartition")]
    pub fn top_k(&self, k: usize, axis: impl AxisIndex) -> Result<(Tensor<T>, Tensor<i64>)> {
        let (shape, axis) = (self.shape(), resolve_axis(self.shape(), axis.signed())?);
        if k > shape[axis] {
            bail!(InvalidShape, "there is no top {k} along axis {axis} of shape {shape:?}");
        }
        let (values, positions) = top_of_rows(rows_to_sort(self, &[axis])?, k)?;
        Ok((from_rows(values, shape, axis)?, from_rows(positions, shape, axis)?))
    }
}

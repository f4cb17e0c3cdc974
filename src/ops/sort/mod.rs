//! Sorting. Every order is stable, with NaN greatest and the two zeros equal.

pub(super) mod keys;
mod loops;
mod radix;
pub(super) mod select;
mod top_k;

use super::lanes::{as_rows, from_rows};
use crate::kernel::Ordered;
use crate::{AxisIndex, Result, Tensor, TensorCow, TensorRef};
use anyaccel_core::{bail, resolve_axis};
use std::ops::Range;

/// Positions are kept in 32 bits, with room for a last tile.
const MAX_LEN: usize = u32::MAX as usize - (1 << 16);

/// What is wanted of a matrix's rows.
struct Request {
    is_descending: bool,
    /// The bits of the keys that can differ.
    bits: Range<u32>,
    ranks: Range<usize>,
    wants_values: bool,
    wants_origins: bool,
    wants_positions: bool,
}

/// Origins are positions in 32 bits. What was not asked for has no columns.
struct Sorted<T> {
    values: Tensor<T>,
    origins: Tensor<u32>,
    positions: Tensor<i64>,
}

impl Request {
    fn values<T: Ordered>(is_descending: bool, ranks: Range<usize>) -> Self {
        let bits = keys::key_bits(T::DTYPE);
        Self {
            is_descending,
            bits,
            ranks,
            wants_values: true,
            wants_origins: false,
            wants_positions: false,
        }
    }
}

fn check_len(len: usize) -> Result<()> {
    if len > MAX_LEN {
        bail!(InvalidShape, "cannot sort {len} elements together: the limit is {MAX_LEN}");
    }
    Ok(())
}

/// [`as_rows`], which refuses rows that are too long before it copies them.
pub(super) fn rows_to_sort<'a, T: Ordered>(
    x: &'a TensorRef<T>,
    axes: &[usize],
) -> Result<TensorCow<'a, T>> {
    check_len(axes.iter().map(|&axis| x.shape()[axis]).product())?;
    as_rows(x, axes)
}

/// Each row in order.
pub(super) fn sorted_rows<T: Ordered>(
    rows: TensorCow<'_, T>,
    is_descending: bool,
) -> Result<Tensor<T>> {
    let ranks = 0..rows.shape()[1];
    match rows.device().is_cpu() || rows.is_empty() {
        true => ranked(&rows, is_descending, ranks),
        false => {
            Ok(radix::sort::<T, false>(rows, &Request::values::<T>(is_descending, ranks))?.values)
        }
    }
}

/// On the CPU, each row's values of these ranks.
pub(super) fn ranked<T: Ordered>(
    rows: &TensorRef<T>,
    is_descending: bool,
    ranks: Range<usize>,
) -> Result<Tensor<T>> {
    rows.device().filled(&[rows.shape()[0], ranks.len()], |sorted| match sorted.is_empty() {
        true => Ok(()),
        false => loops::sort_values(rows, ranks, is_descending, sorted),
    })
}

/// The first `kept` values of each row in order, or no columns unless they are wanted, and their positions.
pub(super) fn ordered_rows<T: Ordered>(
    rows: TensorCow<'_, T>,
    is_descending: bool,
    kept: usize,
    wants_values: bool,
) -> Result<(Tensor<T>, Tensor<i64>)> {
    let (device, count) = (rows.device(), rows.shape()[0]);
    if device.is_cpu() || count * kept == 0 {
        let mut values = device.uninitialised(&[count, if wants_values { kept } else { 0 }])?;
        let positions = device.filled(&[count, kept], |positions| match positions.is_empty() {
            true => Ok(()),
            false => loops::sort_positions(&rows, is_descending, &mut values, positions),
        })?;
        return Ok((values, positions));
    }
    let request = Request {
        wants_values,
        wants_positions: true,
        ..Request::values::<T>(is_descending, 0..kept)
    };
    let Sorted { values, positions, .. } = radix::sort::<T, true>(rows, &request)?;
    Ok((first_columns(values, kept)?, first_columns(positions, kept)?))
}

fn first_columns<T: Ordered>(rows: Tensor<T>, kept: usize) -> Result<Tensor<T>> {
    if rows.shape()[1] > kept { rows.view().narrow(1, 0..kept).try_clone() } else { Ok(rows) }
}

/// On an accelerator, each row of keys up to `greatest` in order, and where each came from.
pub(super) fn sorted_keys(keys: Tensor<u32>, greatest: u32) -> Result<[Tensor<u32>; 2]> {
    check_len(keys.shape()[1])?;
    let request = Request {
        bits: 0..(greatest | 1).ilog2() + 1,
        wants_origins: true,
        ..Request::values::<u32>(false, 0..keys.shape()[1])
    };
    let Sorted { values, origins, .. } = radix::sort::<u32, true>(keys.into(), &request)?;
    Ok([values, origins])
}

impl<T: Ordered> TensorRef<T> {
    /// The elements in ascending order along an axis. NaN comes last, and equal elements, such as the two zeros, keep
    /// their order.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[3, 1, 2], [0, 9, 0]])?;
    /// assert_eq!(x.sort(-1)?.download()?, array![[1, 2, 3], [0, 0, 9]].into_dyn());
    /// let order = x.argsort(-1)?;
    /// assert_eq!(order.download()?, array![[1, 2, 0], [0, 2, 1]].into_dyn());
    /// assert_eq!(x.take_along(&order, -1)?.download()?, x.sort(-1)?.download()?);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis, or it is longer than 2³² − 2¹⁶ − 1.
    pub fn sort(&self, axis: impl AxisIndex) -> Result<Tensor<T>> {
        self.sort_either_way(axis.signed(), false)
    }

    /// [`sort`](Self::sort) from the greatest down. NaN comes first, and equal elements still keep their order.
    pub fn sort_descending(&self, axis: impl AxisIndex) -> Result<Tensor<T>> {
        self.sort_either_way(axis.signed(), true)
    }

    /// The positions along the axis from which [`sort`](Self::sort) takes its elements.
    pub fn argsort(&self, axis: impl AxisIndex) -> Result<Tensor<i64>> {
        self.argsort_either_way(axis.signed(), false)
    }

    /// [`argsort`](Self::argsort) for [`sort_descending`](Self::sort_descending).
    pub fn argsort_descending(&self, axis: impl AxisIndex) -> Result<Tensor<i64>> {
        self.argsort_either_way(axis.signed(), true)
    }

    fn sort_either_way(&self, axis: isize, is_descending: bool) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis)?;
        from_rows(sorted_rows(rows_to_sort(self, &[axis])?, is_descending)?, self.shape(), axis)
    }

    fn argsort_either_way(&self, axis: isize, is_descending: bool) -> Result<Tensor<i64>> {
        let axis = resolve_axis(self.shape(), axis)?;
        let (_, positions) =
            ordered_rows(rows_to_sort(self, &[axis])?, is_descending, self.shape()[axis], false)?;
        from_rows(positions, self.shape(), axis)
    }
}

//! Running sums and products. Long lanes are cut into parts, each of which starts from the running total of the earlier
//! parts' totals. The cuts depend on the shape alone, and the CPU's loops add in the same order as the GPU's kernels.

mod kernels;
mod loops;
mod steps;

use super::lanes::{around, change_reshaped};
use crate::kernel::Number;
use crate::{AxisIndex, DType, Result, Tensor, TensorRef};
use anyaccel_core::ops::check_output;
use anyaccel_core::resolve_axis;
use kernels::TILE;
use num_complex::Complex64;
use steps::{PRODUCT, SCALED_PRODUCT, SUM};

/// The length of a part of a lane that is not the last axis. One of a GPU's threads goes through it.
const COLUMN_PART: usize = 128;
/// With so many lanes, a GPU is busy without cutting them.
const MANY_COLUMNS: usize = 1 << 18;
const MANY_ROWS: usize = 1 << 12;
/// Rows are cut into about this many parts in all.
const ROW_PARTS: usize = 1 << 15;

fn part_len([outer, len, inner]: [usize; 3]) -> usize {
    match inner {
        1 if len <= 2 * TILE || outer >= MANY_ROWS => len,
        1 => len.div_ceil(ROW_PARTS / outer).next_multiple_of(TILE),
        _ if outer * inner >= MANY_COLUMNS => len,
        _ => len.min(COLUMN_PART),
    }
}

/// The total of each part of the middle one of three packed axes.
fn totals<T: Number, S: Number, const OP: u8>(
    x: &TensorRef<T>,
    part_len: usize,
) -> Result<Tensor<S>> {
    let [outer, len, inner] = around(x.shape(), 1);
    x.device().filled(&[outer, len.div_ceil(part_len), inner], |totals| match x.device().is_cpu() {
        true => loops::totals::<T, S, OP>(x, part_len, totals),
        false => kernels::totals::<T, S, OP>(x, part_len, totals),
    })
}

/// Along the middle one of three packed axes, none of them empty. The running value is an `S`.
fn scan<T: Number, S: Number, O: Number, const OP: u8>(
    x: &TensorRef<T>,
    output: &mut TensorRef<O>,
) -> Result<()> {
    let (device, shape @ [outer, len, inner]) = (x.device(), around(x.shape(), 1));
    // In order, a product overflows only where NumPy's does.
    let part_len = if OP != SUM && device.is_cpu() { len } else { part_len(shape) };
    let carried = if part_len < len {
        let totals = totals::<T, S, OP>(x, part_len)?;
        device.filled(totals.shape(), |carried| scan::<S, S, S, OP>(&totals, carried))?
    } else {
        device.uninitialised(&[outer, 0, inner])?
    };
    match device.is_cpu() {
        true => loops::scan::<T, S, O, OP>(x, &carried, part_len, output),
        false => kernels::scan::<T, S, O, OP>(x, &carried, part_len, output),
    }
}

/// The running sums along the middle one of three packed axes, in the elements' own type.
pub(super) fn running_sums<T: Number>(x: &TensorRef<T>) -> Result<Tensor<T>> {
    x.device().filled(x.shape(), |output| scan::<T, T, T, SUM>(x, output))
}

/// The sums along the middle one of three packed axes, which stays. Every device gives the same bits.
pub(super) fn repeatable_sums<T: Number>(mut x: Tensor<T>) -> Result<Tensor<T>> {
    while x.shape()[1] > 1 {
        x = totals::<T, T, SUM>(&x, COLUMN_PART)?;
    }
    Ok(x)
}

impl<T: Number> TensorRef<T> {
    /// The running sums along an axis, added as by [`sum`](Self::sum). Every device gives the same bits.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis.
    #[doc(alias = "cumulative_sum")]
    pub fn cumsum(&self, axis: impl AxisIndex) -> Result<Tensor<T::Sum>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        self.device().filled(self.shape(), |output| self.cumsum_into(axis, output))
    }

    /// [`cumsum`](Self::cumsum) into an output of the same shape.
    pub fn cumsum_into(&self, axis: impl AxisIndex, output: &mut TensorRef<T::Sum>) -> Result<()> {
        let lanes = around(self.shape(), resolve_axis(self.shape(), axis.signed())?);
        check_output(&output.untyped().outline(), self.shape())?;
        self.device().check_same(output.device())?;
        if self.is_empty() {
            return Ok(());
        }
        let x = self.view().into_packed(&lanes)?;
        change_reshaped(output, &lanes, true, |output| scan::<T, T::Wide, T::Sum, SUM>(&x, output))
    }

    /// The running products along an axis, in double precision or a wrapping `i64`.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis.
    #[doc(alias = "cumulative_prod")]
    pub fn cumprod(&self, axis: impl AxisIndex) -> Result<Tensor<T::Sum>> {
        let lanes = around(self.shape(), resolve_axis(self.shape(), axis.signed())?);
        let x = self.view().into_packed(&lanes)?;
        let products = self.device().filled(&lanes, |output| match () {
            _ if self.is_empty() => Ok(()),
            _ if const { matches!(<T::Wide as crate::Element>::DTYPE, DType::F64) }
                && !self.device().is_cpu() =>
            {
                scan::<T, Complex64, T::Sum, SCALED_PRODUCT>(&x, output)
            }
            _ => scan::<T, T::Wide, T::Sum, PRODUCT>(&x, output),
        })?;
        products.into_shape(self.shape())
    }
}

//! Describes ndarray arrays as operands, and allocates new ones.

use crate::{Element, Result};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::{Address, Dims, Layout, Operand, error};
use ndarray::{Array, ArrayRef, Dimension};

/// Describes an array's own memory, which stays valid only while it is borrowed.
#[inline]
pub(crate) fn lend<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Operand> {
    let layout =
        Layout { shape: Dims::checked(array.shape())?, strides: Dims::checked(array.strides())? };
    Ok(Operand::new(Address::new(array.as_ptr()), T::DTYPE, layout))
}

/// [`lend`], with the right to write.
#[inline]
pub(crate) fn lend_mut<T: Element, D: Dimension>(array: &mut ArrayRef<T, D>) -> Result<Operand> {
    Ok(lend(array)?.with_address(Address::new(array.as_mut_ptr())))
}

/// A row-major array of zeros. `shape` has as many axes as `D`.
#[inline]
pub(crate) fn new_array<T: Element, D: Dimension>(shape: &[usize]) -> Result<Array<T, D>> {
    let allocate = || zeroed_vec(Layout::contiguous(shape)?.len());
    let elements = allocate()
        .map_err(|error| error.context(format_args!("allocating {shape:?} {}", T::DTYPE)))?;
    let mut dimension = D::zeros(shape.len());
    dimension.slice_mut().copy_from_slice(shape);
    Array::from_shape_vec(dimension, elements)
        .map_err(|cause| error!(InvalidShape, "shape {shape:?}: {cause}"))
}

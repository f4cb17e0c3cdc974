//! Another library's arrays as tensors.

use super::abi::{Descriptor, Managed};
use crate::device::{Buffer, Storage};
use crate::{Device, Element, Result, Tensor, TensorRef, TensorViewMut};
use anyaccel_core::{Address, DType, Dims, Layout, MAX_RANK, Region, bail, error};
use std::ops::Deref;

/// Another library's array, which dereferences to a [`TensorRef`].
///
/// Dropping it waits for the work that uses it, and then tells the producer.
pub struct Imported<T: Element> {
    tensor: Tensor<T>,
    managed: Managed,
}

/// Uses an array as a tensor on the [device that holds it](super::device_at), with no copy.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for another type than `T` or elements that are not aligned,
/// [`DeviceMismatch`](crate::ErrorKind::DeviceMismatch) for another device, and
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) for more than 8 axes.
///
/// # Safety
///
/// The elements are values of `T`, and on a GPU are ready for this thread's [`stream`](super::stream). While work of
/// this tensor's reads the memory that they span, nothing else writes it, and while it writes, nothing else uses it.
pub unsafe fn import<T: Element>(device: &Device, managed: Managed) -> Result<Imported<T>> {
    Ok(Imported { tensor: Tensor::new(borrow(device, &managed, T::DTYPE)?), managed })
}

fn borrow(device: &Device, managed: &Managed, dtype: DType) -> Result<Buffer> {
    let (found, own) = (managed.dtype()?, super::location(device)?);
    if found != dtype {
        bail!(InvalidArgument, "the array holds {found}, not {dtype}");
    }
    if super::without_pinning(managed.location()) != own {
        let place = super::describe(managed.location());
        bail!(DeviceMismatch, "the array is on {place}, not on {device}");
    }
    let descriptor = managed.descriptor();
    let layout = layout(descriptor, dtype)?;
    if layout.is_empty() {
        return device.allocate(dtype, &layout.shape);
    }
    let first = descriptor.data.wrapping_add(descriptor.byte_offset as usize);
    // A GPU loads a complex number in one piece.
    let alignment = if device.is_cpu() { dtype.real().size() } else { dtype.size() };
    if descriptor.data.is_null() || !first.addr().is_multiple_of(alignment) {
        bail!(InvalidArgument, "{first:p} is not the aligned address of a {dtype}: copy the array");
    }
    let region = Region::new(dtype, layout);
    let span = region.span();
    let storage = Storage::imported(device, Address::new(first).offset(span.start), span.len())?;
    Ok(Buffer { storage, region: region.shifted(-layout.span().0) })
}

fn layout(descriptor: &Descriptor, dtype: DType) -> Result<Layout> {
    let Descriptor { ndim, shape, strides, .. } = *descriptor;
    if !(0..=MAX_RANK as i32).contains(&ndim) {
        bail!(InvalidShape, "the array has {ndim} axes, but the limit is {MAX_RANK}");
    }
    let list = |first: *const i64| match first.is_null() || ndim == 0 {
        true => &[][..],
        // SAFETY: the `Managed` that owns the descriptor keeps a number for each axis alive.
        false => unsafe { std::slice::from_raw_parts(first, ndim as usize) },
    };
    let (shape, strides) = (list(shape), list(strides));
    let absurd = || error!(InvalidShape, "no array has shape {shape:?} and strides {strides:?}");
    let lens: Option<Dims<usize>> = shape.iter().map(|&len| len.try_into().ok()).collect();
    let mut layout =
        Layout::contiguous(&lens.filter(|lens| lens.len() == ndim as usize).ok_or_else(absurd)?)?;
    // Before version 1.2, no strides meant row-major. An axis that takes no step may have any.
    let (mut room, is_empty) = (isize::MAX as u128 / dtype.size() as u128, layout.is_empty());
    for (axis, &stride) in strides.iter().enumerate() {
        if layout.shape[axis] > 1 && !is_empty {
            let reach = (layout.shape[axis] - 1) as u128 * u128::from(stride.unsigned_abs());
            room = room.checked_sub(reach).filter(|&room| room > 0).ok_or_else(absurd)?;
            layout.strides[axis] = stride as isize;
        }
    }
    Ok(layout)
}

/// Whether each axis steps over all that the shorter steps reach, so that no element appears twice.
fn is_nested(layout: &Layout) -> bool {
    let mut reach = 0;
    layout.memory_order().iter().rev().filter(|&&axis| layout.shape[axis] > 1).all(|&axis| {
        let (step, before) = (layout.strides[axis].unsigned_abs(), reach);
        reach += step * (layout.shape[axis] - 1);
        step > before
    })
}

impl<T: Element> Imported<T> {
    /// The elements, to write.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the array is read-only, or its elements may overlap.
    pub fn view_mut(&mut self) -> Result<TensorViewMut<'_, T>> {
        if self.managed.is_read_only() {
            bail!(InvalidArgument, "the array is read-only");
        }
        if !is_nested(self.untyped().region.layout()) {
            bail!(
                InvalidArgument,
                "an array of shape {:?} and strides {:?} may repeat elements, so it cannot be written",
                self.shape(),
                self.strides()
            );
        }
        Ok(self.tensor.view_mut())
    }
}

impl<T: Element> Deref for Imported<T> {
    type Target = TensorRef<T>;

    fn deref(&self) -> &TensorRef<T> {
        &self.tensor
    }
}

impl<T: Element> Drop for Imported<T> {
    fn drop(&mut self) {
        // A device that cannot be waited for is lost, and uses no memory any more.
        let _ = self.untyped().storage.wait_for_uses();
    }
}

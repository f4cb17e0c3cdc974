//! Host arrays that a GPU reads and writes directly.

use super::Device;
use super::accelerator::Accelerator;
use crate::{Element, Result};
use anyaccel_core::host_memory::{HostBuffer, PAGE};
use anyaccel_core::{Layout, Operand, lock};
use ndarray::{ArrayRef, ArrayViewMut, Dimension, IntoDimension};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A row-major host array in pinned memory, which dereferences to an ndarray.
///
/// The device that made it transfers it, or any gapless part of it, at the bus's full speed with
/// no staging. As with any array, a call has finished with it on return.
///
/// ```
/// let device = anyaccel::Device::auto()?;
/// let mut frame = device.pinned::<f32, _>((480, 640))?;
/// frame.fill(1.0);
/// let x = device.upload(&frame)?;
/// x.download_into(&mut frame)?;
/// # Ok::<(), anyaccel::Error>(())
/// ```
pub struct PinnedArray<T: Element, D: Dimension> {
    /// Only ever lent out for as long as `self` is borrowed.
    view: ArrayViewMut<'static, T, D>,
    _memory: PinnedMemory,
}

struct PinnedMemory {
    buffer: HostBuffer,
    device: Device,
}

impl Device {
    /// A host array of zeros in pinned memory. On the CPU it is an ordinary one.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the system will not pin so much.
    pub fn pinned<T: Element, S: IntoDimension>(&self, shape: S) -> Result<PinnedArray<T, S::Dim>> {
        let shape = shape.into_dimension();
        let memory = PinnedMemory::new(
            self,
            Layout::contiguous(shape.slice())?.len().saturating_mul(size_of::<T>()),
        )?;
        // SAFETY: the buffer holds that many zeros, and is freed only after the view is gone.
        let view = unsafe { ArrayViewMut::from_shape_ptr(shape, memory.buffer.address().as_ptr()) };
        Ok(PinnedArray { view, _memory: memory })
    }
}

impl PinnedMemory {
    fn new(device: &Device, bytes: usize) -> Result<Self> {
        let buffer = HostBuffer::new(bytes.max(1).div_ceil(PAGE).saturating_mul(PAGE))?;
        let (start, bytes) = (buffer.address(), buffer.bytes());
        // SAFETY: the buffer has this many bytes, and `drop` unpins it.
        unsafe {
            start.as_ptr::<u8>().write_bytes(0, bytes);
            if let Some(accelerator) = device.accelerator()? {
                accelerator.backend.streams().pin(start.as_ptr(), bytes)?;
                lock(&accelerator.pinned).push(start..start.offset(bytes as isize));
            }
        }
        Ok(Self { buffer, device: device.clone() })
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        if let Ok(Some(accelerator)) = self.device.accelerator() {
            lock(&accelerator.pinned).retain(|range| range.start != self.buffer.address());
            // SAFETY: `new` pinned it, and every transfer has waited for its copy.
            unsafe { accelerator.backend.streams().unpin(self.buffer.address().as_ptr()) };
        }
    }
}

impl Accelerator {
    /// Whether a host array is one run of memory that this device has pinned.
    pub(super) fn has_pinned(&self, host: &Operand) -> bool {
        host.layout().is_contiguous()
            && lock(&self.pinned).iter().any(|range| range.contains(&host.address()))
    }
}

impl<T: Element, D: Dimension> Deref for PinnedArray<T, D> {
    type Target = ArrayRef<T, D>;

    fn deref(&self) -> &ArrayRef<T, D> {
        &self.view
    }
}

impl<T: Element, D: Dimension> DerefMut for PinnedArray<T, D> {
    fn deref_mut(&mut self) -> &mut ArrayRef<T, D> {
        &mut self.view
    }
}

impl<T: Element, D: Dimension> fmt::Debug for PinnedArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

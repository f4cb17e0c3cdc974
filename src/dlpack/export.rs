//! Tensors on their way to another library.

use super::abi::{DataType, Descriptor, Managed, READ_ONLY, VERSION};
use crate::device::{Storage, View};
use crate::{Element, Result, Tensor, TensorRef, TensorViewMut};
use anyaccel_core::{Dims, Operand, error};
use std::ffi::c_void;
use std::sync::Arc;

/// Elements that other libraries may use. It and each [`Managed`] that it makes keep the memory alive.
#[derive(Clone)]
pub struct Export {
    storage: Arc<Storage>,
    operand: Operand,
    location: (i32, i32),
    is_read_only: bool,
}

/// What one consumer holds. The descriptor comes first, so the two have one address.
#[repr(C)]
struct Held {
    descriptor: Descriptor,
    shape: Dims<i64>,
    strides: Dims<i64>,
    storage: Arc<Storage>,
    stream: Option<*mut c_void>,
}

impl Export {
    /// Gives a tensor away, to read and write.
    ///
    /// # Errors
    ///
    /// Those of [`location`](super::location).
    pub fn new<T: Element>(tensor: Tensor<T>) -> Result<Self> {
        Self::of(tensor.untyped(), false)
    }

    /// [`new`](Self::new) for a slice, a transpose or another arrangement of the tensor.
    pub fn arranged<T: Element>(
        mut tensor: Tensor<T>,
        arrange: impl FnOnce(TensorViewMut<'_, T>) -> Result<TensorViewMut<'_, T>>,
    ) -> Result<Self> {
        Self::of(arrange(tensor.view_mut())?.untyped(), false)
    }

    /// Shares any view, flagged as read-only. Do not write the tensor while a consumer may be reading it.
    ///
    /// # Errors
    ///
    /// Also [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the memory is another library's.
    pub fn read_only<T: Element>(view: &TensorRef<T>) -> Result<Self> {
        Self::of(view.untyped(), true)
    }

    fn of(view: View<'_>, is_read_only: bool) -> Result<Self> {
        let location = super::location(view.device())?;
        let storage = view.storage.share().ok_or_else(|| {
            error!(InvalidArgument, "the memory is another library's: export a `try_clone()` of it")
        })?;
        let operand = storage.prepare_export().and_then(|()| view.operand())?;
        Ok(Self { storage, operand, location, is_read_only })
    }

    /// The device's type and number, as `__dlpack_device__` gives them.
    pub fn location(&self) -> (i32, i32) {
        self.location
    }

    /// Waits for the elements, and describes them to one consumer.
    ///
    /// # Errors
    ///
    /// The failure of any operation that the tensor was computed by.
    pub fn managed(&self) -> Result<Managed> {
        self.storage.wait().and_then(|()| self.storage.wait_for_uses())?;
        self.describe(None)
    }

    /// [`managed`](Self::managed) for a consumer on a GPU. Its `CUstream` waits, and the host does not.
    ///
    /// # Errors
    ///
    /// Also [`Unsupported`](crate::ErrorKind::Unsupported) on the CPU.
    ///
    /// # Safety
    ///
    /// The stream is live, and belongs to the GPU's primary context.
    pub unsafe fn managed_on(&self, stream: *mut c_void) -> Result<Managed> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.storage.order_before(stream)? };
        self.describe(Some(stream))
    }

    fn describe(&self, stream: Option<*mut c_void>) -> Result<Managed> {
        let operand = &self.operand;
        let is_empty = operand.layout().is_empty();
        let descriptor = Descriptor {
            version: VERSION,
            context: std::ptr::null_mut(),
            deleter: Some(delete),
            flags: if self.is_read_only { READ_ONLY } else { 0 },
            data: if is_empty { std::ptr::null_mut() } else { operand.address().as_ptr() },
            location: self.location.into(),
            ndim: operand.shape().len() as i32,
            dtype: DataType::of(operand.dtype()),
            shape: std::ptr::null(),
            strides: std::ptr::null(),
            // Some consumers ignore it.
            byte_offset: 0,
        };
        let held = Box::into_raw(Box::new(Held {
            descriptor,
            shape: operand.shape().iter().map(|&len| len as i64).collect(),
            strides: operand.strides().iter().map(|&stride| stride as i64).collect(),
            storage: self.storage.clone(),
            stream,
        }));
        // SAFETY: the box holds all that the descriptor points to, and only `delete` frees it.
        unsafe {
            (*held).descriptor.shape = (*held).shape.as_ptr();
            (*held).descriptor.strides = (*held).strides.as_ptr();
            Managed::from_raw(held.cast())
        }
    }
}

unsafe extern "C" fn delete(descriptor: *mut Descriptor) {
    // SAFETY: `describe` made it of a box, and DLPack has it deleted once.
    let Held { storage, stream, .. } = *unsafe { Box::from_raw(descriptor.cast::<Held>()) };
    // Work that the consumer has queued may still use the memory. If that order cannot be had, it stays allocated.
    if storage.order_after_consumer(stream).is_err() {
        std::mem::forget(storage);
    }
}

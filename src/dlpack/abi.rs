//! DLPack's C structures, and an owner of the one that is passed.

use crate::{DType, Result};
use anyaccel_core::bail;
use std::ffi::c_void;
use std::ptr::NonNull;

pub(super) const VERSION: [u32; 2] = [1, 1];
pub(super) const READ_ONLY: u64 = 1;

pub(super) const CPU: i32 = 1;
pub(super) const CUDA: i32 = 2;
pub(super) const PINNED: i32 = 3;

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct DataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

/// `DLManagedTensorVersioned`, with its `DLTensor` written out.
#[repr(C)]
pub(super) struct Descriptor {
    pub version: [u32; 2],
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub data: *mut u8,
    pub location: [i32; 2],
    pub ndim: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

const KINDS: [&str; 7] = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];

impl DataType {
    pub(super) fn of(dtype: DType) -> Self {
        let code = match dtype {
            DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U32 => 1,
            DType::BF16 => 4,
            DType::Bool => 6,
            _ if dtype.is_complex() => 5,
            _ => 2,
        };
        Self { code, bits: dtype.size() as u8 * 8, lanes: 1 }
    }

    fn dtype(self) -> Result<DType> {
        use DType::{BF16, Bool, Complex32, Complex64, F16, F32, F64, I32, I64, U8, U32};
        let all = [F32, F64, Complex32, Complex64, F16, BF16, I32, I64, U32, U8, Bool];
        match (all.into_iter().find(|&own| Self::of(own) == self), KINDS.get(self.code as usize)) {
            (Some(dtype), _) => Ok(dtype),
            (_, Some(kind)) if self.lanes == 1 => {
                bail!(Unsupported, "a tensor cannot hold {kind}{}: convert the array", self.bits)
            }
            _ => bail!(Unsupported, "a tensor cannot hold DLPack's {self:?}"),
        }
    }
}

/// Owns a `DLManagedTensorVersioned`. Dropping it calls the deleter, which lets the array's memory go.
#[derive(Debug)]
pub struct Managed(NonNull<Descriptor>);

// SAFETY: the descriptor is never written, and DLPack lets any thread call the deleter.
unsafe impl Send for Managed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Managed {}

impl Managed {
    /// Takes over a `DLManagedTensorVersioned*`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for null, and [`Unsupported`](crate::ErrorKind::Unsupported)
    /// for another major version than 1, whose deleter has then been called.
    ///
    /// # Safety
    ///
    /// It describes its array truly, and nothing else will call its deleter.
    pub unsafe fn from_raw(pointer: *mut c_void) -> Result<Self> {
        let Some(this) = NonNull::new(pointer.cast()).map(Self) else {
            bail!(InvalidArgument, "the DLPack tensor is null")
        };
        // SAFETY: every version starts with its number.
        let [major, minor] = unsafe { (*this.0.as_ptr()).version };
        if major != VERSION[0] {
            bail!(Unsupported, "the tensor has DLPack's version {major}.{minor}, not 1.x");
        }
        Ok(this)
    }

    /// Gives up the `DLManagedTensorVersioned*`. Whoever gets it calls its deleter once.
    pub fn into_raw(self) -> *mut c_void {
        std::mem::ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// The type of the elements.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if no tensor can hold it.
    pub fn dtype(&self) -> Result<DType> {
        self.descriptor().dtype.dtype()
    }

    /// The device's type and number, for [`device_at`](super::device_at).
    pub fn location(&self) -> (i32, i32) {
        self.descriptor().location.into()
    }

    /// Whether the producer forbids writing.
    pub fn is_read_only(&self) -> bool {
        self.descriptor().flags & READ_ONLY != 0
    }

    pub(super) fn descriptor(&self) -> &Descriptor {
        // SAFETY: `from_raw` saw the version, and the descriptor lives until `drop`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        // SAFETY: the deleter has this place in every version, and `self` has the one right to call it.
        unsafe { (*self.0.as_ptr()).deleter.map(|delete| delete(self.0.as_ptr())) };
    }
}

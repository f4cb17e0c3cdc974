//! The arrays and texture objects of `cuda.h`.

use super::{DevicePointer, Handle};
use std::ffi::{c_int, c_uint, c_void};

pub(crate) const CU_AD_FORMAT_UNSIGNED_INT8: c_int = 1;
pub(crate) const CU_AD_FORMAT_FLOAT: c_int = 0x20;
pub(crate) const CU_MEMORYTYPE_HOST: c_int = 1;
pub(crate) const CU_MEMORYTYPE_ARRAY: c_int = 3;
pub(crate) const CU_RESOURCE_TYPE_ARRAY: c_int = 0;
pub(crate) const CU_TR_ADDRESS_MODE_WRAP: c_int = 0;
pub(crate) const CU_TR_ADDRESS_MODE_CLAMP: c_int = 1;
pub(crate) const CU_TR_ADDRESS_MODE_MIRROR: c_int = 2;
pub(crate) const CU_TR_ADDRESS_MODE_BORDER: c_int = 3;
pub(crate) const CU_TR_FILTER_MODE_POINT: c_int = 0;
pub(crate) const CU_TR_FILTER_MODE_LINEAR: c_int = 1;
pub(crate) const CU_TRSF_NORMALIZED_COORDINATES: c_uint = 2;

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
pub(crate) struct ArrayDescriptor {
    pub extent: [usize; 3],
    pub format: c_int,
    pub channels: c_uint,
    pub flags: c_uint,
}

/// `CUDA_MEMCPY3D`. The width is in bytes.
#[repr(C)]
pub(crate) struct Copy3d {
    pub source: CopySide,
    pub destination: CopySide,
    pub extent: [usize; 3],
}

#[repr(C)]
pub(crate) struct CopySide {
    pub origin_and_level: [usize; 4],
    pub memory_type: c_int,
    pub host: *const c_void,
    pub device: DevicePointer,
    pub array: Handle,
    pub reserved: usize,
    pub pitch: usize,
    pub height: usize,
}

impl CopySide {
    // SAFETY: every field is a number or a raw pointer.
    pub(crate) const NONE: Self = unsafe { std::mem::zeroed() };
}

/// `CUDA_RESOURCE_DESC`, for an array.
#[repr(C)]
pub(crate) struct ResourceDescriptor {
    pub kind: c_int,
    pub array: Handle,
    pub rest_of_union: [c_int; 30],
    pub flags: c_uint,
}

/// `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Default)]
pub(crate) struct TextureDescriptor {
    pub address_modes: [c_int; 3],
    pub filter_mode: c_int,
    pub flags: c_uint,
    pub anisotropy_and_mipmaps: [c_uint; 5],
    pub border: [f32; 4],
    pub reserved: [c_int; 12],
}

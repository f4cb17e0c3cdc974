//! `cuda.h`.

use super::texture::{ArrayDescriptor, Copy3d, ResourceDescriptor, TextureDescriptor};
use super::{Handle, Status, table};
use anyaccel_core::{Error, ErrorKind};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub(crate) use super::DevicePointer;

pub(crate) const CUDA_ERROR_INVALID_VALUE: Status = 1;
pub(crate) const CUDA_ERROR_INVALID_IMAGE: Status = 200;
pub(crate) const CUDA_ERROR_NO_BINARY_FOR_GPU: Status = 209;
pub(crate) const CUDA_ERROR_INVALID_PTX: Status = 218;
pub(crate) const CUDA_ERROR_JIT_COMPILER_NOT_FOUND: Status = 221;
pub(crate) const CUDA_ERROR_UNSUPPORTED_PTX_VERSION: Status = 222;
pub(crate) const CUDA_ERROR_NOT_FOUND: Status = 500;
pub(crate) const CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: Status = 701;
pub(crate) const CUDA_ERROR_OUT_OF_MEMORY: Status = 2;
pub(crate) const CUDA_ERROR_STUB_LIBRARY: Status = 34;
pub(crate) const CUDA_ERROR_NO_DEVICE: Status = 100;
pub(crate) const CUDA_ERROR_NOT_READY: Status = 600;
pub(crate) const CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: Status = 704;
pub(crate) const CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: Status = 803;

pub(crate) const CU_DEVICE_ATTRIBUTE_CLOCK_RATE: c_int = 13;
pub(crate) const CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 16;
pub(crate) const CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: c_int = 41;
pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub(crate) const CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: c_int = 115;

pub(crate) const CU_STREAM_NON_BLOCKING: c_uint = 1;
pub(crate) const CU_STREAM_CAPTURE_MODE_RELAXED: c_int = 2;
pub(crate) const CU_EVENT_DISABLE_TIMING: c_uint = 2;
pub(crate) const CU_MEMHOSTREGISTER_PORTABLE: c_uint = 1;
pub(crate) const CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
pub(crate) const CU_FUNC_ATTRIBUTE_NUM_REGS: c_int = 4;
pub(crate) const CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;
pub(crate) const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
pub(crate) const CU_MEM_ALLOCATION_TYPE_PINNED: c_int = 1;
pub(crate) const CU_MEM_LOCATION_TYPE_DEVICE: c_int = 1;
pub(crate) const CU_MEM_ACCESS_FLAGS_PROT_READWRITE: c_int = 3;
pub(crate) const CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC: c_int = 2;
pub(crate) const CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: c_int = 3;
pub(crate) const CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: c_int = 4;
pub(crate) const CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: c_int = 5;

/// `CUmemPoolProps`.
#[repr(C)]
pub(crate) struct PoolProperties {
    pub allocation_type: c_int,
    pub handle_types: c_int,
    pub location_type: c_int,
    pub location_id: c_int,
    pub security_attributes: *mut c_void,
    /// Reserved, and so zero, before CUDA 12.2.
    pub max_size: usize,
    pub reserved: [u8; 56],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(crate) struct Access {
    pub location_type: c_int,
    pub location_id: c_int,
    pub flags: c_int,
}

table!(Api {
    fn cuInit(c_uint);
    fn cuDriverGetVersion(*mut c_int);
    fn cuGetErrorName(Status, *mut *const c_char);
    fn cuDeviceGetCount(*mut c_int);
    fn cuDeviceGet(*mut c_int, c_int);
    fn cuDeviceGetName(*mut c_char, c_int, c_int);
    fn cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    fn cuDeviceTotalMem_v2(*mut usize, c_int);
    fn cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    fn cuDevicePrimaryCtxRelease_v2(c_int);
    fn cuCtxPushCurrent_v2(Handle);
    fn cuCtxPopCurrent_v2(*mut Handle);
    fn cuCtxSynchronize();
    fn cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int);
    fn cuMemGetInfo_v2(*mut usize, *mut usize);
    fn cuMemAlloc_v2(*mut DevicePointer, usize);
    fn cuMemFree_v2(DevicePointer);
    fn cuMemHostRegister_v2(*mut c_void, usize, c_uint);
    fn cuMemHostUnregister(*mut c_void);
    fn cuMemcpyHtoDAsync_v2(DevicePointer, *const c_void, usize, Handle);
    fn cuMemcpyDtoHAsync_v2(*mut c_void, DevicePointer, usize, Handle);
    fn cuMemcpyDtoDAsync_v2(DevicePointer, DevicePointer, usize, Handle);
    fn cuMemsetD8Async(DevicePointer, u8, usize, Handle);
    fn cuStreamCreateWithPriority(*mut Handle, c_uint, c_int);
    fn cuStreamDestroy_v2(Handle);
    fn cuStreamQuery(Handle);
    fn cuStreamSynchronize(Handle);
    fn cuStreamWaitEvent(Handle, Handle, c_uint);
    fn cuEventCreate(*mut Handle, c_uint);
    fn cuEventDestroy_v2(Handle);
    fn cuEventRecord(Handle, Handle);
    fn cuEventQuery(Handle);
    fn cuEventSynchronize(Handle);
    fn cuEventElapsedTime(*mut f32, Handle, Handle);
    fn cuModuleLoadData(*mut Handle, *const c_void);
    fn cuModuleUnload(Handle);
    fn cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    fn cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
        *mut *mut c_void, *mut *mut c_void
    );
    optional fn cuCtxCreate_v2(*mut Handle, c_uint, c_int);
    optional fn cuDeviceCanAccessPeer(*mut c_int, c_int, c_int);
    optional fn cuCtxEnablePeerAccess(Handle, c_uint);
    optional fn cuMemcpyPeerAsync(DevicePointer, Handle, DevicePointer, Handle, usize, Handle);
    optional fn cuMemPoolSetAccess(Handle, *const Access, usize);
    optional fn cuMemPoolCreate(*mut Handle, *const PoolProperties);
    optional fn cuMemPoolDestroy(Handle);
    optional fn cuMemPoolSetAttribute(Handle, c_int, *mut c_void);
    optional fn cuMemPoolGetAttribute(Handle, c_int, *mut c_void);
    optional fn cuMemPoolTrimTo(Handle, usize);
    optional fn cuMemAllocFromPoolAsync(*mut DevicePointer, usize, Handle, Handle);
    optional fn cuMemFreeAsync(DevicePointer, Handle);
    optional fn cuMemHostAlloc(*mut Handle, usize, c_uint);
    optional fn cuMemHostGetDevicePointer_v2(*mut DevicePointer, Handle, c_uint);
    optional fn cuMemFreeHost(Handle);
    optional fn cuFuncGetAttribute(*mut c_int, c_int, Handle);
    optional fn cuFuncSetAttribute(Handle, c_int, c_int);
    optional fn cuArray3DCreate_v2(*mut Handle, *const ArrayDescriptor);
    optional fn cuArrayDestroy(Handle);
    optional fn cuMemcpy3DAsync_v2(*const Copy3d, Handle);
    optional fn cuTexObjectCreate(
        *mut u64, *const ResourceDescriptor, *const TextureDescriptor, *const c_void
    );
    optional fn cuTexObjectDestroy(u64);
    optional fn cuStreamBeginCapture_v2(Handle, c_int);
    optional fn cuStreamEndCapture(Handle, *mut Handle);
    optional fn cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    optional fn cuGraphDestroy(Handle);
    optional fn cuGraphLaunch(Handle, Handle);
    optional fn cuGraphExecDestroy(Handle);
});

/// After one of these, no CUDA call in the process can succeed.
fn is_sticky(status: Status) -> bool {
    matches!(status, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
}

impl Api {
    /// Turns the status that `function` returned into a result.
    #[inline]
    pub(crate) fn check(&self, function: &str, status: Status) -> anyaccel_core::Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error(function, status)) }
    }

    /// [`check`](Self::check) for a query.
    pub(crate) fn has_finished(
        &self,
        function: &str,
        status: Status,
    ) -> anyaccel_core::Result<bool> {
        if status == CUDA_ERROR_NOT_READY {
            Ok(false)
        } else {
            self.check(function, status).map(|()| true)
        }
    }

    #[cold]
    fn error(&self, function: &str, status: Status) -> Error {
        let mut name = std::ptr::null();
        // SAFETY: the driver writes a pointer to a static string, or null for an unknown code.
        let name = unsafe {
            (self.cuGetErrorName)(status, &mut name);
            if name.is_null() { c"an unknown code" } else { CStr::from_ptr(name) }
        };
        let message =
            format!("{function} failed with status {status} ({})", name.to_string_lossy());
        match status {
            CUDA_ERROR_OUT_OF_MEMORY => Error::with_code(ErrorKind::OutOfMemory, message, status),
            _ if is_sticky(status) => crate::sys::life::lose_all_devices(&message, status),
            _ => Error::with_code(ErrorKind::DeviceFailure, message, status),
        }
    }

    /// The error for a library's failure. Libraries hide sticky errors, so this asks the driver.
    #[cold]
    pub(crate) fn library_error(
        &self,
        kind: ErrorKind,
        function: &str,
        status: Status,
        name: &str,
    ) -> Error {
        // SAFETY: the default stream can always be queried.
        match unsafe { (self.cuStreamQuery)(Handle::NULL) } {
            cause if is_sticky(cause) => self.error(function, cause),
            _ => Error::with_code(
                kind,
                format!("{function} failed with status {status} ({name})"),
                status,
            ),
        }
    }
}

/// Calls a function of a table and checks its status. The caller supplies the `unsafe`.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $api.check(stringify!($function), ($api.$function)($($argument),*))
    };
    ($api:expr, optional $function:ident($($argument:expr),* $(,)?)) => {
        match $api.$function {
            Some(function) => $api.check(stringify!($function), function($($argument),*)),
            None => Err(anyaccel_core::error!(Unsupported, "the driver lacks {}", stringify!($function))),
        }
    };
}
pub(crate) use call;

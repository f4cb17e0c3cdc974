//! `cublas_api.h` and `library_types.h`.

use super::{Handle, Status, table};
use anyaccel_core::{ErrorKind, Result};
use std::ffi::{c_int, c_longlong, c_void};

pub(crate) const CUBLAS_OP_N: c_int = 0;
pub(crate) const CUBLAS_OP_T: c_int = 1;
pub(crate) const CUBLAS_OP_C: c_int = 2;
pub(crate) const CUBLAS_GEMM_DEFAULT: c_int = -1;
pub(crate) const CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

pub(crate) const CUBLAS_COMPUTE_32F: c_int = 68;
pub(crate) const CUBLAS_COMPUTE_32F_PEDANTIC: c_int = 69;
pub(crate) const CUBLAS_COMPUTE_64F: c_int = 70;
pub(crate) const CUBLAS_COMPUTE_32F_FAST_TF32: c_int = 77;

pub(crate) const CUDA_R_32F: c_int = 0;
pub(crate) const CUDA_R_64F: c_int = 1;
pub(crate) const CUDA_R_16F: c_int = 2;
pub(crate) const CUDA_C_32F: c_int = 4;
pub(crate) const CUDA_C_64F: c_int = 5;
pub(crate) const CUDA_R_16BF: c_int = 14;

table!(Api {
    fn cublasGetProperty(c_int, *mut c_int);
    fn cublasCreate_v2(*mut Handle);
    fn cublasDestroy_v2(Handle);
    fn cublasSetStream_v2(Handle, Handle);
    fn cublasSetWorkspace_v2(Handle, *mut c_void, usize);
    fn cublasSetMathMode(Handle, c_int);
    fn cublasGemmEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        *const c_void, c_int, c_int,
        *const c_void, c_int, c_int,
        *const c_void, *mut c_void, c_int, c_int,
        c_int, c_int
    );
    fn cublasGemmStridedBatchedEx(
        Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
        *const c_void, c_int, c_int, c_longlong,
        *const c_void, c_int, c_int, c_longlong,
        *const c_void, *mut c_void, c_int, c_int, c_longlong,
        c_int, c_int, c_int
    );
});

/// The table, with the driver that explains its failures.
pub(crate) type Cublas = super::WithDriver<Api>;

impl Cublas {
    #[inline]
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        let (kind, name) = match status {
            0 => return Ok(()),
            1 => (ErrorKind::DeviceFailure, "not initialised"),
            3 => (ErrorKind::OutOfMemory, "allocation failed"),
            7 => (ErrorKind::DeviceFailure, "invalid value"),
            8 => (ErrorKind::Unsupported, "the GPU lacks a feature"),
            13 => (ErrorKind::DeviceFailure, "execution failed"),
            14 => (ErrorKind::DeviceFailure, "internal error"),
            15 => (ErrorKind::Unsupported, "not supported"),
            _ => (ErrorKind::DeviceFailure, "an unknown code"),
        };
        Err(self.driver.library_error(kind, function, status, name))
    }
}

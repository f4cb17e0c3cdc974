//! `cusolverDn.h` and `cusolver_common.h`.

use super::{Handle, Status, table, typed_table};
use anyaccel_core::{ErrorKind, Result};
use std::ffi::{c_int, c_schar, c_void};

pub(crate) const CUSOLVER_EIG_MODE_NOVECTOR: c_int = 0;
pub(crate) const CUSOLVER_EIG_MODE_VECTOR: c_int = 1;

table!(Api {
    fn cusolverGetProperty(c_int, *mut c_int);
    fn cusolverDnCreate(*mut Handle);
    fn cusolverDnDestroy(Handle);
    fn cusolverDnSetStream(Handle, Handle);
    fn cusolverDnCreateGesvdjInfo(*mut Handle);
    fn cusolverDnDestroyGesvdjInfo(Handle);
});

type Data = *mut c_void;
type Int = c_int;

typed_table!(Routines, "cusolverDn", "" {
    getrf_size [Sgetrf Dgetrf Cgetrf Zgetrf] + "_bufferSize" (Int, Int, Data, Int, *mut Int);
    getrf [Sgetrf Dgetrf Cgetrf Zgetrf] (Int, Int, Data, Int, Data, Data, Data);
    potrf_size [Spotrf Dpotrf Cpotrf Zpotrf] + "_bufferSize" (Int, Int, Data, Int, *mut Int);
    potrf [Spotrf Dpotrf Cpotrf Zpotrf] (Int, Int, Data, Int, Data, Int, Data);
    geqrf_size [Sgeqrf Dgeqrf Cgeqrf Zgeqrf] + "_bufferSize" (Int, Int, Data, Int, *mut Int);
    geqrf [Sgeqrf Dgeqrf Cgeqrf Zgeqrf] (Int, Int, Data, Int, Data, Data, Int, Data);
    ungqr_size [Sorgqr Dorgqr Cungqr Zungqr] + "_bufferSize" (Int, Int, Int, Data, Int, Data, *mut Int);
    ungqr [Sorgqr Dorgqr Cungqr Zungqr] (Int, Int, Int, Data, Int, Data, Data, Int, Data);
    heevd_size [Ssyevd Dsyevd Cheevd Zheevd] + "_bufferSize" (Int, Int, Int, Data, Int, Data, *mut Int);
    heevd [Ssyevd Dsyevd Cheevd Zheevd] (Int, Int, Int, Data, Int, Data, Data, Int, Data);
    gesvd_size [Sgesvd Dgesvd Cgesvd Zgesvd] + "_bufferSize" (Int, Int, *mut Int);
    gesvd [Sgesvd Dgesvd Cgesvd Zgesvd]
        (c_schar, c_schar, Int, Int, Data, Int, Data, Data, Int, Data, Int, Data, Int, Data, Data);
    gesvdj_size [Sgesvdj Dgesvdj Cgesvdj Zgesvdj] + "_bufferSize"
        (Int, Int, Int, Int, Data, Int, Data, Data, Int, Data, Int, *mut Int, Handle);
    gesvdj [Sgesvdj Dgesvdj Cgesvdj Zgesvdj]
        (Int, Int, Int, Int, Data, Int, Data, Data, Int, Data, Int, Data, Int, Data, Handle);
});

/// The table, with the driver that explains its failures.
pub(crate) type Cusolver = super::WithDriver<Api>;

impl Cusolver {
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        let (kind, name) = match status {
            0 => return Ok(()),
            1 => (ErrorKind::DeviceFailure, "not initialised"),
            2 => (ErrorKind::OutOfMemory, "allocation failed"),
            // The arguments are valid, so one of them is too large.
            3 => (ErrorKind::Unsupported, "a size that cuSOLVER does not take"),
            4 | 9 => (ErrorKind::Unsupported, "not supported"),
            6 => (ErrorKind::DeviceFailure, "execution failed"),
            7 => (ErrorKind::DeviceFailure, "internal error"),
            _ => (ErrorKind::DeviceFailure, "an unknown code"),
        };
        Err(self.driver.library_error(kind, function, status, name))
    }
}

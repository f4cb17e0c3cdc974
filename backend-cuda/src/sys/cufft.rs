//! `cufft.h` and `cufftXt.h`.

use super::{Handle, Status, table};
use anyaccel_core::{ErrorKind, Result};
use std::ffi::{c_int, c_longlong, c_void};

pub(crate) const CUFFT_FORWARD: c_int = -1;
pub(crate) const CUFFT_INVERSE: c_int = 1;

pub(crate) const CUFFT_C2C: c_int = 0x29;
pub(crate) const CUFFT_R2C: c_int = 0x2a;
pub(crate) const CUFFT_C2R: c_int = 0x2c;
pub(crate) const CUFFT_Z2Z: c_int = 0x69;
pub(crate) const CUFFT_D2Z: c_int = 0x6a;
pub(crate) const CUFFT_Z2D: c_int = 0x6c;

table!(Api {
    fn cufftGetProperty(c_int, *mut c_int);
    fn cufftCreate(*mut c_int);
    fn cufftDestroy(c_int);
    fn cufftSetAutoAllocation(c_int, c_int);
    fn cufftMakePlanMany64(
        c_int, c_int, *mut c_longlong,
        *mut c_longlong, c_longlong, c_longlong,
        *mut c_longlong, c_longlong, c_longlong,
        c_int, c_longlong, *mut usize
    );
    fn cufftSetStream(c_int, Handle);
    fn cufftSetWorkArea(c_int, *mut c_void);
    fn cufftXtExec(c_int, *mut c_void, *mut c_void, c_int);
});

/// The table, with the driver that explains its failures.
pub(crate) type Cufft = super::WithDriver<Api>;

impl Cufft {
    #[inline]
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        let (kind, name) = match status {
            0 => return Ok(()),
            2 => (ErrorKind::OutOfMemory, "allocation failed"),
            4 => (ErrorKind::DeviceFailure, "invalid value"),
            5 => (ErrorKind::DeviceFailure, "internal error"),
            6 => (ErrorKind::DeviceFailure, "execution failed"),
            7 => (ErrorKind::DeviceFailure, "set-up failed"),
            8 => (ErrorKind::Unsupported, "a size that cuFFT does not take"),
            14 | 16 => (ErrorKind::Unsupported, "not supported"),
            17..=19 => (ErrorKind::Unsupported, "cuFFT cannot use NVRTC or nvJitLink"),
            _ => (ErrorKind::DeviceFailure, "an unknown code"),
        };
        Err(self.driver.library_error(kind, function, status, name))
    }
}

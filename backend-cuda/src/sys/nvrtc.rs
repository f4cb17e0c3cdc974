//! `nvrtc.h`.

use super::{Handle, Status, table};
use anyaccel_core::{Error, ErrorKind, Result};
use std::ffi::{c_char, c_int};

table!(Api {
    fn nvrtcVersion(*mut c_int, *mut c_int);
    fn nvrtcGetNumSupportedArchs(*mut c_int);
    fn nvrtcGetSupportedArchs(*mut c_int);
    fn nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    );
    fn nvrtcDestroyProgram(*mut Handle);
    fn nvrtcCompileProgram(Handle, c_int, *const *const c_char);
    fn nvrtcGetProgramLogSize(Handle, *mut usize);
    fn nvrtcGetProgramLog(Handle, *mut c_char);
    fn nvrtcGetCUBINSize(Handle, *mut usize);
    fn nvrtcGetCUBIN(Handle, *mut c_char);
    fn nvrtcGetPTXSize(Handle, *mut usize);
    fn nvrtcGetPTX(Handle, *mut c_char);
});

impl Api {
    /// Whatever stops a built-in kernel from compiling, the device cannot run it.
    pub(crate) fn check(&self, function: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        Err(Error::with_code(
            ErrorKind::Unsupported,
            format!("{function} failed with status {status}"),
            status,
        ))
    }
}

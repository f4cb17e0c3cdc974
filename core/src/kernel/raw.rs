//! Hand-written GPU code, and the handles that other CUDA libraries take.

use std::ffi::{CString, c_void};
use std::sync::Arc;

/// What [`RawCode`] is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Language {
    CudaC,
    Ptx,
}

/// A module's text, and one of its functions.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct RawCode {
    pub language: Language,
    pub text: CString,
    pub entry: CString,
}

/// One launch of [`RawCode`].
#[allow(missing_docs)]
pub struct RawLaunch<'a> {
    pub code: &'a Arc<RawCode>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Each points to one parameter's bytes.
    pub parameters: &'a [*mut c_void],
}

/// A stream as the CUDA driver knows it.
#[derive(Clone, Copy, Debug)]
pub struct NativeStream {
    context: *mut c_void,
    stream: *mut c_void,
}

impl NativeStream {
    #[doc(hidden)]
    pub fn new(context: *mut c_void, stream: *mut c_void) -> Self {
        Self { context, stream }
    }

    /// The `CUcontext`: the GPU's primary one, except on a logical device.
    pub fn context(&self) -> *mut c_void {
        self.context
    }

    /// The `CUstream`, which is a `cudaStream_t` too.
    pub fn stream(&self) -> *mut c_void {
        self.stream
    }
}

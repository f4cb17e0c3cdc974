//! Compiles CUDA C with NVRTC.

use crate::api::driver::call;
use crate::api::nvrtc::Api;
use crate::api::{Handle, Status};
use anyaccel_core::{Result, Version, error, lock};
use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::{Arc, Mutex};

pub(crate) struct Compiler {
    api: Api,
    pub version: Version,
    architectures: Vec<u32>,
    /// So that further contexts compile nothing. The built-in kernels are few.
    images: Mutex<HashMap<(String, Version), Image>>,
}

type Image = Arc<[u8]>;

/// What NVRTC is asked to make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    /// Machine code, which even an older driver of the same major release loads.
    Cubin(u32),
    /// For a GPU newer than NVRTC. The driver finishes the compilation.
    Ptx(u32),
}

impl Compiler {
    pub(crate) fn new(api: Api) -> Result<Self> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the pointers are to locals, and the list has the length that NVRTC gave.
        let architectures = unsafe {
            call!(api, nvrtcVersion(&mut major, &mut minor))?;
            call!(api, nvrtcGetNumSupportedArchs(&mut count))?;
            let mut architectures = vec![0u32; count.unsigned_abs() as usize];
            call!(api, nvrtcGetSupportedArchs(architectures.as_mut_ptr().cast()))?;
            architectures
        };
        Ok(Self {
            api,
            version: Version::new(major.unsigned_abs(), minor.unsigned_abs()),
            architectures,
            images: Mutex::default(),
        })
    }

    pub(crate) fn target(&self, capability: Version) -> Option<Target> {
        let wanted = capability.major() * 10 + capability.minor();
        let nearest = self.architectures.iter().copied().filter(|&known| known <= wanted).max()?;
        Some(if nearest == wanted { Target::Cubin(nearest) } else { Target::Ptx(nearest) })
    }

    /// An image for `cuModuleLoadData`.
    pub(crate) fn cached(&self, source: String, capability: Version) -> Result<Image> {
        let key = (source, capability);
        if let Some(image) = lock(&self.images).get(&key) {
            return Ok(image.clone());
        }
        let image = self.compile(&key.0, capability)?;
        Ok(lock(&self.images).entry(key).or_insert(image.into()).clone())
    }

    fn compile(&self, source: &str, capability: Version) -> Result<Vec<u8>> {
        let api = &self.api;
        let no_target = || {
            error!(Unsupported, "NVRTC {} has no code for capability {capability}", self.version)
        };
        let (architecture, size, read) = match self.target(capability).ok_or_else(no_target)? {
            Target::Cubin(number) => {
                (format!("sm_{number}"), api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
            }
            Target::Ptx(number) => {
                (format!("compute_{number}"), api.nvrtcGetPTXSize, api.nvrtcGetPTX)
            }
        };
        let text = |text: &str| {
            CString::new(text).map_err(|_| error!(InvalidArgument, "a kernel holds a NUL byte"))
        };
        let (source, architecture) =
            (text(source)?, text(&format!("--gpu-architecture={architecture}"))?);
        let options = [architecture.as_ptr(), c"--std=c++17".as_ptr()];
        let mut program = Handle::NULL;
        // SAFETY: the strings outlive the program, which is destroyed once, after its last use.
        unsafe {
            call!(
                api,
                nvrtcCreateProgram(
                    &mut program,
                    source.as_ptr(),
                    c"anyaccel.cu".as_ptr(),
                    0,
                    ptr::null(),
                    ptr::null()
                )
            )?;
            let image = match call!(
                api,
                nvrtcCompileProgram(program, options.len() as i32, options.as_ptr())
            ) {
                Ok(()) => self.output(program, size, read),
                Err(error) => self
                    .output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)
                    .and_then(|log| {
                        Err(error
                            .context(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n'])))
                    }),
            };
            (api.nvrtcDestroyProgram)(&mut program);
            image
        }
    }

    unsafe fn output(
        &self,
        program: Handle,
        size: unsafe extern "system" fn(Handle, *mut usize) -> Status,
        read: unsafe extern "system" fn(Handle, *mut c_char) -> Status,
    ) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC gave.
        unsafe {
            self.api.check("reading NVRTC's output", size(program, &mut len))?;
            let mut bytes = vec![0u8; len];
            self.api.check("reading NVRTC's output", read(program, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

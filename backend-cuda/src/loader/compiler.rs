//! Compiles CUDA C with NVRTC.

use super::disk_cache::DiskCache;
use crate::sys::driver::call;
use crate::sys::nvrtc::Api;
use crate::sys::{Handle, Status};
use anyaccel_core::{PlanCache, Result, Version, error};
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::Arc;

const MAX_IMAGES: usize = 512;

pub(crate) struct Compiler {
    api: Api,
    pub version: Version,
    /// The size of its file, which tells the patches of one version apart.
    file_bytes: u64,
    architectures: Vec<u32>,
    /// So that further contexts compile nothing.
    images: PlanCache<String, Vec<u8>>,
}

pub(crate) type Image = Arc<Vec<u8>>;

/// The options that a source is written for.
#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    Plain,
    /// Every function is the device's, and a multiply and an add round twice, as in Rust.
    Portable,
    /// For capability 9.0 alone, with the instructions that no later GPU has.
    Hopper,
}

impl Dialect {
    pub(crate) fn oldest_nvrtc(self) -> Version {
        if matches!(self, Self::Hopper) { Version::new(12, 0) } else { Version::new(11, 2) }
    }

    fn options(self) -> &'static [&'static CStr] {
        match self {
            Self::Plain | Self::Hopper => &[c"--std=c++17"],
            Self::Portable => {
                &[c"--std=c++17", c"--device-as-default-execution-space", c"--fmad=false"]
            }
        }
    }
}

/// What NVRTC is asked to make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    /// Machine code, which even an older driver of the same major release loads.
    Cubin(u32),
    /// For a GPU newer than NVRTC. The driver finishes the compilation.
    Ptx(u32),
}

impl Compiler {
    pub(crate) fn new(api: Api, file_bytes: u64) -> Result<Self> {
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
            file_bytes,
            architectures,
            images: PlanCache::new(MAX_IMAGES, usize::MAX),
        })
    }

    pub(crate) fn target(&self, capability: Version) -> Option<Target> {
        let wanted = capability.major() * 10 + capability.minor();
        let nearest = self.architectures.iter().copied().filter(|&known| known <= wanted).max()?;
        Some(if nearest == wanted { Target::Cubin(nearest) } else { Target::Ptx(nearest) })
    }

    fn key(&self, source: &str, dialect: Dialect, capability: Version) -> String {
        let (version, file_bytes, options) = (self.version, self.file_bytes, dialect.options());
        format!("NVRTC {version} ({file_bytes}) for {capability} with {options:?}\n{source}")
    }

    /// Whether [`cached`](Self::cached) would compile nothing.
    pub(crate) fn has(
        &self,
        source: &str,
        dialect: Dialect,
        capability: Version,
        disk: Option<&DiskCache>,
    ) -> bool {
        let key = self.key(source, dialect, capability);
        let read =
            || disk.and_then(|disk| disk.read(&key)).ok_or_else(|| error!(Unsupported, "a miss"));
        self.images.get(&key, 0, read).is_ok()
    }

    /// An image for `cuModuleLoadData`, and whether it had to be compiled.
    pub(crate) fn cached(
        &self,
        source: &str,
        dialect: Dialect,
        capability: Version,
        disk: Option<&DiskCache>,
    ) -> Result<(Image, bool)> {
        let (key, mut compiled) = (self.key(source, dialect, capability), false);
        let image = self.images.get(&key, 0, || {
            if let Some(image) = disk.and_then(|disk| disk.read(&key)) {
                return Ok(image);
            }
            let image = self.compile(source, dialect, capability)?;
            compiled = true;
            // A folder that cannot be written only costs the next process a compilation.
            let _ = disk.map(|disk| disk.write(&key, &image));
            Ok(image)
        })?;
        Ok((image, compiled))
    }

    fn compile(&self, source: &str, dialect: Dialect, capability: Version) -> Result<Vec<u8>> {
        let api = &self.api;
        let no_target = || {
            error!(Unsupported, "NVRTC {} has no code for capability {capability}", self.version)
        };
        let (architecture, size, read) = match self.target(capability).ok_or_else(no_target)? {
            Target::Cubin(number) => {
                let suffix = if matches!(dialect, Dialect::Hopper) { "a" } else { "" };
                (format!("sm_{number}{suffix}"), api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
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
        let options = [&*architecture].into_iter().chain(dialect.options().iter().copied());
        let options: Vec<_> = options.map(CStr::as_ptr).collect();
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

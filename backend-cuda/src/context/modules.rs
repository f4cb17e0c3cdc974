//! Compiles CUDA C for one context, and loads it.

use crate::context::current::Current;
use crate::loader::Installation;
use crate::loader::compiler::{Dialect, Image};
use crate::loader::disk_cache::DiskCache;
use crate::sys::Handle;
use crate::sys::driver::*;
use anyaccel_core::{Error, ErrorKind, Result, Version};
use std::ffi::CStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub(super) struct Loaded {
    pub module: Handle,
    pub function: Handle,
}

/// One context's compiler.
#[derive(Clone)]
pub(crate) struct Modules {
    installation: &'static Installation,
    capability: Version,
    disk: Option<DiskCache>,
    compilations: Arc<AtomicU64>,
}

impl Modules {
    pub(crate) fn new(
        installation: &'static Installation,
        capability: Version,
        cache: Option<&Path>,
    ) -> Self {
        let disk = cache.map(DiskCache::new);
        Self { installation, capability, disk, compilations: Arc::default() }
    }

    pub(crate) fn compile(&self, source: &str, dialect: Dialect) -> Result<Image> {
        let (image, compiled) = self.installation.compiler.cached(
            source,
            dialect,
            self.capability,
            self.disk.as_ref(),
        )?;
        self.compilations.fetch_add(compiled.into(), Relaxed);
        Ok(image)
    }

    pub(crate) fn is_cached(&self, source: &str, dialect: Dialect) -> bool {
        self.installation.compiler.has(source, dialect, self.capability, self.disk.as_ref())
    }

    pub(crate) fn compilations(&self) -> u64 {
        self.compilations.load(Relaxed)
    }

    pub(super) fn load(&self, current: &Current, image: &[u8], entry: &CStr) -> Result<Loaded> {
        let (mut module, mut function) = (Handle::NULL, Handle::NULL);
        // SAFETY: the image is a whole cubin or ends in a NUL, and the pointers are to locals.
        let loaded = unsafe {
            call!(current.api, cuModuleLoadData(&mut module, image.as_ptr().cast())).and_then(
                |()| {
                    call!(current.api, cuModuleGetFunction(&mut function, module, entry.as_ptr()))
                        .inspect_err(|_| _ = (current.api.cuModuleUnload)(module))
                },
            )
        };
        loaded.map(|()| Loaded { module, function }).map_err(|error| match error.code() {
            Some(status @ (CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_NO_BINARY_FOR_GPU | CUDA_ERROR_INVALID_PTX
                | CUDA_ERROR_JIT_COMPILER_NOT_FOUND | CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) => {
                let (driver, nvrtc) = (self.installation.driver.version, self.installation.compiler.version);
                let message = format!("the driver for CUDA {driver} refuses code from NVRTC {nvrtc}; update it: {error}");
                Error::with_code(ErrorKind::Unsupported, message, status)
            }
            _ => error,
        })
    }
}

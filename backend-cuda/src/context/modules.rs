//! Compiles CUDA C for one context, and loads it.

use crate::context::current::Current;
use crate::loader::Installation;
use crate::loader::compiler::{Dialect, Image};
use crate::loader::disk_cache::DiskCache;
use crate::sys::Handle;
use crate::sys::driver::*;
use anyaccel_core::{Error, ErrorKind, Result, Version, lock};
use std::collections::HashMap;
use std::ffi::CStr;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The name of a C++ function template, and its type argument.
type Instance = (&'static str, &'static str);

#[derive(Clone, Copy)]
pub(super) struct Loaded {
    pub module: Handle,
    pub function: Handle,
}

/// One context's compiler, and the hand-written kernels that it has loaded or refused.
pub(crate) struct Modules {
    installation: &'static Installation,
    capability: Version,
    disk: Option<DiskCache>,
    compilations: AtomicU64,
    kernels: Mutex<HashMap<Instance, Result<Loaded>>>,
}

impl Modules {
    pub(crate) fn new(
        installation: &'static Installation,
        capability: Version,
        cache: Option<&Path>,
    ) -> Self {
        let disk = cache.map(DiskCache::new);
        Self { installation, capability, disk, compilations: 0.into(), kernels: Mutex::default() }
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

    pub(crate) fn compilations(&self) -> u64 {
        self.compilations.load(Relaxed)
    }

    /// A kernel that stays loaded for as long as the session. `source` defines it as `entry`.
    pub(crate) fn function(
        &self,
        current: &Current,
        key: Instance,
        source: impl FnOnce() -> String,
    ) -> Result<Handle> {
        if let Some(known) = lock(&self.kernels).get(&key) {
            return known.clone().map(|loaded| loaded.function);
        }
        // Compiling is slow and loading can wait for the GPU, so neither holds the lock that launches need.
        let own = self
            .compile(&source(), Dialect::Plain)
            .and_then(|image| self.load(current, &image, c"entry"));
        if own.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unsupported) {
            return own.map(|loaded| loaded.function);
        }
        let kept = lock(&self.kernels).entry(key).or_insert_with(|| own.clone()).clone();
        if let Ok(own) = own
            && !kept.as_ref().is_ok_and(|kept| kept.module == own.module)
        {
            // SAFETY: another thread's copy was kept, so nothing has ever launched this one.
            unsafe { (current.api.cuModuleUnload)(own.module) };
        }
        kept.map(|loaded| loaded.function)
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

    /// The GPU is idle.
    pub(crate) fn unload(&mut self, current: &Current) {
        for loaded in lock(&self.kernels).drain().filter_map(|(_, loaded)| loaded.ok()) {
            // SAFETY: nothing is running, and `&mut self` shows that nothing will.
            unsafe { (current.api.cuModuleUnload)(loaded.module) };
        }
    }
}

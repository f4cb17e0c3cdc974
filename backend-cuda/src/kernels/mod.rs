//! Compiles and loads kernels, and holds the hand-written ones that library calls need.

mod compiler;
mod disk_cache;
mod launch;
mod module;

pub(crate) use compiler::{Compiler, Dialect, Image};
pub(crate) use launch::Launch;
pub(crate) use module::{Module, OnDemand};

use crate::api::Handle;
use crate::api::driver::call;
use crate::context::Current;
use crate::loader::Installation;
use anyaccel_core::{Error, ErrorKind, Result, Version, lock};
use disk_cache::DiskCache;
use std::collections::HashMap;
use std::ffi::CStr;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A template in `layout.cu` or `reduce.cu`, and its type argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kernel(&'static str, &'static str);

impl Kernel {
    fn source(self) -> String {
        let Self(template, argument) = self;
        let entry = format!(
            "extern \"C\" __global__ void entry(const Arguments a) {{ {template}<{argument}>(a); }}"
        );
        format!("{}\n{}\n{entry}\n", include_str!("layout.cu"), include_str!("reduce.cu"))
    }
}

#[derive(Clone, Copy)]
struct Loaded {
    module: Handle,
    function: Handle,
}

/// One context's compiler, and the hand-written kernels that it has loaded or refused.
pub(crate) struct Modules {
    installation: &'static Installation,
    capability: Version,
    disk: Option<DiskCache>,
    compilations: AtomicU64,
    kernels: Mutex<HashMap<Kernel, Result<Loaded>>>,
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

    pub(crate) fn are_loadable(&self, current: &Current) -> bool {
        self.function(current, Kernel("copy", "unsigned")).is_ok()
    }

    fn function(&self, current: &Current, kernel: Kernel) -> Result<Handle> {
        if let Some(known) = lock(&self.kernels).get(&kernel) {
            return known.clone().map(|loaded| loaded.function);
        }
        // Compiling holds no lock, so that it does not stall threads whose kernels are ready.
        let image = self.compile(&kernel.source(), Dialect::Plain);
        let mut kernels = lock(&self.kernels);
        let load = || image.and_then(|image| self.load(current, &image, c"entry"));
        let outcome = kernels.entry(kernel).or_insert_with(load).clone();
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unsupported) {
            kernels.remove(&kernel);
        }
        outcome.map(|loaded| loaded.function)
    }

    fn load(&self, current: &Current, image: &[u8], entry: &CStr) -> Result<Loaded> {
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
            // An invalid image, no code for this GPU, bad PTX, no JIT compiler, PTX too new.
            Some(status @ (200 | 209 | 218 | 221 | 222)) => {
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn every_kernel_compiles_with_the_real_nvrtc() {
        let Some(folders) = std::env::var_os("ANYACCEL_TEST_NVRTC") else {
            // Not `eprintln!`, which the harness would hide.
            let skipped = "SKIPPED, for ANYACCEL_TEST_NVRTC is not set: compiling the kernels";
            return writeln!(std::io::stderr(), "{skipped}").unwrap();
        };
        let units = ["unsigned char", "unsigned short", "unsigned", "u64", "uint4"];
        let numbers = ["Half", "Brain", "float", "float2", "float4", "double", "double2"];
        let families: [(&[&str], &[&str]); 8] = [
            (&["find_greatest"], &["float", "double", "float2", "double2"]),
            (&["add_products"], &["float"]),
            (&["finish_reduction"], &["i64", "float", "double"]),
            (&["fold"], &["float", "double", "Half", "Brain", "float2", "double2"]),
            (&["fold"], &["int", "i64", "unsigned", "unsigned char"]),
            (&["copy", "fill", "transpose"], &units),
            (&["scale", "scale_packed"], &numbers),
            (&["conjugate", "hermitian"], &["float2", "double2"]),
        ];
        let compilers =
            crate::loader::compilers_in(&std::env::split_paths(&folders).collect::<Vec<_>>());
        assert!(!compilers.is_empty(), "there is no NVRTC in {folders:?}");
        for compiler in &compilers {
            let mut known = (0..100).map(|n| Version::new(n / 10, n % 10));
            let oldest = known.find(|&gpu| compiler.target(gpu).is_some()).unwrap();
            let rows = [(false, 64), (false, 16384), (true, 512)]
                .map(|(is_double, len)| crate::fft::rows::source(is_double, true, len));
            for source in crate::product::small::sources().chain(rows) {
                compiler.cached(&source, Dialect::Plain, oldest, None).unwrap();
            }
            if compiler.version >= Dialect::Hopper.oldest_nvrtc() {
                for source in [false, true].map(crate::product::split::source) {
                    compiler.cached(&source, Dialect::Hopper, Version::new(9, 0), None).unwrap();
                }
            }
            for (templates, arguments) in families {
                for kernel in templates.iter().flat_map(|t| arguments.iter().map(|a| Kernel(t, a)))
                {
                    for gpu in [oldest, Version::new(9, 0), Version::new(99, 0)] {
                        let (image, _) =
                            compiler.cached(&kernel.source(), Dialect::Plain, gpu, None).unwrap();
                        assert_eq!(image.starts_with(b"\x7fELF"), gpu.major() != 99, "{kernel:?}");
                    }
                }
            }
        }
    }
}

//! Each kind of operation, through NVIDIA's libraries or our own kernels.

pub(crate) mod blas;
pub(crate) mod decompose;
pub(crate) mod fft;
pub(crate) mod graph;
pub(crate) mod layout;
pub(crate) mod portable;
pub(crate) mod product;
pub(crate) mod raw;
pub(crate) mod sparse;

use anyaccel_core::{DeviceInfo, Version};

/// The plans and kernels that the operations keep for one context.
pub(crate) struct Caches {
    pub fft: fft::Cache,
    pub portable: portable::Cache,
    pub products: product::Kernels,
    pub raw: raw::Modules,
}

impl Caches {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        Self {
            fft: fft::Cache::new(),
            portable: portable::Cache::new(),
            products: product::Kernels::new(gpu, nvrtc),
            raw: raw::new_cache(),
        }
    }

    /// Gives back the device memory that nothing is using.
    pub(crate) fn evict(&self) {
        self.fft.plans.clear();
        self.portable.textures.free_dropped();
    }
}

#[cfg(test)]
mod tests {
    use super::layout::Kernel;
    use super::*;
    use crate::loader::compiler::Dialect;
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
                .map(|(is_double, len)| fft::rows::source(is_double, true, len));
            for source in product::small::sources().chain(rows) {
                compiler.cached(&source, Dialect::Plain, oldest, None).unwrap();
            }
            if compiler.version >= Dialect::Hopper.oldest_nvrtc() {
                for source in [false, true].map(product::split::source) {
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

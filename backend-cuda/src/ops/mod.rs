//! Each kind of operation, through NVIDIA's libraries or our own kernels.

pub(crate) mod blas;
pub(crate) mod decompose;
pub(crate) mod fft;
pub(crate) mod graph;
pub(crate) mod portable;
pub(crate) mod product;
pub(crate) mod raw;
pub(crate) mod routines;
pub(crate) mod sparse;

use anyaccel_core::{DeviceInfo, Version};

/// The plans and kernels that the operations keep for one context.
pub(crate) struct Caches {
    pub fft: fft::Cache,
    pub textures: portable::Textures,
    pub products: product::Kernels,
    pub pivoting: decompose::pivoting::Kernels,
    pub raw: raw::Modules,
}

impl Caches {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        Self {
            fft: fft::Cache::new(),
            textures: portable::Textures::default(),
            products: product::Kernels::new(gpu, nvrtc),
            pivoting: decompose::pivoting::Kernels::new(gpu, nvrtc),
            raw: raw::new_cache(),
        }
    }

    /// Gives back the device memory that nothing is using.
    pub(crate) fn evict(&self) {
        self.fft.plans.clear();
        self.textures.free_dropped();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::compiler::Dialect;
    use anyaccel_core::{Address, DType, Layout, Operand};
    use product::split::Form;
    use product::split::Instruction::{Mma, Wgmma};
    use std::io::Write;

    #[test]
    fn every_kernel_compiles_with_the_real_nvrtc() {
        let Some(folders) = std::env::var_os("ANYACCEL_TEST_NVRTC") else {
            // Not `eprintln!`, which the harness would hide.
            let skipped = "SKIPPED, for ANYACCEL_TEST_NVRTC is not set: compiling the kernels";
            return writeln!(std::io::stderr(), "{skipped}").unwrap();
        };
        // The suite compiles all the generated kernels, but only for the GPU that it runs on.
        let matrix = Layout::contiguous(&[64, 64]).unwrap();
        let output = Operand::new(Address::new(std::ptr::null::<u8>()), DType::BF16, matrix);
        let transpose = anyaccel_kernels::routines::copy(&output.transposed(), &output).unwrap();
        let transpose = portable::source(&transpose).unwrap();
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
            let hopper = Version::new(9, 0);
            let forms = [(Mma, Version::new(8, 0)), (Mma, Version::new(8, 6)), (Wgmma, hopper)];
            for ((instruction, capability), is_complex) in
                forms.into_iter().zip([true, false, true])
            {
                let (source, dialect) =
                    Form { instruction, capability, processors: 1 }.source(is_complex);
                if compiler.version >= dialect.oldest_nvrtc() {
                    compiler.cached(&source, dialect, capability, None).unwrap();
                }
            }
            if compiler.version >= decompose::pivoting::OLDEST_NVRTC {
                for source in [product::substitution::SOURCE, decompose::pivoting::SOURCE] {
                    compiler.cached(source, Dialect::Plain, hopper, None).unwrap();
                }
            }
            for gpu in [oldest, Version::new(9, 0), Version::new(99, 0)] {
                let (image, _) = compiler.cached(&transpose, Dialect::Portable, gpu, None).unwrap();
                assert_eq!(image.starts_with(b"\x7fELF"), gpu.major() != 99);
            }
        }
    }
}

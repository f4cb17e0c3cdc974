//! What a device can do.

use crate::ir::{Module, Operation, Scalar, Space, Type};
use crate::ops::Family;
use crate::{DType, format_bytes};
use std::fmt;

/// What a device has, or what a kernel needs of one. The runtime gives a device no work that needs more.
///
/// A backend starts from [`MINIMAL`](Self::MINIMAL) or [`FULL`](Self::FULL), and changes the fields that differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// `f64` and `Complex64`.
    pub f64: bool,
    /// Whether that is done in software. Products, FFTs, BLAS and sparse matrices in `f64` are then left to the CPU.
    pub f64_is_emulated: bool,
    /// `i64` and `u64`.
    pub i64: bool,
    /// `f16` and `bf16`, to store and convert.
    pub f16: bool,
    /// Integers of 8 and 16 bits, and tensors of `bool`.
    pub bytes: bool,
    /// Atomic updates of floats.
    pub float_atomics: bool,
    /// Sampling of textures.
    pub textures: bool,
    /// Whether `+`, `-`, `*`, `/`, `sqrt` and `mul_add` always give IEEE 754's bits. If not, a subnormal number may count
    /// as zero, and the last three may be off by an ulp.
    pub exact_floats: bool,
    /// How many threads run in lockstep, as a warp does, or 1.
    pub subgroup_size: usize,
    /// The shared memory that one block can have.
    pub shared_bytes: usize,
    /// The threads that one block can have.
    pub block_threads: usize,
    /// The size of the largest allocation.
    pub buffer_bytes: usize,
}

impl Capabilities {
    /// 32-bit numbers, and the limits that WebGPU guarantees.
    pub const MINIMAL: Self = Self {
        f64: false,
        f64_is_emulated: false,
        i64: false,
        f16: false,
        bytes: false,
        float_atomics: false,
        textures: false,
        exact_floats: false,
        subgroup_size: 1,
        shared_bytes: 16 << 10,
        block_threads: 256,
        buffer_bytes: 128 << 20,
    };

    /// Everything, with no limits, as on the CPU.
    pub const FULL: Self = Self {
        f64: true,
        f64_is_emulated: false,
        i64: true,
        f16: true,
        bytes: true,
        float_atomics: true,
        textures: true,
        exact_floats: true,
        subgroup_size: 1,
        shared_bytes: usize::MAX,
        block_threads: usize::MAX,
        buffer_bytes: usize::MAX,
    };

    #[doc(hidden)]
    pub fn f64_in_hardware(&self) -> bool {
        self.f64 && !self.f64_is_emulated
    }

    /// What every NVIDIA GPU that CUDA supports has.
    #[doc(hidden)]
    pub const CUDA: Self =
        Self { subgroup_size: 32, shared_bytes: 48 << 10, block_threads: 1024, ..Self::FULL };

    /// The least that runs a module.
    pub fn needed_by(module: &Module) -> Self {
        let uses = |scalars: &[Scalar]| scalars.iter().any(|&scalar| module.uses(scalar));
        let parameters = || module.functions.iter().flat_map(|function| &function.parameters);
        Self {
            f64: uses(&[Scalar::F64]),
            i64: uses(&[Scalar::I64, Scalar::U64]),
            f16: uses(&[Scalar::F16, Scalar::BF16]),
            bytes: uses(&[Scalar::I8, Scalar::U8, Scalar::I16, Scalar::U16]),
            float_atomics: module.expressions().any(|own| {
                matches!(own.operation, Operation::Atomic(..))
                    && own.ty.scalar().is_some_and(Scalar::is_float)
            }),
            textures: parameters().any(|parameter| matches!(parameter.ty, Type::Texture(..))),
            shared_bytes: module.bytes_in(Space::Shared),
            block_threads: module
                .functions
                .iter()
                .filter_map(|function| function.threads)
                .max()
                .unwrap_or(1),
            buffer_bytes: 0,
            ..Self::MINIMAL
        }
    }

    /// Whether kernels can use tensors of this type.
    #[inline]
    pub fn has(&self, dtype: DType) -> bool {
        match dtype.real() {
            DType::F64 => self.f64,
            DType::I64 => self.i64,
            DType::F16 | DType::BF16 => self.f16,
            DType::U8 | DType::Bool => self.bytes,
            _ => true,
        }
    }

    /// Whether the library's portable kernels for these operations are used here.
    pub fn suits(&self, family: Family, dtype: DType) -> bool {
        let is_slow = self.f64_is_emulated && dtype.real() == DType::F64 && family.is_heavy();
        family.is_portable() && self.has(dtype) && !is_slow
    }

    fn features(&self) -> [(bool, &'static str); 6] {
        [
            (self.f64, "f64"),
            (self.i64, "64-bit integers"),
            (self.f16, "half precision"),
            (self.bytes, "8- and 16-bit integers"),
            (self.float_atomics, "float atomics"),
            (self.textures, "textures"),
        ]
    }

    /// Whether only a limit can keep a kernel from running.
    #[doc(hidden)]
    #[inline]
    pub fn has_every_feature(&self) -> bool {
        self.features().iter().all(|(has, _)| *has)
    }

    /// The first thing in `needs` that is missing, in words.
    pub fn lacks(&self, needs: &Self) -> Option<String> {
        let mut features = self.features().into_iter().zip(needs.features());
        if let Some(((_, name), _)) = features.find(|((has, _), (is_needed, _))| *is_needed && !has)
        {
            return Some(name.into());
        }
        if needs.block_threads > self.block_threads {
            return Some(format!(
                "blocks of {} threads (its limit is {})",
                needs.block_threads, self.block_threads
            ));
        }
        (needs.shared_bytes > self.shared_bytes).then(|| {
            format!(
                "{} bytes of shared memory (its limit is {})",
                needs.shared_bytes, self.shared_bytes
            )
        })
    }
}

/// The limits and the missing features, as the report shows them.
impl fmt::Display for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = |limit: usize, text: String| (limit < usize::MAX).then_some(text);
        let limits = [
            limit(self.block_threads, format!("blocks of {} threads", self.block_threads)),
            limit(
                self.shared_bytes,
                format!("{} of shared memory", format_bytes(self.shared_bytes as u128)),
            ),
            limit(
                self.buffer_bytes,
                format!("buffers of {}", format_bytes(self.buffer_bytes as u128)),
            ),
        ];
        let missing = self.features().map(|(has, name)| (!has).then(|| format!("no {name}")));
        let emulated = self.f64_is_emulated.then(|| "f64 in software".into());
        let parts: Vec<_> = limits.into_iter().chain(missing).chain([emulated]).flatten().collect();
        f.write_str(&if parts.is_empty() { "no limits".into() } else { parts.join(", ") })
    }
}

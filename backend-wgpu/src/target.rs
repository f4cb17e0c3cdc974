//! What a shader can use on one GPU.

use anyaccel_core::ir::{SHUFFLE_WIDTH, Scalar};
use wgpu::Features;

/// Which operations of one precision a GPU rounds as IEEE 754 says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rounding {
    pub mul_adds: bool,
    pub quotients: bool,
    pub roots: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    pub has_i64: bool,
    /// Only with `has_i64`, since its bits are needed too.
    pub has_f64: bool,
    pub has_i64_atomics: bool,
    /// Whether every subgroup can hold a run of threads that shuffle.
    pub has_shuffles: bool,
    /// Mesa's software driver ends a thread's loops after 65,535 rounds in all, without a word. It also compiles a shader
    /// again whenever a uniform that steers it changes, so its job is a storage buffer.
    pub is_llvmpipe: bool,
    /// For `f32` and `f64`. A probe fills it in.
    pub rounding: [Rounding; 2],
}

impl Target {
    /// The optional features that shaders can make use of.
    pub(crate) const FEATURES: Features = Features::SHADER_F64
        .union(Features::SHADER_INT64)
        .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
        .union(Features::SHADER_FLOAT32_ATOMIC)
        .union(Features::SHADER_F16)
        .union(Features::SUBGROUP)
        .union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

    pub(crate) fn new(info: &wgpu::AdapterInfo, features: Features) -> Self {
        let has_i64 = features.contains(Features::SHADER_INT64);
        Self {
            has_i64,
            has_f64: has_i64 && features.contains(Features::SHADER_F64),
            has_i64_atomics: has_i64 && features.contains(Features::SHADER_INT64_ATOMIC_ALL_OPS),
            has_shuffles: features.contains(Features::SUBGROUP)
                && info.subgroup_min_size as usize >= SHUFFLE_WIDTH,
            is_llvmpipe: info.driver == "llvmpipe",
            rounding: Default::default(),
        }
    }

    pub(crate) fn rounds(&self, ty: Scalar) -> Rounding {
        self.rounding[usize::from(ty == Scalar::F64)]
    }
}

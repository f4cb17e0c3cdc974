//! How long an operation on host arrays should take in each place, going by the hardware alone.
//! Measured times then correct these figures, so they need only be right within a few times.

use super::tiling::total_bytes;
use crate::config::peak_flops;
use crate::{DType, DeviceInfo, Family};
use anyaccel_core::ops::Op;

/// Starting the driver, a context and cuBLAS.
pub(super) const START_UP: f64 = 0.5;
/// Two uploads, a launch and a download, of next to nothing.
pub(super) const GPU_LATENCY: f64 = 40e-6;
/// One of several steps that wait for each other, as a factorisation's columns do.
const GPU_STEP: f64 = 3e-6;
/// A solve's checks and substitutions take about as long as this many.
const SOLVE_OVERHEAD_STEPS: f64 = 200.0;
/// Starting one more device's lanes.
const LANE_LATENCY: f64 = 100e-6;
/// One core's `f32` arithmetic in products and in FFTs, and the bytes that it copies, in a second.
const CORE_PRODUCT_FLOPS: f64 = 70e9;
const CORE_FFT_FLOPS: f64 = 12e9;
const CORE_BYTES: f64 = 8e9;
/// The work from which the CPU wakes another thread.
const CORE_GRAIN: f64 = 50e-6;
const BUS_BYTES: f64 = 25e9;
pub(super) const TINY_PRODUCT: f64 = GPU_LATENCY / 4.0 * CORE_PRODUCT_FLOPS;

/// What the time of an operation depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub family: Family,
    pub dtype: DType,
    pub flops: f64,
    pub bytes: f64,
    /// What each further device needs a copy of.
    shared_bytes: f64,
    /// The small steps that a GPU must take one after another.
    steps: f64,
}

/// A GPU's useful `f32` and `f64` arithmetic in a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speed([f64; 2]);

impl Speed {
    /// What is assumed before CUDA has been started: a mid-range card, but with fast doubles.
    /// Assuming slow ones would keep a program that uses only those off every GPU for good.
    pub(super) const TYPICAL: Self = Self([10e12, 5e12]);

    pub(super) fn of(device: &DeviceInfo) -> Self {
        let single = 0.75 * peak_flops(device);
        // Data-centre GPUs have fast doubles, and the others about a 48th of the single rate.
        let has_doubles = device
            .compute_capability()
            .is_some_and(|c| c.minor() == 0 && (6..=10).contains(&c.major()));
        Self([single, single / if has_doubles { 2.0 } else { 48.0 }])
    }
}

/// Whether the CPU would finish before any GPU could answer. This is all that small calls pay.
#[inline]
pub(super) fn is_tiny(op: &Op) -> bool {
    match op {
        Op::Gemm(gemm) if !gemm.dimensions().contains(&1) => gemm.flops() < TINY_PRODUCT,
        Op::Blas(routine) if routine.is_level_3() => routine.flops() < TINY_PRODUCT,
        Op::Fft(fft) => fft.flops() < GPU_LATENCY / 4.0 * CORE_FFT_FLOPS,
        // Anything else only moves memory, which sending it to a GPU would do as well.
        _ => true,
    }
}

impl Work {
    pub(super) fn of(op: &Op) -> Option<Self> {
        let shared_bytes = match op {
            Op::Gemm(gemm) if gemm.row_axis() == 0 => gemm.a().bytes().min(gemm.b().bytes()),
            Op::Blas(routine) if routine.splits_along(1) => routine.operands()[1].bytes(),
            _ => 0,
        };
        let (family, dtype) = (op.family()?, op.operands().next()?.dtype());
        Some(Self {
            family,
            dtype,
            flops: op.flops(),
            bytes: total_bytes(op) as f64,
            shared_bytes: shared_bytes as f64,
            steps: 0.0,
        })
    }

    /// Systems of this order, whose matrices and whose solutions have so many elements in all.
    pub(super) fn solve(dtype: DType, order: usize, lens: [usize; 2]) -> Self {
        let (order, [matrices, elements]) = (order as f64, lens.map(|len| len as f64));
        let flops =
            2.0 * order * (matrices / 3.0 + elements) * if dtype.is_complex() { 4.0 } else { 1.0 };
        let bytes = (matrices + 2.0 * elements) * dtype.size() as f64;
        let steps = order + SOLVE_OVERHEAD_STEPS;
        Self { family: Family::Decomposition, dtype, flops, bytes, shared_bytes: 0.0, steps }
    }

    /// Three transforms of so many points, and the steps between them.
    pub(crate) fn convolution(dtype: DType, points: f64) -> Self {
        let flops = if dtype.is_complex() { 15.0 } else { 7.5 } * points * points.max(2.0).log2();
        let bytes = 2.0 * points * dtype.size() as f64;
        Self { family: Family::Fft, dtype, flops, bytes, shared_bytes: 0.0, steps: 20.0 }
    }

    /// Whether the CPU would finish before a GPU had taken its steps.
    pub(super) fn is_tiny(&self) -> bool {
        self.on_cpu(1) < self.steps * GPU_STEP / 4.0
    }

    fn is_double(&self) -> bool {
        self.dtype.real() == DType::F64
    }

    pub(super) fn on_cpu(&self, threads: usize) -> f64 {
        let rate = if self.family == Family::Fft { CORE_FFT_FLOPS } else { CORE_PRODUCT_FLOPS };
        let serial = (self.flops / rate * if self.is_double() { 2.0 } else { 1.0 })
            .max(self.bytes / CORE_BYTES / 2.0);
        serial / (serial / CORE_GRAIN).clamp(1.0, threads as f64)
    }

    pub(super) fn on_gpus(&self, gpus: &[Speed], threads: usize) -> f64 {
        let further = gpus.len() as f64 - 1.0;
        let bytes = self.bytes + further * self.shared_bytes;
        // The host's threads stage every byte, and more of them take part as there are more bytes.
        let copying =
            bytes / (CORE_BYTES * (bytes / 1e6).sqrt().clamp(1.0, threads as f64)).min(BUS_BYTES);
        let computing = self.flops
            / gpus.iter().map(|speed| speed.0[usize::from(self.is_double())]).sum::<f64>();
        // The two overlap, though never completely.
        GPU_LATENCY
            + self.steps * GPU_STEP
            + further * LANE_LATENCY
            + copying.max(computing)
            + copying.min(computing) / 3.0
    }
}

#[cfg(test)]
impl Work {
    pub(super) fn square_product(n: f64) -> Self {
        Self {
            family: Family::Product,
            dtype: DType::F32,
            flops: 2.0 * n * n * n,
            bytes: 12.0 * n * n,
            shared_bytes: 4.0 * n * n,
            steps: 0.0,
        }
    }
}

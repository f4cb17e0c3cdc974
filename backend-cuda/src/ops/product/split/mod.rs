//! `f32` and `Complex32` products on the `f16` tensor cores, after Ootomo and Yokota (2022).
//!
//! Each row of `a` and column of `b` is scaled by a power of two and split into two halves. Where
//! that breaks the error bound, the tile is flagged, and a second product kernel takes it instead.
//! Both are always queued, so the host never waits to learn which.

mod launches;
mod shape;
mod speed;

pub(crate) use launches::{Form, Instruction};
pub(crate) use shape::Mask;

use crate::context::call::Call;
use crate::context::memory::pointer;
use crate::context::module::OnDemand;
use crate::loader::compiler::Dialect;
use anyaccel_core::ops::{Gemm, Precision};
use anyaccel_core::{DType, DeviceInfo, Result, Version};
use launches::Loaded;
use shape::{Shape, TILE};
use speed::Speed;
use std::sync::OnceLock;

/// The GPUs on which [`Speed::KNOWN`] was measured.
const KNOWN_MODELS: [&str; 2] = ["H100", "H200"];
/// A smaller product does not repay compiling the kernels and timing them.
const MIN_FLOPS_TO_MEASURE: f64 = 2e9;

pub(crate) struct Kernels {
    /// There is none on a GPU that is too old.
    pub form: Option<Form>,
    /// For real and for complex products.
    loaded: [OnDemand<Loaded>; 2],
    speed: OnceLock<Speed>,
}

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        let processors = gpu.processors() as usize;
        let capability = gpu.compute_capability().filter(|own| own.major() >= 8 && processors > 0);
        let has_wgmma =
            capability == Some(Version::new(9, 0)) && nvrtc >= Dialect::Hopper.oldest_nvrtc();
        let is_known = has_wgmma
            && gpu.model().split([' ', '-']).any(|word| KNOWN_MODELS.contains(&word))
            && processors == Speed::KNOWN.processors;
        let instruction = if has_wgmma { Instruction::Wgmma } else { Instruction::Mma };
        Self {
            form: capability.map(|capability| Form { instruction, capability, processors }),
            loaded: Default::default(),
            speed: if is_known { Speed::KNOWN.into() } else { OnceLock::new() },
        }
    }

    pub(crate) fn assume_known_speed(&self) {
        _ = self.speed.set(Speed::KNOWN);
    }

    fn loaded(&self, call: &Call<'_>, is_complex: bool) -> Option<&Loaded> {
        let form = self.form?;
        self.loaded[usize::from(is_complex)].get(|| form.load(call, is_complex))
    }

    /// Times this GPU, unless its speed is known or this work is too small to care. Until then nothing is split.
    pub(super) fn prepare(&self, call: &Call<'_>, dtype: DType, precision: Precision, flops: f64) {
        if self.speed.get().is_some() || !applies(dtype, precision) || flops < MIN_FLOPS_TO_MEASURE
        {
            return;
        }
        if let Some((form, real)) = self.form.zip(self.loaded(call, false)) {
            match Speed::measure(call, real, form.processors) {
                Ok(speed) => _ = self.speed.set(speed),
                Err(error) => tracing::debug!("cuBLAS multiplies for now: {error}"),
            }
        }
    }

    /// The product as the kernels take it, if it may be split and that is the faster.
    fn plan(&self, op: &Gemm, mask: Option<Mask>) -> Option<(Gemm, Shape)> {
        let speed = self.speed.get().filter(|_| applies(op.c().dtype(), op.precision()))?;
        // The kernels write along rows.
        let [down, across] = [0, 1].map(|axis| op.c().strides()[op.row_axis() + axis].abs());
        let (op, mask) =
            if down < across { (op.transposed(), mask.map(Mask::transposed)) } else { (*op, mask) };
        Some((op, Shape::of(&op, mask))).filter(|(_, shape)| speed.favours(shape))
    }

    pub(super) fn suits(&self, op: &Gemm, mask: Option<Mask>) -> bool {
        self.plan(op, mask).is_some()
    }

    /// Whether a result of so many elements has a tile for nearly every multiprocessor.
    pub(super) fn fills_the_gpu(&self, results: usize) -> bool {
        self.form.is_some_and(|form| results >= form.processors * 31 / 32 * TILE * TILE)
    }

    /// Does the product, or the part of it that a mask leaves, and returns true, if this method suits it and there is room.
    ///
    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(super) unsafe fn run(
        &self,
        call: &mut Call<'_>,
        op: &Gemm,
        mask: Option<Mask>,
    ) -> Result<bool> {
        self.prepare(call, op.c().dtype(), op.precision(), op.flops());
        let ready = self.plan(op, mask).and_then(|(op, shape)| {
            let loaded = self.loaded(call, shape.parts == 2)?;
            Some((op, shape, loaded, call.spare_bytes(shape.workspace_bytes())?))
        });
        let Some((op, mut shape, loaded, workspace)) = ready else { return Ok(false) };
        let (mut outer, most) = (op.batch(), shape.products);
        let (count, steps) = outer.take_longest();
        for index in 0..outer.total() {
            for first in (0..count).step_by(most) {
                shape.products = most.min(count - first);
                let offsets =
                    std::array::from_fn(|i| outer.offsets(index)[i] + first as isize * steps[i]);
                let mut job = shape.job(&op, [offsets, steps], pointer(workspace));
                // SAFETY: the caller vouches for the operands, and the workspace has room for all that the job places in it.
                unsafe {
                    loaded.split(call, &shape, &mut job)?;
                    loaded.multiply(call, &shape, &mut job)?;
                }
                call.note_written();
            }
        }
        Ok(true)
    }
}

fn applies(dtype: DType, precision: Precision) -> bool {
    dtype.real() == DType::F32 && precision == Precision::Default
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use anyaccel_core::DeviceKind;

    pub(crate) fn gpu(model: &str, major: u32, processors: u32) -> DeviceInfo {
        DeviceInfo::new(DeviceKind::Cuda, "cuda:0", model)
            .with_processors(processors, 1)
            .with_compute_capability(Version::new(major, 0))
    }

    #[test]
    fn each_gpu_gets_its_form_and_only_known_ones_go_untimed() {
        use Instruction::{Mma, Wgmma};
        let choice = |model, major, processors, nvrtc| {
            let own = Kernels::new(&gpu(model, major, processors), Version::new(nvrtc, 8));
            own.form.map(|form| (form.instruction, own.speed.get().is_some()))
        };
        assert_eq!(choice("NVIDIA H100 80GB HBM3", 9, 132, 12), Some((Wgmma, true)));
        assert_eq!(choice("NVIDIA H200", 9, 132, 13), Some((Wgmma, true)));
        assert_eq!(choice("NVIDIA H100 PCIe", 9, 114, 13), Some((Wgmma, false)));
        assert_eq!(choice("NVIDIA H200", 9, 132, 11), Some((Mma, false)));
        assert_eq!(choice("NVIDIA A100", 8, 108, 11), Some((Mma, false)));
        assert_eq!(choice("NVIDIA B200", 10, 148, 13), Some((Mma, false)));
        assert_eq!(choice("Tesla V100", 7, 80, 12), None);
    }
}

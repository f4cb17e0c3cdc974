//! Chooses what multiplies: one of our two kernels where it is faster, and otherwise cuBLAS.

pub(crate) mod halving;
pub(crate) mod small;
pub(crate) mod split;
pub(crate) mod substitution;

use crate::context::call::Call;
use crate::ops::blas;
use anyaccel_core::ops::Gemm;
use anyaccel_core::{DeviceInfo, Result, Version};

pub(crate) struct Kernels {
    small: small::Kernels,
    pub split: split::Kernels,
    pub substitution: substitution::Kernels,
}

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        Self {
            small: small::Kernels::default(),
            split: split::Kernels::new(gpu, nvrtc),
            substitution: substitution::Kernels::new(gpu),
        }
    }

    pub(crate) fn leaf_order(&self) -> Option<usize> {
        self.split.form.filter(split::Form::has_fast_tensor_cores).map(|_| halving::LEAF_ORDER)
    }
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Gemm) -> Result<()> {
    // SAFETY: the caller keeps the operands live on the call's stream.
    unsafe {
        if small::run(call, &kernels.small, op)? || kernels.split.run(call, op, None)? {
            Ok(())
        } else {
            blas::gemm::run(call, op)
        }
    }
}

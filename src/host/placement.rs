//! Decides where a host function runs.

use super::offload;
use crate::runtime::Request;
use crate::{Result, Runtime};
use anyaccel_core::ops::Op;

/// Under `auto`, less arithmetic than this finishes on the CPU before CUDA could start.
const WORTH_A_GPU: f64 = 2e10;

impl Runtime {
    /// # Safety
    ///
    /// The operands are valid host memory, and nothing else uses the output.
    #[inline]
    pub(super) unsafe fn execute(&self, op: &Op) -> Result<()> {
        let on_cpu = match self.config().request {
            Request::Cpu => true,
            Request::Auto => op.flops() < WORTH_A_GPU,
            _ => false,
        };
        // SAFETY: the caller makes the same promise.
        unsafe {
            if on_cpu {
                return self.cpu().run_on_host(op);
            }
            self.with_fallback(|device| {
                if device.is_cpu() { device.run_on_host(op) } else { offload::run(device, op) }
            })
        }
    }
}

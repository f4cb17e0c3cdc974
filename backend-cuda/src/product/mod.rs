//! Chooses what multiplies: one of our two kernels where it is faster, and otherwise cuBLAS.

pub(crate) mod small;
pub(crate) mod split;

use crate::blas;
use crate::call::Call;
use anyaccel_core::Result;
use anyaccel_core::ops::Gemm;

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, op: &Gemm) -> Result<()> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        if small::run(call, op)? || split::run(call, op)? {
            Ok(())
        } else {
            blas::gemm::run(call, op)
        }
    }
}

//! What the drop-in `libblas` needs. None of it is a stable interface.

pub use crate::blas::rotations::{givens, modified_givens, modified_rotation};

use crate::{Result, Runtime};
use anyaccel_core::ops::Op;

/// Runs an operation on the caller's memory, wherever the runtime places it.
///
/// # Safety
///
/// The operands are valid host memory, and nothing else uses the outputs.
#[inline]
pub unsafe fn execute(runtime: &Runtime, op: &Op) -> Result<()> {
    let allowed;
    let op = match op {
        Op::Blas(routine) if routine.is_level_3() => {
            let mut routine = *routine;
            routine.allow(precision(runtime));
            allowed = Op::Blas(routine);
            &allowed
        }
        _ => op,
    };
    // SAFETY: the caller gives valid host memory, and no other thread uses the output.
    unsafe { runtime.execute(op) }
}

/// The arithmetic that the runtime allows products.
#[inline]
pub fn precision(runtime: &Runtime) -> crate::Precision {
    runtime.config().precision
}

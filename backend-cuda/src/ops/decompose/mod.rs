//! Dense factorisations: our own LU where it is the faster, and otherwise cuSOLVER's.

mod cusolver;
pub(crate) mod pivoting;

use crate::context::call::Call;
use crate::ops::product;
use anyaccel_core::Result;
use anyaccel_core::ops::Decompose;

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(
    call: &mut Call<'_>,
    pivoting: &pivoting::Kernels,
    products: &product::Kernels,
    op: &Decompose,
) -> Result<()> {
    // SAFETY: the caller keeps the operands live on the call's stream.
    unsafe { if pivoting.run(call, products, op)? { Ok(()) } else { cusolver::run(call, op) } }
}

//! All of BLAS, on tensors.
//!
#![doc = include_str!("../../../docs/blas.md")]
//!
#![doc = include_str!("examples.md")]

mod level1;
mod level2;
mod level3;
pub(crate) mod rotations;

pub use anyaccel_core::ops::blas::{Diagonal, Side, Triangle};
pub use level1::*;
pub use level2::*;
pub use level3::*;
pub use rotations::{rot, rotg, rotm, rotmg};

use crate::device::{Storage, View};
use crate::{Element, Result, TensorRef};
use anyaccel_core::Operand;
use anyaccel_core::ops::Op;
use smallvec::SmallVec;

/// Runs what `describe` makes of the operands: the output's, then the inputs'.
#[inline]
fn run<O: Element, T: Element, const N: usize>(
    output: &mut TensorRef<O>,
    inputs: [&TensorRef<T>; N],
    describe: impl FnOnce(&Operand, [&Operand; N]) -> Result<Op>,
) -> Result<()> {
    let (output, inputs) = (output.untyped(), inputs.map(TensorRef::untyped));
    inputs.iter().try_for_each(|input| input.storage.compute())?;
    let mut op = describe(&output.operand()?, inputs.each_ref().map(View::stored).each_ref())?;
    if let Op::Blas(routine) = &mut op {
        routine.allow(output.device().precision());
    }
    // SAFETY: the borrows give the right to write the output and keep writers from the inputs.
    unsafe { submit(&op, &output, &inputs) }
}

/// # Safety
///
/// As for [`View::submit`].
unsafe fn submit(op: &Op, first: &View<'_>, others: &[View<'_>]) -> Result<()> {
    let others: SmallVec<[&Storage; 2]> = others.iter().map(|view| view.storage).collect();
    // SAFETY: the views hold the operands, and the caller has the right to write the outputs.
    unsafe { first.submit(op, &others) }
}

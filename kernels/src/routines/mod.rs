//! Portable routines: operations written as kernels, for any backend that has no faster way of its own.
//!
//! Each function describes a launch on operands that have been validated, and that are not empty.
#![allow(clippy::eq_op)]

mod elementwise;
mod hermitian;
mod reductions;
mod strides;
#[cfg(test)]
mod tests;
mod transpose;

pub use elementwise::{conjugate, copy, fill, identity_program, plain_copy, scale};
pub use hermitian::hermitian;
pub use reductions::{fold, reduce_vector};

use anyaccel_core::Result;
use anyaccel_core::ops::{Kernel, Op};

/// The launch that does an operation's work, if there is one.
pub fn portable(op: &Op) -> Option<Result<Kernel>> {
    match op {
        Op::Fill(op) => Some(fill(op)),
        Op::Assign(op) => Some(copy(op.input(), op.output())),
        Op::Scale(op) => Some(scale(op.output(), op.output(), op.factor())),
        Op::Blas(op) => reduce_vector(op),
        _ => None,
    }
}

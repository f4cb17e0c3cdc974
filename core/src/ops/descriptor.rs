//! Operations with too many operands for [`Op`](super::Op), which every small call copies.

use super::Family;
use crate::{Backend, Operand, Result, StreamId};

/// What an operation does with an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// It stays as it is.
    Read,
    /// It is read and written.
    Update,
    /// Every element is written, and none is read.
    Overwrite,
}

/// A validated operation, for code that routes it without caring which.
pub trait Descriptor: Clone + Send + 'static {
    /// The group that it belongs to.
    const FAMILY: Family;

    /// All the memory that it touches.
    fn operands(&self) -> &[Operand];

    /// What it does with one of the operands.
    fn usage(&self, operand: usize) -> Usage;

    /// The same operation on copies of the operands.
    fn relocated(&self, copies: &[Operand]) -> Self;

    /// Hands the operation to the backend's method for it.
    ///
    /// # Safety
    ///
    /// As for the methods of [`Backend`].
    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<()>;
}

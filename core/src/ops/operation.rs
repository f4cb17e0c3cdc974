//! What every kind of operation has in common.

use super::Family;
use crate::{Backend, Operand, Queued, Result, StreamId};
use smallvec::SmallVec;
use std::any::Any;

/// An operation with this much arithmetic, or this many elements, takes far longer than recording an event.
pub(super) const LONG_FLOPS: f64 = 2e8;
pub(super) const LONG_ELEMENTS: usize = 1 << 20;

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

/// An operation's operands, in its own order, each with what is done to it.
pub type Usages<'a> = SmallVec<[(&'a Operand, Usage); 4]>;

/// A validated operation, for code that routes it without caring which kind it is.
pub trait Operation: Any + Send + Sync {
    /// The group that it belongs to, or `None` if there is nothing to do.
    fn family(&self) -> Option<Family>;

    /// All the memory that it touches.
    fn usages(&self) -> Usages<'_>;

    /// How many of the operands are the user's. Any further ones are workspaces.
    fn user_operands(&self) -> usize {
        usize::MAX
    }

    /// Whether it takes far longer than recording an event does.
    fn is_long(&self) -> bool {
        self.usages().iter().any(|(operand, _)| operand.layout().len() >= LONG_ELEMENTS)
    }

    /// The same operation on copies of the operands.
    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation>;

    /// Keeps the backend's plans for it from being evicted, for as long as the result lives.
    fn pin_plans(&self, _: &dyn Backend) -> Option<Box<dyn Any + Send + Sync>> {
        None
    }

    /// Hands the operation to the backend's method for it.
    ///
    /// # Safety
    ///
    /// As for the methods of [`Backend`].
    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued>;
}

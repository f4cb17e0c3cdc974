//! What an invocation records in place of a panic.

use crate::ir::FaultKind;
use crate::{Result, bail};

/// A cause and a source line in one word, which a GPU can report with one store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Fault(pub u32);

const CAUSE_BITS: u32 = 2;
const INDEX: u32 = 1;
const DIVISION: u32 = 2;

impl Fault {
    /// All is well.
    pub const NONE: Self = Self(0);

    /// A fault that the IR names.
    pub const fn new(kind: FaultKind, line: u32) -> Self {
        match kind {
            FaultKind::Index => Self::index(line),
            FaultKind::Division => Self::division(line),
        }
    }

    /// An index was out of bounds.
    #[inline(always)]
    pub const fn index(line: u32) -> Self {
        Self(line << CAUSE_BITS | INDEX)
    }

    /// An integer was divided by zero.
    #[inline(always)]
    pub const fn division(line: u32) -> Self {
        Self(line << CAUSE_BITS | DIVISION)
    }

    /// The error, if there was a fault.
    #[inline]
    pub fn check(self, kernel: &str) -> Result<()> {
        let cause = match self.0 % (1 << CAUSE_BITS) {
            0 => return Ok(()),
            INDEX => "used an index that is out of bounds",
            _ => "divided an integer by zero",
        };
        bail!(KernelFault, "the kernel `{kernel}` {cause}, on line {}", self.0 >> CAUSE_BITS)
    }
}

//! What an invocation notes in place of a panic.

use crate::{Result, bail};

/// A cause and a source line in one word, which a GPU can report with one store. Its prelude
/// has the same encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Fault(pub u32);

const INDEX: u32 = 1;
const DIVISION: u32 = 2;

impl Fault {
    /// All is well.
    pub const NONE: Self = Self(0);

    /// An index was out of bounds.
    #[inline(always)]
    pub const fn index(line: u32) -> Self {
        Self(line << 2 | INDEX)
    }

    /// An integer was divided by zero.
    #[inline(always)]
    pub const fn division(line: u32) -> Self {
        Self(line << 2 | DIVISION)
    }

    /// The error, if there was a fault.
    #[inline]
    pub fn check(self, kernel: &str) -> Result<()> {
        let cause = match self.0 & 3 {
            0 => return Ok(()),
            INDEX => "used an index that is out of bounds",
            _ => "divided an integer by zero",
        };
        bail!(KernelFault, "the kernel `{kernel}` {cause}, on line {}", self.0 >> 2)
    }
}

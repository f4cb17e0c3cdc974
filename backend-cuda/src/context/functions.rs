//! Compiled `#[kernel]` functions, and each stream's list of its recent ones.

use super::module::Module;
use anyaccel_core::kernel::KernelId;
use std::sync::{Arc, Weak};

const MAX_RECENT: usize = 16;

/// All that the generated code depends on.
#[derive(Clone, PartialEq)]
pub(crate) struct Variant {
    pub kernel: KernelId,
    /// The numbers of kept and of reduced loops.
    pub ranks: [usize; 2],
    /// How many neighbouring invocations a thread runs together, along each nest's innermost loop.
    pub widths: [usize; 2],
    /// Whether a count, a length or an offset can pass 31 bits, or a whole tensor's offset can be negative.
    pub is_wide: bool,
    /// Whether every whole tensor's last axis has stride 1.
    pub has_packed_rows: bool,
    /// Whether each loop of a block kernel is one dimension of the grid, so that no thread needs to divide.
    pub fits_grid: bool,
    /// Whether several of a block kernel's blocks share a warp.
    pub has_teams: bool,
    /// Whether each thread of a map runs several invocations that are not neighbours.
    pub is_spread: bool,
    /// For a chain that reduces rows, the threads that share one, and the groups of invocations that each holds.
    pub row: Option<[usize; 2]>,
    /// A bit for each argument: an input that is a value, and one that is the same across a width.
    pub uniform: u64,
    pub repeated: u64,
    /// Not just an empty list, which the C library takes a long time to compare.
    pub constants: Option<Vec<u8>>,
}

pub(crate) struct Function {
    pub module: Module,
    pub can_fault: bool,
}

/// The functions that a stream has run lately, which it finds without the context's lock.
#[derive(Default)]
pub(crate) struct Recent(Vec<(Variant, Weak<Function>)>);

impl Recent {
    pub(crate) fn find(&self, variant: &Variant) -> Option<Arc<Function>> {
        self.0.iter().rfind(|known| known.0 == *variant)?.1.upgrade()
    }

    pub(crate) fn add(&mut self, variant: &Variant, function: &Arc<Function>) {
        if self.0.len() == MAX_RECENT {
            self.0.remove(0);
        }
        self.0.push((variant.clone(), Arc::downgrade(function)));
    }
}

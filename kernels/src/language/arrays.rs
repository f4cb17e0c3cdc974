//! Indexing that records a fault in place of a panic.

use super::faults::unless_zero;
use super::{Checked, in_bounds};
use anyaccel_core::kernel::Value;

#[diagnostic::on_unimplemented(message = "a kernel cannot index `{Self}` with `{Index}`")]
pub trait Read<Index> {
    type Item;
    fn read(&self, line: u32, index: Index) -> Checked<&Self::Item>;
}

#[allow(clippy::len_without_is_empty)]
pub trait Len {
    fn len(&self) -> usize;
}

pub trait Shape<const N: usize> {
    fn shape(&self) -> [usize; N];
}

impl<T: Value, const N: usize> Read<usize> for [T; N] {
    type Item = T;

    #[inline(always)]
    fn read(&self, line: u32, index: usize) -> Checked<&T> {
        in_bounds(self.get(index), line)
    }
}

impl<T: Value, const N: usize> Len for [T; N] {
    #[inline(always)]
    fn len(&self) -> usize {
        N
    }
}

inlined! {
    pub fn place<T, const N: usize>(array: &mut [T; N], line: u32, index: usize) -> Checked<&mut T> {
        in_bounds(array.get_mut(index), line)
    }

    /// The argument of `step_by`.
    pub fn step(step: usize, line: u32) -> Checked<usize> {
        unless_zero(step == 0, line, || step)
    }
}

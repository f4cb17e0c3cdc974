//! Indexing that notes a fault in place of a panic.

use super::{Faults, inlined};
use anyaccel_core::kernel::Value;

#[diagnostic::on_unimplemented(message = "a kernel cannot index `{Self}` with `{Index}`")]
pub trait Read<Index> {
    type Item;
    fn read(&self, faults: &Faults, line: u32, index: Index) -> Self::Item;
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
    fn read(&self, faults: &Faults, line: u32, index: usize) -> T {
        if faults.in_bounds(index < N, line) { self[index] } else { T::AFTER_FAULT }
    }
}

impl<T: Value, const N: usize> Len for [T; N] {
    #[inline(always)]
    fn len(&self) -> usize {
        N
    }
}

inlined! {
    pub fn place<'a, T, const N: usize>(array: &'a mut [T; N], faults: &Faults, line: u32, index: usize) -> &'a mut T {
        &mut array[if faults.in_bounds(index < N, line) { index } else { 0 }]
    }

    /// The argument of `step_by`.
    pub fn step(step: usize, faults: &Faults, line: u32) -> usize {
        if faults.divides(step != 0, line) { step } else { 1 }
    }
}

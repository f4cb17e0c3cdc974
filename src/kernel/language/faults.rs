//! One invocation's note of what went wrong.

use super::inlined;
use anyaccel_core::kernel::Fault;
use std::cell::Cell;

#[derive(Default)]
pub struct Faults(Cell<u32>);

impl Faults {
    inlined! {
        pub fn new() -> Self {
            Self(Cell::new(0))
        }

        pub fn any(&self) -> bool {
            self.0.get() != 0
        }

        /// The greater of this fault and another.
        pub fn or(&self, other: u32) -> u32 {
            if self.0.get() > other { self.0.get() } else { other }
        }

        pub(crate) fn in_bounds(&self, holds: bool, line: u32) -> bool {
            self.0.set(self.or(if holds { 0 } else { Fault::index(line).0 }));
            holds
        }

        pub(super) fn divides(&self, holds: bool, line: u32) -> bool {
            self.0.set(self.or(if holds { 0 } else { Fault::division(line).0 }));
            holds
        }
    }
}

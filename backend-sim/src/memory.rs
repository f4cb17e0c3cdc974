//! A simulated device's allocations.

use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Address, Result, error};
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) type Span = Range<Address>;

pub(super) fn span(start: Address, bytes: usize) -> Span {
    start..start.offset(bytes as isize)
}

#[derive(Default)]
pub(super) struct Memory(BTreeMap<Address, HostBuffer>);

impl Memory {
    pub(super) fn insert(&mut self, buffer: HostBuffer) {
        self.0.insert(buffer.address(), buffer);
    }

    pub(super) fn remove(&mut self, address: Address) -> Option<HostBuffer> {
        self.0.remove(&address)
    }

    /// Fails unless the bytes lie in one allocation.
    pub(super) fn check(&self, wanted: &Span) -> Result<()> {
        match self.0.range(..=wanted.start).next_back() {
            Some((start, buffer)) if wanted.end <= span(*start, buffer.bytes()).end => Ok(()),
            _ => Err(error!(DeviceLost, "an illegal address was used")),
        }
    }
}

//! A simulated device's allocations, and which of their bytes a late failure has spoiled.

use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Address, Error, Result, error};
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) type Span = Range<Address>;

pub(super) fn span(start: Address, bytes: usize) -> Span {
    start..start.offset(bytes as isize)
}

#[derive(Default)]
pub(super) struct Memory(BTreeMap<Address, Allocation>);

struct Allocation {
    buffer: HostBuffer,
    spoiled: Vec<(Span, Error)>,
}

impl Memory {
    pub(super) fn insert(&mut self, buffer: HostBuffer) {
        self.0.insert(buffer.address(), Allocation { buffer, spoiled: Vec::new() });
    }

    pub(super) fn remove(&mut self, address: Address) -> Option<HostBuffer> {
        self.0.remove(&address).map(|allocation| allocation.buffer)
    }

    /// Fails as a GPU would where memory is freed, or another device's.
    fn find(&mut self, wanted: &Span) -> Result<&mut Allocation> {
        let found = self.0.range_mut(..=wanted.start).next_back().map(|(_, allocation)| allocation);
        let holds = |allocation: &&mut Allocation| {
            wanted.end <= span(allocation.buffer.address(), allocation.buffer.bytes()).end
        };
        found.filter(holds).ok_or_else(|| error!(DeviceLost, "an illegal address was used"))
    }

    /// The failure that spoiled any of these bytes.
    pub(super) fn spoiler(&mut self, read: &Span) -> Result<Option<Error>> {
        let overlaps = |(span, _): &&(Span, Error)| span.start < read.end && read.start < span.end;
        Ok(self.find(read)?.spoiled.iter().find(overlaps).map(|(_, error)| error.clone()))
    }

    pub(super) fn any_spoiler(&self, address: Address) -> Option<Error> {
        self.0.get(&address)?.spoiled.first().map(|(_, error)| error.clone())
    }

    /// Records that all these bytes were written, well or by a failure.
    pub(super) fn note_write(&mut self, written: &Span, failure: Option<Error>) -> Result<()> {
        let spoiled = &mut self.find(written)?.spoiled;
        let outside = |(span, error): (Span, Error)| {
            [span.start..span.end.min(written.start), span.start.max(written.end)..span.end]
                .map(|part| (part, error.clone()))
        };
        *spoiled =
            spoiled.drain(..).flat_map(outside).filter(|(span, _)| !span.is_empty()).collect();
        spoiled.extend(failure.map(|error| (written.clone(), error)));
        Ok(())
    }
}

//! Large blocks that tensors have freed. Fresh pages cost more than most operations that fill them, and the C library
//! gives large blocks back to the system at once.

use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Result, lock};
use std::sync::Mutex;

/// The C library reuses smaller blocks itself.
pub(crate) const MIN_BYTES: usize = 128 << 10;
/// Idle blocks may raise the peak of memory by this much.
const SLACK: usize = 32 << 20;
const MAX_IDLE_BYTES: usize = 512 << 20;
const MAX_IDLE_BLOCKS: usize = 64;

#[derive(Default)]
pub(crate) struct Blocks(Mutex<State>);

#[derive(Default)]
struct State {
    /// The oldest comes first.
    idle: Vec<HostBuffer>,
    used: usize,
    peak: usize,
}

/// Eight sizes to each doubling, so that similar tensors share blocks. Pages that are never written cost nothing.
pub(crate) fn capacity(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3)).unwrap_or(bytes)
}

impl State {
    /// The oldest blocks, until the rest fit in `room`.
    fn surplus(&mut self, room: usize) -> Vec<HostBuffer> {
        let mut bytes = 0;
        let fits = |block: &&HostBuffer| {
            bytes += block.bytes();
            bytes <= room
        };
        let kept = self.idle.iter().rev().take(MAX_IDLE_BLOCKS).take_while(fits).count();
        self.idle.drain(..self.idle.len() - kept).collect()
    }
}

impl Blocks {
    /// `bytes` is a [`capacity`].
    pub(crate) fn take(&self, bytes: usize) -> Result<HostBuffer> {
        let mut state = lock(&self.0);
        if let Some(position) = state.idle.iter().rposition(|block| block.bytes() == bytes) {
            state.used += bytes;
            return Ok(state.idle.remove(position));
        }
        let room = state.peak.saturating_sub(state.used.saturating_add(bytes)) + SLACK;
        let surplus = state.surplus(room);
        drop((state, surplus));
        let block = HostBuffer::new(bytes).or_else(|_| {
            lock(&self.0).idle.clear();
            HostBuffer::new(bytes)
        })?;
        let mut state = lock(&self.0);
        state.used += bytes;
        state.peak = state.peak.max(state.used);
        Ok(block)
    }

    pub(crate) fn keep(&self, block: HostBuffer) {
        let mut state = lock(&self.0);
        // A forked child frees blocks that its parent counted.
        state.used = state.used.saturating_sub(block.bytes());
        state.idle.push(block);
        let surplus = state.surplus(MAX_IDLE_BYTES);
        drop((state, surplus));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_reused_and_make_way_before_the_peak_rises() {
        let blocks = Blocks::default();
        let first = blocks.take(capacity(60 << 20)).unwrap();
        let address = first.address();
        blocks.keep(first);
        let second = blocks.take(capacity((60 << 20) - 5000)).unwrap();
        assert_eq!(second.address(), address);
        blocks.keep(second);
        let _larger = blocks.take(capacity(80 << 20)).unwrap();
        assert!(lock(&blocks.0).idle.is_empty());
    }
}

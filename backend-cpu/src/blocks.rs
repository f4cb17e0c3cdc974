//! Large blocks that tensors have freed. Fresh pages cost more than most operations that fill them, and the C library
//! gives large blocks back to the system at once.

use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Address, Result, lock};
use std::sync::Mutex;

/// The C library reuses smaller blocks itself.
pub(crate) const MIN_BYTES: usize = 128 << 10;
/// Idle blocks may raise the peak of memory by this much.
const SLACK: usize = 32 << 20;
/// A block may be this many times as large as its tensor, while all such blocks waste no more than the slack.
const MAX_EXCESS: usize = 4;
/// A block in use has its size written after its tensor's [`capacity`], where a forked child finds it too.
const NOTE_BYTES: usize = size_of::<usize>();
const MAX_IDLE_BYTES: usize = 512 << 20;
const MAX_IDLE_BLOCKS: usize = 64;

#[derive(Default)]
pub(crate) struct Blocks(Mutex<State>);

#[derive(Default)]
struct State {
    /// The oldest comes first.
    idle: Vec<HostBuffer>,
    wasted: usize,
    used: usize,
    peak: usize,
}

/// Eight sizes to each doubling, so that similar tensors share blocks. Pages that are never written cost nothing.
fn capacity(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3)).unwrap_or(bytes)
}

fn note(block: Address, bytes: usize) -> *mut usize {
    block.as_ptr::<u8>().wrapping_add(capacity(bytes)).cast()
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
    pub(crate) fn take(&self, bytes: usize) -> Result<Address> {
        let block = self.find(capacity(bytes).saturating_add(NOTE_BYTES))?;
        // SAFETY: the block has room for the note.
        unsafe { note(block.address(), bytes).write_unaligned(block.bytes()) };
        Ok(block.into_address())
    }

    fn find(&self, bytes: usize) -> Result<HostBuffer> {
        let mut state = lock(&self.0);
        let most = bytes.saturating_mul(MAX_EXCESS).min(bytes.saturating_add(SLACK - state.wasted));
        let sizes = state.idle.iter().map(HostBuffer::bytes).enumerate().rev();
        let suitable = sizes.filter(|(_, size)| (bytes..=most).contains(size));
        if let Some((position, size)) = suitable.min_by_key(|&(_, size)| size) {
            state.wasted += size - bytes;
            state.used += size;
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

    /// # Safety
    ///
    /// [`take`](Self::take) gave the address for so many bytes, and nothing uses it any longer.
    pub(crate) unsafe fn keep(&self, address: Address, bytes: usize) {
        // SAFETY: the caller gives the block up, and `take` has noted its size.
        let block =
            unsafe { HostBuffer::from_address(address, note(address, bytes).read_unaligned()) };
        let mut state = lock(&self.0);
        // A forked child frees blocks that its parent counted.
        state.wasted = state.wasted.saturating_sub(block.bytes() - NOTE_BYTES - capacity(bytes));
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
        let first = blocks.take(60 << 20).unwrap();
        // SAFETY: each block is given back with the size that it was taken for.
        unsafe {
            blocks.keep(first, 60 << 20);
            for bytes in [(60 << 20) - 5000, 40 << 20, 60 << 20] {
                assert_eq!(blocks.take(bytes).unwrap(), first);
                blocks.keep(first, bytes);
            }
        }
        let _larger = blocks.find(80 << 20).unwrap();
        assert!(lock(&blocks.0).idle.is_empty());
    }
}

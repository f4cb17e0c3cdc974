//! The small allocations that a stream has freed. Its later work can reuse them at once, since it
//! runs in order, so a loop of small operations never asks the driver for memory.

use anyaccel_core::Address;

const MAX_BLOCKS: usize = 64;
const MAX_BYTES: u64 = 4 << 20;
/// Each stream keeps at most this share of a memory limit.
const SHARE_OF_LIMIT: u64 = 1024;

/// The oldest comes first.
#[derive(Default)]
pub(crate) struct Blocks {
    idle: Vec<(Address, usize)>,
    bytes: usize,
}

impl Blocks {
    #[inline]
    pub(crate) fn take(&mut self, bytes: usize) -> Option<Address> {
        let index = self.idle.iter().rposition(|block| block.1 == bytes)?;
        self.bytes -= bytes;
        Some(self.idle.remove(index).0)
    }

    /// Keeps a block if it is small, and calls `free` with those that are not kept.
    #[inline]
    pub(crate) fn keep(
        &mut self,
        block: (Address, usize),
        limit: Option<u64>,
        mut free: impl FnMut(Address),
    ) {
        let capacity =
            limit.map_or(MAX_BYTES, |limit| MAX_BYTES.min(limit / SHARE_OF_LIMIT)) as usize;
        if block.1 > capacity / 4 {
            return free(block.0);
        }
        self.idle.push(block);
        self.bytes += block.1;
        while self.idle.len() > MAX_BLOCKS || self.bytes > capacity {
            let (oldest, bytes) = self.idle.remove(0);
            self.bytes -= bytes;
            free(oldest);
        }
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Address> + use<> {
        std::mem::take(self).idle.into_iter().map(|block| block.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_blocks_are_reused_and_the_oldest_make_way() {
        let at = |n: usize| Address::new(std::ptr::without_provenance::<u8>(n));
        let (mut blocks, mut freed) = (Blocks::default(), Vec::new());
        for (n, bytes) in [(1, 200), (2, 257), (3, 256), (4, 256), (5, 256), (6, 100)] {
            blocks.keep((at(n), bytes), Some(1 << 20), |address| freed.push(address));
        }
        assert_eq!(freed, [at(2), at(1)]);
        assert_eq!([256, 99, 200].map(|bytes| blocks.take(bytes)), [Some(at(5)), None, None]);
        assert_eq!(blocks.take_all().collect::<Vec<_>>(), [at(3), at(4), at(6)]);
    }
}

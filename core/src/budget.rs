//! Counts one device's memory against its limit.

use crate::{MemoryUsage, Result, error, format_bytes};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bytes in use on a device, and the most that may be.
#[derive(Debug)]
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

impl Budget {
    /// Starts at zero.
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), used: 0.into(), peak: 0.into() }
    }

    /// The limit, if there is one.
    pub fn limit(&self) -> Option<u64> {
        (self.limit != u64::MAX).then_some(self.limit)
    }

    /// Counts `bytes` and calls `allocate`, unless they exceed the limit.
    pub fn spend<T>(&self, bytes: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.reserve(bytes).map_err(|used| {
            let [wanted, used, limit] =
                [bytes as u64, used, self.limit].map(|n| format_bytes(n.into()));
            error!(
                OutOfMemory,
                "{wanted} would pass the memory limit of {limit}, with {used} in use"
            )
        })?;
        let allocation = allocate().inspect_err(|_| self.release(bytes))?;
        self.peak.fetch_max(before + bytes as u64, Relaxed);
        Ok(allocation)
    }

    /// Counts `bytes` if they are within the limit and `find` finds them.
    #[inline]
    pub fn spend_if<T>(&self, bytes: usize, find: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.reserve(bytes).ok()?;
        let found = find();
        match found {
            Some(_) => _ = self.peak.fetch_max(before + bytes as u64, Relaxed),
            None => self.release(bytes),
        }
        found
    }

    /// Either way, gives what was in use before.
    #[inline]
    fn reserve(&self, bytes: usize) -> Result<u64, u64> {
        let add = |used: u64| used.checked_add(bytes as u64).filter(|&total| total <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add)
    }

    /// Stops counting `bytes`.
    pub fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes as u64, Relaxed);
    }

    /// The bytes counted now.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The figures, given what the hardware has free.
    pub fn usage(&self, free: u64) -> MemoryUsage {
        let used = self.used();
        MemoryUsage::new(used, self.peak.load(Relaxed), free.min(self.limit - used))
    }
}

//! Counts of what a device has done.

use crate::{Error, Family};
use anyaccel_core::process::PerProcess;
use anyaccel_core::{format_bytes, lock};
use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const FAMILIES: usize = Family::Sparse as usize + 1;
/// Reasons that name sizes can differ without end, so the record of them starts afresh at this.
const MAX_REASONS: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Upload,
    Download,
    FromPeer,
}

#[derive(Default)]
pub(super) struct Counters {
    operations: [AtomicU64; FAMILIES],
    transfers: [AtomicU64; 3],
    bytes: [AtomicU64; 3],
    fused: AtomicU64,
    fallbacks: AtomicU64,
    recomputations: AtomicU64,
    reasons: PerProcess<Mutex<HashSet<String>>>,
}

impl Counters {
    #[inline]
    pub(super) fn count_operation(&self, family: Family) {
        self.operations[family as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn count_fused(&self, operations: usize) {
        self.fused.fetch_add(operations as u64, Relaxed);
    }

    pub(super) fn count_transfer(&self, direction: Direction, bytes: usize) {
        self.transfers[direction as usize].fetch_add(1, Relaxed);
        self.bytes[direction as usize].fetch_add(bytes as u64, Relaxed);
    }

    /// Returns whether the reason is new.
    pub(super) fn count_fallback(&self, reason: &Error) -> bool {
        self.fallbacks.fetch_add(1, Relaxed);
        self.is_new(reason)
    }

    /// Returns whether the reason is new.
    pub(super) fn count_recomputation(&self, reason: &Error) -> bool {
        self.recomputations.fetch_add(1, Relaxed);
        self.is_new(reason)
    }

    fn is_new(&self, reason: &Error) -> bool {
        let mut reasons = lock(self.reasons.get_or_init(Mutex::default));
        if reasons.len() == MAX_REASONS {
            reasons.clear();
        }
        reasons.insert(reason.to_string())
    }

    pub(super) fn read(&self, name: &str, compilations: u64) -> DeviceStats {
        let load = |counter: &AtomicU64| counter.load(Relaxed);
        DeviceStats {
            name: name.to_owned(),
            operations: self.operations.each_ref().map(load),
            transfers: self.transfers.each_ref().map(load),
            bytes: self.bytes.each_ref().map(load),
            fused: load(&self.fused),
            fallbacks: load(&self.fallbacks),
            recomputations: load(&self.recomputations),
            compilations,
        }
    }
}

/// What one device has done since its runtime was built.
#[derive(Clone, Debug)]
pub struct DeviceStats {
    name: String,
    operations: [u64; FAMILIES],
    transfers: [u64; 3],
    bytes: [u64; 3],
    fused: u64,
    fallbacks: u64,
    recomputations: u64,
    compilations: u64,
}

impl DeviceStats {
    /// The device's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The operations that it ran itself. A call that was cut into tiles counts once for each, and a fused chain
    /// counts once.
    pub fn operations(&self) -> u64 {
        self.operations.iter().sum()
    }

    /// The [`operations`](Self::operations) of one family.
    pub fn operations_of(&self, family: Family) -> u64 {
        self.operations[family as usize]
    }

    /// How often an operation ran inside a later one's kernel, and its result was not stored.
    pub fn fused(&self) -> u64 {
        self.fused
    }

    /// The copies from host arrays.
    pub fn uploads(&self) -> u64 {
        self.transfers[Direction::Upload as usize]
    }

    /// The copies to host arrays.
    pub fn downloads(&self) -> u64 {
        self.transfers[Direction::Download as usize]
    }

    /// The copies that came straight from another GPU. A staged copy is a download and an upload.
    pub fn peer_copies(&self) -> u64 {
        self.transfers[Direction::FromPeer as usize]
    }

    /// The size of all [`uploads`](Self::uploads).
    pub fn bytes_uploaded(&self) -> u64 {
        self.bytes[Direction::Upload as usize]
    }

    /// The size of all [`downloads`](Self::downloads).
    pub fn bytes_downloaded(&self) -> u64 {
        self.bytes[Direction::Download as usize]
    }

    /// How often work that was meant for this device went elsewhere.
    pub fn fallbacks(&self) -> u64 {
        self.fallbacks
    }

    /// How often an `eigh`, an SVD or a refined `solve` failed its check, and was done again by a safer method.
    pub fn recomputations(&self) -> u64 {
        self.recomputations
    }

    /// The GPU kernels that it has compiled, because neither cache had them.
    pub fn compilations(&self) -> u64 {
        self.compilations
    }
}

impl fmt::Display for DeviceStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [products, ffts] =
            [Family::Product, Family::Fft].map(|family| self.operations_of(family));
        write!(
            f,
            "{}: {} operations ({products} products, {ffts} FFTs)",
            self.name,
            self.operations()
        )?;
        for (index, name) in ["uploads", "downloads", "peer copies"].into_iter().enumerate() {
            write!(
                f,
                ", {} {name} ({})",
                self.transfers[index],
                format_bytes(self.bytes[index].into())
            )?;
        }
        if self.recomputations > 0 {
            write!(f, ", {} recomputations", self.recomputations)?;
        }
        write!(f, ", {} fallbacks, {} compilations", self.fallbacks, self.compilations)
    }
}

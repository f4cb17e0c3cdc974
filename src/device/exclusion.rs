//! Keeps a replay's use of a tensor apart from other threads' uses.
//!
//! Borrows do that for every other operation, but a recording holds none. So an allocation that has
//! been recorded has a lock, which each operation takes while it runs, or is queued.

use super::{Access, Storage, Usage};
use anyaccel_core::process::Uninherited;
use std::cell::Cell;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// A forked child has no lock, and cannot replay what it inherited.
#[derive(Default)]
pub(super) struct Exclusion(OnceLock<Uninherited<RwLock<()>>>);

impl Exclusion {
    /// Returns false if an ancestor process began it.
    pub(super) fn begin(&self) -> bool {
        self.0.get_or_init(|| Uninherited::new(RwLock::default())).get().is_some()
    }

    #[inline]
    fn lock(&self) -> Option<&RwLock<()>> {
        self.0.get()?.get()
    }
}

thread_local! {
    /// An operation's inner steps touch only its own tensors and new ones, so they take no lock.
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct Held<'a>(Vec<RwLockReadGuard<'a, ()>>, Vec<RwLockWriteGuard<'a, ()>>);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        IS_HOLDING.set(false);
    }
}

/// Locks those of the allocations that have been recorded. Each comes with whether it is written.
#[inline]
pub(super) fn hold<'a>(uses: impl IntoIterator<Item = (&'a Storage, bool)>) -> Option<Held<'a>> {
    let locks =
        uses.into_iter().filter_map(|(storage, writes)| Some((storage.exclusion.lock()?, writes)));
    let locks: Vec<_> = locks.collect();
    (!locks.is_empty() && !IS_HOLDING.replace(true)).then(|| take_in_order(locks))
}

#[inline]
pub(super) fn hold_all<'a>(accesses: &[Access<'a>]) -> Option<Held<'a>> {
    hold(accesses.iter().map(|access| (access.view.storage, access.usage != Usage::Read)))
}

fn take_in_order(mut locks: Vec<(&RwLock<()>, bool)>) -> Held<'_> {
    locks.sort_unstable_by_key(|&(lock, writes)| (std::ptr::from_ref(lock), !writes));
    locks.dedup_by_key(|(lock, _)| std::ptr::from_ref(*lock));
    let mut held = Held::default();
    for (lock, writes) in locks {
        match writes {
            true => held.1.push(lock.write().unwrap_or_else(PoisonError::into_inner)),
            false => held.0.push(lock.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }
    held
}

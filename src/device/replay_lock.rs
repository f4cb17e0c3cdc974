//! The replay lock, which keeps a replay's use of a tensor apart from other threads' uses.
//!
//! Borrows do that for every other operation, but a recording holds none. So an operation locks those of its
//! allocations that are in a recording, for as long as it runs or is being queued. A request is granted whole or
//! not at all, and a thread never waits for its own, so no order of locking is needed.

use super::{Access, Storage, Usage, recorder};
use crate::Result;
use anyaccel_core::process::PerProcess;
use anyaccel_core::{bail, lock};
use smallvec::SmallVec;
use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};

static REQUESTS: PerProcess<(Mutex<Requests>, Condvar)> = PerProcess::new();

thread_local! {
    /// How many requests this thread holds. Its address identifies the thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The addresses of allocations, sorted, each with whether it is written.
type Uses = SmallVec<[(usize, bool); 4]>;

#[derive(Default)]
struct Requests {
    /// Granted and waiting ones, oldest first.
    queue: Vec<Request>,
    tickets: u64,
}

struct Request {
    ticket: u64,
    thread: usize,
    uses: Uses,
    is_granted: bool,
    runs_user_code: bool,
}

impl Request {
    fn conflicts_with(&self, other: &Self) -> bool {
        let clashes = |&(address, writes): &(usize, bool)| {
            let found = other.uses.binary_search_by_key(&address, |other| other.0);
            found.is_ok_and(|index| writes || other.uses[index].1)
        };
        self.thread != other.thread && self.uses.iter().any(clashes)
    }
}

impl Requests {
    /// Grants the request if it can. Earlier ones go first, so that readers cannot starve a replay, unless
    /// they may be waiting for this one: for its thread's other requests, or for user code that waits.
    fn try_grant(&mut self, ticket: u64, is_nested: bool) -> bool {
        let index = self.queue.partition_point(|request| request.ticket < ticket);
        let may_overtake = is_nested
            || self.queue.iter().any(|request| request.is_granted && request.runs_user_code);
        let is_blocked = self.queue.iter().any(|other| {
            (other.is_granted || other.ticket < ticket && !may_overtake)
                && self.queue[index].conflicts_with(other)
        });
        self.queue[index].is_granted = !is_blocked;
        !is_blocked
    }
}

/// A granted request.
pub(super) struct ReplayGuard {
    requests: &'static (Mutex<Requests>, Condvar),
    ticket: u64,
}

impl ReplayGuard {
    fn wait_for(mut uses: Uses, runs_user_code: bool) -> Self {
        uses.sort_unstable_by_key(|&(address, writes)| (address, !writes));
        uses.dedup_by_key(|(address, _)| *address);
        let (thread, depth) =
            DEPTH.with(|depth| (std::ptr::from_ref(depth).addr(), depth.replace(depth.get() + 1)));
        let shared @ (requests, changed) = REQUESTS.get_or_init(Default::default);
        let mut requests = lock(requests);
        requests.tickets += 1;
        let ticket = requests.tickets;
        requests.queue.push(Request { ticket, thread, uses, is_granted: false, runs_user_code });
        while !requests.try_grant(ticket, depth > 0) {
            requests = changed.wait(requests).unwrap_or_else(PoisonError::into_inner);
        }
        if runs_user_code {
            changed.notify_all();
        }
        Self { requests: shared, ticket }
    }
}

impl Drop for ReplayGuard {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        let mut requests = lock(&self.requests.0);
        requests.queue.retain(|request| request.ticket != self.ticket);
        if requests.queue.iter().any(|request| !request.is_granted) {
            self.requests.1.notify_all();
        }
    }
}

#[inline]
fn lock_recorded<'a>(
    uses: impl IntoIterator<Item = (&'a Storage, bool)>,
    runs_user_code: bool,
) -> Option<ReplayGuard> {
    let (mut recorded, time) = (Uses::new(), recorder::time_of_unrecorded_work());
    for (storage, writes) in uses {
        if let Some(time) = time {
            storage.note_unrecorded_use(time, writes);
        }
        if storage.is_recorded() {
            recorded.push((std::ptr::from_ref(storage).addr(), writes));
        }
    }
    (!recorded.is_empty()).then(|| ReplayGuard::wait_for(recorded, runs_user_code))
}

/// Locks those of the allocations that are in a recording. Each comes with whether it is written.
#[inline]
pub(super) fn lock_storages<'a>(
    uses: impl IntoIterator<Item = (&'a Storage, bool)>,
) -> Option<ReplayGuard> {
    lock_recorded(uses, false)
}

#[inline]
pub(super) fn lock_accesses(accesses: &[Access<'_>]) -> Option<ReplayGuard> {
    lock_recorded(accesses.iter().map(as_use), false)
}

/// [`lock_accesses`] round a closure of the user's, which may do anything.
pub(super) fn lock_for_user_code(accesses: &[Access<'_>]) -> Option<ReplayGuard> {
    lock_recorded(accesses.iter().map(as_use), true)
}

#[inline]
fn as_use<'a>(access: &Access<'a>) -> (&'a Storage, bool) {
    (access.view.storage, access.usage != Usage::Read)
}

/// A replay under the lock could change what the closure was lent, or wait for another such closure.
pub(super) fn refuse_replay_while_locked() -> Result<()> {
    if DEPTH.get() > 0 {
        bail!(
            InvalidArgument,
            "a recording cannot be replayed inside a `raw` closure that was given a recorded tensor: replay it before or after"
        );
    }
    Ok(())
}

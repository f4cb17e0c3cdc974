//! Refuses a recording whose replay would not do what its closure did.

use super::recorder::{self, KeptAccess, OpenRecording, Step};
use super::{Storage, Usage};
use crate::Result;
use anyaccel_core::bail;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// What recordings need to know of an allocation. Times are those of [`recorder::now`].
pub(super) struct RecordingState {
    /// How many of the references to it belong to recordings.
    pub recorded_uses: AtomicUsize,
    allocated: u64,
    /// The last read and the last write by a thread that was not recording, while another was.
    unrecorded: [AtomicU64; 2],
}

impl RecordingState {
    #[inline]
    pub(super) fn new() -> Self {
        Self { recorded_uses: 0.into(), allocated: recorder::now(), unrecorded: Default::default() }
    }
}

impl Storage {
    #[inline]
    pub(super) fn is_recorded(&self) -> bool {
        self.recording_state.recorded_uses.load(Ordering::Acquire) > 0
    }

    #[cold]
    pub(super) fn note_unrecorded_use(&self, time: u64, writes: bool) {
        self.recording_state.unrecorded[usize::from(writes)].fetch_max(time, Ordering::Relaxed);
        self.device.0.last_unrecorded_work.fetch_max(time, Ordering::Relaxed);
    }
}

/// Whether a tensor owns the allocation, and not just recordings and pending results.
pub(super) fn has_owner(storage: &Arc<Storage>) -> bool {
    Storage::other_owners(storage) > 0
}

/// Whether the closure, and what it returns, have types that can own a tensor.
#[derive(Clone, Copy)]
pub(super) struct Ownership {
    pub by_closure: bool,
    pub by_result: bool,
}

/// All that a recording does with one allocation.
struct Summary<'a> {
    first: &'a KeptAccess,
    had_owner: bool,
    is_written: bool,
}

fn summarise(steps: &[Step]) -> Vec<Summary<'_>> {
    let (mut places, mut summaries) = (HashMap::new(), Vec::new());
    for step in steps {
        let operands = step.accesses.iter().zip(&step.had_owner);
        for (access, &had_owner) in operands.take(step.work.user_operands()) {
            let place = *places.entry(Arc::as_ptr(&access.storage)).or_insert_with(|| {
                summaries.push(Summary { first: access, had_owner, is_written: false });
                summaries.len() - 1
            });
            summaries[place].is_written |= access.usage != Usage::Read;
        }
    }
    summaries
}

/// `start` is the time at which the recording began.
pub(super) fn check(
    recording: &OpenRecording,
    steps: &[Step],
    start: u64,
    ownership: Ownership,
) -> Result<()> {
    let (summaries, is_recent) =
        (summarise(steps), |time: &AtomicU64| time.load(Ordering::Relaxed) >= start);
    let is_shared = |summary: &Summary<'_>| {
        let [read, write] = &summary.first.storage.recording_state.unrecorded;
        is_recent(write) || summary.is_written && is_recent(read)
    };
    if summaries.iter().any(is_shared)
        || recording.misses_work()
        || steps.is_empty() && is_recent(&recording.device.0.last_unrecorded_work)
    {
        bail!(
            NotRecordable,
            "another thread, or a rayon task, did work that the recording would leave out: only the thread that calls `record` is recorded"
        );
    }
    check_for_rebinding(&summaries, start, ownership)
}

/// After `x = x.mul(2.0)?`, a replay reads the old `x` again. That shows as an input which has lost
/// its owner, and a result which has kept one.
fn check_for_rebinding(summaries: &[Summary<'_>], start: u64, ownership: Ownership) -> Result<()> {
    let (new, old): (Vec<_>, Vec<_>) = summaries
        .iter()
        .partition(|summary| summary.first.storage.recording_state.allocated >= start);
    let results: Vec<_> =
        new.iter().filter(|new| new.is_written && has_owner(&new.first.storage)).collect();
    let is_replaced = |old: &&&Summary<'_>| {
        let (storage, usage) = (&old.first.storage, old.first.usage);
        // A closure may also use up a tensor that it owns, and return a new one.
        let has_successor = || match ownership.by_closure {
            true => {
                results.iter().filter(|new| new.first.storage.bytes == storage.bytes).count()
                    > usize::from(ownership.by_result)
            }
            false => !results.is_empty(),
        };
        usage != Usage::Overwrite && old.had_owner && !has_owner(storage) && has_successor()
    };
    if let Some(Summary { first, .. }) = old.iter().find(is_replaced) {
        bail!(
            NotRecordable,
            "the closure replaced a tensor that it had read ({} {:?}), so each replay would start from the old one: change it in place, as in `x.mul_assign(2.0)?` or `x.assign(&new)?`, not `x = x.mul(2.0)?`",
            first.region.dtype(),
            first.region.shape()
        );
    }
    Ok(())
}

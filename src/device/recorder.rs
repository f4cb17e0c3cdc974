//! Notes the operations that a thread runs while it is recording.

use super::replayable::{self, Ownership};
use super::verification::Checkable;
use super::{Access, Device, Storage, Usage, View};
use crate::Result;
use anyaccel_core::{Region, bail, lock};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

/// An [`Access`] that keeps its allocation alive, and counts as a recording's share of it.
pub(super) struct KeptAccess {
    pub storage: Arc<Storage>,
    pub region: Region,
    pub usage: Usage,
}

impl KeptAccess {
    pub(super) fn new(storage: Arc<Storage>, region: Region, usage: Usage) -> Self {
        storage.recording_state.recorded_uses.fetch_add(1, Ordering::SeqCst);
        Self { storage, region, usage }
    }

    pub(super) fn borrow(&self) -> Access<'_> {
        Access { view: View { storage: &self.storage, region: self.region }, usage: self.usage }
    }
}

impl Drop for KeptAccess {
    fn drop(&mut self) {
        self.storage.recording_state.recorded_uses.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(super) struct Step {
    pub work: Box<dyn Checkable>,
    pub accesses: Vec<KeptAccess>,
    /// For each access, whether anything but recordings owned its allocation at the time.
    pub had_owner: Vec<bool>,
    _plans: Option<Box<dyn Any + Send + Sync>>,
}

/// What becomes of the operations that a thread runs.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    Recording,
    /// They are the library's own steps, or a replay, which no recording could be missing.
    Inner,
}

/// A recording whose closure is running, as the launches that it defers know it.
pub(super) struct OpenRecording {
    pub device: Device,
    misses_work: AtomicBool,
    /// What a tensor owned when a deferred launch read it. It may have lost that by the time the launch runs.
    owned: Mutex<HashMap<usize, Weak<Storage>>>,
}

impl OpenRecording {
    /// One of its deferred launches has run outside it.
    pub(super) fn note_missing_work(&self) {
        self.misses_work.store(true, Ordering::Relaxed);
    }

    pub(super) fn misses_work(&self) -> bool {
        self.misses_work.load(Ordering::Relaxed)
    }

    pub(super) fn note_deferred_read(&self, storage: &Arc<Storage>) {
        if replayable::has_owner(storage) {
            lock(&self.owned).insert(Arc::as_ptr(storage).addr(), Arc::downgrade(storage));
        }
    }

    fn had_owner(&self, storage: &Arc<Storage>) -> bool {
        replayable::has_owner(storage)
            || lock(&self.owned).contains_key(&Arc::as_ptr(storage).addr())
    }
}

struct Notes {
    recording: Arc<OpenRecording>,
    start: u64,
    steps: Vec<Step>,
}

thread_local! {
    /// Apart from the notes, so that asking costs other operations next to nothing.
    static MODE: Cell<Mode> = const { Cell::new(Mode::Plain) };
    static NOTES: RefCell<Option<Notes>> = const { RefCell::new(None) };
}

/// Ticks when a recording starts.
static CLOCK: AtomicU64 = AtomicU64::new(0);
static OPEN_RECORDINGS: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(super) fn now() -> u64 {
    CLOCK.load(Ordering::Relaxed)
}

/// The time, if another thread's recording could be missing what this thread does now.
#[inline]
pub(super) fn time_of_unrecorded_work() -> Option<u64> {
    (OPEN_RECORDINGS.load(Ordering::Relaxed) > 0 && MODE.get() == Mode::Plain).then(now)
}

#[inline]
pub(crate) fn is_active() -> bool {
    MODE.get() == Mode::Recording
}

/// The recording that this thread's operations go to.
#[inline]
pub(super) fn current() -> Option<Arc<OpenRecording>> {
    is_active().then(|| NOTES.with_borrow(|notes| Some(notes.as_ref()?.recording.clone())))?
}

fn in_mode<R>(mode: Mode, work: impl FnOnce() -> R) -> R {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _restore = Restore(MODE.replace(mode));
    work()
}

/// Leaves `work` out of any recording. Nothing that it computes may change between replays.
#[inline]
pub(crate) fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    in_mode(Mode::Inner, work)
}

/// Fails if this thread is recording, for what a replay could not do again.
#[inline]
pub(crate) fn refuse(deed: &str) -> Result<()> {
    if is_active() {
        bail!(
            NotRecordable,
            "{deed} cannot be part of a recording: do it before or after `record`"
        );
    }
    Ok(())
}

/// Calls `work`, and returns what it did on the device if a replay would do the same.
pub(super) fn collect(
    device: &Device,
    ownership: Ownership,
    work: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<Step>> {
    struct Open<'a>(&'a Device);
    impl Drop for Open<'_> {
        fn drop(&mut self) {
            NOTES.take();
            OPEN_RECORDINGS.fetch_sub(1, Ordering::Relaxed);
            self.0.0.open_recordings.fetch_sub(1, Ordering::Relaxed);
        }
    }
    refuse("another recording")?;
    let start = CLOCK.fetch_add(1, Ordering::Relaxed) + 1;
    let recording = Arc::new(OpenRecording {
        device: device.clone(),
        misses_work: false.into(),
        owned: Mutex::default(),
    });
    if NOTES
        .try_with(|notes| {
            notes.replace(Some(Notes { recording: recording.clone(), start, steps: Vec::new() }))
        })
        .is_err()
    {
        bail!(NotRecordable, "a thread that is ending cannot record");
    }
    OPEN_RECORDINGS.fetch_add(1, Ordering::Relaxed);
    device.0.open_recordings.fetch_add(1, Ordering::Relaxed);
    let _open = Open(device);
    abandon_before_other_rayon_tasks(start);
    in_mode(Mode::Recording, || work().and_then(|()| device.flush_own()))?;
    let Some(Notes { steps, .. }) = NOTES.take() else {
        bail!(
            NotRecordable,
            "the closure waited for rayon, and this thread ran other rayon tasks meanwhile: move the parallel loop out of `record`"
        )
    };
    replayable::check(&recording, &steps, start, ownership).map(|()| steps)
}

/// A rayon worker that waits runs other tasks, which must be neither recorded nor refused. Before any
/// task of its own queue it runs the one spawned here, and before it steals one it runs the broadcast.
fn abandon_before_other_rayon_tasks(start: u64) {
    let abandon = move || {
        let is_ours = |notes: &mut Notes| notes.start == start;
        if NOTES.with_borrow_mut(|notes| notes.take_if(is_ours)).is_some() {
            MODE.set(Mode::Plain);
        }
    };
    if rayon::current_thread_index().is_some() {
        rayon::spawn(abandon);
        rayon::spawn_broadcast(move |_| abandon());
    }
}

/// Runs an operation, and notes it if it succeeds.
///
/// # Safety
///
/// As for [`Device::dispatch`].
#[cold]
pub(super) unsafe fn run_and_note(
    device: &Device,
    work: &dyn Checkable,
    accesses: &[Access<'_>],
) -> Result<()> {
    let recording = current();
    if recording.as_ref().is_some_and(|recording| recording.device != *device) {
        refuse(&format!("work on another device, here {device},"))?;
    }
    let keep = |&Access { view, usage }: &Access<'_>| match view.storage.share() {
        Some(storage) => Ok(KeptAccess::new(storage, view.region, usage)),
        None => bail!(NotRecordable, "a recording would outlive memory that another library lends"),
    };
    let kept: Vec<_> = accesses.iter().map(keep).collect::<Result<_>>()?;
    // SAFETY: the accesses are the operands, and the caller has the right to write the written ones.
    unrecorded(|| unsafe { device.dispatch(work, accesses) })?;
    let had_owner =
        |access: &KeptAccess| recording.as_ref().is_some_and(|own| own.had_owner(&access.storage));
    let step = Step {
        _plans: work.pin_plans(device.backend()?),
        work: work.boxed(),
        had_owner: kept.iter().map(had_owner).collect(),
        accesses: kept,
    };
    NOTES.with_borrow_mut(|notes| notes.as_mut().map(|notes| notes.steps.push(step)));
    Ok(())
}

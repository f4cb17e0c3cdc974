//! Notes the operations that a thread runs while it is recording.

use super::operation::Operation;
use super::{Access, Device, Storage, Usage, View};
use crate::Result;
use anyaccel_core::{Operand, bail};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// An [`Access`] that keeps its allocation alive.
pub(super) struct KeptAccess {
    pub storage: Arc<Storage>,
    pub operand: Operand,
    pub usage: Usage,
}

impl KeptAccess {
    pub(super) fn borrow(&self) -> Access<'_> {
        Access { view: View { storage: &self.storage, operand: self.operand }, usage: self.usage }
    }
}

pub(super) struct Step {
    pub work: Box<dyn Operation>,
    pub accesses: Vec<KeptAccess>,
    _plans: Option<Box<dyn Any + Send + Sync>>,
}

thread_local! {
    /// Apart from the list, so that asking costs other operations next to nothing.
    static IS_ACTIVE: Cell<bool> = const { Cell::new(false) };
    static NOTES: RefCell<Option<(Device, Vec<Step>)>> = const { RefCell::new(None) };
}

#[inline]
pub(super) fn is_active() -> bool {
    IS_ACTIVE.get()
}

fn with_activity<R>(is_active: bool, work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ACTIVE.set(self.0);
        }
    }
    let _restore = Restore(IS_ACTIVE.replace(is_active));
    work()
}

/// Leaves `work` out of any recording. Nothing that it computes may change between replays.
#[inline]
pub(crate) fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    with_activity(false, work)
}

/// Fails if this thread is recording, for what a replay could not do again.
#[inline]
pub(super) fn refuse(deed: &str) -> Result<()> {
    if is_active() {
        bail!(
            NotRecordable,
            "{deed} cannot be part of a recording: do it before or after `record`"
        );
    }
    Ok(())
}

/// Calls `work`, and returns what it did on the device.
pub(super) fn collect(device: &Device, work: &mut dyn FnMut() -> Result<()>) -> Result<Vec<Step>> {
    struct Forget;
    impl Drop for Forget {
        fn drop(&mut self) {
            NOTES.take();
        }
    }
    refuse("another recording")?;
    if NOTES.try_with(|notes| notes.replace(Some((device.clone(), Vec::new())))).is_err() {
        bail!(NotRecordable, "a thread that is ending cannot record");
    }
    let _forget = Forget;
    with_activity(true, work)?;
    Ok(NOTES.take().map_or(Vec::new(), |notes| notes.1))
}

/// Runs an operation, and notes it if it succeeds.
///
/// # Safety
///
/// As [`Operation`] says.
#[cold]
pub(super) unsafe fn run_and_note(
    device: &Device,
    work: &dyn Operation,
    accesses: &[Access<'_>],
) -> Result<()> {
    if NOTES.with_borrow(|notes| notes.as_ref().is_some_and(|notes| notes.0 != *device)) {
        refuse(&format!("work on another device, here {device},"))?;
    }
    let keep = |&Access { view, usage }: &Access<'_>| match view.storage.share() {
        Some(storage) if storage.exclusion.begin() => {
            Ok(KeptAccess { storage, operand: view.operand, usage })
        }
        Some(_) => {
            bail!(NotRecordable, "the tensor is in a recording of the process that forked this one")
        }
        None => bail!(NotRecordable, "a recording would outlive memory that another library lends"),
    };
    let kept = accesses.iter().map(keep).collect::<Result<_>>()?;
    // SAFETY: the caller makes the same promises.
    unrecorded(|| unsafe { device.submit(work, accesses) })?;
    let step = Step { _plans: work.plans(device.backend()?), work: work.boxed(), accesses: kept };
    NOTES.with_borrow_mut(|notes| notes.iter_mut().next().map(|notes| notes.1.push(step)));
    Ok(())
}

//! Library handles that any stream can borrow, since they are slow to make.

use crate::sys::Handle;
use anyaccel_core::{Result, lock};
use std::sync::Mutex;

#[derive(Default)]
pub(crate) struct Handles(Mutex<Vec<Handle>>);

impl Handles {
    /// Calls `work` with a handle that no other thread has, which is made if none is idle.
    pub(crate) fn lend<T>(
        &self,
        create: impl FnOnce() -> Result<Handle>,
        work: impl FnOnce(Handle) -> Result<T>,
    ) -> Result<T> {
        let idle = lock(&self.0).pop();
        let handle = idle.map_or_else(create, Ok)?;
        let outcome = work(handle);
        lock(&self.0).push(handle);
        outcome
    }

    pub(crate) fn take_all(&self) -> Vec<Handle> {
        std::mem::take(&mut lock(&self.0))
    }
}

//! Makes a context current for one call, and then restores the caller's own.

use crate::sys::Handle;
use crate::sys::driver::{Api, call};
use crate::sys::life::Permit;
use anyaccel_core::{Result, bail};
use std::cell::Cell;
use std::sync::{PoisonError, RwLock};

/// A wait for a whole context fails during any capture in it, and spoils that. So they take turns.
static CAPTURES: RwLock<()> = RwLock::new(());

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
}

/// Holds other threads' waits for a context back during `capture`, and refuses this thread's.
pub(crate) fn without_context_waits<R>(capture: impl FnOnce() -> R) -> R {
    let _alone = CAPTURES.write().unwrap_or_else(PoisonError::into_inner);
    IS_CAPTURING.set(true);
    let outcome = capture();
    IS_CAPTURING.set(false);
    outcome
}

/// Runs calls that may wait for the whole context, once no capture is under way.
pub(crate) fn outside_captures<R>(calls: impl FnOnce() -> Result<R>) -> Result<R> {
    if IS_CAPTURING.get() {
        bail!(Unsupported, "a graph cannot wait for its context");
    }
    let _shared = CAPTURES.read().unwrap_or_else(PoisonError::into_inner);
    calls()
}

/// A context that stays valid while it is used.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub api: &'static Api,
    pub handle: Handle,
}

/// Proof that a context is current on this thread.
pub(crate) struct Current {
    pub api: &'static Api,
    _permit: Permit,
}

impl Context {
    #[inline]
    pub(crate) fn enter(&self) -> Result<Current> {
        self.push(Permit::new()?)
    }

    /// For destructors, which have nothing to do if CUDA is gone.
    #[inline]
    pub(crate) fn enter_for_cleanup(&self) -> Option<Current> {
        self.push(Permit::for_cleanup()?).ok()
    }

    #[inline]
    fn push(&self, permit: Permit) -> Result<Current> {
        // SAFETY: the context is valid, and `Current` pops it on this thread.
        unsafe { call!(self.api, cuCtxPushCurrent_v2(self.handle)) }?;
        Ok(Current { api: self.api, _permit: permit })
    }
}

impl Current {
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: a context is current.
        outside_captures(|| unsafe { call!(self.api, cuCtxSynchronize()) })
    }

    /// Runs a library's calls that make a handle or a plan.
    pub(crate) fn set_up(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        outside_captures(|| {
            calls()?;
            // They can return while work of theirs is queued on the default stream, which ours do not wait
            // for. A cuFFT kernel that overtakes it uses an illegal address (status 700).
            // SAFETY: a context is current.
            unsafe { call!(self.api, cuStreamSynchronize(Handle::NULL)) }
        })
    }

    pub(crate) fn free_memory(&self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: a context is current, and the pointers are to locals.
        unsafe { call!(self.api, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        let mut popped = Handle::NULL;
        // SAFETY: `push` put a context on this thread's stack.
        unsafe { (self.api.cuCtxPopCurrent_v2)(&mut popped) };
    }
}

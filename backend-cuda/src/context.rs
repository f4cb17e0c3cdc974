//! Makes a context current for one call, and then restores the caller's own.

use crate::api::Handle;
use crate::api::driver::{Api, call};
use crate::life::Permit;
use anyaccel_core::Result;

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
        unsafe { call!(self.api, cuCtxSynchronize()) }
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

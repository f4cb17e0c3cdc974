//! A loaded module that can be evicted.

use super::modules::Loaded;
use crate::context::current::{Context, Current};
use crate::sys::driver::*;
use anyaccel_core::Result;
use std::ffi::c_int;
use std::sync::OnceLock;

/// Kernels that only do a library's work faster. They are built at first use, and if that fails the
/// library does the work from then on.
pub(crate) struct OnDemand<T>(OnceLock<Option<T>>);

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> OnDemand<T> {
    #[inline]
    pub(crate) fn get(&self, build: impl FnOnce() -> Result<T>) -> Option<&T> {
        let log = |error: &_| tracing::warn!("a library stands in for one of our kernels: {error}");
        self.0.get_or_init(|| build().inspect_err(log).ok()).as_ref()
    }
}

/// A module, and one of its functions.
pub(crate) struct Module {
    pub(super) context: Context,
    pub(super) loaded: Loaded,
}

impl Module {
    pub(crate) fn registers(&self, current: &Current) -> Result<u32> {
        let (mut count, function) = (0, self.loaded.function);
        // SAFETY: the function is loaded, and the pointer is to a local.
        unsafe {
            call!(current.api, optional cuFuncGetAttribute(&mut count, CU_FUNC_ATTRIBUTE_NUM_REGS, function))
        }?;
        Ok(count.unsigned_abs())
    }

    pub(crate) fn allow_shared_bytes(&self, current: &Current, bytes: u32) -> Result<()> {
        let bytes = bytes.try_into().unwrap_or(i32::MAX);
        self.set(current, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)
    }

    /// Lets a cluster have more than eight blocks.
    pub(crate) fn allow_large_clusters(&self, current: &Current) -> Result<()> {
        self.set(current, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    }

    fn set(&self, current: &Current, attribute: c_int, value: c_int) -> Result<()> {
        // SAFETY: the function is loaded.
        unsafe {
            call!(current.api, optional cuFuncSetAttribute(self.loaded.function, attribute, value))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(current) = self.context.enter_for_cleanup()
            && current.synchronize().is_ok()
        {
            // SAFETY: this is the module's last use, and the GPU has finished with it.
            unsafe { (current.api.cuModuleUnload)(self.loaded.module) };
        }
    }
}

//! A loaded module that can be evicted.

use super::Dialect;
use crate::api::driver::*;
use crate::call::Call;
use crate::context::{Context, Current};
use crate::session::Session;
use anyaccel_core::Result;
use std::ffi::{CStr, c_void};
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
    context: Context,
    loaded: super::Loaded,
}

impl Module {
    /// `image` is a cubin, or PTX that ends in a NUL.
    pub(crate) fn load(
        session: &Session,
        current: &Current,
        image: &[u8],
        entry: &CStr,
    ) -> Result<Self> {
        Ok(Self { context: session.context, loaded: session.modules.load(current, image, entry)? })
    }

    pub(crate) fn build(
        session: &Session,
        current: &Current,
        source: &str,
        dialect: Dialect,
        entry: &CStr,
    ) -> Result<Self> {
        Self::load(session, current, &session.modules.compile(source, dialect)?, entry)
    }

    /// [`launch`](Self::launch) along one dimension, with one parameter.
    #[inline]
    pub(crate) unsafe fn run<J>(
        &self,
        call: &Call<'_>,
        blocks: u32,
        threads: u32,
        shared_bytes: u32,
        job: &mut J,
    ) -> Result<()> {
        let parameters = [std::ptr::from_mut(job).cast()];
        // SAFETY: the caller makes the same promise.
        unsafe { self.launch(call, [blocks, 1, 1], [threads, 1, 1], shared_bytes, &parameters) }
    }

    pub(crate) fn registers(&self, current: &Current) -> Result<u32> {
        let (mut count, function) = (0, self.loaded.function);
        // SAFETY: the function is loaded, and the pointer is to a local.
        unsafe {
            call!(current.api, optional cuFuncGetAttribute(&mut count, CU_FUNC_ATTRIBUTE_NUM_REGS, function))
        }?;
        Ok(count.unsigned_abs())
    }

    pub(crate) fn allow_shared_bytes(&self, current: &Current, bytes: u32) -> Result<()> {
        let (attribute, bytes) =
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes.try_into().unwrap_or(i32::MAX));
        // SAFETY: the function is loaded.
        unsafe {
            call!(current.api, optional cuFuncSetAttribute(self.loaded.function, attribute, bytes))
        }
    }

    /// # Safety
    ///
    /// The parameters are what the function takes, and its memory is live on the call's stream.
    pub(crate) unsafe fn launch(
        &self,
        call: &Call<'_>,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        shared_bytes: u32,
        parameters: &[*mut c_void],
    ) -> Result<()> {
        let (function, stream) = (self.loaded.function, call.stream.handle);
        let (parameters, extra) = (parameters.as_ptr().cast_mut(), std::ptr::null_mut());
        // SAFETY: the caller makes the same promise, and the driver only reads the list.
        unsafe {
            call!(
                call.current.api,
                cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    shared_bytes,
                    stream,
                    parameters,
                    extra
                )
            )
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

//! Further contexts on one GPU, each standing for a device of its own.

use crate::context::current::Context;
use crate::context::gpu::Gpu;
use crate::sys::Handle;
use crate::sys::driver::call;
use anyaccel_core::{Result, lock};
use std::ffi::c_int;
use std::sync::Mutex;

/// Contexts are reused and never destroyed, because the libraries keep state for each by address.
static IDLE: Mutex<Vec<(c_int, Context)>> = Mutex::new(Vec::new());

/// The use of one context.
pub(crate) struct Lease {
    device: c_int,
    pub context: Context,
}

impl Lease {
    /// The caller holds a permit.
    pub(crate) fn take(gpu: &Gpu) -> Result<Self> {
        let (api, device) = (&gpu.driver.api, gpu.device);
        if let Some((_, context)) = lock(&IDLE).extract_if(.., |idle| idle.0 == device).next() {
            return Ok(Self { device, context });
        }
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a local. A new context is current, so it is popped again.
        unsafe {
            call!(api, optional cuCtxCreate_v2(&mut handle, 0, device))?;
            call!(api, cuCtxPopCurrent_v2(&mut handle))?;
        }
        crate::sys::life::guard_exit();
        Ok(Self { device, context: Context { api, handle } })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&IDLE).push((self.device, self.context));
    }
}

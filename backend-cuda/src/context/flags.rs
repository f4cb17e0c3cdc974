//! Words of host memory in which kernels note their faults. Reading one takes no copy.

use crate::context::current::{Context, Current};
use crate::sys::Handle;
use crate::sys::driver::*;
use crate::sys::life::Permit;
use anyaccel_core::kernel::{Fault, LateCheck};
use anyaccel_core::{Address, Result, lock};
use std::sync::{Arc, Mutex};

const PAGE_BYTES: usize = 4096;

pub(crate) struct Flags {
    context: Context,
    pages: Mutex<Vec<Handle>>,
    /// Each word as the host and the GPU address it.
    idle: Mutex<Vec<(Address, DevicePointer)>>,
}

/// One launch's word. It is idle again when dropped, which is once the kernel has finished.
pub(crate) struct Flag {
    on_host: Address,
    pub on_device: DevicePointer,
    owner: Arc<Flags>,
}

impl Flags {
    pub(crate) fn new(context: Context) -> Arc<Self> {
        Arc::new(Self { context, pages: Mutex::default(), idle: Mutex::default() })
    }

    pub(crate) fn take(self: &Arc<Self>, current: &Current) -> Result<Flag> {
        let mut idle = lock(&self.idle);
        let (on_host, on_device) = match idle.pop() {
            Some(word) => word,
            None => {
                let (page, on_device) = self.add_page(current)?;
                let word =
                    |offset: usize| (page.offset(offset as isize), on_device + offset as u64);
                idle.extend((0..PAGE_BYTES).step_by(size_of::<Fault>()).skip(1).map(word));
                word(0)
            }
        };
        // SAFETY: the page is live, and no kernel uses an idle word.
        unsafe { on_host.as_ptr::<Fault>().write_volatile(Fault::NONE) };
        Ok(Flag { on_host, on_device, owner: self.clone() })
    }

    fn add_page(&self, current: &Current) -> Result<(Address, DevicePointer)> {
        let (mut page, mut on_device) = (Handle::NULL, 0);
        // SAFETY: the context is current, and the pointers are to locals.
        unsafe {
            call!(current.api, optional cuMemHostAlloc(&mut page, PAGE_BYTES, CU_MEMHOSTALLOC_DEVICEMAP))?;
            lock(&self.pages).push(page);
            call!(current.api, optional cuMemHostGetDevicePointer_v2(&mut on_device, page, 0))?;
        }
        Ok((Address::new(page.0), on_device))
    }
}

impl Drop for Flags {
    fn drop(&mut self) {
        let Some(current) = self.context.enter_for_cleanup() else { return };
        for page in lock(&self.pages).drain(..) {
            // SAFETY: the session has waited for its kernels and ended, and no flag is left.
            let _ = unsafe { call!(current.api, optional cuMemFreeHost(page)) };
        }
    }
}

impl Flag {
    pub(crate) fn into_check(self, kernel: impl AsRef<str> + Send + Sync + 'static) -> LateCheck {
        Box::new(move || self.read()?.check(kernel.as_ref()))
    }

    fn read(self) -> Result<Fault> {
        let _permit = Permit::new()?;
        // SAFETY: `owner` keeps the page, and the permit keeps the driver from ending.
        Ok(unsafe { self.on_host.as_ptr::<Fault>().read_volatile() })
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        lock(&self.owner.idle).push((self.on_host, self.on_device));
    }
}

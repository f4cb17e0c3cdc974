//! Shares memory and streams with other CUDA libraries.

use super::accelerator::Accelerator;
use super::deferred::Causes;
use super::fusion::flush_readers;
use super::queue::Queue;
use super::replay_lock::lock_for_user_code;
use super::{Access, Device, Storage, recorder};
use crate::Result;
use anyaccel_core::kernel::NativeStream;
use anyaccel_core::{CudaInterop, Operand, error};
use std::ffi::c_void;
use std::sync::Arc;

/// Another library's memory, and the stream that orders its other uses.
pub(crate) struct Loan {
    pub storage: Arc<Storage>,
    queue: Option<Arc<Queue>>,
}

impl Device {
    pub(super) fn cuda(&self) -> Result<(&Accelerator, &dyn CudaInterop)> {
        let both = self
            .accelerator()?
            .and_then(|accelerator| Some((accelerator, accelerator.backend.cuda()?)));
        both.ok_or_else(|| error!(Unsupported, "{self} is not a CUDA device"))
    }

    pub(crate) fn lend(
        &self,
        accesses: &[Access<'_>],
        work: &mut dyn FnMut(NativeStream),
    ) -> Result<()> {
        self.check_all_here(accesses)?;
        recorder::refuse("another library's work")?;
        flush_readers(accesses)?;
        let ((accelerator, cuda), _guard) = (self.cuda()?, lock_for_user_code(accesses));
        // The other library could not pass a fault on.
        accesses.iter().try_for_each(|access| access.view.storage.rule_out_faults())?;
        accelerator.in_order(accesses, true, |stream| {
            // SAFETY: this thread's stream is open.
            unsafe { cuda.with_native_stream(stream, work) }.map(|()| None)
        })
    }

    /// # Safety
    ///
    /// As for [`raw::borrow`](crate::raw::borrow).
    pub(crate) unsafe fn borrow(&self, operand: &Operand, stream: *mut c_void) -> Result<Loan> {
        let (accelerator, cuda) = self.cuda()?;
        // SAFETY: the caller vouches for the stream, which the loan gives back.
        let queue = Queue::around(&accelerator.backend, unsafe { cuda.adopt_stream(stream)? });
        let storage = Storage::borrowed(self, operand, queue.lazy_event()?);
        Ok(Loan { storage: Arc::new(storage), queue: Some(queue) })
    }
}

impl Loan {
    pub(crate) fn end(mut self) -> Result<()> {
        self.storage.rule_out_faults().and(self.give_back())
    }

    /// Makes the lender's stream wait for every use.
    fn give_back(&mut self) -> Result<()> {
        let Some(queue) = self.queue.take() else { return Ok(()) };
        let outcome = self.storage.before_write(&queue, false, &mut Causes::default());
        queue.close();
        outcome
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = self.give_back();
    }
}

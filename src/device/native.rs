//! Shares memory and streams with other libraries.

use super::accelerator::Accelerator;
use super::deferred::Causes;
use super::fusion::flush_readers;
use super::queue::Queue;
use super::replay_lock::lock_for_user_code;
use super::{Access, Device, Storage, recorder};
use crate::Result;
use anyaccel_core::kernel::NativeStream;
use anyaccel_core::{Address, CudaInterop, Operand, error};
use std::ffi::c_void;
use std::sync::Arc;

/// `CU_STREAM_LEGACY`. It and null name the default stream, which is never destroyed.
const LEGACY_STREAM: usize = 1;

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

    pub(crate) fn check_cuda(&self) -> Result<()> {
        self.cuda().map(drop)
    }

    /// Calls `work` while it may use the elements' memory, on the CPU at once and on a GPU through the stream.
    pub(crate) fn lend(
        &self,
        accesses: &[Access<'_>],
        work: &mut dyn FnMut(Option<NativeStream>),
    ) -> Result<()> {
        self.check_all_here(accesses)?;
        recorder::refuse("another library's work")?;
        flush_readers(accesses)?;
        let _guard = lock_for_user_code(accesses);
        if self.is_cpu() {
            work(None);
            return Ok(());
        }
        let (accelerator, cuda) = self.cuda()?;
        // The other library could not pass a fault on.
        accesses.iter().try_for_each(|access| access.view.storage.rule_out_faults())?;
        accelerator.in_order(accesses, true, |stream| {
            // SAFETY: this thread's stream is open.
            unsafe { cuda.with_native_stream(stream, &mut |on| work(Some(on))) }.map(|()| None)
        })
    }

    /// # Safety
    ///
    /// As for [`raw::borrow`](crate::raw::borrow).
    pub(crate) unsafe fn borrow(&self, operand: &Operand, stream: *mut c_void) -> Result<Loan> {
        // SAFETY: the caller vouches for the stream, which the loan gives back.
        let queue = unsafe { self.adopt(stream)? };
        let ready = Some(queue.lazy_event()?);
        let storage = Storage::borrowed(self, operand.address(), operand.bytes(), ready);
        Ok(Loan { storage: Arc::new(storage), queue: Some(queue) })
    }

    /// # Safety
    ///
    /// The stream belongs to this device's context, and is live until the queue is closed.
    unsafe fn adopt(&self, stream: *mut c_void) -> Result<Arc<Queue>> {
        let (accelerator, cuda) = self.cuda()?;
        // SAFETY: the caller vouches for the stream.
        Ok(Queue::around(&accelerator.backend, unsafe { cuda.adopt_stream(stream)? }))
    }
}

impl Storage {
    /// Another library's memory, which is ready for this thread's stream.
    pub(crate) fn imported(device: &Device, address: Address, bytes: usize) -> Result<Arc<Self>> {
        let ready = device.accelerator()?.map(|own| own.current_queue()?.lazy_event());
        Ok(Arc::new(Self::borrowed(device, address, bytes, ready.transpose()?)))
    }

    /// Computes the contents and the pending results that read them, since another library's uses go unseen.
    pub(crate) fn prepare_export(&self) -> Result<()> {
        recorder::refuse("another library's work")?;
        self.compute().and_then(|()| self.flush_readers())
    }

    /// Makes another library's stream wait for every use so far.
    ///
    /// # Safety
    ///
    /// The stream is live, and belongs to the device's context.
    pub(crate) unsafe fn order_before(&self, stream: *mut c_void) -> Result<()> {
        // SAFETY: the caller vouches for the stream, and the queue is closed below.
        let queue = unsafe { self.device.adopt(stream)? };
        let ordered = self.before_write(&queue, true, &mut Causes::default());
        queue.close();
        ordered.and_then(|()| self.rule_out_faults())
    }

    /// Puts later uses, and the freeing, after what a library that named this stream has queued.
    pub(crate) fn order_after_consumer(&self, stream: Option<*mut c_void>) -> Result<()> {
        match stream {
            _ if self.device.is_cpu() => Ok(()),
            Some(stream) if stream.addr() <= LEGACY_STREAM => {
                // SAFETY: the default stream lives as long as the context.
                let queue = unsafe { self.device.adopt(stream)? };
                let noted = queue.lazy_event().and_then(|event| self.after_read(&event));
                queue.close();
                noted
            }
            // Any other may have been destroyed by now.
            _ => self.device.cuda()?.1.synchronize_context(),
        }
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

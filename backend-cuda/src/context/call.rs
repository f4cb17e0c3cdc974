//! One operation in progress on a stream.

use crate::context::current::Current;
use crate::context::session::Session;
use crate::context::stream::{GraphResources, Stream};
use crate::sys::driver::call;
use crate::sys::life;
use anyaccel_core::{Address, DType, ErrorKind, Layout, Operand, Result, lock};

/// The context is current, and the temporaries are freed at the end.
pub(crate) struct Call<'a> {
    pub session: &'a Session,
    pub stream: &'a Stream,
    pub current: Current,
    temporaries: Vec<(Address, usize)>,
    written: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn run<T>(
        session: &'a Session,
        stream: &'a Stream,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut call = Self {
            session,
            stream,
            current: session.context.enter()?,
            temporaries: Vec::new(),
            written: false,
        };
        let outcome = work(&mut call);
        life::guard_exit();
        outcome.map_err(|error| match error.kind() {
            // These two kinds promise an untouched output.
            ErrorKind::Unsupported | ErrorKind::OutOfMemory if call.written => {
                anyaccel_core::error!(DeviceFailure, "part-way through an operation: {error}")
            }
            _ => error,
        })
    }

    /// Notes that work which changes the output has been queued.
    pub(crate) fn note_written(&mut self) {
        self.written = true;
    }

    /// Waits for all that is queued on the stream.
    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the context is current, and the stream is live.
        unsafe { call!(self.current.api, cuStreamSynchronize(self.stream.handle)) }
    }

    /// Memory that outlasts the call. During a capture, it is the graph's.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Address> {
        match &self.stream.capture {
            Some(resources) => lock(resources).allocate(self, bytes),
            None => self.session.allocate(self.stream, bytes),
        }
    }

    pub(crate) fn temporary_bytes(&mut self, bytes: usize) -> Result<Address> {
        let address = self.allocate(bytes)?;
        self.temporaries.push((address, bytes));
        Ok(address)
    }

    /// A temporary that the work can do without, so nothing is waited for or evicted to make room.
    pub(crate) fn spare_bytes(&mut self, bytes: usize) -> Option<Address> {
        let memory = Some(&self.session.memory).filter(|memory| memory.can_spare(bytes))?;
        let address = match self.stream.capture {
            Some(_) => self.allocate(bytes).ok()?,
            None => memory.allocate(&self.current, self.stream.handle, bytes).ok()?,
        };
        self.temporaries.push((address, bytes));
        Some(address)
    }

    /// `layout` has no gaps and no negative strides.
    pub(crate) fn temporary(&mut self, dtype: DType, layout: Layout) -> Result<Operand> {
        Ok(Operand::new(
            self.temporary_bytes(layout.len().saturating_mul(dtype.size()))?,
            dtype,
            layout,
        ))
    }

    /// Gives the temporaries back, once the work that is queued has used them.
    pub(crate) fn free_temporaries(&mut self) {
        for (address, bytes) in self.temporaries.drain(..) {
            match &self.stream.capture {
                Some(resources) => lock(resources).reuse(address),
                // SAFETY: only this call used them, on this stream.
                None => unsafe { self.session.free(self.stream, address, bytes) },
            }
        }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        self.free_temporaries();
    }
}

impl GraphResources {
    pub(crate) fn allocate(&mut self, call: &Call<'_>, bytes: usize) -> Result<Address> {
        if let Some(index) = self.idle.iter().position(|block| block.1 >= bytes) {
            return Ok(self.idle.swap_remove(index).0);
        }
        let address = call.session.memory.allocate(&call.current, self.allocating_stream, bytes)?;
        self.blocks.push((address, bytes));
        Ok(address)
    }

    fn reuse(&mut self, address: Address) {
        self.idle.extend(self.blocks.iter().find(|block| block.0 == address));
    }
}

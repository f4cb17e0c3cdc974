//! A backend's stream, and marks in it that other streams and the host can wait for.
//!
//! Recording an event costs as much as a small operation, so a mark gets its event only when
//! something waits for it. All marks made since the last event share the next.

use crate::{Error, ErrorKind, Result};
use anyaccel_core::{Backend, EventId, Priority, StreamId, error, lock};
use std::sync::{Arc, Mutex, OnceLock};

pub(super) struct Event {
    pub backend: Arc<dyn Backend>,
    pub id: EventId,
}

impl Event {
    pub(super) fn is_done(&self) -> Result<bool> {
        // SAFETY: this owns the event.
        unsafe { self.backend.is_done(self.id) }
    }

    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: this owns the event.
        unsafe { self.backend.wait(self.id) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this owns the event.
        unsafe { self.backend.destroy_event(self.id) }
    }
}

type Fence = OnceLock<Result<Event>>;

pub(crate) struct Queue {
    stream: StreamId,
    /// `None` once the stream has been given back.
    open: Mutex<Option<Open>>,
}

struct Open {
    backend: Arc<dyn Backend>,
    next_fence: Arc<Fence>,
}

impl Open {
    fn record(&self, stream: StreamId, timed: bool) -> Result<Event> {
        // SAFETY: the stream is live while its `Open` exists.
        let id = unsafe { self.backend.record_event(stream, timed)? };
        Ok(Event { backend: self.backend.clone(), id })
    }

    /// Gives the waiting marks, if there are any, their event.
    fn seal(&mut self, stream: StreamId) -> Result<()> {
        if Arc::strong_count(&self.next_fence) > 1 {
            let event = self.record(stream, false)?;
            let _ = std::mem::take(&mut self.next_fence).set(Ok(event));
        }
        Ok(())
    }
}

impl Queue {
    pub(super) fn new(backend: &Arc<dyn Backend>, priority: Priority) -> Result<Arc<Self>> {
        Ok(Self::around(backend, backend.create_stream(priority)?))
    }

    /// Takes over one of the backend's live streams.
    pub(super) fn around(backend: &Arc<dyn Backend>, stream: StreamId) -> Arc<Self> {
        let open = Open { backend: backend.clone(), next_fence: Arc::default() };
        Arc::new(Self { stream, open: Mutex::new(Some(open)) })
    }

    /// Live for as long as the queue's owner keeps it open.
    #[inline]
    pub(super) fn stream(&self) -> StreamId {
        self.stream
    }

    /// Keeps the stream live during `work`, for callers that do not own it. `None` if it is closed.
    pub(super) fn while_open<R>(
        &self,
        work: impl FnOnce(&dyn Backend, StreamId) -> R,
    ) -> Option<R> {
        lock(&self.open).as_ref().map(|open| work(&*open.backend, self.stream))
    }

    /// The end of the work that has been queued so far.
    pub(super) fn mark(self: &Arc<Self>) -> Result<Mark> {
        let fence = lock(&self.open).as_ref().map(|open| open.next_fence.clone());
        Ok(Mark { queue: self.clone(), fence: fence.ok_or_else(closed)? })
    }

    /// Keeps existing marks from covering work that is queued later.
    pub(super) fn seal(&self) -> Result<()> {
        lock(&self.open).as_mut().map_or(Ok(()), |open| open.seal(self.stream))
    }

    /// Gives the stream back. Its work still runs, and its marks stay valid.
    pub(super) fn close(&self) {
        let mut slot = lock(&self.open);
        if let Some(mut open) = slot.take() {
            // The marks need an event for good, so a passing lack of one is worth a second try.
            if let Err(error) = open.seal(self.stream).or_else(|_| open.seal(self.stream)) {
                let _ = open.next_fence.set(Err(error));
            }
            // SAFETY: with `Open` gone, nothing uses the stream again.
            unsafe { open.backend.destroy_stream(self.stream) };
        }
    }

    /// The caller keeps the queue open.
    pub(super) fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        unsafe { self.backend()?.is_idle(self.stream) }
    }

    /// An event at the end of the work so far, whose time can be read.
    pub(super) fn timed_event(&self) -> Result<Event> {
        let mut slot = lock(&self.open);
        let open = slot.as_mut().ok_or_else(closed)?;
        // Earlier marks must be done by the time this event is.
        open.seal(self.stream)?;
        open.record(self.stream, true)
    }

    /// Makes this queue's later work wait for a mark, which may be another device's. The caller
    /// keeps the queue open.
    pub(super) fn follow(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if mark.is_on(self) {
            return Ok(());
        }
        match mark.event().and_then(|event| self.follow_event(event)) {
            // A lost device uses no memory any more, so it need not hold a healthy one up.
            Err(error) if error.kind() == ErrorKind::DeviceLost => self.backend()?.health(),
            outcome => outcome,
        }
    }

    pub(super) fn follow_event(&self, event: &Event) -> Result<()> {
        let backend = self.backend()?;
        // SAFETY: the caller keeps the stream open, and each call gets the event's own backend.
        unsafe {
            if Arc::ptr_eq(&backend, &event.backend) {
                backend.stream_wait(self.stream, event.id)
            } else if backend.stream_wait_for_peer(self.stream, &*event.backend, event.id)? {
                Ok(())
            } else {
                event.wait()
            }
        }
    }

    fn backend(&self) -> Result<Arc<dyn Backend>> {
        lock(&self.open).as_ref().map(|open| open.backend.clone()).ok_or_else(closed)
    }
}

/// A point in a queue.
#[derive(Clone)]
pub(super) struct Mark {
    pub queue: Arc<Queue>,
    fence: Arc<Fence>,
}

impl Mark {
    pub(super) fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }

    pub(super) fn event(&self) -> Result<&Event> {
        if self.fence.get().is_none() {
            self.queue.seal()?;
        }
        // An unsealed fence is its queue's next, and both sealing and closing set that.
        self.fence.wait().as_ref().map_err(Clone::clone)
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        // A new event would not be complete at once even if the work before it is.
        if self.fence.get().is_none() {
            // SAFETY: the stream is live while it is open.
            let idle = self.queue.while_open(|backend, stream| unsafe { backend.is_idle(stream) });
            if idle.transpose()? == Some(true) {
                return Ok(true);
            }
        }
        self.event()?.is_done()
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.event()?.wait()
    }

    /// [`wait`](Self::wait) by waiting for the whole stream, if that is still open.
    pub(super) fn wait_without_event(&self) -> Result<()> {
        // SAFETY: the stream is live while it is open.
        let waited =
            self.queue.while_open(|backend, stream| unsafe { backend.synchronize(stream) });
        waited.unwrap_or_else(|| self.wait())
    }
}

fn closed() -> Error {
    error!(DeviceFailure, "the stream has been closed")
}

//! A backend's stream, and marks in it that other streams and the host can wait for.
//!
//! Recording an event costs as much as a small operation, so a mark gets its event only when
//! something waits for it. All marks made since the last event share the next.

use crate::Result;
use anyaccel_core::{Backend, EventId, Priority, StreamId, error, lock};
use std::sync::{Arc, Mutex, OnceLock};

pub(super) struct Event {
    pub backend: Arc<dyn Backend>,
    pub id: EventId,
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
        let stream = backend.create_stream(priority)?;
        let open = Open { backend: backend.clone(), next_fence: Arc::default() };
        Ok(Arc::new(Self { stream, open: Mutex::new(Some(open)) }))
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
        let closed = || error!(DeviceFailure, "the stream has been closed");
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
            if let Err(error) = open.seal(self.stream) {
                let _ = open.next_fence.set(Err(error));
            }
            // SAFETY: with `Open` gone, nothing uses the stream again.
            unsafe { open.backend.destroy_stream(self.stream) };
        }
    }

    /// Makes this queue's later work wait for a mark. The caller keeps the queue open.
    pub(super) fn follow(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if mark.is_on(self) {
            return Ok(());
        }
        let event = mark.event()?;
        // SAFETY: the stream is open, and `mark` keeps the event, which is the same device's.
        unsafe { event.backend.stream_wait(self.stream, event.id) }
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
        // SAFETY: `self` keeps the event.
        self.event().and_then(|event| unsafe { event.backend.is_done(event.id) })
    }

    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: `self` keeps the event.
        self.event().and_then(|event| unsafe { event.backend.wait(event.id) })
    }
}

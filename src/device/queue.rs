//! A backend's stream, and lazy events in it that other streams and the host can wait for.
//!
//! Recording an event costs as much as a small operation, so a lazy event is recorded only when something
//! waits for it. All lazy events made since the last recorded one share the next.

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
        unsafe { self.backend.streams().is_done(self.id) }
    }

    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: this owns the event.
        unsafe { self.backend.streams().wait(self.id) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this owns the event.
        unsafe { self.backend.streams().destroy_event(self.id) }
    }
}

/// The recorded event that a group of lazy events shares.
type SharedEvent = OnceLock<Result<Event>>;

pub(crate) struct Queue {
    stream: StreamId,
    /// `None` once the queue has been closed. This lock is never held while waiting for the device.
    open: Mutex<Option<Open>>,
}

struct Open {
    stream: Arc<OwnedStream>,
    next_event: Arc<SharedEvent>,
}

/// Destroys its stream when dropped, so a clone of the `Arc` keeps the stream live without the queue's lock.
struct OwnedStream {
    backend: Arc<dyn Backend>,
    id: StreamId,
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: this owns the stream, and only a closed queue still has its id.
        unsafe { self.backend.streams().destroy_stream(self.id) }
    }
}

impl Open {
    fn record(&self, timed: bool) -> Result<Event> {
        let OwnedStream { backend, id } = &*self.stream;
        // SAFETY: `self.stream` keeps the stream live.
        let id = unsafe { backend.streams().record_event(*id, timed)? };
        Ok(Event { id, backend: backend.clone() })
    }

    fn record_pending(&mut self) -> Result<()> {
        if Arc::strong_count(&self.next_event) > 1 {
            let event = self.record(false)?;
            let _ = std::mem::take(&mut self.next_event).set(Ok(event));
        }
        Ok(())
    }
}

impl Queue {
    pub(super) fn new(backend: &Arc<dyn Backend>, priority: Priority) -> Result<Arc<Self>> {
        Ok(Self::around(backend, backend.streams().create_stream(priority)?))
    }

    /// Takes over one of the backend's live streams.
    pub(super) fn around(backend: &Arc<dyn Backend>, stream: StreamId) -> Arc<Self> {
        let owned = Arc::new(OwnedStream { backend: backend.clone(), id: stream });
        Arc::new(Self {
            stream,
            open: Mutex::new(Some(Open { stream: owned, next_event: Arc::default() })),
        })
    }

    /// The stream, which is live for as long as the queue's owner keeps it open.
    #[inline]
    pub(super) fn stream(&self) -> StreamId {
        self.stream
    }

    /// Keeps the stream live during `work`, for callers that do not own it. Returns `None` if it is closed.
    pub(super) fn while_open<R>(
        &self,
        work: impl FnOnce(&dyn Backend, StreamId) -> R,
    ) -> Option<R> {
        let stream = lock(&self.open).as_ref()?.stream.clone();
        Some(work(&*stream.backend, stream.id))
    }

    /// A lazy event at the end of the work that has been queued so far.
    pub(super) fn lazy_event(self: &Arc<Self>) -> Result<LazyEvent> {
        let shared = lock(&self.open).as_ref().map(|open| open.next_event.clone());
        Ok(LazyEvent { queue: self.clone(), shared: shared.ok_or_else(closed)? })
    }

    /// Records the lazy events that exist, so that they do not cover work that is queued later.
    pub(super) fn record_pending(&self) -> Result<()> {
        lock(&self.open).as_mut().map_or(Ok(()), Open::record_pending)
    }

    /// Gives the stream back. Its work still runs, and its lazy events stay valid.
    pub(super) fn close(&self) {
        let mut slot = lock(&self.open);
        let Some(mut open) = slot.take() else { return };
        // This is the lazy events' last chance to be recorded, so a passing failure is worth a second try.
        if let Err(error) = open.record_pending().or_else(|_| open.record_pending()) {
            let _ = open.next_event.set(Err(error));
        }
        // Destroying the stream can wait for the device, so the lock goes first.
        drop(slot);
    }

    /// The caller keeps the queue open.
    pub(super) fn is_idle(&self) -> Result<bool> {
        // SAFETY: the caller keeps the stream live.
        unsafe { self.backend()?.streams().is_idle(self.stream) }
    }

    /// An event at the end of the work so far, whose time can be read.
    pub(super) fn timed_event(&self) -> Result<Event> {
        let mut slot = lock(&self.open);
        let open = slot.as_mut().ok_or_else(closed)?;
        // Earlier lazy events must be done by the time this event is.
        open.record_pending()?;
        open.record(true)
    }

    /// Makes this queue's later work wait for a lazy event, which may be another device's. The caller
    /// keeps the queue open.
    pub(super) fn wait_for(self: &Arc<Self>, lazy: &LazyEvent) -> Result<()> {
        if lazy.is_on(self) {
            return Ok(());
        }
        match lazy.event().and_then(|event| self.wait_for_event(event)) {
            // A lost device uses no memory any more, so it need not hold a healthy one up.
            Err(error) if error.kind() == ErrorKind::DeviceLost => self.backend()?.health(),
            outcome => outcome,
        }
    }

    /// Blocks the host if the event is of a backend that this one cannot wait for.
    pub(super) fn wait_for_event(&self, event: &Event) -> Result<()> {
        let backend = self.backend()?;
        // SAFETY: the caller keeps the stream open, and each call gets the event's own backend.
        unsafe {
            if Arc::ptr_eq(&backend, &event.backend) {
                backend.streams().stream_wait(self.stream, event.id)
            } else if let Some(peers) = backend.peers()
                && peers.stream_wait_for_peer(self.stream, &*event.backend, event.id)?
            {
                Ok(())
            } else {
                event.wait()
            }
        }
    }

    fn backend(&self) -> Result<Arc<dyn Backend>> {
        lock(&self.open).as_ref().map(|open| open.stream.backend.clone()).ok_or_else(closed)
    }
}

/// A point in a queue, whose event is recorded only when something waits for it.
#[derive(Clone)]
pub(super) struct LazyEvent {
    pub queue: Arc<Queue>,
    shared: Arc<SharedEvent>,
}

impl LazyEvent {
    pub(super) fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }

    pub(super) fn event(&self) -> Result<&Event> {
        if self.shared.get().is_none() {
            self.queue.record_pending()?;
        }
        // An event that is not yet recorded is its queue's next, and both recording and closing set that.
        self.shared.wait().as_ref().map_err(Clone::clone)
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        // A new event would not be complete at once even if the work before it is.
        if self.shared.get().is_none() {
            // SAFETY: the stream is live while it is open.
            let idle = self
                .queue
                .while_open(|backend, stream| unsafe { backend.streams().is_idle(stream) });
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
        let waited = self
            .queue
            .while_open(|backend, stream| unsafe { backend.streams().synchronize(stream) });
        waited.unwrap_or_else(|| self.wait())
    }
}

fn closed() -> Error {
    error!(DeviceFailure, "the stream has been closed")
}

//! Queues of work, and the events that order them.

use crate::Result;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A backend's name for one of its streams: a queue of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub u64);

/// A backend's name for a point in one of its streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(pub u64);

/// Which stream goes first when several have work. It does not interrupt work that has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The priority of every thread's own stream.
    #[default]
    Normal,
    /// The highest that the device has.
    High,
}

/// The part of a [`Backend`](super::Backend) whose calls return before their work is done.
///
/// # Safety
///
/// An implementation must run each stream's work in order, and complete an event only after the work that was queued
/// before it.
#[allow(clippy::missing_safety_doc, unused_variables)]
pub unsafe trait Streams {
    /// Makes a stream that does not wait for any other.
    fn create_stream(&self, priority: Priority) -> Result<StreamId>;

    /// Gives a stream back. Work that is queued on it still runs, and its events stay valid.
    unsafe fn destroy_stream(&self, stream: StreamId);

    /// Marks the end of the work queued so far. Only `timed` events go to [`elapsed`](Self::elapsed).
    unsafe fn record_event(&self, stream: StreamId, timed: bool) -> Result<EventId>;

    /// Gives an event back, even one that a stream is still waiting for.
    unsafe fn destroy_event(&self, event: EventId);

    /// Makes the stream's later work wait for an event, without blocking the host.
    unsafe fn stream_wait(&self, stream: StreamId, event: EventId) -> Result<()>;

    /// Whether the event has completed.
    unsafe fn is_done(&self, event: EventId) -> Result<bool>;

    /// Blocks until the event has completed.
    unsafe fn wait(&self, event: EventId) -> Result<()>;

    /// Whether the work that is queued on the stream has finished.
    unsafe fn is_idle(&self, stream: StreamId) -> Result<bool>;

    /// Blocks until the work that is queued on the stream has finished.
    unsafe fn synchronize(&self, stream: StreamId) -> Result<()>;

    /// The time from one completed, timed event to a later one.
    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration>;

    /// Locks host memory in place so that copies are fast and asynchronous. It is only advice:
    /// the runtime uses the memory after a failure too.
    unsafe fn pin(&self, memory: *mut u8, bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Undoes a successful [`pin`](Self::pin).
    unsafe fn unpin(&self, memory: *mut u8) {}
}

/// The streams of a backend that has finished each call when it returns. An event is only its time.
pub(super) struct Synchronous;

// SAFETY: no work is ever pending, so all of it is in order, and every event is complete.
unsafe impl Streams for Synchronous {
    fn create_stream(&self, _: Priority) -> Result<StreamId> {
        Ok(StreamId(0))
    }

    unsafe fn destroy_stream(&self, _: StreamId) {}

    unsafe fn record_event(&self, _: StreamId, _: bool) -> Result<EventId> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Ok(EventId(START.elapsed().as_nanos() as u64))
    }

    unsafe fn destroy_event(&self, _: EventId) {}

    unsafe fn stream_wait(&self, _: StreamId, _: EventId) -> Result<()> {
        Ok(())
    }

    unsafe fn is_done(&self, _: EventId) -> Result<bool> {
        Ok(true)
    }

    unsafe fn wait(&self, _: EventId) -> Result<()> {
        Ok(())
    }

    unsafe fn is_idle(&self, _: StreamId) -> Result<bool> {
        Ok(true)
    }

    unsafe fn synchronize(&self, _: StreamId) -> Result<()> {
        Ok(())
    }

    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        Ok(Duration::from_nanos(end.0.saturating_sub(start.0)))
    }
}

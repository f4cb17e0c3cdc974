//! A simulated stream is a thread, and an event is a signal that it sets.

use anyaccel_core::Result;
use anyaccel_core::{EventId, StreamId, error};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Set once, to the time at which it happened.
pub(super) type Signal = Arc<OnceLock<Instant>>;

type Task = Box<dyn FnOnce() + Send>;

pub(super) struct Stream {
    tasks: Sender<Task>,
    pending: Arc<AtomicUsize>,
}

impl Stream {
    /// The thread ends when the stream is destroyed and its tasks are done.
    pub(super) fn start(device: &str) -> Result<StreamId> {
        let (tasks, queue) = channel::<Task>();
        let thread = std::thread::Builder::new().name(format!("anyaccel-{device}"));
        thread.spawn(move || queue.into_iter().for_each(|task| task())).map_err(|cause| {
            error!(OutOfMemory, "cannot start a thread for a simulated stream: {cause}")
        })?;
        Ok(StreamId(
            Box::into_raw(Box::new(Self { tasks, pending: Arc::default() })).expose_provenance()
                as u64,
        ))
    }

    /// # Safety
    ///
    /// `id` came from [`start`](Self::start), and outlives the reference.
    pub(super) unsafe fn get<'a>(id: StreamId) -> &'a Self {
        // SAFETY: the caller gives an id from `start` that has not been destroyed.
        unsafe { &*std::ptr::with_exposed_provenance(id.0 as usize) }
    }

    /// # Safety
    ///
    /// `id` came from [`start`](Self::start), and is not used again.
    pub(super) unsafe fn destroy(id: StreamId) {
        // SAFETY: the id came from `start`, and the caller never uses it again.
        drop(unsafe {
            Box::<Self>::from_raw(std::ptr::with_exposed_provenance_mut(id.0 as usize))
        });
    }

    pub(super) fn push(&self, task: impl FnOnce() + Send + 'static) {
        let pending = self.pending.clone();
        pending.fetch_add(1, SeqCst);
        self.send(move || {
            task();
            pending.fetch_sub(1, SeqCst);
        });
    }

    /// Not counted as work, so a stream is idle by the time its last signal is seen.
    pub(super) fn signal(&self) -> Signal {
        let signal = Signal::default();
        let theirs = signal.clone();
        self.send(move || _ = theirs.set(Instant::now()));
        signal
    }

    fn send(&self, task: impl FnOnce() + Send + 'static) {
        // The thread outlives the sender.
        let _ = self.tasks.send(Box::new(task));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pending.load(SeqCst) == 0
    }
}

pub(super) fn into_event(signal: Signal) -> EventId {
    EventId(Arc::into_raw(signal).expose_provenance() as u64)
}

/// # Safety
///
/// `event` came from [`into_event`], and is not used again.
pub(super) unsafe fn take_event(event: EventId) -> Signal {
    // SAFETY: the id came from `into_event`, and the caller never uses it again.
    unsafe { Arc::from_raw(std::ptr::with_exposed_provenance(event.0 as usize)) }
}

/// # Safety
///
/// `event` came from [`into_event`], and is live.
pub(super) unsafe fn signal_of(event: EventId) -> Signal {
    // SAFETY: the event's own reference is never dropped here.
    Signal::clone(&std::mem::ManuallyDrop::new(unsafe { take_event(event) }))
}

//! The streams of a device that works asynchronously. Each thread gets its own on first use.

use super::deferred::DeferredErrors;
use super::peer::Links;
use super::queue::{LazyEvent, Queue};
use super::staging::Staging;
use crate::Result;
use crate::config::ChooseStrategy;
use anyaccel_core::process::Uninherited;
use anyaccel_core::{Address, Backend, Budget, Priority, StreamId, lock};
use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

pub(super) struct Accelerator {
    pub backend: Arc<dyn Backend>,
    /// Keeps the memory limit for a backend that was made without knowing it.
    pub budget: Option<Budget>,
    pub staging: Staging,
    pub links: Links,
    pub deferred_errors: DeferredErrors,
    /// The addresses of the [`PinnedArray`](super::PinnedArray)s that this device has pinned.
    pub pinned: Mutex<Vec<Range<Address>>>,
    pub idle_queues: Mutex<Vec<OwnedQueue>>,
    queues: Arc<Queues>,
    spare: OnceLock<Arc<Queue>>,
}

/// One device's queues, and the last events of closed ones whose work may still be running.
#[derive(Default)]
struct Queues(Mutex<(Vec<Arc<Queue>>, Vec<LazyEvent>)>);

/// Closes its queue when dropped.
pub(super) struct OwnedQueue {
    pub queue: Arc<Queue>,
    device: Weak<Queues>,
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        if let Some(queues) = self.device.upgrade() {
            let (open, draining) = &mut *lock(&queues.0);
            open.retain(|queue| !Arc::ptr_eq(queue, &self.queue));
            draining.retain(|event| !event.is_done().unwrap_or(true));
            draining.extend(self.queue.lazy_event());
        }
        self.queue.close();
    }
}

type Entered = RefCell<Vec<(*const Queues, Arc<Queue>)>>;

thread_local! {
    /// This thread's queue on each device that it has used.
    static OWN: RefCell<Vec<Uninherited<OwnedQueue>>> = const { RefCell::new(Vec::new()) };
    /// The explicit streams that this thread is inside, innermost last.
    static ENTERED: Entered = const { RefCell::new(Vec::new()) };
}

impl OwnedQueue {
    /// Sends this thread's work for the queue's device to it during `work`.
    pub(super) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                let _ = ENTERED.try_with(|entered| entered.borrow_mut().pop());
            }
        }
        // A thread that is ending uses the spare queue whatever it asks for.
        let _ = ENTERED.try_with(|entered| {
            entered.borrow_mut().push((self.device.as_ptr(), self.queue.clone()))
        });
        let _leave = Leave;
        work()
    }
}

impl Accelerator {
    pub(super) fn new(
        backend: Arc<dyn Backend>,
        choose: Option<ChooseStrategy>,
        limit: Option<u64>,
    ) -> Self {
        Self {
            budget: limit.map(|limit| Budget::new(Some(limit))),
            staging: Staging::new(backend.clone()),
            links: Links::new(choose),
            deferred_errors: DeferredErrors::default(),
            pinned: Mutex::default(),
            idle_queues: Mutex::default(),
            backend,
            queues: Arc::default(),
            spare: OnceLock::new(),
        }
    }

    /// # Safety
    ///
    /// The stream is live, and the size is not zero.
    #[inline]
    pub(super) unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address> {
        let largest = self.backend.info().capabilities().buffer_bytes;
        if bytes > largest {
            anyaccel_core::bail!(
                OutOfMemory,
                "its buffers hold at most {}",
                anyaccel_core::format_bytes(largest as u128)
            );
        }
        // SAFETY: the caller keeps the stream live, and asks for more than zero bytes.
        let allocate = || unsafe { self.backend.allocate(stream, bytes) };
        self.budget.as_ref().map_or_else(allocate, |budget| budget.spend(bytes, allocate))
    }

    pub(super) fn open_queue(&self, priority: Priority) -> Result<OwnedQueue> {
        let queue = Queue::new(&self.backend, priority)?;
        lock(&self.queues.0).0.push(queue.clone());
        Ok(OwnedQueue { queue, device: Arc::downgrade(&self.queues) })
    }

    /// Where this thread's work goes. It stays open during the caller's use of the device.
    pub(super) fn current_queue(&self) -> Result<Arc<Queue>> {
        let innermost = |entered: &Entered| {
            entered
                .borrow()
                .iter()
                .rfind(|entry| entry.0 == Arc::as_ptr(&self.queues))
                .map(|entry| entry.1.clone())
        };
        if let Ok(Some(queue)) = ENTERED.try_with(innermost) {
            return Ok(queue);
        }
        let own = OWN.try_with(|own| {
            let is_ours = |owned: &&OwnedQueue| owned.device.as_ptr() == Arc::as_ptr(&self.queues);
            if let Some(owned) = own.borrow().iter().filter_map(Uninherited::get).find(is_ours) {
                return Ok(owned.queue.clone());
            }
            let owned = self.open_queue(Priority::Normal)?;
            let (queue, mut own) = (owned.queue.clone(), own.borrow_mut());
            own.retain(|owned| owned.get().is_some_and(|owned| owned.device.strong_count() > 0));
            own.push(Uninherited::new(owned));
            Ok(queue)
        });
        own.unwrap_or_else(|_| self.spare_queue().cloned())
    }

    /// For frees that must wait for several queues, and for threads that are ending.
    pub(super) fn spare_queue(&self) -> Result<&Arc<Queue>> {
        if let Some(queue) = self.spare.get() {
            return Ok(queue);
        }
        // It stays on the list, and so is closed with the device.
        let queue = Queue::new(&self.backend, Priority::Normal)?;
        lock(&self.queues.0).0.push(queue.clone());
        Ok(self.spare.get_or_init(|| queue))
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let events: Vec<LazyEvent> = {
            let (open, draining) = &*lock(&self.queues.0);
            open.iter()
                .filter_map(|queue| queue.lazy_event().ok())
                .chain(draining.iter().cloned())
                .collect()
        };
        // All events first, so that work queued during the wait is not waited for.
        events.iter().try_for_each(|event| event.event().map(drop))?;
        events.iter().try_for_each(LazyEvent::wait)
    }
}

impl Drop for Accelerator {
    fn drop(&mut self) {
        let (open, _) = std::mem::take(&mut *lock(&self.queues.0));
        open.iter().for_each(|queue| queue.close());
    }
}

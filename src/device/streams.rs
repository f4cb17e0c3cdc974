//! Explicit streams and timing events.

use super::Device;
use super::accelerator::OwnedQueue;
use super::queue::{self, Queue};
use crate::{Priority, Result};
use anyaccel_core::process::Uninherited;
use anyaccel_core::{StreamId, bail, error, lock};
use anyaccel_cpu::CpuBackend;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_IDLE_STREAMS: usize = 6;

/// A queue of work on one device, which may overlap that of other streams.
///
/// Every thread has one already. Make your own for a higher priority, or to overlap work from one
/// thread. Tensors are ordered across streams automatically. On the CPU, work simply runs at once.
///
/// ```
/// use anyaccel::{Device, Priority};
///
/// let device = Device::auto()?;
/// let x = device.zeros::<f32>([256, 256])?;
/// let urgent = device.stream(Priority::High)?;
/// let start = urgent.record_event()?;
/// let y = urgent.run(|| x.matmul(&x))?;
/// println!("{:?}", urgent.record_event()?.elapsed_since(&start)?);
/// assert!(y.is_ready()?);
/// # Ok::<(), anyaccel::Error>(())
/// ```
pub struct Stream {
    queue: Uninherited<Option<OwnedQueue>>,
    device: Device,
}

/// A moment in a stream's work: the end of what had been queued when it was recorded.
pub struct Event {
    moment: Moment,
    device: Device,
}

enum Moment {
    Past(Instant),
    Queued(Uninherited<queue::Event>),
}

impl Device {
    /// Makes a stream. Dropping it does not wait, and its work still runs.
    pub fn stream(&self, priority: Priority) -> Result<Stream> {
        let queue =
            self.accelerator()?.map(|accelerator| accelerator.open_queue(priority)).transpose()?;
        Ok(Stream { queue: Uninherited::new(queue), device: self.clone() })
    }

    /// Runs a short-lived thread's work on a stream that is kept for the next, with its library
    /// handles and workspace. If there can be none, the work reports that itself.
    pub(crate) fn on_borrowed_stream(&self, work: impl FnOnce()) {
        let Ok(Some(accelerator)) = self.accelerator() else { return work() };
        let idle = lock(&accelerator.idle_queues).pop();
        let Ok(queue) = idle.map_or_else(|| accelerator.open_queue(Priority::Normal), Ok) else {
            return work();
        };
        queue.enter(work);
        let mut idle = lock(&accelerator.idle_queues);
        if idle.len() < MAX_IDLE_STREAMS {
            idle.push(queue);
        }
    }

    /// The stream that this thread's work is going to.
    pub(crate) fn current_stream(&self) -> Result<StreamId> {
        self.accelerator()?
            .map_or(Ok(CpuBackend::STREAM), |accelerator| Ok(accelerator.current_queue()?.stream()))
    }

    /// Records an event in the stream that this thread's work is going to, after its pending results.
    pub fn record_event(&self) -> Result<Event> {
        self.flush_own()?;
        let moment = match self.accelerator()? {
            Some(accelerator) => {
                Moment::Queued(Uninherited::new(accelerator.current_queue()?.timed_event()?))
            }
            None => Moment::Past(Instant::now()),
        };
        Ok(Event { moment, device: self.clone() })
    }
}

impl Stream {
    /// The device that the stream belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Calls `work`, and queues here what it does with tensors on this stream's device.
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        // Pending results go to the stream that they were asked of. One that fails gives its error to its readers.
        let flush = || _ = self.device.flush_own();
        let work = || (work(), flush()).0;
        flush();
        match self.queue.get() {
            Some(Some(queue)) => queue.enter(work),
            _ => work(),
        }
    }

    /// Records an event at the end of the work so far.
    pub fn record_event(&self) -> Result<Event> {
        self.run(|| self.device.record_event())
    }

    /// Makes later work here wait for an event of any device. Tensors need no such help.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        match (self.open_queue()?, event.queued()?) {
            (Some(queue), Some(event)) => queue.wait_for_event(event),
            _ => event.wait(),
        }
    }

    /// Whether all the work so far has finished.
    pub fn is_ready(&self) -> Result<bool> {
        self.open_queue()?.map_or(Ok(true), |queue| queue.is_idle())
    }

    /// Blocks until all the work so far has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.open_queue()?.map_or(Ok(()), |queue| queue.lazy_event()?.wait())
    }

    fn open_queue(&self) -> Result<Option<&Arc<Queue>>> {
        self.device.health()?;
        // This thread may be inside `run`.
        self.device.flush_own()?;
        Ok(self.queue.get().and_then(Option::as_ref).map(|owned| &owned.queue))
    }
}

impl Event {
    fn queued(&self) -> Result<Option<&queue::Event>> {
        self.device.health()?;
        match &self.moment {
            Moment::Past(_) => Ok(None),
            Moment::Queued(event) => Ok(event.get()),
        }
    }

    /// Whether the work before the event has finished.
    pub fn is_ready(&self) -> Result<bool> {
        self.queued()?.map_or(Ok(true), queue::Event::is_done)
    }

    /// Blocks until the work before the event has finished.
    pub fn wait(&self) -> Result<()> {
        self.queued()?.map_or(Ok(()), queue::Event::wait)
    }

    /// [`wait`](Self::wait) for at most `timeout`. Returns whether the work has finished.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        poll(timeout, &|| self.is_ready())
    }

    /// Waits for both events, and gives the device's time from `earlier` to this one: zero if this
    /// one came first. They may be from different streams.
    ///
    /// # Errors
    ///
    /// [`DeviceMismatch`](crate::ErrorKind::DeviceMismatch) if they are from different devices.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        if self.device != earlier.device {
            bail!(
                DeviceMismatch,
                "events of {} and {} have different clocks",
                earlier.device,
                self.device
            );
        }
        if let (Moment::Past(end), Moment::Past(start)) = (&self.moment, &earlier.moment) {
            return Ok(end.saturating_duration_since(*start));
        }
        let (start, end) = earlier
            .queued()?
            .zip(self.queued()?)
            .ok_or_else(|| error!(DeviceLost, "the events are gone"))?;
        start.wait()?;
        end.wait()?;
        // SAFETY: both are this backend's timed events, and have completed.
        unsafe { end.backend.streams().elapsed(start.id, end.id) }
    }
}

/// Drivers have no wait with a time-out, so this asks again, less often as the wait grows.
pub(crate) fn poll(timeout: Duration, is_ready: &dyn Fn() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_ready()? {
        let waited = start.elapsed();
        let Some(left) = timeout.checked_sub(waited) else { return Ok(false) };
        if waited < Duration::from_micros(200) {
            std::thread::yield_now();
        } else {
            std::thread::sleep((waited / 16).min(Duration::from_millis(1)).min(left));
        }
    }
    Ok(true)
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.device)
    }
}

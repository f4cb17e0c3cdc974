//! Copies between host arrays and a device. Threads take the array a chunk at a time, so their
//! copying overlaps the device's, and an array with any strides is never copied whole.

use super::accelerator::Accelerator;
use super::deferred::{Causes, Checks};
use super::queue::Queue;
use super::replay_lock::lock_storages;
use super::staging::SLOT_BYTES;
use super::stats::Direction;
use super::{Device, View, recorder};
use crate::{DType, Error, Result};
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Layout, Location, Operand};
use anyaccel_cpu::CpuBackend;
use std::sync::{Arc, OnceLock};

/// Copying this much takes a thread as long as the driver takes over a chunk's commands. Those
/// cannot overlap, so the best number of chunks is the square root of a transfer's size in these.
const COMMAND_BYTES: f64 = (128 << 10) as f64;

impl View<'_> {
    /// Copies a host array of the same shape here, and has finished with it on return.
    ///
    /// # Safety
    ///
    /// `host` is valid, and the caller has the right to write this view.
    pub(crate) unsafe fn upload(&self, host: &Operand) -> Result<()> {
        let device = self.device();
        // SAFETY: the caller vouches for both sides, and the temporary is new.
        unsafe {
            if recorder::is_active() {
                let kept = device.allocate(host.dtype(), host.shape())?;
                return recorder::unrecorded(|| kept.view().upload(host))
                    .and_then(|()| self.assign(&kept.view()));
            }
            let own = self.operand()?;
            self.storage.flush_readers()?;
            let _guard = lock_storages([(self.storage, true)]);
            match (device.accelerator()?, Chunks::new(&own, host)) {
                _ if host.layout().is_empty() => {}
                (None, _) => {
                    ops::assign(host, &own)?.run(device.host(), CpuBackend::STREAM)?;
                }
                (Some(accelerator), Some(chunks)) => {
                    let (queue, mut causes) = (accelerator.current_queue()?, Causes::default());
                    self.storage.before_write(&queue, self.is_partial(), &mut causes)?;
                    let checks = Checks::default();
                    let outcome =
                        self.stream(accelerator, &queue, chunks, Direction::Upload, &checks);
                    let event = queue.lazy_event()?;
                    let deferred =
                        accelerator.deferred_errors.defer(causes, checks.joined(), &event);
                    self.storage.after_write(event, outcome.as_ref().err(), deferred)?;
                    outcome?;
                }
                (Some(_), None) => {
                    let packed = device.allocate(host.dtype(), host.shape())?;
                    return packed.view().upload(host).and_then(|()| self.assign(&packed.view()));
                }
            }
        }
        device.0.counters.count_transfer(Direction::Upload, host.bytes());
        if device.diagnostics().is_on() { self.diagnose_transfer("upload", host) } else { Ok(()) }
    }

    /// Waits for these elements and copies them to a host array of the same shape.
    ///
    /// # Safety
    ///
    /// `host` is valid, and nothing else uses it.
    pub(crate) unsafe fn download(&self, host: &Operand) -> Result<()> {
        recorder::refuse("reading a result")?;
        let own = self.operand()?;
        let (device, _guard) = (self.device(), lock_storages([(self.storage, false)]));
        // SAFETY: the caller vouches for `host`, and holding a view keeps writers away.
        unsafe {
            match (device.accelerator()?, Chunks::new(&own, host)) {
                _ if host.layout().is_empty() => {}
                (None, _) => {
                    ops::assign(&own, host)?.run(device.host(), CpuBackend::STREAM)?;
                }
                (Some(accelerator), Some(chunks)) => {
                    // Waiting here keeps the helper threads free, and a failure out of `host`.
                    self.storage.wait()?;
                    let queue = accelerator.current_queue()?;
                    let outcome = self.stream(
                        accelerator,
                        &queue,
                        chunks,
                        Direction::Download,
                        &Checks::default(),
                    );
                    if outcome.is_err() {
                        self.note_unfinished_read()?;
                    }
                    outcome?;
                }
                (Some(_), None) => return self.to(device)?.view().download(host),
            }
        }
        device.0.counters.count_transfer(Direction::Download, host.bytes());
        if device.diagnostics().is_on() { self.diagnose_transfer("download", host) } else { Ok(()) }
    }

    /// After a failed download, a copy that could not be waited for may still be reading.
    pub(super) fn note_unfinished_read(&self) -> Result<()> {
        let Ok(Some(accelerator)) = self.device().accelerator() else { return Ok(()) };
        let queue = accelerator.current_queue()?;
        self.storage.before_read(&queue, &mut Causes::default())?;
        self.storage.after_read(&queue.lazy_event()?)
    }

    unsafe fn stream(
        &self,
        accelerator: &Accelerator,
        queue: &Arc<Queue>,
        chunks: Chunks,
        direction: Direction,
        checks: &Checks,
    ) -> Result<()> {
        let (backend, workers) = (&*accelerator.backend, self.device().host().workers());
        let (bytes, is_upload) = (chunks.host.bytes(), matches!(direction, Direction::Upload));
        let start = |device: Location, host: *mut u8, bytes: usize| {
            // SAFETY: the caller vouches for the device's side, and both uses below keep the
            // host's valid until the copy has ended.
            unsafe {
                match is_upload {
                    true => backend
                        .upload(queue.stream(), host, device, bytes)
                        .map(|check| checks.add(check)),
                    false => backend.download(queue.stream(), device, host, bytes),
                }
            }
        };
        // A faulty device may hold any byte where a `bool` belongs, so those are looked at first.
        let holds_bools = chunks.host.dtype() == DType::Bool;
        if !holds_bools && accelerator.has_pinned(&chunks.host) {
            let queued = start(chunks.device.location(), chunks.host.address().as_ptr(), bytes);
            // SAFETY: the queue is open.
            return unsafe { backend.streams().synchronize(queue.stream()) }.and(queued);
        }
        let width = workers.width((bytes as f64 / COMMAND_BYTES).sqrt(), 1.0);
        let chunks = chunks.cut((bytes / width + bytes / width / 8).min(SLOT_BYTES));
        try_each(self.device(), width, chunks.count(), &|index| {
            let (location, host) = chunks.get(index);
            let bytes = host.bytes();
            accelerator.staging.with_slot(bytes, queue, |slot| {
                let staged = Operand::new(
                    slot.memory().address(),
                    host.dtype(),
                    Layout::contiguous(host.shape())?,
                );
                // SAFETY: the slot is large enough, and the host touches it only while no device
                // does. Each chunk is its own part of both arrays.
                unsafe {
                    if is_upload {
                        copy_serially(&host, &staged)?;
                        return slot.copy(queue, |memory| start(location, memory, bytes));
                    }
                    slot.copy(queue, |memory| start(location, memory, bytes))?;
                    slot.wait()?;
                    if holds_bools {
                        let memory =
                            std::slice::from_raw_parts_mut(staged.address().as_ptr::<u8>(), bytes);
                        memory.iter_mut().for_each(|byte| *byte = (*byte).min(1));
                    }
                    copy_serially(&staged, &host)
                }
            })
        })
    }
}

/// Runs tasks on the host's threads until one fails.
pub(crate) fn try_each(
    device: &Device,
    width: usize,
    tasks: usize,
    task: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    let failure = OnceLock::<Error>::new();
    device.host().workers().for_each_transfer(width, tasks, &|_, index| {
        if failure.get().is_none()
            && let Err(error) = task(index)
        {
            let _ = failure.set(error.context(device));
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// # Safety
///
/// Both are valid host memory, and nothing else uses `to`.
pub(crate) unsafe fn copy_serially(from: &Operand, to: &Operand) -> Result<()> {
    if let Op::Assign(op) = ops::assign(from, to)? {
        // SAFETY: the caller vouches for both.
        unsafe { CpuBackend::assign_serially(&op) };
    }
    Ok(())
}

/// Two arrays of one shape, cut into boxes that are each one run of the device's memory.
struct Chunks {
    /// Both have their axes in the device's memory order, after a leading one if there were none.
    device: Operand,
    host: Operand,
    /// A chunk is `step` positions of this axis, and everything inside them.
    axis: usize,
    step: usize,
}

impl Chunks {
    /// `None` if the device's elements have gaps, repeats or reversed axes.
    fn new(device: &Operand, host: &Operand) -> Option<Self> {
        let order = device.layout().memory_order();
        let [device, host] = [device, host].map(|operand| {
            let layout = operand.layout().select(order.iter().copied());
            operand.with_layout(if order.is_empty() { layout.stretched(&[1]) } else { layout })
        });
        device.layout().is_contiguous().then_some(Self {
            device,
            host,
            axis: 0,
            step: device.shape()[0],
        })
    }

    fn cut(mut self, most_bytes: usize) -> Self {
        let mut inner = self.device.bytes();
        for (axis, &len) in self.device.shape().iter().enumerate() {
            inner /= len;
            if inner <= most_bytes {
                (self.axis, self.step) = (axis, len.div_ceil(len.div_ceil(most_bytes / inner)));
                break;
            }
        }
        self
    }

    fn per_row(&self) -> usize {
        self.device.shape()[self.axis].div_ceil(self.step)
    }

    fn count(&self) -> usize {
        self.device.shape()[..self.axis].iter().product::<usize>() * self.per_row()
    }

    fn get(&self, index: usize) -> (Location, Operand) {
        let shape = self.device.shape();
        let [device, host] = [&self.device, &self.host].map(|operand| {
            let (mut outer, start) = (index / self.per_row(), index % self.per_row() * self.step);
            let mut part =
                operand.narrow(self.axis, start..shape[self.axis].min(start + self.step));
            for axis in (0..self.axis).rev() {
                part = part.narrow(axis, outer % shape[axis]..outer % shape[axis] + 1);
                outer /= shape[axis];
            }
            part
        });
        (device.location(), host)
    }
}

//! An allocation, which knows its last write and its readers.

use super::accelerator::Accelerator;
use super::deferred::{Causes, DeferredError};
use super::fusion::{Deferral, LARGE_BYTES};
use super::queue::{LazyEvent, Queue};
use super::replay_lock::lock_storages;
use super::replayable::RecordingState;
use super::{Device, Engine, recorder};
use crate::{DType, Error, ErrorKind, Result};
use anyaccel_core::process::Uninherited;
use anyaccel_core::{Address, Backend, Layout, Operand, Region, error, format_bytes, lock};
use anyaccel_cpu::CpuBackend;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, Weak};

/// Finished readers are forgotten once there are this many.
const MANY_READERS: usize = 16;

pub(crate) struct Storage {
    pub device: Device,
    /// A pending allocation has none until it is computed.
    address: OnceLock<Address>,
    pub(super) bytes: usize,
    /// `None` for memory that another library lends.
    owner: Option<Weak<Self>>,
    pub(super) recording_state: RecordingState,
    pub(super) deferral: Deferral,
    /// Never touched on the CPU, whose work is done when its call returns.
    history: Uninherited<Mutex<History>>,
}

#[derive(Default)]
struct History {
    write: Option<LazyEvent>,
    /// The last read by each queue since that write.
    reads: Vec<LazyEvent>,
    /// Why the contents are unusable, until they are all overwritten.
    poison: Option<Error>,
    /// The work behind the contents that may yet turn out to have failed.
    deferred: Option<Arc<DeferredError>>,
}

impl Storage {
    #[inline]
    fn new(device: &Device, bytes: usize) -> Result<Arc<Self>> {
        device.release_held_memory(bytes, 1);
        let allocate = || Self::allocate(device, bytes);
        let (address, write) = allocate().or_else(|error| {
            let may_fit =
                error.kind() == ErrorKind::OutOfMemory && device.release_all_held_memory();
            if may_fit { allocate() } else { Err(error) }
        })?;
        Ok(Self::owned(device, bytes, address.into(), write))
    }

    pub(super) fn without_memory(device: &Device, bytes: usize) -> Arc<Self> {
        Self::owned(device, bytes, OnceLock::new(), None)
    }

    #[inline]
    fn owned(
        device: &Device,
        bytes: usize,
        address: OnceLock<Address>,
        write: Option<LazyEvent>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|owner| Self {
            device: device.clone(),
            address,
            bytes,
            owner: Some(owner.clone()),
            recording_state: RecordingState::new(),
            deferral: Deferral::default(),
            history: Uninherited::new(History { write, ..History::default() }.into()),
        })
    }

    /// New memory, which earlier work of its queue may be using until the event.
    #[inline]
    fn allocate(device: &Device, bytes: usize) -> Result<(Address, Option<LazyEvent>)> {
        let memory = match device.accelerator()? {
            _ if bytes == 0 => (Address::new(std::ptr::dangling::<u128>()), None),
            // SAFETY: that is the CPU's stream, and the size is not zero.
            None => (unsafe { device.host().allocate(CpuBackend::STREAM, bytes)? }, None),
            Some(accelerator) => {
                let queue = accelerator.current_queue()?;
                // SAFETY: the current queue is open, and the size is not zero.
                (unsafe { accelerator.allocate(queue.stream(), bytes)? }, Some(queue.lazy_event()?))
            }
        };
        if bytes >= LARGE_BYTES {
            device.0.large_bytes.fetch_add(bytes, SeqCst);
        }
        Ok(memory)
    }

    /// Gives it memory if it has none. No other thread is doing the same.
    pub(super) fn reserve(&self) -> Result<()> {
        if self.address.get().is_some() {
            return Ok(());
        }
        let (address, write) = Self::allocate(&self.device, self.bytes).map_err(|error| {
            let size = format_bytes(self.bytes as u128);
            error.context(format_args!("allocating a pending result ({size}) on {}", self.device))
        })?;
        self.address.get_or_init(|| address);
        write.map_or(Ok(()), |write| self.after_write(write, None, None))
    }

    /// It has been computed, or is about to be.
    #[inline]
    pub(super) fn address(&self) -> Address {
        *self.address.get().expect("only a pending allocation lacks memory")
    }

    /// How many references there are besides those of recordings and pending results. Another thread's may come or go
    /// meanwhile, and then it errs on the high side.
    pub(super) fn other_owners(this: &Arc<Self>) -> usize {
        let shares =
            || this.recording_state.recorded_uses.load(SeqCst) + this.deferral.readers.load(SeqCst);
        let (before, all, after) = (shares(), Arc::strong_count(this), shares());
        all.saturating_sub(before.min(after)) + usize::from(before != after)
    }

    /// Keeps the memory alive, unless it is another library's.
    pub(crate) fn share(&self) -> Option<Arc<Self>> {
        self.owner.as_ref()?.upgrade()
    }

    /// Memory that is ready at `write`, and is never freed.
    pub(super) fn borrowed(
        device: &Device,
        address: Address,
        bytes: usize,
        write: Option<LazyEvent>,
    ) -> Self {
        let history = Uninherited::new(History { write, ..History::default() }.into());
        Self {
            device: device.clone(),
            address: address.into(),
            bytes,
            owner: None,
            recording_state: RecordingState::new(),
            deferral: Deferral::default(),
            history,
        }
    }

    fn with_history<R>(&self, work: impl FnOnce(&mut History) -> Result<R>) -> Result<R> {
        let inherited =
            || error!(DeviceLost, "the tensor belongs to the process that forked this one");
        work(&mut lock(self.history.get().ok_or_else(inherited)?))
    }

    /// Orders a read on `queue` after the last write.
    pub(super) fn before_read(&self, queue: &Arc<Queue>, causes: &mut Causes) -> Result<()> {
        let write = self.with_history(|history| {
            history.check_poison()?;
            causes.add(&mut history.deferred);
            let has_waited = history.uses().any(|earlier| earlier.is_on(queue));
            Ok(history.write.as_ref().filter(|_| !has_waited).cloned())
        })?;
        // This can block the host, so it holds no lock.
        write.map_or(Ok(()), |write| queue.wait_for(&write))
    }

    /// Orders a write on `queue` after every earlier use. `keeps` says that old contents remain
    /// or are read.
    pub(super) fn before_write(
        &self,
        queue: &Arc<Queue>,
        keeps: bool,
        causes: &mut Causes,
    ) -> Result<()> {
        let elsewhere: Vec<LazyEvent> = self.with_history(|history| {
            if keeps {
                history.check_poison()?;
                causes.add(&mut history.deferred);
            }
            Ok(history.uses().filter(|earlier| !earlier.is_on(queue)).cloned().collect())
        })?;
        // This can block the host, so it holds no lock.
        elsewhere.iter().try_for_each(|earlier| queue.wait_for(earlier))
    }

    pub(super) fn after_read(&self, event: &LazyEvent) -> Result<()> {
        self.with_history(|history| {
            let crowded = history.reads.len() >= MANY_READERS;
            history.reads.retain(|read| {
                !(read.is_on(&event.queue) || crowded && read.is_done().unwrap_or(false))
            });
            history.reads.push(event.clone());
            Ok(())
        })
    }

    /// `failure` poisons the contents, and success cures them.
    pub(super) fn after_write(
        &self,
        event: LazyEvent,
        failure: Option<&Error>,
        deferred: Option<Arc<DeferredError>>,
    ) -> Result<()> {
        self.with_history(|history| {
            history.reads.clear();
            (history.write, history.deferred) = (Some(event), deferred);
            history.poison =
                failure.map(|error| error.context("the tensor was ruined by an earlier failure"));
            Ok(())
        })
    }

    /// The last write, which has not failed so far. `None` if there is nothing to wait for.
    pub(super) fn last_write(&self) -> Result<Option<LazyEvent>> {
        match self.device.accelerator()? {
            Some(_) => {
                self.with_history(|history| history.check_poison().map(|()| history.write.clone()))
            }
            None => Ok(None),
        }
    }

    /// Waits for the last write, and reports its failure.
    pub(crate) fn wait(&self) -> Result<()> {
        recorder::refuse("waiting for a result")?;
        self.compute()?;
        let _guard = lock_storages([(self, false)]);
        let Some(write) = self.last_write()?.filter(|_| self.bytes > 0) else { return Ok(()) };
        write.wait().map_err(|error| error.context(&self.device))?;
        self.with_history(|history| Ok(history.deferred.clone()))?
            .map_or(Ok(()), |deferred| deferred.resolve())
    }

    /// Waits for every read and write that has been queued.
    pub(crate) fn wait_for_uses(&self) -> Result<()> {
        if self.device.is_cpu() {
            return Ok(());
        }
        let uses = self.with_history(|history| Ok(Vec::from_iter(history.uses().cloned())))?;
        uses.iter().try_for_each(|used| used.wait().or_else(|_| used.wait_without_event()))
    }

    /// [`wait`](Self::wait), but only if a kernel behind the contents may yet turn out to have faulted.
    pub(super) fn rule_out_faults(&self) -> Result<()> {
        if self.with_history(|history| Ok(history.deferred.is_some()))? {
            self.wait()
        } else {
            Ok(())
        }
    }

    /// [`wait`](Self::wait), unless that would block.
    pub(crate) fn is_ready(&self) -> Result<bool> {
        recorder::refuse("waiting for a result")?;
        self.compute()?;
        let done = self.last_write()?.map_or(Ok(true), |write| write.is_done())?;
        if done { self.wait().map(|()| true) } else { Ok(false) }
    }

    /// Frees the memory after every use. If that order cannot be had, the memory stays allocated.
    fn free(&self, accelerator: &Accelerator, history: &History) -> Result<()> {
        let backend = &*accelerator.backend;
        // SAFETY: the stream is live and ours, each call below comes after every use, and only one runs.
        let free = |stream| unsafe { backend.free(stream, self.address(), self.bytes) };
        let free_if_ours =
            |owner: &dyn Backend, stream| std::ptr::addr_eq(owner, backend).then(|| free(stream));
        let last = history.reads.first().or(history.write.as_ref());
        // A lone reader has waited for the write already.
        if history.reads.len() <= 1
            && last.and_then(|last| last.queue.while_open(free_if_ours)).flatten().is_some()
        {
            return Ok(());
        }
        // Waiting in one of the users' queues would hold up its other work.
        let in_spare_queue = accelerator.spare_queue().and_then(|spare| {
            history
                .uses()
                .try_for_each(|event| spare.wait_for(event))
                .map(|()| free(spare.stream()))
        });
        // That takes a stream and events. Where the driver has none to give, the host waits instead.
        in_spare_queue.or_else(|_| {
            history.uses().try_for_each(LazyEvent::wait_without_event)?;
            accelerator.current_queue().map(|queue| free(queue.stream()))
        })
    }
}

impl History {
    fn uses(&self) -> impl Iterator<Item = &LazyEvent> {
        self.write.iter().chain(&self.reads)
    }

    fn check_poison(&self) -> Result<()> {
        self.poison.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.bytes == 0 || self.owner.is_none() || self.address.get().is_none() {
            return;
        }
        if self.bytes >= LARGE_BYTES {
            self.device.0.large_bytes.fetch_sub(self.bytes, SeqCst);
        }
        match &self.device.0.engine {
            // SAFETY: `new` allocated this, and the CPU has finished with it.
            Engine::Cpu(cpu) => unsafe { cpu.free(CpuBackend::STREAM, self.address(), self.bytes) },
            Engine::Accelerator { state, .. } => {
                if let Some(accelerator) = state.get() {
                    let _ = self.with_history(|history| self.free(accelerator, history));
                    accelerator.budget.iter().for_each(|budget| budget.release(self.bytes));
                }
            }
        }
    }
}

/// An array that owns its allocation and fills it exactly. Its element type is a run-time value.
pub(crate) struct Buffer {
    pub storage: Arc<Storage>,
    pub region: Region,
}

impl Buffer {
    /// `layout` has no gaps and no negative strides. The contents must be written before they are read.
    pub(crate) fn new(device: &Device, dtype: DType, layout: Layout) -> Result<Self> {
        let bytes = layout.len() as u128 * dtype.size() as u128;
        let storage = match isize::try_from(bytes) {
            Ok(bytes) => Storage::new(device, bytes as usize),
            Err(_) => Err(error!(OutOfMemory, "that is too large to address")),
        };
        let storage = storage.map_err(|error| {
            error.context(format_args!(
                "allocating {:?} {dtype} ({}) on {device}",
                layout.shape,
                format_bytes(bytes)
            ))
        })?;
        Ok(Self { region: Region::new(dtype, layout), storage })
    }

    pub(crate) fn view(&self) -> View<'_> {
        View { storage: &self.storage, region: self.region }
    }

    #[inline]
    pub(crate) fn operand(&self) -> Result<Operand> {
        self.view().operand()
    }
}

/// Some of an allocation's elements.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub storage: &'a Storage,
    pub region: Region,
}

impl<'a> View<'a> {
    pub(crate) fn device(&self) -> &'a Device {
        &self.storage.device
    }

    /// The elements with their address, as an operation on them is described. Pending ones are computed first.
    #[inline]
    pub(crate) fn operand(&self) -> Result<Operand> {
        self.storage.compute().map(|()| self.stored())
    }

    /// [`operand`](Self::operand) for elements that are known not to be pending.
    #[inline]
    pub(crate) fn stored(&self) -> Operand {
        self.region.within(self.storage.address())
    }

    /// [`operand`](Self::operand) with no address, which is enough to check shapes.
    #[inline]
    pub(crate) fn outline(&self) -> Operand {
        self.region.without_buffer()
    }

    /// `region` lies within the same allocation.
    pub(crate) fn with(&self, region: Region) -> Self {
        Self { region, ..*self }
    }

    /// Whether writing these elements, which do not overlap, leaves others as they were.
    pub(super) fn is_partial(&self) -> bool {
        self.region.bytes() < self.storage.bytes
    }
}

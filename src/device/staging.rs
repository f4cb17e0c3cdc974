//! A bounded, reused ring of pinned buffers, through which transfers pass. The GPU copies pinned
//! memory several times as fast, and without making the host wait.

use super::queue::{LazyEvent, Queue};
use crate::Result;
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::{Backend, lock};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

/// The most that one slot carries.
pub(super) const SLOT_BYTES: usize = 2 << 20;
/// Small transfers have their own ring, so that large ones cannot starve them.
const SIZES: [usize; 2] = [64 << 10, SLOT_BYTES];
const MAX_SLOTS: usize = 48;

pub(super) struct Staging {
    backend: Arc<dyn Backend>,
    rings: [Mutex<Ring>; 2],
}

#[derive(Default)]
struct Ring {
    /// Longest idle first.
    idle: VecDeque<Slot>,
    made: usize,
}

pub(super) struct Slot {
    memory: ManuallyDrop<HostBuffer>,
    pinned_by: Option<Arc<dyn Backend>>,
    /// `None` for a buffer that stands in while the ring is exhausted.
    ring: Option<usize>,
    /// The end of the last copy, until it is known to be done.
    in_use: Option<LazyEvent>,
}

impl Slot {
    pub(super) fn memory(&self) -> &HostBuffer {
        &self.memory
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        self.in_use.as_ref().map_or(Ok(()), LazyEvent::wait)?;
        self.in_use = None;
        Ok(())
    }

    /// Waits until no device uses the memory, as a lost one does not.
    fn reclaim(&mut self) -> Result<()> {
        match self.wait() {
            Err(error) if error.kind() != crate::ErrorKind::DeviceLost => return Err(error),
            _ => self.in_use = None,
        }
        Ok(())
    }

    /// Queues a copy to or from the slot, which is then in use even if that fails.
    pub(super) fn copy(
        &mut self,
        queue: &Arc<Queue>,
        start: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        let queued = start(self.memory.address().as_ptr());
        self.in_use.insert(queue.lazy_event()?).event()?;
        queued
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // A live device that cannot be waited for may still be copying, so the memory is leaked.
        if self.reclaim().is_err() {
            return;
        }
        // SAFETY: no copy is running, and this is the memory's last use.
        unsafe {
            if let Some(backend) = &self.pinned_by {
                backend.streams().unpin(self.memory.address().as_ptr());
            }
            ManuallyDrop::drop(&mut self.memory);
        }
    }
}

impl Staging {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, rings: Default::default() }
    }

    /// Lends a free slot of at least `bytes` bytes. It never waits for another queue than `queue`.
    pub(super) fn with_slot(
        &self,
        bytes: usize,
        queue: &Arc<Queue>,
        work: impl FnOnce(&mut Slot) -> Result<()>,
    ) -> Result<()> {
        let mut slot = self.take(bytes, queue)?;
        let outcome = slot.reclaim().and_then(|()| work(&mut slot));
        if let Some(ring) = slot.ring {
            lock(&self.rings[ring]).idle.push_back(slot);
        }
        outcome
    }

    /// Pins the slots that `threads` threads keep busy, ahead of the first transfer.
    pub(super) fn prepare(&self, threads: usize, queue: &Arc<Queue>) -> Result<()> {
        for (ring, bytes) in self.rings.iter().zip(SIZES) {
            let slots: Vec<_> =
                (0..MAX_SLOTS.min(2 * threads + 2)).map(|_| self.take(bytes, queue)).collect();
            lock(ring).idle.extend(slots.into_iter().flatten().filter(|slot| slot.ring.is_some()));
        }
        self.backend.health()
    }

    fn take(&self, bytes: usize, queue: &Arc<Queue>) -> Result<Slot> {
        let class = usize::from(bytes > SIZES[0]);
        let mut ring = lock(&self.rings[class]);
        let has_room = ring.made < MAX_SLOTS;
        let is_free =
            |slot: &Slot| slot.in_use.as_ref().is_none_or(|event| event.is_done().unwrap_or(false));
        let is_ours =
            |slot: &Slot| !has_room && slot.in_use.as_ref().is_some_and(|event| event.is_on(queue));
        let found =
            ring.idle.iter().position(is_free).or_else(|| ring.idle.iter().position(is_ours));
        if let Some(slot) = found.and_then(|position| ring.idle.remove(position)) {
            return Ok(slot);
        }
        let memory = HostBuffer::new(if has_room { SIZES[class] } else { bytes })?;
        ring.made += usize::from(has_room);
        drop(ring);
        // SAFETY: the slot unpins the memory before freeing it.
        let pinned = has_room
            && unsafe { self.backend.streams().pin(memory.address().as_ptr(), memory.bytes()) }
                .is_ok();
        Ok(Slot {
            memory: ManuallyDrop::new(memory),
            pinned_by: pinned.then(|| self.backend.clone()),
            ring: has_room.then_some(class),
            in_use: None,
        })
    }
}

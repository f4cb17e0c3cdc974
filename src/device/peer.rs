//! Copies between devices.

use super::accelerator::Accelerator;
use super::deferred::{Causes, Checks};
use super::staging::SLOT_BYTES;
use super::stats::Direction;
use super::transfer::try_each;
use super::{Device, Shared, View, lend, lend_mut};
use crate::config::{ChooseStrategy, CopyStrategy};
use crate::{DType, ErrorKind, Result};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Location, error, lock};
use std::sync::{Arc, Mutex, Weak};

/// Enough for a download and an upload to overlap while a third chunk waits.
const STAGING_THREADS: usize = 3;
const PROBE_BYTES: usize = 4096;

/// How each source reaches one device.
pub(super) struct Links {
    choose: Option<ChooseStrategy>,
    known: Mutex<Vec<(Weak<Shared>, Result<CopyStrategy>)>>,
}

impl Links {
    pub(super) fn new(choose: Option<ChooseStrategy>) -> Self {
        Self { choose, known: Mutex::default() }
    }
}

impl Device {
    /// How tensors travel from here to `destination`: [`Peer`](CopyStrategy::Peer) within a device,
    /// and between two that have a link which passes a probe. The first call for a pair runs the
    /// probe, and the [program's own choice](crate::RuntimeBuilder::copy_strategy).
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) if the program chose a link that does not work.
    pub fn copy_strategy(&self, destination: &Self) -> Result<CopyStrategy> {
        let target = match (self.accelerator()?, destination.accelerator()?) {
            _ if self == destination => return Ok(CopyStrategy::Peer),
            (Some(_), Some(target)) => target,
            _ => return Ok(CopyStrategy::Staged),
        };
        let links = &target.links;
        if let Some(link) =
            lock(&links.known).iter().find(|link| link.0.as_ptr() == Arc::as_ptr(&self.0))
        {
            return link.1.clone();
        }
        let chosen =
            links.choose.as_ref().and_then(|choose| choose(self.info(), destination.info()));
        let no_link =
            |why: &str| error!(Unsupported, "peer copies from {self} to {destination} {why}");
        let strategy = if chosen == Some(CopyStrategy::Staged) {
            Ok(CopyStrategy::Staged)
        } else if !target
            .backend
            .peers()
            .is_some_and(|peers| self.backend().is_ok_and(|own| peers.connect(own)))
        {
            chosen.map_or(Ok(CopyStrategy::Staged), |_| Err(no_link("have no link to use")))
        } else {
            match self.probe(destination) {
                Ok(true) => Ok(CopyStrategy::Peer),
                // That says nothing about the link, so the next copy asks again.
                Err(error)
                    if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::DeviceLost) =>
                {
                    return chosen.map_or(Ok(CopyStrategy::Staged), |_| Err(error));
                }
                outcome => {
                    let broken = no_link(&outcome.map_or_else(
                        |error| format!("fail: {error}"),
                        |_| "report success, but the data does not arrive".into(),
                    ));
                    destination.note_fallback(&broken);
                    chosen.map_or(Ok(CopyStrategy::Staged), |_| Err(broken))
                }
            }
        };
        let mut known = lock(&links.known);
        known.retain(|link| link.0.strong_count() > 0);
        known.push((Arc::downgrade(&self.0), strategy.clone()));
        strategy
    }

    /// Some chipsets drop peer copies silently, so a pattern is sent and read back.
    fn probe(&self, destination: &Self) -> Result<bool> {
        let pattern = ndarray::Array1::from_shape_fn(PROBE_BYTES, |i| (i % 251 + 1) as u8);
        let sent = self.allocate(DType::U8, &[PROBE_BYTES])?;
        let mut returned = ndarray::Array1::<u8>::zeros(PROBE_BYTES);
        // SAFETY: both buffers are new and row-major, and the host arrays are borrowed for each call.
        unsafe {
            sent.view().upload(&lend(&pattern)?)?;
            let received = destination.allocate_zeros(DType::U8, &[PROBE_BYTES])?;
            received.view().carry(&sent.view(), CopyStrategy::Peer)?;
            received.view().download(&lend_mut(&mut returned)?)?;
        }
        Ok(returned == pattern)
    }
}

impl View<'_> {
    /// Copies a view of the same shape from any device here.
    ///
    /// # Safety
    ///
    /// The caller has the right to write this view, and nobody has the right to write the source.
    pub(crate) unsafe fn receive(&self, source: &View<'_>) -> Result<()> {
        check_output(&self.outline(), source.region.shape())?;
        let (from, to) = (source.device(), self.device());
        // SAFETY: the caller may write here and keeps writers from the source, the CPU's memory is host memory, and the
        // temporaries are new.
        unsafe {
            if from == to {
                return self.assign(source);
            }
            super::recorder::refuse("a copy between devices")?;
            // This may call the program's own closure, so it comes before the replay lock.
            let strategy = from.copy_strategy(to);
            let (own, other) = (self.operand()?, source.operand()?);
            self.storage.flush_readers()?;
            let _guard =
                super::replay_lock::lock_storages([(self.storage, true), (source.storage, false)]);
            if from.is_cpu() {
                self.upload(&other)
            } else if to.is_cpu() {
                source.download(&own)
            } else if self.region.layout().is_empty() {
                from.health().and(to.health())
            } else if !source.region.layout().is_contiguous() {
                self.receive(&source.to(from)?.view())
            } else if !self.region.layout().is_contiguous() {
                let packed = to.allocate(self.region.dtype(), self.region.shape())?;
                packed.view().receive(source).and_then(|()| self.assign(&packed.view()))
            } else {
                self.carry(source, strategy?)?;
                if to.diagnostics().is_on() { self.diagnose_arrival(source) } else { Ok(()) }
            }
        }
    }

    /// Both views are row-major, on different devices, neither of them the CPU.
    unsafe fn carry(&self, source: &View<'_>, strategy: CopyStrategy) -> Result<()> {
        let no_gpu = || error!(Unsupported, "the CPU has no peers");
        let (origin, target) =
            source.device().accelerator()?.zip(self.device().accelerator()?).ok_or_else(no_gpu)?;
        let (from, to, bytes) =
            (source.operand()?.location(), self.operand()?.location(), self.region.bytes());
        let checks = Checks::default();
        let (queue, mut causes) = (target.current_queue()?, Causes::default());
        if strategy == CopyStrategy::Staged {
            source.storage.wait()?;
        } else {
            source.storage.before_read(&queue, &mut causes)?;
        }
        self.storage.before_write(&queue, self.is_partial(), &mut causes)?;
        // SAFETY: both ranges are live, and the copy has been ordered after every conflicting use.
        let outcome = unsafe {
            match target.backend.peers().filter(|_| strategy == CopyStrategy::Peer) {
                Some(peers) => queue.record_pending().and_then(|()| {
                    peers
                        .copy_from_peer(queue.stream(), &*origin.backend, from, to, bytes)
                        .map(|check| checks.add(check))
                }),
                None => self.stage(source, [origin, target], [from, to], &checks),
            }
        };
        let (event, counters) = (queue.lazy_event()?, &self.device().0.counters);
        self.storage.after_write(
            event.clone(),
            outcome.as_ref().err(),
            target.deferred_errors.defer(causes, checks.joined(), &event),
        )?;
        if strategy == CopyStrategy::Peer {
            source.storage.after_read(&event)?;
            return outcome.map(|()| counters.count_transfer(Direction::FromPeer, bytes));
        }
        if outcome.is_err() {
            source.note_unfinished_read()?;
        }
        outcome?;
        source.device().0.counters.count_transfer(Direction::Download, bytes);
        counters.count_transfer(Direction::Upload, bytes);
        Ok(())
    }

    /// Each chunk passes through one pinned slot, and the host copies nothing.
    unsafe fn stage(
        &self,
        source: &View<'_>,
        [origin, target]: [&Accelerator; 2],
        [from, to]: [Location; 2],
        checks: &Checks,
    ) -> Result<()> {
        let (down, up, total) =
            (origin.current_queue()?, target.current_queue()?, source.region.bytes());
        try_each(
            self.device(),
            STAGING_THREADS.min(self.device().host().threads()),
            total.div_ceil(SLOT_BYTES),
            &|chunk| {
                let (offset, bytes) =
                    ((chunk * SLOT_BYTES) as isize, SLOT_BYTES.min(total - chunk * SLOT_BYTES));
                // SAFETY: the chunk lies within both views, and the slot stays in use until each copy ends.
                target.staging.with_slot(bytes, &up, |slot| unsafe {
                    slot.copy(&down, |memory| {
                        origin.backend.download(down.stream(), from.plus(offset), memory, bytes)
                    })?;
                    slot.wait()?;
                    slot.copy(&up, |memory| {
                        target
                            .backend
                            .upload(up.stream(), memory, to.plus(offset), bytes)
                            .map(|check| checks.add(check))
                    })
                })
            },
        )
    }
}

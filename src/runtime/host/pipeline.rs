//! Streams an operation on host arrays through one or more devices.
//!
//! A few threads for each device, the lanes, each take a tile at a time and upload, compute and
//! download it on their own stream, so that the three overlap. Tiles are taken from one queue, so a
//! faster device does more of them.

use super::mirror::{self, Mirror, Shared};
use super::tiling::{Tiling, halve, total_bytes};
use crate::{Device, Error, ErrorKind, Result};
use anyaccel_core::lock;
use anyaccel_core::ops::Op;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// Most of a lane's time goes on the host's side of its transfers, so it takes several to fill a GPU.
const MAX_LANES: usize = 6;
/// Below both of these, threads and tiles cost more than they save.
const SMALL_BYTES: usize = 4 << 20;
const SMALL_FLOPS: f64 = 1e9;
/// Running out of memory makes tiles smaller, by up to this factor and down to this capacity.
const MAX_SHRINKING: usize = 16;
const MIN_CAPACITY: usize = 32 << 10;

#[derive(Clone, Copy)]
struct Pipeline<'a> {
    /// Best first, and not empty.
    devices: &'a [&'a Device],
    /// Finishes what the devices cannot, where fallback is allowed.
    cpu: Option<&'a Device>,
    min_capacity: usize,
    /// Set once every device has failed, so that the rest goes straight to the CPU.
    abandoned: &'a AtomicBool,
}

/// Whether an operation is done in one piece, on one device.
pub(super) fn is_small(op: &Op) -> bool {
    total_bytes(op) <= SMALL_BYTES && op.flops() <= SMALL_FLOPS
}

/// `devices` is best first, and not empty. `cpu` is given where fallback is allowed.
///
/// # Safety
///
/// The operands are valid host memory, and nothing else uses the output.
pub(super) unsafe fn run(devices: &[&Device], cpu: Option<&Device>, op: &Op) -> Result<()> {
    let capacity = if is_small(op) { 2 * SMALL_BYTES } else { capacity_of(devices) };
    let min_capacity = (capacity.min(total_bytes(op)) / MAX_SHRINKING).max(MIN_CAPACITY);
    let pipeline = Pipeline { devices, cpu, min_capacity, abandoned: &AtomicBool::new(false) };
    // SAFETY: the caller gives valid host memory, and no other thread uses the output.
    unsafe {
        if is_small(op) {
            pipeline.run_whole(op, capacity)
        } else {
            pipeline.run_within(op, capacity)
        }
    }
}

/// The bytes that tiles may take on each device. An eighth is left for the libraries' workspaces.
fn capacity_of(devices: &[&Device]) -> usize {
    // A device that cannot even say how much it has will fail, and be handled then.
    let available =
        devices.iter().filter_map(|device| device.memory().ok()).map(|memory| memory.available());
    (usize::try_from(available.min().unwrap_or(u64::MAX)).unwrap_or(usize::MAX) / 8 * 7)
        .max(MIN_CAPACITY)
}

impl Pipeline<'_> {
    unsafe fn run_within(&self, op: &Op, capacity: usize) -> Result<()> {
        let lanes = (self.devices[0].host().threads() / self.devices.len()).clamp(1, MAX_LANES);
        // SAFETY: tiles and halves are parts of the caller's operands.
        unsafe {
            if let Some(cpu) = self.cpu.filter(|_| self.abandoned.load(Relaxed)) {
                return cpu.run_host_function(op);
            }
            if let Some(tiling) = Tiling::choose(op, capacity, self.devices.len(), lanes) {
                return self.run_tiles(op, &tiling, lanes, capacity);
            }
            match halve(op, capacity)? {
                Some(halves) => {
                    halves.ops.iter().try_for_each(|half| self.run_within(half, capacity))
                }
                None => self.run_whole(op, capacity),
            }
        }
    }

    unsafe fn run_whole(&self, op: &Op, capacity: usize) -> Result<()> {
        let device = self.devices[0];
        // SAFETY: the caller vouches for the operands.
        unsafe {
            mirror::run(device, op, None)
                .or_else(|error| self.recover(&[(device, error)], op, capacity))
        }
    }

    unsafe fn run_tiles(
        &self,
        op: &Op,
        tiling: &Tiling,
        lanes: usize,
        capacity: usize,
    ) -> Result<()> {
        let devices = &self.devices[..self.devices.len().min(tiling.count())];
        let shared: Vec<OnceLock<Result<Mirror>>> =
            devices.iter().map(|_| OnceLock::new()).collect();
        let failures: Vec<OnceLock<Error>> = devices.iter().map(|_| OnceLock::new()).collect();
        // Tile `i` is kept for device `i`, so that each takes part however the threads are scheduled.
        let (next, unfinished) = (AtomicUsize::new(devices.len()), Mutex::new(Vec::new()));
        let lane = |number: usize| {
            let place = number % devices.len();
            let (device, failure) = (devices[place], &failures[place]);
            let must_stop = || {
                failure.get().is_some()
                    || (self.cpu.is_none() && failures.iter().any(|f| f.get().is_some()))
            };
            let claim = || {
                (!must_stop())
                    .then(|| next.fetch_add(1, Relaxed))
                    .filter(|&tile| tile < tiling.count())
            };
            for index in
                (number == place).then_some(place).into_iter().chain(std::iter::from_fn(claim))
            {
                let shared = tiling.shared.and_then(|operand| {
                    Some(Shared {
                        operand,
                        host: op.operands().nth(operand)?,
                        copy: &shared[place],
                    })
                });
                // SAFETY: the caller vouches for the operands, and each tile is claimed once.
                if let Err(error) = unsafe { mirror::run(device, &tiling.tile(op, index), shared) }
                {
                    let _ = failure.set(error);
                    lock(&unfinished).push(index);
                }
            }
        };
        std::thread::scope(|scope| {
            let lane = &lane;
            let helper = move |number: usize| {
                devices[number % devices.len()].on_borrowed_stream(|| lane(number))
            };
            let spawn = |&number: &usize| {
                std::thread::Builder::new().spawn_scoped(scope, move || helper(number)).is_ok()
            };
            // Where the system refuses a thread, this one does that lane's work too.
            let refused: Vec<usize> = (1..tiling.count().min(lanes * devices.len()))
                .filter(|number| !spawn(number))
                .collect();
            [0].into_iter().chain(refused).for_each(lane);
        });
        drop(shared);

        let failures: Vec<_> = devices
            .iter()
            .zip(failures)
            .filter_map(|(&device, error)| Some((device, error.into_inner()?)))
            .collect();
        let mut unfinished = std::mem::take(&mut *lock(&unfinished))
            .into_iter()
            .chain(next.into_inner()..tiling.count());
        // SAFETY: these tiles are as they were.
        unfinished.try_for_each(|index| unsafe {
            self.recover(&failures, &tiling.tile(op, index), capacity)
        })
    }

    /// Finishes work after failures: in smaller tiles, on the other devices, or on the CPU.
    unsafe fn recover(
        &self,
        failures: &[(&Device, Error)],
        op: &Op,
        capacity: usize,
    ) -> Result<()> {
        let lacked_memory =
            failures.iter().all(|(_, error)| error.kind() == ErrorKind::OutOfMemory);
        let has_failed = |device: &Device| failures.iter().any(|failure| failure.0 == device);
        let others: Vec<&Device> =
            self.devices.iter().copied().filter(|device| !has_failed(device)).collect();
        // SAFETY: the caller vouches for the operands.
        unsafe {
            let smaller = (capacity / 2).min(total_bytes(op).max(MIN_CAPACITY));
            if lacked_memory && smaller >= self.min_capacity {
                return self.run_within(op, smaller);
            }
            let fatal =
                failures.iter().find(|(_, error)| self.cpu.is_none() || !error.is_device_failure());
            fatal.map_or(Ok(()), |(_, error)| Err(error.clone()))?;
            failures.iter().for_each(|(device, error)| device.note_fallback(error));
            self.abandoned.fetch_or(others.is_empty(), Relaxed);
            let devices = if others.is_empty() { self.devices } else { &others };
            Pipeline { devices, ..*self }.run_within(op, capacity)
        }
    }
}

//! A place where tensors live, and everything that orders and moves work on it.

mod accelerator;
mod access;
mod cpu_loop;
mod deferred;
mod diagnostics;
mod dispatch;
mod fusion;
mod host_array;
mod issue;
mod native;
mod peer;
mod pinned;
mod queue;
mod recorder;
mod recording;
mod replay_lock;
mod replayable;
mod sparse;
mod staging;
mod stats;
mod storage;
mod streams;
pub(crate) mod trace;
mod transfer;
pub(crate) mod verification;

pub(crate) use access::Access;
pub(crate) use anyaccel_core::ops::Usage;
pub(crate) use cpu_loop::{LoopOperands, Views};
pub(crate) use host_array::{lend, lend_mut, new_array};
pub use pinned::PinnedArray;
pub(crate) use recorder::{is_active as is_recording, refuse as refuse_to_record, unrecorded};
pub use recording::Recording;
pub use stats::DeviceStats;
pub(crate) use storage::{Buffer, Storage, View};
pub(crate) use streams::poll;
pub use streams::{Event, Stream};
pub(crate) use transfer::{copy_serially, try_each};

use crate::config::{Config, Diagnostics, Fusion, Request, Verify};
use crate::{DType, DeviceInfo, Error, Family, MemoryUsage, Precision, Result};
use accelerator::Accelerator;
use anyaccel_core::process::Uninherited;
use anyaccel_core::{Backend, Compiler, Layout, bail, error, ops};
use anyaccel_cpu::CpuBackend;
use stats::Counters;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The CPU or one GPU. Clones are the same device.
///
/// ```
/// use anyaccel::{Device, ndarray::array};
///
/// let device = Device::auto()?;
/// let x = device.upload(&array![3.0, 4.0])?;
/// assert_eq!(x.matmul(&x)?.item()?, 25.0);
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    precision: Precision,
    fusion: Fusion,
    /// Nothing larger could be stored, so it is refused at once and not deferred.
    largest_allocation: usize,
    /// The size of the large allocations that have memory.
    large_bytes: AtomicUsize,
    diagnostics: Diagnostics,
    counters: Counters,
    /// When a thread last worked here while another was recording.
    last_unrecorded_work: AtomicU64,
    open_recordings: AtomicUsize,
    engine: Engine,
}

#[allow(clippy::large_enum_variant)]
enum Engine {
    /// Synchronous and in host memory, so it needs no streams and survives a fork.
    Cpu(CpuBackend),
    Accelerator {
        state: Uninherited<Accelerator>,
        cpu: Device,
        fallback: bool,
    },
}

impl Device {
    pub(crate) fn new_cpu(
        threads: usize,
        precision: Precision,
        fusion: Fusion,
        diagnostics: Diagnostics,
    ) -> Self {
        let backend = CpuBackend::new(threads);
        // Verification must see each operation's result.
        let fusion = if diagnostics.verify == Verify::Off { fusion } else { Fusion::Off };
        Self::new(
            backend.info().clone(),
            precision,
            fusion,
            None,
            diagnostics,
            Engine::Cpu(backend),
        )
    }

    pub(crate) fn new_accelerator(backend: Arc<dyn Backend>, cpu: &Self, config: &Config) -> Self {
        let info = backend.info().clone();
        // Our own backends keep the limit themselves, so that it covers their caches and workspaces too.
        let is_foreign =
            config.request == Request::Custom || info.kind() == crate::DeviceKind::Custom;
        let limit = config.memory_limit.filter(|_| is_foreign);
        let state =
            Uninherited::new(Accelerator::new(backend, config.copy_strategy.clone(), limit));
        let fallback = config.operations_fall_back;
        Self::new(
            info,
            cpu.precision(),
            cpu.0.fusion,
            config.memory_limit,
            cpu.diagnostics(),
            Engine::Accelerator { state, cpu: cpu.clone(), fallback },
        )
    }

    fn new(
        info: DeviceInfo,
        precision: Precision,
        fusion: Fusion,
        memory_limit: Option<u64>,
        diagnostics: Diagnostics,
        engine: Engine,
    ) -> Self {
        let limits =
            memory_limit.into_iter().chain([info.total_memory()]).filter(|&limit| limit > 0);
        let buffer_bytes = info.capabilities().buffer_bytes.min(isize::MAX as usize);
        let largest_allocation = limits.fold(buffer_bytes as u64, u64::min) as usize;
        Self(Arc::new(Shared {
            info,
            precision,
            fusion,
            largest_allocation,
            large_bytes: 0.into(),
            diagnostics,
            counters: Counters::default(),
            last_unrecorded_work: 0.into(),
            open_recordings: 0.into(),
            engine,
        }))
    }

    /// The name in reports, counts and errors, such as `cpu` or `cuda:0`.
    pub fn name(&self) -> &str {
        self.0.info.name()
    }

    /// The device's properties.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Whether this is the CPU.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        matches!(self.0.engine, Engine::Cpu(_))
    }

    /// Whether the device itself can run such operations, which loads the library that they need.
    /// If not, they go through the CPU where fallback is allowed, and fail elsewhere.
    pub fn supports(&self, family: Family, dtype: DType) -> bool {
        let has = |backend: &dyn Backend| {
            backend.routines().supports(family, dtype)
                || self.info().capabilities().suits(family, dtype) && issue::runs_kernels(backend)
        };
        family.is_defined_for(dtype) && self.backend().is_ok_and(has)
    }

    /// How much memory is in use, and how much more can be had.
    pub fn memory(&self) -> Result<MemoryUsage> {
        let usage = self.backend()?.memory()?;
        let budget = self.accelerator()?.and_then(|accelerator| accelerator.budget.as_ref());
        Ok(budget.map_or(usage, |budget| budget.usage(usage.available())))
    }

    /// What the device has done so far. This thread's pending results are queued first, so that they count.
    pub fn stats(&self) -> DeviceStats {
        // One that fails stays pending, and gives its error to whatever reads it.
        let _ = self.flush_own();
        let compiler = self.backend().ok().and_then(Backend::compiler);
        self.0.counters.read(self.name(), compiler.map_or(0, Compiler::compilations))
    }

    /// Waits for all the work that any thread has queued on this device, pending results included.
    pub fn synchronize(&self) -> Result<()> {
        self.flush_all()?;
        self.accelerator()?.map_or(Ok(()), Accelerator::synchronize)
    }

    #[inline]
    pub(crate) fn precision(&self) -> Precision {
        self.0.precision
    }

    #[inline]
    pub(crate) fn diagnostics(&self) -> Diagnostics {
        self.0.diagnostics
    }

    /// Pins the buffers that transfers pass through, which the first transfer would otherwise do.
    pub(crate) fn prepare_staging(&self) -> Result<()> {
        let Some(accelerator) = self.accelerator()? else { return Ok(()) };
        accelerator.staging.prepare(self.host().threads(), &accelerator.current_queue()?)
    }

    pub(crate) fn health(&self) -> Result<()> {
        self.accelerator().map(drop)
    }

    pub(crate) fn note_recomputation(&self, reason: &Error) {
        if self.0.counters.count_recomputation(reason) {
            tracing::warn!("{self}: {reason}, and is done again by a safer method");
        }
    }

    /// Counts work that went elsewhere, and logs each reason once.
    pub(crate) fn note_fallback(&self, reason: &Error) {
        if self.diagnostics().logs {
            trace::log(self, "the work goes elsewhere", reason);
        }
        if self.0.counters.count_fallback(reason) {
            tracing::warn!("falling back from {}: {reason}", self.name());
        }
    }

    /// Memory for a row-major array that must be written before it is read.
    pub(crate) fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        Buffer::new(self, dtype, Layout::contiguous(shape)?)
    }

    pub(crate) fn allocate_zeros(&self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        let buffer = self.allocate(dtype, shape)?;
        // SAFETY: the buffer is new.
        unsafe { buffer.view().submit(&ops::fill_zero(&buffer.view().operand()?), &[])? };
        Ok(buffer)
    }

    pub(crate) fn check_same(&self, other: &Self) -> Result<()> {
        if self != other {
            let (name, other) = (self.name(), other.name());
            let note = if name == other { " of another runtime" } else { "" };
            bail!(
                DeviceMismatch,
                "one operand is on {name} and another on {other}{note}: copy one over with Tensor::to"
            );
        }
        Ok(())
    }

    /// The state of any device but the CPU, unless it is lost.
    #[inline]
    fn accelerator(&self) -> Result<Option<&Accelerator>> {
        let Engine::Accelerator { state, .. } = &self.0.engine else { return Ok(None) };
        let inherited =
            || error!(DeviceLost, "{} belongs to the process that forked this one", self.name());
        let state = state.get().ok_or_else(inherited)?;
        state
            .backend
            .health()
            .map_err(|error| error.context(format_args!("{} is lost", self.name())))?;
        Ok(Some(state))
    }

    pub(crate) fn backend(&self) -> Result<&dyn Backend> {
        Ok(self.accelerator()?.map_or(self.host(), |accelerator| &*accelerator.backend))
    }

    /// The CPU of the same runtime.
    #[inline]
    pub(crate) fn host(&self) -> &CpuBackend {
        match &self.0.engine {
            Engine::Cpu(backend) => backend,
            Engine::Accelerator { cpu, .. } => cpu.host(),
        }
    }

    /// That CPU as a device.
    pub(crate) fn host_device(&self) -> &Self {
        match &self.0.engine {
            Engine::Cpu(_) => self,
            Engine::Accelerator { cpu, .. } => cpu,
        }
    }

    /// The CPU, if `error` is this device's lack of an operation and work may go there.
    pub(crate) fn stand_in(&self, error: &Error) -> Option<&Self> {
        match &self.0.engine {
            Engine::Accelerator { cpu, fallback: true, .. }
                if error.kind() == crate::ErrorKind::Unsupported =>
            {
                Some(cpu)
            }
            _ => None,
        }
    }
}

/// Devices are equal if their tensors can be used together, as those of every runtime's CPU can.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.is_cpu() && other.is_cpu())
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.name())
    }
}

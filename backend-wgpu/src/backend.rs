//! The `Backend` itself.

use crate::gpu::Gpu;
use crate::memory::{Memory, offset};
use crate::schedule::{MAX_FUSED_ROW, Schedule};
use crate::{half_product, launch, transfer, wgsl};
use anyaccel_core::kernel::KernelCode;
use anyaccel_core::ops::{Family, Gemm, Kernel};
use anyaccel_core::{
    Address, Backend, Compiler, DType, DeviceInfo, EventId, Location, MemoryUsage, Priority,
    Queued, Result, Routines, StreamId, Streams,
};
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// An event with this bit has completed, and the rest is its time. Any other is the number of batches before it.
const TIMED: u64 = 1 << 63;

/// One GPU, as one runtime uses it. It has a single queue, which every stream stands for.
pub struct WgpuBackend {
    info: DeviceInfo,
    gpu: Arc<Gpu>,
    memory: Memory,
    compilations: AtomicU64,
    /// How many batches must have run for its own work to be done. Other runtimes add theirs to the same queue.
    end: AtomicU64,
}

impl WgpuBackend {
    pub(crate) fn new(gpu: Arc<Gpu>, info: DeviceInfo, memory_limit: Option<u64>) -> Self {
        Self {
            memory: Memory::new(gpu.clone(), &info, memory_limit),
            info,
            gpu,
            compilations: 0.into(),
            end: 0.into(),
        }
    }

    /// Passes on the outcome of a call that may have queued work.
    fn noted(&self, outcome: Result<Queued>) -> Result<Queued> {
        self.end.fetch_max(self.gpu.queue.end(), SeqCst);
        outcome
    }
}

// SAFETY: all work runs in the order of its calls, shaders write only their outputs, and host memory is used only
// during a call.
unsafe impl Backend for WgpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        Ok(self.memory.usage())
    }

    unsafe fn allocate(&self, _: StreamId, bytes: usize) -> Result<Address> {
        self.memory.allocate(bytes)
    }

    unsafe fn free(&self, _: StreamId, buffer: Address, bytes: usize) {
        self.memory.free(buffer, bytes);
    }

    unsafe fn upload(
        &self,
        _: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the runtime gives so many bytes of host memory, which nothing writes during the call.
        let from = unsafe { std::slice::from_raw_parts(from, bytes) };
        self.noted(
            transfer::upload(&self.gpu, &self.memory.buffer(to.buffer), offset(to), from)
                .map(|()| None),
        )
    }

    unsafe fn download(
        &self,
        _: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the runtime gives room for so many bytes, which is no part of wgpu's mapping.
        let copy = |read: &[u8]| unsafe { to.copy_from_nonoverlapping(read.as_ptr(), bytes) };
        transfer::download(&self.gpu, &self.memory.buffer(from.buffer), offset(from), bytes, copy)
    }

    unsafe fn kernel(&self, _: StreamId, op: &Kernel) -> Result<Queued> {
        self.noted(launch::run(&self.gpu, &self.memory, op, &self.compilations))
    }

    fn max_fused_row(&self) -> usize {
        MAX_FUSED_ROW
    }

    fn health(&self) -> Result<()> {
        self.gpu.queue.health()
    }

    fn streams(&self) -> &dyn Streams {
        self
    }

    fn routines(&self) -> &dyn Routines {
        self
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }
}

// SAFETY: one queue keeps every order, and an event completes with the batch that it was recorded in.
unsafe impl Streams for WgpuBackend {
    fn create_stream(&self, _: Priority) -> Result<StreamId> {
        Ok(StreamId(0))
    }

    unsafe fn destroy_stream(&self, _: StreamId) {}

    unsafe fn record_event(&self, _: StreamId, timed: bool) -> Result<EventId> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        if !timed {
            return Ok(EventId(self.end.load(SeqCst)));
        }
        // Not every driver has timestamps between passes, so the host waits and reads its own clock.
        self.gpu.queue.finish().map(|()| EventId(TIMED | START.elapsed().as_nanos() as u64))
    }

    unsafe fn destroy_event(&self, _: EventId) {}

    unsafe fn stream_wait(&self, _: StreamId, _: EventId) -> Result<()> {
        Ok(())
    }

    unsafe fn is_done(&self, EventId(event): EventId) -> Result<bool> {
        Ok(event >= TIMED || self.gpu.queue.has_finished(event)?)
    }

    unsafe fn wait(&self, EventId(event): EventId) -> Result<()> {
        if event >= TIMED { Ok(()) } else { self.gpu.queue.wait(event) }
    }

    unsafe fn is_idle(&self, _: StreamId) -> Result<bool> {
        self.gpu.queue.has_finished(self.end.load(SeqCst))
    }

    unsafe fn synchronize(&self, _: StreamId) -> Result<()> {
        self.gpu.queue.finish()
    }

    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        Ok(Duration::from_nanos(end.0.saturating_sub(start.0)))
    }
}

// SAFETY: as for `Backend`.
unsafe impl Routines for WgpuBackend {
    fn supports(&self, _: Family, _: DType) -> bool {
        false
    }

    unsafe fn gemm(&self, _: StreamId, op: &Gemm) -> Result<Queued> {
        self.noted(half_product::multiply(&self.gpu, &self.memory, op).map(|()| None))
    }
}

impl Compiler for WgpuBackend {
    fn is_usable(&self) -> bool {
        true
    }

    fn code(&self, op: &Kernel) -> Result<KernelCode> {
        let variant = Schedule::new(op, &*op.ir()?)?.variant;
        Ok(KernelCode::new(wgsl::shader(op, &variant, &self.gpu.target)?.source, None))
    }

    fn compilations(&self) -> u64 {
        self.compilations.load(Relaxed)
    }
}

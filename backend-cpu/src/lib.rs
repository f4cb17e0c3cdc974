//! The CPU backend of `anyaccel`. It is synchronous, and works on any host memory in place.
//!
//! This crate is internal. Only what `anyaccel` re-exports is a stable interface.

mod blas;
mod blocks;
mod decompose;
mod elementwise;
mod fft;
mod gemm;
mod kernel;
pub mod sort;
mod sparse;
mod strided;
#[cfg(target_arch = "x86_64")]
mod vectors;
mod workers;

pub use gemm::Matrix;
pub use workers::Workers;

use anyaccel_core::host_memory::{HostBuffer, physical_memory};
use anyaccel_core::kernel::Code;
use anyaccel_core::ops::{
    AllocateEntries, Assign, Blas, Decompose, Family, Fft, FftKind, Fill, Gemm, Kernel, Scale,
    Sparse, SparseBinary,
};
use anyaccel_core::process::PerProcess;
use anyaccel_core::{
    Address, Backend, Budget, DType, DeviceInfo, DeviceKind, Location, MemoryUsage, Queued, Result,
    Routines, StreamId,
};
use std::any::Any;

/// The host's processors as a device.
pub struct CpuBackend {
    info: DeviceInfo,
    workers: Workers,
    budget: Budget,
    blocks: PerProcess<blocks::Blocks>,
    plans: PerProcess<fft::Plans>,
}

impl CpuBackend {
    /// The only stream. Its work is done when the call returns.
    pub const STREAM: StreamId = StreamId(0);

    /// Uses up to `threads` threads, the caller's included. None starts until it is needed.
    pub fn new(threads: usize) -> Self {
        let plural = if threads == 1 { "" } else { "s" };
        let model = format!("{}, {threads} thread{plural}", instruction_set());
        let info = DeviceInfo::new(DeviceKind::Cpu, "cpu", model)
            .with_processors(threads as u32, 0)
            .with_total_memory(physical_memory().unwrap_or(0))
            .with_unified_addressing(true);
        let workers = Workers::new(threads);
        Self {
            info,
            workers,
            budget: Budget::new(None),
            blocks: PerProcess::new(),
            plans: PerProcess::new(),
        }
    }

    /// How many threads one call may use.
    pub fn threads(&self) -> usize {
        self.info.processors() as usize
    }

    /// The threads, for other host work.
    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// [`Routines::assign`] on the calling thread alone, for callers that are already parallel.
    ///
    /// # Safety
    ///
    /// The operands are valid host memory that no other thread writes.
    pub unsafe fn assign_serially(op: &Assign) {
        // SAFETY: the caller gives valid host memory, and no other thread uses the output.
        unsafe { elementwise::copy(&Workers::new(1), op.input(), op.output()) }
    }

    /// `c = a · b` for `[c, a, b]`, on the calling thread. Returns false for a type that it leaves to
    /// [`Routines::gemm`].
    ///
    /// # Safety
    ///
    /// The matrices are valid host memory, of shapes that fit and are not empty, and nothing else uses `c`.
    #[inline]
    pub unsafe fn multiply_serially(dtype: DType, matrices: &[Matrix; 3]) -> bool {
        // SAFETY: the caller gives valid host memory, and no other thread uses the output.
        unsafe { gemm::run_plainly(dtype, matrices) }
    }

    /// Transforms one packed row of `len` points on the calling thread, given as `[input, output]`. Returns false if
    /// it leaves that to [`Routines::fft`], as it does a long row and the first of each length.
    ///
    /// # Safety
    ///
    /// The rows are valid host memory of the transform's lengths and types. They start at one address or are apart.
    #[inline]
    pub unsafe fn transform_serially(
        &self,
        transform: (DType, FftKind, usize),
        rows: [Address; 2],
        scale: f64,
    ) -> bool {
        // SAFETY: the caller vouches for the rows.
        unsafe { fft::run_short(&self.workers, transform, rows, scale) }
    }

    fn plans(&self) -> &fft::Plans {
        self.plans.get_or_init(fft::Plans::new)
    }
}

/// The widest SIMD that the numeric libraries will choose at run time.
fn instruction_set() -> String {
    let architecture = std::env::consts::ARCH;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return format!("{architecture} with AVX-512");
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return format!("{architecture} with AVX2");
    }
    architecture.to_owned()
}

// SAFETY: every method has finished its work when it returns, and a kernel writes exactly its outputs.
unsafe impl Backend for CpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        Ok(self
            .budget
            .usage(physical_memory().unwrap_or(u64::MAX).saturating_sub(self.budget.used())))
    }

    unsafe fn allocate(&self, _: StreamId, bytes: usize) -> Result<Address> {
        self.budget.spend(bytes, || match bytes {
            ..blocks::MIN_BYTES => HostBuffer::new(bytes).map(HostBuffer::into_address),
            _ => self.blocks.get_or_init(Default::default).take(bytes),
        })
    }

    unsafe fn free(&self, _: StreamId, address: Address, bytes: usize) {
        // SAFETY: the caller passes back what `allocate` gave.
        unsafe {
            match bytes {
                ..blocks::MIN_BYTES => drop(HostBuffer::from_address(address, bytes)),
                _ => self.blocks.get_or_init(Default::default).keep(address, bytes),
            }
        }
        self.budget.release(bytes);
    }

    unsafe fn upload(
        &self,
        _: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the caller vouches for both ranges, which are separate allocations.
        unsafe { from.copy_to_nonoverlapping(to.address().as_ptr(), bytes) };
        Ok(None)
    }

    unsafe fn download(
        &self,
        _: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ranges, which are separate allocations.
        unsafe { to.copy_from_nonoverlapping(from.address().as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn kernel(&self, _: StreamId, op: &Kernel) -> Result<Queued> {
        if op.program().code != Code::Native {
            // SAFETY: the operands are host memory, and the caller has ordered conflicting accesses.
            return unsafe { op.interpret() }.map(|()| None);
        }
        // SAFETY: the caller vouches for the operands.
        unsafe { kernel::run(&self.workers, op) }?.check(op.name()).map(|()| None)
    }

    fn max_fused_row(&self) -> usize {
        kernel::MAX_FUSED_ROW
    }

    #[inline]
    fn routines(&self) -> &dyn Routines {
        self
    }
}

// SAFETY: every routine has finished when it returns, and writes exactly its outputs.
unsafe impl Routines for CpuBackend {
    fn supports(&self, family: Family, dtype: DType) -> bool {
        family.is_defined_for(dtype)
    }

    unsafe fn fill(&self, _: StreamId, op: &Fill) -> Result<Queued> {
        // SAFETY: the caller vouches for the operand.
        unsafe { elementwise::fill(&self.workers, op) };
        Ok(None)
    }

    unsafe fn assign(&self, _: StreamId, op: &Assign) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { elementwise::copy(&self.workers, op.input(), op.output()) };
        Ok(None)
    }

    unsafe fn scale(&self, _: StreamId, op: &Scale) -> Result<Queued> {
        // SAFETY: the caller vouches for the operand.
        unsafe { elementwise::scale(&self.workers, op.output(), op.factor()) }.map(|()| None)
    }

    #[inline]
    unsafe fn gemm(&self, _: StreamId, op: &Gemm) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { gemm::run(&self.workers, op) }.map(|()| None)
    }

    unsafe fn fft(&self, _: StreamId, op: &Fft) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { fft::run(&self.workers, self.plans(), op) }.map(|()| None)
    }

    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        fft::plan(self.plans(), op)
    }

    #[inline]
    unsafe fn blas(&self, _: StreamId, op: &Blas) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { blas::run(&self.workers, op) }.map(|()| None)
    }

    unsafe fn decompose(&self, _: StreamId, op: &Decompose) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { decompose::run(&self.workers, op) }.map(|()| None)
    }

    unsafe fn sparse(&self, _: StreamId, op: &Sparse) -> Result<Queued> {
        // SAFETY: the caller vouches for the operands.
        unsafe { sparse::apply(&self.workers, op) }.map(|()| None)
    }

    unsafe fn sparse_binary(
        &self,
        _: StreamId,
        op: &SparseBinary,
        allocate: AllocateEntries<'_>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the operands and the allocator.
        unsafe { sparse::sparse_binary(&self.workers, op, allocate) }
    }
}

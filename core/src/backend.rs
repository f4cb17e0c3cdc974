//! The seam between the portable API and one device.

use crate::kernel::{KernelCode, LateCheck, NativeStream, RawLaunch};
use crate::ops::{
    Assign, Blas, Combine, Decompose, Family, Fft, Fill, Fold, Gemm, Kernel, Room, Scale, Sparse,
    SparsePlan,
};
use crate::{Address, DType, DeviceInfo, Error, MemoryUsage, Result, error};
use std::any::Any;
use std::time::Duration;

/// A backend's name for one of its streams: a queue of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub u64);

/// A backend's name for a point in one of its streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(pub u64);

/// A backend's own form of a sequence of operations, such as a CUDA graph.
pub type Captured = Box<dyn Any + Send + Sync>;

/// Which stream goes first when several have work. It does not interrupt work that has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The priority of every thread's own stream.
    #[default]
    Normal,
    /// The highest that the device has.
    High,
}

/// One device: its memory, its streams, and the operations that it can run.
///
/// Operations arrive validated and non-empty, with any strides. Each may return once it is queued.
/// Any thread may call any method, also for a stream that another thread is using.
///
/// An operation that returns [`Unsupported`](crate::ErrorKind::Unsupported),
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) or
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) must not have written to its output. After any
/// other error the runtime treats the output as ruined.
///
/// # Safety
///
/// An implementation must run each stream's work in order, complete an event only after the work
/// queued before it, write every element of an output and nothing else, and touch no host memory
/// after it has reported a failure to wait or a lost device.
///
/// Callers of the unsafe methods promise that each stream, event and address came from this backend
/// and is still live, that operands lie within their allocations, that host memory stays valid
/// until the stream has passed the copy, and that conflicting accesses are ordered by events.
#[allow(clippy::missing_safety_doc, unused_variables)]
pub unsafe trait Backend: Any + Send + Sync {
    /// The device's name and properties.
    fn info(&self) -> &DeviceInfo;

    /// How much memory is in use, and how much more can be had.
    fn memory(&self) -> Result<MemoryUsage>;

    /// Makes a stream that does not wait for any other.
    fn create_stream(&self, priority: Priority) -> Result<StreamId>;

    /// Gives a stream back. Work that is queued on it still runs, and its events stay valid.
    unsafe fn destroy_stream(&self, stream: StreamId);

    /// Allocates memory, aligned for any element, for the work that is queued after this call.
    /// `bytes` is not zero.
    unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address>;

    /// Frees memory once the stream reaches this point.
    unsafe fn free(&self, stream: StreamId, address: Address, bytes: usize);

    /// Queues a copy from host memory.
    unsafe fn upload(
        &self,
        stream: StreamId,
        from: *const u8,
        to: Address,
        bytes: usize,
    ) -> Result<()>;

    /// Queues a copy to host memory.
    unsafe fn download(
        &self,
        stream: StreamId,
        from: Address,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()>;

    /// Marks the end of the work queued so far. Only `timed` events go to [`elapsed`](Self::elapsed).
    unsafe fn record_event(&self, stream: StreamId, timed: bool) -> Result<EventId>;

    /// Gives an event back, even one that a stream is still waiting for.
    unsafe fn destroy_event(&self, event: EventId);

    /// Makes the stream's later work wait for an event, without blocking the host.
    unsafe fn stream_wait(&self, stream: StreamId, event: EventId) -> Result<()>;

    /// Whether the event has completed.
    unsafe fn is_done(&self, event: EventId) -> Result<bool>;

    /// Blocks until the event has completed.
    unsafe fn wait(&self, event: EventId) -> Result<()>;

    /// Whether the work that is queued on the stream has finished.
    unsafe fn is_idle(&self, stream: StreamId) -> Result<bool>;

    /// Blocks until the work that is queued on the stream has finished.
    unsafe fn synchronize(&self, stream: StreamId) -> Result<()>;

    /// The time from one completed, timed event to a later one.
    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        Err(error!(Unsupported, "{} cannot time events", self.info().name()))
    }

    /// Fails with [`DeviceLost`](crate::ErrorKind::DeviceLost) once the device is gone.
    fn health(&self) -> Result<()> {
        Ok(())
    }

    /// Reports a failure that came after the call had returned, of the finished work that wrote
    /// the allocation at `address` or anything that it was computed from.
    unsafe fn late_failure(&self, address: Address) -> Result<()> {
        Ok(())
    }

    /// Locks host memory in place so that copies are fast and asynchronous. It is only advice:
    /// the runtime uses the memory after a failure too.
    unsafe fn pin(&self, memory: *mut u8, bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Undoes a successful [`pin`](Self::pin).
    unsafe fn unpin(&self, memory: *mut u8) {}

    /// Prepares for [`copy_from_peer`](Self::copy_from_peer), and says whether there is a link.
    fn connect(&self, peer: &dyn Backend) -> bool {
        false
    }

    /// Queues a copy from the memory of a peer for which [`connect`](Self::connect) said yes.
    unsafe fn copy_from_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        from: Address,
        to: Address,
        bytes: usize,
    ) -> Result<()> {
        Err(error!(Unsupported, "{} has no link to {}", self.info().name(), peer.info().name()))
    }

    /// [`stream_wait`](Self::stream_wait) for another backend's event. If it returns false, the
    /// host waits instead.
    unsafe fn stream_wait_for_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        event: EventId,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Whether operations of this family and type can run here.
    fn supports(&self, family: Family, dtype: DType) -> bool {
        false
    }

    /// Sets every element to one value.
    unsafe fn fill(&self, stream: StreamId, op: &Fill) -> Result<()> {
        Err(unsupported(self.info(), Family::Fill))
    }

    /// Copies elements between any two layouts.
    unsafe fn assign(&self, stream: StreamId, op: &Assign) -> Result<()> {
        Err(unsupported(self.info(), Family::Assign))
    }

    /// Multiplies every element by one value, in place.
    unsafe fn scale(&self, stream: StreamId, op: &Scale) -> Result<()> {
        Err(unsupported(self.info(), Family::Scale))
    }

    /// Multiplies matrices.
    unsafe fn gemm(&self, stream: StreamId, op: &Gemm) -> Result<()> {
        Err(unsupported(self.info(), Family::Product))
    }

    /// Runs a Fourier transform.
    unsafe fn fft(&self, stream: StreamId, op: &Fft) -> Result<()> {
        Err(unsupported(self.info(), Family::Fft))
    }

    /// Combines the arrays along the input's first axis.
    unsafe fn fold(&self, stream: StreamId, op: &Fold) -> Result<()> {
        Err(unsupported(self.info(), Family::Fold))
    }

    /// Runs a BLAS routine. One that the backend does not know is `Unsupported`.
    unsafe fn blas(&self, stream: StreamId, op: &Blas) -> Result<()> {
        Err(unsupported(self.info(), Family::Blas))
    }

    /// Factorises a dense matrix. A kind that the backend does not know is `Unsupported`.
    unsafe fn decompose(&self, stream: StreamId, op: &Decompose) -> Result<()> {
        Err(unsupported(self.info(), Family::Decomposition))
    }

    /// What to keep with `op`'s matrix, for the same routine on inputs of the same shape.
    unsafe fn plan_sparse(&self, stream: StreamId, op: &Sparse) -> Result<Option<SparsePlan>> {
        Ok(None)
    }

    /// Applies a sparse matrix to dense vectors.
    unsafe fn sparse(&self, stream: StreamId, op: &Sparse) -> Result<()> {
        Err(unsupported(self.info(), Family::Sparse))
    }

    /// Makes a sparse matrix in the memory that one call of `room` allocates on this stream. It has
    /// finished when it returns, even with an error. With no entries, the offsets need not be written.
    unsafe fn combine(&self, stream: StreamId, op: &Combine, room: Room<'_>) -> Result<()> {
        Err(unsupported(self.info(), Family::Sparse))
    }

    /// Runs a kernel function. A fault is either the error, or left to the returned check, which
    /// is called only after the kernel has finished.
    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Option<LateCheck>> {
        Err(unsupported(self.info(), Family::Kernel))
    }

    /// Keeps the operations that `work` issues on the stream that it is given, and runs none of them.
    /// They have just run on `stream`. After a failure, the runtime issues them anew for each replay.
    unsafe fn capture(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(StreamId) -> Result<()>,
    ) -> Result<Captured> {
        Err(error!(Unsupported, "{} captures nothing", self.info().name()))
    }

    /// Queues captured operations, after the capture and any earlier replay. Faults are reported as by
    /// [`kernel`](Self::kernel).
    unsafe fn replay(&self, stream: StreamId, captured: &Captured) -> Result<Option<LateCheck>> {
        Err(error!(Unsupported, "{} captures nothing", self.info().name()))
    }

    /// Frees what was captured once the stream, which comes after every replay, reaches this point.
    unsafe fn free_captured(&self, stream: StreamId, captured: Captured) {}

    /// The code that [`kernel`](Self::kernel) would run.
    fn kernel_code(&self, op: &Kernel) -> Result<KernelCode> {
        Ok(KernelCode::new(op.source().text().into(), None))
    }

    /// How many kernels it has compiled because no cache had them.
    fn compilations(&self) -> u64 {
        0
    }

    #[doc(hidden)]
    unsafe fn launch_raw(&self, stream: StreamId, launch: &RawLaunch<'_>) -> Result<()> {
        Err(not_cuda(self.info()))
    }

    /// Calls `work` with the stream's context current.
    #[doc(hidden)]
    unsafe fn with_native_stream(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(NativeStream),
    ) -> Result<()> {
        Err(not_cuda(self.info()))
    }

    /// Names another library's stream, which [`destroy_stream`](Self::destroy_stream) leaves alive.
    #[doc(hidden)]
    unsafe fn adopt_stream(&self, stream: *mut std::ffi::c_void) -> Result<StreamId> {
        Err(not_cuda(self.info()))
    }

    /// Does the planning for transforms like `op`, whose addresses mean nothing, and keeps the
    /// plans for as long as the returned value lives.
    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }
}

fn unsupported(device: &DeviceInfo, family: Family) -> Error {
    error!(Unsupported, "{} has no {family} operation", device.name())
}

fn not_cuda(device: &DeviceInfo) -> Error {
    error!(Unsupported, "{} is not a CUDA device", device.name())
}

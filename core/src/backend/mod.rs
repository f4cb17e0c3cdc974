//! The seam between the portable API and one device.

mod optional;
mod routines;
mod streams;

pub use optional::{Captured, Compiler, CudaInterop, Graphs, Peers};
pub use routines::Routines;
pub use streams::{EventId, Priority, StreamId, Streams};

use crate::kernel::LateCheck;
use crate::ops::Kernel;
use crate::{Address, DeviceInfo, Location, MemoryUsage, Result};
use std::any::Any;

/// What a call that has queued work gives. If the work can still fail without losing the device, it is a check, which
/// the runtime calls once the work has finished. Its error reaches all that is computed from the work's outputs.
pub type Queued = Option<LateCheck>;

/// One device: its memory, and a way to run kernels. That is enough for every array operation.
///
/// Work arrives validated and non-empty, with any strides. Any thread may call any method, also for a stream that
/// another thread is using.
///
/// A call that returns [`Unsupported`](crate::ErrorKind::Unsupported),
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) or [`OutOfMemory`](crate::ErrorKind::OutOfMemory) must not
/// have written to its output. After any other error the runtime treats the output as ruined.
///
/// # Safety
///
/// An implementation must have finished each call's work when it returns, unless it has [`streams`](Self::streams).
/// It must write every element of an output and nothing else, and touch no host memory after it has reported a
/// failure to wait or a lost device.
///
/// Callers of the unsafe methods, here and in the optional traits, promise that each stream, event and address came
/// from this backend and is still live, that operands lie within their allocations, that host memory stays valid
/// until the stream has passed the copy, and that conflicting accesses are ordered by events.
#[allow(clippy::missing_safety_doc)]
pub unsafe trait Backend: Any + Send + Sync {
    /// The device's name, properties and [`Capabilities`](crate::Capabilities).
    fn info(&self) -> &DeviceInfo;

    /// How much memory is in use, and how much more can be had.
    fn memory(&self) -> Result<MemoryUsage>;

    /// Allocates a buffer, aligned for any element, for the work that is queued after this call. `bytes` is not zero.
    unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address>;

    /// Frees a buffer once the stream reaches this point.
    unsafe fn free(&self, stream: StreamId, buffer: Address, bytes: usize);

    /// Queues a copy from host memory.
    unsafe fn upload(
        &self,
        stream: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued>;

    /// Queues a copy to host memory.
    unsafe fn download(
        &self,
        stream: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()>;

    /// Queues a launch, whose code is its [`ir`](Kernel::ir). A fault belongs in the check.
    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Queued>;

    /// The longest last axis along which it can run a launch's
    /// [`row_reductions`](crate::kernel::KernelIr::row_reductions). By default it gets no such launch.
    fn max_fused_row(&self) -> usize {
        0
    }

    /// Fails with [`DeviceLost`](crate::ErrorKind::DeviceLost) once the device is gone.
    fn health(&self) -> Result<()> {
        Ok(())
    }

    /// What lets calls return before their work is done. By default none does.
    fn streams(&self) -> &dyn Streams {
        &streams::Synchronous
    }

    /// The operations that it has its own code for. By default it has none.
    fn routines(&self) -> &dyn Routines {
        &routines::NoRoutines
    }

    /// What it can tell of the code that it makes for kernels.
    fn compiler(&self) -> Option<&dyn Compiler> {
        None
    }

    /// Its links to other devices. Without them, copies go through the host.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }

    /// Its way to replay a recording as one piece of work.
    fn graphs(&self) -> Option<&dyn Graphs> {
        None
    }

    #[doc(hidden)]
    fn cuda(&self) -> Option<&dyn CudaInterop> {
        None
    }
}

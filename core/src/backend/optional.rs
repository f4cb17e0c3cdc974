//! What only some backends have. The safety rules are those of [`Backend`].
#![allow(clippy::missing_safety_doc)]

use super::{Backend, EventId, Queued, StreamId};
use crate::kernel::{KernelCode, NativeStream, RawLaunch};
use crate::ops::Kernel;
use crate::{Location, Result};
use std::any::Any;
use std::ffi::c_void;

/// The part of a [`Backend`] that compiles kernels.
pub trait Compiler {
    /// Whether the device takes the code that it makes.
    fn is_usable(&self) -> bool;

    /// The code that [`Backend::kernel`] would run.
    fn code(&self, op: &Kernel) -> Result<KernelCode>;

    /// Whether a fused launch could start without waiting for its code. If not, the backend starts to compile that
    /// in the background, and the steps run one by one meanwhile. The operands have no buffers.
    fn prepare(&self, _: &Kernel) -> bool {
        true
    }

    /// How many kernels it has compiled because no cache had them.
    fn compilations(&self) -> u64;
}

/// The part of a [`Backend`] that copies from other devices without the host.
pub unsafe trait Peers {
    /// Prepares for [`copy_from_peer`](Self::copy_from_peer), and says whether there is a link.
    fn connect(&self, peer: &dyn Backend) -> bool;

    /// Queues a copy from the memory of a peer for which [`connect`](Self::connect) said yes.
    unsafe fn copy_from_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        from: Location,
        to: Location,
        bytes: usize,
    ) -> Result<Queued>;

    /// Makes the stream's later work wait for another backend's event. If it returns false, the host waits instead.
    unsafe fn stream_wait_for_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        event: EventId,
    ) -> Result<bool>;
}

/// A backend's own form of a sequence of operations, such as a CUDA graph.
pub type Captured = Box<dyn Any + Send + Sync>;

/// The part of a [`Backend`] that replays a sequence of operations as one.
pub unsafe trait Graphs {
    /// Keeps the operations that `work` issues on the stream that it is given, and runs none of them.
    /// They have just run on `stream`. After a failure, the runtime issues them anew for each replay.
    unsafe fn capture(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(StreamId) -> Result<()>,
    ) -> Result<Captured>;

    /// Queues captured operations, after the capture and any earlier replay.
    unsafe fn replay(&self, stream: StreamId, captured: &Captured) -> Result<Queued>;

    /// Frees what was captured once the stream, which comes after every replay, reaches this point.
    unsafe fn free_captured(&self, stream: StreamId, captured: Captured);
}

/// What `anyaccel::raw` needs of the CUDA backend.
pub unsafe trait CudaInterop {
    /// Queues hand-written code.
    unsafe fn launch_raw(&self, stream: StreamId, launch: &RawLaunch<'_>) -> Result<()>;

    /// Calls `work` with the stream's context current.
    unsafe fn with_native_stream(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(NativeStream),
    ) -> Result<()>;

    /// Names another library's stream, which `destroy_stream` leaves alive.
    unsafe fn adopt_stream(&self, stream: *mut c_void) -> Result<StreamId>;

    /// Waits for all the context's work, other libraries' too.
    fn synchronize_context(&self) -> Result<()>;
}

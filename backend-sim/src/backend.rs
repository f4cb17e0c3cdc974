//! One simulated GPU. New memory holds NaN and every access is checked, so work that runs out of order gives a
//! wrong answer or an error.

use crate::damage::{check_indices, copy, falsify};
use crate::faults::Faults;
use crate::memory::{Memory, Span, span};
use crate::simulation::{Fault, Simulation};
use crate::stream::{Signal, Stream, into_event, signal_of, take_event};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{
    AllocateEntries, Assign, Blas, Csr, Decompose, Family, Fft, Fill, Gemm, Kernel, Op, Operation,
    Scale, Sparse, SparseBinary, Usage,
};
use anyaccel_core::{
    Address, Backend, Budget, EventId, Location, Operand, Peers, Queued, Routines, StreamId,
    Streams, error, lock,
};
use anyaccel_core::{DType, DeviceInfo, DeviceKind, Error, MemoryUsage, Priority, Result, Version};
use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The inner backend has finished each call when it returns, so it takes any stream.
const ANY_STREAM: StreamId = StreamId(0);

/// One simulated GPU.
pub struct SimBackend(Arc<State>);

/// What the streams' threads share with the backend.
struct State {
    info: DeviceInfo,
    index: usize,
    neighbours: Vec<usize>,
    /// One for the whole simulation, which also tells its devices from another's.
    inner: Arc<dyn Backend>,
    budget: Budget,
    memory: Mutex<Memory>,
    faults: Faults,
    lost: OnceLock<Error>,
}

/// Ends a pause when it is dropped.
pub struct Paused(Signal);

impl Drop for Paused {
    fn drop(&mut self) {
        let _ = self.0.set(Instant::now());
    }
}

/// The simulation's devices, each with at most `limit` bytes of memory.
///
/// # Safety
///
/// `inner` computes in host memory, takes any stream, and has finished each call when it returns.
pub unsafe fn devices(
    simulation: &Simulation,
    inner: Arc<dyn Backend>,
    limit: Option<u64>,
) -> Vec<Arc<dyn Backend>> {
    let device = |index: usize| {
        let is_linked = |&other: &usize| {
            simulation.links.as_ref().is_none_or(|links| {
                links.contains(&(index, other)) || links.contains(&(other, index))
            })
        };
        let info = DeviceInfo::new(DeviceKind::Simulated, format!("sim:{index}"), "simulated GPU")
            .with_compute_capability(Version::new(9, 0))
            .with_capabilities(anyaccel_core::Capabilities::CUDA)
            // So small that modest matrices take the paths of huge ones.
            .with_leaf_order(Some(16))
            .with_total_memory(simulation.memory)
            .with_unified_addressing(true);
        Arc::new(SimBackend(Arc::new(State {
            info,
            index,
            neighbours: (0..simulation.devices).filter(is_linked).collect(),
            inner: inner.clone(),
            budget: Budget::new(Some(simulation.memory.min(limit.unwrap_or(u64::MAX)))),
            memory: Mutex::default(),
            faults: Faults::new(simulation, index),
            lost: OnceLock::new(),
        }))) as _
    };
    (0..simulation.devices).map(device).collect()
}

impl State {
    fn health(&self) -> Result<()> {
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails as a GPU would if a span is freed memory, or another device's.
    fn check(&self, spans: impl IntoIterator<Item = Span>) -> Result<()> {
        let memory = lock(&self.memory);
        spans.into_iter().try_for_each(|span| memory.check(&span))
    }
}

impl SimBackend {
    /// Whether the operation that is being launched is to go wrong silently.
    fn launch(&self) -> Result<bool> {
        match self.0.faults.strikes(Fault::FailedLaunch) {
            true => Err(error!(DeviceFailure, "a simulated fault failed the launch")),
            false => Ok(self.0.faults.strikes(Fault::WrongResult)),
        }
    }

    /// Makes a fault strike at its next chance.
    pub fn inject(&self, fault: Fault) {
        self.0.faults.inject(fault);
    }

    /// Stops a stream until the result is dropped.
    ///
    /// # Safety
    ///
    /// The stream is this backend's, and live.
    pub unsafe fn pause(&self, stream: StreamId) -> Paused {
        let signal = Signal::default();
        let paused = Paused(signal.clone());
        // SAFETY: the caller gives a live stream of this backend.
        unsafe { Stream::get(stream) }.push(move || _ = signal.wait());
        paused
    }

    fn of(backend: &dyn Backend) -> Option<&Self> {
        (backend as &dyn Any).downcast_ref()
    }

    /// Queues an operation or a copy. If `work` fails, the device is lost.
    unsafe fn enqueue(
        &self,
        stream: StreamId,
        work: impl FnOnce(&State) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let state = self.0.clone();
        state.health()?;
        let (delay, is_fatal) = (state.faults.delay(), state.faults.strikes(Fault::LostDevice));
        // SAFETY: the trait's callers pass live streams.
        unsafe { Stream::get(stream) }.push(move || {
            std::thread::sleep(delay);
            let attempt = || {
                if is_fatal {
                    Err(error!(DeviceLost, "a simulated fault lost the device"))
                } else {
                    work(&state)
                }
            };
            if let Err(error) = state.health().and_then(|()| attempt()) {
                let _ = state.lost.set(error);
            }
        });
        Ok(())
    }

    /// [`enqueue`](Self::enqueue) for work whose inner result fails only its outputs.
    unsafe fn enqueue_checked(
        &self,
        stream: StreamId,
        work: impl FnOnce(&State) -> Result<Result<()>> + Send + 'static,
    ) -> Result<Queued> {
        let outcome = Arc::new(OnceLock::new());
        let noted = outcome.clone();
        // SAFETY: the trait's callers pass live streams.
        unsafe { self.enqueue(stream, move |state| work(state).map(|own| _ = noted.set(own)))? };
        Ok(Some(Box::new(move || outcome.get().cloned().unwrap_or(Ok(())))))
    }

    /// A copy into this device, whose failure shows only later. `source` says whether it can be read.
    unsafe fn receive(
        &self,
        stream: StreamId,
        [from, to]: [Address; 2],
        bytes: usize,
        source: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Queued> {
        let [fails, corrupts] =
            [Fault::FailedCopy, Fault::CorruptCopy].map(|fault| self.0.faults.strikes(fault));
        // SAFETY: the trait's callers keep both ranges valid until the stream has passed the copy.
        unsafe {
            self.enqueue_checked(stream, move |state| {
                state.check([span(to, bytes)])?;
                // A copy that is to fail still moves its bytes, so that damaged indices do not lose the device too.
                Ok(source().map(|()| copy(from, to, bytes, corrupts)).and_then(|()| match fails {
                    true => Err(error!(
                        DeviceFailure,
                        "a simulated fault failed a copy to {}",
                        state.info.name()
                    )),
                    false => Ok(()),
                }))
            })
        }
    }

    /// Has the inner backend do an operation. `matrix` is the sparse one that it reads.
    unsafe fn operate(
        &self,
        stream: StreamId,
        op: impl Operation,
        matrix: Option<Csr>,
    ) -> Result<Queued> {
        let goes_wrong = self.launch()?;
        // SAFETY: the trait's callers order conflicting accesses, and the spans are checked first.
        unsafe {
            self.enqueue_checked(stream, move |state| {
                let usages = op.usages();
                let operands = || usages.iter().filter(|(operand, _)| !operand.layout().is_empty());
                state.check(operands().map(|(operand, _)| operand.span()))?;
                matrix.iter().try_for_each(|matrix| check_indices(matrix))?;
                let outcome = op.run(&*state.inner, ANY_STREAM).map(drop);
                // A wrong pivot or count would not be silent.
                let is_silent = |dtype| {
                    op.family() != Some(Family::Decomposition) || Family::Blas.is_defined_for(dtype)
                };
                for (operand, usage) in operands().take(op.user_operands()).filter(|_| goes_wrong) {
                    if *usage != Usage::Read && is_silent(operand.dtype()) {
                        falsify(operand);
                    }
                }
                Ok(outcome)
            })
        }
    }
}

macro_rules! operations {
    ($($method:ident($op:ident: $type:ty) => $copy:expr, $matrix:expr;)*) => {$(
        unsafe fn $method(&self, stream: StreamId, $op: &$type) -> Result<Queued> {
            // SAFETY: the caller vouches for the stream and the operands.
            unsafe { self.operate(stream, $copy, $matrix) }
        }
    )*};
}

// SAFETY: all work is a task of the given stream's thread, which checks each range before it touches it.
unsafe impl Backend for SimBackend {
    fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        Ok(self.0.budget.usage(u64::MAX))
    }

    unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address> {
        if self.0.faults.strikes(Fault::OutOfMemory) {
            return Err(error!(OutOfMemory, "a simulated fault failed the allocation"));
        }
        let buffer = self.0.budget.spend(bytes, || HostBuffer::new(bytes))?;
        let (address, state) = (buffer.address(), self.0.clone());
        // SAFETY: the stream is live, and the buffer is new. It is known only from this point of
        // the stream, so an earlier use is an illegal address.
        unsafe {
            Stream::get(stream).push(move || {
                address.as_ptr::<u8>().write_bytes(0xff, bytes);
                lock(&state.memory).insert(buffer);
            });
        }
        Ok(address)
    }

    unsafe fn free(&self, stream: StreamId, address: Address, bytes: usize) {
        let state = self.0.clone();
        // As in a GPU's pool, the memory counts as free at once.
        state.budget.release(bytes);
        // SAFETY: the caller passes a live stream.
        unsafe { Stream::get(stream) }.push(move || drop(lock(&state.memory).remove(address)));
    }

    unsafe fn upload(
        &self,
        stream: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe { self.receive(stream, [Address::new(from), to.address()], bytes, || Ok(())) }
    }

    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate(stream, op.clone(), None) }
    }

    unsafe fn download(
        &self,
        stream: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let [fails, corrupts] =
            [Fault::FailedCopy, Fault::CorruptCopy].map(|fault| self.0.faults.strikes(fault));
        if fails {
            return Err(error!(DeviceFailure, "a simulated fault failed a copy to the host"));
        }
        let (from, to) = (from.address(), Address::new(to));
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe {
            self.enqueue(stream, move |state| {
                state.check([span(from, bytes)]).map(|()| copy(from, to, bytes, corrupts))
            })
        }
    }

    fn max_fused_row(&self) -> usize {
        self.0.inner.max_fused_row()
    }

    fn health(&self) -> Result<()> {
        self.0.health()
    }

    fn streams(&self) -> &dyn Streams {
        self
    }

    fn routines(&self) -> &dyn Routines {
        self
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }
}

// SAFETY: each stream is one thread that runs its tasks in order, an event is one of its tasks, and
// a wait returns only after the event, also on a lost device, which skips all later work.
unsafe impl Streams for SimBackend {
    fn create_stream(&self, _: Priority) -> Result<StreamId> {
        Stream::start(self.0.info.name())
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller gives up a live stream.
        unsafe { Stream::destroy(stream) }
    }

    unsafe fn record_event(&self, stream: StreamId, _: bool) -> Result<EventId> {
        // SAFETY: the caller passes a live stream.
        Ok(into_event(unsafe { Stream::get(stream) }.signal()))
    }

    unsafe fn destroy_event(&self, event: EventId) {
        // SAFETY: the caller gives up a live event.
        drop(unsafe { take_event(event) });
    }

    unsafe fn stream_wait(&self, stream: StreamId, event: EventId) -> Result<()> {
        // SAFETY: the caller passes a live stream and event.
        let (stream, signal) = unsafe { (Stream::get(stream), signal_of(event)) };
        stream.push(move || _ = signal.wait());
        Ok(())
    }

    unsafe fn is_done(&self, event: EventId) -> Result<bool> {
        // SAFETY: the caller passes a live event.
        unsafe { signal_of(event) }.get().map_or(Ok(false), |_| self.health().map(|()| true))
    }

    unsafe fn wait(&self, event: EventId) -> Result<()> {
        // SAFETY: the caller passes a live event.
        unsafe { signal_of(event) }.wait();
        self.health()
    }

    unsafe fn is_idle(&self, stream: StreamId) -> Result<bool> {
        // SAFETY: the caller passes a live stream.
        if unsafe { Stream::get(stream) }.is_idle() {
            self.health().map(|()| true)
        } else {
            Ok(false)
        }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result<()> {
        // SAFETY: the caller passes a live stream.
        unsafe { Stream::get(stream) }.signal().wait();
        self.health()
    }

    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        // SAFETY: the caller passes live events.
        let [start, end] = [start, end].map(|event| *unsafe { signal_of(event) }.wait());
        Ok(end.saturating_duration_since(start))
    }
}

// SAFETY: a copy and a wait are tasks of the given stream's thread.
unsafe impl Peers for SimBackend {
    fn connect(&self, peer: &dyn Backend) -> bool {
        Self::of(peer).is_some_and(|Self(peer)| {
            Arc::ptr_eq(&peer.inner, &self.0.inner) && self.0.neighbours.contains(&peer.index)
        })
    }

    unsafe fn copy_from_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        from: Location,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        let peer = Self::of(peer)
            .ok_or_else(|| error!(Unsupported, "{} is not simulated", peer.info().name()))?
            .0
            .clone();
        if self.0.faults.strikes(Fault::DroppedPeerCopy) {
            return Ok(None);
        }
        let (from, to) = (from.address(), to.address());
        let source = move || {
            let outcome = peer.health().and_then(|()| peer.check([span(from, bytes)]));
            outcome.map_err(|error| {
                error!(DeviceFailure, "a copy from {} failed: {error}", peer.info.name())
            })
        };
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe { self.receive(stream, [from, to], bytes, source) }
    }

    unsafe fn stream_wait_for_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        event: EventId,
    ) -> Result<bool> {
        // SAFETY: the caller passes a live stream and event, and all simulated events are alike.
        Self::of(peer)
            .map_or(Ok(false), |_| unsafe { self.stream_wait(stream, event) }.map(|()| true))
    }
}

// SAFETY: the inner backend does each routine, as a task of the given stream's thread.
unsafe impl Routines for SimBackend {
    fn supports(&self, family: Family, dtype: DType) -> bool {
        self.0.inner.routines().supports(family, dtype)
    }

    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        self.0.inner.routines().plan_fft(op)
    }

    unsafe fn sparse_binary(
        &self,
        stream: StreamId,
        op: &SparseBinary,
        allocate: AllocateEntries<'_>,
    ) -> Result<()> {
        let inputs = op
            .inputs()
            .iter()
            .flat_map(|matrix| [matrix.offsets(), matrix.columns(), matrix.values()]);
        // SAFETY: the caller vouches for the stream and the operands, which are checked, and the stream
        // is idle whenever this thread touches them.
        unsafe {
            // The empty task is the point at which faults and delays strike.
            self.enqueue(stream, |_| Ok(()))?;
            self.synchronize(stream)?;
            self.0.check(inputs.map(Operand::span))?;
            op.inputs()
                .iter()
                .try_for_each(|matrix| check_indices(matrix))
                .inspect_err(|error| _ = self.0.lost.set(error.clone()))?;
            let (goes_wrong, mut values) = (self.launch()?, None);
            let mut allocate = |entries| {
                let arrays = allocate(entries)?;
                values =
                    Some(op.inputs()[0].values().with_address(arrays[1])).filter(|_| entries > 0);
                self.synchronize(stream).map(|()| arrays)
            };
            self.0.inner.routines().sparse_binary(ANY_STREAM, op, &mut allocate)?;
            values.iter().filter(|_| goes_wrong).for_each(|values| falsify(values));
            Ok(())
        }
    }

    operations! {
        fill(op: Fill) => Op::Fill(*op), None;
        assign(op: Assign) => Op::Assign(*op), None;
        scale(op: Scale) => Op::Scale(*op), None;
        gemm(op: Gemm) => Op::Gemm(*op), None;
        fft(op: Fft) => Op::Fft(*op), None;
        blas(op: Blas) => Op::Blas(*op), None;
        decompose(op: Decompose) => op.clone(), None;
        sparse(op: Sparse) => op.clone(), Some(op.matrix());
    }
}

//! One simulated GPU. New memory holds NaN and every access is checked, so work that runs out of order gives a
//! wrong answer or an error.

use crate::damage::{check_indices, copy, falsify};
use crate::faults::Faults;
use crate::memory::{Memory, Span, span};
use crate::simulation::{Fault, Simulation};
use crate::stream::{Signal, Stream, into_event, signal_of, take_event};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::kernel::LateCheck;
use anyaccel_core::ops::{
    Assign, Blas, Combine, Csr, Decompose, Family, Fft, Fill, Fold, Gemm, Kernel, Op, Operation,
    Room, Scale, Sparse, Usage,
};
use anyaccel_core::{Address, Backend, Budget, EventId, Operand, StreamId, error, lock};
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

    /// The first failure that spoiled any of the spans. It fails if one is not this device's.
    fn spoiler(&self, spans: impl IntoIterator<Item = Span>) -> Result<Option<Error>> {
        let mut memory = lock(&self.memory);
        spans.into_iter().try_fold(None, |first, span| Ok(first.or(memory.spoiler(&span)?)))
    }

    /// The inner result is the kernel's own fault, which the runtime passes on as it does a GPU's.
    ///
    /// # Safety
    ///
    /// Nothing else uses the operands in conflict with the kernel.
    unsafe fn run_kernel(&self, op: &Kernel) -> Result<Result<()>> {
        let operands = || op.operands().filter(|(operand, _)| !operand.layout().is_empty());
        let is_dense = |operand: &Operand| operand.layout().span().1 == operand.layout().len();
        let overwritten =
            op.results().map(|results| &results.output).filter(|output| is_dense(output));
        overwritten.iter().try_for_each(|output| self.spoiler([output.span()]).map(drop))?;
        let read = operands().filter(|(operand, _)| {
            overwritten.is_none_or(|output| !std::ptr::eq(*operand, output))
        });
        let failure = self.spoiler(read.map(|(operand, _)| operand.span()))?;
        let outcome = match failure {
            // SAFETY: the caller vouches for the order, and the operands lie in this device's memory.
            None => unsafe { self.inner.kernel(ANY_STREAM, op) }.map(drop),
            Some(_) => Ok(()),
        };
        let mut written = operands().filter(|(_, is_written)| *is_written);
        written.try_for_each(|(output, _)| {
            lock(&self.memory).note_write(&output.span(), failure.clone())
        })?;
        Ok(outcome)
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

    /// A copy into this device, whose failure shows only later. `source` says what spoiled it.
    unsafe fn receive(
        &self,
        stream: StreamId,
        [from, to]: [Address; 2],
        bytes: usize,
        source: impl FnOnce() -> Option<Error> + Send + 'static,
    ) -> Result<()> {
        let [fails, corrupts] =
            [Fault::FailedCopy, Fault::CorruptCopy].map(|fault| self.0.faults.strikes(fault));
        // SAFETY: the trait's callers keep both ranges valid until the stream has passed the copy.
        unsafe {
            self.enqueue(stream, move |state| {
                let failure = source().or_else(|| {
                    fails.then(|| {
                        error!(
                            DeviceFailure,
                            "a simulated fault failed a copy to {}",
                            state.info.name()
                        )
                    })
                });
                lock(&state.memory).note_write(&span(to, bytes), failure.clone())?;
                if failure.is_none() {
                    copy(from, to, bytes, corrupts);
                }
                Ok(())
            })
        }
    }

    unsafe fn operate(&self, stream: StreamId, op: Op) -> Result<()> {
        let goes_wrong = self.launch()?;
        // SAFETY: the trait's callers order conflicting accesses, and the spans are checked first.
        unsafe {
            self.enqueue(stream, move |state| {
                let Some(output) = op.operands().next() else { return Ok(()) };
                let has_gaps = output.layout().span().1 > output.layout().len();
                let old = state.spoiler([output.span()])?.filter(|_| op.reads_output() || has_gaps);
                let failure = old.or(state.spoiler(op.operands().skip(1).map(Operand::span))?);
                let failure = failure.or_else(|| op.run(&*state.inner, ANY_STREAM).err());
                if goes_wrong {
                    falsify(output);
                }
                let mut outputs = op.operands().take(op.outputs());
                outputs.try_for_each(|output| {
                    lock(&state.memory).note_write(&output.span(), failure.clone())
                })
            })
        }
    }

    /// [`operate`](Self::operate) for an operation whose operands are packed.
    unsafe fn operate_whole(
        &self,
        stream: StreamId,
        op: impl Operation,
        matrix: Option<Csr>,
    ) -> Result<()> {
        let goes_wrong = self.launch()?;
        // SAFETY: the trait's callers order conflicting accesses, and the spans are checked first.
        unsafe {
            self.enqueue(stream, move |state| {
                let usages = op.usages();
                let all_but = |skipped: Usage| {
                    usages
                        .iter()
                        .filter(move |(_, usage)| *usage != skipped)
                        .map(|(operand, _)| operand.span())
                };
                state.spoiler(all_but(Usage::Read))?;
                let failure = state.spoiler(all_but(Usage::Overwrite))?;
                matrix
                    .iter()
                    .filter(|_| failure.is_none())
                    .try_for_each(|matrix| check_indices(matrix))?;
                let failure = failure.or_else(|| op.run(&*state.inner, ANY_STREAM).err());
                for (operand, usage) in usages.iter().filter(|_| goes_wrong) {
                    if *usage != Usage::Read && Family::Blas.is_defined_for(operand.dtype()) {
                        falsify(operand);
                    }
                }
                all_but(Usage::Read)
                    .try_for_each(|span| lock(&state.memory).note_write(&span, failure.clone()))
            })
        }
    }
}

macro_rules! operations {
    ($($method:ident: $descriptor:ident),*) => {$(
        unsafe fn $method(&self, stream: StreamId, op: &$descriptor) -> Result<()> {
            // SAFETY: the caller vouches for the stream and the operands.
            unsafe { self.operate(stream, Op::$descriptor(*op)) }
        }
    )*};
}

// SAFETY: each stream is one thread that runs its tasks in order, an event is one of its tasks, and
// a wait returns only after the event, also on a lost device, which skips all later work.
unsafe impl Backend for SimBackend {
    fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        Ok(self.0.budget.usage(u64::MAX))
    }

    fn create_stream(&self, _: Priority) -> Result<StreamId> {
        Stream::start(self.0.info.name())
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller gives up a live stream.
        unsafe { Stream::destroy(stream) }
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
        to: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe { self.receive(stream, [Address::new(from), to], bytes, || None) }
    }

    unsafe fn download(
        &self,
        stream: StreamId,
        from: Address,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let [fails, corrupts] =
            [Fault::FailedCopy, Fault::CorruptCopy].map(|fault| self.0.faults.strikes(fault));
        if fails {
            return Err(error!(DeviceFailure, "a simulated fault failed a copy to the host"));
        }
        let to = Address::new(to);
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe {
            self.enqueue(stream, move |state| {
                state.spoiler([span(from, bytes)]).map(|_| copy(from, to, bytes, corrupts))
            })
        }
    }

    fn connect(&self, peer: &dyn Backend) -> bool {
        Self::of(peer).is_some_and(|Self(peer)| {
            Arc::ptr_eq(&peer.inner, &self.0.inner) && self.0.neighbours.contains(&peer.index)
        })
    }

    unsafe fn copy_from_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        from: Address,
        to: Address,
        bytes: usize,
    ) -> Result<()> {
        let peer = Self::of(peer)
            .ok_or_else(|| error!(Unsupported, "{} is not simulated", peer.info().name()))?
            .0
            .clone();
        if self.0.faults.strikes(Fault::DroppedPeerCopy) {
            return Ok(());
        }
        let source = move || match peer.health().and_then(|()| peer.spoiler([span(from, bytes)])) {
            Ok(spoiler) => spoiler,
            Err(error) => {
                Some(error!(DeviceFailure, "a copy from {} failed: {error}", peer.info.name()))
            }
        };
        // SAFETY: the caller vouches for the stream and both ranges.
        unsafe { self.receive(stream, [from, to], bytes, source) }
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

    fn health(&self) -> Result<()> {
        self.0.health()
    }

    unsafe fn late_failure(&self, address: Address) -> Result<()> {
        lock(&self.0.memory).any_spoiler(address).map_or(Ok(()), Err)
    }

    fn supports(&self, family: Family, dtype: DType) -> bool {
        self.0.inner.supports(family, dtype)
    }

    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Option<LateCheck>> {
        let (op, fault) = (op.clone(), Arc::new(OnceLock::new()));
        let (noted, goes_wrong) = (fault.clone(), self.launch()?);
        // SAFETY: the caller orders conflicting accesses, and the spans are checked first.
        unsafe {
            self.enqueue(stream, move |state| {
                let _ = noted.set(state.run_kernel(&op)?);
                op.operands()
                    .filter(|&(_, is_written)| is_written && goes_wrong)
                    .for_each(|(output, _)| falsify(output));
                Ok(())
            })?
        };
        Ok(Some(Box::new(move || fault.get().cloned().unwrap_or(Ok(())))))
    }

    unsafe fn decompose(&self, stream: StreamId, op: &Decompose) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate_whole(stream, op.clone(), None) }
    }

    unsafe fn sparse(&self, stream: StreamId, op: &Sparse) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate_whole(stream, op.clone(), Some(op.matrix())) }
    }

    unsafe fn combine(&self, stream: StreamId, op: &Combine, room: Room<'_>) -> Result<()> {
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
            self.0.spoiler(inputs.map(Operand::span))?.map_or(Ok(()), Err)?;
            op.inputs()
                .iter()
                .try_for_each(|matrix| check_indices(matrix))
                .inspect_err(|error| _ = self.0.lost.set(error.clone()))?;
            let (goes_wrong, mut values) = (self.launch()?, None);
            let mut room = |entries| {
                let arrays = room(entries)?;
                values =
                    Some(op.inputs()[0].values().with_address(arrays[1])).filter(|_| entries > 0);
                self.synchronize(stream).map(|()| arrays)
            };
            self.0.inner.combine(ANY_STREAM, op, &mut room)?;
            values.iter().filter(|_| goes_wrong).for_each(|values| falsify(values));
            Ok(())
        }
    }

    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        self.0.inner.plan_fft(op)
    }

    operations!(fill: Fill, assign: Assign, scale: Scale, gemm: Gemm, fft: Fft, fold: Fold, blas: Blas);
}

//! One GPU as a [`Backend`].

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::gpu::Gpu;
use crate::context::logical::Lease;
use crate::context::memory::pointer;
use crate::context::session::{Session, Settings};
use crate::context::stream::Stream;
use crate::loader::Installation;
use crate::ops::graph::Graph;
use crate::ops::routines::Launch;
use crate::ops::{Caches, decompose, fft, portable, product, raw, routines, sparse};
use crate::sys::Handle;
use crate::sys::driver::*;
use crate::sys::life::{self, Permit};
use anyaccel_core::kernel::{KernelCode, NativeStream, RawLaunch};
use anyaccel_core::ops::{
    AllocateEntries, Assign, Blas, Decompose, Family, Fft, Fill, Gemm, Kernel, Scale, Sparse,
    SparseBinary, SparsePlan,
};
use anyaccel_core::{
    Address, Backend, Captured, Compiler, CudaInterop, DType, DeviceInfo, DeviceKind, EventId,
    Graphs, Location, MemoryUsage, Peers, Priority, Queued, Result, Routines, StreamId, Streams,
    Version, lock,
};
use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Set in the id of a timed event. Handles are aligned pointers, so the bit is spare.
const TIMED: u64 = 1;
const MAX_IDLE_EVENTS: usize = 1024;

/// A GPU with an installation that suits it. Its context is made on first use.
pub struct CudaBackend {
    gpu: Gpu,
    installation: &'static Installation,
    settings: Settings,
    session: OnceLock<Result<Session>>,
    caches: Arc<Caches>,
    /// A logical device's own context. It comes last, so that it outlives the session and the caches.
    lease: Option<Lease>,
}

impl CudaBackend {
    /// Uses the GPU's primary context, which is then kept for the life of the process.
    pub fn new(mut gpu: Gpu, installation: &'static Installation, settings: Settings) -> Self {
        let used = if settings.is_minimal {
            gpu.capability.min(Version::new(8, 0))
        } else {
            gpu.capability
        };
        let for_kernels = gpu.info.clone().with_compute_capability(used);
        let caches = Arc::new(Caches::new(&for_kernels, installation.compiler.version));
        if settings.is_untimed {
            caches.products.split.assume_known_speed();
        }
        gpu.info = gpu.info.with_leaf_order(caches.products.leaf_order());
        Self { gpu, installation, settings, session: OnceLock::new(), caches, lease: None }
    }

    /// One of `count` logical devices, with its own context and an equal share of the memory.
    pub fn logical(
        mut gpu: Gpu,
        installation: &'static Installation,
        mut settings: Settings,
        index: usize,
        count: usize,
    ) -> Result<Self> {
        let _permit = Permit::new()?;
        let lease = Some(Lease::take(&gpu)?);
        let share = gpu.info.total_memory() / count as u64;
        gpu.info = gpu
            .info
            .renamed(DeviceKind::Logical, format!("logical:{index}"))
            .with_total_memory(share);
        settings.memory_limit = Some(share.min(settings.memory_limit.unwrap_or(share)));
        let backend = Self { lease, ..Self::new(gpu, installation, settings) };
        backend.open().map(|()| backend)
    }

    fn of(backend: &dyn Backend) -> Option<&Self> {
        (backend as &dyn Any).downcast_ref()
    }

    fn link(&self, peer: &Self) -> Result<bool> {
        let ((_, current), theirs) = (self.enter()?, peer.session()?);
        let (api, device, mut reachable) = (current.api, self.gpu.device, 0);
        // Contexts on one GPU cannot be made peers, yet copy to each other at the memory's speed.
        if device == peer.gpu.device {
            return Ok(api.cuMemcpyPeerAsync.is_some());
        }
        // SAFETY: our context is current, the peer's is live, and the pointer is to a local.
        unsafe {
            call!(api, optional cuDeviceCanAccessPeer(&mut reachable, device, peer.gpu.device))?;
            if reachable == 0 {
                return Ok(false);
            }
            match call!(api, optional cuCtxEnablePeerAccess(theirs.context.handle, 0)) {
                Err(error) if error.code() != Some(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => {
                    Err(error)
                }
                _ => theirs.memory.share_with(&current, device).map(|()| true),
            }
        }
    }

    /// Makes the context now, to find out whether the GPU can be had.
    pub fn open(&self) -> Result<()> {
        self.session().map(drop)
    }

    #[inline]
    fn session(&self) -> Result<&Session> {
        let open = || {
            let _permit = Permit::new()?;
            let own = self.lease.as_ref().map(|lease| Ok(lease.context));
            let caches = self.caches.clone();
            Session::new(
                own.unwrap_or_else(|| self.gpu.retain_primary_context())?,
                &self.gpu,
                self.installation,
                &self.settings,
                Box::new(move || caches.evict()),
            )
        };
        self.session.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    #[inline]
    fn enter(&self) -> Result<(&Session, Current)> {
        let session = self.session()?;
        Ok((session, session.context.enter()?))
    }

    #[inline]
    fn clean_up(&self, work: impl FnOnce(&Session, &Current)) {
        if let Ok(session) = self.session()
            && let Some(current) = session.context.enter_for_cleanup()
        {
            work(session, &current);
        }
    }

    /// Runs driver calls with the context current.
    #[inline]
    fn driver<T>(&self, work: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        let (_, current) = self.enter()?;
        work(current.api)
    }

    #[inline]
    unsafe fn operate<T>(
        &self,
        stream: StreamId,
        work: impl FnOnce(&mut Call<'_>) -> Result<T>,
    ) -> Result<T> {
        // SAFETY: the trait's callers pass live streams.
        Call::run(self.session()?, unsafe { Stream::from_id(stream) }, work)
    }
}

#[inline]
unsafe fn stream_handle(stream: StreamId) -> Handle {
    // SAFETY: the trait's callers pass live streams.
    unsafe { Stream::from_id(stream) }.handle
}

fn event_handle(event: EventId) -> Handle {
    Handle(std::ptr::with_exposed_provenance_mut((event.0 & !TIMED) as usize))
}

// SAFETY: all work goes to the given stream. After a sticky error the GPU runs nothing more, and a kernel writes only
// the elements of its outputs.
unsafe impl Backend for CudaBackend {
    fn info(&self) -> &DeviceInfo {
        &self.gpu.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        let (session, current) = self.enter()?;
        self.caches.textures.free_dropped();
        session.memory.usage(&current)
    }

    unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address> {
        // SAFETY: the caller passes a live stream.
        self.session()?.allocate(unsafe { Stream::from_id(stream) }, bytes)
    }

    unsafe fn free(&self, stream: StreamId, address: Address, bytes: usize) {
        if let Ok(session) = self.session() {
            // SAFETY: the caller passes a live stream, and has ordered every use before this point of it.
            unsafe { session.free(Stream::from_id(stream), address, bytes) }
        }
    }

    unsafe fn upload(
        &self,
        stream: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and both ranges.
        self.driver(|api| unsafe {
            call!(
                api,
                cuMemcpyHtoDAsync_v2(
                    pointer(to.address()),
                    from.cast(),
                    bytes,
                    stream_handle(stream)
                )
            )
        })
        .map(|()| None)
    }

    unsafe fn download(
        &self,
        stream: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the stream and both ranges.
        self.driver(|api| unsafe {
            call!(
                api,
                cuMemcpyDtoHAsync_v2(
                    to.cast(),
                    pointer(from.address()),
                    bytes,
                    stream_handle(stream)
                )
            )
        })
    }

    #[inline]
    fn health(&self) -> Result<()> {
        life::health()
    }

    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate(stream, |call| portable::run(call, &self.caches.textures, op)) }
    }

    fn max_fused_row(&self) -> usize {
        portable::MAX_FUSED_ROW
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

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }

    fn cuda(&self) -> Option<&dyn CudaInterop> {
        Some(self)
    }
}

// SAFETY: streams, events and their order are the driver's own.
unsafe impl Streams for CudaBackend {
    fn create_stream(&self, priority: Priority) -> Result<StreamId> {
        let (session, current) = self.enter()?;
        Ok(session.create_stream(&current, priority)?.id())
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        self.clean_up(|session, current| session.destroy_stream(current, stream));
    }

    unsafe fn record_event(&self, stream: StreamId, timed: bool) -> Result<EventId> {
        let (session, current) = self.enter()?;
        let idle = if timed { None } else { lock(&session.idle_events).pop() };
        let mut event = idle.unwrap_or(Handle::NULL);
        // SAFETY: the stream is live, and an idle event may be recorded again: waits that are
        // already queued keep their earlier meaning.
        unsafe {
            if idle.is_none() {
                call!(
                    current.api,
                    cuEventCreate(&mut event, if timed { 0 } else { CU_EVENT_DISABLE_TIMING })
                )?;
            }
            call!(current.api, cuEventRecord(event, stream_handle(stream)))
                .inspect_err(|_| _ = (current.api.cuEventDestroy_v2)(event))?;
        }
        Ok(EventId(event.0.expose_provenance() as u64 | if timed { TIMED } else { 0 }))
    }

    unsafe fn destroy_event(&self, event: EventId) {
        self.clean_up(|session, current| {
            let mut idle = lock(&session.idle_events);
            if event.0 & TIMED == 0 && idle.len() < MAX_IDLE_EVENTS {
                idle.push(event_handle(event));
            } else {
                // SAFETY: the caller gives up a live event.
                unsafe { (current.api.cuEventDestroy_v2)(event_handle(event)) };
            }
        });
    }

    unsafe fn stream_wait(&self, stream: StreamId, event: EventId) -> Result<()> {
        // SAFETY: the caller passes a live stream and event.
        self.driver(|api| unsafe {
            call!(api, cuStreamWaitEvent(stream_handle(stream), event_handle(event), 0))
        })
    }

    unsafe fn is_done(&self, event: EventId) -> Result<bool> {
        self.driver(|api| {
            // SAFETY: the caller passes a live event.
            api.has_finished("cuEventQuery", unsafe { (api.cuEventQuery)(event_handle(event)) })
        })
    }

    unsafe fn wait(&self, event: EventId) -> Result<()> {
        // SAFETY: the caller passes a live event.
        self.driver(|api| unsafe { call!(api, cuEventSynchronize(event_handle(event))) })
    }

    unsafe fn is_idle(&self, stream: StreamId) -> Result<bool> {
        self.driver(|api| {
            // SAFETY: the caller passes a live stream.
            api.has_finished("cuStreamQuery", unsafe { (api.cuStreamQuery)(stream_handle(stream)) })
        })
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result<()> {
        // SAFETY: the caller passes a live stream.
        self.driver(|api| unsafe { call!(api, cuStreamSynchronize(stream_handle(stream))) })
    }

    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller passes live events, and the pointer is to a local.
        self.driver(|api| unsafe {
            call!(
                api,
                cuEventElapsedTime(&mut milliseconds, event_handle(start), event_handle(end))
            )
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    unsafe fn pin(&self, memory: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the memory until it is unpinned.
        self.driver(|api| unsafe {
            call!(api, cuMemHostRegister_v2(memory.cast(), bytes, CU_MEMHOSTREGISTER_PORTABLE))
        })
    }

    unsafe fn unpin(&self, memory: *mut u8) {
        // SAFETY: the caller pinned this memory.
        self.clean_up(|_, current| _ = unsafe { (current.api.cuMemHostUnregister)(memory.cast()) });
    }
}

// SAFETY: each routine is queued on the given stream, and writes only the elements of its outputs.
unsafe impl Routines for CudaBackend {
    fn supports(&self, family: Family, dtype: DType) -> bool {
        self.open().is_ok()
            && match family {
                // cuBLAS has no such code for older GPUs.
                Family::Product if dtype == DType::BF16 => {
                    self.gpu.capability >= Version::new(8, 0)
                }
                Family::Product if dtype == DType::F16 => self.gpu.capability >= Version::new(5, 0),
                Family::Product | Family::Blas => true,
                Family::Fft => self.installation.cufft().is_ok(),
                Family::Decomposition => self.installation.cusolver().is_ok(),
                Family::Sparse => self.installation.cusparse().is_ok(),
                _ => false,
            }
    }

    unsafe fn fill(&self, stream: StreamId, op: &Fill) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operand.
        unsafe { self.operate(stream, |call| Launch::fill(call, op)?.run(call)) }.map(|()| None)
    }

    unsafe fn assign(&self, stream: StreamId, op: &Assign) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe {
            self.operate(stream, |call| Launch::copy(call, op.input(), op.output())?.run(call))
        }
        .map(|()| None)
    }

    unsafe fn scale(&self, stream: StreamId, op: &Scale) -> Result<Queued> {
        let output = op.output();
        // SAFETY: the caller vouches for the stream and the operand.
        unsafe {
            self.operate(stream, |call| Launch::scale(call, output, output, op.factor())?.run(call))
        }
        .map(|()| None)
    }

    unsafe fn gemm(&self, stream: StreamId, op: &Gemm) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate(stream, |call| product::run(call, &self.caches.products, op)) }
            .map(|()| None)
    }

    unsafe fn fft(&self, stream: StreamId, op: &Fft) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate(stream, |call| fft::run(call, &self.caches.fft, op)) }.map(|()| None)
    }

    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        let (session, current) = self.enter()?;
        Ok(Box::new(fft::plan(session, &self.caches.fft, &current, op)?))
    }

    unsafe fn blas(&self, stream: StreamId, op: &Blas) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe {
            self.operate(stream, |call| product::halving::run(call, &self.caches.products, op))
        }
        .map(|()| None)
    }

    unsafe fn decompose(&self, stream: StreamId, op: &Decompose) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe {
            self.operate(stream, |call| {
                decompose::run(call, &self.caches.pivoting, &self.caches.products, op)
            })
        }
        .map(|()| None)
    }

    unsafe fn sparse(&self, stream: StreamId, op: &Sparse) -> Result<Queued> {
        // SAFETY: the caller vouches for the stream, the operands and the plan.
        unsafe { self.operate(stream, |call| sparse::apply::run(call, op)) }.map(|()| None)
    }

    unsafe fn plan_sparse(&self, stream: StreamId, op: &Sparse) -> Result<Option<SparsePlan>> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.operate(stream, |call| sparse::apply::plan(call, op).map(Some)) }
    }

    unsafe fn sparse_binary(
        &self,
        stream: StreamId,
        op: &SparseBinary,
        allocate: AllocateEntries<'_>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the stream, the operands and the allocator.
        unsafe { self.operate(stream, |call| sparse::binary::run(call, op, allocate)) }
    }
}

impl Compiler for CudaBackend {
    fn is_usable(&self) -> bool {
        self.enter()
            .is_ok_and(|(session, current)| routines::kernels_are_loadable(session, &current))
    }

    fn code(&self, op: &Kernel) -> Result<KernelCode> {
        let (session, current) = self.enter()?;
        portable::code(session, &current, op)
    }

    fn prepare(&self, op: &Kernel) -> bool {
        self.session().is_ok_and(|session| portable::prepare(session, op))
    }

    fn compilations(&self) -> u64 {
        self.session
            .get()
            .and_then(|session| session.as_ref().ok())
            .map_or(0, |session| session.modules.compilations())
    }
}

// SAFETY: the driver orders a peer copy, and a wait for another context's event, in the given stream.
unsafe impl Peers for CudaBackend {
    fn connect(&self, peer: &dyn Backend) -> bool {
        Self::of(peer).is_some_and(|peer| {
            // On some drivers, sharing a pool breaks copies into it. So ours is shared before the probe,
            // not by some later copy the other way.
            let _ = peer.link(self);
            self.link(peer).unwrap_or(false)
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
        let not_cuda =
            || anyaccel_core::error!(Unsupported, "{} is not a CUDA device", peer.info().name());
        let (ours, theirs) = (
            self.session()?.context.handle,
            Self::of(peer).ok_or_else(not_cuda)?.session()?.context.handle,
        );
        // SAFETY: the caller vouches for the stream and both ranges.
        self.driver(|api| unsafe {
            call!(api, optional cuMemcpyPeerAsync(pointer(to.address()), ours, pointer(from.address()), theirs, bytes, stream_handle(stream)))
        }).map(|()| None)
    }

    unsafe fn stream_wait_for_peer(
        &self,
        stream: StreamId,
        peer: &dyn Backend,
        event: EventId,
    ) -> Result<bool> {
        // SAFETY: the caller passes a live stream and event, and any context may wait on any other's.
        Self::of(peer)
            .map_or(Ok(false), |_| unsafe { self.stream_wait(stream, event) }.map(|()| true))
    }
}

// SAFETY: a capture runs nothing, and a graph owns the code and the temporaries that its launches use.
unsafe impl Graphs for CudaBackend {
    unsafe fn capture(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(StreamId) -> Result<()>,
    ) -> Result<Captured> {
        // SAFETY: the caller passes a live stream.
        Ok(Box::new(unsafe { self.operate(stream, |call| Graph::capture(call, work)) }?))
    }

    unsafe fn replay(&self, stream: StreamId, captured: &Captured) -> Result<Queued> {
        let foreign = || anyaccel_core::error!(InvalidArgument, "another backend captured this");
        let graph = captured.downcast_ref::<Graph>().ok_or_else(foreign)?;
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.operate(stream, |call| graph.launch(call)) }
    }

    unsafe fn free_captured(&self, stream: StreamId, captured: Captured) {
        if let Ok(graph) = captured.downcast::<Graph>() {
            let free = |call: &mut Call<'_>| {
                graph.free(call);
                Ok(())
            };
            // SAFETY: the caller passes a live stream.
            let _ = unsafe { self.operate(stream, free) };
        }
    }
}

// SAFETY: these pass the driver's own handles on.
unsafe impl CudaInterop for CudaBackend {
    unsafe fn launch_raw(&self, stream: StreamId, launch: &RawLaunch<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the stream, the code and its parameters.
        unsafe { self.operate(stream, |call| raw::run(call, &self.caches.raw, launch)) }
    }

    unsafe fn with_native_stream(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut(NativeStream),
    ) -> Result<()> {
        let (session, _current) = self.enter()?;
        // SAFETY: the caller passes a live stream.
        work(NativeStream::new(session.context.handle.0, unsafe { stream_handle(stream) }.0));
        Ok(())
    }

    unsafe fn adopt_stream(&self, stream: *mut c_void) -> Result<StreamId> {
        Ok(self.session()?.add_stream(Handle(stream), false).id())
    }

    fn synchronize_context(&self) -> Result<()> {
        self.enter()?.1.synchronize()
    }
}

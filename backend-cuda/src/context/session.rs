//! Everything that a backend owns inside its context.

use crate::context::background;
use crate::context::current::{Context, Current, outside_captures};
use crate::context::flags::Flags;
use crate::context::functions::{Function, Variant};
use crate::context::gpu::Gpu;
use crate::context::handles::Handles;
use crate::context::memory::Memory;
use crate::context::modules::Modules;
use crate::context::stream::{BlasState, Stream};
use crate::loader::Installation;
use crate::sys::Handle;
use crate::sys::driver::*;
use anyaccel_core::{Address, ErrorKind, PlanCache, Priority, Result, StreamId, Version, lock};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// cuBLAS handles are slow to make and wait for the GPU when destroyed, so a few are kept.
const MAX_IDLE_HANDLES: usize = 16;
/// Each value of a constant argument makes another.
pub(crate) const MAX_FUNCTIONS: usize = 512;

/// What the program has chosen for a device.
#[derive(Clone)]
pub struct Settings {
    /// The most memory that it may use.
    pub memory_limit: Option<u64>,
    /// Where compiled kernels are kept between runs.
    pub cache_folder: Option<PathBuf>,
    /// Whether our kernels use nothing past capability 8.0.
    pub is_minimal: bool,
    /// Whether it splits the products that an H100 would, whatever its own speed.
    pub is_untimed: bool,
}

/// Empties the caches of the layers above, to make room on the device.
pub(crate) type Evict = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Session {
    pub context: Context,
    pub installation: &'static Installation,
    pub memory: Memory,
    pub modules: Modules,
    pub functions: PlanCache<Variant, Function>,
    /// The fused kernels that have gone to the background compiler, and have not been loaded.
    pub compiling: Mutex<Vec<(Variant, background::Outcome)>>,
    pub flags: Arc<Flags>,
    pub processors: u32,
    pub workspace_bytes: usize,
    pub idle_handles: Mutex<Vec<Handle>>,
    /// Each graph has a clone. Its launches may use memory of the cuBLAS handle that it was captured with.
    pub graphs: Arc<()>,
    pub idle_events: Mutex<Vec<Handle>>,
    pub solver_handles: Handles,
    pub sparse_handles: Handles,
    evict: Evict,
    streams: Mutex<Vec<Arc<Stream>>>,
}

impl Session {
    pub(crate) fn new(
        context: Context,
        gpu: &Gpu,
        installation: &'static Installation,
        settings: &Settings,
        evict: Evict,
    ) -> Result<Self> {
        let (current, limit) = (context.enter()?, settings.memory_limit);
        // NVIDIA's advised sizes, cut down to leave most of a memory limit to tensors.
        let advised: u64 = if gpu.capability >= Version::new(9, 0) { 32 << 20 } else { 4 << 20 };
        let workspace_bytes =
            limit.map_or(advised, |limit| (limit / 64).clamp(16 << 10, advised)) as usize;
        Ok(Self {
            context,
            installation,
            memory: Memory::new(&current, gpu, limit),
            modules: Modules::new(installation, gpu.capability, settings.cache_folder.as_deref()),
            functions: PlanCache::new(MAX_FUNCTIONS, usize::MAX),
            compiling: Mutex::default(),
            flags: Flags::new(context),
            processors: gpu.info.processors(),
            workspace_bytes,
            idle_handles: Mutex::default(),
            graphs: Arc::default(),
            idle_events: Mutex::default(),
            solver_handles: Handles::default(),
            sparse_handles: Handles::default(),
            evict,
            streams: Mutex::default(),
        })
    }

    pub(crate) fn create_stream(
        &self,
        current: &Current,
        priority: Priority,
    ) -> Result<Arc<Stream>> {
        Ok(self.add_stream(self.create_stream_handle(current, priority)?, true))
    }

    pub(crate) fn create_stream_handle(
        &self,
        current: &Current,
        priority: Priority,
    ) -> Result<Handle> {
        let (mut handle, mut lowest, mut highest) = (Handle::NULL, 0, 0);
        // SAFETY: the context is current, and the pointers are to locals.
        unsafe {
            call!(current.api, cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            let priority = if priority == Priority::High { highest } else { lowest };
            call!(
                current.api,
                cuStreamCreateWithPriority(&mut handle, CU_STREAM_NON_BLOCKING, priority)
            )?;
        }
        Ok(handle)
    }

    pub(crate) fn add_stream(&self, handle: Handle, is_ours: bool) -> Arc<Stream> {
        let stream = Arc::new(Stream::new(handle, is_ours));
        lock(&self.streams).push(stream.clone());
        stream
    }

    pub(crate) fn destroy_stream(&self, current: &Current, id: StreamId) {
        let Some(stream) = lock(&self.streams).extract_if(.., |stream| stream.id() == id).next()
        else {
            return;
        };
        self.free_blocks(current, &stream);
        let handle = self.take_blas_handle(current, &stream);
        let surplus = {
            let mut idle = lock(&self.idle_handles);
            idle.extend(handle);
            let kept = match Arc::strong_count(&self.graphs) {
                1 => idle.len().min(MAX_IDLE_HANDLES),
                _ => idle.len(),
            };
            idle.split_off(kept)
        };
        // SAFETY: neither is used again, and both calls let queued work finish.
        unsafe {
            for surplus in surplus {
                let _ =
                    outside_captures(|| Ok((self.installation.cublas.cublasDestroy_v2)(surplus)));
            }
            if stream.is_ours {
                (current.api.cuStreamDestroy_v2)(stream.handle);
            }
        }
    }

    /// The stream's next product finds another.
    pub(crate) fn take_blas_handle(&self, current: &Current, stream: &Stream) -> Option<Handle> {
        let mut blas = lock(&stream.blas);
        self.free_workspace(current, stream, &mut blas);
        blas.handle.take()
    }

    fn free_blocks(&self, current: &Current, stream: &Stream) {
        for address in lock(&stream.blocks).take_all() {
            // SAFETY: each was freed on this stream.
            unsafe { self.memory.give_back(current, stream.handle, address) };
        }
    }

    fn free_workspace(&self, current: &Current, stream: &Stream, blas: &mut BlasState) {
        if let Some(workspace) = blas.workspace.take() {
            // SAFETY: only this stream used it, and the next product sets a new one.
            unsafe { self.memory.free(current, stream.handle, workspace, self.workspace_bytes) };
        }
    }

    /// Runs `attempt` again, after emptying the caches, if it lacks memory for `bytes`.
    pub(crate) fn with_eviction<T>(
        &self,
        current: &Current,
        bytes: usize,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match attempt() {
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory && self.memory.could_hold(bytes) =>
            {
                (self.evict)();
                for stream in lock(&self.streams).iter() {
                    self.free_blocks(current, stream);
                    // A locked stream is in a product, perhaps on this very thread.
                    if let Ok(mut blas) = stream.blas.try_lock() {
                        self.free_workspace(current, stream, &mut blas);
                    }
                }
                self.memory.trim(current)?;
                attempt()
            }
            outcome => outcome,
        }
    }

    #[inline]
    pub(crate) fn allocate(&self, stream: &Stream, bytes: usize) -> Result<Address> {
        let reuse = || lock(&stream.blocks).take(bytes);
        let idle = self.memory.budget.spend_if(bytes, reuse);
        idle.map_or_else(
            || {
                let current = self.context.enter()?;
                self.with_eviction(&current, bytes, || {
                    self.memory.allocate(&current, stream.handle, bytes)
                })
            },
            Ok,
        )
    }

    /// # Safety
    ///
    /// The memory came from `allocate`, and all its uses come before this point of the stream.
    #[inline]
    pub(crate) unsafe fn free(&self, stream: &Stream, address: Address, bytes: usize) {
        lock(&stream.blocks).keep((address, bytes), self.memory.budget.limit(), |surplus| {
            if let Some(current) = self.context.enter_for_cleanup() {
                // SAFETY: it was freed on this stream.
                unsafe { self.memory.give_back(&current, stream.handle, surplus) };
            }
        });
        self.memory.budget.release(bytes);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(current) = self.context.enter_for_cleanup() else { return };
        if current.synchronize().is_err() {
            return;
        }
        (self.evict)();
        // SAFETY: the GPU is idle, and nothing else has these handles.
        let _ = outside_captures(|| unsafe {
            lock(&self.idle_handles)
                .drain(..)
                .for_each(|h| _ = (self.installation.cublas.cublasDestroy_v2)(h));
            for handle in self.solver_handles.take_all() {
                let _ =
                    self.installation.cusolver().map(|(api, _)| (api.cusolverDnDestroy)(handle));
            }
            for handle in self.sparse_handles.take_all() {
                let _ = self.installation.cusparse().map(|(api, _)| (api.cusparseDestroy)(handle));
            }
            lock(&self.idle_events)
                .drain(..)
                .for_each(|event| _ = (current.api.cuEventDestroy_v2)(event));
            Ok(())
        });
        self.memory.destroy(&current);
    }
}

//! Turns a sequence of operations into a CUDA graph.
//!
//! They are issued again on a private stream in relaxed mode, so no code of the user's runs during a
//! capture, and other threads may make any call but a wait for the whole context.

use crate::context::call::Call;
use crate::context::current::without_context_waits;
use crate::context::memory::pointer;
use crate::context::stream::{GraphResources, Stream};
use crate::sys::Handle;
use crate::sys::driver::*;
use anyaccel_core::kernel::{Fault, LateCheck};
use anyaccel_core::{Priority, Result, StreamId, lock};
use std::sync::Arc;

impl GraphResources {
    /// The word for this kernel's faults, which the graph clears before its first such kernel.
    pub(crate) fn fault_word(
        &mut self,
        call: &Call<'_>,
        kernel: &'static str,
    ) -> Result<DevicePointer> {
        if !self.fallible.contains(&kernel) {
            self.fallible.push(kernel);
        }
        if let Some(word) = self.fault_word {
            return Ok(pointer(word));
        }
        let word = self.allocate(call, size_of::<Fault>())?;
        self.fault_word = Some(word);
        // SAFETY: the word is the graph's own.
        unsafe {
            call!(
                call.current.api,
                cuMemsetD8Async(pointer(word), 0, size_of::<Fault>(), call.stream.handle)
            )
        }?;
        Ok(pointer(word))
    }

    fn free(&mut self, call: &Call<'_>) {
        for (address, bytes) in self.blocks.drain(..) {
            // SAFETY: the call's stream comes after the allocation and after every launch.
            unsafe { call.session.memory.free(&call.current, call.stream.handle, address, bytes) };
        }
    }
}

pub(crate) struct Graph {
    executable: Handle,
    resources: GraphResources,
    /// How an error names the kernels that can fault.
    suspects: Arc<str>,
}

impl Graph {
    /// Captures what `work` queues on the stream that it is given.
    pub(crate) fn capture(
        call: &Call<'_>,
        work: &mut dyn FnMut(StreamId) -> Result<()>,
    ) -> Result<Self> {
        let (session, current) = (call.session, &call.current);
        let resources = GraphResources {
            allocating_stream: call.stream.handle,
            blocks: Vec::new(),
            idle: Vec::new(),
            modules: Vec::new(),
            fault_word: None,
            fallible: Vec::new(),
            _blas_handles: session.graphs.clone(),
        };
        let handle = session.create_stream_handle(current, Priority::Normal)?;
        let stream = Arc::new(Stream::capturing(handle, resources));
        // Making a handle is not allowed in a capture, and the work has just run with this one.
        lock(&stream.blas).handle = session.take_blas_handle(current, call.stream);
        // SAFETY: the stream is new, and nothing else has it.
        let executable = without_context_waits(|| unsafe {
            instantiate(current.api, handle, || work(stream.id()))
        });
        lock(&session.idle_handles).extend(lock(&stream.blas).handle.take());
        // SAFETY: this is the stream's last use.
        unsafe { (current.api.cuStreamDestroy_v2)(handle) };

        let resources = Arc::into_inner(stream).and_then(Stream::into_resources);
        let mut resources =
            resources.unwrap_or_else(|| unreachable!("only this call has the stream"));
        let executable = executable.inspect_err(|_| resources.free(call))?;
        Ok(Self { executable, suspects: resources.fallible.join("` or `").into(), resources })
    }

    /// # Safety
    ///
    /// The captured operands are live on the call's stream, which comes after any earlier launch.
    pub(crate) unsafe fn launch(&self, call: &Call<'_>) -> Result<Option<LateCheck>> {
        let (api, stream) = (call.current.api, call.stream.handle);
        let word = self.resources.fault_word;
        let flag = word.map(|_| call.session.flags.take(&call.current)).transpose()?;
        // SAFETY: the caller vouches for the operands, and both words are live.
        unsafe {
            call!(api, optional cuGraphLaunch(self.executable, stream))?;
            let Some((word, flag)) = word.zip(flag) else { return Ok(None) };
            // The next launch clears the graph's word, perhaps before this one's is read.
            call!(
                api,
                cuMemcpyDtoDAsync_v2(flag.on_device, pointer(word), size_of::<Fault>(), stream)
            )?;
            Ok(Some(flag.into_check(self.suspects.clone())))
        }
    }

    /// The call's stream comes after every launch.
    pub(crate) fn free(mut self, call: &Call<'_>) {
        // SAFETY: this is its last use, and the driver lets launches that are under way finish.
        let _ = unsafe { call!(call.current.api, optional cuGraphExecDestroy(self.executable)) };
        self.resources.free(call);
    }
}

/// # Safety
///
/// The stream is live, and only `work` uses it.
unsafe fn instantiate(
    api: &Api,
    stream: Handle,
    work: impl FnOnce() -> Result<()>,
) -> Result<Handle> {
    let (mut graph, mut executable) = (Handle::NULL, Handle::NULL);
    // SAFETY: the pointers are to locals, and the graph is destroyed after its last use.
    unsafe {
        call!(api, optional cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED))?;
        let queued = work();
        let ended = call!(api, optional cuStreamEndCapture(stream, &mut graph));
        let made = queued.and(ended).and_then(
            |()| call!(api, optional cuGraphInstantiateWithFlags(&mut executable, graph, 0)),
        );
        if graph != Handle::NULL {
            let _ = call!(api, optional cuGraphDestroy(graph));
        }
        made.map(|()| executable)
    }
}

//! A stream, and what it keeps so that small operations share nothing with other threads.

use crate::context::blocks::Blocks;
use crate::context::functions::Recent;
use crate::sys::Handle;
use anyaccel_core::{Address, StreamId};
use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) struct Stream {
    pub handle: Handle,
    /// Not so for one that another library lends.
    pub is_ours: bool,
    pub blas: Mutex<BlasState>,
    pub blocks: Mutex<Blocks>,
    pub recent_functions: Mutex<Recent>,
    /// Present if its work is being captured, not run.
    pub capture: Option<Mutex<GraphResources>>,
}

/// Both are made at the stream's first product. Its own workspace makes a stream's bits repeat.
#[derive(Default)]
pub(crate) struct BlasState {
    pub handle: Option<Handle>,
    pub workspace: Option<Address>,
}

pub(crate) type Block = (Address, usize);

/// What the captured work needs for as long as its graph lives.
pub(crate) struct GraphResources {
    /// The running stream on which its memory is allocated. The graph would own any other's.
    pub allocating_stream: Handle,
    pub blocks: Vec<Block>,
    /// The temporaries of earlier operations, which later ones reuse.
    pub idle: Vec<Block>,
    pub modules: Vec<Arc<dyn Any + Send + Sync>>,
    /// Where kernels note their faults, and the names of those that can.
    pub fault_word: Option<Address>,
    pub fallible: Vec<&'static str>,
    pub _blas_handles: Arc<()>,
}

impl Stream {
    pub(crate) fn new(handle: Handle, is_ours: bool) -> Self {
        let (blas, blocks, recent_functions) = Default::default();
        Self { handle, is_ours, blas, blocks, recent_functions, capture: None }
    }

    pub(crate) fn capturing(handle: Handle, resources: GraphResources) -> Self {
        Self { capture: Some(resources.into()), ..Self::new(handle, true) }
    }

    pub(crate) fn into_resources(self) -> Option<GraphResources> {
        self.capture.map(|capture| capture.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn id(self: &Arc<Self>) -> StreamId {
        StreamId(Arc::as_ptr(self).expose_provenance() as u64)
    }

    /// # Safety
    ///
    /// `id` came from [`id`](Self::id), and the stream outlives the reference.
    #[inline]
    pub(crate) unsafe fn from_id<'a>(id: StreamId) -> &'a Self {
        // SAFETY: the caller gives an id that `id` made of a stream which is still live.
        unsafe { &*std::ptr::with_exposed_provenance(id.0 as usize) }
    }
}

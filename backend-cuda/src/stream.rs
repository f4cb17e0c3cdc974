//! A stream, and the cuBLAS state that belongs to it.

use crate::api::Handle;
use anyaccel_core::{Address, StreamId};
use std::sync::{Arc, Mutex};

pub(crate) struct Stream {
    pub handle: Handle,
    /// Not so for one that another library lends.
    pub is_ours: bool,
    pub blas: Mutex<BlasState>,
}

/// Both are made at the stream's first product. Its own workspace makes a stream's bits repeat.
#[derive(Default)]
pub(crate) struct BlasState {
    pub handle: Option<Handle>,
    pub workspace: Option<Address>,
}

impl Stream {
    pub(crate) fn id(self: &Arc<Self>) -> StreamId {
        StreamId(Arc::as_ptr(self).expose_provenance() as u64)
    }

    /// # Safety
    ///
    /// `id` came from [`id`](Self::id), and the stream outlives the reference.
    #[inline]
    pub(crate) unsafe fn from_id<'a>(id: StreamId) -> &'a Self {
        // SAFETY: the caller makes the same promise.
        unsafe { &*std::ptr::with_exposed_provenance(id.0 as usize) }
    }
}

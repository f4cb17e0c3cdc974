//! A group of ranks that moves bytes.

use super::abi::{Handle, Status, unchecked};
use super::{Mpi, call};
use anyaccel::DType;
use std::ffi::c_int;
use std::ops::Range;

/// MPI counts in an `int`, so longer messages go in pieces of this size.
const MAX_BYTES: usize = 1 << 30;

pub(crate) struct Communicator {
    pub mpi: &'static Mpi,
    handle: Handle,
    pub rank: usize,
    pub size: usize,
}

/// An operation that has been started. Its buffers stay in place until it is done.
#[must_use]
pub(crate) struct Request(Handle);

/// Memory of this process, and the rank that it goes to or comes from.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub peer: usize,
    pub first: *mut u8,
    pub bytes: usize,
}

fn pieces(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(MAX_BYTES).map(move |start| start..bytes.min(start + MAX_BYTES))
}

impl Communicator {
    /// Takes over a live communicator.
    pub(super) fn new(mpi: &'static Mpi, handle: Handle) -> Self {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the communicator is live.
        unsafe {
            call!(mpi, MPI_Comm_rank(handle.into(), &mut rank));
            call!(mpi, MPI_Comm_size(handle.into(), &mut size));
        }
        Self { mpi, handle, rank: rank as usize, size: size as usize }
    }

    /// The ranks that share this one's memory. All ranks call this.
    pub(crate) fn node(&self) -> Self {
        let (api, mut node) = (&self.mpi.api, Handle::UNSET);
        // SAFETY: the communicator is live.
        unsafe {
            call!(
                self.mpi,
                MPI_Comm_split_type(
                    self.handle.into(),
                    api.shared_memory,
                    0,
                    api.no_info.into(),
                    &mut node
                )
            );
        }
        Self::new(self.mpi, node)
    }

    /// Nothing is under way on it.
    pub(crate) fn free(mut self) {
        // SAFETY: the communicator is live, and is not used again.
        unsafe { call!(self.mpi, MPI_Comm_free(&mut self.handle)) }
    }

    pub(crate) fn is_done(&self, request: &mut Request) -> bool {
        let mut is_done = 0;
        // SAFETY: the request is live or null, and whoever started it keeps its buffers.
        unsafe { call!(self.mpi, MPI_Test(&mut request.0, &mut is_done, &mut Status::default())) };
        is_done != 0
    }

    /// For an operation that every rank concerned is known to have started. MPI's own wait would keep a shared core busy.
    pub(crate) fn finish(&self, mut request: Request) {
        while !self.is_done(&mut request) {
            std::thread::yield_now();
        }
    }

    /// # Safety
    ///
    /// The memory stays readable and unchanged until the requests are done.
    pub(crate) unsafe fn start_send(
        &self,
        message: Message,
        tag: c_int,
        requests: &mut Vec<Request>,
    ) {
        let (byte, peer) = (self.mpi.api.byte, message.peer as c_int);
        for piece in pieces(message.bytes) {
            let (len, mut request) = (piece.len() as c_int, Handle::UNSET);
            // SAFETY: the piece lies in the caller's memory.
            unsafe {
                let first = message.first.add(piece.start);
                call!(
                    self.mpi,
                    MPI_Isend(first, len, byte.into(), peer, tag, self.handle.into(), &mut request)
                );
            }
            requests.push(Request(request));
        }
    }

    /// # Safety
    ///
    /// Nothing else uses the memory until the requests are done.
    pub(crate) unsafe fn start_receive(
        &self,
        message: Message,
        tag: c_int,
        requests: &mut Vec<Request>,
    ) {
        for piece in pieces(message.bytes) {
            // SAFETY: the piece lies in the caller's memory.
            requests.push(unsafe {
                self.receive(
                    message.first.add(piece.start),
                    piece.len(),
                    message.peer as c_int,
                    tag,
                )
            });
        }
    }

    unsafe fn receive(&self, first: *mut u8, bytes: usize, peer: c_int, tag: c_int) -> Request {
        let (byte, mut request) = (self.mpi.api.byte, Handle::UNSET);
        // SAFETY: the caller lends the memory.
        unsafe {
            call!(
                self.mpi,
                MPI_Irecv(
                    first,
                    bytes as c_int,
                    byte.into(),
                    peer,
                    tag,
                    self.handle.into(),
                    &mut request
                )
            );
        }
        Request(request)
    }

    /// The next message with this tag, if any rank has sent one.
    pub(crate) fn try_receive<T: Plain>(&self, tag: c_int) -> Option<T> {
        let (any, mut has_come) = (self.mpi.api.any_source, 0);
        // SAFETY: the communicator is live.
        unsafe {
            call!(
                self.mpi,
                MPI_Iprobe(any, tag, self.handle.into(), &mut has_come, &mut Status::default())
            );
        }
        (has_come != 0).then(|| {
            let mut value = T::zeroed();
            // SAFETY: any bytes are a `T`, and it outlives the request.
            self.finish(unsafe { self.receive((&raw mut value).cast(), size_of::<T>(), any, tag) });
            value
        })
    }

    /// # Safety
    ///
    /// `own` and `all`, which has room for every rank, stay in place and unused until the request is done.
    pub(crate) unsafe fn start_all_gather<T: Plain>(&self, own: *const T, all: *mut T) -> Request {
        let (byte, len, mut request) = (self.mpi.api.byte, size_of::<T>() as c_int, Handle::UNSET);
        // SAFETY: the caller lends the memory.
        unsafe {
            call!(
                self.mpi,
                MPI_Iallgather(
                    own.cast(),
                    len,
                    byte.into(),
                    all.cast(),
                    len,
                    byte.into(),
                    self.handle.into(),
                    &mut request
                )
            );
        }
        Request(request)
    }

    /// Every rank is known to call this.
    pub(crate) fn all_gather<T: Plain>(&self, own: T) -> Vec<T> {
        let mut all = vec![own; self.size];
        // SAFETY: both outlive the request.
        self.finish(unsafe { self.start_all_gather(&own, all.as_mut_ptr()) });
        all
    }

    /// # Safety
    ///
    /// Every rank calls this with the same size and root, and nothing else uses the memory.
    pub(crate) unsafe fn broadcast(&self, first: *mut u8, bytes: usize, root: usize) {
        let (byte, root) = (self.mpi.api.byte, root as c_int);
        for piece in pieces(bytes) {
            // SAFETY: the piece lies in the caller's memory.
            unsafe {
                call!(
                    self.mpi,
                    MPI_Bcast(
                        first.add(piece.start),
                        piece.len() as c_int,
                        byte.into(),
                        root,
                        self.handle.into()
                    )
                );
            }
        }
    }

    /// Sums `f32`s or `f64`s in place. MPI gives every rank the same result.
    ///
    /// # Safety
    ///
    /// As for [`broadcast`](Self::broadcast).
    pub(crate) unsafe fn sum(&self, first: *mut u8, bytes: usize, dtype: DType) {
        let api = &self.mpi.api;
        let kind = if dtype == DType::F32 { api.float } else { api.double };
        for piece in pieces(bytes) {
            let (in_place, len) =
                (std::ptr::without_provenance(api.in_place), (piece.len() / dtype.size()) as c_int);
            // SAFETY: the piece lies in the caller's memory.
            unsafe {
                call!(
                    self.mpi,
                    MPI_Allreduce(
                        in_place,
                        first.add(piece.start),
                        len,
                        kind.into(),
                        api.sum.into(),
                        self.handle.into()
                    )
                );
            }
        }
    }
}

/// What can be sent as its bytes.
///
/// # Safety
///
/// It has no padding, and any bytes are a value.
pub(crate) unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: any bytes are a value.
        unsafe { std::mem::zeroed() }
    }
}

// SAFETY: they are only integers.
unsafe impl<const N: usize> Plain for [u64; N] {}

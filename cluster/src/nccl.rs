//! NCCL, loaded at run time. The table is written from its header.

use crate::mpi::{Message, open_library, symbol};
use anyaccel::raw::NativeStream;
use anyaccel::{DType, Error, ErrorKind, Result};
use anyaccel_core::{bail, error};
use std::ffi::{CStr, c_char, c_int, c_void};

const VARIABLE: &str = "ACCEL_NCCL";
const LIBRARY: &str = "libnccl.so.2";

const UINT8: c_int = 1;
const FLOAT32: c_int = 7;
const FLOAT64: c_int = 8;
const SUM: c_int = 0;

/// `ncclUniqueId`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Id(pub [u8; 128]);

type Handle = *mut c_void;

macro_rules! table {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        struct Table {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Table {
            fn load(name: &std::ffi::OsStr) -> Result<Self, String> {
                let library = Box::leak(Box::new(open_library(name, false)?));
                // SAFETY: each function has its signature in nccl.h, and the library stays loaded.
                unsafe { Ok(Self { $($name: symbol(library, stringify!($name))?,)* }) }
            }
        }
    };
}

table! {
    fn ncclGetErrorString(c_int) -> *const c_char;
    fn ncclGetUniqueId(*mut Id) -> c_int;
    fn ncclCommInitRank(*mut Handle, c_int, Id, c_int) -> c_int;
    fn ncclCommGetAsyncError(Handle, *mut c_int) -> c_int;
    fn ncclCommAbort(Handle) -> c_int;
    fn ncclGroupStart() -> c_int;
    fn ncclGroupEnd() -> c_int;
    fn ncclSend(*const u8, usize, c_int, c_int, Handle, Handle) -> c_int;
    fn ncclRecv(*mut u8, usize, c_int, c_int, Handle, Handle) -> c_int;
    fn ncclBroadcast(*const u8, *mut u8, usize, c_int, c_int, Handle, Handle) -> c_int;
    fn ncclAllReduce(*const u8, *mut u8, usize, c_int, c_int, Handle, Handle) -> c_int;
}

macro_rules! call {
    ($nccl:expr, $name:ident $arguments:tt) => {
        $nccl.check(stringify!($name), ($nccl.table.$name) $arguments)
    };
}

/// The library, and once it is [connected](Self::connect) a communicator. A stream's context is current in each call that takes one.
pub(crate) struct Nccl {
    table: Table,
    communicator: Handle,
}

// SAFETY: NCCL's communicators are not tied to a thread, and a cluster's calls are made one at a time.
unsafe impl Send for Nccl {}
// SAFETY: as for `Send`.
unsafe impl Sync for Nccl {}

impl Nccl {
    pub(crate) fn load() -> Result<Self> {
        let chosen = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
        if chosen.as_ref().is_some_and(|value| value == "0") {
            bail!(Unsupported, "{VARIABLE} is 0");
        }
        let table = Table::load(chosen.as_deref().unwrap_or(LIBRARY.as_ref()))
            .map_err(|reason| error!(Unsupported, "{reason}: put NCCL's path in {VARIABLE}"))?;
        Ok(Self { table, communicator: std::ptr::null_mut() })
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: it returns a constant string for any code.
        let text = unsafe { CStr::from_ptr((self.table.ncclGetErrorString)(code)) };
        Err(Error::with_code(
            ErrorKind::DeviceFailure,
            format!("{function}: {}", text.to_string_lossy()),
            code,
        ))
    }

    pub(crate) fn new_id(&self) -> Result<Id> {
        let mut id = Id([0; _]);
        // SAFETY: it writes one id.
        unsafe { call!(self, ncclGetUniqueId(&mut id)) }.map(|()| id)
    }

    /// All ranks call this, with one rank's id.
    pub(crate) fn connect(
        &mut self,
        _: NativeStream,
        id: Id,
        rank: usize,
        size: usize,
    ) -> Result<()> {
        let mut made = std::ptr::null_mut();
        // SAFETY: it writes one handle.
        unsafe { call!(self, ncclCommInitRank(&mut made, size as c_int, id, rank as c_int))? };
        self.communicator = made;
        Ok(())
    }

    /// A failure of the network in earlier work.
    pub(crate) fn health(&self) -> Result<()> {
        let mut code = 0;
        // SAFETY: the communicator is live.
        unsafe { call!(self, ncclCommGetAsyncError(self.communicator, &mut code))? };
        self.check("NCCL's earlier work", code)
    }

    /// # Safety
    ///
    /// The peers have agreed on the messages and their order, and the stream may use their memory, which is its GPU's.
    pub(crate) unsafe fn swap(
        &self,
        on: NativeStream,
        sends: &[Message],
        receives: &[Message],
    ) -> Result<()> {
        let (communicator, stream) = (self.communicator, on.stream());
        // SAFETY: the caller lends the memory, and the group ends whatever happens.
        unsafe {
            call!(self, ncclGroupStart())?;
            let send = |own: &Message| {
                call!(
                    self,
                    ncclSend(own.first, own.bytes, UINT8, own.peer as c_int, communicator, stream)
                )
            };
            let receive = |own: &Message| {
                call!(
                    self,
                    ncclRecv(own.first, own.bytes, UINT8, own.peer as c_int, communicator, stream)
                )
            };
            let queued = sends
                .iter()
                .try_for_each(send)
                .and_then(|()| receives.iter().try_for_each(receive));
            queued.and(call!(self, ncclGroupEnd()))
        }
    }

    /// # Safety
    ///
    /// As for [`swap`](Self::swap).
    pub(crate) unsafe fn broadcast(
        &self,
        on: NativeStream,
        first: *mut u8,
        bytes: usize,
        root: usize,
    ) -> Result<()> {
        // SAFETY: the caller lends the memory.
        unsafe {
            call!(
                self,
                ncclBroadcast(
                    first,
                    first,
                    bytes,
                    UINT8,
                    root as c_int,
                    self.communicator,
                    on.stream()
                )
            )
        }
    }

    /// Sums `f32`s or `f64`s in place.
    ///
    /// # Safety
    ///
    /// As for [`swap`](Self::swap).
    pub(crate) unsafe fn sum(
        &self,
        on: NativeStream,
        first: *mut u8,
        bytes: usize,
        dtype: DType,
    ) -> Result<()> {
        let (len, kind) =
            (bytes / dtype.size(), if dtype == DType::F32 { FLOAT32 } else { FLOAT64 });
        // SAFETY: the caller lends the memory.
        unsafe {
            call!(self, ncclAllReduce(first, first, len, kind, SUM, self.communicator, on.stream()))
        }
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        if !self.communicator.is_null() {
            // SAFETY: the communicator is live, and is not used again. Unlike destroying it, this waits for no other rank.
            unsafe { (self.table.ncclCommAbort)(self.communicator) };
        }
    }
}

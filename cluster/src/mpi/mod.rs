//! The process's MPI. A failure of MPI itself ends the job with its message.

mod abi;
mod communicator;
mod launcher;

pub(crate) use abi::symbol;
pub(crate) use communicator::{Communicator, Message, Plain, Request};
pub(crate) use launcher::{Launcher, open_library};

use abi::{Api, Handle, MAX_ERROR_STRING, THREAD_SERIALIZED, unchecked};
use anyaccel::Result;
use anyaccel_core::{bail, error};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::Duration;

static ON_FINALIZE: OnceLock<fn()> = OnceLock::new();

macro_rules! call {
    ($mpi:expr, $name:ident $arguments:tt) => {
        $mpi.check(stringify!($name), unchecked!($mpi.api, $name $arguments))
    };
}
use call;

/// A running MPI. Whoever has it makes one call at a time, through it or through its communicators.
pub(crate) struct Mpi {
    api: Api,
    /// Whether this crate started it, and so must finalise it.
    pub is_ours: bool,
}

impl Mpi {
    /// The MPI that the program itself has started.
    pub(crate) fn of_program() -> Result<Self> {
        let mpi = Self { api: launcher::already_loaded()?, is_ours: false };
        let mut is_running = 0;
        // SAFETY: it may be called at any time.
        unsafe { call!(mpi, MPI_Initialized(&mut is_running)) };
        if is_running == 0 {
            bail!(Cluster, "this program has not called MPI_Init");
        }
        Ok(mpi)
    }

    /// Nothing has started an MPI in this process.
    pub(crate) fn start(launcher: &Launcher) -> Result<Self> {
        let mpi =
            Self { api: launcher::already_loaded().or_else(|_| launcher.load())?, is_ours: true };
        // SAFETY: MPI accepts null for the program's arguments.
        unsafe { call!(mpi, MPI_Init_thread(null_mut(), null_mut(), THREAD_SERIALIZED, &mut 0)) };
        Ok(mpi)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.api.name()
    }

    pub(crate) fn is_finalized(&self) -> bool {
        let mut is_over = 0;
        // SAFETY: it may be called at any time.
        unsafe { call!(self, MPI_Finalized(&mut is_over)) };
        is_over != 0
    }

    /// `MPI_Finalize` calls the handler first, whoever calls that. A process has one.
    pub(crate) fn on_finalize(&self, handler: fn()) {
        extern "C" fn on_delete<H>(_: H, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
            ON_FINALIZE.get().into_iter().for_each(|handler| handler());
            0
        }
        extern "C" fn never_copy<H>(
            _: H,
            _: c_int,
            _: usize,
            _: usize,
            _: usize,
            copies: &mut c_int,
        ) -> c_int {
            *copies = 0;
            0
        }
        ON_FINALIZE.get_or_init(|| handler);
        let mut key = 0;
        // SAFETY: MPI is running. It deletes the attributes of `MPI_COMM_SELF` as it starts to finalise.
        unsafe {
            call!(self, MPI_Comm_create_keyval(never_copy, on_delete, &mut key, null_mut()));
            call!(self, MPI_Comm_set_attr(self.api.own_process.into(), key, null_mut()));
        }
    }

    /// No communicator is used afterwards.
    pub(crate) fn finalize(&self) {
        // SAFETY: MPI is running.
        unsafe { call!(self, MPI_Finalize()) }
    }

    /// Ends every rank.
    pub(crate) fn abort(&self, cause: &str) -> ! {
        eprintln!("anyaccel-cluster is ending the job: {cause}");
        // A launcher drops the output that it has not yet passed on.
        std::thread::sleep(Duration::from_millis(200));
        // SAFETY: the handle is MPI's own.
        unsafe { unchecked!(self.api, MPI_Abort(self.api.world.into(), 1)) };
        std::process::abort()
    }

    fn check(&self, function: &str, code: c_int) {
        if code != 0 {
            let (mut text, mut len) = ([0u8; MAX_ERROR_STRING], 0);
            // SAFETY: the buffer has the size that MPI asks for.
            unsafe {
                unchecked!(self.api, MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len))
            };
            self.abort(&format!("{function}: {}", String::from_utf8_lossy(&text[..len as usize])));
        }
    }

    /// A copy of a communicator, by default the whole job's, whose messages meet no others. All its ranks call this.
    ///
    /// # Safety
    ///
    /// What is given is a live `MPI_Comm`, cast to an integer.
    pub(crate) unsafe fn duplicate(&'static self, given: Option<usize>) -> Result<Communicator> {
        let original = given.map_or(Some(self.api.world), |bits| self.api.communicator(bits));
        let original =
            original.ok_or_else(|| error!(InvalidArgument, "the communicator is null"))?;
        let mut handle = Handle::UNSET;
        // SAFETY: the caller vouches for the original.
        unsafe { call!(self, MPI_Comm_dup(original.into(), &mut handle)) };
        Ok(Communicator::new(self, handle))
    }
}

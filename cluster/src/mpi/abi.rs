//! MPI's functions and constants in its two binary interfaces, written from the headers of MPICH and Open MPI.

use libloading::Library;
use std::ffi::{c_char, c_int, c_void};

/// A communicator, a request or the like: an integer in MPICH, and a pointer in Open MPI.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) union Handle {
    integer: c_int,
    pointer: *mut c_void,
}

// SAFETY: a handle is only a name. Calls that use one are made under one lock.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub(super) const UNSET: Self = Self { pointer: std::ptr::null_mut() };

    fn of_integer(integer: c_int) -> Self {
        let mut handle = Self::UNSET;
        handle.integer = integer;
        handle
    }
}

impl From<Handle> for c_int {
    fn from(handle: Handle) -> Self {
        // SAFETY: every handle starts as a whole pointer, so all its bytes are initialised.
        unsafe { handle.integer }
    }
}

impl From<Handle> for *mut c_void {
    fn from(handle: Handle) -> Self {
        // SAFETY: every handle starts as a whole pointer, so all its bytes are initialised.
        unsafe { handle.pointer }
    }
}

/// Room for either `MPI_Status`, which nothing here reads.
pub(super) type Status = [usize; 8];
type OnCopy<H> = extern "C" fn(H, c_int, usize, usize, usize, &mut c_int) -> c_int;
type OnDelete<H> = extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

macro_rules! table {
    ($(fn $name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct Table<H> {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl<H> Table<H> {
            /// # Safety
            ///
            /// The library's handles are `H`s, and it stays loaded.
            unsafe fn resolve(library: &Library) -> Result<Self, String> {
                // SAFETY: each function has the signature that MPI 3 gives it.
                unsafe { Ok(Self { $($name: symbol(library, stringify!($name))?,)* }) }
            }
        }
    };
}

table! {
    fn MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int);
    fn MPI_Initialized(*mut c_int);
    fn MPI_Finalize();
    fn MPI_Finalized(*mut c_int);
    fn MPI_Abort(H, c_int);
    fn MPI_Error_string(c_int, *mut c_char, *mut c_int);
    fn MPI_Comm_create_keyval(OnCopy<H>, OnDelete<H>, *mut c_int, *mut c_void);
    fn MPI_Comm_set_attr(H, c_int, *mut c_void);
    fn MPI_Comm_dup(H, *mut Handle);
    fn MPI_Comm_split_type(H, c_int, c_int, H, *mut Handle);
    fn MPI_Comm_free(*mut Handle);
    fn MPI_Comm_rank(H, *mut c_int);
    fn MPI_Comm_size(H, *mut c_int);
    fn MPI_Isend(*const u8, c_int, H, c_int, c_int, H, *mut Handle);
    fn MPI_Irecv(*mut u8, c_int, H, c_int, c_int, H, *mut Handle);
    fn MPI_Iprobe(c_int, c_int, H, *mut c_int, *mut Status);
    fn MPI_Test(*mut Handle, *mut c_int, *mut Status);
    fn MPI_Iallgather(*const u8, c_int, H, *mut u8, c_int, H, H, *mut Handle);
    fn MPI_Bcast(*mut u8, c_int, H, c_int, H);
    fn MPI_Allreduce(*const u8, *mut u8, c_int, H, H, H);
}

/// # Safety
///
/// The symbol is a `T`, and the library stays loaded.
pub(crate) unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller vouches for the type.
    unsafe { library.get(name) }.map(|found| *found).map_err(|_| format!("it lacks {name}"))
}

pub(super) enum Functions {
    Mpich(Table<c_int>),
    OpenMpi(Table<*mut c_void>),
}

pub(super) struct Api {
    pub functions: Functions,
    pub world: Handle,
    pub own_process: Handle,
    pub no_communicator: Handle,
    pub no_info: Handle,
    pub byte: Handle,
    pub float: Handle,
    pub double: Handle,
    pub sum: Handle,
    pub any_source: c_int,
    pub shared_memory: c_int,
    /// The address that is `MPI_IN_PLACE`.
    pub in_place: usize,
}

/// `MPI_THREAD_SERIALIZED`, in both.
pub(super) const THREAD_SERIALIZED: c_int = 2;
/// The greater of the two `MPI_MAX_ERROR_STRING`s.
pub(super) const MAX_ERROR_STRING: usize = 512;

impl Api {
    /// Tells the interface by a symbol that only it has.
    ///
    /// # Safety
    ///
    /// The library stays loaded.
    pub(super) unsafe fn new(library: &Library) -> Result<Self, String> {
        // SAFETY: any symbol has an address, and each table goes with its kind of handle.
        unsafe {
            let address = |name| symbol(library, name).map(|pointer| Handle { pointer });
            if let Ok(world) = address("ompi_mpi_comm_world") {
                return Ok(Self {
                    functions: Functions::OpenMpi(Table::resolve(library)?),
                    world,
                    own_process: address("ompi_mpi_comm_self")?,
                    no_communicator: address("ompi_mpi_comm_null")?,
                    no_info: address("ompi_mpi_info_null")?,
                    byte: address("ompi_mpi_byte")?,
                    float: address("ompi_mpi_float")?,
                    double: address("ompi_mpi_double")?,
                    sum: address("ompi_mpi_op_sum")?,
                    any_source: -1,
                    shared_memory: 0,
                    in_place: 1,
                });
            }
            address("MPIR_Dup_fn").map_err(|_| "it is neither Open MPI nor of MPICH's family")?;
            Ok(Self {
                functions: Functions::Mpich(Table::resolve(library)?),
                world: Handle::of_integer(0x4400_0000),
                own_process: Handle::of_integer(0x4400_0001),
                no_communicator: Handle::of_integer(0x0400_0000),
                no_info: Handle::of_integer(0x1c00_0000),
                byte: Handle::of_integer(0x4c00_010d),
                float: Handle::of_integer(0x4c00_040a),
                double: Handle::of_integer(0x4c00_080b),
                sum: Handle::of_integer(0x5800_0003),
                any_source: -2,
                shared_memory: 1,
                in_place: usize::MAX,
            })
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self.functions {
            Functions::Mpich(_) => "MPICH",
            Functions::OpenMpi(_) => "Open MPI",
        }
    }

    /// The communicator that C code has cast to an integer, unless it is null.
    pub(super) fn communicator(&self, bits: usize) -> Option<Handle> {
        let (handle, null) = match self.functions {
            Functions::Mpich(_) => {
                (Handle::of_integer(bits as c_int), c_int::from(self.no_communicator) as usize)
            }
            Functions::OpenMpi(_) => (
                Handle { pointer: std::ptr::with_exposed_provenance_mut(bits) },
                <*mut c_void>::from(self.no_communicator).addr(),
            ),
        };
        (bits != 0 && bits != null).then_some(handle)
    }
}

/// Calls a function in whichever interface the library has, and gives its code.
macro_rules! unchecked {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        match &$api.functions {
            $crate::mpi::abi::Functions::Mpich(table) => (table.$name)($($argument),*),
            $crate::mpi::abi::Functions::OpenMpi(table) => (table.$name)($($argument),*),
        }
    };
}
pub(super) use unchecked;

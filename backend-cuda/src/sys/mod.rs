//! Function tables and constants, written from NVIDIA's headers. Status codes stay integers, so
//! one that a later release adds is an error like any other.

pub(crate) mod cublas;
pub(crate) mod cudart;
pub(crate) mod cufft;
pub(crate) mod cusolver;
pub(crate) mod cusparse;
pub(crate) mod driver;
pub(crate) mod life;
pub(crate) mod nvrtc;
pub(crate) mod texture;

use anyaccel_core::{DType, bail, error};
use std::ffi::{c_int, c_void};

pub(crate) type Status = c_int;

/// An opaque handle from one of the libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: CUDA's handles are not tied to a thread. Those that need one user at a time are locked.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());
}

pub(crate) type DevicePointer = u64;

/// A library's functions, looked up by name.
pub(crate) trait Table: Sized {
    /// Fails with the name of the first required symbol that is missing.
    ///
    /// # Safety
    ///
    /// `library` is the one that the table describes, and stays loaded while the table is used.
    unsafe fn resolve(library: &libloading::Library) -> Result<Self, &'static str>;
}

/// Declares a [`Table`]. Every function returns a [`Status`].
macro_rules! table {
    ($name:ident {
        $(fn $required:ident($($required_argument:ty),*);)*
        $(optional fn $optional:ident($($optional_argument:ty),*);)*
    }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(crate) struct $name {
            $(pub $required: unsafe extern "system" fn($($required_argument),*) -> super::Status,)*
            $(pub $optional: Option<unsafe extern "system" fn($($optional_argument),*) -> super::Status>,)*
        }

        impl super::Table for $name {
            unsafe fn resolve(library: &libloading::Library) -> Result<Self, &'static str> {
                // SAFETY: each symbol has the signature that the library's header gives it.
                unsafe {
                    Ok(Self {
                        $($required: *library.get(stringify!($required)).map_err(|_| stringify!($required))?,)*
                        $($optional: library.get(stringify!($optional)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}
use table;

/// A function's versions for `f32`, `f64`, `Complex32` and `Complex64`, each with its name.
pub(crate) struct Typed<F>([(&'static str, Option<F>); 4]);

impl<F: Copy> Typed<F> {
    pub(crate) fn get(&self, dtype: DType) -> anyaccel_core::Result<(&'static str, F)> {
        let (name, function) = match dtype {
            DType::F32 => self.0[0],
            DType::F64 => self.0[1],
            DType::Complex32 => self.0[2],
            DType::Complex64 => self.0[3],
            other => bail!(Unsupported, "NVIDIA's libraries have no such routine for {other}"),
        };
        function
            .map(|function| (name, function))
            .ok_or_else(|| error!(Unsupported, "the library lacks {name}"))
    }
}

/// Declares a [`Table`] of [`Typed`] functions, whose first argument is a handle. None is required.
/// `_` is a version that does not exist, and `+ "…"` overrides the names' suffix.
macro_rules! typed_table {
    ($table:ident, $prefix:literal, $suffix:literal {
        $($field:ident $versions:tt $(+ $own:literal)? ($($argument:ty),*);)*
    }) => {
        #[allow(clippy::type_complexity)]
        pub(crate) struct $table {
            $(pub $field: super::Typed<unsafe extern "system" fn(super::Handle, $($argument),*) -> super::Status>,)*
        }

        impl super::Table for $table {
            unsafe fn resolve(library: &libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {$(
                    $field: super::Typed(typed_table!(@names $prefix [$($own)? $suffix] $versions).map(|name| {
                        // SAFETY: each symbol has the signature that the library's header gives it.
                        (name, unsafe { library.get(name) }.ok().map(|symbol| *symbol))
                    })),
                )*})
            }
        }
    };
    (@names $prefix:literal [$suffix:literal $($unused:literal)?] [$($version:tt)*]) => {
        [$(concat!($prefix, stringify!($version), $suffix)),*]
    };
}
use typed_table;

/// `major.minor.patch`, from a library's `…GetProperty` function.
pub(crate) fn version_text(
    get_property: unsafe extern "system" fn(c_int, *mut c_int) -> Status,
) -> String {
    let parts = [0, 1, 2].map(|property| {
        let mut value = 0;
        // SAFETY: the function writes one integer, and needs no device.
        unsafe { get_property(property, &mut value) };
        value.to_string()
    });
    parts.join(".")
}

/// A library's table beside the driver's.
pub(crate) struct WithDriver<T> {
    pub table: T,
    pub driver: &'static driver::Api,
}

impl<T> std::ops::Deref for WithDriver<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.table
    }
}

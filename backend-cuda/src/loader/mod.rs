//! Finds and opens the driver and one CUDA installation. Every file is opened by its full path, so
//! the working directory is never searched, and stays loaded for good.

pub(crate) mod compiler;
pub(crate) mod disk_cache;
pub(crate) mod driver;
mod installation;
mod names;
mod nvrtc;
mod report;
mod search;

pub use driver::Driver;
pub use installation::Installation;
#[cfg(test)]
pub(crate) use nvrtc::compilers_in;
pub use report::describe_libraries;
pub use search::Search;

use crate::sys::Table;
use anyaccel_core::Version;
use std::error::Error;
use std::path::Path;

fn open(path: &Path) -> Result<libloading::Library, String> {
    // SAFETY: the file has an NVIDIA library's name and lies in a folder that the user or the
    // system chose, which is all that any loader knows before it runs a library's initialisers.
    #[cfg(not(windows))]
    let library = unsafe { libloading::Library::new(path) };
    // SAFETY: as above. The flags keep the working directory out of the search for dependencies.
    #[cfg(windows)]
    let library = unsafe {
        use libloading::os::windows::*;
        let flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
        Library::load_with_flags(path, flags).map(libloading::Library::from)
    };
    crate::sys::life::guard_exit();
    library.map_err(|error| {
        format!("{} does not load: {}", path.display(), error.source().unwrap_or(&error))
    })
}

fn resolve<T: Table>(library: &libloading::Library, path: &Path) -> Result<T, String> {
    // SAFETY: callers pair each table with its library's file, and keep that loaded.
    unsafe { T::resolve(library) }
        .map_err(|symbol| format!("{} lacks the symbol {symbol}", path.display()))
}

fn load<T: Table>(path: &Path) -> Result<T, String> {
    resolve(&std::mem::ManuallyDrop::new(open(path)?), path)
}

/// The driver and cudart write 12.4 as 12040.
fn decode_version(number: i32) -> Version {
    Version::new(number.unsigned_abs() / 1000, number.unsigned_abs() % 1000 / 10)
}

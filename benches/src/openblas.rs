//! OpenBLAS from the scipy-openblas32 wheel, whose symbols have a prefix.

use crate::Outcome;
use libloading::Library;
use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::time::Duration;

/// Its threads spin for about this long after a call, and would slow whoever comes next.
const SPINNING: Duration = Duration::from_millis(150);

/// It is never unloaded, since its threads keep running.
pub struct OpenBlas(&'static Library);

impl OpenBlas {
    /// Prints its version too.
    pub fn open(path: &Path) -> Outcome<Self> {
        // SAFETY: the user names OpenBLAS, whose function has this signature and returns a C string.
        unsafe {
            let library = Self(Box::leak(Box::new(Library::new(path)?)));
            let config =
                library.routine::<extern "C" fn() -> *const c_char>("openblas_get_config")?();
            println!("{}", CStr::from_ptr(config).to_string_lossy());
            Ok(library)
        }
    }

    /// # Safety
    ///
    /// `F` is the function's type.
    pub unsafe fn routine<F: Copy>(&self, name: &str) -> Outcome<F> {
        // SAFETY: the caller vouches for the type.
        Ok(*unsafe { self.0.get(format!("scipy_{name}").as_str())? })
    }

    pub fn set_threads(&self, threads: usize) -> Outcome {
        // SAFETY: that is the function's type.
        let set = unsafe { self.routine::<extern "C" fn(c_int)>("openblas_set_num_threads")? };
        set(threads.try_into()?);
        Ok(())
    }

    /// Waits until its threads are asleep.
    pub fn settle(&self) {
        // SAFETY: that is the function's type.
        let threads =
            unsafe { self.routine::<extern "C" fn() -> c_int>("openblas_get_num_threads") };
        if threads.is_ok_and(|threads| threads() > 1) {
            std::thread::sleep(SPINNING);
        }
    }
}

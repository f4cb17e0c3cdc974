//! The driver, which alone is enough to list the GPUs.

use super::names::Platform;
use super::{Search, decode_version, open, resolve};
use crate::sys::driver::{self, Api, call};
use crate::sys::life::{Permit, guard_exit};
use anyaccel_core::{Error, Rejection, Version, lock};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

const INSTALL: &str =
    "install NVIDIA's driver; in a container, pass the GPU in (docker run --gpus all)";
pub(crate) const UPDATE: &str = "update or reinstall NVIDIA's driver";

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// The process's one CUDA driver.
pub struct Driver {
    pub(crate) api: Api,
    pub(super) path: PathBuf,
    /// The newest CUDA that it supports.
    pub(crate) version: Version,
    pub(crate) started: Result<(), Error>,
}

pub(crate) fn rejection(reason: impl Into<String>, remedy: &str) -> Rejection {
    Rejection::new("the CUDA driver", reason, remedy)
}

impl Driver {
    /// Opens the first driver that is found, unless one is open already.
    pub fn load(search: &Search) -> Result<&'static Self, Rejection> {
        static LOADING: Mutex<()> = Mutex::new(());
        let file = Platform::HOST.driver_file();
        let paths = search.files(file);
        if paths.is_empty() && DRIVER.get().is_none() {
            let stub = search.files("libcuda.so").pop();
            let stub = stub
                .map(|path| format!(", only {}, the toolkit's stub for linking", path.display()));
            return Err(rejection(
                format!("{file} was not found{}", stub.unwrap_or_default()),
                INSTALL,
            ));
        }
        let _permit = Permit::to_start()
            .map_err(|error| rejection(error.to_string(), "start a new process"))?;
        let _loading = lock(&LOADING);
        let mut problems = Vec::new();
        for path in paths.iter().take_while(|_| DRIVER.get().is_none()) {
            match Self::start(path) {
                Ok(driver) => drop(DRIVER.set(driver)),
                Err(problem) => problems.push(problem),
            }
        }
        DRIVER.get().ok_or_else(|| problems.swap_remove(0))
    }

    fn start(path: &Path) -> Result<Self, Rejection> {
        // An unusable file is closed again, or the libraries would bind to it by name.
        let library = open(path).map_err(|problem| rejection(problem, UPDATE))?;
        let api: Api = resolve(&library, path).map_err(|problem| rejection(problem, UPDATE))?;
        let mut version = 0;
        // SAFETY: both calls are allowed at any time, and the pointer is to a local.
        let started = unsafe {
            (api.cuDriverGetVersion)(&mut version);
            call!(api, cuInit(0))
        };
        guard_exit();
        if started
            .as_ref()
            .is_err_and(|error| error.code() == Some(driver::CUDA_ERROR_STUB_LIBRARY))
        {
            let reason =
                format!("{} is the toolkit's stub, not a driver (status 34)", path.display());
            return Err(rejection(reason, INSTALL));
        }
        std::mem::forget(library);
        Ok(Self { api, path: path.to_owned(), version: decode_version(version), started })
    }
}

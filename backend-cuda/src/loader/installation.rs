//! Chooses and loads the process's one installation of CUDA's libraries.

use super::names::{Part, Platform, RELEASES, Release};
use super::nvrtc::{find_builtins, open_compiler};
use super::{Driver, Search, load, open};
use crate::loader::compiler::Compiler;
use crate::sys::cublas::{Cublas, Routines};
use crate::sys::cufft::Cufft;
use crate::sys::cusolver::{self, Cusolver};
use crate::sys::cusparse::{self, Cusparse};
use crate::sys::life::Permit;
use crate::sys::{Table, WithDriver};
use anyaccel_core::{Rejection, Result, Version, error, lock};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

const HOST: Platform = Platform::HOST;

pub(super) static CHOSEN: OnceLock<Installation> = OnceLock::new();

/// One release's files in one source's folders, before any is opened.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub release: &'static Release,
    /// The folder of cuBLAS first, so that its neighbours win.
    folders: Vec<PathBuf>,
}

impl Candidate {
    /// By source, then newest release first.
    pub(super) fn all(search: &Search) -> Vec<Self> {
        let (mut candidates, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (source, release) in
            search.sources.iter().flat_map(|s| RELEASES.iter().map(move |r| (s, r)))
        {
            for folder in source {
                let mut folders = source.clone();
                folders.insert(0, folder.clone());
                let candidate = Self { release, folders };
                let real = |path: PathBuf| path.canonicalize().ok();
                if let Some(cublas) = real(folder.join(candidate.file(Part::Cublas)))
                    && seen.insert((cublas, candidate.find(Part::Nvrtc).and_then(real)))
                {
                    candidates.push(candidate);
                }
            }
        }
        candidates
    }

    pub(super) fn file(&self, part: Part) -> String {
        HOST.file(part, self.release.major)
    }

    pub(super) fn find(&self, part: Part) -> Option<PathBuf> {
        let file = self.file(part);
        // Releases share some file names, so a folder of another release's cuBLAS is passed over.
        let has_cublas =
            |folder: &Path, major| folder.join(HOST.file(Part::Cublas, major)).is_file();
        let is_ours = |folder: &&PathBuf| {
            !matches!(part, Part::Cusparse | Part::Cusolver)
                || has_cublas(folder, self.release.major)
                || !RELEASES.iter().any(|release| has_cublas(folder, release.major))
        };
        self.folders
            .iter()
            .filter(is_ours)
            .map(|folder| folder.join(&file))
            .find(|path| path.is_file())
    }

    pub(super) fn require(&self, part: Part) -> Result<PathBuf, String> {
        self.find(part).ok_or_else(|| format!("{} was not found", self.file(part)))
    }

    /// `[builtins, nvrtc, cublasLt, cublas]`, which is the order to open them in.
    fn required_files(&self) -> Result<[PathBuf; 4], String> {
        let nvrtc = self.require(Part::Nvrtc)?;
        Ok([
            find_builtins(&nvrtc, self.release.major)?,
            nvrtc,
            self.require(Part::CublasLt)?,
            self.require(Part::Cublas)?,
        ])
    }

    fn reject(&self, reason: String, remedy: String) -> Rejection {
        Rejection::new(
            format!("CUDA {} in {}", self.release.major, self.folders[0].display()),
            reason,
            remedy,
        )
    }
}

/// cuBLAS and NVRTC, which a GPU needs to qualify, and the libraries that load on first need.
pub struct Installation {
    pub(super) files: Candidate,
    pub(crate) driver: &'static Driver,
    pub(crate) cublas: Cublas,
    pub(crate) routines: Routines,
    pub(crate) compiler: Compiler,
    cufft: Lazy<Cufft>,
    cusparse: Lazy<(Cusparse, cusparse::Routines)>,
    cusolver: Lazy<(Cusolver, cusolver::Routines)>,
}

type Lazy<T> = OnceLock<Result<T, String>>;

impl Installation {
    /// Loads the first installation that suits the driver and all the GPUs' capabilities, or else
    /// as many of the leading ones as any does. Once one is loaded, it is the answer for good.
    pub fn load(
        driver: &'static Driver,
        search: &Search,
        gpus: &[Version],
        rejections: &mut Vec<Rejection>,
    ) -> Option<&'static Self> {
        /// The releases of which a file is open. Another copy would bind to it by name.
        static OPENED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
        let _permit = Permit::new().ok()?;
        let mut opened = lock(&OPENED);
        if let Some(chosen) = CHOSEN.get() {
            return Some(chosen);
        }
        let best_gpu = *gpus.first()?;
        let suitable = |release: &&Release| {
            release.major <= driver.version.major() && release.runs_on(best_gpu)
        };
        let wanted = RELEASES.iter().find(suitable);
        let remedy = || {
            wanted.map_or(
                "update NVIDIA's driver, or use a newer GPU".into(),
                Release::how_to_install,
            )
        };

        let mut candidates = Candidate::all(search);
        if candidates.is_empty() {
            let major = wanted.unwrap_or(&RELEASES[0]).major;
            let [cublas, nvrtc] = [Part::Cublas, Part::Nvrtc].map(|part| HOST.file(part, major));
            let reason =
                format!("{cublas} was not found, nor another release's; {nvrtc} is needed too");
            rejections.push(Rejection::new("the CUDA libraries", reason, remedy()));
        }
        candidates.retain(|candidate| {
            let release = candidate.release;
            let rejection = if release.major > driver.version.major() {
                let reason = format!("the driver supports CUDA only up to {}", driver.version);
                candidate.reject(reason, format!("update NVIDIA's driver, or {}", remedy()))
            } else if !gpus.iter().any(|&gpu| release.runs_on(gpu)) {
                candidate.reject(format!("it has no code for capability {best_gpu}"), remedy())
            } else {
                return true;
            };
            rejections.push(rejection);
            false
        });
        candidates.sort_by_cached_key(|c| {
            gpus.iter().map(|&gpu| !c.release.runs_on(gpu)).collect::<Vec<_>>()
        });

        for candidate in candidates {
            let major = candidate.release.major;
            let loaded = candidate.required_files().and_then(|files| {
                if opened.contains(&major) {
                    return Err(format!(
                        "it would mix with the broken CUDA {major} that is loaded"
                    ));
                }
                opened.push(major);
                Self::open(driver, &candidate, &files)
            });
            match loaded {
                Ok(installation) => return Some(CHOSEN.get_or_init(|| installation)),
                Err(reason) => {
                    rejections.push(candidate.reject(reason, candidate.release.how_to_install()))
                }
            }
        }
        None
    }

    fn open(
        driver: &'static Driver,
        candidate: &Candidate,
        [builtins, nvrtc, cublas_lt, cublas]: &[PathBuf; 4],
    ) -> Result<Self, String> {
        let compiler = open_compiler(nvrtc, builtins)?;
        std::mem::forget(open(cublas_lt)?);
        let (routines, cublas) =
            (load(cublas)?, WithDriver { table: load(cublas)?, driver: &driver.api });
        Ok(Self {
            files: candidate.clone(),
            driver,
            cublas,
            routines,
            compiler,
            cufft: OnceLock::new(),
            cusparse: OnceLock::new(),
            cusolver: OnceLock::new(),
        })
    }

    /// Whether the libraries have code for a GPU.
    pub fn check(&self, name: &str, capability: Version) -> Result<(), Rejection> {
        let release = self.files.release;
        if release.runs_on(capability) && self.compiler.target(capability).is_some() {
            return Ok(());
        }
        let reason =
            format!("the loaded CUDA {} has no code for capability {capability}", release.major);
        let remedy = match RELEASES.iter().find(|release| release.runs_on(capability)) {
            Some(release) => {
                format!("set ACCEL_CUDA_PATH to an installation of CUDA {}", release.major)
            }
            None => "use a GPU of capability 3.5 or later".into(),
        };
        Err(Rejection::new(name, reason, remedy))
    }

    pub(crate) fn cufft(&self) -> Result<&Cufft> {
        self.usable(self.cufft.get_or_init(|| self.load_part(Part::Cufft)), "FFTs cannot use cuFFT")
    }

    pub(crate) fn cusparse(&self) -> Result<&(Cusparse, cusparse::Routines)> {
        self.usable(
            self.cusparse.get_or_init(|| self.load_with_routines(Part::Cusparse)),
            "sparse matrices cannot use cuSPARSE",
        )
    }

    pub(crate) fn cusolver(&self) -> Result<&(Cusolver, cusolver::Routines)> {
        let load = || {
            // From CUDA 12 it links cuSPARSE by name. If that is missing, its own failure says so.
            let _ = self.cusparse();
            self.load_with_routines(Part::Cusolver)
        };
        self.usable(self.cusolver.get_or_init(load), "factorisations cannot run on the GPU")
    }

    fn load_part<T: Table>(&self, part: Part) -> Result<WithDriver<T>, String> {
        let path = self.files.require(part)?;
        // The library opens it by name, and must find this installation's.
        if let Some(jit_link) = self.files.find(Part::JitLink) {
            std::mem::forget(open(&jit_link)?);
        }
        Ok(WithDriver { table: load(&path)?, driver: &self.driver.api })
    }

    fn load_with_routines<T: Table, R: Table>(
        &self,
        part: Part,
    ) -> Result<(WithDriver<T>, R), String> {
        Ok((self.load_part(part)?, load(&self.files.require(part)?)?))
    }

    fn usable<'a, T>(&self, library: &'a Result<T, String>, consequence: &str) -> Result<&'a T> {
        library.as_ref().map_err(|problem| {
            error!(
                Unsupported,
                "{problem}, so {consequence}: {}",
                self.files.release.how_to_install()
            )
        })
    }
}

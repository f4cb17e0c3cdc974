//! What a launcher leaves in the environment, and the library that goes with it.

use super::abi::Api;
use anyaccel::Result;
use anyaccel_core::{bail, error};
use libloading::Library;
use std::ffi::OsStr;

const OPEN_MPI: &[&str] = &["libmpi.so.40"];
const MPICH: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];
/// What MPICH's launcher sets.
const HYDRA: &str = "MPI_LOCALNRANKS";
const LIBRARY_VARIABLE: &str = "ACCEL_MPI";

#[derive(Debug, PartialEq)]
pub(crate) struct Launcher {
    /// The variable that shows it.
    sign: &'static str,
    /// The likeliest first.
    libraries: Vec<&'static str>,
    /// It has started at least so many processes.
    ranks: usize,
}

impl Launcher {
    pub(crate) fn find() -> Option<Self> {
        Self::in_environment(&|name| std::env::var(name).ok())
    }

    fn in_environment(variable: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name).and_then(|text| text.parse::<usize>().ok());
        let found = |sign, libraries: &[&[&'static str]], ranks: Option<usize>| {
            let ranks = ranks.unwrap_or(1);
            variable(sign).map(|_| Self { sign, libraries: libraries.concat(), ranks })
        };
        // Either `mpirun` may be inside a step of Slurm's that has another size.
        let mpirun = found("OMPI_COMM_WORLD_SIZE", &[OPEN_MPI], number("OMPI_COMM_WORLD_SIZE"))
            .or_else(|| found(HYDRA, &[MPICH], number("PMI_SIZE").or(number(HYDRA))));
        // A step of one task is often an interactive shell, in which many programs are run.
        let tasks = number("SLURM_STEP_NUM_TASKS");
        if mpirun.is_some() || tasks == Some(1) {
            return mpirun;
        }
        let ranks = ["PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE"];
        let least = ranks.into_iter().filter_map(number).map(|rank| rank.saturating_add(1));
        let least = least.chain(tasks).chain(number("PMI_SIZE")).max();
        found("PMIX_RANK", &[OPEN_MPI, MPICH], least).or_else(|| {
            let mut signs = ranks.into_iter().chain(["PMI_SIZE", "SLURM_STEP_NUM_TASKS"]);
            signs.find_map(|sign| found(sign, &[MPICH, OPEN_MPI], least))
        })
    }

    pub(super) fn load(&self) -> Result<Api> {
        let chosen = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty());
        let names = match &chosen {
            Some(path) => vec![&**path],
            None => self.libraries.iter().map(OsStr::new).collect(),
        };
        let mut reasons = Vec::new();
        for name in names {
            match open(name, false) {
                Ok(api) => return Ok(api),
                Err(reason) => reasons.push(reason),
            }
        }
        if self.sign == HYDRA && self.ranks > 1 {
            end_by_signal();
        }
        bail!(
            Cluster,
            "an MPI launcher started this process ({} is set), but its library cannot be loaded: {}. Put the library's folder in LD_LIBRARY_PATH, or its path in {LIBRARY_VARIABLE}",
            self.sign,
            reasons.join("; ")
        )
    }

    /// A library that does not understand the launcher makes each process a job of its own.
    pub(crate) fn check_size(&self, library: &str, size: usize) -> Result<()> {
        if size < self.ranks {
            bail!(
                Cluster,
                "the launcher started at least {} processes ({} is set), but {library} sees {size}. Put the path of the launcher's own library in {LIBRARY_VARIABLE}, or give srun the library's --mpi option",
                self.ranks,
                self.sign
            );
        }
        Ok(())
    }
}

/// Hydra lets the other ranks wait for ever for one that exits before `MPI_Init`, unless a signal ends it.
fn end_by_signal() {
    extern "C" fn at_exit() {
        // SAFETY: the process is ending anyway.
        unsafe {
            libc::signal(libc::SIGTERM, libc::SIG_DFL);
            libc::raise(libc::SIGTERM);
        }
    }
    // SAFETY: the handler is a plain function.
    unsafe { libc::atexit(at_exit) };
}

/// The MPI that the program has linked or loaded itself.
pub(super) fn already_loaded() -> Result<Api> {
    let known = [OPEN_MPI, MPICH].concat();
    let found = std::iter::once("").chain(known).find_map(|name| open(name.as_ref(), true).ok());
    found.ok_or_else(|| error!(Cluster, "this program has loaded neither MPICH nor Open MPI"))
}

/// No name means the program and all that it has linked.
fn open(name: &OsStr, only_if_loaded: bool) -> Result<Api, String> {
    let library = open_library(name, only_if_loaded)?;
    // SAFETY: it is never unloaded once it has been accepted.
    let api = unsafe { Api::new(&library) }.map_err(|why| format!("{}: {why}", name.display()))?;
    std::mem::forget(library);
    Ok(api)
}

#[cfg(unix)]
pub(crate) fn open_library(name: &OsStr, only_if_loaded: bool) -> Result<Library, String> {
    // Open MPI's plug-ins look for its symbols in the whole process.
    let flags = libc::RTLD_NOW | if only_if_loaded { libc::RTLD_NOLOAD } else { libc::RTLD_GLOBAL };
    // SAFETY: the library is the one that the user's environment names, and has ordinary initialisers.
    let opened =
        unsafe { libloading::os::unix::Library::open((!name.is_empty()).then_some(name), flags) };
    opened.map(Library::from).map_err(|error| {
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
    })
}

#[cfg(not(unix))]
pub(crate) fn open_library(name: &OsStr, _: bool) -> Result<Library, String> {
    Err(format!("{} is not for this system", name.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &[(&str, &str)]) -> Option<(&'static str, usize)> {
        let variable = |name: &str| Some(variables.iter().find(|own| own.0 == name)?.1.to_owned());
        Launcher::in_environment(&variable).map(|launcher| (launcher.libraries[0], launcher.ranks))
    }

    #[test]
    fn a_shell_or_a_batch_script_is_no_launcher() {
        assert_eq!(found(&[]), None);
        assert_eq!(found(&[("SLURM_NTASKS", "8"), ("SLURM_PROCID", "0")]), None);
        assert_eq!(found(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMIX_RANK", "0")]), None);
    }

    #[test]
    fn each_launcher_gives_its_library_and_size() {
        let (step, shell) = (("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_STEP_NUM_TASKS", "1"));
        assert_eq!(found(&[step]), Some((MPICH[0], 8)));
        assert_eq!(found(&[step, ("PMIX_RANK", "3")]), Some((OPEN_MPI[0], 8)));
        assert_eq!(found(&[step, ("OMPI_COMM_WORLD_SIZE", "3")]), Some((OPEN_MPI[0], 3)));
        assert_eq!(
            found(&[shell, ("MPI_LOCALNRANKS", "2"), ("PMI_SIZE", "4")]),
            Some((MPICH[0], 4))
        );
        assert_eq!(found(&[("PALS_RANKID", "5")]), Some((MPICH[0], 6)));
    }
}

//! Opens NVRTC after its builtins. That stops its own search for them, which in some wheels
//! includes the working directory.

use super::names::Platform;
use super::{load, open};
use crate::loader::compiler::Compiler;
use anyaccel_core::Version;
use std::path::{Path, PathBuf};

/// No major release has come near this many minor ones.
const MAX_MINOR_RELEASES: u32 = 30;

/// The newest builtins beside NVRTC.
pub(super) fn find_builtins(nvrtc: &Path, major: u32) -> Result<PathBuf, String> {
    let file = |minor| Platform::HOST.builtins_file(Version::new(major, minor));
    let mut paths = (0..MAX_MINOR_RELEASES).rev().map(|minor| nvrtc.with_file_name(file(minor)));
    let missing =
        || format!("nvrtc-builtins for CUDA {major} was not found beside {}", nvrtc.display());
    paths.find(|path| path.is_file()).ok_or_else(missing)
}

pub(super) fn open_compiler(nvrtc: &Path, builtins: &Path) -> Result<Compiler, String> {
    std::mem::forget(open(builtins)?);
    let file_bytes = nvrtc.metadata().map_or(0, |metadata| metadata.len());
    let compiler = Compiler::new(load(nvrtc)?, file_bytes).map_err(|error| error.to_string())?;
    // Only now is it known which minor release's builtins it will ask for.
    std::mem::forget(open(&nvrtc.with_file_name(Platform::HOST.builtins_file(compiler.version)))?);
    Ok(compiler)
}

/// Each NVRTC in a list of folders, for tests that compile without a driver.
#[cfg(test)]
pub(crate) fn compilers_in(folders: &[PathBuf]) -> Vec<Compiler> {
    let search = super::Search::new(folders, true);
    let of_release = |major| {
        let paths = search.files(&Platform::HOST.file(super::names::Part::Nvrtc, major));
        paths
            .into_iter()
            .map(move |path| open_compiler(&path, &find_builtins(&path, major).unwrap()).unwrap())
    };
    super::names::RELEASES.iter().flat_map(|release| of_release(release.major)).collect()
}

//! The libraries' paths and versions, for people.

use super::installation::{CHOSEN, Candidate};
use super::names::{Part, Platform, RELEASES};
use super::{Driver, Search, decode_version, load};
use crate::sys::life::Permit;
use crate::sys::{cudart, version_text};
use anyaccel_core::Library;
use std::path::{Path, PathBuf};

/// Describes each library, loading those that nothing has needed yet.
pub fn describe_libraries(driver: Option<&Driver>, search: &Search) -> Vec<Library> {
    let mut libraries = Vec::new();
    if let Some(driver) = driver {
        libraries.push(Library::new(
            "driver",
            Some(driver.path.clone()),
            Ok(driver.version.to_string()),
        ));
    }
    let parts = [
        ("cublas", Part::Cublas),
        ("nvrtc", Part::Nvrtc),
        ("cufft", Part::Cufft),
        ("cusparse", Part::Cusparse),
        ("cusolver", Part::Cusolver),
    ];
    let cudart = if let Some(installation) = CHOSEN.get() {
        let permit = Permit::new();
        for (name, part) in parts {
            let version = permit.as_ref().map_err(Clone::clone).and_then(|_| match part {
                Part::Cublas => Ok(version_text(installation.cublas.cublasGetProperty)),
                Part::Nvrtc => Ok(installation.compiler.version.to_string()),
                Part::Cusparse => {
                    installation.cusparse().map(|(api, _)| version_text(api.cusparseGetProperty))
                }
                Part::Cusolver => {
                    installation.cusolver().map(|(api, _)| version_text(api.cusolverGetProperty))
                }
                _ => installation.cufft().map(|api| version_text(api.cufftGetProperty)),
            });
            let version = version.map_err(|error| error.to_string());
            libraries.push(Library::new(name, installation.files.find(part), version));
        }
        installation.files.find(Part::Cudart)
    } else {
        if let Some(candidate) = Candidate::all(search).first() {
            libraries.extend(parts.map(|(name, part)| {
                let problem = candidate.require(part).err().unwrap_or("found, but not used".into());
                Library::new(name, candidate.find(part), Err(problem))
            }));
        }
        any_cudart(search)
    };
    libraries.extend(
        cudart.map(|path| Library::new("cudart", Some(path.clone()), cudart_version(&path))),
    );
    libraries
}

fn any_cudart(search: &Search) -> Option<PathBuf> {
    let files = RELEASES.map(|release| Platform::HOST.file(Part::Cudart, release.major));
    let folders = search.sources.iter().flatten();
    folders
        .flat_map(|folder| files.iter().map(|file| folder.join(file)))
        .find(|path| path.is_file())
}

fn cudart_version(path: &Path) -> Result<String, String> {
    let _permit = Permit::to_start().map_err(|error| error.to_string())?;
    let api: cudart::Api = load(path)?;
    let (mut version, mut count) = (0, 0);
    // SAFETY: each call writes one integer, and neither needs a device.
    let status = unsafe {
        (api.cudaRuntimeGetVersion)(&mut version);
        (api.cudaGetDeviceCount)(&mut count)
    };
    let counted =
        if status == 0 { format!("= {count}") } else { format!("fails with status {status}") };
    Ok(format!("{}, cudaGetDeviceCount {counted}", decode_version(version)))
}

//! Where to look for NVIDIA's libraries, in order.

use super::names::Platform;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The folders that may hold the driver and CUDA installations.
#[derive(Debug)]
pub struct Search {
    /// Most preferred first. An installation's libraries all come from one source's folders.
    pub(super) sources: Vec<Vec<PathBuf>>,
}

/// What the search reads from the process and the system.
struct Host<'a> {
    platform: Platform,
    variable: &'a dyn Fn(&str) -> Option<OsString>,
    executable_folder: Option<PathBuf>,
    linker_cache: Vec<PathBuf>,
}

impl Search {
    /// Looks in `first`, then, unless `nowhere_else`, wherever CUDA is usually found.
    pub fn new(first: &[PathBuf], nowhere_else: bool) -> Self {
        let platform = Platform::HOST;
        let mut sources = vec![first.iter().flat_map(|root| below(platform, root)).collect()];
        if !nowhere_else {
            let executable = std::env::current_exe().ok();
            sources.extend(usual_sources(&Host {
                platform,
                variable: &|name| std::env::var_os(name),
                executable_folder: executable.as_deref().and_then(Path::parent).map(Path::to_owned),
                linker_cache: cached_folders(
                    &std::fs::read("/etc/ld.so.cache").unwrap_or_default(),
                ),
            }));
        }
        Self { sources }
    }

    /// Every file of this name, most preferred first, each once however many links lead to it.
    pub(super) fn files(&self, name: &str) -> Vec<PathBuf> {
        let mut seen = std::collections::HashSet::new();
        let paths = self.sources.iter().flatten().map(|folder| folder.join(name));
        paths.filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real))).collect()
    }
}

fn usual_sources(host: &Host<'_>) -> Vec<Vec<PathBuf>> {
    let platform = host.platform;
    let listed = |name| {
        std::env::split_paths(&(host.variable)(name).unwrap_or_default()).collect::<Vec<_>>()
    };
    let expand =
        |pattern: &&str| match pattern.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            Some((name, rest)) => {
                (host.variable)(name).map_or(Vec::new(), |root| matches(root.as_ref(), rest))
            }
            None => matches(Path::new("/"), pattern),
        };

    let mut system = listed(platform.path_variable());
    system.extend(host.linker_cache.iter().cloned());
    system.extend(platform.system_folders().iter().flat_map(expand));
    let mut sources = vec![host.executable_folder.iter().cloned().collect(), system];

    let mut roots = [listed("CUDA_HOME"), listed("CUDA_PATH")].concat();
    roots.extend(platform.usual_toolkits().iter().flat_map(expand));
    for environment in [listed("CONDA_PREFIX"), listed("VIRTUAL_ENV")].concat() {
        let wheels = matches(&environment, platform.site_packages());
        roots.push(environment);
        roots.extend(wheels);
    }
    sources.extend(roots.iter().map(|root| below(platform, root)));
    // An empty or relative entry stands for the working directory, which anyone may have filled.
    sources.iter_mut().for_each(|folders| folders.retain(|folder| folder.is_absolute()));
    sources
}

fn below(platform: Platform, root: &Path) -> Vec<PathBuf> {
    platform.library_subfolders().iter().flat_map(|pattern| matches(root, pattern)).collect()
}

/// The folders that fit a pattern, the highest version first.
fn matches(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    for component in pattern.split('/').filter(|component| !component.is_empty()) {
        found = match component.strip_suffix('*') {
            Some(prefix) => found.iter().flat_map(|folder| children(folder, prefix)).collect(),
            None => found.iter().map(|folder| folder.join(component)).collect(),
        };
    }
    found.retain(|folder| folder.is_dir());
    found
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| name.starts_with(prefix));
    names.sort_by_cached_key(|name| {
        let numbers =
            name.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse::<u32>().ok());
        (std::cmp::Reverse(numbers.collect::<Vec<_>>()), name.clone())
    });
    names.iter().map(|name| folder.join(name)).collect()
}

/// The folders of NVIDIA's libraries in `ld.so.cache`, whose every format stores whole paths as
/// C strings.
fn cached_folders(cache: &[u8]) -> Vec<PathBuf> {
    let strings =
        cache.split(|&byte| byte == 0).filter_map(|bytes| std::str::from_utf8(bytes).ok());
    let mut folders = Vec::new();
    for (folder, file) in strings.filter_map(|path| path.rsplit_once('/')) {
        let folder = PathBuf::from(folder);
        if (file.starts_with("libcu") || file.starts_with("libnv")) && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The searched folders that lie in a scratch tree, given variables relative to it.
    fn searched(platform: Platform, folders: &[&str], variables: &[(&str, &str)]) -> Vec<String> {
        let tree = tempfile::tempdir().unwrap();
        let root = tree.path();
        folders.iter().for_each(|folder| std::fs::create_dir_all(root.join(folder)).unwrap());
        let variable =
            |name: &str| variables.iter().find(|v| v.0 == name).map(|v| root.join(v.1).into());
        let host = Host {
            platform,
            variable: &variable,
            executable_folder: Some(root.join("app")),
            linker_cache: vec![],
        };
        let found = usual_sources(&host).concat();
        let inside = found.iter().filter_map(|folder| folder.strip_prefix(root).ok());
        inside.map(|folder| folder.to_str().unwrap().replace('\\', "/")).collect()
    }

    #[test]
    fn linux_folders_come_in_the_documented_order() {
        let wheel = "venv/lib/python3.12/site-packages/nvidia/cu13/lib";
        let variables = [
            ("VIRTUAL_ENV", "venv"),
            ("CONDA_PREFIX", "conda"),
            ("CUDA_HOME", "kit"),
            ("LD_LIBRARY_PATH", "listed"),
        ];
        let mut found = searched(Platform::Linux, &["kit/lib64", "conda/lib", wheel], &variables);
        found.retain(|folder| !folder.starts_with("venv") || folder == wheel);
        assert_eq!(found, ["app", "listed", "kit", "kit/lib64", "conda", "conda/lib", wheel]);
    }

    #[test]
    fn windows_toolkits_come_newest_first_then_wheels() {
        let kit = |version| format!("programs/NVIDIA GPU Computing Toolkit/CUDA/{version}");
        let (old, new, newest) = (kit("v12.9/bin"), kit("v12.10/bin"), kit("v13.0/bin/x64"));
        let wheel = "venv/Lib/site-packages/nvidia/cu13/bin/x86_64";
        let folders = ["windows/System32", &newest, &new, &old, wheel];
        let variables =
            [("SystemRoot", "windows"), ("ProgramFiles", "programs"), ("VIRTUAL_ENV", "venv")];
        let mut found = searched(Platform::Windows, &folders, &variables);
        found.retain(|folder| folders.contains(&folder.as_str()));
        assert_eq!(found, folders);
    }

    #[test]
    fn relative_entries_are_never_searched() {
        let variable = |_: &str| Some(std::env::join_paths(["", ".", "src"]).unwrap());
        let host = Host {
            platform: Platform::HOST,
            variable: &variable,
            executable_folder: None,
            linker_cache: vec![],
        };
        assert!(usual_sources(&host).concat().iter().all(|folder| folder.is_absolute()));
    }

    #[test]
    fn the_linker_cache_gives_nvidias_folders() {
        let cache = b"header\0\xff\x01\0libz.so.1\0/lib/libz.so.1\0/opt/gpu/libcuda.so.1\0/opt/gpu/libnvrtc.so.12\0";
        assert_eq!(cached_folders(cache), [PathBuf::from("/opt/gpu")]);
    }
}

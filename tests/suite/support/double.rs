//! Lays out pretend CUDA installations, made of copies of the driver double.

use super::child::Child;
#[cfg(unix)]
use super::child::given;
use anyaccel::{Runtime, RuntimeBuilder};
use std::env::consts::DLL_SUFFIX;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use tempfile::TempDir;

pub const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// Built here, unless a machine without Rust was given it beside the test binary.
fn image() -> &'static [u8] {
    static IMAGE: OnceLock<Vec<u8>> = OnceLock::new();
    IMAGE.get_or_init(|| {
        std::fs::read(
            std::env::current_exe().unwrap().with_file_name(format!("cuda-double{DLL_SUFFIX}")),
        )
        .unwrap_or_else(|_| {
            let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let (source, library) = (
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/double/cuda.rs"),
                folder.path().join(format!("double{DLL_SUFFIX}")),
            );
            let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
            rustc
                .args([
                    "--edition=2024",
                    "--crate-type=cdylib",
                    "-Cstrip=symbols",
                    "-O",
                    "-Dwarnings",
                    source,
                    "-o",
                ])
                .arg(&library);
            assert!(rustc.status().unwrap().success());
            std::fs::read(library).unwrap()
        })
    })
}

pub struct Machine(TempDir);

impl Machine {
    /// One recent GPU and its driver, in the folder `driver`. The child searches nowhere else
    /// than the `folders`, in their order.
    pub fn new(child: &mut Child, folders: &[&str]) -> Self {
        // The system's temporary folder may forbid running code.
        let beside_tests = std::env::current_exe().unwrap().parent().unwrap().to_owned();
        let machine = Self(tempfile::tempdir_in(beside_tests).unwrap());
        machine.add("driver", DRIVER);
        let folders =
            std::env::join_paths(folders.iter().map(|folder| machine.path(folder))).unwrap();
        child
            .env("ACCEL_CUDA_PATH", folders)
            .env("DOUBLE_DRIVER", machine.path("driver").join(DRIVER));
        child
            .env("DOUBLE_VERSION", "13000")
            .env("DOUBLE_GPUS", "9.0/100/4096/1")
            .env("DOUBLE_ROOT", machine.path(""))
            .env("ACCEL_CACHE_DIR", machine.path("cache"));
        child.0.env_remove("DOUBLE_CXX").env_remove("DOUBLE_NVRTC");
        machine
    }

    /// A driver, and CUDA 13 in the folder `cuda`.
    pub fn working(child: &mut Child) -> Self {
        let machine = Self::new(child, &["driver", "cuda"]);
        machine.install("cuda", 13);
        machine
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn add(&self, folder: &str, file: &str) {
        std::fs::create_dir_all(self.path(folder)).unwrap();
        std::fs::write(self.path(folder).join(file), image()).unwrap();
    }

    #[cfg(windows)]
    pub fn install(&self, folder: &str, major: u32) {
        let (cudart, nvrtc) = if major == 11 { (110, 112) } else { (major, 10 * major) };
        let files = [
            format!("cudart64_{cudart}.dll"),
            format!("cublas64_{major}.dll"),
            format!("cublasLt64_{major}.dll"),
            format!("cufft64_{}.dll", major - 1),
            format!("nvrtc64_{nvrtc}_0.dll"),
            format!("nvrtc-builtins64_{major}8.dll"),
        ];
        files.iter().for_each(|file| self.add(folder, file));
    }

    #[cfg(unix)]
    pub fn install(&self, folder: &str, major: u32) {
        let (cudart, nvrtc) = if major == 11 {
            ("11.0".into(), "11.2".into())
        } else {
            (major.to_string(), major.to_string())
        };
        let files = [
            format!("libcudart.so.{cudart}"),
            format!("libcublas.so.{major}"),
            format!("libcublasLt.so.{major}"),
            format!("libcufft.so.{}", major - 1),
            format!("libnvrtc.so.{nvrtc}"),
            format!("libnvrtc-builtins.so.{major}.8"),
        ];
        files.iter().for_each(|file| self.add(folder, file));
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.path(file)).unwrap();
    }

    /// Misspells a symbol's name, so that the loader no longer finds it.
    pub fn remove_symbol(&self, file: &str, symbol: &str) {
        let (mut bytes, name) = (std::fs::read(self.path(file)).unwrap(), format!("\0{symbol}\0"));
        let position =
            bytes.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
        // Windows searches the names by bisection, so the last letter changes and the order stays.
        bytes[position + symbol.len()] += 1;
        std::fs::write(self.path(file), bytes).unwrap();
    }
}

/// In the child: settings that cannot reach a real installation.
pub fn confined() -> RuntimeBuilder {
    Runtime::builder().only_cuda_path()
}

/// In the child: the pretend machine's files that are loaded, relative to its root.
#[cfg(unix)]
pub fn loaded_files() -> Vec<String> {
    let (maps, root) = (std::fs::read_to_string("/proc/self/maps").unwrap(), given("DOUBLE_ROOT"));
    let root = format!("{}/", PathBuf::from(root).canonicalize().unwrap().display());
    let mut files: Vec<String> =
        maps.lines().filter_map(|line| Some(line.split_once(&root)?.1.to_owned())).collect();
    files.sort();
    files.dedup();
    files
}

/// In the child: calls one of the double's functions that take nothing and return a number.
#[cfg(unix)]
pub fn ask(function: &std::ffi::CStr) -> i64 {
    tell(function, [0; 2])
}

/// The same for one that takes up to two numbers.
#[cfg(unix)]
pub fn tell(function: &std::ffi::CStr, [first, second]: [i64; 2]) -> i64 {
    let path = std::ffi::CString::new(given("DOUBLE_DRIVER")).unwrap();
    // SAFETY: the file is our own double, and C's calling convention lets a function ignore arguments.
    unsafe {
        let symbol = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), function.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn(i64, i64) -> i64>>(symbol)
            .unwrap()(first, second)
    }
}

//! A runtime's settings, and how they are read from the environment.

mod criteria;
pub(crate) mod settings;

pub(crate) use criteria::{Criteria, peak_flops};
pub(crate) use settings::Request;

use crate::{DeviceInfo, Precision, Rejection};
use anyaccel_core::Backend;
use std::path::PathBuf;
use std::sync::Arc;

/// A runtime's settings, checked and combined.
#[cfg_attr(not(all(feature = "cuda", any(target_os = "linux", windows))), allow(dead_code))]
pub(crate) struct Config {
    pub request: Request,
    pub fallback: bool,
    /// Whether an operation that a device lacks goes through the CPU.
    pub operations_fall_back: bool,
    pub minimal_cuda: bool,
    pub untimed_products: bool,
    #[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
    pub minimal_wgpu: bool,
    pub backends: Vec<Arc<dyn Backend>>,
    pub kinds: Vec<(String, Discover)>,
    pub cuda_path: Vec<PathBuf>,
    pub only_cuda_path: bool,
    pub memory_limit: Option<u64>,
    pub cache_folder: Option<PathBuf>,
    pub threads: usize,
    pub precision: Precision,
    pub fusion: Fusion,
    pub diagnostics: Diagnostics,
    pub criteria: Criteria,
    pub copy_strategy: Option<ChooseStrategy>,
}

/// How tensors travel from one device to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyStrategy {
    /// Straight from one device's memory to the other's, without making the host wait.
    Peer,
    /// Through host memory. The call waits until the source has been read.
    Staged,
}

/// Finds the devices of a kind that the program has registered.
pub(crate) type Discover = Arc<dyn Fn() -> Vec<Result<Arc<dyn Backend>, Rejection>> + Send + Sync>;

pub(crate) type ChooseStrategy =
    Arc<dyn Fn(&DeviceInfo, &DeviceInfo) -> Option<CopyStrategy> + Send + Sync>;

/// What is checked after each operation, as `ACCEL_VERIFY` says. Either check waits for every
/// operation, so it is for finding faults, not for production.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verify {
    /// Nothing.
    #[default]
    Off,
    /// That a device's result agrees with the CPU's, within the documented bound.
    Results,
    /// That an operation whose inputs have no NaN makes none, on the CPU too.
    Nan,
}

/// Whether chains of operations run as one kernel, as `ACCEL_FUSE` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fusion {
    /// Each operation is queued when it is called.
    Off,
    /// They do. While a GPU's kernel is being compiled, its steps run one by one.
    #[default]
    On,
    /// They do, and wait for the compiler. The first run then takes the same path as later ones.
    Blocking,
}

/// Whether operations are logged and verified.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Diagnostics {
    pub logs: bool,
    pub verify: Verify,
}

impl Diagnostics {
    #[inline]
    pub(crate) fn is_on(self) -> bool {
        self.logs || self.verify != Verify::Off
    }
}

/// The default number of threads.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

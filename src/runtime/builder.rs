//! Settings in code, and how they combine with the environment.

use super::Runtime;
use crate::config::settings::{self, Request, Setting};
use crate::config::{ChooseStrategy, Config, Criteria, Diagnostics, Discover, Fusion, cores};
use crate::sim::Simulation;
use crate::{CopyStrategy, DeviceInfo, Precision, Rejection, Result, Verify, Version};
use anyaccel_core::Backend;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Makes a [`Runtime`]. What is set here beats the environment, except that `ACCEL=cpu` always wins.
///
/// ```
/// let runtime = anyaccel::Runtime::builder()
///     .min_compute_capability(7, 0)
///     .min_free_memory(2 << 30)
///     .rank_by(|gpu| gpu.free_memory().unwrap_or(0) as f64)
///     .build()?;
/// println!("{}", runtime.report());
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RuntimeBuilder {
    devices: Option<Choice>,
    kinds: Vec<(String, Discover)>,
    fallback: Option<bool>,
    cuda_path: Option<Vec<PathBuf>>,
    only_cuda_path: bool,
    minimal_cuda: Option<bool>,
    untimed_products: bool,
    minimal_wgpu: Option<bool>,
    memory_limit: Option<u64>,
    cache_folder: Option<Option<PathBuf>>,
    threads: Option<usize>,
    cores: Option<usize>,
    precision: Option<Precision>,
    fusion: Option<Fusion>,
    verify: Option<Verify>,
    log: Option<bool>,
    criteria: Criteria,
    copy_strategy: Option<ChooseStrategy>,
    ignore_environment: bool,
}

#[derive(Clone)]
enum Choice {
    Text(String),
    Simulated(Simulation),
    Backends(Vec<Arc<dyn Backend>>),
}

impl RuntimeBuilder {
    /// Chooses the devices, as `ACCEL` does.
    ///
    /// | Value | Meaning |
    /// |---|---|
    /// | `auto` | The GPUs that qualify, else the CPU. Host functions go where they finish first. |
    /// | `cpu` | The CPU. No CUDA or graphics library is opened. |
    /// | `cuda`, `cuda:0,2` | These GPUs, for every operation. A missing one is an error. |
    /// | `wgpu`, `wgpu:0,2` | As `cuda`, through Vulkan, Metal or DirectX 12. It needs the cargo feature `wgpu`. |
    /// | `logical:N` | As `cuda`, on N contexts of the best GPU. |
    /// | `sim:N` | As `cuda`, on N [simulated](crate::sim) GPUs. |
    /// | `NAME`, `NAME:0,2` | As `cuda`, on the devices of a [`register`](Self::register)ed kind. |
    pub fn select(self, devices: impl Into<String>) -> Self {
        Self { devices: Some(Choice::Text(devices.into())), ..self }
    }

    /// Uses simulated GPUs with chosen memory, links, delays and faults, in place of a
    /// [`select`](Self::select)ion.
    pub fn simulate(self, simulation: Simulation) -> Self {
        Self { devices: Some(Choice::Simulated(simulation)), ..self }
    }

    /// Chooses how tensors travel from one GPU (the first argument) to another. It is asked once
    /// for each pair, and `None` leaves the choice to the runtime. A [`CopyStrategy::Peer`] that is
    /// missing or fails its probe makes the copy an error.
    pub fn copy_strategy(
        self,
        choose: impl Fn(&DeviceInfo, &DeviceInfo) -> Option<CopyStrategy> + Send + Sync + 'static,
    ) -> Self {
        Self { copy_strategy: Some(Arc::new(choose)), ..self }
    }

    /// Adds a kind of device, which is then found, chosen and reported as NVIDIA's GPUs are. `ACCEL=NAME` selects it,
    /// and `auto` ranks it among the GPUs. [`backend`](crate::backend) has the guide.
    ///
    /// `discover` gives each device, or why it cannot be used. It is called at most once, when the runtime first needs
    /// a device, and never if the selection rules the kind out.
    pub fn register(
        mut self,
        name: impl Into<String>,
        discover: impl Fn() -> Vec<Result<Arc<dyn Backend>, Rejection>> + Send + Sync + 'static,
    ) -> Self {
        self.kinds.push((name.into(), Arc::new(discover)));
        self
    }

    /// Uses these devices for every operation, in place of a [`select`](Self::select)ion.
    pub fn backends(self, backends: impl IntoIterator<Item = Arc<dyn Backend>>) -> Self {
        Self { devices: Some(Choice::Backends(backends.into_iter().collect())), ..self }
    }

    /// Whether work goes to the CPU when a device is missing, fails, or lacks an operation. By
    /// default it does under `auto`, under `wgpu` only for an operation that the device lacks, and not otherwise.
    pub fn fallback(self, allowed: bool) -> Self {
        Self { fallback: Some(allowed), ..self }
    }

    /// Absolute folders to search first for NVIDIA's libraries, as `ACCEL_CUDA_PATH` lists. A
    /// process loads one driver and one installation, so the first runtime to load them decides.
    pub fn cuda_path(self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { cuda_path: Some(folders.into_iter().map(Into::into).collect()), ..self }
    }

    /// Searches the [`cuda_path`](Self::cuda_path) and nowhere else, for the driver too.
    pub fn only_cuda_path(self) -> Self {
        Self { only_cuda_path: true, ..self }
    }

    /// Gives a newer CUDA GPU the kernels of capability 8.0, as `ACCEL_CUDA_MINIMAL` says. It tests those.
    pub fn minimal_cuda(self, is_minimal: bool) -> Self {
        Self { minimal_cuda: Some(is_minimal), ..self }
    }

    /// Splits the products that an H100 would, so that a test knows its path.
    #[doc(hidden)]
    pub fn untimed_products(self) -> Self {
        Self { untimed_products: true, ..self }
    }

    /// Uses none of a `wgpu` device's optional features, as `ACCEL_WGPU_MINIMAL` says. It shows how a program does on
    /// the plainest GPUs.
    pub fn minimal_wgpu(self, is_minimal: bool) -> Self {
        Self { minimal_wgpu: Some(is_minimal), ..self }
    }

    /// Bounds the tensors, caches and workspaces on each GPU, as `ACCEL_MEMORY_LIMIT` does. Contexts
    /// and library code are not counted, and the CPU has no limit.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Where compiled GPU kernels are kept between runs, as `ACCEL_CACHE_DIR` says. The default is
    /// `anyaccel` in the user's cache folder. One that cannot be written only turns the cache off.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_folder: Some(Some(folder.into())), ..self }
    }

    /// Keeps compiled GPU kernels in memory alone.
    pub fn no_disk_cache(self) -> Self {
        Self { cache_folder: Some(None), ..self }
    }

    /// How many threads one call may use, its own included, as `ACCEL_THREADS` says. The default
    /// is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The default number of threads, for a process that shares its cores with others.
    #[doc(hidden)]
    pub fn share_of_cores(self, cores: usize) -> Self {
        Self { cores: Some(cores.max(1)), ..self }
    }

    /// Which arithmetic products may use, as `ACCEL_PRECISION` says.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Whether chains of operations run as one kernel, as `ACCEL_FUSE` says.
    pub fn fusion(self, fusion: Fusion) -> Self {
        Self { fusion: Some(fusion), ..self }
    }

    /// What is checked after each operation, as `ACCEL_VERIFY` says.
    pub fn verify(self, verify: Verify) -> Self {
        Self { verify: Some(verify), ..self }
    }

    /// Whether each operation's device, size and reason go to standard error, as `ACCEL_LOG` says.
    pub fn log(self, logs: bool) -> Self {
        Self { log: Some(logs), ..self }
    }

    /// Rejects GPUs of a lower compute capability.
    pub fn min_compute_capability(mut self, major: u32, minor: u32) -> Self {
        self.criteria.capability = Some(Version::new(major, minor));
        self
    }

    /// Rejects GPUs with less memory free at discovery.
    pub fn min_free_memory(mut self, bytes: u64) -> Self {
        self.criteria.free_memory = Some(bytes);
        self
    }

    /// Rejects GPUs that do not share an address space with the host.
    pub fn require_unified_addressing(mut self) -> Self {
        self.criteria.unified_addressing = true;
        self
    }

    /// Rejects GPUs that fail a test of your own. The report quotes the `description`.
    pub fn require(
        mut self,
        description: impl Into<String>,
        test: impl Fn(&DeviceInfo) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.criteria.tests.push((description.into(), Arc::new(test)));
        self
    }

    /// Puts the GPUs with the highest score first, in place of those with the most arithmetic.
    pub fn rank_by(mut self, score: impl Fn(&DeviceInfo) -> f64 + Send + Sync + 'static) -> Self {
        self.criteria.score = Some(Arc::new(score));
        self
    }

    /// Reads no `ACCEL` variable, not even `ACCEL=cpu`.
    pub fn ignore_environment(self) -> Self {
        Self { ignore_environment: true, ..self }
    }

    /// Checks the settings. It opens no library and starts no thread, so a missing GPU shows only
    /// in [`Runtime::device`] or the first operation.
    ///
    /// # Errors
    ///
    /// [`InvalidSetting`](crate::ErrorKind::InvalidSetting), with the values that are allowed.
    pub fn build(self) -> Result<Runtime> {
        let kinds: Vec<_> = self.kinds.iter().map(|(name, _)| name.as_str()).collect();
        settings::check_kinds(&kinds)?;
        let (chosen, backends) = match &self.devices {
            Some(Choice::Text(text)) => {
                (settings::parse_devices("the selection", text, &kinds)?, Vec::new())
            }
            Some(Choice::Backends(backends)) => (Some(Request::Custom), backends.clone()),
            Some(Choice::Simulated(simulation)) => {
                (Some(Request::Simulated(simulation.checked()?)), Vec::new())
            }
            None => (None, Vec::new()),
        };
        // Read even when the program has chosen, since a mistyped value may have meant `cpu`.
        let text = if self.ignore_environment { String::new() } else { settings::DEVICES.text() };
        let request = match settings::parse_devices(settings::DEVICES.variable, &text, &kinds)? {
            Some(Request::Cpu) => Request::Cpu,
            variable => chosen.or(variable).unwrap_or(Request::Auto),
        };
        let threads = self.or_environment(
            checked(self.threads, "threads", &settings::THREADS)?,
            &settings::THREADS,
        )?;
        let memory_limit = checked(self.memory_limit, "memory_limit", &settings::MEMORY_LIMIT)?;
        let (source, cuda_path) = match self.cuda_path.clone() {
            None if !self.ignore_environment => (settings::CUDA_PATH, settings::read_cuda_path()),
            folders => ("cuda_path", folders.unwrap_or_default()),
        };
        settings::check_cuda_path(source, &cuda_path)?;
        let cache_folder = self.cache_folder.clone().unwrap_or_else(|| {
            settings::read_cache_folder()
                .filter(|_| !self.ignore_environment)
                .or_else(settings::default_cache_folder)
        });
        Ok(Runtime::new(Config {
            // The program may change its working directory later.
            cache_folder: cache_folder.and_then(|folder| std::path::absolute(folder).ok()),
            fallback: self.fallback.unwrap_or(request == Request::Auto),
            operations_fall_back: self
                .fallback
                .unwrap_or(matches!(request, Request::Auto | Request::Wgpu(_))),
            untimed_products: self.untimed_products,
            minimal_cuda: self
                .or_environment(self.minimal_cuda, &settings::MINIMAL_CUDA)?
                .unwrap_or(false),
            minimal_wgpu: self
                .or_environment(self.minimal_wgpu, &settings::MINIMAL_WGPU)?
                .unwrap_or_default(),
            request,
            backends,
            cuda_path,
            only_cuda_path: self.only_cuda_path,
            memory_limit: self.or_environment(memory_limit, &settings::MEMORY_LIMIT)?,
            threads: threads.or(self.cores).unwrap_or_else(cores),
            precision: self
                .or_environment(self.precision, &settings::PRECISION)?
                .unwrap_or_default(),
            fusion: self.or_environment(self.fusion, &settings::FUSION)?.unwrap_or_default(),
            diagnostics: Diagnostics {
                logs: self.or_environment(self.log, &settings::LOG)?.unwrap_or_default(),
                verify: self.or_environment(self.verify, &settings::VERIFY)?.unwrap_or_default(),
            },
            kinds: self.kinds,
            criteria: self.criteria,
            copy_strategy: self.copy_strategy,
        }))
    }

    fn or_environment<T>(&self, given: Option<T>, setting: &Setting<T>) -> Result<Option<T>> {
        if given.is_some() || self.ignore_environment { Ok(given) } else { setting.read() }
    }
}

/// Holds a number from the builder to the same range as its variable.
fn checked<T: ToString>(given: Option<T>, method: &str, setting: &Setting<T>) -> Result<Option<T>> {
    given.map(|value| setting.parse(method, &value.to_string()).map(|_| value)).transpose()
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").finish_non_exhaustive()
    }
}

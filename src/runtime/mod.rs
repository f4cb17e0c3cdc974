//! A set of devices and the settings that they work under.

mod builder;
mod discovery;
pub(crate) mod host;
mod report;
pub mod sim;
pub mod testing;
mod warm_up;

pub use builder::RuntimeBuilder;
pub use report::{Report, Stats};

use crate::config::{Config, Diagnostics, Fusion, cores};
use crate::{Device, Precision, Result};
use anyaccel_core::error;
use anyaccel_core::process::{PerProcess, generation};
use discovery::Selection;
use host::Placer;
use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

static GLOBAL: OnceLock<Runtime> = OnceLock::new();
const NEVER: u32 = u32::MAX;

/// Finds devices and places work on them. Clones share everything.
///
/// The free functions and [`Device::auto`] use the [`global`](Self::global) one.
///
/// ```
/// use anyaccel::{Runtime, ndarray::array};
///
/// let runtime = Runtime::builder().select("cpu").threads(1).build()?;
/// let dot = runtime.matmul(&array![1.0, 2.0, 3.0], &array![4.0, 5.0, 6.0])?;
/// assert_eq!(dot[()], 32.0);
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    config: Config,
    cpu: Device,
    selection: PerProcess<Selection>,
    placer: PerProcess<Placer>,
    /// The process in which discovery first began.
    started_in: AtomicU32,
}

impl Runtime {
    /// Starts from the environment's settings.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    fn new(config: Config) -> Self {
        let cpu =
            Device::new_cpu(config.threads, config.precision, config.fusion, config.diagnostics);
        Self(Arc::new(Shared {
            config,
            cpu,
            selection: PerProcess::new(),
            placer: PerProcess::new(),
            started_in: NEVER.into(),
        }))
    }

    /// The default runtime: the one that was [installed](Self::install), or else one made from the
    /// environment now.
    ///
    /// # Errors
    ///
    /// [`InvalidSetting`](crate::ErrorKind::InvalidSetting) for a mistyped variable.
    #[inline]
    pub fn global() -> Result<&'static Self> {
        match GLOBAL.get() {
            Some(runtime) => Ok(runtime),
            None => Self::builder().build().map(|runtime| GLOBAL.get_or_init(|| runtime)),
        }
    }

    /// Makes this the [`global`](Self::global) runtime.
    ///
    /// # Errors
    ///
    /// [`InvalidSetting`](crate::ErrorKind::InvalidSetting) if there is one already.
    pub fn install(&self) -> Result<()> {
        let too_late = |_| {
            error!(
                InvalidSetting,
                "a default runtime exists already: install yours before any other call"
            )
        };
        GLOBAL.set(self.clone()).map_err(too_late)
    }

    /// The selected devices, best first: the GPUs, or else the CPU. This starts CUDA.
    ///
    /// It is empty if the selection cannot be met, and [`device`](Self::device) then says why.
    pub fn devices(&self) -> &[Device] {
        self.selection().devices.as_deref().unwrap_or_default()
    }

    /// The best device that has not been lost. This starts CUDA.
    ///
    /// # Errors
    ///
    /// Where there is no fallback, [`NoDevice`](crate::ErrorKind::NoDevice) with each reason and
    /// remedy, or [`DeviceLost`](crate::ErrorKind::DeviceLost).
    pub fn device(&self) -> Result<Device> {
        Ok(self.usable_devices()?.first().map_or(self.cpu(), |device| device).clone())
    }

    /// The CPU as a device, whatever is selected.
    #[inline]
    pub fn cpu(&self) -> &Device {
        &self.0.cpu
    }

    /// Runs a whole computation on the best device. If that device fails and fallback is allowed,
    /// runs it again on the next, and last on the CPU.
    ///
    /// ```
    /// let total = anyaccel::Runtime::global()?.with_fallback(|device| device.ones::<f32>([8])?.sum()?.item())?;
    /// assert_eq!(total, 8.0);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The computation's last error. Only [device failures](crate::Error::is_device_failure) are retried.
    pub fn with_fallback<R>(&self, mut computation: impl FnMut(&Device) -> Result<R>) -> Result<R> {
        for device in self.usable_devices()? {
            match device.health().and_then(|()| computation(device)) {
                Err(error) if error.is_device_failure() && self.config().fallback => {
                    device.note_fallback(&error)
                }
                outcome => return outcome,
            }
        }
        computation(self.cpu())
    }

    /// Starts CUDA and [warms up](Device::warm_up) each device, so that host functions under `auto`
    /// can use the GPUs from the first call.
    pub fn warm_up(&self) -> Result<()> {
        self.usable_devices()?.into_iter().chain([self.cpu()]).try_for_each(Device::warm_up)
    }

    /// What was found, chosen and rejected, and why. This starts CUDA and loads every library.
    pub fn report(&self) -> Report {
        Report::new(self.config(), self.selection(), self.cpu())
    }

    /// What each device has done so far. This starts nothing.
    pub fn stats(&self) -> Stats {
        let selected =
            self.0.selection.get().and_then(|selection| selection.devices.as_deref().ok());
        let accelerators = selected.unwrap_or_default().iter().filter(|device| !device.is_cpu());
        Stats::new(accelerators.chain([self.cpu()]).map(Device::stats).collect())
    }

    #[inline]
    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn placer(&self) -> &Placer {
        self.0.placer.get_or_init(Placer::default)
    }

    pub(crate) fn has_started(&self) -> bool {
        self.0.selection.get().is_some()
    }

    fn selection(&self) -> &Selection {
        let select = || {
            let first = self.0.started_in.compare_exchange(
                NEVER,
                generation(),
                Ordering::SeqCst,
                Ordering::SeqCst,
            );
            discovery::select(
                self.config(),
                self.cpu(),
                first.is_err_and(|started| started != generation()),
            )
        };
        // The program's own criteria may wait for threads that come here too, so they run under no lock.
        let is_racing = !self.has_started() && self.config().criteria.has_closures();
        let selected = is_racing.then(select);
        self.0.selection.get_or_init(|| selected.unwrap_or_else(select))
    }

    /// The selected devices other than the CPU that are not lost. With none, the CPU may be used.
    pub(crate) fn usable_devices(&self) -> Result<Vec<&Device>> {
        let selected = self.selection().devices.as_ref().map_err(Clone::clone)?;
        let (mut usable, mut lost) = (Vec::new(), None);
        for device in selected.iter().filter(|device| !device.is_cpu()) {
            match device.health() {
                Ok(()) => usable.push(device),
                Err(error) => lost = lost.or(Some((device, error))),
            }
        }
        match lost.filter(|_| usable.is_empty()) {
            Some((_, error)) if !self.config().fallback => return Err(error),
            Some((device, error)) => device.note_fallback(&error),
            None => {}
        }
        Ok(usable)
    }
}

impl Device {
    /// The best device that the [default runtime](Runtime::global) allows. This starts CUDA.
    ///
    /// # Errors
    ///
    /// Those of [`Runtime::global`] and [`Runtime::device`].
    pub fn auto() -> Result<Self> {
        Runtime::global()?.device()
    }

    /// The CPU, with the default runtime's settings, or the built-in ones if those are mistyped.
    pub fn cpu() -> Self {
        match Runtime::global() {
            Ok(runtime) => runtime.cpu().clone(),
            Err(error) => {
                tracing::warn!("the CPU uses its default settings: {error}");
                Self::new_cpu(
                    cores(),
                    Precision::Default,
                    Fusion::default(),
                    Diagnostics::default(),
                )
            }
        }
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Runtime({})", self.config().request)
    }
}

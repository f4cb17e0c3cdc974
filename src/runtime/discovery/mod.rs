//! Enumerate, qualify, rank, fall back.

#[cfg_attr(not(all(feature = "cuda", any(target_os = "linux", windows))), path = "no_cuda.rs")]
mod cuda;
#[cfg_attr(not(feature = "wgpu"), path = "no_wgpu.rs")]
mod wgpu;

use crate::config::{Config, Request};
use crate::{Device, DeviceInfo, Library, Rejection, Result};
use anyaccel_core::{Backend, error};
use anyaccel_cpu::CpuBackend;
use std::sync::Arc;

type DescribeLibraries = Box<dyn Fn() -> Vec<Library> + Send + Sync>;

/// The outcome of discovery.
pub(crate) struct Selection {
    /// Best first, and never empty.
    pub devices: Result<Vec<Device>>,
    pub reason: String,
    pub found: Vec<DeviceInfo>,
    pub rejections: Vec<Rejection>,
    /// Deferred, because it loads libraries that nothing may need.
    pub libraries: Option<DescribeLibraries>,
}

/// What one kind of device has to offer.
#[derive(Default)]
struct Survey {
    /// Best first.
    qualified: Vec<Arc<dyn Backend>>,
    found: Vec<DeviceInfo>,
    rejections: Vec<Rejection>,
    libraries: Option<DescribeLibraries>,
}

/// `inherited` says that a parent process began discovery for this runtime.
pub(crate) fn select(config: &Config, cpu: &Device, inherited: bool) -> Selection {
    let only_cpu = |reason: &str| Selection {
        devices: Ok(vec![cpu.clone()]),
        reason: reason.into(),
        found: Vec::new(),
        rejections: Vec::new(),
        libraries: None,
    };
    if config.request == Request::Cpu {
        return only_cpu("the CPU was asked for");
    }
    if inherited || cuda::started_before_fork() || wgpu::started_before_fork() {
        let reason = "devices do not survive a fork, so this child process uses the CPU";
        tracing::warn!("{reason}");
        return only_cpu(reason);
    }
    let Survey { qualified, found, rejections, libraries } = match &config.request {
        Request::Simulated(simulation) => {
            let inner = Arc::new(CpuBackend::new(config.threads));
            // SAFETY: the CPU backend computes in host memory, ignores streams, and is synchronous.
            let devices = unsafe { anyaccel_sim::devices(simulation, inner, config.memory_limit) };
            survey_backends(config, &devices)
        }
        Request::Custom => survey_backends(config, &config.backends),
        Request::Registered(name, ordinals) => {
            survey_kinds(config, |own| own == name, ordinals.as_deref())
        }
        Request::Auto => {
            let mut first = cuda::survey(config);
            let others = wgpu::survey(config, !first.qualified.is_empty());
            if !config.kinds.is_empty() {
                first = first.joined(survey_kinds(config, |_| true, None)).ranked(config);
            }
            first.joined(others)
        }
        Request::Wgpu(_) => wgpu::survey(config, false),
        _ => cuda::survey(config),
    };

    let required = match &config.request {
        Request::Cuda(Some(ordinals))
        | Request::Wgpu(Some(ordinals))
        | Request::Registered(_, Some(ordinals)) => ordinals.len(),
        Request::Logical(count) => *count,
        _ => 1,
    };
    let (devices, reason) =
        if qualified.len() >= required || (config.fallback && !qualified.is_empty()) {
            let reason = match (qualified.len(), found.len()) {
                (count, _) if matches!(config.request, Request::Logical(_)) => {
                    format!("{count} contexts share the best GPU, {}", qualified[0].info().model())
                }
                (1, 1) => format!("{} qualifies", found[0]),
                (count, seen) => format!(
                    "{count} of {seen} devices were wanted and qualify; the best is {}",
                    qualified[0].info()
                ),
            };
            let devices =
                qualified.into_iter().map(|backend| Device::new_accelerator(backend, cpu, config));
            (Ok(devices.collect()), reason)
        } else {
            let first = rejections
                .first()
                .map(|rejection| format!(": {}: {}", rejection.subject(), rejection.reason()));
            let cause = first.unwrap_or_default();
            if config.fallback {
                tracing::info!("using the CPU, since no GPU qualifies{cause}");
                (Ok(vec![cpu.clone()]), format!("no GPU qualifies{cause}"))
            } else {
                let all: String =
                    rejections.iter().map(|rejection| format!("\n  {rejection}")).collect();
                let error = error!(
                    NoDevice,
                    "the selection \"{}\" cannot be met; ACCEL=auto would use the CPU{all}",
                    config.request
                );
                (Err(error), format!("the selection cannot be met{cause}"))
            }
        };
    Selection { devices, reason, found, rejections, libraries }
}

impl Survey {
    /// These devices, and after them the other's.
    fn joined(mut self, other: Self) -> Self {
        self.qualified.extend(other.qualified);
        self.found.extend(other.found);
        self.rejections.extend(other.rejections);
        self
    }

    fn ranked(mut self, config: &Config) -> Self {
        // What was found has the free memory too, which a ranking may ask for.
        let with_info = |backend: Arc<dyn Backend>| {
            let info = self.found.iter().find(|info| info.name() == backend.info().name());
            (info.unwrap_or(backend.info()).clone(), backend)
        };
        let mut all = self.qualified.drain(..).map(with_info).collect();
        config.criteria.rank(&mut all, |(info, _)| info);
        Self { qualified: all.into_iter().map(|(_, backend)| backend).collect(), ..self }
    }
}

/// The devices of some registered kinds: all of them, or those at the `ordinals`.
fn survey_kinds(
    config: &Config,
    is_wanted: impl Fn(&str) -> bool,
    ordinals: Option<&[u32]>,
) -> Survey {
    let (mut backends, mut rejections) = (Vec::new(), Vec::new());
    for (name, discover) in config.kinds.iter().filter(|(name, _)| is_wanted(name)) {
        let all = discover();
        // A kind with no devices is rejected as its first would be.
        for ordinal in ordinals.map_or((0..all.len().max(1) as u32).collect(), <[u32]>::to_vec) {
            let missing = || {
                let reason =
                    format!("the program finds only {} of this kind, numbered from 0", all.len());
                Err(Rejection::new(
                    format!("{name}:{ordinal}"),
                    reason,
                    "select a device that exists",
                ))
            };
            match all.get(ordinal as usize).cloned().unwrap_or_else(missing) {
                Ok(backend) => backends.push(backend),
                Err(rejection) => rejections.push(rejection),
            }
        }
    }
    let mut survey = survey_backends(config, &backends);
    survey.rejections.extend(rejections);
    survey
}

fn survey_backends(config: &Config, backends: &[Arc<dyn Backend>]) -> Survey {
    let (mut survey, mut qualified) = (Survey::default(), Vec::new());
    for backend in backends {
        let mut info = backend.info().clone();
        if let Some(Ok(memory)) = config.criteria.may_read_free_memory().then(|| backend.memory()) {
            info = info.with_free_memory(memory.available());
        }
        match config.criteria.check(&info) {
            Ok(()) => qualified.push((info.clone(), backend.clone())),
            Err(rejection) => survey.rejections.push(rejection),
        }
        survey.found.push(info);
    }
    config.criteria.rank(&mut qualified, |(info, _)| info);
    Survey { qualified: qualified.into_iter().map(|(_, backend)| backend).collect(), ..survey }
}

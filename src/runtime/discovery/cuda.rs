//! Discovery of NVIDIA GPUs.

use super::Survey;
use crate::config::Config;
use crate::config::Request;
use crate::{Error, Rejection};
use anyaccel_cuda::{CudaBackend, Driver, Gpu, Installation, Search, Settings, describe_libraries};
use std::sync::Arc;

pub(super) use anyaccel_cuda::started_before_fork;

pub(super) fn survey(config: &Config) -> Survey {
    let search = Search::new(&config.cuda_path, config.only_cuda_path);
    let mut survey = Survey::default();
    let driver = keep(Driver::load(&search), &mut survey);
    if let Some(driver) = driver {
        let gpus = wanted_gpus(config, driver, &mut survey);
        qualify(config, driver, &search, gpus, &mut survey);
    }
    Survey { libraries: Some(Box::new(move || describe_libraries(driver, &search))), ..survey }
}

fn keep<T>(outcome: Result<T, Rejection>, survey: &mut Survey) -> Option<T> {
    outcome.map_err(|rejection| survey.rejections.push(rejection)).ok()
}

fn unavailable(name: &str, error: &Error) -> Rejection {
    let remedy =
        "see with `nvidia-smi` whether another process has filled it or holds it exclusively";
    Rejection::new(name, format!("it gives no context: {error}"), remedy)
}

/// The GPUs that were asked for and meet the program's criteria, best first.
fn wanted_gpus(config: &Config, driver: &'static Driver, survey: &mut Survey) -> Vec<Gpu> {
    let Some(all) = keep(driver.gpus(), survey) else { return Vec::new() };
    survey.found = all.iter().flatten().map(|gpu| gpu.info.clone()).collect();
    let ordinals = match &config.request {
        Request::Cuda(Some(ordinals)) => ordinals.clone(),
        _ => (0..all.len() as u32).collect(),
    };
    let examine = |ordinal: u32| {
        let mut gpu = all.get(ordinal as usize).cloned().unwrap_or_else(|| {
            let reason = format!("the driver counts only {}, numbered from 0", all.len());
            Err(Rejection::new(
                format!("cuda:{ordinal}"),
                reason,
                "name one of those, or widen CUDA_VISIBLE_DEVICES",
            ))
        })?;
        if config.criteria.may_read_free_memory() {
            gpu.measure_free_memory().map_err(|error| unavailable(gpu.info.name(), &error))?;
        }
        config.criteria.check(&gpu.info).map(|()| gpu)
    };
    let mut gpus =
        ordinals.into_iter().filter_map(|ordinal| keep(examine(ordinal), survey)).collect();
    config.criteria.rank(&mut gpus, |gpu: &Gpu| &gpu.info);
    // A later ranking among other kinds of device may ask for the free memory too.
    for found in &mut survey.found {
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.info.name() == found.name()) {
            *found = gpu.info.clone();
        }
    }
    gpus
}

fn qualify(
    config: &Config,
    driver: &'static Driver,
    search: &Search,
    gpus: Vec<Gpu>,
    survey: &mut Survey,
) {
    let capabilities: Vec<_> = gpus.iter().map(|gpu| gpu.capability).collect();
    let Some(installation) =
        Installation::load(driver, search, &capabilities, &mut survey.rejections)
    else {
        return;
    };
    let settings = Settings {
        memory_limit: config.memory_limit,
        cache_folder: config.cache_folder.clone(),
        is_minimal: config.minimal_cuda,
        is_untimed: config.untimed_products,
    };
    for gpu in gpus {
        let name = gpu.info.name().to_owned();
        if let Request::Logical(count) = config.request {
            let open = |index| {
                CudaBackend::logical(gpu.clone(), installation, settings.clone(), index, count)
            };
            let all = || {
                (0..count)
                    .map(open)
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|error| unavailable(&name, &error))
            };
            if let Some(backends) =
                keep(installation.check(&name, gpu.capability).and_then(|()| all()), survey)
            {
                return survey
                    .qualified
                    .extend(backends.into_iter().map(|backend| Arc::new(backend) as _));
            }
            continue;
        }
        let backend = installation.check(&name, gpu.capability).and_then(|()| {
            let backend = CudaBackend::new(gpu, installation, settings.clone());
            // A context costs time and memory, so GPUs that may never be used get theirs later.
            if survey.qualified.is_empty() || matches!(config.request, Request::Cuda(Some(_))) {
                backend.open().map_err(|error| unavailable(&name, &error))?;
            }
            Ok(backend)
        });
        if let Some(backend) = keep(backend, survey) {
            survey.qualified.push(Arc::new(backend));
        }
    }
}

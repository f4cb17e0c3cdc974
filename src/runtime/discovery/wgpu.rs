//! Discovery of GPUs through Vulkan, Metal and DirectX 12.

use super::{Survey, survey_backends};
use crate::Rejection;
use crate::config::{Config, Request};
use anyaccel_core::Backend;
use anyaccel_wgpu::{Adapter, Class};
use std::sync::Arc;

pub(super) use anyaccel_wgpu::started_before_fork;

/// `has_cuda` says that NVIDIA's GPUs are being used through CUDA.
pub(super) fn survey(config: &Config, has_cuda: bool) -> Survey {
    let all = match anyaccel_wgpu::adapters(config.minimal_wgpu) {
        Ok(all) => all,
        Err(rejection) => return Survey { rejections: vec![rejection], ..Survey::default() },
    };
    let ordinals = match &config.request {
        Request::Wgpu(Some(ordinals)) => ordinals.clone(),
        _ => (0..all.len() as u32).collect(),
    };
    let open = |ordinal: u32| {
        let adapter = all.get(ordinal as usize).ok_or_else(|| {
            let reason = format!("the drivers offer only {}, numbered from 0", all.len());
            Rejection::new(format!("wgpu:{ordinal}"), reason, "name one of those")
        })?;
        if let Some(reason) = objection(config, adapter, all[0].class(), has_cuda) {
            let name = adapter.info().name();
            return Err(Rejection::new(name, reason, format!("set ACCEL={name} to use it anyway")));
        }
        adapter.open(config.memory_limit).map(|backend| Arc::new(backend) as Arc<dyn Backend>)
    };
    let (mut backends, mut rejections) = (Vec::new(), Vec::new());
    for outcome in ordinals.into_iter().map(open) {
        outcome
            .map_or_else(|rejection| rejections.push(rejection), |backend| backends.push(backend));
    }
    let mut survey = survey_backends(config, &backends);
    survey.rejections.extend(rejections);
    // Those that were opened may have their free memory too. A card that CUDA has listed is not listed again.
    let listed = all.iter().filter(|adapter| !(has_cuda && adapter.is_nvidia())).map(Adapter::info);
    let found = listed.map(|info| {
        survey.found.iter().find(|own| own.name() == info.name()).unwrap_or(info).clone()
    });
    Survey { found: found.collect(), ..survey }
}

/// Why an adapter is not used, unless it is named. `best` is the class of the machine's best.
fn objection(
    config: &Config,
    adapter: &Adapter,
    best: Class,
    has_cuda: bool,
) -> Option<&'static str> {
    let is_auto = config.request == Request::Auto;
    Some(match adapter.class() {
        _ if matches!(config.request, Request::Wgpu(Some(_))) => return None,
        _ if adapter.is_nvidia() && has_cuda => "NVIDIA's GPUs are used through CUDA",
        // Vulkan would reach the cards that a scheduler has given to other jobs.
        _ if adapter.is_nvidia()
            && is_auto
            && std::env::var_os("CUDA_VISIBLE_DEVICES").is_some() =>
        {
            "CUDA_VISIBLE_DEVICES limits NVIDIA's GPUs, and cannot be applied to Vulkan's"
        }
        Class::Integrated if is_auto => "it is an integrated GPU, which the CPU often beats",
        Class::Software if is_auto || best < Class::Software => {
            "it is a software adapter, which the CPU beats"
        }
        _ => return None,
    })
}

//! Finds the machine's GPUs, once for each process.

use crate::WgpuBackend;
use crate::gpu::Gpu;
use crate::memory::MAX_BUFFER_BYTES;
use crate::target::Target;
use anyaccel_core::{Capabilities, DeviceInfo, DeviceKind, Rejection, Result};
use std::sync::{Arc, OnceLock};
use wgpu::{Backends, DeviceType, Features};

const NVIDIA: u32 = 0x10de;
/// A fused kernel binds so many buffers.
const MIN_BINDINGS: u32 = 24;

/// The process that opened the graphics libraries.
static OPENER: OnceLock<u32> = OnceLock::new();

/// How a GPU is likely to compare with the CPU. Better ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A card with its own memory.
    Discrete,
    /// One of Apple's, whose memory is far faster than that of other integrated GPUs.
    Apple,
    /// One that shares the CPU's memory, or whose driver does not say.
    Integrated,
    /// A program that imitates a GPU.
    Software,
}

/// A GPU that has been seen, and is opened on first use.
pub struct Adapter {
    pub(crate) raw: wgpu::Adapter,
    pub(crate) features: Features,
    info: DeviceInfo,
    class: Class,
    gpu: OnceLock<Result<Arc<Gpu>>>,
}

/// Whether this is a forked child of a process that had opened a graphics library, which cannot be used here.
pub fn started_before_fork() -> bool {
    OPENER.get().is_some_and(|&opener| opener != std::process::id())
}

/// Every GPU, best first and named `wgpu:0` and so on. `is_minimal` hides their optional features.
pub fn adapters(is_minimal: bool) -> Result<&'static [Adapter], Rejection> {
    static FOUND: [OnceLock<Vec<Adapter>>; 2] = [const { OnceLock::new() }; 2];
    let all = FOUND[usize::from(is_minimal)].get_or_init(|| {
        let describe = |(ordinal, raw)| Adapter::new(ordinal, raw, is_minimal);
        enumerate().into_iter().enumerate().map(describe).collect()
    });
    if all.is_empty() {
        let remedy =
            "install the GPU's graphics driver, and on Linux the Vulkan loader (libvulkan.so.1)";
        return Err(Rejection::new(
            "wgpu",
            "no Vulkan, Metal or DirectX 12 driver offers a GPU",
            remedy,
        ));
    }
    Ok(all)
}

/// One interface is used, so that a card is not listed once for each.
fn enumerate() -> Vec<wgpu::Adapter> {
    OPENER.get_or_init(std::process::id);
    let mut software = Vec::new();
    for backends in [Backends::METAL, Backends::VULKAN, Backends::DX12] {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags: wgpu::InstanceFlags::empty(),
            // Past its budget a driver would move buffers to the host's memory, where they are many times slower.
            memory_budget_thresholds: wgpu::MemoryBudgetThresholds {
                for_resource_creation: Some(100),
                for_device_loss: None,
            },
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let (mut all, mut slots) =
            (pollster::block_on(instance.enumerate_adapters(backends)), Vec::new());
        // Two drivers can offer the same card.
        all.retain(|adapter| {
            let slot = adapter.get_info().device_pci_bus_id;
            (slot.is_empty() || !slots.contains(&slot), slots.push(slot)).0
        });
        all.sort_by_key(|adapter| class(&adapter.get_info()));
        match all.first().map(|best| class(&best.get_info())) {
            Some(Class::Software) if software.is_empty() => software = all,
            Some(Class::Software) | None => {}
            Some(_) => return all,
        }
    }
    software
}

fn class(info: &wgpu::AdapterInfo) -> Class {
    match info.device_type {
        DeviceType::DiscreteGpu => Class::Discrete,
        DeviceType::Cpu => Class::Software,
        DeviceType::IntegratedGpu if info.name.starts_with("Apple") => Class::Apple,
        _ => Class::Integrated,
    }
}

/// The size of the GPU's own memory. Only Vulkan tells wgpu's users.
#[cfg(not(target_vendor = "apple"))]
fn total_memory(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are only read, while the guard keeps them alive.
    let properties = unsafe {
        let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        vulkan
            .shared_instance()
            .raw_instance()
            .get_physical_device_memory_properties(vulkan.raw_physical_device())
    };
    let heaps = properties.memory_heaps_as_slice().iter();
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

#[cfg(target_vendor = "apple")]
fn total_memory(_: &wgpu::Adapter) -> Option<u64> {
    None
}

impl Adapter {
    fn new(ordinal: usize, raw: wgpu::Adapter, is_minimal: bool) -> Self {
        let (facts, limits) = (raw.get_info(), raw.limits());
        let features =
            if is_minimal { Features::empty() } else { raw.features() & Target::FEATURES };
        let target = Target::new(&facts, features);
        // Shaders make up for missing integers and half precision from 32-bit words.
        let mut capabilities = Capabilities::FULL;
        capabilities.f64_is_emulated = !target.has_f64;
        capabilities.float_atomics = features.contains(Features::SHADER_FLOAT32_ATOMIC);
        capabilities.exact_floats = false;
        capabilities.subgroup_size = if features.contains(Features::SUBGROUP) {
            facts.subgroup_min_size as usize
        } else {
            1
        };
        capabilities.shared_bytes = limits.max_compute_workgroup_storage_size as usize;
        capabilities.block_threads = limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x) as usize;
        capabilities.buffer_bytes = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(MAX_BUFFER_BYTES) as usize
            / 16
            * 16;
        let model = format!("{} through {:?}", facts.name, facts.backend);
        let info = DeviceInfo::new(DeviceKind::Wgpu, format!("wgpu:{ordinal}"), model)
            .with_capabilities(capabilities)
            .with_total_memory(total_memory(&raw).unwrap_or(0));
        Self { raw, features, info, class: class(&facts), gpu: OnceLock::new() }
    }

    /// Its name, model and capabilities.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// How it is likely to compare with the CPU.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Whether CUDA may offer it too.
    pub fn is_nvidia(&self) -> bool {
        self.raw.get_info().vendor == NVIDIA
    }

    /// A backend with its own count of memory. All of an adapter's backends share its queue and its compiled shaders.
    pub fn open(&self, memory_limit: Option<u64>) -> Result<WgpuBackend, Rejection> {
        let reject =
            |reason| Rejection::new(self.info.name(), reason, "update the GPU's graphics driver");
        let bindings = self.raw.limits().max_storage_buffers_per_shader_stage;
        if bindings < MIN_BINDINGS {
            return Err(reject(format!(
                "a shader can use only {bindings} buffers, and needs {MIN_BINDINGS}"
            )));
        }
        let gpu = self.gpu.get_or_init(|| Gpu::open(self).inspect(Gpu::finish_at_exit)).clone();
        let gpu = gpu.map_err(|error| reject(format!("it cannot be opened: {error}")))?;
        Ok(WgpuBackend::new(gpu, self.info.clone(), memory_limit))
    }
}

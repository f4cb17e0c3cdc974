//! The devices that each case runs on.

use super::announce;
use anyaccel::sim::Simulation;
use anyaccel::{Device, DeviceKind, Family, Runtime, RuntimeBuilder, Verify};
use std::sync::OnceLock;

const OUTSIDE: &str = crate::interpreter::NAME;

/// What `ACCEL` names; under `auto`, everything that this machine has.
fn selections() -> &'static [String] {
    static SELECTIONS: OnceLock<Vec<String>> = OnceLock::new();
    SELECTIONS.get_or_init(|| {
        if std::env::var_os("ANYACCEL_TEST_OUTSIDE").is_some() {
            announce("covered: only the example's outside backend");
            return vec![OUTSIDE.into()];
        }
        let report = Runtime::builder().build().unwrap().report();
        if let Some(error) = report.error() {
            panic!("{error}");
        }
        let has = |kind| report.selected().iter().any(|device| device.kind() == kind);
        let has_cuda = has(DeviceKind::Cuda) || has(DeviceKind::Logical);
        let is_software = report.selected()[0].model().contains("llvmpipe");
        let has_gpu = has_cuda || has(DeviceKind::Wgpu) && !is_software;
        let selections = match report.requested() {
            "auto" => {
                let on_gpu = ["cuda", "logical:2"].into_iter().filter(|_| has_cuda);
                let on_gpu = on_gpu.chain(has(DeviceKind::Wgpu).then_some("wgpu"));
                ["cpu", "sim:1", "sim:3"].into_iter().chain(on_gpu).map(str::to_owned).collect()
            }
            requested => vec![requested.to_owned()],
        };
        let devices = selections
            .iter()
            .flat_map(|selection| builder(selection).build().unwrap().devices().to_vec());
        let names: Vec<String> = devices.map(|device| device.info().to_string()).collect();
        announce(&format!("covered: {}", names.join(", ")));
        if !has_gpu || is_emulated() {
            announce(&format!("NO REAL GPU WAS TESTED: {}", report.reason()));
        }
        selections
    })
}

/// Whether the GPU is the driver double, as under `scripts/emulate.sh`.
pub fn is_emulated() -> bool {
    std::env::var_os("DOUBLE_CXX").is_some()
}

/// Whether a wgpu device is to do without its optional features.
fn is_minimal() -> bool {
    std::env::var_os("ACCEL_WGPU_MINIMAL").is_some_and(|value| value == "1")
}

/// Three threads cut work unevenly on any machine, and nothing may fall back unnoticed.
pub fn builder(selection: &str) -> RuntimeBuilder {
    #[cfg(all(feature = "wgpu", target_os = "linux", target_arch = "x86_64"))]
    crate::wgpu::translation::start_if_wanted();
    let cache = std::env::var_os("ACCEL_CACHE_DIR");
    let builder = cache
        .map_or(Runtime::builder().no_disk_cache(), |folder| Runtime::builder().cache_dir(folder))
        .ignore_environment()
        .threads(3)
        .minimal_wgpu(is_minimal())
        // A wgpu device leaves factorisations to the CPU, and `on_every_device` allows it no more.
        .fallback(selection.starts_with("wgpu"))
        .cuda_path(cuda_path());
    if selection == OUTSIDE {
        builder.register(OUTSIDE, crate::interpreter::discover)
    } else {
        builder
    }
    .select(selection)
}

/// The example's device, which interprets the IR.
pub fn interpreting() -> RuntimeBuilder {
    builder(OUTSIDE)
}

fn cuda_path() -> Vec<std::path::PathBuf> {
    std::env::var_os("ACCEL_CUDA_PATH")
        .map_or(Vec::new(), |folders| std::env::split_paths(&folders).collect())
}

pub fn verifies() -> bool {
    std::env::var_os("ACCEL_VERIFY").is_some_and(|value| value == "1")
}

/// Runs a case with each selection's settings.
pub fn on_every_selection(case: impl Fn(RuntimeBuilder)) {
    for selection in selections() {
        println!("selection {selection}");
        case(builder(selection).verify(if verifies() { Verify::Results } else { Verify::Off }));
    }
}

/// Runs a case on each device, in a runtime of its own. The counts must show that the selected
/// devices did all of its work in `family`.
pub fn on_every_device(family: Option<Family>, case: impl Fn(&Runtime, &Device)) {
    on_every_selection(|builder| {
        let runtime = builder.build().unwrap();
        runtime.device().expect("without a device, the case would pass untested");
        for device in runtime.devices() {
            println!("device {device}");
            case(&runtime, device);
            if device.info().kind() == DeviceKind::Wgpu && device.stats().fallbacks() > 0 {
                check_fallbacks(&runtime, device);
                continue;
            }
            assert!(
                family.is_none_or(|family| device.stats().operations_of(family) > 0),
                "{}",
                runtime.stats()
            );
            assert_eq!(device.stats().fallbacks(), 0);
            if let (Some(family), false) = (family, device.is_cpu()) {
                assert_eq!(runtime.cpu().stats().operations_of(family), 0, "{}", runtime.stats());
            }
        }
    });
}

/// The CPU may have taken factorisations and sparse solves, and where `f64` is emulated the heavy work in that.
fn check_fallbacks(runtime: &Runtime, device: &Device) {
    let (has, on_cpu) = (device.info().capabilities(), runtime.cpu().stats());
    let heavy =
        [Family::Product, Family::Fft, Family::Blas].into_iter().filter(|_| has.f64_is_emulated);
    let kernels = (!has.float_atomics).then_some(Family::Kernel);
    let allowed = [Family::Decomposition, Family::Sparse].into_iter().chain(heavy).chain(kernels);
    let excused: u64 = allowed.map(|family| on_cpu.operations_of(family)).sum();
    assert!(device.stats().fallbacks() <= excused, "{}", runtime.stats());
}

/// Whether a number is safe from a device that may take a subnormal `f32` for zero.
pub fn survives(device: &Device, x: f32) -> bool {
    device.info().capabilities().exact_floats || !x.is_subnormal()
}

/// Simulated devices that no variable can change.
pub fn simulated(simulation: Simulation) -> RuntimeBuilder {
    builder("auto").simulate(simulation)
}

/// Whether a real GPU is among the devices. If not, says that the test is skipped.
pub fn has_gpu(test: &str) -> bool {
    let found =
        !is_emulated() && selections().iter().any(|selection| selection.starts_with("cuda"));
    if !found {
        announce(&format!("SKIPPED, for it needs a real GPU: {test}"));
    }
    found
}

//! What is particular to the wgpu backend: its selection, its limits and its fallbacks.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod translation;

use crate::support::child::in_child;
use crate::support::devices::builder;
use crate::support::{announce, assert_fails, assert_mentions};
use anyaccel::ErrorKind::{DeviceFailure, NoDevice, OutOfMemory, Unsupported};
use anyaccel::kernel::Input;
use anyaccel::ndarray::{Array1, Array2, arr1, s};
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{DType, Device, DeviceKind, Family, Runtime, RuntimeBuilder, kernel, linalg};

/// A device with these settings, or else a note that the test is skipped.
fn device_for(test: &str, settings: RuntimeBuilder) -> Option<(Runtime, Device)> {
    let runtime = settings.build().unwrap();
    let device = runtime.device().ok().filter(|device| device.info().kind() == DeviceKind::Wgpu);
    if device.is_none() {
        announce(&format!("SKIPPED, for it needs a Vulkan, Metal or DirectX 12 device: {test}"));
    }
    Some((runtime, device?))
}

fn is_software(device: &Device) -> bool {
    device.info().model().contains("llvmpipe")
}

#[test]
fn auto_lists_a_software_adapter_and_leaves_it_unused() {
    let Some((_, device)) = device_for("selection", builder("wgpu")) else { return };
    let report = builder("auto").fallback(true).build().unwrap().report();
    let is_selected = |kind| report.selected().iter().any(|own| own.kind() == kind);
    if is_software(&device) {
        assert!(!is_selected(DeviceKind::Wgpu));
        assert_mentions(&report, &["wgpu:0 (llvmpipe", "software adapter", "ACCEL=wgpu:0"]);
    } else if device.info().model().contains("NVIDIA") {
        assert!(is_selected(DeviceKind::Cuda) != is_selected(DeviceKind::Wgpu), "{report}");
    }
    let missing = Runtime::builder().ignore_environment().select("wgpu:0,64").build().unwrap();
    assert_fails(missing.device(), NoDevice, &["wgpu:0,64", "numbered from 0"]);
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_driver_it_is_an_error_or_the_cpu_and_accel_cpu_opens_nothing() {
    in_child(
        |child| {
            for selection in ["cpu", "auto", "wgpu"] {
                child.env("ACCEL", selection).run();
            }
        },
        || {
            let runtime = Runtime::builder().only_cuda_path().build().unwrap();
            let report = runtime.report();
            match report.requested() {
                "wgpu" => {
                    assert_fails(runtime.device(), NoDevice, &["no Vulkan", "libvulkan.so.1"])
                }
                _ => assert!(runtime.device().unwrap().is_cpu()),
            }
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            let has_looked = report.rejections().iter().any(|own| own.subject() == "wgpu");
            assert_eq!(has_looked, report.requested() != "cpu");
            assert!(has_looked || !maps.contains("libvulkan"));
        },
    );
}

#[test]
fn a_factorisation_goes_through_the_cpu_unless_that_is_forbidden() {
    let settings = || Runtime::builder().ignore_environment().select("wgpu");
    let Some((runtime, device)) = device_for("factorisations", settings()) else { return };
    let solve = |device: &Device| {
        let a = device.upload(&(Array2::<f32>::eye(40) * 2.0))?;
        linalg::solve(&a, &device.ones([40])?)?.download()
    };
    assert_eq!(solve(&device).unwrap(), Array1::from_elem(40, 0.5).into_dyn());
    assert!(!device.supports(Family::Decomposition, DType::F32));
    assert_eq!((device.stats().fallbacks(), runtime.cpu().stats().operations()), (1, 1));
    let strict = settings().fallback(false).build().unwrap().device().unwrap();
    assert_fails(solve(&strict), Unsupported, &["wgpu:0", "factorisation"]);
}

#[test]
fn without_optional_features_single_precision_work_stays_on_the_device() {
    let settings = builder("wgpu").minimal_wgpu(true).fallback(false);
    let Some((runtime, device)) = device_for("no optional features", settings) else { return };
    assert_mentions(runtime.report(), &["f64 in software", "no float atomics"]);
    let [ours, expected] = [device.clone(), Device::cpu()].map(|device| {
        let x = device.normal::<f32>([300, 70], 7).unwrap();
        let a = CsrMatrix::from_triplets(
            &device,
            [2, 300],
            &[0, 1, 1],
            &[5, 0, 299],
            &[1.0f32, 2.0, 3.0],
        )
        .unwrap();
        let product = x.t().matmul(&x).unwrap().rfft().unwrap().abs().unwrap();
        let results =
            [x.sum(), x.var(0), product.max(), a.matmul(&x).unwrap().cumsum(1).unwrap().norm()];
        (x.download().unwrap(), results.map(|result| result.unwrap().item().unwrap()))
    });
    assert_eq!(ours.0, expected.0);
    for (ours, expected) in ours.1.into_iter().zip(expected.1) {
        assert!(
            (ours - expected).abs() <= 16.0 * f32::EPSILON * expected.abs(),
            "{ours} for {expected}"
        );
    }

    let doubles = device.upload(&arr1(&[1.0, 1e-17, -1.0, 0.1])).unwrap();
    assert_eq!(doubles.mul(3.0).unwrap().download().unwrap()[3], 0.1 * 3.0);
    assert!(
        device.supports(Family::Kernel, DType::F64)
            && !device.supports(Family::Product, DType::F64)
    );
    assert_fails(doubles.matmul(&doubles), Unsupported, &["wgpu:0", "f64"]);
}

#[kernel]
fn many_functions(z: &Complex64) -> Complex64 {
    z.powf(1.5).tanh()
}

#[test]
fn a_kernel_too_large_for_the_drivers_compiler_runs_on_the_cpu_or_names_the_limit() {
    let settings = |fallback| builder("wgpu").minimal_wgpu(true).fallback(fallback);
    let Some((_runtime, device)) = device_for("large shaders", settings(true)) else { return };
    let run = |device: &Device| {
        many_functions::launch(device.upload(&arr1(&[Complex64::new(0.5, -2.0)]))?)?.download()
    };
    assert_eq!(run(&device).unwrap(), run(&Device::cpu()).unwrap());
    assert_eq!(device.stats().fallbacks(), 1);
    let strict = settings(false).build().unwrap().device().unwrap();
    assert_fails(run(&strict), Unsupported, &["many_functions", "the limit is 500000"]);
}

#[test]
fn a_tensor_past_a_binding_or_the_memory_limit_is_refused_by_name() {
    let Some((_, device)) = device_for("limits", builder("wgpu")) else { return };
    let largest = device.info().capabilities().buffer_bytes;
    assert_fails(
        device.zeros::<u8>([largest + 1]),
        OutOfMemory,
        &["wgpu:0", "its buffers hold at most"],
    );
    let mut whole = device.zeros::<u8>([largest]).unwrap();
    whole.slice_mut(s![-3..]).unwrap().assign(&device.upload(&arr1(&[1, 2, 3])).unwrap()).unwrap();
    assert_eq!(
        whole.slice(s![-5..]).unwrap().download().unwrap(),
        arr1(&[0, 0, 1, 2, 3]).into_dyn()
    );

    let small = builder("wgpu").memory_limit(1 << 20).build().unwrap().device().unwrap();
    assert_fails(small.zeros::<f32>([1 << 19]), OutOfMemory, &["1.0 MiB"]);
    assert_eq!(small.ones::<f32>([1 << 17]).unwrap().sum().unwrap().item().unwrap(), 131_072.0);
}

#[test]
fn bytes_upload_to_any_offset_and_leave_their_neighbours() {
    let Some((_, device)) = device_for("transfers", builder("wgpu")) else { return };
    for (start, len) in (0..5).flat_map(|start| (1..11).map(move |len| (start, len))) {
        let (mut x, mut expected) = (device.full([16], 9u8).unwrap(), Array1::from_elem(16, 9u8));
        let part = Array1::from_iter(100..100 + len as u8);
        x.slice_mut(s![start..start + len]).unwrap().upload_from(&part).unwrap();
        expected.slice_mut(s![start..start + len]).assign(&part);
        assert_eq!(x.download().unwrap(), expected.into_dyn());
        assert_eq!(x.slice(s![start..start + len]).unwrap().download().unwrap(), part.into_dyn());
    }
}

#[kernel]
fn add_up(#[index] position: usize, x: &Input<u32, 1>, rounds: usize) -> u32 {
    let mut sum = position as u32;
    for round in 0..rounds {
        sum += x[round % x.len()];
    }
    sum
}

#[test]
fn long_loops_are_timed_and_cut_up_and_never_end_early_unnoticed() {
    let Some((_, device)) = device_for("long loops", builder("wgpu")) else { return };
    let x = device.upload(&arr1(&[1, 2])).unwrap();
    let sums = |len: usize, rounds| add_up::with(&x, rounds).over([len]).collect()?.download();
    assert_eq!(sums(50_001, 100).unwrap(), Array1::from_iter(150..50_151).into_dyn());
    match sums(3, 200_000) {
        outcome @ Err(_) if is_software(&device) => {
            assert_fails(outcome, DeviceFailure, &["add_up", "65,535"])
        }
        outcome => assert_eq!(outcome.unwrap(), arr1(&[300_000, 300_001, 300_002]).into_dyn()),
    }
}

#[kernel]
fn careful_arithmetic(operation: &u32, x: &f32) -> f32 {
    let (x, large) = (*x, 16_777_216.0);
    match *operation {
        0 => x * 0.0,
        1 => (x + large) - large,
        2 => x + -x,
        3 => x / (x * 1.0),
        4 => x + 0.0,
        5 => (if x < 1.0 { x } else { 1.0 }) + if x >= 1.0 { 2.0 } else { 4.0 },
        _ => x * 1e30 * 1e-30,
    }
}

#[test]
fn the_compiler_neither_reorders_floats_nor_forgets_nan() {
    let Some((_, device)) = device_for("float arithmetic", builder("wgpu")) else { return };
    let numbers = [0.75, -0.0, 3.0, 1e20, f32::INFINITY, f32::NAN];
    let (operations, x) =
        (device.arange::<u32>(7).unwrap(), device.upload(&arr1(&numbers)).unwrap());
    let results =
        crate::kernels::values(careful_arithmetic::launch(operations.reshape([7, 1]).unwrap(), &x));
    let expected: Vec<_> =
        (0..7).flat_map(|own| numbers.map(|x| careful_arithmetic(&own, &x))).collect();
    crate::kernels::assert_same(&results, &expected, "careful arithmetic");
}

/// Sums of small integers are exact, in half precision too.
#[test]
fn the_largest_tiles_have_ragged_edges_in_either_layout() {
    fn check<T: anyaccel::Float>(device: &Device, [m, n, k]: [usize; 3], is_turned: bool) {
        let [ours, theirs] = [device, &Device::cpu()].map(|device| {
            let matrix = |rows: usize, columns: usize| {
                let shape = if is_turned { (columns, rows) } else { (rows, columns) };
                let host = Array2::from_shape_fn(shape, |(i, j)| {
                    ((i * i + 3 * j + i * j) % 7) as f32 - 3.0
                });
                device.upload(&host).unwrap().cast::<T>().unwrap()
            };
            let (a, b) = (matrix(m, k), matrix(k, n));
            let product = if is_turned { a.t().matmul(&b.t()) } else { a.matmul(&b) };
            product.unwrap().cast::<f32>().unwrap().download().unwrap()
        });
        assert!(ours == theirs, "{} of {:?}, turned: {is_turned}", T::DTYPE, [m, n, k]);
    }
    let Some((_, device)) = device_for("large tiles", builder("wgpu")) else { return };
    // A software adapter has only one kind of large tile.
    let shapes = [[2100, 2050, 21], [2900, 2930, 43], [2048, 2052, 36]];
    for shape in shapes.into_iter().take(if is_software(&device) { 1 } else { 3 }) {
        check::<f32>(&device, shape, false);
        check::<anyaccel::half::f16>(&device, shape, true);
        if !is_software(&device) {
            check::<f32>(&device, shape, true);
            check::<anyaccel::half::f16>(&device, shape, false);
        }
    }
}

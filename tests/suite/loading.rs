//! Finding, choosing and rejecting drivers, installations and GPUs, through the driver double.

use crate::support::child::{given, in_child};
use crate::support::devices::has_gpu;
use crate::support::double::{DRIVER, Machine, confined, loaded_files};
use crate::support::{assert_fails, assert_mentions};
use anyaccel::ErrorKind::{DeviceFailure, NoDevice, Unsupported};
use anyaccel::ndarray::{Array2, arr1, array, s};
use anyaccel::num_complex::Complex32;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{CopyStrategy, DType, Family, FftOptions, FftPlan, Runtime, RuntimeBuilder};

pub fn assert_multiplies(runtime: &Runtime) {
    let product = runtime.matmul(&array![[1.0, 2.0], [3.0, 4.0]], &array![[5.0, 6.0], [7.0, 8.0]]);
    assert_eq!(product.unwrap(), array![[19.0, 22.0], [43.0, 50.0]]);
}

fn selected(builder: RuntimeBuilder) -> Vec<String> {
    builder.build().unwrap().devices().iter().map(|device| device.name().to_owned()).collect()
}

/// `auto` gives the right answer on the CPU, `cuda` fails, and both say why.
fn assert_rejected(parts: &[&str]) {
    let runtime = confined().build().unwrap();
    assert!(runtime.device().unwrap().is_cpu());
    assert_multiplies(&runtime);
    assert_mentions(runtime.report(), parts);
    assert!(
        runtime
            .report()
            .rejections()
            .iter()
            .all(|r| !r.reason().is_empty() && !r.remedy().is_empty())
    );
    let strict = confined().select("cuda").build().unwrap();
    assert!(strict.devices().is_empty());
    assert_fails(
        strict.matmul(&arr1(&[1.0]), &arr1(&[1.0])),
        NoDevice,
        &["cannot be met", "remedy"],
    );
}

#[test]
fn no_nvidia_library_at_all() {
    in_child(
        |child| child.env("ACCEL_CUDA_PATH", "").run(),
        || assert_rejected(&["libcuda.so.1 was not found"]),
    );
}

#[test]
fn libraries_load_only_when_they_are_needed() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
        },
        || {
            let runtime = confined().build().unwrap();
            assert_multiplies(&runtime);
            assert_eq!((runtime.stats().devices().len(), loaded_files()), (1, vec![]));
            let device = runtime.device().unwrap();
            assert_eq!(device.name(), "cuda:0");
            let is_loaded = |name: &str| loaded_files().iter().any(|file| file.contains(name));
            assert_eq!(
                ["cublas", "nvrtc", "cufft", "cudart"].map(is_loaded),
                [true, true, false, false]
            );
            device.zeros::<f32>([8]).unwrap().rfft().unwrap();
            assert_eq!(["cufft", "cudart"].map(is_loaded), [true, false]);
            assert_mentions(
                runtime.report(),
                &[
                    "driver  13.0",
                    "cublas  13.8.1",
                    "cuda/libcufft.so.12",
                    "13.8, cudaGetDeviceCount = 1",
                ],
            );
        },
    );
}

#[test]
fn accel_cpu_opens_no_library() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("ACCEL", "cpu").run();
        },
        || {
            let runtime = Runtime::builder().select("cuda").build().unwrap();
            assert!(runtime.device().unwrap().is_cpu() && runtime.report().libraries().is_empty());
            assert_multiplies(&runtime);
            assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libcu"));
        },
    );
}

#[test]
fn the_toolkits_stub_is_passed_over() {
    in_child(
        |child| {
            let machine = Machine::new(child, &["stubs", "driver", "cuda"]);
            machine.add("stubs", "libcuda.so");
            machine.install("cuda", 13);
            child.run();
        },
        || {
            assert_eq!(selected(confined()), ["cuda:0"]);
            assert!(loaded_files().iter().all(|file| !file.starts_with("stubs")));
        },
    );
}

#[test]
fn only_the_stub() {
    in_child(
        |child| {
            let machine = Machine::working(child);
            child.env("DOUBLE_FAIL", "cuInit=34").run();
            machine.remove("driver/libcuda.so.1");
            machine.remove("cuda/libcudart.so.13");
            machine.add("driver", "libcuda.so");
            child.run();
        },
        || assert_rejected(&["stub"]),
    );
}

#[test]
fn a_symbol_that_we_do_not_need_may_be_missing() {
    in_child(
        |child| {
            let machine = Machine::working(child);
            machine.remove_symbol("driver/libcuda.so.1", "cuMemPoolCreate");
            machine.remove_symbol("cuda/libcudart.so.13", "cudaGetDeviceCount");
            child.run();
        },
        || {
            let runtime = confined().select("cuda").build().unwrap();
            assert_eq!(runtime.device().unwrap().upload(&arr1(&[4u8])).unwrap().item().unwrap(), 4);
            assert_mentions(runtime.report(), &["lacks the symbol cudaGetDeviceCount"]);
        },
    );
}

#[test]
fn a_symbol_that_we_need_is_named() {
    let needed = [
        ("driver/libcuda.so.1", "cuLaunchKernel"),
        ("cuda/libcublas.so.13", "cublasGemmEx"),
        ("cuda/libnvrtc.so.13", "nvrtcGetCUBIN"),
    ];
    in_child(
        |child| {
            for (file, symbol) in needed {
                let machine = Machine::working(child);
                machine.remove_symbol(file, symbol);
                child.env("SYMBOL", symbol).run();
            }
        },
        || assert_rejected(&[&format!("lacks the symbol {}", given("SYMBOL"))]),
    );
}

#[test]
fn a_file_that_is_no_library_is_named() {
    in_child(
        |child| {
            let machine = Machine::working(child);
            std::fs::write(machine.path("cuda/libcublas.so.13"), "half a download").unwrap();
            child.run();
        },
        || assert_rejected(&["libcublas.so.13 does not load"]),
    );
}

#[test]
fn a_driver_older_than_the_libraries() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_VERSION", "12040").run();
        },
        || assert_rejected(&["CUDA 13 in", "only up to 12.4", "nvidia-cublas-cu12"]),
    );
}

#[test]
fn a_driver_that_refuses_our_kernels() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_FAIL", "cuModuleLoadData=222").run();
        },
        || {
            let (runtime, values) = (confined().build().unwrap(), array![[1, 2, 3], [4, 5, 6]]);
            let device = runtime.device().unwrap();
            let mut x = device.upload(&values).unwrap();
            x.slice_mut(s![.., 1]).unwrap().fill(7).unwrap();
            assert_eq!(
                x.slice(s![..;-1, 1..]).unwrap().download().unwrap(),
                array![[7, 6], [7, 3]].into_dyn()
            );
            assert_eq!((device.name(), device.stats().fallbacks()), ("cuda:0", 2));
            assert!(!device.supports(Family::Assign, DType::I32));
            assert_mentions(runtime.report(), &["driver  13.0", "nvrtc   13.8"]);
            let strict = confined().select("cuda").build().unwrap().device().unwrap();
            assert_fails(
                strict.upload(&values).unwrap().t().try_clone(),
                Unsupported,
                &["13.0", "13.8", "222"],
            );
        },
    );
}

#[test]
fn the_installation_suits_the_driver_and_the_gpus_and_is_never_mixed() {
    let machines = [
        ("13000", "9.0/1/1/1", "new"),
        ("13000", "5.0/1/1/1", "middle"),
        ("13000", "6.1/1/1/1,9.0/99/1/1", "middle"),
        ("12000", "9.0/1/1/1", "middle"),
        ("11080", "8.0/1/1/1", "old"),
        ("13000", "3.7/1/1/1", "old"),
    ];
    in_child(
        |child| {
            let machine = Machine::new(child, &["driver", "old", "middle", "new"]);
            [("old", 11), ("middle", 12), ("new", 13)]
                .iter()
                .for_each(|&(folder, major)| machine.install(folder, major));
            for (driver, gpus, folder) in machines {
                child
                    .env("DOUBLE_VERSION", driver)
                    .env("DOUBLE_GPUS", gpus)
                    .env("FOLDER", folder)
                    .run();
            }
        },
        || {
            let report = confined().select("cuda").build().unwrap().report();
            assert_eq!(
                report.selected().len(),
                given("DOUBLE_GPUS").split(',').count(),
                "{report}"
            );
            let files = loaded_files();
            let from_folder =
                files.iter().filter(|file| file.starts_with(&given("FOLDER"))).count();
            assert_eq!((from_folder, files.len()), (6, 7), "{files:?}");
        },
    );
}

#[test]
fn an_old_gpu_with_only_cuda_13() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_GPUS", "6.1/20/4096/1").run();
        },
        || assert_rejected(&["no code for capability 6.1", "install the CUDA 12 toolkit"]),
    );
}

#[test]
fn a_driver_alone_lists_the_gpus_and_names_the_missing_files() {
    in_child(
        |child| {
            let _machine = Machine::new(child, &["driver"]);
            child.run();
        },
        || {
            assert_rejected(&[
                "cuda:0 (Double, capability 9.0",
                "libcublas.so.13",
                "libnvrtc.so.13",
                "pip install nvidia-cublas",
            ])
        },
    );
}

#[test]
fn libraries_of_two_releases_do_not_make_an_installation() {
    in_child(
        |child| {
            let machine = Machine::working(child);
            machine.install("cuda", 12);
            machine.remove("cuda/libnvrtc.so.13");
            machine.remove("cuda/libcublas.so.12");
            child.run();
        },
        || assert_rejected(&["libnvrtc.so.13 was not found"]),
    );
}

#[test]
fn without_cufft_transforms_run_as_kernels() {
    in_child(
        |child| {
            let machine = Machine::working(child);
            machine.remove("cuda/libcufft.so.12");
            child.run();
        },
        || {
            let runtime = confined().build().unwrap();
            let device = runtime.device().unwrap();
            assert!(device.supports(Family::Fft, DType::F32));
            let plan = FftPlan::rfft(&device, [2, 4], &FftOptions::new()).unwrap();
            let mut bins: anyaccel::Tensor<Complex32> =
                plan.run(&device.upload(&Array2::ones((2, 4))).unwrap()).unwrap();
            bins.irfft_in_place(4, &FftOptions::new()).unwrap();
            assert_eq!(
                (device.stats().operations_of(Family::Fft), device.stats().fallbacks()),
                (2, 0)
            );
            assert_mentions(
                runtime.report(),
                &["libcufft.so.12 was not found", "FFTs cannot use cuFFT"],
            );
        },
    );
}

#[test]
fn without_cusparse_products_run_as_kernels_and_without_cusolver_the_cpu_solves() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
        },
        || {
            let runtime = confined().select("cuda").build().unwrap();
            let device = runtime.device().unwrap();
            let a = CsrMatrix::from_triplets(&device, [2, 2], &[0, 1], &[1, 0], &[2.0f32, 3.0])
                .unwrap();
            a.matmul(&device.upload(&arr1(&[1.0, 2.0])).unwrap()).unwrap();
            assert_eq!(
                (device.stats().operations_of(Family::Sparse), device.stats().fallbacks()),
                (1, 0)
            );

            assert!(!device.supports(Family::Decomposition, DType::F32));
            assert_mentions(
                runtime.report(),
                &["libcusparse.so.12 was not found", "libcusolver.so.12 was not found"],
            );
            let solve =
                |runtime: &Runtime| runtime.solve(&(Array2::eye(2) * 2.0), &arr1(&[1.0f32, 2.0]));
            let lenient = confined().select("cuda").fallback(true).build().unwrap();
            // The double runs no kernels, so the matrix may seem singular, and only the counts mean anything.
            assert!(!solve(&lenient).is_err_and(|error| error.is_device_failure()));
            assert!(lenient.cpu().stats().operations_of(Family::Decomposition) > 0);
            assert_fails(
                solve(&confined().select("cuda").build().unwrap()),
                Unsupported,
                &["libcusolver.so.12"],
            );
        },
    );
}

#[test]
fn an_unknown_status_is_an_error_with_its_number() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            let products = "cuLaunchKernel=31337,cublasGemmEx=31337";
            for failure in [products, "cuMemcpyHtoDAsync_v2=31337", "cuEventRecord=31337"] {
                child.env("DOUBLE_FAIL", failure).run();
            }
        },
        || {
            // Our own kernel takes the first, and cuBLAS the second.
            for side in [2, 80] {
                let square = Array2::<f32>::ones((side, side));
                let outcome = confined().select("cuda").build().unwrap().matmul(&square, &square);
                assert_eq!(outcome.as_ref().unwrap_err().code(), Some(31337));
                assert_fails(outcome, DeviceFailure, &["31337"]);
            }
            assert_multiplies(&confined().select("cuda").fallback(true).build().unwrap());
        },
    );
}

#[test]
fn the_devices_are_exactly_those_that_the_driver_counts() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            for (visible, count) in [
                ("GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", 1),
                ("0,-1,1", 1),
                ("-1", 0),
                ("", 0),
                ("0", 2),
            ] {
                child
                    .env("CUDA_VISIBLE_DEVICES", visible)
                    .env("DOUBLE_GPUS", "9.0/1/1/1,".repeat(count))
                    .run();
            }
        },
        || match given("DOUBLE_GPUS").matches(',').count() {
            0 => assert_rejected(&["counts no GPU", "CUDA_VISIBLE_DEVICES"]),
            count => assert_eq!(selected(confined()), ["cuda:0", "cuda:1"][..count]),
        },
    );
}

#[test]
fn the_real_driver_decides_which_devices_are_visible() {
    in_child(
        |child| {
            if has_gpu("the_real_driver_decides_which_devices_are_visible") {
                for (visible, selected) in [("0,-1,1", "cuda:0"), ("-1", "cpu"), ("", "cpu")] {
                    child.env("CUDA_VISIBLE_DEVICES", visible).env("SELECTED", selected).run();
                }
            }
        },
        || assert_eq!(selected(Runtime::builder()), [given("SELECTED")]),
    );
}

#[test]
fn the_program_can_require_and_rank() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_GPUS", "7.5/40/8000/1,9.0/132/100/1,8.6/80/4000/0").run();
        },
        || {
            assert_eq!(selected(confined()), ["cuda:1", "cuda:2", "cuda:0"]);
            assert_eq!(selected(confined().select("cuda:0,2")), ["cuda:2", "cuda:0"]);
            assert_eq!(
                selected(confined().rank_by(|gpu| gpu.free_memory().unwrap() as f64)),
                ["cuda:0", "cuda:2", "cuda:1"]
            );
            let requirements = [
                (
                    confined().min_compute_capability(8, 0),
                    "cuda:0",
                    "capability 8.0, and it has 7.5",
                ),
                (
                    confined().min_free_memory(1 << 30),
                    "cuda:1",
                    "1.0 GiB of free memory, and it has 100.0 MiB",
                ),
                (confined().require_unified_addressing(), "cuda:2", "unified addressing"),
                (
                    confined().require("a small one", |gpu| gpu.processors() < 100),
                    "cuda:1",
                    "a small one",
                ),
            ];
            for (builder, rejected, reason) in requirements {
                let report = builder.clone().build().unwrap().report();
                assert_eq!(
                    (report.selected().len(), report.rejections()[0].subject()),
                    (2, rejected)
                );
                assert_mentions(report, &[reason]);
                assert_fails(
                    builder.select("cuda:0,1,2").build().unwrap().device(),
                    NoDevice,
                    &[reason],
                );
            }
            assert_eq!(selected(confined().min_compute_capability(10, 0)), ["cpu"]);
            assert_fails(
                confined().select("cuda:0,3").build().unwrap().device(),
                NoDevice,
                &["cuda:3", "counts only 3"],
            );
        },
    );
}

#[test]
fn a_gpu_that_gives_no_context() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_FAIL", "cuDevicePrimaryCtxRetain=46").run();
        },
        || assert_rejected(&["gives no context", "46"]),
    );
}

#[test]
fn the_usual_places_are_searched_but_never_the_working_directory() {
    in_child(
        |child| {
            let machine = Machine::new(child, &["driver"]);
            // This driver accepts only CUDA 11, which few real machines have in a place that comes first.
            child
                .env("DOUBLE_VERSION", "11080")
                .env("LD_LIBRARY_PATH", ":.")
                .0
                .current_dir(machine.path("planted"));
            machine.install("planted", 11);
            machine.add("planted", DRIVER);
            let places = [
                ("VIRTUAL_ENV", "venv", "venv/lib/python3.12/site-packages/nvidia/cublas/lib"),
                ("CONDA_PREFIX", "conda", "conda/lib"),
                ("CUDA_HOME", "toolkit", "toolkit/lib64"),
                ("LD_LIBRARY_PATH", "system", "system"),
            ];
            // Each place is added ahead of those before it.
            for (variable, root, folder) in places {
                machine.install(folder, 11);
                child.env(variable, machine.path(root)).env("FOLDER", folder).run();
            }
        },
        || {
            let report = Runtime::builder().build().unwrap().report();
            assert_eq!(report.selected()[0].name(), "cuda:0", "{report}");
            let files = loaded_files();
            assert!(files.iter().all(|file| !file.starts_with("planted")), "{files:?}");
            let is_system_wide = |path: &std::path::Path| !path.starts_with(given("DOUBLE_ROOT"));
            let cublas = report
                .libraries()
                .iter()
                .find(|library| library.name() == "cublas")
                .unwrap()
                .path()
                .unwrap();
            assert!(
                is_system_wide(cublas) || cublas.parent().unwrap().ends_with(given("FOLDER")),
                "{report}"
            );
        },
    );
}

#[test]
fn auto_starts_cuda_once_it_would_have_paid_for_itself() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
        },
        || {
            let runtime = confined().threads(1).build().unwrap();
            let place = |n: usize| {
                let square = Array2::<f32>::zeros((n, n));
                Runtime::explain(|| runtime.matmul(&square, &square).unwrap()).1.remove(0)
            };
            for _ in 0..500 {
                assert_mentions(place(16), &["cpu", "too small"]);
                assert_mentions(place(100), &["cpu", "saved 0.0ns so far"]);
            }
            assert_eq!(loaded_files(), Vec::<String>::new());
            let on_cpu = (0..100).take_while(|_| place(1024).devices()[0].is_cpu()).count();
            assert!((5..50).contains(&on_cpu), "{on_cpu}");
            assert_mentions(place(4096), &["cuda:0", "finish first", "on the CPU", "on one GPU"]);
            assert_mentions(place(16), &["cpu"]);
        },
    );
}

#[test]
fn two_physical_gpus_copy_directly_unless_the_data_does_not_arrive() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_GPUS", "9.0/1/4096/1,9.0/1/4096/1").run();
            child.env("DOUBLE_DEAD_LINKS", "1").run();
        },
        || {
            let expected = if std::env::var("DOUBLE_DEAD_LINKS").is_ok() {
                CopyStrategy::Staged
            } else {
                CopyStrategy::Peer
            };
            for selection in ["cuda", "logical:2"] {
                let runtime = confined().select(selection).build().unwrap();
                let [first, second] = runtime.devices() else { panic!("{}", runtime.report()) };
                let moved = first.upload(&arr1(&[1, 2])).unwrap().to(second).unwrap();
                assert_eq!(moved.download().unwrap(), arr1(&[1, 2]).into_dyn());
                assert_eq!(first.copy_strategy(second).unwrap(), expected);
                assert_eq!(crate::support::double::ask(c"double_context_stack"), 0);
            }
        },
    );
}

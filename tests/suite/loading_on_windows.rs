//! The loader's search and its DLLs on Windows, through the driver double.

use crate::support::assert_mentions;
use crate::support::child::{given, in_child};
use crate::support::double::{DRIVER, Machine, confined};
use anyaccel::ndarray::Array2;
use anyaccel::{Family, Runtime};
use std::path::Path;

/// Large enough to go to cuBLAS, which the double can compute.
fn assert_multiplies(runtime: &Runtime) {
    let ones = Array2::<f32>::ones((80, 80));
    assert_eq!(runtime.matmul(&ones, &ones).unwrap(), ones * 80.0);
}

#[test]
fn the_usual_places_are_searched_but_never_the_working_directory() {
    in_child(
        |child| {
            let machine = Machine::new(child, &[]);
            machine.add("windows/System32", DRIVER);
            machine.add("planted", DRIVER);
            machine.install("planted", 13);
            child.0.current_dir(machine.path("planted"));
            child.env("DOUBLE_DRIVER", machine.path("windows/System32").join(DRIVER));
            child
                .env("TEST_SystemRoot", machine.path("windows"))
                .env("PATH", ";.")
                .env("DOUBLE_COMPUTES", "1");
            let places = [
                ("VIRTUAL_ENV", "venv", "venv/Lib/site-packages/nvidia/cu13/bin/x86_64", 13),
                ("CONDA_PREFIX", "conda", "conda/Library/bin", 12),
                (
                    "TEST_ProgramFiles",
                    "programs",
                    "programs/NVIDIA GPU Computing Toolkit/CUDA/v11.8/bin",
                    11,
                ),
                ("CUDA_PATH", "tool kit é", "tool kit é/bin/x64", 13),
                ("PATH", "listed", "listed", 12),
            ];
            // Each place is added ahead of those before it.
            for (variable, root, folder, major) in places {
                machine.install(folder, major);
                child.env(variable, machine.path(root)).env("FOLDER", folder).run();
            }
        },
        || {
            // A new process gets the system's own values of these, whatever its parent asks for.
            for name in ["SystemRoot", "ProgramFiles"] {
                let value = std::env::var_os(format!("TEST_{name}")).unwrap_or_default();
                // SAFETY: on Windows, the system locks the environment.
                unsafe { std::env::set_var(name, value) };
            }
            let runtime = Runtime::builder().select("cuda").build().unwrap();
            assert_multiplies(&runtime);
            assert!(runtime.device().unwrap().stats().operations_of(Family::Product) > 0);
            let report = runtime.report();
            let folder = |name: &str| {
                let library = report.libraries().iter().find(|library| library.name() == name);
                library.and_then(|library| library.path()).and_then(Path::parent).unwrap()
            };
            assert!(folder("driver").ends_with("windows/System32"), "{report}");
            assert!(
                ["cublas", "nvrtc", "cufft"]
                    .iter()
                    .all(|name| folder(name).ends_with(given("FOLDER"))),
                "{report}"
            );
        },
    );
}

#[test]
fn a_broken_installation_is_named_and_the_cpu_serves() {
    type Damage = fn(&Machine);
    let cases: [(Damage, &str); 4] = [
        (|machine| machine.remove("driver/nvcuda.dll"), "nvcuda.dll was not found"),
        (|machine| machine.remove("cuda/nvrtc64_130_0.dll"), "nvrtc64_130_0.dll was not found"),
        (
            |machine| machine.remove_symbol("cuda/cublas64_13.dll", "cublasGemmEx"),
            "lacks the symbol cublasGemmEx",
        ),
        (
            |machine| {
                std::fs::write(machine.path("cuda/cublas64_13.dll"), "half a download").unwrap()
            },
            "cublas64_13.dll does not load",
        ),
    ];
    in_child(
        |child| {
            for (damage, reason) in cases {
                let machine = Machine::working(child);
                damage(&machine);
                child.env("REASON", reason).run();
            }
        },
        || {
            let runtime = confined().build().unwrap();
            assert!(runtime.device().unwrap().is_cpu());
            assert_multiplies(&runtime);
            assert_mentions(runtime.report(), &[&given("REASON")]);
        },
    );
}

#[test]
fn exit_is_clean_while_threads_use_the_gpu() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            (0..5).for_each(|_| child.run());
        },
        || {
            let device = confined().select("cuda").build().unwrap().device().unwrap();
            let (sender, started) = std::sync::mpsc::channel();
            for (device, sender) in vec![(device, sender); 8] {
                std::thread::spawn(move || {
                    while device
                        .zeros::<f32>([80, 80])
                        .and_then(|x| x.matmul(&x)?.download())
                        .is_ok()
                    {
                        let _ = sender.send(());
                    }
                });
            }
            assert_eq!(started.iter().take(50).count(), 50);
        },
    );
}

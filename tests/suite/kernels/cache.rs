//! The caches of compiled kernels, and what the CUDA backend owns for kernels.

use super::{values, vector};
use crate::support::assert_fails;
use crate::support::child::{Child, given, in_child};
use crate::support::devices::has_gpu;
use crate::support::double::{Machine, ask, confined};
use anyaccel::ErrorKind::Unsupported;
use anyaccel::kernel::{Edge, Filter, Input, Texture};
use anyaccel::ndarray::{Array1, s};
use anyaccel::{Device, Runtime, kernel};
use std::path::Path;

#[kernel]
fn scaled(
    #[index] i: usize,
    x: &Input<f32, 1>,
    table: &Texture<1>,
    #[constant] factor: f32,
) -> f32 {
    table.sample([x[i]]) * factor
}

/// Needs three kernels, one of them hand-written.
fn work(device: &Device, factor: f32) -> Vec<f32> {
    let table =
        Texture::new(&Array1::from(vec![1.0, 2.0, 3.0]), Filter::Nearest, Edge::Clamp).unwrap();
    let x = vector(device, &[0.0, 2.0]).slice(s![..;-1]).unwrap().try_clone().unwrap();
    values(scaled::with(&x, &table, factor).over([2]).collect().unwrap().add(1.0))
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn run_processes(child: &mut Child, folder: &Path) {
    child.env("ACCEL", "cuda").env("ACCEL_CACHE_DIR", folder).env("FACTOR", "2");
    child.env("COMPILATIONS", "3").run();
    child.env("COMPILATIONS", "0").run();
    child.env("FACTOR", "5").env("COMPILATIONS", "1").run();

    for file in files(folder) {
        let bytes = std::fs::read(&file).unwrap();
        std::fs::write(file, &bytes[..bytes.len() - 1]).unwrap();
    }
    child.env("COMPILATIONS", "3").run();

    std::fs::remove_dir_all(folder).unwrap();
    child.env("COMPILATIONS", "any");
    std::thread::scope(|scope| {
        (0..4).map(|_| child.duplicate()).for_each(|mut rival| _ = scope.spawn(move || rival.run()))
    });
    assert_eq!(files(folder).len(), 3);
    child.env("COMPILATIONS", "0").run();

    // Nobody can make a folder inside a file.
    child.env("ACCEL_CACHE_DIR", files(folder)[0].join("cache")).env("COMPILATIONS", "3").run();
}

#[test]
fn a_second_process_compiles_nothing() {
    in_child(
        |child| {
            if has_gpu("a_second_process_compiles_nothing, in part") {
                run_processes(child, tempfile::tempdir().unwrap().path());
            }
            let machine = Machine::working(child);
            run_processes(child, &machine.path("cache"));
            child
                .env("ACCEL_CACHE_DIR", machine.path("cache"))
                .env("DOUBLE_GPUS", "8.0/100/4096/1")
                .run();
            machine.install("older", 12);
            child
                .env(
                    "ACCEL_CUDA_PATH",
                    std::env::join_paths(["driver", "older"].map(|name| machine.path(name)))
                        .unwrap(),
                )
                .run();
        },
        || {
            let is_double = std::env::var_os("DOUBLE_ROOT").is_some();
            let device = if is_double { confined() } else { Runtime::builder() }
                .build()
                .unwrap()
                .device()
                .unwrap();
            let factor: f32 = given("FACTOR").parse().unwrap();
            let results = [(); 2].map(|()| work(&device, factor));
            assert!(is_double || results == [[3.0 * factor + 1.0, factor + 1.0]; 2]);
            let count = device.stats().compilations();
            assert!([count.to_string(), "any".into()].contains(&given("COMPILATIONS")), "{count}");
        },
    );
}

#[test]
fn modules_are_bounded_and_all_is_given_back() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
        },
        || {
            let device = confined().no_disk_cache().build().unwrap().device().unwrap();
            let [early, late] = [0..600, 600..800].map(|factors| {
                factors.for_each(|factor| drop(work(&device, factor as f32)));
                ask(c"double_live_objects")
            });
            assert!(late <= early + 10, "{early} objects grew to {late}");
            drop(device);
            assert_eq!(ask(c"double_live_objects"), 0);
        },
    );
}

#[test]
fn a_kernel_that_the_driver_refuses_goes_through_the_cpu() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_FAIL", "cuModuleLoadData=222").run();
        },
        || {
            let device = confined().build().unwrap().device().unwrap();
            assert_eq!(work(&device, 2.0), [7.0, 3.0]);
            assert_eq!((device.name(), device.stats().fallbacks()), ("cuda:0", 3));
            let mut x = vector(&device, &[1i32, 2, 3, 4]);
            x.index_add(&vector(&device, &[3, 3]), 0, &vector(&device, &[10, 20])).unwrap();
            assert_eq!(values(x.cumsum(0)), [1, 3, 6, 40]);
            let strict = confined().select("cuda").build().unwrap().device().unwrap();
            assert_fails(vector(&strict, &[1]).add(1).unwrap().wait(), Unsupported, &["222"]);
        },
    );
}

//! The environment, the builder, and the default runtime.

use crate::support::child::{given, in_child};
use crate::support::{assert_fails, assert_mentions};
use anyaccel::ErrorKind::{InvalidSetting, InvalidShape};
use anyaccel::ndarray::arr1;
use anyaccel::{Device, Runtime};

#[test]
fn a_mistyped_variable_is_an_error_that_lists_the_valid_values() {
    let mistakes = [
        ("ACCEL", "gpu", "auto, cpu, cuda"),
        ("ACCEL_THREADS", "0", "from 1 to"),
        ("ACCEL_PRECISION", "high", "strict, default, fast"),
        ("ACCEL_MEMORY_LIMIT", "lots", "512M"),
        ("ACCEL_CUDA_PATH", "libs", "absolute"),
    ];
    in_child(
        |child| {
            for (name, value, hint) in mistakes {
                child.env(name, value).env("NAME", name).env("HINT", hint).run();
                child.env(name, "");
            }
        },
        || {
            let parts = [&given("NAME")[..], &given(&given("NAME")), &given("HINT")];
            assert_fails(anyaccel::matmul(&arr1(&[1.0]), &arr1(&[1.0])), InvalidSetting, &parts);
            assert_fails(Device::auto(), InvalidSetting, &parts);
            assert!(Device::cpu().is_cpu());
            assert!(Runtime::builder().ignore_environment().build().is_ok());
        },
    );
}

#[test]
fn the_builder_beats_the_environment_except_for_cpu() {
    in_child(
        |child| child.env("ACCEL", " CPU ").env("ACCEL_THREADS", "5").run(),
        || {
            let threads = |runtime: Runtime| runtime.cpu().info().processors();
            assert_eq!(threads(Runtime::builder().build().unwrap()), 5);
            assert_eq!(threads(Runtime::builder().threads(2).build().unwrap()), 2);
            assert!(Runtime::builder().select("cuda").build().unwrap().device().unwrap().is_cpu());
            let deaf = Runtime::builder().ignore_environment().select("cuda:3").build().unwrap();
            assert_mentions(format!("{deaf:?}"), &["cuda:3"]);
            assert_fails(
                Runtime::builder().select("cuda:x").build(),
                InvalidSetting,
                &["cuda:x", "auto, cpu"],
            );
            assert_fails(Runtime::builder().threads(0).build(), InvalidSetting, &["threads"]);
        },
    );
}

#[test]
fn a_program_can_install_its_own_default_runtime_once() {
    in_child(
        |child| child.run(),
        || {
            let runtime = Runtime::builder().select("cpu").build().unwrap();
            runtime.install().unwrap();
            assert_eq!(anyaccel::matmul(&arr1(&[2.0]), &arr1(&[3.0])).unwrap()[()], 6.0);
            assert_eq!(runtime.stats().device("cpu").unwrap().operations(), 1);
            assert_fails(runtime.install(), InvalidSetting, &["already"]);

            let mut attempts = 0;
            let outcome = anyaccel::with_fallback(|device| {
                attempts += 1;
                device.zeros::<f32>([2])?.matmul(&device.zeros([3])?)
            });
            assert_fails(outcome, InvalidShape, &["[2]", "[3]"]);
            assert_eq!(attempts, 1);
        },
    );
}

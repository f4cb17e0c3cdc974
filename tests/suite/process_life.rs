//! Forks, exits and lost devices.

use crate::loading::assert_multiplies;
use crate::support::child::{Child, in_child};
use crate::support::devices::has_gpu;
use crate::support::double::{Machine, ask, confined};
use crate::support::{assert_fails, assert_mentions};
use anyaccel::ErrorKind::{DeviceFailure, DeviceLost};
use anyaccel::ndarray::{Array2, arr1};
use anyaccel::{Device, Runtime, Tensor};
use std::cell::RefCell;
use std::sync::{Barrier, OnceLock};

fn large_product(runtime: &Runtime) -> f32 {
    let ones = Array2::<f32>::ones((400, 400));
    runtime.matmul(&ones, &ones).unwrap()[[399, 399]]
}

/// Forks while another thread is busy in the library, and so may hold any of its locks.
fn fork_after_use() {
    let (runtime, on_cpu) =
        (Runtime::global().unwrap(), Runtime::builder().select("cpu").build().unwrap());
    let device = Device::auto().unwrap();
    let mut inherited = Some(device.upload(&arr1(&[1.0f32, 2.0])).unwrap());
    assert_eq!(large_product(&on_cpu), 400.0);
    let busy = std::sync::atomic::AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while busy.load(std::sync::atomic::Ordering::Relaxed) {
                device.zeros::<f32>([5000]).unwrap().rfft().unwrap();
            }
        });
        for _ in 0..5 {
            std::thread::sleep(std::time::Duration::from_millis(50));
            // SAFETY: the child uses only this library and the allocator, then ends at once.
            let child = unsafe { libc::fork() };
            if child == 0 {
                assert_eq!(
                    anyaccel::matmul(&arr1(&[1.0, 2.0, 3.0]), &arr1(&[4.0, 5.0, 6.0])).unwrap()[()],
                    32.0
                );
                assert_eq!([large_product(runtime), large_product(&on_cpu)], [400.0; 2]);
                assert_eq!(
                    anyaccel::rfft(&anyaccel::ndarray::Array1::<f32>::ones(5000)).unwrap()[0].re,
                    5000.0
                );
                assert!(Device::auto().unwrap().is_cpu());
                match inherited.take().unwrap().download() {
                    Ok(values) => assert!(device.is_cpu() && values[1] == 2.0),
                    error => assert_fails(error, DeviceLost, &["forked"]),
                }
                // SAFETY: ending the process is always sound.
                unsafe { libc::_exit(0) };
            }
            let mut status = -1;
            // SAFETY: the pointer is to a local.
            assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        }
        busy.store(false, std::sync::atomic::Ordering::Relaxed);
    });
    assert_eq!(inherited.unwrap().download().unwrap()[1], 2.0);
}

#[test]
fn a_forked_child_uses_the_cpu() {
    in_child(
        |child| {
            child.env("ACCEL", "cpu").run();
            child.env("ACCEL", "sim:2").run();
            if has_gpu("a_forked_child_uses_the_cpu, in part") {
                child.env("ACCEL", "cuda").run();
            }
            let _machine = Machine::working(child);
            child.env("ACCEL", "cuda").run();
        },
        fork_after_use,
    );
}

/// Returns while eight threads hold tensors, and half of them are still working.
fn leave_threads_behind() {
    static SHARED: OnceLock<Tensor<f32>> = OnceLock::new();
    static STARTED: Barrier = Barrier::new(9);
    thread_local!(static OWN: RefCell<Option<Tensor<f32>>> = const { RefCell::new(None) });
    let step = || {
        let shared = SHARED.get_or_init(|| Device::auto().unwrap().zeros([64, 64]).unwrap());
        OWN.set(Some(shared.matmul(shared).unwrap()));
    };
    for thread in 0..8 {
        std::thread::spawn(move || {
            step();
            STARTED.wait();
            loop {
                if thread % 2 == 0 { step() } else { std::thread::park() }
            }
        });
    }
    step();
    STARTED.wait();
}

#[test]
fn exit_is_clean_while_threads_hold_tensors() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            (0..100).for_each(|_| child.env("ACCEL", "cuda").run());
        },
        leave_threads_behind,
    );
}

#[test]
#[ignore = "starts CUDA 100 times"]
fn exit_is_clean_on_a_real_gpu() {
    let repeat = |child: &mut Child| {
        if has_gpu("exit_is_clean_on_a_real_gpu") {
            child.env("ACCEL", "cuda");
            let copies: Vec<Child> = (0..10).map(|_| child.duplicate()).collect();
            std::thread::scope(|scope| {
                for mut copy in copies {
                    scope.spawn(move || (0..10).for_each(|_| copy.run()));
                }
            });
        }
    };
    in_child(repeat, leave_threads_behind);
}

#[test]
fn a_sticky_error_retires_every_gpu_and_host_functions_carry_on() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_GPUS", "9.0/2/1/1,9.0/1/1/1").env("DOUBLE_LOSE_AT", "3").run();
        },
        || {
            let runtime = confined().select("cuda").fallback(true).build().unwrap();
            let tensors: Vec<_> = runtime
                .devices()
                .iter()
                .map(|device| device.upload(&arr1(&[1.0f32, 2.0])).unwrap())
                .collect();
            tensors.iter().for_each(|x| drop(x.matmul(x).unwrap()));
            assert_multiplies(&runtime);
            assert_multiplies(&runtime);
            let dot = runtime.with_fallback(|device| {
                device.upload(&arr1(&[3.0f32])).and_then(|x| x.matmul(&x)?.item())
            });
            assert_eq!(dot.unwrap(), 9.0);
            for x in &tensors {
                assert_fails(x.download(), DeviceLost, &[x.device().name(), "is lost", "700"]);
                assert_fails(x.matmul(x), DeviceLost, &["is lost"]);
            }
            assert!(
                runtime.device().unwrap().is_cpu() && runtime.devices()[0].stats().fallbacks() > 0
            );
            assert_mentions(runtime.report(), &["selected:  cpu", "700"]);
        },
    );
}

#[test]
fn a_failed_operation_poisons_its_output_and_nothing_else() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.env("DOUBLE_FAIL", "cublasGemmEx=13").run();
        },
        || {
            let device = confined().build().unwrap().device().unwrap();
            let [x, mut y] = [0; 2].map(|_| device.zeros::<f32>([200, 200]).unwrap());
            assert_fails(x.matmul_into(&x, &mut y), DeviceFailure, &["cublasGemmEx"]);
            assert_fails(y.download(), DeviceFailure, &["earlier failure", "cublasGemmEx"]);
            assert_fails(y.try_clone(), DeviceFailure, &["earlier failure"]);
            y.assign(&x).unwrap();
            assert_eq!(y.download().unwrap(), x.download().unwrap());
        },
    );
}

#[test]
fn a_dropped_runtime_leaves_nothing_behind() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
            child.env("DOUBLE_NO_POOLS", "1").run();
        },
        || {
            let runtime = confined().select("cuda").build().unwrap();
            let x = runtime.device().unwrap().upload(&Array2::<f32>::ones((600, 600))).unwrap();
            let work = || x.matmul(&x).unwrap().t().rfft().unwrap().download().unwrap();
            work();
            std::thread::scope(|scope| scope.spawn(work).join().unwrap());
            assert_eq!(
                ask(c"double_context_stack"),
                0,
                "the caller's context must be left as it was"
            );
            assert!(ask(c"double_live_objects") > 0);
            drop((x, runtime));
            assert_eq!(ask(c"double_live_objects"), 0);
        },
    );
}

#[test]
fn a_thread_that_ends_gives_its_resources_back() {
    in_child(
        |child| {
            let _machine = Machine::working(child);
            child.run();
        },
        || {
            let device = confined().select("cuda").build().unwrap().device().unwrap();
            let x = device.zeros::<f32>([8, 8]).unwrap();
            let in_use_after = |threads: usize| {
                for _ in 0..threads {
                    std::thread::scope(|scope| {
                        scope.spawn(|| x.matmul(&x).unwrap().download().unwrap()).join().unwrap()
                    });
                }
                (ask(c"double_live_objects"), device.memory().unwrap().used())
            };
            let settled = in_use_after(50);
            assert_eq!((in_use_after(200), settled.1), (settled, 8 * 8 * 4));
        },
    );
}

//! Fails each allocation, copy and launch of some work in turn. Every run must end in the right answer
//! or an error of the device's, and leave nothing behind.

use crate::support::devices::simulated;
use anyaccel::ndarray::{Array2, ArrayD, s};
use anyaccel::sim::{Fault, Simulation, When};
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Form, Reduction, Result, Runtime, blas, collective, linalg};

type Work = fn(&Runtime) -> Result<ArrayD<f32>>;

fn integers(rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(i, j)| {
        ((i * 3 + j * j) % 5) as f32 + if i == j { 40.0 } else { 0.0 }
    })
}

/// In tiles, and in place.
fn large_update(runtime: &Runtime) -> Result<ArrayD<f32>> {
    let mut c = integers(9000, 65);
    runtime
        .gemm(1.0, &integers(9000, 65), Form::Plain, &integers(65, 65), Form::Plain, 2.0, &mut c)
        .map(|()| c.into_dyn())
}

fn other_host_functions(runtime: &Runtime) -> Result<ArrayD<f32>> {
    let signal = runtime.irfft(&runtime.rfft(&integers(6, 6))?, 6)?;
    runtime.convolve(&runtime.solve(&signal, &signal)?, &signal).map(Array2::into_dyn)
}

fn tensors(device: &Device) -> Result<ArrayD<f32>> {
    let mut x = device.upload(&integers(6, 6))?;
    let sparse = CsrMatrix::from_dense(&x)?;
    let (recording, product) =
        device.record(|| sparse.matmul(&*x.t().matmul(&x)?.rfft()?.irfft(6)?))?;
    x.slice_mut(s![0, ..;2])?.fill(1.0)?;
    recording.replay()?;
    let solved = linalg::solve(&*sparse.matmul_sparse(&sparse)?.to_dense()?, &product)?;
    solved.mul(&blas::nrm2(&x.slice(s![1, ..])?)?)?.sum_axes([0])?.download()
}

fn two_devices(runtime: &Runtime) -> Result<ArrayD<f32>> {
    let x = runtime.devices()[0].upload(&integers(6, 6))?;
    let mut both = [x.t().to(&runtime.devices()[1])?, x];
    collective::all_reduce(&mut both, Reduction::Sum)?;
    let [y, x] = both;
    y.add(&x.to(y.device())?)?.download()
}

/// `must_succeed` says that fallback is allowed and covers this work.
fn check(
    outcome: Result<ArrayD<f32>>,
    expected: &ArrayD<f32>,
    must_succeed: bool,
    case: &str,
) -> bool {
    match &outcome {
        Ok(result) => assert!(
            result.iter().zip(expected).all(|(x, y)| (x - y).abs() <= 1e-3 * (1.0 + y.abs())),
            "{case}"
        ),
        Err(error) => assert!(error.is_device_failure() && !must_succeed, "{case}: {error:?}"),
    }
    outcome.is_err()
}

#[test]
fn every_step_fails_in_turn_on_simulated_devices() {
    let works: [(&str, Work, bool); 4] = [
        ("a large update", large_update, true),
        ("other host functions", other_host_functions, true),
        ("tensors", |runtime| runtime.with_fallback(tensors), true),
        ("two devices", two_devices, false),
    ];
    for (name, work, is_covered) in works {
        let expected = work(&simulated(Simulation::new(2)).build().unwrap()).unwrap();
        for fault in [Fault::OutOfMemory, Fault::FailedCopy, Fault::FailedLaunch, Fault::LostDevice]
        {
            // Without fallback, a fault that stays must show. When it no longer does, its turn never came.
            for nth in 1.. {
                let runs = [
                    (When::Nth(nth), true),
                    (When::From(nth), true),
                    (When::Nth(nth), false),
                    (When::From(nth), false),
                ];
                let failures = runs.map(|(when, fallback)| {
                    let devices = if is_covered && nth % 2 == 0 && fallback {
                        2
                    } else {
                        1 + usize::from(!is_covered)
                    };
                    let runtime = simulated(Simulation::new(devices).fault(0, fault, when))
                        .fallback(fallback)
                        .build()
                        .unwrap();
                    let case = format!("{name}, {fault:?} {when:?}, fallback {fallback}");
                    let failed = check(work(&runtime), &expected, fallback && is_covered, &case);
                    for device in runtime.devices() {
                        assert_eq!(
                            device.memory().map_or(0, |memory| memory.used()),
                            0,
                            "{case} leaks"
                        );
                    }
                    failed
                });
                if !failures[3] {
                    assert!(nth > 1, "{name} never meets {fault:?}");
                    break;
                }
            }
        }
    }
}

#[cfg(all(target_os = "linux", feature = "cuda"))]
mod through_the_double {
    use super::*;
    use crate::support::child::{given, in_child};
    use crate::support::double::{Machine, ask, confined, tell};

    /// Only what the double can compute: products by cuBLAS, and plain copies.
    fn work(runtime: &Runtime) -> Result<ArrayD<f32>> {
        let mut tall = large_update(runtime)?;
        let square = runtime.with_fallback(|device| {
            let (x, mut y) = (device.upload(&integers(65, 65))?, device.zeros([65, 65])?);
            let (recording, ()) = device
                .record(|| y.gemm(1.0, &x, Form::Plain, &*x.try_clone()?, Form::Transposed, 1.0))?;
            recording.replay()?;
            y.to(if device.is_cpu() { device } else { &runtime.devices()[1] })?
                .to(device)?
                .download()
        })?;
        tall.slice_mut(s![..65, ..]).assign(&square);
        Ok(tall)
    }

    fn machine(child: &mut crate::support::child::Child) -> Machine {
        let machine = Machine::working(child);
        child.env("DOUBLE_GPUS", "9.0/2/999/1,9.0/1/999/1").env("DOUBLE_COMPUTES", "1");
        machine
    }

    fn attempt(fallback: bool) -> Result<ArrayD<f32>> {
        work(&confined().select("cuda").threads(2).fallback(fallback).build()?)
    }

    #[test]
    fn every_call_fails_in_turn() {
        in_child(
            |child| {
                let _machine = machine(child);
                child.run();
            },
            || {
                let expected = attempt(false).unwrap();
                let steps = ask(c"double_steps");
                assert!(steps > 40 && ask(c"double_live_objects") == 0);
                for (step, status) in (1..=steps).flat_map(|step| [(step, 2), (step, 999)]) {
                    let (fallback, case) =
                        ((step + status) % 3 != 0, format!("step {step} gives {status}"));
                    tell(c"double_fail_step", [step, status]);
                    check(attempt(fallback), &expected, fallback, &case);
                    assert_eq!(
                        [ask(c"double_live_objects"), ask(c"double_context_stack")],
                        [0; 2],
                        "{case} leaks"
                    );
                }
            },
        );
    }

    #[test]
    fn a_sticky_error_comes_at_every_call_in_turn() {
        in_child(
            |child| {
                let machine = machine(child);
                let ended = machine.path("ended");
                (1..).take_while(|_| !ended.exists()).for_each(|step: u32| {
                    child.env("STEP", step.to_string()).env("ENDED", &ended).run()
                });
            },
            || {
                let expected = attempt(false).unwrap();
                let step = given("STEP").parse().unwrap();
                if step >= ask(c"double_steps") {
                    std::fs::write(given("ENDED"), "").unwrap();
                }
                tell(c"double_fail_step", [step, 700]);
                check(attempt(true), &expected, true, &format!("step {step}"));
            },
        );
    }
}

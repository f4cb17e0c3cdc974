//! Indices out of bounds and divisions by zero.

use super::{everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::devices::{on_every_device, simulated};
use anyaccel::ErrorKind::KernelFault;
use anyaccel::kernel::{Atomic, Block, Input};
use anyaccel::ndarray::{arr1, s};
use anyaccel::sim::{self, Simulation};
use anyaccel::{Result, Tensor, kernel};

const LOOK_UP_LINE: u32 = line!() + 3;
#[kernel]
fn look_up(index: &i64, table: &Input<f32, 1>) -> f32 {
    table[*index as usize]
}

#[kernel]
fn misstep(kind: &u32, table: &Input<f32, 2>, bins: &Atomic<i32, 1>, zero: usize) -> f32 {
    let mut local = [1.0; 3];
    match *kind {
        0 => local[0] = table[[zero, 2]],
        1 => local[0] = table[[zero - 1, 0]],
        2 => local[0] = local[zero + 3],
        3 => local[zero + 1000] = 5.0,
        4 => _ = bins.fetch_add(zero + 1, 1),
        5 => {
            let mut i = 0;
            while table[[i, 0]] == 0.0 {
                i += 1;
            }
        }
        6 => {
            for i in 0..zero - 1 {
                local[0] += table[[i, 0]];
            }
        }
        7 => local[0] = (7 / zero) as f32,
        8 => local[0] = (7 % zero as i8) as f32,
        9 => local[0] = 7usize.div_ceil(zero) as f32,
        10 => for _ in (0..5).step_by(zero) {},
        _ => local[0] = 1.0 / zero as f32,
    }
    local[0]
}

/// The CPU fails at the launch, and other devices at the wait.
fn awaited<T: anyaccel::Element>(outcome: Result<Tensor<T>>) -> Result<()> {
    outcome?.download().map(drop)
}

#[test]
fn every_misstep_is_an_error_and_the_device_goes_on() {
    everywhere(|device| {
        let (table, mut bins) = (device.zeros::<f32>([3, 2]).unwrap(), vector(device, &[0, 0]));
        for kind in 0..=10 {
            let mut kinds = [11; 1000];
            kinds[777] = kind;
            let outcome = misstep::launch(
                vector(device, &kinds),
                &table,
                &mut bins.slice_mut(s![..1]).unwrap(),
                0,
            );
            assert_fails(
                awaited(outcome),
                KernelFault,
                &["`misstep`", if kind < 7 { "out of bounds" } else { "by zero" }],
            );
            bins.fill(0).unwrap();
            assert_eq!(
                values(misstep::launch(vector(device, &[11]), &table, &mut bins, 0)),
                [f32::INFINITY]
            );
        }
        for (table, index) in [(&[1.0, 2.0][..], 2), (&[1.0], -1), (&[1.0], i64::MIN), (&[], 0)] {
            let outcome = look_up::launch(vector(device, &[index]), &vector(device, table));
            assert_fails(awaited(outcome), KernelFault, &[&format!("on line {LOOK_UP_LINE}")]);
        }
        let outcome =
            look_up::with(device.arange(100_000).unwrap(), &device.zeros([99_999]).unwrap()).sum();
        assert_fails(awaited(outcome), KernelFault, &["`look_up`"]);
    });
}

#[test]
fn a_late_fault_reaches_what_is_computed_from_it_and_nothing_else() {
    on_every_device(None, |runtime, device| {
        let table = vector(device, &[1.0f32, 2.0]);
        let good = look_up::launch(vector(device, &[1, 0]), &table).unwrap();
        let Ok(mut bad) = look_up::launch(vector(device, &[0, 2]), &table) else {
            return assert!(device.is_cpu());
        };
        let mut partly = device.zeros::<f32>([3]).unwrap();
        partly.slice_mut(s![1..]).unwrap().assign(&bad).unwrap();
        partly.slice_mut(s![..1]).unwrap().upload_from(&arr1(&[1.0])).unwrap();
        let (other, unrelated) = (runtime.devices().last().unwrap(), good.add(&good));
        let derived = [
            good.add(&bad),
            good.matmul(&bad),
            bad.sum().and_then(|sum| sum.to(other)),
            Ok(partly),
        ];
        device.synchronize().unwrap();
        assert_eq!(values(unrelated), [4.0, 2.0]);
        for tensor in derived {
            assert_fails(awaited(tensor), KernelFault, &["`look_up`"]);
        }
        assert_fails(bad.is_ready(), KernelFault, &[]);
        good.add_into(1.0, &mut bad).unwrap();
        assert_eq!(values(Ok(bad)), [3.0, 2.0]);
    });
}

#[test]
fn a_fault_survives_a_long_loop_that_nobody_waits_for() {
    let run = |device: &anyaccel::Device, steps: usize| {
        let ([good, bad], mut x) =
            ([0, 1].map(|index| vector(device, &[index])), vector(device, &[5.0f32]));
        let mut before = x.try_clone()?;
        for step in 0..steps {
            if step == 100 {
                before = x.try_clone()?;
            }
            x = look_up::launch(if step == 100 { &bad } else { &good }, &x)?;
        }
        Ok((before, x))
    };
    everywhere(|device| match run(device, 3000) {
        Ok((before, after)) => {
            assert_fails(after.wait(), KernelFault, &[]);
            assert_eq!(values(Ok(before)), [5.0]);
        }
        failed => assert_fails(failed, KernelFault, &[]),
    });

    // Nothing can be settled while the stream is held, so the whole chain is still there.
    let device = simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let pause = sim::pause(&device).unwrap();
    let (_, after) = run(&device, 30_000).unwrap();
    drop(pause);
    assert_fails(after.wait(), KernelFault, &[]);
}

/// Each index can be just one too great.
#[kernel]
fn barely_outside(block: &Block<8>, kind: &u32) -> u8 {
    let mut shared = block.shared::<[u8; 8]>();
    block.each(|thread| match *kind {
        0 => shared[thread + 1] = 1,
        1 => shared[thread / 7 + thread % 8] = 1,
        2 => shared[(thread & 4) / 4 + thread] = 1,
        3 => shared[if thread == 0 { 8 } else { thread }] = 1,
        4 => shared[thread - 1] = 1,
        5 => {
            for i in thread + 8..9 {
                shared[i] = 1
            }
        }
        6 => {
            for i in (thread + 8..=8).rev() {
                shared[i] = 1
            }
        }
        _ => {
            for i in (thread..8).step_by(8) {
                shared[i] = 1
            }
        }
    });
    shared[7]
}

#[test]
fn no_check_is_dropped_that_can_fail() {
    everywhere(|device| {
        let run = |kind| barely_outside::launch(vector(device, &[kind]));
        assert_eq!(values(run(7)), [1]);
        for kind in 0..7 {
            assert_fails(awaited(run(kind)), KernelFault, &["out of bounds"]);
        }
    });
}

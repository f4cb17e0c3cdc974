//! What simulated faults do, and how host functions get past them.

use crate::products::check_gemm;
use crate::support::assert_fails;
use crate::support::devices::simulated;
use anyaccel::ErrorKind::{
    DeviceFailure, DeviceLost, InvalidArgument, InvalidSetting, OutOfMemory,
};
use anyaccel::ndarray::{Array2, arr1, s};
use anyaccel::sim::{self, Fault, Simulation, When};
use anyaccel::{Device, Family, Form};
use std::time::Duration;

#[test]
fn a_late_failure_poisons_what_is_computed_from_it_and_nothing_else() {
    let runtime = simulated(Simulation::new(2)).build().unwrap();
    let [device, other] = runtime.devices() else { unreachable!() };
    device.copy_strategy(other).unwrap();
    let good = device.upload(&arr1(&[1.0, 2.0])).unwrap();
    sim::inject(device, Fault::FailedCopy).unwrap();
    let mut bad = device.upload(&arr1(&[3.0, 4.0])).unwrap();
    let derived = bad.matmul(&good).unwrap();
    for outcome in [bad.wait(), derived.item().map(drop), derived.to(other).unwrap().wait()] {
        assert_fails(outcome, DeviceFailure, &["failed a copy to sim:0"]);
    }
    device.synchronize().unwrap();
    assert_eq!(good.matmul(&good).unwrap().item().unwrap(), 5.0);
    bad.slice_mut(s![0]).unwrap().fill(0.0).unwrap();
    assert_fails(bad.download(), DeviceFailure, &["failed a copy"]);
    bad.assign(&good).unwrap();
    assert_eq!(bad.download().unwrap().sum(), 3.0);
}

#[test]
fn a_lost_device_takes_only_its_own_tensors() {
    let runtime = simulated(Simulation::new(2)).build().unwrap();
    let [doomed, survivor] = runtime.devices() else { unreachable!() };
    let mut kept = survivor.upload(&arr1(&[1.0f32, 2.0])).unwrap();
    let copy = kept.to(doomed).unwrap();
    sim::inject(doomed, Fault::LostDevice).unwrap();
    assert_fails(copy.matmul(&copy).and_then(|dot| dot.item()), DeviceLost, &["sim:0"]);
    assert_fails(copy.download(), DeviceLost, &["sim:0 is lost"]);
    kept.fill(3.0).unwrap();
    assert_eq!(kept.download().unwrap().sum(), 6.0);
    assert_eq!(runtime.device().unwrap(), *survivor);
}

#[test]
fn a_corrupt_copy_is_silent_but_never_makes_an_invalid_bool() {
    let device = simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    sim::inject(&device, Fault::CorruptCopy).unwrap();
    assert_eq!(device.upload(&arr1(&[4u8])).unwrap().item().unwrap(), 5);
    sim::inject(&device, Fault::CorruptCopy).unwrap();
    assert!(!device.upload(&arr1(&[true])).unwrap().item().unwrap());
}

#[test]
fn the_seed_decides_which_calls_fail() {
    let failures = |seed| {
        let simulation =
            Simulation::new(1).seed(seed).fault(0, Fault::OutOfMemory, When::Chance(0.3));
        let device = simulated(simulation).build().unwrap().device().unwrap();
        (0..200)
            .filter(|_| device.zeros::<u8>([1]).is_err_and(|error| error.kind() == OutOfMemory))
            .collect::<Vec<_>>()
    };
    assert!(failures(1) == failures(1) && failures(1) != failures(2));
    assert!((40..80).contains(&failures(1).len()));
}

#[test]
fn an_update_in_place_is_right_wherever_a_fault_strikes() {
    for fault in [Fault::OutOfMemory, Fault::LostDevice, Fault::FailedCopy] {
        for (devices, when) in
            [1, 2, 3, 5, 8, 13].into_iter().flat_map(|n| [(1, When::From(n)), (2, When::Nth(n))])
        {
            let simulation = Simulation::new(devices)
                .memory(6 << 20)
                .delay(Duration::ZERO..=Duration::from_micros(200));
            let runtime =
                simulated(simulation.fault(0, fault, when)).fallback(true).build().unwrap();
            let (ones, mut c) =
                (Array2::<f32>::ones((40_000, 16)), Array2::<f32>::ones((40_000, 64)));
            runtime
                .gemm(1.0, &ones, Form::Plain, &Array2::ones((16, 64)), Form::Plain, 2.0, &mut c)
                .unwrap();
            assert!(c.iter().all(|&x| x == 18.0), "{fault:?} {when:?}");
            let on_cpu = runtime.cpu().stats().operations_of(Family::Product);
            assert_eq!(on_cpu > 0, devices == 1, "{fault:?} {when:?}\n{}", runtime.stats());
            for device in runtime.devices() {
                assert_eq!(
                    device.memory().map_or(0, |memory| memory.used()),
                    0,
                    "{fault:?} {when:?} leaks"
                );
            }
        }
    }
}

#[test]
fn without_fallback_a_fault_is_the_calls_error() {
    let runtime =
        simulated(Simulation::new(2).fault(1, Fault::LostDevice, When::Nth(1))).build().unwrap();
    let (tall, small) = (Array2::<f32>::ones((40_000, 64)), Array2::ones((64, 64)));
    assert_fails(runtime.matmul(&tall, &small), DeviceLost, &["sim:1"]);
    assert_eq!(runtime.cpu().stats().operations(), 0);
    check_gemm::<f32>(&runtime, &runtime.device().unwrap(), [&[4, 5], &[5, 6], &[4, 6]], 1);
}

#[test]
fn a_simulation_that_makes_no_sense_is_refused() {
    let mistakes = [
        (Simulation::new(0), "from 1 to 64"),
        (Simulation::new(2).links([(0, 2)]), "no device 2"),
        (Simulation::new(1).fault(0, Fault::FailedCopy, When::Nth(0)), "count from 1"),
        (Simulation::new(1).fault(0, Fault::FailedCopy, When::Chance(f64::NAN)), "from 0 to 1"),
        (Simulation::new(1).delay(Duration::MAX..=Duration::ZERO), "empty"),
    ];
    for (simulation, hint) in mistakes {
        assert_fails(simulated(simulation).build(), InvalidSetting, &[hint]);
    }
    assert_fails(
        sim::inject(&Device::cpu(), Fault::LostDevice),
        InvalidArgument,
        &["not a simulated device"],
    );
}

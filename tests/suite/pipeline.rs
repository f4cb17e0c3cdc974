//! Host work that is cut into tiles: over several devices, and through little memory.

use crate::fft::{Case, check_all};
use crate::products::{Expected, check_gemm};
use crate::support::arrangement::{Placed, Strides};
use crate::support::devices::{on_every_device, on_every_selection, simulated};
use crate::support::numbers::{Number, Random};
use crate::support::{assert_fails, assert_mentions};
use anyaccel::half::f16;
use anyaccel::ndarray::{Array2, ArrayD};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::sim::{self, Simulation};
use anyaccel::{DType, Error, ErrorKind, Family, Form, Panels, Runtime};

const LIMIT: u64 = 4 << 20;

fn counts(runtime: &Runtime, family: Family) -> Vec<u64> {
    runtime.devices().iter().map(|device| device.stats().operations_of(family)).collect()
}

/// The tensors of these checks go to the CPU, so only the host functions use the devices.
fn check_through_little_memory(family: Family, precision: DType, check: impl Fn(&Runtime)) {
    on_every_selection(|builder| {
        let runtime = builder.memory_limit(LIMIT).build().unwrap();
        check(&runtime);
        for (device, count) in runtime.devices().iter().zip(counts(&runtime, family)) {
            let fallbacks = device.stats().fallbacks();
            match precision == DType::F64 && device.info().capabilities().f64_is_emulated {
                // The CPU takes the pieces that are in double precision.
                true => assert!(count + fallbacks > 1, "{}", runtime.stats()),
                false => assert!(count > 1 && fallbacks == 0, "{}", runtime.stats()),
            }
            assert!(device.is_cpu() || device.memory().unwrap().peak() <= LIMIT);
        }
    });
}

#[test]
fn products_larger_than_the_memory_limit() {
    check_through_little_memory(Family::Product, DType::F64, |runtime| {
        let cpu = runtime.cpu();
        // Neither factor fits; only the sum is long.
        check_gemm::<f64>(runtime, cpu, [&[420, 1300], &[1300, 400], &[420, 400]], 3);
        check_gemm::<f64>(runtime, cpu, [&[3, 300_000], &[300_000, 2], &[3, 2]], 4);
        check_gemm::<Complex64>(runtime, cpu, [&[300_000], &[300_000], &[]], 5);
    });
    check_through_little_memory(Family::Product, DType::F32, |runtime| {
        let cpu = runtime.cpu();
        // One factor fits; only the sum is long; a batch; a batch with one factor.
        check_gemm::<f32>(runtime, cpu, [&[9000, 100], &[100, 120], &[9000, 120]], 1);
        check_gemm::<Complex32>(runtime, cpu, [&[100, 120], &[120, 5000], &[100, 5000]], 2);
        check_gemm::<f16>(runtime, cpu, [&[40, 50_000], &[50_000, 40], &[40, 40]], 6);
        check_gemm::<f32>(runtime, cpu, [&[9, 50, 30, 40], &[9, 1, 40, 50], &[9, 50, 30, 50]], 7);
        check_gemm::<f32>(runtime, cpu, [&[2, 900, 600], &[600, 20], &[2, 900, 20]], 8);
    });
}

#[test]
fn transforms_larger_than_the_memory_limit() {
    check_through_little_memory(Family::Fft, DType::F32, |runtime| {
        check_all::<f32>(
            runtime,
            runtime.cpu(),
            &Case::new(&[32_768, 16], &[1]),
            Strides::RowMajor,
            3,
        );
    });
    check_through_little_memory(Family::Fft, DType::F64, |runtime| {
        check_all::<f64>(
            runtime,
            runtime.cpu(),
            &Case::new(&[16_384, 16], &[1]),
            Strides::RowMajor,
            1,
        );
        check_all::<f64>(
            runtime,
            runtime.cpu(),
            &Case::new(&[512, 512], &[0, 1]),
            Strides::RowMajor,
            2,
        );
    });
}

#[test]
fn one_transform_that_cannot_fit_fails_or_falls_back() {
    let (settings, signal) =
        (simulated(Simulation::new(1).memory(1 << 20)), Random(1).array::<f64>(&[1 << 19]));
    assert_fails(
        settings.clone().build().unwrap().rfft(&signal),
        ErrorKind::OutOfMemory,
        &["memory limit of 1.0 MiB"],
    );
    let runtime = settings.fallback(true).build().unwrap();
    assert!((runtime.rfft(&signal).unwrap()[0].re - signal.sum()).abs() < 1e-9);
    assert_eq!(
        (runtime.devices()[0].stats().fallbacks(), runtime.cpu().stats().operations()),
        (1, 1)
    );
}

#[test]
fn large_work_is_shared_and_small_work_is_not() {
    on_every_selection(|builder| {
        let (runtime, random) = (builder.build().unwrap(), &mut Random(4));
        let [small, a, b] =
            [[8, 8], [4000, 200], [200, 300]].map(|shape| random.array::<f32>(&shape));
        let (_, placements) = Runtime::explain(|| runtime.matmul(&small, &small).unwrap());
        assert_eq!(placements[0].devices(), &runtime.devices()[..1]);
        let (product, placements) = Runtime::explain(|| runtime.matmul(&a, &b).unwrap());
        Expected::plain(&a, &b).check(&product);
        assert_eq!(placements[0].devices(), runtime.devices());
        assert!(counts(&runtime, Family::Product).iter().all(|&count| count > 0));
        if let [device, _, ..] = runtime.devices() {
            let uploaded: u64 =
                runtime.devices().iter().map(|device| device.stats().bytes_uploaded()).sum();
            let once_each = 2 * small.len() + a.len() + runtime.devices().len() * b.len();
            assert_eq!(
                uploaded,
                4 * once_each as u64,
                "the shared factor goes to each device once"
            );
            assert_mentions(&placements[0], &[device.name(), "selection"]);
        }
    });
}

#[test]
fn a_slow_device_gets_less_of_the_work() {
    let runtime = simulated(Simulation::new(2)).threads(1).build().unwrap();
    let [a, b] = [[40_000, 100], [100, 100]].map(|shape| Random(5).array::<f32>(&shape));
    let ([slow, fast], (sender, receiver)) =
        ([0, 1].map(|index| &runtime.devices()[index]), std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        // The calling thread is the first device's only lane.
        let product = scope.spawn(|| {
            sender.send(sim::pause(slow).unwrap()).unwrap();
            runtime.matmul(&a, &b).unwrap()
        });
        let pause = receiver.recv().unwrap();
        while fast.stats().bytes_downloaded() < 4 * a.len() as u64 * 9 / 10
            && !product.is_finished()
        {
            std::thread::yield_now();
        }
        drop(pause);
        Expected::plain(&a, &b).check(&product.join().unwrap());
    });
    let tiles = counts(&runtime, Family::Product);
    assert!(tiles[0] > 0 && tiles[1] > 5 * tiles[0], "{tiles:?}");
}

#[test]
fn a_closure_sees_each_panel_in_order_and_memory_stays_bounded() {
    on_every_selection(|builder| {
        let (runtime, random) = (builder.memory_limit(LIMIT).build().unwrap(), &mut Random(6));
        let device = runtime.device().unwrap();
        let input = Placed::<f32>::new(runtime.cpu(), &[60_000, 30], Strides::Any, random);
        let mut output = Placed::<f32>::new(runtime.cpu(), &[60_000, 20], Strides::Any, random);
        let weights = random.array::<f32>(&[30, 20]);
        let (on_device, mut next) = (device.upload(&weights).unwrap(), 0);
        let outcome = input.with_host(|input| {
            Panels::new(&device).map(&input, &mut output.host_mut(), |rows, panel, result| {
                assert_eq!((rows.start, panel.shape()), (next, &[rows.len(), 30][..]));
                next = rows.end;
                result.gemm(1.0, panel, Form::Plain, &on_device, Form::Plain, 1.0)
            })
        });
        outcome.unwrap();
        Expected::plain(&input.values(), &weights).check(&output.outputs()[1]);
        assert!(device.is_cpu() || device.memory().unwrap().peak() <= LIMIT);
    });
}

#[test]
fn panels_along_another_axis_and_their_errors() {
    on_every_device(None, |_, device| {
        let (values, mut seen) =
            (Array2::from_shape_fn((3, 10), |(i, j)| i as i32 * 10 + j as i32), Vec::new());
        let columns = Panels::new(device).axis(1).len(4);
        columns
            .for_each(&values, |range, panel| {
                panel.download().map(|panel| seen.push((range, panel.sum())))
            })
            .unwrap();
        assert_eq!(seen, [(0..4, 138), (4..8, 186), (8..10, 111)]);

        let stop = |_, _: &_| Err(Error::new(ErrorKind::InvalidArgument, "enough"));
        assert_fails(
            columns.clone().len(1).for_each(&values, stop),
            ErrorKind::InvalidArgument,
            &["enough"],
        );
        columns.for_each(&Array2::<i32>::zeros((3, 0)), stop).unwrap();
        assert_fails(
            columns.clone().axis(2).for_each(&values, stop),
            ErrorKind::InvalidShape,
            &["no axis 2"],
        );
        assert_fails(
            columns.clone().len(0).for_each(&values, stop),
            ErrorKind::InvalidArgument,
            &["length 0"],
        );
        let mismatched = columns.map(
            &values,
            &mut ArrayD::from_elem(vec![3, 9], f32::of(0.0)),
            |_, _, _| Ok(()),
        );
        assert_fails(mismatched, ErrorKind::InvalidShape, &["[3, 10]", "[3, 9]"]);
    });
}

#[test]
fn a_transposed_input_is_never_copied_whole() {
    let runtime = simulated(Simulation::new(1).memory(LIMIT)).threads(1).build().unwrap();
    let (wide, narrow) = (Array2::<f32>::ones((64, 200_000)), Array2::ones((64, 2)));
    let largest = crate::small_calls::largest_allocation(|| {
        assert!(runtime.matmul(&wide.t(), &narrow).unwrap().iter().all(|&x| x == 64.0));
    });
    assert!(largest <= LIMIT as usize, "{largest}");
}

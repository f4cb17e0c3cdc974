//! Parameters, shapes and layouts.

use super::{everywhere, values, vector};
use crate::support::arrangement::{Placed, Strides};
use crate::support::devices::on_every_device;
use crate::support::numbers::Random;
use crate::support::{assert_fails, assert_mentions, check_property};
use anyaccel::ErrorKind::{DeviceMismatch, InvalidArgument, InvalidShape};
use anyaccel::kernel::{Atomic, AtomicNumber, Cast, Input};
use anyaccel::ndarray::{Array2, ArrayD, Dimension, Zip, array, s};
use anyaccel::num_complex::Complex64;
use anyaccel::{DeviceKind, kernel};
use proptest::prelude::*;

#[kernel]
fn mix(
    first: &mut f32,
    second: &mut f64,
    x: &f32,
    y: &f64,
    weights: [f32; 3],
    turn: Complex64,
) -> f32 {
    *first = *first * weights[0] + x * weights[2];
    *second += y * turn.im - f64::from(*x) * turn.re;
    *first - weights[1]
}

#[test]
fn elements_are_read_and_written_through_any_strides() {
    let shapes = prop::collection::vec(prop::sample::select(&[1usize, 2, 3, 4, 8, 21]), 0..4);
    everywhere(|device| {
        check_property(30, &(shapes.clone(), any::<u64>()), |(shape, seed)| {
            let random = &mut Random(seed);
            let [mut first, mut results] =
                [(); 2].map(|()| Placed::<f32>::new(device, &shape, Strides::Any, random));
            let mut second = Placed::<f64>::new(device, &shape, Strides::Any, random);
            let x = Placed::<f32>::new(device, &shape, Strides::AnyOrRepeated, random);
            let y = Placed::<f64>::new(
                device,
                &shape[shape.len() / 2..],
                Strides::AnyOrRepeated,
                random,
            );
            let (weights, turn) = ([0.5, 2.0, -3.0], Complex64::new(0.25, 7.0));
            mix::with(
                &mut first.tensor_mut(),
                &mut second.tensor_mut(),
                x.tensor(),
                y.tensor(),
                weights,
                turn,
            )
            .collect_into(&mut results.tensor_mut())
            .unwrap();
            Zip::from(first.host_mut())
                .and(second.host_mut())
                .and(results.host_mut())
                .and(&x.values())
                .and_broadcast(&y.values())
                .for_each(|first, second, result, x, y| {
                    *result = mix(first, second, x, y, weights, turn)
                });
            assert!(
                [first.outputs(), results.outputs()]
                    .iter()
                    .all(|[ours, reference]| ours == reference)
            );
            assert_eq!(second.outputs()[0], second.outputs()[1]);
            x.assert_unchanged();
        })
    });
}

#[kernel]
fn axpy(y: &mut f32, x: &f32, a: &f32) {
    *y += a * x;
}

#[test]
fn lengths_round_every_row_vector_and_thread_boundary() {
    everywhere(|device| {
        for len in [0, 1, 3, 4, 5, 255, 1025, 4099, 700_001] {
            let x = ArrayD::from_shape_fn(vec![len + 1], |i| (i[0] % 1000) as f32);
            let (on_device, mut y) = (device.upload(&x).unwrap(), device.upload(&x).unwrap());
            let mut all_but_last = y.slice_mut(s![..len]).unwrap();
            axpy::launch(&mut all_but_last, on_device.slice(s![..len]).unwrap(), 2.0).unwrap();
            axpy::launch(
                &mut all_but_last,
                on_device.slice(s![1..]).unwrap(),
                vector(device, &[-1.0]),
            )
            .unwrap();
            let expected = |i: usize| if i == len { x[i] } else { 3.0 * x[i] - x[i + 1] };
            assert!(
                y.download().unwrap().iter().enumerate().all(|(i, &y)| y == expected(i)),
                "{len}"
            );
        }
    });
}

#[kernel]
fn coordinates(output: &mut i64, #[index] [i, j, k]: [usize; 3]) {
    *output = (i * 1_000_000 + j * 1000 + k) as i64;
}

#[kernel]
fn position(#[index] position: usize) -> i64 {
    position as i64
}

#[test]
fn an_invocation_knows_its_index_whatever_the_layout() {
    everywhere(|device| {
        for shape in [[2, 3, 4], [5, 1, 1], [1, 7, 1], [1, 1, 1], [3, 300, 257]] {
            let mut reversed = device.zeros([shape[2], shape[1], shape[0]]).unwrap();
            coordinates::launch(&mut reversed.view_mut().into_t()).unwrap();
            let expected = ArrayD::from_shape_fn(&shape[..], |at| {
                at.slice().iter().fold(0, |sum, &i| sum * 1000 + i as i64)
            });
            assert_eq!(reversed.t().download().unwrap(), expected);
            let in_order = Vec::from_iter(0..expected.len() as i64);
            position::with().collect_into(&mut reversed.view_mut().into_t()).unwrap();
            assert_eq!(values(reversed.t().try_clone()), in_order);
            assert_eq!(values(position::with().on(device).over(shape).collect()), in_order);
            let sums = values(position::with().on(device).over(shape).sum_axes([0, 2]));
            let expected = ArrayD::from_shape_vec(&shape[..], in_order).unwrap();
            assert_eq!(
                sums,
                Vec::from_iter((0..shape[1]).map(|j| expected.slice(s![.., j, ..]).sum()))
            );
        }
    });
}

#[kernel(helper)]
fn wrapped(field: &Input<f32, 2>, i: usize, j: usize) -> f32 {
    let [rows, columns] = field.shape();
    field[[i % rows, j % columns]]
}

#[kernel]
fn stencil(#[index] [i, j]: [usize; 2], field: &Input<f32, 2>, order: &Input<u32, 1>) -> f32 {
    wrapped(field, i + 1, j) - field[[i, order[j % order.len()] as usize]]
}

#[test]
fn stencils_and_gathers_read_any_element() {
    everywhere(|device| {
        for seed in 0..8 {
            let field =
                Placed::<f32>::new(device, &[9, 14], Strides::AnyOrRepeated, &mut Random(seed));
            let (host, order) = (field.values(), [13u32, 0, 5]);
            let result =
                stencil::with(&field.tensor(), &vector(device, &order)).over([9, 14]).collect();
            let expected = Array2::from_shape_fn((9, 14), |(i, j)| {
                host[[(i + 1) % 9, j]] - host[[i, order[j % 3] as usize]]
            });
            assert_eq!(result.unwrap().download().unwrap(), expected.into_dyn());
        }
    });
}

#[kernel]
fn relax(x: &mut f64, target: &f64) -> f64 {
    let step = (target - *x) / 2.0;
    *x += step;
    step.abs()
}

#[test]
fn a_map_reduce_runs_each_invocation_once() {
    everywhere(|device| {
        let mut x = device.zeros::<f64>([300, 700]).unwrap();
        let target = device.arange::<f64>(700).unwrap();
        assert_eq!(values(relax::with(&mut x, &target).sum()), [300.0 * 699.0 * 700.0 / 4.0]);
        assert_eq!(
            values(relax::with(&mut x, &target).max_axes([0])),
            Vec::from_iter((0..700).map(|j| f64::from(j) / 4.0))
        );
        assert_eq!(values(relax::with(&mut x, &target).argmax_axes([1])), [699; 300]);
        assert!(x.download().unwrap().indexed_iter().all(|(at, &x)| x == at[1] as f64 * 0.875));
    });
}

#[kernel]
fn histogram<T: AtomicNumber>(x: &i32, totals: &Atomic<T, 2>) {
    let (bin, value) = (x.rem_euclid(5) as usize, x.cast::<T>());
    totals.fetch_add([0, bin], value);
    totals.fetch_min([1, bin], value);
    totals.fetch_max([2, bin], value);
}

#[kernel]
fn ticket(counter: &Atomic<u32, 1>) -> u32 {
    counter.fetch_add(0, 1)
}

#[test]
fn atomics_lose_no_update() {
    fn check<T: AtomicNumber>() {
        let inputs: Vec<i32> = (0..100_000).map(|i| i * 7 % 101 + 3).collect();
        let of_bin = |bin: usize| inputs.iter().copied().filter(move |x| *x as usize % 5 == bin);
        let expected = Array2::from_shape_fn((3, 5), |(row, bin)| {
            [of_bin(bin).sum::<i32>() + 50, of_bin(bin).min().unwrap(), of_bin(bin).max().unwrap()]
                [row]
                .cast::<T>()
        });
        everywhere(|device| {
            let mut totals = device.full([5, 3], T::of(50.0)).unwrap();
            histogram::launch(vector(device, &inputs), &mut totals.view_mut().into_t()).unwrap();
            assert_eq!(totals.t().download().unwrap(), expected.view().into_dyn());
        });
    }
    check::<i32>();
    check::<u32>();
    check::<i64>();
    check::<f32>();
    check::<f64>();
    everywhere(|device| {
        let mut tickets =
            values(ticket::with(&mut device.zeros([1]).unwrap()).over([50_000]).collect());
        tickets.sort_unstable();
        assert_eq!(tickets, Vec::from_iter(0..50_000));
    });
}

#[kernel]
fn polynomial(x: &i64, #[constant] degree: u32, #[constant] coefficients: [i64; 4]) -> i64 {
    let mut sum = 0;
    for power in 0..=degree {
        sum += coefficients[power as usize] * x.pow(power);
    }
    sum
}

#[test]
fn each_value_of_a_constant_gets_its_own_code() {
    everywhere(|device| {
        let x = vector(device, &[2, 10]);
        assert_eq!(values(polynomial::launch(&x, 1, [1, 2, 3, 4])), [5, 21]);
        assert_eq!(values(polynomial::launch(&x, 3, [1, 2, 3, 4])), [49, 4321]);
        assert_eq!(values(polynomial::launch(&x, 3, [i64::MIN, 0, 0, 0])), [i64::MIN; 2]);
        let compiled = device.stats().compilations();
        assert_eq!(values(polynomial::launch(&x, 1, [1, 2, 3, 4])), [5, 21]);
        let code = polynomial::with(&x, 3, [1, 2, 3, 4]).code().unwrap();
        assert_eq!(device.stats().compilations(), compiled);
        let has_cuda_c = cfg!(all(feature = "cuda", any(target_os = "linux", windows)));
        assert_mentions(
            code.source(),
            &[if device.info().kind() == DeviceKind::Wgpu {
                "fn polynomial"
            } else if has_cuda_c {
                "i64 polynomial_d0(Faults& faults, const i64 x_"
            } else {
                "fn polynomial(x: i64"
            }],
        );
        let is_gpu = matches!(device.info().kind(), DeviceKind::Cuda | DeviceKind::Logical);
        assert_eq!(code.source().contains("u32(3), Array<i64, 4>{{i64(1), i64(2)"), is_gpu);
        assert_eq!(code.registers().is_some_and(|count| (1..=255).contains(&count)), is_gpu);
    });
}

#[kernel]
fn bulky(x: &mut f64, weights: [f64; 65]) {
    *x = weights[64];
}

#[test]
fn a_launch_that_does_not_fit_names_the_argument_and_changes_nothing() {
    on_every_device(None, |runtime, device| {
        let (mut y, three) =
            (device.upload(&array![[1.0f32, 2.0]]).unwrap(), vector(device, &[0.0f32; 3]));
        assert_fails(
            axpy::launch(&mut y, &three, 1.0),
            InvalidShape,
            &["`x` of `axpy`", "[3]", "[1, 2]"],
        );
        assert_fails(
            axpy::with(&mut y, 1.0, 1.0).over([2]).run(),
            InvalidShape,
            &["`y`", "[2]", "[1, 2]"],
        );
        assert_fails(axpy::with(&mut y, 1.0, 1.0).over([1; 9]).run(), InvalidShape, &["9 axes"]);
        let order = vector(device, &[0]);
        assert_fails(
            stencil::with(&three, &order).over([1, 1]).collect(),
            InvalidShape,
            &["`field`", "2 axes", "[3]"],
        );
        assert_fails(
            stencil::with(&y, &order).over([4]).collect(),
            InvalidShape,
            &["2 axes", "[4]"],
        );
        assert_fails(stencil::launch(&y, &order), InvalidShape, &["`stencil`", ".over(shape)"]);
        assert_fails(
            position::with().over([2]).collect(),
            InvalidArgument,
            &["`position`", ".on(&device)"],
        );
        assert_fails(
            bulky::launch(&mut vector(device, &[0.0]), [0.0; 65]),
            InvalidArgument,
            &["520 bytes", "512"],
        );
        assert_fails(three.add(&y), InvalidShape, &["`add`", "[3]", "[1, 2]"]);
        if !device.is_cpu() {
            assert_fails(
                axpy::launch(&mut y, vector(runtime.cpu(), &[1.0]), 1.0),
                DeviceMismatch,
                &["cpu"],
            );
        }
        assert_eq!(y.download().unwrap(), array![[1.0, 2.0]].into_dyn());
    });
}

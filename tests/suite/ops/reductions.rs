use super::is_quick;
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::arrangement::{Placed, Strides};
use crate::support::devices::builder;
use crate::support::numbers::{self, Random, for_each_float};
use crate::support::{assert_fails, check_property};
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::half::f16;
use anyaccel::kernel::{Analytic, Cast};
use anyaccel::ndarray::{Array2, ArrayD, Axis, array};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Element};
use proptest::prelude::*;

/// Each result's values, in row-major order.
fn lanes<T: Element>(array: &ArrayD<T>, axes: &[usize]) -> Vec<Vec<T>> {
    let mut order: Vec<usize> = (0..array.ndim()).collect();
    order.sort_by_key(|axis| axes.contains(axis));
    let all: Vec<T> = array.view().permuted_axes(order).iter().copied().collect();
    all.chunks(axes.iter().map(|&axis| array.shape()[axis]).product()).map(<[T]>::to_vec).collect()
}

fn check(device: &Device, shape: &[usize], axes: &[usize], strides: Strides, random: &mut Random) {
    let placed = Placed::<f32>::new(device, shape, strides, random);
    let (x, lanes) = (placed.tensor(), lanes(&placed.values(), axes));
    let kept: Vec<usize> =
        (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    let mut sums = Placed::<f32>::new(device, &kept, Strides::Any, random);
    x.sum_into(axes, &mut sums.tensor_mut()).unwrap();
    for (sum, lane) in sums.outputs()[0].iter().zip(&lanes) {
        let exact: f64 = lane.iter().map(|&x| f64::from(x)).sum();
        let bound =
            exact.abs() * f64::from(f32::EPSILON) + (lane.len() as f64).powi(2) * f64::EPSILON;
        assert!(
            (f64::from(*sum) - exact).abs() <= bound,
            "{shape:?} over {axes:?}: {sum} for {exact}"
        );
    }
    let first_greatest = |lane: &Vec<f32>| {
        (0..lane.len()).fold(0, |best, i| if lane[i] > lane[best] { i } else { best }) as i64
    };
    let places = x.argmax_axes(axes).unwrap();
    assert_eq!(places.shape(), kept);
    assert_eq!(
        values(Ok(places)),
        Vec::from_iter(lanes.iter().map(first_greatest)),
        "{shape:?} over {axes:?}"
    );
}

#[test]
fn any_axes_of_any_layout() {
    let axes =
        prop::collection::vec((prop::sample::select(&[1usize, 2, 3, 8, 20]), any::<bool>()), 0..5);
    everywhere(|device| {
        check_property(25, &(axes.clone(), any::<u64>()), |(axes, seed)| {
            let shape: Vec<usize> = axes.iter().map(|axis| axis.0).collect();
            let reduced: Vec<usize> = (0..axes.len()).rev().filter(|&axis| axes[axis].1).collect();
            check(device, &shape, &reduced, Strides::AnyOrRepeated, &mut Random(seed));
        })
    });
}

#[test]
fn sizes_that_are_cut_into_parts_and_groups() {
    let cases: [(&[usize], &[usize]); 8] = [
        (&[600_001], &[0]),
        (&[3, 100_000], &[1]),
        (&[100_000, 3], &[0]),
        (&[30_000, 3], &[1]),
        (&[700, 1100], &[0]),
        (&[700, 1100], &[1]),
        (&[200, 30, 50], &[0, 2]),
        (&[30, 200, 50], &[1]),
    ];
    everywhere(|device| {
        cases
            .iter()
            .for_each(|(shape, axes)| check(device, shape, axes, Strides::RowMajor, &mut Random(7)))
    });
}

#[test]
fn sums_means_and_norms_of_every_float() {
    fn check<T: Analytic + numbers::Number>() {
        let host = Random(2).array::<T>(&[4, 5000]);
        everywhere(|device| {
            let x = device.upload(&host).unwrap();
            let (sums, means, norms) =
                (values(x.sum_axes([1])), values(x.mean_axes([1])), values(x.norm_axes([1])));
            for (row, lane) in lanes(&host, &[1]).iter().enumerate() {
                let sum: Complex64 = lane.iter().map(|x| x.exact()).sum();
                let norm = lane.iter().map(|x| x.exact().norm_sqr()).sum::<f64>().sqrt();
                let pairs = [
                    (sums[row].cast::<Complex64>(), sum),
                    (means[row].cast::<Complex64>() * 5000.0, sum),
                    (norms[row].cast(), norm.into()),
                ];
                for (actual, exact) in pairs {
                    let bound = <T as numbers::Number>::EPSILON * exact.norm()
                        + 5000.0 * f64::EPSILON * norm;
                    assert!((actual - exact).norm() <= bound, "{}: {actual} for {exact}", T::DTYPE);
                }
            }
        });
    }
    for_each_float!(check());
}

#[test]
fn nan_wins_and_the_first_of_equals_is_found() {
    everywhere(|device| {
        let x = vector(device, &[1.0, f32::NAN, 3.0, f32::NAN]);
        assert_same(
            &[x.max(), x.min(), x.sum(), x.norm()].map(|result| values(result)[0]),
            &[f32::NAN; 4],
            "NaN",
        );
        assert_eq!([x.argmax(), x.argmin()].map(values), [[1], [1]]);
        let flat = device.full([70_000], f32::NEG_INFINITY).unwrap();
        assert_eq!(
            ([flat.argmax(), flat.argmin()].map(values), values(flat.max())),
            ([vec![0], vec![0]], vec![f32::NEG_INFINITY])
        );
        let x = device.upload(&array![[4, -2, 9], [9, -2, i32::MAX]]).unwrap();
        assert_eq!(
            (values(x.min_axes([1])), values(x.max_axes([0]))),
            (vec![-2, -2], vec![9, -2, i32::MAX])
        );
        assert_eq!((values(x.argmin()), values(x.t().argmin())), (vec![1], vec![2]));
    });
}

#[test]
fn nothing_overflows_on_the_way() {
    everywhere(|device| {
        for size in [1e30f32, 1e-30] {
            assert_eq!(values(vector(device, &[size; 4]).norm()), [2.0 * size]);
        }
        for (inputs, expected) in [
            ([1e300f64; 4], 2e300),
            ([1e-300; 4], 2e-300),
            ([3e-154, 4e-155, 1e-320, 0.0], 3e-154f64.hypot(4e-155)),
            ([3e146, 1e146, 1.0, 0.0], 3e146f64.hypot(1e146)),
        ] {
            assert!(
                (values(vector(device, &inputs).norm())[0] / expected - 1.0).abs()
                    <= 8.0 * f64::EPSILON,
                "{inputs:?}"
            );
        }
        assert_eq!(values(vector(device, &[1.0, f64::NEG_INFINITY]).norm()), [f64::INFINITY]);
        assert!(values(vector(device, &[1e300, f64::NAN]).norm())[0].is_nan());
        assert_eq!(values(device.full([10_000], f16::MAX).unwrap().mean()), [f16::MAX]);
        let bytes = device.full([1001], 255u8).unwrap();
        assert_eq!((values(bytes.sum()), values(bytes.mean())), (vec![255_255], vec![255.0]));
    });
}

#[test]
fn masks_are_counted() {
    everywhere(|device| {
        let mask = device.upload(&array![[true, false, false], [true, true, false]]).unwrap();
        assert_eq!((values(mask.count()), values(mask.count_axes([1]))), (vec![3], vec![1, 2]));
        assert_eq!(
            [mask.any_axes([0]), mask.all_axes([0])].map(values),
            [[true, true, false], [true, false, false]]
        );
        // Many threads share each of these results.
        let odd_ones = [0, 1, 700, 4999, usize::MAX];
        let long = Array2::from_shape_fn((5, 5000), |(row, column)| column == odd_ones[row]);
        for (host, axis) in [(long.view(), 1), (long.t(), 0)] {
            let [few, most] = [host.to_owned(), host.mapv(|x| !x)]
                .map(|own| device.upload(&own.as_standard_layout()).unwrap());
            assert_eq!(values(few.any_axes([axis])), [true, true, true, true, false]);
            assert_eq!(values(most.all_axes([axis])), [false, false, false, false, true]);
        }
    });
}

#[test]
fn empty_and_bad_axes() {
    everywhere(|device| {
        let (empty, x) =
            (device.zeros::<f32>([2, 0]).unwrap(), device.ones::<f32>([2, 3]).unwrap());
        assert_same(
            &[empty.sum_axes([1]), empty.norm_axes([1]), empty.mean_axes([1])]
                .map(|x| values(x)[1]),
            &[0.0, 0.0, f32::NAN],
            "empty",
        );
        assert_eq!(empty.max_axes([0]).unwrap().shape(), [0]);
        assert_eq!(values(empty.less(1.0).unwrap().all()), [true]);
        assert_fails(empty.max(), InvalidShape, &["max", "[2, 0]"]);
        assert_fails(x.sum_axes([2]), InvalidShape, &["[2, 3]", "[2]"]);
        assert_fails(x.argmin_axes([1, 1]), InvalidShape, &["distinct", "[1, 1]"]);
        assert_fails(x.cumsum(2), InvalidShape, &["no axis 2"]);
        let mut column = device.zeros([2, 1]).unwrap();
        x.sum_into([1], &mut column).unwrap();
        assert_fails(x.sum_into([0], &mut column), InvalidShape, &["[3]", "[2, 1]"]);
        assert_eq!((values(Ok(column)), values(x.sum_axes([]))), (vec![3.0; 2], vec![1.0; 6]));
        assert_eq!(empty.cumsum(1).unwrap().shape(), [2, 0]);
    });
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_threads() {
    let host = Random(4).array::<f64>(&[900, 1000]);
    let [one, five] = [1, 5].map(|threads| {
        let x = builder("cpu").threads(threads).build().unwrap().cpu().upload(&host).unwrap();
        [x.sum(), x.sum_axes([0]), x.norm_axes([1])].map(values)
    });
    assert_eq!(one, five);
}

#[test]
fn running_sums_along_any_axis() {
    everywhere(|device| {
        let random = &mut Random(3);
        for (shape, axis) in [
            (&[1][..], 0),
            (&[32], 0),
            (&[33], 0),
            (&[40_000], 0),
            (&[3, 70, 5], 1),
            (&[1100, 2, 3], 0),
            (&[2, 3, 65], 2),
            (&[70, 300], 1),
            (&[3, 20_000], 1),
            (&[20_000, 3], 0),
            (&[300, 70], 0),
            (&[1_200_000], 0),
        ] {
            if shape.iter().product::<usize>() > 100_000 && !is_quick(device) {
                continue;
            }
            let [x, mut sums] = [Strides::AnyOrRepeated, Strides::Any]
                .map(|strides| Placed::<f32>::new(device, shape, strides, random));
            x.tensor().cumsum_into(axis, &mut sums.tensor_mut()).unwrap();
            let mut exact = x.values().mapv(f64::from);
            exact.accumulate_axis_inplace(Axis(axis), |&before, sum| *sum += before);
            let [actual, _] = sums.outputs();
            assert!(actual.iter().zip(&exact).all(|(&sum, exact)| (f64::from(sum) - exact).abs()
                <= exact.abs() * f64::from(f32::EPSILON) + 1e-9));
            let doubles = x.values().mapv(|x| f64::from(x) / 3.0);
            let [here, on_cpu] = [device, &builder("cpu").build().unwrap().cpu().clone()]
                .map(|on| values(on.upload(&doubles).unwrap().cumsum(axis)));
            assert_eq!(here, on_cpu);
        }
        let bytes = device.upload(&Array2::from_elem((2, 100), 200u8)).unwrap();
        assert_eq!(values(bytes.cumsum(1))[199], 20_000);
        assert_eq!(values(device.full([2], i64::MAX).unwrap().cumsum(0)), [i64::MAX, -2]);
    });
}

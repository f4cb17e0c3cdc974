//! `lstsq` gives the answer of the SVD, whether or not it takes the normal equations.

use super::families::with_spectrum;
use super::{Entry, assert_near, bound, read, rounded, upload};
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ndarray::{Array2, s};
use anyaccel::{Device, Family, linalg};

fn compare<T: Entry>(device: &Device, a: &Dense, b: &Dense, epsilons: f64) {
    let [a, b] = [a, b].map(|x| upload::<T>(device, x));
    let wanted = linalg::svd(&a).unwrap().solve(&b).unwrap();
    assert_near::<T>(&read(&linalg::lstsq(&a, &b).unwrap()), &read(&wanted), epsilons, "x");
}

fn across_condition_numbers<T: Entry>(device: &Device) {
    let (random, shape) = (&mut Random(1), [300, 20]);
    for condition in
        [1.0, 1e2, 1e4, 1e5, 1e6, 1e8].into_iter().filter(|own| own * T::EPSILON < 2e-3)
    {
        let a = rounded::<T>(&with_spectrum::<T>(random, shape, |t| f64::powf(condition, -t)));
        // Without refinement, the error would have the square of the condition number.
        let b = rounded::<T>(&a.dot(&random_dense::<T>(random, [shape[1], 3])));
        compare::<T>(device, &a, &b, bound(&a) * condition);
    }
    let [a, b] = [shape, [shape[0], 2]].map(|shape| random_dense::<T>(random, shape));
    compare::<T>(device, &a, &b, bound(&a));
    // The least value is not zero, but it is below the cutoff.
    let a = with_spectrum::<T>(random, shape, |t| if t < 1.0 { 1.0 } else { 30.0 * T::EPSILON });
    compare::<T>(device, &a, &b, bound(&a));
}

#[test]
fn the_error_grows_only_as_the_condition_number() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        for_each_field!(across_condition_numbers(device))
    });
}

#[test]
fn extreme_sizes_change_nothing() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let [a, b] = [[100, 5], [100, 1]]
            .map(|shape| random_dense::<f64>(&mut Random(shape[1] as u64), shape));
        for (of_a, of_b) in [(1e-70, 1e-300), (1e70, 1e300), (1e-200, 1e-200), (1e200, 1e200)] {
            compare::<f64>(device, &(&a * of_a), &(&b * of_b), bound(&a));
        }
        for (of_a, of_b) in [(1e-30, 1e-30), (1e30, 1e30), (1e-20, 1e15)] {
            compare::<f32>(device, &(&a * of_a), &(&b * of_b), bound(&a));
        }
    });
}

#[test]
fn a_column_that_is_not_finite_spoils_no_other() {
    on_every_device(None, |_, device| {
        let a = with_spectrum::<f64>(&mut Random(2), [100, 8], |t| 1e-4f64.powf(t));
        let x = Array2::from_elem((8, 3), 1.0.into());
        let mut b = a.dot(&x);
        b[[7, 0]] = f64::NAN.into();
        b.column_mut(1).fill(0.0.into());
        let found = read(&linalg::lstsq(&upload::<f64>(device, &a), &upload(device, &b)).unwrap());
        assert!(
            found.column(0).iter().all(|x| x.is_nan())
                && found.column(1).iter().all(|x| x.re == 0.0)
        );
        let [found, x] = [found, x].map(|own| own.slice(s![.., 2..]).to_owned());
        assert_near::<f64>(&found, &x, bound(&a) * 1e4, "the last column");
    });
}

#[test]
fn a_matrix_of_several_strips_is_summed_whole() {
    on_every_device(None, |_, device| {
        let (mut a, x) =
            (device.normal::<f32>([1_100_000, 8], 1).unwrap(), device.ones::<f32>([8]).unwrap());
        // Only the last rows tell of the last column.
        a.slice_mut(s![..1_050_000, 7]).unwrap().fill(0.0).unwrap();
        let found = linalg::lstsq(&a, &a.matmul(&x).unwrap()).unwrap();
        assert_near::<f32>(&read(&found), &read(&x), 10.0 * 1050.0, "x");
    });
}

//! Eigenvalues of matrices that are not Hermitian.

use super::dense::assert_leading_phases;
use super::families::{FAMILIES, member};
use super::{Entry, bound, norm, rounded, upload};
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ndarray::{Axis, array};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Field, Float, TensorRef, linalg};

pub fn read_complex<T: Field>(tensor: &TensorRef<T>) -> Dense {
    let rows = tensor.shape()[0];
    let wide = tensor.download().unwrap().mapv(Float::widen);
    wide.into_shape_with_order([rows, tensor.len() / rows]).unwrap()
}

/// Returns the values, divided by `unit`.
fn check<T: Entry>(device: &Device, a: &Dense, unit: f64) -> Vec<Complex64> {
    let tensor = upload::<T>(device, &(a * unit));
    let (a, (values, vectors)) =
        (rounded::<T>(&(a * unit)) / unit, linalg::eig(&tensor).unwrap().into_parts());
    let (values, vectors) = (read_complex(&values) / unit, read_complex(&vectors));
    let residuals = a.dot(&vectors) - &vectors * &values.t();
    for (residual, vector) in residuals.axis_iter(Axis(1)).zip(vectors.axis_iter(Axis(1))) {
        let [residual, length] =
            [residual, vector].map(|own| norm(&own.to_owned().insert_axis(Axis(1))));
        assert!(
            residual <= 10.0 * (a.nrows() as f64).sqrt() * T::EPSILON * norm(&a)
                && (length - 1.0).abs() <= bound(&a) * T::EPSILON
        );
    }
    assert_leading_phases::<T>(&vectors);
    assert!(values.iter().is_sorted_by_key(|value| value.re));
    let alone = read_complex(&linalg::eigvals(&tensor).unwrap()) / unit;
    assert!((alone.sum() - values.sum()).norm() <= bound(&a).powi(2) * T::EPSILON * norm(&a));
    values.into_iter().collect()
}

fn hard<T: Entry>(device: &Device, random: &mut Random) {
    let huge = if T::EPSILON > 1e-10 { 2f64.powi(100) } else { 2f64.powi(900) };
    for n in [1, 2, 5, 31, 90] {
        let real = |element: &dyn Fn(usize, usize) -> f64| {
            Dense::from_shape_fn((n, n), |(i, j)| element(i, j).into())
        };
        let noise = random_dense::<T>(random, [n, n]);
        for unit in [1.0, huge, huge.recip()] {
            check::<T>(device, &noise, unit);
        }
        for family in (0..FAMILIES).filter(|_| n > 1) {
            check::<T>(device, &member::<T>(family, random, [n, n]), 1.0);
        }
        // A cycle stalls the usual shifts, and has the roots of unity.
        let roots = check::<T>(device, &real(&|i, j| f64::from((i + 1) % n == j)), 1.0);
        assert!(
            roots
                .iter()
                .all(|root| (root.powu(n as u32) - 1.0).norm() <= 100.0 * n as f64 * T::EPSILON)
        );
        // A Jordan block's values are exact, whichever way it lies, and its vectors overflow.
        for jordan in [
            real(&|i, j| f64::from(i == j || i + 1 == j)),
            real(&|i, j| f64::from(i == j || i == j + 1)),
        ] {
            assert_eq!(check::<T>(device, &jordan, 1.0), vec![Complex64::ONE; n]);
        }
        assert_eq!(check::<T>(device, &Dense::zeros((n, n)), 1.0), vec![Complex64::ZERO; n]);
        // Rows and columns in other units leave the values as they were.
        let units = Vec::from_iter((0..n).map(|_| 2f64.powi(random.below(40) as i32)));
        let similar = Dense::from_shape_fn((n, n), |(i, j)| noise[[i, j]] * units[i] / units[j]);
        let wanted = check::<T>(device, &noise, 1.0);
        for value in read_complex(&linalg::eigvals(&upload::<T>(device, &similar)).unwrap()) {
            assert!(
                wanted
                    .iter()
                    .any(|wanted| (value - wanted).norm() <= 1e3 * T::EPSILON * norm(&noise))
            );
        }
        check::<T>(device, &similar, 1.0);
    }
}

#[test]
fn every_pair_has_a_small_residual() {
    // The CPU does the work for every device.
    let device = crate::support::devices::builder("cpu").build().unwrap().device().unwrap();
    for_each_field!(hard(&device, &mut Random(crate::support::seed())));
}

#[test]
fn the_vectors_of_close_values_are_accurate_and_independent() {
    // The values lie closer than the sum of all the elements' sizes can tell apart.
    let (n, device) = (200, Device::cpu());
    let a = Dense::from_shape_fn((n, n), |(i, j)| {
        match j.checked_sub(i) {
            Some(0) => f64::from(i >= 2) * i as f64 / n as f64 + 1.0,
            Some(1) if i == 0 => 3e-12,
            Some(_) => 1.0,
            None => 0.0,
        }
        .into()
    });
    check::<f64>(&device, &a, 1.0);
    // Each value of a projection is repeated, and has as many vectors.
    let basis = upload::<f64>(&device, &random_dense::<f64>(&mut Random(7), [n, n / 2]));
    let other = upload::<f64>(&device, &random_dense::<f64>(&mut Random(8), [n / 2, n]));
    let projection = basis.matmul(&linalg::solve(&other.matmul(&basis).unwrap(), &other).unwrap());
    let projection = projection.unwrap();
    check::<f64>(&device, &read_complex(&projection), 1.0);
    let spread = linalg::svdvals(linalg::eig(&projection).unwrap().vectors()).unwrap();
    assert!(spread.min().unwrap().item().unwrap() > 1e-7);
}

#[test]
fn a_real_batch_has_complex_values_on_its_own_device() {
    on_every_device(None, |_, device| {
        let a = device
            .upload(&array![[[1.0f64, -2.0], [2.0, 1.0]], [[3.0, 0.0], [1.0, -1.0]]])
            .unwrap();
        let found = linalg::eig(&a).unwrap();
        let wanted = array![
            [Complex64::new(1.0, -2.0), Complex64::new(1.0, 2.0)],
            [(-1.0).into(), 3.0.into()]
        ];
        super::assert_near::<f64>(&read_complex(found.values()), &wanted, 4.0, "the values");
        let images = a.cast::<Complex64>().unwrap().matmul(found.vectors()).unwrap();
        let stretched = found.vectors().mul(found.values().insert_axis(1).unwrap()).unwrap();
        super::assert_near::<f64>(
            &read_complex(&images),
            &read_complex(&stretched),
            8.0,
            "the vectors",
        );
    });
}

//! The units of a matrix's rows and columns change neither its verdict nor its solution.

use super::{Entry, assert_near, read, read_at, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ErrorKind::Singular;
use anyaccel::ndarray::{Array2, array};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Family, linalg, sparse};

fn in_any_units<T: Entry>(device: &Device, random: &mut Random) {
    let reach = if T::EPSILON > 1e-10 { 50 } else { 480 };
    for (n, density) in
        [(2, 1.0), (3, 0.5), (4, 0.5), (6, 0.4), (12, 0.2), (40, 0.1), (40, 1.0), (150, 0.03)]
    {
        // Small whole numbers, which a shuffled diagonal outweighs.
        let mut a = random_dense::<T>(random, [n, n])
            .mapv(|z| Complex64::new((z.re * 3.0).round(), (z.im * 3.0).round()));
        a.mapv_inplace(|z| z * f64::from(random.unit() < density));
        for (row, column) in random.shuffled(n).into_iter().enumerate() {
            a[[row, column]] = (a.row(row).mapv(|z| z.l1_norm()).sum() + 2.0).into();
        }
        let [rows, columns] = [(n, 1), (1, n)].map(|shape| {
            Array2::from_shape_simple_fn(shape, || {
                2f64.powi(random.below(2 * reach) as i32 - reach as i32)
            })
        });
        let (scaled, ones) =
            (|a: &Dense| upload::<T>(device, &(a * &rows * &columns)), Dense::ones((n, 1)));
        let b = upload::<T>(device, &(a.dot(&ones) * &rows));
        println!("{} of order {n}", T::DTYPE);
        let x = read(&linalg::solve(&scaled(&a), &b).unwrap()) * columns.t();
        // The error is small for the solution in the equilibrated units, and these may be others.
        let residual = (a.dot(&x) - a.dot(&ones)).mapv(Complex64::norm);
        let sizes = a.mapv(Complex64::norm).dot(&x.mapv(Complex64::norm));
        assert!(
            residual
                .iter()
                .zip(&sizes)
                .all(|(residual, size)| *residual <= 1e3 * T::EPSILON * size),
            "{x}"
        );
        assert_near::<T>(&x, &ones, 1e3, "the solution");
        let twice = |a: &Dense| anyaccel::stack(&[&*scaled(a); 2], 0).unwrap();
        let sparse = |a: &Dense| sparse::CsrMatrix::from_dense(&scaled(a)).unwrap();
        let in_a_batch = read_at(&linalg::solve(&twice(&a), &b).unwrap(), 1);
        for x in [in_a_batch, read(&sparse::solve(&sparse(&a), &b).unwrap())] {
            assert_near::<T>(&(x * columns.t()), &ones, 1e3, "a batched or sparse solution");
        }
        let [plain, found] = [upload::<T>(device, &a), scaled(&a)]
            .map(|a| linalg::log_determinant(&a).unwrap().log().item().unwrap());
        let units: f64 = rows.iter().chain(&columns).map(|unit| unit.ln()).sum();
        assert!((found - plain - units).abs() <= 1e3 * n as f64 * T::EPSILON, "{found}");

        let by_columns = linalg::qr(&upload::<T>(device, &(&a * &columns))).unwrap();
        let x = read(&by_columns.solve(&upload::<T>(device, &a.dot(&ones))).unwrap());
        assert_near::<T>(&(x * columns.t()), &ones, 1e3, "QR's solution");

        let dependent =
            a.slice(anyaccel::ndarray::s![1.., ..]).sum_axis(anyaccel::ndarray::Axis(0));
        a.row_mut(0).assign(&dependent);
        assert_fails(linalg::solve(&scaled(&a), &b), Singular, &[]);
        assert_fails(linalg::solve(&twice(&a), &b), Singular, &["[0]"]);
        assert_fails(sparse::solve(&sparse(&a), &b), Singular, &[]);
    }
}

#[test]
fn scaling_rows_and_columns_changes_no_verdict() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(crate::support::seed());
        (0..3).for_each(|_| for_each_field!(in_any_units(device, random)));
    });
}

#[test]
fn ordinary_systems_in_mixed_units_are_solved() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let a =
            device.upload(&array![[2.0f32, 1.0, 1e7], [1.0, 3.0, 1e7], [1.0, 1.0, 0.0]]).unwrap();
        let x = read(&linalg::solve(&a, &device.upload(&array![3.0, 4.0, 2.0]).unwrap()).unwrap());
        assert_near::<f32>(&x, &array![[1.0], [1.0], [0.0]].mapv(Complex64::from), 8.0, "x");

        let diagonal = array![1e25f32, 1e-25];
        let (a, b) = (
            device.upload(&Array2::from_diag(&diagonal)).unwrap(),
            device.upload(&diagonal).unwrap(),
        );
        for x in [
            linalg::cholesky(&a).unwrap().solve(&b),
            linalg::qr(&a).unwrap().solve(&b),
            linalg::solve(&a, &b),
        ] {
            assert_near::<f32>(&read(&x.unwrap()), &Dense::ones((2, 1)), 4.0, "x");
        }

        let found =
            linalg::log_determinant(&device.upload(&array![[1e-310, 0.0], [0.0, 1.0]]).unwrap())
                .unwrap();
        let (sign, log) = (found.sign().item().unwrap(), found.log().item().unwrap());
        assert!(sign == 1.0 && (log - 1e-310f64.ln()).abs() < 1e-12, "{found:?}");

        // The greatest singular value overflows, but the answer does not.
        let (a, b) = (device.full([4, 2], 3e38f32).unwrap(), device.full([4], 3e38).unwrap());
        assert_near::<f32>(
            &read(&linalg::lstsq(&a, &b).unwrap()),
            &(Dense::ones((2, 1)) * 0.5),
            8.0,
            "x",
        );
    });
}

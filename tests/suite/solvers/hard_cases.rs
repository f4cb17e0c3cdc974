//! Matrices that are singular, indefinite, not finite, badly scaled or of the wrong shape.

use super::{Entry, adjoint, assert_near, rank, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, NotPositiveDefinite, Singular};
use anyaccel::ndarray::{Array2, array, s};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Family, linalg};

fn wide(real: Array2<f64>) -> Dense {
    real.mapv(Complex64::from)
}

fn singular<T: Entry>(device: &Device, random: &mut Random) {
    let mut matrices = vec![
        wide(array![[0.0]]),
        wide(array![[1.0, 2.0], [2.0, 4.0]]),
        wide(array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]),
        wide(array![[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]),
        wide(array![[0.0, 1.0, 2.0], [0.0, 3.0, 4.0], [0.0, 5.0, 7.0]]),
        wide(array![[1.0, 2.0, 3.0], [0.0, 0.0, 0.0], [7.0, 8.0, 1.0]]),
    ];
    // Small whole numbers multiply exactly, so these have exactly one dependent column.
    for n in [3, 4, 10, 40, 200] {
        let [left, right] = [[n, n - 1], [n - 1, n]].map(|shape| {
            random_dense::<T>(random, shape)
                .mapv(|z| Complex64::new((z.re * 9.0).round(), (z.im * 9.0).round()))
        });
        matrices.push(left.dot(&right));
    }
    for matrix in matrices {
        let (a, n) = (upload::<T>(device, &matrix), matrix.nrows());
        let (b, mut x) = (device.ones::<T>([n]).unwrap(), device.ones::<T>([n]).unwrap());
        println!("{} of order {n}", T::DTYPE);
        let lu = linalg::lu(&a).unwrap();
        assert_fails(lu.solve_into(&b, &mut x), Singular, &["dependent"]);
        assert_eq!(read(&x), read(&b));
        assert_fails(lu.inverse(), Singular, &[]);
        assert!(read(&lu.u().unwrap()).iter().all(|z| z.is_finite()));
        let determinant = lu.log_determinant().unwrap();
        assert_eq!(
            (determinant.sign().item().unwrap().exact(), determinant.log().item().unwrap()),
            (Complex64::ZERO, f64::NEG_INFINITY)
        );
        assert_fails(linalg::qr(&a).unwrap().solve(&b), Singular, &[]);
        assert!(rank(&linalg::svd(&a).unwrap()) < n);
    }
}

#[test]
fn a_singular_matrix_is_the_same_error_everywhere() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        for_each_field!(singular(device, &mut Random(1)))
    });
}

fn indefinite<T: Entry>(device: &Device) {
    let mut late = Dense::eye(150);
    late[[140, 140]] = (-1.0).into();
    for (matrix, block) in [
        (wide(array![[0.0]]), "1 × 1"),
        (wide(array![[-1.0, 0.0], [0.0, 1.0]]), "1 × 1"),
        (wide(array![[1.0, 2.0], [2.0, 1.0]]), "2 × 2"),
        (wide(array![[2.0, 2.0, 0.0], [2.0, 2.0, 0.0], [0.0, 0.0, 1.0]]), "2 × 2"),
        (wide(array![[0.1, 0.3], [0.3, 0.9]]), "2 × 2"),
        (late, "141 × 141"),
    ] {
        assert_fails(
            linalg::cholesky(&upload::<T>(device, &matrix)),
            NotPositiveDefinite,
            &[block],
        );
    }
}

#[test]
fn an_indefinite_matrix_is_the_same_error_everywhere() {
    on_every_device(Some(Family::Decomposition), |_, device| for_each_field!(indefinite(device)));
}

fn not_finite<T: Entry>(device: &Device) {
    for (bad, n) in [(f64::NAN, 40), (f64::NEG_INFINITY, 40), (f64::NAN, 70)] {
        let mut matrix = Dense::eye(n);
        matrix[[30, 7]] = bad.into();
        let a = upload::<T>(device, &matrix);
        let outcomes = [
            linalg::lu(&a).map(drop),
            linalg::cholesky(&a).map(drop),
            linalg::qr(&a).map(drop),
            linalg::eigh(&a).map(drop),
            linalg::eigvalsh(&a).map(drop),
            linalg::svd(&a).map(drop),
            linalg::svdvals(&a).map(drop),
        ];
        outcomes
            .into_iter()
            .for_each(|outcome| assert_fails(outcome, InvalidArgument, &["NaN or infinite"]));
        // In a right-hand side it only spreads through its own column.
        let x = read(&linalg::solve(&device.eye(n).unwrap(), &a).unwrap());
        assert!(!x[[30, 7]].is_finite() && x.column(8).iter().all(|z| z.is_finite()));
    }
}

#[test]
fn nan_and_infinity_are_refused_at_once() {
    on_every_device(Some(Family::Decomposition), |_, device| for_each_field!(not_finite(device)));
}

fn scaled<T: Entry>(device: &Device, random: &mut Random) {
    let root = random_dense::<T>(random, [12, 12]);
    let plain = rounded::<T>(&(root.dot(&adjoint(&root)) + Dense::eye(12) * Complex64::from(12.0)));
    let results = |a: &Dense| {
        let a = upload::<T>(device, a);
        [
            (read(&linalg::eigvalsh(&a).unwrap()), 1.0),
            (read(linalg::svd(&a).unwrap().values()), 1.0),
            (read(linalg::qr(&a).unwrap().r()), 1.0),
            (read(&linalg::cholesky(&a).unwrap().l()), 0.5),
            (read(&linalg::inverse(&a).unwrap()), -1.0),
        ]
    };
    // The squares of these are out of range.
    let huge = if T::EPSILON > 1e-10 { 2f64.powi(80) } else { 2f64.powi(700) };
    for factor in [huge, 1.0 / huge] {
        for ((got, power), (wanted, _)) in
            results(&plain.mapv(|z| z * factor)).into_iter().zip(results(&plain))
        {
            assert_near::<T>(
                &got.mapv(|z| z / factor.powf(power)),
                &wanted,
                35.0,
                "a scaled result",
            );
        }
    }
    // Rows and columns in very different units do not make a matrix singular.
    let units = |index: usize| 2f64.powi(3 * index as i32);
    let graded = Dense::from_shape_fn((12, 12), |(i, j)| {
        if i == j { plain[[i, j]] * units(i) * units(j) } else { Complex64::ZERO }
    });
    let by_rows = Dense::from_shape_fn((12, 12), |(i, j)| plain[[i, j]] * units(i));
    for matrix in [graded, by_rows] {
        let (ones, a) = (Dense::ones((12, 1)), upload::<T>(device, &matrix));
        assert_near::<T>(
            &read(&linalg::solve(&a, &upload::<T>(device, &matrix.dot(&ones))).unwrap()),
            &ones,
            500.0,
            "a graded solve",
        );
    }
}

#[test]
fn the_units_of_a_matrix_do_not_matter() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        for_each_field!(scaled(device, &mut Random(2)))
    });
}

#[test]
fn a_tall_matrix_keeps_columns_that_are_nearly_parallel() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let noise = random_dense::<f32>(&mut Random(3), [100_000, 3]);
        let matrix = rounded::<f32>(&noise.mapv(|z| 1.0 + 0.01 * z));
        let a = upload::<f32>(device, &matrix);
        let (qr, svd) = (linalg::qr(&a).unwrap(), linalg::svd(&a).unwrap());
        assert_near::<f32>(&read(qr.q()).dot(&read(qr.r())), &matrix, 300.0, "q · r");
        assert_near::<f32>(
            &(read(svd.u()) * read(svd.values()).t()).dot(&read(svd.vh())),
            &matrix,
            300.0,
            "u · σ · vᴴ",
        );
        assert_eq!(rank(&svd), 3);
    });
}

#[test]
fn wrong_shapes_are_named() {
    on_every_device(None, |_, device| {
        let (square, oblong) = (device.eye::<f64>(3).unwrap(), device.ones::<f64>([2, 3]).unwrap());
        let (vector, batch) =
            (device.ones::<f64>([2]).unwrap(), device.ones::<f64>([3, 3, 3]).unwrap());
        for outcome in [
            linalg::lu(&oblong).map(drop),
            linalg::cholesky(&oblong).map(drop),
            linalg::eigh(&oblong).map(drop),
        ] {
            assert_fails(outcome, InvalidShape, &["square", "[2, 3]"]);
        }
        assert_fails(linalg::qr(&vector), InvalidShape, &["[2]"]);
        assert_fails(linalg::solve(&square, &vector), InvalidShape, &["[3, 3]", "[2]"]);
        assert_fails(
            linalg::lstsq(&batch, &device.ones([2, 3, 3]).unwrap()),
            InvalidShape,
            &["[3, 3, 3]", "[2, 3, 3]"],
        );
        assert_fails(linalg::qr(&oblong).unwrap().solve(&vector), InvalidShape, &["lstsq"]);
        let (b, mut x) = (square.slice(s![0, ..]).unwrap(), vector.try_clone().unwrap());
        assert_fails(
            linalg::cholesky(&square).unwrap().solve_into(&b, &mut x),
            InvalidShape,
            &["[3]", "[2]"],
        );
    });
}

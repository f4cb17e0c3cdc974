//! Each factorisation multiplies back to its matrix, and keeps the documented conventions.

use super::{Entry, adjoint, assert_near, bound, norm, rank, read, rounded, upload};
use crate::support::dense::{Dense, UNUSED, place, place_vector, random_dense, written};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ndarray::{Array2, Axis, array, s};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Family, linalg};

/// The last is past the blocking thresholds.
const ORDERS: [usize; 6] = [0, 1, 2, 7, 33, 140];
const SHAPES: [[usize; 2]; 10] =
    [[0, 3], [3, 0], [1, 1], [1, 4], [5, 1], [9, 7], [7, 9], [40, 6], [70, 150], [150, 130]];

pub fn assert_orthonormal<T: Entry>(columns: &Dense, what: &str) {
    assert_near::<T>(
        &adjoint(columns).dot(columns),
        &Dense::eye(columns.ncols()),
        bound(columns),
        what,
    );
}

pub fn assert_upper_with_real_diagonal(r: &Dense) {
    assert!(r.indexed_iter().all(
        |((i, j), z)| i < j || (z.im == 0.0 && if i == j { z.re >= 0.0 } else { z.re == 0.0 })
    ));
}

/// Some element that is nearly the greatest of each column is real and positive.
pub fn assert_leading_phases<T: Entry>(vectors: &Dense) {
    for vector in vectors.columns() {
        let greatest = vector.iter().fold(0.0, |size, z| z.norm().max(size));
        assert!(
            vector
                .iter()
                .any(|z| z.re >= 0.989 * greatest && z.im.abs() <= 4.0 * T::EPSILON * z.re)
        );
    }
}

pub fn assert_solves<T: Entry>(a: &Dense, x: &Dense, b: &Dense, what: &str) {
    let (residual, size) = (norm(&(a.dot(x) - b)), norm(a) * norm(x));
    assert!(
        residual <= bound(a) * T::EPSILON * size,
        "{what} of {} {:?}: {residual} beside {size}",
        T::DTYPE,
        a.dim()
    );
}

pub fn with_unused_upper(a: &Dense) -> Dense {
    Dense::from_shape_fn(a.dim(), |(i, j)| {
        if i < j {
            UNUSED
        } else if i == j {
            a[[i, j]] + Complex64::I
        } else {
            a[[i, j]]
        }
    })
}

fn lu<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let (a, b) = (random_dense::<T>(random, [n, n]), random_dense::<T>(random, [n, 3]));
    let placed = place::<T>(device, &a, random);
    let lu = linalg::lu(&placed.tensor()).unwrap();
    placed.assert_unchanged();
    let rows: Vec<usize> = lu.rows().download().unwrap().iter().map(|&row| row as usize).collect();
    let (l, u) = (read(&lu.l().unwrap()), read(&lu.u().unwrap()));
    assert_near::<T>(&l.dot(&u), &a.select(Axis(0), &rows), bound(&a), "l · u");
    assert!(l.iter().all(|z| z.norm() < 1.415) && l.diag().iter().all(|&z| z == Complex64::ONE));

    assert_solves::<T>(
        &a,
        &read(&lu.solve(&place::<T>(device, &b, random).tensor()).unwrap()),
        &b,
        "LU",
    );
    let mut x = place_vector::<T>(device, &b, random);
    lu.solve_into(&place_vector::<T>(device, &b, random).tensor(), &mut x.tensor_mut()).unwrap();
    assert_solves::<T>(&a, &written(&x), &b.slice(s![.., ..1]).to_owned(), "LU into a vector");
    assert_solves::<T>(&a, &read(&lu.inverse().unwrap()), &Dense::eye(n), "the inverse");
}

#[test]
fn lu_solves_and_inverts() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(1);
        ORDERS.into_iter().for_each(|n| for_each_field!(lu(device, random, n)));
    });
}

fn determinant<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let noise = random_dense::<T>(random, [n, n]);
    let mut upper = Dense::from_shape_fn((n, n), |(i, j)| {
        if i < j { noise[[i, j]] / n as f64 } else { Complex64::ZERO }
    });
    upper.diag_mut().assign(&noise.diag().mapv(|z| z / z.norm() * 1e3));
    let (mut upper, mut sign) = (rounded::<T>(&upper), Complex64::ONE);
    upper.diag().for_each(|z| sign *= z / z.norm());
    for row in 1..n {
        let other = random.below(row + 1);
        (0..n).for_each(|column| upper.swap([row, column], [other, column]));
        sign *= if other == row { 1.0 } else { -1.0 };
    }
    let found = linalg::log_determinant(&upload::<T>(device, &upper)).unwrap();
    assert!(
        (found.sign().item().unwrap().exact() - sign).norm() <= 4.0 * T::EPSILON * n as f64,
        "{found:?} for {sign}"
    );
    assert!(
        (found.log().item().unwrap() - n as f64 * 1e3f64.ln()).abs()
            <= (T::EPSILON + 1e-13) * n as f64,
        "{found:?}"
    );
}

#[test]
fn a_determinant_has_its_sign_and_does_not_overflow() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(2);
        ORDERS.into_iter().for_each(|n| for_each_field!(determinant(device, random, n)));
    });
}

fn cholesky<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let (root, b) = (random_dense::<T>(random, [n, n]), random_dense::<T>(random, [n, 2]));
    let a = rounded::<T>(&(root.dot(&adjoint(&root)) + Dense::eye(n) * Complex64::from(n as f64)));
    let factors =
        linalg::cholesky(&place::<T>(device, &with_unused_upper(&a), random).tensor()).unwrap();
    let l = read(&factors.l());
    assert_near::<T>(&l.dot(&adjoint(&l)), &a, bound(&a), "l · lᴴ");
    assert_upper_with_real_diagonal(&adjoint(&l));
    assert_solves::<T>(
        &a,
        &read(&factors.solve(&place::<T>(device, &b, random).tensor()).unwrap()),
        &b,
        "Cholesky",
    );
    assert_solves::<T>(
        &a,
        &read(&factors.inverse().unwrap()),
        &Dense::eye(n),
        "Cholesky's inverse",
    );
    let by_lu = linalg::log_determinant(&upload::<T>(device, &a)).unwrap().log().item().unwrap();
    assert!(
        (factors.log_determinant().unwrap().item().unwrap() - by_lu).abs()
            <= bound(&a) * T::EPSILON * (n as f64 + by_lu.abs())
    );
}

#[test]
fn cholesky_reads_the_lower_triangle() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(3);
        ORDERS.into_iter().for_each(|n| for_each_field!(cholesky(device, random, n)));
    });
}

/// The residual of a least-squares solution is orthogonal to the matrix's columns.
fn assert_least<T: Entry>(a: &Dense, x: &Dense, b: &Dense) {
    let gradient = norm(&adjoint(a).dot(&(a.dot(x) - b)));
    assert!(
        gradient <= bound(a) * T::EPSILON * norm(a) * (norm(a) * norm(x) + norm(b)),
        "{} {:?}",
        T::DTYPE,
        a.dim()
    );
}

fn qr<T: Entry>(device: &Device, random: &mut Random, [m, n]: [usize; 2]) {
    let (a, b) = (random_dense::<T>(random, [m, n]), random_dense::<T>(random, [m, 2]));
    let placed = place::<T>(device, &a, random);
    for (factors, basis) in
        [(linalg::qr(&placed.tensor()), m.min(n)), (linalg::qr_full(&placed.tensor()), m)]
    {
        let factors = factors.unwrap();
        let (q, r) = (read(factors.q()), read(factors.r()));
        assert_eq!(q.dim(), (m, basis));
        assert_near::<T>(&q.dot(&r), &a, bound(&a), "q · r");
        assert_orthonormal::<T>(&q, "q");
        assert_upper_with_real_diagonal(&r);
        if m >= n {
            assert_least::<T>(
                &a,
                &read(&factors.solve(&place::<T>(device, &b, random).tensor()).unwrap()),
                &b,
            );
        }
    }
}

#[test]
fn qr_thin_and_full() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(4);
        SHAPES.into_iter().for_each(|shape| for_each_field!(qr(device, random, shape)));
    });
}

fn eigen<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let half = random_dense::<T>(random, [n, n]);
    let a = rounded::<T>(&(adjoint(&half) + half));
    let placed = place::<T>(device, &with_unused_upper(&a), random);
    let found = linalg::eigh(&placed.tensor()).unwrap();
    let (values, vectors) = (read(found.values()), read(found.vectors()));
    assert_near::<T>(
        &(&vectors * &values.t()).dot(&adjoint(&vectors)),
        &a,
        bound(&a),
        "v · λ · vᴴ",
    );
    assert_orthonormal::<T>(&vectors, "the eigenvectors");
    assert_leading_phases::<T>(&vectors);
    assert!(values.iter().is_sorted_by(|a, b| a.re <= b.re));
    assert_near::<T>(
        &read(&linalg::eigvalsh(&placed.tensor()).unwrap()),
        &values,
        bound(&a),
        "the values alone",
    );
}

#[test]
fn eigenvalues_ascend() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(5);
        ORDERS.into_iter().for_each(|n| for_each_field!(eigen(device, random, n)));
    });
}

fn svd<T: Entry>(device: &Device, random: &mut Random, [m, n]: [usize; 2]) {
    let (a, b, k) =
        (random_dense::<T>(random, [m, n]), random_dense::<T>(random, [m, 2]), m.min(n));
    let placed = place::<T>(device, &a, random);
    let alone = read(&linalg::svdvals(&placed.tensor()).unwrap());
    for (found, sides) in
        [(linalg::svd(&placed.tensor()), [k, k]), (linalg::svd_full(&placed.tensor()), [m, n])]
    {
        let found = found.unwrap();
        let (u, values, vh) = (read(found.u()), read(found.values()), read(found.vh()));
        assert_eq!((u.dim(), vh.dim(), rank(&found)), ((m, sides[0]), (sides[1], n), k));
        let leading = u.slice(s![.., ..k]).to_owned();
        assert_near::<T>(
            &(&leading * &values.t()).dot(&vh.slice(s![..k, ..])),
            &a,
            bound(&a),
            "u · σ · vᴴ",
        );
        assert_orthonormal::<T>(&u, "u");
        assert_orthonormal::<T>(&adjoint(&vh), "v");
        assert_leading_phases::<T>(&leading);
        assert!(values.iter().is_sorted_by(|a, b| a.re >= b.re));
        assert_near::<T>(&alone, &values, bound(&a), "the values alone");
        assert_least::<T>(
            &a,
            &read(&found.solve(&place::<T>(device, &b, random).tensor()).unwrap()),
            &b,
        );
    }
}

#[test]
fn svd_thin_and_full() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(6);
        SHAPES.into_iter().for_each(|shape| for_each_field!(svd(device, random, shape)));
    });
}

#[test]
fn sizes_that_the_cpus_threads_share() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let random = &mut Random(7);
        lu::<f64>(device, random, 410);
        cholesky::<f32>(device, random, 410);
        qr::<f32>(device, random, [430, 400]);
        eigen::<f64>(device, random, 410);
        svd::<f32>(device, random, [400, 430]);
    });
}

fn conventions<T: Entry>(device: &Device) {
    let wide = |real: Array2<f64>| real.mapv(Complex64::from);
    let (half, near) = (0.5f64.sqrt(), |got: &Dense, wanted: Array2<f64>, what| {
        assert_near::<T>(got, &wanted.mapv(Complex64::from), 8.0, what)
    });
    // Both elements of each vector have one size, so the first decides.
    let tied = upload::<T>(device, &wide(array![[2.0, 1.0], [1.0, 2.0]]));
    near(
        &read(linalg::eigh(&tied).unwrap().vectors()),
        array![[half, half], [-half, half]],
        "eigenvectors",
    );
    let found = linalg::svd(&tied.neg().unwrap()).unwrap();
    near(&read(found.u()), array![[half, half], [half, -half]], "u");
    near(&read(found.vh()), array![[-half, -half], [-half, half]], "vh");
    let found = linalg::qr(&upload::<T>(device, &wide(array![[-3.0, 1.0], [4.0, 7.0]]))).unwrap();
    near(&read(found.r()), array![[5.0, 5.0], [0.0, 5.0]], "r");
    let ties =
        upload::<T>(device, &wide(array![[1.0, 2.0, 0.0], [-4.0, 0.0, 1.0], [4.0, 8.0, 3.0]]));
    assert_eq!(linalg::lu(&ties).unwrap().rows().download().unwrap(), array![1, 2, 0].into_dyn());
    let (flat, b) = (Dense::ones((3, 2)), wide(array![[1.0], [2.0], [6.0]]));
    near(
        &read(&linalg::lstsq(&upload::<T>(device, &flat), &upload::<T>(device, &b)).unwrap()),
        array![[1.5], [1.5]],
        "the shortest",
    );
}

#[test]
fn signs_and_orders_are_the_documented_ones() {
    on_every_device(Some(Family::Decomposition), |_, device| for_each_field!(conventions(device)));
}

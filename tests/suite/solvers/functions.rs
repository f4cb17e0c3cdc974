//! Determinants, pseudoinverses, norms, powers and exponentials.

use super::{Entry, adjoint, assert_near, norm, rank, read, read_at, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::Device;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, NotPositiveDefinite, Singular};
use anyaccel::linalg::{self, MatrixNorm};
use anyaccel::ndarray::array;
use anyaccel::num_complex::Complex64;

#[test]
fn norms_and_condition_numbers_have_numpys_values() {
    use MatrixNorm::*;
    on_every_device(None, |_, device| {
        // The first has the singular values √45 and √5.
        let a = device
            .upload(&array![[[3.0f64, 0.0], [-4.0, -5.0]], [[1.0, 2.0], [0.0, 0.0]]])
            .unwrap();
        let root = 5f64.sqrt();
        let cases = [
            (Frobenius, 50f64.sqrt(), 10.0 / 3.0),
            (Nuclear, 4.0 * root, 16.0 / 3.0),
            (One, 7.0, 4.2),
            (Two, 3.0 * root, 3.0),
            (Infinity, 9.0, 4.2),
            (NegativeOne, 5.0, 1.0),
            (NegativeTwo, root, 1.0 / 3.0),
            (NegativeInfinity, 3.0, 1.0),
        ];
        for (kind, norm, condition) in cases {
            let [norms, conditions] = [linalg::matrix_norm(&a, kind), linalg::cond(&a, kind)]
                .map(|own| own.unwrap().download().unwrap());
            assert!(
                (norms[0] - norm).abs() < 1e-14 && (conditions[0] - condition).abs() < 1e-14,
                "{kind:?} {norms} {conditions}"
            );
            assert_eq!(
                conditions[1],
                if kind == NegativeTwo { 0.0 } else { f64::INFINITY },
                "{kind:?}"
            );
        }
        assert_eq!(linalg::det(&a).unwrap().download().unwrap(), array![-15.0, 0.0].into_dyn());
        assert_fails(
            linalg::cond(&device.ones::<f64>([2, 3]).unwrap(), One),
            InvalidShape,
            &["square"],
        );
        assert_fails(linalg::matrix_power(&a, -1), Singular, &["[1]"]);
        // The product of the first two pivots is out of range.
        let extreme = device
            .upload(&array![[0.0f64, 1e200, 0.0], [1e200, 0.0, 0.0], [0.0, 0.0, 1e-300]])
            .unwrap();
        assert!((linalg::det(&extreme).unwrap().item().unwrap() / -1e100 - 1.0).abs() < 1e-15);
    });
}

fn pseudoinverse<T: Entry>(device: &Device, random: &mut Random) {
    for [m, n, k] in [[9, 5, 5], [4, 11, 4], [12, 10, 3]] {
        let [left, right] = [[m, k], [k, n]].map(|shape| {
            random_dense::<T>(random, shape)
                .mapv(|z| Complex64::new((z.re * 9.0).round(), (z.im * 9.0).round()))
        });
        let a = left.dot(&right);
        let tensor = upload::<T>(device, &a);
        let in_a_batch = linalg::pinv(&tensor.broadcast([2, m, n]).unwrap()).unwrap();
        for p in [read(&linalg::pinv(&tensor).unwrap()), read_at(&in_a_batch, 1)] {
            // Penrose's four conditions.
            let (before, after, slack) = (p.dot(&a), a.dot(&p), 30.0 * norm(&a) * norm(&p));
            assert_near::<T>(&after.dot(&a), &a, slack, "a · p · a");
            assert_near::<T>(&before.dot(&p), &p, slack, "p · a · p");
            assert_near::<T>(&adjoint(&before), &before, slack, "p · a");
            assert_near::<T>(&adjoint(&after), &after, slack, "a · p");
        }
        assert_eq!(rank(&linalg::svd(&tensor).unwrap().with_cutoff(0.999).unwrap()), 1);
        assert_fails(linalg::svd(&tensor).unwrap().with_cutoff(-1.0), InvalidArgument, &["cutoff"]);
    }
}

#[test]
fn a_pseudoinverse_meets_its_definition() {
    on_every_device(None, |_, device| for_each_field!(pseudoinverse(device, &mut Random(1))));
}

fn powers<T: Entry>(device: &Device, random: &mut Random) {
    let a = rounded::<T>(&(random_dense::<T>(random, [4, 4]) * 0.2 + Dense::eye(4)));
    let (tensor, mut wanted) = (upload::<T>(device, &a), Dense::eye(4));
    for exponent in 0..7 {
        assert_near::<T>(
            &read(&linalg::matrix_power(&tensor, exponent).unwrap()),
            &wanted,
            20.0,
            "a power",
        );
        let inverse = read(&linalg::matrix_power(&tensor, -exponent).unwrap());
        assert_near::<T>(&inverse.dot(&wanted), &Dense::eye(4), 300.0, "a negative power");
        wanted = wanted.dot(&a);
    }

    // These have closed forms: a rotation, a decay, a shear whose norm misleads, and zero.
    let (sine, cosine, e) = (30f64.sin(), 30f64.cos(), std::f64::consts::E);
    let cases = [
        (array![[0.0, -30.0], [30.0, 0.0]], array![[cosine, -sine], [sine, cosine]], 100.0),
        (
            array![[-40.0, 0.0], [1.0, -40.0]],
            array![[1.0, 0.0], [1.0, 1.0]] * (-40f64).exp(),
            200.0,
        ),
        (
            array![[1.0, 1048576.0], [0.0, -1.0]],
            array![[e, 1048576.0 * 1f64.sinh()], [0.0, 1.0 / e]],
            100.0,
        ),
        (array![[0.0, 0.0], [0.0, 0.0]], array![[1.0, 0.0], [0.0, 1.0]], 0.0),
    ];
    let each = cases.each_ref().map(|(a, ..)| upload::<T>(device, &a.mapv(Complex64::from)));
    let found =
        linalg::expm(&anyaccel::stack(&each.each_ref().map(|own| &**own), 0).unwrap()).unwrap();
    for (at, (_, wanted, epsilons)) in cases.iter().enumerate() {
        assert_near::<T>(
            &read_at(&found, at),
            &wanted.mapv(Complex64::from),
            *epsilons,
            "an exponential",
        );
    }
    let noise = random_dense::<T>(random, [40, 40]);
    let unitary = read(&linalg::expm(&upload::<T>(device, &(&noise - adjoint(&noise)))).unwrap());
    assert_near::<T>(
        &adjoint(&unitary).dot(&unitary),
        &Dense::eye(40),
        200.0,
        "a skew matrix's exponential",
    );
}

#[test]
fn powers_and_exponentials_have_their_closed_forms() {
    on_every_device(None, |_, device| for_each_field!(powers(device, &mut Random(2))));
}

fn generalised<T: Entry>(device: &Device, random: &mut Random) {
    let [noise, root] = [(); 2].map(|()| random_dense::<T>(random, [12, 12]));
    let (a, b) = (
        rounded::<T>(&(&noise + adjoint(&noise))),
        rounded::<T>(&(root.dot(&adjoint(&root)) + Dense::eye(12) * 9.0)),
    );
    let [left, right] =
        [&a, &b].map(|own| upload::<T>(device, &super::dense::with_unused_upper(own)));
    let found = linalg::generalised_eigh(&left.broadcast([2, 12, 12]).unwrap(), &right).unwrap();
    let (values, vectors) = (read_at(found.values(), 1), read_at(found.vectors(), 1));
    assert_near::<T>(&(b.dot(&vectors) * values.t()), &a.dot(&vectors), 100.0, "b · v · λ");
    assert_near::<T>(
        &adjoint(&vectors).dot(&b).dot(&vectors),
        &Dense::eye(12),
        100.0,
        "vᴴ · b · v",
    );
    super::dense::assert_leading_phases::<T>(&vectors);
    assert_fails(linalg::generalised_eigh(&right, &left), NotPositiveDefinite, &["`b`"]);
    assert_fails(
        linalg::generalised_eigh(&left, &device.eye(3).unwrap()),
        InvalidShape,
        &["[12, 12]", "[3, 3]"],
    );
}

#[test]
fn generalised_eigenvectors_are_orthonormal_under_the_second_matrix() {
    on_every_device(None, |_, device| for_each_field!(generalised(device, &mut Random(3))));
}

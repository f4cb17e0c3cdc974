use super::{DIAGONALS, Scalar, Special, band_of, everywhere, old_output, weight};
use crate::kernels::{values, vector};
use crate::support::arrangement::Placed;
use crate::support::dense::{
    Dense, FORMS, Sum, in_form, place, place_vector, random_dense, written,
};
use crate::support::numbers::{Number, Random, for_each_field};
use anyaccel::blas::{self, Triangle};
use anyaccel::ndarray::arr2;
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Form};

const ONE: Complex64 = Complex64::ONE;

/// Small sides often enough for every choice, then sides past the blocking and the threading.
fn sides() -> impl Iterator<Item = usize> {
    [1, 2, 3, 9, 17].repeat(6).into_iter().chain([70, 131, 131, 300, 640])
}

fn check_general<T: Scalar>(device: &Device, random: &mut Random, m: usize) {
    let (n, form) = (1 + random.below(2 * m), random.pick(&FORMS));
    let ([alpha, beta], [below, above]) =
        ([(); 2].map(|()| weight::<T>(random)), [m, n].map(|side| random.below(side + 1)));
    let mut a = random_dense::<T>(random, [m, n]);
    a.indexed_iter_mut()
        .filter(|((i, j), _)| *i > j + below || *j > i + above)
        .for_each(|(_, z)| *z = Complex64::ZERO);
    let used = in_form(&a, form);
    let (x, y) = (
        random_dense::<T>(random, [used.ncols(), 1]),
        old_output::<T>(random, [used.nrows(), 1], beta.exact()),
    );
    let expected = Sum::weighed(beta.exact(), &y).plus(alpha.exact(), &used, &x);
    let [full, band] =
        [&a, &band_of(&a, [below, above])].map(|matrix| place::<T>(device, matrix, random));
    let [input, mut first, mut second] =
        [&x, &y, &y].map(|column| place_vector::<T>(device, column, random));
    blas::gemv(alpha, &full.tensor(), form, &input.tensor(), beta, &mut first.tensor_mut())
        .unwrap();
    expected.check::<T>(&written(&first), "gemv");
    blas::gbmv(
        alpha,
        &band.tensor(),
        [below, above],
        form,
        &input.tensor(),
        beta,
        &mut second.tensor_mut(),
    )
    .unwrap();
    expected.check::<T>(&written(&second), &format!("gbmv {m} {n} {below} {above} {form:?}"));
    [full, band, input].iter().for_each(Placed::assert_unchanged);

    let [x, y] = [m, n].map(|len| random_dense::<T>(random, [len, 1]));
    let [column, row] = [&x, &y].map(|column| place_vector::<T>(device, column, random));
    for (routine, form) in
        [blas::ger::<T>, blas::gerc::<T>].into_iter().zip([Form::Transposed, Form::Adjoint])
    {
        let mut output = place::<T>(device, &a, random);
        routine(alpha, &column.tensor(), &row.tensor(), &mut output.tensor_mut()).unwrap();
        Sum::weighed(ONE, &a)
            .plus(alpha.exact(), &x, &in_form(&y, form))
            .check::<T>(&written(&output), "ger");
    }
}

#[test]
fn general_and_banded_matrices() {
    everywhere(|device, random| {
        sides().for_each(|n| for_each_field!(check_general(device, random, n)))
    });
}

/// The full, band and packed operands.
fn storages<T: Scalar>(device: &Device, random: &mut Random, a: &Special) -> [Placed<T>; 3] {
    let mut full = Special::new(a.whole.clone(), a.triangle, usize::MAX);
    full.stored.diag_mut().assign(&a.stored.diag());
    [
        place(device, &full.stored, random),
        place(device, &a.band(), random),
        place_vector(device, &full.packed(), random),
    ]
}

fn some_diagonals(random: &mut Random, n: usize) -> usize {
    let choices = [0, 1, n / 3, n - 1, n - 1, n + 1];
    random.pick(&choices)
}

fn check_hermitian<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let (diagonals, [alpha, beta]) =
        (some_diagonals(random, n), [(); 2].map(|()| weight::<T>(random)));
    let a = Special::symmetric::<T>(random, n, diagonals, true);
    let (x, y) = (random_dense::<T>(random, [n, 1]), old_output::<T>(random, [n, 1], beta.exact()));
    let expected = Sum::weighed(beta.exact(), &y).plus(alpha.exact(), &a.whole, &x);
    let routines = [blas::hemv::<T>, blas::hbmv::<T>, blas::hpmv::<T>];
    for (index, (routine, matrix)) in
        routines.into_iter().zip(storages::<T>(device, random, &a)).enumerate()
    {
        let [input, mut output] = [&x, &y].map(|column| place_vector::<T>(device, column, random));
        routine(
            alpha,
            &matrix.tensor(),
            a.triangle,
            &input.tensor(),
            beta,
            &mut output.tensor_mut(),
        )
        .unwrap();
        expected.check::<T>(&written(&output), ["hemv", "hbmv", "hpmv"][index]);
        [matrix, input].iter().for_each(Placed::assert_unchanged);
    }
}

#[test]
fn hermitian_matrices_in_each_storage() {
    everywhere(|device, random| {
        sides().for_each(|n| for_each_field!(check_hermitian(device, random, n)))
    });
}

fn check_triangular<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let (diagonals, diagonal, form) =
        (some_diagonals(random, n), random.pick(&DIAGONALS), random.pick(&FORMS));
    let a = Special::triangular::<T>(random, n, diagonals, diagonal);
    let (used, x) = (in_form(&a.whole, form), random_dense::<T>(random, [n, 1]));
    let routines = [
        [blas::trmv::<T>, blas::trsv::<T>],
        [blas::tbmv::<T>, blas::tbsv::<T>],
        [blas::tpmv::<T>, blas::tpsv::<T>],
    ];
    for (index, (routines, matrix)) in
        routines.into_iter().zip(storages::<T>(device, random, &a)).enumerate()
    {
        let [product, solution] = routines.map(|routine| {
            let mut output = place_vector::<T>(device, &x, random);
            routine(&matrix.tensor(), a.triangle, diagonal, form, &mut output.tensor_mut())
                .unwrap();
            written(&output)
        });
        Sum::product(ONE, &used, &x).check::<T>(&product, ["trmv", "tbmv", "tpmv"][index]);
        Sum::product(ONE, &used, &solution).check::<T>(&x, ["trsv", "tbsv", "tpsv"][index]);
        matrix.assert_unchanged();
    }
}

#[test]
fn triangular_matrices_in_each_storage() {
    everywhere(|device, random| {
        sides().for_each(|n| for_each_field!(check_triangular(device, random, n)))
    });
}

fn check_updates<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let (a, alpha, real) = (
        Special::symmetric::<T>(random, n, n, true),
        random.number::<T>(),
        random.number::<T::Part>(),
    );
    let [x, y] = [(); 2].map(|()| random_dense::<T>(random, [n, 1]));
    let placed = [&x, &y].map(|column| place_vector::<T>(device, column, random));
    let ([u, v], adjoint) =
        (placed.each_ref().map(Placed::tensor), |x: &Dense| in_form(x, Form::Adjoint));
    let mut square = Sum::weighed(ONE, &a.whole).plus(real.exact(), &x, &adjoint(&x));
    let mut pair = Sum::weighed(ONE, &a.whole).plus(alpha.exact(), &x, &adjoint(&y)).plus(
        alpha.exact().conj(),
        &y,
        &adjoint(&x),
    );
    a.mask(&mut square.value);
    a.mask(&mut pair.value);

    let [mut first, mut second] = [(); 2].map(|()| place::<T>(device, &a.stored, random));
    blas::her(real, &u, &mut first.tensor_mut(), a.triangle).unwrap();
    blas::her2(alpha, &u, &v, &mut second.tensor_mut(), a.triangle).unwrap();
    square.check::<T>(&written(&first), "her");
    pair.check::<T>(&written(&second), "her2");
    let [mut first, mut second] = [(); 2].map(|()| place_vector::<T>(device, &a.packed(), random));
    blas::hpr(real, &u, &mut first.tensor_mut(), a.triangle).unwrap();
    blas::hpr2(alpha, &u, &v, &mut second.tensor_mut(), a.triangle).unwrap();
    square.check::<T>(&a.unpacked(&written(&first)), "hpr");
    pair.check::<T>(&a.unpacked(&written(&second)), "hpr2");
    placed.iter().for_each(Placed::assert_unchanged);
}

#[test]
fn updates_change_one_triangle() {
    everywhere(|device, random| {
        sides().for_each(|n| for_each_field!(check_updates(device, random, n)))
    });
}

#[test]
fn the_real_names_and_the_documented_storage() {
    everywhere(|device, _| {
        let (upper, nan) = (Triangle::Upper, f64::NAN);
        let mut full = device.upload(&arr2(&[[1.0, 2.0], [0.0, 3.0]])).unwrap();
        let band = device.upload(&arr2(&[[1.0, 2.0], [3.0, nan]])).unwrap();
        let [x, mut y, mut packed] =
            [&[1.0, 10.0][..], &[0.0; 2], &[1.0, 2.0, 3.0]].map(|x| vector(device, x));
        blas::symv(1.0, &full, upper, &x, 1.0, &mut y).unwrap();
        blas::sbmv(1.0, &band, upper, &x, 1.0, &mut y).unwrap();
        blas::spmv(1.0, &packed, upper, &x, 1.0, &mut y).unwrap();
        assert_eq!(values(y.try_clone()), [63.0, 96.0]);
        blas::syr(1.0, &x, &mut full, upper).unwrap();
        blas::syr2(1.0, &x, &x, &mut full, upper).unwrap();
        blas::spr(1.0, &x, &mut packed, upper).unwrap();
        blas::spr2(1.0, &x, &x, &mut packed, upper).unwrap();
        assert_eq!(
            (values(Ok(full)), values(Ok(packed))),
            (vec![4.0, 32.0, 0.0, 303.0], vec![4.0, 32.0, 303.0])
        );
    });
}

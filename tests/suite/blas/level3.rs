use super::{DIAGONALS, Scalar, Special, everywhere, is_in, old_output, weight};
use crate::support::arrangement::Placed;
use crate::support::dense::{Dense, FORMS, Sum, UNUSED, in_form, place, random_dense, written};
use crate::support::numbers::{Number, Random, for_each_field};
use anyaccel::blas::{self, Side};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Form};

const SIDES: [Side; 2] = [Side::Left, Side::Right];

/// The square matrix's side and the other length: small ones often enough for every choice, then
/// past the unblocked sizes, the threads' shares and the product kernels' blocks.
fn shapes() -> impl Iterator<Item = [usize; 2]> {
    let small = [[1, 1], [1, 5], [4, 1], [2, 0], [3, 4], [9, 7], [33, 5]].repeat(6);
    small.into_iter().chain([[65, 70], [70, 1], [150, 20], [130, 200], [420, 230]])
}

/// `[a, b]` in the order in which they are multiplied.
fn in_order<'a>(side: Side, a: &'a Dense, b: &'a Dense) -> [&'a Dense; 2] {
    if side == Side::Left { [a, b] } else { [b, a] }
}

fn check_symmetric<T: Scalar>(device: &Device, random: &mut Random, [n, other]: [usize; 2]) {
    let (side, hermitian) = (random.pick(&SIDES), random.pick(&[false, true]));
    let ([alpha, beta], shape) = (
        [(); 2].map(|()| weight::<T>(random)),
        if side == Side::Left { [n, other] } else { [other, n] },
    );
    let a = Special::symmetric::<T>(random, n, n, hermitian);
    let (b, c) = (random_dense::<T>(random, shape), old_output::<T>(random, shape, beta.exact()));
    let [matrix, factor, mut output] =
        [&a.stored, &b, &c].map(|matrix| place::<T>(device, matrix, random));
    let routine = if hermitian { blas::hemm::<T> } else { blas::symm::<T> };
    routine(
        side,
        alpha,
        &matrix.tensor(),
        a.triangle,
        &factor.tensor(),
        beta,
        &mut output.tensor_mut(),
    )
    .unwrap();
    let [left, right] = in_order(side, &a.whole, &b);
    Sum::weighed(beta.exact(), &c)
        .plus(alpha.exact(), left, right)
        .check::<T>(&written(&output), "symm or hemm");
    [matrix, factor].iter().for_each(Placed::assert_unchanged);
}

#[test]
fn symmetric_and_hermitian_factors() {
    everywhere(|device, random| {
        shapes().for_each(|shape| for_each_field!(check_symmetric(device, random, shape)))
    });
}

fn check_triangular<T: Scalar>(device: &Device, random: &mut Random, [n, other]: [usize; 2]) {
    let (side, diagonal, form) =
        (random.pick(&SIDES), random.pick(&DIAGONALS), random.pick(&FORMS));
    let (a, alpha) = (Special::triangular::<T>(random, n, n, diagonal), weight::<T>(random));
    let b = old_output::<T>(
        random,
        if side == Side::Left { [n, other] } else { [other, n] },
        alpha.exact(),
    );
    let (used, matrix) = (in_form(&a.whole, form), place::<T>(device, &a.stored, random));
    let [product, solution] = [blas::trmm::<T>, blas::trsm::<T>].map(|routine| {
        let mut output = place::<T>(device, &b, random);
        routine(
            side,
            alpha,
            &matrix.tensor(),
            a.triangle,
            diagonal,
            form,
            &mut output.tensor_mut(),
        )
        .unwrap();
        written(&output)
    });
    let scaled = Sum::weighed(alpha.exact(), &b).value;
    for (factor, result, name) in [(&scaled, &product, "trmm"), (&solution, &scaled, "trsm")] {
        let [left, right] = in_order(side, &used, factor);
        Sum::product(Complex64::ONE, left, right).check::<T>(result, name);
    }
    matrix.assert_unchanged();
}

#[test]
fn triangular_factors_and_solves() {
    everywhere(|device, random| {
        shapes().for_each(|shape| for_each_field!(check_triangular(device, random, shape)))
    });
}

fn check_updates<T: Scalar>(device: &Device, random: &mut Random, [n, k]: [usize; 2]) {
    let ([p, q], [form, other_form]) = (
        [(); 2].map(|()| random_dense::<T>(random, [n, k])),
        [(); 2].map(|()| random.pick(&FORMS)),
    );
    let q_transposed = in_form(&in_form(&q, Form::Transposed), other_form);
    let placed = [&in_form(&p, form), &in_form(&q, form), &q_transposed]
        .map(|matrix| place::<T>(device, matrix, random));
    let [a, b, b_transposed] = placed.each_ref().map(Placed::tensor);
    for name in ["syrk", "herk", "syr2k", "her2k", "gemmtr"] {
        let hermitian = name.starts_with("her");
        let [mut alpha, mut beta] = [(); 2].map(|()| weight::<T>(random).exact());
        alpha.im *= f64::from(name != "herk");
        beta.im *= f64::from(!hermitian);
        let mut c = Special::symmetric::<T>(random, n, n, hermitian);
        let half = c.triangle;
        if beta == Complex64::ZERO {
            c.stored.fill(UNUSED);
        } else if beta == Complex64::ONE && (k == 0 || alpha == Complex64::ZERO) {
            // Netlib returns at once, and leaves even the diagonal's imaginary parts.
            c.stored.diag_mut().assign(&c.whole.diag());
        }
        // A number shows a stray write better than NaN does.
        c.stored
            .indexed_iter_mut()
            .filter(|(at, _)| !is_in(half, *at))
            .for_each(|(_, z)| *z = 7.0.into());
        let mut output = place::<T>(device, &c.stored, random);
        let ([x, y], [real_x, real_y]) =
            ([alpha, beta].map(T::nearest), [alpha, beta].map(T::Part::nearest));
        let into = &mut output.tensor_mut();
        match name {
            "syrk" => blas::syrk(x, &a, form, y, into, half),
            "herk" => blas::herk(real_x, &a, form, real_y, into, half),
            "syr2k" => blas::syr2k(x, &a, &b, form, y, into, half),
            "her2k" => blas::her2k(x, &a, &b, form, real_y, into, half),
            _ => blas::gemmtr(x, &a, form, &b_transposed, other_form, y, into, half),
        }
        .unwrap();
        let star = |matrix: &Dense| {
            in_form(matrix, if hermitian { Form::Adjoint } else { Form::Transposed })
        };
        let mut expected = Sum::weighed(beta, &c.whole).plus(
            alpha,
            &p,
            &star(if name.ends_with("rk") { &p } else { &q }),
        );
        if name.ends_with("2k") {
            expected = expected.plus(if hermitian { alpha.conj() } else { alpha }, &q, &star(&p));
        }
        let mut result = written(&output);
        assert!(result.indexed_iter().all(|(at, z)| is_in(half, at) || z.re == 7.0), "{name}");
        assert!(!hermitian || result.diag().iter().all(|z| z.im == 0.0), "{name}");
        c.mask(&mut expected.value);
        c.mask(&mut result);
        expected.check::<T>(&result, name);
    }
    placed.iter().for_each(Placed::assert_unchanged);

    let mut output = place::<T>(device, &Dense::from_elem((n, n), UNUSED), random);
    blas::gemm(
        T::nearest(2.0.into()),
        &a,
        form,
        &b_transposed,
        other_form,
        T::nearest(0.0.into()),
        &mut output.tensor_mut(),
    )
    .unwrap();
    Sum::product(2.0.into(), &p, &in_form(&q, Form::Transposed))
        .check::<T>(&written(&output), "gemm");
}

#[test]
fn updates_change_one_triangle() {
    everywhere(|device, random| {
        shapes().for_each(|shape| for_each_field!(check_updates(device, random, shape)))
    });
}

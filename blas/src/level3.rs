//! Routines on matrices.

use crate::abi::export;
use crate::call::Call;
use crate::level2::in_form;
use anyaccel::blas::{Diagonal, Side, Triangle};
use anyaccel::num_complex::Complex64;
use anyaccel::{Form, Runtime};
use anyaccel_core::Address;
use anyaccel_core::ops::blas::{self, Matrix, Routine, Storage, Structure, Terms};
use anyaccel_core::ops::{self, Product};
use std::ffi::c_int;

type Mirror = fn(Triangle) -> Structure;

unsafe fn gemm(
    call: Call,
    a_form: Option<Form>,
    b_form: Option<Form>,
    m: isize,
    n: isize,
    k: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    b: Address,
    ldb: isize,
    beta: Complex64,
    c: Address,
    ldc: isize,
) {
    let (a_shape, b_shape) = (in_form(a_form, [m, k]), in_form(b_form, [k, n]));
    let checks = [
        (1, a_form.is_some()),
        (2, b_form.is_some()),
        (3, m >= 0),
        (4, n >= 0),
        (5, k >= 0),
        (8, call.holds(lda, a_shape)),
        (10, call.holds(ldb, b_shape)),
        (13, call.holds(ldc, [m, n])),
    ];
    if let (true, Some(a_form), Some(b_form)) = (call.accepts(&checks), a_form, b_form) {
        let (a, b, c) = (
            call.matrix(a, a_shape, lda),
            call.matrix(b, b_shape, ldb),
            call.matrix(c, [m, n], ldc),
        );
        let product = Product { alpha, a: (&a, a_form), b: (&b, b_form), beta };
        let precision =
            Runtime::global().map(anyaccel::__private::blas::precision).unwrap_or_default();
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&ops::gemm(&product, &c, precision)) }
    }
}

unsafe fn gemmtr(
    call: Call,
    triangle: Option<Triangle>,
    a_form: Option<Form>,
    b_form: Option<Form>,
    n: isize,
    k: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    b: Address,
    ldb: isize,
    beta: Complex64,
    c: Address,
    ldc: isize,
) {
    let (a_shape, b_shape) = (in_form(a_form, [n, k]), in_form(b_form, [k, n]));
    let checks = [
        (1, triangle.is_some()),
        (2, a_form.is_some()),
        (3, b_form.is_some()),
        (4, n >= 0),
        (5, k >= 0),
        (8, call.holds(lda, a_shape)),
        (10, call.holds(ldb, b_shape)),
        (13, call.holds(ldc, [n, n])),
    ];
    if let (true, Some(triangle), Some(a_form), Some(b_form)) =
        (call.accepts(&checks), triangle, a_form, b_form)
    {
        let (a, b, c) = (
            call.matrix(a, a_shape, lda),
            call.matrix(b, b_shape, ldb),
            call.matrix(c, [n, n], ldc),
        );
        let matrix = Matrix::new(Structure::Symmetric(triangle), Storage::Full);
        // SAFETY: the program keeps BLAS's promises.
        unsafe {
            call.run(&blas::update(
                Terms::Product,
                alpha,
                [(&a, a_form), (&b, b_form)],
                beta,
                (&c, matrix),
            ))
        }
    }
}

unsafe fn symm(
    call: Call,
    mirror: Mirror,
    side: Option<Side>,
    triangle: Option<Triangle>,
    m: isize,
    n: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    b: Address,
    ldb: isize,
    beta: Complex64,
    c: Address,
    ldc: isize,
) {
    let square = [if side == Some(Side::Left) { m } else { n }; 2];
    let checks = [
        (1, side.is_some()),
        (2, triangle.is_some()),
        (3, m >= 0),
        (4, n >= 0),
        (7, call.holds(lda, square)),
        (9, call.holds(ldb, [m, n])),
        (12, call.holds(ldc, [m, n])),
    ];
    if let (true, Some(side), Some(triangle)) = (call.accepts(&checks), side, triangle) {
        let (a, b, c) =
            (call.matrix(a, square, lda), call.matrix(b, [m, n], ldb), call.matrix(c, [m, n], ldc));
        let matrix = Matrix::new(mirror(triangle), Storage::Full);
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::multiply(side, alpha, (&a, matrix), &b, beta, &c)) }
    }
}

unsafe fn triangular(
    call: Call,
    routine: fn(Matrix) -> Routine,
    side: Option<Side>,
    triangle: Option<Triangle>,
    form: Option<Form>,
    diagonal: Option<Diagonal>,
    m: isize,
    n: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    b: Address,
    ldb: isize,
) {
    let square = [if side == Some(Side::Left) { m } else { n }; 2];
    let checks = [
        (1, side.is_some()),
        (2, triangle.is_some()),
        (3, form.is_some()),
        (4, diagonal.is_some()),
        (5, m >= 0),
        (6, n >= 0),
        (9, call.holds(lda, square)),
        (11, call.holds(ldb, [m, n])),
    ];
    if let (true, Some(side), Some(triangle), Some(form), Some(diagonal)) =
        (call.accepts(&checks), side, triangle, form, diagonal)
    {
        let (a, b) = (call.matrix(a, square, lda), call.matrix(b, [m, n], ldb));
        let matrix =
            Matrix::new(Structure::Triangular(triangle, diagonal), Storage::Full).in_form(form);
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::triangular(routine, side, alpha, (&a, matrix), &b)) }
    }
}

unsafe fn update<const N: usize>(
    call: Call,
    mirror: Mirror,
    triangle: Option<Triangle>,
    form: Option<Form>,
    [n, k]: [isize; 2],
    [alpha, beta]: [Complex64; 2],
    factors: [(Address, isize); N],
    (c, ldc): (Address, isize),
) {
    let is_hermitian = matches!(mirror(Triangle::Upper), Structure::Hermitian(_));
    let unfit = if is_hermitian { Form::Transposed } else { Form::Adjoint };
    let (form, shape) =
        (form.filter(|&form| form != unfit || !call.dtype.is_complex()), in_form(form, [n, k]));
    let last = 5 + 2 * N as u8;
    let checks = [
        (1, triangle.is_some()),
        (2, form.is_some()),
        (3, n >= 0),
        (4, k >= 0),
        (7, call.holds(factors[0].1, shape)),
        (last, call.holds(factors[N - 1].1, shape)),
        (last + 3, call.holds(ldc, [n, n])),
    ];
    if let (true, Some(triangle), Some(form)) = (call.accepts(&checks), triangle, form) {
        let (factors, c) =
            (factors.map(|(a, lda)| call.matrix(a, shape, lda)), call.matrix(c, [n, n], ldc));
        let (terms, matrix) = (
            if N == 1 { Terms::Square } else { Terms::Pair },
            Matrix::new(mirror(triangle), Storage::Full),
        );
        let factors = [(&factors[0], form), (&factors[N - 1], form)];
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::update(terms, alpha, factors, beta, (&c, matrix))) }
    }
}

unsafe fn syrk(
    call: Call,
    mirror: Mirror,
    triangle: Option<Triangle>,
    form: Option<Form>,
    n: isize,
    k: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    beta: Complex64,
    c: Address,
    ldc: isize,
) {
    // SAFETY: the program keeps BLAS's promises.
    unsafe { update(call, mirror, triangle, form, [n, k], [alpha, beta], [(a, lda)], (c, ldc)) }
}

unsafe fn syr2k(
    call: Call,
    mirror: Mirror,
    triangle: Option<Triangle>,
    form: Option<Form>,
    n: isize,
    k: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    b: Address,
    ldb: isize,
    beta: Complex64,
    c: Address,
    ldc: isize,
) {
    // SAFETY: the program keeps BLAS's promises.
    unsafe {
        update(call, mirror, triangle, form, [n, k], [alpha, beta], [(a, lda), (b, ldb)], (c, ldc))
    }
}

export! {
    matrices gemm() for [f32 sgemm, f64 dgemm, C32 cgemm, C64 zgemm]
        (a_form: Form, b_form: Form, m: c_int, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: T, c: Address, ldc: c_int);
    matrices gemmtr() for [f32 sgemmtr, f64 dgemmtr, C32 cgemmtr, C64 zgemmtr]
        (half: Triangle, a_form: Form, b_form: Form, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: T, c: Address, ldc: c_int);
    matrices symm(Structure::Symmetric) for [f32 ssymm, f64 dsymm, C32 csymm, C64 zsymm]
        (side: Side, half: Triangle, m: c_int, n: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: T, c: Address, ldc: c_int);
    matrices symm(Structure::Hermitian) for [C32 chemm, C64 zhemm]
        (side: Side, half: Triangle, m: c_int, n: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: T, c: Address, ldc: c_int);
    matrices triangular(Routine::Apply) for [f32 strmm, f64 dtrmm, C32 ctrmm, C64 ztrmm]
        (side: Side, half: Triangle, form: Form, unit: Diagonal, m: c_int, n: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int);
    matrices triangular(Routine::Solve) for [f32 strsm, f64 dtrsm, C32 ctrsm, C64 ztrsm]
        (side: Side, half: Triangle, form: Form, unit: Diagonal, m: c_int, n: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int);
    matrices syrk(Structure::Symmetric) for [f32 ssyrk, f64 dsyrk, C32 csyrk, C64 zsyrk]
        (half: Triangle, form: Form, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, beta: T, c: Address, ldc: c_int);
    matrices syrk(Structure::Hermitian) for [C32 cherk, C64 zherk]
        (half: Triangle, form: Form, n: c_int, k: c_int, alpha: Part<T>, a: Address, lda: c_int, beta: Part<T>, c: Address, ldc: c_int);
    matrices syr2k(Structure::Symmetric) for [f32 ssyr2k, f64 dsyr2k, C32 csyr2k, C64 zsyr2k]
        (half: Triangle, form: Form, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: T, c: Address, ldc: c_int);
    matrices syr2k(Structure::Hermitian) for [C32 cher2k, C64 zher2k]
        (half: Triangle, form: Form, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, b: Address, ldb: c_int, beta: Part<T>, c: Address, ldc: c_int);
}

//! Routines on a matrix and vectors.

use crate::abi::export;
use crate::call::Call;
use anyaccel::Form;
use anyaccel::blas::{Diagonal, Side, Triangle};
use anyaccel::num_complex::Complex64;
use anyaccel_core::ops::blas::{self, Matrix, Routine, Storage, Structure, Terms};
use anyaccel_core::{Address, Operand};
use std::ffi::c_int;

/// A matrix's shape in a form, or its stored shape given that one.
pub(crate) fn in_form(form: Option<Form>, [rows, columns]: [isize; 2]) -> [isize; 2] {
    if form == Some(Form::Plain) { [rows, columns] } else { [columns, rows] }
}

/// The arguments that say how a triangle is stored.
#[derive(Clone, Copy)]
enum Stored {
    Full { a: Address, lda: isize },
    Band { k: isize, a: Address, lda: isize },
    Packed { a: Address },
}

impl Stored {
    /// The checks of these arguments, given the position of the first, and the position after them.
    fn checks(self, call: Call, n: isize, first: u8) -> ([(u8, bool); 2], u8) {
        match self {
            Self::Full { lda, .. } => ([(first + 1, call.holds(lda, [n, n])); 2], first + 2),
            Self::Band { k, lda, .. } => ([(first, k >= 0), (first + 2, lda > k)], first + 3),
            Self::Packed { .. } => ([(first, true); 2], first + 1),
        }
    }

    fn matrix(self, call: Call, n: isize, structure: Structure) -> (Operand, Matrix) {
        match self {
            Self::Full { a, lda } => {
                (call.matrix(a, [n, n], lda), Matrix::new(structure, Storage::Full))
            }
            Self::Band { k, a, lda } => {
                call.band(a, [n, n], [k + 1, lda], Matrix::half_band(structure, k as usize))
            }
            Self::Packed { a } => call.packed(a, n, Matrix::new(structure, Storage::Packed)),
        }
    }
}

unsafe fn gemv(
    call: Call,
    form: Option<Form>,
    m: isize,
    n: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    x: Address,
    incx: isize,
    beta: Complex64,
    y: Address,
    incy: isize,
) {
    let checks = [
        (1, form.is_some()),
        (2, m >= 0),
        (3, n >= 0),
        (6, call.holds(lda, [m, n])),
        (8, incx != 0),
        (11, incy != 0),
    ];
    let [rows, columns] = in_form(form, [m, n]);
    if let (true, Some(form)) = (call.accepts(&checks), form) {
        let (a, x, y) = (
            call.matrix(a, [m, n], lda),
            call.vector(x, columns, incx),
            call.vector(y, rows, incy),
        );
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::gemv(alpha, (&a, form), &x, beta, &y)) }
    }
}

unsafe fn gbmv(
    call: Call,
    form: Option<Form>,
    m: isize,
    n: isize,
    kl: isize,
    ku: isize,
    alpha: Complex64,
    a: Address,
    lda: isize,
    x: Address,
    incx: isize,
    beta: Complex64,
    y: Address,
    incy: isize,
) {
    let checks = [
        (1, form.is_some()),
        (2, m >= 0),
        (3, n >= 0),
        (4, kl >= 0),
        (5, ku >= 0),
        (8, lda > kl + ku),
        (10, incx != 0),
        (13, incy != 0),
    ];
    let [rows, columns] = in_form(form, [m, n]);
    if let (true, Some(form)) = (call.accepts(&checks), form) {
        let band = Matrix::new(
            Structure::General,
            Storage::Band { below: kl as usize, above: ku as usize },
        );
        let (a, matrix) = call.band(a, [m, n], [kl + ku + 1, lda], band.in_form(form));
        let (x, y) = (call.vector(x, columns, incx), call.vector(y, rows, incy));
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::multiply(Side::Left, alpha, (&a, matrix), &x, beta, &y)) }
    }
}

unsafe fn symmetric(
    call: Call,
    triangle: Option<Triangle>,
    n: isize,
    alpha: Complex64,
    a: Stored,
    (x, incx): (Address, isize),
    beta: Complex64,
    (y, incy): (Address, isize),
) {
    // `alpha` comes between a band's `k` and its array.
    let ([_, lda], after) = a.checks(call, n, 4);
    let k = (3, !matches!(a, Stored::Band { k: ..0, .. }));
    let checks = [
        (1, triangle.is_some()),
        (2, n >= 0),
        k,
        lda,
        (after + 1, incx != 0),
        (after + 4, incy != 0),
    ];
    if let (true, Some(triangle)) = (call.accepts(&checks), triangle) {
        let (a, matrix) = a.matrix(call, n, Structure::Hermitian(triangle));
        let (x, y) = (call.vector(x, n, incx), call.vector(y, n, incy));
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::multiply(Side::Left, alpha, (&a, matrix), &x, beta, &y)) }
    }
}

unsafe fn triangular(
    call: Call,
    routine: fn(Matrix) -> Routine,
    (triangle, form, diagonal): (Option<Triangle>, Option<Form>, Option<Diagonal>),
    n: isize,
    a: Stored,
    (x, incx): (Address, isize),
) {
    let ([k, lda], after) = a.checks(call, n, 5);
    let checks = [
        (1, triangle.is_some()),
        (2, form.is_some()),
        (3, diagonal.is_some()),
        (4, n >= 0),
        k,
        lda,
        (after + 1, incx != 0),
    ];
    if let (true, Some(triangle), Some(form), Some(diagonal)) =
        (call.accepts(&checks), triangle, form, diagonal)
    {
        let ((a, matrix), x) =
            (a.matrix(call, n, Structure::Triangular(triangle, diagonal)), call.vector(x, n, incx));
        // SAFETY: the program keeps BLAS's promises.
        unsafe {
            call.run(&blas::triangular(
                routine,
                Side::Left,
                Complex64::ONE,
                (&a, matrix.in_form(form)),
                &x,
            ))
        }
    }
}

unsafe fn ger(
    call: Call,
    form: Form,
    m: isize,
    n: isize,
    alpha: Complex64,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
    a: Address,
    lda: isize,
) {
    if call.accepts(&[
        (1, m >= 0),
        (2, n >= 0),
        (5, incx != 0),
        (7, incy != 0),
        (9, call.holds(lda, [m, n])),
    ]) {
        let (x, y, a) =
            (call.vector(x, m, incx), call.vector(y, n, incy), call.matrix(a, [m, n], lda));
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::ger(alpha, &x, (&y, form), &a)) }
    }
}

unsafe fn update<const N: usize>(
    call: Call,
    triangle: Option<Triangle>,
    n: isize,
    alpha: Complex64,
    vectors: [(Address, isize); N],
    a: Stored,
) {
    let (last, ([_, lda], _)) = (3 + 2 * N as u8, a.checks(call, n, 4 + 2 * N as u8));
    let checks = [
        (1, triangle.is_some()),
        (2, n >= 0),
        (5, vectors[0].1 != 0),
        (last, vectors[N - 1].1 != 0),
        lda,
    ];
    if let (true, Some(triangle)) = (call.accepts(&checks), triangle) {
        let (a, matrix) = a.matrix(call, n, Structure::Hermitian(triangle));
        let vectors = vectors.map(|(x, step)| call.vector(x, n, step));
        let factors = [(&vectors[0], Form::Plain), (&vectors[N - 1], Form::Plain)];
        let terms = if N == 1 { Terms::Square } else { Terms::Pair };
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&blas::update(terms, alpha, factors, Complex64::ONE, (&a, matrix))) }
    }
}

/// Gives a shared routine each storage's own list of arguments.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) = $call:expr;)*) => {$(
        unsafe fn $name($($argument: $type),*) {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { $call }
        }
    )*};
}

type Half = Option<Triangle>;
type Way = Option<Form>;
type Unit = Option<Diagonal>;
type Use = fn(Matrix) -> Routine;

forward! {
    hemv(call: Call, half: Half, n: isize, alpha: Complex64, a: Address, lda: isize, x: Address, incx: isize, beta: Complex64, y: Address, incy: isize)
        = symmetric(call, half, n, alpha, Stored::Full { a, lda }, (x, incx), beta, (y, incy));
    hbmv(call: Call, half: Half, n: isize, k: isize, alpha: Complex64, a: Address, lda: isize, x: Address, incx: isize, beta: Complex64, y: Address, incy: isize)
        = symmetric(call, half, n, alpha, Stored::Band { k, a, lda }, (x, incx), beta, (y, incy));
    hpmv(call: Call, half: Half, n: isize, alpha: Complex64, a: Address, x: Address, incx: isize, beta: Complex64, y: Address, incy: isize)
        = symmetric(call, half, n, alpha, Stored::Packed { a }, (x, incx), beta, (y, incy));
    full(call: Call, routine: Use, half: Half, form: Way, unit: Unit, n: isize, a: Address, lda: isize, x: Address, incx: isize)
        = triangular(call, routine, (half, form, unit), n, Stored::Full { a, lda }, (x, incx));
    band(call: Call, routine: Use, half: Half, form: Way, unit: Unit, n: isize, k: isize, a: Address, lda: isize, x: Address, incx: isize)
        = triangular(call, routine, (half, form, unit), n, Stored::Band { k, a, lda }, (x, incx));
    packed(call: Call, routine: Use, half: Half, form: Way, unit: Unit, n: isize, a: Address, x: Address, incx: isize)
        = triangular(call, routine, (half, form, unit), n, Stored::Packed { a }, (x, incx));
    her(call: Call, half: Half, n: isize, alpha: Complex64, x: Address, incx: isize, a: Address, lda: isize)
        = update(call, half, n, alpha, [(x, incx)], Stored::Full { a, lda });
    hpr(call: Call, half: Half, n: isize, alpha: Complex64, x: Address, incx: isize, a: Address)
        = update(call, half, n, alpha, [(x, incx)], Stored::Packed { a });
    her2(call: Call, half: Half, n: isize, alpha: Complex64, x: Address, incx: isize, y: Address, incy: isize, a: Address, lda: isize)
        = update(call, half, n, alpha, [(x, incx), (y, incy)], Stored::Full { a, lda });
    hpr2(call: Call, half: Half, n: isize, alpha: Complex64, x: Address, incx: isize, y: Address, incy: isize, a: Address)
        = update(call, half, n, alpha, [(x, incx), (y, incy)], Stored::Packed { a });
}

export! {
    matrices gemv() for [f32 sgemv, f64 dgemv, C32 cgemv, C64 zgemv]
        (form: Form, m: c_int, n: c_int, alpha: T, a: Address, lda: c_int, x: Address, incx: c_int, beta: T, y: Address, incy: c_int);
    matrices gbmv() for [f32 sgbmv, f64 dgbmv, C32 cgbmv, C64 zgbmv]
        (form: Form, m: c_int, n: c_int, kl: c_int, ku: c_int, alpha: T, a: Address, lda: c_int, x: Address, incx: c_int, beta: T, y: Address, incy: c_int);
    matrices hemv() for [f32 ssymv, f64 dsymv, C32 chemv, C64 zhemv]
        (half: Triangle, n: c_int, alpha: T, a: Address, lda: c_int, x: Address, incx: c_int, beta: T, y: Address, incy: c_int);
    matrices hbmv() for [f32 ssbmv, f64 dsbmv, C32 chbmv, C64 zhbmv]
        (half: Triangle, n: c_int, k: c_int, alpha: T, a: Address, lda: c_int, x: Address, incx: c_int, beta: T, y: Address, incy: c_int);
    matrices hpmv() for [f32 sspmv, f64 dspmv, C32 chpmv, C64 zhpmv]
        (half: Triangle, n: c_int, alpha: T, a: Address, x: Address, incx: c_int, beta: T, y: Address, incy: c_int);
    matrices full(Routine::Apply) for [f32 strmv, f64 dtrmv, C32 ctrmv, C64 ztrmv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, a: Address, lda: c_int, x: Address, incx: c_int);
    matrices full(Routine::Solve) for [f32 strsv, f64 dtrsv, C32 ctrsv, C64 ztrsv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, a: Address, lda: c_int, x: Address, incx: c_int);
    matrices band(Routine::Apply) for [f32 stbmv, f64 dtbmv, C32 ctbmv, C64 ztbmv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, k: c_int, a: Address, lda: c_int, x: Address, incx: c_int);
    matrices band(Routine::Solve) for [f32 stbsv, f64 dtbsv, C32 ctbsv, C64 ztbsv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, k: c_int, a: Address, lda: c_int, x: Address, incx: c_int);
    matrices packed(Routine::Apply) for [f32 stpmv, f64 dtpmv, C32 ctpmv, C64 ztpmv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, a: Address, x: Address, incx: c_int);
    matrices packed(Routine::Solve) for [f32 stpsv, f64 dtpsv, C32 ctpsv, C64 ztpsv]
        (half: Triangle, form: Form, unit: Diagonal, n: c_int, a: Address, x: Address, incx: c_int);
    matrices ger(Form::Transposed) for [f32 sger, f64 dger, C32 cgeru, C64 zgeru]
        (m: c_int, n: c_int, alpha: T, x: Address, incx: c_int, y: Address, incy: c_int, a: Address, lda: c_int);
    matrices ger(Form::Adjoint) for [C32 cgerc, C64 zgerc]
        (m: c_int, n: c_int, alpha: T, x: Address, incx: c_int, y: Address, incy: c_int, a: Address, lda: c_int);
    matrices her() for [f32 ssyr, f64 dsyr, C32 cher, C64 zher]
        (half: Triangle, n: c_int, alpha: Part<T>, x: Address, incx: c_int, a: Address, lda: c_int);
    matrices hpr() for [f32 sspr, f64 dspr, C32 chpr, C64 zhpr]
        (half: Triangle, n: c_int, alpha: Part<T>, x: Address, incx: c_int, a: Address);
    matrices her2() for [f32 ssyr2, f64 dsyr2, C32 cher2, C64 zher2]
        (half: Triangle, n: c_int, alpha: T, x: Address, incx: c_int, y: Address, incy: c_int, a: Address, lda: c_int);
    matrices hpr2() for [f32 sspr2, f64 dspr2, C32 chpr2, C64 zhpr2]
        (half: Triangle, n: c_int, alpha: T, x: Address, incx: c_int, y: Address, incy: c_int, a: Address);
}

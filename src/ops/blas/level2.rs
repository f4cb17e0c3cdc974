//! Routines on a matrix and vectors.

use super::{Diagonal, Side, Triangle, run};
use crate::{Field, Float, Form, Real, Result, TensorRef};
use anyaccel_core::ops::blas::{self, Matrix, Routine, Storage, Structure, Terms, check_rank};
use anyaccel_core::{Operand, bail};
use num_complex::Complex64;

/// The three ways of storing a triangle, each of which finds what it needs in the operand.
type Store = fn(Structure, &Operand) -> Result<Matrix>;

fn full(structure: Structure, _: &Operand) -> Result<Matrix> {
    Ok(Matrix::new(structure, Storage::Full))
}

fn packed(structure: Structure, _: &Operand) -> Result<Matrix> {
    Ok(Matrix::new(structure, Storage::Packed))
}

fn band(structure: Structure, a: &Operand) -> Result<Matrix> {
    match *a.shape() {
        [_, width @ (1..)] => Ok(Matrix::half_band(structure, width - 1)),
        ref shape => {
            bail!(InvalidShape, "a band has a column for each diagonal, and so not shape {shape:?}")
        }
    }
}

/// `y = alpha · a · x + beta · y`, with `a` in the given form.
///
/// See the [example](crate::blas#level-2).
#[doc(alias("sgemv", "dgemv", "cgemv", "zgemv"))]
pub fn gemv<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    form: Form,
    x: &TensorRef<T>,
    beta: T,
    y: &mut TensorRef<T>,
) -> Result<()> {
    run(y, [a, x], |y, [a, x]| blas::gemv(alpha.widen(), (a, form), x, beta.widen(), y))
}

fn multiply<T: Field>(
    [alpha, beta]: [T; 2],
    matrix: impl FnOnce(&Operand) -> Result<Matrix>,
    [a, x]: [&TensorRef<T>; 2],
    y: &mut TensorRef<T>,
) -> Result<()> {
    run(y, [a, x], |y, [a, x]| {
        check_rank("x", x, 1).and(check_rank("y", y, 1))?;
        blas::multiply(Side::Left, alpha.widen(), (a, matrix(a)?), x, beta.widen(), y)
    })
}

/// [`gemv`] for a [band](crate::blas#storage) with so many diagonals below and above the main one.
///
/// See the [example](crate::blas#level-2).
#[doc(alias("sgbmv", "dgbmv", "cgbmv", "zgbmv"))]
pub fn gbmv<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    [below, above]: [usize; 2],
    form: Form,
    x: &TensorRef<T>,
    beta: T,
    y: &mut TensorRef<T>,
) -> Result<()> {
    let matrix = Matrix::new(Structure::General, Storage::Band { below, above }).in_form(form);
    multiply([alpha, beta], |_| Ok(matrix), [a, x], y)
}

macro_rules! symmetric_products {
    ($($(#[$alias:meta])* $name:ident [$($bound:tt)*] $store:ident $doc:literal;)*) => {$(
        #[doc = concat!("`y = alpha · a · x + beta · y`, given one triangle of ", $doc, ".")]
        ///
        /// See the [example](crate::blas#level-2).
        $(#[$alias])*
        pub fn $name<T: $($bound)*>(
            alpha: T, a: &TensorRef<T>, triangle: Triangle, x: &TensorRef<T>, beta: T, y: &mut TensorRef<T>,
        ) -> Result<()> {
            multiply([alpha, beta], |a| $store(Structure::Hermitian(triangle), a), [a, x], y)
        }
    )*};
}

symmetric_products! {
    #[doc(alias("ssymv", "dsymv"))]
    symv [Field + Real] full "a symmetric `a`";
    #[doc(alias("ssbmv", "dsbmv"))]
    sbmv [Field + Real] band "a symmetric [band](crate::blas#storage)";
    #[doc(alias("sspmv", "dspmv"))]
    spmv [Field + Real] packed "a symmetric `a`, [packed](crate::blas#storage)";
    #[doc(alias("chemv", "zhemv"))]
    hemv [Field] full "a Hermitian `a`";
    #[doc(alias("chbmv", "zhbmv"))]
    hbmv [Field] band "a Hermitian [band](crate::blas#storage)";
    #[doc(alias("chpmv", "zhpmv"))]
    hpmv [Field] packed "a Hermitian `a`, [packed](crate::blas#storage)";
}

macro_rules! triangular {
    ($($(#[$alias:meta])* $name:ident $routine:ident $store:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        ///
        /// See the [example](crate::blas#level-2).
        $(#[$alias])*
        pub fn $name<T: Field>(
            a: &TensorRef<T>, triangle: Triangle, diagonal: Diagonal, form: Form, x: &mut TensorRef<T>,
        ) -> Result<()> {
            run(x, [a], |x, [a]| {
                let matrix = $store(Structure::Triangular(triangle, diagonal), a)?.in_form(form);
                check_rank("x", x, 1)?;
                blas::triangular(Routine::$routine, Side::Left, Complex64::ONE, (a, matrix), x)
            })
        }
    )*};
}

triangular! {
    #[doc(alias("strmv", "dtrmv", "ctrmv", "ztrmv"))]
    trmv Apply full "`x = a · x`, with a triangular `a` in the given form.";
    #[doc(alias("stbmv", "dtbmv", "ctbmv", "ztbmv"))]
    tbmv Apply band "[`trmv`] for a [band](crate::blas#storage).";
    #[doc(alias("stpmv", "dtpmv", "ctpmv", "ztpmv"))]
    tpmv Apply packed "[`trmv`] for a [packed](crate::blas#storage) triangle.";
    #[doc(alias("strsv", "dtrsv", "ctrsv", "ztrsv"))]
    trsv Solve full "`x = a⁻¹ · x`, with a triangular `a` in the given form. A zero on its diagonal gives ∞ or NaN.";
    #[doc(alias("stbsv", "dtbsv", "ctbsv", "ztbsv"))]
    tbsv Solve band "[`trsv`] for a [band](crate::blas#storage).";
    #[doc(alias("stpsv", "dtpsv", "ctpsv", "ztpsv"))]
    tpsv Solve packed "[`trsv`] for a [packed](crate::blas#storage) triangle.";
}

/// `a += alpha · x · yᵀ`: also `cgeru` and `zgeru`.
///
/// See the [example](crate::blas#level-2).
#[doc(alias("sger", "dger", "cgeru", "zgeru", "outer"))]
pub fn ger<T: Field>(
    alpha: T,
    x: &TensorRef<T>,
    y: &TensorRef<T>,
    a: &mut TensorRef<T>,
) -> Result<()> {
    run(a, [x, y], |a, [x, y]| blas::ger(alpha.widen(), x, (y, Form::Transposed), a))
}

/// `a += alpha · x · yᴴ`.
///
/// See the [example](crate::blas#level-2).
#[doc(alias("cgerc", "zgerc"))]
pub fn gerc<T: Field>(
    alpha: T,
    x: &TensorRef<T>,
    y: &TensorRef<T>,
    a: &mut TensorRef<T>,
) -> Result<()> {
    run(a, [x, y], |a, [x, y]| blas::ger(alpha.widen(), x, (y, Form::Adjoint), a))
}

fn update<T: Field, const N: usize>(
    alpha: Complex64,
    vectors: [&TensorRef<T>; N],
    a: &mut TensorRef<T>,
    triangle: Triangle,
    store: Store,
) -> Result<()> {
    run(a, vectors, |a, vectors| {
        let (terms, matrix) = (
            if N == 1 { Terms::Square } else { Terms::Pair },
            store(Structure::Hermitian(triangle), a)?,
        );
        blas::vector_length(&vectors)?;
        let factors = [vectors[0], vectors[N - 1]].map(|vector| (vector, Form::Plain));
        blas::update(terms, alpha, factors, Complex64::ONE, (a, matrix))
    })
}

macro_rules! updates {
    ($($(#[$alias:meta])* $name:ident [$($bound:tt)*] ($weight:ty, $($vector:ident),*) $store:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        ///
        /// See the [example](crate::blas#level-2).
        $(#[$alias])*
        pub fn $name<T: $($bound)*>(
            alpha: $weight, $($vector: &TensorRef<T>,)* a: &mut TensorRef<T>, triangle: Triangle,
        ) -> Result<()> {
            update(alpha.widen(), [$($vector),*], a, triangle, $store)
        }
    )*};
}

updates! {
    #[doc(alias("ssyr", "dsyr"))]
    syr [Field + Real] (T, x) full "One triangle of `a += alpha · x · xᵀ`.";
    #[doc(alias("sspr", "dspr"))]
    spr [Field + Real] (T, x) packed "[`syr`] for a [packed](crate::blas#storage) triangle.";
    #[doc(alias("cher", "zher"))]
    her [Field] (T::Part, x) full "One triangle of `a += alpha · x · xᴴ`.";
    #[doc(alias("chpr", "zhpr"))]
    hpr [Field] (T::Part, x) packed "[`her`] for a [packed](crate::blas#storage) triangle.";
    #[doc(alias("ssyr2", "dsyr2"))]
    syr2 [Field + Real] (T, x, y) full "One triangle of `a += alpha · (x · yᵀ + y · xᵀ)`.";
    #[doc(alias("sspr2", "dspr2"))]
    spr2 [Field + Real] (T, x, y) packed "[`syr2`] for a [packed](crate::blas#storage) triangle.";
    #[doc(alias("cher2", "zher2"))]
    her2 [Field] (T, x, y) full "One triangle of `a += alpha · x · yᴴ + conj(alpha) · y · xᴴ`.";
    #[doc(alias("chpr2", "zhpr2"))]
    hpr2 [Field] (T, x, y) packed "[`her2`] for a [packed](crate::blas#storage) triangle.";
}

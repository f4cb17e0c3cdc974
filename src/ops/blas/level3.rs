//! Routines on matrices.
#![allow(clippy::too_many_arguments, reason = "they are BLAS's")]

use super::{Diagonal, Side, Triangle, run};
use crate::{Field, Float, Form, Result, TensorRef};
use anyaccel_core::ops::blas::{self, Matrix, Routine, Storage, Structure, Terms, check_rank};
use num_complex::Complex64;

fn check_matrices<T: Field>(matrices: &[(&str, &TensorRef<T>)]) -> Result<()> {
    matrices.iter().try_for_each(|(name, matrix)| check_rank(name, &matrix.untyped().outline(), 2))
}

/// `c = alpha · a · b + beta · c`, with each factor in its form. [`TensorRef::gemm`] also takes batches.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("sgemm", "dgemm", "cgemm", "zgemm"))]
pub fn gemm<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    a_form: Form,
    b: &TensorRef<T>,
    b_form: Form,
    beta: T,
    c: &mut TensorRef<T>,
) -> Result<()> {
    check_matrices(&[("a", a), ("b", b)])?;
    c.gemm(alpha, a, a_form, b, b_form, beta)
}

macro_rules! symmetric_products {
    ($($(#[$alias:meta])* $name:ident $structure:ident $doc:literal;)*) => {$(
        #[doc = concat!("`c = alpha · a · b + beta · c`, or with `b · a`, given one triangle of a ", $doc, " `a`.")]
        ///
        /// See the [example](crate::blas#level-3).
        $(#[$alias])*
        pub fn $name<T: Field>(
            side: Side, alpha: T, a: &TensorRef<T>, triangle: Triangle, b: &TensorRef<T>, beta: T, c: &mut TensorRef<T>,
        ) -> Result<()> {
            check_matrices(&[("b", b)])?;
            let matrix = Matrix::new(Structure::$structure(triangle), Storage::Full);
            run(c, [a, b], |c, [a, b]| blas::multiply(side, alpha.widen(), (a, matrix), b, beta.widen(), c))
        }
    )*};
}

symmetric_products! {
    #[doc(alias("ssymm", "dsymm", "csymm", "zsymm"))]
    symm Symmetric "symmetric";
    #[doc(alias("chemm", "zhemm"))]
    hemm Hermitian "Hermitian";
}

macro_rules! triangular {
    ($($(#[$alias:meta])* $name:ident $routine:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        ///
        /// See the [example](crate::blas#level-3).
        $(#[$alias])*
        pub fn $name<T: Field>(
            side: Side, alpha: T, a: &TensorRef<T>, triangle: Triangle, diagonal: Diagonal, form: Form, b: &mut TensorRef<T>,
        ) -> Result<()> {
            check_matrices(&[("b", b)])?;
            let matrix = Matrix::new(Structure::Triangular(triangle, diagonal), Storage::Full).in_form(form);
            run(b, [a], |b, [a]| blas::triangular(Routine::$routine, side, alpha.widen(), (a, matrix), b))
        }
    )*};
}

triangular! {
    #[doc(alias("strmm", "dtrmm", "ctrmm", "ztrmm"))]
    trmm Apply "`b = alpha · a · b`, or with `b · a`, for a triangular `a` in the given form.";
    #[doc(alias("strsm", "dtrsm", "ctrsm", "ztrsm", "solve_triangular"))]
    trsm Solve "`b = alpha · a⁻¹ · b`, or with `b · a⁻¹`, for a triangular `a` in the given form. A zero on its diagonal gives ∞ or NaN.";
}

fn update<T: Field>(
    terms: Terms,
    [alpha, beta]: [Complex64; 2],
    [(a, a_form), (b, b_form)]: [(&TensorRef<T>, Form); 2],
    c: &mut TensorRef<T>,
    structure: Structure,
) -> Result<()> {
    check_matrices(&[("a", a), ("b", b)])?;
    let matrix = Matrix::new(structure, Storage::Full);
    run(c, [a, b], |c, [a, b]| {
        blas::update(terms, alpha, [(a, a_form), (b, b_form)], beta, (c, matrix))
    })
}

/// One triangle of `c = alpha · a · aᵀ + beta · c`, with `a` in the given form.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("ssyrk", "dsyrk", "csyrk", "zsyrk"))]
pub fn syrk<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    form: Form,
    beta: T,
    c: &mut TensorRef<T>,
    triangle: Triangle,
) -> Result<()> {
    update(
        Terms::Square,
        [alpha.widen(), beta.widen()],
        [(a, form); 2],
        c,
        Structure::Symmetric(triangle),
    )
}

/// One triangle of `c = alpha · a · aᴴ + beta · c`, with `a` in the given form.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("cherk", "zherk"))]
pub fn herk<T: Field>(
    alpha: T::Part,
    a: &TensorRef<T>,
    form: Form,
    beta: T::Part,
    c: &mut TensorRef<T>,
    triangle: Triangle,
) -> Result<()> {
    update(
        Terms::Square,
        [alpha.widen(), beta.widen()],
        [(a, form); 2],
        c,
        Structure::Hermitian(triangle),
    )
}

/// One triangle of `c = alpha · (a · bᵀ + b · aᵀ) + beta · c`, with both factors in the given form.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("ssyr2k", "dsyr2k", "csyr2k", "zsyr2k"))]
pub fn syr2k<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    form: Form,
    beta: T,
    c: &mut TensorRef<T>,
    triangle: Triangle,
) -> Result<()> {
    update(
        Terms::Pair,
        [alpha.widen(), beta.widen()],
        [(a, form), (b, form)],
        c,
        Structure::Symmetric(triangle),
    )
}

/// One triangle of `c = alpha · a · bᴴ + conj(alpha) · b · aᴴ + beta · c`, with both factors in the
/// given form.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("cher2k", "zher2k"))]
pub fn her2k<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    form: Form,
    beta: T::Part,
    c: &mut TensorRef<T>,
    triangle: Triangle,
) -> Result<()> {
    update(
        Terms::Pair,
        [alpha.widen(), beta.widen()],
        [(a, form), (b, form)],
        c,
        Structure::Hermitian(triangle),
    )
}

/// One triangle of a [`gemm`] whose result is square.
///
/// See the [example](crate::blas#level-3).
#[doc(alias("sgemmtr", "dgemmtr", "cgemmtr", "zgemmtr", "gemmt"))]
pub fn gemmtr<T: Field>(
    alpha: T,
    a: &TensorRef<T>,
    a_form: Form,
    b: &TensorRef<T>,
    b_form: Form,
    beta: T,
    c: &mut TensorRef<T>,
    triangle: Triangle,
) -> Result<()> {
    update(
        Terms::Product,
        [alpha.widen(), beta.widen()],
        [(a, a_form), (b, b_form)],
        c,
        Structure::Symmetric(triangle),
    )
}

//! Routines on matrices. cuBLAS writes by columns, so any other output is computed as its transpose.
//!
//! Each function's caller promises that the operands are live on the call's stream.

use super::argument::{ANY_WAY, Argument, by_columns, count};
use super::{diagonal_type, fill_mode, routine};
use crate::context::call::Call;
use crate::sys::cublas::*;
use anyaccel_core::ops::blas::{Blas, Matrix, Routine, Terms};
use anyaccel_core::{Operand, Result, bail};
use std::ffi::c_int;

/// The square matrix's side, and the operands, which are all transposed if that is the right.
fn oriented(op: &Blas) -> (c_int, [Operand; 3]) {
    let operands = [0, 1, 2].map(|index| *op.operands().get(index).unwrap_or(&op.operands()[0]));
    match by_columns(&operands[0]) {
        Some(_) => (CUBLAS_SIDE_LEFT, operands),
        None => (CUBLAS_SIDE_RIGHT, operands.each_ref().map(Operand::transposed)),
    }
}

/// The way of reading that leaves a matrix with this structure as it is.
fn mirroring(matrix: Matrix) -> c_int {
    if matrix.is_hermitian() { CUBLAS_OP_C } else { CUBLAS_OP_T }
}

fn weights(op: &Blas) -> [Weight; 2] {
    [op.alpha(), op.beta()].map(|weight| Weight::new(weight, op.dtype()))
}

pub(super) unsafe fn multiply(call: &mut Call<'_>, op: &Blas, matrix: Matrix) -> Result<()> {
    let ((side, [c, a, b]), weights) = (oriented(op), weights(op));
    let ([m, n], [alpha, beta]) =
        ([count(c.shape()[0])?, count(c.shape()[1])?], weights.each_ref().map(Weight::pointer));
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weights when it returns.
    unsafe {
        let a = Argument::input(call, &a, matrix.is_conjugated(), &[mirroring(matrix)])?;
        let b = Argument::input(call, &b, false, &[])?;
        let fill = fill_mode(matrix, a.is_plain() == (side == CUBLAS_SIDE_RIGHT));
        let (a, lda, b, ldb) = (a.pointer(), a.leading, b.pointer(), b.leading);
        Argument::with_output(call, &c, op.reads_output(), |call, c| {
            let (c, ldc) = (c.pointer(), c.leading);
            match matrix.is_hermitian() {
                true => {
                    routine!(call, op, hemm(side, fill, m, n, alpha, a, lda, b, ldb, beta, c, ldc))
                }
                false => {
                    routine!(call, op, symm(side, fill, m, n, alpha, a, lda, b, ldb, beta, c, ldc))
                }
            }
        })
    }
}

pub(super) unsafe fn triangular(call: &mut Call<'_>, op: &Blas, matrix: Matrix) -> Result<()> {
    let ((side, [b, a, _]), [weight, _]) = (oriented(op), weights(op));
    let ([m, n], alpha) = ([count(b.shape()[0])?, count(b.shape()[1])?], weight.pointer());
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weight when it returns.
    unsafe {
        let a = Argument::input(call, &a, matrix.is_conjugated(), ANY_WAY)?;
        let fill = fill_mode(matrix, a.is_plain() == (side == CUBLAS_SIDE_RIGHT));
        let (a, lda, way, unit) = (a.pointer(), a.leading, a.transpose, diagonal_type(matrix));
        Argument::with_output(call, &b, true, |call, b| {
            let (b, ldb) = (b.pointer(), b.leading);
            match op.routine() {
                Routine::Solve(_) => {
                    routine!(call, op, trsm(side, fill, way, unit, m, n, alpha, a, lda, b, ldb))
                }
                _ => routine!(
                    call,
                    op,
                    trmm(side, fill, way, unit, m, n, alpha, a, lda, b, ldb, b, ldb)
                ),
            }
        })
    }
}

pub(super) unsafe fn update(
    call: &mut Call<'_>,
    op: &Blas,
    matrix: Matrix,
    terms: Terms,
) -> Result<()> {
    let transposed = by_columns(&op.operands()[0]).is_none();
    let op = if transposed { &op.transposed_update() } else { op };
    let (c, factors, weights) = (&op.operands()[0], &op.operands()[1..], weights(op));
    let (n, k) = (count(c.shape()[0])?, count(factors.first().map_or(0, |p| p.shape()[1]))?);
    let (fill, [alpha, beta]) =
        (fill_mode(matrix, transposed), weights.each_ref().map(Weight::pointer));
    // Both factors are read in one way, or else by columns.
    let factors = || factors.iter().zip(op.conjugate());
    let are_mirrored = factors().all(|(factor, conjugate)| {
        Argument::factor(factor, conjugate)
            .is_some_and(|factor| factor.transpose == mirroring(matrix))
    });
    let way = if are_mirrored && k > 0 { mirroring(matrix) } else { CUBLAS_OP_N };
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weights when it returns.
    unsafe {
        let input = |(factor, conjugate)| Argument::input(call, factor, conjugate, &[way]);
        let factors = factors().map(input).collect::<Result<Vec<_>>>()?;
        Argument::with_output(call, c, true, |call, c| {
            // With no factors, nothing is read in their place.
            let [(a, lda), (b, ldb), (c, ldc)] = [factors.first(), factors.last(), None]
                .map(|given| given.unwrap_or(c))
                .map(|argument| (argument.pointer(), argument.leading));
            match (terms, matrix.is_hermitian()) {
                (Terms::None | Terms::Square, false) => {
                    routine!(call, op, syrk(fill, way, n, k, alpha, a, lda, beta, c, ldc))
                }
                (Terms::None | Terms::Square, true) => {
                    routine!(call, op, herk(fill, way, n, k, alpha, a, lda, beta, c, ldc))
                }
                (Terms::Pair, false) => {
                    routine!(call, op, syr2k(fill, way, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
                }
                (Terms::Pair, true) => {
                    routine!(call, op, her2k(fill, way, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
                }
                (Terms::Product, false) => {
                    routine!(call, op, syrkx(fill, way, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
                }
                (other, _) => bail!(Unsupported, "the GPU has no update with {other:?}"),
            }
        })
    }
}

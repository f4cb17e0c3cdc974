//! Routines on a matrix and vectors. cuBLAS reads by columns, and so sees the transpose of what is stored
//! by rows. It cannot conjugate without transposing, so the vectors are conjugated instead.
//!
//! Each function's caller promises that the operands are live on the call's stream.

use super::argument::{Argument, Vector, count};
use super::{diagonal_type, fill_mode, routine};
use crate::context::call::Call;
use crate::sys::cublas::*;
use anyaccel_core::ops::blas::{Blas, Matrix, Routine, Storage, Terms};
use anyaccel_core::{Operand, Result, bail};
use std::ffi::c_int;

/// The operand as cuBLAS should see it, in which a packed triangle is a single column.
fn as_seen(matrix: Matrix, operand: &Operand) -> (Matrix, Operand) {
    let (matrix, operand) = matrix.along_rows(operand);
    (matrix, operand.transposed().as_matrix())
}

/// What cuBLAS must do to what it sees, and whether that leaves a conjugation to the vectors.
fn operation(matrix: Matrix) -> (c_int, bool) {
    match (matrix.is_transposed(), matrix.is_conjugated()) {
        (false, false) => (CUBLAS_OP_T, false),
        (false, true) => (CUBLAS_OP_C, false),
        (true, conjugated) => (CUBLAS_OP_N, conjugated),
    }
}

pub(super) unsafe fn multiply(call: &mut Call<'_>, op: &Blas, matrix: Matrix) -> Result<()> {
    let [y, a, x] = [0, 1, 2].map(|index| &op.operands()[index]);
    let ((matrix, a), [m, n]) = (as_seen(matrix, a), [count(y.shape()[0])?, count(x.shape()[0])?]);
    let (transpose, conjugate) = match operation(matrix) {
        _ if matrix.is_hermitian() => {
            (CUBLAS_OP_N, matrix.is_transposed() == matrix.is_conjugated())
        }
        general => general,
    };
    let weights = [op.alpha(), op.beta()]
        .map(|w| Weight::new(if conjugate { w.conj() } else { w }, op.dtype()));
    let ([alpha, beta], fill) = (weights.each_ref().map(Weight::pointer), fill_mode(matrix, true));
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weights when it returns.
    unsafe {
        let (a, x) = (Argument::input(call, &a, false, &[])?, Vector::input(call, x, conjugate)?);
        let (a, lda, x, incx) = (a.pointer(), a.leading, x.lowest, x.step);
        Vector::with_output(call, y, conjugate, |call, Vector { lowest: y, step: incy }| {
            match (matrix.storage(), matrix.triangle()) {
                (Storage::Band { below, above }, None) => {
                    let [m, n] = if matrix.is_transposed() { [m, n] } else { [n, m] };
                    let [kl, ku] = [count(above)?, count(below)?];
                    routine!(
                        call,
                        op,
                        gbmv(transpose, m, n, kl, ku, alpha, a, lda, x, incx, beta, y, incy)
                    )
                }
                (Storage::Band { below, above }, _) => {
                    let k = count(below + above)?;
                    routine!(call, op, hbmv(fill, n, k, alpha, a, lda, x, incx, beta, y, incy))
                }
                (Storage::Full, _) => {
                    routine!(call, op, hemv(fill, n, alpha, a, lda, x, incx, beta, y, incy))
                }
                (Storage::Packed, _) => {
                    routine!(call, op, hpmv(fill, n, alpha, a, x, incx, beta, y, incy))
                }
                (other, _) => bail!(Unsupported, "the GPU has no {other:?} matrices"),
            }
        })
    }
}

pub(super) unsafe fn triangular(call: &mut Call<'_>, op: &Blas, matrix: Matrix) -> Result<()> {
    let (x, (matrix, a)) = (&op.operands()[0], as_seen(matrix, &op.operands()[1]));
    let ((transpose, conjugate), n) = (operation(matrix), count(x.shape()[0])?);
    let (fill, unit) = (fill_mode(matrix, true), diagonal_type(matrix));
    let solve = matches!(op.routine(), Routine::Solve(_));
    // SAFETY: the caller vouches for the operands.
    unsafe {
        let a = Argument::input(call, &a, false, &[])?;
        let (a, lda) = (a.pointer(), a.leading);
        Vector::with_output(call, x, conjugate, |call, Vector { lowest: x, step }| {
            match (matrix.storage(), solve) {
                (Storage::Full, false) => {
                    routine!(call, op, trmv(fill, transpose, unit, n, a, lda, x, step))
                }
                (Storage::Full, true) => {
                    routine!(call, op, trsv(fill, transpose, unit, n, a, lda, x, step))
                }
                (Storage::Packed, false) => {
                    routine!(call, op, tpmv(fill, transpose, unit, n, a, x, step))
                }
                (Storage::Packed, true) => {
                    routine!(call, op, tpsv(fill, transpose, unit, n, a, x, step))
                }
                (Storage::Band { below, above }, _) => match (count(below + above)?, solve) {
                    (k, false) => {
                        routine!(call, op, tbmv(fill, transpose, unit, n, k, a, lda, x, step))
                    }
                    (k, true) => {
                        routine!(call, op, tbsv(fill, transpose, unit, n, k, a, lda, x, step))
                    }
                },
                (other, _) => bail!(Unsupported, "the GPU has no {other:?} matrices"),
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
    let (operands, (matrix, c)) = (op.operands(), as_seen(matrix, &op.operands()[0]));
    let flipped = matrix.is_hermitian() && !matrix.is_transposed();
    let weight = Weight::new(if flipped { op.alpha().conj() } else { op.alpha() }, op.dtype());
    let (alpha, fill, n) =
        (weight.pointer(), fill_mode(matrix, true), count(operands[1].shape()[0])?);
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weight when it returns.
    unsafe {
        let mut factor = |index: usize| {
            Vector::input(call, &operands[1 + index], op.conjugate()[index] != flipped)
        };
        let (Vector { lowest: x, step }, y) =
            (factor(0)?, (terms == Terms::Pair).then(|| factor(1)).transpose()?);
        Argument::with_output(call, &c, true, |call, c| {
            let (c, ldc) = (c.pointer(), c.leading);
            match (matrix.storage() == Storage::Packed, y) {
                (false, None) => routine!(call, op, her(fill, n, alpha, x, step, c, ldc)),
                (true, None) => routine!(call, op, hpr(fill, n, alpha, x, step, c)),
                (false, Some(y)) => {
                    routine!(call, op, her2(fill, n, alpha, x, step, y.lowest, y.step, c, ldc))
                }
                (true, Some(y)) => {
                    routine!(call, op, hpr2(fill, n, alpha, x, step, y.lowest, y.step, c))
                }
            }
        })
    }
}

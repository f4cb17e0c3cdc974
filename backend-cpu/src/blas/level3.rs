//! Routines on matrices. The square matrix is halved until its triangles are small, which leaves
//! nearly all the arithmetic to products. Each function's caller vouches for the operands, and for the
//! right to write the output.

use super::level1::in_shares;
use super::vector::Vector;
use super::{Number, level2, triangle};
use crate::{Workers, gemm};
use anyaccel_core::ops::blas::{Blas, Matrix, Routine};
use anyaccel_core::ops::{self, Form, Op, Precision, Product};
use anyaccel_core::{Address, Layout, Operand, Result, bail};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

/// The side of a symmetric block that is written out whole on the stack.
const SMALL_SQUARE: usize = 32;
/// A triangle that meets a single vector is left whole up to this side.
const SMALL_FOR_A_VECTOR: usize = 128;
/// The columns that make a thread of their own worthwhile, given that each packs the whole matrix.
const MIN_COLUMNS: usize = 32;

/// The routine has a full square matrix of this `order`.
pub(super) unsafe fn run<T: Number>(workers: &Workers, op: &Blas, order: usize) -> Result<()> {
    let width = workers.width(op.flops() * (size_of::<T::Part>() / 4) as f64, gemm::GRAIN);
    let (columns, failure) =
        (op.operands()[0].shape().get(1).map_or(1, |&len| len), OnceLock::new());
    // SAFETY: the caller vouches for the operands, and the threads' parts of the output are distinct.
    unsafe {
        let alone = |ops: &[Op]| {
            if let Err(error) = in_order::<T>(&Workers::new(1), ops) {
                let _ = failure.set(error);
            }
        };
        if width == 1 || columns < width * MIN_COLUMNS {
            return by_halves::<T>(workers, op, order);
        } else if op.splits_along(1) {
            in_shares(workers, width, columns, |range| alone(&[Op::Blas(op.part(1, range))]));
        } else {
            // Strips of equal area.
            let edge = |strip: usize| {
                let share = (strip as f64 / width as f64).sqrt();
                ((order as f64 * share) as usize).next_multiple_of(8).min(order)
            };
            workers.for_each(width, width, &|_, strip| {
                if edge(strip) < edge(strip + 1) {
                    alone(&op.strip(edge(strip)..edge(strip + 1)));
                }
            });
        }
    }
    failure.into_inner().map_or(Ok(()), Err)
}

unsafe fn in_order<T: Number>(workers: &Workers, ops: &[Op]) -> Result<()> {
    // SAFETY: the operations are parts of the caller's.
    ops.iter().try_for_each(|op| unsafe {
        match op {
            Op::Gemm(product) => gemm::run(workers, product),
            Op::Blas(part) => by_halves::<T>(workers, part, part.operands()[0].shape()[0]),
            _ => Ok(()),
        }
    })
}

unsafe fn by_halves<T: Number>(workers: &Workers, op: &Blas, order: usize) -> Result<()> {
    let (operands, alpha) = (op.operands(), T::narrow(op.alpha()));
    let is_vector = operands[0].layout().len() == order;
    let solve = matches!(op.routine(), Routine::Solve(_));
    // SAFETY: the caller vouches for the operands.
    unsafe {
        match *op.routine() {
            Routine::Apply(matrix) | Routine::Solve(matrix) if is_vector => {
                if order <= SMALL_FOR_A_VECTOR {
                    let x = Vector::of(&operands[0]);
                    return level2::triangular(matrix, solve, alpha, &operands[1], x);
                }
            }
            Routine::Apply(matrix) | Routine::Solve(matrix) => {
                if order <= triangle::LARGEST {
                    triangle::run(matrix, solve, alpha, &operands[1], &operands[0]);
                    return Ok(());
                }
            }
            _ if order > SMALL_SQUARE => {}
            Routine::Multiply(matrix) => return multiply_small::<T>(workers, op, matrix, order),
            Routine::Update(matrix, _) => return update_small::<T>(workers, op, matrix, order),
            other => bail!(Unsupported, "the CPU has no {other:?}"),
        }
        // Large halves start on a cache line, and small ones are even.
        let unit = if order > 2 * SMALL_SQUARE { 16 } else { 1 };
        in_order::<T>(workers, &op.halves((order / 2).next_multiple_of(unit)))
    }
}

type Square<T> = MaybeUninit<[T; SMALL_SQUARE * SMALL_SQUARE]>;

fn operand_in<T: Number>(square: &mut Square<T>, order: usize) -> Result<Operand> {
    Ok(Operand::new(Address::new(square.as_mut_ptr()), T::DTYPE, Layout::contiguous(&[order; 2])?))
}

#[inline(always)]
pub(super) fn element<T>(matrix: &Operand, row: usize, column: usize) -> *mut T {
    let offset = row as isize * matrix.strides()[0] + column as isize * matrix.strides()[1];
    matrix.address().as_ptr::<T>().wrapping_offset(offset)
}

/// Each `[row, column]` of the matrix's triangle.
fn stored(matrix: Matrix, order: usize) -> impl Iterator<Item = [usize; 2]> {
    let lower = (0..order).flat_map(|row| (0..=row).map(move |column| [row, column]));
    lower.map(move |[row, column]| if matrix.is_lower() { [row, column] } else { [column, row] })
}

unsafe fn multiply_small<T: Number>(
    workers: &Workers,
    op: &Blas,
    matrix: Matrix,
    order: usize,
) -> Result<()> {
    let ([c, a, b], mut square) = ([0, 1, 2].map(|i| &op.operands()[i]), Square::<T>::uninit());
    let (whole, hermitian) = (operand_in(&mut square, order)?, matrix.is_hermitian());
    // SAFETY: the caller vouches for the operands, and the square is filled before it is read.
    unsafe {
        stored(matrix, order).for_each(|[row, column]| {
            let value = (*element::<T>(a, row, column)).conj_if(matrix.is_conjugated());
            *element(&whole, column, row) = value.conj_if(hermitian);
            *element(&whole, row, column) =
                if hermitian && row == column { value.real() } else { value };
        });
        let (a, b) = ((&whole, Form::Plain), (b, Form::Plain));
        let product = Product { alpha: op.alpha(), a, b, beta: op.beta() };
        in_order::<T>(workers, &[ops::gemm(&product, c, Precision::Strict)?])
    }
}

unsafe fn update_small<T: Number>(
    workers: &Workers,
    op: &Blas,
    matrix: Matrix,
    order: usize,
) -> Result<()> {
    let mut square = Square::<T>::uninit();
    let terms = operand_in(&mut square, order)?;
    // SAFETY: the caller vouches for the operands, and the products fill the square without reading it.
    unsafe {
        in_order::<T>(workers, &op.rectangle(&(0..order), &(0..order), 0.0.into(), &terms))?;
        add_terms::<T>(op, matrix, &terms);
    }
    Ok(())
}

/// Adds the triangle of `terms` to that of the weighted output.
unsafe fn add_terms<T: Number>(op: &Blas, matrix: Matrix, terms: &Operand) {
    let beta = T::narrow(op.beta());
    // SAFETY: the caller vouches for both triangles.
    stored(matrix, terms.shape()[0]).for_each(|[row, column]| unsafe {
        let target = element::<T>(&op.operands()[0], row, column);
        let old = if beta == T::ZERO { beta } else { (*target).weighed(beta) };
        let new = *element::<T>(terms, row, column) + old;
        *target = if matrix.is_hermitian() && row == column { new.real() } else { new };
    });
}

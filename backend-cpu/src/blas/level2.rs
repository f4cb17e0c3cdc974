//! Routines on a matrix and vectors, one stored row at a time, whether it is full, banded or packed.
//! Each function's caller vouches for the operands, and for the right to write the output.

use super::Number;
use super::level1::{GRAIN, in_shares};
use super::vector::{Spare, Vector, axpys, dots};
use crate::Workers;
use anyaccel_core::ops::blas::{Blas, Matrix, Storage, Terms, Triangle};
use anyaccel_core::{Operand, Result};
use std::ops::Range;

/// So many full rows share each load of a vector.
const GROUP: usize = 8;
/// The columns whose sums stay in the first-level cache while all rows are added to them.
const PANEL_BYTES: usize = 16 << 10;

/// A stored matrix, and the band of it that is used.
struct Rows<T> {
    matrix: Matrix,
    /// The operand's first axis, and its step along the second.
    starts: Vector<T>,
    step: isize,
    shape: [usize; 2],
    below: usize,
    above: usize,
}

impl<T: Number> Rows<T> {
    /// `used` is the shape of the matrix that the routine sees.
    #[inline]
    fn new(matrix: Matrix, operand: &Operand, used: [usize; 2]) -> Self {
        let (matrix, operand) = matrix.along_rows(operand);
        let shape = if matrix.is_transposed() { [used[1], used[0]] } else { used };
        let (below, above) = match (matrix.storage(), matrix.triangle()) {
            (Storage::Band { below, above }, _) => (below, above),
            (_, Some(Triangle::Lower)) => (shape[0], 0),
            (_, Some(Triangle::Upper)) => (0, shape[1]),
            (_, None) => (shape[0], shape[1]),
        };
        let step = operand.strides()[operand.strides().len() - 1];
        Self { matrix, starts: Vector::of(&operand), step, shape, below, above }
    }

    #[inline(always)]
    fn columns(&self, row: usize) -> Range<usize> {
        let end = self.shape[1].min(row + self.above + 1);
        row.saturating_sub(self.below).min(end)..end
    }

    /// A triangle's columns without the diagonal.
    #[inline(always)]
    fn beside_diagonal(&self, row: usize) -> Range<usize> {
        let columns = self.columns(row);
        if self.matrix.is_lower() { columns.start..row } else { row + 1..columns.end }
    }

    #[inline(always)]
    fn row(&self, row: usize, columns: Range<usize>) -> Vector<T> {
        let (start, skipped) = match self.matrix.storage() {
            Storage::Band { .. } => (row, row as isize - self.below as isize),
            Storage::Packed if self.matrix.is_lower() => (row * (row + 1) / 2, 0),
            Storage::Packed => (row * (2 * self.shape[1] + 1 - row) / 2, row as isize),
            _ => (row, 0),
        };
        let first =
            self.starts.at(start).wrapping_offset((columns.start as isize - skipped) * self.step);
        Vector { first, step: self.step, len: columns.len() }
    }

    #[inline(always)]
    fn diagonal(&self, row: usize) -> *mut T {
        self.row(row, row..row + 1).first
    }

    /// The rows that have elements in some columns.
    fn reaching(&self, columns: &Range<usize>) -> Range<usize> {
        columns.start.saturating_sub(self.above)..self.shape[0].min(columns.end + self.below)
    }

    #[inline]
    fn width(&self, workers: &Workers) -> usize {
        let row = self.shape[1].min(self.below + self.above + 1);
        workers.width(self.shape[0] as f64 * (row * size_of::<T>()) as f64, GRAIN)
    }
}

#[inline(always)]
fn overlap(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// `y = alpha · a · x + beta · y`. Each thread owns some of `y`.
pub(crate) unsafe fn multiply<T: Number>(
    workers: &Workers,
    matrix: Matrix,
    [y, a, x]: [&Operand; 3],
    [alpha, beta]: [T; 2],
) -> Result<()> {
    let (y, x, mut spare) = (Vector::<T>::of(y), Vector::<T>::of(x), Spare::new());
    let a = Rows::new(matrix, a, [y.len, x.len]);
    // SAFETY: the caller vouches for the operands, and each element of `y` is in one share.
    unsafe {
        let x = x.packed(&mut spare)?;
        y.change_packed(|y| {
            in_shares(workers, a.width(workers), y.len, |own| {
                y.part(own.clone()).weigh(beta);
                match (a.matrix.triangle(), a.matrix.is_transposed()) {
                    (Some(_), _) => add_symmetric(alpha, &a, x, y, own),
                    (None, false) => add_dots(alpha, &a, x, y, own),
                    (None, true) => add_rows(alpha, &a, x, y, own),
                }
            });
        })
    }
}

/// Where the rows that can be taken in groups end.
#[inline]
fn end_of_groups<T>(a: &Rows<T>, rows: &Range<usize>) -> usize {
    if a.matrix.storage() == Storage::Full { rows.end - rows.len() % GROUP } else { rows.start }
}

unsafe fn add_dots<T: Number>(
    alpha: T,
    a: &Rows<T>,
    x: Vector<T>,
    y: Vector<T>,
    own: Range<usize>,
) {
    let (conjugate, grouped) = (a.matrix.is_conjugated(), end_of_groups(a, &own));
    // SAFETY: each row's columns lie within the matrix and `x`.
    unsafe {
        let add = |row: usize, sum: T| *y.at(row) = *y.at(row) + alpha * sum;
        for first in (own.start..grouped).step_by(GROUP) {
            let rows: [_; GROUP] = std::array::from_fn(|i| a.row(first + i, 0..x.len));
            (first..).zip(dots(rows, conjugate, x)).for_each(|(row, sum)| add(row, sum));
        }
        for row in grouped..own.end {
            add(row, dots([a.row(row, a.columns(row))], conjugate, x.part(a.columns(row)))[0]);
        }
    }
}

unsafe fn add_rows<T: Number>(
    alpha: T,
    a: &Rows<T>,
    x: Vector<T>,
    y: Vector<T>,
    own: Range<usize>,
) {
    let (conjugate, panel) = (a.matrix.is_conjugated(), PANEL_BYTES / size_of::<T>());
    for own in own.clone().step_by(panel).map(|start| start..own.end.min(start + panel)) {
        let rows = a.reaching(&own);
        let grouped = end_of_groups(a, &rows);
        // SAFETY: each row's columns lie within the matrix and `y`.
        unsafe {
            for first in (rows.start..grouped).step_by(GROUP) {
                let weights: [_; GROUP] = std::array::from_fn(|i| alpha * *x.at(first + i));
                let rows = std::array::from_fn(|i| a.row(first + i, own.clone()));
                axpys(weights, rows, conjugate, y.part(own.clone()));
            }
            for row in grouped..rows.end {
                let columns = overlap(a.columns(row), &own);
                axpys(
                    [alpha * *x.at(row)],
                    [a.row(row, columns.clone())],
                    conjugate,
                    y.part(columns),
                );
            }
        }
    }
}

/// Each stored row is also a column of the other triangle.
unsafe fn add_symmetric<T: Number>(
    alpha: T,
    a: &Rows<T>,
    x: Vector<T>,
    y: Vector<T>,
    own: Range<usize>,
) {
    let hermitian = a.matrix.is_hermitian();
    let conjugate = a.matrix.is_conjugated() != (hermitian && a.matrix.is_transposed());
    for row in a.reaching(&own) {
        let columns = a.beside_diagonal(row);
        // SAFETY: the row's columns lie within the matrix and both vectors.
        unsafe {
            if own.contains(&row) {
                let diagonal = (*a.diagonal(row)).conj_if(conjugate);
                let [sum] = dots([a.row(row, columns.clone())], conjugate, x.part(columns.clone()));
                let sum = sum + if hermitian { diagonal.real() } else { diagonal } * *x.at(row);
                *y.at(row) = *y.at(row) + alpha * sum;
            }
            let columns = overlap(columns, &own);
            let mirrored = a.row(row, columns.clone());
            axpys([alpha * *x.at(row)], [mirrored], conjugate != hermitian, y.part(columns));
        }
    }
}

/// `x = alpha · a · x`, or with the inverse of `a` if it is to `solve`.
pub(super) unsafe fn triangular<T: Number>(
    matrix: Matrix,
    solve: bool,
    alpha: T,
    a: &Operand,
    x: Vector<T>,
) -> Result<()> {
    let a = Rows::<T>::new(matrix, a, [x.len; 2]);
    let (conjugate, transposed) = (a.matrix.is_conjugated(), a.matrix.is_transposed());
    // Solving needs the elements that are finished, and multiplying those that are not.
    let forwards = (a.matrix.is_lower() != transposed) == solve;
    // SAFETY: the caller vouches for the operands, within which each row's columns lie.
    unsafe {
        let use_diagonal = |x: Vector<T>, row: usize| match (a.matrix.has_unit_diagonal(), solve) {
            (true, _) => {}
            (_, true) => T::divide(
                std::slice::from_mut(&mut *x.at(row)),
                (*a.diagonal(row)).conj_if(conjugate),
            ),
            (_, false) => *x.at(row) = *x.at(row) * (*a.diagonal(row)).conj_if(conjugate),
        };
        x.change_packed(|x| {
            x.weigh(alpha);
            for row in (0..x.len).map(|i| if forwards { i } else { x.len - 1 - i }) {
                let columns = a.beside_diagonal(row);
                let (beside, others) = ([a.row(row, columns.clone())], x.part(columns));
                let signed = |value: T| if solve { -value } else { value };
                if solve == transposed {
                    use_diagonal(x, row);
                }
                if transposed {
                    axpys([signed(*x.at(row))], beside, conjugate, others);
                } else {
                    *x.at(row) = *x.at(row) + signed(dots(beside, conjugate, others)[0]);
                }
                if solve != transposed {
                    use_diagonal(x, row);
                }
            }
        })
    }
}

/// An update whose factors, if it has any, are vectors.
pub(super) unsafe fn update<T: Number>(
    workers: &Workers,
    op: &Blas,
    matrix: Matrix,
    terms: Terms,
) -> Result<()> {
    let (operands, hermitian) = (op.operands(), matrix.is_hermitian());
    let factor = |index: usize| Vector::<T>::of(&operands[index.min(operands.len() - 1)]);
    let c = Rows::<T>::new(matrix, &operands[0], [factor(1).len; 2]);
    // The transpose of a Hermitian update is its conjugate.
    let flipped = hermitian && c.matrix.is_transposed();
    let conjugate = op.conjugate().map(|conjugate| conjugate != flipped);
    let (alpha, beta) = (T::narrow(op.alpha()).conj_if(flipped), T::narrow(op.beta()));
    let (mut first, mut second) = (Spare::new(), Spare::new());
    // SAFETY: the caller vouches for the operands, and each row is in one range.
    unsafe {
        let (p, q) = match terms {
            Terms::None => (None, None),
            Terms::Square => (Some(factor(1).packed(&mut first)?), None),
            _ => (Some(factor(1).packed(&mut first)?), Some(factor(2).packed(&mut second)?)),
        };
        workers.for_ranges(c.width(workers), c.shape[0], &|_, rows| {
            for row in rows {
                let target = c.row(row, c.columns(row));
                let add = |weight: T, left: (Vector<T>, bool), right: (Vector<T>, bool)| {
                    let weight = weight * (*left.0.at(row)).conj_if(left.1);
                    axpys([weight], [right.0.part(c.columns(row))], right.1 != hermitian, target);
                };
                target.weigh(beta);
                match (p.map(|p| (p, conjugate[0])), q.map(|q| (q, conjugate[1]))) {
                    (Some(p), Some(q)) => {
                        add(alpha, p, q);
                        add(alpha.conj_if(hermitian), q, p);
                    }
                    (Some(p), None) => add(alpha, p, p),
                    (None, _) => {}
                }
                if hermitian {
                    *c.diagonal(row) = (*c.diagonal(row)).real();
                }
            }
        });
    }
    Ok(())
}

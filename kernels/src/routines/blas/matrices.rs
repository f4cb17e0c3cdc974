//! Levels 2 and 3. A full matrix is halved until it is small, which leaves most of the arithmetic to products.

use super::stored::{Stored, element, is_stored, offset};
use crate::lower::ir_only;
use crate::routines::elementwise::{scale, times};
use crate::routines::plan::{Plan, value, weight, whole};
use crate::routines::product::{summation, through_sums};
use crate::routines::strides::span;
use crate::{Analytic, Block, Input, Number, Output, kernel};
use anyaccel_core::Result;
use anyaccel_core::ops::blas::{Matrix, Routine};
use anyaccel_core::ops::{Argument, Blas};
use num_complex::Complex64;

/// The longest side that is not halved, where it meets a matrix, and in a solve with a vector.
const SMALL_ORDER: usize = 64;
const SMALL_VECTOR_ORDER: usize = 256;
const THREADS: usize = 64;
/// The rounds of a solve's loops that one launch takes.
const ROUNDS_PER_LAUNCH: usize = 8192;
/// An update goes in about so many strips, each of which wastes half of its square on the diagonal.
const STRIPS: usize = 8;
const MIN_STRIP_ROWS: usize = 512;

#[kernel(routine)]
fn band_term<T: Analytic>(
    #[index] [row, column, term]: [usize; 3],
    a: &Input<T, 1>,
    b: &Input<T, 2>,
    matrix: Stored,
) -> T {
    let inner = row.saturating_sub(matrix.used[0]) + term;
    if inner >= b.shape()[0].min(row + matrix.used[1] + 1) {
        T::ZERO
    } else if matrix.has_unit_diagonal & (inner == row) {
        b[[inner, column]]
    } else {
        element(a, matrix, row, inner) * b[[inner, column]]
    }
}

/// Some steps of the substitution for one column.
#[kernel(routine)]
fn substitute<T: Analytic>(
    block: &Block<THREADS>,
    #[index] column: usize,
    b: &Output<T, 2>,
    a: &Input<T, 1>,
    matrix: Stored,
    [first, end]: [usize; 2],
) {
    let (order, [below, above]) = (b.shape()[0], matrix.used);
    for step in first..end {
        let pivot = if above == 0 { step } else { order - 1 - step };
        block.each(|thread| {
            if (thread == 0) & !matrix.has_unit_diagonal {
                b.set([pivot, column], b.get([pivot, column]) / element(a, matrix, pivot, pivot));
            }
        });
        block.each(|thread| {
            for distance in (thread + 1..(below + above + 1).min(order - step)).step_by(THREADS) {
                let row = if above == 0 { pivot + distance } else { pivot - distance };
                let known = element(a, matrix, row, pivot) * b.get([pivot, column]);
                b.set([row, column], b.get([row, column]) - known);
            }
        });
    }
}

/// Adds a rectangle of terms, whose first element is at `corner`, to the stored part of a matrix.
#[kernel(routine)]
fn add_to_triangle<T: Analytic>(
    #[index] [down, across]: [usize; 2],
    c: &Output<T, 1>,
    term: &T,
    matrix: Stored,
    corner: [usize; 2],
    beta: T,
) {
    let (row, column) = (corner[0] + down, corner[1] + across);
    if is_stored(matrix, row, column) {
        let at = offset(matrix, row, column);
        let sum = if beta == T::ZERO { *term } else { *term + times(c.get(at), beta, false) };
        c.set(
            at,
            if matrix.is_hermitian & (row == column) {
                T::from_parts(sum.real(), T::Part::ZERO)
            } else {
                sum
            },
        );
    }
}

/// Multiplies by a special matrix, or solves with one.
pub(super) fn apply(plan: &mut Plan<'_>, op: &Blas, matrix: &Matrix) -> Result<()> {
    let solves = matches!(op.routine(), Routine::Solve(_));
    let small = match op.is_level_3() {
        true => SMALL_ORDER,
        false if solves => SMALL_VECTOR_ORDER,
        false => usize::MAX,
    };
    if let Some(order) = op.order().filter(|&order| order > small) {
        return op
            .halves((order / 2).next_multiple_of(small))
            .iter()
            .try_for_each(|part| plan.add(part));
    }
    let (operands, dtype) = (op.operands(), op.dtype());
    let (output, input) =
        (operands[0].as_matrix(), operands.get(2).unwrap_or(&operands[0]).as_matrix());
    let (a, order) = (span(&operands[1], false)?, input.shape()[0]);
    let matrix = Stored::new(matrix, &operands[1], order.max(output.shape()[0]));
    let breadth = order.min(matrix.used[0] + matrix.used[1] + 1);
    if !solves {
        let steps = (with_field!(dtype, |T| ir_only(band_term::of::<T>())), summation(dtype));
        let arguments = [Argument::Index(3), a, whole(&input, false), value(matrix)];
        let add_up =
            &mut |plan: &mut Plan<'_>, sums: &_| plan.reduce(steps, &arguments, sums, breadth);
        return through_sums(plan, &output, [op.alpha(), op.beta()], add_up);
    }
    if op.alpha() != Complex64::ONE {
        plan.push(scale(&output, &output, op.alpha()))?;
    }
    let program = with_field!(dtype, |T| ir_only(substitute::of::<T>()));
    let steps = (ROUNDS_PER_LAUNCH / (breadth / THREADS + 2)).max(1);
    (0..order).step_by(steps).try_for_each(|first| {
        let range = value([first, order.min(first + steps)]);
        let arguments = [Argument::Position, whole(&output, true), a.clone(), value(matrix), range];
        plan.launch(program, &arguments, &output.shape()[1..])
    })
}

/// Adds products to one triangle, a strip of rows at a time.
pub(super) fn update(plan: &mut Plan<'_>, op: &Blas, matrix: &Matrix) -> Result<()> {
    let (c, dtype) = (&op.operands()[0], op.operands()[0].dtype());
    let order = op.order().unwrap_or((2 * c.shape()[0]).isqrt());
    let height =
        (order / STRIPS).max(MIN_STRIP_ROWS).min(plan.workspace_len(dtype) / order).clamp(1, order);
    let (all, stored) = (plan.workspace(dtype, &[height, order])?, Stored::new(matrix, c, order));
    let program = with_field!(dtype, |T| ir_only(add_to_triangle::of::<T>()));
    for top in (0..order).step_by(height) {
        let rows = top..order.min(top + height);
        let columns = if matrix.is_lower() { 0..rows.end } else { top..order };
        let terms = all.narrow(0, 0..rows.len()).narrow(1, 0..columns.len());
        op.rectangle(&rows, &columns, Complex64::ZERO, &terms)
            .iter()
            .try_for_each(|part| plan.add(part))?;
        let arguments = [
            Argument::Index(2),
            span(c, true)?,
            Argument::Input(terms),
            value(stored),
            value([top, columns.start]),
            weight(dtype, op.beta()),
        ];
        plan.launch(program, &arguments, terms.shape())?;
    }
    Ok(())
}

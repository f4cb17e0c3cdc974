//! The LU factors of a stack of matrices, and what follows from them alone.

use super::batch::dimensions;
use super::blocked;
use super::scaling::{Scaling, exponent, shifted, size};
use super::status::{OK, SINGULAR};
use super::workpiece::Workpiece;
use crate::kernel::{Cast, Input, Output};
use crate::{Field, Result, Tensor, TensorRef, TensorView, kernel};
use anyaccel_core::ops::Decomposition;
use num_complex::Complex64;
use std::f64::consts::LN_2;

pub(super) struct Factors<T> {
    /// Both factors, without the lower one's diagonal of ones.
    pub elements: Tensor<T>,
    pub lies_by_columns: bool,
    /// The row that each step exchanged with its own. They count from 1.
    pub swaps: Tensor<i32>,
}

/// What was factorised at once: one large matrix, or a whole stack of small ones.
pub(super) trait Factorised<T>: Send + Sync {
    fn factors(&self) -> &Factors<T>;

    /// How the matrices were scaled before they were factorised, if any may have been.
    fn scaling(&self) -> Option<&Scaling>;

    /// Each matrix's status, which may take some solves to find.
    fn status(&self) -> Result<Tensor<i32>>;

    /// Solves for a stack of right-hand sides, whatever the statuses.
    fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()>;
}

/// A library that has failed may leave anything among the swaps.
#[kernel(helper)]
pub(super) fn partner(swaps: &Input<i32, 2>, matrix: usize, row: usize) -> usize {
    (swaps[[matrix, row]] as usize).clamp(1, swaps.shape()[1]) - 1
}

#[kernel]
fn exchange_in_turn(#[index] matrix: usize, swaps: &Input<i32, 2>, rows: &Output<i32, 2>) {
    for row in 0..swaps.shape()[1] {
        rows.set([matrix, row], row as i32);
    }
    for row in 0..swaps.shape()[1] {
        let (other, own) = (partner(swaps, matrix, row), rows.get([matrix, row]));
        rows.set([matrix, row], rows.get([matrix, other]));
        rows.set([matrix, other], own);
    }
}

/// The row that the swaps from the `first` on bring to each of the rows from there. That is more work than
/// [`exchange_in_turn`], but a GPU's threads share it.
#[kernel]
pub(super) fn trace_back(
    #[index] [matrix, row]: [usize; 2],
    swaps: &Input<i32, 2>,
    first: usize,
) -> i32 {
    let mut origin = partner(swaps, matrix, first + row);
    for step in (first..first + row).rev() {
        if partner(swaps, matrix, step) == origin {
            origin = step;
        }
    }
    origin as i32
}

#[kernel]
fn factor<T: Field>(
    #[index] [_, row, column]: [usize; 3],
    both: &T,
    is_lower: bool,
    by: &i32,
) -> T {
    if is_lower && row == column {
        T::ONE
    } else if is_lower == (row > column) {
        shifted(*both, *by)
    } else {
        T::ZERO
    }
}

/// Gives each determinant as a number of about size 1 and a power of two, to which the scaling's has been added already.
#[kernel]
fn multiply_pivots<T: Field>(
    #[index] matrix: usize,
    pivots: &Input<T, 2>,
    swaps: &Input<i32, 2>,
    status: &i32,
    fraction: &mut Complex64,
    power: &mut i64,
) {
    *fraction = Complex64::new(if *status == SINGULAR { 0.0 } else { f64::NAN }, 0.0);
    if *status == OK {
        *fraction = Complex64::new(1.0, 0.0);
        for row in 0..pivots.shape()[1] {
            let pivot = pivots[[matrix, row]].cast::<Complex64>();
            let own = exponent(size(pivot));
            let product = *fraction * shifted(pivot, -own);
            let excess = exponent(size(product));
            *fraction = shifted(
                if partner(swaps, matrix, row) == row { product } else { -product },
                -excess,
            );
            *power += (own + excess) as i64;
        }
    }
}

#[kernel]
pub(super) fn determinant_sign<T: Field>(fraction: &Complex64) -> T {
    let length = fraction.norm();
    if length == 0.0 {
        T::ZERO
    } else {
        Complex64::new(fraction.re / length, fraction.im / length).cast()
    }
}

#[kernel]
pub(super) fn determinant_log(fraction: &Complex64, power: &i64) -> f64 {
    fraction.norm().ln() + *power as f64 * LN_2
}

#[kernel]
pub(super) fn determinant_value<T: Field>(fraction: &Complex64, power: &i64) -> T {
    shifted(*fraction, (*power).clamp(-1 << 20, 1 << 20) as i32).cast()
}

impl<T: Field> Factors<T> {
    /// By the backend, which notes its failures in `status`.
    pub(super) fn new(mut work: Workpiece<T>, status: &mut TensorRef<i32>) -> Result<Self> {
        let [count, order, _] = dimensions(&work.columns);
        let mut swaps = work.columns.device().uninitialised::<i32>(&[count, order])?;
        match blocked::panel_width(&work.columns) {
            Some(width) => blocked::lu(&mut work.columns, width, &mut swaps, status)?,
            None => work.decompose(Decomposition::Lu, &[swaps.untyped()], false, status)?,
        }
        Ok(Self { elements: work.columns, lies_by_columns: true, swaps })
    }

    pub(super) fn both(&self) -> TensorView<'_, T> {
        if self.lies_by_columns { self.elements.mt() } else { self.elements.view() }
    }

    /// The matrix's row behind each row of `l · u`.
    pub(super) fn rows(&self) -> Result<Tensor<i32>> {
        let (swaps, device) = (&self.swaps, self.swaps.device());
        if !device.is_cpu() {
            return trace_back::with(swaps, 0).over(swaps.shape()).collect();
        }
        let count = swaps.shape()[0];
        device.filled(swaps.shape(), |rows| exchange_in_turn::with(swaps, rows).over([count]).run())
    }

    pub(super) fn lower_into(&self, output: &mut TensorRef<T>) -> Result<()> {
        factor::with(self.both(), true, 0).collect_into(output)
    }

    /// The upper factors, times `2^exponents`.
    pub(super) fn upper_into(
        &self,
        exponents: &TensorRef<i32>,
        output: &mut TensorRef<T>,
    ) -> Result<()> {
        factor::with(self.both(), false, exponents).collect_into(output)
    }

    /// Writes the determinants as `fractions · 2^powers`, and multiplies them by the powers that were there.
    pub(super) fn determinants_into(
        &self,
        status: &TensorRef<i32>,
        fractions: &mut TensorRef<Complex64>,
        powers: &mut TensorRef<i64>,
    ) -> Result<()> {
        multiply_pivots::launch(
            &*self.elements.diagonal(0)?,
            &self.swaps,
            status,
            fractions,
            powers,
        )
    }
}

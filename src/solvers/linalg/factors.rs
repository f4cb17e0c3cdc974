//! The LU factors of a stack of matrices, and what follows from them alone.

use super::batch::dimensions;
use super::blocked;
use super::scaling::{Scaling, exponent, shifted, size};
use super::status::{OK, SINGULAR};
use super::swaps::partner;
use super::workpiece::Workpiece;
use crate::kernel::{Cast, Input};
use crate::{Field, Result, Tensor, TensorRef, TensorView, TensorViewMut, kernel};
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

/// A copy of a stack, which lies as its factorisation wants.
pub(super) enum Unfactorised<T> {
    Whole(Workpiece<T>),
    ByPanels { rows: Tensor<T>, width: usize },
}

impl<T: Field> Unfactorised<T> {
    pub(super) fn copy(stack: &TensorRef<T>) -> Result<Self> {
        Ok(match blocked::lu_width(stack) {
            Some(width) => Self::ByPanels { rows: stack.try_clone()?, width },
            None => Self::Whole(Workpiece::unchecked(stack)?),
        })
    }

    /// The transposes.
    pub(super) fn columns(&mut self) -> TensorViewMut<'_, T> {
        match self {
            Self::Whole(work) => work.columns.view_mut(),
            Self::ByPanels { rows, .. } => rows.view_mut().into_mt(),
        }
    }

    /// By the backend, which notes its failures in `status`.
    pub(super) fn factorise(mut self, status: &mut TensorRef<i32>) -> Result<Factors<T>> {
        let [count, order, _] = dimensions(&self.columns());
        let mut swaps = status.device().uninitialised::<i32>(&[count, order])?;
        match self {
            Self::Whole(mut work) => {
                work.decompose(Decomposition::Lu, &[swaps.untyped()], false, status)?;
                Ok(Factors { elements: work.columns, lies_by_columns: true, swaps })
            }
            Self::ByPanels { mut rows, width } => {
                blocked::lu(&mut rows, width, &mut swaps, status)?;
                Ok(Factors { elements: rows, lies_by_columns: false, swaps })
            }
        }
    }
}

impl<T: Field> Factors<T> {
    pub(super) fn both(&self) -> TensorView<'_, T> {
        if self.lies_by_columns { self.elements.mt() } else { self.elements.view() }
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

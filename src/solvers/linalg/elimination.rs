//! Solves a large square system by the backend's LU factors of its matrix, equilibrated where that matters. Every
//! stack here holds one matrix.

use super::batch::Batch;
use super::conditioning::{MARGIN, POWER_STEPS, Weights, noise};
use super::factors::{Factorised, Factors, Unfactorised};
use super::scaling::{
    NO_EXPONENT, Scaling, element_size, exponent, is_ordinary, relative_exponent, shift_each, size,
};
use super::status::{NOT_FINITE, OK, SINGULAR, Wait};
use super::swaps::origins;
use super::triangular::substitute;
use super::workpiece::{Survey, normalise};
use super::{epsilon, matching};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::Cast;
use crate::{Field, Form, Keep, Result, Tensor, TensorRef, kernel};
use ndarray::{Array1, ArrayD, s};
use num_complex::Complex64;
use std::sync::OnceLock;

/// Rows whose exponents differ by no more than this cannot mislead the choice of pivots by much.
pub(super) const LIKE_ROWS: i32 = 4;
/// In a matrix that needed scaling, a pivot this small beside its column suggests that it needs more.
const SMALL_PIVOT: f64 = 1.0 / 256.0;
/// With more elements in a column, an exact matching would take far longer than the factorisation.
const MAX_EXACT_ELEMENTS: usize = 1024;
const MATCHING_SLACK: i32 = 2;

/// No part is above its row's size. The square underflows only in a column that must be scaled anyway.
#[kernel]
fn relative_square<T: Field>(x: &T, row_reciprocal: &f64) -> f64 {
    let re = x.real().cast::<f64>() * *row_reciprocal;
    let im = x.imag().cast::<f64>() * *row_reciprocal;
    re * re + im * im
}

#[kernel]
fn finite_reciprocal(x: &f64) -> f64 {
    1.0 / x.max(f64::MIN_POSITIVE)
}

/// A term of `|m|² · weights`, where `m` is a matrix's upper factor, its lower one, or all of it.
#[kernel]
fn weighed_square<T: Field>(
    #[index] [_, row, column]: [usize; 3],
    x: &T,
    weight: &f64,
    part: i32,
) -> f64 {
    if part == LOWER && row == column {
        *weight
    } else if part == LOWER && row < column || part == UPPER && row > column {
        0.0
    } else {
        size(*x) * *weight * size(*x)
    }
}
const UPPER: i32 = 0;
const LOWER: i32 = 1;
const WHOLE: i32 = 2;

pub(super) struct Elimination<T> {
    factors: Factors<T>,
    /// The matrix's row behind each row of the factors.
    rows: Tensor<i32>,
    /// With the transpose of the scaled matrix.
    scaling: Option<(Scaling, Tensor<T>)>,
    /// Its rows are in the factors' order.
    weights: Weights,
    /// What is known without solving.
    early_status: Tensor<i32>,
    wait: Wait,
    known_status: OnceLock<i32>,
}

/// The size of each row, and the length of each column once the rows are alike.
fn weights<T: Field>(work: &mut Unfactorised<T>) -> Result<Weights> {
    let transposed = work.columns();
    let rows = element_size::with(&transposed).max_axes(Keep([1]))?;
    let columns = relative_square::with(&transposed, finite_reciprocal::launch(&rows)?)
        .sum_axes([2])?
        .sqrt()?;
    Ok(Weights { columns: columns.into_shape(rows.shape())?, rows })
}

fn spread(exponents: impl Iterator<Item = i32> + Clone) -> i32 {
    exponents.clone().max().unwrap_or(0) - exponents.min().unwrap_or(0)
}

impl<T: Field> Elimination<T> {
    /// `a` is not empty, and has this position in its batch.
    pub(super) fn new(
        a: &TensorRef<T>,
        (batch, position): (&Batch, usize),
        wait: Wait,
    ) -> Result<Self> {
        let mut work = Unfactorised::copy(a)?;
        let weights = weights(&mut work)?;
        if wait == Wait::No {
            let Survey { status, .. } = Survey::new::<T>(&weights.rows.max()?, batch, wait)?;
            normalise(&mut work.columns(), &a.device().zeros([])?, &status)?;
            let scaling = equilibrating(a, &weights.rows)?;
            return Self::scaled(work, scaling, status, wait);
        }
        let (sizes, lengths) = (weights.rows.download()?, weights.columns.download()?);
        if !sizes.iter().all(|size| size.is_finite()) {
            return Err(batch.failure(position, NOT_FINITE, T::DTYPE));
        }
        let is_plain = spread(sizes.iter().map(|&size| exponent(size))) <= LIKE_ROWS
            && sizes.iter().chain(&lengths).all(|&size| is_ordinary::<T>(exponent(size)));
        let (row_sizes, ok) = (weights.rows.try_clone()?, || a.device().zeros([1]));
        let first = match is_plain {
            true => Self::factorise(work, weights, None, ok()?, wait)?,
            false => Self::scaled(work, equilibrating(a, &row_sizes)?, ok()?, wait)?,
        };
        // A few large elements can make rows look alike that are not, and then pivots are badly chosen.
        let is_suspect = match is_plain {
            true => first.has_a_pivot_below(epsilon::<T>().sqrt())? && first.verdict()? == SINGULAR,
            false => first.has_a_pivot_below(SMALL_PIVOT)?,
        };
        if !is_suspect {
            return Ok(first);
        }
        let Some(scaling) = matched(a, equilibrating(a, &row_sizes)?)? else { return Ok(first) };
        let second = Self::scaled(Unfactorised::copy(a)?, scaling, ok()?, wait)?;
        Ok(if second.verdict()? == OK { second } else { first })
    }

    fn scaled(
        mut work: Unfactorised<T>,
        scaling: Scaling,
        status: Tensor<i32>,
        wait: Wait,
    ) -> Result<Self> {
        shift_each::launch(&mut work.columns(), &scaling.rows, scaling.columns.mt(), [-1, -1])?;
        let (weights, copy) = (weights(&mut work)?, work.columns().try_clone()?);
        Self::factorise(work, weights, Some((scaling, copy)), status, wait)
    }

    fn factorise(
        work: Unfactorised<T>,
        weights: Weights,
        scaling: Option<(Scaling, Tensor<T>)>,
        mut early_status: Tensor<i32>,
        wait: Wait,
    ) -> Result<Self> {
        let factors = work.factorise(&mut early_status)?;
        let rows = origins(&factors.swaps)?.into_shape([factors.swaps.len()])?;
        let weights = Weights { rows: weights.rows.take(&rows, 2)?, ..weights };
        Ok(Self {
            factors,
            rows,
            scaling,
            weights,
            early_status,
            wait,
            known_status: OnceLock::new(),
        })
    }

    /// Applies the inverse of `l · u`, plain or adjoint.
    fn substitute(&self, form: Form, x: &mut TensorRef<T>) -> Result<()> {
        let mut factors = [(Triangle::Lower, Diagonal::Unit), (Triangle::Upper, Diagonal::Stored)];
        if form == Form::Adjoint {
            factors.reverse();
        }
        factors.into_iter().try_for_each(|(triangle, diagonal)| {
            substitute(&self.factors.both(), triangle, diagonal, form, x)
        })
    }

    fn pivots(&self) -> Result<ArrayD<Complex64>> {
        Ok(self.factors.elements.diagonal(0)?.try_clone()?.download()?.mapv(T::widen))
    }

    fn has_a_pivot_below(&self, share: f64) -> Result<bool> {
        let least = self.weights.rows.mul(&self.weights.columns)?.download()? * share;
        Ok(self.pivots()?.iter().zip(least).any(|(&pivot, least)| size(pivot) <= least))
    }

    fn estimated_status(&self) -> Result<Tensor<i32>> {
        self.weights.judge(&self.early_status, self.rows.len(), &|form, x| self.substitute(form, x))
    }

    /// The status, for which a matrix with a large inverse gets a second chance.
    fn verdict(&self) -> Result<i32> {
        if let Some(&known) = self.known_status.get() {
            return Ok(known);
        }
        let status = self.estimated_status()?.item()?;
        let is_rescued = status == SINGULAR
            && self.unscalable_condition()? * noise::<T>(self.rows.len()) * MARGIN < 1.0;
        Ok(*self.known_status.get_or_init(|| if is_rescued { OK } else { status }))
    }

    /// By how much the factors' rounding errors are magnified, under the best scaling: a bound on the root
    /// of the spectral radius of `|(l·u)⁻¹|² · |l|² · |u|²`, squared element by element.
    fn unscalable_condition(&self) -> Result<f64> {
        if self.pivots()?.iter().any(|&pivot| pivot == Complex64::ZERO) {
            return Ok(f64::INFINITY);
        }
        let (device, order, both) = (self.rows.device(), self.rows.len(), self.factors.both());
        let mut inverse = device.eye::<T>(order)?.into_shape([1, order, order])?;
        self.substitute(Form::Plain, &mut inverse)?;
        let (mut weights, mut least) = (device.ones::<f64>([order])?, f64::INFINITY);
        for _ in 0..POWER_STEPS {
            let mut next = weights.try_clone()?;
            for (matrix, part) in [(&*both, UPPER), (&*both, LOWER), (&*inverse, WHOLE)] {
                next = weighed_square::with(matrix, &next, part).sum_axes([0, 2])?;
            }
            // For any positive weights, the greatest ratio is an upper bound.
            least = least.min(next.div(&weights)?.max()?.item()?);
            weights = next.div(&next.max()?)?;
        }
        Ok(least.sqrt())
    }
}

impl<T: Field> Factorised<T> for Elimination<T> {
    fn factors(&self) -> &Factors<T> {
        &self.factors
    }

    fn scaling(&self) -> Option<&Scaling> {
        self.scaling.as_ref().map(|(scaling, _)| scaling)
    }

    fn status(&self) -> Result<Tensor<i32>> {
        match self.wait {
            Wait::Yes => self.rows.device().full([1], self.verdict()?),
            Wait::No => self.estimated_status(),
        }
    }

    fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let solve = |b: &TensorRef<T>, x: &mut TensorRef<T>| {
            b.slice(s![0, .., ..])?.take_into(&self.rows, 0, &mut *x.slice_mut(s![0, .., ..])?)?;
            self.substitute(Form::Plain, x)
        };
        let Some((scaling, transposed)) = &self.scaling else { return solve(b, x) };
        // One step of refinement makes the error small in every row, whatever its units (Skeel, 1980).
        Scaling::solve(Some(scaling), b, x, &|b, x| {
            solve(b, x)?;
            let residual = b.sub(x.mt().strict_product(transposed, Form::Plain)?.mt())?;
            x.add_assign(&b.device().filled(b.shape(), |step| solve(&residual, step))?)
        })
    }
}

/// Brings the greatest element of each row, whose sizes are given, and then of each column to about 1.
fn equilibrating<T: Field>(a: &TensorRef<T>, row_sizes: &TensorRef<f64>) -> Result<Scaling> {
    let rows = relative_exponent::launch(row_sizes, 0)?;
    let columns = relative_exponent::with(a.mt(), &rows).max_axes([2])?.into_shape(rows.shape())?;
    Ok(Scaling { rows, columns })
}

/// The scaling of a [`matching`], unless there is none or it weighs the rows much as the `given` one.
fn matched<T: Field>(a: &TensorRef<T>, given: Scaling) -> Result<Option<Scaling>> {
    let flat = |exponents: &TensorRef<i32>| {
        exponents.download().map(|all| all.into_raw_vec_and_offset().0)
    };
    let before = flat(&given.rows)?;
    let (mut rows, mut columns) = (before.clone(), flat(&given.columns)?);
    let (elements, all) =
        (flat(&relative_exponent::launch(a.mt(), 0)?)?, Vec::from_iter(0..rows.len()));
    let entries = |column: usize| (&all[..], &elements[column * all.len()..]);
    let count = elements.iter().filter(|&&element| element != NO_EXPONENT).count();
    let slack = if count > MAX_EXACT_ELEMENTS * all.len() { MATCHING_SLACK } else { 0 };
    let is_useful = !rows.iter().chain(&columns).any(|&exponent| exponent == NO_EXPONENT)
        && matching::tighten(entries, &mut rows, &mut columns, slack)
        && spread(rows.iter().zip(&before).map(|(new, old)| new - old)) > LIKE_ROWS;
    let upload = |exponents: Vec<i32>| {
        a.device().upload(&Array1::from(exponents))?.into_shape(given.rows.shape())
    };
    is_useful.then(|| Ok(Scaling { rows: upload(rows)?, columns: upload(columns)? })).transpose()
}

//! Solves a square system by the LU factors of its matrix, equilibrated where that matters.

use super::conditioning::{Conditioning, singular};
use super::scaling::{
    NO_EXPONENT, Scaling, element_size, exponent, is_ordinary, relative_exponent, shift_each, size,
};
use super::workpiece::{Workpiece, finite_exponent, uninitialised};
use super::{check_solve, diagonal_of, epsilon, matching, order, solution_shape, substitute};
use crate::blas::{Diagonal, Triangle};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::{Array1, ArrayD, NewAxis, s};
use num_complex::Complex64;
use std::f64::consts::LN_2;

/// Rows whose exponents differ by no more than this cannot mislead the choice of pivots by much.
const LIKE_ROWS: i32 = 4;
/// In a matrix that needed scaling, a pivot this small beside its column suggests that it needs more.
const SMALL_PIVOT: f64 = 1.0 / 256.0;
const POWER_STEPS: usize = 6;

/// A determinant, as `sign · exp(log)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDeterminant<T> {
    sign: T,
    log: f64,
}

impl<T: Field> LogDeterminant<T> {
    /// 1 or −1, or a complex number of size 1. It is 0 for a singular matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn sign(&self) -> T {
        self.sign
    }

    /// The natural logarithm of the absolute value. It is −∞ for a singular matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn log(&self) -> f64 {
        self.log
    }
}

/// What a backend's LU leaves.
pub(super) struct Factors<T> {
    /// The transpose of both factors.
    pub columns: Tensor<T>,
    pub rows: Tensor<i32>,
    is_odd: bool,
}

#[kernel]
fn relative_size<T: Field>(x: &T, row_size: &f64) -> f64 {
    if *row_size > 0.0 { size(*x) / *row_size } else { 0.0 }
}

/// A term of `|m|² · weights`, where `m` is a matrix's upper factor, its lower one, or all of it.
#[kernel]
fn weighed_square<T: Field>(
    #[index] [row, column]: [usize; 2],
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

impl<T: Field> Factors<T> {
    pub(super) fn new(mut work: Workpiece<T>) -> Result<Self> {
        let (order, device) = (work.columns.shape()[0], work.columns.device().clone());
        let swaps = uninitialised::<i32>(&device, &[order])?;
        work.decompose(Decomposition::Lu, &[swaps.untyped()])?;
        let (mut rows, mut is_odd) = (Array1::from_iter(0..order as i32), false);
        for (row, &other) in swaps.download()?.iter().enumerate() {
            let other = (other as usize).clamp(1, order) - 1;
            rows.swap(row, other);
            is_odd ^= row != other;
        }
        Ok(Self { columns: work.columns, rows: device.upload(&rows)?, is_odd })
    }

    /// Applies the inverse of `l · u`, plain or adjoint.
    fn substitute(&self, form: Form, x: &mut TensorRef<T>) -> Result<()> {
        let mut factors = [(Triangle::Lower, Diagonal::Unit), (Triangle::Upper, Diagonal::Stored)];
        if form == Form::Adjoint {
            factors.reverse();
        }
        factors.into_iter().try_for_each(|(triangle, diagonal)| {
            substitute(&self.columns.t(), triangle, diagonal, form, x)
        })
    }

    fn pivots(&self) -> Result<ArrayD<Complex64>> {
        Ok(diagonal_of(&self.columns)?.download()?.mapv(T::widen))
    }

    /// By how much the factors' rounding errors are magnified, under the best scaling: a bound on the root
    /// of the spectral radius of `|(l·u)⁻¹|² · |l|² · |u|²`, squared element by element.
    fn unscalable_condition(&self) -> Result<f64> {
        if self.pivots()?.iter().any(|&pivot| pivot == Complex64::ZERO) {
            return Ok(f64::INFINITY);
        }
        let (device, order, both) = (self.columns.device(), self.rows.len(), self.columns.t());
        let mut inverse = device.eye::<T>(order)?;
        self.substitute(Form::Plain, &mut inverse)?;
        let (mut weights, mut least) = (device.ones::<f64>([order])?, f64::INFINITY);
        for _ in 0..POWER_STEPS {
            let mut next = weights.try_clone()?;
            for (matrix, part) in [(&*both, UPPER), (&*both, LOWER), (&*inverse, WHOLE)] {
                next = weighed_square::with(matrix, &next, part).sum_axes([1])?;
            }
            // For any positive weights, the greatest ratio is an upper bound.
            least = least.min(next.div(&weights)?.max()?.item()?);
            weights = next.div(&next.max()?)?;
        }
        Ok(least.sqrt())
    }
}

pub(super) struct Elimination<T> {
    pub factors: Factors<T>,
    /// With the transpose of the scaled matrix.
    scaling: Option<(Scaling, Tensor<T>)>,
    /// Its rows are in the factors' order.
    conditioning: Conditioning,
}

/// The size of each row, and the length of each column once the rows are alike.
fn weights<T: Field>(work: &Workpiece<T>) -> Result<[Tensor<f64>; 2]> {
    if work.columns.is_empty() {
        let device = work.columns.device();
        return Ok([device.zeros([0])?, device.zeros([0])?]);
    }
    let rows = element_size::with(&work.columns).max_axes([0])?;
    let columns = relative_size::with(&work.columns, &rows).norm_axes([1])?;
    Ok([rows, columns])
}

fn spread(exponents: impl Iterator<Item = i32> + Clone) -> i32 {
    exponents.clone().max().unwrap_or(0) - exponents.min().unwrap_or(0)
}

impl<T: Field> Elimination<T> {
    pub(super) fn new(a: &TensorRef<T>) -> Result<Self> {
        order(a.shape())?;
        let work = Workpiece::unchecked(a)?;
        let weights = weights(&work)?;
        let (sizes, lengths) = (weights[0].download()?, weights[1].download()?);
        finite_exponent(sizes.iter().copied().fold(0.0, f64::max))?;
        let rows = Array1::from_iter(sizes.iter().map(|&size| exponent(size)));
        let is_plain = spread(rows.iter().copied()) <= LIKE_ROWS
            && sizes.iter().chain(&lengths).all(|&size| is_ordinary::<T>(exponent(size)));
        let first = match is_plain {
            true => Self::factorise(work, weights, None)?,
            false => Self::scaled(work, equilibrating(a, &rows)?)?,
        };
        // A few large elements can make rows look alike that are not, and then pivots are badly chosen.
        let is_suspect = match is_plain {
            true => first.has_a_pivot_below(epsilon::<T>().sqrt())? && first.is_singular()?,
            false => first.has_a_pivot_below(SMALL_PIVOT)?,
        };
        if !is_suspect {
            return Ok(first);
        }
        let Some(scaling) = matched(a, &rows)? else { return Ok(first) };
        let second = Self::scaled(Workpiece::unchecked(a)?, scaling)?;
        Ok(if second.is_singular()? { first } else { second })
    }

    fn scaled(mut work: Workpiece<T>, scaling: Scaling) -> Result<Self> {
        let columns = scaling.columns.reshape([scaling.columns.len(), 1])?;
        shift_each::launch(&mut work.columns, &scaling.rows, columns, [-1, -1])?;
        let (weights, copy) = (weights(&work)?, work.columns.try_clone()?);
        Self::factorise(work, weights, Some((scaling, copy)))
    }

    fn factorise(
        work: Workpiece<T>,
        [rows, columns]: [Tensor<f64>; 2],
        scaling: Option<(Scaling, Tensor<T>)>,
    ) -> Result<Self> {
        let factors = Factors::new(work)?;
        let conditioning = Conditioning::new(rows.take(&factors.rows, 0)?, columns);
        Ok(Self { factors, scaling, conditioning })
    }

    pub(super) fn is_scaled(&self) -> bool {
        self.scaling.is_some()
    }

    fn has_a_pivot_below(&self, share: f64) -> Result<bool> {
        let Conditioning { rows, columns, .. } = &self.conditioning;
        let least = rows.mul(columns)?.download()? * share;
        Ok(self.factors.pivots()?.iter().zip(least).any(|(pivot, least)| pivot.norm() <= least))
    }

    fn is_singular(&self) -> Result<bool> {
        let (factors, order) = (&self.factors, self.factors.rows.len());
        self.conditioning.is_singular(
            order,
            &|form, x| factors.substitute(form, x),
            Some(&|| factors.unscalable_condition()),
        )
    }

    pub(super) fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        let shape = solution_shape(self.factors.columns.shape(), b.shape())?;
        self.factors.columns.device().filled(&shape, |x| self.solve_into(b, x))
    }

    pub(super) fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let Factors { columns, rows, .. } = &self.factors;
        check_solve(columns.shape(), b, x)?;
        if self.is_singular()? {
            return Err(singular::<T>([rows.len(); 2]));
        }
        let solve = |b: &TensorRef<T>, x: &mut TensorRef<T>| {
            b.take_into(rows, 0, x)?;
            self.factors.substitute(Form::Plain, x)
        };
        let Some((scaling, transposed)) = &self.scaling else { return solve(b, x) };
        // One step of refinement makes the error small in every row, whatever its units (Skeel, 1980).
        Scaling::solve(Some(scaling), b, x, &|b, x| {
            solve(b, x)?;
            let lying = if x.ndim() == 1 { x.slice(s![NewAxis, ..])? } else { x.t() };
            let mut product = lying.strict_product(transposed, Form::Plain)?;
            product.set_shape(b.t().shape())?;
            let residual = b.sub(product.t())?;
            x.add_assign(&b.device().filled(b.shape(), |step| solve(&residual, step))?)
        })
    }

    pub(super) fn inverse(&self) -> Result<Tensor<T>> {
        self.solve(&*self.factors.columns.device().eye(self.factors.rows.len())?)
    }

    pub(super) fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        if self.is_singular()? {
            return Ok(LogDeterminant { sign: T::ZERO, log: f64::NEG_INFINITY });
        }
        let (mut sign, mut log) =
            (Complex64::from(if self.factors.is_odd { -1.0 } else { 1.0 }), 0.0);
        for pivot in self.factors.pivots()? {
            sign *= pivot / pivot.norm();
            log += pivot.norm().ln();
        }
        if let Some((Scaling { rows, columns }, _)) = &self.scaling {
            log += (rows.sum()?.item()? + columns.sum()?.item()?) as f64 * LN_2;
        }
        Ok(LogDeterminant { sign: T::narrow(sign / sign.norm()), log })
    }
}

/// Brings the greatest element of each row, whose exponents are given, and then of each column to about 1.
fn equilibrating<T: Field>(a: &TensorRef<T>, rows: &Array1<i32>) -> Result<Scaling> {
    let rows = a.device().upload(rows)?;
    Ok(Scaling { columns: relative_exponent::with(a.t(), &rows).max_axes([1])?, rows })
}

/// The scaling of a [`matching`], unless there is none or it weighs the rows much as before.
fn matched<T: Field>(a: &TensorRef<T>, given: &Array1<i32>) -> Result<Option<Scaling>> {
    let flat =
        |exponents: Tensor<i32>| exponents.download().map(|all| all.into_raw_vec_and_offset().0);
    let (mut rows, mut columns) = (given.to_vec(), flat(equilibrating(a, given)?.columns)?);
    let is_useful = !rows.iter().chain(&columns).any(|&exponent| exponent == NO_EXPONENT)
        && matching::tighten(&flat(relative_exponent::launch(a.t(), 0)?)?, &mut rows, &mut columns)
        && spread(rows.iter().zip(given).map(|(new, old)| new - old)) > LIKE_ROWS;
    let upload = |exponents: Vec<i32>| a.device().upload(&Array1::from(exponents));
    is_useful.then(|| Ok(Scaling { rows: upload(rows)?, columns: upload(columns)? })).transpose()
}

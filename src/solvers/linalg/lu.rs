//! LU with row exchanges.

use super::factors::{Factors, Unfactorised};
use super::scaling::is_ordinary;
use super::small;
use super::status::{Wait, spoil_factor};
use super::swaps::origins;
use super::systems::{LogDeterminant, Systems};
use super::workpiece::{Survey, normalise};
use crate::{Field, Result, Tensor, TensorRef, TensorViewMut, kernel};

/// Square matrices, each as `a[rows] = l · u`. It solves any number of systems.
pub struct Lu<T> {
    systems: Systems<T>,
    /// Where the solver has scaled a matrix, and so chosen other pivots: the factors of the matrices themselves.
    unscaled: Option<Factors<T>>,
    /// Those of a unit for each `u`.
    exponents: Tensor<i32>,
    rows: Tensor<i32>,
}

#[kernel]
fn unless_ordinary<T: Field>(exponent: &i32) -> i32 {
    if is_ordinary::<T>(*exponent) { 0 } else { *exponent }
}

/// Factorises a square matrix, with partial pivoting. A singular one is no error until it is used.
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("lu_factor", "getrf"))]
pub fn lu<T: Field>(a: &TensorRef<T>) -> Result<Lu<T>> {
    Lu::new(a, Wait::Yes)
}

/// Writes what some factors give into their part of a stack.
type Write<'a, T, U> = &'a dyn Fn(&Factors<T>, &mut TensorViewMut<'_, U>) -> Result<()>;

impl<T: Field> Lu<T> {
    pub(super) fn new(a: &TensorRef<T>, wait: Wait) -> Result<Self> {
        let (systems, device) = (Systems::new(a, wait)?, a.device());
        let (batch, mut unscaled, mut exponents) = (systems.batch, None, device.zeros([])?);
        if systems.parts().any(|(_, part)| part.scaling().is_some()) {
            let mut work = Unfactorised::copy(&*batch.stack(a)?)?;
            let mut survey = Survey::of(&work.columns(), &batch, wait)?;
            exponents = unless_ordinary::launch::<T>(&survey.exponents)?;
            normalise(&mut work.columns(), &exponents, &survey.status)?;
            unscaled = Some(match small::suits(&work.columns(), 1) {
                true => small::factorise_as_given(&work.columns().mt())?,
                false => work.factorise(&mut survey.status)?,
            });
            batch.check(&survey.status, T::DTYPE, wait)?;
        }
        let mut this = Self { systems, unscaled, exponents, rows: device.zeros([0])? };
        let rows =
            this.collect(&[batch.rows], &|factors, rows| rows.assign(&*origins(&factors.swaps)?))?;
        this.rows = batch.unstack(rows)?;
        Ok(this)
    }

    pub(super) fn status(&self) -> Result<Tensor<i32>> {
        self.systems.statuses()
    }

    /// A stack that has this shape for each matrix.
    fn collect<U: crate::Element>(
        &self,
        each: &[usize],
        write: Write<'_, T, U>,
    ) -> Result<Tensor<U>> {
        self.systems.device.filled(&[&[self.systems.batch.count], each].concat(), |stack| {
            match &self.unscaled {
                Some(factors) => write(factors, &mut stack.view_mut()),
                None => self.systems.parts().try_for_each(|(range, part)| {
                    write(part.factors(), &mut stack.view_mut().into_narrowed(0, range))
                }),
            }
        })
    }

    fn factor(&self, write: Write<'_, T, T>) -> Result<Tensor<T>> {
        let mut stack = self.collect(&[self.systems.batch.rows; 2], write)?;
        if !self.systems.fails {
            spoil_factor(&mut stack, self.systems.status()?)?;
        }
        self.systems.batch.unstack(stack)
    }

    /// The lower factor, with ones on its diagonal.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn l(&self) -> Result<Tensor<T>> {
        self.factor(&|factors, l| factors.lower_into(l))
    }

    /// The upper factor.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn u(&self) -> Result<Tensor<T>> {
        self.factor(&|factors, u| factors.upper_into(&self.exponents, u))
    }

    /// The matrix's row behind each row of `l · u`, as [`take`](TensorRef::take) wants them for one matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    #[doc(alias("piv", "pivots", "permutation"))]
    pub fn rows(&self) -> &TensorRef<i32> {
        &self.rows
    }

    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular), and [`InvalidShape`](crate::ErrorKind::InvalidShape).
    #[doc(alias("lu_solve", "getrs"))]
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.systems.solve(b)
    }

    /// [`solve`](Self::solve) into an output of the solution's shape.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        self.systems.solve_into(b, x)
    }

    /// The inverse of the matrix.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular).
    #[doc(alias("getri"))]
    pub fn inverse(&self) -> Result<Tensor<T>> {
        self.systems.inverse()
    }

    /// The matrix's determinant.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    #[doc(alias("slogdet"))]
    pub fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        self.systems.log_determinant()
    }
}

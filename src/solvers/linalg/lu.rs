//! LU with row exchanges.

use super::elimination::{Elimination, Factors, LogDeterminant};
use super::scaling::{is_ordinary, shift, shifted};
use super::workpiece::Workpiece;
use crate::{Field, Result, Tensor, TensorRef, kernel};

/// A square matrix as `a[rows] = l · u`. It solves any number of systems.
pub struct Lu<T> {
    solver: Elimination<T>,
    /// Where the solver has scaled the matrix, and so chosen other pivots: the factors of the matrix
    /// itself, and the exponent of a unit for `u`.
    unscaled: Option<(Factors<T>, i32)>,
}

#[kernel]
fn factor<T: Field>(#[index] [row, column]: [usize; 2], both: &T, is_lower: bool, by: i32) -> T {
    if is_lower && row == column {
        T::ONE
    } else if is_lower == (row > column) {
        shifted(*both, by)
    } else {
        T::ZERO
    }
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
    let (solver, mut unscaled) = (Elimination::new(a)?, None);
    if solver.is_scaled() {
        let (mut work, exponent) = Workpiece::general(a)?;
        let exponent = if is_ordinary::<T>(exponent) { 0 } else { exponent };
        shift(&mut work.columns, -exponent)?;
        unscaled = Some((Factors::new(work)?, exponent));
    }
    Ok(Lu { solver, unscaled })
}

impl<T: Field> Lu<T> {
    fn factors(&self) -> (&Factors<T>, i32) {
        self.unscaled.as_ref().map_or((&self.solver.factors, 0), |(factors, unit)| (factors, *unit))
    }

    /// The lower factor, with ones on its diagonal.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn l(&self) -> Result<Tensor<T>> {
        factor::launch(self.factors().0.columns.t(), true, 0)
    }

    /// The upper factor.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn u(&self) -> Result<Tensor<T>> {
        let (factors, exponent) = self.factors();
        factor::launch(factors.columns.t(), false, exponent)
    }

    /// The matrix's row behind each row of `l · u`, as [`take`](TensorRef::take) wants them.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    #[doc(alias("piv", "pivots", "permutation"))]
    pub fn rows(&self) -> &TensorRef<i32> {
        &self.factors().0.rows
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
        self.solver.solve(b)
    }

    /// [`solve`](Self::solve) into an output of `b`'s shape.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        self.solver.solve_into(b, x)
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
        self.solver.inverse()
    }

    /// The matrix's determinant.
    ///
    /// See the [example](crate::linalg#systems-and-lu).
    #[doc(alias("slogdet"))]
    pub fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        self.solver.log_determinant()
    }
}

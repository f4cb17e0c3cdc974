//! LU with row exchanges.

use super::conditioning::{Conditioning, singular};
use super::workpiece::{Workpiece, check_finite, room, size};
use super::{check_solve, diagonal_of, order, solution_shape, substitute};
use crate::blas::{Diagonal, Triangle};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::Array1;
use num_complex::Complex64;

/// A square matrix as `a[rows] = l · u`. It solves any number of systems.
pub struct Lu<T> {
    /// The transpose of both factors.
    columns: Tensor<T>,
    rows: Tensor<i32>,
    is_odd: bool,
    /// Its rows are in the factors' order.
    conditioning: Conditioning,
}

/// A determinant, as `sign · exp(log)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDeterminant<T> {
    sign: T,
    log: f64,
}

impl<T: Field> LogDeterminant<T> {
    /// 1 or −1, or a complex number of size 1. It is 0 for a singular matrix.
    pub fn sign(&self) -> T {
        self.sign
    }

    /// The natural logarithm of the absolute value. It is −∞ for a singular matrix.
    pub fn log(&self) -> f64 {
        self.log
    }
}

#[kernel]
fn element_size<T: Field>(x: &T) -> f64 {
    size(*x)
}

#[kernel]
fn relative_size<T: Field>(x: &T, row_size: &f64) -> f64 {
    if *row_size > 0.0 { size(*x) / *row_size } else { 0.0 }
}

#[kernel]
fn factor<T: Field>(#[index] [row, column]: [usize; 2], both: &T, is_lower: bool) -> T {
    if is_lower && row == column {
        T::ONE
    } else if is_lower == (row > column) {
        *both
    } else {
        T::ZERO
    }
}

/// Factorises a square matrix, with partial pivoting. A singular one is no error until it is used.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
pub fn lu<T: Field>(a: &TensorRef<T>) -> Result<Lu<T>> {
    let (order, device) = (order(a.shape())?, a.device());
    let mut work = Workpiece::unchecked(a)?;
    if order == 0 {
        let conditioning = Conditioning::new(device.zeros([0])?, device.zeros([0])?);
        return Ok(Lu {
            columns: work.columns,
            rows: device.zeros([0])?,
            is_odd: false,
            conditioning,
        });
    }
    let row_sizes = element_size::with(&work.columns).max_axes([0])?;
    let column_lengths = relative_size::with(&work.columns, &row_sizes).norm_axes([1])?;
    check_finite(row_sizes.max()?.item()?)?;
    let swaps = room::<i32>(device, &[order])?;
    work.decompose(Decomposition::Lu, &[swaps.untyped()])?;

    let (mut rows, mut is_odd) = (Array1::from_iter(0..order as i32), false);
    for (row, &other) in swaps.download()?.iter().enumerate() {
        let other = (other as usize).clamp(1, order) - 1;
        rows.swap(row, other);
        is_odd ^= row != other;
    }
    let rows = device.upload(&rows)?;
    let conditioning = Conditioning::new(row_sizes.take(&rows, 0)?, column_lengths);
    Ok(Lu { columns: work.columns, rows, is_odd, conditioning })
}

impl<T: Field> Lu<T> {
    /// The lower factor, with ones on its diagonal.
    pub fn l(&self) -> Result<Tensor<T>> {
        factor::launch(self.columns.t(), true)
    }

    /// The upper factor.
    pub fn u(&self) -> Result<Tensor<T>> {
        factor::launch(self.columns.t(), false)
    }

    /// The matrix's row behind each row of `l · u`, as [`take`](TensorRef::take) wants them.
    pub fn rows(&self) -> &TensorRef<i32> {
        &self.rows
    }

    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular), and [`InvalidShape`](crate::ErrorKind::InvalidShape).
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        let shape = solution_shape(self.columns.shape(), b.shape())?;
        self.columns.device().filled(&shape, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output of `b`'s shape.
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        check_solve(self.columns.shape(), b, x)?;
        if self.is_singular()? {
            return Err(singular::<T>([self.rows.len(); 2]));
        }
        b.take_into(&self.rows, 0, x)?;
        self.substitute(Form::Plain, x)
    }

    /// The inverse of the matrix.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular).
    pub fn inverse(&self) -> Result<Tensor<T>> {
        self.solve(&*self.columns.device().eye(self.rows.len())?)
    }

    /// The matrix's determinant.
    pub fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        if self.is_singular()? {
            return Ok(LogDeterminant { sign: T::ZERO, log: f64::NEG_INFINITY });
        }
        let (mut sign, mut log) = (Complex64::from(if self.is_odd { -1.0 } else { 1.0 }), 0.0);
        for pivot in diagonal_of(&self.columns)?.download()?.iter().map(|pivot| pivot.widen()) {
            sign *= pivot / pivot.norm();
            log += pivot.norm().ln();
        }
        Ok(LogDeterminant { sign: T::narrow(sign / sign.norm()), log })
    }

    fn is_singular(&self) -> Result<bool> {
        self.conditioning.is_singular(self.rows.len(), &|form, x| self.substitute(form, x))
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
}

//! Cholesky's factorisation.

use super::scaling::{is_ordinary, shift};
use super::workpiece::Workpiece;
use super::{check_solve, diagonal_of, epsilon, solution_shape, substitute};
use crate::blas::{Diagonal, Triangle};
use crate::{Field, Form, Result, Tensor, TensorRef, TensorView};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;

/// A positive definite matrix as `l · lᴴ`. It solves any number of systems.
pub struct Cholesky<T> {
    /// The transpose of `l`.
    columns: Tensor<T>,
    log_determinant: f64,
}

/// Factorises the Hermitian matrix that has `a`'s lower triangle.
///
/// See the [example](crate::linalg#cholesky).
///
/// # Errors
///
/// [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite),
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless that triangle is finite.
#[doc(alias("cho_factor", "potrf"))]
pub fn cholesky<T: Field>(a: &TensorRef<T>) -> Result<Cholesky<T>> {
    let (mut work, exponent) = Workpiece::hermitian(a)?;
    // No step exceeds the diagonal, and scaling a large matrix down would lose its small elements.
    let root_exponent = if is_ordinary::<T>(exponent) { 0 } else { exponent.min(0) / 2 };
    shift(&mut work.columns, -2 * root_exponent)?;
    let before = diagonal_of(&work.columns)?;
    let status = work.decompose(Decomposition::Cholesky, &[])?;
    let [before, roots] = [before.download()?, diagonal_of(&work.columns)?.download()?]
        .map(|x| x.mapv(|x| x.widen().re));
    // A pivot that is mere rounding error would be positive on one device and not on another.
    let noise = |index: usize| epsilon::<T>() * 4.0 * (index as f64).sqrt();
    let is_sound = |index: usize| {
        index as i32 + 1 != status && roots[index].powi(2) > noise(index) * before[index].abs()
    };
    if let Some(index) = (0..roots.len()).find(|&index| !is_sound(index)) {
        let order = index + 1;
        bail!(
            NotPositiveDefinite,
            "the matrix's leading {order} × {order} block is not positive definite, to the precision of {}",
            T::DTYPE
        );
    }
    work.keep_lower()?;
    shift(&mut work.columns, root_exponent)?;
    let log_unit = f64::from(root_exponent) * std::f64::consts::LN_2;
    let log_determinant = roots.iter().map(|root| 2.0 * (root.ln() + log_unit)).sum();
    Ok(Cholesky { columns: work.columns, log_determinant })
}

impl<T: Field> Cholesky<T> {
    /// The lower factor, whose diagonal is real and positive.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn l(&self) -> TensorView<'_, T> {
        self.columns.t()
    }

    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column.
    ///
    /// See the [example](crate::linalg#cholesky).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    #[doc(alias("cho_solve", "potrs"))]
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        let shape = solution_shape(self.columns.shape(), b.shape())?;
        self.columns.device().filled(&shape, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output of `b`'s shape.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        check_solve(self.columns.shape(), b, x)?;
        self.columns.device().check_same(x.device())?;
        x.assign(b)?;
        [Form::Plain, Form::Adjoint]
            .into_iter()
            .try_for_each(|form| substitute(&self.l(), Triangle::Lower, Diagonal::Stored, form, x))
    }

    /// The inverse of the matrix.
    ///
    /// See the [example](crate::linalg#cholesky).
    #[doc(alias("potri"))]
    pub fn inverse(&self) -> Result<Tensor<T>> {
        self.solve(&*self.columns.device().eye(self.columns.shape()[0])?)
    }

    /// The natural logarithm of the matrix's determinant, which is positive.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn log_determinant(&self) -> f64 {
        self.log_determinant
    }
}

//! Cholesky's factorisation.

use super::batch::Batch;
use super::scaling::{is_ordinary, times_power_of_two};
use super::status::{OK, Wait, spoil};
use super::triangular::substitute;
use super::workpiece::{Survey, Workpiece};
use super::{blocked, identity, small};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::Cast;
use crate::{Field, Form, Result, Tensor, TensorRef, TensorView, kernel};
use anyaccel_core::ops::Decomposition;

/// Positive definite matrices, each as `l · lᴴ`. It solves any number of systems.
pub struct Cholesky<T> {
    batch: Batch,
    /// The transposes of `l`.
    columns: Tensor<T>,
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
    Ok(Cholesky::new(a, Wait::Yes)?.0)
}

/// No step exceeds the diagonal, and scaling a large matrix down would lose its small elements.
#[kernel]
fn root_exponent<T: Field>(exponent: &i32) -> i32 {
    if is_ordinary::<T>(*exponent) { 0 } else { (*exponent).min(0) / 2 }
}

/// The order of the block that ends in this pivot if that is not positive definite, or an earlier failure. It is one less,
/// so that [`OK`] is the greatest of them all.
#[kernel]
fn failure<T: Field>(#[index] [_, row]: [usize; 2], root: &T, before: &T, status: &i32) -> u32 {
    let order = row as i32 + 1;
    let is_sound =
        *status != order && small::is_sound_pivot(root.real() * root.real(), before.real(), row);
    let own = if is_sound { OK } else { order };
    ((if *status < 0 { *status } else { own }) as u32).wrapping_sub(1)
}

#[kernel]
fn from_failure(failure: &u32) -> i32 {
    (*failure).wrapping_add(1) as i32
}

/// The factors' transposes, by the backend, and the statuses.
fn factorise<T: Field>(
    a: &TensorRef<T>,
    batch: &Batch,
    wait: Wait,
) -> Result<(Tensor<T>, Tensor<i32>)> {
    let (mut work, Survey { exponents, mut status, is_ordinary }) =
        Workpiece::hermitian(a, batch, wait)?;
    if a.is_empty() {
        return Ok((work.columns, status));
    }
    let exponents = (!is_ordinary).then(|| root_exponent::launch::<T>(&exponents)).transpose()?;
    if let Some(exponents) = &exponents {
        work.normalise(&exponents.mul(2)?, &status)?;
    }
    let before = work.columns.diagonal(0)?.try_clone()?;
    match blocked::cholesky_width(&work.columns) {
        Some(width) => blocked::cholesky(&mut work.columns, width, &mut status)?,
        None => {
            work.decompose(Decomposition::Cholesky, &[], false, &mut status)?;
            work.keep_lower()?;
        }
    }
    let first =
        failure::with(work.columns.diagonal(0)?, &before, status.insert_axis(1)?).min_axes([1])?;
    if let Some(exponents) = &exponents {
        work.columns = times_power_of_two::launch(&work.columns, exponents)?;
    }
    Ok((work.columns, from_failure::launch(&first)?))
}

#[kernel]
fn log_of_square<T: Field>(root: &T) -> f64 {
    2.0 * root.real().cast::<f64>().ln()
}

impl<T: Field> Cholesky<T> {
    pub(super) fn new(a: &TensorRef<T>, wait: Wait) -> Result<(Self, Tensor<i32>)> {
        let batch = Batch::square(a.shape())?;
        let a = batch.stack(a)?;
        let (mut columns, status) =
            if small::suits(&a, 1) { small::cholesky(&a)? } else { factorise(&a, &batch, wait)? };
        batch.check(&status, T::DTYPE, wait)?;
        if wait == Wait::No {
            spoil(&mut columns, &status)?;
        }
        Ok((Self { batch, columns: batch.unstack(columns)? }, batch.unstack(status)?))
    }

    /// Applies the inverse of `l` in each of these forms in turn.
    pub(super) fn substitute(
        &self,
        forms: &[Form],
        b: &TensorRef<T>,
        x: &mut TensorRef<T>,
    ) -> Result<()> {
        self.batch.check_solve(b, x)?;
        self.columns.device().check_same(x.device())?;
        let columns = self.batch.stack(&self.columns)?;
        self.batch.solve_stacked(b, x, &|b, x| {
            x.assign(b)?;
            forms.iter().try_for_each(|&form| {
                substitute(&columns.mt(), Triangle::Lower, Diagonal::Stored, form, x)
            })
        })
    }

    pub(super) fn substituted(&self, forms: &[Form], b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.batch.solved(b, &|b, x| self.substitute(forms, b, x))
    }

    /// The lower factor, whose diagonal is real and positive.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn l(&self) -> TensorView<'_, T> {
        self.columns.mt()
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
        self.batch.solved(b, &|b, x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output of the solution's shape.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        self.substitute(&[Form::Plain, Form::Adjoint], b, x)
    }

    /// The inverse of the matrix.
    ///
    /// See the [example](crate::linalg#cholesky).
    #[doc(alias("potri"))]
    pub fn inverse(&self) -> Result<Tensor<T>> {
        self.solve(&*identity(self.columns.device(), &self.batch)?)
    }

    /// The natural logarithm of the matrix's determinant, which is positive.
    ///
    /// See the [example](crate::linalg#cholesky).
    pub fn log_determinant(&self) -> Result<Tensor<f64>> {
        log_of_square::with(self.columns.diagonal(0)?).sum_axes([-1])
    }
}

//! QR, by Householder reflections unless the matrix is tall.

use super::batch::{Batch, dimensions};
use super::conditioning::Weights;
use super::phases::{phase, turn_columns};
use super::scaling::{NO_EXPONENT, Scaling, is_ordinary, relative_exponent, times_power_of_two};
use super::status::{Wait, first_failure, spoil, spoil_factor};
use super::triangular::substitute;
use super::workpiece::{Survey, Workpiece};
use super::{project, small, tall_qr};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::Input;
use crate::{Field, Form, Keep, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;
use ndarray::s;
use std::sync::OnceLock;

/// Matrices, each as `q · r`. It solves any number of least-squares problems.
pub struct Qr<T> {
    batch: Batch,
    q: Tensor<T>,
    r: Tensor<T>,
    /// Where columns may be of extreme size, the stack of `r` without it.
    scaled: Option<(Tensor<T>, Scaling)>,
    wait: Wait,
    /// What is known without solving.
    early_status: Tensor<i32>,
    verdict: OnceLock<Verdict>,
}

/// The statuses with dependent columns noted, and the first failure if it may wait.
type Verdict = (Tensor<i32>, Option<(usize, i32)>);

#[kernel]
fn phase_of<T: Field>(x: &T) -> T {
    phase(*x)
}

#[kernel]
fn upper_factor<T: Field>(
    #[index] [matrix, row, column]: [usize; 3],
    a: &Input<T, 3>,
    phases: &Input<T, 2>,
) -> T {
    if row > column {
        T::ZERO
    } else if row == column {
        T::ONE.scale(a[[matrix, row, column]].norm())
    } else {
        a[[matrix, row, column]] * phases[[matrix, row]].conj()
    }
}

/// The thin factorisation of an `m × n` matrix: `q` has `min(m, n)` columns.
///
/// See the [example](crate::linalg#qr-and-least-squares).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is a matrix, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("geqrf", "orgqr", "ungqr"))]
pub fn qr<T: Field>(a: &TensorRef<T>) -> Result<Qr<T>> {
    Qr::new(a, false, Wait::Yes)
}

/// [`qr`] with a square `q`, and an `r` of `a`'s shape.
///
/// See the [example](crate::linalg#qr-and-least-squares).
#[doc(alias("qr_complete"))]
pub fn qr_full<T: Field>(a: &TensorRef<T>) -> Result<Qr<T>> {
    Qr::new(a, true, Wait::Yes)
}

/// The stacks of `q`, with so many columns, and of `r`. No column is extreme, nor is any far above 1 in a small matrix.
pub(super) fn reflect<T: Field>(
    mut work: Workpiece<T>,
    basis: usize,
    status: &mut TensorRef<i32>,
) -> Result<(Tensor<T>, Tensor<T>)> {
    let [count, columns, rows] = dimensions(&work.columns);
    let mut q = work.columns.device().uninitialised::<T>(&[count, basis, rows])?;
    if work.columns.is_empty() {
        super::fill_identity(&mut q)?;
    } else if small::suits_qr(&work.columns.mt(), basis) {
        small::qr(&mut work.columns, &mut q)?;
    } else {
        work.decompose(Decomposition::Qr, &[q.untyped()], false, status)?;
    }
    let phases = phase_of::launch(work.columns.diagonal(0)?)?;
    let r =
        upper_factor::with(&work.columns.mt(), &phases).over([count, basis, columns]).collect()?;
    Ok((turn_columns(&q.mt(), &phases)?, r))
}

/// The exponent of each column's greatest element, unless the host sees that none matters.
fn column_exponents<T: Field>(work: &Workpiece<T>, may_skip: bool) -> Result<Option<Tensor<i32>>> {
    if work.columns.is_empty() {
        return Ok(None);
    }
    let exponents = relative_exponent::with(&work.columns, 0).max_axes(Keep([2]))?;
    let is_plain = |&own: &i32| own == NO_EXPONENT || is_ordinary::<T>(own);
    Ok((!may_skip || !exponents.download()?.iter().all(is_plain)).then_some(exponents))
}

impl<T: Field> Qr<T> {
    pub(super) fn new(a: &TensorRef<T>, is_full: bool, wait: Wait) -> Result<Self> {
        let batch = Batch::of(a.shape())?;
        let (a, Batch { count, rows, columns, .. }) = (batch.stack(a)?, batch);
        let finish = |q: Tensor<T>, r: Tensor<T>, scaled, early_status| {
            let (q, r) = (batch.unstack(q)?, batch.unstack(r)?);
            Ok(Self { batch, q, r, scaled, wait, early_status, verdict: OnceLock::new() })
        };
        if (count, is_full, wait) == (1, false, Wait::Yes)
            && let Some((q, r)) = tall_qr::factorise(&*a.remove_axis(0)?)?
        {
            let (q, r) = (q.into_shape([1, rows, columns])?, r.into_shape([1, columns, columns])?);
            return finish(q, r, None, a.device().zeros([1])?);
        }
        let basis = if is_full { rows } else { rows.min(columns) };
        if is_full {
            // A square factor can dwarf the matrix, so it is refused before any work.
            a.device().uninitialised::<T>(&[count, basis, rows])?;
        }
        let (mut work, Survey { mut status, .. }) = Workpiece::general(&a, &batch, wait)?;
        let exponents = column_exponents(&work, wait == Wait::Yes && !small::suits_qr(&a, basis))?;
        if let Some(exponents) = &exponents {
            work.normalise(exponents, &status)?;
        }
        let (mut q, mut r) = reflect(work, basis, &mut status)?;
        batch.check(&status, T::DTYPE, wait)?;
        if wait == Wait::No {
            spoil_factor(&mut q, &status).and_then(|()| spoil_factor(&mut r, &status))?;
        }
        let Some(exponents) = exponents else { return finish(q, r, None, status) };
        let scaling = Scaling::of_columns(exponents.into_shape([count, 1, columns])?)?;
        finish(q, times_power_of_two::launch(&r, &scaling.columns)?, Some((r, scaling)), status)
    }

    /// Applies the inverses of the scaled factors, in a form.
    fn substitute(&self, form: Form, x: &mut TensorRef<T>) -> Result<()> {
        let r = self.scaled_r()?;
        substitute(
            &*r.slice(s![.., ..self.batch.columns, ..])?,
            Triangle::Upper,
            Diagonal::Stored,
            form,
            x,
        )
    }

    fn scaled_r(&self) -> Result<crate::TensorCow<'_, T>> {
        self.scaled.as_ref().map_or_else(|| self.batch.stack(&self.r), |(r, _)| Ok(r.view().into()))
    }

    fn verdict(&self) -> Result<&Verdict> {
        if let Some(known) = self.verdict.get() {
            return Ok(known);
        }
        let columns = self.scaled_r()?.norm_axes(Keep([1]))?.cast()?;
        let weights = Weights { rows: self.r.device().ones(columns.shape())?, columns };
        let status = weights
            .judge(&self.early_status, self.batch.rows, &|form, x| self.substitute(form, x))?;
        let failure = if self.wait == Wait::Yes { first_failure(&status)? } else { None };
        Ok(self.verdict.get_or_init(|| (status, failure)))
    }

    pub(super) fn status(&self) -> Result<Tensor<i32>> {
        let can_solve = self.batch.rows >= self.batch.columns;
        let status = if can_solve { &self.verdict()?.0 } else { &self.early_status };
        self.batch.unstack(status.try_clone()?)
    }

    /// The factor with orthonormal columns.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    pub fn q(&self) -> &TensorRef<T> {
        &self.q
    }

    /// The upper factor, whose diagonal is real and not negative.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    pub fn r(&self) -> &TensorRef<T> {
        &self.r
    }

    /// `(q, r)`.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    pub fn into_parts(self) -> (Tensor<T>, Tensor<T>) {
        (self.q, self.r)
    }

    /// The `x` that brings `a · x` nearest to `b`, which is a vector or has one in each column.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) unless the matrix's columns are independent, and
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), also if it has more of them than rows.
    #[doc(alias("gels"))]
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.batch.solved(b, &|b, x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let Batch { rows, columns, .. } = self.batch;
        self.batch.check_solve(b, x)?;
        if rows < columns {
            bail!(
                InvalidShape,
                "a matrix of shape [{rows}, {columns}] has many solutions: lstsq finds the shortest"
            );
        }
        self.q.device().check_same(x.device())?;
        let (status, failure) = self.verdict()?;
        if let Some((position, status)) = *failure {
            return Err(self.batch.failure(position, status, T::DTYPE));
        }
        let (q, scaling) = (self.batch.stack(&self.q)?, self.scaled.as_ref().map(|(_, own)| own));
        let q = q.slice(s![.., .., ..columns])?;
        self.batch.solve_stacked(b, x, &|b, x| {
            Scaling::solve(scaling, b, x, &|b, x| {
                project(&q, b, x).and_then(|()| self.substitute(Form::Plain, x))
            })?;
            if self.wait == Wait::Yes { Ok(()) } else { spoil(x, status) }
        })
    }
}

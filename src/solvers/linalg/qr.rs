//! QR, by Householder reflections unless the matrix is tall.

use super::conditioning::{Conditioning, singular};
use super::phases::{phase, turn_columns};
use super::scaling::{NO_EXPONENT, Scaling, is_ordinary, relative_exponent, shift_each};
use super::workpiece::{Workpiece, uninitialised};
use super::{check_solve, diagonal_of, matrix_shape, project, solution_shape, substitute, tall_qr};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::Input;
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// A matrix as `q · r`. It solves any number of least-squares problems.
pub struct Qr<T> {
    q: Tensor<T>,
    r: Tensor<T>,
    /// For columns of extreme size, `r` without it.
    scaled: Option<(Tensor<T>, Scaling)>,
    conditioning: Conditioning,
}

#[kernel]
fn phase_of<T: Field>(x: &T) -> T {
    phase(*x)
}

#[kernel]
fn upper_factor<T: Field>(
    #[index] [row, column]: [usize; 2],
    a: &Input<T, 2>,
    phases: &Input<T, 1>,
) -> T {
    if row > column {
        T::ZERO
    } else if row == column {
        T::ONE.scale(a[[row, column]].norm())
    } else {
        a[[row, column]] * phases[row].conj()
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
    let [rows, columns] = matrix_shape(a.shape())?;
    match tall_qr::factorise(a)? {
        Some((q, r)) => Ok(Qr { conditioning: conditioning(&r)?, q, r, scaled: None }),
        None => factorise(a, rows.min(columns)),
    }
}

/// [`qr`] with a square `q`, and an `r` of `a`'s shape.
///
/// See the [example](crate::linalg#qr-and-least-squares).
#[doc(alias("qr_complete"))]
pub fn qr_full<T: Field>(a: &TensorRef<T>) -> Result<Qr<T>> {
    factorise(a, matrix_shape(a.shape())?[0])
}

fn factorise<T: Field>(a: &TensorRef<T>, basis: usize) -> Result<Qr<T>> {
    let ([rows, columns], device) = (matrix_shape(a.shape())?, a.device());
    let (mut q, (mut work, _)) =
        (uninitialised::<T>(device, &[basis, rows])?, Workpiece::general(a)?);
    let exponents =
        if a.is_empty() { q.fill_eye().map(|()| None)? } else { normalise_columns(&mut work)? };
    work.decompose(Decomposition::Qr, &[q.untyped()])?;
    let phases = phase_of::launch(&diagonal_of(&work.columns)?)?;
    let mut r = upper_factor::with(&work.columns.t(), &phases).over([basis, columns]).collect()?;
    let conditioning = conditioning(&r)?;
    let mut scaled = None;
    if let Some(columns) = exponents {
        let normalised = r.try_clone()?;
        shift_each::launch(&mut r, &columns, 0, [1, 0])?;
        scaled = Some((normalised, Scaling { rows: device.zeros([])?, columns }));
    }
    Ok(Qr { q: turn_columns(&q.t(), &phases)?, r, scaled, conditioning })
}

fn conditioning<T: Field>(r: &TensorRef<T>) -> Result<Conditioning> {
    Ok(Conditioning::new(r.device().ones([r.shape()[1]])?, r.norm_axes([0])?.cast()?))
}

/// If any column is of extreme size, brings all to about 1 and returns their exponents.
fn normalise_columns<T: Field>(work: &mut Workpiece<T>) -> Result<Option<Tensor<i32>>> {
    let exponents = relative_exponent::with(&work.columns, 0).max_axes([1])?;
    if exponents.download()?.iter().all(|&own| own == NO_EXPONENT || is_ordinary::<T>(own)) {
        return Ok(None);
    }
    shift_each::launch(&mut work.columns.view_mut().into_t(), &exponents, 0, [-1, 0])?;
    Ok(Some(exponents))
}

impl<T: Field> Qr<T> {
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
        self.q
            .device()
            .filled(&solution_shape(&self.shape(), b.shape())?, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    ///
    /// See the [example](crate::linalg#qr-and-least-squares).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let shape @ [rows, columns] = self.shape();
        check_solve(&shape, b, x)?;
        if rows < columns {
            bail!(
                InvalidShape,
                "a matrix of shape {shape:?} has many solutions: lstsq finds the shortest"
            );
        }
        self.q.device().check_same(x.device())?;
        let (r, scaling) =
            self.scaled.as_ref().map_or((&self.r, None), |(r, scaling)| (r, Some(scaling)));
        let (q, r) = (self.q.slice(s![.., ..columns])?, r.slice(s![..columns, ..])?);
        let solve =
            |form, x: &mut TensorRef<T>| substitute(&r, Triangle::Upper, Diagonal::Stored, form, x);
        if self.conditioning.is_singular(rows, &solve, None)? {
            return Err(singular::<T>(shape));
        }
        Scaling::solve(scaling, b, x, &|b, x| {
            project(&q, b, x).and_then(|()| solve(Form::Plain, x))
        })
    }

    fn shape(&self) -> [usize; 2] {
        [self.q.shape()[0], self.r.shape()[1]]
    }
}

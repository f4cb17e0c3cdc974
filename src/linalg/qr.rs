//! QR by Householder reflections.

use super::conditioning::{Conditioning, singular};
use super::phases::{phase, turn_columns};
use super::workpiece::{Workpiece, room};
use super::{check_solve, diagonal_of, matrix_shape, solution_shape, substitute};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::{Cast, Input};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// A matrix as `q · r`. It solves any number of least-squares problems.
pub struct Qr<T> {
    q: Tensor<T>,
    r: Tensor<T>,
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
    unit: f64,
) -> T {
    if row > column {
        T::ZERO
    } else if row == column {
        T::ONE.scale(a[[row, column]].norm() * unit.cast::<T::Part>())
    } else {
        (a[[row, column]] * phases[row].conj()).scale(unit.cast::<T::Part>())
    }
}

/// The thin factorisation of an `m × n` matrix: `q` has `min(m, n)` columns.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is a matrix, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
pub fn qr<T: Field>(a: &TensorRef<T>) -> Result<Qr<T>> {
    let [rows, columns] = matrix_shape(a.shape())?;
    factorise(a, rows.min(columns))
}

/// [`qr`] with a square `q`, and an `r` of `a`'s shape.
pub fn qr_full<T: Field>(a: &TensorRef<T>) -> Result<Qr<T>> {
    factorise(a, matrix_shape(a.shape())?[0])
}

fn factorise<T: Field>(a: &TensorRef<T>, basis: usize) -> Result<Qr<T>> {
    let ([rows, columns], device) = (matrix_shape(a.shape())?, a.device());
    let (mut work, mut q) = (Workpiece::general(a)?, room::<T>(device, &[basis, rows])?);
    if a.is_empty() {
        q.fill_eye()?;
    }
    work.decompose(Decomposition::Qr, &[q.untyped()])?;
    let phases = phase_of::launch(&diagonal_of(&work.columns)?)?;
    let r = upper_factor::with(&work.columns.t(), &phases, work.unit)
        .over([basis, columns])
        .collect()?;
    let conditioning = Conditioning::new(device.ones([columns])?, r.norm_axes([0])?.cast()?);
    Ok(Qr { q: turn_columns(&q.t(), &phases)?, r, conditioning })
}

impl<T: Field> Qr<T> {
    /// The factor with orthonormal columns.
    pub fn q(&self) -> &TensorRef<T> {
        &self.q
    }

    /// The upper factor, whose diagonal is real and not negative.
    pub fn r(&self) -> &TensorRef<T> {
        &self.r
    }

    /// `(q, r)`.
    pub fn into_parts(self) -> (Tensor<T>, Tensor<T>) {
        (self.q, self.r)
    }

    /// The `x` that brings `a · x` nearest to `b`, which is a vector or has one in each column.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) unless the matrix's columns are independent, and
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), also if it has more of them than rows.
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.q
            .device()
            .filled(&solution_shape(&self.shape(), b.shape())?, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let shape @ [rows, columns] = self.shape();
        check_solve(&shape, b, x)?;
        if rows < columns {
            bail!(
                InvalidShape,
                "a matrix of shape {shape:?} has many solutions: lstsq finds the shortest"
            );
        }
        let (q, r) = (self.q.slice(s![.., ..columns])?, self.r.slice(s![..columns, ..])?);
        let solve =
            |form, x: &mut TensorRef<T>| substitute(&r, Triangle::Upper, Diagonal::Stored, form, x);
        if self.conditioning.is_singular(rows, &solve)? {
            return Err(singular::<T>(shape));
        }
        x.gemm(T::ONE, &q, Form::Adjoint, b, Form::Plain, T::ZERO)?;
        solve(Form::Plain, x)
    }

    fn shape(&self) -> [usize; 2] {
        [self.q.shape()[0], self.r.shape()[1]]
    }
}

//! The singular value decomposition.

use super::eigen::spectrum;
use super::phases::{leading_phases, straighten_columns, turn_rows};
use super::workpiece::{Workpiece, room};
use super::{check_solve, epsilon, matrix_shape, solution_shape};
use crate::kernel::Cast;
use crate::{Field, Form, Result, Tensor, TensorRef, TensorView, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// A matrix as `u · diag(values) · vh`. It solves any number of least-squares problems.
pub struct Svd<T: Field> {
    u: Tensor<T>,
    values: Tensor<T::Part>,
    vh: Tensor<T>,
    rank: usize,
}

/// The thin decomposition of an `m × n` matrix: `u` has `min(m, n)` columns, and `vh` as many rows.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is a matrix, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
pub fn svd<T: Field>(a: &TensorRef<T>) -> Result<Svd<T>> {
    decompose(a, false)
}

/// [`svd`] with square `u` and `vh`.
pub fn svd_full<T: Field>(a: &TensorRef<T>) -> Result<Svd<T>> {
    decompose(a, true)
}

/// The singular values of [`svd`] alone, which takes less time.
pub fn svdvals<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    spectrum(&mut Workpiece::general(&upright(a)?)?, Decomposition::Svd, &[])
}

/// Backends take no wide matrix, so one is transposed.
fn upright<T: Field>(a: &TensorRef<T>) -> Result<TensorView<'_, T>> {
    matrix_shape(a.shape()).map(|[rows, columns]| if rows < columns { a.t() } else { a.view() })
}

fn decompose<T: Field>(a: &TensorRef<T>, is_full: bool) -> Result<Svd<T>> {
    let (tall, device) = (upright(a)?, a.device());
    let ([long, short], mut work) = (matrix_shape(tall.shape())?, Workpiece::general(&tall)?);
    let mut left = room::<T>(device, &[if is_full { long } else { short }, long])?;
    let right = room::<T>(device, &[short, short])?;
    if a.is_empty() {
        left.fill_eye()?;
    }
    let values = spectrum(&mut work, Decomposition::Svd, &[left.untyped(), right.untyped()])?;
    drop(work);
    let (u, vh) =
        if tall.shape() == a.shape() { (left.t(), right.t()) } else { (right.view(), left.view()) };
    let phases = leading_phases(&*u.slice(s![.., ..short])?)?;

    let sizes = values.download()?.mapv(Cast::cast::<f64>);
    let noise = sizes.first().unwrap_or(&0.0) * epsilon::<T>() * 4.0 * (long as f64).sqrt();
    let rank = sizes.iter().take_while(|&&size| size > noise).count();
    Ok(Svd { u: straighten_columns(&u, &phases)?, values, vh: turn_rows(&vh, &phases)?, rank })
}

#[kernel]
fn divide<T: Field>(x: &mut T, divisor: &T::Part) {
    *x = T::from_parts(x.real() / *divisor, x.imag() / *divisor);
}

impl<T: Field> Svd<T> {
    /// The left singular vectors, one in each column.
    pub fn u(&self) -> &TensorRef<T> {
        &self.u
    }

    /// The singular values, descending.
    pub fn values(&self) -> &TensorRef<T::Part> {
        &self.values
    }

    /// The conjugates of the right singular vectors, one in each row.
    pub fn vh(&self) -> &TensorRef<T> {
        &self.vh
    }

    /// `(u, values, vh)`.
    pub fn into_parts(self) -> (Tensor<T>, Tensor<T::Part>, Tensor<T>) {
        (self.u, self.values, self.vh)
    }

    /// How many values are above `4 · √max(m, n) · ε` times the greatest. The others count as zero.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The shortest `x` that brings `a · x` nearest to `b`, which is a vector or has one in each column.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.u
            .device()
            .filled(&solution_shape(&self.shape(), b.shape())?, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        check_solve(&self.shape(), b, x)?;
        let (u, vh) = (self.u.slice(s![.., ..self.rank])?, self.vh.slice(s![..self.rank, ..])?);
        let mut weights =
            self.u.device().filled(&[&[self.rank], &b.shape()[1..]].concat(), |weights| {
                weights.gemm(T::ONE, &u, Form::Adjoint, b, Form::Plain, T::ZERO)
            })?;
        divide::launch(&mut weights.view_mut().into_t(), self.values.slice(s![..self.rank])?)?;
        x.gemm(T::ONE, &vh, Form::Adjoint, &weights, Form::Plain, T::ZERO)
    }

    fn shape(&self) -> [usize; 2] {
        [self.u.shape()[0], self.vh.shape()[1]]
    }
}

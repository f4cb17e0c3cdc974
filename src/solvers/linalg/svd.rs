//! The singular value decomposition.

use super::phases::{leading_phases, straighten_columns, turn_rows};
use super::scaling::{Scaling, is_ordinary, shift};
use super::spectrum::{Request, Spectrum};
use super::workpiece::{Workpiece, uninitialised};
use super::{check_solve, epsilon, matrix_shape, project, solution_shape};
use crate::kernel::Cast;
use crate::{Field, Form, Result, Tensor, TensorRef, TensorView, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;

/// A matrix as `u · diag(values) · vh`. It solves any number of least-squares problems.
pub struct Svd<T: Field> {
    u: Tensor<T>,
    values: Tensor<T::Part>,
    vh: Tensor<T>,
    /// The values that count, divided by any `scaling`.
    divisors: Tensor<T::Part>,
    scaling: Option<Scaling>,
}

/// The thin decomposition of an `m × n` matrix: `u` has `min(m, n)` columns, and `vh` as many rows.
///
/// See the [example](crate::linalg#singular-values).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is a matrix,
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite, and
/// [`NotConverged`](crate::ErrorKind::NotConverged) if no method's result passes its check.
#[doc(alias("gesvd", "gesdd"))]
pub fn svd<T: Field>(a: &TensorRef<T>) -> Result<Svd<T>> {
    decompose(a, false)
}

/// [`svd`] with square `u` and `vh`.
///
/// See the [example](crate::linalg#singular-values).
#[doc(alias("full_matrices"))]
pub fn svd_full<T: Field>(a: &TensorRef<T>) -> Result<Svd<T>> {
    decompose(a, true)
}

/// The singular values of [`svd`] alone, which takes less time.
///
/// See the [example](crate::linalg#singular-values).
#[doc(alias("singular_values"))]
pub fn svdvals<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    let (Spectrum { mut values, .. }, exponent) = normalised_spectrum(&upright(a)?, None)?;
    shift(&mut values, exponent).map(|()| values)
}

/// The decomposition of the matrix divided by a power of two, and that one's exponent.
fn normalised_spectrum<T: Field>(
    tall: &TensorRef<T>,
    basis: Option<usize>,
) -> Result<(Spectrum<T>, i32)> {
    let (mut work, exponent) = Workpiece::general(tall)?;
    shift(&mut work.columns, -exponent)?;
    Ok((Spectrum::new(&work.columns, Request { kind: Decomposition::Svd, basis })?, exponent))
}

/// Backends take no wide matrix, so one is transposed.
fn upright<T: Field>(a: &TensorRef<T>) -> Result<TensorView<'_, T>> {
    matrix_shape(a.shape()).map(|[rows, columns]| if rows < columns { a.t() } else { a.view() })
}

fn decompose<T: Field>(a: &TensorRef<T>, is_full: bool) -> Result<Svd<T>> {
    let (tall, device) = (upright(a)?, a.device());
    let [long, short] = matrix_shape(tall.shape())?;
    if is_full {
        // A square factor can dwarf the matrix, so it is refused before any work.
        uninitialised::<T>(device, &[long, long])?;
    }
    let (Spectrum { mut values, vectors }, exponent) =
        normalised_spectrum(&tall, Some(if is_full { long } else { short }))?;
    let (left, right) = (&vectors[0], &vectors[1]);
    let (u, vh) =
        if tall.shape() == a.shape() { (left.t(), right.t()) } else { (right.view(), left.view()) };
    let phases = leading_phases(&*u.slice(s![.., ..short])?)?;

    let sizes = values.download()?.mapv(Cast::cast::<f64>);
    let noise = sizes.first().unwrap_or(&0.0) * epsilon::<T>() * 4.0 * (long as f64).sqrt();
    let rank = sizes.iter().take_while(|&&size| size > noise).count();
    let (mut divisors, mut scaling) = (values.slice(s![..rank])?.try_clone()?, None);
    match is_ordinary::<T>(exponent) {
        true => shift(&mut divisors, exponent)?,
        false => {
            scaling = Some(Scaling { rows: device.zeros([])?, columns: device.full([], exponent)? })
        }
    }
    shift(&mut values, exponent)?;
    Ok(Svd {
        u: straighten_columns(&u, &phases)?,
        values,
        vh: turn_rows(&vh, &phases)?,
        divisors,
        scaling,
    })
}

#[kernel]
fn divide<T: Field>(x: &mut T, divisor: &T::Part) {
    *x = T::from_parts(x.real() / *divisor, x.imag() / *divisor);
}

impl<T: Field> Svd<T> {
    /// The left singular vectors, one in each column.
    ///
    /// See the [example](crate::linalg#singular-values).
    pub fn u(&self) -> &TensorRef<T> {
        &self.u
    }

    /// The singular values, descending.
    ///
    /// See the [example](crate::linalg#singular-values).
    #[doc(alias("s"))]
    pub fn values(&self) -> &TensorRef<T::Part> {
        &self.values
    }

    /// The conjugates of the right singular vectors, one in each row.
    ///
    /// See the [example](crate::linalg#singular-values).
    #[doc(alias("vt"))]
    pub fn vh(&self) -> &TensorRef<T> {
        &self.vh
    }

    /// `(u, values, vh)`.
    ///
    /// See the [example](crate::linalg#singular-values).
    pub fn into_parts(self) -> (Tensor<T>, Tensor<T::Part>, Tensor<T>) {
        (self.u, self.values, self.vh)
    }

    /// How many values are above `4 · √max(m, n) · ε` times the greatest. The others count as zero.
    ///
    /// See the [example](crate::linalg#singular-values).
    #[doc(alias("matrix_rank"))]
    pub fn rank(&self) -> usize {
        self.divisors.len()
    }

    /// The shortest `x` that brings `a · x` nearest to `b`, which is a vector or has one in each column.
    ///
    /// See the [example](crate::linalg#singular-values).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    #[doc(alias("lstsq", "pinv"))]
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.u
            .device()
            .filled(&solution_shape(&self.shape(), b.shape())?, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    ///
    /// See the [example](crate::linalg#singular-values).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        check_solve(&self.shape(), b, x)?;
        self.u.device().check_same(x.device())?;
        let rank = self.rank();
        let (u, vh) = (self.u.slice(s![.., ..rank])?, self.vh.slice(s![..rank, ..])?);
        Scaling::solve(self.scaling.as_ref(), b, x, &|b, x| {
            let mut weights = b
                .device()
                .filled(&[&[rank], &b.shape()[1..]].concat(), |weights| project(&u, b, weights))?;
            divide::launch(&mut weights.view_mut().into_t(), &self.divisors)?;
            x.gemm(T::ONE, &vh, Form::Adjoint, &weights, Form::Plain, T::ZERO)
        })
    }

    fn shape(&self) -> [usize; 2] {
        [self.u.shape()[0], self.vh.shape()[1]]
    }
}

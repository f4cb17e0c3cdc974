//! The singular value decomposition.

use super::batch::{Batch, dimensions};
use super::phases::{leading_phases, straighten_columns, turn_rows};
use super::scaling::{Scaling, times_power_of_two};
use super::spectrum::{Request, Spectrum};
use super::status::{Wait, spoil};
use super::workpiece::{Survey, Workpiece};
use super::{epsilon, project, qr, small};
use crate::kernel::Cast;
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::Decomposition;
use ndarray::{NewAxis, s};

/// Matrices, each as `u · diag(values) · vh`. It solves any number of least-squares problems.
pub struct Svd<T: Field> {
    batch: Batch,
    u: Tensor<T>,
    values: Tensor<T::Part>,
    vh: Tensor<T>,
    /// The stack of values, divided by any `scaling`.
    divisors: Tensor<T::Part>,
    scaling: Option<Scaling>,
    /// The share of the greatest value up to which the others count as zero.
    cutoff: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vectors {
    None,
    Thin,
    Full,
}

/// The decompositions of a stack's matrices, each divided by a power of two.
pub(super) struct Normalised<T: Field> {
    pub u: Tensor<T>,
    pub values: Tensor<T::Part>,
    pub vh: Tensor<T>,
    pub survey: Survey,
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
    Ok(Svd::new(a, Vectors::Thin, Wait::Yes)?.0)
}

/// [`svd`] with square `u` and `vh`.
///
/// See the [example](crate::linalg#singular-values).
#[doc(alias("full_matrices"))]
pub fn svd_full<T: Field>(a: &TensorRef<T>) -> Result<Svd<T>> {
    Ok(Svd::new(a, Vectors::Full, Wait::Yes)?.0)
}

/// The singular values of [`svd`] alone, which takes less time.
///
/// See the [example](crate::linalg#singular-values).
#[doc(alias("singular_values"))]
pub fn svdvals<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Part>> {
    Ok(Svd::new(a, Vectors::None, Wait::Yes)?.0.values)
}

/// By the backend, or for a stack of narrow matrices by way of QR.
fn decompose<T: Field>(
    a: &TensorRef<T>,
    vectors: Vectors,
    batch: &Batch,
    wait: Wait,
) -> Result<Normalised<T>> {
    // Backends take no wide matrix, so one is transposed.
    let is_wide = batch.rows < batch.columns;
    let (tall, device) = (if is_wide { a.mt() } else { a.view() }, a.device());
    let [count, long, short] = dimensions(&tall);
    if vectors == Vectors::Full {
        // A square factor can dwarf the matrix, so it is refused before any work.
        device.uninitialised::<T>(&[count, long, long])?;
    }
    let (mut work, mut survey) = Workpiece::general(&tall, batch, wait)?;
    work.normalise(&survey.exponents, &survey.status)?;
    let is_narrow = vectors != Vectors::Full
        && small::suits_qr(&tall, short)
        && small::suits(&*tall.slice(s![.., ..short, ..])?, 2);
    let (values, sides) = if is_narrow {
        let (q, r) = qr::reflect(work, short, &mut survey.status)?;
        let Normalised { u, values, vh, survey: own } = small::svd(&r, vectors)?;
        survey.status = survey.status.minimum(&own.status)?;
        let values = times_power_of_two::launch(&values, own.exponents.remove_axis(2)?)?;
        let left = (vectors != Vectors::None).then(|| u.mt().strict_product(&q, Form::Transposed));
        (
            values,
            left.map(|left| Ok::<_, crate::Error>(vec![left?, vh.mt().try_clone()?]))
                .transpose()?
                .unwrap_or_default(),
        )
    } else {
        let basis = (vectors != Vectors::None).then_some(if vectors == Vectors::Full {
            long
        } else {
            short
        });
        let request = Request { kind: Decomposition::Svd, basis };
        let found = Spectrum::new(&work.columns, request, &mut survey.status, wait)?;
        (found.values, found.vectors)
    };
    let [left, right] = &sides[..] else {
        let none = || device.zeros([count, 0, 0]);
        return Ok(Normalised { u: none()?, values, vh: none()?, survey });
    };
    let (u, vh) = if is_wide { (right.view(), left.view()) } else { (left.mt(), right.mt()) };
    let phases = leading_phases(&*u.slice(s![.., .., ..short])?)?;
    Ok(Normalised {
        u: straighten_columns(&u, &phases)?,
        values,
        vh: turn_rows(&vh, &phases)?,
        survey,
    })
}

/// The share of the greatest singular value up to which the others count as zero.
pub(super) fn default_cutoff<T: Field>(batch: &Batch) -> f64 {
    4.0 * (batch.rows.max(batch.columns) as f64).sqrt() * epsilon::<T>()
}

#[kernel(helper)]
fn counts<T: Field>(value: T::Part, greatest: T::Part, cutoff: f64) -> bool {
    value.cast::<f64>() > greatest.cast::<f64>() * cutoff
}

#[kernel]
fn one_if_it_counts<T: Field>(value: &T::Part, greatest: &T::Part, cutoff: f64) -> i64 {
    counts::<T>(*value, *greatest, cutoff) as i64
}

#[kernel]
fn divide_or_drop<T: Field>(x: &mut T, value: &T::Part, greatest: &T::Part, cutoff: f64) {
    let quotient = T::from_parts(x.real() / *value, x.imag() / *value);
    *x = if counts::<T>(*value, *greatest, cutoff) { quotient } else { T::ZERO };
}

impl<T: Field> Svd<T> {
    pub(super) fn new(
        a: &TensorRef<T>,
        vectors: Vectors,
        wait: Wait,
    ) -> Result<(Self, Tensor<i32>)> {
        let batch = Batch::of(a.shape())?;
        let a = batch.stack(a)?;
        let Normalised { mut u, mut values, mut vh, survey } = match small::suits(&a, 2) {
            true => small::svd(&a, vectors)?,
            false => decompose(&a, vectors, &batch, wait)?,
        };
        let Survey { exponents, status, is_ordinary } = survey;
        batch.check(&status, T::DTYPE, wait)?;
        if wait == Wait::No {
            spoil(&mut values, &status)?;
            spoil(&mut u, &status).and_then(|()| spoil(&mut vh, &status))?;
        }
        let actual = times_power_of_two::launch(&values, exponents.remove_axis(2)?)?;
        let (divisors, scaling) = match is_ordinary {
            true => (actual.try_clone()?, None),
            false => (values, Some(Scaling::of_columns(exponents)?)),
        };
        let cutoff = default_cutoff::<T>(&batch);
        let (u, values, vh) = (batch.unstack(u)?, batch.unstack(actual)?, batch.unstack(vh)?);
        Ok((Self { batch, u, values, vh, divisors, scaling, cutoff }, batch.unstack(status)?))
    }

    /// The decomposition of one matrix times the adjoint of these orthonormal columns.
    pub(crate) fn times_adjoint(self, basis: &TensorRef<T>) -> Result<Self> {
        let batch = Batch::of(&[self.batch.rows, basis.shape()[0]])?;
        Ok(Self { batch, vh: self.vh.strict_product(basis, Form::Adjoint)?, ..self })
    }

    /// Divides each row of a stack by its singular value, or zeroes it if that does not count.
    fn divide(&self, weights: &mut TensorRef<T>) -> Result<()> {
        if weights.is_empty() {
            return Ok(());
        }
        let values = self.divisors.slice(s![.., .., NewAxis])?;
        divide_or_drop::launch(weights, values, values.slice(s![.., ..1, ..])?, self.cutoff)
    }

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

    /// Sets the share of the greatest value up to which the others count as zero. By default it is `4 · √max(m, n) · ε`.
    ///
    /// See the [example](crate::linalg#singular-values).
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if it is negative or NaN.
    #[doc(alias("rcond", "rtol"))]
    pub fn with_cutoff(self, cutoff: f64) -> Result<Self> {
        if cutoff.is_nan() || cutoff < 0.0 {
            bail!(InvalidArgument, "the cutoff is at least 0, not {cutoff}");
        }
        Ok(Self { cutoff, ..self })
    }

    /// How many values are above the [cutoff](Self::with_cutoff).
    ///
    /// See the [example](crate::linalg#singular-values).
    #[doc(alias("matrix_rank"))]
    pub fn rank(&self) -> Result<Tensor<i64>> {
        let greatest = self.divisors.view().narrow(1, 0..self.divisors.shape()[1].min(1));
        self.batch.unstack(
            one_if_it_counts::with::<T>(&self.divisors, greatest, self.cutoff).sum_axes([1])?,
        )
    }

    /// The pseudoinverse, which leaves out the values up to the [cutoff](Self::with_cutoff).
    ///
    /// See the [example](crate::linalg#singular-values).
    pub fn pinv(&self) -> Result<Tensor<T>> {
        let (u, vh) = (self.batch.stack(&self.u)?, self.batch.stack(&self.vh)?);
        let (Batch { count, rows, columns, .. }, short) = (self.batch, self.divisors.shape()[1]);
        let mut weights = u.slice(s![.., .., ..short])?.mt().conj()?;
        self.divide(&mut weights)?;
        let mut inverse = u.device().filled(&[count, columns, rows], |inverse| {
            let vh = vh.slice(s![.., ..short, ..])?;
            inverse.gemm(T::ONE, &vh, Form::Adjoint, &weights, Form::Plain, T::ZERO)
        })?;
        if let Some(scaling) = &self.scaling {
            inverse = times_power_of_two::launch(&inverse, &scaling.columns.neg()?)?;
        }
        self.batch.unstack(inverse)
    }

    /// The shortest `x` that brings `a · x` nearest to `b`, which is a vector or has one in each column.
    ///
    /// See the [example](crate::linalg#singular-values).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    #[doc(alias("lstsq"))]
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.batch.solved(b, &|b, x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output.
    ///
    /// See the [example](crate::linalg#singular-values).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        self.batch.check_solve(b, x)?;
        self.u.device().check_same(x.device())?;
        let (u, vh) = (self.batch.stack(&self.u)?, self.batch.stack(&self.vh)?);
        let short = self.divisors.shape()[1];
        let (u, vh) = (u.slice(s![.., .., ..short])?, vh.slice(s![.., ..short, ..])?);
        self.batch.solve_stacked(b, x, &|b, x| {
            Scaling::solve(self.scaling.as_ref(), b, x, &|b, x| {
                let [count, _, width] = dimensions(b);
                let mut weights =
                    b.device().filled(&[count, short, width], |weights| project(&u, b, weights))?;
                self.divide(&mut weights)?;
                x.gemm(T::ONE, &vh, Form::Adjoint, &weights, Form::Plain, T::ZERO)
            })
        })
    }
}

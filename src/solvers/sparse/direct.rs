//! Direct solution of sparse systems. The CPU keeps the factors, whichever device holds the matrix.

use super::CsrMatrix;
use super::host_factors::{self, HostFactors};
use crate::linalg::{order, solution_shape};
use crate::{Device, Field, Result, Tensor, TensorRef};
use anyaccel_core::ops::check_output;
use num_complex::Complex64;

/// The complete factors of a sparse matrix. It solves any number of systems.
pub struct Factorisation<T> {
    device: Device,
    order: usize,
    factors: Box<dyn HostFactors<T>>,
}

/// Factorises a square matrix on the CPU, with partial pivoting and its columns in an order that keeps the factors sparse.
///
/// See the [example](crate::sparse#direct-and-incomplete-factors).
///
/// # Errors
///
/// [`Singular`](crate::ErrorKind::Singular), [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("splu", "factorized"))]
pub fn lu<T: Field>(a: &CsrMatrix<T>) -> Result<Factorisation<T>> {
    let (order, workers) = (order(&a.shape())?, a.device().host().workers());
    let factors = match const { T::DTYPE.is_complex() } {
        true => host_factors::lu::<T, Complex64>(a.download()?, workers)?,
        false => host_factors::lu::<T, f64>(a.download()?, workers)?,
    };
    Ok(Factorisation { device: a.device().clone(), order, factors })
}

/// Factorises the positive definite matrix that has `a`'s lower triangle on the CPU, in an order that keeps the factor
/// sparse. That takes much less time and memory than [`lu`].
///
/// See the [example](crate::sparse#direct-and-incomplete-factors).
///
/// # Errors
///
/// [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite), and otherwise as for [`lu`].
#[doc(alias("cholmod"))]
pub fn cholesky<T: Field>(a: &CsrMatrix<T>) -> Result<Factorisation<T>> {
    let (order, workers) = (order(&a.shape())?, a.device().host().workers());
    let factors = match const { T::DTYPE.is_complex() } {
        true => host_factors::cholesky::<T, Complex64>(a.download()?, workers)?,
        false => host_factors::cholesky::<T, f64>(a.download()?, workers)?,
    };
    Ok(Factorisation { device: a.device().clone(), order, factors })
}

/// The `x` for which `a · x = b`, through [`lu`]. `b` is a vector, or has one in each column.
///
/// See the [example](crate::sparse#direct-and-incomplete-factors).
///
/// # Errors
///
/// Those of [`lu`] and [`Factorisation::solve`].
#[doc(alias("spsolve"))]
pub fn solve<T: Field>(a: &CsrMatrix<T>, b: &TensorRef<T>) -> Result<Tensor<T>> {
    solution_shape(&a.shape(), b.shape())?;
    a.device().check_same(b.device())?;
    lu(a)?.solve(b)
}

impl<T: Field> Factorisation<T> {
    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column. It goes to the CPU, and `x` comes back.
    ///
    /// See the [example](crate::sparse#direct-and-incomplete-factors).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.device.filled(&solution_shape(&[self.order; 2], b.shape())?, |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output of `b`'s shape.
    ///
    /// See the [example](crate::sparse#direct-and-incomplete-factors).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        check_output(&x.untyped().outline(), &solution_shape(&[self.order; 2], b.shape())?)?;
        self.device.check_same(b.device()).and(self.device.check_same(x.device()))?;
        if b.is_empty() {
            return Ok(());
        }
        let mut columns = b.t().download()?;
        let elements = columns.as_slice_mut().expect("a download is row-major");
        let workers = self.device.host().workers();
        let width = workers.width(elements.len() as f64 * 100.0, anyaccel_cpu::Workers::GRAIN);
        let threads = width.min(elements.len() / self.order);
        workers.try_share(threads, elements.chunks_mut(self.order), |column| {
            self.factors.solve(column)
        })?;
        x.upload_from(&columns.t())
    }

    pub(crate) fn extent(&self) -> (Device, [usize; 2]) {
        (self.device.clone(), [self.order; 2])
    }
}

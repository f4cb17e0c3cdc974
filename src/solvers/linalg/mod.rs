//! Factorisations of dense matrices, and what they solve.
//!
#![doc = include_str!("../../../docs/dense-solvers.md")]
//!
#![doc = include_str!("examples.md")]

mod balancing;
mod batch;
mod blocked;
mod cholesky;
mod conditioning;
mod eigen;
mod elimination;
mod exponential;
mod factors;
mod functions;
mod general_eigen;
mod gram_svd;
mod inverse_iteration;
mod lu;
pub(crate) mod matching;
mod normal_equations;
mod phases;
mod probes;
mod qr;
mod refinement;
pub(crate) mod scaling;
mod schur;
mod small;
mod spectrum;
mod status;
mod svd;
mod swaps;
mod systems;
mod tall_qr;
mod triangular;
pub mod with_status;
mod workpiece;

pub use cholesky::{Cholesky, cholesky};
pub use eigen::{Eigh, eigh, eigvalsh, generalised_eigh};
pub use exponential::expm;
pub use functions::{MatrixNorm, cond, matrix_norm, matrix_power};
pub use general_eigen::{Eig, eig, eigvals};
pub use lu::{Lu, lu};
pub use qr::{Qr, qr, qr_full};
pub use svd::{Svd, svd, svd_full, svdvals};
pub use systems::LogDeterminant;
pub use triangular::solve_triangular;

pub(crate) use batch::Batch;
pub(crate) use phases::with_settled_phases;
pub(crate) use schur::eigenpairs;

use crate::kernel::{Cast, RealFloat};
use crate::{Device, DeviceKind, Field, Form, Result, Tensor, TensorRef};
use anyaccel_core::bail;
use status::Wait;
use systems::Systems;

/// The `x` for which `a · x = b`, through [`lu`]. `b` is a vector, or has one in each column. A large system in double
/// precision may be [factorised in single](crate::linalg#large-matrices), and refined.
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// Those of [`lu`] and [`Lu::solve`].
#[doc(alias("gesv"))]
pub fn solve<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Tensor<T>> {
    check_system(Batch::of(a.shape())?, a, b)?;
    refinement::solve(a, b)?.map_or_else(|| Systems::new(a, Wait::Yes)?.solve(b), Ok)
}

/// The shortest `x` that brings `a · x` nearest to `b`, for `a` of any shape and rank, as [`Svd::solve`] gives it.
///
/// See the [example](crate::linalg#qr-and-least-squares).
///
/// # Errors
///
/// Those of [`svd`] and [`Svd::solve`].
#[doc(alias("gelss", "gelsd"))]
pub fn lstsq<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Tensor<T>> {
    check_system(Batch::of(a.shape())?, a, b)?;
    normal_equations::solve(a, b)?.map_or_else(|| svd(a)?.solve(b), Ok)
}

/// The inverse, through [`lu`]. To solve a system, [`solve`] is faster and more accurate.
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// Those of [`lu`] and [`Lu::solve`].
#[doc(alias("inv", "getri"))]
pub fn inverse<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T>> {
    Systems::new(a, Wait::Yes)?.inverse()
}

/// The determinant in a form that cannot overflow, through [`lu`].
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// Those of [`lu`].
#[doc(alias("slogdet", "logdet"))]
pub fn log_determinant<T: Field>(a: &TensorRef<T>) -> Result<LogDeterminant<T>> {
    Systems::new(a, Wait::Yes)?.log_determinant()
}

/// The determinant, through [`lu`]. It is 0 for a singular matrix, and overflows where [`log_determinant`] does not.
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// Those of [`lu`].
#[doc(alias("determinant"))]
pub fn det<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T>> {
    Systems::new(a, Wait::Yes)?.determinant()
}

/// The pseudoinverse of a matrix of any shape and rank, through [`svd`] and [`Svd::pinv`].
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// Those of [`svd`].
pub fn pinv<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T>> {
    svd(a)?.pinv()
}

pub(crate) fn matrix_shape(shape: &[usize]) -> Result<[usize; 2]> {
    match *shape {
        [rows, columns] => Ok([rows, columns]),
        _ => bail!(InvalidShape, "a matrix has two axes, not shape {shape:?}"),
    }
}

pub(crate) fn order(shape: &[usize]) -> Result<usize> {
    match *shape {
        [rows, columns] if rows == columns => Ok(rows),
        _ => bail!(InvalidShape, "this needs a square matrix, not shape {shape:?}"),
    }
}

/// The shape of `x` in `a · x = b`, for one matrix and no batch.
pub(crate) fn solution_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let [rows, columns] = matrix_shape(a)?;
    if b.len() > 2 || b.first() != Some(&rows) {
        bail!(
            InvalidShape,
            "a matrix of shape {a:?} needs a right-hand side of shape [{rows}] or [{rows}, k], not {b:?}"
        );
    }
    Ok([&[columns], &b[1..]].concat())
}

/// Refuses a right-hand side that does not fit, before the matrix is factorised.
fn check_system<T: Field>(batch: Batch, a: &TensorRef<T>, b: &TensorRef<T>) -> Result<()> {
    batch.solution_shape(b.shape())?;
    a.device().check_same(b.device())
}

/// One identity matrix, which broadcasts to the batch. That of an empty batch takes no memory.
fn identity<T: Field>(device: &Device, batch: &Batch) -> Result<Tensor<T>> {
    match batch.count {
        0 => device.zeros(&*batch.shape(&[batch.rows; 2])),
        _ => device.eye(batch.rows),
    }
}

fn fill_identity<T: Field>(stack: &mut TensorRef<T>) -> Result<()> {
    stack.fill(T::ZERO)?;
    stack.diagonal_mut(0)?.fill(T::ONE)
}

/// `x = basisᴴ · b` for stacks. Long sums are taken in parts, since the errors of adding like terms do not cancel.
fn project<T: Field>(basis: &TensorRef<T>, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
    let rows = b.shape()[1];
    let step = rows.isqrt().max(512);
    // cuBLAS cuts long sums itself.
    if rows <= step
        || x.is_empty()
        || matches!(b.device().info().kind(), DeviceKind::Cuda | DeviceKind::Logical)
    {
        return x.gemm(T::ONE, basis, Form::Adjoint, b, Form::Plain, T::ZERO);
    }
    let mut share = b.device().zeros(x.shape())?;
    x.fill(T::ZERO)?;
    (0..rows).step_by(step).try_for_each(|start| {
        let [basis, b] = [basis, b].map(|own| own.view().narrow(1, start..rows.min(start + step)));
        share.gemm(T::ONE, &basis, Form::Adjoint, &b, Form::Plain, T::ZERO)?;
        x.add_assign(&share)
    })
}

fn is_single_precision<T: Field>() -> bool {
    size_of::<T::Part>() == 4
}

pub(crate) fn epsilon<T: Field>() -> f64 {
    <T::Part as RealFloat>::EPSILON.cast()
}

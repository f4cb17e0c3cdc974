//! Factorisations of dense matrices, and what they solve.
//!
#![doc = include_str!("../../../docs/dense-solvers.md")]
//!
#![doc = include_str!("examples.md")]

mod cholesky;
mod conditioning;
mod eigen;
mod elimination;
mod lu;
mod matching;
mod phases;
mod probes;
mod qr;
mod scaling;
mod spectrum;
mod svd;
mod tall_qr;
mod triangular;
mod workpiece;

pub use cholesky::{Cholesky, cholesky};
pub use eigen::{Eigh, eigh, eigvalsh};
pub use elimination::LogDeterminant;
pub use lu::{Lu, lu};
pub use qr::{Qr, qr, qr_full};
pub use svd::{Svd, svd, svd_full, svdvals};
pub use triangular::solve_triangular;

use crate::blas::{self, Diagonal, Side, Triangle};
use crate::kernel::{Cast, Input, RealFloat};
use crate::{DeviceKind, Element, Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use elimination::Elimination;
use ndarray::s;

/// The `x` for which `a · x = b`, through [`lu`]. `b` is a vector, or has one in each column.
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// Those of [`lu`] and [`Lu::solve`].
#[doc(alias("gesv"))]
pub fn solve<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Tensor<T>> {
    solution_shape(a.shape(), b.shape())?;
    a.device().check_same(b.device())?;
    Elimination::new(a)?.solve(b)
}

/// The shortest `x` that brings `a · x` nearest to `b`, for `a` of any shape and rank, through [`svd`].
///
/// See the [example](crate::linalg#qr-and-least-squares).
///
/// # Errors
///
/// Those of [`svd`] and [`Svd::solve`].
#[doc(alias("gelss", "gelsd"))]
pub fn lstsq<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Tensor<T>> {
    solution_shape(a.shape(), b.shape())?;
    a.device().check_same(b.device())?;
    svd(a)?.solve(b)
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
    Elimination::new(a)?.inverse()
}

/// The determinant in a form that cannot overflow, through [`lu`].
///
/// See the [example](crate::linalg#systems-and-lu).
///
/// # Errors
///
/// Those of [`lu`].
#[doc(alias("slogdet", "det", "logdet"))]
pub fn log_determinant<T: Field>(a: &TensorRef<T>) -> Result<LogDeterminant<T>> {
    Elimination::new(a)?.log_determinant()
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

/// The shape of `x` in `a · x = b`.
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

/// Checks a solve's operands against the matrix's shape, before anything is written.
fn check_solve<T: Element>(a: &[usize], b: &TensorRef<T>, x: &TensorRef<T>) -> Result<()> {
    anyaccel_core::ops::check_output(&x.untyped().outline(), &solution_shape(a, b.shape())?)?;
    b.device().check_same(x.device())
}

/// `x = a⁻¹ · x` for a vector or a matrix.
fn substitute<T: Field>(
    a: &TensorRef<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    form: Form,
    x: &mut TensorRef<T>,
) -> Result<()> {
    match x.ndim() {
        1 => blas::trsv(a, triangle, diagonal, form, x),
        _ => blas::trsm(Side::Left, T::ONE, a, triangle, diagonal, form, x),
    }
}

/// `x = basisᴴ · b`. Long sums are taken in parts, since the errors of adding like terms do not cancel.
fn project<T: Field>(basis: &TensorRef<T>, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
    let rows = b.shape()[0];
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
        let part = start..rows.min(start + step);
        let basis = basis.slice(s![part.clone(), ..])?;
        let b = if b.ndim() == 1 { b.slice(s![part])? } else { b.slice(s![part, ..])? };
        share.gemm(T::ONE, &basis, Form::Adjoint, &b, Form::Plain, T::ZERO)?;
        x.add_assign(&share)
    })
}

pub(crate) fn epsilon<T: Field>() -> f64 {
    <T::Part as RealFloat>::EPSILON.cast()
}

#[kernel]
fn diagonal_element<T: Field>(#[index] i: usize, a: &Input<T, 2>) -> T {
    a[[i, i]]
}

pub(crate) fn diagonal_of<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T>> {
    diagonal_element::with(a).over([a.shape()[0].min(a.shape()[1])]).collect()
}

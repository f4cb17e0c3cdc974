//! Sparse matrices, factorisations, iterative solvers and Matrix Market files.

mod batches;
mod dense;
mod direct;
mod equilibration;
mod families;
mod few_eigenvalues;
mod functions;
mod general_eigenvalues;
mod hard_cases;
mod host;
mod iterative;
mod large;
mod least_squares;
mod matrix_market;
mod reference;
mod sparse;

use crate::support::dense::{Dense, widened};
use crate::support::numbers::Number;
use anyaccel::{Device, Field, Tensor, TensorRef};

/// A type of linear algebra whose real part the tests can read too.
trait Entry: Number + Field<Part: Number> {}
impl<T: Number + Field<Part: Number>> Entry for T {}

fn upload<T: Entry>(device: &Device, matrix: &Dense) -> Tensor<T> {
    device.upload(&matrix.mapv(T::nearest)).unwrap()
}

/// A vector becomes a column.
fn read<T: Number>(tensor: &TensorRef<T>) -> Dense {
    widened(&tensor.download().unwrap())
}

/// One matrix of a stack, or one vector as a column.
fn read_at<T: Number>(stack: &TensorRef<T>, position: usize) -> Dense {
    read(&stack.unstack(0).unwrap().nth(position).unwrap())
}

/// The documented bound on a factorisation's backward error, in ε.
fn bound(a: &Dense) -> f64 {
    10.0 * (a.nrows().max(a.ncols()) as f64).sqrt()
}

fn rank<T: Entry>(factors: &anyaccel::linalg::Svd<T>) -> usize {
    factors.rank().unwrap().item().unwrap() as usize
}

fn rounded<T: Entry>(matrix: &Dense) -> Dense {
    matrix.mapv(|z| T::nearest(z).exact())
}

fn adjoint(matrix: &Dense) -> Dense {
    matrix.t().mapv(|z| z.conj())
}

fn norm(matrix: &Dense) -> f64 {
    matrix.iter().fold(0.0, |norm, z| z.norm().hypot(norm))
}

/// The difference, relative to what is wanted, is at most so many of `T`'s ε.
#[track_caller]
fn assert_near<T: Entry>(got: &Dense, wanted: &Dense, epsilons: f64, what: &str) {
    assert_eq!(got.dim(), wanted.dim(), "{what}");
    let (error, unit) = (norm(&(got - wanted)), T::EPSILON * norm(wanted));
    assert!(
        error <= epsilons * unit,
        "{what} of {} {:?} is off by {} ε",
        T::DTYPE,
        got.dim(),
        error / unit
    );
}

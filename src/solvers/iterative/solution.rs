//! What a solver reports.

use crate::{Error, Field, Tensor, TensorRef};
use anyaccel_core::error;

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The residual, computed afresh from the answer, is within the tolerance.
    Converged,
    /// The iterations ran out.
    IterationLimit,
    /// Starting again gained nothing: the tolerance is beyond the precision, or beyond the method.
    Stagnated,
    /// A step divided by zero, or met NaN or ∞.
    Breakdown,
    /// The progress callback said so.
    Cancelled,
}

/// How far a solver has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub(super) iterations: usize,
    pub(super) residual: f64,
}

impl Progress {
    /// The iterations so far. Each is one product with the matrix, or for BiCGSTAB and LSQR two.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The method's running estimate of `‖b − a · x‖ / ‖b‖`.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn residual(&self) -> f64 {
        self.residual
    }
}

/// What a solver found. It has converged, unless the solver was told to
/// [`allow_unconverged`](super::Solver::allow_unconverged).
#[must_use]
pub struct Solution<T> {
    pub(super) x: Tensor<T>,
    pub(super) stop: Stop,
    pub(super) progress: Progress,
}

impl<T: Field> Solution<T> {
    /// The last iterate.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn x(&self) -> &TensorRef<T> {
        &self.x
    }

    /// [`x`](Self::x), to keep.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn into_x(self) -> Tensor<T> {
        self.x
    }

    /// Whether the residual is within the tolerance.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }

    /// Why the solver stopped.
    ///
    /// See the [example](crate::iterative#examples).
    #[doc(alias("info"))]
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// The iterations that it took.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn iterations(&self) -> usize {
        self.progress.iterations
    }

    /// `‖b − a · x‖ / ‖b‖`, computed from the last iterate.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn residual(&self) -> f64 {
        self.progress.residual
    }

    /// Says how the solver fell short, and what may help.
    pub(super) fn failure(&self, tolerance: f64) -> Error {
        let remedy = match self.stop {
            Stop::IterationLimit => {
                "raise `max_iterations` or GMRES's `restart`, or choose a stronger `preconditioner`"
            }
            Stop::Stagnated => {
                "loosen the `tolerance`, use double precision, or raise GMRES's `restart`; a singular matrix needs `lsqr` or `linalg::lstsq`"
            }
            Stop::Breakdown => {
                "look for NaN or ∞; `cg` needs a positive definite matrix, `gmres` and `bicgstab` a regular one, and `lsqr` takes any"
            }
            Stop::Cancelled | Stop::Converged => "let the `progress` callback continue",
        };
        error!(
            NotConverged,
            "the solver stopped ({:?}) after {} iterations, with a relative residual of {:.2e} and a tolerance of {tolerance:e}: {remedy}. `allow_unconverged` returns the last iterate instead",
            self.stop,
            self.iterations(),
            self.residual()
        )
    }
}

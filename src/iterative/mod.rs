//! Conjugate gradient and GMRES.
//!
#![doc = include_str!("../../docs/iterative-solvers.md")]

mod cg;
mod gmres;
mod operator;

pub use operator::Operator;

use crate::kernel::Cast;
use crate::{DType, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use std::ops::ControlFlow;

/// What makes a system easier before it is solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Nothing.
    None,
    /// Dividing by the matrix's diagonal, where it has one that is not zero.
    #[default]
    Jacobi,
}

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
    iterations: usize,
    residual: f64,
}

impl Progress {
    /// The iterations so far. Each is one product with the matrix.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The method's running estimate of `‖b − a · x‖ / ‖b‖`.
    pub fn residual(&self) -> f64 {
        self.residual
    }
}

/// What a solver found, which is an answer only if it [`converged`](Self::converged).
#[must_use = "the solver may not have converged"]
pub struct Solution<T> {
    x: Tensor<T>,
    stop: Stop,
    progress: Progress,
}

impl<T: Field> Solution<T> {
    /// The last iterate.
    pub fn x(&self) -> &TensorRef<T> {
        &self.x
    }

    /// [`x`](Self::x), to keep.
    pub fn into_x(self) -> Tensor<T> {
        self.x
    }

    /// Whether the residual is within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }

    /// Why the solver stopped.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// The iterations that it took.
    pub fn iterations(&self) -> usize {
        self.progress.iterations
    }

    /// `‖b − a · x‖ / ‖b‖`, computed from the last iterate.
    pub fn residual(&self) -> f64 {
        self.progress.residual
    }
}

type Callback<'a> = Box<dyn FnMut(Progress) -> ControlFlow<()> + 'a>;

/// The options of an iterative solve, which [`cg`](Self::cg) or [`gmres`](Self::gmres) then runs.
#[must_use]
pub struct Solver<'a, T> {
    tolerance: f64,
    max_iterations: Option<usize>,
    restart: usize,
    preconditioner: Preconditioner,
    start: Option<&'a TensorRef<T>>,
    callback: Option<Callback<'a>>,
}

impl<T: Field> Default for Solver<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Field> Solver<'a, T> {
    /// The defaults.
    pub fn new() -> Self {
        let tolerance = if T::DTYPE.real() == DType::F32 { 1e-5 } else { 1e-10 };
        Self {
            tolerance,
            max_iterations: None,
            restart: 30,
            preconditioner: Preconditioner::Jacobi,
            start: None,
            callback: None,
        }
    }

    /// The `‖b − a · x‖ / ‖b‖` to reach: by default 10⁻¹⁰, or 10⁻⁵ in single precision.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most iterations: by default ten for each unknown.
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { max_iterations: Some(iterations), ..self }
    }

    /// The vectors that GMRES keeps before it starts again: by default 30.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// The preconditioner: by default Jacobi's.
    pub fn preconditioner(self, preconditioner: Preconditioner) -> Self {
        Self { preconditioner, ..self }
    }

    /// A first guess, in place of zeros.
    pub fn start(self, x: &'a TensorRef<T>) -> Self {
        Self { start: Some(x), ..self }
    }

    /// Calls `callback` after each iteration. Its `Break` ends the solve.
    pub fn progress(self, callback: impl FnMut(Progress) -> ControlFlow<()> + 'a) -> Self {
        Self { callback: Some(Box::new(callback)), ..self }
    }

    /// Solves `a · x = b` by conjugate gradients, for a Hermitian, positive definite `a`.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless `b` is a vector that fits a square `a`,
    /// and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a negative tolerance or a restart
    /// of zero. Failing to converge is no error.
    pub fn cg(self, a: &(impl Operator<T> + ?Sized), b: &TensorRef<T>) -> Result<Solution<T>> {
        self.solve(&a, b, cg::improve)
    }

    /// Solves `a · x = b` by restarted GMRES, for any square `a`. It fails as [`cg`](Self::cg) does.
    pub fn gmres(self, a: &(impl Operator<T> + ?Sized), b: &TensorRef<T>) -> Result<Solution<T>> {
        self.solve(&a, b, gmres::improve)
    }

    /// Lets the method improve `x` until the true residual is small enough.
    fn solve(
        self,
        a: &dyn Operator<T>,
        b: &TensorRef<T>,
        improve: fn(&mut Cycle<'_, '_, T>) -> Result<()>,
    ) -> Result<Solution<T>> {
        if b.ndim() != 1 || self.start.is_some_and(|start| start.shape() != b.shape()) {
            bail!(
                InvalidShape,
                "the right-hand side and any first guess are vectors of one length, not shapes {:?} and {:?}",
                b.shape(),
                self.start.unwrap_or(b).shape()
            );
        }
        if self.tolerance.is_nan() || self.tolerance < 0.0 || self.restart == 0 {
            bail!(
                InvalidArgument,
                "the tolerance is at least 0 and the restart at least 1, not {} and {}",
                self.tolerance,
                self.restart
            );
        }
        let (device, b_norm) = (b.device(), b.norm()?.item()?.cast::<f64>());
        let (mut x, mut r) = (device.zeros::<T>(b.shape())?, device.zeros::<T>(b.shape())?);
        if let Some(start) = self.start.filter(|_| b_norm != 0.0) {
            x.assign(start)?;
        }
        a.apply(&x, &mut r)?;
        let weights = match self.preconditioner {
            Preconditioner::Jacobi => {
                a.diagonal()?.map(|diagonal| reciprocal::launch(&diagonal)).transpose()?
            }
            Preconditioner::None => None,
        };
        let weights = weights.map_or_else(|| device.ones([]), Ok)?;
        let mut monitor = Monitor {
            tolerance: self.tolerance,
            limit: self.max_iterations.unwrap_or(b.len().saturating_mul(10)),
            callback: self.callback,
            progress: Progress { iterations: 0, residual: f64::INFINITY },
            stop: None,
        };
        loop {
            let length = subtract_from::with(&mut r, b).norm()?.item()?.cast::<f64>();
            let (residual, previous) =
                (if length == 0.0 { 0.0 } else { length / b_norm }, monitor.progress.residual);
            monitor.progress.residual = residual;
            let stop = match () {
                _ if residual <= monitor.tolerance => Some(Stop::Converged),
                _ if !residual.is_finite() => Some(Stop::Breakdown),
                _ if monitor.stop.is_some() => monitor.stop,
                _ if monitor.progress.iterations >= monitor.limit => Some(Stop::IterationLimit),
                _ => (residual >= previous).then_some(Stop::Stagnated),
            };
            if let Some(stop) = stop {
                return Ok(Solution { x, stop, progress: monitor.progress });
            }
            divide::launch(&mut r, length)?;
            improve(&mut Cycle {
                a,
                weights: &weights,
                x: &mut x,
                r: &mut r,
                length,
                restart: self.restart,
                monitor: &mut monitor,
            })?;
            a.apply(&x, &mut r)?;
        }
    }
}

#[kernel]
fn reciprocal<T: Field>(x: &T) -> T {
    let size = x.norm();
    let inverse = T::from_parts(x.real() / size / size, -x.imag() / size / size);
    if inverse.is_finite() { inverse } else { T::ONE }
}

#[kernel]
fn subtract_from<T: Field>(r: &mut T, b: &T) -> T {
    *r = *b - *r;
    *r
}

#[kernel]
fn divide<T: Field>(x: &mut T, divisor: f64) {
    let divisor = divisor.cast::<T::Part>();
    *x = T::from_parts(x.real() / divisor, x.imag() / divisor);
}

/// One run of a method, from a true residual.
struct Cycle<'a, 'b, T> {
    a: &'a dyn Operator<T>,
    /// The preconditioner, which multiplies a vector.
    weights: &'a TensorRef<T>,
    x: &'a mut TensorRef<T>,
    /// The residual divided by its `length`, so that no square overflows. The method may change it.
    r: &'a mut TensorRef<T>,
    length: f64,
    restart: usize,
    monitor: &'a mut Monitor<'b>,
}

struct Monitor<'a> {
    tolerance: f64,
    limit: usize,
    callback: Option<Callback<'a>>,
    /// Its residual is the true one at the cycle's start.
    progress: Progress,
    stop: Option<Stop>,
}

impl Monitor<'_> {
    /// Counts an iteration that has left this `share` of the cycle's residual, and says whether to go on.
    fn goes_on(&mut self, share: f64) -> bool {
        self.progress.iterations += 1;
        let progress = Progress { residual: self.progress.residual * share, ..self.progress };
        if !share.is_finite() {
            self.stop = Some(Stop::Breakdown);
        } else if self.callback.as_mut().is_some_and(|callback| callback(progress).is_break()) {
            self.stop = Some(Stop::Cancelled);
        }
        self.stop.is_none()
            && progress.residual > self.tolerance
            && progress.iterations < self.limit
            && share > TRUSTED
    }
}

/// Below this share of a cycle's residual, an estimate says nothing and its square underflows.
const TRUSTED: f64 = 1e-16;

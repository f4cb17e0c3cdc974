//! Conjugate gradient and GMRES.
//!
#![doc = include_str!("../../../docs/iterative-solvers.md")]
//!
#![doc = include_str!("examples.md")]

mod cg;
mod gmres;
mod operator;
mod solution;

pub use operator::Operator;
pub use solution::{Progress, Solution, Stop};

use crate::kernel::Cast;
use crate::linalg::epsilon;
use crate::{DType, Field, Result, TensorRef, kernel};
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
    allows_unconverged: bool,
}

impl<T: Field> Default for Solver<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Field> Solver<'a, T> {
    /// The defaults.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn new() -> Self {
        let tolerance = if T::DTYPE.real() == DType::F32 { 1e-5 } else { 1e-10 };
        Self {
            tolerance,
            max_iterations: None,
            restart: 30,
            preconditioner: Preconditioner::Jacobi,
            start: None,
            callback: None,
            allows_unconverged: false,
        }
    }

    /// The `‖b − a · x‖ / ‖b‖` to reach: by default 10⁻¹⁰, or 10⁻⁵ in single precision.
    ///
    /// See the [example](crate::iterative#examples).
    #[doc(alias("rtol", "tol"))]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most iterations: by default ten for each unknown.
    ///
    /// See the [example](crate::iterative#examples).
    #[doc(alias("maxiter"))]
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { max_iterations: Some(iterations), ..self }
    }

    /// The vectors that GMRES keeps before it starts again: by default 30.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// The preconditioner: by default Jacobi's.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn preconditioner(self, preconditioner: Preconditioner) -> Self {
        Self { preconditioner, ..self }
    }

    /// A first guess, in place of zeros.
    ///
    /// See the [example](crate::iterative#examples).
    #[doc(alias("x0"))]
    pub fn start(self, x: &'a TensorRef<T>) -> Self {
        Self { start: Some(x), ..self }
    }

    /// Calls `callback` after each iteration. Its `Break` ends the solve.
    ///
    /// See the [example](crate::iterative#examples).
    #[doc(alias("callback"))]
    pub fn progress(self, callback: impl FnMut(Progress) -> ControlFlow<()> + 'a) -> Self {
        Self { callback: Some(Box::new(callback)), ..self }
    }

    /// Returns the last iterate where the solver stops short of the tolerance, in place of an error.
    /// [`Solution::converged`] then says which it is.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn allow_unconverged(self) -> Self {
        Self { allows_unconverged: true, ..self }
    }

    /// Solves `a · x = b` by conjugate gradients, for a Hermitian, positive definite `a`.
    ///
    /// See the [example](crate::iterative#examples).
    ///
    /// # Errors
    ///
    /// [`NotConverged`](crate::ErrorKind::NotConverged), with the stop, the residual and a remedy.
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless `b` is a vector that fits a square `a`,
    /// and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a negative tolerance or a restart
    /// of zero.
    #[doc(alias("conjugate_gradient"))]
    pub fn cg(self, a: &(impl Operator<T> + ?Sized), b: &TensorRef<T>) -> Result<Solution<T>> {
        self.solve(&a, b, Method { improve: cg::improve, is_monotone: false })
    }

    /// Solves `a · x = b` by restarted GMRES, for any square `a`. It fails as [`cg`](Self::cg) does.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn gmres(self, a: &(impl Operator<T> + ?Sized), b: &TensorRef<T>) -> Result<Solution<T>> {
        self.solve(&a, b, Method { improve: gmres::improve, is_monotone: true })
    }

    /// Lets the method improve `x` until the true residual is small enough.
    fn solve(
        self,
        a: &dyn Operator<T>,
        b: &TensorRef<T>,
        method: Method<T>,
    ) -> Result<Solution<T>> {
        if b.ndim() != 1 {
            bail!(
                InvalidShape,
                "the right-hand side must be a vector, not shape {:?}: solve for one column at a time",
                b.shape()
            );
        }
        if let Some(start) = self.start.filter(|start| start.shape() != b.shape()) {
            bail!(
                InvalidShape,
                "the first guess must have the right-hand side's shape {:?}, not {:?}",
                b.shape(),
                start.shape()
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
        let (mut length, mut residual) = true_residual(a, &x, (b, b_norm), &mut r)?;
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
        let stop = loop {
            let previous = std::mem::replace(&mut monitor.progress.residual, residual);
            match monitor.stop {
                _ if residual <= monitor.tolerance => break Stop::Converged,
                _ if !residual.is_finite() => break Stop::Breakdown,
                Some(stop) => break stop,
                _ if monitor.progress.iterations >= monitor.limit => break Stop::IterationLimit,
                _ if residual >= previous || length == 0.0 => break Stop::Stagnated,
                _ => divide::launch(&mut r, length)?,
            }
            let before = method.is_monotone.then(|| x.try_clone()).transpose()?;
            (method.improve)(&mut Cycle {
                a,
                weights: &weights,
                x: &mut x,
                r: &mut r,
                length,
                restart: self.restart,
                monitor: &mut monitor,
            })?;
            let (new_length, new_residual) = true_residual(a, &x, (b, b_norm), &mut r)?;
            match before {
                // Only rounding can have made it worse, and with no gain the solve ends.
                Some(before) if new_residual > residual || new_residual.is_nan() => {
                    monitor.stop =
                        monitor.stop.or(new_residual.is_nan().then_some(Stop::Breakdown));
                    x = before;
                }
                _ => (length, residual) = (new_length, new_residual),
            }
        };
        let solution = Solution { x, stop, progress: monitor.progress };
        match solution.converged() || self.allows_unconverged {
            true => Ok(solution),
            false => Err(solution.failure(self.tolerance)),
        }
    }
}

struct Method<T> {
    improve: fn(&mut Cycle<'_, '_, T>) -> Result<()>,
    /// Whether, rounding apart, its residual never grows.
    is_monotone: bool,
}

/// Sets `r = b − a · x`. Returns its length, and that relative to `b`'s.
///
/// On a singular matrix `x` can grow until the product is mere rounding error, which may happen to equal
/// `b`. A multiple of `x` rounds differently, so that shows, and then counts towards the residual.
fn true_residual<T: Field>(
    a: &dyn Operator<T>,
    x: &TensorRef<T>,
    (b, b_norm): (&TensorRef<T>, f64),
    r: &mut TensorRef<T>,
) -> Result<(f64, f64)> {
    let (factor, mut again) = (T::narrow(0.7.into()), b.device().zeros(b.shape())?);
    a.apply(x, r)?;
    a.apply(&*x.mul(factor)?, &mut again)?;
    let noise = excess::with(&again, &*r, factor).norm()?;
    let length = subtract_from::with(r, b).norm()?.item()?.cast::<f64>();
    let noise = noise.item()?.cast::<f64>();
    let bound = if noise > b_norm * epsilon::<T>().sqrt() { length + noise } else { length };
    Ok((length, if bound == 0.0 { 0.0 } else { bound / b_norm }))
}

#[kernel]
fn excess<T: Field>(x: &T, y: &T, factor: &T) -> T {
    *x - *y * *factor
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

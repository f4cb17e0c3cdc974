//! Iterative solvers of systems and least squares, and a few eigenvalues.
//!
#![doc = include_str!("../../../docs/iterative-solvers.md")]
//!
#![doc = include_str!("examples.md")]

mod arnoldi;
mod bicgstab;
mod cg;
mod eigensolver;
mod gmres;
mod lsqr;
mod operator;
mod partition;
mod preconditioning;
mod solution;
mod vectors;

pub use eigensolver::{Eigensolver, Which};
pub use operator::Operator;
pub use partition::Partition;
pub use preconditioning::Preconditioner;
pub use solution::{Progress, Solution, Stop};

use crate::linalg::{self, epsilon};
use crate::{DType, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use preconditioning::Preconditioning;
use std::ops::ControlFlow;
use vectors::{Sums, divide};

type Callback<'a> = Box<dyn FnMut(Progress) -> ControlFlow<()> + 'a>;

/// The options of an iterative solve, which [`cg`](Self::cg), [`gmres`](Self::gmres), [`bicgstab`](Self::bicgstab) or
/// [`lsqr`](Self::lsqr) then runs.
#[must_use]
pub struct Solver<'a, T> {
    tolerance: f64,
    max_iterations: Option<usize>,
    restart: usize,
    preconditioner: (Preconditioner, Option<&'a dyn Operator<T>>),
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
        Self {
            tolerance: default_tolerance::<T>(),
            max_iterations: None,
            restart: 30,
            preconditioner: (Preconditioner::Jacobi, None),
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

    /// The most iterations: by default ten for each unknown, or for each equation if those are more.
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
        Self { preconditioner: (preconditioner, None), ..self }
    }

    /// A preconditioner of your own, which applies roughly the matrix's inverse. Incomplete factors so serve many solves.
    ///
    /// See the [example](crate::sparse#direct-and-incomplete-factors).
    #[doc(alias("M"))]
    pub fn precondition_with(self, inverse: &'a impl Operator<T>) -> Self {
        Self { preconditioner: (Preconditioner::None, Some(inverse)), ..self }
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

    /// Solves `a · x = b` by BiCGSTAB, for any square `a`. It takes less memory than GMRES, but is less sure to converge. It
    /// fails as [`cg`](Self::cg) does.
    ///
    /// See the [example](crate::iterative#examples).
    pub fn bicgstab(
        self,
        a: &(impl Operator<T> + ?Sized),
        b: &TensorRef<T>,
    ) -> Result<Solution<T>> {
        self.solve(&a, b, Method { improve: bicgstab::improve, is_monotone: false })
    }

    /// Finds the `x` that brings `a · x` nearest to `b` by LSQR, for `a` of any shape and rank. Of several, it is the nearest
    /// to the start. The residual `r` is small enough also when `‖aᴴ · r‖ / (‖a‖ · ‖r‖)` is within the tolerance.
    ///
    /// See the [example](crate::iterative#examples).
    ///
    /// # Errors
    ///
    /// As for [`cg`](Self::cg). A preconditioner would change the answer, so the default is not used, and another is
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument).
    pub fn lsqr(
        mut self,
        a: &(impl Operator<T> + ?Sized),
        b: &TensorRef<T>,
    ) -> Result<Solution<T>> {
        let (device, shape) = a.extent()?;
        linalg::solution_shape(&shape, b.shape()).and(device.check_same(b.device()))?;
        if !matches!(self.preconditioner, (Preconditioner::None | Preconditioner::Jacobi, None)) {
            bail!(InvalidArgument, "`lsqr` takes no preconditioner");
        }
        let (mut x, _, mut monitor) = self.begin(Sums(a.partition()), b, shape[1])?;
        let stop = lsqr::solve(&a, b, &mut x, &mut monitor)?;
        self.finish(Solution { x, stop, progress: monitor.progress })
    }

    /// Checks the options. Returns the first iterate, the length of `b`, and what watches the method.
    fn begin(
        &mut self,
        sums: Sums<'_>,
        b: &TensorRef<T>,
        unknowns: usize,
    ) -> Result<(Tensor<T>, f64, Monitor<'a>)> {
        if b.ndim() != 1 {
            bail!(
                InvalidShape,
                "the right-hand side must be a vector, not shape {:?}: solve for one column at a time",
                b.shape()
            );
        }
        if let Some(start) = self.start.filter(|start| start.shape() != [unknowns]) {
            bail!(
                InvalidShape,
                "the first guess must have the solution's shape [{unknowns}], not {:?}",
                start.shape()
            );
        }
        check_tolerance(self.tolerance)?;
        if self.restart == 0 {
            bail!(InvalidArgument, "the restart is at least 1, not 0");
        }
        let (mut x, b_norm) = (b.device().zeros::<T>([unknowns])?, sums.length(b)?);
        if let Some(start) = self.start.filter(|_| b_norm != 0.0) {
            x.assign(start)?;
        }
        let [rows, columns] = sums.0.map_or([b.len(), unknowns], Partition::shape);
        let monitor = Monitor {
            tolerance: self.tolerance,
            limit: self.max_iterations.unwrap_or(rows.max(columns).saturating_mul(10)),
            callback: self.callback.take(),
            progress: Progress { iterations: 0, residual: f64::INFINITY },
            stop: None,
        };
        Ok((x, b_norm, monitor))
    }

    fn finish(&self, solution: Solution<T>) -> Result<Solution<T>> {
        match solution.converged() || self.allows_unconverged {
            true => Ok(solution),
            false => Err(solution.failure(self.tolerance)),
        }
    }

    /// Lets the method improve `x` until the true residual is small enough.
    fn solve(
        mut self,
        a: &dyn Operator<T>,
        b: &TensorRef<T>,
        method: Method<T>,
    ) -> Result<Solution<T>> {
        let sums = Sums(a.partition());
        if let Some(shape) = sums.0.map(Partition::shape).or_else(|| Some(a.extent().ok()?.1)) {
            linalg::order(&shape)?;
        }
        let (mut x, b_norm, mut monitor) = self.begin(sums, b, b.len())?;
        let mut r = b.device().zeros::<T>(b.shape())?;
        let (mut length, mut residual) = true_residual(a, &x, (b, b_norm), &mut r)?;
        let preconditioning = Preconditioning::new(self.preconditioner, a, b.device())?;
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
                sums,
                preconditioning: &preconditioning,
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
        self.finish(Solution { x, stop, progress: monitor.progress })
    }
}

fn default_tolerance<T: Field>() -> f64 {
    if T::DTYPE.real() == DType::F32 { 1e-5 } else { 1e-10 }
}

fn check_tolerance(tolerance: f64) -> Result<()> {
    if tolerance.is_nan() || tolerance < 0.0 {
        bail!(InvalidArgument, "the tolerance is at least 0, not {tolerance}");
    }
    Ok(())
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
    let sums = Sums(a.partition());
    let length = sums.combined_length((r, (-1.0).into()), (b, 1.0.into()))?;
    let noise = sums.norm(&noise)?;
    let bound = if noise > b_norm * epsilon::<T>().sqrt() { length + noise } else { length };
    Ok((length, if bound == 0.0 { 0.0 } else { bound / b_norm }))
}

#[kernel]
fn excess<T: Field>(x: &T, y: &T, factor: &T) -> T {
    *x - *y * *factor
}

/// One run of a method, from a true residual.
struct Cycle<'a, 'b, T> {
    a: &'a dyn Operator<T>,
    sums: Sums<'a>,
    preconditioning: &'a Preconditioning<'a, T>,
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
        self.stop.is_none() && progress.iterations < self.limit && self.is_short_of(share)
    }

    /// Whether more than this `share` of the cycle's residual must go, and can.
    fn is_short_of(&self, share: f64) -> bool {
        self.progress.residual * share > self.tolerance && share > TRUSTED
    }
}

/// Below this share of a cycle's residual, an estimate says nothing and its square underflows.
const TRUSTED: f64 = 1e-16;

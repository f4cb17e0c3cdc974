//! Solves `A · x = A · 1` for a Matrix Market file, by a method that suits the matrix.
//!
//! `cargo run --release --example solve -- FILE.mtx`. With no file, it solves a Poisson problem.

use anyaccel::iterative::{Progress, Solution, Solver};
use anyaccel::kernel::Cast;
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::{self, CsrMatrix};
use anyaccel::{Device, ErrorKind, Field, Result, Tensor, TensorRef, linalg, matrix_market};
use indicatif::{ProgressBar, ProgressStyle};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

const TOLERANCE: f64 = 1e-12;
/// An answer whose residual is above this is reported as a failure.
const ACCEPTABLE: f64 = 1e-8;
/// A matrix of up to this many elements can be factorised as a dense one.
const MAX_DENSE: usize = 6000 * 6000;
/// The iterations that GMRES gets before the matrix is factorised instead, and those of any other method.
const FEW_ITERATIONS: usize = 1000;
const MANY_ITERATIONS: usize = 100_000;
const BAR_STEPS: f64 = 1000.0;

fn main() -> ExitCode {
    match run() {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("error: no method brought the residual below {ACCEPTABLE:e}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn run() -> Result<bool> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let path = match &arguments[..] {
        [] => return report(&poisson(&Device::auto()?, 200)?, true),
        [path] if path != "--help" && path != "-h" => path,
        _ => {
            return Err(anyaccel::Error::new(
                ErrorKind::InvalidArgument,
                "usage: solve [FILE.mtx]",
            ));
        }
    };
    let (file, device) = (matrix_market::read(path)?, Device::auto()?);
    match file.is_complex() {
        true => report(&file.to_sparse::<Complex64>(&device)?, file.is_hermitian()),
        false => report(&file.to_sparse::<f64>(&device)?, file.is_hermitian()),
    }
}

/// The five-point Laplacian of a square grid.
fn poisson(device: &Device, side: usize) -> Result<CsrMatrix<f64>> {
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for point in 0..side * side {
        let earlier = [(point % side > 0).then(|| point - 1), point.checked_sub(side)];
        let links = earlier
            .into_iter()
            .flatten()
            .flat_map(|other| [(point, other, -1.0), (other, point, -1.0)]);
        for (row, column, value) in links.chain([(point, point, 4.0)]) {
            rows.push(row);
            columns.push(column);
            values.push(value);
        }
    }
    CsrMatrix::from_triplets(device, [side * side; 2], &rows, &columns, &values)
}

/// Returns whether the system was solved.
fn report<T: Field>(a: &CsrMatrix<T>, is_hermitian: bool) -> Result<bool> {
    let [rows, columns] = a.shape();
    println!("matrix: {rows} × {columns} with {} entries, {} on {}", a.nnz(), T::DTYPE, a.device());
    let b = a.matmul(&*a.device().ones([columns])?)?;
    let b_norm = norm(&b)?;
    if !b_norm.is_finite() {
        return Err(anyaccel::Error::new(
            ErrorKind::InvalidArgument,
            "the matrix has NaN or infinite entries, or its row sums overflow",
        ));
    }
    println!("norm of b: {b_norm:.9e}");
    let x = solve(a, &b, is_hermitian)?;
    let residual = norm(&*a.matmul(&x)?.sub(&b)?)? / b_norm.max(f64::MIN_POSITIVE);
    println!("relative residual: {residual:.9e}");
    Ok(residual <= ACCEPTABLE)
}

fn norm<T: Field>(x: &TensorRef<T>) -> Result<f64> {
    Ok(x.norm()?.item()?.cast())
}

/// Goes from the cheapest method that may suit the matrix to the surest.
fn solve<T: Field>(a: &CsrMatrix<T>, b: &TensorRef<T>, is_hermitian: bool) -> Result<Tensor<T>> {
    let [rows, columns] = a.shape();
    if rows == columns {
        let has_positive_diagonal =
            a.diagonal()?.download()?.iter().all(|x| x.real().cast::<f64>() > 0.0);
        let solution = match is_hermitian && has_positive_diagonal {
            true => iterate("conjugate gradient", MANY_ITERATIONS.min(10 * rows), |solver| {
                solver.cg(a, b)
            })?,
            false => iterate("GMRES", FEW_ITERATIONS, |solver| solver.restart(100).gmres(a, b))?,
        };
        if solution.converged() {
            return Ok(solution.into_x());
        }
        match factorise("sparse LU", || sparse::solve(a, b)) {
            Err(error) if error.kind() == ErrorKind::Singular => println!("the matrix is singular"),
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                println!("the factors are too large")
            }
            outcome => return outcome,
        }
    }
    match rows.saturating_mul(columns) <= MAX_DENSE {
        true => factorise("least squares by SVD", || linalg::lstsq(&*a.to_dense()?, b)),
        false => Ok(iterate("LSQR", MANY_ITERATIONS, |solver| solver.lsqr(a, b))?.into_x()),
    }
}

/// Runs a solver under a bar that fills as the residual's digits fall towards the tolerance.
fn iterate<T: Field>(
    method: &str,
    limit: usize,
    run: impl FnOnce(Solver<'_, T>) -> Result<Solution<T>>,
) -> Result<Solution<T>> {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(BAR_STEPS as u64).with_style(style).with_prefix(method.to_owned());
    let show = |progress: Progress| {
        bar.set_position((BAR_STEPS * progress.residual().ln() / TOLERANCE.ln()) as u64);
        bar.set_message(format!("{:.1e} after {}", progress.residual(), progress.iterations()));
        ControlFlow::Continue(())
    };
    // The caller has other methods to try.
    let solver = Solver::new().allow_unconverged();
    let solution = run(solver.tolerance(TOLERANCE).max_iterations(limit).progress(show))?;
    bar.finish_and_clear();
    println!("method: {method}, {:?} after {} iterations", solution.stop(), solution.iterations());
    Ok(solution)
}

fn factorise<T>(method: &str, run: impl FnOnce() -> Result<Tensor<T>>) -> Result<Tensor<T>> {
    println!("method: {method}");
    let spinner = ProgressBar::new_spinner().with_message("factorising");
    spinner.enable_steady_tick(Duration::from_millis(100));
    let outcome = run();
    spinner.finish_and_clear();
    outcome
}

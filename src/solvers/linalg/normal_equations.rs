//! Least squares by `aᴴ · a · x = aᴴ · b` in double precision, for a matrix that proves to be far from rank-deficient.
//! That takes one product, where an SVD takes a pass for each column.

use super::batch::Batch;
use super::scaling::{Scaling, exponent, is_ordinary, size};
use super::status::Wait;
use super::svd::default_cutoff;
use super::{Cholesky, epsilon, is_single_precision, project};
use crate::kernel::Cast;
use crate::{ErrorKind, Field, Form, Keep, Result, Tensor, TensorCow, TensorRef, kernel};
use ndarray::s;
use std::ops::Range;

/// A smaller matrix has an SVD in one launch.
const MIN_ROWS: usize = 65;
/// The least eigenvalue is this many times the product's rounding errors, so a step of refinement gains as much.
const GAIN: f64 = 1e3;
/// These steps gain all of double precision.
const MAX_STEPS: usize = 6;
/// The matrix is widened, and its sums are taken, in strips of about so many elements.
const STRIP_ELEMENTS: usize = 1 << 23;

type Wide<T> = <T as Field>::InDoublePrecision;
/// Takes a strip of the matrix and its rows, and gives those rows of another.
type Right<'f, W> = &'f dyn for<'a> Fn(&'a TensorRef<W>, Range<usize>) -> Result<TensorCow<'a, W>>;

/// The sum over strips of `aᴴ · right(a, rows)`.
fn project_in_strips<T: Field>(
    a: &TensorRef<T>,
    width: usize,
    right: Right<'_, Wide<T>>,
) -> Result<Tensor<Wide<T>>> {
    let (rows, shape) = (a.shape()[1], [1, a.shape()[2], width]);
    let (height, mut sum) = (STRIP_ELEMENTS.div_ceil(shape[1]), a.device().zeros(shape)?);
    for start in (0..rows).step_by(height) {
        let own = start..rows.min(start + height);
        let strip = a.slice(s![.., own.clone(), ..])?.cast::<Wide<T>>()?;
        let right = right(&strip, own)?;
        sum.add_assign(&a.device().filled(&shape, |share| project(&strip, &right, share))?)?;
    }
    Ok(sum)
}

#[kernel]
fn lower_diagonal<W: Field>(square: &mut W, share: f64, shift: f64) {
    *square = (square.real().cast::<f64>() * (1.0 - share) - shift).cast();
}

/// The factors of `gram`, if it stays positive definite without all that the cutoff or its rounding errors could hide.
fn factorise<T: Field>(
    gram: &TensorRef<Wide<T>>,
    batch: &Batch,
) -> Result<Option<Cholesky<Wide<T>>>> {
    let is_plain = |square: &Wide<T>| is_ordinary::<Wide<T>>(exponent(size(*square).sqrt()));
    if !gram.diagonal(0)?.download()?.iter().all(is_plain) {
        return Ok(None);
    }
    let share = GAIN * (batch.rows as f64 * batch.columns as f64).sqrt() * f64::EPSILON;
    let shift = (2.0 * default_cutoff::<T>(batch)).powi(2) * gram.norm()?.item()?.cast::<f64>();
    let mut lowered = gram.try_clone()?;
    lower_diagonal::launch(&mut lowered.diagonal_mut(0)?, share, shift)?;
    match Cholesky::new(&lowered, Wait::Yes) {
        Err(error) if error.kind() == ErrorKind::NotPositiveDefinite => Ok(None),
        outcome => outcome.and_then(|_| Ok(Some(Cholesky::new(gram, Wait::Yes)?.0))),
    }
}

#[kernel]
fn weighed_size<W: Field>(x: &W, square: &W) -> f64 {
    size(*x) * size(*square).sqrt()
}

/// A column that is zero, or not finite, has nothing to gain.
#[kernel]
fn share_of(step: &f64, x: &f64) -> f64 {
    if *x > 0.0 && x.is_finite() { *step / *x } else { 0.0 }
}

/// The solution, unless the matrix is wide, small, extreme, not finite or nearly rank-deficient.
pub(super) fn solve<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Option<Tensor<T>>> {
    let (batch, device) = (Batch::of(a.shape())?, a.device());
    let has = device.info().capabilities();
    let is_tall = batch.columns > 0 && batch.rows >= batch.columns.max(MIN_ROWS);
    if !is_tall || batch.count != 1 || !has.f64_in_hardware() {
        return Ok(None);
    }
    let a = batch.stack(a)?;
    let gram = project_in_strips(&a, batch.columns, &|strip, _| Ok(strip.view().into()))?;
    let Some(factors) = factorise::<T>(&gram, &batch)? else { return Ok(None) };
    let squares = gram.diagonal(0)?;
    let greatest =
        |x: &TensorRef<Wide<T>>| weighed_size::with(x, squares.insert_axis(2)?).max_axes(Keep([1]));

    // Refinement makes the error that of QR (Björck, 1987). In single precision it is below that from the start.
    let refine = |b: &TensorRef<Wide<T>>, x: &mut TensorRef<Wide<T>>| {
        let mut before = f64::INFINITY;
        for count in 0..MAX_STEPS {
            let step = factors.solve(&*project_in_strips(&a, b.shape()[2], &|strip, rows| {
                let mut residual = b.slice(s![.., rows, ..])?.try_clone()?;
                if count > 0 {
                    residual.subtract_strict_product(strip, x, Form::Plain)?;
                }
                Ok(residual.into())
            })?)?;
            if count == 0 {
                x.assign(&step)?
            } else {
                x.add_assign(&step)?
            }
            if is_single_precision::<T>() {
                break;
            }
            let change = share_of::with(&greatest(&step)?, &greatest(x)?).max()?.item()?;
            if change <= GAIN * epsilon::<T>() || change > before / 2.0 {
                break;
            }
            before = change;
        }
        Ok(())
    };
    // Without a scale of its own, `aᴴ · b` could leave the range where `x` does not.
    let scaling = (!is_single_precision::<T>())
        .then(|| Scaling::of_columns(device.zeros([])?))
        .transpose()?;
    let solution = batch.solved(&*b.cast::<Wide<T>>()?, &|b, x| {
        batch.solve_stacked(b, x, &|b, x| Scaling::solve(scaling.as_ref(), b, x, &refine))
    })?;
    solution.cast().map(Some)
}

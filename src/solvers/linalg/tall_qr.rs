//! QR of a tall matrix in single precision, from the Cholesky factor of `aᴴ · a`. That takes two products, where
//! reflections take a pass for each column. It squares the condition number, for which double precision has room.

use super::scaling::{exponent, is_ordinary};
use super::{epsilon, is_single_precision, matrix_shape};
use crate::kernel::{Cast, Input};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use ndarray::Array2;
use num_complex::Complex64;

/// The small factor is found on the host, which must stay the lesser part of the work.
const MAX_COLUMNS: usize = 128;
const MIN_ROWS: usize = 256;
/// A pass may leave `q` this far from orthonormal if another follows: that one starts from a condition number near 1.
const MAX_FIRST_ERROR: f64 = 1e-2;

/// `(q, r)`, unless the matrix has another shape or type, or its columns are extreme, not finite or nearly dependent.
pub(super) fn factorise<T: Field>(a: &TensorRef<T>) -> Result<Option<(Tensor<T>, Tensor<T>)>> {
    let ([rows, columns], device) = (matrix_shape(a.shape())?, a.device());
    let is_tall =
        (2..=MAX_COLUMNS).contains(&columns) && rows >= MIN_ROWS.max(columns * columns / 2);
    let has = device.info().capabilities();
    if !is_tall || !is_single_precision::<T>() || !has.f64_in_hardware() {
        return Ok(None);
    }
    let (mut q, mut earlier) = (a.cast::<T::InDoublePrecision>()?, None::<Factor>);
    loop {
        let gram = device.filled(&[columns; 2], |gram| {
            gram.gemm(1.cast(), &q, Form::Adjoint, &q, Form::Plain, 0.cast())
        })?;
        let gram = gram.download()?;
        let gram = Array2::from_shape_fn([columns; 2], |(i, j)| gram[[i, j]].cast::<Complex64>());
        let is_plain = |square: &Complex64| {
            square.re.is_normal() && is_ordinary::<T>(exponent(square.re.sqrt()))
        };
        let Some(mut factor) =
            gram.diag().iter().all(is_plain).then(|| Factor::of(&gram)).flatten()
        else {
            return Ok(None);
        };
        // The inner products' rounding errors grow by the square of the condition number.
        let error = factor.condition.powi(2) * (rows as f64).sqrt() * f64::EPSILON;
        let is_done = error <= epsilon::<T>();
        if !is_done && (earlier.is_some() || error > MAX_FIRST_ERROR) {
            return Ok(None);
        }
        let upload = |matrix: &Array2<Complex64>| device.upload(&matrix.mapv(Cast::cast));
        if !is_done {
            (q, earlier) = (q.matmul(&*upload(&factor.inverse)?)?, Some(factor));
            continue;
        }
        // A GPU saves launches and memory by going straight from `a` to the result.
        let q = if device.is_cpu() || earlier.is_some() {
            q.matmul(&*upload(&factor.inverse)?)?.cast()?
        } else {
            drop(q);
            times_upper::with(a, &upload(&factor.inverse)?).over(a.shape()).collect()?
        };
        if let Some(earlier) = earlier {
            factor.upper = factor.upper.dot(&earlier.upper);
        }
        return Ok(Some((q, device.upload(&factor.upper.mapv(Cast::cast))?)));
    }
}

#[kernel]
fn times_upper<T: Field, W: Field>(
    #[index] [row, column]: [usize; 2],
    a: &Input<T, 2>,
    upper: &Input<W, 2>,
) -> T {
    let mut sum = W::ZERO;
    for term in 0..column + 1 {
        sum += a[[row, term]].cast::<W>() * upper[[term, column]];
    }
    sum.cast()
}

struct Factor {
    upper: Array2<Complex64>,
    inverse: Array2<Complex64>,
    /// The Frobenius norm of the inverse, for columns of length 1.
    condition: f64,
}

impl Factor {
    /// `upperᴴ · upper` is `gram`, if that is positive definite.
    fn of(gram: &Array2<Complex64>) -> Option<Self> {
        let (order, mut upper) = (gram.nrows(), Array2::<Complex64>::zeros(gram.dim()));
        let (mut inverse, mut squares) = (upper.clone(), 0.0);
        for j in 0..order {
            for i in 0..=j {
                let known: Complex64 = (0..i).map(|k| upper[[k, i]].conj() * upper[[k, j]]).sum();
                let rest = gram[[i, j]] - known;
                upper[[i, j]] = if i < j { rest / upper[[i, i]].re } else { rest.re.sqrt().into() };
            }
            for i in (0..=j).rev() {
                let known: Complex64 = (i + 1..=j).map(|k| upper[[i, k]] * inverse[[k, j]]).sum();
                inverse[[i, j]] = (f64::from(i == j) - known) / upper[[i, i]].re;
                squares += inverse[[i, j]].norm_sqr() * gram[[i, i]].re;
            }
        }
        // A pivot that is not positive leaves NaN or ∞.
        squares.is_finite().then(|| Self { upper, inverse, condition: squares.sqrt() })
    }
}

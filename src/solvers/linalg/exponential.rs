//! The matrix exponential: Taylor's series of a matrix halved until it is small, squared as often. That takes only products.

use super::batch::Batch;
use super::functions::absolute;
use super::scaling::{exponent, half_range, shifted, times_power_of_two};
use super::status::Wait;
use super::workpiece::Survey;
use crate::kernel::{Cast, Input};
use crate::{Field, Keep, Result, Tensor, TensorRef, kernel};

/// The powers that are kept. The series is a polynomial in the last, as Paterson and Stockmeyer arrange it.
const POWERS: usize = 4;

/// The halvings after which the norm is at most 1. The roots of the powers' norms may be far below the matrix's own, and
/// bound the series' remainder as well (Al-Mohy and Higham, 2009).
#[kernel]
fn halvings(of_cube: &f64, of_fourth: &f64) -> i32 {
    (exponent(of_cube.cbrt().max(of_fourth.sqrt().sqrt())) + 1).max(0)
}

/// `rest` plus the four terms of the series that have these weights.
#[kernel]
fn with_terms<T: Field>(
    #[index] [_, row, column]: [usize; 3],
    rest: &T,
    first: &T,
    second: &T,
    third: &T,
    weights: &Input<T::Part, 1>,
) -> T {
    let sum = *rest + third.scale(weights[3]) + second.scale(weights[2]) + first.scale(weights[1]);
    if row == column { sum + T::ONE.scale(weights[0]) } else { sum }
}

#[kernel]
fn halved<T: Field>(x: &mut T, halvings: &i32, power: i32) {
    *x = shifted(*x, -*halvings * power);
}

#[kernel]
fn square_if_due<T: Field>(x: &mut T, square: &T, squarings: &i32, done: i32) {
    if *squarings > done {
        *x = *square;
    }
}

/// The exponential of each matrix. It waits for the device, to learn how large they are.
///
/// See the [example](crate::linalg#functions-of-a-matrix).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("matrix_exp"))]
pub fn expm<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T>> {
    let batch = Batch::square(a.shape())?;
    if a.is_empty() {
        return a.try_clone();
    }
    // The copy refuses a broadcast matrix of absurd size, before it is read.
    let a = batch.stack(a)?.into_owned()?;
    // The fourth power must not overflow.
    let room = half_range::<T>() / 2 - 2 - batch.rows.ilog2() as i32;
    let forced = Survey::of(&a, &batch, Wait::Yes)?.exponents.sub(room)?.maximum(0)?;
    let first = times_power_of_two::launch(&a, &forced.neg()?)?;
    let second = first.matmul(&first)?;
    let (third, fourth) = (second.matmul(&first)?, second.matmul(&second)?);
    let norm = |x: &TensorRef<T>| absolute::with(x).sum_axes(Keep([1]))?.max_axes(Keep([2]));
    let halvings = halvings::launch(&norm(&third)?, &norm(&fourth)?)?;
    let mut powers = [first, second, third, fourth];
    for (power, x) in (1..).zip(&mut powers) {
        halved::launch(x, &halvings, power)?;
    }

    // The first term that is left out is below ε.
    let degree = if size_of::<T::Part>() == 4 { 12 } else { 20 };
    let weight = |term: usize| (1..=term).map(|factor| factor as f64).product::<f64>().recip();
    let weights = ndarray::Array1::from_shape_fn(degree, |term| weight(term).cast::<T::Part>());
    let (weights, [first, second, third, fourth]) = (a.device().upload(&weights)?, &powers);
    let mut sum = fourth.mul(T::of(weight(degree)))?;
    for start in (0..degree).step_by(POWERS).rev() {
        sum = with_terms::launch(
            &sum,
            first,
            second,
            third,
            &weights.view().narrow(0, start..start + POWERS),
        )?;
        if start > 0 {
            sum = sum.matmul(fourth)?;
        }
    }

    let squarings = forced.add(&halvings)?;
    for done in 0..squarings.max()?.item()? {
        let square = sum.matmul(&sum)?;
        square_if_due::launch(&mut sum, &square, &squarings, done)?;
    }
    batch.unstack(sum)
}

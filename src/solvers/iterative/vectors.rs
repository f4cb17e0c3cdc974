//! The steps on long vectors that the methods share.

use crate::kernel::Cast;
use crate::{Field, Form, Result, TensorRef, blas, kernel};
use ndarray::s;
use num_complex::Complex64;

#[kernel]
pub(super) fn divide<T: Field>(x: &mut T, divisor: f64) {
    let divisor = divisor.cast::<T::Part>();
    *x = T::from_parts(x.real() / divisor, x.imag() / divisor);
}

/// `y = x_weight · x + y_weight · y`, which is returned too.
#[kernel]
pub(super) fn combine<T: Field>(y: &mut T, y_weight: T, x: &T, x_weight: T) -> T {
    *y = *y * y_weight + *x * x_weight;
    *y
}

/// [`combine`], for the length of the result.
pub(super) fn combined_length<T: Field>(
    (y, y_weight): (&mut TensorRef<T>, Complex64),
    (x, x_weight): (&TensorRef<T>, Complex64),
) -> Result<f64> {
    Ok(combine::with(y, T::narrow(y_weight), x, T::narrow(x_weight)).norm()?.item()?.cast())
}

#[kernel]
pub(super) fn add_multiple<T: Field>(y: &mut T, y_weight: T, x: &T, x_weight: T) {
    *y = *y * y_weight + *x * x_weight;
}

pub(super) fn length<T: Field>(x: &TensorRef<T>) -> Result<f64> {
    Ok(x.norm()?.item()?.cast())
}

/// Takes the basis's rows out of `vector`. Returns how much of each it held, and the length that is left.
pub(super) fn orthogonalise<T: Field>(
    basis: &TensorRef<T>,
    vector: &mut TensorRef<T>,
) -> Result<Vec<Complex64>> {
    let count = basis.shape()[0];
    let mut shares = basis.device().zeros::<T>([2, count])?;
    // Gram-Schmidt in whole products is accurate only when it is done twice.
    for pass in 0..2 {
        let mut shares = shares.slice_mut(s![pass, ..])?;
        blas::gemv(T::ONE, basis, Form::Conjugated, vector, T::ZERO, &mut shares)?;
        blas::gemv(-T::ONE, basis, Form::Transposed, &shares, T::ONE, vector)?;
    }
    let (remainder, shares) = (vector.norm()?, shares.download()?);
    let sums = (0..count).map(|row| shares[[0, row]].widen() + shares[[1, row]].widen());
    Ok(sums.chain([remainder.item()?.cast::<f64>().into()]).collect())
}

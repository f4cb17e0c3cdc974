//! The steps on long vectors that the methods share.

use super::Partition;
use crate::kernel::Cast;
use crate::{Field, Form, Result, TensorRef, blas, kernel};
use ndarray::s;
use num_complex::Complex64;

#[kernel]
pub(super) fn divide<T: Field>(x: &mut T, divisor: f64) {
    let divisor = divisor.cast::<T::Part>();
    *x = T::from_parts(x.real() / divisor, x.imag() / divisor);
}

/// `y = x_weight · x + y_weight · y`.
#[kernel]
pub(super) fn add_multiple<T: Field>(y: &mut T, y_weight: T, x: &T, x_weight: T) {
    *y = *y * y_weight + *x * x_weight;
}

/// [`add_multiple`], whose result is returned too, so that one pass also finds its length.
#[kernel]
fn combine<T: Field>(y: &mut T, y_weight: T, x: &T, x_weight: T) -> T {
    *y = *y * y_weight + *x * x_weight;
    *y
}

/// The sums over whole vectors, whether or not those are divided among processes.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums<'a>(pub Option<&'a dyn Partition>);

impl Sums<'_> {
    /// Completes a sum over this process's part.
    pub(super) fn total(self, own: impl Into<Complex64>) -> Result<Complex64> {
        let mut values = [own.into()];
        self.0.map_or(Ok(()), |partition| partition.sum(&mut values)).map(|()| values[0])
    }

    /// [`total`](Self::total) for sums that otherwise stay on the device.
    pub(super) fn complete<T: Field>(self, sums: &mut TensorRef<T>) -> Result<()> {
        let Some(partition) = self.0 else { return Ok(()) };
        let mut values = sums.download()?.mapv(T::widen);
        partition.sum(values.as_slice_mut().expect("a download is packed"))?;
        sums.upload_from(&values.mapv(T::narrow))
    }

    /// Completes the length of this process's part.
    pub(super) fn norm<R: crate::Element>(self, own: &TensorRef<R>) -> Result<f64> {
        let own = own.item()?.cast();
        self.0.map_or(Ok(own), |partition| partition.norm(own))
    }

    pub(super) fn length<T: Field>(self, x: &TensorRef<T>) -> Result<f64> {
        self.norm(&*x.norm()?)
    }

    /// [`add_multiple`], and the length of the result.
    pub(super) fn combined_length<T: Field>(
        self,
        (y, y_weight): (&mut TensorRef<T>, Complex64),
        (x, x_weight): (&TensorRef<T>, Complex64),
    ) -> Result<f64> {
        self.norm(&*combine::with(y, T::narrow(y_weight), x, T::narrow(x_weight)).norm()?)
    }

    /// Takes the basis's rows out of `vector`. Returns how much of each it held, and the length that is left.
    pub(super) fn orthogonalise<T: Field>(
        self,
        basis: &TensorRef<T>,
        vector: &mut TensorRef<T>,
    ) -> Result<Vec<Complex64>> {
        let count = basis.shape()[0];
        let mut shares = basis.device().zeros::<T>([2, count])?;
        // Gram-Schmidt in whole products is accurate only when it is done twice.
        for pass in 0..2 {
            let mut shares = shares.slice_mut(s![pass, ..])?;
            blas::gemv(T::ONE, basis, Form::Conjugated, vector, T::ZERO, &mut shares)?;
            self.complete(&mut shares)?;
            blas::gemv(-T::ONE, basis, Form::Transposed, &shares, T::ONE, vector)?;
        }
        let (remainder, shares) = (vector.norm()?, shares.download()?);
        let sums = (0..count).map(|row| shares[[0, row]].widen() + shares[[1, row]].widen());
        Ok(sums.chain([self.norm(&remainder)?.into()]).collect())
    }
}

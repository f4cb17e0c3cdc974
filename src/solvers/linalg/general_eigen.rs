//! Eigenvalues and eigenvectors of any square matrix. The CPU finds them, whichever device holds it.

use super::batch::Batch;
use super::schur::eigenpairs;
use super::status::{NOT_CONVERGED, NOT_FINITE, OK, Wait};
use crate::kernel::Cast;
use crate::{Field, Result, Tensor, TensorRef};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_cpu::Workers;
use ndarray::{ArrayD, aview1};
use num_complex::Complex64;

/// Square matrices, each with `a · vectors = vectors · diag(values)`. Both are complex, for real matrices too.
pub struct Eig<T: Field> {
    pub(crate) values: Tensor<T::Complex>,
    pub(crate) vectors: Tensor<T::Complex>,
}

impl<T: Field> Eig<T> {
    /// The eigenvalues, by ascending real and then imaginary part.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    #[doc(alias("eigenvalues"))]
    pub fn values(&self) -> &TensorRef<T::Complex> {
        &self.values
    }

    /// Eigenvectors of length 1, one in each column. Those of a defective matrix are dependent.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    #[doc(alias("eigenvectors"))]
    pub fn vectors(&self) -> &TensorRef<T::Complex> {
        &self.vectors
    }

    /// `(values, vectors)`.
    ///
    /// See the [example](crate::linalg#eigenvalues).
    pub fn into_parts(self) -> (Tensor<T::Complex>, Tensor<T::Complex>) {
        (self.values, self.vectors)
    }
}

/// The eigenvalues and right eigenvectors of any square matrix. The CPU finds them, in double precision.
///
/// See the [example](crate::linalg#eigenvalues).
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square,
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite, and
/// [`NotConverged`](crate::ErrorKind::NotConverged) if no method's result passes its check.
#[doc(alias("geev"))]
pub fn eig<T: Field>(a: &TensorRef<T>) -> Result<Eig<T>> {
    Ok(decompose(a, true, Wait::Yes)?.0)
}

/// The eigenvalues of [`eig`] alone, which takes less time.
///
/// See the [example](crate::linalg#eigenvalues).
pub fn eigvals<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Complex>> {
    Ok(decompose(a, false, Wait::Yes)?.0.values)
}

/// It always waits for the matrices, but only fails on a bad one if it may `wait`. Otherwise that one's results are NaN.
pub(super) fn decompose<T: Field>(
    a: &TensorRef<T>,
    has_vectors: bool,
    wait: Wait,
) -> Result<(Eig<T>, ArrayD<i32>)> {
    let fails = wait == Wait::Yes;
    let (batch, device) = (Batch::square(a.shape())?, a.device());
    let (order, side) = (batch.rows, if has_vectors { batch.rows } else { 0 });
    let elements = a.download()?.into_raw_vec_and_offset().0;
    let (matrices, mut statuses) =
        (elements.chunks((order * order).max(1)), zeroed_vec(batch.count)?);
    let check = |statuses: &[i32]| match statuses.iter().position(|&status| fails && status != OK) {
        Some(position) => Err(batch.failure(position, statuses[position], T::DTYPE)),
        None => Ok(()),
    };
    for (a, status) in matrices.clone().zip(&mut statuses) {
        *status = if a.iter().all(|x| x.is_finite()) { OK } else { NOT_FINITE };
    }
    check(&statuses)?;
    let mut values = zeroed_vec::<T::Complex>(batch.count * order)?;
    let mut vectors = zeroed_vec::<T::Complex>(batch.count * side * side)?;
    if !elements.is_empty() {
        let workers = device.host().workers();
        let width = workers.width(elements.len() as f64 * order as f64 * 100.0, Workers::GRAIN);
        let own_vectors =
            vectors.chunks_mut(order * order).chain(std::iter::repeat_with(Default::default));
        let each = matrices.zip(&mut statuses).zip(values.chunks_mut(order).zip(own_vectors));
        let threads = (batch.count == 1).then_some(workers);
        workers.try_share(width.min(batch.count), each, |((a, status), (values, vectors))| {
            let results = values.iter_mut().chain(vectors);
            if *status == OK {
                let element = |row: usize, column: usize| a[row * order + column].widen();
                if let Some(found) = eigenpairs::<T>(&element, order, has_vectors, threads)? {
                    let found = found.values.into_iter().chain(found.vectors);
                    results.zip(found).for_each(|(result, found)| *result = found.cast());
                    return Ok(());
                }
                *status = NOT_CONVERGED;
            }
            results.for_each(|result| *result = Complex64::new(f64::NAN, f64::NAN).cast());
            Ok(())
        })?;
        check(&statuses)?;
    }
    let found = Eig {
        values: device.upload(&aview1(&values))?.into_shape(&*batch.shape(&[order]))?,
        vectors: device.upload(&aview1(&vectors))?.into_shape(&*batch.shape(&[side, side]))?,
    };
    Ok((
        found,
        ArrayD::from_shape_vec(&*batch.shape(&[]), statuses).expect("there is one for each matrix"),
    ))
}

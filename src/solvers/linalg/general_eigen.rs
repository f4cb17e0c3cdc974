//! Eigenvalues and eigenvectors of any square matrix. The CPU finds them, whichever device holds it.

use super::batch::Batch;
use super::schur::eigenpairs;
use super::status::{NOT_CONVERGED, NOT_FINITE};
use crate::kernel::Cast;
use crate::{Field, Result, Tensor, TensorRef};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_cpu::Workers;
use ndarray::aview1;
use std::sync::Mutex;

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
    decompose(a, true)
}

/// The eigenvalues of [`eig`] alone, which takes less time.
///
/// See the [example](crate::linalg#eigenvalues).
pub fn eigvals<T: Field>(a: &TensorRef<T>) -> Result<Tensor<T::Complex>> {
    Ok(decompose(a, false)?.values)
}

fn decompose<T: Field>(a: &TensorRef<T>, has_vectors: bool) -> Result<Eig<T>> {
    let (batch, device) = (Batch::square(a.shape())?, a.device());
    let (order, side) = (batch.rows, if has_vectors { batch.rows } else { 0 });
    let elements = a.download()?.into_raw_vec_and_offset().0;
    if let Some(position) = elements.iter().position(|x| !x.is_finite()) {
        return Err(batch.failure(position / order / order, NOT_FINITE, T::DTYPE));
    }
    let mut values = zeroed_vec::<T::Complex>(batch.count * order)?;
    let mut vectors = zeroed_vec::<T::Complex>(batch.count * side * side)?;
    if !elements.is_empty() {
        let (workers, failed) = (device.host().workers(), Mutex::new(usize::MAX));
        let width = workers.width(elements.len() as f64 * order as f64 * 100.0, Workers::GRAIN);
        let own_vectors =
            vectors.chunks_mut(order * order).map(Some).chain(std::iter::repeat_with(|| None));
        let each = elements.chunks(order * order).zip(values.chunks_mut(order)).zip(own_vectors);
        workers.try_share(
            width.min(batch.count),
            each.enumerate(),
            |(position, ((a, values), vectors))| {
                let threads = (batch.count == 1).then_some(workers);
                match eigenpairs::<T>(
                    &|row, column| a[row * order + column].widen(),
                    order,
                    has_vectors,
                    threads,
                )? {
                    Some(found) => {
                        let results = values
                            .iter_mut()
                            .zip(found.values)
                            .chain(vectors.into_iter().flatten().zip(found.vectors));
                        results.for_each(|(result, found)| *result = found.cast());
                    }
                    None => {
                        let mut first = anyaccel_core::lock(&failed);
                        *first = position.min(*first);
                    }
                }
                Ok(())
            },
        )?;
        let failed = *anyaccel_core::lock(&failed);
        if failed < batch.count {
            return Err(batch.failure(failed, NOT_CONVERGED, T::DTYPE));
        }
    }
    Ok(Eig {
        values: device.upload(&aview1(&values))?.into_shape(&*batch.shape(&[order]))?,
        vectors: device.upload(&aview1(&vectors))?.into_shape(&*batch.shape(&[side, side]))?,
    })
}

//! Eigenvalues and singular values that have been checked. faer and cuSOLVER both have inputs on which
//! they fail, at times without saying so.

use super::batch::dimensions;
use super::probes::errors_in_bounds;
use super::status::{NOT_CONVERGED, OK, Wait};
use super::workpiece::Workpiece;
use super::{epsilon, fill_identity, gram_svd};
use crate::kernel::Cast;
use crate::{ErrorKind, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::error;
use anyaccel_core::ops::Decomposition;

/// The probes only estimate the error. A result is taken at once below this share of the documented bound,
/// and the best of all methods below the second.
const CLEARLY_RIGHT: f64 = 0.5;
const PLAUSIBLY_RIGHT: f64 = 2.0;

/// Stacks, whose matrices are given by their columns.
pub(super) struct Spectrum<T: Field> {
    pub values: Tensor<T::Part>,
    /// None, or the eigenvectors, or `U` and `Vᴴ`.
    pub vectors: Vec<Tensor<T>>,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub kind: Decomposition,
    /// The columns of `U`, for an SVD with vectors.
    pub basis: Option<usize>,
}

#[kernel]
fn note_failure(status: &mut i32, error: &f64) {
    if *status == OK && *error > PLAUSIBLY_RIGHT {
        *status = NOT_CONVERGED;
    }
}

impl<T: Field> Spectrum<T> {
    /// `columns` has the transposes of whole matrices whose greatest elements are about 1: the libraries have
    /// thresholds that do not scale with them. A matrix that no method masters is noted in `status`.
    pub(super) fn new(
        columns: &TensorRef<T>,
        request: Request,
        status: &mut TensorRef<i32>,
        wait: Wait,
    ) -> Result<Self> {
        let (mut found, outcome) =
            match request.kind == Decomposition::Svd && gram_svd::suits(columns) {
                true => gram_svd::decompose(columns, request.basis)?,
                false => Self::unchecked(columns.try_clone()?, request, false)?,
            };
        if columns.is_empty() {
            return Ok(found);
        }
        let mut errors = errors_in_bounds(columns, &found, &outcome, request.kind)?;
        if wait == Wait::Yes {
            for (position, error) in errors.download()?.into_iter().enumerate() {
                if error > CLEARLY_RIGHT {
                    let least = found.recompute(columns, position, request, error)?;
                    errors.view_mut().into_narrowed(0, position..position + 1).fill(least)?;
                }
            }
        }
        note_failure::launch(status, &errors).map(|()| found)
    }

    /// Tries other methods on one matrix, and keeps the best result. Returns its error.
    fn recompute(
        &mut self,
        columns: &TensorRef<T>,
        position: usize,
        request: Request,
        mut least: f64,
    ) -> Result<f64> {
        let own = position..position + 1;
        let columns = columns.view().narrow(0, own.clone());
        for prefers_safety in [false, true] {
            let cause = error!(NotConverged, "{:?} failed its check", request.kind);
            columns.device().note_recomputation(&cause);
            let (found, outcome) =
                match Self::in_double_precision(&columns, request, prefers_safety) {
                    // The device has no other method, and may not fall back.
                    Err(error)
                        if error.kind() == ErrorKind::Unsupported && least <= PLAUSIBLY_RIGHT =>
                    {
                        break;
                    }
                    attempt => attempt?,
                };
            let error = errors_in_bounds(&columns, &found, &outcome, request.kind)?.item()?;
            if error < least {
                least = error;
                self.values.view_mut().into_narrowed(0, own.clone()).assign(&found.values)?;
                for (stack, vectors) in self.vectors.iter_mut().zip(&found.vectors) {
                    stack.view_mut().into_narrowed(0, own.clone()).assign(vectors)?;
                }
            }
            if least <= CLEARLY_RIGHT {
                break;
            }
        }
        Ok(least)
    }

    /// Noise the size of a rounding error is added too. Known faults need exact zeros, or remainders that
    /// shrink until they underflow.
    fn in_double_precision(
        columns: &TensorRef<T>,
        request: Request,
        prefers_safety: bool,
    ) -> Result<(Self, Tensor<i32>)> {
        let typical = columns.norm()?.item()?.cast::<f64>() / (columns.len() as f64).sqrt();
        let mut wide =
            columns.device().normal::<f64>(columns.shape(), 1)?.cast::<T::InDoublePrecision>()?;
        wide.mul_assign(
            (typical * epsilon::<T::InDoublePrecision>()).cast::<T::InDoublePrecision>(),
        )?;
        wide.add_assign(&columns.cast::<T::InDoublePrecision>()?)?;
        let (found, outcome) = Spectrum::unchecked(wide, request, prefers_safety)?;
        let vectors = found.vectors.iter().map(|vectors| vectors.cast()).collect::<Result<_>>()?;
        Ok((Self { values: found.values.cast()?, vectors }, outcome))
    }

    /// With the status that the method gave each matrix.
    pub(super) fn unchecked(
        columns: Tensor<T>,
        Request { kind, basis }: Request,
        prefers_safety: bool,
    ) -> Result<(Self, Tensor<i32>)> {
        let ([count, short, long], device) = (dimensions(&columns), columns.device().clone());
        let (values, mut vectors) = (device.zeros::<T::Part>([count, short])?, Vec::new());
        if let Some(basis) = basis {
            vectors = vec![
                device.uninitialised::<T>(&[count, basis, long])?,
                device.uninitialised(&[count, short, short])?,
            ];
            if columns.is_empty() {
                fill_identity(&mut vectors[0])?;
            }
        }
        let results: Vec<_> =
            [values.untyped()].into_iter().chain(vectors.iter().map(|x| x.untyped())).collect();
        let (mut work, mut outcome) = (Workpiece { columns }, device.zeros([count])?);
        work.decompose(kind, &results, prefers_safety, &mut outcome)?;
        vectors.extend((kind == Decomposition::Eigenvectors).then_some(work.columns));
        let mut found = Self { values, vectors };
        // cuSOLVER can leave close eigenvalues out of order.
        if kind != Decomposition::Svd && !device.is_cpu() {
            let order = found.values.argsort(1)?;
            found.values = found.values.take_along(&order, 1)?;
            for vectors in &mut found.vectors {
                *vectors = vectors.take_along(&*order.insert_axis(2)?, 1)?;
            }
        }
        Ok((found, outcome))
    }
}

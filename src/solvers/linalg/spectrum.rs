//! Eigenvalues and singular values that have been checked. faer and cuSOLVER both have inputs on which
//! they fail, at times without saying so.

use super::probes::error_in_bounds;
use super::workpiece::{Workpiece, uninitialised};
use super::{epsilon, matrix_shape};
use crate::kernel::Cast;
use crate::{ErrorKind, Field, Result, Tensor, TensorRef};
use anyaccel_core::ops::Decomposition;
use anyaccel_core::{bail, error};

/// The probes only estimate the error. A result is taken at once below this share of the documented bound,
/// and the best of all methods below the second.
const CLEARLY_RIGHT: f64 = 0.5;
const PLAUSIBLY_RIGHT: f64 = 2.0;

/// Matrices are given by their columns.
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

impl<T: Field> Spectrum<T> {
    /// `columns` is the transpose of a whole matrix whose greatest element is about 1: the libraries have
    /// thresholds that do not scale with it.
    pub(super) fn new(columns: &TensorRef<T>, request: Request) -> Result<Self> {
        let (device, mut best) = (columns.device(), (PLAUSIBLY_RIGHT, None));
        for attempt in 0..3 {
            let found = match attempt {
                0 => Self::unchecked(columns.try_clone()?, request, false)?,
                _ => {
                    device.note_recomputation(&error!(
                        NotConverged,
                        "{:?} failed its check", request.kind
                    ));
                    match Self::in_double_precision(columns, request, attempt == 2) {
                        // The device has no other method, and may not fall back.
                        Err(error)
                            if error.kind() == ErrorKind::Unsupported && best.1.is_some() =>
                        {
                            break;
                        }
                        outcome => outcome?,
                    }
                }
            };
            let Some(mut found) = found else { continue };
            let mut values = Vec::from_iter(found.values.download()?.into_iter().map(Cast::cast));
            if request.kind != Decomposition::Svd {
                found.sort(&mut values)?;
            }
            let error = error_in_bounds(columns, &values, &found, request.kind)?;
            if error <= CLEARLY_RIGHT {
                return Ok(found);
            } else if error <= best.0 {
                best = (error, Some(found));
            }
        }
        let Some(found) = best.1 else {
            bail!(
                NotConverged,
                "on {device}, no method's {:?} of this matrix passed its check",
                request.kind
            )
        };
        Ok(found)
    }

    /// cuSOLVER can leave close eigenvalues out of order. `values` is their copy on the host.
    fn sort(&mut self, values: &mut [f64]) -> Result<()> {
        if values.is_sorted() {
            return Ok(());
        }
        let mut order = Vec::from_iter(0..values.len() as i64);
        order.sort_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
        values.sort_by(f64::total_cmp);
        let order = self.values.device().upload(&ndarray::aview1(&order))?;
        self.values = self.values.take(&order, 0)?;
        for vectors in &mut self.vectors {
            *vectors = vectors.take(&order, 0)?;
        }
        Ok(())
    }

    /// Noise the size of a rounding error is added too. Known faults need exact zeros, or remainders that
    /// shrink until they underflow.
    fn in_double_precision(
        columns: &TensorRef<T>,
        request: Request,
        prefers_safety: bool,
    ) -> Result<Option<Self>> {
        let typical = columns.norm()?.item()?.cast::<f64>() / (columns.len() as f64).sqrt();
        let mut wide =
            columns.device().normal::<f64>(columns.shape(), 1)?.cast::<T::InDoublePrecision>()?;
        wide.mul_assign(
            (typical * epsilon::<T::InDoublePrecision>()).cast::<T::InDoublePrecision>(),
        )?;
        wide.add_assign(&columns.cast::<T::InDoublePrecision>()?)?;
        let Some(found) = Spectrum::unchecked(wide, request, prefers_safety)? else {
            return Ok(None);
        };
        let vectors = found.vectors.iter().map(|vectors| vectors.cast()).collect::<Result<_>>()?;
        Ok(Some(Self { values: found.values.cast()?, vectors }))
    }

    /// `None` if the method did not converge.
    fn unchecked(
        columns: Tensor<T>,
        Request { kind, basis }: Request,
        prefers_safety: bool,
    ) -> Result<Option<Self>> {
        let ([short, long], device) = (matrix_shape(columns.shape())?, columns.device());
        let (values, mut vectors) = (uninitialised::<T::Part>(device, &[short])?, Vec::new());
        if let Some(basis) = basis {
            vectors = vec![
                uninitialised::<T>(device, &[basis, long])?,
                uninitialised(device, &[short, short])?,
            ];
            if columns.is_empty() {
                vectors[0].fill_eye()?;
            }
        }
        let results: Vec<_> =
            [values.untyped()].into_iter().chain(vectors.iter().map(|x| x.untyped())).collect();
        let mut work = Workpiece { columns };
        let status = work.decompose_with(kind, &results, prefers_safety)?;
        vectors.extend((kind == Decomposition::Eigenvectors).then_some(work.columns));
        Ok((status == 0).then_some(Self { values, vectors }))
    }
}

//! What became of each matrix of a batch. It is a number on the device, so finding it needs no wait.

use super::batch::Batch;
use crate::kernel::{Analytic, RealFloat};
use crate::{DType, Error, Result, TensorRef, kernel};
use anyaccel_core::error;

/// The result is good.
pub const OK: i32 = 0;
/// The matrix has an element that is NaN or infinite.
pub const NOT_FINITE: i32 = -1;
/// The matrix's columns are dependent, to the precision of its type.
pub const SINGULAR: i32 = -2;
/// The method did not converge, or its result failed the check.
pub const NOT_CONVERGED: i32 = -3;
/// The device's library refused the work.
pub const DEVICE_FAILURE: i32 = -4;

/// Up to so many statuses, a download costs less than a reduction.
const MAX_DOWNLOADED: usize = 4096;

/// Whether a factorisation waits for the device, to fail on a bad matrix and to give a hard one a second try.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Yes,
    No,
}

#[kernel]
fn as_unsigned(status: &i32) -> u32 {
    *status as u32
}

/// The first position in a stack whose status is not [`OK`], and that status. It waits.
pub(super) fn first_failure(status: &TensorRef<i32>) -> Result<Option<(usize, i32)>> {
    if status.len() > MAX_DOWNLOADED && as_unsigned::with(status).max()?.item()? == 0 {
        return Ok(None);
    }
    // An array of any rank is slow to iterate.
    let all = status.download()?.into_raw_vec_and_offset().0;
    Ok(all.into_iter().enumerate().find(|&(_, status)| status != OK))
}

impl Batch {
    /// Fails for the first bad matrix, if it may wait.
    pub(super) fn check(&self, status: &TensorRef<i32>, dtype: DType, wait: Wait) -> Result<()> {
        let failure = if wait == Wait::Yes { first_failure(status)? } else { None };
        failure.map_or(Ok(()), |(position, status)| Err(self.failure(position, status, dtype)))
    }

    pub(super) fn failure(&self, position: usize, status: i32, dtype: DType) -> Error {
        let name = self.name(position);
        match status {
            NOT_FINITE => error!(InvalidArgument, "{name} has an element that is NaN or infinite"),
            SINGULAR => error!(
                Singular,
                "the columns of {name}, of shape {:?}, are dependent to the precision of {dtype}: lstsq takes such a matrix",
                [self.rows, self.columns]
            ),
            NOT_CONVERGED => error!(NotConverged, "no method's result for {name} passed its check"),
            order @ 1.. => error!(
                NotPositiveDefinite,
                "the leading {order} × {order} block of {name} is not positive definite, to the precision of {dtype}"
            ),
            _ => error!(DeviceFailure, "the device's library refused to factorise {name}"),
        }
    }
}

#[kernel]
fn nan_unless_ok<T: Analytic>(x: &mut T, status: &i32, spared: i32) {
    if *status != OK && *status != spared {
        *x = T::from_parts(T::Part::NAN, T::Part::NAN);
    }
}

/// Fills the results of a stack's bad matrices with NaN, so that none is taken for an answer.
pub(super) fn spoil<T: Analytic>(x: &mut TensorRef<T>, status: &TensorRef<i32>) -> Result<()> {
    nan_unless_ok::launch(&mut x.view_mut().into_t(), status, OK)
}

/// [`spoil`] for factors that a singular matrix has too.
pub(super) fn spoil_factor<T: Analytic>(
    x: &mut TensorRef<T>,
    status: &TensorRef<i32>,
) -> Result<()> {
    nan_unless_ok::launch(&mut x.view_mut().into_t(), status, SINGULAR)
}

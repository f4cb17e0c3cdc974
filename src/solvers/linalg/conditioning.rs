//! Tells a singular matrix. Whether a pivot comes out as exactly zero depends on a device's
//! rounding, so the test is the size of the inverse.

use super::epsilon;
use super::status::{OK, SINGULAR};
use crate::kernel::Cast;
use crate::{Field, Form, Keep, Result, Tensor, TensorRef, kernel};

/// A singular matrix gets two chances to pass by luck, so the second is the harder.
pub(super) const MARGIN: f64 = 4.0;
/// The steps that bound the condition number which no scaling changes.
pub(super) const POWER_STEPS: usize = 6;

/// The relative error that rounding builds up over so many terms.
pub(super) fn noise<T: Field>(terms: usize) -> f64 {
    epsilon::<T>() * (2.0 + (terms as f64).sqrt() / 4.0)
}

#[kernel]
fn weighed<T: Field>(x: &T, weight: &f64, length: &T::Part) -> T {
    x.scale((*weight / length.cast::<f64>()).cast::<T::Part>())
}

#[kernel]
fn verdict<T: Field>(status: &i32, inverse_norm: &T::Part, noise: f64) -> i32 {
    // It is zero if a length on the way has overflowed.
    let error = inverse_norm.cast::<f64>() * noise;
    if *status != OK || (error > 0.0 && error < 1.0) { *status } else { SINGULAR }
}

/// A stack's matrices as `diag(rows) · Â · diag(columns)`, where `Â` has columns of length 1. Both have the shape
/// `[count, 1, order]`.
pub(super) struct Weights {
    pub rows: Tensor<f64>,
    pub columns: Tensor<f64>,
}

impl Weights {
    /// The statuses, once those whose inverses drown the errors of so many `terms` are singular. `solve` applies the
    /// inverses in a form. Two steps of the power method find a norm at once where it stands out.
    pub(super) fn judge<T: Field>(
        &self,
        status: &TensorRef<i32>,
        terms: usize,
        solve: &dyn Fn(Form, &mut TensorRef<T>) -> Result<()>,
    ) -> Result<Tensor<i32>> {
        let Self { rows, columns } = self;
        if columns.is_empty() {
            return status.try_clone();
        }
        let mut x = columns.device().normal::<f64>([1, 1, columns.shape()[2]], 0)?.cast::<T>()?;
        for (before, form, after) in [(rows, Form::Plain, columns), (columns, Form::Adjoint, rows)]
        {
            x = weighed::launch(&x, before, &x.norm_axes(Keep([2]))?)?;
            solve(form, &mut x.view_mut().into_mt())?;
            x = weighed::launch(&x, after, 1.cast::<T::Part>())?;
        }
        verdict::launch::<T>(status, &x.norm_axes([1, 2])?, noise::<T>(terms))
    }
}

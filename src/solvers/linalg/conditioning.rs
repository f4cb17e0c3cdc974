//! Tells a singular matrix. Whether a pivot comes out as exactly zero depends on a device's
//! rounding, so the test is the size of the inverse.

use super::epsilon;
use crate::kernel::Cast;
use crate::{Device, Error, Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::error;
use std::sync::OnceLock;

/// A singular matrix gets two chances to pass by luck, so the second is the harder.
const MARGIN: f64 = 4.0;

#[kernel]
fn weigh<T: Field>(x: &mut T, weight: &f64, factor: f64) {
    *x = x.scale((*weight * factor).cast::<T::Part>());
}

/// The verdict on a factorisation of `diag(rows) · Â · diag(columns)`, where `Â` has columns of
/// length 1. It is reached when it is first needed.
pub(super) struct Conditioning {
    pub rows: Tensor<f64>,
    pub columns: Tensor<f64>,
    is_singular: OnceLock<bool>,
}

impl Conditioning {
    pub(super) fn new(rows: Tensor<f64>, columns: Tensor<f64>) -> Self {
        Self { rows, columns, is_singular: OnceLock::new() }
    }

    /// `solve` applies the inverse in a form, to a vector. Rounding errors have built up over `terms`.
    /// Where the inverse is large, `unscalable` is asked for the condition number that no scaling changes.
    pub(super) fn is_singular<T: Field>(
        &self,
        terms: usize,
        solve: &dyn Fn(Form, &mut TensorRef<T>) -> Result<()>,
        unscalable: Option<&dyn Fn() -> Result<f64>>,
    ) -> Result<bool> {
        if let Some(&known) = self.is_singular.get() {
            return Ok(known);
        }
        let noise = epsilon::<T>() * (2.0 + (terms as f64).sqrt() / 4.0);
        let mut is_regular = self.columns.is_empty() || self.inverse_norm(solve)? * noise < 1.0;
        if let (false, Some(condition)) = (is_regular, unscalable) {
            is_regular = condition()? * noise * MARGIN < 1.0;
        }
        Ok(*self.is_singular.get_or_init(|| !is_regular))
    }

    /// Two steps of the power method, which find the norm at once where it stands out.
    fn inverse_norm<T: Field>(
        &self,
        solve: &dyn Fn(Form, &mut TensorRef<T>) -> Result<()>,
    ) -> Result<f64> {
        let device: &Device = self.columns.device();
        let mut x = device.normal::<f64>([self.columns.len()], 0)?.cast::<T>()?;
        let mut length = x.norm()?.item()?.cast::<f64>();
        for (before, form, after) in
            [(&self.rows, Form::Plain, &self.columns), (&self.columns, Form::Adjoint, &self.rows)]
        {
            weigh::launch(&mut x, before, length.recip())?;
            solve(form, &mut x)?;
            weigh::launch(&mut x, after, 1.0)?;
            length = x.norm()?.item()?.cast();
        }
        Ok(length)
    }
}

pub(super) fn singular<T: Field>(shape: [usize; 2]) -> Error {
    error!(
        Singular,
        "the columns of the {shape:?} matrix are dependent, to the precision of {}: lstsq takes such a matrix",
        T::DTYPE
    )
}

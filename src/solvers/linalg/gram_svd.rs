//! An SVD in single precision from the eigenvectors of `aᴴ · a` in double. A GPU finds those many times faster than it
//! iterates on a bidiagonal matrix.
//!
//! The eigenvectors are `v`, and the QR of `a · v` gives `u`. Squaring costs half of the digits, so what `r` has beside the
//! singular values is below √ε of double precision, and rounds away in single at any condition number.

use super::batch::dimensions;
use super::scaling::relative_exponent;
use super::spectrum::{Request, Spectrum};
use super::workpiece::Workpiece;
use super::{is_single_precision, qr};
use crate::kernel::{Cast, RealFloat};
use crate::{Field, Form, Keep, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;

/// Below this the library's own methods take few launches.
const MIN_COLUMNS: usize = 128;

/// A device that has leaves is fast in double precision too.
pub(super) fn suits<T: Field>(columns: &TensorRef<T>) -> bool {
    is_single_precision::<T>()
        && dimensions(columns)[1] >= MIN_COLUMNS
        && columns.device().info().leaf_order().is_some()
}

/// The sign makes the singular values descend. Noise like a rounding error keeps equal columns, on which cuSOLVER fails,
/// from cancelling exactly.
#[kernel]
fn negated_roughly<W: Field>(x: &W, noise: &f64) -> W {
    x.scale((-1.0 - 2.0 * f64::EPSILON * *noise).cast())
}

#[kernel]
fn root_of_negative<W: RealFloat, R: RealFloat>(value: &W) -> R {
    let square = -value.cast::<f64>();
    // A zero may come out on either side, and NaN must stay.
    (if square <= 0.0 { 0.0 } else { square.sqrt() }).cast()
}

/// What [`Spectrum::unchecked`] gives for the transposes of tall matrices, with so many columns of `u`.
pub(super) fn decompose<T: Field>(
    columns: &TensorRef<T>,
    basis: Option<usize>,
) -> Result<(Spectrum<T>, Tensor<i32>)> {
    let wide = columns.cast::<T::InDoublePrecision>()?;
    let gram = wide.strict_product(&wide, Form::Adjoint)?;
    let noise = wide.device().normal::<f64>(&gram.shape()[1..], 0)?;
    let gram = negated_roughly::launch(&gram, &noise)?;
    let kind = basis.map_or(Decomposition::Eigenvalues, |_| Decomposition::Eigenvectors);
    let (eigen, mut outcome) = Spectrum::unchecked(gram, Request { kind, basis: None }, false)?;
    let mut found =
        Spectrum { values: root_of_negative::launch(&eigen.values)?, vectors: Vec::new() };
    if let (Some(basis), [v]) = (basis, &eigen.vectors[..]) {
        let mut work = Workpiece { columns: v.strict_product(&wide, Form::Plain)?.cast::<T>()? };
        drop(wide);
        // The columns of a deficient rank are tiny, and their squares would underflow.
        work.normalise(&relative_exponent::with(&work.columns, 0).max_axes(Keep([2]))?, &outcome)?;
        let (u, _) = qr::reflect(work, basis, &mut outcome)?;
        found.vectors = vec![u.mt().try_clone()?, v.mt().conj()?.cast()?];
    }
    Ok((found, outcome))
}

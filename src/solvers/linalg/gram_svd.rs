//! An SVD in single precision from the eigenvectors of `aᴴ · a` in double. A GPU finds those many times faster than it
//! iterates on a bidiagonal matrix.
//!
//! The eigenvectors are `v`, and the QR of `a · v` gives `u`. Squaring costs half of the digits, so what `r` has beside the
//! singular values is below √ε of double precision, and rounds away in single at any condition number.

use super::batch::dimensions;
use super::spectrum::{Request, Spectrum};
use super::workpiece::Workpiece;
use super::{is_single_precision, qr};
use crate::kernel::{Cast, RealFloat};
use crate::{Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;

/// Below this the library's own methods take few launches.
const MIN_COLUMNS: usize = 128;

/// A device that has leaves is fast in double precision too.
pub(super) fn suits<T: Field>(columns: &TensorRef<T>) -> bool {
    is_single_precision::<T>()
        && dimensions(columns)[1] >= MIN_COLUMNS
        && columns.device().info().leaf_order().is_some()
}

/// The QR of columns whose elements are all equal makes the same rounding errors throughout, and those add up.
#[kernel]
fn rounded_roughly<W: Field, T: Field>(x: &W, noise: &f32) -> T {
    x.scale((1.0 + (f32::EPSILON * *noise) as f64).cast()).cast()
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
    // The sign makes the singular values descend.
    let gram = wide.strict_product(&wide, Form::Adjoint)?.neg()?;
    let kind = basis.map_or(Decomposition::Eigenvalues, |_| Decomposition::Eigenvectors);
    let (eigen, mut outcome) = Spectrum::unchecked(gram, Request { kind, basis: None }, false)?;
    let mut found =
        Spectrum { values: root_of_negative::launch(&eigen.values)?, vectors: Vec::new() };
    if let (Some(basis), [v]) = (basis, &eigen.vectors[..]) {
        let stretched = v.strict_product(&wide, Form::Plain)?;
        drop(wide);
        let noise = columns.device().normal::<f32>(&stretched.shape()[1..], 0)?;
        let work = Workpiece { columns: rounded_roughly::launch::<_, T>(&stretched, &noise)? };
        let (u, _) = qr::reflect(work, basis, &mut outcome)?;
        found.vectors = vec![u.mt().try_clone()?, v.mt().conj()?.cast()?];
    }
    Ok((found, outcome))
}

//! The element types of linear algebra.

use crate::kernel::Analytic;
use crate::{Float, Real};
use num_complex::{Complex32, Complex64};

/// An element of [BLAS](crate::blas) routines and solvers: `f32`, `f64`, `Complex32` or `Complex64`.
/// `T::Part` is the real type of the same precision.
#[diagnostic::on_unimplemented(
    message = "this is for f32, f64, Complex32 and Complex64, not `{Self}`"
)]
pub trait Field: Float + Analytic<Part: Real> {
    /// The complex type of the same precision.
    type Complex: Field<Part = Self::Part>;
    /// The type of the same kind in double precision.
    #[doc(hidden)]
    type InDoublePrecision: Field;
    /// The type of the same kind in single precision.
    #[doc(hidden)]
    type InSinglePrecision: Field;
}

impl Field for f32 {
    type Complex = Complex32;
    type InDoublePrecision = f64;
    type InSinglePrecision = Self;
}

impl Field for f64 {
    type Complex = Complex64;
    type InDoublePrecision = Self;
    type InSinglePrecision = f32;
}

impl Field for Complex32 {
    type Complex = Self;
    type InDoublePrecision = Complex64;
    type InSinglePrecision = Self;
}

impl Field for Complex64 {
    type Complex = Self;
    type InDoublePrecision = Self;
    type InSinglePrecision = Complex32;
}

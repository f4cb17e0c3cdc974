//! Element types, as Rust types and as run-time values.

use crate::ir;
use crate::kernel::Scalar;
use half::{bf16, f16};
use num_complex::{Complex, Complex64};
use std::fmt;

/// The type of a tensor's elements, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F32,
    F64,
    Complex32,
    Complex64,
    F16,
    BF16,
    I32,
    I64,
    U32,
    U8,
    Bool,
}

impl DType {
    /// The size of one element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::Complex32 => 8,
            Self::Complex64 => 16,
        }
    }

    /// Whether an element has a real and an imaginary part.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Complex32 | Self::Complex64)
    }

    /// Whether it is `f32`, `f64`, `f16` or `bf16`.
    #[inline]
    pub const fn is_real_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    /// The type of a complex element's parts; any other type unchanged.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::Complex32 => Self::F32,
            Self::Complex64 => Self::F64,
            other => other,
        }
    }

    /// The same type in a kernel's IR.
    pub fn ir_type(self) -> ir::Type {
        let scalar = match self {
            Self::F32 | Self::Complex32 => ir::Scalar::F32,
            Self::F64 | Self::Complex64 => ir::Scalar::F64,
            Self::F16 => ir::Scalar::F16,
            Self::BF16 => ir::Scalar::BF16,
            Self::I32 => ir::Scalar::I32,
            Self::I64 => ir::Scalar::I64,
            Self::U32 => ir::Scalar::U32,
            Self::U8 => ir::Scalar::U8,
            Self::Bool => ir::Scalar::Bool,
        };
        if self.is_complex() { ir::Type::complex(scalar) } else { scalar.into() }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}");
        f.pad(&if self.is_complex() { name } else { name.to_lowercase() })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type that tensors can hold: the [`Float`] types, `i32`, `i64`, `u32`, `u8` and `bool`.
// Unsafe code relies on every one of them having no padding, and on zero bytes being a value.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "its elements are f32, f64, f16, bf16, Complex32, Complex64, i32, i64, u32, u8 or bool"
)]
pub trait Element:
    sealed::Sealed + Scalar + Copy + Send + Sync + PartialEq + fmt::Debug + 'static
{
    /// This type as a value.
    const DTYPE: DType;
}

/// An element of products: `f32`, `f64`, `Complex32`, `Complex64`, `f16` or `bf16`.
pub trait Float: Element {
    #[doc(hidden)]
    fn widen(self) -> Complex64;
    #[doc(hidden)]
    fn narrow(value: Complex64) -> Self;
}

/// The precision of a Fourier transform: `f32` or `f64`.
pub trait Real: Float {
    #[doc(hidden)]
    const COMPLEX: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(f32 => F32, f64 => F64, f16 => F16, bf16 => BF16);
elements!(i32 => I32, i64 => I64, u32 => U32, u8 => U8, bool => Bool);

macro_rules! floats {
    ($($type:ty => $from_f64:expr),*) => {$(
        impl Float for $type {
            #[inline]
            fn widen(self) -> Complex64 {
                Complex64::new(self.into(), 0.0)
            }
            #[inline]
            fn narrow(value: Complex64) -> Self {
                $from_f64(value.re)
            }
        }
    )*};
}
floats!(f32 => |x| x as f32, f64 => |x| x, f16 => f16::from_f64, bf16 => bf16::from_f64);

impl Real for f32 {
    const COMPLEX: DType = DType::Complex32;
}

impl Real for f64 {
    const COMPLEX: DType = DType::Complex64;
}

impl<T: Real> sealed::Sealed for Complex<T> {}

impl<T: Real> Element for Complex<T> {
    const DTYPE: DType = T::COMPLEX;
}

impl<T: Real> Float for Complex<T> {
    #[inline]
    fn widen(self) -> Complex64 {
        Complex64::new(self.re.widen().re, self.im.widen().re)
    }

    #[inline]
    fn narrow(value: Complex64) -> Self {
        Complex::new(T::narrow(value.re.into()), T::narrow(value.im.into()))
    }
}

//! Real floats. Half precision is computed in f32 and rounded once.

use super::{Analytic, Number, RealFloat};
use super::{Checked, Negate, Order, inlined, own_arithmetic, power};
use anyaccel_core::kernel::Scalar;
use half::{bf16, f16};
use libm::Libm;

#[diagnostic::on_unimplemented(message = "in a kernel this is for `f32` and `f64`, not `{Self}`")]
pub trait Bits {
    type Unsigned;
    fn to_bits(self) -> Self::Unsigned;
    fn from_bits(bits: Self::Unsigned) -> Self;
}

macro_rules! bits {
    ($($type:ty, $unsigned:ty;)*) => {$(
        impl Bits for $type {
            type Unsigned = $unsigned;
            inlined! {
                fn to_bits(self) -> $unsigned { self.to_bits() }
                fn from_bits(bits: $unsigned) -> Self { Self::from_bits(bits) }
            }
        }
    )*};
}
bits!(f32, u32; f64, u64;);

own_arithmetic! {
    f32, f32 => f32;
    f64, f64 => f64;
    f16, f16 => f16;
    bf16, bf16 => bf16;
}

/// Methods that call the function of the same name on `$owner`, with widened arguments.
macro_rules! widened {
    ($owner:ty: $($name:ident($($argument:ident),*))*) => {
        inlined!($(fn $name(self $(, $argument: Self)*) -> Self {
            <$owner>::$name(self.convert_to() $(, $argument.convert_to())*).convert_to()
        })*);
    };
}

macro_rules! floats {
    ($($type:ident in $wide:ident, $pi:expr;)*) => {$(
        impl Negate for $type {
            inlined!(fn negate(self) -> Self { -self });
        }

        impl Order for $type {
            widened!($wide: abs() signum());
            inlined! {
                fn remainder(self, other: Self, _: u32) -> Checked<Self> { Ok(self % other) }
                fn rem_euclid_or_fault(self, other: Self, _: u32) -> Checked<Self> { Ok(RealFloat::rem_euclid(self, other)) }
                fn div_euclid_or_fault(self, other: Self, _: u32) -> Checked<Self> { Ok(RealFloat::div_euclid(self, other)) }
            }
        }

        impl Analytic for $type {
            type Part = Self;
            widened!($wide: sqrt() exp() ln() sin() cos() tan() sinh() cosh() tanh() recip() powf(exponent));
            inlined! {
                fn from_parts(re: Self, _: Self) -> Self { re }
                fn real(self) -> Self { self }
                fn imag(self) -> Self { <Self as Number>::ZERO }
                fn conj(self) -> Self { self }
                fn norm(self) -> Self { Order::abs(self) }
                fn norm_sqr(self) -> Self { self * self }
                fn arg(self) -> Self { RealFloat::atan2(<Self as Number>::ZERO, self) }
                fn scale(self, factor: Self) -> Self { self * factor }
                fn is_nan(self) -> bool { self.is_nan() }
                fn is_finite(self) -> bool { self.is_finite() }
                fn is_infinite(self) -> bool { self.is_infinite() }
                fn powi(self, exponent: i32) -> Self { integer_power(self, exponent) }
            }
        }

        impl RealFloat for $type {
            const EPSILON: Self = Self::EPSILON;
            const INFINITY: Self = Self::INFINITY;
            const NAN: Self = Self::NAN;
            const MAX: Self = Self::MAX;
            const MIN_POSITIVE: Self = Self::MIN_POSITIVE;
            const PI: Self = $pi;
            const MANTISSA_DIGITS: u32 = Self::MANTISSA_DIGITS;
            widened!($wide: floor() ceil() trunc() fract() round() round_ties_even() cbrt() exp2() exp_m1()
                ln_1p() log2() log10() asin() acos() atan() atan2(other) hypot(other) copysign(sign)
                mul_add(factor, addend) rem_euclid(other) div_euclid(other) to_degrees() to_radians());
            // The standard library's formulas lose most of their digits near 1.
            widened!(Libm<$wide>: asinh() atanh());
            inlined! {
                fn acosh(self) -> Self {
                    // libm gives some negative numbers a value.
                    if self < <Self as Number>::ONE { Self::NAN } else { Libm::<$wide>::acosh(self.convert_to()).convert_to() }
                }
                fn is_sign_negative(self) -> bool { self.is_sign_negative() }
                fn is_sign_positive(self) -> bool { self.is_sign_positive() }
            }
        }
    )*};
}

floats! {
    f32 in f32, std::f32::consts::PI;
    f64 in f64, std::f64::consts::PI;
    f16 in f32, f16::PI;
    bf16 in f32, bf16::PI;
}

#[inline(always)]
pub(super) fn integer_power<T: Analytic>(base: T, exponent: i32) -> T {
    let result = power(T::ONE, base, exponent.unsigned_abs());
    if exponent < 0 { result.recip() } else { result }
}

//! Real floats. Half precision is computed in f32 and rounded once.

use super::maths::{self, Circular};
use super::{Analytic, Number, RealFloat, inputs, results, vectorised};
use super::{Checked, Negate, Order, own_arithmetic, power};
use anyaccel_core::DType;
use anyaccel_core::kernel::{Fault, Row, Scalar};
use half::{bf16, f16};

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
}

/// `half`'s own operators choose their instructions at run time, which no loop can vectorise.
macro_rules! half_arithmetic {
    ($($type:ty)*) => {$(
        impl super::Arithmetic<Self> for $type {
            type Out = Self;
            inlined! {
                fn plus(self, other: Self) -> Self { (self.convert_to::<f32>() + other.convert_to::<f32>()).convert_to() }
                fn minus(self, other: Self) -> Self { (self.convert_to::<f32>() - other.convert_to::<f32>()).convert_to() }
                fn times(self, other: Self) -> Self { (self.convert_to::<f32>() * other.convert_to::<f32>()).convert_to() }
                fn over(self, other: Self, _: u32) -> Checked<Self> {
                    Ok((self.convert_to::<f32>() / other.convert_to::<f32>()).convert_to())
                }
            }
        }
    )*};
}
half_arithmetic!(f16 bf16);

/// Methods that call the function of the same name on `$owner`, with widened arguments.
macro_rules! widened {
    (ours $module:ident: $($name:ident($($argument:ident),*))*) => {
        inlined!($(fn $name(self $(, $argument: Self)*) -> Self {
            maths::$module::$name(self.convert_to() $(, $argument.convert_to())*).convert_to()
        })*);
    };
    ($owner:ty: $($name:ident($($argument:ident),*))*) => {
        inlined!($(fn $name(self $(, $argument: Self)*) -> Self {
            <$owner>::$name(self.convert_to() $(, $argument.convert_to())*).convert_to()
        })*);
    };
}

macro_rules! floats {
    ($($type:ident in $wide:ident, $module:ident, $pi:expr;)*) => {$(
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
            widened!($wide: sqrt() recip());
            widened!(ours $module: exp() ln() sin() cos() tan() sinh() cosh() tanh() powf(exponent));
            inlined! {
                fn from_parts(re: Self, _: Self) -> Self { re }
                fn real(self) -> Self { self }
                fn imag(self) -> Self { <Self as Number>::ZERO }
                fn conj(self) -> Self { self }
                fn norm(self) -> Self { Order::abs(self) }
                fn norm_sqr(self) -> Self { super::Arithmetic::times(self, self) }
                fn arg(self) -> Self { RealFloat::atan2(<Self as Number>::ZERO, self) }
                fn scale(self, factor: Self) -> Self { super::Arithmetic::times(self, factor) }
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
            widened!($wide: floor() ceil() trunc() fract() round() round_ties_even() copysign(sign)
                mul_add(factor, addend) rem_euclid(other) div_euclid(other) to_degrees() to_radians());
            widened!(ours $module: cbrt() exp2() exp_m1() ln_1p() log2() log10() asin() acos() atan() atan2(other)
                hypot(other) asinh() acosh() atanh() erf() erfc() log_gamma());
            inlined! {
                fn is_sign_negative(self) -> bool { self.is_sign_negative() }
                fn is_sign_positive(self) -> bool { self.is_sign_positive() }
            }
        }
    )*};
}

floats! {
    f32 in f32, single, std::f32::consts::PI;
    f64 in f64, double, std::f64::consts::PI;
    f16 in f32, single, f16::PI;
    bf16 in f32, single, bf16::PI;
}

#[inline(always)]
pub(super) fn integer_power<T: Analytic>(base: T, exponent: i32) -> T {
    let result = power(T::ONE, base, exponent.unsigned_abs());
    if exponent < 0 { result.recip() } else { result }
}

/// A faster way to run a row of `general`, a kernel that returns this function of its one input. It gives the same bits.
///
/// `function` is a closure, so that it is still a constant in the vectorised loop.
///
/// # Safety
///
/// The row is one of such a kernel.
#[inline(always)]
pub unsafe fn circular_row<T: Analytic>(
    function: impl Fn() -> Circular,
    row: &Row<'_>,
    general: unsafe fn(&Row<'_>) -> Fault,
) -> Fault {
    // SAFETY: the row's input and results are of type `T`, which each arm names.
    unsafe {
        let is_done = vectorised(
            #[inline(always)]
            || match T::DTYPE {
                DType::F32 => {
                    maths::single::of_moderate_angles(function(), inputs(row, 0), results(row))
                }
                DType::F64 => {
                    maths::double::of_moderate_angles(function(), inputs(row, 0), results(row))
                }
                _ => false,
            },
        );
        if is_done { Fault::NONE } else { general(row) }
    }
}

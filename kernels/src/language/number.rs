//! The bounds that generic kernels and array operations use.

use super::{Arithmetic, Integer, Logic, Negate, Order};
use anyaccel_core::Element;
use anyaccel_core::kernel::Scalar;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, Sub, SubAssign};
use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

/// `as` for generic code, and for the types that `as` does not know.
pub trait Cast: Scalar {
    /// Converts to any number type or `bool`. Between primitive numbers it is `as`. Half precision
    /// goes through f32, a complex number gives a real type its real part, and `bool` is `!= 0`.
    #[inline(always)]
    fn cast<U: Cast>(self) -> U {
        self.convert_to()
    }
}

impl<T: Scalar> Cast for T {}

/// An element with arithmetic: any but `bool`.
pub trait Number:
    Element
    + Cast
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + Arithmetic<Self, Out = Self>
    + Negate
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The type of an absolute value: a complex number's part, and any other type itself.
    type Magnitude: Ordered;
    /// The type of a sum: `i64` for integers, and any other type itself.
    type Sum: Number;
    /// The type of a mean: `f64` for integers, and any other type itself.
    type Mean: Analytic;
    /// What sums are kept in.
    #[doc(hidden)]
    type Wide: Number;

    /// The nearest value, for literals in generic code: `T::of(0.5)`.
    #[inline(always)]
    fn of(value: f64) -> Self {
        value.cast()
    }

    /// The absolute value, of a complex number too.
    fn magnitude(self) -> Self::Magnitude;
}

/// A [`Number`] that is not complex. It also has `abs`, `signum`, `min`, `max` and `clamp`.
pub trait Ordered: Number + PartialOrd + Rem<Output = Self> + Order {
    /// The least value, which for a float is −∞.
    const LOWEST: Self;
    /// The greatest value, which for a float is ∞.
    const HIGHEST: Self;
}

/// An element that can be an index: `i32`, `i64`, `u32` or `u8`.
pub trait Integral:
    Ordered + Bitwise + Shl<u32, Output = Self> + Shr<u32, Output = Self> + Integer
{
}

/// An element with `&`, `|`, `^` and `!`: an integer or `bool`.
#[diagnostic::on_unimplemented(message = "this is for integers and `bool`, not `{Self}`")]
pub trait Bitwise:
    Element
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Logic
{
}

impl Bitwise for bool {}

macro_rules! methods {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[must_use]
        fn $name(self $(, $argument: $type)*) -> $result;
    )*};
}

/// A real or complex float. Functions take their principal values.
#[diagnostic::on_unimplemented(message = "this is for real and complex floats, not `{Self}`")]
pub trait Analytic: Number + Neg<Output = Self> {
    /// The type of the real and the imaginary part.
    type Part: RealFloat;

    /// A number from its parts. A real type drops `im`.
    fn from_parts(re: Self::Part, im: Self::Part) -> Self;

    methods! {
        real() -> Self::Part, "The real part.";
        imag() -> Self::Part, "The imaginary part.";
        conj() -> Self, "The complex conjugate.";
        norm() -> Self::Part, "The absolute value.";
        norm_sqr() -> Self::Part, "The square of the absolute value.";
        arg() -> Self::Part, "The angle, from −π to π.";
        scale(factor: Self::Part) -> Self, "The product with a real number.";
        recip() -> Self, "One divided by it.";
        sqrt() -> Self, "The square root.";
        powi(exponent: i32) -> Self, "A whole power, by repeated squaring.";
        powf(exponent: Self::Part) -> Self, "A real power.";
        exp() -> Self, "The exponential.";
        ln() -> Self, "The natural logarithm.";
        sin() -> Self, "The sine.";
        cos() -> Self, "The cosine.";
        tan() -> Self, "The tangent.";
        sinh() -> Self, "The hyperbolic sine.";
        cosh() -> Self, "The hyperbolic cosine.";
        tanh() -> Self, "The hyperbolic tangent.";
        is_nan() -> bool, "Whether a part is NaN.";
        is_finite() -> bool, "Whether no part is infinite or NaN.";
        is_infinite() -> bool, "Whether a part is infinite and none is NaN.";
    }
}

/// `f32`, `f64`, `f16` or `bf16`. The constants and methods are those of `f32`.
#[diagnostic::on_unimplemented(message = "this is for real floats, not `{Self}`")]
pub trait RealFloat: Analytic<Part = Self> + Ordered {
    /// The distance from 1 to the next number.
    const EPSILON: Self;
    /// ∞.
    const INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The greatest finite number.
    const MAX: Self;
    /// The least positive normal number.
    const MIN_POSITIVE: Self;
    /// π.
    const PI: Self;
    /// The number of significant bits.
    const MANTISSA_DIGITS: u32;

    methods! {
        floor() -> Self, "Rounds down.";
        ceil() -> Self, "Rounds up.";
        trunc() -> Self, "Rounds towards zero.";
        fract() -> Self, "What `trunc` removes.";
        round() -> Self, "Rounds to the nearest whole number, and halves away from zero.";
        round_ties_even() -> Self, "Rounds to the nearest whole number, and halves to an even one.";
        mul_add(factor: Self, addend: Self) -> Self, "A product and a sum with one rounding.";
        copysign(sign: Self) -> Self, "The absolute value, with another number's sign.";
        rem_euclid(other: Self) -> Self, "The remainder that is not negative.";
        div_euclid(other: Self) -> Self, "The quotient that belongs to `rem_euclid`.";
        cbrt() -> Self, "The cube root.";
        hypot(other: Self) -> Self, "The root of the sum of two squares, without overflow on the way.";
        exp2() -> Self, "Two to this power.";
        exp_m1() -> Self, "The exponential less one, accurate near zero.";
        ln_1p() -> Self, "The logarithm of one more, accurate near zero.";
        log2() -> Self, "The logarithm to base 2.";
        log10() -> Self, "The logarithm to base 10.";
        asin() -> Self, "The inverse sine.";
        acos() -> Self, "The inverse cosine.";
        atan() -> Self, "The inverse tangent.";
        atan2(x: Self) -> Self, "The angle of the point that has this y.";
        asinh() -> Self, "The inverse hyperbolic sine.";
        acosh() -> Self, "The inverse hyperbolic cosine.";
        atanh() -> Self, "The inverse hyperbolic tangent.";
        erf() -> Self, "The error function.";
        erfc() -> Self, "One less the error function, accurate where that is small.";
        log_gamma() -> Self, "The logarithm of the gamma function's absolute value.";
        to_degrees() -> Self, "Converts from radians.";
        to_radians() -> Self, "Converts from degrees.";
        is_sign_negative() -> bool, "Whether the sign bit is set.";
        is_sign_positive() -> bool, "Whether the sign bit is clear.";
    }
}

macro_rules! number {
    ($type:ty: $zero:expr, $one:expr, $magnitude:ty = $absolute:path, $sum:ty, $mean:ty, $wide:ty) => {
        impl Number for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            type Magnitude = $magnitude;
            type Sum = $sum;
            type Mean = $mean;
            type Wide = $wide;

            #[inline(always)]
            fn magnitude(self) -> $magnitude {
                $absolute(self)
            }
        }
    };
}
number!(Complex32: Self::ZERO, Self::ONE, f32 = Analytic::norm, Self, Self, Complex64);
number!(Complex64: Self::ZERO, Self::ONE, f64 = Analytic::norm, Self, Self, Complex64);

macro_rules! real_floats {
    ($($type:ty: $zero:expr, $one:expr;)*) => {$(
        number!($type: $zero, $one, Self = Order::abs, Self, Self, f64);

        impl Ordered for $type {
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;
        }
    )*};
}
real_floats!(f32: 0.0, 1.0; f64: 0.0, 1.0; f16: f16::ZERO, f16::ONE; bf16: bf16::ZERO, bf16::ONE;);

macro_rules! integers {
    ($($type:ty)*) => {$(
        number!($type: 0, 1, Self = Order::abs, i64, f64, i64);

        impl Ordered for $type {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
        }

        impl Integral for $type {}
        impl Bitwise for $type {}
    )*};
}
integers!(i32 i64 u32 u8);

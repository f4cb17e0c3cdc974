//! Complex numbers. Their longer functions are helpers, so every device has them from one source. Special values
//! are those of C99's Annex G.

use super::floats::integer_power;
use super::{Analytic, Arithmetic, Checked, Negate, RealFloat};
use crate::gaps::Definition;
use crate::kernel;
use anyaccel_core::Real;
use num_complex::Complex;

/// `f32` or `f64`.
pub trait Part: RealFloat + Real {}
impl<T: RealFloat + Real> Part for T {}

/// The helper that computes a function of complex numbers.
pub(crate) fn definition<T: Part>(name: &str) -> Option<Definition> {
    Some(match name {
        "from_polar" => from_polar::__definition::<T>(),
        "quotient" => quotient::__definition::<T>(),
        "powf" => powf::__definition::<T>(),
        "exp" => exp::__definition::<T>(),
        "ln" => ln::__definition::<T>(),
        "sqrt" => sqrt::__definition::<T>(),
        "sin" => sin::__definition::<T>(),
        "cos" => cos::__definition::<T>(),
        "tan" => tan::__definition::<T>(),
        "sinh" => sinh::__definition::<T>(),
        "cosh" => cosh::__definition::<T>(),
        "tanh" => tanh::__definition::<T>(),
        _ => return None,
    })
}

macro_rules! arithmetic {
    ($out:ty; $($left:ty, $right:ty: |$a:ident, $b:ident| $quotient:expr;)*) => {$(
        impl Arithmetic<$right> for $left {
            type Out = $out;
            inlined! {
                fn plus(self, other: $right) -> $out { self + other }
                fn minus(self, other: $right) -> $out { self - other }
                fn times(self, other: $right) -> $out { self * other }
                fn over(self, $b: $right, _: u32) -> Checked<$out> { let $a = self; Ok($quotient) }
            }
        }
    )*};
}

inlined! {
    pub fn complex<T: Real>(re: T, im: T) -> Complex<T> {
        Complex { re, im }
    }

    pub fn cis<T: Part>(angle: T) -> Complex<T> {
        from_polar(T::ONE, angle)
    }
}

#[kernel(helper)]
#[inline(always)]
pub fn from_polar<T: Part>(radius: T, angle: T) -> Complex<T> {
    Complex {
        re: radius * angle.cos(),
        im: if angle == T::ZERO { angle } else { radius * angle.sin() },
    }
}

/// `z` as a number whose square is in range, times an even power of two, which is 1 unless `z` is
/// extreme. An infinite `z` is its direction times ∞.
#[kernel(helper)]
#[inline(always)]
fn split_size<T: Part>(z: Complex<T>) -> (Complex<T>, T) {
    let limit = T::of(
        const { f64::from_bits(if T::MANTISSA_DIGITS > 24 { 1023 + 350 } else { 1023 + 46 } << 52) },
    );
    let (large, small, size) = (limit * limit, (limit * limit).recip(), z.re.abs().max(z.im.abs()));
    let (factor, unit) = if size > limit {
        (small, large)
    } else if size < limit.recip() {
        (large, small)
    } else {
        (T::ONE, T::ONE)
    };
    if size.is_infinite() {
        (Complex { re: direction(z.re), im: direction(z.im) }, size)
    } else {
        (Complex { re: z.re * factor, im: z.im * factor }, unit)
    }
}

#[kernel(helper)]
#[inline(always)]
fn direction<T: Part>(part: T) -> T {
    if part.is_infinite() { T::ONE } else { T::ZERO }.copysign(part)
}

#[kernel(helper)]
#[inline(always)]
fn quotient<T: Part>(dividend: Complex<T>, divisor: Complex<T>) -> Complex<T> {
    let ((a, a_unit), (b, b_unit)) = (split_size(dividend), split_size(divisor));
    let cancels = a_unit == b_unit && a_unit.is_finite();
    let (first, second) = if cancels { (T::ONE, T::ONE) } else { (a_unit, b_unit.recip()) };
    // Choosing the operands, not between quotients, leaves two divisions in a vectorised loop.
    let (re, im, below, first, second) = if divisor.im == T::ZERO {
        (dividend.re, dividend.im, divisor.re, T::ONE, T::ONE)
    } else {
        (
            a.re * b.re + a.im * b.im,
            a.im * b.re - a.re * b.im,
            b.re * b.re + b.im * b.im,
            first,
            second,
        )
    };
    Complex { re: re / below * first * second, im: im / below * first * second }
}

/// `value · factor`, where a `value` that has overflowed stands for `±weight · exp(|x|)`.
#[kernel(helper)]
#[inline(always)]
fn grown<T: Part>(value: T, x: T, weight: T, factor: T) -> T {
    if factor == T::ZERO {
        factor * T::ONE.copysign(value)
    } else if value.is_infinite() {
        let root = (x.abs() / T::of(4.0)).exp();
        factor * root * weight.copysign(value) * root * root * root
    } else {
        value * factor
    }
}

#[kernel(helper)]
#[inline(always)]
fn powf<T: Part>(z: Complex<T>, exponent: T) -> Complex<T> {
    let (norm, angle) = (z.re.hypot(z.im), z.im.atan2(z.re) * exponent);
    let radius = norm.powf(exponent);
    if norm.is_finite() && radius.is_finite() {
        return from_polar(radius, angle);
    }
    let (scaled, unit) = split_size(z);
    let root = (scaled.re.hypot(scaled.im).sqrt() * unit.sqrt()).powf(exponent);
    Complex {
        re: root * angle.cos() * root,
        im: if angle == T::ZERO { angle } else { root * angle.sin() * root },
    }
}

#[kernel(helper)]
#[inline(always)]
fn exp<T: Part>(Complex { re, im }: Complex<T>) -> Complex<T> {
    if re.is_infinite() && !im.is_finite() {
        return if re < T::ZERO {
            Complex { re: T::ZERO, im: T::ZERO }
        } else {
            Complex { re, im: T::NAN }
        };
    }
    let radius = re.exp();
    Complex { re: grown(radius, re, T::ONE, im.cos()), im: grown(radius, re, T::ONE, im.sin()) }
}

#[kernel(helper)]
#[inline(always)]
fn ln<T: Part>(z: Complex<T>) -> Complex<T> {
    let (scaled, unit) = split_size(z);
    let log = scaled.re.hypot(scaled.im).ln();
    Complex { re: if unit == T::ONE { log } else { log + unit.ln() }, im: z.im.atan2(z.re) }
}

#[kernel(helper)]
#[inline(always)]
fn sqrt<T: Part>(z: Complex<T>) -> Complex<T> {
    let (Complex { re, im }, (scaled, unit), two) = (z, split_size(z), T::of(2.0));
    let root = (scaled.re.abs() / two + scaled.re.hypot(scaled.im) / two).sqrt() * unit.sqrt();
    let other = im.abs() / (two * root);
    if root == T::ZERO || im.is_infinite() {
        Complex { re: im.abs(), im }
    } else if re < T::ZERO {
        Complex { re: other, im: root.copysign(im) }
    } else {
        Complex { re: root, im: other.copysign(im) }
    }
}

#[kernel(helper)]
#[inline(always)]
fn sinh<T: Part>(Complex { re, im }: Complex<T>) -> Complex<T> {
    if !im.is_finite() && (re == T::ZERO || re.is_infinite()) {
        return Complex { re, im: T::NAN };
    }
    let half = T::of(0.5);
    Complex { re: grown(re.sinh(), re, half, im.cos()), im: grown(re.cosh(), re, half, im.sin()) }
}

#[kernel(helper)]
#[inline(always)]
fn cosh<T: Part>(Complex { re, im }: Complex<T>) -> Complex<T> {
    if !im.is_finite() && (re == T::ZERO || re.is_infinite()) {
        return if re == T::ZERO {
            Complex { re: T::NAN, im: re }
        } else {
            Complex { re: re.abs(), im: T::NAN }
        };
    }
    let half = T::of(0.5);
    Complex { re: grown(re.cosh(), re, half, im.cos()), im: grown(re.sinh(), re, half, im.sin()) }
}

/// Kahan's form, which neither overflows nor cancels.
#[kernel(helper)]
#[inline(always)]
fn tanh<T: Part>(Complex { re, im }: Complex<T>) -> Complex<T> {
    if im == T::ZERO {
        return Complex { re: re.tanh(), im };
    }
    if re.is_infinite() && !im.is_finite() {
        return Complex { re: re.signum(), im: T::ZERO };
    }
    if re.abs() > T::of(20.0) && im.is_finite() {
        return Complex {
            re: re.signum(),
            im: T::of(4.0) * im.sin() * im.cos() * (T::of(-2.0) * re.abs()).exp(),
        };
    }
    let (t, s) = (im.tan(), re.sinh());
    let b = T::ONE + t * t;
    let below = T::ONE + b * s * s;
    Complex { re: b * (T::ONE + s * s).sqrt() * s / below, im: t / below }
}

#[kernel(helper)]
#[inline(always)]
fn sin<T: Part>(z: Complex<T>) -> Complex<T> {
    let w = sinh(Complex { re: z.im, im: z.re });
    Complex { re: w.im, im: w.re }
}

#[kernel(helper)]
#[inline(always)]
fn cos<T: Part>(z: Complex<T>) -> Complex<T> {
    let w = cosh(Complex { re: z.im, im: z.re });
    Complex { re: w.re, im: -w.im }
}

#[kernel(helper)]
#[inline(always)]
fn tan<T: Part>(z: Complex<T>) -> Complex<T> {
    let w = tanh(Complex { re: z.im, im: z.re });
    Complex { re: w.im, im: w.re }
}

macro_rules! complex {
    ($($part:ty)*) => {$(
        arithmetic! {
            Complex<$part>;
            Complex<$part>, Complex<$part>: |a, b| quotient(a, b);
            Complex<$part>, $part: |a, b| a / b;
            $part, Complex<$part>: |a, b| quotient(a.into(), b);
        }

        impl Negate for Complex<$part> {
            inlined!(fn negate(self) -> Self { -self });
        }

        impl Analytic for Complex<$part> {
            type Part = $part;
            inlined! {
                fn from_parts(re: $part, im: $part) -> Self { Self { re, im } }
                fn real(self) -> $part { self.re }
                fn imag(self) -> $part { self.im }
                fn conj(self) -> Self { Self::new(self.re, -self.im) }
                fn norm(self) -> $part { self.re.hypot(self.im) }
                fn norm_sqr(self) -> $part { self.re * self.re + self.im * self.im }
                fn arg(self) -> $part { self.im.atan2(self.re) }
                fn scale(self, factor: $part) -> Self { self * factor }
                fn is_nan(self) -> bool { self.is_nan() }
                fn is_finite(self) -> bool { self.is_finite() }
                fn is_infinite(self) -> bool { self.is_infinite() }
                fn recip(self) -> Self { quotient(Self::ONE, self) }
                fn exp(self) -> Self { exp(self) }
                fn ln(self) -> Self { ln(self) }
                fn sqrt(self) -> Self { sqrt(self) }
                fn sin(self) -> Self { sin(self) }
                fn cos(self) -> Self { cos(self) }
                fn tan(self) -> Self { tan(self) }
                fn sinh(self) -> Self { sinh(self) }
                fn cosh(self) -> Self { cosh(self) }
                fn tanh(self) -> Self { tanh(self) }
                fn powf(self, exponent: $part) -> Self { powf(self, exponent) }

                fn powi(self, exponent: i32) -> Self {
                    let result = integer_power(self, exponent);
                    // The power that was inverted has overflowed.
                    if exponent < 0 && result.is_nan() { super::power(Self::ONE, Analytic::recip(self), exponent.unsigned_abs()) } else { result }
                }
            }
        }
    )*};
}
complex!(f32 f64);

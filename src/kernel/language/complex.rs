//! Complex numbers, by the same formulas as on the GPU. Special values are those of C99's Annex G.

use super::floats::integer_power;
use super::{Arithmetic, Checked, Negate, inlined};
use crate::Real;
use crate::kernel::{Analytic, RealFloat};
use num_complex::Complex;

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

    pub fn from_polar<T: RealFloat>(radius: T, angle: T) -> Complex<T> {
        Complex { re: radius * angle.cos(), im: if angle == T::ZERO { angle } else { radius * angle.sin() } }
    }

    pub fn cis<T: RealFloat>(angle: T) -> Complex<T> {
        from_polar(T::ONE, angle)
    }

    fn swapped<T>(z: Complex<T>) -> Complex<T> {
        Complex { re: z.im, im: z.re }
    }

    /// `z` as a number whose square is in range, times an even power of two, which is 1 unless `z` is
    /// extreme. An infinite `z` is its direction times ∞.
    fn split_size<T: RealFloat>(z: Complex<T>) -> (Complex<T>, T) {
        let limit = T::of(f64::from_bits(if T::MANTISSA_DIGITS > 24 { 1023 + 350 } else { 1023 + 46 } << 52));
        let (large, small, size) = (limit * limit, (limit * limit).recip(), z.re.abs().max(z.im.abs()));
        let (factor, unit) = match () {
            () if size > limit => (small, large),
            () if size < limit.recip() => (large, small),
            () => (T::ONE, T::ONE),
        };
        let direction = |part: T| if part.is_infinite() { T::ONE } else { T::ZERO }.copysign(part);
        match size.is_infinite() {
            true => (Complex { re: direction(z.re), im: direction(z.im) }, size),
            false => (Complex { re: z.re * factor, im: z.im * factor }, unit),
        }
    }

    fn quotient<T: RealFloat>(dividend: Complex<T>, divisor: Complex<T>) -> Complex<T> {
        let ((a, a_unit), (b, b_unit)) = (split_size(dividend), split_size(divisor));
        let cancels = a_unit == b_unit && a_unit.is_finite();
        let (first, second) = if cancels { (T::ONE, T::ONE) } else { (a_unit, b_unit.recip()) };
        // Choosing the operands, not between quotients, leaves two divisions in a vectorised loop.
        let (re, im, below, first, second) = match divisor.im == T::ZERO {
            true => (dividend.re, dividend.im, divisor.re, T::ONE, T::ONE),
            false => (a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im, b.re * b.re + b.im * b.im, first, second),
        };
        Complex { re: re / below * first * second, im: im / below * first * second }
    }

    /// `value · factor`, where a `value` that has overflowed stands for `±weight · exp(|x|)`.
    fn grown<T: RealFloat>(value: T, x: T, weight: f64, factor: T) -> T {
        if factor == T::ZERO {
            factor * T::ONE.copysign(value)
        } else if value.is_infinite() {
            let root = (x.abs() / T::of(4.0)).exp();
            factor * root * T::of(weight).copysign(value) * root * root * root
        } else {
            value * factor
        }
    }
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
                fn sin(self) -> Self { swapped(Analytic::sinh(swapped(self))) }
                fn cos(self) -> Self { Analytic::conj(Analytic::cosh(swapped(self))) }
                fn tan(self) -> Self { swapped(Analytic::tanh(swapped(self))) }

                fn powi(self, exponent: i32) -> Self {
                    let result = integer_power(self, exponent);
                    // The power that was inverted has overflowed.
                    if exponent < 0 && result.is_nan() { super::power(Self::ONE, Analytic::recip(self), exponent.unsigned_abs()) } else { result }
                }

                fn powf(self, exponent: $part) -> Self {
                    let (norm, angle) = (self.norm(), self.arg() * exponent);
                    let radius = norm.powf(exponent);
                    if norm.is_finite() && radius.is_finite() {
                        return from_polar(radius, angle);
                    }
                    let (scaled, unit) = split_size(self);
                    let root = (scaled.norm().sqrt() * unit.sqrt()).powf(exponent);
                    Self::new(root * angle.cos() * root, if angle == 0.0 { angle } else { root * angle.sin() * root })
                }

                fn exp(self) -> Self {
                    let Self { re, im } = self;
                    if re.is_infinite() && !im.is_finite() {
                        return if re < 0.0 { Self::ZERO } else { Self::new(re, <$part>::NAN) };
                    }
                    let radius = re.exp();
                    Self::new(grown(radius, re, 1.0, im.cos()), grown(radius, re, 1.0, im.sin()))
                }

                fn ln(self) -> Self {
                    let (scaled, unit) = split_size(self);
                    let log = scaled.norm().ln();
                    Self::new(if unit == 1.0 { log } else { log + unit.ln() }, self.arg())
                }

                fn sinh(self) -> Self {
                    let Self { re, im } = self;
                    if !im.is_finite() && (re == 0.0 || re.is_infinite()) {
                        return Self::new(re, <$part>::NAN);
                    }
                    Self::new(grown(re.sinh(), re, 0.5, im.cos()), grown(re.cosh(), re, 0.5, im.sin()))
                }

                fn cosh(self) -> Self {
                    let Self { re, im } = self;
                    if !im.is_finite() && (re == 0.0 || re.is_infinite()) {
                        return if re == 0.0 { Self::new(<$part>::NAN, re) } else { Self::new(re.abs(), <$part>::NAN) };
                    }
                    Self::new(grown(re.cosh(), re, 0.5, im.cos()), grown(re.sinh(), re, 0.5, im.sin()))
                }

                fn sqrt(self) -> Self {
                    let (Self { re, im }, (scaled, unit)) = (self, split_size(self));
                    let root = (scaled.re.abs() / 2.0 + scaled.norm() / 2.0).sqrt() * unit.sqrt();
                    let other = im.abs() / (2.0 * root);
                    match () {
                        () if root == 0.0 || im.is_infinite() => Self::new(im.abs(), im),
                        () if re < 0.0 => Self::new(other, root.copysign(im)),
                        () => Self::new(root, other.copysign(im)),
                    }
                }

                // Kahan's form, which neither overflows nor cancels.
                fn tanh(self) -> Self {
                    let Self { re, im } = self;
                    if im == 0.0 {
                        return Self::new(re.tanh(), im);
                    }
                    if re.is_infinite() && !im.is_finite() {
                        return Self::new(re.signum(), 0.0);
                    }
                    if re.abs() > 20.0 && im.is_finite() {
                        return Self::new(re.signum(), 4.0 * im.sin() * im.cos() * (-2.0 * re.abs()).exp());
                    }
                    let (t, s) = (im.tan(), re.sinh());
                    let b = 1.0 + t * t;
                    Self::new(b * (1.0 + s * s).sqrt() * s, t) / (1.0 + b * s * s)
                }
            }
        }
    )*};
}
complex!(f32 f64);

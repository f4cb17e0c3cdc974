//! Complex numbers, by the same formulas as on the GPU.

use super::floats::integer_power;
use super::{Negate, inlined, own_arithmetic};
use crate::Real;
use crate::kernel::{Analytic, RealFloat};
use num_complex::{Complex, Complex32, Complex64};

own_arithmetic! {
    Complex32, Complex32 => Complex32;
    Complex32, f32 => Complex32;
    f32, Complex32 => Complex32;
    Complex64, Complex64 => Complex64;
    Complex64, f64 => Complex64;
    f64, Complex64 => Complex64;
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
}

macro_rules! complex {
    ($($part:ty)*) => {$(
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
                fn recip(self) -> Self { self.inv() }
                fn powi(self, exponent: i32) -> Self { integer_power(self, exponent) }
                fn powf(self, exponent: $part) -> Self { from_polar(self.norm().powf(exponent), self.arg() * exponent) }
                fn exp(self) -> Self { from_polar(self.re.exp(), self.im) }
                fn ln(self) -> Self { Self::new(self.norm().ln(), self.arg()) }
                fn sinh(self) -> Self { Self::new(self.re.sinh() * self.im.cos(), self.re.cosh() * self.im.sin()) }
                fn cosh(self) -> Self { Self::new(self.re.cosh() * self.im.cos(), self.re.sinh() * self.im.sin()) }
                fn sin(self) -> Self { swapped(Analytic::sinh(swapped(self))) }
                fn cos(self) -> Self { Analytic::conj(Analytic::cosh(swapped(self))) }
                fn tan(self) -> Self { swapped(Analytic::tanh(swapped(self))) }

                fn sqrt(self) -> Self {
                    let Self { re, im } = self;
                    let root = (re.abs() / 2.0 + self.norm() / 2.0).sqrt();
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
                    if re.abs() > 20.0 {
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

//! The array operations for which kernels have only the real function. The inverse functions follow Kahan (1987), so the
//! sign of a zero picks the side of a branch cut.

use super::elementwise;
use crate::kernel;
use crate::kernel::{Analytic, Cast, Number, RealFloat};
use anyaccel_kernels::__private::Order;
use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

#[kernel(helper)]
fn roots<T: Analytic>(a: [T::Part; 2], b: [T::Part; 2]) -> [T::Part; 4] {
    let (a, b) = (T::from_parts(a[0], a[1]).sqrt(), T::from_parts(b[0], b[1]).sqrt());
    [a.real(), a.imag(), b.real(), b.imag()]
}

/// Whether 1 vanishes beside it, where the formulas with roots would overflow or meet ∞ · 0.
#[kernel(helper)]
fn is_huge<T: Analytic>(z: T) -> bool {
    z.real().abs().max(z.imag().abs()) > T::Part::EPSILON.recip()
}

/// ln |2z|
#[kernel(helper)]
fn ln_twice<T: Analytic>(z: T) -> T::Part {
    z.ln().real() + T::Part::of(LN_2)
}

#[kernel(helper)]
fn complex_asin<T: Analytic>(z: T) -> T {
    let (x, y, one) = (z.real(), z.imag(), T::Part::ONE);
    if is_huge(z) {
        return T::from_parts(x.atan2(y.abs()), ln_twice(z).copysign(y));
    }
    let [a, b, c, d] = roots::<T>([one - x, -y], [one + x, y]);
    T::from_parts(x.atan2(a * c - b * d), (a * d - b * c).asinh())
}

#[kernel(helper)]
fn complex_acos<T: Analytic>(z: T) -> T {
    let (x, y, one) = (z.real(), z.imag(), T::Part::ONE);
    if is_huge(z) {
        return T::from_parts(y.abs().atan2(x), ln_twice(z).copysign(-y));
    }
    let [a, b, c, d] = roots::<T>([one - x, -y], [one + x, y]);
    T::from_parts(T::Part::of(2.0) * a.atan2(c), (c * b - d * a).asinh())
}

#[kernel(helper)]
fn complex_acosh<T: Analytic>(z: T) -> T {
    let angle = complex_acos(z);
    T::from_parts(angle.imag().abs(), angle.real().copysign(z.imag()))
}

#[kernel(helper)]
fn complex_atanh<T: Analytic>(z: T) -> T {
    let (x, y, one, half) = (z.real().abs(), z.imag(), T::Part::ONE, T::Part::of(0.5));
    if is_huge(z) {
        let re = if z.is_finite() { z.recip().real() } else { T::Part::ZERO };
        return T::from_parts(re.copysign(z.real()), (half * T::Part::PI).copysign(y));
    }
    let distance = (one - x).hypot(y);
    let re = match distance < T::Part::EPSILON {
        true => half * (T::Part::of(LN_2) - distance.ln()),
        false => half * half * (T::Part::of(4.0) * x / distance / distance).ln_1p(),
    };
    T::from_parts(re.copysign(z.real()), half * (y + y).atan2((one - x) * (one + x) - y * y))
}

/// The parts change places. That turns the circular functions above into the hyperbolic ones, and back.
#[kernel(helper)]
fn swapped<T: Analytic>(z: T) -> T {
    T::from_parts(z.imag(), z.real())
}

#[kernel(helper)]
fn complex_exp_m1<T: Analytic>(z: T) -> T {
    let (x, y) = (z.real(), z.imag());
    if x.abs() > T::Part::ONE {
        return z.exp() - T::ONE;
    }
    let sine = (T::Part::of(0.5) * y).sin();
    T::from_parts(x.exp_m1() * y.cos() - T::Part::of(2.0) * sine * sine, x.exp() * y.sin())
}

#[kernel(helper)]
fn complex_ln_1p<T: Analytic>(z: T) -> T {
    let (x, y, half) = (z.real(), z.imag(), T::Part::of(0.5));
    let plain = T::from_parts(T::Part::ONE + x, y).ln();
    if x.abs().max(y.abs()) < half {
        return T::from_parts(half * x.mul_add(T::Part::of(2.0) + x, y * y).ln_1p(), plain.imag());
    }
    plain
}

/// Entries that are the real method of the same name, or for complex numbers the given formula.
macro_rules! extended {
    ($x:ident; $($(#[$doc:meta])* $name:ident, $into:ident = $complex:expr;)*) => {
        elementwise! {
            impl[T: Analytic] T, $x;
            $(
                #[doc = concat!("[`RealFloat::", stringify!($name), "`] of each element, which may be complex too.")]
                $(#[$doc])*
                $name, $into [] -> T = if const { T::DTYPE.is_complex() } { $complex } else { $x.real().$name().cast() };
            )*
        }
    };
}

extended! { x;
    #[doc(alias = "arcsin")]
    asin, asin_into = complex_asin(*x);
    #[doc(alias = "arccos")]
    acos, acos_into = complex_acos(*x);
    #[doc(alias = "arctan")]
    atan, atan_into = swapped(complex_atanh(swapped(*x)));
    #[doc(alias = "arcsinh")]
    asinh, asinh_into = swapped(complex_asin(swapped(*x)));
    #[doc(alias = "arccosh")]
    acosh, acosh_into = complex_acosh(*x);
    #[doc(alias = "arctanh")]
    atanh, atanh_into = complex_atanh(*x);
    #[doc(alias = "expm1")]
    exp_m1, exp_m1_into = complex_exp_m1(*x);
    #[doc(alias = "log1p")]
    ln_1p, ln_1p_into = complex_ln_1p(*x);
    log2, log2_into = x.ln().scale(T::Part::of(LOG2_E));
    log10, log10_into = x.ln().scale(T::Part::of(LOG10_E));
    #[doc(alias = "rint")]
    round_ties_even, round_ties_even_into = T::from_parts(x.real().round_ties_even(), x.imag().round_ties_even());
}

//! Functions of each element, complex parts, and casts.

use super::elementwise;
use crate::kernel::{Analytic, Cast, Number, Ordered, RealFloat};
use crate::{Element, Real, Result, Tensor, TensorRef, kernel};
use num_complex::Complex;

elementwise! {
    impl[T: Number] T, x;
    /// The absolute values. That of the least signed integer wraps to itself.
    abs, abs_into [] -> T::Magnitude = x.magnitude();
}

elementwise! {
    impl[T: Ordered] T, x;
    /// −1, 0 or 1 for each element, and NaN for NaN.
    sign, sign_into [] -> T = if *x == T::ZERO { T::ZERO } else { x.signum() };
}

/// Entries that are the number's method of the same name.
macro_rules! methods {
    ($bound:ident: $($name:ident $into:ident [$($other:ident)?] -> $result:ty,)*) => {
        elementwise! {
            impl[T: $bound] T, x;
            $(
                #[doc = concat!("[`", stringify!($bound), "::", stringify!($name), "`] of each element.")]
                $name, $into [$($other)?] -> $result = x.$name($(*$other)?);
            )*
        }
    };
}

methods! { Analytic:
    real real_into [] -> T::Part,
    imag imag_into [] -> T::Part,
    arg arg_into [] -> T::Part,
    conj conj_into [] -> T,
    recip recip_into [] -> T,
    sqrt sqrt_into [] -> T,
    exp exp_into [] -> T,
    ln ln_into [] -> T,
    sin sin_into [] -> T,
    cos cos_into [] -> T,
    tan tan_into [] -> T,
    sinh sinh_into [] -> T,
    cosh cosh_into [] -> T,
    tanh tanh_into [] -> T,
    is_nan is_nan_into [] -> bool,
    is_finite is_finite_into [] -> bool,
    is_infinite is_infinite_into [] -> bool,
}

methods! { RealFloat:
    floor floor_into [] -> T,
    ceil ceil_into [] -> T,
    trunc trunc_into [] -> T,
    round round_into [] -> T,
    round_ties_even round_ties_even_into [] -> T,
    cbrt cbrt_into [] -> T,
    exp2 exp2_into [] -> T,
    exp_m1 exp_m1_into [] -> T,
    ln_1p ln_1p_into [] -> T,
    log2 log2_into [] -> T,
    log10 log10_into [] -> T,
    asin asin_into [] -> T,
    acos acos_into [] -> T,
    atan atan_into [] -> T,
    asinh asinh_into [] -> T,
    acosh acosh_into [] -> T,
    atanh atanh_into [] -> T,
    atan2 atan2_into [other] -> T,
    hypot hypot_into [other] -> T,
}

elementwise! {
    impl[T: RealFloat] T, x;
    /// Each element to a real power, which may be a tensor too.
    powf, powf_into [exponent] -> T = x.powf(*exponent);
}

elementwise! {
    impl[T: Real] T, x;
    /// Complex numbers that have these elements as their real parts.
    with_imag, with_imag_into [imag] -> Complex<T> = Complex::new(*x, *imag);
}

#[kernel]
fn powi<T: Analytic>(x: &T, exponent: i32) -> T {
    x.powi(exponent)
}

impl<T: Analytic> TensorRef<T> {
    /// [`Analytic::powi`] of each element.
    pub fn powi(&self, exponent: i32) -> Result<Tensor<T>> {
        powi::launch(self, exponent)
    }

    /// [`powi`](Self::powi) into an output, to whose shape the input is broadcast.
    pub fn powi_into(&self, exponent: i32, output: &mut Self) -> Result<()> {
        powi::with(self, exponent).collect_into(output)
    }
}

#[kernel]
fn cast<T: Element, U: Element>(x: &T) -> U {
    x.cast()
}

impl<T: Element> TensorRef<T> {
    /// Converts each element, as [`Cast::cast`] does.
    pub fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        cast::launch(self)
    }

    /// [`cast`](Self::cast) into an output, to whose shape the input is broadcast.
    pub fn cast_into<U: Element>(&self, output: &mut TensorRef<U>) -> Result<()> {
        cast::with(self).collect_into(output)
    }
}

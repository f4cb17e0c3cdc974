//! Functions of each element, complex parts, and casts.

use super::elementwise;
use crate::kernel::{Analytic, Cast, Launch, Number, RealFloat};
use crate::{Element, Real, Result, Tensor, TensorRef, kernel};
use anyaccel_core::kernel::Row;
use anyaccel_kernels::__private::{Circular, Order, circular_row};
use num_complex::{Complex, Complex64};

elementwise! {
    impl[T: Number] T, x;
    /// The absolute values. That of the least signed integer wraps to itself.
    abs, abs_into [] -> T::Magnitude = x.magnitude();
    /// −1, 0 or 1 for each element, and NaN for NaN. A complex number is divided by its absolute value.
    sign, sign_into [] -> T = if *x == T::ZERO {
        T::ZERO
    } else if const { T::DTYPE.is_complex() } {
        (x.cast::<Complex64>() / x.cast::<Complex64>().norm()).cast()
    } else {
        x.cast::<T::Magnitude>().signum().cast()
    };
}

/// Entries that are the number's method of the same name.
macro_rules! methods {
    ($bound:ident: $($(#[$alias:meta])* $name:ident $into:ident [$($other:ident)?] -> $result:ty,)*) => {
        elementwise! {
            impl[T: $bound] T, x;
            $(
                #[doc = concat!("[`", stringify!($bound), "::", stringify!($name), "`] of each element.")]
                $(#[$alias])*
                $name, $into [$($other)?] -> $result = x.$name($(*$other)?);
            )*
        }
    };
}

methods! { Analytic:
    real real_into [] -> T::Part,
    imag imag_into [] -> T::Part,
    #[doc(alias = "angle")]
    arg arg_into [] -> T::Part,
    norm_sqr norm_sqr_into [] -> T::Part,
    conj conj_into [] -> T,
    #[doc(alias = "reciprocal")]
    recip recip_into [] -> T,
    sqrt sqrt_into [] -> T,
    exp exp_into [] -> T,
    #[doc(alias = "log")]
    ln ln_into [] -> T,
    sinh sinh_into [] -> T,
    cosh cosh_into [] -> T,
    tanh tanh_into [] -> T,
    #[doc(alias = "isnan")]
    is_nan is_nan_into [] -> bool,
    #[doc(alias = "isfinite")]
    is_finite is_finite_into [] -> bool,
    #[doc(alias = "isinf")]
    is_infinite is_infinite_into [] -> bool,
}

methods! { RealFloat:
    floor floor_into [] -> T,
    ceil ceil_into [] -> T,
    trunc trunc_into [] -> T,
    round round_into [] -> T,
    cbrt cbrt_into [] -> T,
    exp2 exp2_into [] -> T,
    #[doc(alias = "arctan2")]
    atan2 atan2_into [other] -> T,
    hypot hypot_into [other] -> T,
    copysign copysign_into [sign] -> T,
    erf erf_into [] -> T,
    erfc erfc_into [] -> T,
    #[doc(alias = "lgamma", alias = "gammaln")]
    log_gamma log_gamma_into [] -> T,
    #[doc(alias = "signbit")]
    is_sign_negative is_sign_negative_into [] -> bool,
}

elementwise! {
    impl[T: RealFloat] T, x;
    /// Each element to a real power, which may be a tensor too.
    powf, powf_into [exponent] -> T = x.powf(*exponent);
    /// `ln(exp(self) + exp(other))`, with no overflow on the way.
    #[doc(alias = "logaddexp")]
    log_add_exp, log_add_exp_into [other] -> T = {
        let (high, low) = if *x > *other { (*x, *other) } else { (*other, *x) };
        high + (if high == low { T::ZERO } else { low - high }).exp().ln_1p()
    };
    /// The next number of this type in the direction of another.
    #[doc(alias = "nextafter")]
    next_after, next_after_into [towards] -> T = next_after_value(*x, *towards);
}

elementwise! {
    impl[T: Real] T, x;
    /// Complex numbers that have these elements as their real parts.
    with_imag, with_imag_into [imag] -> Complex<T> = Complex::new(*x, *imag);
}

/// It steps through the bits of an `f64` or an `f32`. Below a half's least normal number, its steps are all alike.
#[kernel(helper)]
fn next_after_value<T: RealFloat>(x: T, towards: T) -> T {
    let least = T::MIN_POSITIVE * T::EPSILON;
    if x.is_nan() || towards.is_nan() || x == towards {
        return if x.is_nan() { x } else { towards };
    }
    let outwards = (towards > x) == (x > T::ZERO);
    if x.abs() <= T::MIN_POSITIVE {
        let next = x + if towards > x { least } else { -least };
        return if x == T::ZERO { next } else { next.copysign(x) };
    }
    if x.is_infinite() {
        return T::MAX.copysign(x);
    }
    if const { size_of::<T>() == 8 } {
        let bits = x.cast::<f64>().to_bits();
        return f64::from_bits(if outwards { bits + 1 } else { bits - 1 }).cast();
    }
    let (bits, step) =
        (x.cast::<f32>().to_bits(), const { 1u32 << 24u32.saturating_sub(T::MANTISSA_DIGITS) });
    f32::from_bits(if outwards { bits + step } else { bits - step }).cast()
}

/// On the CPU these first try a way that needs no table, and is quicker, but takes only moderate angles.
macro_rules! circular {
    ($($name:ident $into:ident $launch:ident $function:ident,)*) => {$(
        #[kernel]
        fn $name<T: Analytic>(x: &T) -> T {
            x.$name()
        }

        impl<T: Analytic> TensorRef<T> {
            #[doc = concat!("[`Analytic::", stringify!($name), "`] of each element.")]
            pub fn $name(&self) -> Result<Tensor<T>> {
                self.$launch().collect()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into an output, to whose shape the input is broadcast.")]
            pub fn $into(&self, output: &mut Self) -> Result<()> {
                self.$launch().collect_into(output)
            }

            fn $launch(&self) -> Launch<'_, T> {
                let mut launch: Launch<'_, T> = $name::with(self);
                // SAFETY: backends pass rows of this launch, whose kernel is that function of one input.
                launch.pending.program.run = |row: &Row<'_>| unsafe {
                    circular_row::<T>(|| Circular::$function, row, |row| ($name::with::<T>(T::ZERO).pending.program.run)(row))
                };
                launch
            }
        }
    )*};
}
circular!(sin sin_into sines Sin, cos cos_into cosines Cos, tan tan_into tangents Tan,);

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

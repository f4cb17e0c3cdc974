//! The four operations, as methods and as operators, and remainders and powers.

use super::elementwise;
use crate::kernel::{Cast, Number, Ordered, RealFloat, TensorOrScalar};
use crate::{Result, Tensor, TensorCow, TensorRef, TensorView, kernel};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::ops::Neg;

elementwise! {
    impl[T: Number] T, x;
    /// The sums with another tensor's elements, broadcast as in NumPy, or with one value. Integers wrap.
    ///
    /// Each of the four operations is an operator too, on a tensor or a reference, whose result is a `Result`. For
    /// several in one expression, there is [`formula!`](crate::formula).
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let device = Device::auto()?;
    /// let x = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
    /// let mut y = (&x - &x.mean_axes([0])?)?.mul(10.0)?;
    /// y.add_assign(0.5)?;
    /// assert_eq!(y.download()?, array![[-9.5, -9.5], [10.5, 10.5]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    add, add_into [other] -> T = *x + *other;
    /// The differences, as for [`add`](Self::add).
    sub, sub_into [other] -> T = *x - *other;
    /// The products of elements, as for [`add`](Self::add).
    mul, mul_into [other] -> T = *x * *other;
    /// The quotients, as for [`add`](Self::add). Integers round towards zero, and a zero among their
    /// divisors is a [`KernelFault`](crate::ErrorKind::KernelFault).
    div, div_into [other] -> T = *x / *other;
    /// `other - self`.
    rsub, rsub_into [other] -> T = *other - *x;
    /// `other / self`.
    rdiv, rdiv_into [other] -> T = *other / *x;
    /// Each element times itself.
    square, square_into [] -> T = *x * *x;
    /// Each element to a power of its own type. For integers that wraps, and a negative power rounds towards zero.
    #[doc(alias = "power")]
    pow, pow_into [exponent] -> T = power(*x, *exponent);
}

elementwise! {
    impl[T: Ordered] T, x;
    /// The remainders of [`div`](Self::div) rounded towards zero, as Rust's `%` gives them.
    rem, rem_into [other] -> T = *x % *other;
    /// The quotients rounded down, as Python's `//` gives them.
    #[doc(alias = "floor_divide")]
    floor_div, floor_div_into [other] -> T = floored::<T, false>(*x, *other);
    /// The remainders of [`floor_div`](Self::floor_div), which have the divisor's sign, as Python's `%` gives them.
    #[doc(alias = "remainder", alias = "mod")]
    floor_rem, floor_rem_into [other] -> T = floored::<T, true>(*x, *other);
}

/// The quotient, or the remainder.
#[kernel(helper)]
fn floored<T: Ordered, const REST: bool>(x: T, divisor: T) -> T {
    if const { T::DTYPE.is_real_float() && size_of::<T>() == 8 } {
        return floored_float::<f64, REST>(x.cast(), divisor.cast()).cast();
    }
    if const { T::DTYPE.is_real_float() } {
        return floored_float::<f32, REST>(x.cast(), divisor.cast()).cast();
    }
    let quotient = x / divisor;
    let rest = x - quotient * divisor;
    let is_over = (rest != T::ZERO) & ((rest < T::ZERO) != (divisor < T::ZERO));
    if REST {
        rest + if is_over { divisor } else { T::ZERO }
    } else {
        quotient - if is_over { T::ONE } else { T::ZERO }
    }
}

/// A rounded quotient's floor is at most one too great, and then the remainder has the wrong sign.
#[kernel(helper)]
#[inline(always)]
fn floored_float<T: RealFloat, const REST: bool>(x: T, divisor: T) -> T {
    let whole = (x / divisor).floor();
    // With digits to spare in the quotient, this is the remainder, and comes far sooner than that of `%`.
    let mut rest = if whole == T::ZERO { x } else { whole.mul_add(-divisor, x) };
    if REST && !(whole.abs() < T::of(0.25) / T::EPSILON && divisor.is_finite()) {
        rest = x % divisor;
    }
    let is_over = (rest != T::ZERO) & ((rest < T::ZERO) != (divisor < T::ZERO));
    if REST {
        return if is_over { rest + divisor } else { rest }.copysign(divisor);
    }
    let whole = if is_over { whole - T::ONE } else { whole };
    if x.is_infinite() & (divisor != T::ZERO) { T::NAN } else { whole }
}

#[kernel(helper)]
fn power<T: Number>(base: T, exponent: T) -> T {
    if const { T::DTYPE.is_complex() } {
        let (base, exponent) = (base.cast::<Complex64>(), exponent.cast::<Complex64>());
        let is_small_and_whole =
            exponent.im == 0.0 && exponent.re == exponent.re.trunc() && exponent.re.abs() < 100.0;
        return match base == Complex64::ZERO && exponent.re > 0.0 {
            true => T::ZERO,
            false if is_small_and_whole => base.powi(exponent.re as i32).cast(),
            false => (base.ln() * exponent).exp().cast(),
        };
    }
    if const { T::DTYPE.is_real_float() && size_of::<T>() == 8 } {
        return base.cast::<f64>().powf(exponent.cast()).cast();
    }
    if const { T::DTYPE.is_real_float() } {
        return base.cast::<f32>().powf(exponent.cast()).cast();
    }
    let (mut result, mut square, mut bits) = (T::ONE, base, exponent.cast::<i64>().unsigned_abs());
    while bits != 0 {
        result = if bits & 1 == 1 { result * square } else { result };
        (square, bits) = (square * square, bits >> 1);
    }
    if exponent.cast::<i64>() < 0 && base.cast::<i64>().unsigned_abs() != 1 {
        T::ZERO
    } else {
        result
    }
}

elementwise! {
    impl[T: Number + Neg<Output = T>] T, x;
    /// The negated elements.
    neg, neg_into [] -> T = -*x;
}

macro_rules! in_place {
    ($($name:ident, $allocating:ident: |$x:ident, $other:ident| $body:expr;)*) => {$(
        #[kernel]
        fn $name<T: Number>($x: &mut T, $other: &T) {
            *$x = $body;
        }

        impl<T: Number> TensorRef<T> {
            #[doc = concat!("[`", stringify!($allocating), "`](Self::", stringify!($allocating), ") in place. `other` is broadcast to this shape.")]
            ///
            /// There is no operator for it, since one such as `+=` could not return an error.
            pub fn $name(&mut self, other: impl TensorOrScalar<T>) -> Result<()> {
                $name::launch(self, other)
            }
        }
    )*};
}

in_place! {
    add_assign, add: |x, other| *x + *other;
    sub_assign, sub: |x, other| *x - *other;
    mul_assign, mul: |x, other| *x * *other;
    div_assign, div: |x, other| *x / *other;
}

macro_rules! operators {
    ($($type:ty),*) => {$(
        operators!(@binary $type: Add add, Sub sub, Mul mul, Div div);

        impl<T: Number + Neg<Output = T>> Neg for $type {
            type Output = Result<Tensor<T>>;

            fn neg(self) -> Self::Output {
                TensorRef::neg(&self)
            }
        }
    )*};
    (@binary $type:ty: $($trait:ident $method:ident),*) => {$(
        impl<T: Number, Other: TensorOrScalar<T>> std::ops::$trait<Other> for $type {
            type Output = Result<Tensor<T>>;

            fn $method(self, other: Other) -> Self::Output {
                TensorRef::$method(&self, other)
            }
        }
    )*};
}
operators!(Tensor<T>, &Tensor<T>, &TensorRef<T>, &TensorView<'_, T>, &TensorCow<'_, T>);

/// `number * &tensor` and the like, which the orphan rule allows only type by type.
macro_rules! scalar_first {
    ($($number:ty)*) => {$(
        scalar_first!(@tensor $number: Tensor<$number>, &Tensor<$number>, &TensorRef<$number>, &TensorView<'_, $number>, &TensorCow<'_, $number>);
    )*};
    (@tensor $number:ty: $($tensor:ty),*) => {$(
        scalar_first!(@operator $number, $tensor: Add add add, Sub sub rsub, Mul mul mul, Div div rdiv);
    )*};
    (@operator $number:ty, $tensor:ty: $($trait:ident $method:ident $reversed:ident),*) => {$(
        impl std::ops::$trait<$tensor> for $number {
            type Output = Result<Tensor<$number>>;

            // So that only programs which use it compile its kernel.
            #[inline]
            fn $method(self, tensor: $tensor) -> Self::Output {
                TensorRef::$reversed(&tensor, self)
            }
        }
    )*};
}
scalar_first!(f32 f64 f16 bf16 Complex32 Complex64 i32 i64 u32 u8);

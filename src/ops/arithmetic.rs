//! The four operations and the remainder, as methods and as operators.

use super::elementwise;
use crate::kernel::{Number, Ordered, TensorOrScalar};
use crate::{Result, Tensor, TensorCow, TensorRef, TensorView, kernel};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::ops::Neg;

elementwise! {
    impl[T: Number] T, x;
    /// The sums with another tensor's elements, broadcast as in NumPy, or with one value. Integers wrap.
    ///
    /// Each of the four operations is an operator too, whose result is a `Result`.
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
}

elementwise! {
    impl[T: Ordered] T, x;
    /// The remainders of [`div`](Self::div) rounded towards zero, as Rust's `%` gives them.
    rem, rem_into [other] -> T = *x % *other;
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

        impl<T: Number + Neg<Output = T>> Neg for &$type {
            type Output = Result<Tensor<T>>;

            fn neg(self) -> Self::Output {
                TensorRef::neg(self)
            }
        }
    )*};
    (@binary $type:ty: $($trait:ident $method:ident),*) => {$(
        impl<T: Number, Other: TensorOrScalar<T>> std::ops::$trait<Other> for &$type {
            type Output = Result<Tensor<T>>;

            fn $method(self, other: Other) -> Self::Output {
                TensorRef::$method(self, other)
            }
        }
    )*};
}
operators!(Tensor<T>, TensorRef<T>, TensorView<'_, T>, TensorCow<'_, T>);

/// `number * &tensor` and the like, which the orphan rule allows only type by type.
macro_rules! scalar_first {
    ($($number:ty)*) => {$(
        scalar_first!(@tensor $number: Tensor<$number>, TensorRef<$number>, TensorView<'_, $number>, TensorCow<'_, $number>);
    )*};
    (@tensor $number:ty: $($tensor:ty),*) => {$(
        scalar_first!(@operator $number, $tensor: Add add add, Sub sub rsub, Mul mul mul, Div div rdiv);
    )*};
    (@operator $number:ty, $tensor:ty: $($trait:ident $method:ident $reversed:ident),*) => {$(
        impl std::ops::$trait<&$tensor> for $number {
            type Output = Result<Tensor<$number>>;

            // So that only programs which use it compile its kernel.
            #[inline]
            fn $method(self, tensor: &$tensor) -> Self::Output {
                TensorRef::$reversed(tensor, self)
            }
        }
    )*};
}
scalar_first!(f32 f64 f16 bf16 Complex32 Complex64 i32 i64 u32 u8);

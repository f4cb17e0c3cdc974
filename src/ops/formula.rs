//! What the output of `formula!` calls. It wraps each operand, so that operators exist for every pair and give a `Result`.
#![allow(missing_docs)]

use crate::kernel::{Analytic, Cast, Number};
use crate::{Element, Result, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use anyaccel_core::{bail, error};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::ops::{Add, Deref, Div, Mul, Neg, Sub};

/// A tensor in a formula.
pub struct Array<'a, T>(TensorCow<'a, T>);

/// A number in a formula.
#[derive(Clone, Copy)]
pub struct Single<T>(T);

impl<T> Deref for Array<'_, T> {
    type Target = TensorRef<T>;

    fn deref(&self) -> &TensorRef<T> {
        &self.0
    }
}

impl<T> Deref for Single<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What a variable can be.
#[diagnostic::on_unimplemented(message = "a formula takes tensors and numbers, not `{Self}`")]
pub trait Variable {
    type Term<'a>
    where
        Self: 'a;

    fn term(&self) -> Self::Term<'_>;
}

impl<T: Element> Variable for T {
    type Term<'a> = Single<T>;

    fn term(&self) -> Single<T> {
        Single(*self)
    }
}

macro_rules! tensor_variables {
    ($($type:ty),*) => {$(
        tensor_variables!(@each $type, &$type, &mut $type);
    )*};
    (@each $($type:ty),*) => {$(
        impl<T: Element> Variable for $type {
            type Term<'a> = Array<'a, T> where Self: 'a;

            fn term(&self) -> Array<'_, T> {
                Array(self.view().into())
            }
        }
    )*};
}
tensor_variables!(
    Tensor<T>,
    TensorRef<T>,
    TensorView<'_, T>,
    TensorViewMut<'_, T>,
    TensorCow<'_, T>
);

/// What a call can give.
#[diagnostic::on_unimplemented(message = "a formula takes tensors and numbers, not `{Self}`")]
pub trait Outcome {
    type Term;

    fn term(self) -> Result<Self::Term>;
}

impl<V: Outcome> Outcome for Result<V> {
    type Term = V::Term;

    fn term(self) -> Result<V::Term> {
        self?.term()
    }
}

macro_rules! outcomes {
    ($([$($generics:tt)*] $type:ty => $term:ty, |$own:ident| $make:expr;)*) => {$(
        impl<$($generics)*> Outcome for $type {
            type Term = $term;

            fn term(self) -> Result<$term> {
                let $own = self;
                Ok($make)
            }
        }
    )*};
    ($($number:ty)*) => {
        outcomes!($([] $number => Single<$number>, |own| Single(own);)*);
    };
}
outcomes! {
    [T: Element] Tensor<T> => Array<'static, T>, |own| Array(own.into());
    ['a, T: Element] TensorView<'a, T> => Array<'a, T>, |own| Array(own.into());
    ['a, T: Element] TensorCow<'a, T> => Array<'a, T>, |own| Array(own);
    ['a, V: Variable + ?Sized] &'a V => V::Term<'a>, |own| own.term();
}
outcomes!(f32 f64 f16 bf16 Complex32 Complex64 i32 i64 u32 u8);

/// An integer literal, as whichever type its neighbour has.
#[inline]
pub fn whole<T: Number>(literal: i64) -> Result<Single<T>> {
    let value: T = literal.cast();
    if !T::DTYPE.real().is_real_float() && value.cast::<i64>() != literal {
        bail!(InvalidArgument, "{} cannot hold {literal}", T::DTYPE);
    }
    Ok(Single(value))
}

/// A float literal, as whichever type its neighbour has.
#[inline]
pub fn real<T: Analytic>(f32_bits: u32, as_f64: f64) -> Single<T> {
    Single(if T::DTYPE.real().size() == 4 {
        f32::from_bits(f32_bits).cast()
    } else {
        as_f64.cast()
    })
}

/// Gives the `?`s in a formula somewhere to go.
#[inline]
pub fn attempt<T>(formula: impl FnOnce() -> Result<Tensor<T>>) -> Result<Tensor<T>> {
    formula()
}

#[inline]
pub fn finish<T: Element>(Array(result): Array<'_, T>) -> Result<Tensor<T>> {
    result.into_owned()
}

macro_rules! operators {
    ($($trait:ident $method:ident $reversed:ident |$x:ident, $y:ident| $of_numbers:expr;)*) => {$(
        operators!(@one $trait $method, Array<'_, T>, Array<'_, T> => Array<'static, T>, |x, y| Outcome::term(TensorRef::$method(&x, &*y)));
        operators!(@one $trait $method, Array<'_, T>, Single<T> => Array<'static, T>, |x, y| Outcome::term(TensorRef::$method(&x, *y)));
        operators!(@one $trait $method, Single<T>, Array<'_, T> => Array<'static, T>, |x, y| Outcome::term(TensorRef::$reversed(&y, *x)));
        operators!(@one $trait $method, Single<T>, Single<T> => Single<T>, |$x, $y| Ok(Single($of_numbers)));
    )*};
    (@one $trait:ident $method:ident, $left:ty, $right:ty => $result:ty, |$x:ident, $y:ident| $body:expr) => {
        impl<T: Number> $trait<$right> for $left {
            type Output = Result<$result>;

            fn $method(self, $y: $right) -> Self::Output {
                let $x = self;
                $body
            }
        }
    };
}
operators! {
    Add add add |x, y| x.0.plus(y.0);
    Sub sub rsub |x, y| x.0.minus(y.0);
    Mul mul mul |x, y| x.0.times(y.0);
    Div div rdiv |x, y| x.0.over(y.0, 0).map_err(|_| error!(InvalidArgument, "a formula divides an integer by zero"))?;
}

impl<T: Number + Neg<Output = T>> Neg for Array<'_, T> {
    type Output = Result<Array<'static, T>>;

    fn neg(self) -> Self::Output {
        Outcome::term(TensorRef::neg(&self))
    }
}

impl<T: Number + Neg<Output = T>> Neg for Single<T> {
    type Output = Result<Self>;

    fn neg(self) -> Self::Output {
        Ok(Self(self.0.negate()))
    }
}

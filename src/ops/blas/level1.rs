//! Routines on vectors.

use super::{run, submit};
use crate::kernel::TensorOrScalar;
use crate::{Element, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops;
use anyaccel_core::ops::blas::{self, Routine, vector_length};

pub(super) fn check_vectors<T: Element, const N: usize>(vectors: [&TensorRef<T>; N]) -> Result<()> {
    let operands = vectors.map(|vector| vector.untyped().outline());
    vector_length(&operands.each_ref()).map(drop)
}

pub(super) fn mix<T: Field>(
    routine: Routine,
    x: &mut TensorRef<T>,
    y: &mut TensorRef<T>,
) -> Result<()> {
    let (x, y) = (x.untyped(), y.untyped());
    // SAFETY: the borrows give the right to write both.
    unsafe { submit(&blas::mix(routine, &x.operand()?, &y.operand()?)?, &x, &[y]) }
}

/// Exchanges the elements of two vectors.
///
/// See the [example](crate::blas#level-1).
#[doc(alias("sswap", "dswap", "cswap", "zswap"))]
pub fn swap<T: Field>(x: &mut TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
    mix(Routine::Swap, x, y)
}

/// `y = x`.
///
/// See the [example](crate::blas#level-1).
#[doc(alias("scopy", "dcopy", "ccopy", "zcopy"))]
pub fn copy<T: Field>(x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
    check_vectors([x, y]).and_then(|()| y.assign(x))
}

#[kernel]
fn scale_by<T: Field>(x: &mut T, alpha: &T) {
    *x = if alpha.imag() == T::ZERO.imag() { x.scale(alpha.real()) } else { *x * *alpha };
}

/// `x = alpha · x`. Even a zero `alpha` keeps NaN.
///
/// See the [example](crate::blas#level-1).
#[doc(alias("sscal", "dscal", "cscal", "zscal"))]
pub fn scal<T: Field>(alpha: impl TensorOrScalar<T>, x: &mut TensorRef<T>) -> Result<()> {
    check_vectors([x])?;
    match alpha.as_scalar() {
        Some(alpha) => run::<T, T, 0>(x, [], |x, []| Ok(ops::scale(x, alpha.widen()))),
        None => scale_by::launch(x, alpha),
    }
}

#[kernel]
fn scale_by_real<T: Field>(x: &mut T, alpha: &T::Part) {
    *x = x.scale(*alpha);
}

/// [`scal`] with a real factor, such as a norm: `csscal` and `zdscal`.
///
/// See the [example](crate::blas#level-1).
#[doc(alias("csscal", "zdscal"))]
pub fn rscal<T: Field>(alpha: impl TensorOrScalar<T::Part>, x: &mut TensorRef<T>) -> Result<()> {
    match alpha.as_scalar() {
        Some(alpha) => scal(T::ONE.scale(alpha), x),
        None => check_vectors([x]).and_then(|()| scale_by_real::launch(x, alpha)),
    }
}

#[kernel]
fn add_multiple<T: Field>(y: &mut T, alpha: &T, x: &T) {
    *y = if *alpha == T::ZERO { *y } else { *y + *alpha * *x };
}

/// `y += alpha · x`. If `alpha` is zero, `x` is ignored.
///
/// See the [example](crate::blas#level-1).
#[doc(alias("saxpy", "daxpy", "caxpy", "zaxpy"))]
pub fn axpy<T: Field>(
    alpha: impl TensorOrScalar<T>,
    x: &TensorRef<T>,
    y: &mut TensorRef<T>,
) -> Result<()> {
    match alpha.as_scalar() {
        Some(alpha) => run(y, [x], |y, [x]| blas::axpy(alpha.widen(), x, y)),
        None => check_vectors([x, y]).and_then(|()| add_multiple::launch(y, alpha, x)),
    }
}

/// Defines each reduction, and its twin that writes into a tensor with no axes.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $name:ident, $into:ident [$($generics:tt)*] ($([$start:ident])? $x:ident $(, $y:ident)?: $element:ty) -> $result:ty = $routine:ident;
    )*) => {$(
        $(#[$doc])*
        ///
        /// See the [example](crate::blas#level-1).
        pub fn $name<$($generics)*>(
            $($start: f32,)? $x: &TensorRef<$element> $(, $y: &TensorRef<$element>)?
        ) -> Result<Tensor<$result>> {
            $x.device().filled(&[], |result| $into($($start,)? $x, $($y,)? result))
        }

        #[doc = concat!("[`", stringify!($name), "`] into a tensor with no axes.")]
        ///
        /// See the [example](crate::blas#level-1).
        pub fn $into<$($generics)*>(
            $($start: f32,)? $x: &TensorRef<$element>, $($y: &TensorRef<$element>,)? result: &mut TensorRef<$result>,
        ) -> Result<()> {
            run(result, [$x $(, $y)?], |result, vectors| {
                blas::reduce(Routine::$routine, 0.0 $(+ $start)?, &vectors, result)
            })
        }
    )*};
}

reductions! {
    /// `Σ x·y`, with no conjugation: also `cdotu` and `zdotu`.
    #[doc(alias("sdot", "ddot", "cdotu", "zdotu", "inner"))]
    dot, dot_into [T: Field] (x, y: T) -> T = Dot;
    /// `Σ conj(x)·y`.
    #[doc(alias("cdotc", "zdotc", "vdot"))]
    dotc, dotc_into [T: Field] (x, y: T) -> T = ConjugateDot;
    /// `Σ x·y` of single-precision vectors, in double precision.
    dsdot, dsdot_into [] (x, y: f32) -> f64 = WideDot;
    /// `start + Σ x·y`, computed in double precision and then rounded.
    sdsdot, sdsdot_into [] ([start] x, y: f32) -> f32 = WideDot;
    /// The Euclidean norm. Nothing overflows or underflows on the way.
    #[doc(alias("snrm2", "dnrm2", "scnrm2", "dznrm2", "norm"))]
    nrm2, nrm2_into [T: Field] (x: T) -> T::Part = Nrm2;
    /// `Σ |re| + |im|`.
    #[doc(alias("sasum", "dasum", "scasum", "dzasum"))]
    asum, asum_into [T: Field] (x: T) -> T::Part = Asum;
    /// The first index, from 0, of the greatest `|re| + |im|`. A NaN counts only if it comes first, and
    /// an empty vector is an error.
    #[doc(alias("isamax", "idamax", "icamax", "izamax"))]
    iamax, iamax_into [T: Field] (x: T) -> i64 = Iamax;
}

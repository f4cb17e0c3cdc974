//! What a scan does with each element.

use crate::kernel;
use crate::kernel::{Cast, Number};
use anyaccel_kernels::reducers::product::{normalised, renormalised, restored};
use num_complex::Complex64;

pub const SUM: u8 = 0;
pub const PRODUCT: u8 = 1;
/// A product of real numbers whose running value is a `Complex64` of a fraction and an exponent. A part's total can then
/// be beyond the range of floats, as it may where no running product is.
pub const SCALED_PRODUCT: u8 = 2;

/// Adding −0 changes no bits.
#[kernel(helper)]
#[inline(always)]
pub fn identity<S: Number, const OP: u8>() -> S {
    if OP == SUM { Complex64::new(-0.0, -0.0).cast() } else { S::ONE }
}

#[kernel(helper)]
#[inline(always)]
pub fn lift<T: Number, S: Number, const OP: u8>(x: T) -> S {
    if const { OP == SCALED_PRODUCT && T::DTYPE.size() == 8 } {
        let (fraction, exponent) = normalised(x.cast::<f64>(), 0);
        return Complex64::new(fraction, exponent as i32 as f64).cast();
    }
    x.cast()
}

#[kernel(helper)]
#[inline(always)]
pub fn merge<S: Number, const OP: u8>(a: S, b: S) -> S {
    if const { OP == SCALED_PRODUCT } {
        let (a, b) = (a.cast::<Complex64>(), b.cast::<Complex64>());
        let (fraction, exponent) = renormalised(a.re * b.re, 0);
        return Complex64::new(fraction, a.im + b.im + exponent as i32 as f64).cast();
    }
    if OP == SUM { a + b } else { a * b }
}

#[kernel(helper)]
#[inline(always)]
pub fn finish<S: Number, O: Number, const OP: u8>(total: S) -> O {
    if const { OP == SCALED_PRODUCT && !O::DTYPE.is_complex() } {
        let total = total.cast::<Complex64>();
        return restored(total.re, total.im.clamp(-4e3, 4e3) as i32 as i64).cast();
    }
    total.cast()
}

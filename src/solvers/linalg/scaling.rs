//! Scaling by powers of two, which is exact. They are kept as exponents, so none can overflow.

use super::batch::Solve;
use crate::kernel::{Analytic, Cast};
use crate::{Field, Keep, Result, Tensor, TensorRef, kernel};
use num_complex::Complex64;

/// Stands for the exponent of zero, and of what is not finite.
pub(crate) const NO_EXPONENT: i32 = -1 << 20;

/// The greater of the parts' absolute values, and ∞ for NaN.
#[kernel(helper)]
pub(crate) fn size<T: Analytic>(x: T) -> f64 {
    if x.is_nan() {
        f64::INFINITY
    } else {
        x.real().cast::<f64>().abs().max(x.imag().cast::<f64>().abs())
    }
}

/// [`size`] written out, since a helper counts as heavy enough to wake threads for a small matrix.
#[kernel]
pub(super) fn element_size<T: Field>(x: &T) -> f64 {
    let greater = x.real().cast::<f64>().abs().max(x.imag().cast::<f64>().abs());
    if x.is_nan() { f64::INFINITY } else { greater }
}

/// The logarithm to base 2, rounded down.
#[kernel(helper)]
pub(crate) fn exponent(size: f64) -> i32 {
    if size == 0.0 || size == f64::INFINITY {
        NO_EXPONENT
    } else if size < f64::MIN_POSITIVE {
        ((size * power_of_two(64)).to_bits() >> 52) as i32 - 1023 - 64
    } else {
        (size.to_bits() >> 52) as i32 - 1023
    }
}

#[kernel(helper)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// `x · 2^by`.
#[kernel(helper)]
pub(crate) fn shifted<T: Analytic>(x: T, by: i32) -> T {
    let by = by.clamp(-3000, 3000);
    let (third, rest) = (power_of_two(by / 3), power_of_two(by - by / 3 * 2));
    let re = x.real().cast::<f64>() * third * third * rest;
    let im = x.imag().cast::<f64>() * third * third * rest;
    T::from_parts(re.cast(), im.cast())
}

#[kernel]
pub(super) fn relative_exponent<T: Field>(x: &T, unit: &i32) -> i32 {
    let own = exponent(size(*x));
    if own == NO_EXPONENT { own } else { own - *unit }
}

#[kernel]
pub(super) fn times_power_of_two<T: Analytic>(x: &T, exponent: &i32) -> T {
    shifted(*x, *exponent)
}

#[kernel]
pub(super) fn shift_each<T: Field>(x: &mut T, first: &i32, second: &i32, signs: [i32; 2]) {
    *x = shifted(*x, *first * signs[0] + *second * signs[1]);
}

/// The exponent whose square is at the end of the type's range.
pub(super) const fn half_range<T: Field>() -> i32 {
    if size_of::<T::Part>() == 4 { 64 } else { 512 }
}

/// Two to the power of [`half_range`].
pub(super) const fn root_of_range<T: Field>() -> f64 {
    f64::from_bits(((1023 + half_range::<T>()) as u64) << 52)
}

/// Whether numbers of this size leave every library room for their squares and reciprocals.
#[kernel(helper)]
pub(super) fn is_ordinary<T: Field>(exponent: i32) -> bool {
    exponent.abs() <= const { half_range::<T>() / 2 }
}

/// Each matrix of a stack as `diag(2^rows) · â · diag(2^columns)`. Both broadcast to `[count, 1, len]`.
pub(super) struct Scaling {
    pub rows: Tensor<i32>,
    pub columns: Tensor<i32>,
}

impl Scaling {
    pub(super) fn of_columns(columns: Tensor<i32>) -> Result<Self> {
        Ok(Self { rows: columns.device().zeros([])?, columns })
    }

    /// Solves with the matrices, given how to solve with `â`.
    pub(super) fn solve<T: Field>(
        scaling: Option<&Self>,
        b: &TensorRef<T>,
        x: &mut TensorRef<T>,
        solve: Solve<'_, T>,
    ) -> Result<()> {
        let Some(Self { rows, columns }) = scaling.filter(|_| !b.is_empty()) else {
            return solve(b, x);
        };
        // Each right-hand side gets a scale of its own, at which it has room both to grow and to shrink.
        let mut units = relative_exponent::with(b.mt(), rows).max_axes(Keep([2]))?;
        units.sub_assign(half_range::<T>())?;
        let mut scaled = b.try_clone()?;
        shift_each::launch(&mut scaled.view_mut().into_mt(), rows, &units, [-1, -1])?;
        solve(&scaled, x)?;
        shift_each::launch(&mut x.view_mut().into_mt(), columns, &units, [-1, 1])
    }
}

/// Brings the greatest element to about 1, and returns the exponent that it had.
#[inline]
pub(super) fn normalise(x: &mut [Complex64]) -> i32 {
    let own = exponent(x.iter().map(|&x| size(x)).fold(0.0, f64::max));
    let unit = if own == NO_EXPONENT { 0 } else { own };
    x.iter_mut().for_each(|x| *x = shifted(*x, -unit));
    unit
}

//! Scaling by powers of two, which is exact. They are kept as exponents, so none can overflow.

use crate::kernel::{Analytic, Cast};
use crate::{DType, Field, Result, Tensor, TensorRef, kernel};

/// Stands for the exponent of zero, and of what is not finite.
pub(super) const NO_EXPONENT: i32 = -1 << 20;

/// The greater of the parts' absolute values, and ∞ for NaN.
#[kernel(helper)]
pub(super) fn size<T: Analytic>(x: T) -> f64 {
    if x.is_nan() {
        f64::INFINITY
    } else {
        x.real().cast::<f64>().abs().max(x.imag().cast::<f64>().abs())
    }
}

#[kernel]
pub(super) fn element_size<T: Field>(x: &T) -> f64 {
    size(*x)
}

/// The logarithm to base 2, rounded down.
#[kernel(helper)]
pub(super) fn exponent(size: f64) -> i32 {
    if size == 0.0 || size == f64::INFINITY {
        NO_EXPONENT
    } else if size < f64::MIN_POSITIVE {
        ((size * power_of_two(64)).to_bits() >> 52) as i32 - 1023 - 64
    } else {
        (size.to_bits() >> 52) as i32 - 1023
    }
}

#[kernel(helper)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// `x · 2^by`.
#[kernel(helper)]
pub(super) fn shifted<T: Analytic>(x: T, by: i32) -> T {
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
fn shift_all<T: Analytic>(x: &mut T, by: i32) {
    *x = shifted(*x, by);
}

/// Multiplies by `2^by`.
pub(super) fn shift<T: Analytic>(x: &mut TensorRef<T>, by: i32) -> Result<()> {
    if by == 0 { Ok(()) } else { shift_all::launch(x, by) }
}

#[kernel]
pub(super) fn shift_each<T: Field>(x: &mut T, first: &i32, second: &i32, signs: [i32; 2]) {
    *x = shifted(*x, *first * signs[0] + *second * signs[1]);
}

/// The exponent whose square is at the end of the type's range.
fn half_range<T: Field>() -> i32 {
    if T::DTYPE.real() == DType::F32 { 64 } else { 512 }
}

/// Whether numbers of this size leave every library room for their squares and reciprocals.
pub(super) fn is_ordinary<T: Field>(exponent: i32) -> bool {
    exponent.abs() <= half_range::<T>() / 2
}

/// Takes `b`, and writes `x`.
type Solve<'a, T> = &'a dyn Fn(&TensorRef<T>, &mut TensorRef<T>) -> Result<()>;

/// A matrix as `diag(2^rows) · â · diag(2^columns)`. Either may be one exponent for all.
pub(super) struct Scaling {
    pub rows: Tensor<i32>,
    pub columns: Tensor<i32>,
}

impl Scaling {
    /// Solves with the matrix, given how to solve with `â`.
    pub(super) fn solve<T: Field>(
        scaling: Option<&Self>,
        b: &TensorRef<T>,
        x: &mut TensorRef<T>,
        solve: Solve<'_, T>,
    ) -> Result<()> {
        let Some(Self { rows, columns }) = scaling else { return solve(b, x) };
        // Each right-hand side gets a scale of its own, at which it has room both to grow and to shrink.
        let mut units = b.device().zeros::<i32>([&b.shape()[1..], &[1]].concat())?;
        relative_exponent::with(b.t(), rows).max_into([b.ndim() - 1], &mut units)?;
        units.sub_assign(half_range::<T>())?;
        let mut scaled = b.try_clone()?;
        shift_each::launch(&mut scaled.view_mut().into_t(), rows, &units, [-1, -1])?;
        solve(&scaled, x)?;
        shift_each::launch(&mut x.view_mut().into_t(), columns, &units, [-1, 1])
    }
}

//! Exponentials and hyperbolic functions.

use super::F;
use super::arithmetic::*;
use super::constants::{EXP, LN_2, LOG2_E};

/// Beyond this, an exponential has overflowed or is zero.
pub(super) const LIMIT: F = (BIAS as F + FRACTION_BITS as F + 3.0) * LN_2.0;
/// Beyond this, an exponential or its reciprocal vanishes beside one.
const SATURATED: F = (FRACTION_BITS as F + 4.0) * LN_2.0;

inlined! {
    fn near_zero_m1(x: F) -> F {
        (x * x).mul_add(polynomial(x, EXP), x)
    }

    /// `n` and `r` with `x = n · ln 2 + r`.
    fn reduce(x: F) -> (F, F) {
        let whole = x.mul_add(LOG2_E.0, ROUNDER) - ROUNDER;
        (whole, whole.mul_add(-LN_2.1, whole.mul_add(-LN_2.0, x)))
    }

    pub fn exp(x: F) -> F {
        let (whole, rest) = reduce(within(x, LIMIT));
        times_two_to(1.0 + near_zero_m1(rest), whole)
    }

    /// [`exp`] of a number whose result is normal.
    pub(super) fn moderate_exp(x: F) -> F {
        let (whole, rest) = reduce(x);
        (1.0 + near_zero_m1(rest)) * two_to((whole + ROUNDER).to_bits() as _)
    }

    /// `factor · exp(high + low)`, whose exponential is rounded only once, so that exact powers come out exactly.
    pub(super) fn exp_of_pair((high, low): Pair, factor: F) -> F {
        let x = within(high, LIMIT);
        let whole = x.mul_add(LOG2_E.0, ROUNDER) - ROUNDER;
        let low = whole.mul_add(-LN_2.1, pick(x == high, low, 0.0));
        let (rest, low) = ordered_sum(whole.mul_add(-LN_2.0, x), low);
        let (sum, error) = ordered_sum(1.0, rest);
        let tail = (rest * rest).mul_add(polynomial(rest, EXP), low.mul_add(sum, error));
        times_two_to((sum + tail) * factor, whole)
    }

    pub fn exp2(x: F) -> F {
        let x = within(x, LIMIT * LOG2_E.0);
        let whole = (x + ROUNDER) - ROUNDER;
        times_two_to(1.0 + near_zero_m1((x - whole) * LN_2.0), whole)
    }

    /// [`exp_m1`] of a number within [`SATURATED`].
    fn moderate_m1(x: F) -> F {
        let (whole, rest) = reduce(x);
        let power = two_to((whole + ROUNDER).to_bits() as _);
        power.mul_add(near_zero_m1(rest), power - 1.0)
    }

    pub fn exp_m1(x: F) -> F {
        let (whole, rest) = reduce(within(x, LIMIT));
        let (part, power) = (near_zero_m1(rest), times_two_to(1.0, whole));
        let moderate = power.mul_add(part, power - 1.0);
        pick(x > SATURATED, times_two_to(1.0 + part, whole), moderate).copysign(x)
    }

    pub fn sinh(x: F) -> F {
        let (whole, rest) = reduce(at_most(x.abs(), LIMIT));
        let (part, half) = (near_zero_m1(rest), times_two_to(0.5, whole));
        let grown = (half + half).mul_add(part, half + half - 1.0);
        let moderate = 0.5 * (grown + grown / (grown + 1.0));
        pick(x.abs() > SATURATED, times_two_to(1.0 + part, whole - 1.0), moderate).copysign(x)
    }

    pub fn cosh(x: F) -> F {
        let (whole, rest) = reduce(at_most(x.abs(), LIMIT));
        let half = times_two_to(1.0 + near_zero_m1(rest), whole - 1.0);
        half + 0.25 / half
    }

    pub fn tanh(x: F) -> F {
        let grown = moderate_m1(at_most(2.0 * x.abs(), SATURATED));
        (grown / (grown + 2.0)).copysign(x)
    }
}

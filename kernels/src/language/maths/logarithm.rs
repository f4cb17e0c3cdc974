//! Logarithms, powers and inverse hyperbolic functions.

use super::arithmetic::*;
use super::constants::{ATANH, ATANH_TAIL, LN_2, LOG2_E, LOG10_2, LOG10_E, THIRD};
use super::exponential::{exp, exp_of_pair};
use super::{Bits, F, Signed};

/// Beyond this, one vanishes beside the square.
const LARGE: F = two_to(FRACTION_BITS as Signed / 2 + 2);

inlined! {
    /// `n` and `f` with `x = 2^n · (1 + f)`, where `1 + f` lies between √½ and √2.
    fn split(x: F) -> (F, F) {
        const ROOT: Bits = (std::f64::consts::FRAC_1_SQRT_2 as F).to_bits();
        const RAISE: Signed = FRACTION_BITS as Signed + 1;
        let is_subnormal = x < F::MIN_POSITIVE;
        let bits = pick(is_subnormal, x * two_to(RAISE), x).to_bits();
        let bits = bits.wrapping_add(two_to(0).to_bits() - ROOT);
        let offset = pick(is_subnormal, ROUNDER + (BIAS + RAISE) as F, ROUNDER + BIAS as F);
        let exponent = F::from_bits(ROUNDER.to_bits() | bits >> FRACTION_BITS) - offset;
        (exponent, F::from_bits((bits & ((1 << FRACTION_BITS) - 1)) + ROOT) - 1.0)
    }

    /// `ln(1 + f) − f`, from `ln(1 + f) = 2 · atanh(s)` and `2s = f − f·s`.
    fn correction(f: F) -> F {
        let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
        s.mul_add((2.0 * s * s).mul_add(polynomial(s * s, ATANH), half_square), -half_square)
    }

    /// The result, unless `x` is not a positive finite number.
    fn in_domain(x: F, result: F) -> F {
        let outside = pick(x == 0.0, F::NEG_INFINITY, pick(x < 0.0, F::NAN, x));
        pick((x > 0.0) & (x < F::INFINITY), result, outside)
    }

    /// `ln(x) + small`
    fn ln_plus(x: F, small: F) -> F {
        let (exponent, f) = split(x);
        in_domain(x, exponent.mul_add(LN_2.0, f + exponent.mul_add(LN_2.1, correction(f) + small)))
    }

    pub fn ln(x: F) -> F {
        ln_plus(x, -0.0)
    }

    pub fn ln_1p(x: F) -> F {
        let sum = 1.0 + x;
        pick(sum == 1.0, x, ln_plus(sum, (x - (sum - 1.0)) / sum))
    }

    /// With extra digits, so that the base's powers give whole numbers.
    fn log_in_base(x: F, of_two: Pair, of_e: Pair) -> F {
        let (exponent, f) = split(x);
        let whole = pair_product((exponent, 0.0), of_two);
        let part = pair_product(ordered_sum(f, correction(f)), of_e);
        let (sum, error) = ordered_sum(whole.0, part.0);
        in_domain(x, sum + (error + whole.1 + part.1))
    }

    pub fn log2(x: F) -> F {
        log_in_base(x, (1.0, 0.0), LOG2_E)
    }

    pub fn log10(x: F) -> F {
        log_in_base(x, LOG10_2, LOG10_E)
    }

    /// The logarithm of a positive finite number, with as many more bits as an exponent has.
    fn ln_as_pair(x: F) -> Pair {
        let (exponent, f) = split(x);
        let divisor = ordered_sum(2.0, f);
        let reciprocal = 1.0 / divisor.0;
        let high = f * reciprocal;
        let s = (high, (-high).mul_add(divisor.1, (-high).mul_add(divisor.0, f)) * reciprocal);
        let square = pair_product(s, s);
        let factor = ordered_sum(THIRD.0, square.0.mul_add(polynomial(square.0, ATANH_TAIL), THIRD.1));
        let tail = pair_product(pair_product(square, s), factor);
        let (atanh, error) = ordered_sum(s.0, tail.0);
        let whole = pair_product((exponent, 0.0), LN_2);
        let (sum, last_error) = ordered_sum(whole.0, 2.0 * atanh);
        ordered_sum(sum, (error + s.1 + tail.1).mul_add(2.0, whole.1 + last_error))
    }

    pub fn powf(x: F, y: F) -> F {
        let (size, log) = (x.abs(), ln_as_pair(x.abs()));
        let power = exp_of_pair(pair_product((in_domain(size, log.0), log.1), (y, 0.0)), 1.0);
        let (is_whole, is_even) = (y.trunc() == y, (0.5 * y).trunc() == 0.5 * y);
        let signed = pick(is_whole & !is_even, power.copysign(x), power);
        let is_one = (y == 0.0) | (x == 1.0) | (size == 1.0) & (y.abs() == F::INFINITY);
        pick(is_one, 1.0, pick((x < 0.0) & (x > F::NEG_INFINITY) & !is_whole, F::NAN, signed))
    }

    /// An estimate, and one of Newton's steps.
    pub fn cbrt(x: F) -> F {
        let size = x.abs();
        let estimate = exp(ln(size) * THIRD.0);
        let root = (size / (estimate * estimate) - estimate).mul_add(THIRD.0, estimate);
        pick((size > 0.0) & (size < F::INFINITY), root, size).copysign(x)
    }

    pub fn asinh(x: F) -> F {
        let (size, is_large) = (x.abs(), x.abs() > LARGE);
        let less_one = size + size * size / (1.0 + size.mul_add(size, 1.0).sqrt());
        (ln_1p(pick(is_large, size - 1.0, less_one)) + pick(is_large, LN_2.0, 0.0)).copysign(x)
    }

    pub fn acosh(x: F) -> F {
        let (t, is_large) = (x - 1.0, x > LARGE);
        let less_one = t + t.mul_add(t, t + t).sqrt();
        pick(x < 1.0, F::NAN, ln_1p(pick(is_large, t, less_one)) + pick(is_large, LN_2.0, 0.0))
    }

    pub fn atanh(x: F) -> F {
        let (size, twice) = (x.abs(), 2.0 * x.abs());
        let less_one = twice + twice * size / (1.0 - size);
        pick(size > 1.0, F::NAN, 0.5 * ln_1p(less_one)).copysign(x)
    }
}

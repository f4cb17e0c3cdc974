//! The error function and the gamma function.

use super::F;
use super::arithmetic::*;
use super::constants::{ERF, ERFC, HALF_PI, LN_ERFC, LOG_GAMMA, STIRLING};
use super::exponential::{exp_of_pair, moderate_exp};
use super::logarithm::ln;
use super::trigonometric::{small_cos, small_sin};

/// Where the fits of `erf` and `erfc` end, since those have become one and zero.
const ENDS: (F, F) = if F::MANTISSA_DIGITS > 24 { (6.0, 28.0) } else { (4.0, 11.0) };
const STIRLING_START: F = 7.5;
const HALF_LN_TWO_PI: F = 0.918_938_533_204_672_8;

inlined! {
    pub fn erf(x: F) -> F {
        let size = at_most(x.abs(), ENDS.0);
        let small = size.mul_add(polynomial(size * size, ERF), size);
        pick(size < 1.0, small, 1.0 - moderate_exp(polynomial(size - 1.0, LN_ERFC))).copysign(x)
    }

    pub fn erfc(x: F) -> F {
        let size = at_most(x.abs(), ENDS.1);
        // In this form, the error near zero shrinks with the size.
        let fitted = polynomial((size / (size + 3.0)).mul_add(2.0, -1.0), ERFC);
        let tail = exp_of_pair(product(-size, size), (1.0 + fitted) / size.mul_add(2.0, 1.0));
        pick(x < 0.0, 2.0 - tail, tail)
    }

    /// `ln Γ(x)` of a number that is not negative.
    fn positive_log_gamma(x: F) -> F {
        let (whole, is_large) = (x.round_ties_even(), x >= STIRLING_START);
        // Γ(x) is Γ(2 + t) times these factors, or below 2 divided by them.
        let (t, mut factors) = (x - whole, pick(whole == 0.0, x.mul_add(x, x), pick(whole == 1.0, x, 1.0)));
        for step in [2.0, 3.0, 4.0, 5.0, 6.0] {
            factors *= pick(step < whole, t + step, 1.0);
        }
        let (log, reciprocal) = (ln(pick(is_large, x, factors)), 1.0 / x);
        let small = t.mul_add(polynomial(t, LOG_GAMMA), pick(whole < 2.0, -log, log)) + 0.0;
        let rest = reciprocal.mul_add(polynomial(reciprocal * reciprocal, STIRLING), HALF_LN_TWO_PI - 0.5);
        pick(is_large, (x - 0.5).mul_add(log - 1.0, rest), small)
    }

    /// A negative number is reflected: Γ(x) · Γ(−x) = −π / (x · sin πx).
    pub fn log_gamma(x: F) -> F {
        const PI: F = 2.0 * HALF_PI.0;
        let (positive, distance) = (positive_log_gamma(x.abs()), (x - x.round_ties_even()).abs());
        let sine = pick(distance < 0.25, small_sin((PI * distance, 0.0)), small_cos((PI * (0.5 - distance), 0.0)));
        let reflected = pick(distance > 0.0, -ln(-x * sine * (1.0 / PI)) - positive, F::INFINITY);
        pick(x < -F::EPSILON, reflected, positive)
    }
}

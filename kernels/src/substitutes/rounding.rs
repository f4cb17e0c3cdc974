//! The operations whose results IEEE 754 fixes, and shader languages do not.

use super::arithmetic::*;
use super::{Bits, F, Signed};
use crate::kernel;

const FRACTION: Bits = (1 << FRACTION_BITS) - 1;
const EXPONENT: Bits = F::INFINITY.to_bits();

#[kernel(helper)]
fn is_ordinary(x: F) -> bool {
    (x.abs().to_bits() - 1) < EXPONENT - 1
}

/// A number between 1 and 2 in size, and its power of two. Zero, infinity and NaN stay as they are.
#[kernel(helper)]
fn normalised(x: F) -> (F, Signed) {
    const RAISE: Signed = FRACTION_BITS as Signed + 1;
    let is_subnormal = x.to_bits() & EXPONENT == 0;
    let raised = pick(is_subnormal, x * two_to(RAISE), x);
    let field = ((raised.to_bits() & EXPONENT) >> FRACTION_BITS) as Signed;
    let near_one = F::from_bits(raised.to_bits() & !EXPONENT | const { (1.0 as F).to_bits() });
    (pick(is_ordinary(raised), near_one, raised), field - if is_subnormal { RAISE } else { 0 })
}

/// Whether a number is so near to one that no step of a division can overflow or underflow.
#[kernel(helper)]
fn is_moderate(x: F) -> bool {
    const LEAST: Bits = two_to(-BIAS / 3).to_bits();
    const RANGE: Bits = two_to(BIAS / 3).to_bits() - LEAST;
    (x.to_bits() << 1).wrapping_sub(LEAST << 1) < RANGE << 1
}

/// A device's own quotient can be a few ulps off, and zero where the divisor is large.
#[kernel(helper)]
pub fn refined_quotient(dividend: F, divisor: F) -> F {
    if is_moderate(divisor) & (is_moderate(dividend) | (dividend.to_bits() << 1 == 0)) {
        let reciprocal = 1.0 / divisor;
        let rough = dividend * reciprocal;
        return rough.mul_add(divisor, -dividend).mul_add(-reciprocal, rough).copysign(rough);
    }
    let ((a, above), (b, below)) = (normalised(dividend), normalised(divisor));
    let (rough, exponent) = (a / b, (above - below).clamp(2 - 2 * BIAS, 2 * BIAS));
    let refined = (-rough).mul_add(b, a).mul_add(1.0 / b, rough);
    let scaled = refined * two_to(exponent >> 1) * two_to(exponent - (exponent >> 1));
    pick(is_ordinary(a) & is_ordinary(b), scaled, rough)
}

#[kernel(helper)]
pub fn refined_sqrt(x: F) -> F {
    const FAR: Signed = BIAS / 4;
    // Unscaled, a small number's residual would underflow.
    let is_small = x < two_to(-2 * FAR);
    let raised = x * pick(is_small, two_to(2 * FAR), 1.0);
    let rough = raised.sqrt();
    let refined = (-rough).mul_add(rough, raised).mul_add(0.5 / rough, rough);
    let outside = pick(raised < 0.0, F::NAN, raised);
    pick((raised > 0.0) & is_ordinary(raised), refined * pick(is_small, two_to(-FAR), 1.0), outside)
}

/// Two halves, whose products with each other are exact.
#[kernel(helper)]
fn halves(x: F) -> Pair {
    const HALF: Bits = 1 << (FRACTION_BITS / 2);
    let high = F::from_bits(x.to_bits().wrapping_add(HALF) & !(2 * HALF - 1));
    (high, x - high)
}

/// Knuth's sum, with its rounding error.
#[kernel(helper)]
fn exact_sum(a: F, b: F) -> Pair {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

/// Dekker's product and an exact sum. Their errors are added with rounding to odd, after which the last sum rounds as if
/// it were the only one (Boldo and Melquiond).
#[kernel(helper)]
pub fn split_mul_add(a: F, b: F, c: F) -> F {
    let (x, y, product) = (halves(a), halves(b), a * b);
    let product_error = ((x.0 * y.0 - product) + x.0 * y.1 + x.1 * y.0) + x.1 * y.1;
    let (sum, sum_error) = exact_sum(product, c);
    let (error, rest) = exact_sum(sum_error, product_error);
    let is_too_large = (error.to_bits() ^ rest.to_bits()) >> (Bits::BITS - 1);
    let odd = pick(rest == 0.0, error, F::from_bits(error.to_bits().wrapping_sub(is_too_large) | 1));
    let outweighs = c.is_infinite() & a.is_finite() & b.is_finite();
    pick(is_ordinary(error), sum + odd, pick(outweighs, c, sum))
}

/// Long division, a bit at a time.
#[kernel(helper)]
pub fn remainder(dividend: F, divisor: F) -> F {
    let ((a, above), (b, below)) = (normalised(dividend), normalised(divisor));
    if !a.is_finite() | b.is_nan() | (b == 0.0) {
        return F::NAN;
    }
    if dividend.abs() < divisor.abs() {
        return dividend;
    }
    let unit = b.to_bits() & FRACTION | (FRACTION + 1);
    let mut rest = a.to_bits() & FRACTION | (FRACTION + 1);
    for _ in below..above {
        rest = if rest >= unit { rest - unit } else { rest } << 1;
    }
    let rest = if rest >= unit { rest - unit } else { rest };
    let exponent = below - BIAS - FRACTION_BITS as Signed;
    (rest as F * two_to(exponent >> 1) * two_to(exponent - (exponent >> 1))).copysign(dividend)
}

#[kernel(helper)]
pub fn floor(x: F) -> F {
    pick(x < x.trunc(), x.trunc() - 1.0, x.trunc())
}

#[kernel(helper)]
pub fn ceil(x: F) -> F {
    -floor(-x)
}

#[kernel(helper)]
pub fn round(x: F) -> F {
    let whole = x.abs().trunc();
    pick(x.abs() - whole >= 0.5, whole + 1.0, whole).copysign(x)
}

#[kernel(helper)]
pub fn round_ties_even(x: F) -> F {
    const WHOLE: F = two_to(FRACTION_BITS as Signed);
    pick(x.abs() < WHOLE, (x.abs() + WHOLE - WHOLE).copysign(x), x)
}

//! Polynomials, powers of two, and sums and products with their rounding errors.

use super::{Bits, F, Signed};

pub const FRACTION_BITS: u32 = F::MANTISSA_DIGITS - 1;
pub const BIAS: Signed = F::MAX_EXP as Signed - 1;
/// Adding it rounds to a whole number, and leaves that in the lowest bits.
pub const ROUNDER: F = (3u64 << (FRACTION_BITS - 1)) as F;

/// A number as its nearest float, and the rest.
pub type Pair = (F, F);

inlined! {
    pub fn pick(condition: bool, chosen: F, otherwise: F) -> F {
        if condition { chosen } else { otherwise }
    }

    /// NaN stays.
    pub fn at_most(x: F, limit: F) -> F {
        pick(limit < x, limit, x)
    }

    /// NaN stays.
    pub fn within(x: F, limit: F) -> F {
        at_most(pick(x < -limit, -limit, x), limit)
    }

    /// Horner's rule on the even and the odd powers apart, which halves the chain of dependent steps.
    pub fn polynomial<const N: usize>(x: F, coefficients: [F; N]) -> F {
        let (square, mut sums) = (x * x, [coefficients[0], coefficients[1]]);
        for next in 2..N {
            sums[next % 2] = sums[next % 2].mul_add(square, coefficients[next]);
        }
        sums[N % 2].mul_add(x, sums[1 - N % 2])
    }

    /// The exponent lies in the range of normal numbers.
    pub const fn two_to(exponent: Signed) -> F {
        F::from_bits((exponent.wrapping_add(BIAS) as Bits) << FRACTION_BITS)
    }

    /// `x · 2^whole` with one rounding. The whole number may be up to twice the greatest exponent.
    pub fn times_two_to(x: F, whole: F) -> F {
        let (all, half) = ((whole + ROUNDER).to_bits(), whole.mul_add(0.5, ROUNDER).to_bits());
        x * two_to(half as Signed) * two_to(all.wrapping_sub(half) as Signed)
    }

    /// The first is zero or the larger.
    pub fn ordered_sum(large: F, small: F) -> Pair {
        let sum = large + small;
        (sum, small - (sum - large))
    }

    pub fn product(a: F, b: F) -> Pair {
        (a * b, a.mul_add(b, -(a * b)))
    }

    pub fn pair_product(a: Pair, b: Pair) -> Pair {
        let (high, low) = product(a.0, b.0);
        (high, a.0.mul_add(b.1, a.1.mul_add(b.0, low)))
    }

    pub fn hypot(x: F, y: F) -> F {
        const FAR: Signed = BIAS * 3 / 4;
        let (x, y) = (x.abs(), y.abs());
        let (large, small) = (pick(x < y, y, x), pick(x < y, x, y));
        let (is_large, is_small) = (large > two_to(BIAS / 3), large < two_to(-BIAS / 3));
        let scale = pick(is_large, two_to(-FAR), pick(is_small, two_to(FAR), 1.0));
        let unit = pick(is_large, two_to(FAR), pick(is_small, two_to(-FAR), 1.0));
        let (large, small) = (large * scale, small * scale);
        let length = large.mul_add(large, small * small).sqrt() * unit;
        pick((x == F::INFINITY) | (y == F::INFINITY), F::INFINITY, length)
    }
}

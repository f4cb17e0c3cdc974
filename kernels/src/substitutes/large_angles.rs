//! Takes whole quarter turns off an angle of any size, by Payne and Hanek's method in integers, since a shader has no
//! room for the CPU's tables.

use super::arithmetic::*;
use super::constants::HALF_PI;
use super::trigonometric::{is_moderate, moderate_quadrant};
use super::{Bits, F, Signed};
use crate::kernel;
use crate::language::maths::constants::TWO_OVER_PI;
use crate::substitutes::soft_double::wide_product;

/// The last word of 2/π in which an angle's bits can start.
const LAST_START: usize = (BIAS as usize + 63 - FRACTION_BITS as usize) / 64;

/// 192 bits of 2/π, counted from the start of its table. They are selected, since an index would put that in memory.
#[kernel(helper)]
fn window(first: u32) -> [u64; 3] {
    let (table, shift) = (TWO_OVER_PI, first % 64);
    let mut words = [table[0], table[1], table[2], table[3]];
    for start in 1..LAST_START + 1 {
        for item in 0..4 {
            words[item] = if first / 64 == start as u32 { table[start + item] } else { words[item] };
        }
    }
    let [a, b, c, d] = words;
    let back = 63 - shift;
    [a << shift | b >> 1 >> back, b << shift | c >> 1 >> back, c << shift | d >> 1 >> back]
}

#[kernel(helper)]
pub fn any_quadrant(x: F) -> (Bits, Pair) {
    if is_moderate(x) {
        return moderate_quadrant(x);
    }
    let bits = x.abs().to_bits();
    let mantissa = (bits & ((1 << FRACTION_BITS) - 1) | 1 << FRACTION_BITS) as u64;
    // Earlier bits only add whole turns.
    let first = ((bits >> FRACTION_BITS) as u32).max(BIAS as u32) + 62 - BIAS as u32 - FRACTION_BITS;
    let words = window(first);
    let (middle, last) = (wide_product(mantissa, words[1]), wide_product(mantissa, words[2]));
    let low = middle.1.wrapping_add(last.0);
    let high = mantissa.wrapping_mul(words[0]).wrapping_add(middle.0 + (low < last.0) as u64);

    let quarters = (high.wrapping_add(1 << 61) >> 62) as Bits;
    let complement = ((high << 2) as i64 >> 63) as u64;
    let (high, low) = ((high << 2 | low >> 62) ^ complement, (low << 2) ^ complement);
    let zeros = (high | 1).leading_zeros();
    let top = high << zeros | low >> 1 >> (63 - zeros);
    let rest = top & (u64::MAX >> (FRACTION_BITS + 1));
    let unit = two_to(-64 - zeros as Signed);
    let unit = pick((complement != 0) != (x < 0.0), -unit, unit) + x * 0.0;
    let angle = pair_product(((top - rest) as F * unit, rest as F * unit), HALF_PI);
    (if x < 0.0 { quarters.wrapping_neg() } else { quarters }, ordered_sum(angle.0, angle.1))
}

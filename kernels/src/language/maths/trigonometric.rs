//! Trigonometric functions and their inverses.

use super::arithmetic::*;
use super::constants::{ASIN, ATAN, COS, HALF_PI, HALF_PI_REST, SIN};
use super::{Bits, F, Signed, any_quadrant};

inlined! {
    /// The sine of an angle up to π/4.
    pub(super) fn small_sin((high, low): Pair) -> F {
        high + (high * high * high).mul_add(polynomial(high * high, SIN), low)
    }

    /// The cosine of an angle up to π/4.
    pub(super) fn small_cos((high, low): Pair) -> F {
        let square = high * high;
        1.0 + square.mul_add(square.mul_add(polynomial(square, COS), -0.5), -high * low)
    }

    /// Whether [`moderate_quadrant`] can take an angle.
    pub(super) fn is_moderate(x: F) -> bool {
        x.abs() < two_to(FRACTION_BITS as Signed * 2 / 3)
    }

    /// Cody and Waite's method, which needs no table.
    pub(super) fn moderate_quadrant(x: F) -> (Bits, Pair) {
        let rounded = x.mul_add(1.0 / HALF_PI.0, ROUNDER);
        let quarters = ROUNDER - rounded;
        let exact = quarters.mul_add(HALF_PI.0, x);
        let (next, error) = product(quarters, HALF_PI.1);
        let (high, low) = ordered_sum(exact, next);
        (rounded.to_bits(), (high, quarters.mul_add(HALF_PI_REST, low + error)))
    }

    pub(super) fn cos_of((quarters, angle): (Bits, Pair)) -> F {
        let size = pick(quarters & 1 == 0, small_cos(angle), small_sin(angle));
        F::from_bits(size.to_bits() ^ (quarters.wrapping_add(1) & 2) << (Bits::BITS - 2))
    }

    pub(super) fn sin_of(x: F, (quarters, angle): (Bits, Pair)) -> F {
        pick(x == 0.0, x, cos_of((quarters.wrapping_sub(1), angle)))
    }

    pub(super) fn tan_of(x: F, (quarters, angle): (Bits, Pair)) -> F {
        let (sin, cos, is_even) = (small_sin(angle), small_cos(angle), quarters & 1 == 0);
        pick(x == 0.0, x, pick(is_even, sin, -cos) / pick(is_even, cos, sin))
    }

    pub fn sin(x: F) -> F {
        sin_of(x, any_quadrant(x))
    }

    pub fn cos(x: F) -> F {
        cos_of(any_quadrant(x))
    }

    pub fn tan(x: F) -> F {
        tan_of(x, any_quadrant(x))
    }

    /// `quarters · π/2 + angle`, for up to two quarters.
    fn after_quarters(quarters: F, angle: F) -> F {
        quarters.mul_add(HALF_PI.0, quarters.mul_add(HALF_PI.1, angle))
    }

    /// `asin |x|` up to a half, and beyond that `acos |x|`.
    fn small_inverse(x: F) -> F {
        let (size, is_small) = (x.abs(), x.abs() <= 0.5);
        let square = pick(is_small, x * x, size.mul_add(-0.5, 0.5));
        let root = pick(is_small, size, 2.0 * square.sqrt());
        (root * square).mul_add(polynomial(square, ASIN), root)
    }

    pub fn asin(x: F) -> F {
        let angle = small_inverse(x);
        pick(x.abs() <= 0.5, angle, after_quarters(1.0, -angle)).copysign(x)
    }

    pub fn acos(x: F) -> F {
        let (angle, is_small) = (small_inverse(x).copysign(x), x.abs() <= 0.5);
        after_quarters(pick(is_small, 1.0, pick(x < 0.0, 2.0, 0.0)), pick(is_small, -angle, angle))
    }

    pub fn atan2(y: F, x: F) -> F {
        let (height, width) = (y.abs(), x.abs());
        let (is_steep, is_left) = (height > width, x.is_sign_negative());
        let ratio = pick(is_steep, width, height) / pick(is_steep, height, width);
        let ratio = pick(height == width, pick(width == 0.0, 0.0, 1.0), ratio);
        let angle = (ratio * ratio * ratio).mul_add(polynomial(ratio * ratio, ATAN), ratio);
        let angle = pick(ratio == 1.0, 0.5 * HALF_PI.0, angle);
        let quarters = pick(is_steep, 1.0, pick(is_left, 2.0, 0.0));
        after_quarters(quarters, pick(is_steep != is_left, -angle, angle)).copysign(y)
    }

    pub fn atan(x: F) -> F {
        atan2(x, 1.0)
    }
}

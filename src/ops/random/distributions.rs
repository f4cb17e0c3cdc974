//! Random bits, and the numbers that are made of them. Everything is unrolled or a short loop, so that the CPU draws in
//! vectors.

use crate::kernel::{Cast, Number};
use crate::{DType, kernel};
use std::f64::consts::{LN_2, PI, SQRT_2};

/// Each kind has a stream of its own.
pub const UNIFORM: u32 = 0;
pub const NORMAL: u32 = 1;
pub const INTEGERS: u32 = 2;
pub const PERMUTATION: u32 = 3;

/// How many values one draw gives.
pub const fn per_draw(dtype: DType, kind: u32) -> usize {
    if kind == INTEGERS || dtype.size() == 8 { 2 } else { 4 }
}

/// Philox 4×32 with ten rounds (Salmon, Moraes, Dror and Shaw, 2011).
#[kernel(helper)]
#[inline(always)]
pub fn philox([mut a, mut b, mut c, mut d]: [u32; 4], seed: u64) -> [u32; 4] {
    let mut key = (seed as u32, (seed >> 32) as u32);
    for _ in 0..10 {
        let (first, second) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
        (a, b, c, d) = (
            (second >> 32) as u32 ^ b ^ key.0,
            second as u32,
            (first >> 32) as u32 ^ d ^ key.1,
            first as u32,
        );
        key = (key.0.wrapping_add(0x9e37_79b9), key.1.wrapping_add(0xbb67_ae85));
    }
    [a, b, c, d]
}

/// The top `digits` bits, as a fraction below one.
#[kernel(helper)]
#[inline(always)]
fn fraction(bits: u32, digits: u32) -> f32 {
    (bits >> (32 - digits)) as i32 as f32 * (1.0 / (1 << digits) as f32)
}

/// A fraction below one, of 53 bits.
#[kernel(helper)]
#[inline(always)]
fn wide_fraction(high: u32, low: u32) -> f64 {
    f64::from((low >> 10) as i32).mul_add(
        1.0 / (1u64 << 53) as f64,
        f64::from((high >> 1) as i32) * (1.0 / (1u64 << 31) as f64),
    )
}

/// The logarithm of a positive normal number, by the series for atanh.
#[kernel(helper)]
#[inline(always)]
fn wide_logarithm(x: f64) -> f64 {
    let exponent = ((x * SQRT_2).to_bits() >> 52) as i32 - 1023;
    let near_one = x * f64::from_bits(((1023 - exponent) as u64) << 52);
    let (s, mut series) = ((near_one - 1.0) / (near_one + 1.0), 0.0f64);
    for term in 0..11 {
        series = series.mul_add(s * s, 2.0 / f64::from(21 - 2 * term));
    }
    f64::from(exponent).mul_add(LN_2, s * series)
}

/// As [`wide_logarithm`].
#[kernel(helper)]
#[inline(always)]
fn logarithm(x: f32) -> f32 {
    let exponent = ((x * SQRT_2 as f32).to_bits() >> 23) as i32 - 127;
    let near_one = x * f32::from_bits(((127 - exponent) as u32) << 23);
    let (s, mut series) = ((near_one - 1.0) / (near_one + 1.0), 0.0f32);
    for term in 0..5 {
        series = series.mul_add(s * s, 2.0 / (9 - 2 * term) as f32);
    }
    (exponent as f32).mul_add(LN_2 as f32, s * series)
}

/// The sine and the cosine of an angle up to π/4, by so many terms of their Taylor series.
macro_rules! sine_and_cosine {
    ($name:ident, $float:ident, $terms:literal) => {
        #[kernel(helper)]
        #[inline(always)]
        fn $name(angle: $float) -> [$float; 2] {
            let (square, mut sine, mut cosine): ($float, $float, $float) =
                (angle * angle, 1.0, 1.0);
            for term in 0..$terms {
                let power = (2 * ($terms - term)) as $float;
                sine = sine.mul_add(square * (-1.0 / (power * (power + 1.0))), 1.0);
                cosine = cosine.mul_add(square * (-1.0 / (power * (power - 1.0))), 1.0);
            }
            [angle * sine, cosine]
        }
    };
}
sine_and_cosine!(sine_and_cosine, f32, 4);
sine_and_cosine!(wide_sine_and_cosine, f64, 8);

/// The Box–Muller transform. The angle is within an eighth of a turn of an axis, which the lowest two bits choose.
#[kernel(helper)]
#[inline(always)]
fn normal_pair(first: u32, second: u32) -> [f32; 2] {
    // Small fractions keep all 32 bits, since they make the tails.
    let unit = ((first >> 8) as i32 as f32).mul_add(256.0, (first & 255) as i32 as f32 + 0.5)
        * (1.0 / (1u64 << 32) as f32);
    let radius = (-2.0 * logarithm(unit)).abs().sqrt();
    let [sine, cosine] =
        sine_and_cosine((second | 3) as i32 as f32 * (PI / (1u64 << 33) as f64) as f32);
    let (sine, cosine) = (radius * sine, if second & 1 == 0 { radius } else { -radius } * cosine);
    if second & 2 == 0 { [sine, cosine] } else { [cosine, sine] }
}

/// As [`normal_pair`].
#[kernel(helper)]
#[inline(always)]
fn wide_normal_pair([a, b, c, d]: [u32; 4]) -> [f64; 2] {
    let radius = (-2.0 * wide_logarithm(1.0 - wide_fraction(a, b))).abs().sqrt();
    let [sine, cosine] = wide_sine_and_cosine((wide_fraction(c, d) - 0.5) * (PI / 2.0));
    let (sine, cosine) = (radius * sine, if d & 1 == 0 { radius } else { -radius } * cosine);
    if d & 2 == 0 { [sine, cosine] } else { [cosine, sine] }
}

/// The whole part of a 64-bit fraction times `others + 1`.
#[kernel(helper)]
#[inline(always)]
fn up_to(high: u32, low: u32, others: u64) -> u64 {
    let (high, low, upper, lower) =
        (u64::from(high), u64::from(low), others >> 32, others & 0xffff_ffff);
    let middle = high * lower + high + ((low * lower + low) >> 32);
    high * upper + (middle >> 32) + ((low * upper + (middle & 0xffff_ffff)) >> 32)
}

/// Only the first [`per_draw`] count.
#[kernel(helper)]
#[inline(always)]
pub fn draw<T: Number, const KIND: u32>(
    counter: u64,
    seed: u64,
    least: i64,
    others: u64,
) -> [T; 4] {
    let [a, b, c, d] = philox([counter as u32, (counter >> 32) as u32, KIND, 0], seed);
    if const { KIND == INTEGERS } {
        let [first, second] = [up_to(a, b, others), up_to(c, d, others)];
        return [
            least.wrapping_add(first as i64).cast(),
            least.wrapping_add(second as i64).cast(),
            T::ZERO,
            T::ZERO,
        ];
    }
    if const { T::DTYPE.size() == 8 } {
        let [first, second] = if const { KIND == NORMAL } {
            wide_normal_pair([a, b, c, d])
        } else {
            [wide_fraction(a, b), wide_fraction(c, d)]
        };
        return [first.cast(), second.cast(), T::ZERO, T::ZERO];
    }
    let digits = const {
        match T::DTYPE {
            DType::F16 => 11,
            DType::BF16 => 8,
            _ => 24,
        }
    };
    let ([a, b], [c, d]) = if const { KIND == NORMAL } {
        (normal_pair(a, b), normal_pair(c, d))
    } else {
        ([fraction(a, digits), fraction(b, digits)], [fraction(c, digits), fraction(d, digits)])
    };
    [a.cast(), b.cast(), c.cast(), d.cast()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_its_published_answers() {
        assert_eq!(philox([0; 4], 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            philox([u32::MAX; 4], u64::MAX),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }

    #[test]
    fn the_series_are_as_good_as_the_library_functions() {
        let is_near = |ours: f64, exact: f64, epsilon: f64| {
            (ours - exact).abs() <= 4.0 * epsilon * exact.abs()
        };
        for step in 1..=10_000 {
            let unit = f64::from(step) / 10_000.0;
            let [x, angle] = [unit.powi(4), PI / 2.0 * (unit - 0.5)].map(|x| f64::from(x as f32));
            let ([sine, cosine], [wide_sine, wide_cosine]) =
                (sine_and_cosine(angle as f32), wide_sine_and_cosine(angle));
            let all = [
                (logarithm(x as f32), wide_logarithm(x), x.ln()),
                (sine, wide_sine, angle.sin()),
                (cosine, wide_cosine, angle.cos()),
            ];
            for (narrow, wide, exact) in all {
                assert!(
                    is_near(narrow.into(), exact, f32::EPSILON.into())
                        && is_near(wide, exact, f64::EPSILON),
                    "{unit}"
                );
            }
        }
    }

    #[test]
    fn an_integer_is_the_top_of_the_whole_product() {
        for bits in [0, 1, 0x1234_5678_9abc_def0, u64::MAX] {
            for others in [0, 5, u32::MAX.into(), 1 << 32, 0xfedc_ba98_7654_3210, u64::MAX] {
                let exact = (u128::from(bits) * (u128::from(others) + 1)) >> 64;
                assert_eq!(u128::from(up_to((bits >> 32) as u32, bits as u32, others)), exact);
            }
        }
    }
}

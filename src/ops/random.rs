//! Random numbers. Each is a function of the seed and its position, computed with exactly rounded
//! operations alone, so every device gives the same bits.

use crate::kernel::RealFloat;
use crate::{Device, Result, Tensor, TensorRef, kernel};
use std::f64::consts::{LN_2, PI, SQRT_2};

/// Philox 4×32 with ten rounds (Salmon, Moraes, Dror and Shaw, 2011).
#[kernel(helper)]
fn philox(counter: [u64; 2], seed: u64) -> [u64; 2] {
    let [low, high] = counter;
    let (mut a, mut b, mut c, mut d) =
        (low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32);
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
    [u64::from(b) << 32 | u64::from(a), u64::from(d) << 32 | u64::from(c)]
}

/// The top `digits` bits, as a fraction below one.
#[kernel(helper)]
fn fraction(bits: u64, digits: u32) -> f64 {
    (bits >> (64 - digits)) as i64 as f64 / (1i64 << digits) as f64
}

/// The logarithm of a positive normal number, by the series for atanh.
#[kernel(helper)]
fn logarithm(x: f64) -> f64 {
    let exponent = ((x * SQRT_2).to_bits() >> 52) as i32 - 1023;
    let near_one = x * f64::from_bits(((1023 - exponent) as u64) << 52);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let mut series = 0.0;
    for term in 0..11 {
        series = series * (s * s) + 1.0 / f64::from(21 - 2 * term);
    }
    f64::from(exponent) * LN_2 + 2.0 * s * series
}

/// The sine of an angle up to π/2, by its Taylor series.
#[kernel(helper)]
fn sine(angle: f64) -> f64 {
    let mut series = 1.0;
    for term in 0..11 {
        let power = f64::from(23 - 2 * term);
        series = 1.0 - series * (angle * angle) * (1.0 / (power * (power - 1.0)));
    }
    angle * series
}

#[kernel]
fn uniform<T: RealFloat>(#[index] position: usize, seed: u64) -> T {
    let [bits, _] = philox([position as u64, 0], seed);
    T::of(fraction(bits, T::MANTISSA_DIGITS))
}

/// The Box–Muller transform.
#[kernel]
fn normal<T: RealFloat>(#[index] position: usize, seed: u64) -> T {
    let [first, second] = philox([position as u64, 1], seed);
    let radius = (-2.0 * logarithm(1.0 - fraction(first, 53))).sqrt();
    T::of(radius * sine(PI * (fraction(second, 53) - 0.5)))
}

impl Device {
    /// Random numbers, uniform from 0 up to but not including 1.
    ///
    /// Each depends only on the seed, the type and its row-major position, and has the same bits on
    /// every device. The generator is Philox 4×32-10, which is not fit for secrets.
    pub fn uniform<T: RealFloat>(
        &self,
        shape: impl AsRef<[usize]>,
        seed: u64,
    ) -> Result<Tensor<T>> {
        self.filled(shape.as_ref(), |tensor| tensor.fill_uniform(seed))
    }

    /// Normal random numbers with mean 0 and variance 1. They repeat as [`uniform`](Self::uniform)
    /// ones do, and are independent of those of the same seed.
    pub fn normal<T: RealFloat>(&self, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor<T>> {
        self.filled(shape.as_ref(), |tensor| tensor.fill_normal(seed))
    }
}

impl<T: RealFloat> TensorRef<T> {
    /// Sets the elements to those of [`Device::uniform`].
    pub fn fill_uniform(&mut self, seed: u64) -> Result<()> {
        uniform::with(seed).collect_into(self)
    }

    /// Sets the elements to those of [`Device::normal`].
    pub fn fill_normal(&mut self, seed: u64) -> Result<()> {
        normal::with(seed).collect_into(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_its_published_answers() {
        assert_eq!(philox([0; 2], 0), [0xe169_c58d_6627_e8d5, 0x9b00_dbd8_bc57_ac4c]);
        assert_eq!(philox([u64::MAX; 2], u64::MAX), [0x41c8_3b0e_408f_276d, 0x6d54_51fd_a20b_c7c6]);
    }

    #[test]
    fn the_series_are_as_good_as_the_library_functions() {
        for step in 1..=10_000 {
            let unit = f64::from(step) / 10_000.0;
            let (x, angle) = (unit.powi(4), PI * (unit - 0.5));
            assert!((logarithm(x) - x.ln()).abs() <= 4.0 * f64::EPSILON * x.ln().abs(), "{x}");
            assert!(
                (sine(angle) - angle.sin()).abs() <= 4.0 * f64::EPSILON * angle.sin().abs(),
                "{angle}"
            );
        }
    }
}

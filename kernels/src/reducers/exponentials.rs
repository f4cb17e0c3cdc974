//! The greatest value, and the sum of the exponentials of the others' distances from it, as a complex number's parts.

use super::native::{self, reducer};
use crate::{RealFloat, kernel};
use num_complex::Complex64;

#[kernel(helper)]
fn start<W: RealFloat>() -> (W, f64) {
    (W::LOWEST, 0.0)
}

#[kernel(helper)]
fn lift<W: RealFloat>(value: W, _: usize) -> (W, f64) {
    (value, 1.0)
}

#[kernel(helper)]
fn merge<W: RealFloat>(a: (W, f64), b: (W, f64)) -> (W, f64) {
    let (high, low) = if b.0 > a.0 { (b, a) } else { (a, b) };
    // Equal infinities have no distance.
    let distance = if low.0 == high.0 { W::ZERO } else { low.0 - high.0 };
    (high.0, low.1.mul_add(distance.exp().cast(), high.1))
}

#[kernel(helper)]
fn finish<W: RealFloat>((greatest, sum): (W, f64), _: usize) -> Complex64 {
    Complex64::new(greatest.cast(), sum)
}

reducer!([W: RealFloat] [W] [W] W => (W, f64) => Complex64);

//! The sum of the squared distances from the values' mean, in one pass. It loses digits unless they are near zero.

use super::native::{self, reducer};
use crate::kernel;

#[kernel(helper)]
fn start() -> [f64; 2] {
    [0.0; 2]
}

#[kernel(helper)]
fn lift(value: f64, _: usize) -> [f64; 2] {
    [value, value * value]
}

#[kernel(helper)]
fn merge([a, b]: [f64; 2], [x, y]: [f64; 2]) -> [f64; 2] {
    [a + x, b + y]
}

#[kernel(helper)]
fn finish([sum, squares]: [f64; 2], count: usize) -> f64 {
    let centred = squares - sum * (sum / count as f64);
    if (squares == f64::INFINITY) & sum.is_finite() {
        squares
    } else if centred < 0.0 {
        0.0
    } else {
        centred
    }
}

reducer!([] [] [] f64 => [f64; 2] => f64);

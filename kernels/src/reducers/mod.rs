//! The ways of combining a kernel's return values. Each is four helpers, and so has one source for
//! every device: `start` gives the state of no values, `lift` that of one, `merge` joins two states
//! in either order, and `finish` gives the result.
#![allow(clippy::extra_unused_type_parameters, clippy::eq_op)]

pub mod exponentials;
pub mod extreme;
mod native;
pub mod position;
pub mod product;
pub mod squares;

use crate::{Analytic, Cast, Number, kernel};
use anyaccel_core::Element;
pub use native::fold;
use native::reducer;
use num_complex::Complex64;

/// Adds up `T`s in `A`.
pub mod sum {
    use super::*;

    #[kernel(helper)]
    fn start<T: Element, A: Number, O: Element>() -> A {
        A::ZERO
    }

    #[kernel(helper)]
    fn lift<T: Element, A: Number, O: Element>(value: T, _: usize) -> A {
        value.cast()
    }

    #[kernel(helper)]
    fn merge<T: Element, A: Number, O: Element>(a: A, b: A) -> A {
        a + b
    }

    #[kernel(helper)]
    fn finish<T: Element, A: Number, O: Element, const MEAN: bool>(sum: A, count: usize) -> O {
        if MEAN { (sum.cast::<Complex64>() / count as f64).cast() } else { sum.cast() }
    }

    reducer!([T: Element, A: Number, O: Element, const MEAN: bool] [T, A, O] [T, A, O, MEAN] T => A => O);
}

/// The Euclidean norm of numbers whose squares an f64 can hold.
pub mod norm {
    use super::*;

    #[kernel(helper)]
    fn start<T: Analytic>() -> f64 {
        0.0
    }

    #[kernel(helper)]
    fn lift<T: Analytic>(value: T, _: usize) -> f64 {
        value.cast::<Complex64>().norm_sqr()
    }

    #[kernel(helper)]
    fn merge<T: Analytic>(a: f64, b: f64) -> f64 {
        a + b
    }

    #[kernel(helper)]
    fn finish<T: Analytic>(squares: f64, _: usize) -> T::Part {
        squares.sqrt().cast()
    }

    reducer!([T: Analytic] [T] [T] T => f64 => T::Part);
}

/// The Euclidean norm in double precision, by Blue's method: small and large numbers are scaled,
/// and their squares summed apart.
pub mod scaled_norm {
    use super::*;

    const fn two_to(power: i64) -> f64 {
        f64::from_bits(((1023 + power) as u64) << 52)
    }
    const SMALL: f64 = two_to(-511);
    const LARGE: f64 = two_to(486);
    const RAISE: f64 = two_to(537);
    const LOWER: f64 = two_to(-538);

    #[kernel(helper)]
    fn start<T: Analytic>() -> [f64; 3] {
        [0.0; 3]
    }

    #[kernel(helper)]
    fn square(x: f64) -> [f64; 3] {
        let (is_small, is_large) = (x.abs() < SMALL, x.abs() > LARGE);
        let small = if is_small { x } else { 0.0 } * RAISE;
        let middle = if is_small | is_large { 0.0 } else { x };
        let large = if is_large { x } else { 0.0 } * LOWER;
        [small * small, middle * middle, large * large]
    }

    #[kernel(helper)]
    fn lift<T: Analytic>(value: T, _: usize) -> [f64; 3] {
        let real = square(value.real().cast());
        if const { T::DTYPE.is_complex() } {
            merge::<T>(real, square(value.imag().cast()))
        } else {
            real
        }
    }

    #[kernel(helper)]
    fn merge<T: Analytic>([a, b, c]: [f64; 3], [x, y, z]: [f64; 3]) -> [f64; 3] {
        [a + x, b + y, c + z]
    }

    #[kernel(helper)]
    fn finish<T: Analytic>([small, middle, large]: [f64; 3], _: usize) -> T::Part {
        let norm = if large > 0.0 {
            (large + middle * LOWER * LOWER).sqrt() / LOWER
        } else {
            middle.sqrt().hypot(small.sqrt() / RAISE)
        };
        norm.cast()
    }

    reducer!([T: Analytic] [T] [T] T => [f64; 3] => T::Part);
}

/// Whether every value is true.
pub mod all {
    use super::*;

    #[kernel(helper)]
    fn start() -> bool {
        true
    }

    #[kernel(helper)]
    fn lift(value: bool, _: usize) -> bool {
        value
    }

    #[kernel(helper)]
    fn merge(a: bool, b: bool) -> bool {
        a & b
    }

    #[kernel(helper)]
    fn finish(all: bool, _: usize) -> bool {
        all
    }

    reducer!([] [] [] bool => bool => bool);
}

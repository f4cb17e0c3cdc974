//! Multiplies `T`s in `A`. A float's exponent is kept apart, since in a tree's order a part of the product can overflow
//! where the whole does not.

use super::native::{self, Steps, reducer};
use crate::{Cast, Number, kernel};
use anyaccel_core::DType;
use num_complex::Complex64;

const BIAS: i64 = 1023;
const EXPONENT_BITS: u64 = 0x7ff << 52;

#[kernel(helper)]
fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + BIAS) as u64) << 52)
}

#[kernel(helper)]
fn times_real<A: Number>(x: A, factor: f64) -> A {
    (x.cast::<Complex64>() * factor).cast()
}

/// Moves most of a number's exponent into a count.
#[kernel(helper)]
pub fn normalised<A: Number>(x: A, exponent: i64) -> (A, i64) {
    if const { matches!(A::DTYPE, DType::I64) } {
        return (x, 0);
    }
    let z = x.cast::<Complex64>();
    let bits =
        if const { A::DTYPE.is_complex() } { z.re.abs().max(z.im.abs()) } else { z.re.abs() }
            .to_bits();
    let own = ((bits >> 52) as i32 - BIAS as i32).clamp(-1022, 1022) as i64;
    (times_real(x, two_to(-own)), exponent + own)
}

/// [`normalised()`] for a product of a few lifted numbers, which is neither subnormal nor near overflow.
#[kernel(helper)]
pub fn renormalised<A: Number>(x: A, exponent: i64) -> (A, i64) {
    if const { !matches!(A::DTYPE, DType::F64) } {
        return normalised(x, exponent);
    }
    // Infinity and NaN are multiplied by infinity, which leaves them as they are.
    let field = x.cast::<f64>().to_bits() & EXPONENT_BITS;
    let factor = f64::from_bits(((2 * BIAS as u64) << 52).wrapping_sub(field) & EXPONENT_BITS);
    ((x.cast::<f64>() * factor).cast(), exponent + (field >> 52) as i64 - BIAS)
}

/// `x · 2^exponent`
#[kernel(helper)]
pub fn restored<A: Number>(x: A, exponent: i64) -> A {
    if const { matches!(A::DTYPE, DType::I64) } {
        return x;
    }
    let all = exponent.clamp(-2044, 2044);
    times_real(times_real(x, two_to(all >> 1)), two_to(all - (all >> 1)))
}

#[kernel(helper)]
fn start<T: Number, A: Number, O: Number>() -> (A, i64) {
    (A::ONE, 0)
}

#[kernel(helper)]
fn lift<T: Number, A: Number, O: Number>(value: T, _: usize) -> (A, i64) {
    // A narrower number cannot overflow in one product with a normalised one.
    if const { T::DTYPE.real().size() < 8 } {
        (value.cast(), 0)
    } else {
        normalised(value.cast::<A>(), 0)
    }
}

#[kernel(helper)]
fn merge<T: Number, A: Number, O: Number>(a: (A, i64), b: (A, i64)) -> (A, i64) {
    renormalised(a.0 * b.0, a.1 + b.1)
}

#[kernel(helper)]
fn finish<T: Number, A: Number, O: Number>((x, exponent): (A, i64), _: usize) -> O {
    restored(x, exponent).cast()
}

/// On the CPU. Each lane's factors are normalised four at a time, apart from its running product, which a piece is too
/// short to overflow.
#[inline(always)]
fn add_row<T: Number, A: Number, O: Number>(mut state: (A, i64), values: &[T]) -> (A, i64) {
    const LANES: usize = 8;
    const PIECE: usize = 32;
    let (groups, rest) = values.as_chunks::<{ 4 * LANES }>();
    for piece in groups.chunks(PIECE) {
        let (mut fractions, mut exponents) = ([A::ONE; LANES], [0; LANES]);
        for group in piece {
            for lane in 0..LANES {
                let four = [
                    group[lane],
                    group[lane + LANES],
                    group[lane + 2 * LANES],
                    group[lane + 3 * LANES],
                ];
                let (fraction, exponent) =
                    Own::<T, A, O>::merge((A::ONE, 0), Own::<T, A, O>::lift_four(four));
                (fractions[lane], exponents[lane]) =
                    (fractions[lane].times(fraction), exponents[lane] + exponent);
            }
        }
        // Hidden from the optimiser, which would otherwise give the lanes this tree's narrower vectors.
        let ([a, b, c, d, e, f, g, h], exponents) = std::hint::black_box((fractions, exponents));
        let fraction = a.times(e).times(c.times(g)).times(b.times(f).times(d.times(h)));
        state = Own::<T, A, O>::merge(state, (fraction, exponents.iter().sum()));
    }
    let (fours, rest) = rest.as_chunks::<4>();
    for &four in fours {
        state = Own::<T, A, O>::merge(state, Own::<T, A, O>::lift_four(four));
    }
    for &value in rest {
        state = Own::<T, A, O>::merge(state, Own::<T, A, O>::lift(value, 0));
    }
    state
}

reducer!([T: Number, A: Number, O: Number] [T, A, O] [T, A, O] T => (A, i64) => O, {
    /// The product of four lifted numbers is far from the ends of the range.
    #[inline(always)]
    fn lift_four([a, b, c, d]: [T; 4]) -> (A, i64) {
        let [a, b, c, d] = [Self::lift(a, 0), Self::lift(b, 0), Self::lift(c, 0), Self::lift(d, 0)];
        (a.0.times(b.0).times(c.0.times(d.0)), a.1 + b.1 + c.1 + d.1)
    }

    #[inline(always)]
    fn add_row(state: (A, i64), values: &[T], _: [usize; 2]) -> (A, i64) {
        add_row::<T, A, O>(state, values)
    }
});

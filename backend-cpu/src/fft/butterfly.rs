//! The butterflies of each radix, on a column of vectors that stays in registers.

use crate::vectors::Vector;
use num_complex::Complex;
use rustfft::FftNum;
use std::f64::consts::{FRAC_1_SQRT_2, PI};

#[inline(always)]
pub(super) unsafe fn load<V: Vector>(from: *const Complex<V::Lane>) -> V {
    // SAFETY: the caller vouches for a vector's worth.
    unsafe { from.cast::<V>().read_unaligned() }
}

#[inline(always)]
unsafe fn constant<V: Vector<Lane: FftNum>>(value: f64) -> V {
    // SAFETY: the caller vouches for the processor.
    unsafe { V::splat(rustfft::num_traits::FromPrimitive::from_f64(value).unwrap_or(0.into())) }
}

/// The direction of a transform, as the signs that turn swapped parts by a quarter of the circle.
#[derive(Clone, Copy)]
pub(super) struct Quarter<V>(V);

// Each of these needs only a processor that has the vector.
#[allow(unsafe_op_in_unsafe_fn)]
impl<V: Vector<Lane: FftNum>> Quarter<V> {
    #[inline(always)]
    pub(super) unsafe fn new(is_inverse: bool) -> Self {
        let sign = V::Lane::from(if is_inverse { -1 } else { 1 });
        Self(V::alternate(sign, -sign))
    }

    /// `x ± y` turned by a quarter.
    #[inline(always)]
    unsafe fn join(self, x: V, y: V) -> [V; 2] {
        let swapped = y.swap_pairs();
        [swapped.multiply_add(self.0, x), swapped.multiply_add(self.0.swap_pairs(), x)]
    }

    /// `x` turned by so many sixteenths of the circle.
    #[inline(always)]
    unsafe fn turned(self, x: V, sixteenths: usize) -> V {
        const COSINES: [f64; 5] =
            [1.0, 0.923_879_532_511_286_7, FRAC_1_SQRT_2, 0.382_683_432_365_089_8, 0.0];
        let [cosine, sine] = match sixteenths {
            0 => return x,
            4 => return x.swap_pairs().times(self.0),
            1..4 => [COSINES[sixteenths], COSINES[4 - sixteenths]],
            5..8 => [-COSINES[8 - sixteenths], COSINES[sixteenths - 4]],
            _ => [-COSINES[sixteenths - 8], -COSINES[12 - sixteenths]],
        };
        x.swap_pairs().multiply_add(self.0.times(constant(sine)), x.times(constant(cosine)))
    }

    #[inline(always)]
    unsafe fn four(self, [a, b, c, d]: [V; 4]) -> [V; 4] {
        let (even, odd, [second, fourth]) =
            (a.plus(c), b.plus(d), self.join(a.minus(c), b.minus(d)));
        [even.plus(odd), second, even.minus(odd), fourth]
    }

    #[inline(always)]
    pub(super) unsafe fn butterfly<const RADIX: usize>(self, x: &mut [V; 16]) {
        match RADIX {
            2 => [x[0], x[1]] = [x[0].plus(x[1]), x[0].minus(x[1])],
            3 => {
                let (sum, difference) =
                    (x[1].plus(x[2]), x[1].minus(x[2]).times(constant(0.75f64.sqrt())));
                [x[1], x[2]] = self.join(sum.multiply_add(constant(-0.5), x[0]), difference);
                x[0] = x[0].plus(sum);
            }
            4 => [x[0], x[1], x[2], x[3]] = self.four([x[0], x[1], x[2], x[3]]),
            5 => {
                let (c1, c2) = (constant((0.4 * PI).cos()), constant((0.8 * PI).cos()));
                let (s1, s2) = (constant((0.4 * PI).sin()), constant((0.8 * PI).sin()));
                let (outer, inner) = (x[1].plus(x[4]), x[2].plus(x[3]));
                let (far, near) = (x[1].minus(x[4]), x[2].minus(x[3]));
                let first = outer.multiply_add(c1, inner.multiply_add(c2, x[0]));
                let second = outer.multiply_add(c2, inner.multiply_add(c1, x[0]));
                [x[1], x[4]] = self.join(first, far.multiply_add(s1, near.times(s2)));
                [x[2], x[3]] = self.join(second, far.times(s2).minus(near.times(s1)));
                x[0] = x[0].plus(outer).plus(inner);
            }
            8 => {
                let (even, odd) =
                    (self.four([x[0], x[2], x[4], x[6]]), self.four([x[1], x[3], x[5], x[7]]));
                macro_rules! pairs {
                    ($($k:literal)*) => {$(
                        let turned = self.turned(odd[$k], 2 * $k);
                        [x[$k], x[$k + 4]] = [even[$k].plus(turned), even[$k].minus(turned)];
                    )*};
                }
                pairs!(0 1 2 3);
            }
            _ => {
                macro_rules! fours {
                    ($($k:literal)*) => {
                        let y = [$(self.four([x[$k], x[$k + 4], x[$k + 8], x[$k + 12]])),*];
                        $([x[$k], x[$k + 4], x[$k + 8], x[$k + 12]] = self.four([
                            y[0][$k], self.turned(y[1][$k], $k), self.turned(y[2][$k], 2 * $k), self.turned(y[3][$k], 3 * $k),
                        ]);)*
                    };
                }
                fours!(0 1 2 3);
            }
        }
    }
}

/// Repeats a statement for each index below a constant of at most 16, so that arrays stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)*) => {{$(
        if $value < $count {
            let $index: usize = $value;
            $body;
        }
    )*}};
}

pub(super) use unrolled;

/// Transposes the square of complex numbers whose rows start at `x[first]`.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector>(x: &mut [V; 16], first: usize) {
    let lanes = V::LANES / 2;
    // Each round moves one bit of an element's column into its row.
    for _ in 0..lanes.ilog2() {
        let old = *x;
        // SAFETY: the caller vouches for the processor.
        unsafe {
            unrolled!(i < lanes / 2 => {
                let pair = [old[(first + 2 * i) % 16], old[(first + 2 * i + 1) % 16]];
                [x[(first + i) % 16], x[(first + i + lanes / 2) % 16]] = pair[0].unzip_pairs(pair[1])
            })
        };
    }
}

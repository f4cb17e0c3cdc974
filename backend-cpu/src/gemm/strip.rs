//! The innermost loops of a product: a strip of the output, a few vectors wide, six rows at a time.
//!
//! A row of complex numbers counts as two, its real parts and its imaginary ones. Each multiplies `b`
//! as real numbers do, and the two sums are joined at the end.

use crate::vectors::{Job, Vector};
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// The real rows whose sums are held in registers.
pub(super) const DOWN: usize = 6;

/// Strides and the width count real numbers. Rows of `b` and `c` are packed.
#[derive(Clone, Copy)]
pub(super) struct Strip<R> {
    pub c: *mut R,
    pub a: *const R,
    pub b: *const R,
    pub c_stride: isize,
    /// Between rows, and between terms.
    pub a_strides: [isize; 2],
    pub b_stride: isize,
    pub rows: usize,
    pub width: usize,
    pub terms: usize,
    pub alpha: [R; 2],
    pub conjugate: [bool; 2],
    pub accumulate: bool,
}

/// A strip whose width takes `ACROSS` vectors.
pub(super) struct Across<'a, R, const PARTS: usize, const ACROSS: usize>(pub &'a Strip<R>);

impl<R, const PARTS: usize, const ACROSS: usize> Job<R> for Across<'_, R, PARTS, ACROSS> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = R>>(&self) {
        // SAFETY: the caller vouches for the processor and the strip.
        unsafe { multiply::<V, PARTS, ACROSS>(self.0) }
    }
}

/// # Safety
///
/// The processor has the vector, the strip's width takes `ACROSS` of them, and its memory is valid.
#[inline(always)]
unsafe fn multiply<V: Vector, const PARTS: usize, const ACROSS: usize>(strip: &Strip<V::Lane>) {
    let mut row = 0;
    // SAFETY: each block lies within the strip.
    unsafe {
        while strip.rows - row >= DOWN / PARTS {
            // Two blocks of four hide the arithmetic's latency better than six and two.
            if (strip.rows - row) * PARTS == 8 {
                break;
            }
            block::<V, PARTS, ACROSS, DOWN>(strip, row);
            row += DOWN / PARTS;
        }
        while strip.rows - row >= 4 / PARTS {
            block::<V, PARTS, ACROSS, 4>(strip, row);
            row += 4 / PARTS;
        }
        if strip.rows - row >= 2 / PARTS {
            block::<V, PARTS, ACROSS, 2>(strip, row);
            row += 2 / PARTS;
        }
        if PARTS == 1 && strip.rows > row {
            block::<V, PARTS, ACROSS, 1>(strip, row);
        }
    }
}

// Indices keep these loops free of closures, which would not inherit the caller's vector features.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn block<V: Vector, const PARTS: usize, const ACROSS: usize, const ROWS: usize>(
    strip: &Strip<V::Lane>,
    first_row: usize,
) {
    let &Strip { a_strides: [row_stride, term_stride], b_stride, c_stride, .. } = strip;
    let last_lanes = strip.width - (ACROSS - 1) * V::LANES;
    // SAFETY: the caller vouches for the strip, and the last vector of a row touches only its lanes.
    unsafe {
        let (mut a, mut b) = (strip.a.offset(first_row as isize * row_stride), strip.b);
        let c = strip.c.offset(first_row as isize * c_stride);
        if strip.terms >= 64 {
            for row in 0..ROWS / PARTS {
                for byte in (0..=ACROSS * size_of::<V>()).step_by(64) {
                    _mm_prefetch::<_MM_HINT_T0>(
                        c.offset(row as isize * c_stride).cast::<i8>().wrapping_add(byte),
                    );
                }
            }
        }
        let (zero, mask) = (V::splat(0.into()), V::mask(last_lanes));
        let mut sums = [[zero; ACROSS]; ROWS];
        macro_rules! add_terms {
            ($last:ident => $load:expr) => {
                for _ in 0..strip.terms {
                    let $last = b.add((ACROSS - 1) * V::LANES);
                    let mut factors = [$load; ACROSS];
                    for j in 0..ACROSS - 1 {
                        factors[j] = b.cast::<V>().add(j).read_unaligned();
                    }
                    for i in 0..ROWS {
                        let x =
                            V::splat(*a.offset((i / PARTS) as isize * row_stride).add(i % PARTS));
                        for j in 0..ACROSS {
                            sums[i][j] = x.multiply_add(factors[j], sums[i][j]);
                        }
                    }
                    (a, b) = (a.wrapping_offset(term_stride), b.wrapping_offset(b_stride));
                }
            };
        }
        if last_lanes == V::LANES {
            add_terms!(last => last.cast::<V>().read_unaligned());
        } else {
            add_terms!(last => V::load_some(last, mask));
        }

        // a · conj(b) is conj(conj(a) · b).
        let one = V::Lane::from(1);
        let sign = |is_negative: bool| if is_negative { -one } else { one };
        let (inner, outer) =
            (sign(strip.conjugate[0] != strip.conjugate[1]), sign(strip.conjugate[1]));
        let [re, im] = strip.alpha;
        let weight = if PARTS == 1 { V::splat(re) } else { V::alternate(re, outer * re) };
        for i in 0..ROWS / PARTS {
            for j in 0..ACROSS {
                let mut sum = sums[i * PARTS][j];
                if PARTS == 2 {
                    sum = sums[i * PARTS + PARTS - 1][j]
                        .swap_pairs()
                        .multiply_add(V::alternate(-inner, inner), sum);
                }
                let (at, is_whole) = (
                    c.offset(i as isize * c_stride).add(j * V::LANES),
                    j + 1 < ACROSS || last_lanes == V::LANES,
                );
                let mut result = match (strip.accumulate, is_whole) {
                    (false, _) => sum.times(weight),
                    (true, true) => sum.multiply_add(weight, at.cast::<V>().read_unaligned()),
                    (true, false) => sum.multiply_add(weight, V::load_some(at, mask)),
                };
                // A real weight must not turn an infinite part into NaN.
                if PARTS == 2 && im != 0.into() {
                    result = sum.swap_pairs().multiply_add(V::alternate(-outer * im, im), result);
                }
                if is_whole {
                    at.cast::<V>().write_unaligned(result)
                } else {
                    result.store_some(at, mask)
                }
            }
        }
    }
}

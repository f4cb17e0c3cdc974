//! The [jobs](super::jobs) in x86-64's vectors.
//!
//! There are no closures or iterator adaptors here, which would not inherit the vector's instructions.
#![allow(clippy::needless_range_loop)]

use super::butterfly::{Quarter, load, transpose, unrolled};
use super::jobs::{Butterflies, Kernels, Rows, Turn, Untangle};
use crate::vectors::{Job, Lane, Vector};
use num_complex::Complex;
use rustfft::FftNum;
use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

/// Distant rows are fetched this many butterflies ahead.
const AHEAD: isize = 2;

/// The kernels that this processor can run, widest first.
pub(super) fn available<T: Lane + FftNum>() -> impl Iterator<Item = Kernels<T>> {
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let widest = is_x86_feature_detected!("avx512f").then(kernels::<T, T::Avx512>);
    widest.into_iter().chain(has_avx2.then(kernels::<T, T::Avx2>))
}

fn kernels<T: Lane + FftNum, V: Vector<Lane = T>>() -> Kernels<T> {
    Kernels {
        lanes: V::LANES / 2,
        greatest_radix: 4 * V::ACROSS,
        // With AVX2 our only gain is that threads can share the row.
        shortest_row: if V::ACROSS > 2 { 1 << 12 } else { 1 << 19 },
        short_rows: super::short::plan,
        // SAFETY: the processor has the vector, and the caller vouches for the job.
        butterflies: |job| unsafe {
            match job.radix {
                2 => V::run(&Radix::<T, 2>(job)),
                3 => V::run(&Radix::<T, 3>(job)),
                4 => V::run(&Radix::<T, 4>(job)),
                5 => V::run(&Radix::<T, 5>(job)),
                16 if V::ACROSS > 2 => V::run(&Radix::<T, 16>(job)),
                _ => V::run(&Radix::<T, 8>(job)),
            }
        },
        // SAFETY: as above.
        turn: |job| unsafe { V::run(job) },
        // SAFETY: as above.
        untangle: |job| unsafe { V::run(job) },
    }
}

struct Radix<'a, T, const RADIX: usize>(&'a Butterflies<T>);

/// Gives the rows in turn, by one addition each. The compiler must not see through it, or it keeps a
/// pointer for every row, on the stack.
struct Cursor<T>(*mut Complex<T>, isize);

impl<T> Cursor<T> {
    #[inline(always)]
    fn next(&mut self) -> *mut Complex<T> {
        let mut address = self.0.addr();
        // SAFETY: it is no instruction at all.
        unsafe {
            std::arch::asm!("/* {0} */", inout(reg) address, options(nomem, nostack, preserves_flags))
        };
        let row = self.0.with_addr(address);
        self.0 = row.wrapping_offset(self.1);
        row
    }
}

impl<T> Rows<T> {
    #[inline(always)]
    fn fetch_ahead<const RADIX: usize>(&self, first: *mut Complex<T>) {
        if self.are_distant {
            let mut rows = Cursor(first.wrapping_offset(AHEAD * self.advance), self.stride);
            for _ in 0..RADIX {
                // SAFETY: every x86-64 processor has the instruction, which cannot fault.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(rows.next().cast()) };
            }
        }
    }
}

impl<T: Lane + FftNum, const RADIX: usize> Job<T> for Radix<'_, T, RADIX> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let &Butterflies { from, to, order, twiddles, width, .. } = self.0;
        let (lanes, one) = (V::LANES / 2, T::from(1));
        let scales = self.0.scale != one;
        // SAFETY: the caller vouches for the job, and a row's last vector touches only its lanes.
        unsafe {
            let (quarter, scale) = (Quarter::<V>::new(self.0.is_inverse), V::splat(self.0.scale));
            let mask = V::mask(2 * ((width - 1) % lanes + 1));
            for block in 0..self.0.blocks as isize {
                for index in 0..self.0.count {
                    let place = if order.is_null() { index } else { *order.add(index) as usize };
                    let mut source = from
                        .first
                        .offset(block * self.0.block_stride + index as isize * from.advance);
                    let mut target =
                        to.first.offset(block * self.0.block_stride + place as isize * to.advance);
                    let own = twiddles.wrapping_add(index * (RADIX - 1)).wrapping_sub(1);
                    let mut left = width;
                    while left > 0 {
                        from.fetch_ahead::<RADIX>(source);
                        to.fetch_ahead::<RADIX>(target);
                        let (mut inputs, mut outputs) =
                            (Cursor(source, from.stride), Cursor(target, to.stride));
                        let mut x = [scale; 16];
                        if left >= lanes {
                            unrolled!(j < RADIX => x[j] = load(inputs.next()));
                        } else {
                            unrolled!(j < RADIX => x[j] = V::load_some(inputs.next().cast(), mask));
                        }
                        // The first butterfly's factors are ones.
                        if !twiddles.is_null() && index > 0 {
                            unrolled!(j < RADIX => if j > 0 { x[j] = x[j].times_parts(V::splat((*own.wrapping_add(j)).re), V::splat((*own.wrapping_add(j)).im)) });
                        }
                        quarter.butterfly::<RADIX>(&mut x);
                        if scales {
                            unrolled!(j < RADIX => x[j] = x[j].times(scale));
                        }
                        if left >= lanes {
                            unrolled!(j < RADIX => outputs.next().cast::<V>().write_unaligned(x[j]));
                        } else {
                            unrolled!(j < RADIX => x[j].store_some(outputs.next().cast(), mask));
                        }
                        (source, target, left) = (
                            source.wrapping_add(lanes),
                            target.wrapping_add(lanes),
                            left.saturating_sub(lanes),
                        );
                    }
                }
            }
        }
    }
}

impl<T: Lane> Job<T> for Turn<T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let (lanes, mut twiddles, mut column) = (V::LANES / 2, self.twiddles, 0);
        // SAFETY: the caller vouches for the job, and only the rows and columns that exist are written.
        unsafe {
            while column < self.columns {
                let mut row = 0;
                while row < self.rows {
                    let mut x = [V::splat(0.into()); 16];
                    unrolled!(i < lanes => {
                        let [re, im] = load::<V>(twiddles.add(i * lanes)).parts();
                        x[i] = load::<V>(self.from.add((row + i) * self.from_stride + column)).times_parts(re, im)
                    });
                    transpose(&mut x, 0);
                    let to = self.to.add(column * self.rows + row);
                    if row + lanes <= self.rows && column + lanes <= self.columns {
                        unrolled!(i < lanes => to.add(i * self.rows).cast::<V>().write_unaligned(x[i]));
                    } else {
                        let mask = V::mask(2 * lanes.min(self.rows - row));
                        unrolled!(i < lanes => if column + i < self.columns { x[i].store_some(to.add(i * self.rows).cast(), mask) });
                    }
                    (twiddles, row) = (twiddles.add(lanes * lanes), row + lanes);
                }
                column += lanes;
            }
        }
    }
}

impl<T: Lane> Job<T> for Untangle<T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let (lanes, mut k) = (V::LANES / 2, 1);
        // SAFETY: the caller vouches for the job, whose two ends do not meet.
        unsafe {
            let conjugating = V::alternate(1.into(), (-1).into());
            let (scale, conjugating_scale) =
                (V::splat(self.scale), V::alternate(self.scale, -self.scale));
            while k <= self.count {
                let mirror = self.half - k - (lanes - 1);
                let (x, y) = (
                    load::<V>(self.from.add(k)),
                    load::<V>(self.from.add(mirror)).reverse_pairs().times(conjugating),
                );
                let [re, im] = load::<V>(self.twiddles.add(k)).parts();
                let (even, odd) = (x.plus(y), x.minus(y).times_parts(re, im));
                self.to.add(k).cast::<V>().write_unaligned(even.plus(odd).times(scale));
                self.to
                    .add(mirror)
                    .cast::<V>()
                    .write_unaligned(even.minus(odd).times(conjugating_scale).reverse_pairs());
                k += lanes;
            }
        }
    }
}

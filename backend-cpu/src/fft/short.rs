//! Short packed rows, by Stockham's algorithm in AVX2. All passes run in one call, with no masks and no tables of
//! places, since at these lengths the way to the arithmetic takes as long as the arithmetic.
//!
//! The first pass takes neighbouring columns in a vector, and transposes its results. That leaves every later pass
//! with whole vectors of transforms that share their twiddles.

use super::butterfly::{Quarter, load, transpose, unrolled};
use super::columns::radices;
use super::jobs::ShortRows;
use super::roots::Roots;
use crate::vectors::{Job, Lane, Vector};
use num_complex::Complex;
use rustfft::FftNum;
use std::mem::MaybeUninit;

/// A longer row and its spare would be far beyond the first-level cache.
const MAX_LEN: usize = 2048;
/// In double precision, RustFFT has hand-written code for the lengths below this that have no factor of 5.
const MIN_DOUBLE_LEN: usize = 48;

/// A plan for AVX2, if it is quicker than RustFFT's.
pub(super) fn plan<T: Lane + FftNum>(
    len: usize,
    is_inverse: bool,
) -> Option<Box<dyn ShortRows<T>>> {
    let gains = len.is_multiple_of(5)
        || size_of::<T>() == 8 && len >= MIN_DOUBLE_LEN && !len.is_power_of_two();
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let plan = (gains && has_avx2 && len <= MAX_LEN).then(|| Short::new(len, is_inverse))??;
    Some(Box::new(plan))
}

struct Short<T> {
    len: usize,
    is_inverse: bool,
    /// Each pass's radix, and its number of butterflies with different twiddles.
    passes: Vec<[usize; 2]>,
    /// In the order of their use. The first pass has a vector of real parts and one of imaginary parts for each.
    twiddles: Vec<Complex<T>>,
}

impl<T: Lane + FftNum> Short<T> {
    fn new(len: usize, is_inverse: bool) -> Option<Self> {
        let (lanes, roots) = (T::Avx2::LANES / 2, Roots::new(len, is_inverse));
        let mut radices = radices(len, 8)?;
        if radices.len() < 2 || !len.is_multiple_of(4) || len / radices[0] < lanes {
            return None;
        }
        radices[1..].reverse();
        let (mut passes, mut twiddles, mut count) = (Vec::new(), Vec::new(), len);
        for radix in radices {
            let step = len / count;
            count /= radix;
            if passes.is_empty() {
                for first in (0..count).step_by(lanes).map(|first| first.min(count - lanes)) {
                    for j in 1..radix {
                        let own = (first..first + lanes).map(|column| roots.get::<T>(j * column));
                        twiddles.extend(own.clone().map(|root| Complex::new(root.re, root.re)));
                        twiddles.extend(own.map(|root| Complex::new(root.im, root.im)));
                    }
                }
            } else {
                let powers = (0..count).flat_map(|k| (1..radix).map(move |j| j * k * step));
                twiddles.extend(powers.map(|power| roots.get::<T>(power)));
            }
            passes.push([radix, count]);
        }
        Some(Self { len, is_inverse, passes, twiddles })
    }
}

impl<T: Lane + FftNum> ShortRows<T> for Short<T> {
    unsafe fn run(&self, [from, to]: [*mut Complex<T>; 2], count: usize, scale: T) {
        // SAFETY: `plan` has seen that the processor has AVX2, and the caller vouches for the rows.
        unsafe { T::Avx2::run(&Rows { plan: self, from, to, count, scale }) }
    }
}

struct Rows<'a, T> {
    plan: &'a Short<T>,
    from: *mut Complex<T>,
    to: *mut Complex<T>,
    count: usize,
    scale: T,
}

#[repr(align(64))]
struct Spare<T>(#[allow(dead_code)] [Complex<T>; MAX_LEN]);

impl<T: Lane + FftNum> Job<T> for Rows<'_, T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let (Short { len, is_inverse, passes, twiddles }, mut spare) =
            (self.plan, MaybeUninit::<Spare<T>>::uninit());
        // SAFETY: the caller vouches for the rows, the spare has room for one, and each pass writes all of its side.
        unsafe {
            let (quarter, spare) =
                (Quarter::<V>::new(*is_inverse), spare.as_mut_ptr().cast::<Complex<T>>());
            for row in 0..self.count {
                let (from, to) = (self.from.add(row * len), self.to.add(row * len));
                let mut pass =
                    Pass { quarter, from, to: spare, twiddles: twiddles.as_ptr(), width: 1 };
                let Some((&[first, count], later)) = passes.split_first() else { return };
                if first == 4 {
                    pass.first::<4>(count)
                } else {
                    pass.first::<8>(count)
                }
                // The output may not be aligned to vectors, so it is left alone while the spare has room for two rows.
                let other = if 2 * len <= MAX_LEN { spare.add(*len) } else { to };
                (pass.from, pass.to, pass.width) = (spare, other, first);
                for &[radix, count] in later {
                    macro_rules! radices {
                        ($($radix:pat => $constant:literal),*) => {
                            match radix {
                                $($radix if count == 1 => pass.last::<$constant>(to, self.scale),
                                $radix => pass.middle::<$constant>(count),)*
                            }
                        };
                    }
                    radices!(2 => 2, 3 => 3, 4 => 4, 5 => 5, _ => 8);
                    (pass.from, pass.to, pass.width) = (pass.to, pass.from, pass.width * radix);
                }
            }
        }
    }
}

struct Pass<V: Vector> {
    quarter: Quarter<V>,
    from: *mut Complex<V::Lane>,
    to: *mut Complex<V::Lane>,
    /// The next ones to use.
    twiddles: *const Complex<V::Lane>,
    /// How many transforms lie side by side, which is the product of the radices so far.
    width: usize,
}

// Each of these needs the vector, and the rows and twiddles of its plan.
#[allow(unsafe_op_in_unsafe_fn)]
impl<V: Vector<Lane: FftNum>> Pass<V> {
    #[inline(always)]
    unsafe fn butterfly<const RADIX: usize>(&self, first: usize, stride: usize) -> [V; 16] {
        let mut x = [V::splat(0.into()); 16];
        unrolled!(j < RADIX => x[j] = load(self.from.add(first + j * stride)));
        self.quarter.butterfly::<RADIX>(&mut x);
        x
    }

    #[inline(always)]
    unsafe fn first<const RADIX: usize>(&mut self, count: usize) {
        let (lanes, mut next) = (V::LANES / 2, 0);
        while next < count {
            // The last vector may overlap the one before it.
            let column = next.min(count - lanes);
            let mut x = self.butterfly::<RADIX>(column, count);
            unrolled!(j < RADIX => if j > 0 {
                x[j] = x[j].times_parts(load(self.twiddles), load(self.twiddles.add(lanes)));
                self.twiddles = self.twiddles.add(2 * lanes);
            });
            unrolled!(square < RADIX / lanes => transpose(&mut x, square * lanes));
            unrolled!(j < RADIX => {
                let to = self.to.add((column + j % lanes) * RADIX + j / lanes * lanes);
                to.cast::<V>().write_unaligned(x[j])
            });
            next += lanes;
        }
    }

    #[inline(always)]
    unsafe fn middle<const RADIX: usize>(&mut self, count: usize) {
        let width = self.width;
        for index in 0..count {
            let mut column = 0;
            while column < width {
                let mut x = self.butterfly::<RADIX>(index * width + column, count * width);
                unrolled!(j < RADIX => {
                    if j > 0 {
                        let Complex { re, im } = *self.twiddles.add(j.saturating_sub(1));
                        x[j] = x[j].times_parts(V::splat(re), V::splat(im));
                    }
                    self.to.add((index * RADIX + j) * width + column).cast::<V>().write_unaligned(x[j])
                });
                column += V::LANES / 2;
            }
            self.twiddles = self.twiddles.add(RADIX - 1);
        }
    }

    /// Each butterfly writes the places that it has read, so `to` may be either side.
    #[inline(always)]
    unsafe fn last<const RADIX: usize>(&self, to: *mut Complex<V::Lane>, scale: V::Lane) {
        let (width, mut column) = (self.width, 0);
        while column < width {
            let x = self.butterfly::<RADIX>(column, width);
            unrolled!(j < RADIX => to.add(j * width + column).cast::<V>().write_unaligned(x[j].times(V::splat(scale))));
            column += V::LANES / 2;
        }
    }
}

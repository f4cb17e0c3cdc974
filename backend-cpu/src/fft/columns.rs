//! Transforms a few neighbouring columns of a matrix at once, one in each lane of a vector.
//!
//! The first pass reads the matrix and the last writes it. In between, the columns rest in a block
//! that stays in the cache, so a strided axis costs one trip through memory.

use super::jobs::{Butterflies, Kernels, Rows};
use super::roots::Roots;
use num_complex::Complex;
use rustfft::FftNum;

/// A block holds this much of each row, if it then stays within its size.
const ROW_BYTES: usize = 512;
const BLOCK_BYTES: usize = 512 << 10;
const LONGEST: usize = 8192;
/// Columns that span more than this are not expected in the cache.
const NEAR_BYTES: usize = 256 << 10;

pub(crate) struct Columns<T> {
    pub(super) len: usize,
    /// The most columns at a time, a whole number of vectors.
    pub(super) width: usize,
    pub(super) kernels: Kernels<T>,
    is_inverse: bool,
    /// Each pass's radix and twiddles.
    passes: Vec<(usize, Vec<Complex<T>>)>,
    /// Where the first pass puts each butterfly, so that the others can work in place.
    order: Vec<u32>,
}

/// The radices for a length that has no prime factor above 5.
pub(super) fn radices(len: usize, greatest: usize) -> Option<Vec<usize>> {
    let (twos, mut odd) = (len.trailing_zeros(), len.checked_shr(len.trailing_zeros())?);
    let passes = twos.div_ceil(greatest.ilog2());
    let mut radices: Vec<usize> =
        (0..passes).rev().map(|pass| 1 << ((twos + pass) / passes)).collect();
    for prime in [5, 3] {
        while odd.is_multiple_of(prime) {
            radices.push(prime);
            odd /= prime;
        }
    }
    (odd == 1 && (2..=LONGEST).contains(&len)).then_some(radices)
}

impl<T: FftNum> Columns<T> {
    pub(super) fn new(len: usize, is_inverse: bool, kernels: Kernels<T>) -> Option<Self> {
        let (radices, roots) = (radices(len, kernels.greatest_radix)?, Roots::new(len, is_inverse));
        let (mut passes, mut order, mut done) = (Vec::new(), vec![0], 1);
        for radix in radices {
            let step = len / (done * radix);
            let twiddles = (0..done).flat_map(|k| (1..radix).map(move |j| j * k * step));
            if done > 1 {
                let size = order.len() as u32;
                order = order
                    .iter()
                    .flat_map(|&place| (0..radix as u32).map(move |j| place + j * size))
                    .collect();
            }
            passes.push((radix, twiddles.map(|power| roots.get(power)).collect()));
            done *= radix;
        }
        let width = (BLOCK_BYTES / len).min(ROW_BYTES) / size_of::<Complex<T>>() / kernels.lanes
            * kernels.lanes;
        Some(Self { len, width, kernels, is_inverse, passes, order })
    }

    /// The complex numbers in a block, whose rows are filled up to a whole number of vectors.
    pub(super) fn block_len(&self) -> usize {
        self.len.next_multiple_of(self.kernels.lanes) * self.width
    }

    /// Each side is its first element and the stride between its rows.
    ///
    /// # Safety
    ///
    /// Both sides have `width` columns, which is at most the plan's, and are the same or apart. `block`
    /// has room for one. It may be the output, with the plan's width as its stride.
    pub(super) unsafe fn run(
        &self,
        [from, to]: [(*mut Complex<T>, isize); 2],
        width: usize,
        scale: T,
        block: *mut Complex<T>,
    ) {
        let inner = (block, self.width as isize);
        let rows =
            |(first, stride): (*mut Complex<T>, isize), advance: usize, spacing: usize| Rows {
                first,
                advance: advance as isize * stride,
                stride: spacing as isize * stride,
                are_distant: first != block
                    && stride.unsigned_abs() * self.len * size_of::<Complex<T>>() > NEAR_BYTES,
            };
        let (mut done, mut blocks) = (1, self.len);
        for (index, &(radix, ref twiddles)) in self.passes.iter().enumerate() {
            let is_last = index + 1 == self.passes.len();
            let (target, scale) = if is_last { (to, scale) } else { (inner, T::one()) };
            blocks = if is_last { 1 } else { blocks / radix };
            let mut job = Butterflies {
                from: rows(inner, 1, done),
                to: rows(target, 1, done),
                radix,
                count: done,
                blocks,
                block_stride: (done * radix * self.width) as isize,
                order: std::ptr::null(),
                twiddles: twiddles.as_ptr(),
                width,
                scale,
                is_inverse: self.is_inverse,
            };
            if index == 0 {
                (job.from, job.to) = (rows(from, 1, blocks), rows(target, radix, 1));
                (job.count, job.blocks) = (blocks, 1);
                (job.order, job.twiddles) = (self.order.as_ptr(), std::ptr::null());
            }
            // SAFETY: the caller vouches for both sides and the block, and the tables are this pass's.
            unsafe { (self.kernels.butterflies)(&job) };
            done *= radix;
        }
    }
}

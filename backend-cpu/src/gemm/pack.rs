//! Copies a block of a factor into panels that lie in the order in which they are read.

use super::Matrix;
use std::arch::x86_64::*;

/// Writes panels of `width` columns, each by rows. The last one's spare room is left as it is.
///
/// # Safety
///
/// The processor has AVX2, the block is valid memory of `E`, and `packed` has room for whole panels.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn pack<E: Copy>(block: &Matrix, width: usize, packed: *mut E) {
    // A few rows at a time, so that whole cache lines are read whichever way the block lies.
    let step = if block.column_stride == 1 { 8 } else { 128 / size_of::<E>() };
    for start in (0..block.rows).step_by(step) {
        let rows = start..block.rows.min(start + step);
        for first in (0..block.columns).step_by(width) {
            let part = block.block::<E>(rows.clone(), first..block.columns.min(first + width));
            // SAFETY: the part lies within the block, and its place within the panel.
            unsafe {
                let to = packed.add(first * block.rows + start * width);
                if block.column_stride == 1 {
                    copy_rows(&part, to, width)
                } else {
                    gather(&part, to, width)
                }
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn copy_rows<E>(part: &Matrix, to: *mut E, width: usize) {
    // Lengths that are known when compiling need no call, which would take longer than the copy.
    macro_rules! in_bytes {
        ($($known:literal),*) => {
            match part.columns * size_of::<E>() {
                $($known => in_bytes!(@copy $known),)*
                bytes => in_bytes!(@copy bytes),
            }
        };
        (@copy $bytes:expr) => {
            for row in 0..part.rows {
                // Short runs of many rows are beyond the processor's own foresight.
                _mm_prefetch::<_MM_HINT_T1>(part.at::<E>(row + 16, 0).cast());
                // SAFETY: the caller vouches for both rows.
                unsafe { to.add(row * width).cast::<u8>().copy_from_nonoverlapping(part.at::<E>(row, 0).cast(), $bytes) }
            }
        };
    }
    in_bytes!(24, 48, 64, 256)
}

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather<E: Copy>(part: &Matrix, to: *mut E, width: usize) {
    let turns = part.row_stride == 1 && size_of::<E>() <= 8;
    let (rows, columns) = if turns { (part.rows / 4 * 4, part.columns / 4 * 4) } else { (0, 0) };
    // SAFETY: the indices lie within the part, and the caller has room for it.
    unsafe {
        for column in (0..columns).step_by(4) {
            for row in (0..rows).step_by(4) {
                transpose_four(
                    part.at::<E>(row, column),
                    part.column_stride,
                    to.add(row * width + column),
                    width,
                );
            }
        }
        for column in if rows == part.rows { columns } else { 0 }..part.columns {
            for row in if column < columns { rows } else { 0 }..part.rows {
                to.add(row * width + column).write(*part.at(row, column));
            }
        }
    }
}

/// For elements of 4 or 8 bytes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn transpose_four<E>(from: *const E, from_stride: isize, to: *mut E, to_stride: usize) {
    // SAFETY: the caller vouches for four rows of four on each side.
    unsafe {
        let (from, to) = (
            [0, 1, 2, 3].map(|i| from.offset(i * from_stride)),
            [0, 1, 2, 3].map(|i| to.add(i * to_stride)),
        );
        if size_of::<E>() == 4 {
            let [mut a, mut b, mut c, mut d] =
                from.map(|row| row.cast::<__m128>().read_unaligned());
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            return to
                .into_iter()
                .zip([a, b, c, d])
                .for_each(|(to, row)| to.cast::<__m128>().write_unaligned(row));
        }
        for half in [0, 2] {
            let even = _mm256_loadu2_m128d(from[2].add(half).cast(), from[0].add(half).cast());
            let odd = _mm256_loadu2_m128d(from[3].add(half).cast(), from[1].add(half).cast());
            _mm256_storeu_pd(to[half].cast(), _mm256_unpacklo_pd(even, odd));
            _mm256_storeu_pd(to[half + 1].cast(), _mm256_unpackhi_pd(even, odd));
        }
    }
}

//! Large products on AVX2, with both factors packed into panels that stay in cache (Goto's
//! method). faer leaves one factor where it is, which costs up to a third on large matrices.
//!
//! A complex product is a real one of twice the width and depth: each element of `b` becomes the
//! 2 × 2 real matrix that multiplies by it.

use super::{Matrix, Tile};
use anyaccel_core::host_memory::HostBuffer;
use std::arch::x86_64::*;
use std::cell::Cell;
use std::ops::{Add, Neg};

/// The kernel keeps `ROWS` rows of two vectors in registers.
const ROWS: usize = 6;
const PANEL_BYTES: usize = 2 * size_of::<__m256>();
/// A panel of `b` stays in the first-level cache, and a block of `a` in the second. Each buffer
/// holds a whole number of panels.
const DEPTH: usize = 384;
const A_BYTES: usize = 216 << 10;
const B_BYTES: usize = 6 << 20;
/// Packing does not pay for a side shorter than this.
const SHORTEST: usize = 192;

thread_local! {
    static PANELS: Cell<Option<HostBuffer>> = const { Cell::new(None) };
}

/// A real type and its vector instructions, all of which need AVX2 and FMA.
pub(super) trait Lane: Copy + Default + Add<Output = Self> + Neg<Output = Self> {
    type Vector: Copy;
    unsafe fn splat(self) -> Self::Vector;
    unsafe fn multiply_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
}

macro_rules! lanes {
    ($($type:ty: $vector:ty, $splat:ident, $multiply_add:ident;)*) => {$(
        impl Lane for $type {
            type Vector = $vector;
            #[inline(always)]
            unsafe fn splat(self) -> $vector {
                // SAFETY: the caller has checked the processor.
                unsafe { $splat(self) }
            }
            #[inline(always)]
            unsafe fn multiply_add(a: $vector, b: $vector, c: $vector) -> $vector {
                // SAFETY: the caller has checked the processor.
                unsafe { $multiply_add(a, b, c) }
            }
        }
    )*};
}
lanes! {
    f32: __m256, _mm256_set1_ps, _mm256_fmadd_ps;
    f64: __m256d, _mm256_set1_pd, _mm256_fmadd_pd;
}

/// Does the product and returns true, if it suits this method. An element has `PARTS` numbers.
///
/// # Safety
///
/// The matrices are valid host memory, and nothing else uses `c`.
#[inline]
pub(super) unsafe fn multiply<R: Lane, const PARTS: usize>(
    [c, a, b]: &Tile,
    conjugate: [bool; 2],
    alpha: R,
    accumulate: bool,
) -> bool {
    let suits = c.rows.min(c.columns).min(a.columns) >= SHORTEST
        && (c.column_stride == 1 || c.row_stride == 1)
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && !is_x86_feature_detected!("avx512f");
    let kept = || PANELS.try_with(Cell::take).ok().flatten();
    let Some(panels) =
        suits.then(|| kept().or_else(|| HostBuffer::new(A_BYTES + B_BYTES).ok())).flatten()
    else {
        return false;
    };
    let (tile, conjugate) = match c.column_stride {
        1 => ([*c, *a, *b], conjugate),
        _ => ([c, b, a].map(Matrix::transposed), [conjugate[1], conjugate[0]]),
    };
    // SAFETY: the processor has the features, and the buffer is this thread's.
    unsafe {
        by_blocks::<R, PARTS>(&tile, conjugate, alpha, accumulate, panels.address().as_ptr())
    };
    // A thread that is ending just drops the buffer.
    let _ = PANELS.try_with(|kept| kept.set(Some(panels)));
    true
}

/// The start and length of equal blocks of at most `most`, itself a multiple of `unit`.
fn blocks(len: usize, most: usize, unit: usize) -> impl Iterator<Item = (usize, usize)> {
    let step = len.div_ceil(len.div_ceil(most)).next_multiple_of(unit);
    (0..len).step_by(step).map(move |start| (start, step.min(len - start)))
}

#[target_feature(enable = "avx2,fma")]
unsafe fn by_blocks<R: Lane, const PARTS: usize>(
    [c, a, b]: &Tile,
    conjugate: [bool; 2],
    alpha: R,
    accumulate: bool,
    panels: *mut R,
) {
    let (panel, column_bytes) = (PANEL_BYTES / size_of::<R>() / PARTS, DEPTH * size_of::<R>());
    let (packed_a, packed_b) = (panels, panels.wrapping_byte_add(A_BYTES));
    for (column, columns) in blocks(c.columns, B_BYTES / column_bytes / PARTS, panel) {
        for (term, terms) in blocks(a.columns, DEPTH / PARTS, 1) {
            let (depth, accumulate) = (terms * PARTS, accumulate || term > 0);
            // SAFETY: every block lies within its matrix, and its panels within the buffer.
            unsafe {
                pack_b::<R, PARTS>(
                    &b.block::<[R; PARTS]>(term..term + terms, column..column + columns),
                    conjugate[1],
                    packed_b,
                );
                for (row, rows) in blocks(c.rows, A_BYTES / column_bytes, ROWS) {
                    pack_a::<R, PARTS>(
                        &a.block::<[R; PARTS]>(row..row + rows, term..term + terms),
                        conjugate[0],
                        packed_a,
                    );
                    for j in (0..columns).step_by(panel) {
                        for i in (0..rows).step_by(ROWS) {
                            let (a, b) = (packed_a.add(i * depth), packed_b.add(j * PARTS * depth));
                            let target = c.at::<[R; PARTS]>(row + i, column + j).cast();
                            let size = (ROWS.min(rows - i), panel.min(columns - j) * PARTS);
                            kernel(
                                a,
                                b,
                                depth,
                                alpha,
                                accumulate,
                                target,
                                c.row_stride * PARTS as isize,
                                size,
                            );
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn element<R: Lane, const PARTS: usize>(
    matrix: &Matrix,
    row: usize,
    column: usize,
    conjugate: bool,
) -> [R; PARTS] {
    // SAFETY: the caller stays within the matrix.
    let mut parts = unsafe { *matrix.at::<[R; PARTS]>(row, column) };
    if PARTS == 2 && conjugate {
        parts[PARTS - 1] = -parts[PARTS - 1];
    }
    parts
}

/// Panels of `ROWS` rows, column by column. Rows past the end repeat the last, and are not stored.
#[target_feature(enable = "avx2,fma")]
unsafe fn pack_a<R: Lane, const PARTS: usize>(a: &Matrix, conjugate: bool, packed: *mut R) {
    let mut packed = packed.cast::<[R; ROWS]>();
    for first in (0..a.rows).step_by(ROWS) {
        let rows: [usize; ROWS] = std::array::from_fn(|i| (first + i).min(a.rows - 1));
        for column in 0..a.columns {
            // SAFETY: the indices lie within the block, and the caller has room for its panels.
            unsafe {
                let elements = rows.map(|row| element::<R, PARTS>(a, row, column, conjugate));
                for part in 0..PARTS {
                    packed.write(elements.map(|element| element[part]));
                    packed = packed.add(1);
                }
            }
        }
    }
}

/// Panels two vectors wide, row by row, filled up with zeros.
#[target_feature(enable = "avx2,fma")]
unsafe fn pack_b<R: Lane, const PARTS: usize>(b: &Matrix, conjugate: bool, packed: *mut R) {
    let panel = PANEL_BYTES / size_of::<R>() / PARTS;
    // A few rows at a time, so that each is read in order whichever way `b` lies.
    for (start, rows) in blocks(b.rows, 8, 1) {
        for first in (0..b.columns).step_by(panel) {
            for row in start..start + rows {
                let line = packed
                    .cast::<[R; PARTS]>()
                    .wrapping_add((first * b.rows + row * panel) * PARTS);
                // SAFETY: the indices lie within the block, and the caller has room for its panels.
                unsafe {
                    if b.column_stride == 1 && first + panel <= b.columns && !conjugate {
                        line.copy_from_nonoverlapping(b.at(row, first), panel);
                    } else {
                        for j in 0..panel {
                            let inside = first + j < b.columns;
                            line.add(j).write(if inside {
                                element(b, row, first + j, conjugate)
                            } else {
                                [R::default(); PARTS]
                            });
                        }
                    }
                    for j in 0..panel * (PARTS - 1) {
                        let mut times_i = *line.add(j);
                        (times_i[0], times_i[PARTS - 1]) = (-times_i[PARTS - 1], times_i[0]);
                        line.add(panel + j).write(times_i);
                    }
                }
            }
        }
    }
}

/// Multiplies two panels, and stores the `rows × columns` corner of the result.
#[target_feature(enable = "avx2,fma")]
#[allow(clippy::too_many_arguments)]
#[inline]
unsafe fn kernel<R: Lane>(
    a: *const R,
    b: *const R,
    depth: usize,
    alpha: R,
    accumulate: bool,
    c: *mut R,
    row_stride: isize,
    (rows, columns): (usize, usize),
) {
    let row = |i: usize| c.wrapping_offset(i as isize * row_stride);
    // SAFETY: both panels have `depth` entries, `b`'s are aligned, and only the corner is touched.
    unsafe {
        for i in 0..ROWS {
            _mm_prefetch::<_MM_HINT_T0>(row(i).cast());
            _mm_prefetch::<_MM_HINT_T0>(row(i).cast::<i8>().wrapping_add(PANEL_BYTES - 1));
        }
        let zeros = [R::default().splat(); 2];
        let mut sums = [zeros; ROWS];
        let mut step = |term: usize| {
            let b = *b.cast::<[R::Vector; 2]>().add(term);
            for (i, sums) in sums.iter_mut().enumerate() {
                let a = (*a.add(term * ROWS + i)).splat();
                *sums = [R::multiply_add(a, b[0], sums[0]), R::multiply_add(a, b[1], sums[1])];
            }
        };
        for first in (0..depth / 4).map(|group| 4 * group) {
            (0..4).for_each(|term| step(first + term));
        }
        (depth / 4 * 4..depth).for_each(step);

        let scaled = |sums: [R::Vector; 2], old: [R::Vector; 2]| {
            [0, 1].map(|half| R::multiply_add(alpha.splat(), sums[half], old[half]))
        };
        if rows == ROWS && columns * size_of::<R>() == PANEL_BYTES {
            for (i, sums) in sums.into_iter().enumerate() {
                let target = row(i).cast::<[R::Vector; 2]>();
                target.write_unaligned(scaled(
                    sums,
                    if accumulate { target.read_unaligned() } else { zeros },
                ));
            }
        } else {
            for (i, products) in sums.map(|sums| scaled(sums, zeros)).iter().enumerate().take(rows)
            {
                for j in 0..columns {
                    let product = *products.as_ptr().cast::<R>().add(j);
                    row(i).add(j).write(if accumulate {
                        *row(i).add(j) + product
                    } else {
                        product
                    });
                }
            }
        }
    }
}

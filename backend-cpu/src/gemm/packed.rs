//! Large products on x86-64, with both factors packed into panels that stay in cache (Goto's
//! method). faer leaves one factor where it is, which costs up to a third on large matrices.
//!
//! A complex product is a real one of twice the width and depth: each element of `b` becomes the
//! 2 × 2 real matrix that multiplies by it.

use super::panels::{Corner, Lane, Vector};
use super::{Matrix, Tile};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::blas::Triangle;
use std::cell::Cell;

/// Room for the largest block of `a`, and for a whole number of panels of `b`.
const A_BYTES: usize = 384 << 10;
const B_BYTES: usize = 6 << 20;
/// Packing does not pay for a side shorter than this, unless the sums are long.
const SHORTEST: usize = 192;
const SHORTEST_WITH_LONG_SUMS: usize = 32;
const LONG_SUM: usize = 512;

thread_local! {
    static PANELS: Cell<Option<HostBuffer>> = const { Cell::new(None) };
}

/// Does the product and returns true, if it suits this method. An element has `PARTS` numbers.
/// If only a triangle of `c` is `needed`, the rest is unspecified.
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
    needed: Option<Triangle>,
) -> bool {
    let shortest = if a.columns >= LONG_SUM { SHORTEST_WITH_LONG_SUMS } else { SHORTEST };
    let suits = c.rows.min(c.columns).min(a.columns) >= shortest
        && (c.column_stride == 1 || c.row_stride == 1)
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma");
    let kept = || PANELS.try_with(Cell::take).ok().flatten();
    let Some(panels) =
        suits.then(|| kept().or_else(|| HostBuffer::new(A_BYTES + B_BYTES).ok())).flatten()
    else {
        return false;
    };
    let (tile, conjugate, needed) = match c.column_stride {
        1 => ([*c, *a, *b], conjugate, needed),
        _ => (
            [c, b, a].map(Matrix::transposed),
            [conjugate[1], conjugate[0]],
            needed.map(Triangle::opposite),
        ),
    };
    let by_blocks = match is_x86_feature_detected!("avx512f") {
        true => by_blocks::<R, R::Avx512, 12, PARTS>,
        false => by_blocks::<R, R::Avx2, 6, PARTS>,
    };
    // SAFETY: the processor has the features, and the buffer is this thread's.
    unsafe { by_blocks(&tile, conjugate, alpha, accumulate, needed, panels.address().as_ptr()) };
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
unsafe fn by_blocks<R: Lane, V: Vector<ROWS, Lane = R>, const ROWS: usize, const PARTS: usize>(
    [c, a, b]: &Tile,
    conjugate: [bool; 2],
    alpha: R,
    accumulate: bool,
    needed: Option<Triangle>,
    panels: *mut R,
) {
    const { assert!(V::BLOCK_BYTES <= A_BYTES) };
    let (panel, column_bytes) = (panel_width::<R, V, PARTS>(), V::DEPTH * size_of::<R>());
    let (packed_a, packed_b) = (panels, panels.wrapping_byte_add(A_BYTES));
    for (column, columns) in blocks(c.columns, B_BYTES / column_bytes / PARTS, panel) {
        for (term, terms) in blocks(a.columns, V::DEPTH / PARTS, 1) {
            let (depth, accumulate) = (terms * PARTS, accumulate || term > 0);
            // SAFETY: every block lies within its matrix, and its panels within the buffer.
            unsafe {
                pack_b::<R, V, PARTS>(
                    &b.block::<[R; PARTS]>(term..term + terms, column..column + columns),
                    conjugate[1],
                    packed_b,
                );
                for (row, rows) in blocks(c.rows, V::BLOCK_BYTES / column_bytes, ROWS) {
                    pack_a::<R, ROWS, PARTS>(
                        &a.block::<[R; PARTS]>(row..row + rows, term..term + terms),
                        conjugate[0],
                        packed_a,
                    );
                    for j in (0..columns).step_by(panel) {
                        let is_needed = |i: &usize| match needed {
                            Some(Triangle::Lower) => row + i + ROWS > column + j,
                            Some(Triangle::Upper) => row + i < column + j + panel,
                            None => true,
                        };
                        for i in (0..rows).step_by(ROWS).filter(is_needed) {
                            let (a, b) = (packed_a.add(i * depth), packed_b.add(j * PARTS * depth));
                            let corner = Corner {
                                first: c.at::<[R; PARTS]>(row + i, column + j).cast(),
                                row_stride: c.row_stride * PARTS as isize,
                                rows: ROWS.min(rows - i),
                                columns: panel.min(columns - j) * PARTS,
                                alpha,
                                accumulate,
                            };
                            V::multiply(a, b, depth, &corner);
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
unsafe fn pack_a<R: Lane, const ROWS: usize, const PARTS: usize>(
    a: &Matrix,
    conjugate: bool,
    packed: *mut R,
) {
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

const fn panel_width<R, V, const PARTS: usize>() -> usize {
    size_of::<[V; 2]>() / size_of::<[R; PARTS]>()
}

/// Panels two vectors wide, row by row, filled up with zeros.
#[target_feature(enable = "avx2,fma")]
unsafe fn pack_b<R: Lane, V, const PARTS: usize>(b: &Matrix, conjugate: bool, packed: *mut R) {
    let panel = panel_width::<R, V, PARTS>();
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

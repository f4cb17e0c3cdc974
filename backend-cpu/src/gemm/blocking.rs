//! Our own products on x86-64, for the shapes and layouts on which they beat the libraries.
//!
//! | Shape | Order |
//! |---|---|
//! | Small, or a small `b` with few columns | Both factors are read where they lie |
//! | Few rows | The same, a few terms at a time, so that `b` streams through once |
//! | Thin, or with a transposed `a` | A block of `b` is packed to stay in the second-level cache, and `a` passes over it |

use super::pack::pack;
use super::strip::{Across, DOWN, Strip};
use super::{Matrix, Tile};
use crate::vectors::{Lane, Vector};
use anyaccel_core::host_memory::HostBuffer;
use std::cell::Cell;

/// The real multiplications up to which a product is small.
const SMALL: usize = 48 * 48 * 48;
/// A `b` of this size stays in the cache as it lies.
const SMALL_B_BYTES: usize = 96 << 10;
/// With up to this many real rows, `b` is used too seldom to repay its packing, and likewise `a`.
const FEW_ROWS: usize = 24;
const FEW_COLUMNS: usize = 16;
/// A product is thin if one side is at most the first of these, and another is over the second.
const THIN_SIDE: usize = 64;
const LONG_SIDE: usize = 256;
/// Room for a block of `b`, and for some rows of an `a` that does not lie by rows.
const B_BYTES: usize = 512 << 10;
const A_BYTES: usize = 192 << 10;
/// The most of one row of `a` that is taken at a time.
const DEPTH_BYTES: usize = 2048;
/// The part of the output that stays in the cache while `b` streams.
const OUTPUT_BYTES: usize = 256 << 10;
/// The rows of `b` that the processor can fetch ahead in at once.
const STREAMS: usize = 16;

thread_local! {
    static PANELS: Cell<Option<HostBuffer>> = const { Cell::new(None) };
}

/// `c = alpha · a · b`, added to `c` if `accumulate`.
#[derive(Clone, Copy)]
pub(super) struct Task<R> {
    pub alpha: [R; 2],
    pub conjugate: [bool; 2],
    pub accumulate: bool,
}

/// Does the product and returns true, if it suits these kernels. An element has `PARTS` numbers.
///
/// # Safety
///
/// The matrices are valid host memory and not empty, and nothing else uses `c`.
#[inline(always)]
pub(super) unsafe fn multiply<R: Lane, const PARTS: usize>(tile: &Tile, task: Task<R>) -> bool {
    let [c, a, b] = tile;
    // SAFETY: the caller gives valid host memory and sole use of `c`, and these are the same elements.
    unsafe {
        if c.column_stride == 1 {
            return multiply_by_rows::<R, PARTS>(tile, &task);
        }
        let conjugate = [task.conjugate[1], task.conjugate[0]];
        let task = Task { conjugate, ..task };
        c.row_stride == 1 && multiply_by_rows::<R, PARTS>(&[c, b, a].map(Matrix::transposed), &task)
    }
}

#[inline(always)]
unsafe fn multiply_by_rows<R: Lane, const PARTS: usize>(tile: &Tile, task: &Task<R>) -> bool {
    // SAFETY: the caller vouches for the tile, and the processor has the vector.
    unsafe {
        if is_x86_feature_detected!("avx512f") {
            Product::<R::Avx512, PARTS> { tile, task }.run()
        } else {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("fma")
                && Product::<R::Avx2, PARTS> { tile, task }.run()
        }
    }
}

/// The start and length of equal blocks of at most `most`, itself a multiple of `unit`.
fn blocks(len: usize, most: usize, unit: usize) -> impl Iterator<Item = (usize, usize)> {
    let step =
        if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(unit) };
    (0..len).step_by(step).map(move |start| (start, step.min(len - start)))
}

/// Its output lies by rows. Each method needs what [`multiply`] does, and a processor that has `V`.
struct Product<'a, V: Vector, const PARTS: usize> {
    tile: &'a Tile,
    task: &'a Task<V::Lane>,
}

impl<V: Vector, const PARTS: usize> Product<'_, V, PARTS> {
    const SIZE: usize = size_of::<[V::Lane; PARTS]>();
    /// The columns of a strip.
    const WIDTH: usize = V::ACROSS * V::LANES / PARTS;

    #[inline(always)]
    unsafe fn run(&self) -> bool {
        let [c, a, b] = self.tile;
        let has_few_rows = c.rows * PARTS <= FEW_ROWS;
        let is_direct = b.rows * b.columns <= SMALL_B_BYTES / Self::SIZE
            && (has_few_rows
                || c.rows.saturating_mul(b.rows * b.columns * PARTS * PARTS) <= SMALL
                || c.columns * PARTS <= FEW_COLUMNS && a.column_stride == 1);
        // SAFETY: the caller vouches for the tile.
        unsafe {
            match () {
                // These are dot products, which faer has a kernel for.
                () if b.column_stride != 1 && has_few_rows => return false,
                () if b.column_stride == 1 && is_direct => {
                    self.strips([c, a, b], Self::WIDTH, self.task.accumulate)
                }
                () if has_few_rows => self.stream(),
                () => return self.run_packed(),
            }
        }
        true
    }

    /// The whole of a block, strip by strip. Each of `b`'s strips starts `spacing` elements after the last.
    #[inline(always)]
    unsafe fn strips(&self, [c, a, b]: [&Matrix; 3], spacing: usize, accumulate: bool) {
        let reals = |stride: isize| stride * PARTS as isize;
        let mut strip = Strip {
            c: c.address.as_ptr(),
            a: a.address.as_ptr(),
            b: b.address.as_ptr(),
            c_stride: reals(c.row_stride),
            a_strides: [reals(a.row_stride), reals(a.column_stride)],
            b_stride: reals(b.row_stride),
            rows: c.rows,
            width: 0,
            terms: a.columns,
            alpha: self.task.alpha,
            conjugate: self.task.conjugate,
            accumulate,
        };
        let mut left = c.columns;
        while left > 0 {
            strip.width = left.min(Self::WIDTH) * PARTS;
            // SAFETY: the strip lies within the block.
            unsafe {
                match strip.width.div_ceil(V::LANES) {
                    1 => V::run(&Across::<_, PARTS, 1>(&strip)),
                    3 if V::ACROSS > 2 => V::run(&Across::<_, PARTS, 3>(&strip)),
                    4 if V::ACROSS > 2 => V::run(&Across::<_, PARTS, 4>(&strip)),
                    _ => V::run(&Across::<_, PARTS, 2>(&strip)),
                }
            }
            left = left.saturating_sub(Self::WIDTH);
            (strip.c, strip.b) =
                (strip.c.wrapping_add(strip.width), strip.b.wrapping_add(spacing * PARTS));
        }
    }

    fn block(
        matrix: &Matrix,
        (row, rows): (usize, usize),
        (column, columns): (usize, usize),
    ) -> Matrix {
        matrix.block::<[V::Lane; PARTS]>(row..row + rows, column..column + columns)
    }

    #[inline(never)]
    unsafe fn stream(&self) {
        let [c, a, b] = self.tile;
        let (rows, widest) = (
            (0, c.rows),
            OUTPUT_BYTES / FEW_ROWS / size_of::<V::Lane>() / Self::WIDTH * Self::WIDTH,
        );
        let depth =
            (SMALL_B_BYTES / 6 / Self::SIZE / b.row_stride.unsigned_abs().max(1)).max(STREAMS);
        for columns in blocks(c.columns, widest, Self::WIDTH) {
            for terms in blocks(a.columns, depth, 1) {
                let tile = [
                    &Self::block(c, rows, columns),
                    &Self::block(a, rows, terms),
                    &Self::block(b, terms, columns),
                ];
                // SAFETY: the blocks lie within the tile.
                unsafe { self.strips(tile, Self::WIDTH, self.task.accumulate || terms.0 > 0) };
            }
        }
    }

    /// Returns false where a library is as fast. faer reads `a` where it lies, which halves its speed if that
    /// is by columns.
    #[inline(never)]
    unsafe fn run_packed(&self) -> bool {
        let [c, a, _] = self.tile;
        let sides = [c.rows, c.columns, a.columns];
        let is_thin = sides.iter().any(|&side| side <= THIN_SIDE);
        if sides.iter().all(|&side| side <= LONG_SIDE) || (a.column_stride == 1 && !is_thin) {
            return false;
        }
        let kept = PANELS.try_with(Cell::take).ok().flatten();
        let Some(panels) = kept.or_else(|| HostBuffer::new(B_BYTES + A_BYTES).ok()) else {
            return false;
        };
        // SAFETY: the caller vouches for the tile, and the buffer is this thread's.
        unsafe { self.pack_and_multiply(&panels) };
        // A thread that is ending just drops the buffer.
        let _ = PANELS.try_with(|kept| kept.set(Some(panels)));
        true
    }

    unsafe fn pack_and_multiply(&self, panels: &HostBuffer) {
        let [c, a, b] = self.tile;
        let (height, width) =
            (DOWN / PARTS, Self::WIDTH.min(c.columns.next_multiple_of(V::LANES / PARTS)));
        let (for_b, for_a) = (panels.address(), panels.address().offset(B_BYTES as isize));
        let lies_by_rows = a.column_stride == 1;
        // AVX2's processors have half the cache, and a narrow `b` leaves room for longer sums.
        let capacity = B_BYTES / 4 * V::ACROSS / Self::SIZE;
        let deepest = (capacity / c.columns.next_multiple_of(width))
            .clamp(DEPTH_BYTES / Self::SIZE, 8 * DEPTH_BYTES / Self::SIZE);
        for terms in blocks(a.columns, deepest, 1) {
            let (depth, accumulate) = (terms.1, self.task.accumulate || terms.0 > 0);
            let band = (A_BYTES / Self::SIZE / depth / height * height).min(16 * height);
            for columns in blocks(c.columns, capacity / depth / width * width, width) {
                let of_b = Self::block(b, terms, columns);
                let packed_b =
                    Matrix { address: for_b, row_stride: width as isize, column_stride: 1, ..of_b };
                // SAFETY: the block lies within `b`, and its copy within the buffer.
                unsafe { pack::<[V::Lane; PARTS]>(&of_b, width, for_b.as_ptr()) };
                for rows in blocks(c.rows, band, height) {
                    if !lies_by_rows {
                        let of_a = Self::block(a, rows, terms).transposed();
                        // SAFETY: the block lies within `a`, and a band fits its part of the buffer.
                        unsafe { pack::<[V::Lane; PARTS]>(&of_a, height, for_a.as_ptr()) };
                    }
                    // Each few rows stay in the first-level cache while `b` passes.
                    let step = if columns.1 <= width && lies_by_rows { rows.1 } else { height };
                    for first in (0..rows.1).step_by(step) {
                        let own = (rows.0 + first, step.min(rows.1 - first));
                        let mut of_a = Self::block(a, own, terms);
                        if !lies_by_rows {
                            let address = for_a.offset((first * depth * Self::SIZE) as isize);
                            of_a = Matrix {
                                address,
                                row_stride: 1,
                                column_stride: height as isize,
                                ..of_a
                            };
                        }
                        let of_c = Self::block(c, own, columns);
                        // SAFETY: each block lies within its matrix, or within the copy that was just made.
                        unsafe {
                            self.strips([&of_c, &of_a, &packed_b], width * depth, accumulate)
                        };
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel_core::Address;
    use num_complex::Complex64;

    /// Small integers, so that every order of summing gives the same bits.
    fn check<V: Vector<Lane: Into<f64>>, const PARTS: usize>(
        [m, n, k]: [usize; 3],
        variant: usize,
    ) {
        let bit = |index: usize| variant >> index & 1 == 1;
        let numbers = |len: usize, seed: usize| -> Vec<[V::Lane; PARTS]> {
            let number = |i: usize| V::Lane::from(((i * i + seed * i) % 7) as i8 - 3);
            (0..len).map(|i| std::array::from_fn(|part| number(i * PARTS + part))).collect()
        };
        let (mut c, a, b) = (numbers(m * n, 1), numbers(m * k, 2), numbers(k * n, 3));
        let matrix =
            |first: *const [V::Lane; PARTS], rows: usize, columns: usize, by_columns: bool| {
                let (row_stride, column_stride) =
                    if by_columns { (1, rows as isize) } else { (columns as isize, 1) };
                Matrix { address: Address::new(first), rows, columns, row_stride, column_stride }
            };
        let (old, alpha) = (c.clone(), [2, if bit(3) { PARTS as i8 - 1 } else { 0 }]);
        let tile = [
            matrix(c.as_mut_ptr(), m, n, false),
            matrix(a.as_ptr(), m, k, bit(0)),
            matrix(b.as_ptr(), k, n, bit(1)),
        ];
        let conjugate = [bit(0), bit(3)].map(|yes| yes && PARTS == 2);
        let task = Task { alpha: alpha.map(V::Lane::from), conjugate, accumulate: bit(2) };
        // SAFETY: the matrices are the vectors above, and the caller has looked for the features.
        if !unsafe { Product::<V, PARTS> { tile: &tile, task: &task }.run() } {
            return assert!(bit(1) || m * PARTS > FEW_ROWS && m * n * k > 10_000);
        }
        let widen = |x: [V::Lane; PARTS], conjugate: bool| {
            let x = Complex64::new(x[0].into(), x.get(1).map_or(0.0, |&im| im.into()));
            if conjugate { x.conj() } else { x }
        };
        // SAFETY: the indices are within the shapes.
        let factor =
            |which: usize, i, j| widen(unsafe { *tile[1 + which].at(i, j) }, conjugate[which]);
        for (index, (&new, &old)) in c.iter().zip(&old).enumerate() {
            let sum: Complex64 =
                (0..k).map(|t| factor(0, index / n, t) * factor(1, t, index % n)).sum();
            let expected = sum * Complex64::new(alpha[0].into(), alpha[1].into())
                + widen(old, false) * f64::from(bit(2));
            assert_eq!(widen(new, false), expected, "{:?}, variant {variant}", [m, n, k]);
        }
    }

    fn check_shapes<Single: Vector<Lane = f32>, Double: Vector<Lane = f64>>() {
        let small = (1..=14).map(|m| [m, 5 * m - 4, 3]);
        let large = [
            [3, 3000, 40],
            [11, 300, 530],
            [130, 5, 1200],
            [200, 7, 9],
            [300, 70, 66],
            [30, 270, 600],
        ];
        for (shape, variant) in
            small.chain(large).flat_map(|shape| (0..16).map(move |v| (shape, v)))
        {
            check::<Single, 1>(shape, variant);
            check::<Single, 2>(shape, variant);
            check::<Double, 1>(shape, variant);
            check::<Double, 2>(shape, variant);
        }
    }

    /// The suite reaches only the widest.
    #[test]
    fn every_vector_that_this_processor_has_multiplies_exactly() {
        use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            check_shapes::<__m256, __m256d>();
        }
        if is_x86_feature_detected!("avx512f") {
            check_shapes::<__m512, __m512d>();
        }
    }
}

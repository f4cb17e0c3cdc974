//! Our own products on x86-64, for the shapes where packing the factors, as the libraries do, cannot pay.
//!
//! | Shape | Order |
//! |---|---|
//! | Small, or a small `b` with few columns | Both factors are read where they lie |
//! | Few rows | The same, a few terms at a time, so that `b` streams through once |

use super::strip::{Across, Strip};
use super::{Matrix, Tile};
use crate::vectors::{Lane, Vector};

/// The real multiplications up to which a product is small.
const SMALL: usize = 48 * 48 * 48;
/// A `b` of this size stays in the cache as it lies.
const SMALL_B_BYTES: usize = 96 << 10;
/// With up to this many real rows, `b` is used too seldom to repay its packing, and likewise `a`.
const FEW_ROWS: usize = 24;
const FEW_COLUMNS: usize = 16;
/// From this many rows, it pays to copy a small `b` that does not lie by rows.
const MANY_ROWS: usize = 128;
/// The part of the output that stays in the cache while `b` streams.
const OUTPUT_BYTES: usize = 256 << 10;
/// The rows of `b` that the processor can fetch ahead in at once.
const STREAMS: usize = 16;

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
    // SAFETY: the caller makes the same promises, and these are the same elements.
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
                () if b.column_stride != 1 && is_direct && c.rows >= MANY_ROWS => self.copy_b(),
                () if b.column_stride != 1 => return false,
                () if is_direct => self.strips([c, a, b], self.task.accumulate),
                () if has_few_rows => self.stream(),
                () => return false,
            }
        }
        true
    }

    /// The whole of a block, strip by strip.
    #[inline(always)]
    unsafe fn strips(&self, [c, a, b]: [&Matrix; 3], accumulate: bool) {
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
                (strip.c.wrapping_add(strip.width), strip.b.wrapping_add(strip.width));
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
    unsafe fn copy_b(&self) {
        let [c, a, b] = self.tile;
        // SAFETY: the indices are within `b`, and the copy has its shape and outlives the product.
        unsafe {
            let rows: Vec<[V::Lane; PARTS]> =
                (0..b.rows * b.columns).map(|i| *b.at(i / b.columns, i % b.columns)).collect();
            let address = anyaccel_core::Address::new(rows.as_ptr());
            let copy = Matrix { address, row_stride: b.columns as isize, column_stride: 1, ..*b };
            self.strips([c, a, &copy], self.task.accumulate);
        }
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
                unsafe { self.strips(tile, self.task.accumulate || terms.0 > 0) };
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
        let large = [[3, 3000, 40], [11, 300, 530], [130, 5, 1200], [200, 7, 9]];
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

//! The innermost loop of a packed product, which keeps some rows of two vectors in registers.

use std::arch::x86_64::*;
use std::ops::{Add, Neg};

/// A real type, and the vectors that hold it.
pub(super) trait Lane: Copy + Default + Add<Output = Self> + Neg<Output = Self> {
    type Avx2: Vector<6, Lane = Self>;
    type Avx512: Vector<12, Lane = Self>;
}

impl Lane for f32 {
    type Avx2 = __m256;
    type Avx512 = __m512;
}

impl Lane for f64 {
    type Avx2 = __m256d;
    type Avx512 = __m512d;
}

/// The `rows × columns` corner of the product of two panels, and where it goes.
pub(super) struct Corner<R> {
    pub first: *mut R,
    pub row_stride: isize,
    pub rows: usize,
    pub columns: usize,
    pub alpha: R,
    pub accumulate: bool,
}

/// `ROWS` rows of two such vectors take three quarters of the registers.
pub(super) trait Vector<const ROWS: usize> {
    type Lane: Lane;
    /// The terms of a panel of `b` that stay in the first-level cache.
    const DEPTH: usize;
    /// The bytes of `a` that stay in the second, a whole number of panels.
    const BLOCK_BYTES: usize;

    /// # Safety
    ///
    /// The processor has these vectors. Both panels have `depth` terms, `b`'s are aligned, and
    /// nothing else uses the corner.
    unsafe fn multiply(
        a: *const Self::Lane,
        b: *const Self::Lane,
        depth: usize,
        corner: &Corner<Self::Lane>,
    );
}

macro_rules! vectors {
    ($features:literal, $rows:literal, $depth:literal, $block_bytes:expr;
     $($vector:ty: $lane:ty, $splat:ident, $multiply_add:ident;)*) => {$(
        impl Vector<$rows> for $vector {
            type Lane = $lane;
            const DEPTH: usize = $depth;
            const BLOCK_BYTES: usize = $block_bytes;

            #[target_feature(enable = $features)]
            unsafe fn multiply(a: *const $lane, b: *const $lane, depth: usize, corner: &Corner<$lane>) {
                let &Corner { first, row_stride, rows, columns, alpha, accumulate } = corner;
                let row = |i: usize| first.wrapping_offset(i as isize * row_stride);
                for i in 0..$rows {
                    for byte in [0, size_of::<Self>(), 2 * size_of::<Self>() - 1] {
                        _mm_prefetch::<_MM_HINT_T0>(row(i).cast::<i8>().wrapping_add(byte));
                    }
                }
                let (zeros, alpha) = ([$splat(0.0); 2], $splat(alpha));
                let mut sums = [zeros; $rows];
                // SAFETY: the caller vouches for the panels, and only the corner is touched.
                unsafe {
                    macro_rules! add_term {
                        ($term:expr) => {
                            let b = *b.cast::<[Self; 2]>().add($term);
                            for (i, sums) in sums.iter_mut().enumerate() {
                                let a = $splat(*a.add($term * $rows + i));
                                *sums = [$multiply_add(a, b[0], sums[0]), $multiply_add(a, b[1], sums[1])];
                            }
                        };
                    }
                    for group in 0..depth / 4 {
                        add_term!(4 * group);
                        add_term!(4 * group + 1);
                        add_term!(4 * group + 2);
                        add_term!(4 * group + 3);
                    }
                    for term in depth / 4 * 4..depth {
                        add_term!(term);
                    }

                    let scaled = |sums: [Self; 2], old: [Self; 2]| {
                        [$multiply_add(alpha, sums[0], old[0]), $multiply_add(alpha, sums[1], old[1])]
                    };
                    if rows == $rows && columns * size_of::<$lane>() == size_of::<[Self; 2]>() {
                        for i in 0..$rows {
                            let target = row(i).cast::<[Self; 2]>();
                            let old = if accumulate { target.read_unaligned() } else { zeros };
                            target.write_unaligned(scaled(sums[i], old));
                        }
                        return;
                    }
                    let mut products = [zeros; $rows];
                    for i in 0..$rows {
                        products[i] = scaled(sums[i], zeros);
                    }
                    for (i, products) in products.iter().enumerate().take(rows) {
                        for j in 0..columns {
                            let product = *products.as_ptr().cast::<$lane>().add(j);
                            row(i).add(j).write(if accumulate { *row(i).add(j) + product } else { product });
                        }
                    }
                }
            }
        }
    )*};
}
vectors! {
    "avx2,fma", 6, 384, 216 << 10;
    __m256: f32, _mm256_set1_ps, _mm256_fmadd_ps;
    __m256d: f64, _mm256_set1_pd, _mm256_fmadd_pd;
}
vectors! {
    "avx512f", 12, 256, 384 << 10;
    __m512: f32, _mm512_set1_ps, _mm512_fmadd_ps;
    __m512d: f64, _mm512_set1_pd, _mm512_fmadd_pd;
}

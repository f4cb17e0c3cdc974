//! The x86-64 vectors that products are computed in.

use super::strip::{Strip, multiply};
use std::arch::x86_64::*;
use std::ops::{Mul, Neg};

/// A real type, and the vectors that hold it.
pub(super) trait Lane:
    Copy + PartialEq + From<i8> + Mul<Output = Self> + Neg<Output = Self>
{
    type Avx2: Vector<Lane = Self>;
    type Avx512: Vector<Lane = Self>;
}

impl Lane for f32 {
    type Avx2 = __m256;
    type Avx512 = __m512;
}

impl Lane for f64 {
    type Avx2 = __m256d;
    type Avx512 = __m512d;
}

/// Every method needs a processor that has the vector, and memory for the lanes that it touches.
pub(super) trait Vector: Copy {
    type Lane: Lane;
    type Mask: Copy;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Lane>();
    /// Six rows of this many take three quarters of the registers.
    const ACROSS: usize;

    unsafe fn splat(x: Self::Lane) -> Self;
    /// `x` in the even lanes and `y` in the odd ones.
    unsafe fn alternate(x: Self::Lane, y: Self::Lane) -> Self;
    /// Swaps each even lane with the next.
    unsafe fn swap_pairs(self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    unsafe fn multiply_add(self, factor: Self, addend: Self) -> Self;
    /// The first `lanes`, of which there is at least one.
    unsafe fn mask(lanes: usize) -> Self::Mask;
    unsafe fn load_some(from: *const Self::Lane, mask: Self::Mask) -> Self;
    unsafe fn store_some(self, to: *mut Self::Lane, mask: Self::Mask);

    /// [`multiply`], compiled for this vector.
    unsafe fn strip<const PARTS: usize, const ACROSS: usize>(strip: &Strip<Self::Lane>);
}

macro_rules! vectors {
    ($($vector:ty: $lane:ty, $features:literal, $across:literal, $mask:ty {
        $splat:ident, $interleave:ident, $swap:expr, $times:ident, $multiply_add:ident,
        $make_mask:expr, $load:expr, $store:ident
    })*) => {$(
        // The trait's callers promise all that these intrinsics need.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Vector for $vector {
            type Lane = $lane;
            type Mask = $mask;
            const ACROSS: usize = $across;

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn splat(x: $lane) -> Self {
                $splat(x)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn alternate(x: $lane, y: $lane) -> Self {
                $interleave($splat(x), $splat(y))
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn swap_pairs(self) -> Self {
                $swap(self)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn multiply_add(self, factor: Self, addend: Self) -> Self {
                $multiply_add(self, factor, addend)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn mask(lanes: usize) -> $mask {
                $make_mask(lanes)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn load_some(from: *const $lane, mask: $mask) -> Self {
                $load(from, mask)
            }
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn store_some(self, to: *mut $lane, mask: $mask) {
                $store(to, mask, self)
            }
            #[target_feature(enable = $features)]
            unsafe fn strip<const PARTS: usize, const ACROSS: usize>(strip: &Strip<$lane>) {
                multiply::<Self, PARTS, ACROSS>(strip)
            }
        }
    )*};
}

vectors! {
    __m256: f32, "avx2,fma", 2, __m256i {
        _mm256_set1_ps, _mm256_unpacklo_ps, _mm256_permute_ps::<0xb1>, _mm256_mul_ps, _mm256_fmadd_ps,
        |lanes| _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)),
        _mm256_maskload_ps, _mm256_maskstore_ps
    }
    __m256d: f64, "avx2,fma", 2, __m256i {
        _mm256_set1_pd, _mm256_unpacklo_pd, _mm256_permute_pd::<0x5>, _mm256_mul_pd, _mm256_fmadd_pd,
        |lanes| _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3)),
        _mm256_maskload_pd, _mm256_maskstore_pd
    }
    __m512: f32, "avx512f", 4, u16 {
        _mm512_set1_ps, _mm512_unpacklo_ps, _mm512_permute_ps::<0xb1>, _mm512_mul_ps, _mm512_fmadd_ps,
        |lanes: usize| u16::MAX >> (16 - lanes),
        |from, mask| _mm512_maskz_loadu_ps(mask, from), _mm512_mask_storeu_ps
    }
    __m512d: f64, "avx512f", 4, u8 {
        _mm512_set1_pd, _mm512_unpacklo_pd, _mm512_permute_pd::<0x55>, _mm512_mul_pd, _mm512_fmadd_pd,
        |lanes: usize| u8::MAX >> (8 - lanes),
        |from, mask| _mm512_maskz_loadu_pd(mask, from), _mm512_mask_storeu_pd
    }
}

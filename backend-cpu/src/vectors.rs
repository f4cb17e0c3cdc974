//! The x86-64 vectors that products and transforms are computed in.

use std::arch::x86_64::*;
use std::ops::{Mul, Neg};

/// A real type, and the vectors that hold it.
pub(crate) trait Lane:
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

/// Work that is written once for every vector.
pub(crate) trait Job<R> {
    /// It is `#[inline(always)]`, so that [`Vector::run`] compiles it with the vector's instructions.
    unsafe fn run<V: Vector<Lane = R>>(&self);
}

/// A pair of lanes is a complex number. Every method needs a processor that has the vector, and memory for the lanes that it touches.
pub(crate) trait Vector: Copy {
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

    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    /// The complex product with numbers whose real and imaginary parts each fill their pair.
    unsafe fn times_parts(self, re: Self, im: Self) -> Self;
    /// The real and imaginary parts, each filling its pair.
    unsafe fn parts(self) -> [Self; 2];
    unsafe fn reverse_pairs(self) -> Self;
    /// The even pairs of this vector and then of the other, and likewise the odd ones.
    unsafe fn unzip_pairs(self, other: Self) -> [Self; 2];

    unsafe fn run(job: &impl Job<Self::Lane>);
}

/// Implements each method as one expression.
macro_rules! vector {
    ($vector:ty: $lane:ty, $features:literal, $across:literal, $mask:ty;
     $($name:ident($($argument:ident: $type:ty),*) -> $output:ty = $body:expr;)*) => {
        // The trait's callers promise all that these intrinsics need.
        #[allow(unsafe_op_in_unsafe_fn, clippy::needless_arbitrary_self_type)]
        impl Vector for $vector {
            type Lane = $lane;
            type Mask = $mask;
            const ACROSS: usize = $across;
            $(
                #[inline]
                #[target_feature(enable = $features)]
                unsafe fn $name($($argument: $type),*) -> $output {
                    $body
                }
            )*
            #[target_feature(enable = $features)]
            unsafe fn run(job: &impl Job<$lane>) {
                job.run::<Self>()
            }
        }
    };
}

vector! {
    __m256: f32, "avx2,fma", 2, __m256i;
    splat(x: f32) -> Self = _mm256_set1_ps(x);
    alternate(x: f32, y: f32) -> Self = _mm256_unpacklo_ps(Self::splat(x), Self::splat(y));
    swap_pairs(self: Self) -> Self = _mm256_permute_ps::<0xb1>(self);
    times(self: Self, other: Self) -> Self = _mm256_mul_ps(self, other);
    multiply_add(self: Self, factor: Self, addend: Self) -> Self = _mm256_fmadd_ps(self, factor, addend);
    plus(self: Self, other: Self) -> Self = _mm256_add_ps(self, other);
    minus(self: Self, other: Self) -> Self = _mm256_sub_ps(self, other);
    times_parts(self: Self, re: Self, im: Self) -> Self = _mm256_fmaddsub_ps(self, re, self.swap_pairs().times(im));
    parts(self: Self) -> [Self; 2] = [_mm256_moveldup_ps(self), _mm256_movehdup_ps(self)];
    mask(lanes: usize) -> __m256i = _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    load_some(from: *const f32, mask: __m256i) -> Self = _mm256_maskload_ps(from, mask);
    store_some(self: Self, to: *mut f32, mask: __m256i) -> () = _mm256_maskstore_ps(to, mask, self);
    reverse_pairs(self: Self) -> Self = _mm256_castpd_ps(_mm256_permute4x64_pd::<0x1b>(_mm256_castps_pd(self)));
    unzip_pairs(self: Self, other: Self) -> [Self; 2] = {
        let order = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
        let (even, odd) = (_mm256_shuffle_ps::<0x44>(self, other), _mm256_shuffle_ps::<0xee>(self, other));
        [_mm256_permutevar8x32_ps(even, order), _mm256_permutevar8x32_ps(odd, order)]
    };
}

vector! {
    __m256d: f64, "avx2,fma", 2, __m256i;
    splat(x: f64) -> Self = _mm256_set1_pd(x);
    alternate(x: f64, y: f64) -> Self = _mm256_unpacklo_pd(Self::splat(x), Self::splat(y));
    swap_pairs(self: Self) -> Self = _mm256_permute_pd::<0x5>(self);
    times(self: Self, other: Self) -> Self = _mm256_mul_pd(self, other);
    multiply_add(self: Self, factor: Self, addend: Self) -> Self = _mm256_fmadd_pd(self, factor, addend);
    plus(self: Self, other: Self) -> Self = _mm256_add_pd(self, other);
    minus(self: Self, other: Self) -> Self = _mm256_sub_pd(self, other);
    times_parts(self: Self, re: Self, im: Self) -> Self = _mm256_fmaddsub_pd(self, re, self.swap_pairs().times(im));
    parts(self: Self) -> [Self; 2] = [_mm256_unpacklo_pd(self, self), _mm256_unpackhi_pd(self, self)];
    mask(lanes: usize) -> __m256i = _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3));
    load_some(from: *const f64, mask: __m256i) -> Self = _mm256_maskload_pd(from, mask);
    store_some(self: Self, to: *mut f64, mask: __m256i) -> () = _mm256_maskstore_pd(to, mask, self);
    reverse_pairs(self: Self) -> Self = _mm256_permute4x64_pd::<0x4e>(self);
    unzip_pairs(self: Self, other: Self) -> [Self; 2] =
        [_mm256_permute2f128_pd::<0x20>(self, other), _mm256_permute2f128_pd::<0x31>(self, other)];
}

vector! {
    __m512: f32, "avx512f", 4, u16;
    splat(x: f32) -> Self = _mm512_set1_ps(x);
    alternate(x: f32, y: f32) -> Self = _mm512_unpacklo_ps(Self::splat(x), Self::splat(y));
    swap_pairs(self: Self) -> Self = _mm512_permute_ps::<0xb1>(self);
    times(self: Self, other: Self) -> Self = _mm512_mul_ps(self, other);
    multiply_add(self: Self, factor: Self, addend: Self) -> Self = _mm512_fmadd_ps(self, factor, addend);
    plus(self: Self, other: Self) -> Self = _mm512_add_ps(self, other);
    minus(self: Self, other: Self) -> Self = _mm512_sub_ps(self, other);
    times_parts(self: Self, re: Self, im: Self) -> Self = _mm512_fmaddsub_ps(self, re, self.swap_pairs().times(im));
    parts(self: Self) -> [Self; 2] = [_mm512_moveldup_ps(self), _mm512_movehdup_ps(self)];
    mask(lanes: usize) -> u16 = u16::MAX >> (16 - lanes);
    load_some(from: *const f32, mask: u16) -> Self = _mm512_maskz_loadu_ps(mask, from);
    store_some(self: Self, to: *mut f32, mask: u16) -> () = _mm512_mask_storeu_ps(to, mask, self);
    reverse_pairs(self: Self) -> Self =
        _mm512_castpd_ps(_mm512_permutexvar_pd(_mm512_setr_epi64(7, 6, 5, 4, 3, 2, 1, 0), _mm512_castps_pd(self)));
    unzip_pairs(self: Self, other: Self) -> [Self; 2] = {
        let (x, y) = (_mm512_castps_pd(self), _mm512_castps_pd(other));
        let (even, odd) = (_mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15));
        [_mm512_castpd_ps(_mm512_permutex2var_pd(x, even, y)), _mm512_castpd_ps(_mm512_permutex2var_pd(x, odd, y))]
    };
}

vector! {
    __m512d: f64, "avx512f", 4, u8;
    splat(x: f64) -> Self = _mm512_set1_pd(x);
    alternate(x: f64, y: f64) -> Self = _mm512_unpacklo_pd(Self::splat(x), Self::splat(y));
    swap_pairs(self: Self) -> Self = _mm512_permute_pd::<0x55>(self);
    times(self: Self, other: Self) -> Self = _mm512_mul_pd(self, other);
    multiply_add(self: Self, factor: Self, addend: Self) -> Self = _mm512_fmadd_pd(self, factor, addend);
    plus(self: Self, other: Self) -> Self = _mm512_add_pd(self, other);
    minus(self: Self, other: Self) -> Self = _mm512_sub_pd(self, other);
    times_parts(self: Self, re: Self, im: Self) -> Self = _mm512_fmaddsub_pd(self, re, self.swap_pairs().times(im));
    parts(self: Self) -> [Self; 2] = [_mm512_unpacklo_pd(self, self), _mm512_unpackhi_pd(self, self)];
    mask(lanes: usize) -> u8 = u8::MAX >> (8 - lanes);
    load_some(from: *const f64, mask: u8) -> Self = _mm512_maskz_loadu_pd(mask, from);
    store_some(self: Self, to: *mut f64, mask: u8) -> () = _mm512_mask_storeu_pd(to, mask, self);
    reverse_pairs(self: Self) -> Self = _mm512_shuffle_f64x2::<0x1b>(self, self);
    unzip_pairs(self: Self, other: Self) -> [Self; 2] =
        [_mm512_shuffle_f64x2::<0x88>(self, other), _mm512_shuffle_f64x2::<0xdd>(self, other)];
}

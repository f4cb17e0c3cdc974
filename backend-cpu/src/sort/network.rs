//! Batcher's bitonic network on a few AVX2 vectors. Each lane holds a run of the result, so that most steps compare whole
//! vectors and need no shuffle.

use super::Key;
use std::arch::x86_64::*;
use std::mem::MaybeUninit;

const MAX_VECTORS: usize = 64;

pub(super) const fn lanes<K>() -> usize {
    size_of::<__m256i>() / size_of::<K>()
}

/// The most keys that [`sort`] takes.
pub(super) const fn capacity<K>() -> usize {
    MAX_VECTORS * lanes::<K>()
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn greater<K>(a: __m256i, b: __m256i) -> __m256i {
    if size_of::<K>() == 4 { _mm256_cmpgt_epi32(a, b) } else { _mm256_cmpgt_epi64(a, b) }
}

/// The lesser and the greater of each lane.
#[inline]
#[target_feature(enable = "avx2")]
fn ordered<K>(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    if size_of::<K>() == 4 {
        return (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b));
    }
    let swaps = greater::<K>(a, b);
    (_mm256_blendv_epi8(a, b, swaps), _mm256_blendv_epi8(b, a, swaps))
}

/// The first log₂ `R` steps of merging each run of `run` vectors, in registers. If `MIRRORS`, the run's halves are
/// sorted, and otherwise the run is bitonic.
#[inline]
#[target_feature(enable = "avx2")]
fn steps<K, const R: usize, const MIRRORS: bool>(vectors: &mut [__m256i], run: usize) {
    let apart = run / R;
    for vectors in vectors.chunks_exact_mut(run) {
        for offset in 0..apart {
            let place = |i: usize| {
                i * apart + if MIRRORS && i >= R / 2 { apart - 1 - offset } else { offset }
            };
            let mut own = [_mm256_setzero_si256(); R];
            for (i, own) in own.iter_mut().enumerate() {
                // SAFETY: each place is below `R · apart`, which is the run's length.
                *own = unsafe { *vectors.get_unchecked(place(i)) };
            }
            for half in [4, 2, 1] {
                for i in 0..R {
                    if half < R && i & half == 0 {
                        let other = if MIRRORS && 2 * half == R { R - 1 - i } else { i + half };
                        (own[i], own[other]) = ordered::<K>(own[i], own[other]);
                    }
                }
            }
            for (i, own) in own.into_iter().enumerate() {
                // SAFETY: each place is below `R · apart`, which is the run's length.
                unsafe { *vectors.get_unchecked_mut(place(i)) = own };
            }
        }
    }
}

/// Sorts each lane of each run of `run` vectors.
#[inline]
#[target_feature(enable = "avx2")]
fn merge<K, const MIRRORS: bool>(vectors: &mut [__m256i], run: usize) {
    match run {
        0 | 1 => {}
        2 => steps::<K, 2, MIRRORS>(vectors, 2),
        4 => steps::<K, 4, MIRRORS>(vectors, 4),
        8 => steps::<K, 8, MIRRORS>(vectors, 8),
        _ => {
            steps::<K, 8, MIRRORS>(vectors, run);
            merge::<K, false>(vectors, run / 8);
        }
    }
}

/// Compares each lane of `a` with the lane of `b` whose number differs in the bits of `partner`. The lesser key goes to
/// the lower lane.
#[inline]
#[target_feature(enable = "avx2")]
fn across<K>(a: __m256i, b: __m256i, partner: usize) -> (__m256i, __m256i) {
    let (words, partner) =
        (_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), (partner * size_of::<K>() / 4) as i32);
    let partners = _mm256_xor_si256(words, _mm256_set1_epi32(partner));
    let is_upper = _mm256_cmpgt_epi32(words, partners);
    let (least, greatest) = ordered::<K>(a, _mm256_permutevar8x32_epi32(b, partners));
    let other = _mm256_blendv_epi8(greatest, least, is_upper);
    (_mm256_blendv_epi8(least, greatest, is_upper), _mm256_permutevar8x32_epi32(other, partners))
}

/// Sorts up to [`capacity`] keys.
#[target_feature(enable = "avx2")]
pub(super) fn sort<K: Key>(keys: &mut [K]) {
    // With a known count, the shortest networks stay in registers.
    match keys.len().div_ceil(lanes::<K>()) {
        0..=2 => sort_in::<K, 2>(keys),
        3..=4 => sort_in::<K, 4>(keys),
        5..=8 => sort_in::<K, 8>(keys),
        9..=16 => sort_in::<K, 16>(keys),
        17..=32 => sort_in::<K, 32>(keys),
        _ => sort_in::<K, MAX_VECTORS>(keys),
    }
}

#[target_feature(enable = "avx2")]
fn sort_in<K: Key, const COUNT: usize>(keys: &mut [K]) {
    let mut storage = MaybeUninit::<[__m256i; COUNT]>::uninit();
    // SAFETY: the storage holds this many keys, all of which are written before it is read as vectors.
    let vectors = unsafe {
        let all = std::slice::from_raw_parts_mut(storage.as_mut_ptr().cast(), COUNT * lanes::<K>());
        all.fill(MaybeUninit::new(K::MAX));
        all.iter_mut().zip(&*keys).for_each(|(own, &key)| _ = own.write(key));
        storage.assume_init_mut()
    };
    for level in 1..=COUNT.ilog2() {
        merge::<K, true>(vectors, 1 << level);
    }
    for level in 1..=lanes::<K>().ilog2() {
        for i in 0..COUNT / 2 {
            let (mut a, mut b) = across::<K>(vectors[i], vectors[COUNT - 1 - i], (1 << level) - 1);
            for bit in (0..level - 1).rev() {
                (a, b) = (across::<K>(a, a, 1 << bit).0, across::<K>(b, b, 1 << bit).0);
            }
            (vectors[i], vectors[COUNT - 1 - i]) = (a, b);
        }
        merge::<K, false>(vectors, COUNT);
    }
    for (lane, run) in keys.chunks_mut(COUNT).enumerate() {
        for (key, vector) in run.iter_mut().zip(&*vectors) {
            // SAFETY: the keys fit the vectors, so this is one of a vector's lanes.
            *key = unsafe { *std::ptr::from_ref(vector).cast::<K>().add(lane) };
        }
    }
}

//! Partitions in place, a vector at a time (Bramas, 2017). Each is shuffled so that its lesser keys come first, and is
//! stored at both ends of the gap in the middle.

use super::Key;
use super::network::{greater, lanes};
use std::arch::x86_64::*;

/// The vectors that are read at once. Which side they come from is hard to predict.
const GROUP: usize = 8;

/// For each mask of a vector's words, the numbers of those that it has, and then of the others.
static SHUFFLES: [[u8; 8]; 256] = {
    let (mut shuffles, mut step, mut next) = ([[0; 8]; 256], 0, 0);
    while step < 256 * 16 {
        let (mask, word) = (step / 16, step % 8);
        if (mask >> word & 1 == 1) == (step % 16 < 8) {
            shuffles[mask][next % 8] = word as u8;
            next += 1;
        }
        step += 1;
    }
    shuffles
};

/// Moves the keys that are less than the pivot to the front, and returns their number.
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn partition<K: Key>(keys: &mut [K], pivot: K) -> usize {
    let (lanes, group) = (lanes::<K>(), GROUP * lanes::<K>());
    let whole = keys.len() / lanes * lanes;
    assert!(whole >= 2 * group, "shorter runs go to the network");
    let (first, pivots) = (keys.as_mut_ptr(), [pivot; 8]);
    // The keys before `less` and from `rest` on are placed. Those from `left` to `right` are yet to be read.
    let (mut less, mut rest, mut left, mut right) = (0, whole, group, whole - group);
    // SAFETY: the two groups that are held back leave that much room, and reading from the side with less of it leaves
    // at least a group on each. So no store reaches a key that has not been read, or leaves the slice.
    unsafe {
        let read = |at: usize| first.add(at).cast::<[__m256i; GROUP]>().read_unaligned();
        let (pivots, held) = (_mm256_loadu_si256(pivots.as_ptr().cast()), [read(0), read(right)]);
        let place = |vector: __m256i, less: &mut usize, rest: &mut usize| {
            let mask =
                _mm256_movemask_ps(_mm256_castsi256_ps(greater::<K>(pivots, vector))) as usize;
            let shuffle = _mm256_cvtepu8_epi32(_mm_loadl_epi64(SHUFFLES[mask].as_ptr().cast()));
            let (vector, count) = (
                _mm256_permutevar8x32_epi32(vector, shuffle),
                mask.count_ones() as usize * lanes / 8,
            );
            _mm256_storeu_si256(first.add(*less).cast(), vector);
            _mm256_storeu_si256(first.add(*rest - lanes).cast(), vector);
            (*less, *rest) = (*less + count, *rest + count - lanes);
        };
        let mut take = |len: usize, less: usize, rest: usize| {
            if left - less <= rest - right {
                left += len;
                left - len
            } else {
                right -= len;
                right
            }
        };
        for _ in 0..whole / group - 2 {
            for vector in read(take(group, less, rest)) {
                place(vector, &mut less, &mut rest);
            }
        }
        for _ in 0..whole % group / lanes {
            place(
                _mm256_loadu_si256(first.add(take(lanes, less, rest)).cast()),
                &mut less,
                &mut rest,
            );
        }
        for &vector in held.as_flattened() {
            place(vector, &mut less, &mut rest);
        }
    }
    for last in whole..keys.len() {
        keys.swap(less, last);
        less += usize::from(keys[less] < pivot);
    }
    less
}

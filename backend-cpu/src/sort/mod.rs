//! Sorts integers, to which every type's order is mapped. With AVX2 it is a quicksort in vectors, which is several
//! times as fast as the standard library's.

#[cfg(target_arch = "x86_64")]
mod network;
#[cfg(target_arch = "x86_64")]
mod partition;
#[cfg(target_arch = "x86_64")]
mod quicksort;

use crate::Workers;
use anyaccel_core::Element;
use std::ops::Range;

/// `i32` or `i64`.
pub trait Key: Element + Ord {
    /// The greatest.
    const MAX: Self;

    /// The next, of any but the greatest.
    fn successor(self) -> Self;

    /// Rearranges the keys so that those at the `wanted` ranks are as in sorted order, with no greater key before
    /// them and no lesser one after. It uses up to `width` threads.
    fn sort(keys: &mut [Self], wanted: Range<usize>, workers: &Workers, width: usize);
}

macro_rules! keys {
    ($($type:ty)*) => {$(
        impl Key for $type {
            const MAX: Self = Self::MAX;

            fn successor(self) -> Self {
                self + 1
            }

            #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
            fn sort(keys: &mut [Self], wanted: Range<usize>, workers: &Workers, width: usize) {
                #[cfg(target_arch = "x86_64")]
                if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
                    // SAFETY: the processor has these features.
                    return unsafe { quicksort::sort(keys, wanted, workers, width) };
                }
                sort_plainly(keys, wanted);
            }
        }
    )*};
}
keys!(i32 i64);

fn sort_plainly<K: Key>(mut keys: &mut [K], wanted: Range<usize>) {
    if wanted.end < keys.len() {
        keys = keys.select_nth_unstable(wanted.end).0;
    }
    if (1..keys.len()).contains(&wanted.start) {
        keys = keys.select_nth_unstable(wanted.start - 1).2;
    }
    keys.sort_unstable();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<K: Key>(key: fn(u64) -> K) {
        let (workers, mut state) = (Workers::new(3), 1u64);
        for len in (0..600).chain([5000, 100_003]) {
            for distinct in [1, 3, 100, u64::MAX] {
                let mut next = || {
                    state =
                        state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                    key((state ^ state >> 32) % distinct)
                };
                let keys: Vec<K> = (0..len).map(|_| next()).collect();
                let mut expected = keys.clone();
                expected.sort();
                for wanted in [0..len, len / 2..len.min(len / 2 + 2), 0..len / 9] {
                    let (mut ours, mut plain) = (keys.clone(), keys.clone());
                    K::sort(&mut ours, wanted.clone(), &workers, 1 + len % 3);
                    sort_plainly(&mut plain, wanted.clone());
                    for mut keys in [ours, plain] {
                        keys[..wanted.start].sort();
                        keys[wanted.end..].sort();
                        assert!(
                            keys == expected,
                            "{wanted:?} of {len} keys with {distinct} values"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn the_wanted_ranks_are_as_in_sorted_order() {
        check(|bits| i32::MAX.wrapping_sub(bits as i32));
        check(|bits| i64::MIN.wrapping_add(bits as i64));
    }
}

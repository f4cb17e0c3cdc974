//! Partitions until the runs are short enough for the network, and leaves out those that hold no wanted rank.

use super::partition::partition;
use super::{Key, network, sort_plainly};
use crate::Workers;
use anyaccel_core::lock;
use std::ops::Range;
use std::sync::Mutex;

const SAMPLES: usize = 16;
/// Runs differ in length, so each thread takes several.
const RUNS_PER_THREAD: usize = 8;

struct Run<'a, K> {
    keys: &'a mut [K],
    wanted: Range<usize>,
    /// How many more partitions it gets, before its pivots count as badly chosen.
    patience: u32,
}

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn sort<K: Key>(keys: &mut [K], wanted: Range<usize>, workers: &Workers, width: usize) {
    let whole = Run { patience: 2 * (keys.len() | 1).ilog2(), keys, wanted };
    if width == 1 {
        return finish(whole);
    }
    let mut runs = vec![whole];
    for _ in 0..(RUNS_PER_THREAD * width).ilog2() {
        let parts = Mutex::new(Vec::new());
        workers.share(width.min(runs.len()), runs.into_iter(), |run| {
            let own = split(run);
            lock(&parts).extend(own.into_iter().flatten());
        });
        runs = std::mem::take(&mut lock(&parts));
    }
    runs.sort_by_key(|run| std::cmp::Reverse(run.keys.len()));
    workers.share(width.min(runs.len()), runs.into_iter(), |run| finish(run));
}

#[target_feature(enable = "avx2,popcnt")]
fn finish<K: Key>(run: Run<'_, K>) {
    split(run).into_iter().flatten().for_each(|part| finish(part));
}

/// Takes one step, and gives the parts that are not done.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn split<K: Key>(Run { keys, wanted, patience }: Run<'_, K>) -> [Option<Run<'_, K>>; 2] {
    // Where few ranks are wanted, another partition costs less than the largest networks.
    let shrink = if 4 * wanted.len() < keys.len() { 3 } else { 1 };
    if keys.len() <= network::capacity::<K>() / shrink {
        network::sort(keys);
        return [None, None];
    }
    let Some(patience) = patience.checked_sub(1) else {
        sort_plainly(keys, wanted);
        return [None, None];
    };
    let apart = keys.len() / SAMPLES;
    let mut samples: [K; SAMPLES] = std::array::from_fn(|i| keys[i * apart + i * i % apart]);
    network::sort(&mut samples);
    // A pivot just beyond the first few ranks sets most of the keys aside at once.
    let pivot = samples[(wanted.end / apart + 2).min(SAMPLES / 2)];
    let mut less = partition(keys, pivot);
    let is_least = less == 0;
    if is_least {
        // Its equals come first, and are then in place.
        less = if pivot == K::MAX { keys.len() } else { partition(keys, pivot.successor()) };
    }
    let (lower, upper) = keys.split_at_mut(less);
    let beyond = wanted.start.saturating_sub(less)..wanted.end.saturating_sub(less);
    [
        Some(Run { keys: lower, wanted: wanted.start..wanted.end.min(less), patience })
            .filter(|_| !is_least),
        Some(Run { keys: upper, wanted: beyond, patience }),
    ]
    .map(|run| run.filter(|run| !run.wanted.is_empty()))
}

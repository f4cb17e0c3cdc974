//! A GPU's search for the value of one rank, without sorting. A block goes through its row once for each digit of the key,
//! from the most significant down, and counts the digits of the keys that agree so far.

use super::keys::key;
use crate::kernel::{Block, Input, Ordered, Output};
use crate::{Result, Tensor, TensorRef, kernel};
use anyaccel_kernels::reducers::extreme;

/// One for each digit.
const THREADS: usize = 256;
/// The loads that a thread has in flight.
const ITEMS: usize = 4;

/// Whether this is quicker than sorting: the rows keep a block busy, and there are enough or they are not long.
pub(in crate::ops) fn is_worthwhile(rows: usize, len: usize) -> bool {
    len >= 2 * THREADS && (rows >= 128 || len <= 1 << 15)
}

/// Places past the row's end repeat its last element.
#[kernel(helper)]
fn load<T: Ordered>(x: &Input<T, 2>, row: usize, first: usize) -> [T; ITEMS] {
    let mut loaded = [T::ZERO; ITEMS];
    for i in 0..ITEMS {
        loaded[i] = x[[row, (first + i * THREADS).min(x.shape()[1] - 1)]];
    }
    loaded
}

#[kernel]
fn select<T: Ordered>(
    block: &Block<THREADS>,
    #[index] row: usize,
    x: &Input<T, 2>,
    found: &Output<T, 2>,
    [low, high]: [u32; 2],
) {
    let (len, digits) = (x.shape()[1], const { if size_of::<T>() == 8 { 8u32 } else { 4 } });
    let mut counts = block.shared::<[u32; THREADS]>();
    // The latest digit, and the range of ranks whose keys begin as the wanted one does.
    let mut chosen = block.shared::<[u32; 3]>();
    let mut prefix = block.per_thread(0u64);
    let mut ends = block.per_thread(0u32);
    let mut before = block.per_thread(0u32);
    for digit in 0..digits {
        block.each(|thread| {
            for first in (thread..len).step_by(ITEMS * THREADS) {
                let loaded = load(x, row, first);
                for i in 0..ITEMS {
                    let own = key(loaded[i], false) >> (8 * (digits - 1 - digit));
                    if first + i * THREADS < len && own >> 8 == prefix[thread] {
                        block.fetch_add(&mut counts[own as usize % THREADS], 1);
                    }
                }
            }
        });
        block.each(|thread| ends[thread] = counts[thread]);
        block.scan(&mut ends, |a, b| a + b);
        block.each(|thread| {
            let end = before[thread] + ends[thread];
            if end - counts[thread] <= low && low < end {
                (chosen[0], chosen[1], chosen[2]) = (thread as u32, end - counts[thread], end);
            }
            counts[thread] = 0;
        });
        block.each(|thread| {
            (prefix[thread], before[thread]) =
                (prefix[thread] << 8 | u64::from(chosen[0]), chosen[1])
        });
    }
    let mut up_to = block.per_thread(T::LOWEST);
    let mut beyond = block.per_thread(T::HIGHEST);
    block.each(|thread| {
        for first in (thread..len).step_by(ITEMS * THREADS) {
            let loaded = load(x, row, first);
            for i in 0..ITEMS {
                if key(loaded[i], false) <= prefix[thread] {
                    up_to[thread] = extreme::merge::<T, true>(up_to[thread], loaded[i]);
                } else {
                    beyond[thread] = extreme::merge::<T, false>(beyond[thread], loaded[i]);
                }
            }
        }
    });
    let wanted = block.reduce(&up_to, |a, b| extreme::merge::<T, true>(a, b));
    let next = block.reduce(&beyond, |a, b| extreme::merge::<T, false>(a, b));
    block.each(|thread| {
        if thread < 3 {
            found.set(
                [row, thread],
                if thread == 0 || thread == 1 && high < chosen[2] { wanted } else { next },
            );
        }
    });
}

/// For each row, the values of two ranks that are at most one apart. A third column, or else the first, is NaN if any
/// element is.
pub(in crate::ops) fn neighbours<T: Ordered>(
    rows: &TensorRef<T>,
    ranks: [usize; 2],
) -> Result<Tensor<T>> {
    let count = rows.shape()[0];
    rows.device().filled(&[count, 3], |found| {
        select::with(rows, found, ranks.map(|rank| rank as u32)).over([count]).run()
    })
}

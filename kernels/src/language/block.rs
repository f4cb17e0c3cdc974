//! Blocks of threads that work together. On the CPU a phase is a plain loop.

use super::{Checked, Ordered, RealFloat, Threads};
use anyaccel_core::ir::SHUFFLE_WIDTH;
use anyaccel_core::kernel::Value;
use std::mem::replace;
use std::ops::Range;

const MAX_THREADS: usize = 1024;
/// On the CPU, a block's variables live on one thread's stack.
const MAX_SHARED_BYTES: usize = 160 << 10;
const MAX_PER_THREAD_BYTES: usize = 128 << 10;

/// What a block's threads can update atomically in shared memory.
#[diagnostic::on_unimplemented(message = "a shared counter is a `u32` or an `i32`, not `{Self}`")]
pub trait Counter: Ordered {}
impl Counter for u32 {}
impl Counter for i32 {}

/// The parameter that makes a kernel a *block kernel*, each invocation of which is a block of `THREADS` threads.
/// There can be 1 to 1024 of them, and every GPU takes 256. The `kernel` module's manual has examples.
#[derive(Debug)]
pub struct Block<const THREADS: usize>(());

impl<const THREADS: usize> Block<THREADS> {
    #[doc(hidden)]
    pub const NEW: Self = {
        assert!(matches!(THREADS, 1..=MAX_THREADS), "a block has 1 to 1024 threads");
        Self(())
    };
    #[doc(hidden)]
    pub const THREADS: Threads = Some(THREADS);

    #[doc(hidden)]
    #[inline(always)]
    pub fn __threads(&self) -> Range<usize> {
        0..THREADS
    }

    /// A variable of up to 160 KiB that all the threads share, with every number in it zero. Only phases write it.
    #[doc(alias = "__shared__")]
    #[inline(always)]
    pub fn shared<T: Value>(&self) -> T {
        const { assert!(size_of::<T>() <= MAX_SHARED_BYTES, "a shared variable takes at most 160 KiB") };
        T::ZEROED
    }

    /// A copy of `value` for each thread, which lasts across phases. A GPU keeps it in registers, so a thread can use
    /// only its own, as `values[thread]`. All the copies together take up to 128 KiB.
    #[inline(always)]
    pub fn per_thread<T: Value>(&self, value: T) -> [T; THREADS] {
        const {
            assert!(
                size_of::<[T; THREADS]>() <= MAX_PER_THREAD_BYTES,
                "a per-thread variable takes at most 128 KiB in all"
            )
        };
        [value; THREADS]
    }

    /// A *phase*: each thread runs the closure with its own number, and then waits for the others.
    #[doc(alias = "__syncthreads")]
    pub fn each(&self, phase: impl FnMut(usize)) {
        self.__threads().for_each(phase);
    }

    /// Combines the threads' values into one. Neighbours are combined first, then neighbouring pairs, and so on. So
    /// every device gives the same bits, and `combine` need not be commutative.
    pub fn reduce<T: Value>(&self, values: &[T; THREADS], combine: impl Fn(T, T) -> T) -> T {
        reduce(values, |a, b| Ok(combine(a, b))).unwrap_or(T::ZEROED)
    }

    /// [`reduce`](Self::reduce) in groups of `width` neighbouring threads, rounded up to a power of two. Each
    /// thread's value is replaced by its group's result.
    pub fn reduce_groups<T: Value>(
        &self,
        values: &mut [T; THREADS],
        width: usize,
        combine: impl Fn(T, T) -> T,
    ) {
        let _ = reduce_groups(values, width, |a, b| Ok(combine(a, b)));
    }

    /// Replaces each thread's value by the combination of all up to and including its own, and returns the last
    /// thread's. Every device gives the same bits.
    pub fn scan<T: Value>(&self, values: &mut [T; THREADS], combine: impl Fn(T, T) -> T) -> T {
        scan(values, |a, b| Ok(combine(a, b))).unwrap_or(T::ZEROED)
    }

    /// Inside a phase, adds to a counter in shared memory that other threads may be adding to, and returns what it held.
    #[doc(alias = "atomicAdd")]
    #[inline(always)]
    pub fn fetch_add<T: Counter>(&self, counter: &mut T, value: T) -> T {
        replace(counter, counter.plus(value))
    }

    /// [`fetch_add`](Self::fetch_add) that keeps the lesser.
    #[inline(always)]
    pub fn fetch_min<T: Counter>(&self, counter: &mut T, value: T) -> T {
        replace(counter, counter.min(value))
    }

    /// [`fetch_add`](Self::fetch_add) that keeps the greater.
    #[inline(always)]
    pub fn fetch_max<T: Counter>(&self, counter: &mut T, value: T) -> T {
        replace(counter, counter.max(value))
    }

    /// Adds the product of two shared tiles to a third, as a phase of its own. Each term is converted to the third's
    /// type and added with `mul_add`, in order.
    #[inline(always)]
    pub fn multiply_add<
        T: RealFloat,
        U: RealFloat,
        const M: usize,
        const K: usize,
        const N: usize,
    >(
        &self,
        a: &[[T; K]; M],
        b: &[[T; N]; K],
        sums: &mut [[U; N]; M],
    ) {
        for (a_row, sums) in a.iter().zip(sums) {
            for (a, b_row) in a_row.iter().zip(b) {
                for (sum, b) in sums.iter_mut().zip(b_row) {
                    *sum = a.cast::<U>().mul_add(b.cast(), *sum);
                }
            }
        }
    }
}

#[inline(always)]
pub fn reduce<T: Value, const N: usize>(
    values: &[T; N],
    combine: impl Fn(T, T) -> Checked<T>,
) -> Checked<T> {
    reduce_in_place(&mut { *values }, &combine)
}

#[inline(always)]
pub fn reduce_groups<T: Value, const N: usize>(
    values: &mut [T; N],
    width: usize,
    combine: impl Fn(T, T) -> Checked<T>,
) -> Checked<()> {
    for group in values.chunks_mut(width.min(N).next_power_of_two()) {
        let total = reduce_in_place(group, &combine)?;
        group.fill(total);
    }
    Ok(())
}

#[inline(always)]
fn reduce_in_place<T: Value>(
    values: &mut [T],
    combine: &impl Fn(T, T) -> Checked<T>,
) -> Checked<T> {
    let mut len = values.len();
    while len > 1 {
        for pair in 0..len / 2 {
            values[pair] = combine(values[2 * pair], values[2 * pair + 1])?;
        }
        if len % 2 == 1 {
            values[len / 2] = values[len - 1];
        }
        len = len.div_ceil(2);
    }
    Ok(values[0])
}

/// Scans each of a GPU's warps and then their totals, and joins the two.
#[inline(always)]
pub fn scan<T: Value, const N: usize>(
    values: &mut [T; N],
    combine: impl Fn(T, T) -> Checked<T>,
) -> Checked<T> {
    let mut totals = [T::ZEROED; MAX_THREADS / SHUFFLE_WIDTH];
    let totals = &mut totals[..N.div_ceil(SHUFFLE_WIDTH)];
    for (warp, total) in values.chunks_mut(SHUFFLE_WIDTH).zip(&mut *totals) {
        *total = sklansky(warp, &combine)?;
    }
    let all = sklansky(totals, &combine)?;
    for (position, warp) in values.chunks_mut(SHUFFLE_WIDTH).enumerate() {
        let last = warp.len() - 1;
        warp[last] = totals[position];
        for value in warp[..last].iter_mut().filter(|_| position > 0) {
            *value = combine(totals[position - 1], *value)?;
        }
    }
    Ok(all)
}

/// In each round, the upper half of a group takes in the last value of the lower half.
#[inline(always)]
fn sklansky<T: Value>(values: &mut [T], combine: &impl Fn(T, T) -> Checked<T>) -> Checked<T> {
    let mut half = 1;
    while half < values.len() {
        for group in values.chunks_mut(2 * half).filter(|group| group.len() > half) {
            let carried = group[half - 1];
            for value in &mut group[half..] {
                *value = combine(carried, *value)?;
            }
        }
        half *= 2;
    }
    Ok(values[values.len() - 1])
}

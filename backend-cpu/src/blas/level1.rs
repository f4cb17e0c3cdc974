//! Routines on vectors. Each function's caller vouches for the elements, which are valid, and for
//! the right to write those that change.

use super::Number;
use super::vector::{Vector, axpys, dots};
use crate::Workers;
use anyaccel_core::lock;
use pulp::Arch;
use std::ops::Range;
use std::sync::Mutex;

/// The bytes that make another thread worth waking.
pub(super) const GRAIN: f64 = (512 << 10) as f64;
/// This many separate sums fill a few SIMD registers.
const CHAINS: usize = 16;

#[inline]
fn width<T>(workers: &Workers, len: usize, vectors: usize) -> usize {
    workers.width(len as f64 * (vectors * size_of::<T>()) as f64, GRAIN)
}

/// One range for each thread, so that repeated calls find their elements in the same caches.
#[inline]
pub(super) fn in_shares(
    workers: &Workers,
    width: usize,
    len: usize,
    task: impl Fn(Range<usize>) + Sync,
) {
    if width == 1 {
        return task(0..len);
    }
    let share = len.div_ceil(width).next_multiple_of(CHAINS);
    workers.for_each(width, len.div_ceil(share), &|_, index| {
        task(index * share..len.min((index + 1) * share));
    });
}

/// Merges the shares' results in their order.
#[inline]
fn reduce<R: Send>(
    workers: &Workers,
    width: usize,
    len: usize,
    part: impl Fn(Range<usize>) -> R + Sync,
    merge: impl Fn(R, R) -> R,
) -> R {
    if width == 1 {
        return part(0..len);
    }
    let parts = Mutex::new(Vec::new());
    in_shares(workers, width, len, |range| {
        let result = (range.start, part(range));
        lock(&parts).push(result);
    });
    let mut parts = std::mem::take(&mut *lock(&parts));
    parts.sort_by_key(|part| part.0);
    parts.into_iter().map(|part| part.1).reduce(merge).unwrap_or_else(|| part(0..0))
}

/// Calls `work` with the vectors. If they have no gaps, it is compiled knowing that, and for SIMD.
#[inline(always)]
fn vectorised<T: Number, R, const N: usize>(
    vectors: [Vector<T>; N],
    work: impl Fn([Vector<T>; N]) -> R,
) -> R {
    if vectors.iter().any(|vector| vector.step != 1) {
        return work(vectors);
    }
    Arch::new().dispatch(
        #[inline(always)]
        || work(vectors.map(|vector| Vector { step: 1, ..vector })),
    )
}

#[inline(always)]
fn fold<A: Copy>(len: usize, start: A, term: impl Fn(usize) -> A, merge: impl Fn(A, A) -> A) -> A {
    let mut chains = [start; CHAINS];
    for group in 0..len / CHAINS {
        for (lane, chain) in chains.iter_mut().enumerate() {
            *chain = merge(*chain, term(group * CHAINS + lane));
        }
    }
    let rest = (len / CHAINS * CHAINS..len).map(term).fold(start, &merge);
    if len < CHAINS { rest } else { chains.into_iter().fold(rest, merge) }
}

/// Adds up what `term` makes of the vectors' elements, in double precision.
#[inline(always)]
unsafe fn wide_sum<T: Number, const N: usize>(
    workers: &Workers,
    vectors: [Vector<T>; N],
    term: impl Fn([T; N]) -> f64 + Sync,
) -> f64 {
    let (len, add) = (vectors[0].len, |a: f64, b: f64| a + b);
    let part = |range: Range<usize>| {
        vectorised(
            vectors.map(|vector| vector.part(range.clone())),
            // SAFETY: the caller vouches for the elements.
            #[inline(always)]
            |parts| fold(range.len(), 0.0, |i| term(parts.map(|x| unsafe { *x.at(i) })), add),
        )
    };
    reduce(workers, width::<T>(workers, len, N), len, part, add)
}

/// Replaces each pair of elements by what `change` makes of it.
#[inline]
pub(super) unsafe fn mix<T: Number>(
    workers: &Workers,
    vectors: [Vector<T>; 2],
    change: impl Fn(T, T) -> (T, T) + Sync,
) {
    let len = vectors[0].len;
    in_shares(workers, width::<T>(workers, len, 2), len, |range| {
        vectorised(
            vectors.map(|vector| vector.part(range.clone())),
            #[inline(always)]
            |[x, y]| {
                for i in 0..x.len {
                    // SAFETY: the caller vouches for the elements, and each is in one share.
                    unsafe { (*x.at(i), *y.at(i)) = change(*x.at(i), *y.at(i)) };
                }
            },
        );
    });
}

#[inline]
pub(super) unsafe fn axpy<T: Number>(workers: &Workers, alpha: T, x: Vector<T>, y: Vector<T>) {
    // SAFETY: the caller vouches for the elements, and each is in one share.
    in_shares(workers, width::<T>(workers, y.len, 2), y.len, |range| unsafe {
        axpys([alpha], [x.part(range.clone())], false, y.part(range));
    });
}

#[inline]
pub(super) unsafe fn dot<T: Number>(
    workers: &Workers,
    x: Vector<T>,
    conjugate: bool,
    y: Vector<T>,
) -> T {
    // SAFETY: the caller vouches for the elements.
    let part =
        |range: Range<usize>| unsafe { dots([x.part(range.clone())], conjugate, y.part(range))[0] };
    reduce(workers, width::<T>(workers, x.len, 2), x.len, part, T::add)
}

pub(super) unsafe fn wide_dot(workers: &Workers, x: Vector<f32>, y: Vector<f32>) -> f64 {
    // SAFETY: the caller vouches for the elements.
    unsafe { wide_sum(workers, [x, y], |[x, y]| f64::from(x) * f64::from(y)) }
}

pub(super) unsafe fn asum<T: Number>(workers: &Workers, x: Vector<T>) -> f64 {
    // SAFETY: the caller vouches for the elements.
    unsafe { wide_sum(workers, [x], |[x]| x.size().into()) }
}

/// Most vectors need one pass. If their squares overflow or underflow, a second scales them first.
pub(super) unsafe fn nrm2<T: Number>(workers: &Workers, x: Vector<T>) -> f64 {
    const fn two_to(power: i64) -> f64 {
        f64::from_bits(((1023 + power) as u64) << 52)
    }
    let squares = |scale: f64| {
        let square = |[x]: [T; 1]| {
            let [re, im] = x.parts().map(|part| part.into() * scale);
            if T::IS_COMPLEX { re * re + im * im } else { re * re }
        };
        // SAFETY: the caller vouches for the elements.
        unsafe { wide_sum(workers, [x], square) }
    };
    let scale = match squares(1.0) {
        f64::INFINITY => two_to(-600),
        sum if sum < two_to(-900) => two_to(600),
        sum => return sum.sqrt(),
    };
    squares(scale).sqrt() / scale
}

pub(super) unsafe fn iamax<T: Number>(workers: &Workers, x: Vector<T>) -> usize {
    /// The greatest size in a block is found with SIMD, and only the best block is searched.
    const BLOCK: usize = 512;
    let greater = |a: T::Part, b: T::Part| if b > a { b } else { a };
    let first_greater = |a: (T::Part, usize), b: (T::Part, usize)| if b.0 > a.0 { b } else { a };
    // SAFETY: the caller vouches for the elements.
    let size = |x: Vector<T>, index: usize| unsafe { *x.at(index) }.size();
    let part = |range: Range<usize>| {
        let greatest = |start: usize| {
            vectorised(
                [x.part(start..range.end.min(start + BLOCK))],
                #[inline(always)]
                |[block]| (fold(block.len, T::Part::ZERO, |i| size(block, i), greater), start),
            )
        };
        range.clone().step_by(BLOCK).map(greatest).fold((size(x, 0), 0), first_greater)
    };
    let (best, start) = reduce(workers, width::<T>(workers, x.len, 1), x.len, part, first_greater);
    (start..x.len.min(start + BLOCK)).find(|&index| size(x, index) == best).unwrap_or(0)
}

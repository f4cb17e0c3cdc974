//! The least or the greatest value, or NaN if there is one.

use super::native::{self, Rows, Steps, reducer};
use crate::{Cast, Ordered, kernel};

#[kernel(helper)]
pub(super) fn start<T: Ordered, const MAX: bool>() -> T {
    if MAX { T::LOWEST } else { T::HIGHEST }
}

#[kernel(helper)]
fn lift<T: Ordered, const MAX: bool>(value: T, _: usize) -> T {
    value
}

/// The more extreme of two, or NaN if either is.
#[kernel(helper)]
pub fn merge<T: Ordered, const MAX: bool>(a: T, b: T) -> T {
    if (if MAX { b > a } else { b < a }) | (b != b) { b } else { a }
}

#[kernel(helper)]
fn finish<T: Ordered, const MAX: bool>(best: T, _: usize) -> T {
    best
}

/// Floats are compared as integers of the same order, since only then may the compiler regroup a loop into vectors. NaNs
/// lie beyond both infinities.
macro_rules! of_floats {
    ($values:ident, $float:ty, $signed:ty) => {{
        let flipped = |bits: $signed| bits ^ (bits >> (<$signed>::BITS - 1) & <$signed>::MAX);
        let key = |x: $float| flipped(x.to_bits() as $signed);
        let (highest, lowest) = (key(<$float>::INFINITY), key(<$float>::NEG_INFINITY));
        let (mut least, mut greatest) = (highest, lowest);
        for value in $values {
            (least, greatest) = (least.min(key(value.cast())), greatest.max(key(value.cast())));
        }
        let takes_greatest = if MAX { least >= lowest } else { greatest > highest };
        <$float>::from_bits(flipped(if takes_greatest { greatest } else { least }) as _).cast()
    }};
}

/// The result for a slice, on the CPU.
#[inline(always)]
pub fn of_slice<T: Ordered, const MAX: bool>(values: &[T]) -> T {
    if const { !T::DTYPE.is_real_float() } {
        values.iter().copied().fold(Own::<T, MAX>::start(), Own::<T, MAX>::merge)
    } else if const { size_of::<T>() == 8 } {
        of_floats!(values, f64, i64)
    } else {
        of_floats!(values, f32, i32)
    }
}

/// Merges each column into its own of `best`, on the CPU.
#[inline(always)]
pub(super) fn of_columns<T: Ordered, const MAX: bool>(best: &mut [T], rows: Rows<'_, T>) {
    const STRIP: usize = 256;
    for (first, best) in (0..).step_by(STRIP).zip(best.chunks_mut(STRIP)) {
        // Merged into memory, a choice becomes a masked store, which is slow. So the states go back and forth.
        let (strip, mut other) = (rows.columns(first, best.len()), [T::ZERO; STRIP]);
        let (mut from, mut to) = (&mut *best, &mut other[..strip.row(0).len()]);
        let rounds = rows.count().div_ceil(4).next_multiple_of(2);
        for round in 0..rounds {
            // A row that is merged twice changes nothing.
            let row = |own: usize| strip.row((4 * round + own).min(rows.count() - 1));
            let four = row(0).iter().zip(row(1)).zip(row(2)).zip(row(3));
            for ((to, &from), (((&a, &b), &c), &d)) in to.iter_mut().zip(&*from).zip(four) {
                *to = Own::<T, MAX>::merge(from, Own::<T, MAX>::lift_four([a, b, c, d]));
            }
            (from, to) = (to, from);
        }
    }
}

reducer!([T: Ordered, const MAX: bool] [T, MAX] [T, MAX] T => T => T, {
    #[inline(always)]
    fn add_row(best: T, values: &[T], _: [usize; 2]) -> T {
        Self::merge(best, of_slice::<T, MAX>(values))
    }

    #[inline(always)]
    fn add_columns(best: &mut [T], rows: Rows<'_, T>, _: [usize; 2]) {
        of_columns::<T, MAX>(best, rows);
    }
});

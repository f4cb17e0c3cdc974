//! The first position of what [`extreme`] gives.

use super::extreme;
use super::native::{self, Rows, Steps, reducer};
use crate::{Ordered, kernel};

#[kernel(helper)]
fn start<T: Ordered, const MAX: bool>() -> (T, usize) {
    (extreme::start::<T, MAX>(), usize::MAX)
}

#[kernel(helper)]
fn lift<T: Ordered, const MAX: bool>(value: T, position: usize) -> (T, usize) {
    (value, position)
}

#[kernel(helper)]
fn merge<T: Ordered, const MAX: bool>(a: (T, usize), b: (T, usize)) -> (T, usize) {
    let (a_is_nan, b_is_nan) = (a.0 != a.0, b.0 != b.0);
    let beats = (if MAX { b.0 > a.0 } else { b.0 < a.0 }) | (b_is_nan & !a_is_nan);
    let ties = (a.0 == b.0) | (a_is_nan & b_is_nan);
    if beats | (ties & (b.1 < a.1)) { b } else { a }
}

#[kernel(helper)]
fn finish<T: Ordered, const MAX: bool>(best: (T, usize), _: usize) -> i64 {
    best.1 as i64
}

/// Finds each piece's extreme in vectors, and then looks for it in the best piece alone.
#[inline(always)]
fn add_row<T: Ordered, const MAX: bool>(
    mut best: (T, usize),
    values: &[T],
    [first, step]: [usize; 2],
) -> (T, usize) {
    const PIECE: usize = 256;
    const VECTOR: usize = 8;
    let mut found = None;
    for (start, piece) in (0..).step_by(PIECE).zip(values.chunks(PIECE)) {
        let own = (extreme::of_slice::<T, MAX>(piece), first + start * step);
        if Own::<T, MAX>::merge(found.map_or(best, |(earlier, _)| earlier), own).1 == own.1 {
            found = Some((own, piece));
        }
    }
    if let Some(((own, earliest), piece)) = found {
        let is_own = |x: &T| (*x == own) | (*x != *x);
        let vectors = piece.as_chunks::<VECTOR>().0;
        let skipped = vectors
            .iter()
            .take_while(|vector| !vector.iter().fold(false, |any, x| any | is_own(x)))
            .count()
            * VECTOR;
        let offset = skipped + piece[skipped..].iter().position(is_own).unwrap_or(0);
        best = Own::<T, MAX>::merge(best, (own, earliest + offset * step));
    }
    best
}

/// As [`add_row`], with the rows of a tile for a piece.
#[inline(always)]
fn add_columns<T: Ordered, const MAX: bool>(
    best: &mut [(T, usize)],
    rows: Rows<'_, T>,
    [first, step]: [usize; 2],
) {
    const STRIP: usize = 256;
    for (start, best) in (0..).step_by(STRIP).zip(best.chunks_mut(STRIP)) {
        let (strip, mut own) = (rows.columns(start, best.len()), [Own::<T, MAX>::start().0; STRIP]);
        extreme::of_columns::<T, MAX>(&mut own[..best.len()], strip);
        for (column, (best, own)) in best.iter_mut().zip(own).enumerate() {
            if Own::<T, MAX>::merge(*best, (own, first)).1 == first {
                let mut values = (0..rows.count()).map(|row| strip.row(row)[column]);
                let row = values.position(|x| (x == own) | (x != x)).unwrap_or(0);
                *best = Own::<T, MAX>::merge(*best, (own, first + row * step));
            }
        }
    }
}

reducer!([T: Ordered, const MAX: bool] [T, MAX] [T, MAX] T => (T, usize) => i64, {
    const USES_POSITIONS: bool = true;

    #[inline(always)]
    fn add_row(best: (T, usize), values: &[T], positions: [usize; 2]) -> (T, usize) {
        add_row::<T, MAX>(best, values, positions)
    }

    #[inline(always)]
    fn add_columns(best: &mut [(T, usize)], rows: Rows<'_, T>, positions: [usize; 2]) {
        add_columns::<T, MAX>(best, rows, positions);
    }
});

//! The product of two matrices, a tile for each block.
//!
//! A block's threads form a 16 × 16 grid. They read the factors from shared memory in *quads*: four numbers of one term
//! that move in one access. A quad's numbers lie 16 rows apart, so that neighbouring threads touch neighbouring elements
//! of a tensor, whichever way that lies.

use super::{multiply_add, weighted};
use crate::routines::strides::{Batch, locate};
use crate::{Analytic, Block, Input, Number, Output, Value, kernel};

const SIDE: usize = 16;
const THREADS: usize = SIDE * SIDE;
/// The rows or columns that one quad for each thread covers.
pub(super) const BAND: usize = 4 * SIDE;
/// Blocks that run together take tiles from so many rows, and so share more of their factors.
const GROUP_ROWS: usize = 8;

/// A factor, whose *lines* are the rows of `a` or the columns of `b`.
#[derive(Clone, Copy, Value)]
pub(super) struct Factor {
    pub lines: usize,
    pub line_step: usize,
    pub term_step: usize,
    pub is_conjugated: bool,
}

/// The sums, which may be cut into parts that each have an output of their own.
#[derive(Clone, Copy, Value)]
pub(super) struct Sums {
    pub terms: usize,
    pub terms_per_part: usize,
    /// The output's steps between parts, rows and columns.
    pub steps: [usize; 3],
}

/// The band, the term and the quad that one of a step's loads fills. Threads that have none of their own get a quad
/// past the band's end, which pads it.
#[kernel(helper)]
fn place<const BANDS: usize, const DEPTH: usize>(load: usize, has_dense_lines: bool) -> [usize; 3] {
    let (term, quad) = if has_dense_lines {
        (load % DEPTH, load / DEPTH)
    } else {
        (load / (BANDS * SIDE), load % (BANDS * SIDE))
    };
    if const { BANDS * DEPTH < SIDE } && load >= BANDS * DEPTH * SIDE {
        [0, 0, SIDE]
    } else {
        [quad / SIDE, term, quad % SIDE]
    }
}

/// Where a quad's lines start. Past the last line they repeat it, and their sums are not stored.
#[kernel(helper)]
fn starts(
    factor: Factor,
    origin: usize,
    first_line: usize,
    [band, term, quad]: [usize; 3],
) -> [usize; 4] {
    let mut offsets = [0; 4];
    for item in 0..4 {
        let line = (first_line + band * BAND + item * SIDE + quad).min(factor.lines - 1);
        offsets[item] = origin + line * factor.line_step + term * factor.term_step;
    }
    offsets
}

#[kernel(helper)]
fn fetch<T: Number, W: Analytic>(
    values: &Input<T, 1>,
    factor: Factor,
    starts: [usize; 4],
    first_term: usize,
    exists: bool,
) -> [W; 4] {
    let mut quad = [W::ZERO; 4];
    if exists {
        for item in 0..4 {
            let x = values[starts[item] + first_term * factor.term_step].cast::<W>();
            quad[item] =
                if const { W::DTYPE.is_complex() } && factor.is_conjugated { x.conj() } else { x };
        }
    }
    quad
}

/// It goes back and forth along the rows, so that each product shares a factor with the one before, which a GPU need not
/// fetch again.
#[kernel(helper)]
fn add_term<W: Analytic, const DOWN: usize, const ACROSS: usize>(
    sums: &mut [[[[W; 4]; ACROSS]; 4]; DOWN],
    rows: [[W; 4]; DOWN],
    columns: [[W; 4]; ACROSS],
) {
    for row in 0..4 * DOWN {
        for step in 0..4 * ACROSS {
            let column = if row % 2 == 0 { step } else { 4 * ACROSS - 1 - step };
            let (down, i, across, j) = (row / 4, row % 4, column / 4, column % 4);
            sums[down][i][across][j] =
                multiply_add(rows[down][i], columns[across][j], sums[down][i][across][j]);
        }
    }
}

/// A tile has `DOWN` by `ACROSS` bands, and takes `DEPTH` terms in a step. It adds in `W`. `dense` says which factors
/// have their terms nearer to each other than their lines.
#[kernel(routine)]
pub(super) fn tiled_product<
    T: Number,
    W: Analytic,
    O: Number,
    const DOWN: usize,
    const ACROSS: usize,
    const DEPTH: usize,
>(
    block: &Block<THREADS>,
    #[index] [item, part, tile]: [usize; 3],
    c: &Output<O, 1>,
    a: &Input<T, 1>,
    b: &Input<T, 1>,
    batch: Batch<3>,
    [left, right]: [Factor; 2],
    whole: Sums,
    alpha: W,
    beta: W,
    dense: [bool; 2],
) {
    let (tile_rows, tile_columns) =
        (left.lines.div_ceil(DOWN * BAND), right.lines.div_ceil(ACROSS * BAND));
    let (group, within) = (tile / (GROUP_ROWS * tile_columns), tile % (GROUP_ROWS * tile_columns));
    let height = GROUP_ROWS.min(tile_rows - group * GROUP_ROWS);
    let (top, first_column) =
        ((group * GROUP_ROWS + within % height) * DOWN * BAND, within / height * ACROSS * BAND);
    let [c_origin, a_origin, b_origin] = locate(batch, item);
    let first = part * whole.terms_per_part;
    let end = whole.terms.min(first + whole.terms_per_part);

    // While one half is multiplied, the other is filled. The extra quad keeps a line's terms in different banks.
    let mut of_a = block.shared::<[[[[[W; 4]; SIDE + 1]; DEPTH]; DOWN]; 2]>();
    let mut of_b = block.shared::<[[[[[W; 4]; SIDE + 1]; DEPTH]; ACROSS]; 2]>();
    let mut sums = block.per_thread([[[[W::ZERO; 4]; ACROSS]; 4]; DOWN]);
    let mut rows = block.per_thread([[W::ZERO; 4]; DOWN]);
    let mut columns = block.per_thread([[W::ZERO; 4]; ACROSS]);
    let mut a_starts = block.per_thread([[0; 4]; DOWN]);
    let mut b_starts = block.per_thread([[0; 4]; ACROSS]);
    block.each(|thread| {
        for load in 0..(DOWN * DEPTH).div_ceil(SIDE) {
            let at = place::<DOWN, DEPTH>(load * THREADS + thread, dense[0]);
            a_starts[thread][load] = starts(left, a_origin, top, at);
            of_a[0][at[0]][at[1]][at[2]] =
                fetch(a, left, a_starts[thread][load], first, first + at[1] < end);
        }
        for load in 0..(ACROSS * DEPTH).div_ceil(SIDE) {
            let at = place::<ACROSS, DEPTH>(load * THREADS + thread, dense[1]);
            b_starts[thread][load] = starts(right, b_origin, first_column, at);
            of_b[0][at[0]][at[1]][at[2]] =
                fetch(b, right, b_starts[thread][load], first, first + at[1] < end);
        }
    });
    for step in 0..(end - first).div_ceil(DEPTH) {
        let (half, next) = (step % 2, first + (step + 1) * DEPTH);
        block.each(|thread| {
            let (mut next_a, mut next_b) = ([[W::ZERO; 4]; DOWN], [[W::ZERO; 4]; ACROSS]);
            let [y, x] = in_grid(thread);
            for term in 0..DEPTH {
                // The first terms need not wait behind the next step's loads.
                if term == 2 {
                    for load in 0..(DOWN * DEPTH).div_ceil(SIDE) {
                        let term =
                            next + place::<DOWN, DEPTH>(load * THREADS + thread, dense[0])[1];
                        next_a[load] = fetch(a, left, a_starts[thread][load], next, term < end);
                    }
                    for load in 0..(ACROSS * DEPTH).div_ceil(SIDE) {
                        let term =
                            next + place::<ACROSS, DEPTH>(load * THREADS + thread, dense[1])[1];
                        next_b[load] = fetch(b, right, b_starts[thread][load], next, term < end);
                    }
                }
                // Each term is added while the next is on its way from shared memory, even across the barrier.
                let (earlier_rows, earlier_columns) = (rows[thread], columns[thread]);
                for down in 0..DOWN {
                    rows[thread][down] = of_a[half][down][term][y];
                }
                for across in 0..ACROSS {
                    columns[thread][across] = of_b[half][across][term][x];
                }
                add_term(&mut sums[thread], earlier_rows, earlier_columns);
            }
            for load in 0..(DOWN * DEPTH).div_ceil(SIDE) {
                let [band, term, quad] = place::<DOWN, DEPTH>(load * THREADS + thread, dense[0]);
                of_a[1 - half][band][term][quad] = next_a[load];
            }
            for load in 0..(ACROSS * DEPTH).div_ceil(SIDE) {
                let [band, term, quad] = place::<ACROSS, DEPTH>(load * THREADS + thread, dense[1]);
                of_b[1 - half][band][term][quad] = next_b[load];
            }
        });
    }
    block.each(|thread| {
        add_term(&mut sums[thread], rows[thread], columns[thread]);
        let [y, x] = in_grid(thread);
        let (row, column) = (top + y, first_column + x);
        let corner =
            c_origin + part * whole.steps[0] + row * whole.steps[1] + column * whole.steps[2];
        // The usual case has code of its own, with no branch for each element.
        let is_plain = (beta == W::ZERO)
            & (top + DOWN * BAND <= left.lines)
            & (first_column + ACROSS * BAND <= right.lines);
        for has_branches in [false, true] {
            if has_branches != is_plain {
                for i in 0..4 * DOWN {
                    for j in 0..4 * ACROSS {
                        let at = corner + i * SIDE * whole.steps[1] + j * SIDE * whole.steps[2];
                        let sum = sums[thread][i / 4][i % 4][j / 4][j % 4];
                        if !has_branches {
                            c.set(at, weighted(sum, alpha, W::ZERO, W::ZERO).cast());
                        } else if (row + i * SIDE < left.lines) & (column + j * SIDE < right.lines)
                        {
                            let old = if beta == W::ZERO { W::ZERO } else { c.get(at).cast() };
                            c.set(at, weighted(sum, alpha, old, beta).cast());
                        }
                    }
                }
            }
        }
    });
}

/// A thread's row and column. 32 neighbours make a 4 × 8 patch, which reads the fewest different quads, and four make a
/// square, whose reads NVIDIA's GPUs merge.
#[kernel(helper)]
fn in_grid(thread: usize) -> [usize; 2] {
    [thread / 64 * 4 + thread / 16 % 2 * 2 + thread % 2, thread / 32 % 2 * 8 + thread / 2 % 8]
}

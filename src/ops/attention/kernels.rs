//! Attention on a GPU. A block takes `ROWS` queries, and each thread four of those against four keys or columns.

use super::Problem;
use crate::kernel::{Block, Input, Output, RealFloat, Value};
use crate::{Element, Result, TensorRef, TensorView, kernel};

/// The keys of a tile, and the features or columns of a slab.
const SIDE: usize = 32;
/// So padded, rows still start on 16 bytes and neighbouring ones lie in other banks.
const PITCH: usize = SIDE + 4;
/// The threads that share four queries.
const ACROSS: usize = SIDE / 4;
/// A block keeps so many slabs of its results. Wider ones go to several blocks, which each find the scores.
const MAX_SLABS: usize = 4;

#[derive(Clone, Copy, Value)]
struct Plan {
    feature_slabs: usize,
    result_slabs: usize,
    has_mask: bool,
    /// Whether the mask differs from one query to another.
    mask_has_rows: bool,
    is_causal: bool,
}

#[kernel(helper)]
#[inline(always)]
fn element_or_zero<T: RealFloat>(x: &Input<T, 4>, [a, b, row, column]: [usize; 4]) -> T {
    let [outer, inner, rows, columns] = x.shape();
    if (a < outer) & (b < inner) & (row < rows) & (column < columns) {
        x[[a, b, row, column]]
    } else {
        T::ZERO
    }
}

#[kernel(helper)]
#[inline(always)]
fn greater<T: RealFloat>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// The index is the batch's two axes, and the block's queries and columns together. A thread's queries lie `DOWN` apart.
#[kernel]
fn attention<T: RealFloat, const THREADS: usize, const ROWS: usize, const DOWN: usize>(
    block: &Block<THREADS>,
    #[index] [a, b, tile]: [usize; 3],
    queries: &Input<T, 4>,
    keys: &Input<T, 4>,
    values: &Input<T, 4>,
    mask: &Input<bool, 4>,
    output: &Output<T, 4>,
    scale: T,
    #[constant] plan: Plan,
) {
    let Plan { feature_slabs, result_slabs, has_mask, mask_has_rows, is_causal } = plan;
    let [_, _, rows, width] = output.shape();
    let bands = rows.div_ceil(ROWS) as u32;
    // Under a causal mask the last queries take longest, so they start first.
    let first_row = (bands - 1 - tile as u32 % bands) as usize * ROWS;
    let first_column = (tile as u32 / bands) as usize * MAX_SLABS * SIDE;
    let count = if is_causal { keys.shape()[2].min(first_row + ROWS) } else { keys.shape()[2] };

    let mut own_queries = block.shared::<[[T; PITCH]; ROWS]>();
    let mut slab = block.shared::<[[T; PITCH]; SIDE]>();
    let mut weights = block.shared::<[[T; PITCH]; ROWS]>();
    let mut results = block.per_thread([[[T::ZERO; 4]; 4]; MAX_SLABS]);
    let mut greatest = block.per_thread([T::LOWEST; 4]);
    let mut sums = block.per_thread([T::ZERO; 4]);
    let mut factors = block.per_thread([T::ZERO; 4]);

    for first_key in (0..count).step_by(SIDE) {
        let mut scores = block.per_thread([[T::ZERO; 4]; 4]);
        for part in 0..feature_slabs {
            block.each(|thread| {
                let (row, column) = (thread / SIDE, part * SIDE + thread % SIDE);
                if feature_slabs > 1 || first_key == 0 {
                    for i in 0..ROWS * SIDE / THREADS {
                        own_queries[THREADS / SIDE * i + row][thread % SIDE] = element_or_zero(
                            queries,
                            [a, b, first_row + THREADS / SIDE * i + row, column],
                        );
                    }
                }
                for i in 0..SIDE * SIDE / THREADS {
                    slab[THREADS / SIDE * i + row][thread % SIDE] =
                        element_or_zero(keys, [a, b, first_key + THREADS / SIDE * i + row, column]);
                }
            });
            block.each(|thread| {
                for four in 0..SIDE / 4 {
                    let (mut x, mut y) = ([[T::ZERO; 4]; 4], [[T::ZERO; 4]; 4]);
                    for i in 0..4 {
                        for k in 0..4 {
                            x[i][k] = own_queries[i * DOWN + thread / ACROSS][4 * four + k];
                            y[i][k] = slab[i * ACROSS + thread % ACROSS][4 * four + k];
                        }
                    }
                    for k in 0..4 {
                        for i in 0..4 {
                            for j in 0..4 {
                                scores[thread][i][j] =
                                    x[i][k].mul_add(y[j][k], scores[thread][i][j]);
                            }
                        }
                    }
                }
            });
        }

        let mut raised = block.per_thread([T::ZERO; 4]);
        block.each(|thread| {
            for i in 0..4 {
                let row = first_row + i * DOWN + thread / ACROSS;
                raised[thread][i] = greatest[thread][i];
                for j in 0..4 {
                    let key = first_key + j * ACROSS + thread % ACROSS;
                    let mut is_seen = (key < count) & (!is_causal | (key <= row));
                    if has_mask {
                        let row = if mask_has_rows { row.min(rows - 1) } else { 0 };
                        is_seen &= mask[[a, b, row, key.min(count - 1)]];
                    }
                    scores[thread][i][j] =
                        if is_seen { scores[thread][i][j] * scale } else { T::LOWEST };
                    // A NaN may be passed over here, since it spoils the sum.
                    raised[thread][i] = greater(scores[thread][i][j], raised[thread][i]);
                }
            }
        });
        block.reduce_groups(&mut raised, ACROSS, |x, y| {
            [greater(x[0], y[0]), greater(x[1], y[1]), greater(x[2], y[2]), greater(x[3], y[3])]
        });
        block.each(|thread| {
            for i in 0..4 {
                let shift =
                    if raised[thread][i] == T::LOWEST { T::ZERO } else { raised[thread][i] };
                factors[thread][i] = (greatest[thread][i] - shift).exp();
                greatest[thread][i] = raised[thread][i];
                sums[thread][i] *= factors[thread][i];
                for j in 0..4 {
                    let weight = (scores[thread][i][j] - shift).exp();
                    sums[thread][i] += weight;
                    weights[i * DOWN + thread / ACROSS][j * ACROSS + thread % ACROSS] = weight;
                }
            }
        });

        for part in 0..result_slabs {
            block.each(|thread| {
                let (row, column) = (thread / SIDE, first_column + part * SIDE + thread % SIDE);
                for i in 0..SIDE * SIDE / THREADS {
                    slab[THREADS / SIDE * i + row][thread % SIDE] = element_or_zero(
                        values,
                        [a, b, first_key + THREADS / SIDE * i + row, column],
                    );
                }
            });
            block.each(|thread| {
                let mut own = results[thread][part];
                for i in 0..4 {
                    for j in 0..4 {
                        own[i][j] *= factors[thread][i];
                    }
                }
                for four in 0..SIDE / 4 {
                    let (mut x, mut y) = ([[T::ZERO; 4]; 4], [[T::ZERO; 4]; 4]);
                    for i in 0..4 {
                        for k in 0..4 {
                            x[i][k] = weights[i * DOWN + thread / ACROSS][4 * four + k];
                            y[i][k] = slab[4 * four + i][thread % ACROSS * 4 + k];
                        }
                    }
                    for k in 0..4 {
                        for i in 0..4 {
                            for j in 0..4 {
                                own[i][j] = x[i][k].mul_add(y[k][j], own[i][j]);
                            }
                        }
                    }
                }
                results[thread][part] = own;
            });
        }
    }

    block.reduce_groups(&mut sums, ACROSS, |x, y| {
        [x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]]
    });
    block.each(|thread| {
        for i in 0..4 {
            let factor = if sums[thread][i] == T::ZERO { T::ZERO } else { sums[thread][i].recip() };
            for part in 0..result_slabs {
                for j in 0..4 {
                    let row = first_row + i * DOWN + thread / ACROSS;
                    let column = first_column + part * SIDE + thread % ACROSS * 4 + j;
                    if row < rows && column < width {
                        output.set([a, b, row, column], results[thread][part][i][j] * factor);
                    }
                }
            }
        }
    });
}

/// The matrices of one position of the batch axes before the last two, with those two.
fn with_two_batch_axes<T: Element>(
    x: TensorView<'_, T>,
    mut position: usize,
) -> Result<TensorView<'_, T>> {
    let mut x = (x.ndim()..4).try_fold(x, |x, _| x.insert_axis(0))?;
    for axis in (0..x.ndim() - 4).rev() {
        let own = position % x.shape()[axis];
        position /= x.shape()[axis];
        x = x.narrow(axis, own..own + 1).remove_axis(axis)?;
    }
    Ok(x)
}

/// Either block fits the 32 KiB of shared memory that Metal and DirectX 12 have.
pub(super) fn attend<T: RealFloat>(
    problem: Problem<'_, T>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    if const { size_of::<T>() == 8 } {
        attend_in::<T, 64, 32, 8>(problem, output)
    } else {
        attend_in::<T, 128, 64, 16>(problem, output)
    }
}

fn attend_in<T: RealFloat, const THREADS: usize, const ROWS: usize, const DOWN: usize>(
    problem: Problem<'_, T>,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let Problem { operands, mask, is_causal, scale } = problem;
    let [outer, inner, rows, width] =
        with_two_batch_axes(output.view(), 0)?.shape().try_into().unwrap_or([0; 4]);
    let positions = output.len() / (outer * inner * rows * width);
    let unread = output.device().uninitialised(&[0; 4])?;
    let mut output = output.view_mut().into_shape([positions * outer, inner, rows, width])?;
    for position in 0..positions {
        let [queries, keys, values] = operands.map(|x| with_two_batch_axes(x, position));
        let (queries, mask) =
            (queries?, mask.map(|mask| with_two_batch_axes(mask, position)).transpose()?);
        let plan = Plan {
            feature_slabs: queries.shape()[3].div_ceil(SIDE),
            result_slabs: width.div_ceil(SIDE).min(MAX_SLABS),
            has_mask: mask.is_some(),
            mask_has_rows: mask.is_some_and(|mask| mask.strides()[2] != 0),
            is_causal,
        };
        let mut own = output.view_mut().into_narrowed(0, position * outer..(position + 1) * outer);
        attention::with::<T, THREADS, ROWS, DOWN>(
            &queries,
            &*keys?,
            &*values?,
            &mask.unwrap_or(unread.view()),
            &mut own,
            scale,
            plan,
        )
        .over([outer, inner, rows.div_ceil(ROWS) * width.div_ceil(MAX_SLABS * SIDE)])
        .run()?;
    }
    Ok(())
}

//! The product of a sparse matrix and dense columns. A few threads share each result, and a whole block takes one whose
//! row is far longer than most.

use super::plan::{value, weight, whole};
use super::product::{multiply_add, weighted};
use crate::lower::trusted;
use crate::{Analytic, Block, Input, Output, kernel};
use anyaccel_core::Result;
use anyaccel_core::ir::SHUFFLE_WIDTH;
use anyaccel_core::kernel::Program;
use anyaccel_core::ops::{self, Argument, Kernel, Sparse, SparseRoutine};

const THREADS: usize = 256;
/// A row that would give each of its threads more entries is long.
const MAX_SHARE: usize = 256;
/// The entries that make another thread worth its share of the merging.
const MIN_SHARE: usize = 2;
const ENTRY_WEIGHT: usize = 10;

/// The sum of every `step`th of some entries' terms.
#[kernel(helper)]
fn share<T: Analytic>(
    input: &Input<T, 2>,
    columns: &Input<i32, 1>,
    values: &Input<T, 1>,
    [mut entry, end, step]: [usize; 3],
    column: usize,
) -> T {
    let mut sum = T::ZERO;
    while entry < end {
        sum = multiply_add(values[entry], input[[columns[entry] as usize, column]], sum);
        entry += step;
    }
    sum
}

#[kernel(helper)]
fn store<T: Analytic>(output: &Output<T, 2>, index: [usize; 2], sum: T, alpha: T, beta: T) {
    let old = if beta == T::ZERO { T::ZERO } else { output.get(index) };
    output.set(index, weighted(sum, alpha, old, beta));
}

/// `lanes` threads share a result.
#[kernel(routine)]
fn sparse_product<T: Analytic>(
    block: &Block<THREADS>,
    #[index] group: usize,
    output: &Output<T, 2>,
    input: &Input<T, 2>,
    offsets: &Input<i32, 1>,
    columns: &Input<i32, 1>,
    values: &Input<T, 1>,
    lanes: usize,
    alpha: T,
    beta: T,
) {
    let (first, breadth) = (group * (THREADS / lanes), output.shape()[1]);
    let mut long_count = block.shared::<u32>();
    let mut long = block.shared::<[u32; THREADS]>();
    let mut sums = block.per_thread(T::ZERO);
    let mut is_short = block.per_thread(false);
    block.each(|thread| {
        if thread == 0 {
            long_count = 0;
        }
    });
    block.each(|thread| {
        let (result, lane) = (first + thread / lanes, thread % lanes);
        if result < output.len() {
            let (start, end) =
                (offsets[result / breadth] as usize, offsets[result / breadth + 1] as usize);
            is_short[thread] = end - start <= MAX_SHARE * lanes;
            if is_short[thread] {
                sums[thread] =
                    share(input, columns, values, [start + lane, end, lanes], result % breadth);
            } else if lane == 0 {
                let place = block.fetch_add(&mut long_count, 1);
                long[place as usize] = (thread / lanes) as u32;
            }
        }
    });
    block.reduce_groups(&mut sums, lanes, |a, b| a + b);
    block.each(|thread| {
        let result = first + thread / lanes;
        if is_short[thread] & (thread % lanes == 0) {
            store(output, [result / breadth, result % breadth], sums[thread], alpha, beta);
        }
    });
    for place in 0..long_count as usize {
        let result = first + long[place] as usize;
        let (row, column) = (result / breadth, result % breadth);
        block.each(|thread| {
            let entries = [offsets[row] as usize + thread, offsets[row + 1] as usize, THREADS];
            sums[thread] = share(input, columns, values, entries, column);
        });
        let sum = block.reduce(&sums, |a, b| a + b);
        block.each(|thread| {
            if thread == 0 {
                store(output, [row, column], sum, alpha, beta);
            }
        });
    }
}

/// The launch, unless the operation is a solve, whose steps would each wait for the last.
pub(super) fn multiply(op: &Sparse) -> Option<Result<Kernel>> {
    let (matrix, output, dtype) = (op.matrix(), op.output().as_matrix(), op.output().dtype());
    let per_row = matrix.values().shape()[0].div_ceil(matrix.shape()[0]);
    // Several columns give neighbouring threads neighbouring elements by themselves.
    let lanes = (per_row / MIN_SHARE).min(SHUFFLE_WIDTH / output.shape()[1]).next_power_of_two();
    let work = (THREADS * ENTRY_WEIGHT).saturating_mul(per_row.div_ceil(lanes));
    let program = with_field!(dtype, |T| trusted(sparse_product::of::<T>()));
    let program = Program { weight: work.try_into().unwrap_or(u32::MAX), ..program };
    let inputs = [&op.input().as_matrix(), matrix.offsets(), matrix.columns(), matrix.values()];
    let arguments = [Argument::Position, whole(&output, true)]
        .into_iter()
        .chain(inputs.map(|input| whole(input, false)))
        .chain([value(lanes)])
        .chain(op.weights().map(|own| weight(dtype, own)));
    let blocks = output.layout().len().div_ceil(THREADS / lanes);
    (op.routine() == SparseRoutine::Multiply)
        .then(|| ops::kernel(program, arguments.collect(), &[blocks], None))
}

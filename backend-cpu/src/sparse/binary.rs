//! Sparse products and sums. Each row's terms are gone through twice: to count its entries, and to
//! add them up in a dense row (Gustavson's method).

use super::{GRAIN, Rows};
use crate::Workers;
use crate::blas::Number;
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::ops::{AllocateEntries, SparseBinary, SparseOperator};
use anyaccel_core::{Result, bail, lock};
use std::sync::Mutex;

/// One thread's dense row.
struct Accumulator<T> {
    /// For each column, the mark of the last row that had an entry there.
    marks: Vec<u32>,
    sums: Vec<T>,
}

struct Terms<'a, T> {
    a: Rows<'a, T>,
    b: Rows<'a, T>,
    /// A product has none.
    weights: Option<[T; 2]>,
}

impl<T: Number> Terms<'_, T> {
    #[inline(always)]
    fn for_each(&self, row: usize, mut take: impl FnMut(usize, T)) {
        match self.weights {
            Some(weights) => {
                for (matrix, weight) in [self.a, self.b].iter().zip(weights) {
                    matrix.row(row).for_each(|(column, value)| take(column, weight * value));
                }
            }
            None => {
                for (inner, left) in self.a.row(row) {
                    self.b.row(inner).for_each(|(column, right)| take(column, left * right));
                }
            }
        }
    }
}

/// # Safety
///
/// The operands and what `room` gives are valid host memory, and no other thread uses the outputs.
pub(super) unsafe fn run<T: Number>(
    workers: &Workers,
    op: &SparseBinary,
    allocate: AllocateEntries<'_>,
) -> Result<()> {
    let weights = match op.operator() {
        SparseOperator::Product => None,
        SparseOperator::Sum(weights) => Some(weights.map(T::narrow)),
        other => bail!(Unsupported, "the CPU has no sparse {other:?}"),
    };
    // SAFETY: the caller vouches for the operands.
    let [a, b] = op.inputs().each_ref().map(|matrix| unsafe { Rows::<T>::of(matrix) });
    let (terms, rows, breadth) =
        (Terms { a, b, weights }, a.offsets.len() - 1, op.inputs()[1].shape()[1]);
    let width = workers.width((a.values.len() + b.values.len()) as f64, GRAIN / 4.0);
    let accumulator = |_| {
        Ok(Mutex::new(Accumulator { marks: zeroed_vec(breadth)?, sums: zeroed_vec::<T>(breadth)? }))
    };
    let accumulators = (0..width).map(accumulator).collect::<Result<Vec<_>>>()?;

    let offsets = op.offsets().address();
    a.share(workers, width, &|thread, range| {
        let marks = &mut lock(&accumulators[thread]).marks;
        for row in range {
            let (mark, mut count) = (row as u32 + 1, 0);
            terms.for_each(row, |column, _| {
                count += i32::from(std::mem::replace(&mut marks[column], mark) != mark)
            });
            // SAFETY: there is an offset after each row, and the row is this thread's.
            unsafe { offsets.as_ptr::<i32>().add(row + 1).write(count) };
        }
    });
    // SAFETY: every other offset has been written, and the threads are done.
    let offsets = unsafe {
        offsets.as_ptr::<i32>().write(0);
        std::slice::from_raw_parts_mut(offsets.as_ptr::<i32>(), rows + 1)
    };
    // This refuses a total that the offsets could not hold.
    let [columns, values] = allocate(offsets.iter().map(|&count| count as usize).sum())?;
    (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);

    a.share(workers, width, &|thread, range| {
        let Accumulator { marks, sums } = &mut *lock(&accumulators[thread]);
        let mut found = Vec::new();
        for row in range {
            // Rows are below 2^31, so these marks differ from the first pass's.
            let mark = !(row as u32);
            terms.for_each(row, |column, term| {
                let is_new = std::mem::replace(&mut marks[column], mark) != mark;
                found.extend(is_new.then_some(column));
                sums[column] = if is_new { term } else { sums[column] + term };
            });
            found.sort_unstable();
            for (entry, column) in (offsets[row] as usize..).zip(found.drain(..)) {
                // SAFETY: the row has the entries that were counted, and they are this thread's.
                unsafe {
                    columns.as_ptr::<i32>().add(entry).write(column as i32);
                    values.as_ptr::<T>().add(entry).write(sums[column]);
                }
            }
        }
    });
    Ok(())
}

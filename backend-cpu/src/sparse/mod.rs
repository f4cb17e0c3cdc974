//! Sparse matrices, a range of rows to each thread.

mod apply;
mod binary;

use crate::Workers;
use anyaccel_core::ops::{AllocateEntries, Csr, Sparse, SparseBinary};
use anyaccel_core::{DType, Operand, Result, bail};
use num_complex::{Complex32, Complex64};
use std::ops::Range;

/// The multiplications that make another thread worth waking.
const GRAIN: f64 = 4e4;

macro_rules! by_dtype {
    ($matrix:expr, $module:ident::run($($argument:expr),*)) => {
        match $matrix.values().dtype() {
            DType::F32 => $module::run::<f32>($($argument),*),
            DType::F64 => $module::run::<f64>($($argument),*),
            DType::Complex32 => $module::run::<Complex32>($($argument),*),
            DType::Complex64 => $module::run::<Complex64>($($argument),*),
            other => bail!(Unsupported, "a sparse matrix cannot hold {other}"),
        }
    };
}

/// # Safety
///
/// The operands are valid host memory, and no other thread uses the output.
pub(crate) unsafe fn apply(workers: &Workers, op: &Sparse) -> Result<()> {
    // SAFETY: each arm's element type is the operands'.
    unsafe { by_dtype!(op.matrix(), apply::run(workers, op)) }
}

/// # Safety
///
/// As for [`apply`], and `room` gives host memory.
pub(crate) unsafe fn sparse_binary(
    workers: &Workers,
    op: &SparseBinary,
    allocate: AllocateEntries<'_>,
) -> Result<()> {
    // SAFETY: each arm's element type is the operands'.
    unsafe { by_dtype!(op.inputs()[0], binary::run(workers, op, allocate)) }
}

/// # Safety
///
/// The operand is packed, holds values of `T`, and is not written for `'a`.
unsafe fn elements<'a, T>(operand: &Operand) -> &'a [T] {
    // SAFETY: the caller gives a packed, initialised operand of `T` in host memory.
    unsafe { std::slice::from_raw_parts(operand.address().as_ptr(), operand.layout().len()) }
}

#[derive(Clone, Copy)]
struct Rows<'a, T> {
    offsets: &'a [i32],
    columns: &'a [i32],
    values: &'a [T],
}

impl<T: Copy + Sync> Rows<'_, T> {
    /// # Safety
    ///
    /// The arrays are valid host memory while the result is used, and the values are of `T`.
    unsafe fn of(matrix: &Csr) -> Self {
        // SAFETY: the caller gives a matrix whose packed arrays are initialised host memory.
        unsafe {
            Self {
                offsets: elements(matrix.offsets()),
                columns: elements(matrix.columns()),
                values: elements(matrix.values()),
            }
        }
    }

    /// A row's columns and values.
    #[inline(always)]
    fn row(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        let range = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[range].iter().copied())
    }

    /// Hands out all the rows, in ranges with about as many entries each.
    fn share(&self, workers: &Workers, width: usize, task: &(dyn Fn(usize, Range<usize>) + Sync)) {
        let rows = self.offsets.len() - 1;
        let first_row_from = |entry: usize| match entry == self.values.len() {
            true => rows,
            false => self.offsets.partition_point(|&offset| (offset as usize) < entry),
        };
        workers.for_ranges(width, self.values.len(), &|thread, entries| {
            task(thread, first_row_from(entries.start)..first_row_from(entries.end));
        });
    }
}

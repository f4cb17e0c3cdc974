//! Sorts entries into rows, on the host. This is the one place where indices are checked.

use super::CsrMatrix;
use crate::{Device, Field, Result};
use anyaccel_core::bail;
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::ops::check_count;
use ndarray::aview1;
use std::fmt::Display;
use std::sync::Arc;

/// An integer type in which indices can be given.
pub trait SparseIndex: Copy + Display + TryInto<usize> {}
impl<I: Copy + Display + TryInto<usize>> SparseIndex for I {}

/// The place of an entry's row or column.
pub(super) fn place(
    index: impl SparseIndex,
    axis: usize,
    shape: [usize; 2],
    entry: usize,
) -> Result<usize> {
    match index.try_into() {
        Ok(place) if place < shape[axis] => Ok(place),
        _ => bail!(
            InvalidShape,
            "entry {entry} is in {} {index}, which is outside shape {shape:?}",
            ["row", "column"][axis]
        ),
    }
}

/// Each entry's row, column and value, or why it is not in the matrix.
#[doc(hidden)]
pub fn checked_triplets<I: SparseIndex, T: Copy>(
    shape: [usize; 2],
    rows: &[I],
    columns: &[I],
    values: &[T],
) -> Result<impl Iterator<Item = Result<(usize, usize, T)>> + Clone> {
    if rows.len() != values.len() || columns.len() != values.len() {
        bail!(
            InvalidShape,
            "there are {} rows and {} columns for {} values",
            rows.len(),
            columns.len(),
            values.len()
        );
    }
    Ok((0..values.len()).map(move |at| {
        Ok((place(rows[at], 0, shape, at)?, place(columns[at], 1, shape, at)?, values[at]))
    }))
}

/// A matrix's arrays, with the properties that backends rely on.
pub(crate) struct Assembly<T> {
    shape: [usize; 2],
    offsets: Vec<i32>,
    columns: Vec<i32>,
    values: Vec<T>,
}

impl<T: Field> Assembly<T> {
    /// Adds up the `(row, column, value)`s, which lie within the shape, in any order.
    pub(crate) fn new(
        shape: [usize; 2],
        entries: impl Iterator<Item = Result<(usize, usize, T)>> + Clone,
    ) -> Result<Self> {
        check_count(shape[0], "rows").and(check_count(shape[1], "columns"))?;
        let (mut offsets, mut count) = (zeroed_vec::<i32>(shape[0] + 1)?, 0);
        for entry in entries.clone() {
            count += 1;
            check_count(count, "entries")?;
            offsets[entry?.0 + 1] += 1;
        }
        // While a row is filled, the offset after it moves from its start to its end.
        offsets.iter_mut().fold(0, |start, offset| start + std::mem::replace(offset, start));
        let (mut columns, mut values) = (zeroed_vec(count)?, zeroed_vec(count)?);
        for entry in entries {
            let (row, column, value) = entry?;
            let next = offsets[row + 1] as usize;
            (columns[next], values[next]) = (column as i32, value);
            offsets[row + 1] += 1;
        }
        let mut this = Self { shape, offsets, columns, values };
        this.sort_and_merge();
        Ok(this)
    }

    fn sort_and_merge(&mut self) {
        let Self { offsets, columns, values, .. } = self;
        let (mut start, mut kept, mut row) = (0, 0, Vec::new());
        for offset in &mut offsets[1..] {
            let range = std::mem::replace(&mut start, *offset as usize)..*offset as usize;
            row.clear();
            row.extend(columns[range.clone()].iter().copied().zip(values[range].iter().copied()));
            row.sort_by_key(|entry| entry.0);
            for repeats in row.chunk_by(|a, b| a.0 == b.0) {
                columns[kept] = repeats[0].0;
                values[kept] = repeats[1..].iter().fold(repeats[0].1, |sum, entry| sum + entry.1);
                kept += 1;
            }
            *offset = kept as i32;
        }
        columns.truncate(kept);
        values.truncate(kept);
    }

    pub(crate) fn upload(&self, device: &Device) -> Result<CsrMatrix<T>> {
        let pattern =
            [device.upload(&aview1(&self.offsets))?, device.upload(&aview1(&self.columns))?];
        Ok(CsrMatrix::new(self.shape, pattern.map(Arc::new), device.upload(&aview1(&self.values))?))
    }
}

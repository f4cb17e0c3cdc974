//! Into and out of a sparse matrix.

use super::assembly::{checked_triplets, place};
use super::{Assembly, CsrArrays, CsrMatrix, SparseIndex};
use crate::kernel::Input;
use crate::linalg::matrix_shape;
use crate::{Device, Element, Field, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;

#[kernel(helper)]
fn find<T: Field>(
    row: usize,
    column: usize,
    offsets: &Input<i32, 1>,
    columns: &Input<i32, 1>,
    values: &Input<T, 1>,
) -> T {
    let (mut low, mut high) = (offsets[row] as usize, offsets[row + 1] as usize);
    while low < high {
        let middle = (low + high) / 2;
        let found = columns[middle] as usize;
        if found == column {
            return values[middle];
        } else if found < column {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    T::ZERO
}

#[kernel]
fn element<T: Field>(
    #[index] [row, column]: [usize; 2],
    offsets: &Input<i32, 1>,
    columns: &Input<i32, 1>,
    values: &Input<T, 1>,
) -> T {
    find(row, column, offsets, columns, values)
}

#[kernel]
fn diagonal_element<T: Field>(
    #[index] row: usize,
    offsets: &Input<i32, 1>,
    columns: &Input<i32, 1>,
    values: &Input<T, 1>,
) -> T {
    find(row, row, offsets, columns, values)
}

fn elements<T: Element>(vector: &TensorRef<T>) -> Result<Vec<T>> {
    Ok(vector.download()?.into_raw_vec_and_offset().0)
}

impl<T: Field> CsrMatrix<T> {
    /// From each entry's row, column and value, in any order. Repeated entries are summed.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the lengths differ, an index is outside the
    /// shape, or a count is past the limit.
    #[doc(alias("coo_array", "coo_matrix"))]
    pub fn from_triplets<I: SparseIndex>(
        device: &Device,
        shape: [usize; 2],
        rows: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        Assembly::new(shape, checked_triplets(shape, rows, columns, values)?)?.upload(device)
    }

    /// From compressed rows. A row's entries may be in any order, and repeated ones are summed.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    ///
    /// # Errors
    ///
    /// As for [`from_triplets`](Self::from_triplets), also unless the offsets go from 0 to the number
    /// of entries without falling, with one more of them than there are rows.
    #[doc(alias("csr_array", "csr_matrix"))]
    pub fn from_csr<O: SparseIndex, I: SparseIndex>(
        device: &Device,
        shape: [usize; 2],
        offsets: &[O],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        from_compressed(0, shape, offsets, columns, values)?.upload(device)
    }

    /// [`from_csr`](Self::from_csr) for compressed columns.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    #[doc(alias("csc_array", "csc_matrix"))]
    pub fn from_csc<O: SparseIndex, I: SparseIndex>(
        device: &Device,
        shape: [usize; 2],
        offsets: &[O],
        rows: &[I],
        values: &[T],
    ) -> Result<Self> {
        from_compressed(1, shape, offsets, rows, values)?.upload(device)
    }

    /// A matrix's elements that are not zero, on its device.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it has two axes.
    pub fn from_dense(dense: &TensorRef<T>) -> Result<Self> {
        let (shape, elements) = (matrix_shape(dense.shape())?, elements(dense)?);
        let entries = elements.iter().enumerate().filter(|&(_, &value)| value != T::ZERO);
        Assembly::new(shape, entries.map(|(at, &value)| Ok((at / shape[1], at % shape[1], value))))?
            .upload(dense.device())
    }

    /// Waits for the arrays and copies them to the host.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn download(&self) -> Result<CsrArrays<T>> {
        let widened = |indices: &TensorRef<i32>| {
            Ok::<_, crate::Error>(elements(indices)?.iter().map(|&index| index as usize).collect())
        };
        Ok(CsrArrays {
            offsets: widened(&self.0.offsets)?,
            columns: widened(&self.0.columns)?,
            values: elements(&self.0.values)?,
        })
    }

    /// Every element, as a tensor on the same device.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    #[doc(alias("toarray", "todense"))]
    pub fn to_dense(&self) -> Result<Tensor<T>> {
        element::with(&self.0.offsets, &self.0.columns, &self.0.values).over(self.shape()).collect()
    }

    /// The elements `[i, i]`.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn diagonal(&self) -> Result<Tensor<T>> {
        let [rows, columns] = self.shape();
        diagonal_element::with(&self.0.offsets, &self.0.columns, &self.0.values)
            .over([rows.min(columns)])
            .collect()
    }

    pub(super) fn transpose(&self) -> Result<Self> {
        let ([rows, columns], offsets) = (self.shape(), elements(&self.0.offsets)?);
        Self::from_csc(
            self.device(),
            [columns, rows],
            &offsets,
            &elements(&self.0.columns)?,
            &elements(&self.0.values)?,
        )
    }
}

/// The offsets are those of rows if `axis` is 0, and of columns if it is 1.
fn from_compressed<T: Field>(
    axis: usize,
    shape: [usize; 2],
    offsets: &[impl SparseIndex],
    indices: &[impl SparseIndex],
    values: &[T],
) -> Result<Assembly<T>> {
    let (lines, count) = (shape[axis], values.len());
    if indices.len() != count {
        bail!(InvalidShape, "there are {} indices for {count} values", indices.len());
    }
    if offsets.len().checked_sub(1) != Some(lines) {
        bail!(
            InvalidShape,
            "shape {shape:?} needs {} offsets, not {}",
            lines as u128 + 1,
            offsets.len()
        );
    }
    let offset = |line: usize| offsets[line].try_into().unwrap_or(usize::MAX);
    let is_misplaced = |&line: &usize| {
        let allowed = if line == 0 { 0..=0 } else { offset(line - 1)..=count };
        !allowed.contains(&offset(line)) || (line == lines && offset(line) != count)
    };
    if let Some(line) = (0..=lines).find(is_misplaced) {
        bail!(
            InvalidShape,
            "offsets go from 0 to the {count} entries without falling, but offset {line} is {}",
            offsets[line]
        );
    }
    let entries =
        (0..lines).flat_map(|line| (offset(line)..offset(line + 1)).map(move |at| (line, at)));
    let entry = |(line, at): (usize, usize)| {
        let across = place(indices[at], 1 - axis, shape, at)?;
        Ok(if axis == 0 { (line, across, values[at]) } else { (across, line, values[at]) })
    };
    Assembly::new(shape, entries.map(entry))
}

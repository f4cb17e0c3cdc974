//! A sparse matrix on the host.

use crate::kernel::Cast;
use crate::{Field, Result};
use anyaccel_core::bail;
use std::ops::Range;

/// A sparse matrix's arrays, on the host. Each row's columns rise strictly.
#[derive(Clone, Debug, PartialEq)]
pub struct CsrArrays<T> {
    pub(super) offsets: Vec<usize>,
    pub(super) columns: Vec<usize>,
    pub(super) values: Vec<T>,
}

impl<T> CsrArrays<T> {
    /// Where each row's entries start, and where the last row's end.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    #[doc(alias("indptr"))]
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// Each entry's column.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    #[doc(alias("indices"))]
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Each entry's value.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    #[doc(alias("data"))]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// `(offsets, columns, values)`.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn into_parts(self) -> (Vec<usize>, Vec<usize>, Vec<T>) {
        (self.offsets, self.columns, self.values)
    }
}

impl<T: Field> CsrArrays<T> {
    /// The places of a row's entries.
    pub(super) fn row(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    /// Each `(row, column, value)`.
    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let of_row =
            move |row| self.row(row).map(move |at| (row, self.columns[at], self.values[at]));
        (0..self.offsets.len() - 1).flat_map(of_row)
    }

    pub(super) fn check_finite(&self) -> Result<()> {
        if let Some((row, column, _)) = self.entries().find(|(.., x)| !x.is_finite()) {
            bail!(
                InvalidArgument,
                "element [{row}, {column}] of the sparse matrix is NaN or infinite"
            );
        }
        Ok(())
    }

    /// What a positive definite matrix's lower triangle means. Each row ends in its diagonal.
    pub(super) fn positive_lower_triangle(&self) -> Result<Self> {
        let mut lower = Self { offsets: vec![0], columns: Vec::new(), values: Vec::new() };
        for row in 0..self.offsets.len() - 1 {
            let mut diagonal = 0.0;
            for at in self.row(row).take_while(|&at| self.columns[at] <= row) {
                let (column, mut value) = (self.columns[at], self.values[at]);
                if column == row {
                    diagonal = value.real().cast::<f64>();
                    value = T::of(diagonal);
                }
                lower.columns.push(column);
                lower.values.push(value);
            }
            if diagonal.is_finite() && diagonal <= 0.0 {
                bail!(
                    NotPositiveDefinite,
                    "the sparse matrix is not positive definite: element [{row}, {row}] is {diagonal}"
                );
            }
            lower.offsets.push(lower.values.len());
        }
        lower.check_finite().map(|()| lower)
    }
}

//! The product or the sum of two sparse matrices from array operations, for a device that has no routine for them. Every
//! term is written out with its place in the result, the terms are sorted by place, and each run of them is added up.

use super::CsrMatrix;
use crate::kernel::{Analytic, Input, Integral};
use crate::{Field, Result, Tensor, kernel};
use ndarray::s;
use std::sync::Arc;

/// How many of the rising numbers are at most `limit`.
#[kernel(helper)]
fn count_up_to<I: Integral>(numbers: &Input<I, 1>, limit: i64) -> usize {
    let (mut low, mut high) = (0, numbers.len());
    while low < high {
        let middle = (low + high) / 2;
        (low, high) =
            if numbers[middle].cast::<i64>() <= limit { (middle + 1, high) } else { (low, middle) };
    }
    low
}

#[kernel]
fn row_length(row: &i32, offsets: &Input<i32, 1>) -> i32 {
    offsets[*row as usize + 1] - offsets[*row as usize]
}

/// `ends` says where the terms of each of the left matrix's entries end.
#[kernel]
fn product_term<T: Analytic>(
    #[index] term: usize,
    place: &mut i64,
    value: &mut T,
    ends: &Input<i64, 1>,
    left_offsets: &Input<i32, 1>,
    left_columns: &Input<i32, 1>,
    left_values: &Input<T, 1>,
    right_offsets: &Input<i32, 1>,
    right_columns: &Input<i32, 1>,
    right_values: &Input<T, 1>,
    breadth: i64,
) {
    let left = count_up_to(ends, term as i64);
    let right =
        right_offsets[left_columns[left] as usize + 1] as usize + term - ends[left] as usize;
    let row = count_up_to(left_offsets, left as i64) - 1;
    *place = row as i64 * breadth + i64::from(right_columns[right]);
    *value = left_values[left] * right_values[right];
}

#[kernel]
fn place_of_entry(
    #[index] entry: usize,
    place: &mut i64,
    column: &i32,
    offsets: &Input<i32, 1>,
    breadth: i64,
) {
    *place = (count_up_to(offsets, entry as i64) as i64 - 1) * breadth + i64::from(*column);
}

#[kernel]
fn starts_run(#[index] term: usize, place: &i64, places: &Input<i64, 1>) -> bool {
    term == 0 || places[term - 1] != *place
}

#[kernel]
fn add_run<T: Analytic>(
    #[index] run: usize,
    start: &i64,
    starts: &Input<i64, 1>,
    terms: &Input<T, 1>,
) -> T {
    let end = if run + 1 < starts.len() { starts[run + 1] as usize } else { terms.len() };
    let mut sum = terms[*start as usize];
    for term in *start as usize + 1..end {
        sum += terms[term];
    }
    sum
}

#[kernel]
fn column_of(place: &i64, breadth: i64) -> i32 {
    (*place % breadth) as i32
}

#[kernel]
fn row_start(#[index] row: usize, places: &Input<i64, 1>, breadth: i64) -> i32 {
    count_up_to(places, row as i64 * breadth - 1) as i32
}

impl<T: Field> CsrMatrix<T> {
    pub(super) fn expanded_product(&self, other: &Self) -> Result<Self> {
        let (left, right, shape) = (&*self.0, &*other.0, [self.shape()[0], other.shape()[1]]);
        let ends = row_length::launch(&*left.columns, &right.offsets)?.cumsum(0)?;
        let count = ends.slice(s![-1])?.item()? as usize;
        if count == 0 {
            return self.nothing(shape);
        }
        let (mut places, mut terms) =
            (self.device().zeros([count])?, self.device().zeros([count])?);
        product_term::launch(
            &mut places,
            &mut terms,
            &ends,
            &left.offsets,
            &left.columns,
            &left.values,
            &right.offsets,
            &right.columns,
            &right.values,
            shape[1] as i64,
        )?;
        Self::from_terms(shape, &places, &terms)
    }

    /// `self + weight · other`
    pub(super) fn expanded_sum(&self, weight: T, other: &Self) -> Result<Self> {
        let mut places = self.device().zeros([self.nnz() + other.nnz()])?;
        for (matrix, part) in [(self, s![..self.nnz()]), (other, s![self.nnz()..])] {
            let breadth = self.shape()[1] as i64;
            place_of_entry::launch(
                &mut places.slice_mut(part)?,
                &*matrix.0.columns,
                &matrix.0.offsets,
                breadth,
            )?;
        }
        let terms = super::binary::joined(&self.0.values, &*other.0.values.mul(weight)?)?;
        Self::from_terms(self.shape(), &places, &terms)
    }

    fn from_terms(shape: [usize; 2], places: &Tensor<i64>, terms: &Tensor<T>) -> Result<Self> {
        let (order, breadth) = (places.argsort(0)?, shape[1] as i64);
        let places = places.take(&order, 0)?;
        let starts = starts_run::launch(&places, &places)?.flat_nonzero()?;
        anyaccel_core::ops::check_count(starts.len(), "entries")?;
        let (values, places) = (
            add_run::launch(&starts, &starts, &*terms.take(&order, 0)?)?,
            places.take(&starts, 0)?,
        );
        let offsets = row_start::with(&places, breadth).over([shape[0] + 1]).collect()?;
        Ok(Self::new(shape, [offsets, column_of::launch(&places, breadth)?].map(Arc::new), values))
    }
}

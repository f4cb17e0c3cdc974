//! Checks sparse operations against their definitions in double precision.

use super::Evidence;
use super::compare::{hold, sum_bound};
use super::values::Values;
use crate::Result;
use anyaccel_core::bail;
use anyaccel_core::ops::blas::{Diagonal, Triangle};
use anyaccel_core::ops::{Sparse, SparseBinary, SparseOperator, SparseRoutine};
use num_complex::Complex64;
use std::collections::BTreeMap;

/// The columns and values in one row of `[offsets, columns, values]`.
fn entries(arrays: &[Values], row: usize) -> impl Iterator<Item = (usize, Complex64)> {
    let [start, end] =
        [row, row + 1].map(|row| (arrays[0].at(&[row]).re as usize).min(arrays[1].len()));
    (start..end).map(|entry| (arrays[1].at(&[entry]).re as usize, arrays[2].at(&[entry])))
}

#[derive(Default)]
struct Sum {
    value: Complex64,
    size: f64,
    terms: usize,
}

impl Sum {
    fn add(&mut self, term: Complex64) {
        *self = Self {
            value: self.value + term,
            size: self.size + term.l1_norm(),
            terms: self.terms + 1,
        };
    }
}

pub(super) fn check(op: &Sparse, evidence: &Evidence<'_>) -> Result<()> {
    let (actual, old, input, matrix) =
        (&evidence.after[0], &evidence.before[0], &evidence.before[1], &evidence.before[2..]);
    let ([alpha, beta], dtype) = (op.weights(), actual.dtype());
    (0..actual.len()).try_for_each(|position| {
        let (index, mut sum) = (actual.index(position), Sum::default());
        let mut divisor = Complex64::ONE;
        if let SparseRoutine::Solve(triangle, diagonal) = op.routine() {
            // Each element must follow from the device's own earlier ones.
            sum.add(alpha * input.at(&index));
            for (column, value) in entries(matrix, index[1]) {
                match column == index[1] {
                    true if diagonal == Diagonal::Stored => divisor = value,
                    false if (column < index[1]) == (triangle == Triangle::Lower) => {
                        sum.add(-value * actual.at(&[index[0], column]))
                    }
                    _ => {}
                }
            }
        } else {
            entries(matrix, index[0])
                .for_each(|(column, value)| sum.add(alpha * value * input.at(&[column, index[1]])));
            if beta != Complex64::ZERO {
                sum.add(beta * old.at(&index));
            }
        }
        let bound = sum_bound(dtype, sum.terms + 2, sum.size / divisor.norm());
        hold(&index, dtype, [actual.at(&index), sum.value.fdiv(divisor)], bound)
    })
}

/// Each matrix is its three arrays.
pub(crate) fn check_sparse_binary(
    op: &SparseBinary,
    [left, right, result]: [&[Values]; 3],
) -> Result<()> {
    for row in 0..op.inputs()[0].shape()[0] {
        let mut sums = BTreeMap::<usize, Sum>::new();
        let mut add = |weight: Complex64, matrix, row| {
            entries(matrix, row)
                .for_each(|(column, value)| sums.entry(column).or_default().add(weight * value))
        };
        match op.operator() {
            SparseOperator::Sum(weights) => weights
                .into_iter()
                .zip([left, right])
                .for_each(|(weight, matrix)| add(weight, matrix, row)),
            _ => entries(left, row).for_each(|(middle, value)| add(value, right, middle)),
        }
        let columns: Vec<_> = entries(result, row).map(|entry| entry.0).collect();
        if !sums.keys().eq(&columns) {
            bail!(
                VerificationFailed,
                "row {row} has the columns {columns:?}, but the CPU has {:?}",
                sums.keys()
            );
        }
        for ((column, value), sum) in entries(result, row).zip(sums.values()) {
            let dtype = result[2].dtype();
            hold([row, column], dtype, [value, sum.value], sum_bound(dtype, sum.terms, sum.size))?;
        }
    }
    Ok(())
}

//! The second look at a small matrix that elimination has found suspect.

use super::{MAX_ORDER, SUSPECT};
use crate::kernel::{Block, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::conditioning::{MARGIN, POWER_STEPS, noise};
use crate::linalg::scaling::{NO_EXPONENT, exponent, shifted, size};
use crate::linalg::status::{NOT_FINITE, OK, SINGULAR};
use crate::{Field, Result, TensorRef, kernel};

const NONE: u32 = u32::MAX;

/// Improves the exponents as [`matching::tighten`](crate::linalg::matching::tighten) does on the host.
#[kernel(helper)]
fn tighten<T: Field>(
    a: &Input<T, 3>,
    matrix: usize,
    rows: &mut [i32; MAX_ORDER],
    columns: &mut [i32; MAX_ORDER],
) -> bool {
    let order = a.shape()[1];
    let (mut column_of, mut row_of) = ([NONE; MAX_ORDER], [0u32; MAX_ORDER]);
    for start in 0..order {
        let (mut distances, mut via, mut passed) =
            ([i32::MAX; MAX_ORDER], [0u32; MAX_ORDER], [0u32; MAX_ORDER]);
        let (mut column, mut reached, mut nearest) = (start, 0, 0);
        loop {
            let mut least = i32::MAX;
            for row in 0..order {
                let element = exponent(size(a[[matrix, row, column]]));
                let distance = reached + rows[row] + columns[column] - element;
                if passed[row] == 0 && element != NO_EXPONENT && distance < distances[row] {
                    (distances[row], via[row]) = (distance, column as u32);
                }
                let is_better =
                    distances[row] < least || (distances[row] == least && column_of[row] == NONE);
                if passed[row] == 0 && is_better {
                    (least, nearest) = (distances[row], row);
                }
            }
            if least == i32::MAX {
                return false;
            }
            reached = least;
            if column_of[nearest] == NONE {
                break;
            }
            (passed[nearest], column) = (1, column_of[nearest] as usize);
        }
        columns[start] -= reached;
        for row in 0..order {
            if passed[row] == 1 {
                rows[row] += reached - distances[row];
                columns[column_of[row] as usize] -= reached - distances[row];
            }
        }
        loop {
            let column = via[nearest] as usize;
            column_of[nearest] = column as u32;
            (row_of[column], nearest) = (nearest as u32, row_of[column] as usize);
            if column == start {
                break;
            }
        }
    }
    true
}

/// Gives a suspect the scaling of a matching, unless that shows what is wrong with it. Suspects are few, so one
/// thread does for each.
#[kernel]
pub(super) fn rescale<T: Field>(
    #[index] matrix: usize,
    status: &mut i32,
    a: &Input<T, 3>,
    row_exponents: &Output<i32, 3>,
    column_exponents: &Output<i32, 3>,
    scaled: &Output<T, 3>,
) {
    if *status != SUSPECT {
        return;
    }
    let order = a.shape()[1];
    let (mut rows, mut columns) = ([NO_EXPONENT; MAX_ORDER], [NO_EXPONENT; MAX_ORDER]);
    for row in 0..order {
        for column in 0..order {
            if !a[[matrix, row, column]].is_finite() {
                *status = NOT_FINITE;
                return;
            }
            rows[row] = rows[row].max(exponent(size(a[[matrix, row, column]])));
        }
        for column in 0..order {
            let own = exponent(size(a[[matrix, row, column]]));
            if own != NO_EXPONENT {
                columns[column] = columns[column].max(own - rows[row]);
            }
        }
    }
    if !tighten(a, matrix, &mut rows, &mut columns) {
        *status = SINGULAR;
        return;
    }
    for row in 0..order {
        row_exponents.set([matrix, 0, row], rows[row]);
        column_exponents.set([matrix, 0, row], columns[row]);
        for column in 0..order {
            scaled.set(
                [matrix, row, column],
                shifted(a[[matrix, row, column]], -rows[row] - columns[column]),
            );
        }
    }
}

/// Clears a matrix that is suspect still, if the square of the condition number which no scaling changes is below `limit`.
/// That is bounded as for a large matrix.
#[kernel]
fn bound_condition<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    status: &mut i32,
    both: &Input<T, 3>,
    limit: f64,
) {
    if *status != SUSPECT {
        return;
    }
    *status = SINGULAR;
    let order = both.shape()[1].min(N);
    let mut inverse = block.shared::<[[T; PITCH]; N]>();
    let mut weights = block.shared::<[f64; N]>();
    let mut upper = block.shared::<[f64; N]>();
    let mut lower = block.shared::<[f64; N]>();
    let mut next = block.shared::<[f64; N]>();
    block.each(|column| {
        weights[column] = 1.0;
        for row in 0..order {
            let mut rest = if row == column { T::ONE } else { T::ZERO };
            for known in 0..row {
                rest -= both[[matrix, row, known]] * inverse[known][column];
            }
            inverse[row][column] = rest;
        }
        for row in (0..order).rev() {
            let mut rest = inverse[row][column];
            for known in row + 1..order {
                rest -= both[[matrix, row, known]] * inverse[known][column];
            }
            inverse[row][column] = rest / both[[matrix, row, row]];
        }
    });
    for _ in 0..POWER_STEPS {
        block.each(|row| {
            let mut sum = 0.0;
            for column in row..order {
                let own = size(both[[matrix, row, column]]);
                sum += own * weights[column] * own;
            }
            upper[row] = sum;
        });
        block.each(|row| {
            if row < order {
                let mut sum = upper[row];
                for column in 0..row {
                    let own = size(both[[matrix, row, column]]);
                    sum += own * upper[column] * own;
                }
                lower[row] = sum;
            }
        });
        block.each(|row| {
            let mut sum = 0.0;
            for column in 0..order {
                let own = size(inverse[row][column]);
                sum += own * lower[column] * own;
            }
            next[row] = sum;
        });
        let (mut is_below, mut greatest) = (true, 0.0f64);
        for row in 0..order {
            is_below &= next[row] < limit * weights[row];
            greatest = greatest.max(next[row]);
        }
        if is_below {
            *status = OK;
            return;
        }
        block.each(|row| weights[row] = next[row] / greatest);
    }
}

/// Settles the status of each suspect, given both its factors.
pub(super) fn judge<T: Field>(status: &mut TensorRef<i32>, both: &TensorRef<T>) -> Result<()> {
    let [count, order, _] = dimensions(both);
    let limit = (noise::<T>(order) * MARGIN).powi(-2);
    super::launch!(bound_condition::<T>(status, both, limit), count, order)
}

//! Triangular systems on a GPU, where they have too few right-hand sides to give each a thread.

use super::steps::least_side;
use crate::kernel::{Block, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::triangular::Reading;
use crate::{Field, Result, TensorRef, kernel};

/// A thread is as fast as a block up to this order, or with a right-hand side for so many rows.
const MAX_THREAD_ORDER: usize = 8;
const ROWS_PER_SYSTEM: usize = 4;

pub(in crate::solvers::linalg) fn suits_substitution<T: Field>(
    a: &TensorRef<T>,
    width: usize,
) -> bool {
    let order = a.shape()[1];
    let is_narrow = order > MAX_THREAD_ORDER && width <= order / ROWS_PER_SYSTEM;
    is_narrow && !a.device().is_cpu() && super::suits(a, 1)
}

#[kernel]
fn substitute_in_turn<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    a: &Input<T, 3>,
    x: &Output<T, 3>,
    #[constant] readings: [Reading; 2],
    #[constant] passes: usize,
) {
    let order = least_side(a.shape(), a.shape()).min(N);
    let mut elements = block.shared::<[[T; PITCH]; N]>();
    let mut solved = block.shared::<[T; N]>();
    block.each(|column| {
        if column < order {
            for row in 0..order {
                elements[row][column] = a[[matrix, row, column]];
            }
        }
    });
    for column in 0..x.shape()[2] {
        let mut rest = block.per_thread(T::ZERO);
        block.each(|row| {
            if row < order {
                rest[row] = x.get([matrix, row, column]);
            }
        });
        for pass in 0..passes.min(2) {
            let reading = readings[pass];
            for step in 0..order {
                let k = if reading.is_lower { step } else { (order - 1 - step).min(N - 1) };
                block.each(|row| {
                    if row == k {
                        let pivot = if reading.is_conjugated {
                            elements[k][k].conj()
                        } else {
                            elements[k][k]
                        };
                        rest[row] = if reading.is_unit { rest[row] } else { rest[row] / pivot };
                        solved[k] = rest[row];
                    }
                });
                block.each(|row| {
                    let element = if reading.is_conjugated {
                        elements[row][k].conj()
                    } else {
                        elements[row][k]
                    };
                    if row != k && (row > k) == reading.is_lower {
                        rest[row] -= element * solved[k];
                    }
                });
            }
        }
        block.each(|row| {
            if row < order {
                x.set([matrix, row, column], rest[row]);
            }
        });
    }
}

/// Applies the inverses of one or two of each matrix's triangles to `x`.
pub(in crate::solvers::linalg) fn substitute<T: Field>(
    a: &TensorRef<T>,
    readings: &[Reading],
    x: &mut TensorRef<T>,
) -> Result<()> {
    let ([count, order, _], passes) = (dimensions(a), readings.len());
    let readings = [readings[0], readings[passes - 1]];
    super::launch!(substitute_in_turn::<T>(a, x, readings, passes), count, order)
}

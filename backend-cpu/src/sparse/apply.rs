//! A sparse matrix, or a triangle's inverse, times dense vectors.

use super::{GRAIN, Rows, elements};
use crate::Workers;
use crate::blas::Number;
use anyaccel_core::ops::blas::{Diagonal, Triangle};
use anyaccel_core::ops::{Sparse, SparseRoutine};
use anyaccel_core::{Result, bail};
use std::ops::Range;

/// # Safety
///
/// The operands are valid host memory of type `T`, and no other thread uses the output.
pub(super) unsafe fn run<T: Number>(workers: &Workers, op: &Sparse) -> Result<()> {
    // SAFETY: the caller vouches for the operands.
    let (a, input) = unsafe { (Rows::<T>::of(&op.matrix()), elements::<T>(op.input())) };
    let (output, [height, breadth]) =
        (op.output().address(), [0, 1].map(|axis| op.output().shape()[axis]));
    let [alpha, beta] = op.weights().map(T::narrow);
    let output_rows = |rows: &Range<usize>| {
        let (first, len) =
            (output.as_ptr::<T>().wrapping_add(rows.start * breadth), rows.len() * breadth);
        // SAFETY: each range is handed out once, and an output that is not read is zeroed first.
        unsafe {
            if beta == T::ZERO {
                first.write_bytes(0, len);
            }
            std::slice::from_raw_parts_mut(first, len)
        }
    };
    let width = |vectors: usize| workers.width(a.values.len() as f64 * vectors as f64, GRAIN);
    match op.routine() {
        SparseRoutine::Multiply if breadth == 1 => a.share(workers, width(1), &|_, rows| {
            for (y, row) in output_rows(&rows).iter_mut().zip(rows) {
                let terms = a.row(row).map(|(column, value)| value * input[column]);
                *y = terms.fold(T::ZERO, T::add).weighed(alpha) + y.weighed(beta);
            }
        }),
        SparseRoutine::Multiply => a.share(workers, width(breadth), &|_, rows| {
            for (y, row) in output_rows(&rows).chunks_exact_mut(breadth).zip(rows) {
                y.iter_mut().for_each(|y| *y = y.weighed(beta));
                for (column, value) in a.row(row) {
                    let (weight, x) = (value.weighed(alpha), &input[column * breadth..][..breadth]);
                    y.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + weight * x);
                }
            }
        }),
        SparseRoutine::Solve(triangle, diagonal) => {
            workers.for_ranges(width(height), height, &|_, vectors| {
                let inputs = input[vectors.start * breadth..].chunks_exact(breadth);
                for (x, b) in output_rows(&vectors).chunks_exact_mut(breadth).zip(inputs) {
                    substitute(&a, triangle == Triangle::Lower, diagonal, b, x);
                }
            })
        }
        other => bail!(Unsupported, "the CPU has no sparse {other:?}"),
    }
    Ok(())
}

fn substitute<T: Number>(
    a: &Rows<'_, T>,
    is_lower: bool,
    diagonal: Diagonal,
    b: &[T],
    x: &mut [T],
) {
    for step in 0..x.len() {
        let row = if is_lower { step } else { x.len() - 1 - step };
        let (mut known, mut pivot) = (T::ZERO, T::ONE);
        for (column, value) in a.row(row) {
            if column == row {
                pivot = value;
            } else if (column < row) == is_lower {
                known = known + value * x[column];
            }
        }
        x[row] = b[row] + -known;
        if diagonal == Diagonal::Stored {
            T::divide(&mut x[row..=row], pivot);
        }
    }
}

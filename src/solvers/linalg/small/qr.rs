//! QR by reflections, of matrices that may be too tall for shared memory. Each thread takes whole columns.

use super::MAX_ORDER;
use super::steps::reflection;
use crate::kernel::{Block, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::{Field, Result, TensorRef, kernel};

const THREADS: usize = 16;
/// A sum is taken in parts of so many terms, since the errors of adding like terms do not cancel.
const PART: usize = 64;
const MAX_ROWS: usize = PART * PART;

/// Whether [`qr`] takes a stack, for a `q` with so many columns.
pub(in crate::solvers::linalg) fn suits_qr<T: Field>(stack: &TensorRef<T>, basis: usize) -> bool {
    let [count, rows, columns] = dimensions(stack);
    count > 1 && !stack.is_empty() && rows <= MAX_ROWS && columns.max(basis) <= MAX_ORDER
}

/// The inner product of column `k` of `a` and one of `other`, below row `k`.
#[kernel(helper)]
fn inner<T: Field>(a: &Output<T, 3>, other: &Output<T, 3>, [matrix, k, column]: [usize; 3]) -> T {
    let (rows, mut sum) = (a.shape()[2], T::ZERO);
    for start in (k + 1..rows).step_by(PART) {
        let mut part = T::ZERO;
        for row in start..rows.min(start + PART) {
            part += a.get([matrix, k, row]).conj() * other.get([matrix, column, row]);
        }
        sum += part;
    }
    sum
}

/// Multiplies a column of `target` by `I − tau · v · vᴴ`. `v` is 1, and then what lies below `a`'s diagonal in column `k`.
#[kernel(helper)]
fn reflect<T: Field>(
    a: &Output<T, 3>,
    target: &Output<T, 3>,
    [matrix, k, column]: [usize; 3],
    tau: T,
) {
    let head = target.get([matrix, column, k]);
    let share = tau * (head + inner(a, target, [matrix, k, column]));
    target.set([matrix, column, k], head - share);
    for row in k + 1..a.shape()[2] {
        target.set(
            [matrix, column, row],
            target.get([matrix, column, row]) - share * a.get([matrix, k, row]),
        );
    }
}

#[kernel]
fn triangulate<T: Field<Part = R>, R: RealFloat>(
    block: &Block<THREADS>,
    #[index] matrix: usize,
    a: &Output<T, 3>,
    q: &Output<T, 3>,
) {
    let [_, columns, rows] = a.shape();
    let steps = rows.min(columns);
    let mut taus = block.shared::<[T; MAX_ORDER]>();
    for k in 0..steps {
        block.each(|thread| {
            if thread == 0 {
                let (length, tau, factor) =
                    reflection(a.get([matrix, k, k]), inner(a, a, [matrix, k, k]).real());
                a.set([matrix, k, k], T::from_parts(length, R::ZERO));
                taus[k] = tau;
                for row in k + 1..rows {
                    a.set([matrix, k, row], a.get([matrix, k, row]) * factor);
                }
            }
        });
        block.each(|thread| {
            for column in (k + 1 + thread..columns).step_by(THREADS) {
                reflect(a, a, [matrix, k, column], taus[k].conj());
            }
        });
    }
    block.each(|thread| {
        for column in (thread..q.shape()[1]).step_by(THREADS) {
            for row in 0..rows {
                q.set([matrix, column, row], if row == column { T::ONE } else { T::ZERO });
            }
            for k in (0..steps.min(column + 1)).rev() {
                reflect(a, q, [matrix, k, column], taus[k]);
            }
        }
    });
}

/// Leaves `r` in the upper triangles, and writes `q`. Both lie by columns, of which none is far above 1.
pub(in crate::solvers::linalg) fn qr<T: Field>(
    a: &mut TensorRef<T>,
    q: &mut TensorRef<T>,
) -> Result<()> {
    let count = a.shape()[0];
    triangulate::with::<T, T::Part>(a, q).over([count]).run()
}

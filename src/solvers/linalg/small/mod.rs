//! Factorisations of a whole stack of small matrices in one launch. A block takes one matrix into shared memory, and has a
//! thread for each row or column.
//!
//! A sum down a column is a loop round a phase, and an update along a row a loop inside one. So written, the CPU does
//! both in vectors, and a GPU needs no barrier within either.

mod cholesky;
mod eigen;
mod elimination;
mod lanes;
mod lu;
mod qr;
mod rescaling;
mod steps;
mod substitution;
mod svd;

pub(super) use cholesky::{cholesky, is_sound_pivot};
pub(super) use eigen::eigh;
pub(super) use elimination::{Elimination, factorise_as_given};
pub(super) use qr::{qr, suits_qr};
pub(super) use substitution::{substitute, suits_substitution};
pub(super) use svd::svd;

use super::batch::dimensions;
use crate::{Field, TensorRef};

/// The status of a matrix that no pass has settled yet.
const SUSPECT: i32 = i32::MIN;
const MAX_ORDER: usize = 64;
/// No kernel keeps more vectors than this beside its matrices.
const VECTORS: usize = 11;

/// Whether these kernels take a stack, for which they keep so many `matrices`.
pub(super) fn suits<T: Field>(stack: &TensorRef<T>, matrices: usize) -> bool {
    let [count, rows, columns] = dimensions(stack);
    // On a GPU, the library is left a single matrix, for which it need compile nothing.
    let is_single = count == 1 && !stack.device().is_cpu();
    if is_single || stack.is_empty() || rows.max(columns) > MAX_ORDER {
        return false;
    }
    let size = rows.max(columns).next_power_of_two();
    let bytes = (matrices * (size + 1) + VECTORS) * size * size_of::<T>();
    bytes <= stack.device().info().capabilities().shared_bytes
}

/// Runs a block kernel over a stack, in the least size that holds the order. Rows are padded by one element, so that a
/// column lies across a GPU's banks.
macro_rules! launch {
    ($kernel:ident::<$T:ident>($($argument:expr),*), $count:expr, $order:expr) => {
        match $order {
            ..=4 => $kernel::with::<$T, $T::Part, 4, 5>($($argument),*),
            ..=8 => $kernel::with::<$T, $T::Part, 8, 9>($($argument),*),
            ..=16 => $kernel::with::<$T, $T::Part, 16, 17>($($argument),*),
            ..=32 => $kernel::with::<$T, $T::Part, 32, 33>($($argument),*),
            _ => $kernel::with::<$T, $T::Part, 64, 65>($($argument),*),
        }
        .over([$count])
        .run()
    };
}
use launch;

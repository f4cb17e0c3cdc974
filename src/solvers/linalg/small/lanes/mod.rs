//! A first pass on the CPU, with a matrix in each lane of its vectors. A small matrix's own rows are too short to fill them.
//!
//! It takes the kernels' steps, in their order. Whatever is not plainly sound is left to them.

mod cholesky;
mod lu;

pub(super) use cholesky::cholesky;
pub(super) use lu::{lu, solve};

use super::SUSPECT;
use crate::linalg::batch::dimensions;
use crate::linalg::status::OK;
use crate::{Field, TensorRef};
use anyaccel_cpu::Workers;
use std::array::from_fn;
use std::mem::MaybeUninit;

const LANES: usize = 8;
/// Past this, the lanes' matrices outgrow the cache, and the rows are long enough.
const MAX_ORDER: usize = 32;
/// The elements that a thread takes at a time.
const PIECE: usize = 1 << 15;

type Lanes<T> = [T; LANES];

fn suits<T: Field>(a: &TensorRef<T>) -> bool {
    let [count, order, _] = dimensions(a);
    a.device().is_cpu() && a.is_packed() && count >= LANES / 2 && order <= MAX_ORDER
}

/// How many threads share so many elements, and how many matrices each takes at a time.
fn sharing(workers: &Workers, elements: usize, order: usize) -> (usize, usize) {
    let width = workers.width((elements * (order + 8)) as f64, Workers::GRAIN);
    (width, (PIECE / order / order).next_multiple_of(LANES))
}

/// Lanes that have no matrix repeat the last.
#[inline(always)]
fn interleave<T: Field>(matrices: &[T], cells: &mut [Lanes<T>]) {
    let len = cells.len();
    let each: Lanes<&[T]> =
        from_fn(|lane| &matrices[(lane * len).min(matrices.len() - len)..][..len]);
    for (at, cell) in cells.iter_mut().enumerate() {
        *cell = from_fn(|lane| each[lane][at]);
    }
}

#[inline(always)]
fn separate<T: Copy>(cells: &[Lanes<T>], matrices: &mut [MaybeUninit<T>]) {
    for (lane, matrix) in matrices.chunks_exact_mut(cells.len()).take(LANES).enumerate() {
        matrix.iter_mut().zip(cells).for_each(|(element, cell)| _ = element.write(cell[lane]));
    }
}

#[inline(always)]
fn settle(status: &mut [i32], is_sound: Lanes<bool>) {
    status
        .iter_mut()
        .zip(is_sound)
        .for_each(|(status, is_sound)| *status = if is_sound { OK } else { SUSPECT });
}

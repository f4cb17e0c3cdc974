//! Where LU's swaps take the rows. They come as a stack, with the row that each step exchanged with its own, counted from 1.

use crate::kernel::{Block, Input, Output};
use crate::{Result, Tensor, TensorRef, kernel};
use std::ops::Range;

/// The rows that a block follows, and the swaps that it keeps at a time.
const BLOCK: usize = 128;

/// A library that has failed may leave anything among the swaps.
#[kernel(helper)]
pub(super) fn partner(swaps: &Input<i32, 2>, matrix: usize, row: usize) -> usize {
    (swaps[[matrix, row]] as usize).clamp(1, swaps.shape()[1]) - 1
}

#[kernel]
fn exchange_in_turn(#[index] matrix: usize, swaps: &Input<i32, 2>, rows: &Output<i32, 2>) {
    for row in 0..swaps.shape()[1] {
        rows.set([matrix, row], row as i32);
    }
    for row in 0..swaps.shape()[1] {
        let (other, own) = (partner(swaps, matrix, row), rows.get([matrix, row]));
        rows.set([matrix, row], rows.get([matrix, other]));
        rows.set([matrix, other], own);
    }
}

/// The row that the swaps bring to this one. That is more work than [`exchange_in_turn`], but a GPU's threads share it.
#[kernel(helper)]
pub(super) fn origin(swaps: &Input<i32, 2>, matrix: usize, row: usize) -> usize {
    let mut place = partner(swaps, matrix, row);
    for step in (0..row).rev() {
        if partner(swaps, matrix, step) == place {
            place = step;
        }
    }
    place
}

#[kernel]
fn each_origin(#[index] [matrix, row]: [usize; 2], swaps: &Input<i32, 2>) -> i32 {
    origin(swaps, matrix, row) as i32
}

#[kernel]
fn follow_in_blocks(
    block: &Block<BLOCK>,
    #[index] [matrix, part]: [usize; 2],
    swaps: &Input<i32, 2>,
    places: &Output<i32, 2>,
    first: usize,
    is_backward: bool,
) {
    let len = places.shape()[1];
    let mut pairs = block.shared::<[[u32; 2]; BLOCK]>();
    let mut place = block.per_thread(0u32);
    block.each(|thread| place[thread] = (first + part * BLOCK + thread) as u32);
    for start in (0..len).step_by(BLOCK) {
        block.each(|thread| {
            let turn = start + thread;
            pairs[thread] = [0, 0];
            if turn < len {
                let step = first + if is_backward { len - 1 - turn } else { turn };
                pairs[thread] = [step as u32, partner(swaps, matrix, step) as u32];
            }
        });
        for turn in 0..BLOCK {
            let [one, other] = pairs[turn];
            block.each(|thread| {
                let unless_one = if place[thread] == other { one } else { place[thread] };
                place[thread] = if place[thread] == one { other } else { unless_one };
            });
        }
    }
    block.each(|thread| {
        if part * BLOCK + thread < len {
            places.set([matrix, part * BLOCK + thread], place[thread] as i32);
        }
    });
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// To where a row goes.
    Forward,
    /// To where the row that comes to a place was.
    Backward,
}

/// Follows some steps' own rows through those steps' swaps.
pub(super) fn follow(swaps: &TensorRef<i32>, steps: Range<usize>, way: Way) -> Result<Tensor<i32>> {
    let count = swaps.shape()[0];
    swaps.device().filled(&[count, steps.len()], |places| {
        follow_in_blocks::with(swaps, places, steps.start, way == Way::Backward)
            .over([count, steps.len().div_ceil(BLOCK)])
            .run()
    })
}

/// The matrix's row behind each row of its factors.
pub(super) fn origins(swaps: &TensorRef<i32>) -> Result<Tensor<i32>> {
    let ([count, order], device) = ([0, 1].map(|axis| swaps.shape()[axis]), swaps.device());
    if device.is_cpu() {
        device.filled(swaps.shape(), |rows| exchange_in_turn::with(swaps, rows).over([count]).run())
    } else if order < BLOCK {
        each_origin::with(swaps).over(swaps.shape()).collect()
    } else {
        follow(swaps, 0..order, Way::Backward)
    }
}

//! Lets a kernel reach the elements of a tensor with any number of axes, through a vector that spans them.
//!
//! Offsets and strides are `usize`s that wrap, so a negative stride is a very large one.

use crate::{Value, kernel};
use anyaccel_core::ops::Argument;
use anyaccel_core::{Layout, Loops, MAX_RANK, Operand, Result};

/// A loop, and its step in an output and an input.
#[derive(Clone, Copy, Value)]
pub(super) struct Axis {
    pub len: usize,
    pub steps: [usize; 2],
}

impl From<(usize, [isize; 2])> for Axis {
    fn from((len, steps): (usize, [isize; 2])) -> Self {
        Self { len, steps: steps.map(isize::cast_unsigned) }
    }
}

/// The loops over `N` tensors that a kernel does not treat specially, innermost first.
#[derive(Clone, Copy, Value)]
pub(super) struct Batch<const N: usize> {
    /// Where index zero lies in each vector.
    origins: [usize; N],
    loops: [(usize, [usize; N]); MAX_RANK],
    rank: usize,
}

impl<const N: usize> Batch<N> {
    pub(super) fn new(operands: [&Operand; N], loops: &Loops<N>) -> Self {
        let (mut rest, rank) = (*loops, loops.counts.len());
        let origins = operands.map(|operand| operand.layout().span().0.unsigned_abs());
        let loops = std::array::from_fn(|_| rest.take_innermost());
        Self {
            origins,
            loops: loops.map(|(len, steps)| (len, steps.map(isize::cast_unsigned))),
            rank,
        }
    }
}

/// The offsets of a batch's item.
#[kernel(helper)]
pub(super) fn locate<const N: usize>(batch: Batch<N>, mut item: usize) -> [usize; N] {
    let mut offsets = batch.origins;
    // With a fixed count a GPU unrolls this, and keeps the loops out of its local memory.
    for level in 0..MAX_RANK {
        if level < batch.rank {
            let (len, steps) = batch.loops[level];
            let outer = if level + 1 < batch.rank { item / len } else { 0 };
            for tensor in 0..N {
                offsets[tensor] += (item - outer * len) * steps[tensor];
            }
            item = outer;
        }
    }
    offsets
}

/// The vector from a tensor's lowest element to its highest.
pub(super) fn span(operand: &Operand, writes: bool) -> Result<Argument> {
    let vector = Layout::contiguous(&[operand.layout().span().1])?;
    Ok(Argument::Whole {
        operand: operand.shifted(operand.layout().span().0).with_layout(vector),
        rank: 1,
        writes,
    })
}

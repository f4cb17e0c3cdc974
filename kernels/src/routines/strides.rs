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

/// The loops that a kernel does not treat specially, innermost first.
#[derive(Clone, Copy, Value)]
pub(super) struct Batch {
    /// Where index zero lies in each vector.
    origins: [usize; 2],
    axes: [Axis; MAX_RANK],
    rank: usize,
}

impl Batch {
    pub(super) fn new(operands: [&Operand; 2], loops: &Loops<2>) -> Self {
        let (mut loops, rank) = (*loops, loops.counts.len());
        let origins = operands.map(|operand| operand.layout().span().0.unsigned_abs());
        Self { origins, axes: std::array::from_fn(|_| loops.take_innermost().into()), rank }
    }
}

/// The offsets of a batch's item.
#[kernel(helper)]
pub(super) fn locate(batch: Batch, mut item: usize) -> [usize; 2] {
    let [mut output, mut input] = batch.origins;
    // With a fixed count a GPU unrolls this, and keeps the axes out of its local memory.
    for level in 0..MAX_RANK {
        if level < batch.rank {
            let Axis { len, steps } = batch.axes[level];
            let outer = if level + 1 < batch.rank { item / len } else { 0 };
            let position = item - outer * len;
            (output, input, item) =
                (output + position * steps[0], input + position * steps[1], outer);
        }
    }
    [output, input]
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

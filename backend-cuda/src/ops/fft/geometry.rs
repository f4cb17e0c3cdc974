//! Fits strided operands to what a cuFFT plan can describe: up to three nested axes, and one
//! batch axis.

use anyaccel_core::ops::FftKind;
use anyaccel_core::{DType, Dims, Loops, Operand};

pub(super) const MAX_AXES: usize = 3;
/// Further batch axes are a loop of calls, if that is short or each call is large.
const FEW_CALLS: usize = 8;
const LARGE_CALL: usize = 1 << 20;

/// How one side lies in memory, in cuFFT's terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Embedding {
    pub lens: Dims<i64>,
    pub stride: i64,
    pub distance: i64,
}

/// Everything that a plan depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    /// `Forward` stands for both complex directions.
    pub(super) kind: FftKind,
    pub(super) precision: DType,
    pub(super) lens: Dims<i64>,
    pub(super) batch: i64,
    pub(super) input: Embedding,
    pub(super) output: Embedding,
}

/// The geometry of one call, and the loops over calls for the output and the input.
pub(super) fn fit(
    kind: FftKind,
    axes: &[usize],
    input: &Operand,
    output: &Operand,
) -> Option<(Geometry, Loops<2>)> {
    let mut axes: Dims<usize> = axes.iter().copied().collect();
    // The real axis must stay innermost; the others can be taken in any order.
    let free = axes.len() - usize::from(kind.is_real());
    axes[..free].sort_by_key(|&axis| std::cmp::Reverse(output.strides()[axis]));
    let others = (0..output.shape().len()).filter(|axis| !axes.contains(axis));
    let mut calls = Loops::over([output.layout(), input.layout()], others);
    let (batch, distances) = calls.take_longest();
    if calls.total() > FEW_CALLS && output.layout().len() / calls.total() < LARGE_CALL {
        return None;
    }
    for (side, operand) in [output, input].into_iter().enumerate() {
        // cuFFT reads real numbers in pairs.
        let aligned =
            operand.address().as_ptr::<u8>().addr().is_multiple_of(2 * operand.dtype().size())
                && calls.strides[side].iter().all(|stride| stride % 2 == 0);
        // It takes rows with just the room for their bins to be an in-place layout, and then
        // reads and overwrites the room. No gap is trusted to it.
        let gapless = operand.layout().span().1 == operand.layout().len();
        if !(operand.dtype().is_complex() || (aligned && gapless)) {
            return None;
        }
    }
    let signal = if kind == FftKind::RealForward { input } else { output };
    let geometry = Geometry {
        kind: if kind.is_real() { kind } else { FftKind::Forward },
        precision: output.dtype().real(),
        lens: axes.iter().map(|&axis| signal.shape()[axis] as i64).collect(),
        batch: batch as i64,
        output: embed(output, &axes, (batch > 1).then_some(distances[0]))?,
        input: embed(input, &axes, (batch > 1).then_some(distances[1]))?,
    };
    Some((geometry, calls))
}

fn embed(operand: &Operand, axes: &[usize], distance: Option<isize>) -> Option<Embedding> {
    let mut layout = operand.layout().select(axes.iter().copied());
    let inner = layout.rank() - 1;
    if layout.shape[inner] == 1 {
        layout.strides[inner] = 1;
    }
    if layout.strides.iter().chain(&distance).any(|&stride| stride <= 0) {
        return None;
    }
    let mut lens: Dims<i64> = layout.shape.iter().map(|&len| len as i64).collect();
    for level in 1..=inner {
        let (outer_stride, stride) = (layout.strides[level - 1], layout.strides[level]);
        if outer_stride % stride != 0 || ((outer_stride / stride) as i64) < lens[level] {
            return None;
        }
        lens[level] = (outer_stride / stride) as i64;
    }
    let distance = distance.unwrap_or(layout.strides[0] * layout.shape[0] as isize);
    Some(Embedding { lens, stride: layout.strides[inner] as i64, distance: distance as i64 })
}

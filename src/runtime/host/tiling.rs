//! Cuts an operation on host arrays into tiles that fit a device.

use crate::{DType, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{FftKind, Op, is_smooth};
use anyaccel_core::{Layout, Operand};
use std::cmp::Reverse;

/// Each device gets 8 tiles, so that little is left unoverlapped at either end, and up to 16 once
/// they are large enough for their fixed costs not to matter.
const TILES_PER_DEVICE: [usize; 2] = [8, 16];
const EFFICIENT_TILE_BYTES: usize = 16 << 20;
const MIN_TILE_BYTES: usize = 2 << 20;
const MAX_TILE_BYTES: usize = 64 << 20;
/// cuBLAS is efficient from twice this many rows or columns, in multiples of it.
const PRODUCT_TILE: usize = 128;
/// A sum this much longer than the output is wide is cut before the output is.
const LONG_SUM: usize = 64;

/// `step` positions of one axis of the output at a time.
#[derive(Debug)]
pub(super) struct Tiling {
    axis: usize,
    step: usize,
    len: usize,
    /// The operand that is the same for every tile, which each device uploads once.
    pub shared: Option<usize>,
}

/// The part of an operand that a device holds. Repeats are stored once, except within a matrix,
/// where cuBLAS would need them written out anyway.
pub(super) fn stored(op: &Op, operand: &Operand) -> Operand {
    let mut layout = operand.layout().without_repeats();
    if let Op::Gemm(gemm) = op {
        layout.shape[gemm.row_axis()..].copy_from_slice(&operand.shape()[gemm.row_axis()..]);
    }
    operand.with_layout(layout)
}

/// Whether the input is the output's own memory.
pub(super) fn is_in_place(op: &Op) -> bool {
    matches!(op, Op::Fft(_)) && op.reads_output()
}

/// The bytes that a device must hold of each operand: none of an input in its output's place.
fn operand_bytes(op: &Op) -> impl Iterator<Item = usize> {
    op.operands().enumerate().map(move |(index, operand)| {
        if index > 0 && is_in_place(op) { 0 } else { stored(op, operand).bytes() }
    })
}

pub(super) fn total_bytes(op: &Op) -> usize {
    operand_bytes(op).fold(0, usize::saturating_add)
}

/// About how many times its operands' memory an operation needs with its temporaries.
fn overhead(op: &Op) -> usize {
    match op {
        Op::Fft(fft) if fft.axes().iter().all(|&axis| is_smooth(fft.signal_shape()[axis], 127)) => {
            3
        }
        Op::Fft(_) => 9,
        _ => 1,
    }
}

impl Tiling {
    /// Tiles of which `lanes` fit in `capacity` bytes beside the shared operand, if any axis gives such.
    pub(super) fn choose(op: &Op, capacity: usize, devices: usize, lanes: usize) -> Option<Self> {
        let output = op.operands().next()?;
        let along = |axis: usize| {
            let (len, one) = (output.shape()[axis], op.part(axis, 0..1));
            let sizes: Vec<(usize, usize)> = operand_bytes(op).zip(operand_bytes(&one)).collect();
            let unchanged = (1..sizes.len())
                .filter(|&index| sizes[index].0 == sizes[index].1 && sizes[index].0 > 0);
            let shared = unchanged.max_by_key(|&index| sizes[index].0);
            let shared_bytes = shared.map_or(0, |index| sizes[index].0);
            let unit = total_bytes(&one) - shared_bytes;
            let fitting = capacity.checked_sub(shared_bytes)? / lanes / overhead(op) / unit;
            if fitting == 0 || shared_bytes > capacity / 3 * 2 {
                return None;
            }
            let [coarse, fine] =
                TILES_PER_DEVICE.map(|tiles| unit.saturating_mul(len) / (tiles * devices));
            let wanted =
                EFFICIENT_TILE_BYTES.clamp(fine, coarse).clamp(MIN_TILE_BYTES, MAX_TILE_BYTES);
            let mut step = (wanted / unit).max(1);
            if matches!(op, Op::Gemm(gemm) if axis >= gemm.row_axis())
                || matches!((op, axis), (Op::Blas(_), 1))
            {
                step = step.max(2 * PRODUCT_TILE) / PRODUCT_TILE * PRODUCT_TILE;
            }
            let step = step.min(fitting).min(len.div_ceil(devices));
            let cost = (
                unit > EFFICIENT_TILE_BYTES,
                shared_bytes,
                Reverse(output.strides()[axis].unsigned_abs()),
            );
            Some((cost, Self { axis, step, len, shared }))
        };
        let axes = (0..output.shape().len())
            .filter(|&axis| output.shape()[axis] > 1 && op.splits_along(axis));
        axes.filter_map(along).min_by_key(|choice| choice.0).map(|choice| choice.1)
    }

    pub(super) fn count(&self) -> usize {
        self.len.div_ceil(self.step)
    }

    pub(super) fn tile(&self, op: &Op, index: usize) -> Op {
        op.part(self.axis, index * self.step..self.len.min((index + 1) * self.step))
    }
}

/// Operations that do one's work, if they are run in order.
pub(super) struct Halves {
    pub ops: Vec<Op>,
    _between: Option<HostBuffer>,
}

/// For an operation that has no tiling and does not fit whole. `None` if it cannot be cut.
pub(super) fn halve(op: &Op, capacity: usize) -> Result<Option<Halves>> {
    let Some(output) = op.operands().next() else { return Ok(None) };
    if total_bytes(op).saturating_mul(overhead(op)) <= capacity {
        return Ok(None);
    }
    if let Op::Blas(routine) = op
        && let Some(order @ 2..) = routine.order()
    {
        let parts = routine.halves(order / 2).into_iter().filter(|part| part.outputs() > 0);
        return Ok(Some(Halves { ops: parts.collect(), _between: None }));
    }
    let ranges = |len: usize| [0..len / 2, len / 2..len];
    let along = |axis: usize| ranges(output.shape()[axis]).map(|range| op.part(axis, range));
    let batch_axes = if let Op::Gemm(gemm) = op { gemm.row_axis() } else { output.shape().len() };
    let longest = (0..batch_axes)
        .filter(|&axis| op.splits_along(axis))
        .max_by_key(|&axis| output.shape()[axis]);
    let mut between = None;
    let ops = match (longest.filter(|&axis| output.shape()[axis] > 1), op) {
        (Some(axis), _) => along(axis),
        (None, Op::Gemm(gemm)) => {
            let [m, n, k] = gemm.dimensions();
            // A sum in parts is rounded to the output's type between them, which halves must avoid.
            let sums_exactly = !matches!(output.dtype(), DType::F16 | DType::BF16);
            if k > 1 && ((m, n) == (1, 1) || (sums_exactly && k > LONG_SUM * m.min(n))) {
                ranges(k).map(|range| Op::Gemm(gemm.terms(range)))
            } else if (m, n) == (1, 1) {
                return Ok(None);
            } else {
                // Halving the narrower side shrinks the factor that will be shared.
                along(gemm.row_axis() + usize::from(m == 1 || (n > 1 && n <= m)))
            }
        }
        (None, Op::Fft(fft)) if fft.axes().len() > 1 => {
            let mut spectrum = *output;
            if fft.kind() == FftKind::RealInverse {
                let (bins, buffer) =
                    (fft.input(), between.insert(HostBuffer::new(fft.input().bytes())?));
                spectrum =
                    Operand::new(buffer.address(), bins.dtype(), Layout::contiguous(bins.shape())?);
            }
            fft.stages(&spectrum).map(Op::Fft)
        }
        _ => return Ok(None),
    };
    Ok(Some(Halves { ops: ops.into(), _between: between }))
}

//! Copies whose two sides are dense along different axes. Each block turns a tile in shared memory, so that
//! neighbouring threads touch neighbouring elements on both sides.

use super::strides::{Axis, Batch, locate, span};
use crate::lower::trusted;
use crate::{Block, Input, Output, kernel};
use anyaccel_core::kernel::Immediate;
use anyaccel_core::ops::{self, Argument, Kernel};
use anyaccel_core::{DType, Element, Loops, Operand, Result};
use half::f16;
use num_complex::{Complex32, Complex64};

const TILE: usize = 32;
const THREADS: usize = 256;
const ROWS_AT_ONCE: usize = THREADS / TILE;
const STEPS: usize = TILE / ROWS_AT_ONCE;
/// With less, most of a tile's threads would be idle.
const MIN_LEN: usize = TILE / 4;

/// The input is dense along `rows`, and the output along `columns`.
#[kernel(routine)]
fn transpose<T: Element>(
    block: &Block<THREADS>,
    #[index] [item, down, across]: [usize; 3],
    output: &Output<T, 1>,
    input: &Input<T, 1>,
    batch: Batch<2>,
    [rows, columns]: [Axis; 2],
) {
    let ([to, from], row, column) = (locate(batch, item), down * TILE, across * TILE);
    let (height, width) = (TILE.min(rows.len - row), TILE.min(columns.len - column));
    // The extra column puts the elements of a column in different banks.
    let mut tile = block.shared::<[[T; TILE + 1]; TILE]>();
    block.each(|thread| {
        // All of a thread's loads are under way before the first is stored.
        let (first, x, mut loaded) = (thread / TILE, thread % TILE, [T::ZEROED; STEPS]);
        let mut at = from + (row + x) * rows.steps[1] + (column + first) * columns.steps[1];
        for step in 0..STEPS {
            if x < height && first + step * ROWS_AT_ONCE < width {
                loaded[step] = input[at];
            }
            at += ROWS_AT_ONCE * columns.steps[1];
        }
        for step in 0..STEPS {
            tile[first + step * ROWS_AT_ONCE][x] = loaded[step];
        }
    });
    block.each(|thread| {
        let (first, x) = (thread / TILE, thread % TILE);
        let mut at = to + (row + first) * rows.steps[0] + (column + x) * columns.steps[0];
        for step in 0..STEPS {
            if first + step * ROWS_AT_ONCE < height && x < width {
                output.set(at, tile[x][first + step * ROWS_AT_ONCE]);
            }
            at += ROWS_AT_ONCE * rows.steps[0];
        }
    });
}

/// The launch, if the layouts call for tiles.
pub(super) fn transposing_copy(input: &Operand, output: &Operand) -> Option<Result<Kernel>> {
    let mut loops = Loops::new([output.layout(), input.layout()]);
    let (inner, step) =
        (loops.counts.len().checked_sub(1)?, |level: usize| loops.strides[1][level].unsigned_abs());
    let dense = (0..inner).find(|&level| step(level) == 1 && loops.counts[level] >= MIN_LEN)?;
    if loops.counts[inner] < MIN_LEN || step(inner) <= 1 {
        return None;
    }
    let (columns, rows): (Axis, Axis) = (loops.take(inner).into(), loops.take(dense).into());
    // Only the size matters, and every device that has a type has the one here of its size.
    let (program, dtype) = match output.dtype().size() {
        1 => (trusted(transpose::of::<u8>()), DType::U8),
        2 => (trusted(transpose::of::<f16>()), DType::F16),
        4 => (trusted(transpose::of::<u32>()), DType::U32),
        8 => (trusted(transpose::of::<Complex32>()), DType::Complex32),
        _ => (trusted(transpose::of::<Complex64>()), DType::Complex64),
    };
    let [output, input] = [output, input].map(|operand| operand.reinterpreted(dtype));
    let launch = || {
        let values = [
            Immediate::new(Batch::new([&output, &input], &loops)),
            Immediate::new([rows, columns]),
        ];
        let tensors = [Argument::Index(3), span(&output, true)?, span(&input, false)?];
        let tiles = [loops.total(), rows.len.div_ceil(TILE), columns.len.div_ceil(TILE)];
        ops::kernel(
            program,
            tensors.into_iter().chain(values.map(Argument::Value)).collect(),
            &tiles,
            None,
        )
    };
    Some(launch())
}

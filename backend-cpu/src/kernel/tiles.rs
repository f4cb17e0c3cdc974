//! Cuts two of a launch's loops into tiles, and gives a kernel's native loop packed elements: through buffers, where an
//! operand has other strides. A tile of short rows is run as one long row.

use super::chain::{Span, Tasks};
use crate::strided::{Strided, copy_tile};
use anyaccel_core::kernel::{Fault, LoopNest, Row, Tile};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{DType, Operand};
use smallvec::{SmallVec, smallvec};
use std::mem::MaybeUninit;
use std::ptr::{from_ref, null_mut};

/// The buffers share this much of the first-level cache.
const SCRATCH_BYTES: usize = 16 << 10;
pub(super) const CACHE_LINE: usize = 64;
/// Shorter rows are joined, even if an operand must be copied for that.
const SHORT_ROW: usize = 128;
/// A fused kernel's tile, whose few buffers at a time fit the first-level cache. Each of its steps has a cost for each
/// row, so it joins longer rows too.
const FUSED_TILE: usize = 1024;
const SHORT_FUSED_ROW: usize = FUSED_TILE / 2;
/// The processor foresees a longer run by itself.
const MAX_PREFETCH_BYTES: usize = 32 << 10;
/// The height of a tile with an operand that is dense down its columns, so that whole cache lines are used.
const TURNED_ROWS: usize = 16;

pub(super) type Offsets = SmallVec<[isize; 32]>;

/// One loop, with each counter's step.
pub(super) struct Axis {
    pub len: usize,
    pub steps: SmallVec<[isize; 8]>,
}

impl Axis {
    /// With no loop to take, its length is one.
    pub(super) fn take(nest: &mut LoopNest, level: Option<usize>) -> Self {
        let single = || (1, smallvec![0; nest.steps.len()]);
        let (len, steps) = match level {
            Some(level) => nest.take(level),
            None => single(),
        };
        Self { len, steps }
    }

    pub(super) fn take_innermost(nest: &mut LoopNest) -> Self {
        Self::take(nest, nest.counts.len().checked_sub(1))
    }
}

/// How a launch's tiles look.
pub(super) struct Tiling {
    /// The loop along a row, and the one from row to row.
    pub across: Axis,
    pub down: Axis,
    /// The most rows and columns of a tile.
    pub shape: [usize; 2],
    /// For each argument and then the results, the size of its buffer's elements, or zero if it needs none.
    sizes: SmallVec<[u8; 24]>,
    /// Whether a tile's rows lie end to end, for every operand and index.
    is_flat: bool,
    fused: Option<Tasks>,
}

impl Tiling {
    /// A tile has at most `invocations`, and no side longer than `side`.
    pub(super) fn new(
        op: &Kernel,
        across: Axis,
        down: Axis,
        invocations: usize,
        side: usize,
    ) -> Self {
        let is_packed = |counter: usize| across.len == 1 || across.steps[counter] == 1;
        let continues =
            |counter: usize| down.len == 1 || down.steps[counter] == across.len as isize;
        let fused = op.chain().map(|chain| Tasks::new(op, chain));
        let short_row = if fused.is_some() { SHORT_FUSED_ROW + 1 } else { SHORT_ROW };
        let (mut joins, mut counter) = (across.len < short_row && !op.program().is_identity, 0);
        for argument in op.arguments() {
            joins &= match argument {
                Argument::Position | Argument::Index(1) => continues(counter),
                Argument::Index(_) => false,
                _ => true,
            };
            counter += argument.counters();
        }
        let (mut sizes, mut is_turned, mut counter) = (SmallVec::<[u8; 24]>::new(), false, 0);
        let mut buffered = |counter: usize, size: usize| {
            is_turned |= across.steps[counter].abs() > 1 && down.steps[counter].abs() == 1;
            if is_packed(counter) && (!joins || continues(counter)) { 0 } else { size as u8 }
        };
        for argument in op.arguments() {
            sizes.push(match argument {
                Argument::Output(own) | Argument::Input(own) => {
                    buffered(counter, own.dtype().size())
                }
                Argument::Uniform(value) => value.bytes().len() as u8,
                _ => 0,
            });
            counter += argument.counters();
        }
        let returned = op.program().returns.map_or(0, DType::size);
        sizes.push(match op.results().map(|results| results.reduction) {
            Some(None) => buffered(counter, returned),
            Some(Some(_)) if op.program().is_identity => 0,
            _ => returned as u8,
        });

        // Whole multiples of 16 elements keep every buffer aligned.
        let capacity = SCRATCH_BYTES.checked_div(sizes.iter().map(|&size| usize::from(size)).sum());
        let capacity = fused.as_ref().map_or(capacity, |_| Some(FUSED_TILE));
        let most = capacity.map_or(invocations, |capacity| (capacity & !15).min(invocations));
        let least_rows = if is_turned { TURNED_ROWS.min(down.len) } else { 1 };
        let columns = op.row_len().unwrap_or((most / least_rows).clamp(1, across.len.min(side)));
        let rows = (most / columns).clamp(1, down.len.min(side));
        let is_flat = rows == 1 || joins && columns == across.len;
        Self { across, down, shape: [rows, columns], sizes, is_flat, fused }
    }

    /// How many tiles there are, down and across.
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.down.len.div_ceil(self.shape[0]), self.across.len.div_ceil(self.shape[1])]
    }

    /// Adds a tile's offsets, and returns its shape.
    pub(super) fn locate(&self, [band, column]: [usize; 2], offsets: &mut [isize]) -> [usize; 2] {
        let [row, column] = [band * self.shape[0], column * self.shape[1]];
        for ((offset, down), across) in
            offsets.iter_mut().zip(&self.down.steps).zip(&self.across.steps)
        {
            *offset += row as isize * down + column as isize * across;
        }
        [self.shape[0].min(self.down.len - row), self.shape[1].min(self.across.len - column)]
    }

    pub(super) fn results_counter(&self) -> usize {
        self.across.steps.len() - 2
    }
}

/// A buffer, and the first element and the shape of what it holds.
struct Buffer {
    first: *mut u8,
    holds: (*mut u8, [usize; 2]),
}

/// One thread's means of running tiles.
pub(super) struct Runner<'a> {
    op: &'a Kernel,
    tiling: &'a Tiling,
    buffers: SmallVec<[Buffer; 8]>,
    /// For the steps of a fused kernel.
    scratch: *mut u8,
    fault: Fault,
}

impl<'a> Runner<'a> {
    /// Returns the greatest fault of the tiles that `work` runs.
    pub(super) fn with(op: &'a Kernel, tiling: &'a Tiling, work: impl FnOnce(&mut Self)) -> Fault {
        let (mut on_stack, mut on_heap) =
            (MaybeUninit::<[u128; SCRATCH_BYTES / 16]>::uninit(), Vec::<u8>::new());
        let (len, mut next) =
            (tiling.shape[0] * tiling.shape[1], on_stack.as_mut_ptr().cast::<u8>());
        let mut runner =
            Self { op, tiling, buffers: SmallVec::new(), scratch: null_mut(), fault: Fault::NONE };
        if let Some(tasks) = &tiling.fused {
            let buffers: usize =
                tiling.sizes.iter().map(|&size| usize::from(size) * len.next_multiple_of(16)).sum();
            on_heap.reserve_exact(CACHE_LINE + buffers + tasks.scratch_bytes(len));
            next = on_heap.as_mut_ptr().map_addr(|first| first.next_multiple_of(CACHE_LINE));
            runner.scratch = next.wrapping_add(buffers);
        }
        for (position, size) in tiling.sizes.iter().map(|&size| usize::from(size)).enumerate() {
            let first = if size == 0 { null_mut() } else { next };
            if let Some(Argument::Uniform(value)) = op.arguments().get(position) {
                let value = Strided { first: value.bytes().as_ptr().cast_mut(), steps: [0; 2] };
                // SAFETY: the buffer has room for a tile of values.
                unsafe { copy_tile(size, value, Strided::packed(first, len), [1, len]) };
            }
            runner.buffers.push(Buffer { first, holds: (null_mut(), [0; 2]) });
            next = next.wrapping_add(size * len.next_multiple_of(16));
        }
        work(&mut runner);
        runner.fault
    }

    /// What follows a row in each tensor that streams through it.
    fn following(&self, row: &Row<'_>) -> SmallVec<[Span; 8]> {
        let (Tiling { across, down, sizes, .. }, mut counter) = (self.tiling, 0);
        let mut spans = SmallVec::new();
        let mut add = |first: *mut u8, bytes: usize, counter: usize| {
            let streams = row.len < across.len || down.steps[counter] == across.len as isize;
            spans.extend(
                (streams && bytes <= MAX_PREFETCH_BYTES)
                    .then_some(Span { first: first.wrapping_add(bytes), bytes }),
            );
        };
        for (position, argument) in self.op.arguments().iter().enumerate() {
            if let (Argument::Input(own) | Argument::Output(own), 0) = (argument, sizes[position]) {
                add(row.slots[position], row.len * own.dtype().size(), counter);
            }
            counter += argument.counters();
        }
        if let (Some(dtype), 0) = (self.op.program().returns, sizes[sizes.len() - 1]) {
            add(row.results, row.len * dtype.size(), counter);
        }
        spans
    }

    /// Runs a tile's invocations, and returns their return values.
    ///
    /// # Safety
    ///
    /// The offsets and the shape come from [`Tiling::locate`], and nothing else runs this tile.
    pub(super) unsafe fn run(
        &mut self,
        offsets: &[isize],
        shape @ [rows, columns]: [usize; 2],
    ) -> Tile {
        let (op, Tiling { across, down, is_flat, .. }) = (self.op, self.tiling);
        let in_place = |own: &Operand, counter: usize| Strided {
            first: own.address_at(offsets[counter]).as_ptr(),
            steps: [down.steps[counter], across.steps[counter]],
        };
        // Each slot, and the bytes from one row's to the next.
        let (mut slots, mut pitches) =
            (SmallVec::<[*mut u8; 24]>::new(), SmallVec::<[isize; 24]>::new());
        let mut scatters = SmallVec::<[(usize, *mut u8, Strided); 4]>::new();
        let (mut coordinates, mut counter) = (Offsets::from_slice(offsets), 0);
        let coordinates = coordinates.as_mut_ptr();
        for (argument, buffer) in op.arguments().iter().zip(&mut self.buffers) {
            let (slot, pitch) = match argument {
                Argument::Output(own) | Argument::Input(own) => {
                    let (size, source) = (own.dtype().size(), in_place(own, counter));
                    if buffer.first.is_null() {
                        (source.first, source.steps[0] * size as isize)
                    } else {
                        // What is broadcast is often there from the tile before.
                        if buffer.holds != (source.first, shape) {
                            // SAFETY: the tile lies within the operand, and fits the buffer.
                            unsafe {
                                copy_tile(
                                    size,
                                    source,
                                    Strided::packed(buffer.first, columns),
                                    shape,
                                )
                            };
                            buffer.holds = (source.first, shape);
                        }
                        scatters.extend(argument.is_written().then_some((
                            size,
                            buffer.first,
                            source,
                        )));
                        (buffer.first, (columns * size) as isize)
                    }
                }
                Argument::Uniform(_) => (buffer.first, 0),
                Argument::Whole { operand, .. } => (from_ref(operand).cast_mut().cast(), 0),
                Argument::Value(value) | Argument::Constant(value) => {
                    (value.bytes().as_ptr().cast_mut(), 0)
                }
                Argument::Texture(texels) => (from_ref(texels).cast_mut().cast(), 0),
                Argument::Position | Argument::Index(_) => {
                    (coordinates.wrapping_add(counter).cast(), 0)
                }
            };
            slots.push(slot);
            pitches.push(pitch);
            counter += argument.counters();
        }
        let size = op.program().returns.map_or(0, DType::size);
        let mut results = Strided::packed(self.buffers[slots.len()].first, columns);
        match op.results().map(|results| (&results.output, &results.reduction)) {
            Some((_, Some(_))) if op.program().is_identity => {
                return Tile { first: slots[0], rows, columns, pitch: pitches[0] / size as isize };
            }
            Some((output, None)) if results.first.is_null() => results = in_place(output, counter),
            Some((output, None)) => scatters.push((size, results.first, in_place(output, counter))),
            _ => {}
        }
        let (calls, len) = if *is_flat { (1, rows * columns) } else { (rows, columns) };
        // SAFETY: each slot is what its parameter expects, and the rows lie within their operands and buffers.
        unsafe {
            for row in 0..calls as isize {
                if row > 0 {
                    slots
                        .iter_mut()
                        .zip(&pitches)
                        .for_each(|(slot, &pitch)| *slot = slot.offset(pitch));
                    down.steps
                        .iter()
                        .enumerate()
                        .for_each(|(own, step)| *coordinates.add(own) += step);
                }
                let results = results.first.wrapping_offset(row * results.steps[0] * size as isize);
                let row = Row { len, slots: &slots, results };
                let fault = match &self.tiling.fused {
                    Some(tasks) => tasks.run(&row, self.scratch, &self.following(&row)),
                    None => (op.program().run)(&row),
                };
                if fault != Fault::NONE && size > 0 {
                    results.write_bytes(0, len * size);
                }
                self.fault = self.fault.max(fault);
            }
            for (size, buffer, output) in scatters {
                copy_tile(size, Strided::packed(buffer, columns), output, shape);
            }
        }
        Tile { first: results.first, rows, columns, pitch: results.steps[0] }
    }
}

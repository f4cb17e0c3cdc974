//! Transforms every lane along one axis: packed ones where they lie, neighbouring strided ones as
//! columns, and any others through copies, a block at a time.

use super::columns::Columns;
use super::plans::Plan;
use super::row::Means;
use crate::Workers;
use anyaccel_core::{Address, Loops, Operand};
use num_complex::Complex;
use rustfft::FftNum;

/// The most lanes that are copied at a time, and the size that several stay under.
const BLOCK_LANES: usize = 16;
const BLOCK_BYTES: usize = 1 << 20;
/// Packed lanes are taken in blocks of this size, to share the cost of a call.
const PACKED_BYTES: usize = 16 << 10;

/// Evenly spaced lanes of one operand.
#[derive(Clone, Copy)]
struct Lanes {
    first: Address,
    count: usize,
    spacing: isize,
    len: usize,
    stride: isize,
}

impl Lanes {
    /// Copies between the lanes and a block in which they are packed, `spacing` apart.
    unsafe fn copy<E: Copy>(&self, block: Address, spacing: usize, is_gathering: bool) {
        for i in 0..self.len {
            for lane in 0..self.count {
                // SAFETY: the caller vouches for the lanes, and for room for them in the block.
                unsafe {
                    let own = self
                        .first
                        .as_ptr::<E>()
                        .offset(lane as isize * self.spacing + i as isize * self.stride);
                    let copy = block.as_ptr::<E>().add(lane * spacing + i);
                    if is_gathering { copy.write(*own) } else { own.write(*copy) }
                }
            }
        }
    }
}

pub(super) struct Pass<'a, T> {
    plan: &'a Plan<T>,
    columns: Option<&'a Columns<T>>,
    /// Both pairs hold the output, then the input.
    operands: [&'a Operand; 2],
    spacing: [isize; 2],
    axis: usize,
    scale: T,
    outer: Loops<2>,
    lanes: usize,
    block: usize,
    /// The threads that share the blocks, and those that share each row. One of the two is 1.
    widths: [usize; 2],
}

impl<'a, T: FftNum> Pass<'a, T> {
    pub(super) fn new(
        plan: &'a Plan<T>,
        operands @ [output, input]: [&'a Operand; 2],
        axis: usize,
        scale: T,
        width: usize,
    ) -> Self {
        let others = (0..output.shape().len()).filter(|&other| other != axis);
        let mut outer = Loops::over([output.layout(), input.layout()], others);
        let (lanes, spacing) = outer.take_innermost();
        let columns = plan.columns.as_ref().filter(|_| spacing == [1; 2] && lanes > 1);
        let bytes = output.shape()[axis] * size_of::<Complex<T>>();
        let block = match columns {
            Some(columns) => columns.width,
            None if lanes == 1 => 1,
            None if operands.iter().all(|operand| operand.strides()[axis] == 1) => {
                (PACKED_BYTES / bytes).max(1)
            }
            None => (BLOCK_BYTES / bytes).clamp(1, BLOCK_LANES).min(lanes),
        };
        let mut pass = Self {
            plan,
            columns,
            operands,
            spacing,
            axis,
            scale,
            outer,
            lanes,
            block,
            widths: [1; 2],
        };
        if width > 1 {
            let shares_rows = pass.blocks() < width && columns.is_none() && plan.row.is_divisible();
            pass.widths = if shares_rows { [1, width] } else { [width.min(pass.blocks()), 1] };
        }
        pass
    }

    fn blocks(&self) -> usize {
        self.outer.total() * self.lanes.div_ceil(self.block)
    }

    fn is_packed(&self, side: usize) -> bool {
        self.operands[side].strides()[self.axis] == 1
    }

    /// The complex numbers for each lane that is copied. The odd cache line spreads them over the cache.
    fn copy_spacing(&self) -> usize {
        let len = |side: usize| {
            if self.is_packed(side) { 0 } else { self.operands[side].shape()[self.axis] }
        };
        match len(0).max(len(1)) {
            0 => 0,
            len => (len + 1).next_multiple_of(8) | 8,
        }
    }

    /// A copy is transformed in place if both sides are copied.
    fn is_in_place(&self) -> bool {
        self.operands[0].address() == self.operands[1].address()
            || !(self.is_packed(0) || self.is_packed(1))
    }

    fn thread_bytes(&self) -> usize {
        let len = match self.columns {
            Some(columns) => columns.block_len(),
            None => {
                self.block * self.copy_spacing()
                    + self.plan.row.scratch_len(self.is_in_place(), self.widths[1])
            }
        };
        (len * size_of::<Complex<T>>()).next_multiple_of(64)
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.thread_bytes() * self.widths[0]
    }

    /// # Safety
    ///
    /// The operands are valid, and overlap only lane by lane. `scratch` is initialised and holds
    /// [`scratch_bytes`](Self::scratch_bytes).
    pub(super) unsafe fn run(&self, workers: &Workers, scratch: Address) {
        let per_row = self.lanes.div_ceil(self.block);
        workers.for_ranges(self.widths[0], self.blocks(), &|thread, blocks| {
            let scratch = scratch.offset((thread * self.thread_bytes()) as isize).as_ptr();
            for block in blocks {
                let (first, offsets) =
                    (block % per_row * self.block, self.outer.offsets(block / per_row));
                let [output, input] = [0, 1].map(|i| Lanes {
                    first: self.operands[i]
                        .address_at(offsets[i] + first as isize * self.spacing[i]),
                    count: self.block.min(self.lanes - first),
                    spacing: self.spacing[i],
                    len: self.operands[i].shape()[self.axis],
                    stride: self.operands[i].strides()[self.axis],
                });
                // SAFETY: these lanes and this part of the scratch belong to this thread alone.
                unsafe {
                    match self.columns {
                        Some(columns) => {
                            let sides =
                                [input, output].map(|side| (side.first.as_ptr(), side.stride));
                            columns.run(sides, input.count, self.scale, scratch)
                        }
                        None => self.transform_rows(
                            [output, input],
                            Means { scratch, workers, width: self.widths[1] },
                        ),
                    }
                }
            }
        });
    }

    unsafe fn transform_rows(&self, sides: [Lanes; 2], means: Means<'_, T>) {
        let (copies, spacing, count) =
            (Address::new(means.scratch), self.copy_spacing(), sides[0].count);
        // SAFETY: the copies lie at the start of the thread's scratch, each with room for either side.
        unsafe {
            let copy = |side: usize| match self.operands[side].dtype().is_complex() {
                _ if self.is_packed(side) => {}
                true => sides[side].copy::<Complex<T>>(copies, spacing, side == 1),
                false => sides[side].copy::<T>(copies, 2 * spacing, side == 1),
            };
            let [output, input] = [0, 1].map(|side| match self.is_packed(side) {
                true => (
                    sides[side].first,
                    sides[side].spacing * self.operands[side].dtype().size() as isize,
                ),
                false => (copies, (spacing * size_of::<Complex<T>>()) as isize),
            });
            let row_bytes = (sides[0].len * size_of::<Complex<T>>()) as isize;
            let together = if self.plan.row.takes_many() && [input.1, output.1] == [row_bytes; 2] {
                count
            } else {
                1
            };
            let means = Means { scratch: means.scratch.add(self.block * spacing), ..means };
            copy(1);
            for lane in (0..count as isize).step_by(together) {
                let rows = [input, output].map(|(first, spacing)| first.offset(lane * spacing));
                self.plan.row.run(rows, together, self.scale, means);
            }
            copy(0);
        }
    }
}

//! Transforms every lane along one axis. Lanes are gathered a block at a time, so that a strided
//! axis uses each cache line that it loads.

use super::plans::Plan;
use crate::Workers;
use anyaccel_core::{Address, Loops, Operand};
use num_complex::Complex;
use rustfft::FftNum;
use std::ops::Mul;
use std::slice;

/// The most lanes in a block, and the size that a block of several stays under.
const BLOCK_LANES: usize = 16;
const BLOCK_BYTES: usize = 1 << 20;
/// Lanes shorter than this are always taken in blocks, to share the cost of a call.
const SHORT: usize = 256;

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
    /// Calls `visit(element, index)`, where `index` counts lane by lane, in a cache-friendly order.
    #[inline]
    fn for_each<E>(&self, mut visit: impl FnMut(*mut E, usize)) {
        let at = |lane: usize, i: usize| {
            self.first
                .as_ptr::<E>()
                .wrapping_offset(lane as isize * self.spacing + i as isize * self.stride)
        };
        if self.stride == 1 {
            for lane in 0..self.count {
                let start = at(lane, 0);
                (0..self.len).for_each(|i| visit(start.wrapping_add(i), lane * self.len + i));
            }
        } else {
            for i in 0..self.len {
                (0..self.count).for_each(|lane| visit(at(lane, i), lane * self.len + i));
            }
        }
    }

    unsafe fn gather<E: Copy>(&self, block: *mut E) {
        // SAFETY: the caller vouches for the lanes, and for room for them in the block.
        self.for_each(|element: *mut E, index| unsafe { block.add(index).write(*element) });
    }

    unsafe fn scatter<E: Copy + Mul<T, Output = E>, T: Copy>(&self, block: *const E, scale: T) {
        // SAFETY: as for `gather`.
        self.for_each(|element: *mut E, index| unsafe { element.write(*block.add(index) * scale) });
    }

    fn is_packed(&self) -> bool {
        self.stride == 1 && (self.count == 1 || self.spacing == self.len as isize)
    }
}

pub(super) struct Pass<'a, T> {
    plan: &'a Plan<T>,
    /// Both pairs hold the output, then the input.
    operands: [&'a Operand; 2],
    spacing: [isize; 2],
    axis: usize,
    scale: T,
    outer: Loops<2>,
    lanes: usize,
    block: usize,
}

impl<'a, T: FftNum + PartialEq> Pass<'a, T> {
    pub(super) fn new(
        plan: &'a Plan<T>,
        input: &'a Operand,
        output: &'a Operand,
        axis: usize,
        scale: T,
    ) -> Self {
        let others = (0..output.shape().len()).filter(|&other| other != axis);
        let mut outer = Loops::over([output.layout(), input.layout()], others);
        let (lanes, spacing) = outer.take_innermost();
        let len = output.shape()[axis];
        let dense = input.strides()[axis] == 1 && output.strides()[axis] == 1;
        let fitting = BLOCK_BYTES / size_of::<Complex<T>>() / len;
        let block =
            if dense && len >= SHORT { 1 } else { fitting.clamp(1, BLOCK_LANES).min(lanes) };
        Self { plan, operands: [output, input], spacing, axis, scale, outer, lanes, block }
    }

    fn blocks(&self) -> usize {
        self.outer.total() * self.lanes.div_ceil(self.block)
    }

    /// The complex numbers that a thread needs for a block of bins, of samples, and for the plan.
    fn scratch_lens(&self) -> [usize; 3] {
        let real = |len: usize, scratch| {
            [self.block * (len / 2 + 1), (self.block * len).div_ceil(2), scratch]
        };
        match self.plan {
            Plan::Complex(plan) => {
                let in_output = self.block == 1 && self.operands[0].strides()[self.axis] == 1;
                [
                    if in_output { 0 } else { self.block * plan.len() },
                    0,
                    plan.get_inplace_scratch_len(),
                ]
            }
            Plan::RealForward(plan) => real(plan.len(), plan.get_scratch_len()),
            Plan::RealInverse(plan) => real(plan.len(), plan.get_scratch_len()),
        }
    }

    fn thread_bytes(&self) -> usize {
        (self.scratch_lens().iter().sum::<usize>() * size_of::<Complex<T>>()).next_multiple_of(64)
    }

    pub(super) fn scratch_bytes(&self, width: usize) -> usize {
        self.thread_bytes() * width.min(self.blocks())
    }

    /// # Safety
    ///
    /// The operands are valid, and overlap only lane by lane. `scratch` is initialised and holds
    /// [`scratch_bytes`](Self::scratch_bytes).
    pub(super) unsafe fn run(&self, workers: &Workers, width: usize, scratch: Address) {
        let per_row = self.lanes.div_ceil(self.block);
        workers.for_ranges(width.min(self.blocks()), self.blocks(), &|thread, blocks| {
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
                unsafe { self.transform(&input, &output, scratch) };
            }
        });
    }

    unsafe fn transform(&self, input: &Lanes, output: &Lanes, bins: *mut Complex<T>) {
        let [bins_len, samples_len, scratch_len] = self.scratch_lens();
        // SAFETY: the three parts lie side by side in the thread's scratch, and each slice below
        // is the only reference to its part, or to output lanes that have just been written.
        unsafe {
            let samples = bins.add(bins_len).cast::<T>();
            let scratch = slice::from_raw_parts_mut(bins.add(bins_len + samples_len), scratch_len);
            let real_lane = |lane: usize, len: usize| {
                let bins = slice::from_raw_parts_mut(bins.add(lane * (len / 2 + 1)), len / 2 + 1);
                (slice::from_raw_parts_mut(samples.add(lane * len), len), bins)
            };
            match self.plan {
                Plan::Complex(plan) => {
                    let in_output = output.is_packed();
                    let block = if in_output { output.first.as_ptr() } else { bins };
                    if block != input.first.as_ptr() {
                        input.gather(block);
                    }
                    plan.process_with_scratch(
                        slice::from_raw_parts_mut(block, output.count * output.len),
                        scratch,
                    );
                    if !in_output || self.scale != T::one() {
                        output.scatter(block, self.scale);
                    }
                }
                Plan::RealForward(plan) => {
                    input.gather(samples);
                    for (samples, bins) in (0..input.count).map(|lane| real_lane(lane, input.len)) {
                        let outcome = plan.process_with_scratch(samples, bins, scratch);
                        debug_assert!(outcome.is_ok(), "the lengths come from the plan");
                    }
                    output.scatter(bins, self.scale);
                }
                Plan::RealInverse(plan) => {
                    input.gather(bins);
                    for (samples, bins) in (0..input.count).map(|lane| real_lane(lane, output.len))
                    {
                        bins[0].im = T::zero();
                        if output.len.is_multiple_of(2) {
                            bins[output.len / 2].im = T::zero();
                        }
                        let outcome = plan.process_with_scratch(bins, samples, scratch);
                        debug_assert!(outcome.is_ok(), "the lengths come from the plan");
                    }
                    output.scatter(samples, self.scale);
                }
            }
        }
    }
}

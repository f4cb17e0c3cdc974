//! Gives a kernel's native loop packed elements, through buffers where an operand has other strides.

use anyaccel_core::kernel::{Fault, LoopNest, Row};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{DType, Operand};
use smallvec::{SmallVec, smallvec};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The buffers share this much of the first-level cache.
const SCRATCH_BYTES: usize = 16 << 10;

pub(super) type Offsets = SmallVec<[isize; 32]>;

/// The loop that rows run along.
pub(super) struct Axis {
    pub len: usize,
    pub steps: SmallVec<[isize; 8]>,
}

impl Axis {
    /// With no loop to take, each row is one invocation.
    pub(super) fn take(nest: &mut LoopNest, level: Option<usize>) -> Self {
        let single = (1, smallvec![0; nest.steps.len()]);
        let (len, steps) = level.map_or(single, |level| nest.take(level));
        Self { len, steps }
    }

    pub(super) fn results_counter(&self) -> usize {
        self.steps.len() - 2
    }

    fn is_packed(&self, counter: usize) -> bool {
        self.len == 1 || self.steps[counter] == 1
    }
}

/// One thread's means of running rows.
pub(super) struct Rows<'a> {
    op: &'a Kernel,
    axis: &'a Axis,
    /// For each argument and then the results, a buffer or null.
    buffers: SmallVec<[*mut u8; 24]>,
    /// The longest row that the buffers hold.
    pub most: usize,
    fault: Fault,
}

impl<'a> Rows<'a> {
    /// Returns the greatest fault of the rows that `work` runs.
    pub(super) fn with(op: &'a Kernel, axis: &'a Axis, work: impl FnOnce(&mut Self)) -> Fault {
        let (mut sizes, mut counter) = (SmallVec::<[usize; 24]>::new(), 0);
        for argument in op.arguments() {
            sizes.push(match argument {
                Argument::Output(own) | Argument::Input(own) if !axis.is_packed(counter) => {
                    own.dtype().size()
                }
                Argument::Uniform(value) => value.bytes().len(),
                _ => 0,
            });
            counter += argument.counters();
        }
        let stores = op.reducer().is_none() && op.results().is_some() && axis.is_packed(counter);
        sizes.push(op.program().returns.filter(|_| !stores).map_or(0, DType::size));

        let mut scratch = MaybeUninit::<[u128; SCRATCH_BYTES / 16]>::uninit();
        // Whole multiples of 16 elements keep every buffer aligned.
        let capacity = SCRATCH_BYTES.checked_div(sizes.iter().sum()).map(|capacity| capacity & !15);
        let (most, mut next) =
            (capacity.unwrap_or(usize::MAX).min(axis.len), scratch.as_mut_ptr().cast::<u8>());
        let place = |&size: &usize| {
            let buffer = if size == 0 { std::ptr::null_mut() } else { next };
            next = next.wrapping_add(size * capacity.unwrap_or(0));
            buffer
        };
        let mut rows =
            Self { op, axis, buffers: sizes.iter().map(place).collect(), most, fault: Fault::NONE };
        for (argument, &buffer) in op.arguments().iter().zip(&rows.buffers) {
            if let Argument::Uniform(value) = argument {
                let bytes = value.bytes();
                // SAFETY: the buffer has room for `most` values.
                unsafe { copy(bytes.len(), (bytes.as_ptr(), 0), (buffer, 1), most) };
            }
        }
        work(&mut rows);
        rows.fault
    }

    /// Cuts a range of the iterations of `outer` and the axis into rows, offset by `origin`.
    pub(super) fn cover(
        &mut self,
        outer: &LoopNest,
        origin: &[isize],
        range: Range<usize>,
        mut visit: impl FnMut(&mut Self, &[isize], usize),
    ) {
        let (mut line, mut start) = (range.start / self.axis.len, range.start % self.axis.len);
        let mut left = range.len();
        while left > 0 {
            let len = left.min(self.most).min(self.axis.len - start);
            let mut offsets: Offsets =
                self.axis.steps.iter().map(|step| step * start as isize).collect();
            offsets.iter_mut().zip(origin).for_each(|(offset, origin)| *offset += origin);
            outer.advance(line, &mut offsets);
            visit(self, &offsets, len);
            (left, start) = (left - len, start + len);
            if start == self.axis.len {
                (line, start) = (line + 1, 0);
            }
        }
    }

    /// Runs `len` invocations, and returns where their packed return values are.
    ///
    /// # Safety
    ///
    /// They lie within the launch, nothing else runs them, and `len` is at most [`most`](Self::most).
    pub(super) unsafe fn run(&mut self, offsets: &[isize], len: usize) -> *const u8 {
        let (op, steps) = (self.op, &self.axis.steps);
        let strided = |own: &Operand, counter: usize| {
            (own.address_at(offsets[counter]).as_ptr::<u8>(), steps[counter])
        };
        let (mut slots, mut counter) = (SmallVec::<[*mut u8; 24]>::new(), 0);
        let mut scatters = SmallVec::<[(&Operand, usize, *mut u8); 4]>::new();
        for (argument, &buffer) in op.arguments().iter().zip(&self.buffers) {
            slots.push(match argument {
                Argument::Output(own) | Argument::Input(own) if buffer.is_null() => {
                    strided(own, counter).0
                }
                Argument::Output(own) | Argument::Input(own) => {
                    let (first, step) = strided(own, counter);
                    // SAFETY: the row lies within the operand, and fits the buffer.
                    unsafe { copy(own.dtype().size(), (first, step), (buffer, 1), len) };
                    scatters.extend(argument.is_written().then_some((own, counter, buffer)));
                    buffer
                }
                Argument::Uniform(_) => buffer,
                Argument::Whole { operand, .. } => std::ptr::from_ref(operand).cast_mut().cast(),
                Argument::Value(value) | Argument::Constant(value) => {
                    value.bytes().as_ptr().cast_mut()
                }
                Argument::Texture(texels) => std::ptr::from_ref(texels).cast_mut().cast(),
                Argument::Position | Argument::Index(_) => {
                    offsets[counter..].as_ptr().cast_mut().cast()
                }
            });
            counter += argument.counters();
        }
        let mut results = self.buffers[slots.len()];
        match op.results().map(|results| (&results.output, &results.reduction)) {
            Some((_, Some(_))) if op.program().is_identity => return slots[0],
            Some((output, None)) if results.is_null() => results = strided(output, counter).0,
            Some((output, None)) => scatters.push((output, counter, results)),
            _ => {}
        }
        // SAFETY: each slot is what its parameter expects, and the rows lie within their operands.
        unsafe {
            let fault = (op.program().run)(&Row { len, slots: &slots, results });
            if let (Some(dtype), true) = (op.program().returns, fault != Fault::NONE) {
                results.write_bytes(0, len * dtype.size());
            }
            self.fault = self.fault.max(fault);
            for (output, counter, buffer) in scatters {
                copy(output.dtype().size(), (buffer, 1), strided(output, counter), len);
            }
        }
        results
    }
}

/// Copies `len` elements of `size` bytes. Each side is a first element and a step.
unsafe fn copy(size: usize, from: (*const u8, isize), to: (*mut u8, isize), len: usize) {
    unsafe fn copy_as<T: Copy>(from: (*const u8, isize), to: (*mut u8, isize), len: usize) {
        let (source, target) = (from.0.cast::<T>(), to.0.cast::<T>());
        // SAFETY: the caller vouches for both sides.
        unsafe {
            if from.1 == 0 && to.1 == 1 {
                let value = source.read_unaligned();
                return (0..len).for_each(|i| target.add(i).write_unaligned(value));
            }
            for i in 0..len as isize {
                target.offset(i * to.1).write_unaligned(source.offset(i * from.1).read_unaligned());
            }
        }
    }
    // SAFETY: the caller vouches for both sides.
    unsafe {
        match size {
            1 => copy_as::<u8>(from, to, len),
            2 => copy_as::<u16>(from, to, len),
            4 => copy_as::<u32>(from, to, len),
            8 => copy_as::<u64>(from, to, len),
            _ => copy_as::<[u64; 2]>(from, to, len),
        }
    }
}

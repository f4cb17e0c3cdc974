//! Runs a fused kernel: each step's compiled loop in turn, over a tile that stays in the cache.

use super::tiles::CACHE_LINE;
use crate::strided::{Strided, copy_tile};
use anyaccel_core::DType;
use anyaccel_core::kernel::{Action, Chain, Fault, MAX_STATE_BYTES, Reducer, Row, Source, Tile};
use anyaccel_core::ops::{Argument, Kernel};
use smallvec::SmallVec;

/// Where a task finds a row of values.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Argument(usize),
    /// The buffer with this number.
    Buffer(usize),
}

enum Work {
    /// It runs once for each invocation, or if all its inputs are the same along a row, once for each row.
    Call {
        run: unsafe fn(&Row<'_>) -> Fault,
        is_per_row: bool,
    },
    ReduceRows(&'static dyn Reducer),
    /// Repeats each row's value, of this size, along the row.
    Expand(usize),
}

struct Task {
    work: Work,
    inputs: SmallVec<[Slot; 4]>,
    /// The buffer that it writes. The last task writes the kernel's results.
    result: usize,
}

/// A chain's steps, with the buffers that their results pass through.
pub(super) struct Tasks {
    tasks: Vec<Task>,
    buffers: usize,
    /// The size of the largest value.
    size: usize,
    row_len: Option<usize>,
}

/// The tasks whose results are a step's: one for each row, one for each invocation, or both.
#[derive(Clone, Copy)]
struct Results {
    per_row: Option<usize>,
    whole: Option<usize>,
    size: usize,
}

/// Bytes that are likely to be needed soon. They need not exist.
pub(super) struct Span {
    pub first: *const u8,
    pub bytes: usize,
}

impl Span {
    #[inline]
    fn prefetch(&self, part: usize, parts: usize) {
        let lines = self.bytes.div_ceil(CACHE_LINE * parts);
        for line in part * lines..(part + 1) * lines {
            let _address = self.first.wrapping_add(line * CACHE_LINE);
            // SAFETY: a prefetch takes any address, and every x86-64 processor has SSE.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(
                    _address.cast(),
                )
            }
        }
    }
}

impl Tasks {
    pub(super) fn new(op: &Kernel, chain: &Chain) -> Self {
        let (mut tasks, mut results) = (Vec::<Task>::new(), Vec::<Results>::new());
        for (position, step) in chain.steps().iter().enumerate() {
            let is_same_along_rows = |input: &Source| match *input {
                Source::Step(earlier) => results[earlier].per_row.is_some(),
                Source::Argument(argument) => {
                    !matches!(op.arguments()[argument], Argument::Input(_))
                }
            };
            let is_per_row = op.row_len().is_some()
                && position + 1 < chain.steps().len()
                && matches!(step.action, Action::Call(_))
                && step.inputs.iter().all(is_same_along_rows);
            let inputs = step.inputs.iter().map(|input| match *input {
                Source::Argument(argument) => Slot::Argument(argument),
                Source::Step(earlier) => match &mut results[earlier] {
                    Results { per_row: Some(own), .. } if is_per_row => Slot::Buffer(*own),
                    Results { per_row, whole, size } => {
                        Slot::Buffer(*whole.get_or_insert_with(|| {
                            let inputs = per_row.iter().copied().map(Slot::Buffer).collect();
                            tasks.push(Task { work: Work::Expand(*size), inputs, result: 0 });
                            tasks.len() - 1
                        }))
                    }
                },
            });
            let (inputs, own) = (inputs.collect(), Some(tasks.len()));
            let (work, dtype, is_per_row) = match step.action {
                Action::Call(program) => {
                    (Work::Call { run: program.run, is_per_row }, program.returns, is_per_row)
                }
                Action::ReduceRow(reducer) => {
                    (Work::ReduceRows(reducer), Some(reducer.output()), true)
                }
            };
            let (per_row, whole) = if is_per_row { (own, None) } else { (None, own) };
            results.push(Results { per_row, whole, size: dtype.map_or(0, DType::size) });
            tasks.push(Task { work, inputs, result: 0 });
        }
        let size = results.iter().map(|own| own.size).max().unwrap_or(0);
        Self { buffers: share_buffers(&mut tasks), tasks, size, row_len: op.row_len() }
    }

    fn buffer_bytes(&self, len: usize) -> usize {
        (len * self.size).next_multiple_of(CACHE_LINE)
    }

    /// The scratch that a tile of `len` invocations needs.
    pub(super) fn scratch_bytes(&self, len: usize) -> usize {
        self.buffers * self.buffer_bytes(len)
            + self.row_len.map_or(0, |row_len| len / row_len * MAX_STATE_BYTES)
    }

    /// Does what a kernel's own loop does.
    ///
    /// # Safety
    ///
    /// The row is this launch's, and is whole rows if a step reduces those. The scratch is aligned to 16 bytes, and has
    /// [`scratch_bytes`](Self::scratch_bytes) for it.
    ///
    /// Only some steps touch memory, which would be idle during the others. So each fetches a share of the `next` row's.
    pub(super) unsafe fn run(&self, row: &Row<'_>, scratch: *mut u8, next: &[Span]) -> Fault {
        let (columns, spacing) = (self.row_len.unwrap_or(row.len), self.buffer_bytes(row.len));
        let (rows, buffer) = (row.len / columns, |number| scratch.wrapping_add(number * spacing));
        let (mut slots, mut fault) = (SmallVec::<[*mut u8; 24]>::new(), Fault::NONE);
        for (position, Task { work, inputs, result }) in self.tasks.iter().enumerate() {
            next.iter().for_each(|span| span.prefetch(position, self.tasks.len()));
            slots.clear();
            for input in inputs {
                slots.push(match *input {
                    Slot::Argument(argument) => row.slots[argument],
                    Slot::Buffer(number) => buffer(number),
                });
            }
            let results =
                if position + 1 == self.tasks.len() { row.results } else { buffer(*result) };
            // SAFETY: each input is what the step's parameter takes. An earlier task has written it, or it is the
            // caller's, and no task writes a buffer that it reads.
            unsafe {
                match *work {
                    Work::Call { run, is_per_row } => {
                        let len = if is_per_row { rows } else { row.len };
                        fault = run(&Row { len, slots: &slots, results });
                    }
                    Work::ReduceRows(reducer) => {
                        let (states, pitch) = (buffer(self.buffers), columns as isize);
                        reducer.start(states, rows);
                        reducer.add_rows(
                            states,
                            Tile { first: slots[0], rows, columns, pitch },
                            [0, 1],
                        );
                        reducer.finish(states, rows, columns, (results, 1));
                    }
                    Work::Expand(size) => {
                        let from = Strided { first: slots[0], steps: [1, 0] };
                        copy_tile(size, from, Strided::packed(results, columns), [rows, columns]);
                    }
                }
            }
        }
        fault
    }
}

/// Takes tasks whose inputs name earlier tasks, and gives them as few buffers as will do. Returns how many.
fn share_buffers(tasks: &mut [Task]) -> usize {
    let last_use =
        |earlier| tasks.iter().rposition(|task| task.inputs.contains(&Slot::Buffer(earlier)));
    let last_uses: Vec<_> = (0..tasks.len()).map(last_use).collect();
    // For each buffer, the last task that reads what it holds.
    let mut busy_until = Vec::new();
    for (position, last_use) in last_uses.into_iter().enumerate() {
        for input in 0..tasks[position].inputs.len() {
            if let Slot::Buffer(earlier) = tasks[position].inputs[input] {
                tasks[position].inputs[input] = Slot::Buffer(tasks[earlier].result);
            }
        }
        let free =
            busy_until.iter().position(|&until| until < position).unwrap_or(busy_until.len());
        busy_until.resize(busy_until.len().max(free + 1), 0);
        (busy_until[free], tasks[position].result) = (last_use.unwrap_or(position), free);
    }
    busy_until.len()
}

//! Chooses the shader and the blocks for a launch's layouts. It touches no GPU.

use anyaccel_core::kernel::{KernelId, KernelIr, LoopNest, Traversal};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{Operand, Result, bail};

/// The size of a block, unless the kernel has its own. Every GPU takes it.
pub(crate) const THREADS: usize = 256;
/// A longer row would leave the cache between a block's passes over it.
pub(crate) const MAX_FUSED_ROW: usize = 1 << 15;
const VECTOR_BYTES: usize = 16;
const WORD_BYTES: usize = 4;
/// Shaders count in 32 bits, with room to step past the end.
const MAX_COUNT: usize = 1 << 31;
/// From this many invocations on, a thread that makes narrow loads starts so many at once.
const MIN_SPREAD_INVOCATIONS: usize = 1 << 18;
const SPREAD: usize = 4;
/// A heavier kernel hides the memory's latency by itself.
const MAX_SPREAD_WEIGHT: u32 = 300;
/// A reduction is cut into parts until a large GPU has several blocks for each of its processors.
const ENOUGH_BLOCKS: usize = 4096;
/// The groups that make another thread worth its share of the merging, in a large launch and in a small one.
const USUAL_SHARE: usize = 16;
const MIN_SHARE: usize = 4;
/// No thread's loop is longer, so that a launch can be cut into short pieces.
const MAX_SHARE: usize = 2048;
/// Neighbouring threads should read at least so many neighbouring values.
const LINE: usize = 32;

/// All that a launch's shader depends on.
#[derive(Clone, PartialEq)]
pub(crate) struct Variant {
    kernel: KernelId,
    /// The number of loops in the kept and the reduced nest.
    pub ranks: [usize; 2],
    pub widths: [usize; 2],
    pub has_short_groups: bool,
    /// The groups that a thread loads before it uses the first.
    pub items: usize,
    /// Whether every whole tensor's last axis has a stride of one.
    pub has_packed_rows: bool,
    /// These have a bit for each argument.
    pub repeated: u64,
    /// It shares its buffer with one that is written.
    pub aliased: u64,
    uniform: u64,
    constants: Vec<u8>,
}

/// One dispatch of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    /// How many of a block's threads share a result, and whether they are neighbours.
    pub lanes: usize,
    pub lanes_are_adjacent: bool,
    pub blocks_per_part: usize,
    pub blocks: usize,
    pub is_second: bool,
}

pub(crate) struct Schedule {
    pub variant: Variant,
    pub traversal: Traversal,
    /// In how many parts the first pass adds each result's values. With several, a second pass merges them.
    pub parts: usize,
    pub first: Pass,
    pub second: Option<Pass>,
}

impl Schedule {
    pub(crate) fn new(op: &Kernel, code: &KernelIr) -> Result<Self> {
        // A thread must own each word that it writes.
        let traversal =
            op.traversal(|smallest, largest| (VECTOR_BYTES / largest).max(WORD_BYTES / smallest));
        let Traversal { kept, reduced, is_along_reduced, widths, .. } = &traversal;
        let knows_position =
            op.arguments().iter().any(|argument| matches!(argument, Argument::Position));
        let count = if knows_position {
            kept.total() * reduced.total()
        } else {
            kept.total().max(reduced.total())
        };
        if count > MAX_COUNT {
            bail!(
                Unsupported,
                "the kernel `{}` would count to {count}, and a shader's limit is {MAX_COUNT}",
                op.name()
            );
        }
        let variant = Variant::new(op, code, &traversal);
        let (results, values) = (kept.groups(widths[0]), reduced.groups(widths[1]));
        let pass = |lanes: usize, lanes_are_adjacent, parts: usize, is_second| {
            let blocks_per_part = results.div_ceil(THREADS / lanes);
            Pass {
                lanes,
                lanes_are_adjacent,
                blocks_per_part,
                blocks: blocks_per_part * parts,
                is_second,
            }
        };
        let is_large = results * values >= USUAL_SHARE * THREADS * ENOUGH_BLOCKS / 4;
        let useful = values.div_ceil(if is_large { USUAL_SHARE } else { MIN_SHARE });
        let along = useful.max(values.min(LINE / widths[1]) / 2).next_power_of_two().min(THREADS);
        let (first, parts) = if code.reducer.is_some() {
            let across =
                useful.next_power_of_two().min(THREADS / results.next_power_of_two().min(LINE));
            let lanes = if *is_along_reduced { along } else { across };
            let wanted = ENOUGH_BLOCKS / results.div_ceil(THREADS / lanes);
            let parts = wanted.min(useful / lanes).max(values.div_ceil(lanes * MAX_SHARE));
            (pass(lanes, *is_along_reduced, parts, false), parts)
        } else if !code.row_reductions.is_empty() {
            (
                pass(
                    values.div_ceil(MIN_SHARE).max(along).next_power_of_two().min(THREADS),
                    true,
                    1,
                    false,
                ),
                1,
            )
        } else {
            let per_block =
                if code.module[code.entry].threads.is_some() { 1 } else { THREADS * variant.items };
            (Pass { blocks: results.div_ceil(per_block), ..pass(1, true, 1, false) }, 1)
        };
        if first.blocks > MAX_COUNT {
            bail!(
                Unsupported,
                "the kernel `{}` would take {} blocks, and the limit is {MAX_COUNT}",
                op.name(),
                first.blocks
            );
        }
        let second = (parts > 1).then(|| {
            pass(parts.div_ceil(MIN_SHARE).next_power_of_two().min(THREADS), true, 1, true)
        });
        Ok(Self { variant, traversal, parts, first, second })
    }
}

impl Variant {
    fn new(
        op: &Kernel,
        code: &KernelIr,
        Traversal { kept, reduced, widths, repeated, .. }: &Traversal,
    ) -> Self {
        let outputs = op
            .arguments()
            .iter()
            .filter(|argument| argument.is_written())
            .filter_map(Argument::operand);
        let outputs = outputs.chain(op.results().map(|results| &results.output));
        let is_written = |own: &Operand| {
            outputs.clone().any(|output| output.location().buffer == own.location().buffer)
        };
        let (mut aliased, mut uniform, mut constants, mut has_packed_rows) =
            (0, 0, Vec::new(), true);
        for (position, argument) in op.arguments().iter().enumerate() {
            aliased |=
                u64::from(!argument.is_written() && argument.operand().is_some_and(is_written))
                    << position;
            match argument {
                Argument::Uniform(_) => uniform |= 1 << position,
                Argument::Constant(value) => constants.extend(value.bytes()),
                Argument::Whole { operand, .. } => {
                    has_packed_rows &=
                        operand.strides().last() == Some(&1) || operand.shape().last() <= Some(&1)
                }
                _ => {}
            }
        }
        let is_short =
            |(nest, width): (&LoopNest, &usize)| nest.counts[nest.counts.len() - 1] % width != 0;
        let is_spread = (*widths == [1, 1] || code.reducer.is_some())
            && kept.total() * reduced.total() >= MIN_SPREAD_INVOCATIONS
            && op.weight() <= MAX_SPREAD_WEIGHT
            && code.module[code.entry].threads.is_none()
            && code.row_reductions.is_empty()
            && !code.has_loops;
        Self {
            kernel: op.id(),
            ranks: [kept.counts.len(), reduced.counts.len()],
            widths: *widths,
            has_short_groups: [kept, reduced].into_iter().zip(widths).any(is_short),
            items: if is_spread { SPREAD } else { 1 },
            has_packed_rows,
            repeated: *repeated,
            aliased,
            uniform,
            constants,
        }
    }
}

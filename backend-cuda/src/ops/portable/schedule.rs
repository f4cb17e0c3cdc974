//! Chooses the code and the grid for a launch's layouts. It touches no GPU.

use crate::context::functions::Variant;
use anyaccel_core::ir::Space;
use anyaccel_core::kernel::{KernelIr, LoopNest, Traversal};
use anyaccel_core::ops::{Argument, Kernel};

/// Mirrors `THREADS` in `loops.cu`.
const THREADS: u64 = 256;
/// Mirrors `SPREAD` in `loops.cu`.
const SPREAD: u64 = 4;
/// With fewer invocations, a GPU has a thread for each at once.
const MIN_SPREAD_INVOCATIONS: usize = 1 << 18;
/// A heavier kernel, such as one with a loop, hides the memory's latency by itself.
pub(super) const MAX_UNROLLED_WEIGHT: u32 = 300;
/// The widest access that a thread can make.
const VECTOR_BYTES: usize = 16;
/// Larger jobs loop inside the kernel. With this, 32-bit counters below `NARROW_COUNT` cannot wrap.
pub(super) const MAX_BLOCKS: u64 = 1 << 21;
/// The limit of a grid's second and third dimension.
const MAX_GRID_HEIGHT: usize = 65_535;
pub(super) const NARROW_COUNT: usize = 1 << 31;
/// A reduction is cut into parts until each multiprocessor has this many blocks.
const BLOCKS_PER_PROCESSOR: u64 = 32;
/// The groups of values that make another thread worth its share of the merging.
const MIN_PER_THREAD: u64 = 4;
const WARP: u64 = 32;
/// With fewer blocks, a large GPU has a warp for each at once.
const MIN_TEAMS: usize = 4096;
/// The most shared memory that a warp's teams take.
const MAX_TEAMS_BYTES: usize = 32 << 10;

/// The largest block can hold such a row in its registers.
pub(crate) const MAX_FUSED_ROW: usize = 1 << 15;
const MAX_BLOCK_THREADS: usize = 1024;
/// What a thread holds of a row where more threads could share it: single values, or groups of 16 bytes.
const USUAL_ROW_VALUES: usize = 24;
const USUAL_ROW_GROUPS: usize = 8;

/// Both nests have at least one loop.
pub(super) struct Schedule {
    pub variant: Variant,
    pub kept: LoopNest,
    pub reduced: LoopNest,
    /// Whether neighbouring threads take neighbouring values of one result.
    along: bool,
    /// For a block kernel, how many of its blocks each of the GPU's holds.
    teams: Option<u64>,
}

/// The size of a launch's blocks.
pub(super) fn threads(op: &Kernel, variant: &Variant) -> usize {
    let lanes = variant.row.map_or(1, |[lanes, _]| lanes);
    let own = if variant.has_teams { Some(WARP as usize) } else { op.program().threads };
    own.unwrap_or(lanes.max(THREADS as usize))
}

/// How many of a launch's blocks share a warp. Otherwise a small one would leave most of its own idle.
fn teams(op: &Kernel, threads: usize, blocks: usize) -> usize {
    let teams = WARP as usize / threads;
    let fits = |code: &KernelIr| {
        let variables = code.module.functions.iter().flat_map(|function| &function.variables);
        let shared = variables.filter(|variable| variable.space == Space::Shared);
        let bytes: usize = shared.map(|variable| variable.ty.size().next_multiple_of(16)).sum();
        bytes * teams <= MAX_TEAMS_BYTES
    };
    let is_worthwhile = teams > 1 && threads.is_power_of_two() && blocks >= MIN_TEAMS;
    if is_worthwhile && op.ir().is_ok_and(|code| fits(&code)) { teams } else { 1 }
}

/// The threads that share a row, and the groups of `width` invocations that each holds.
fn share_row(len: usize, width: usize) -> [usize; 2] {
    let (groups, usual) =
        (len / width, if width == 1 { USUAL_ROW_VALUES } else { USUAL_ROW_GROUPS });
    // Neighbours use whole sectors of memory, but each needs two groups to repay its share of the merging.
    let least = match groups {
        ..=4 if width > 1 => groups.min(2),
        ..=16 if width > 1 => 4,
        _ => groups.min(8),
    };
    let lanes = groups.div_ceil(usual).max(least).next_power_of_two().min(MAX_BLOCK_THREADS);
    [lanes, groups.div_ceil(lanes)]
}

pub(super) struct Pass {
    pub grid: [u32; 3],
    pub lanes: u64,
    pub lanes_are_adjacent: bool,
}

impl Schedule {
    pub(super) fn new(op: &Kernel) -> Self {
        let Traversal { kept, reduced, is_along_reduced: along, widths, repeated, .. } =
            op.traversal(|_, largest| VECTOR_BYTES / largest);
        let teams = op.program().threads.map(|threads| teams(op, threads, kept.total()) as u64);
        let (mut uniform, mut constants) = (0, None::<Vec<u8>>);
        let mut greatest = kept.total().max(reduced.total());
        for (operand, _) in op.operands() {
            greatest = greatest.max(operand.layout().span().1);
        }
        let (mut is_reversed, mut has_packed_rows) = (false, true);
        for (position, argument) in op.arguments().iter().enumerate() {
            match argument {
                Argument::Uniform(_) => uniform |= 1 << position,
                Argument::Whole { operand, .. } => {
                    greatest = operand.shape().iter().fold(greatest, |a, &b| a.max(b));
                    is_reversed |= operand.strides().iter().any(|&stride| stride < 0);
                    has_packed_rows &=
                        operand.strides().last() == Some(&1) || operand.shape().last() <= Some(&1);
                }
                Argument::Constant(value) => {
                    constants.get_or_insert_default().extend(value.bytes())
                }
                _ => {}
            }
        }
        let outer = &kept.counts[..kept.counts.len() - 1];
        let variant = Variant {
            kernel: op.id(),
            ranks: [kept.counts.len(), reduced.counts.len()],
            widths,
            is_wide: greatest >= NARROW_COUNT || is_reversed,
            has_packed_rows,
            has_teams: teams > Some(1),
            fits_grid: teams == Some(1)
                && kept.total() as u64 <= MAX_BLOCKS
                && outer.len() < 3
                && outer.iter().all(|&count| count <= MAX_GRID_HEIGHT),
            row: op.row_len().map(|len| share_row(len, widths[1])),
            is_spread: widths == [1, 1]
                && op.row_len().is_none()
                && teams.is_none()
                && op.reducer().is_none()
                && kept.total() >= MIN_SPREAD_INVOCATIONS
                && op.program().weight <= MAX_UNROLLED_WEIGHT
                // A loop whose length is not known keeps the invocations' loads from starting together.
                && (constants.is_some() || op.ir().is_ok_and(|code| !code.has_loops)),
            uniform,
            repeated,
            constants,
        };
        Self { variant, kept, reduced, along, teams }
    }

    /// The launch, and the one that merges its parts if it has several.
    pub(super) fn passes(&self, processors: u32) -> (Pass, Option<Pass>) {
        let [kept_width, reduced_width] = self.variant.widths;
        let (results, values) =
            (self.kept.groups(kept_width) as u64, self.reduced.groups(reduced_width) as u64);
        let results = if self.variant.is_spread { results.div_ceil(SPREAD) } else { results };
        let pass = |lanes: u64, lanes_are_adjacent, parts: u64| {
            let blocks = results.div_ceil(THREADS / lanes).min(MAX_BLOCKS);
            Pass { grid: [blocks as u32, parts as u32, 1], lanes, lanes_are_adjacent }
        };
        if let Some(teams) = self.teams {
            let (flat, mut counts) =
                (pass(THREADS / teams, true, 1), self.kept.counts.iter().rev());
            let grid = [(); 3].map(|()| counts.next().map_or(1, |&count| count as u32));
            return (if self.variant.fits_grid { Pass { grid, ..flat } } else { flat }, None);
        }
        if let Some([lanes, _]) = self.variant.row {
            return (pass((lanes as u64).min(THREADS), true, 1), None);
        }
        let useful = values.div_ceil(MIN_PER_THREAD);
        // Across a reduced axis, a whole warp of neighbouring results keeps the reads coalesced.
        let most_lanes =
            if self.along { THREADS } else { THREADS / results.next_power_of_two().min(WARP) };
        let lanes = useful.next_power_of_two().min(most_lanes);
        let wanted_blocks = u64::from(processors) * BLOCKS_PER_PROCESSOR;
        let parts = (wanted_blocks / results.div_ceil(THREADS / lanes))
            .min(useful / lanes)
            .clamp(1, MAX_GRID_HEIGHT as u64);
        let merge = (parts > 1).then(|| pass(parts.next_power_of_two().min(THREADS), true, 1));
        (pass(lanes, self.along, parts), merge)
    }
}

//! Combines a kernel's return values. How the work is cut depends on the layouts alone, so the bits
//! do not depend on the number of threads.

use super::tiles::{Axis, Offsets, Runner, Tiling};
use super::{SMALL_TILE, Team, row_level};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::kernel::{LoopNest, MAX_STATE_BYTES, Reducer};
use anyaccel_core::ops::Kernel;
use anyaccel_core::{Operand, Result};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The results that one task works on side by side.
const MAX_LANES: usize = 2048;
const TILE_INVOCATIONS: usize = 1 << 14;
/// With fewer groups of results than this, each group's values are cut into parts.
const ENOUGH_TASKS: usize = 64;
const MIN_PART_WEIGHT: usize = 1 << 17;

/// One side of a tile runs over results, and the other over their values. A task adds one part of the values to one
/// group of neighbouring results.
struct Plan<'a> {
    reducer: &'a dyn Reducer,
    output: &'a Operand,
    kept: LoopNest,
    reduced: LoopNest,
    tiling: Tiling,
    /// Whether rows run along a reduced axis, which gives each row a result of its own.
    along: bool,
    count: usize,
}

/// # Safety
///
/// As for [`super::run`].
pub(super) unsafe fn run(
    team: &Team<'_>,
    op: &Kernel,
    reducer: &dyn Reducer,
    [mut kept, mut reduced]: [LoopNest; 2],
    reduced_is_dense: bool,
) -> Result<()> {
    let Some(output) = op.results().map(|results| &results.output) else { return Ok(()) };
    let innermost = |nest: &LoopNest| nest.counts.last().copied().unwrap_or(1);
    let levels =
        [row_level(op, &kept, innermost(&reduced)), row_level(op, &reduced, innermost(&kept))];
    let [kept_len, reduced_len] = [(&kept, levels[0]), (&reduced, levels[1])]
        .map(|(nest, level)| level.map_or(1, |l| nest.counts[l]));
    let along = match kept_len.min(reduced_len) > 1 && kept_len * reduced_len >= SMALL_TILE {
        true => reduced_is_dense,
        false => reduced_len >= kept_len,
    };
    let count = reduced.total();
    let (across, down) = match along {
        true => (Axis::take(&mut reduced, levels[1]), Axis::take_innermost(&mut kept)),
        false => (Axis::take(&mut kept, levels[0]), Axis::take_innermost(&mut reduced)),
    };
    // Heavy invocations are shared among threads in smaller tiles.
    let weight = op.program().weight as usize;
    let invocations = (MIN_PART_WEIGHT / weight).clamp(1, TILE_INVOCATIONS);
    let side = if along && down.len == 1 { usize::MAX } else { MAX_LANES };
    let tiling = Tiling::new(op, across, down, invocations, side);
    let plan = Plan { reducer, output, kept, reduced, tiling, along, count };

    let ([groups, tiles], [lanes, _]) =
        (plan.results_first(plan.tiling.counts()), plan.results_first(plan.tiling.shape));
    let (groups, tiles) = (groups * plan.kept.total(), tiles * plan.reduced.total());
    let parts = (count * lanes).saturating_mul(weight) / MIN_PART_WEIGHT;
    let part_len = tiles.div_ceil(parts.min(ENOUGH_TASKS / groups).max(1));
    let (parts, group_bytes) = (tiles.div_ceil(part_len), lanes * reducer.state_bytes());
    let partial = (parts > 1).then(|| HostBuffer::new(groups * parts * group_bytes)).transpose()?;
    let partial = partial.as_ref().map(HostBuffer::address);
    let states_of =
        |task: usize| partial.map(|all| all.offset((task * group_bytes) as isize).as_ptr::<u8>());

    team.share(groups * parts, &|tasks| {
        let mut own = MaybeUninit::<[u64; MAX_LANES * MAX_STATE_BYTES / 8]>::uninit();
        let own = own.as_mut_ptr().cast::<u8>();
        Runner::with(op, &plan.tiling, |runner| {
            for task in tasks {
                let ((origin, lanes), first) = (plan.group(task / parts), task % parts * part_len);
                // SAFETY: each task has its own invocations, results and room for states.
                unsafe {
                    plan.add(runner, own, &origin, lanes, first..tiles.min(first + part_len));
                    match states_of(task) {
                        Some(states) => states.copy_from(own, lanes * reducer.state_bytes()),
                        None => plan.finish(own, &origin, lanes),
                    }
                }
            }
        })
    });
    for group in 0..groups {
        let mut states = (group * parts..(group + 1) * parts).map_while(states_of);
        let Some(total) = states.next() else { break };
        let (origin, lanes) = plan.group(group);
        // SAFETY: every task has finished, and has written its states.
        unsafe {
            states.for_each(|part| reducer.merge(total, part, lanes));
            plan.finish(total, &origin, lanes);
        }
    }
    Ok(())
}

impl Plan<'_> {
    /// Turns `[down, across]` into `[results, values]`, or back.
    fn results_first<T>(&self, [a, b]: [T; 2]) -> [T; 2] {
        if self.along { [a, b] } else { [b, a] }
    }

    /// A group's offsets, and its number of results.
    fn group(&self, group: usize) -> (Offsets, usize) {
        let [per_line, _] = self.results_first(self.tiling.counts());
        let mut origin: Offsets = smallvec::smallvec![0; self.kept.steps.len()];
        self.kept.advance(group / per_line, &mut origin);
        let shape = self.tiling.locate(self.results_first([group % per_line, 0]), &mut origin);
        (origin, self.results_first(shape)[0])
    }

    /// Sets `lanes` states to those of a range of the group's tiles.
    unsafe fn add(
        &self,
        runner: &mut Runner<'_>,
        states: *mut u8,
        origin: &[isize],
        lanes: usize,
        tiles: Range<usize>,
    ) {
        let (reducer, counter) = (self.reducer, self.tiling.results_counter() + 1);
        let [_, per_line] = self.results_first(self.tiling.counts());
        let [_, values] = self.results_first([&self.tiling.down, &self.tiling.across]);
        // SAFETY: the caller vouches for the invocations and the states.
        unsafe {
            reducer.start(states, lanes);
            for tile in tiles {
                let mut offsets = Offsets::from_slice(origin);
                self.reduced.advance(tile / per_line, &mut offsets);
                let shape =
                    self.tiling.locate(self.results_first([0, tile % per_line]), &mut offsets);
                let tile =
                    runner.run(&offsets, self.results_first([lanes, self.results_first(shape)[1]]));
                let positions = [offsets[counter] as usize, values.steps[counter] as usize];
                match self.along {
                    true => reducer.add_rows(states, tile, positions),
                    false => reducer.add_columns(states, tile, positions),
                }
            }
        }
    }

    unsafe fn finish(&self, states: *const u8, origin: &[isize], lanes: usize) {
        let counter = self.tiling.results_counter();
        let [results, _] = self.results_first([&self.tiling.down, &self.tiling.across]);
        let output = (self.output.address_at(origin[counter]).as_ptr(), results.steps[counter]);
        // SAFETY: the caller vouches for the states and the results.
        unsafe { self.reducer.finish(states, lanes, self.count, output) };
    }
}

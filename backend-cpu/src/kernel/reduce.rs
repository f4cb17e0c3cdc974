//! Combines a kernel's return values. How the work is cut depends on the shape alone, so the bits
//! do not depend on the number of threads.

use super::rows::{Axis, Offsets, Rows};
use super::{SHORT_ROW, Team, row_level};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::kernel::{LoopNest, MAX_STATE_BYTES, Reducer};
use anyaccel_core::ops::Kernel;
use anyaccel_core::{Operand, Result};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The results that one task works on side by side.
const MAX_LANES: usize = 512;
/// With fewer groups of results than this, each group's values are cut into parts.
const ENOUGH_TASKS: usize = 128;
const MIN_PART_WEIGHT: usize = 1 << 16;

/// A task adds one part of the values to one group of neighbouring results.
struct Plan<'a> {
    reducer: &'a dyn Reducer,
    output: &'a Operand,
    kept: LoopNest,
    reduced: LoopNest,
    axis: Axis,
    /// Whether rows run along a reduced axis, which makes each group a single result.
    along: bool,
    lanes: usize,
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
    let (count, levels) = (reduced.total(), [row_level(op, &kept), row_level(op, &reduced)]);
    let [across_len, along_len] = [(&kept, levels[0]), (&reduced, levels[1])]
        .map(|(nest, level)| level.map_or(1, |l| nest.counts[l]));
    let along = match across_len.min(along_len) >= SHORT_ROW {
        true => reduced_is_dense,
        false => along_len >= across_len,
    };
    let axis =
        if along { Axis::take(&mut reduced, levels[1]) } else { Axis::take(&mut kept, levels[0]) };
    let lanes = if along { 1 } else { axis.len.min(MAX_LANES) };
    let plan = Plan { reducer, output, kept, reduced, axis, along, lanes, count };

    let groups = plan.kept.total() * plan.groups_per_line();
    let weight = (count * lanes).saturating_mul(op.program().weight as usize);
    let part_len = count.div_ceil((weight / MIN_PART_WEIGHT).min(ENOUGH_TASKS / groups).max(1));
    let (parts, group_bytes) = (count.div_ceil(part_len), lanes * reducer.state_bytes());
    let partial = (parts > 1).then(|| HostBuffer::new(groups * parts * group_bytes)).transpose()?;
    let partial = partial.as_ref().map(HostBuffer::address);
    let states_of =
        |task: usize| partial.map(|all| all.offset((task * group_bytes) as isize).as_ptr::<u8>());

    team.share(groups * parts, &|tasks| {
        let mut own = MaybeUninit::<[u64; MAX_LANES * MAX_STATE_BYTES / 8]>::uninit();
        let own = own.as_mut_ptr().cast::<u8>();
        Rows::with(op, &plan.axis, |rows| {
            for task in tasks {
                let ((origin, lanes), first) = (plan.group(task / parts), task % parts * part_len);
                // SAFETY: each task has its own invocations, results and room for states.
                unsafe {
                    plan.add(rows, own, &origin, lanes, first..count.min(first + part_len));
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
    fn groups_per_line(&self) -> usize {
        if self.along { 1 } else { self.axis.len.div_ceil(self.lanes) }
    }

    /// A group's offsets, and its number of results.
    fn group(&self, group: usize) -> (Offsets, usize) {
        let first = group % self.groups_per_line() * self.lanes;
        let mut origin: Offsets =
            self.axis.steps.iter().map(|step| step * first as isize).collect();
        self.kept.advance(group / self.groups_per_line(), &mut origin);
        (origin, self.lanes.min(self.axis.len - first))
    }

    /// Sets `lanes` states to those of a range of the reduced loops.
    unsafe fn add(
        &self,
        rows: &mut Rows<'_>,
        states: *mut u8,
        origin: &[isize],
        lanes: usize,
        range: Range<usize>,
    ) {
        let (reducer, positions) = (self.reducer, self.axis.results_counter() + 1);
        // SAFETY: the caller vouches for the invocations and the states.
        unsafe {
            reducer.start(states, lanes);
            if self.along {
                return rows.cover(&self.reduced, origin, range, |rows, offsets, len| {
                    let positions = [offsets[positions], self.axis.steps[positions]];
                    reducer.add_all(
                        states,
                        rows.run(offsets, len),
                        len,
                        positions.map(|p| p as usize),
                    );
                });
            }
            for line in range {
                let (first, mut next) = (line * self.axis.len, states);
                rows.cover(&self.reduced, origin, first..first + lanes, |rows, offsets, len| {
                    reducer.add_each(
                        next,
                        rows.run(offsets, len),
                        len,
                        offsets[positions] as usize,
                    );
                    next = next.add(len * reducer.state_bytes());
                });
            }
        }
    }

    unsafe fn finish(&self, states: *const u8, origin: &[isize], lanes: usize) {
        let counter = self.axis.results_counter();
        for lane in 0..lanes {
            let result =
                self.output.address_at(origin[counter] + lane as isize * self.axis.steps[counter]);
            // SAFETY: the caller vouches for the states and the results.
            unsafe {
                self.reducer.finish(
                    states.add(lane * self.reducer.state_bytes()),
                    self.count,
                    result.as_ptr(),
                )
            };
        }
    }
}

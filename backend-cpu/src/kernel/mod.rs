//! Spreads a kernel's invocations over the threads, a tile at a time.

mod chain;
mod reduce;
mod tiles;

use crate::Workers;
use anyaccel_core::Result;
use anyaccel_core::kernel::{Fault, LoopNest};
use anyaccel_core::ops::{Argument, Kernel};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tiles::{Axis, Offsets, Runner, Tiling};

/// Invocations can differ greatly in cost, so each thread takes several pieces.
const MAX_PIECES_PER_THREAD: usize = 16;
/// A few buffers of this length fit the second-level cache.
pub(crate) const MAX_FUSED_ROW: usize = 1 << 15;
/// A tile this small costs more to set up than a longer row costs to gather.
const SMALL_TILE: usize = 64;

/// # Safety
///
/// The operands are valid host memory, and no other thread uses those that are written.
pub(crate) unsafe fn run(workers: &Workers, op: &Kernel) -> Result<Fault> {
    let (mut rest, mut reduced, reduced_is_dense) = op.loop_nests();
    // Moving an element costs about as much as an operation on it.
    let weight = f64::from(op.program().weight) + op.operands().count() as f64;
    let work = op.invocations() as f64 * weight;
    let width = workers.width(work, Workers::GRAIN);
    let per_thread = ((work / Workers::GRAIN) as usize / width).clamp(2, MAX_PIECES_PER_THREAD);
    let pieces = if width == 1 { 1 } else { width * per_thread };
    let team = Team { workers, width, pieces, fault: AtomicU32::new(0) };
    if let Some(reducer) = op.reducer() {
        // SAFETY: the caller gives valid host memory, and no other thread uses the output.
        unsafe { reduce::run(&team, op, reducer, [rest, reduced], reduced_is_dense)? };
        return Ok(Fault(team.fault.into_inner()));
    }
    let beside = rest.counts.iter().nth_back(1).copied().unwrap_or(1);
    let across = match (op.row_len(), row_level(op, &rest, beside)) {
        (Some(_), _) => Axis::take_innermost(&mut reduced),
        (None, level) => Axis::take(&mut rest, level),
    };
    let tiling = Tiling::new(
        op,
        across,
        Axis::take_innermost(&mut rest),
        op.invocations().div_ceil(pieces),
        usize::MAX,
    );
    let [bands, columns] = tiling.counts();
    team.share(rest.total() * bands * columns, &|tiles| {
        Runner::with(op, &tiling, |runner| {
            for tile in tiles {
                let mut offsets: Offsets = smallvec::smallvec![0; rest.steps.len()];
                rest.advance(tile / columns / bands, &mut offsets);
                let shape = tiling.locate([tile / columns % bands, tile % columns], &mut offsets);
                // SAFETY: the tiles are disjoint, and within the launch.
                unsafe { runner.run(&offsets, shape) };
            }
        })
    });
    Ok(Fault(team.fault.into_inner()))
}

/// The threads of one launch, and the greatest fault that they have met.
struct Team<'a> {
    workers: &'a Workers,
    width: usize,
    pieces: usize,
    fault: AtomicU32,
}

impl Team<'_> {
    fn share(&self, len: usize, task: &(dyn Fn(Range<usize>) -> Fault + Sync)) {
        let step = len.div_ceil(self.pieces);
        self.workers.for_each(self.width, len.div_ceil(step), &|_, piece| {
            let fault = task(piece * step..len.min((piece + 1) * step));
            if fault != Fault::NONE {
                self.fault.fetch_max(fault.0, Relaxed);
            }
        });
    }
}

/// The loop that rows can best run along, if any can, where a tile could have so many rows `beside` each other.
fn row_level(op: &Kernel, nest: &LoopNest, beside: usize) -> Option<usize> {
    let (levels, mut counters) = (0..nest.counts.len(), 0);
    for argument in op.arguments() {
        counters += argument.counters();
        // The native loop counts up by one, in the last coordinate.
        if matches!(argument, Argument::Position | Argument::Index(1..)) {
            return levels.rev().find(|&level| nest.steps[counters - 1][level] == 1);
        }
    }
    let dense =
        levels.clone().next_back().filter(|&level| nest.counts[level] * beside >= SMALL_TILE);
    dense.or_else(|| levels.max_by_key(|&level| nest.counts[level]))
}

//! Cuts long work into pieces, each submitted by itself. A desktop resets a GPU that spends about two seconds on one.

use crate::adapters::Class;
use crate::gpu::Gpu;
use crate::queue::{Dispatch, FaultReport};
use anyaccel_core::ir::evaluate;
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{Result, lock};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The simple operations in a piece, which the slowest GPUs of each class do in under a second.
const DISCRETE_WORK: u64 = 1 << 38;
const INTEGRATED_WORK: u64 = 1 << 35;
const PIECE: Duration = Duration::from_millis(250);
/// How many times larger the pieces are where they then still take less than [`PIECE`].
const QUICK_GAIN: u32 = 4;
/// The blocks that are timed. A launch with fewer than twice as many is not worth cutting.
const TIMED_BLOCKS: u32 = 64;

/// How fast a kernel with loops runs, which its code cannot tell. The time of a block is measured when it is first
/// launched, and again when its arguments' [`magnitude`] has grown.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<(u32, Duration)>>);

/// The bits in the largest number that a loop might count to: an integer argument, or a whole tensor's side.
pub(crate) fn magnitude(op: &Kernel) -> u32 {
    let greatest = op.arguments().iter().filter_map(|argument| match argument {
        Argument::Whole { operand, .. } => operand.shape().iter().max().map(|&len| len as u32),
        Argument::Value(value) => {
            let ty = value.ir_type().scalar().filter(|ty| ty.is_integer())?;
            evaluate::integer(ty, evaluate::from_bytes(value.bytes()))
                .unsigned_abs()
                .try_into()
                .ok()
        }
        _ => None,
    });
    greatest.max().unwrap_or(0).max(1).ilog2()
}

/// Queues a dispatch in pieces. `pace` is for one whose work may be far more than it says, with its [`magnitude`].
pub(crate) fn dispatch(
    gpu: &Gpu,
    whole: &Dispatch<'_>,
    pace: Option<(&Pace, u32)>,
) -> Result<Vec<FaultReport>> {
    let (end, mut next, mut reports) = (whole.blocks.end, 0, Vec::new());
    let per_block = (whole.work / u64::from(end)).max(1);
    let mut most =
        if gpu.class == Class::Discrete { DISCRETE_WORK } else { INTEGRATED_WORK } / per_block;
    let mut queue = |first: u32, count: u32| {
        let blocks = first..end.min(first.saturating_add(count));
        let piece = Dispatch { work: per_block * blocks.len() as u64, blocks, ..*whole };
        reports.extend(gpu.queue.dispatch(&piece)?);
        Ok(piece.blocks.end)
    };
    if let Some((Pace(known), magnitude)) = pace.filter(|_| end >= 2 * TIMED_BLOCKS) {
        let mut block_time =
            lock(known).filter(|(measured, _)| magnitude <= measured + 1).map(|(_, time)| time);
        if block_time.is_none() {
            // Some drivers compile a shader when it first runs.
            next = queue(0, 1)?;
            let start = gpu.queue.finish().map(|()| Instant::now())?;
            next = queue(next, TIMED_BLOCKS)?;
            block_time = Some(gpu.queue.finish().map(|()| start.elapsed() / TIMED_BLOCKS)?);
            *lock(known) = block_time.map(|time| (magnitude, time));
        }
        most = most.min(
            (PIECE.div_duration_f64(block_time.unwrap_or_default()) as u64)
                .max(TIMED_BLOCKS.into()),
        );
    }
    // Each cut leaves part of a large GPU idle, so one that has proved quick gets fewer.
    if pace.is_none() && u64::from(end) > most {
        let is_quick = &whole.pipeline.is_quick;
        if is_quick.get().is_none() {
            let start = gpu.queue.finish().map(|()| Instant::now())?;
            next = queue(0, most.max(1) as u32)?;
            _ = is_quick.set(gpu.queue.finish().map(|()| start.elapsed() * QUICK_GAIN < PIECE)?);
        }
        most *= if is_quick.get() == Some(&true) { QUICK_GAIN.into() } else { 1 };
    }
    let pieces = u64::from(end - next).div_ceil(most.max(1)) as u32;
    let count = (end - next).div_ceil(pieces.max(1));
    while next < end {
        next = queue(next, count)?;
        if pieces > 1 {
            gpu.queue.start(gpu.queue.end())?;
        }
    }
    Ok(reports)
}

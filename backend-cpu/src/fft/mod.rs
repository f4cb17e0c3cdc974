//! Fourier transforms, as one pass of one-dimensional transforms for each axis.

#[cfg(target_arch = "x86_64")]
mod butterfly;
mod columns;
mod four_step;
mod jobs;
mod pass;
mod plans;
mod roots;
mod row;
#[cfg(target_arch = "x86_64")]
mod short;
#[cfg(target_arch = "x86_64")]
mod vectorised;

pub(crate) use plans::Plans;

use crate::Workers;
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{Fft, FftKind};
use anyaccel_core::{Address, DType, Layout, MAX_RANK, Operand, Real, Result, bail};
use pass::Pass;
use plans::{Plan, Planned};
use row::Means;
use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

/// The arithmetic that makes another thread worth waking.
const GRAIN: f64 = 5e5;
/// A thread keeps scratch memory up to this size, since fresh pages cost as much as a transform.
const KEPT_SCRATCH: usize = 8 << 20;

thread_local! {
    static SCRATCH: Cell<Option<HostBuffer>> = const { Cell::new(None) };
}

/// # Safety
///
/// The operands are valid host memory, and no other thread uses the output.
pub(crate) unsafe fn run(workers: &Workers, plans: &Plans, op: &Fft) -> Result<()> {
    // SAFETY: each arm's precision is the operands'.
    unsafe {
        match op.output().dtype().real() {
            DType::F32 => run_as::<f32>(workers, plans, op),
            DType::F64 => run_as::<f64>(workers, plans, op),
            other => bail!(Unsupported, "the CPU cannot transform {other}"),
        }
    }
}

/// Transforms one packed row, if this thread has a plan for it at hand. Returns whether it has.
///
/// # Safety
///
/// The rows are valid host memory of the transform's lengths and types. They start at one address or are apart.
#[inline]
pub(crate) unsafe fn run_short(
    workers: &Workers,
    (precision, kind, len): (DType, FftKind, usize),
    rows: [Address; 2],
    scale: f64,
) -> bool {
    unsafe fn run_as<T: Planned + Real>(
        workers: &Workers,
        key: (FftKind, usize),
        rows: [Address; 2],
        scale: f64,
    ) -> bool {
        let scale = T::narrow(scale.into());
        // SAFETY: the caller vouches for the rows.
        let run = |plan: &Arc<Plan<T>>| unsafe {
            plan.row.run_directly(rows, scale) || run_with_scratch(workers, plan, rows, scale)
        };
        Plans::with_recent(key, run) == Some(true)
    }
    #[inline(never)]
    unsafe fn run_with_scratch<T: Planned + Real>(
        workers: &Workers,
        plan: &Plan<T>,
        rows: [Address; 2],
        scale: T,
    ) -> bool {
        let bytes = plan.row.scratch_len(rows[0] == rows[1], 1) * T::COMPLEX.size();
        // SAFETY: the caller vouches for the rows, and the scratch has the plan's length.
        let run = |scratch: Address| unsafe {
            plan.row.run(rows, 1, scale, Means { scratch: scratch.as_ptr(), workers, width: 1 })
        };
        with_scratch(bytes, run).is_ok()
    }
    // SAFETY: each arm's precision is the rows'.
    unsafe {
        match precision {
            DType::F32 => run_as::<f32>(workers, (kind, len), rows, scale),
            _ => run_as::<f64>(workers, (kind, len), rows, scale),
        }
    }
}

pub(crate) fn plan(plans: &Plans, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
    Ok(match op.output().dtype().real() {
        DType::F32 => Box::new(plan_axes::<f32>(plans, op)?),
        _ => Box::new(plan_axes::<f64>(plans, op)?),
    })
}

type AxisPlans<T> = [Option<(usize, Arc<Plan<T>>)>; MAX_RANK];

/// Each axis with its plan, in the order of the passes.
fn plan_axes<T: Planned>(plans: &Plans, op: &Fft) -> Result<AxisPlans<T>> {
    let complex = if op.kind().is_inverse() { FftKind::Inverse } else { FftKind::Forward };
    let mut steps = [const { None }; MAX_RANK];
    for (step, &axis) in steps.iter_mut().zip(op.axes()) {
        let kind = if axis == op.last_axis() { op.kind() } else { complex };
        *step = Some((axis, plans.get(kind, op.signal_shape()[axis])?));
    }
    if op.kind() != FftKind::RealInverse {
        steps[..op.axes().len()].reverse();
    }
    Ok(steps)
}

unsafe fn run_as<T: Planned + Real>(workers: &Workers, plans: &Plans, op: &Fft) -> Result<()> {
    let width = workers.width(op.flops(), GRAIN);
    let rows = [op.input().address(), op.output().address()];
    // A short signal takes less time than the planning of passes.
    if let (&[len], [1], [1], 1) = (op.signal_shape(), op.input().strides(), op.output().strides(), width)
        // SAFETY: the caller vouches for the operands, which are packed.
        && unsafe { run_short(workers, (T::DTYPE, op.kind(), len), rows, op.scale()) }
    {
        return Ok(());
    }
    let steps = plan_axes::<T>(plans, op)?;
    let count = op.axes().len();

    // Between passes the spectrum rests in the output, unless that is real and so too small.
    let temporary;
    let spectrum = match op.kind() {
        FftKind::RealInverse if count == 1 || op.is_in_place() => *op.input(),
        FftKind::RealInverse => {
            temporary = HostBuffer::new(op.input().bytes())?;
            Operand::new(temporary.address(), T::COMPLEX, Layout::contiguous(op.input().shape())?)
        }
        _ => *op.output(),
    };
    let passes = || {
        steps.iter().flatten().enumerate().map(|(index, (axis, plan))| {
            let input = if index == 0 { op.input() } else { &spectrum };
            let (output, scale) =
                if index + 1 == count { (op.output(), op.scale()) } else { (&spectrum, 1.0) };
            Pass::new(plan, [output, input], *axis, T::narrow(scale.into()), width)
        })
    };

    // All memory is taken before the first write, so running out leaves the output as it was.
    let bytes = passes().map(|pass| pass.scratch_bytes()).max().unwrap_or(0);
    with_scratch(bytes, |scratch| {
        // SAFETY: the caller vouches for the operands, and the scratch suits every pass.
        passes().for_each(|pass| unsafe { pass.run(workers, scratch) });
    })
}

/// Lends initialised memory of at least `bytes` bytes.
fn with_scratch(bytes: usize, work: impl FnOnce(Address)) -> Result<()> {
    let kept = SCRATCH.try_with(Cell::take).ok().flatten();
    let buffer = match kept.filter(|buffer| buffer.bytes() >= bytes) {
        Some(buffer) => buffer,
        None => {
            let buffer = HostBuffer::new(bytes)?;
            // SAFETY: the buffer has this many bytes.
            unsafe { buffer.address().as_ptr::<u8>().write_bytes(0, bytes) };
            buffer
        }
    };
    work(buffer.address());
    if buffer.bytes() <= KEPT_SCRATCH {
        // A thread that is ending just drops it.
        let _ = SCRATCH.try_with(|kept| kept.set(Some(buffer)));
    }
    Ok(())
}

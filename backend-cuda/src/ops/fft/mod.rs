//! Fourier transforms through cuFFT, with our own kernel for an axis that can take the scaling.

mod geometry;
mod plan;
pub(crate) mod rows;
mod schedule;

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::session::Session;
use crate::ops::routines::Launch;
use anyaccel_core::ops::Fft;
use anyaccel_core::{Address, Loops, Operand, PlanCache, Result};
use geometry::Geometry;
use plan::Plan;
use rows::Rows;
use schedule::{Step, schedule};
use std::sync::Arc;

const MAX_PLANS: usize = 64;
const MAX_BYTES: usize = 256 << 20;
/// cuFFT is slower on longer columns alone than on them and the rows together.
const LONGEST_COLUMN: usize = 4096;

pub(crate) struct Cache {
    pub plans: PlanCache<Geometry, Plan>,
    rows: rows::Kernels,
}

impl Cache {
    pub(crate) fn new() -> Self {
        Self { plans: PlanCache::new(MAX_PLANS, MAX_BYTES), rows: rows::Kernels::default() }
    }
}

/// Our kernel's part of the work, which comes first, and cuFFT's.
fn divide<'a>(
    session: &Session,
    cache: &'a Cache,
    current: &Current,
    op: &Fft,
) -> (Option<Rows<'a>>, Option<Fft>) {
    // Nothing is gained unless cuFFT then takes the other axes in one call, as they lie.
    let suits = |axis: usize| {
        op.remainder(axis).is_none_or(|rest| {
            rest.axes().len() <= geometry::MAX_AXES
                && rest.axes().iter().all(|&axis| rest.signal_shape()[axis] <= LONGEST_COLUMN)
                && geometry::fit(rest.kind(), rest.axes(), rest.input(), rest.output())
                    .is_some_and(|(_, calls)| calls.total() == 1)
        })
    };
    let rows = Rows::new(session, &cache.rows, current, op, suits);
    let rest = rows.as_ref().map_or(Some(*op), |rows| op.remainder(rows.axis));
    (rows, rest)
}

/// The plans that `op` needs.
pub(crate) fn plan(
    session: &Session,
    cache: &Cache,
    current: &Current,
    op: &Fft,
) -> Result<Vec<Arc<Plan>>> {
    let Some(op) = divide(session, cache, current, op).1 else { return Ok(Vec::new()) };
    let steps = schedule(&op, &mut |_| Ok(Address::new(std::ptr::null::<u8>())))?;
    let plans = steps.iter().filter_map(|step| match step {
        Step::Transform { geometry, .. } => {
            Some(Plan::get(session, &cache.plans, current, geometry))
        }
        _ => None,
    });
    plans.collect()
}

#[allow(clippy::large_enum_variant)]
enum Ready<'a> {
    Launch(Launch),
    Transform { plan: Arc<Plan>, inverse: bool, calls: &'a Loops<2>, operands: [&'a Operand; 2] },
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, cache: &Cache, op: &Fft) -> Result<()> {
    // Memory, plans and kernels all come first, so that lacking one leaves the output as it was.
    call.session.installation.cufft()?;
    let (rows, rest) = divide(call.session, cache, &call.current, op);
    let steps =
        rest.map_or(Ok(Vec::new()), |op| schedule(&op, &mut |bytes| call.temporary_bytes(bytes)))?;
    let (mut ready, mut workspace_bytes) = (Vec::with_capacity(steps.len()), 0);
    for step in &steps {
        ready.push(match step {
            Step::Copy { input, output, scale: 1.0 } => {
                Ready::Launch(Launch::copy(call, input, output)?)
            }
            Step::Copy { input, output, scale } => {
                Ready::Launch(Launch::scale(call, input, output, scale.into())?)
            }
            Step::Hermitian { planes, axes } => Ready::Launch(Launch::kernel(
                call,
                anyaccel_kernels::routines::hermitian(planes, axes),
            )?),
            Step::Transform { geometry, inverse, calls, input, output } => {
                let plan = Plan::get(call.session, &cache.plans, &call.current, geometry)?;
                workspace_bytes = plan.workspace_bytes.max(workspace_bytes);
                Ready::Transform { plan, inverse: *inverse, calls, operands: [output, input] }
            }
        });
    }
    let workspace = match workspace_bytes {
        0 => Address::new(std::ptr::null::<u8>()),
        bytes => call.temporary_bytes(bytes).map_err(|error| error.context("cuFFT's workspace"))?,
    };

    if let Some(rows) = rows {
        // SAFETY: the caller vouches for the operands.
        unsafe { rows.run(call)? };
        call.note_written();
    }
    for step in ready {
        // SAFETY: every operand is the caller's or one of this call's temporaries.
        unsafe {
            match step {
                Ready::Launch(launch) => launch.run(call)?,
                Ready::Transform { plan, inverse, calls, operands: [output, input] } => {
                    for [to, from] in (0..calls.total()).map(|index| calls.offsets(index)) {
                        plan.run(
                            call,
                            inverse,
                            input.address_at(from),
                            output.address_at(to),
                            workspace,
                        )?;
                        call.note_written();
                    }
                }
            }
        }
    }
    Ok(())
}

//! Fourier transforms through cuFFT.

mod geometry;
mod plan;
mod schedule;

use crate::context::Current;
use crate::kernels::Launch;
use crate::session::{Call, Session};
use anyaccel_core::ops::Fft;
use anyaccel_core::{Address, Loops, Operand, PlanCache, Result};
use geometry::Geometry;
use plan::Plan;
use schedule::{Step, schedule};
use std::sync::Arc;

const MOST_PLANS: usize = 64;
const MOST_BYTES: usize = 256 << 20;

pub(crate) type Plans = PlanCache<Geometry, Plan>;

pub(crate) fn new_cache() -> Plans {
    Plans::new(MOST_PLANS, MOST_BYTES)
}

/// The plans that `op` needs.
pub(crate) fn plan(session: &Session, current: &Current, op: &Fft) -> Result<Vec<Arc<Plan>>> {
    let steps = schedule(op, &mut |_| Ok(Address::new(std::ptr::null::<u8>())))?;
    let plans = steps.iter().filter_map(|step| match step {
        Step::Transform { geometry, .. } => Some(Plan::get(session, current, geometry)),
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
pub(crate) unsafe fn run(call: &mut Call<'_>, op: &Fft) -> Result<()> {
    // Memory, plans and kernels all come first, so that lacking one leaves the output as it was.
    call.session.installation.cufft()?;
    let steps = schedule(op, &mut |bytes| call.temporary_bytes(bytes))?;
    let (mut ready, mut workspace_bytes) = (Vec::with_capacity(steps.len()), 0);
    for step in &steps {
        ready.push(match step {
            Step::Copy { input, output, scale: 1.0 } => {
                Ready::Launch(Launch::copy(call, input, output)?)
            }
            Step::Copy { input, output, scale } => {
                Ready::Launch(Launch::scale(call, input, output, scale.into())?)
            }
            Step::Hermitian { planes, axes } => {
                Ready::Launch(Launch::hermitian(call, planes, axes)?)
            }
            Step::Transform { geometry, inverse, calls, input, output } => {
                let plan = Plan::get(call.session, &call.current, geometry)?;
                workspace_bytes = plan.workspace_bytes.max(workspace_bytes);
                Ready::Transform { plan, inverse: *inverse, calls, operands: [output, input] }
            }
        });
    }
    let workspace = match workspace_bytes {
        0 => Address::new(std::ptr::null::<u8>()),
        bytes => call.temporary_bytes(bytes).map_err(|error| error.context("cuFFT's workspace"))?,
    };

    for step in &ready {
        // SAFETY: every operand is the caller's or one of this call's temporaries.
        unsafe {
            match step {
                Ready::Launch(launch) => launch.run(call)?,
                Ready::Transform { plan, inverse, calls, operands: [output, input] } => {
                    for [to, from] in (0..calls.total()).map(|index| calls.offsets(index)) {
                        plan.run(
                            call,
                            *inverse,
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

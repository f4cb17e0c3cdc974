//! Checks a kernel by repeating it. Most must give the CPU's very values. For the others no bound
//! follows from the code, so they get a generous one.

use super::Evidence;
use super::compare::disagreements;
use super::values::{epsilon, range};
use crate::{DType, Result};
use anyaccel_core::Backend;
use anyaccel_core::ir::{Module, Operation, Scalar};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_cpu::CpuBackend;

/// The share of a texture's range by which the hardware's weights can move a sample.
const TEXTURE_ERROR: f64 = 1.0 / 32.0;
/// One in so many integers may fall on the other side of a threshold.
const RARELY: usize = 1000;

/// # Safety
///
/// The operation is on the evidence from before.
pub(super) unsafe fn check(op: &Kernel, evidence: &Evidence<'_>) -> Result<()> {
    let code = op.ir()?;
    let uses =
        |test: fn(&Operation) -> bool| code.module.expressions().any(|own| test(&own.operation));
    if learns_from_shared_atomics(&code.module) {
        return Ok(());
    }
    let texel_error = op.arguments().iter().map(|argument| match argument {
        Argument::Texture(texels) => texels.greatest() * TEXTURE_ERROR,
        _ => 0.0,
    });
    let texel_error = texel_error.fold(0.0, f64::max);
    let is_inexact = texel_error > 0.0
        || !evidence.exact_floats
            && [Scalar::F32, Scalar::F64].into_iter().any(|ty| code.module.uses(ty))
        || uses(|own| matches!(own, Operation::Math(math, _) if math.is_approximate()));
    let has_atomics = uses(|own| matches!(own, Operation::Atomic(..)));
    let adds_in_any_order = op.reducer().is_some() || has_atomics;

    let single = if code.module.uses(Scalar::F32) { epsilon(DType::F32) } else { 0.0 };
    let epsilon = op.operands().map(|(operand, _)| epsilon(operand.dtype())).fold(single, f64::max);
    let overwritten = op.results().map(|_| evidence.before.len() - 1);
    let inputs =
        evidence.before.iter().enumerate().filter(|(index, _)| Some(*index) != overwritten);
    let greatest_input = inputs.map(|(_, values)| values.greatest()).fold(0.0, f64::max);
    // SAFETY: the caller makes the same promise.
    unsafe { evidence.cpu.kernel(CpuBackend::STREAM, op)? };

    // What an invocation learns from an atomic depends on the order, so only the totals are checked then.
    let tensors = op.arguments().iter().filter(|argument| argument.operand().is_some());
    let is_checked = |argument: &Argument| {
        argument.is_written() && (!has_atomics || matches!(argument, Argument::Whole { .. }))
    };
    let checked =
        tensors.enumerate().filter(|(_, argument)| is_checked(argument)).map(|(index, _)| index);
    for index in checked.chain(overwritten.filter(|_| !has_atomics)) {
        let pair @ [actual, expected] = [&evidence.after[index], &evidence.before[index]];
        let size = expected.greatest().max(greatest_input);
        let terms = (op.invocations() / expected.len().max(1)).max(1) as f64;
        let mut floor = texel_error * terms + range(actual.dtype())[0];
        if is_inexact {
            floor += 64.0 * epsilon * size * terms.sqrt();
        }
        if adds_in_any_order {
            floor += 4.0
                * epsilon
                * (8.0 + terms.sqrt())
                * (size + terms.sqrt() * greatest_input.max(greatest_input.powi(2)));
        }
        let bound = |x: num_complex::Complex64| {
            if is_inexact || adds_in_any_order {
                floor + epsilon.sqrt() * x.norm() * f64::from(is_inexact)
            } else {
                0.0
            }
        };
        let may_stray = is_inexact && !crate::Family::Scale.is_defined_for(actual.dtype());
        let allowed = if may_stray { actual.len().div_ceil(RARELY) } else { 0 };
        let mut found = disagreements(pair, bound).take(allowed + 1).collect::<Vec<_>>();
        if found.len() > allowed {
            return Err(found.swap_remove(0));
        }
    }
    Ok(())
}

/// What such a kernel writes may depend on the order of its threads in any way.
fn learns_from_shared_atomics(module: &Module) -> bool {
    module.functions.iter().any(|function| {
        let mut used = function.statements().flat_map(|statement| statement.operands(function));
        used.any(|id| matches!(function[id].operation, Operation::SharedAtomic(..)))
    })
}

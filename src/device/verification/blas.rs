//! Checks a BLAS routine by repeating it. The same routine on the operands' sizes gives each
//! element's bound.

use super::Evidence;
use super::compare::{sum_bound, within};
use super::values::Values;
use crate::Result;
use anyaccel_core::Routines;
use anyaccel_core::ops::blas::{Blas, Routine};
use anyaccel_cpu::CpuBackend;

/// # Safety
///
/// The operation is on the evidence from before.
pub(super) unsafe fn check(op: &Blas, evidence: &Evidence<'_>) -> Result<()> {
    let run = |op: &Blas, values: &[Values]| {
        let operands: Vec<_> = values.iter().map(|values| *values.operand()).collect();
        // SAFETY: these are copies of the operands, which nothing else uses.
        unsafe { evidence.cpu.blas(CpuBackend::STREAM, &op.with_operands(&operands)) }.map(drop)
    };
    let sizes = |op: &Blas, values: &[Values]| {
        let sizes = values.iter().map(Values::sizes).collect::<Result<Vec<_>>>()?;
        run(&op.on_sizes(), &sizes).map(|()| sizes)
    };
    let longest =
        |operand: usize| op.operands()[operand].shape().iter().copied().max().unwrap_or(1);
    let terms = match op.routine() {
        Routine::Swap | Routine::Rotate(_) | Routine::Axpy => 2,
        Routine::Apply(_) | Routine::Solve(_) => longest(0),
        _ => 2 * longest(op.operands().len() - 1),
    };

    if let Some(inverse) = op.inverse() {
        // A solution's own error depends on the matrix's condition, but what it leaves over does not.
        let given = &evidence.before[0];
        let undone = [evidence.after[0].duplicate()?, evidence.before[1].duplicate()?];
        let size = sizes(&inverse, &undone)?[0]
            .iter()
            .map(|x| x.norm())
            .fold(given.greatest(), |x, y| if y > x || y.is_nan() { y } else { x });
        run(&inverse, &undone)?;
        let bound = sum_bound(given.dtype(), terms, size);
        let fits = within([&undone[0], given], |_| bound).is_ok() && size.is_finite();
        run(op, evidence.before)?;
        let bound = if given.iter().all(|x| x.is_finite()) {
            sum_bound(given.dtype(), terms, given.greatest())
        } else {
            f64::INFINITY
        };
        return if fits { Ok(()) } else { within([&evidence.after[0], given], |_| bound) };
    }
    let sizes = sizes(op, evidence.before)?;
    run(op, evidence.before)?;
    (0..op.outputs()).try_for_each(|output| {
        let (mut sizes, dtype) = (sizes[output].iter(), sizes[output].dtype());
        let bound = |_| sum_bound(dtype, terms, sizes.next().unwrap_or_default().norm());
        within([&evidence.after[output], &evidence.before[output]], bound)
    })
}

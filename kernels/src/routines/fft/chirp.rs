//! Bluestein's method: a transform of any length as a convolution with a chirp, at a length that suits the passes.

use super::butterflies::{root, turn};
use super::{Line, along_axis};
use crate::lower::trusted;
use crate::routines::elementwise::map;
use crate::routines::plan::{Plan, value};
use crate::{Analytic, kernel};
use anyaccel_core::Result;
use anyaccel_core::ops::Argument;
use num_complex::{Complex32, Complex64};

/// `exp(∓iπ · distance² / len)`, at each distance below `len` from the nearer end of a ring, and elsewhere zero.
#[kernel(routine)]
fn chirp<C: Analytic>(#[index] position: usize, [len, ring]: [usize; 2], is_inverse: bool) -> C {
    let distance = position.min(ring - position);
    let steps = (distance as u64 * distance as u64 % (2 * len as u64)) as u32;
    let z: C = if distance < len { root(steps, turn(2 * len as u32)) } else { C::ZERO };
    if is_inverse { z.conj() } else { z }
}

/// The length at which a signal is convolved.
pub(super) fn padded_len(len: usize) -> usize {
    let power = (2 * len).next_power_of_two();
    [5, 6]
        .map(|eighths| power / 8 * eighths)
        .into_iter()
        .find(|&own| own >= 2 * len)
        .unwrap_or(power)
}

pub(super) fn transform(plan: &mut Plan<'_>, line: &Line) -> Result<()> {
    let (long, dtype) = (padded_len(line.len), line.complex_type());
    let program =
        with_type!(dtype, C, trusted(chirp::of::<C>()), Complex32 Complex32, Complex64 Complex64);
    let (weights, filter) = (plan.workspace(dtype, &[line.len])?, plan.workspace(dtype, &[long])?);
    for (table, is_inverse) in [(weights, line.is_inverse), (filter, !line.is_inverse)] {
        plan.push(map(
            program,
            [Argument::Position, value([line.len, long]), value(is_inverse)],
            &table,
        ))?;
    }
    let scale = line.scale / long as f64;
    along_axis(plan, &Line { scale, ..Line::plain([filter; 2], 0, long) })?;

    let (spectrum, axis) = (line.workspace(plan, long)?, line.axis);
    let forward = Line::plain([spectrum, line.input], axis, long);
    along_axis(
        plan,
        &Line {
            weights: [Some(filter), Some(weights)],
            mirrored_len: line.mirrored_len,
            ..forward
        },
    )?;
    let inverse = Line::plain([line.output, spectrum], axis, long);
    along_axis(plan, &Line { weights: [Some(weights), None], is_inverse: true, ..inverse })
}

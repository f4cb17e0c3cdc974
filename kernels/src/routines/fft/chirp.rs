//! Bluestein's method: a transform of any length as a convolution with a chirp, at a length that suits the passes.

use super::butterflies::{root, turn};
use super::passes::read;
use super::{Line, along_axis};
use crate::lower::trusted;
use crate::routines::elementwise::map;
use crate::routines::plan::{Plan, value, whole};
use crate::routines::strides::{Axis, Batch, locate, span};
use crate::{Analytic, Input, Number, Output, kernel};
use anyaccel_core::Result;
use anyaccel_core::ops::Argument;

/// `exp(∓iπ · position² / len)`
#[kernel(helper)]
fn chirp<C: Analytic>(position: usize, len: usize, is_inverse: bool) -> C {
    let steps = (position as u64 * position as u64 % (2 * len as u64)) as u32;
    let z: C = root(steps, turn(2 * len as u32));
    if is_inverse { z.conj() } else { z }
}

#[kernel(routine)]
fn chirp_filter<C: Analytic>(#[index] position: usize, lens: [usize; 2], is_inverse: bool) -> C {
    let distance = position.min(lens[1] - position);
    if distance < lens[0] { chirp(distance, lens[0], !is_inverse) } else { C::ZERO }
}

#[kernel(routine)]
fn chirp_signal<I: Number, C: Analytic>(
    #[index] [item, position]: [usize; 2],
    input: &Input<I, 1>,
    batch: Batch<2>,
    signal: Axis,
    [is_half, is_inverse]: [bool; 2],
) -> C {
    if position >= signal.len {
        return C::ZERO;
    }
    let x: C = read(input, locate(batch, item)[1], signal, position, is_half);
    x * chirp(position, signal.len, is_inverse)
}

#[kernel(routine)]
fn apply_filter<C: Analytic>(spectrum: &mut C, filter: &C) {
    *spectrum *= *filter;
}

#[kernel(routine)]
fn chirp_bins<C: Analytic, O: Number>(
    #[index] [item, position]: [usize; 2],
    output: &Output<O, 1>,
    convolved: &Input<C, 2>,
    batch: Batch<2>,
    signal: Axis,
    is_inverse: bool,
) {
    let z = convolved[[item, position]] * chirp(position, signal.len, is_inverse);
    output.set(locate(batch, item)[0] + position * signal.steps[0], z.cast());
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
    let Line { output, input, axis, len, is_inverse, .. } = *line;
    let (loops, long, dtype) = (line.batch(), padded_len(len), line.complex_type());
    let (batch, signal) = (value(Batch::new([&output, &input], &loops)), value(line.signal()));
    let (filter, work) =
        (plan.workspace(dtype, &[long])?, plan.workspace(dtype, &[loops.total(), long])?);
    let (make_filter, spread, multiply, gather) = with_transform_types!(line, |I, C, O| (
        trusted(chirp_filter::of::<C>()),
        trusted(chirp_signal::of::<I, C>()),
        trusted(apply_filter::of::<C>()),
        trusted(chirp_bins::of::<C, O>()),
    ));
    plan.push(map(
        make_filter,
        [Argument::Position, value([len, long]), value(is_inverse)],
        &filter,
    ))?;
    let flags = value([line.is_half()[1], is_inverse]);
    plan.push(map(
        spread,
        [Argument::Index(2), span(&input, false)?, batch.clone(), signal.clone(), flags],
        &work,
    ))?;

    let forward =
        Line { output: work, input: work, axis: 1, len: long, is_inverse: false, scale: 1.0 };
    along_axis(
        plan,
        &Line {
            output: filter,
            input: filter,
            axis: 0,
            scale: line.scale / long as f64,
            ..forward
        },
    )?;
    along_axis(plan, &forward)?;
    plan.launch(multiply, &[Argument::Output(work), Argument::Input(filter)], work.shape())?;
    along_axis(plan, &Line { is_inverse: true, ..forward })?;

    let arguments = [
        Argument::Index(2),
        span(&output, true)?,
        whole(&work, false),
        batch,
        signal,
        value(is_inverse),
    ];
    plan.launch(gather, &arguments, &[loops.total(), output.shape()[axis]])
}

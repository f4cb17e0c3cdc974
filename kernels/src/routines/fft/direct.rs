//! Short transforms by their definition. One kernel serves every length, so small jobs compile little.

use super::Line;
use super::butterflies::{root, turn};
use super::passes::read;
use crate::lower::trusted;
use crate::routines::plan::{Plan, value, weight};
use crate::routines::product::multiply_add;
use crate::routines::strides::{Batch, locate, span};
use crate::{Analytic, Block, Input, Number, Output, Value, kernel};
use anyaccel_core::Result;
use anyaccel_core::kernel::Program;
use anyaccel_core::ops::Argument;

pub(super) const MAX_LEN: usize = 64;
const THREADS: usize = 128;
/// About how many operations a term takes.
const TERM_WEIGHT: usize = 10;

#[derive(Clone, Copy, Value)]
struct Signals {
    count: usize,
    len: usize,
    output_len: usize,
    /// In the output and the input.
    point_steps: [usize; 2],
    is_mirrored: bool,
    is_inverse: bool,
}

/// A block takes as many signals as it has a thread for each point of.
#[kernel(routine)]
fn direct_transform<I: Number, C: Analytic, O: Number>(
    block: &Block<THREADS>,
    #[index] group: usize,
    output: &Output<O, 1>,
    input: &Input<I, 1>,
    batch: Batch<2>,
    signals: Signals,
    scale: C,
) {
    let Signals { count, len, output_len, point_steps, is_mirrored, is_inverse } = signals;
    let (first, end) = (group * (THREADS / len), count.min((group + 1) * (THREADS / len)));
    let mut points = block.shared::<[C; THREADS]>();
    let mut roots = block.shared::<[C; THREADS]>();
    let mut targets = block.per_thread(0);
    block.each(|thread| {
        let ([to, from], position) =
            (locate(batch, (first + thread / len).min(end - 1)), thread % len);
        let own: C = root(position as u32, turn(len as u32));
        roots[thread] = if is_inverse { own.conj() } else { own };
        points[thread] = read(input, [from, point_steps[1], len], position, is_mirrored);
        targets[thread] = to + position * point_steps[0];
    });
    block.each(|thread| {
        let (bin, mut power) = (thread % len, 0);
        if (first + thread / len < end) & (bin < output_len) {
            let mut sum = points[thread - bin];
            for term in 1..len {
                power = if power + bin < len { power + bin } else { power + bin - len };
                sum = multiply_add(points[thread - bin + term], roots[power], sum);
            }
            output.set(targets[thread], sum.scale(scale.real()).cast());
        }
    });
}

pub(super) fn transform(plan: &mut Plan<'_>, line: &Line) -> Result<()> {
    let (Line { output, input, axis, len, is_inverse, .. }, batch) = (*line, line.batch());
    let signals = Signals {
        count: batch.total(),
        len,
        output_len: output.shape()[axis],
        point_steps: line.point_steps(),
        is_mirrored: line.mirrored_len.is_some(),
        is_inverse,
    };
    let arguments = [
        Argument::Position,
        span(&output, true)?,
        span(&input, false)?,
        value(Batch::new([&output, &input], &batch)),
        value(signals),
        weight(line.complex_type(), line.scale.into()),
    ];
    let program = with_transform_types!(line, |I, C, O| trusted(direct_transform::of::<I, C, O>()));
    let program = Program { weight: (THREADS * len * TERM_WEIGHT) as u32, ..program };
    plan.launch(program, &arguments, &[batch.total().div_ceil(THREADS / len)])
}

//! A block transforms a few short signals, its *lanes*, by decimation in frequency. The first pass reads the input and
//! the last writes the output, and between them the points lie in shared memory.
//!
//! A long signal takes several such launches, as the passes of Stockham's algorithm. Each sees it as many short
//! signals, which lie between each other and are called *strands*.

use super::butterflies::{MAX_RADIX, butterfly, root, turn};
use crate::routines::strides::{Axis, Batch, locate};
use crate::{Analytic, Block, Input, Number, Output, Value, kernel};

/// No length that fits a block needs more.
pub(super) const MAX_PASSES: usize = 7;

/// What a launch's code is specialised for. Each pair is of the output and the input.
#[derive(Clone, Copy, Value)]
pub(super) struct Form {
    /// The length of the short signals, and of the pieces that each pass leaves.
    pub spans: [usize; MAX_PASSES + 1],
    pub passes: usize,
    pub lanes: usize,
    /// In shared memory, how far apart the lanes lie, and the pieces that the first pass leaves.
    pub pitches: [usize; 2],
    /// Whether this is the first of a signal's launches, and whether it is the only one.
    pub is_first: bool,
    pub is_alone: bool,
    /// Whether the lanes are strands, or else items of the batch.
    pub is_across_strands: bool,
    /// Whether neighbouring threads take neighbouring lanes.
    pub go_across: [bool; 2],
    /// Whether the output lacks the last points, and whether the input is padded with zeros.
    pub is_short: [bool; 2],
    pub is_weighted: [bool; 2],
    /// Whether the input is the first half of a real signal's spectrum.
    pub is_mirrored: bool,
    /// Whether it is that of a signal twice as long, each pair of whose samples is one point on the other side.
    pub is_paired: [bool; 2],
}

/// The rest of what a launch does.
#[derive(Clone, Copy, Value)]
pub(super) struct Step {
    /// The points in the output, and in the input once it is mirrored.
    pub lens: [usize; 2],
    pub point_steps: [usize; 2],
    pub strands: usize,
    /// The product of the earlier launches' lengths.
    pub done: usize,
    /// The axis along which a block takes several lanes.
    pub across: Axis,
    pub is_inverse: bool,
}

/// A point of the input, before it is weighted.
#[kernel(helper)]
pub(super) fn read<I: Number, C: Analytic>(
    input: &Input<I, 1>,
    [origin, step, len]: [usize; 3],
    position: usize,
    is_mirrored: bool,
) -> C {
    if const { !I::DTYPE.is_complex() } || !is_mirrored {
        return input[origin + position * step].cast();
    }
    let z = input[origin + position.min(len - position) * step].cast::<C>();
    let imaginary = if 2 * position > len { -z.imag() } else { z.imag() };
    let is_real = (position == 0) | (2 * position == len);
    C::from_parts(z.real(), if is_real { C::Part::ZERO } else { imaginary })
}

/// The two terms from which a real signal's bin and a bin of its paired samples follow from each other.
#[kernel(helper)]
fn halves<C: Analytic>([bin, mirrored]: [C; 2], root: C) -> [C; 2] {
    let odd = (bin - mirrored.conj()) * root;
    [bin + mirrored.conj(), C::from_parts(-odd.imag(), odd.real())]
}

/// A bin of a real signal's paired samples, from the first half of its own spectrum.
#[kernel(helper)]
fn read_paired<I: Number, C: Analytic>(input: &Input<I, 1>, line: [usize; 3], bin: usize) -> C {
    let pair: [C; 2] = [read(input, line, bin, true), read(input, line, line[2] / 2 - bin, true)];
    let [even, odd] = halves(pair, root::<C>(bin as u32, turn(line[2] as u32)).conj());
    even + odd
}

/// Where in its piece a point lies after so many passes: at its number with the digits reversed.
#[kernel(helper)]
fn reversed(mut number: usize, spans: [usize; MAX_PASSES + 1], passes: usize) -> usize {
    let mut place = 0;
    for pass in 1..MAX_PASSES {
        if pass < passes {
            let radix = spans[pass] / spans[pass + 1];
            (place, number) = (place + number % radix * spans[pass + 1], number / radix);
        }
    }
    place
}

/// Where the form says so, each point is multiplied by its item of `before` as it is read, and of `after` as it is written.
#[kernel(routine)]
pub(super) fn fft_passes<
    I: Number,
    C: Analytic,
    O: Number,
    const THREADS: usize,
    const ROOM: usize,
>(
    block: &Block<THREADS>,
    #[index] [item, own_strand, group]: [usize; 3],
    output: &Output<O, 1>,
    input: &Input<I, 1>,
    after: &Input<C, 1>,
    before: &Input<C, 1>,
    batch: Batch<2>,
    form: Form,
    step: Step,
    scale: C,
) {
    let ([to, from], first_lane) = (locate(batch, item), group * form.lanes);
    let (len, pieces) = (form.spans[0], form.spans[0] / form.spans[1]);
    let strands = if form.is_alone { 1 } else { step.strands };
    let done = if form.is_first { 1 } else { step.done };
    // An inverse is the transform of the conjugates, conjugated.
    let sign = if step.is_inverse { -C::Part::ONE } else { C::Part::ONE };
    let outer_turn = turn::<C::Part>((done * len) as u32);
    let mut shared = block.shared::<[C; ROOM]>();
    for pass in 0..form.passes {
        let (span, stride) = (form.spans[pass], form.spans[pass + 1]);
        let (reads, writes, radix) = (pass == 0, stride == 1, span / stride);
        let (per_lane, turns) = (len / radix, [outer_turn, turn(span as u32)]);
        let goes_across = if writes { form.go_across[0] } else { form.go_across[1] };
        block.each(|thread| {
            for round in 0..(form.lanes * per_lane).div_ceil(THREADS) {
                let next = round * THREADS + thread;
                let (lane, number) = if goes_across {
                    (next % form.lanes, next / form.lanes)
                } else {
                    (next / per_lane, next % per_lane)
                };
                // Neighbouring threads take neighbouring pieces, whose odd pitch puts them in different banks.
                let (piece, within) =
                    if reads { (0, number) } else { (number % pieces, number / pieces) };
                let offset = within % stride;
                let first = if writes {
                    reversed(within, form.spans, pass)
                } else {
                    (within - offset) * radix + offset
                };
                let place = lane * form.pitches[0] + piece * form.pitches[1] + first;
                let place_step = if reads { form.pitches[1] } else { stride };
                let across = first_lane + lane;
                let strand = if form.is_across_strands {
                    across
                } else if form.is_alone {
                    0
                } else {
                    own_strand
                };
                let phase = strand % done;
                let twists = [reads & !form.is_first, !writes];
                let steps = [(phase * number) as u32, (phase * stride) as u32, offset as u32];
                let exists = (next < form.lanes * per_lane) & (across < step.across.len);
                if exists {
                    let mut points = [C::ZERO; MAX_RADIX];
                    if reads {
                        let line = [
                            from + across * step.across.steps[1],
                            step.point_steps[1],
                            step.lens[1],
                        ];
                        for point in 0..radix {
                            let position = strand + (number + point * stride) * strands;
                            if !form.is_short[1] || position < step.lens[1] {
                                let z: C = if form.is_paired[1] {
                                    read_paired(input, line, position)
                                } else {
                                    read(input, line, position, form.is_mirrored)
                                };
                                let z = if form.is_weighted[1] { z * before[position] } else { z };
                                points[point] = C::from_parts(z.real(), z.imag() * sign);
                            }
                        }
                    } else {
                        for point in 0..radix {
                            points[point] = shared[place + point * place_step];
                        }
                    }
                    if radix == 2 {
                        butterfly::<C, 2>(&mut points, twists, steps, turns);
                    } else if radix == 3 {
                        butterfly::<C, 3>(&mut points, twists, steps, turns);
                    } else if radix == 4 {
                        butterfly::<C, 4>(&mut points, twists, steps, turns);
                    } else if radix == 5 {
                        butterfly::<C, 5>(&mut points, twists, steps, turns);
                    } else if radix == 7 {
                        butterfly::<C, 7>(&mut points, twists, steps, turns);
                    } else if radix == 8 {
                        butterfly::<C, 8>(&mut points, twists, steps, turns);
                    } else {
                        butterfly::<C, 16>(&mut points, twists, steps, turns);
                    }
                    if writes & !form.is_paired[0] {
                        let origin = to + across * step.across.steps[0];
                        for point in 0..radix {
                            let position =
                                (strand - phase) * len + phase + (number + point * per_lane) * done;
                            if !form.is_short[0] || position < step.lens[0] {
                                let (z, factor) = (points[point], scale.real());
                                let z =
                                    C::from_parts(z.real() * factor, z.imag() * (factor * sign));
                                let z = if form.is_weighted[0] { z * after[position] } else { z };
                                output.set(origin + position * step.point_steps[0], z.cast());
                            }
                        }
                    } else {
                        for point in 0..radix {
                            shared[place + point * place_step] = points[point];
                        }
                    }
                }
            }
        });
    }
    if form.is_paired[0] {
        let (per_lane, half) = (len / 2 + 1, scale.real() * C::Part::of(0.5));
        block.each(|thread| {
            for round in 0..(form.lanes * per_lane).div_ceil(THREADS) {
                let (lane, bin) =
                    ((round * THREADS + thread) / per_lane, (round * THREADS + thread) % per_lane);
                if (lane < form.lanes) & (first_lane + lane < step.across.len) {
                    let mut pair = [C::ZERO; 2];
                    for side in 0..2 {
                        let point = if side == 0 { bin } else { (len - bin) % len };
                        let place = point % pieces * form.pitches[1]
                            + reversed(point / pieces, form.spans, form.passes);
                        pair[side] = shared[lane * form.pitches[0] + place].scale(half);
                    }
                    let [even, odd] = halves(pair, root(bin as u32, turn(2 * len as u32)));
                    let origin = to + (first_lane + lane) * step.across.steps[0];
                    output.set(origin + bin * step.point_steps[0], (even - odd).cast());
                    if 2 * bin < len {
                        output.set(
                            origin + (len - bin) * step.point_steps[0],
                            (even + odd).conj().cast(),
                        );
                    }
                }
            }
        });
    }
}

//! A block transforms a few short signals, its *lanes*, by decimation in frequency. The first pass reads the input and
//! the last writes the output. Between them the points change threads through shared memory, their real parts before their
//! imaginary ones, since that memory limits how many points a GPU has under way.
//!
//! A long signal takes several such launches, as the passes of Stockham's algorithm. Each sees it as many short
//! signals, which lie between each other and are called *strands*.

use super::butterflies::{MAX_RADIX, butterfly, root, turn};
use crate::routines::strides::{Axis, Batch, locate};
use crate::{Analytic, Block, Input, Number, Output, Value, kernel};

/// No length that fits a block needs more.
pub(super) const MAX_PASSES: usize = 5;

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

/// One butterfly of a pass.
#[derive(Clone, Copy, Value)]
struct Slot {
    lane: usize,
    /// Its number in its lane, and among those of its piece.
    number: usize,
    offset: usize,
    /// Where its first point lies in shared memory, and how far apart the others do.
    place: usize,
    place_step: usize,
}

#[kernel(helper)]
fn slot(form: Form, pass: usize, next: usize) -> Slot {
    let (stride, pieces) = (form.spans[pass + 1], form.spans[0] / form.spans[1]);
    let radix = form.spans[pass] / stride;
    let per_lane = form.spans[0] / radix;
    let goes_across = if stride == 1 { form.go_across[0] } else { form.go_across[1] };
    let lane = if goes_across { next % form.lanes } else { next / per_lane };
    let number = if goes_across { next / form.lanes } else { next % per_lane };
    // Neighbouring threads take neighbouring pieces, whose odd pitch puts them in different banks.
    let piece = if pass == 0 { 0 } else { number % pieces };
    let within = if pass == 0 { number } else { number / pieces };
    let offset = within % stride;
    let first = if stride == 1 {
        reversed(within, form.spans, pass)
    } else {
        (within - offset) * radix + offset
    };
    let place = lane * form.pitches[0] + piece * form.pitches[1] + first;
    Slot {
        lane,
        number,
        offset,
        place,
        place_step: if pass == 0 { form.pitches[1] } else { stride },
    }
}

/// Where a lane's point lies after the last pass.
#[kernel(helper)]
fn final_place(form: Form, lane: usize, point: usize) -> usize {
    let pieces = form.spans[0] / form.spans[1];
    lane * form.pitches[0]
        + point % pieces * form.pitches[1]
        + reversed(point / pieces, form.spans, form.passes)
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
    let ([to, from], first_lane, len) = (locate(batch, item), group * form.lanes, form.spans[0]);
    let strands = if form.is_alone { 1 } else { step.strands };
    let done = if form.is_first { 1 } else { step.done };
    // An inverse is the transform of the conjugates, conjugated.
    let sign = if step.is_inverse { -C::Part::ONE } else { C::Part::ONE };
    let (outer_turn, pairs) = (turn::<C::Part>((done * len) as u32), len / 2 + 1);
    let mut shared = block.shared::<[C::Part; ROOM]>();
    // The real parts, and the imaginary ones.
    let mut held = block.per_thread([[C::Part::ZERO; 2 * MAX_RADIX]; 2]);
    for pass in 0..form.passes {
        let (span, stride) = (form.spans[pass], form.spans[pass + 1]);
        let (radix, is_last) = (span / stride, stride == 1);
        let (count, writes) = (form.lanes * len / radix, is_last & !form.is_paired[0]);
        block.each(|thread| {
            for round in 0..count.div_ceil(THREADS) {
                let Slot { lane, number, offset, .. } = slot(form, pass, round * THREADS + thread);
                let across = first_lane + lane;
                let strand = if form.is_across_strands {
                    across
                } else if form.is_alone {
                    0
                } else {
                    own_strand
                };
                if (round * THREADS + thread < count) & (across < step.across.len) {
                    let line =
                        [from + across * step.across.steps[1], step.point_steps[1], step.lens[1]];
                    let (mut points, phase) = ([C::ZERO; MAX_RADIX], strand % done);
                    for point in 0..radix {
                        let (own, position) =
                            (round * radix + point, strand + (number + point * stride) * strands);
                        if pass > 0 {
                            points[point] =
                                C::from_parts(held[thread][0][own], held[thread][1][own]);
                        } else if !form.is_short[1] || position < step.lens[1] {
                            let z: C = if form.is_paired[1] {
                                read_paired(input, line, position)
                            } else {
                                read(input, line, position, form.is_mirrored)
                            };
                            let z = if form.is_weighted[1] { z * before[position] } else { z };
                            points[point] = C::from_parts(z.real(), z.imag() * sign);
                        }
                    }
                    let twists = [(pass == 0) & !form.is_first, !is_last];
                    let steps = [(phase * number) as u32, (phase * stride) as u32, offset as u32];
                    let turns = [outer_turn, turn(span as u32)];
                    if radix == 2 {
                        butterfly::<C, 2, 1>(&mut points, twists, steps, turns);
                    } else if radix == 3 {
                        butterfly::<C, 3, 1>(&mut points, twists, steps, turns);
                    } else if radix == 4 {
                        butterfly::<C, 4, 1>(&mut points, twists, steps, turns);
                    } else if radix == 5 {
                        butterfly::<C, 5, 1>(&mut points, twists, steps, turns);
                    } else if radix == 6 {
                        butterfly::<C, 2, 3>(&mut points, twists, steps, turns);
                    } else if radix == 7 {
                        butterfly::<C, 7, 1>(&mut points, twists, steps, turns);
                    } else if radix == 8 {
                        butterfly::<C, 8, 1>(&mut points, twists, steps, turns);
                    } else if radix == 9 {
                        butterfly::<C, 9, 1>(&mut points, twists, steps, turns);
                    } else if radix == 10 {
                        butterfly::<C, 2, 5>(&mut points, twists, steps, turns);
                    } else if radix == 12 {
                        butterfly::<C, 4, 3>(&mut points, twists, steps, turns);
                    } else if radix == 14 {
                        butterfly::<C, 2, 7>(&mut points, twists, steps, turns);
                    } else if radix == 15 {
                        butterfly::<C, 3, 5>(&mut points, twists, steps, turns);
                    } else {
                        butterfly::<C, 16, 1>(&mut points, twists, steps, turns);
                    }
                    for point in 0..radix {
                        let (z, factor) = (points[point], scale.real());
                        let position = (strand - phase) * len
                            + phase
                            + (number + point * (len / radix)) * done;
                        if !writes {
                            held[thread][0][round * radix + point] = z.real();
                            held[thread][1][round * radix + point] = z.imag();
                        } else if !form.is_short[0] || position < step.lens[0] {
                            let z = C::from_parts(z.real() * factor, z.imag() * (factor * sign));
                            let z = if form.is_weighted[0] { z * after[position] } else { z };
                            let origin = to + across * step.across.steps[0];
                            output.set(origin + position * step.point_steps[0], z.cast());
                        }
                    }
                }
            }
        });
        for part in 0..if writes { 0 } else { 2 } {
            block.each(|thread| {
                for round in 0..count.div_ceil(THREADS) {
                    if round * THREADS + thread < count {
                        let Slot { place, place_step, .. } =
                            slot(form, pass, round * THREADS + thread);
                        for point in 0..radix {
                            shared[place + point * place_step] =
                                held[thread][part][round * radix + point];
                        }
                    }
                }
            });
            // After the last pass, a thread takes pairs of mirrored points.
            let radix = if is_last { 1 } else { stride / form.spans[pass + 2] };
            let count = form.lanes * if is_last { pairs } else { len / radix };
            block.each(|thread| {
                for round in 0..count.div_ceil(THREADS) {
                    let next = (round * THREADS + thread).min(count - 1);
                    if is_last {
                        let (lane, bin) = (next / pairs, next % pairs);
                        held[thread][part][2 * round] = shared[final_place(form, lane, bin)];
                        held[thread][part][2 * round + 1] =
                            shared[final_place(form, lane, (len - bin) % len)];
                    } else {
                        let Slot { place, place_step, .. } = slot(form, pass + 1, next);
                        for point in 0..radix {
                            held[thread][part][round * radix + point] =
                                shared[place + point * place_step];
                        }
                    }
                }
            });
        }
    }
    if form.is_paired[0] {
        block.each(|thread| {
            for round in 0..(form.lanes * pairs).div_ceil(THREADS) {
                let (lane, bin) =
                    ((round * THREADS + thread) / pairs, (round * THREADS + thread) % pairs);
                if (lane < form.lanes) & (first_lane + lane < step.across.len) {
                    let mut pair = [C::ZERO; 2];
                    for side in 0..2 {
                        let z = C::from_parts(
                            held[thread][0][2 * round + side],
                            held[thread][1][2 * round + side],
                        );
                        pair[side] = z.scale(scale.real() * C::Part::of(0.5));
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

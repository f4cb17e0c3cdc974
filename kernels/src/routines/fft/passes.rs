//! A block transforms a few short signals, its *lanes*, by decimation in frequency. The first pass reads the input and
//! the last writes the output, and between them the points lie in shared memory.
//!
//! A long signal takes several such launches, as the passes of Stockham's algorithm. Each sees it as many short
//! signals, which lie between each other and are called *strands*.

use super::butterflies::{MAX_RADIX, butterfly, turn};
use crate::routines::strides::{Axis, Batch, locate};
use crate::{Analytic, Block, Input, Number, Output, Value, kernel};

pub(super) const RADICES: [usize; 7] = [2, 3, 4, 5, 7, 8, 16];
/// Each radix, less one, takes so many bits of a list.
pub(super) const RADIX_BITS: u32 = 4;

/// What one launch does.
#[derive(Clone, Copy, Value)]
pub(super) struct Step {
    /// The whole signal's length, and its steps in the output and the input.
    pub signal: Axis,
    /// The length of the short signals, and their radices from the lowest bits on.
    pub len: usize,
    pub radices: u32,
    /// The product of the earlier launches' lengths.
    pub done: usize,
    /// The axis along which a block takes several lanes. It is one of the batch, or else the strands.
    pub across: Axis,
    pub is_across_strands: bool,
    pub lanes: usize,
    /// Whether neighbouring threads take neighbouring lanes, in the last pass and in the others.
    pub go_across: [bool; 2],
    /// Whether the output, and the input, are only the first half of a real signal's spectrum.
    pub is_half: [bool; 2],
    pub is_inverse: bool,
}

/// A point of a signal, which may be stored as the first half of a Hermitian spectrum.
#[kernel(helper)]
pub(super) fn read<I: Number, C: Analytic>(
    input: &Input<I, 1>,
    origin: usize,
    signal: Axis,
    position: usize,
    is_half: bool,
) -> C {
    if const { !I::DTYPE.is_complex() } || !is_half {
        return input[origin + position * signal.steps[1]].cast();
    }
    let z = input[origin + position.min(signal.len - position) * signal.steps[1]].cast::<C>();
    if (position == 0) | (2 * position == signal.len) {
        C::from_parts(z.real(), C::Part::ZERO)
    } else if 2 * position > signal.len {
        z.conj()
    } else {
        z
    }
}

/// Where a point lies in shared memory. The gaps spread strides of 16 and 256 over the banks.
#[kernel(helper)]
fn padded(place: usize) -> usize {
    place + place / 16 + place / 256
}

/// Where the last pass finds the points of one of its butterflies: at its number with the digits reversed.
#[kernel(helper)]
fn reversed(mut number: usize, mut span: usize, mut radices: u32) -> usize {
    let mut place = 0;
    while radices >> RADIX_BITS != 0 {
        let radix = (radices % (1 << RADIX_BITS)) as usize + 1;
        span /= radix;
        (place, number, radices) =
            (place + number % radix * span, number / radix, radices >> RADIX_BITS);
    }
    place
}

/// `ROOM` is the padded size of the lanes' points.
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
    batch: Batch<2>,
    step: Step,
    scale: C,
) {
    let ([to, from], first_lane) = (locate(batch, item), group * step.lanes);
    let (lanes, strands) =
        (step.lanes.min(step.across.len - first_lane), step.signal.len / step.len);
    let (lane_pitch, point_pitch) = if step.go_across[1] { (1, lanes) } else { (step.len, 1) };
    // An inverse is the transform of the conjugates, conjugated.
    let sign = if step.is_inverse { -C::Part::ONE } else { C::Part::ONE };
    let outer_turn = turn::<C::Part>((step.done * step.len) as u32);
    let mut shared = block.shared::<[C; ROOM]>();
    let (mut radices, mut span) = (step.radices, step.len);
    while radices != 0 {
        let own_radix = (radices % (1 << RADIX_BITS)) as usize + 1;
        let (is_first, is_last) = (span == step.len, span == own_radix);
        let (stride, per_lane) = (span / own_radix, step.len / own_radix);
        let (turns, goes_across) = (
            [outer_turn, turn(span as u32)],
            if is_last { step.go_across[0] } else { step.go_across[1] },
        );
        block.each(|thread| {
            let mut next = thread;
            while next < lanes * per_lane {
                let outer = next / if goes_across { lanes } else { per_lane };
                let (lane, number) = if goes_across {
                    (next - outer * lanes, outer)
                } else {
                    (outer, next - outer * per_lane)
                };
                let offset = number % stride;
                let first = if is_last {
                    reversed(number, step.len, step.radices)
                } else {
                    (number - offset) * own_radix + offset
                };
                let (place, place_step) =
                    (lane * lane_pitch + first * point_pitch, stride * point_pitch);
                let strand = if step.is_across_strands { first_lane + lane } else { own_strand };
                let phase = if step.done == 1 { 0 } else { strand % step.done };
                let twists = [is_first & (step.done > 1), !is_last];
                let steps = [(phase * number) as u32, (phase * stride) as u32, offset as u32];
                for radix in RADICES {
                    if own_radix == radix {
                        let mut points = [C::ZERO; MAX_RADIX];
                        if is_first {
                            let origin = from + (first_lane + lane) * step.across.steps[1];
                            for point in 0..radix {
                                let position = strand + (number + point * stride) * strands;

                                let z: C =
                                    read(input, origin, step.signal, position, step.is_half[1]);
                                points[point] = C::from_parts(z.real(), z.imag() * sign);
                            }
                        } else {
                            for point in 0..radix {
                                points[point] = shared[padded(place + point * place_step)];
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
                        if is_last {
                            let origin = to + (first_lane + lane) * step.across.steps[0];
                            let end = if step.is_half[0] {
                                step.signal.len / 2 + 1
                            } else {
                                step.signal.len
                            };
                            for point in 0..radix {
                                let position = (strand - phase) * step.len
                                    + phase
                                    + (number + point * per_lane) * step.done;
                                let (z, factor) = (points[point], scale.real());
                                if position < end {
                                    let z = C::from_parts(
                                        z.real() * factor,
                                        z.imag() * (factor * sign),
                                    );
                                    output.set(origin + position * step.signal.steps[0], z.cast());
                                }
                            }
                        } else {
                            for point in 0..radix {
                                shared[padded(place + point * place_step)] = points[point];
                            }
                        }
                    }
                }
                next += THREADS;
            }
        });
        (radices, span) = (radices >> RADIX_BITS, stride);
    }
}

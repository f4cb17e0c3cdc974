//! Lays a launch's arguments out as its `Job`, in which every field starts on a word.

use super::schedule::Schedule;
use super::texture::Textures;
use crate::context::call::Call;
use crate::context::memory::pointer;
use anyaccel_core::kernel::{Edge, Filter, LoopNest, Texels};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{Operand, Result};

/// Mirrors `Frame` in `loops.cu`, which is a `Job`'s first field.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Frame {
    pub flag: u64,
    pub results: u64,
    pub partial: u64,
    pub count: u64,
    pub parts: u64,
    pub lanes: u64,
    pub lanes_are_adjacent: u64,
    pub is_second_pass: u64,
}

const FRAME_WORDS: usize = size_of::<Frame>() / 8;

impl Frame {
    pub(super) fn write(self, words: &mut [u64]) {
        // SAFETY: it is `repr(C)`, and its fields are all words.
        let own: [u64; FRAME_WORDS] = unsafe { std::mem::transmute(self) };
        words[..FRAME_WORDS].copy_from_slice(&own);
    }
}

/// The frame is left to be written.
pub(super) fn pack(
    call: &Call<'_>,
    textures: &Textures,
    op: &Kernel,
    schedule: &Schedule,
) -> Result<Vec<u64>> {
    let mut words = Vec::with_capacity(64);
    words.resize(FRAME_WORDS, 0);
    for (nest, width) in
        [&schedule.kept, &schedule.reduced].into_iter().zip(schedule.variant.widths)
    {
        push_nest(&mut words, nest, width, schedule.variant.is_wide);
    }
    for argument in op.arguments() {
        match argument {
            Argument::Output(operand) | Argument::Input(operand) => {
                words.push(pointer(operand.address()))
            }
            Argument::Whole { operand, .. } => push_whole(&mut words, operand),
            Argument::Uniform(value) | Argument::Value(value) => {
                push_bytes(&mut words, value.bytes())
            }
            Argument::Texture(texels) => {
                push_texture(&mut words, textures.object(call, texels)?, texels)
            }
            Argument::Constant(_) | Argument::Position | Argument::Index(_) => {}
        }
    }
    Ok(words)
}

fn push_nest(words: &mut Vec<u64>, nest: &LoopNest, width: usize, is_wide: bool) {
    let divisor = |count: usize| if is_wide { count as u64 } else { with_reciprocal(count as u64) };
    let inner = nest.counts.len() - 1;
    words.extend([nest.groups(width) as u64, nest.counts[inner] as u64]);
    words.extend(nest.counts[..inner].iter().map(|&count| divisor(count)));
    words.push(divisor(nest.counts[inner].div_ceil(width)));
    for level in 0..=inner {
        words.extend(nest.steps.iter().map(|steps| steps[level] as u64));
    }
}

/// Adds the multiplier that `quotient` in `loops.cu` divides with.
fn with_reciprocal(count: u64) -> u64 {
    (((count.next_power_of_two() - count) << 32) / count + 1) << 32 | count
}

fn push_whole(words: &mut Vec<u64>, operand: &Operand) {
    words.push(pointer(operand.address()));
    words.extend(operand.shape().iter().map(|&len| len as u64));
    words.extend(operand.strides().iter().map(|&stride| stride as u64));
}

fn push_texture(words: &mut Vec<u64>, object: u64, texels: &Texels) {
    let period: f32 = match texels.edge {
        Edge::Wrap => 1.0,
        Edge::Mirror => 2.0,
        _ => 0.0,
    };
    let len = |axis: usize| texels.shape.get(axis).map_or(0, |&len| (len as f32).to_bits());
    let fields =
        [u32::from(texels.filter == Filter::Linear), period.to_bits(), len(0), len(1), len(2), 0];
    words.push(object);
    push_bytes(words, fields.map(u32::to_ne_bytes).as_flattened());
}

fn push_bytes(words: &mut Vec<u64>, bytes: &[u8]) {
    words.extend(bytes.chunks(8).map(|chunk| {
        u64::from_ne_bytes(std::array::from_fn(|i| chunk.get(i).copied().unwrap_or(0)))
    }));
}

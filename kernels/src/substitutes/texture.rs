//! Samples a texture that lies in an ordinary buffer, by the arithmetic of `Texels::sample`.

use crate::gaps::Definition;
use crate::{Input, kernel};
use anyaccel_core::kernel::{Edge, Filter, TexelValues, Texels};

// The positions of the words in front of the values.
const IS_LINEAR: usize = 0;
const HOLDS_BYTES: usize = 1;
const EDGE: usize = 2;
const BORDER_VALUE: usize = 3;
const LENS: usize = 4;
const VALUES: usize = 8;

const CLAMP: u32 = 0;
const WRAP: u32 = 1;
const MIRROR: u32 = 2;
const BORDER: u32 = 3;

const WEIGHT_STEPS: f32 = 256.0;

pub(super) fn words(texels: &Texels) -> Vec<u8> {
    let mut header = [0; VALUES];
    header[IS_LINEAR] = (texels.filter == Filter::Linear).into();
    header[HOLDS_BYTES] = matches!(texels.values, TexelValues::Bytes(_)).into();
    header[EDGE] = match texels.edge {
        Edge::Wrap => WRAP,
        Edge::Mirror => MIRROR,
        Edge::Border(_) => BORDER,
        _ => CLAMP,
    };
    header[BORDER_VALUE] = texels.border().to_bits();
    header[LENS..].iter_mut().zip(texels.shape.iter()).for_each(|(word, &len)| *word = len as u32);
    let mut bytes = [header.map(u32::to_ne_bytes).as_flattened(), texels.values.bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(size_of::<u32>()), 0);
    bytes
}

pub(super) fn sampler(rank: usize, channels: usize) -> Option<Definition> {
    fn of_rank<const N: usize>(channels: usize) -> Option<Definition> {
        match channels {
            1 => Some(sample::__definition::<N, 1>()),
            2 => Some(sample::__definition::<N, 2>()),
            4 => Some(sample::__definition::<N, 4>()),
            _ => None,
        }
    }
    [of_rank::<1>, of_rank::<2>, of_rank::<3>].get(rank.checked_sub(1)?)?(channels)
}

/// The element that an index stands for, or −1 for the border.
#[kernel(helper)]
fn element(index: i32, len: i32, edge: u32) -> i32 {
    let folded = index.rem_euclid(if edge == MIRROR { 2 * len } else { len });
    match edge {
        WRAP => folded,
        MIRROR => folded.min(2 * len - 1 - folded),
        BORDER if folded != index => -1,
        _ => index.clamp(0, len - 1),
    }
}

/// The two elements round a coordinate, and their weights.
#[kernel(helper)]
fn neighbours(x: f32, len: i32, edge: u32, is_linear: bool) -> [(i32, f32); 2] {
    let near = match edge {
        WRAP | MIRROR => x % (if edge == MIRROR { 2 * len } else { len }) as f32,
        _ => x.clamp(-1.0, len as f32),
    };
    let near = if near.is_nan() { 0.0 } else { near };
    let below = if is_linear { near } else { near + 0.5 }.floor();
    let share = if is_linear { ((near - below) * WEIGHT_STEPS + 0.5).floor() } else { 0.0 };
    let share = share * const { 1.0 / WEIGHT_STEPS };
    [(element(below as i32, len, edge), 1.0 - share), (element(below as i32 + 1, len, edge), share)]
}

#[kernel(helper)]
fn value(words: &Input<u32, 1>, position: usize) -> f32 {
    if words[HOLDS_BYTES] == 0 {
        return f32::from_bits(words[VALUES + position]);
    }
    (words[VALUES + position / 4] >> (position % 4 * 8) & 0xff) as f32 / 255.0
}

#[kernel(helper)]
fn sample<const N: usize, const C: usize>(words: &Input<u32, 1>, point: [f32; N]) -> [f32; C] {
    let (mut around, mut sums) = ([[(0, 0.0); 2]; N], [-0.0; C]);
    for axis in 0..N {
        let len = words[LENS + axis] as i32;
        around[axis] = neighbours(point[axis], len, words[EDGE], words[IS_LINEAR] != 0);
    }
    let mut corner = 0;
    while corner < 1 << N {
        let (mut offset, mut weight, mut is_border) = (0, 1.0f32, false);
        for axis in 0..N {
            let (index, share) =
                if corner >> axis & 1 == 0 { around[axis][0] } else { around[axis][1] };
            offset = offset * words[LENS + axis] as usize + index.max(0) as usize;
            (weight, is_border) = (weight * share, is_border | (index < 0));
        }
        if weight > 0.0 {
            for channel in 0..C {
                let texel = value(words, offset * C + channel);
                sums[channel] +=
                    weight * if is_border { f32::from_bits(words[BORDER_VALUE]) } else { texel };
            }
        }
        corner += 1;
    }
    sums
}

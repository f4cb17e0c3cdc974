//! Conversions of half precision without branches or calls, so that loops vectorise, which `half`'s own prevent.

use half::{bf16, f16};

/// The fraction bits that an `f16` lacks, and the difference of the exponents' biases.
const DROPPED: u32 = 13;
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
const INFINITY: u32 = 0x7c00;

#[inline(always)]
pub(super) fn from_f16(x: f16) -> f32 {
    let bits = u32::from(x.to_bits());
    let size = (bits & 0x7fff) << DROPPED;
    let normal = size + if size >= INFINITY << DROPPED { 2 * REBIAS } else { REBIAS };
    let subnormal = f32::from_bits(size + LEAST_NORMAL.to_bits()) - LEAST_NORMAL;
    f32::from_bits(
        if size < 1 << 23 { subnormal.to_bits() } else { normal } | (bits & 0x8000) << 16,
    )
}

#[inline(always)]
pub(super) fn to_f16(x: f32) -> f16 {
    let size = x.abs().to_bits();
    let rounded = size.wrapping_sub(REBIAS - 0xfff).wrapping_add(size >> DROPPED & 1) >> DROPPED;
    // The floats from 0.5 on are as far apart as subnormal halves, so the addition rounds.
    let subnormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let number = if x.abs() < LEAST_NORMAL { subnormal } else { rounded.min(INFINITY) };
    f16::from_bits((if x.is_nan() { 0x7e00 } else { number } | x.to_bits() >> 16 & 0x8000) as u16)
}

#[inline(always)]
pub(super) fn from_bf16(x: bf16) -> f32 {
    f32::from_bits(u32::from(x.to_bits()) << 16)
}

#[inline(always)]
pub(super) fn to_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    bf16::from_bits((if x.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_and_every_tie_converts_as_in_the_half_crate() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for bits in 0..=u16::MAX {
            assert!(same(from_f16(f16::from_bits(bits)), f16::from_bits(bits).to_f32()));
            assert!(same(from_bf16(bf16::from_bits(bits)), bf16::from_bits(bits).to_f32()));
            for low in (0..16u32).flat_map(|high| [0, 1, 0xfff].map(|low| high << 12 | low)) {
                let x = f32::from_bits(u32::from(bits) << 16 | low);
                assert!(same(to_f16(x).to_f32(), f16::from_f32(x).to_f32()), "{x}");
                assert!(same(to_bf16(x).to_f32(), bf16::from_f32(x).to_f32()), "{x}");
            }
        }
    }
}

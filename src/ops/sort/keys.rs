//! Each type's order as that of unsigned integers: NaN is greatest, and the two zeros are equal.

use crate::kernel::{Cast, Ordered};
use crate::{DType, kernel};
use std::ops::Range;

const SIGN: u32 = 1 << 31;
const WIDE_SIGN: u64 = 1 << 63;

/// It has 64 bits for a type of that size, and otherwise 32.
#[kernel(helper)]
#[inline(always)]
pub fn key<T: Ordered>(x: T, is_descending: bool) -> u64 {
    if const { T::DTYPE.size() == 8 } {
        let ascending = if const { matches!(T::DTYPE, DType::F64) } {
            let x = x.cast::<f64>() + 0.0;
            if x.is_nan() {
                u64::MAX
            } else {
                x.to_bits() ^ ((x.to_bits() as i64 >> 63) as u64 | WIDE_SIGN)
            }
        } else {
            x.cast::<u64>() ^ WIDE_SIGN
        };
        return if is_descending { !ascending } else { ascending };
    }
    let ascending = if const { T::DTYPE.is_real_float() } {
        let x = x.cast::<f32>() + 0.0;
        if x.is_nan() { u32::MAX } else { x.to_bits() ^ ((x.to_bits() as i32 >> 31) as u32 | SIGN) }
    } else {
        x.cast::<u32>() ^ const { if matches!(T::DTYPE, DType::I32) { SIGN } else { 0 } }
    };
    u64::from(if is_descending { !ascending } else { ascending })
}

/// A value that has this key.
#[inline(always)]
pub fn from_key<T: Ordered>(key: u64, is_descending: bool) -> T {
    let wide = if is_descending { !key } else { key };
    let narrow = wide as u32;
    match T::DTYPE {
        DType::F64 => f64::from_bits(wide ^ ((!wide as i64 >> 63) as u64 | WIDE_SIGN)).cast(),
        DType::I64 => (wide ^ WIDE_SIGN).cast(),
        DType::I32 => (narrow ^ SIGN).cast(),
        DType::U32 | DType::U8 => narrow.cast(),
        _ => f32::from_bits(narrow ^ ((!narrow as i32 >> 31) as u32 | SIGN)).cast(),
    }
}

/// The bits of a key that decide the order.
pub fn key_bits(dtype: DType) -> Range<u32> {
    match dtype {
        DType::U8 => 0..8,
        DType::BF16 => 16..32,
        DType::F16 => 12..32,
        _ => 0..8 * dtype.size() as u32,
    }
}

//! IEEE 754's double precision in integers, for GPUs that have none. Each number is its bits.
//!
//! A mantissa's lowest bit is *sticky*: it is set if any bit that was shifted out was.

use crate::kernel;

const SIGN: u64 = 1 << 63;
const INFINITY: u64 = f64::INFINITY.to_bits();
const NAN: u64 = f64::NAN.to_bits();

/// The upper and the lower half of a product.
#[kernel(helper)]
pub fn wide_product(a: u64, b: u64) -> (u64, u64) {
    let (a_high, a_low, b_high, b_low) = (a >> 32, a & 0xffff_ffff, b >> 32, b & 0xffff_ffff);
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & 0xffff_ffff);
    (a_high * b_high + (first >> 32) + (second >> 32), a.wrapping_mul(b))
}

#[kernel(helper)]
fn shift_sticky(x: u64, amount: u32) -> u64 {
    let amount = amount.min(63);
    x >> amount | (x >> amount << amount != x) as u64
}

#[kernel(helper)]
fn shift_wide_sticky((high, low): (u64, u64), amount: u32) -> (u64, u64) {
    if amount >= 64 {
        (0, shift_sticky(high, amount - 64) | (low != 0) as u64)
    } else {
        (high >> amount, high << 1 << (63 - amount) | shift_sticky(low, amount))
    }
}

/// The bits of `mantissa · 2^exponent`, rounded to even, in a format with so many fraction bits and this bias.
#[kernel(helper)]
fn pack(mantissa: u64, exponent: i32, fraction_bits: u32, bias: i32) -> u64 {
    let zeros = (mantissa | 1).leading_zeros();
    let field = (exponent + 63 - zeros as i32 + bias).min(2 * bias + 1);
    let kept = shift_sticky(mantissa << zeros, 61 - fraction_bits + (1 - field).max(0) as u32);
    let rounded =
        if field > 2 * bias { 1 << fraction_bits } else { (kept + 1 + (kept >> 2 & 1)) >> 2 };
    if mantissa == 0 { 0 } else { (((field.max(1) - 1) as u64) << fraction_bits) + rounded }
}

#[kernel(helper)]
fn double(mantissa: u64, exponent: i32) -> u64 {
    pack(mantissa, exponent, 52, 1023)
}

#[kernel(helper)]
fn single(mantissa: u64, exponent: i32, is_negative: bool) -> f32 {
    f32::from_bits(pack(mantissa, exponent, 23, 127) as u32 | (is_negative as u32) << 31)
}

/// The mantissa and the exponent of a finite number's size.
#[kernel(helper)]
fn unpack(x: u64) -> (u64, i32) {
    let field = ((x >> 52) as i32 & 0x7ff).max(1);
    ((x & !SIGN) - (((field - 1) as u64) << 52), field - 1075)
}

/// [`unpack`] with the mantissa's highest bit at `top`, unless it is zero.
#[kernel(helper)]
fn unpack_to(x: u64, top: u32) -> (u64, i32) {
    let (mantissa, exponent) = unpack(x);
    let shift = (mantissa | 1).leading_zeros() + top - 63;
    (mantissa << shift, exponent - shift as i32)
}

#[kernel(helper)]
pub fn add(a: u64, b: u64) -> u64 {
    let (large, small) = if a << 1 < b << 1 { (b, a) } else { (a, b) };
    let ((upper, exponent), (lower, least)) = (unpack(large), unpack(small));
    let lower = shift_sticky(lower << 9, (exponent - least) as u32);
    let sum = if a ^ b < SIGN { (upper << 9) + lower } else { (upper << 9) - lower };
    if large & !SIGN >= INFINITY {
        if a ^ b == SIGN { NAN } else { large }
    } else {
        double(sum, exponent - 9) | if sum == 0 { a & b } else { large } & SIGN
    }
}

#[kernel(helper)]
pub fn multiply(a: u64, b: u64) -> u64 {
    let (large, small) = ((a & !SIGN).max(b & !SIGN), (a & !SIGN).min(b & !SIGN));
    let ((x, first), (y, second)) = (unpack_to(a, 63), unpack_to(b, 63));
    let (high, low) = wide_product(x, y);
    let size = if large < INFINITY {
        double(high | (low != 0) as u64, first + second + 64)
    } else if small == 0 {
        NAN
    } else {
        large
    };
    size | (a ^ b) & SIGN
}

#[kernel(helper)]
pub fn mul_add(a: u64, b: u64, c: u64) -> u64 {
    let (large, small) = ((a & !SIGN).max(b & !SIGN), (a & !SIGN).min(b & !SIGN));
    if (large >= INFINITY) | (c & !SIGN >= INFINITY) | (small == 0) {
        let size = if large < INFINITY {
            0
        } else if small == 0 {
            NAN
        } else {
            large
        };
        return add(size | (a ^ b) & SIGN, c);
    }
    let ((x, first), (y, second), (z, third)) =
        (unpack_to(a, 62), unpack_to(b, 62), unpack_to(c, 61));
    let (of_product, of_addend) =
        (first + second, if z == 0 { first + second } else { third - 64 });
    let exponent = of_product.max(of_addend);
    let product = shift_wide_sticky(wide_product(x, y), (exponent - of_product) as u32);
    let addend = shift_wide_sticky((z, 0), (exponent - of_addend) as u32);
    let is_less = (product.0 < addend.0) | (product.0 == addend.0) & (product.1 < addend.1);
    let (upper, lower, sign) =
        if is_less { (addend, product, c) } else { (product, addend, a ^ b) };
    let (high, low) = if a ^ b ^ c < SIGN {
        let low = upper.1.wrapping_add(lower.1);
        (upper.0 + lower.0 + (low < upper.1) as u64, low)
    } else {
        (upper.0 - lower.0 - (upper.1 < lower.1) as u64, upper.1.wrapping_sub(lower.1))
    };
    let shift = 64 - high.leading_zeros();
    let mantissa = shift_wide_sticky((high, low), shift).1;
    double(mantissa, exponent + shift as i32) | if mantissa == 0 { 0 } else { sign & SIGN }
}

#[kernel(helper)]
pub fn divide(a: u64, b: u64) -> u64 {
    let ((mut rest, above), (divisor, below)) = (unpack_to(a, 52), unpack_to(b, 52));
    let mut quotient = 0u64;
    for _ in 0..57 {
        let fits = rest >= divisor;
        (quotient, rest) =
            (quotient << 1 | fits as u64, if fits { rest - divisor } else { rest } << 1);
    }
    let (x, y) = (a & !SIGN, b & !SIGN);
    let size = if (x.max(y) > INFINITY) | (x == y) & ((x == 0) | (x == INFINITY)) {
        NAN
    } else if (x == INFINITY) | (y == 0) {
        INFINITY
    } else if y == INFINITY {
        0
    } else {
        double(quotient << 1 | (rest != 0) as u64, above - below - 57)
    };
    size | (a ^ b) & SIGN
}

#[kernel(helper)]
pub fn sqrt(x: u64) -> u64 {
    let (mantissa, exponent) = unpack_to(x, 62);
    let (mut digits, mut rest, mut root) = (mantissa << (exponent & 1), 0u64, 0u64);
    for _ in 0..57 {
        (rest, digits) = (rest << 2 | digits >> 62, digits << 2);
        let fits = rest > root << 2;
        (rest, root) = (if fits { rest - (root << 2) - 1 } else { rest }, root << 1 | fits as u64);
    }
    if (x << 1 == 0) | (x == INFINITY) {
        x
    } else if x > INFINITY {
        NAN
    } else {
        double(root << 1 | (rest != 0) as u64, (exponent >> 1) - 26)
    }
}

#[kernel(helper)]
pub fn trunc(x: u64) -> u64 {
    let fraction_bits = (-unpack(x).1).max(0);
    x & if fraction_bits > 52 { SIGN } else { u64::MAX << fraction_bits }
}

#[kernel(helper)]
pub fn is_equal(a: u64, b: u64) -> bool {
    (a == b) & (a & !SIGN <= INFINITY) | ((a | b) << 1 == 0)
}

#[kernel(helper)]
fn signed_size(x: u64) -> i64 {
    if x < SIGN { x as i64 } else { -((x & !SIGN) as i64) }
}

#[kernel(helper)]
pub fn is_less(a: u64, b: u64) -> bool {
    (signed_size(a) < signed_size(b)) & ((a & !SIGN).max(b & !SIGN) <= INFINITY)
}

#[kernel(helper)]
pub fn from_single(x: f32) -> u64 {
    let size = x.to_bits() & 0x7fff_ffff;
    let field = (size >> 23).max(1);
    // A subnormal number's highest bit is moved to where it carries into the exponent.
    let mantissa = size - ((field - 1) << 23);
    let shift = (mantissa | 1).leading_zeros() - 8;
    let field = if field == 0xff {
        0x7fe
    } else if size == 0 {
        0
    } else {
        field + 895 - shift
    };
    (((field as u64) << 52) + (((mantissa << shift) as u64) << 29))
        | ((x.to_bits() >> 31) as u64) << 63
}

#[kernel(helper)]
pub fn to_single(x: u64) -> f32 {
    let (mantissa, exponent) = unpack(x);
    if x & !SIGN > INFINITY { f32::NAN } else { single(mantissa, exponent, x >= SIGN) }
}

#[kernel(helper)]
pub fn from_unsigned(x: u64) -> u64 {
    double(x, 0)
}

#[kernel(helper)]
pub fn from_signed(x: i64) -> u64 {
    double(x.unsigned_abs(), 0) | x as u64 & SIGN
}

#[kernel(helper)]
pub fn unsigned_to_single(x: u64) -> f32 {
    single(x, 0, false)
}

#[kernel(helper)]
pub fn signed_to_single(x: i64) -> f32 {
    single(x.unsigned_abs(), 0, x < 0)
}

/// The whole part of a number below 2⁶⁴ in size, in two's complement.
#[kernel(helper)]
pub fn to_whole(x: u64) -> u64 {
    let (mantissa, exponent) = unpack(x);
    let size =
        if exponent < 0 { mantissa >> (-exponent).min(63) } else { mantissa << exponent.min(63) };
    if x < SIGN { size } else { size.wrapping_neg() }
}

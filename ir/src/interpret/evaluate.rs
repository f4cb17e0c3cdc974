//! What the scalar operations give. Operands and results are bits, as in a constant, and `ty` is the first
//! operand's type.

use crate::{AtomicOp, BinaryOp, Math, Scalar, UnaryOp};
use half::{bf16, f16};
use libm::Libm;
use std::cmp::Ordering;

/// The bits of the scalar that `bytes` holds.
#[inline]
pub fn from_bytes(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => u64::from_ne_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, ..] => a.into(),
        [] => 0,
    }
}

/// Stores a scalar of the size of `bytes`.
#[inline]
pub fn to_bytes(bits: u64, bytes: &mut [u8]) {
    match bytes.len() {
        8 => bytes.copy_from_slice(&bits.to_ne_bytes()),
        4 => bytes.copy_from_slice(&(bits as u32).to_ne_bytes()),
        2 => bytes.copy_from_slice(&(bits as u16).to_ne_bytes()),
        _ => bytes.fill(bits as u8),
    }
}

/// The bits of an integer, which wraps into the type.
#[inline]
pub fn from_integer(ty: Scalar, value: i128) -> u64 {
    value as u64 & u64::MAX >> (64 - ty.bits())
}

/// The value of an integer or a `bool`.
#[inline]
pub fn integer(ty: Scalar, bits: u64) -> i128 {
    let unused = 64 - ty.bits();
    if ty.is_signed() { ((bits << unused) as i64 >> unused).into() } else { bits.into() }
}

/// The least and the greatest integer of a type.
pub fn limits(ty: Scalar) -> (i128, i128) {
    let count = 1i128 << ty.bits();
    if ty.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// The value of a float of any precision.
#[inline]
pub fn float(ty: Scalar, bits: u64) -> f64 {
    match ty {
        Scalar::F16 => f16::from_bits(bits as u16).to_f64(),
        Scalar::BF16 => bf16::from_bits(bits as u16).to_f64(),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The value as Rust would print it.
pub fn show(ty: Scalar, bits: u64) -> String {
    match ty {
        Scalar::Bool => (bits != 0).to_string(),
        Scalar::F64 => format!("{:?}", float(ty, bits)),
        _ if ty.is_integer() => integer(ty, bits).to_string(),
        _ => format!("{:?}", float(ty, bits) as f32),
    }
}

/// See [`Operation::Unary`](crate::Operation::Unary).
#[inline]
pub fn unary(op: UnaryOp, ty: Scalar, x: u64) -> u64 {
    match op {
        UnaryOp::Neg if ty.is_float() => x ^ 1 << (ty.bits() - 1),
        UnaryOp::Neg => from_integer(ty, -integer(ty, x)),
        UnaryOp::Not if ty == Scalar::Bool => x ^ 1,
        UnaryOp::Not => from_integer(ty, !integer(ty, x)),
    }
}

/// See [`Operation::Binary`](crate::Operation::Binary).
#[inline]
pub fn binary(op: BinaryOp, ty: Scalar, x: u64, y: u64) -> u64 {
    if op.is_comparison() {
        let order = match ty.is_float() {
            true => float(ty, x).partial_cmp(&float(ty, y)),
            false => Some(integer(ty, x).cmp(&integer(ty, y))),
        };
        return u64::from(match op {
            BinaryOp::Eq => order.is_some_and(Ordering::is_eq),
            BinaryOp::Lt => order.is_some_and(Ordering::is_lt),
            BinaryOp::Le => order.is_some_and(Ordering::is_le),
            BinaryOp::Gt => order.is_some_and(Ordering::is_gt),
            BinaryOp::Ge => order.is_some_and(Ordering::is_ge),
            _ => order != Some(Ordering::Equal),
        });
    }
    if ty.is_float() {
        // An f64 has more than twice an f32's digits, so rounding through it changes nothing.
        let (x, y) = (float(ty, x), float(ty, y));
        let result = match op {
            BinaryOp::Add => x + y,
            BinaryOp::Sub => x - y,
            BinaryOp::Mul => x * y,
            BinaryOp::Div => x / y,
            _ => x % y,
        };
        return convert(Scalar::F64, ty, result.to_bits());
    }
    let (amount, x, y) = (y as u32, integer(ty, x), integer(ty, y));
    let result = match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::Div => x.checked_div(y).unwrap_or(0),
        BinaryOp::Rem => x.checked_rem(y).unwrap_or(0),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Shl => x.wrapping_shl(amount),
        _ => x.wrapping_shr(amount),
    };
    from_integer(ty, result)
}

/// What an atomic update leaves in an element that held `old`.
pub fn atomic(op: AtomicOp, ty: Scalar, old: u64, value: u64) -> u64 {
    let beats = match op {
        AtomicOp::Add => return binary(BinaryOp::Add, ty, old, value),
        AtomicOp::Min => BinaryOp::Lt,
        AtomicOp::Max => BinaryOp::Gt,
    };
    if binary(beats, ty, value, old) | binary(BinaryOp::Ne, ty, old, old) == 1 {
        value
    } else {
        old
    }
}

/// See [`Operation::Convert`](crate::Operation::Convert).
#[inline]
pub fn convert(from: Scalar, to: Scalar, x: u64) -> u64 {
    if !from.is_float() && !from.is_half() {
        return match (to, integer(from, x)) {
            (Scalar::F32, x) => (x as f32).to_bits().into(),
            (Scalar::F64, x) => (x as f64).to_bits(),
            (_, x) => from_integer(to, x),
        };
    }
    match (to, float(from, x)) {
        (Scalar::F16, x) => f16::from_f32(x as f32).to_bits().into(),
        (Scalar::BF16, x) => bf16::from_f32(x as f32).to_bits().into(),
        (Scalar::F32, x) => (x as f32).to_bits().into(),
        (Scalar::F64, x) => x.to_bits(),
        (_, x) => from_integer(to, (x as i128).clamp(limits(to).0, limits(to).1)),
    }
}

macro_rules! float_math {
    ($math:expr, $float:ty, $arguments:expr) => {{
        let [x, y, z] = $arguments.map(|bits| <$float>::from_bits(bits as _));
        let result = match $math {
            Math::Abs => x.abs(),
            Math::Sqrt => x.sqrt(),
            Math::Floor => x.floor(),
            Math::Ceil => x.ceil(),
            Math::Trunc => x.trunc(),
            Math::Round => x.round(),
            Math::RoundTiesEven => x.round_ties_even(),
            Math::CopySign => x.copysign(y),
            Math::MulAdd => x.mul_add(y, z),
            Math::Cbrt => x.cbrt(),
            Math::Exp => x.exp(),
            Math::Exp2 => x.exp2(),
            Math::ExpM1 => x.exp_m1(),
            Math::Ln => x.ln(),
            Math::Ln1p => x.ln_1p(),
            Math::Log2 => x.log2(),
            Math::Log10 => x.log10(),
            Math::Sin => x.sin(),
            Math::Cos => x.cos(),
            Math::Tan => x.tan(),
            Math::Asin => x.asin(),
            Math::Acos => x.acos(),
            Math::Atan => x.atan(),
            Math::Sinh => x.sinh(),
            Math::Cosh => x.cosh(),
            Math::Tanh => x.tanh(),
            // The standard library's formulas lose most of their digits near 1.
            Math::Asinh => Libm::<$float>::asinh(x),
            Math::Acosh if x >= 1.0 => Libm::<$float>::acosh(x),
            Math::Atanh => Libm::<$float>::atanh(x),
            Math::Erf => Libm::<$float>::erf(x),
            Math::Erfc => Libm::<$float>::erfc(x),
            Math::LogGamma => Libm::<$float>::lgamma(x),
            Math::Powf => x.powf(y),
            Math::Atan2 => x.atan2(y),
            Math::Hypot => x.hypot(y),
            _ => <$float>::NAN,
        };
        u64::from(result.to_bits())
    }};
}

/// See [`Operation::Math`](crate::Operation::Math). Arguments that it does not take are ignored.
pub fn math(math: Math, ty: Scalar, arguments: [u64; 3]) -> u64 {
    let (x, unused) = (arguments[0], 64 - ty.bits());
    match math {
        Math::CountOnes => x.count_ones().into(),
        Math::LeadingZeros => (x.leading_zeros() - unused).into(),
        Math::TrailingZeros => x.trailing_zeros().min(ty.bits()).into(),
        Math::ReverseBits => x.reverse_bits() >> unused,
        _ if ty == Scalar::F32 => float_math!(math, f32, arguments),
        _ => float_math!(math, f64, arguments),
    }
}

//! Integers, which wrap.

use super::faults::unless_zero;
use super::{Arithmetic, Checked, Negate, Order, power};
use anyaccel_core::kernel::Scalar;

#[diagnostic::on_unimplemented(
    message = "in a kernel this is for integers and `bool`, not `{Self}`"
)]
pub trait Logic {
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
}

macro_rules! logic {
    ($($type:ty)*) => {$(
        impl Logic for $type {
            inlined! {
                fn and(self, other: Self) -> Self { self & other }
                fn or(self, other: Self) -> Self { self | other }
                fn xor(self, other: Self) -> Self { self ^ other }
            }
        }
    )*};
}
logic!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// Calls `$then!` with the methods that never panic in the standard library either.
macro_rules! with_total_methods {
    ($then:ident) => {
        $then! {
            abs_diff(other: Self) -> Self::Unsigned;
            count_ones() -> u32;
            leading_zeros() -> u32;
            trailing_zeros() -> u32;
            reverse_bits() -> Self;
            rotate_left(bits: u32) -> Self;
            rotate_right(bits: u32) -> Self;
            saturating_add(other: Self) -> Self;
            saturating_sub(other: Self) -> Self;
            wrapping_add(other: Self) -> Self;
            wrapping_sub(other: Self) -> Self;
            wrapping_mul(other: Self) -> Self;
            wrapping_neg() -> Self;
        }
    };
}

macro_rules! declare {
    ($($name:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        $(fn $name(self $(, $argument: $type)?) -> $result;)*
    };
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        inlined!($(fn $name(self $(, $argument: $type)?) -> $result { self.$name($($argument)?) })*);
    };
}

#[diagnostic::on_unimplemented(message = "in a kernel this is for integers, not `{Self}`")]
pub trait Integer: Scalar {
    type Signed;
    type Unsigned;
    with_total_methods!(declare);
    fn shl(self, bits: impl Integer) -> Self;
    fn shr(self, bits: impl Integer) -> Self;
    fn pow(self, exponent: u32) -> Self;
    fn unsigned_abs(self) -> Self::Unsigned;
    fn wrapping_add_signed(self, other: Self::Signed) -> Self;
    fn is_multiple_of(self, other: Self) -> bool;
    fn div_ceil_or_fault(self, other: Self, line: u32) -> Checked<Self>;
}

macro_rules! integers {
    ($($signed:ty, $unsigned:ty;)*) => {$(
        integers!(@one $signed, $signed, $unsigned);
        integers!(@one $unsigned, $signed, $unsigned);
    )*};
    (@one $type:ty, $signed:ty, $unsigned:ty) => {
        impl Arithmetic<Self> for $type {
            type Out = Self;
            inlined! {
                fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
                fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
                fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
                fn over(self, other: Self, line: u32) -> Checked<Self> {
                    unless_zero(other == 0, line, || self.wrapping_div(other))
                }
            }
        }

        impl Negate for $type {
            inlined!(fn negate(self) -> Self { self.wrapping_neg() });
        }

        #[allow(unused_comparisons)]
        impl Order for $type {
            inlined! {
                fn abs(self) -> Self { if self < 0 { self.wrapping_neg() } else { self } }
                fn signum(self) -> Self { if self < 0 { !0 } else { Self::from(self != 0) } }
                fn remainder(self, other: Self, line: u32) -> Checked<Self> {
                    unless_zero(other == 0, line, || self.wrapping_rem(other))
                }
                fn rem_euclid_or_fault(self, other: Self, line: u32) -> Checked<Self> {
                    unless_zero(other == 0, line, || self.wrapping_rem_euclid(other))
                }
                fn div_euclid_or_fault(self, other: Self, line: u32) -> Checked<Self> {
                    unless_zero(other == 0, line, || self.wrapping_div_euclid(other))
                }
            }
        }

        #[allow(unused_comparisons)]
        impl Integer for $type {
            type Signed = $signed;
            type Unsigned = $unsigned;
            with_total_methods!(forward);
            inlined! {
                fn shl(self, bits: impl Integer) -> Self { self.wrapping_shl(bits.convert_to()) }
                fn shr(self, bits: impl Integer) -> Self { self.wrapping_shr(bits.convert_to()) }
                fn pow(self, exponent: u32) -> Self { power(1, self, exponent) }
                fn unsigned_abs(self) -> $unsigned { Order::abs(self).convert_to() }
                fn wrapping_add_signed(self, other: $signed) -> Self { self.wrapping_add(other.convert_to()) }
                fn is_multiple_of(self, other: Self) -> bool {
                    if other == 0 { self == 0 } else { self.wrapping_rem(other) == 0 }
                }
                fn div_ceil_or_fault(self, other: Self, line: u32) -> Checked<Self> {
                    let rest = self.remainder(other, line)?;
                    Ok(self.over(other, line)?.wrapping_add(Self::from(rest != 0 && (rest < 0) == (other < 0))))
                }
            }
        }
    };
}
integers!(i8, u8; i16, u16; i32, u32; i64, u64; isize, usize;);

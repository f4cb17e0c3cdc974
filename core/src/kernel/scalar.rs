//! Single numbers, and how they convert.

use super::{Bytes, Value, halves};
use crate::{Real, ir};
use half::{bf16, f16};
use num_complex::Complex;
use std::fmt::Debug;

/// A number or a `bool`. A conversion passes through the widest type of the source's kind.
#[diagnostic::on_unimplemented(
    message = "in a kernel this takes a number or a `bool`, not `{Self}`"
)]
pub trait Scalar: Value + PartialEq + Debug {
    #[doc(hidden)]
    fn convert_to<U: Scalar>(self) -> U;
    #[doc(hidden)]
    fn convert_i64(value: i64) -> Self;
    #[doc(hidden)]
    fn convert_u64(value: u64) -> Self;
    #[doc(hidden)]
    fn convert_f32(value: f32) -> Self;
    #[doc(hidden)]
    fn convert_f64(value: f64) -> Self;
    #[doc(hidden)]
    #[inline(always)]
    fn convert_parts<P: Scalar>(re: P, _im: P) -> Self {
        re.convert_to()
    }
}

macro_rules! conversions {
    (|$value:ident| $conversion:expr) => {
        conversions!(|$value| $conversion; convert_i64 i64, convert_u64 u64, convert_f32 f32, convert_f64 f64);
    };
    (|$value:ident| $conversion:expr; $($method:ident $from:ty),*) => {$(
        #[inline(always)]
        fn $method($value: $from) -> Self {
            $conversion
        }
    )*};
}

macro_rules! scalars {
    ($([$($type:ident $variant:ident),+] $zero:expr, $widen:expr, $items:tt)*) => {
        $($(scalars!(@one $type $variant $zero, $widen, $items);)+)*
    };
    (@one $type:ident $variant:ident $zero:expr, $widen:expr, { $($items:tt)* }) => {
        // SAFETY: its bytes are those of the IR's scalar of the same name.
        unsafe impl Value for $type {
            const ZEROED: Self = $zero;
            const ALIGN: usize = size_of::<Self>();

            fn ir_type() -> ir::Type {
                ir::Scalar::$variant.into()
            }

            #[inline]
            fn write(&self, bytes: &mut Bytes) {
                bytes.resize(bytes.len().next_multiple_of(Self::ALIGN), 0);
                // SAFETY: a scalar has no padding.
                bytes.extend_from_slice(unsafe { std::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) });
            }

            #[inline(always)]
            unsafe fn read(bytes: *const u8, offset: &mut usize) -> Self {
                *offset = offset.next_multiple_of(Self::ALIGN) + size_of::<Self>();
                // SAFETY: the caller gives what `write` wrote, at the offset where it began.
                unsafe { bytes.add(*offset - size_of::<Self>()).cast::<Self>().read_unaligned() }
            }
        }

        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
        impl Scalar for $type {
            #[inline(always)]
            fn convert_to<U: Scalar>(self) -> U {
                $widen(self)
            }
            $($items)*
        }
    };
}

scalars! {
    [i8 I8, i16 I16, i32 I32, i64 I64, isize Isize] 0, |x| U::convert_i64(x as i64), {
        conversions!(|value| value as Self);
    }
    [u8 U8, u16 U16, u32 U32, u64 U64, usize Usize] 0, |x| U::convert_u64(x as u64), {
        conversions!(|value| value as Self);
    }
    [f32 F32] 0.0, U::convert_f32, {
        conversions!(|value| value as Self);
    }
    [f64 F64] 0.0, U::convert_f64, {
        conversions!(|value| value as Self);
    }
    [f16 F16] Self::ZERO, |x| U::convert_f32(halves::from_f16(x)), {
        conversions!(|value| halves::to_f16(value as f32));
    }
    [bf16 BF16] Self::ZERO, |x| U::convert_f32(halves::from_bf16(x)), {
        conversions!(|value| halves::to_bf16(value as f32));
    }
    [bool Bool] false, |x| U::convert_u64(x as u64), {
        conversions!(|value| value as f64 != 0.0);

        #[inline(always)]
        fn convert_parts<P: Scalar>(re: P, im: P) -> Self {
            re.convert_to::<bool>() | im.convert_to::<bool>()
        }
    }
}

// SAFETY: the type is that of these fields, in their order.
unsafe impl<T: Real> Value for Complex<T> {
    crate::struct_value!("Complex" { "re" re: T, "im" im: T });
}

impl<T: Real> Scalar for Complex<T> {
    #[inline(always)]
    fn convert_to<U: Scalar>(self) -> U {
        U::convert_parts(self.re, self.im)
    }

    conversions!(|value| Self::new(value.convert_to(), T::ZEROED));

    #[inline(always)]
    fn convert_parts<P: Scalar>(re: P, im: P) -> Self {
        Self::new(re.convert_to(), im.convert_to())
    }
}

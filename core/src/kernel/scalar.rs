//! Single numbers: how they convert, and how CUDA C spells them. The GPU's prelude gives each type
//! its Rust name.

use super::{Describe, Plain, Source, Value};
use crate::Real;
use half::{bf16, f16};
use num_complex::Complex;

/// A number or a `bool`. A conversion passes through the widest type of the source's kind.
#[diagnostic::on_unimplemented(
    message = "in a kernel this takes a number or a `bool`, not `{Self}`"
)]
pub trait Scalar: Plain + PartialEq {
    #[doc(hidden)]
    const IS_INTEGRAL: bool = false;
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
    ($($($type:ident)+ { zero: $zero:expr, literal: $literal:expr, widen: $widen:expr, $($items:tt)* })*) => {
        $(scalars!(@each [$($type)+] ($zero) ($literal) ($widen) { $($items)* });)*
    };
    (@each [$($type:ident)+] $zero:tt $literal:tt $widen:tt $items:tt) => {
        $(scalars!(@one $type $zero $literal $widen $items);)+
    };
    (@one $type:ident $zero:tt $literal:tt $widen:tt { $($items:tt)* }) => {
        impl Describe for $type {
            fn cuda_name(_: &mut Source) -> String {
                stringify!($type).into()
            }
        }

        #[allow(unused_parens)]
        impl Value for $type {
            const ZEROED: Self = $zero;

            fn cuda_literal(&self, _: &mut Source) -> String {
                ($literal as fn(Self, &str) -> String)(*self, stringify!($type))
            }
        }

        // SAFETY: the prelude's type of this name has the same bits.
        unsafe impl Plain for $type {}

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
    i8 i16 i32 i64 isize {
        zero: 0,
        // The lowest number has no literal of its own.
        literal: |x, name| format!("{name}({}{}ull)", if x < 0 { "0 - " } else { "" }, x.unsigned_abs()),
        widen: |x| U::convert_i64(x as i64),
        const IS_INTEGRAL: bool = true;
        conversions!(|value| value as Self);
    }
    u8 u16 u32 u64 usize {
        zero: 0,
        literal: |x, name| format!("{name}({x}ull)"),
        widen: |x| U::convert_u64(x as u64),
        const IS_INTEGRAL: bool = true;
        conversions!(|value| value as Self);
    }
    f32 {
        zero: 0.0,
        literal: |x, _| match x.is_normal() || x == 0.0 {
            true => format!("{x:?}f"),
            false => format!("from_bits<f32>({:#x}u)", x.to_bits()),
        },
        widen: U::convert_f32,
        conversions!(|value| value as Self);
    }
    f64 {
        zero: 0.0,
        literal: |x, _| match x.is_normal() || x == 0.0 {
            true => format!("{x:?}"),
            false => format!("from_bits<f64>({:#x}ull)", x.to_bits()),
        },
        widen: U::convert_f64,
        conversions!(|value| value as Self);
    }
    f16 bf16 {
        zero: Self::ZERO,
        literal: |x, name| format!("{name}{{{:#x}}}", x.to_bits()),
        widen: |x: Self| U::convert_f32(x.to_f32()),
        conversions!(|value| Self::from_f32(value as f32));
    }
    bool {
        zero: false,
        literal: |x, _| x.to_string(),
        widen: |x| U::convert_u64(x as u64),
        conversions!(|value| value as f64 != 0.0);

        #[inline(always)]
        fn convert_parts<P: Scalar>(re: P, im: P) -> Self {
            re.convert_to::<bool>() | im.convert_to::<bool>()
        }
    }
}

impl<T: Real> Describe for Complex<T> {
    fn cuda_name(_: &mut Source) -> String {
        T::COMPLEX.to_string()
    }
}

impl<T: Real> Value for Complex<T> {
    const ZEROED: Self = Self::new(T::ZEROED, T::ZEROED);

    fn cuda_literal(&self, source: &mut Source) -> String {
        let [re, im] = [self.re, self.im].map(|part| part.cuda_literal(source));
        format!("{}{{{re}, {im}}}", T::COMPLEX)
    }
}

// SAFETY: it is `repr(C)`, with two fields of one type.
unsafe impl<T: Real> Plain for Complex<T> {}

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

//! Functions that stand in for operations which a device lacks, or does too roughly. The elementary functions are the
//! CPU's own, compiled here once more as helpers.
#![allow(
    clippy::duplicate_mod,
    clippy::excessive_precision,
    clippy::unnecessary_cast,
    clippy::eq_op
)]

mod soft_double;
#[cfg(test)]
mod tests;
mod texture;

use crate::gaps::Definition;
use crate::lower::lower_trusted;
use anyaccel_core::ir::{BinaryOp, Function, FunctionId, Math, Module, Scalar};
use anyaccel_core::kernel::Texels;
use anyaccel_core::{Result, error};

macro_rules! inlined {
    ($($function:item)*) => {$(
        #[crate::kernel(helper)]
        $function
    )*};
}

macro_rules! precision {
    ($module:ident: $float:ty, $bits:ty, $signed:ty) => {
        #[path = "../language/maths"]
        mod $module {
            type F = $float;
            type Bits = $bits;
            type Signed = $signed;

            mod arithmetic;
            mod exponential;
            #[path = "../../substitutes/large_angles.rs"]
            mod large_angles;
            mod logarithm;
            #[path = "../../substitutes/rounding.rs"]
            pub(super) mod rounding;
            mod special;
            mod trigonometric;

            use super::{Definition, Math};
            use crate::language::maths::constants::$module as constants;
            use large_angles::any_quadrant;

            pub(super) fn function(math: Math) -> Option<Definition> {
                use {arithmetic::hypot, exponential::*, logarithm::*, rounding::*};
                use {special::*, trigonometric::*};
                definitions!(math, Math:
                    Sqrt refined_sqrt MulAdd split_mul_add Floor floor Ceil ceil Round round RoundTiesEven round_ties_even
                    Cbrt cbrt Exp exp Exp2 exp2 ExpM1 exp_m1 Ln ln Ln1p ln_1p Log2 log2 Log10 log10
                    Sin sin Cos cos Tan tan Asin asin Acos acos Atan atan
                    Sinh sinh Cosh cosh Tanh tanh Asinh asinh Acosh acosh Atanh atanh
                    Erf erf Erfc erfc LogGamma log_gamma Powf powf Atan2 atan2 Hypot hypot)
            }

            pub(super) fn operator(op: super::BinaryOp) -> Option<Definition> {
                use {super::BinaryOp, rounding::*};
                definitions!(op, BinaryOp: Div refined_quotient Rem remainder)
            }
        }
    };
}

macro_rules! definitions {
    ($subject:expr, $kind:ident: $($variant:ident $helper:ident)*) => {
        match $subject {
            $($kind::$variant => Some($helper::__definition()),)*
            _ => None,
        }
    };
}

precision!(single: f32, u32, i32);
precision!(double: f64, u64, i64);

/// A function that a backend can call in place of one of the IR's operations. It takes the same operands, never faults,
/// and relies on each `+`, `-` and `*` being rounded by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Substitute {
    /// An [approximate](Math::is_approximate) function, a rounding in terms of `Trunc`, or `MulAdd` without one. `Sqrt`
    /// corrects the device's own, and so must get that and the device's own `Div`.
    Math(Math, Scalar),
    /// `Rem` of floats, or `Div`, which corrects the device's own.
    Binary(BinaryOp, Scalar),
    /// `MulAdd` of `f32` by way of `f64`.
    MulAddInDouble,
    /// `Sqrt`, `Trunc` or `MulAdd` of `f64`, on its bits as a `u64`.
    SoftMath(Math),
    /// `Add`, `Mul`, `Div`, `Eq` or `Lt` of `f64`, on its bits.
    SoftBinary(BinaryOp),
    /// From `f32`, `i64` or `u64` to the bits of an `f64`; from those bits, `i64` or `u64` to `f32`; or from those bits to
    /// a `u64` that wraps.
    SoftConvert(Scalar, Scalar),
    /// `Sample` for so many axes and channels. It takes the [`texture_words`](Self::texture_words) as a tensor, and the
    /// point as an array. It always gives an array.
    Sample(usize, usize),
}

impl Substitute {
    /// Adds the function and its helpers to a module.
    pub fn add_to(self, module: &mut Module) -> Result<FunctionId> {
        let missing = || error!(Unsupported, "there is no substitute for {self:?}");
        lower_trusted(module, self.definition().ok_or_else(missing)?, &[])
    }

    /// Whether one of the helpers that a substitute has added keeps its accuracy however its arithmetic is fused, and
    /// with the device's own quotients.
    pub fn is_lenient(helper: &Function) -> bool {
        ["polynomial", "near_zero_m1", "correction"].contains(&helper.name)
    }

    /// A texture in the form that [`Sample`](Self::Sample) reads.
    pub fn texture_words(texels: &Texels) -> Vec<u8> {
        texture::words(texels)
    }

    fn definition(self) -> Option<Definition> {
        use soft_double::*;
        match self {
            Self::Math(math, Scalar::F32) => single::function(math),
            Self::Math(math, _) => double::function(math),
            Self::Binary(op, Scalar::F32) => single::operator(op),
            Self::Binary(op, _) => double::operator(op),
            Self::MulAddInDouble => Some(mul_add_in_double::__definition()),
            Self::SoftMath(math) => definitions!(math, Math: Sqrt sqrt Trunc trunc MulAdd mul_add),
            Self::SoftBinary(op) => {
                definitions!(op, BinaryOp: Add add Mul multiply Div divide Eq is_equal Lt is_less)
            }
            Self::SoftConvert(from, Scalar::F64) => {
                definitions!(from, Scalar: F32 from_single I64 from_signed U64 from_unsigned)
            }
            Self::SoftConvert(from, Scalar::F32) => {
                definitions!(from, Scalar: F64 to_single I64 signed_to_single U64 unsigned_to_single)
            }
            Self::SoftConvert(from, _) => definitions!(from, Scalar: F64 to_whole),
            Self::Sample(rank, channels) => texture::sampler(rank, channels),
        }
    }
}

#[crate::kernel(helper)]
fn mul_add_in_double(a: f32, b: f32, c: f32) -> f32 {
    (a as f64 * b as f64 + c as f64) as f32
}

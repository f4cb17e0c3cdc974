//! The CPU's elementary functions. They have no branches and no calls, so that a loop round one vectorises, which the
//! C library's prevent. Each file of functions is compiled once for each precision, whose float type is `F`.
//! `substitutes` compiles the same files as helpers, so they keep to the kernel language.
#![allow(clippy::duplicate_mod, clippy::excessive_precision, clippy::unnecessary_cast)]

pub(crate) mod constants;
mod quadrants;
#[cfg(test)]
mod tests;

#[derive(Clone, Copy)]
pub enum Circular {
    Sin,
    Cos,
    Tan,
}

macro_rules! precision {
    ($module:ident: $float:ty, $bits:ty, $signed:ty) => {
        #[path = ""]
        pub(super) mod $module {
            type F = $float;
            type Bits = $bits;
            type Signed = $signed;

            mod arithmetic;
            mod exponential;
            mod logarithm;
            mod special;
            mod trigonometric;
            mod vectors;

            use super::{
                Circular, constants::$module as constants, quadrants::$module as quadrant,
            };
            use vectors::any_quadrant;
            pub use {
                arithmetic::hypot, exponential::*, logarithm::*, special::*, trigonometric::*,
                vectors::of_moderate_angles,
            };
        }
    };
}
precision!(single: f32, u32, i32);
precision!(double: f64, u64, i64);

//! What a kernel's native copy calls in place of Rust's operators and methods. Nothing here panics
//! or depends on the build profile, and `lower` gives each the same meaning in the IR.
#![allow(missing_docs, clippy::missing_safety_doc)]

/// A loop vectorises only if all that it calls is inlined.
macro_rules! inlined {
    ($($function:item)*) => {$(
        #[inline(always)]
        $function
    )*};
}
pub(crate) use inlined;

mod arrays;
mod atomic;
mod block;
pub(crate) mod complex;
mod faults;
mod floats;
mod integers;
pub(crate) mod maths;
#[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
mod mingw;
mod number;
mod output;
mod rows;
mod tensors;

pub use arrays::{Len, Read, Shape, place, step};
pub use atomic::{Atomic, AtomicNumber, Update};
pub use block::{Block, reduce, reduce_groups, scan};
pub use complex::{cis, complex, from_polar};
pub use faults::Checked;
use faults::in_bounds;
pub use floats::{Bits, circular_row};
pub use integers::{Integer, Logic};
pub use maths::Circular;
pub use number::{Analytic, Bitwise, Cast, Integral, Number, Ordered, RealFloat};
pub use output::{Access, Output};
pub use rows::*;
pub use tensors::{Input, Resource, Sample};

#[diagnostic::on_unimplemented(message = "kernels have no arithmetic between `{Self}` and `{Rhs}`")]
pub trait Arithmetic<Rhs>: Copy {
    type Out;
    fn plus(self, other: Rhs) -> Self::Out;
    fn minus(self, other: Rhs) -> Self::Out;
    fn times(self, other: Rhs) -> Self::Out;
    fn over(self, other: Rhs, line: u32) -> Checked<Self::Out>;
}

pub trait Negate: Copy {
    fn negate(self) -> Self;
}

#[diagnostic::on_unimplemented(
    message = "in a kernel this is for integers and real floats, not `{Self}`"
)]
pub trait Order: Copy + PartialOrd {
    fn abs(self) -> Self;
    fn signum(self) -> Self;
    fn remainder(self, other: Self, line: u32) -> Checked<Self>;
    fn rem_euclid_or_fault(self, other: Self, line: u32) -> Checked<Self>;
    fn div_euclid_or_fault(self, other: Self, line: u32) -> Checked<Self>;

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if other < self || self.partial_cmp(&self).is_none() { other } else { self }
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if other > self || self.partial_cmp(&self).is_none() { other } else { self }
    }

    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        let raised = if self < low { low } else { self };
        if raised > high { high } else { raised }
    }
}

/// Squares and multiplies, in the same order as the IR.
#[inline(always)]
fn power<T: Arithmetic<T, Out = T>>(one: T, mut base: T, mut exponent: u32) -> T {
    let mut result = one;
    while exponent != 0 {
        if exponent & 1 == 1 {
            result = result.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    result
}

/// Implements the operators of a floating-point type by its own.
macro_rules! own_arithmetic {
    ($($left:ty, $right:ty => $out:ty;)*) => {$(
        impl super::Arithmetic<$right> for $left {
            type Out = $out;
            inlined! {
                fn plus(self, other: $right) -> $out { self + other }
                fn minus(self, other: $right) -> $out { self - other }
                fn times(self, other: $right) -> $out { self * other }
                fn over(self, other: $right, _: u32) -> super::Checked<$out> { Ok(self / other) }
            }
        }
    )*};
}
use own_arithmetic;

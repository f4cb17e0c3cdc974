//! Operations on tensors: array operations, which are `#[kernel]` functions, and products, BLAS, FFTs and
//! convolutions, which backends provide.

// A kernel has no iterators.
#![allow(clippy::needless_range_loop)]

mod arithmetic;
mod attention;
mod axes;
mod bitwise;
pub mod blas;
mod comparison;
mod complex;
mod constructors;
pub(crate) mod convolution;
mod cumulative;
mod display;
mod distances;
mod einsum;
mod extract;
pub(crate) mod fft;
mod fft_plan;
pub mod formula;
mod gather;
mod histogram;
mod index_add;
mod join;
mod lanes;
mod layer_norm;
mod maths;
mod pad;
mod product;
mod put_along;
mod random;
mod rearrange;
mod reductions;
mod search;
mod signal;
mod slices;
mod softmax;
mod sort;
mod statistics;
mod unique;

pub use attention::{AttentionOptions, attention, attention_with};
pub use axes::{Keep, ReducedAxes};
pub use distances::Metric;
pub use einsum::{einsum, tensordot};
pub use fft_plan::FftPlan;
pub use join::{concatenate, concatenate_into, stack};
pub(crate) use lanes::change_reshaped;
pub use pad::PadMode;
pub(crate) use random::philox;
pub use search::SearchSide;
pub use signal::Window;
pub(crate) use slices::Unwritten;
pub use unique::Unique;

/// Defines a kernel for each entry, a method that collects it, and that method's `_into` twin.
/// The kernel's elements are `x`, from `self`, and those in the brackets.
macro_rules! elementwise {
    (impl[$($generics:tt)*] $element:ty, $x:ident; $(
        $(#[$doc:meta])* $name:ident, $into:ident [$($other:ident),*] -> $result:ty = $body:expr;
    )*) => {
        elementwise!(@each [$($generics)*] $element, $x; $({ $(#[$doc])* $name, $into [$($other),*] -> $result = $body })*);
    };
    (@each $generics:tt $element:ty, $x:ident; $($entry:tt)*) => {
        $(elementwise!(@one $generics $element, $x; $entry);)*
    };
    (@one [$($generics:tt)*] $element:ty, $x:ident; {
        $(#[$doc:meta])* $name:ident, $into:ident [$($other:ident),*] -> $result:ty = $body:expr
    }) => {
        #[$crate::kernel]
        fn $name<$($generics)*>($x: &$element $(, $other: &$element)*) -> $result {
            $body
        }

        #[allow(clippy::should_implement_trait)]
        impl<$($generics)*> $crate::TensorRef<$element> {
            $(#[$doc])*
            pub fn $name(&self $(, $other: impl $crate::kernel::TensorOrScalar<$element>)*) -> $crate::Result<$crate::Tensor<$result>> {
                $name::launch(self $(, $other)*)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into an output, to whose shape the inputs are broadcast.")]
            pub fn $into(
                &self $(, $other: impl $crate::kernel::TensorOrScalar<$element>)*,
                output: &mut $crate::TensorRef<$result>,
            ) -> $crate::Result<()> {
                $name::with(self $(, $other)*).collect_into(output)
            }
        }
    };
}
use elementwise;

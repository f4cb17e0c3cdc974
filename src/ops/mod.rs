//! Operations on tensors: array operations, which are `#[kernel]` functions, and products, BLAS, FFTs and
//! convolutions, which backends provide.

mod arithmetic;
mod axes;
pub mod blas;
mod comparison;
mod constructors;
pub(crate) mod convolution;
mod cumsum;
pub(crate) mod fft;
mod fft_plan;
mod gather;
mod index_add;
mod maths;
mod product;
mod random;
mod reductions;

pub use axes::{Keep, ReducedAxes};
pub use fft_plan::FftPlan;
pub use gather::{concatenate, concatenate_into};

use crate::{Element, Result, TensorRef};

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

/// The lengths of all that lies before an axis, of the axis, and of all that lies after it.
fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Lets `work` change a tensor under another shape, through a copy if strides cannot express that.
fn change_reshaped<T: Element>(
    tensor: &mut TensorRef<T>,
    shape: &[usize],
    work: impl FnOnce(&mut TensorRef<T>) -> Result<()>,
) -> Result<()> {
    if let Ok(mut view) = tensor.view_mut().into_shape(shape) {
        return work(&mut view);
    }
    let mut copy = tensor.try_clone()?;
    work(&mut *copy.view_mut().into_shape(shape)?)?;
    tensor.assign(&copy)
}

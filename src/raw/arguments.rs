//! The tuples of tensors and values that raw code takes.

use crate::device::{Access, Usage};
use crate::{Element, Result, Tensor, TensorRef, TensorView, TensorViewMut};
use anyaccel_core::kernel::{Immediate, Value};
use anyaccel_core::{Operand, bail};
use std::slice;

/// An argument with its type erased.
pub struct Given<'a>(pub(super) Kind<'a>);

#[allow(clippy::large_enum_variant)]
pub(super) enum Kind<'a> {
    Tensor(Access<'a>),
    Value(Immediate),
}

/// One argument of raw code: a reference to a tensor or a view, or a [`Value`], which is laid out as in C.
///
/// | Given | The GPU gets | The CPU gets |
/// |---|---|---|
/// | `&tensor` | its address | `&[T]` |
/// | `&mut tensor` | its address | `&mut [T]` |
/// | a value | its bytes | the value |
pub trait Argument {
    /// What [`lend`](super::lend) gives for it.
    type Pointer;
    /// What a CPU closure is given for it.
    type OnCpu<'a>;
    #[doc(hidden)]
    fn given(&self) -> Given<'_>;
    #[doc(hidden)]
    fn pointer(&self) -> Self::Pointer;
    /// # Safety
    ///
    /// For a tensor, the next operand is it or its copy in host memory, which lives for `'a`.
    #[doc(hidden)]
    unsafe fn on_cpu<'a>(&self, operands: &mut slice::Iter<'a, Operand>) -> Self::OnCpu<'a>;
}

impl<T: Value> Argument for T {
    type Pointer = T;
    type OnCpu<'a> = T;

    fn given(&self) -> Given<'_> {
        Given(Kind::Value(Immediate::new(*self)))
    }

    fn pointer(&self) -> T {
        *self
    }

    unsafe fn on_cpu(&self, _: &mut slice::Iter<'_, Operand>) -> T {
        *self
    }
}

macro_rules! tensors {
    ($usage:ident, $slice:ty, $from_parts:ident: $($type:ty),*) => {$(
        impl<T: Element> Argument for $type {
            type Pointer = u64;
            type OnCpu<'a> = $slice;

            fn given(&self) -> Given<'_> {
                Given(Kind::Tensor(Access { view: self.untyped(), usage: Usage::$usage }))
            }

            fn pointer(&self) -> u64 {
                self.untyped().stored().address().as_ptr::<u8>().addr() as u64
            }

            unsafe fn on_cpu<'a>(&self, operands: &mut slice::Iter<'a, Operand>) -> $slice {
                let Some(operand) = operands.next().filter(|_| !self.is_empty()) else { return Default::default() };
                // SAFETY: the caller vouches for the memory, which has no gaps, and `self` gives the
                // right to use it so.
                unsafe { slice::$from_parts(operand.address().as_ptr(), self.len()) }
            }
        }
    )*};
}
tensors!(Read, &'a [T], from_raw_parts: &TensorRef<T>, &Tensor<T>, &TensorView<'_, T>, &TensorViewMut<'_, T>);
tensors!(Update, &'a mut [T], from_raw_parts_mut: &mut TensorRef<T>, &mut Tensor<T>, &mut TensorViewMut<'_, T>);

/// A tuple of up to twelve [`Argument`]s.
pub trait Arguments {
    /// The tuple of their [`Argument::Pointer`]s.
    type Pointers;
    /// The tuple of their [`Argument::OnCpu`]s.
    type OnCpu<'a>;
    #[doc(hidden)]
    fn given(&self) -> Vec<Given<'_>>;
    #[doc(hidden)]
    fn pointers(&self) -> Self::Pointers;
    /// # Safety
    ///
    /// The operands are the tensors or their copies in host memory, and this is called once.
    #[doc(hidden)]
    unsafe fn on_cpu<'a>(&self, operands: &'a [Operand]) -> Self::OnCpu<'a>;
}

macro_rules! tuples {
    ([$($done:tt)*] $next:ident $field:tt $($rest:tt)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $next $field] $($rest)*);
    };
    ([$($type:ident $field:tt)*]) => {
        #[allow(clippy::unused_unit, unused_variables, unused_unsafe)]
        impl<$($type: Argument),*> Arguments for ($($type,)*) {
            type Pointers = ($($type::Pointer,)*);
            type OnCpu<'a> = ($($type::OnCpu<'a>,)*);

            fn given(&self) -> Vec<Given<'_>> {
                vec![$(self.$field.given()),*]
            }

            fn pointers(&self) -> Self::Pointers {
                ($(self.$field.pointer(),)*)
            }

            unsafe fn on_cpu<'a>(&self, operands: &'a [Operand]) -> Self::OnCpu<'a> {
                let operands = &mut operands.iter();
                // SAFETY: each tensor takes the next operand, and they are in the same order.
                unsafe { ($(self.$field.on_cpu(operands),)*) }
            }
        }
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

pub(super) fn accesses<'a>(given: &[Given<'a>]) -> Result<Vec<Access<'a>>> {
    let mut accesses = Vec::new();
    for (position, Given(argument)) in given.iter().enumerate() {
        let Kind::Tensor(access) = argument else { continue };
        let operand = &access.view.operand()?;
        if !operand.layout().is_contiguous() {
            bail!(
                InvalidShape,
                "raw code takes row-major tensors, but argument {position} has shape {:?} and strides {:?}: call try_clone() first",
                operand.shape(),
                operand.strides()
            );
        }
        accesses.push(*access);
    }
    Ok(accesses)
}

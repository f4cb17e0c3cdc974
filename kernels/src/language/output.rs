//! Tensors of which an invocation may write any element.

use super::tensors::{Held, Position, Resource, Whole, whole_parameter};
use super::{Checked, Len, Shape, in_bounds};
use anyaccel_core::kernel::Row;
use anyaccel_core::{Element, ir};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

/// A kernel's parameter that writes and reads any element of a tensor with `N` axes. The launch takes a
/// `&mut TensorRef<T>` for it.
///
/// If one thread writes an element that another uses, with no end of a phase of their block in between, they race.
/// The values are then unspecified, but nothing else is harmed. `ACCEL_VERIFY=1` looks for races.
pub struct Output<T, const N: usize>(Whole<T, N>);

whole_parameter!(Output<Element>);

impl<T: Element, const N: usize> Output<T, N> {
    /// Reads an element.
    pub fn get(&self, index: impl Position<N>) -> T {
        Access::get(self, index, 0).expect("the index is out of bounds")
    }

    /// Writes an element.
    pub fn set(&self, index: impl Position<N>, value: T) {
        Access::set(self, index, value, 0).expect("the index is out of bounds");
    }
}

#[diagnostic::on_unimplemented(
    message = "in a kernel `get` and `set` are for an `Output`, not `{Self}`"
)]
pub trait Access<T, I> {
    fn get(&self, index: I, line: u32) -> Checked<T>;
    fn set(&self, index: I, value: T, line: u32) -> Checked<()>;
}

/// Evaluates `$access` for each part of an element, with `$shared` as an atomic of its size, and `$own` pointing to
/// the same part of a local value. Relaxed atomics make a race harmless, and are plain moves on every processor.
macro_rules! for_each_part {
    ($element:expr, $value:expr, |$shared:ident, $own:ident| $access:expr) => {
        match align_of::<T>() {
            1 => for_each_part!(AtomicU8, u8: $element, $value, $shared, $own, $access),
            2 => for_each_part!(AtomicU16, u16: $element, $value, $shared, $own, $access),
            4 => for_each_part!(AtomicU32, u32: $element, $value, $shared, $own, $access),
            _ => for_each_part!(AtomicU64, u64: $element, $value, $shared, $own, $access),
        }
    };
    ($atomic:ty, $bits:ty: $element:expr, $value:expr, $shared:ident, $own:ident, $access:expr) => {
        for part in 0..size_of::<T>() / size_of::<$bits>() {
            let ($shared, $own) = (<$atomic>::from_ptr($element.cast::<$bits>().add(part)), $value.cast::<$bits>().add(part));
            $access
        }
    };
}

impl<T: Element, const N: usize, I: Position<N>> Access<T, I> for Output<T, N> {
    inlined! {
        fn get(&self, index: I, line: u32) -> Checked<T> {
            let (element, mut value) = (in_bounds(self.0.find(index), line)?, MaybeUninit::<T>::uninit());
            // SAFETY: the launch has the tensor to itself, and uses it only through these atomics. An element has no
            // padding, and any mixture of two elements' parts is an element.
            unsafe {
                for_each_part!(element, value.as_mut_ptr(), |shared, own| own.write(shared.load(Relaxed)));
                Ok(value.assume_init())
            }
        }

        fn set(&self, index: I, value: T, line: u32) -> Checked<()> {
            let element = in_bounds(self.0.find(index), line)?;
            // SAFETY: the launch has the tensor to itself, and uses it only through these atomics. An element has no
            // padding.
            unsafe { for_each_part!(element, std::ptr::from_ref(&value), |shared, own| shared.store(own.read(), Relaxed)) };
            Ok(())
        }
    }
}

//! Tensors as the operands of the CPU's own loops.

use crate::device::{LoopOperands, Usage, Views};
use crate::{Element, TensorRef};
use anyaccel_core::Operand;
use anyaccel_cpu::Workers;
use std::mem::MaybeUninit;
use std::slice;

/// The elements that a thread takes at a time, which fit its second-level cache.
pub(super) const PIECE: usize = 1 << 14;

/// How many threads are worth using on so many elements, each of which takes about `weight` simple operations.
#[inline]
pub(super) fn width(workers: &Workers, elements: usize, weight: u32) -> usize {
    workers.width(elements as f64 * f64::from(weight), Workers::GRAIN)
}

/// How many rows of `len` elements a thread takes at a time.
#[inline]
pub(super) fn rows_per_piece(len: usize) -> usize {
    PIECE.div_ceil(len)
}

/// An output that the loop does not read. It writes all of it, unless it fails.
pub(crate) struct Unwritten<'a, T>(pub &'a mut TensorRef<T>);

macro_rules! operands {
    ($($type:ty: $usage:ident, |$own:ident| $tensor:expr, $slice:ty, $make:ident;)*) => {$(
        // SAFETY: the borrow gives the rights of this usage, and `list` refuses a view that is not packed.
        unsafe impl<T: Element> LoopOperands for $type {
            type Slices<'s> = $slice;

            fn list<'a>(&'a self, views: &mut Views<'a>) {
                let $own = self;
                assert!($tensor.untyped().region.layout().is_contiguous());
                views.push(($tensor.untyped(), Usage::$usage));
            }

            unsafe fn slices<'s>(operands: &mut &[(Operand, Usage)]) -> $slice {
                let (own, _) = &operands[0];
                *operands = &operands[1..];
                // An empty view's address may lie anywhere.
                let first = if own.layout().is_empty() { std::ptr::dangling_mut() } else { own.address().as_ptr() };
                // SAFETY: the caller gives this tensor's packed elements.
                unsafe { slice::$make(first, own.layout().len()) }
            }
        }
    )*};
}

operands! {
    &TensorRef<T>: Read, |own| own, &'s [T], from_raw_parts;
    &mut TensorRef<T>: Update, |own| own, &'s mut [T], from_raw_parts_mut;
    Unwritten<'_, T>: Overwrite, |own| own.0, &'s mut [MaybeUninit<T>], from_raw_parts_mut;
}

/// An input with any strides. The loop gets its address and layout, since what lies in its gaps may be another's to write.
pub(super) struct Strided<'a, T>(pub &'a TensorRef<T>);

// SAFETY: the borrow gives the right to read.
unsafe impl<T: Element> LoopOperands for Strided<'_, T> {
    type Slices<'s> = Operand;

    fn list<'a>(&'a self, views: &mut Views<'a>) {
        views.push((self.0.untyped(), Usage::Read));
    }

    unsafe fn slices<'s>(operands: &mut &[(Operand, Usage)]) -> Self::Slices<'s> {
        let own = operands[0].0;
        *operands = &operands[1..];
        own
    }
}

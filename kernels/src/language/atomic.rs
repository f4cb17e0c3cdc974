//! Tensors that any invocation may update.

use super::tensors::{Held, Position, Resource, Whole, whole_parameter};
use super::{Arithmetic, Checked, Len, Order, Ordered, Shape, in_bounds};
use anyaccel_core::ir;
use anyaccel_core::kernel::Row;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// An element of an [`Atomic`]: `i32`, `i64`, `u32`, `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "an `Atomic` holds i32, i64, u32, f32 or f64, not `{Self}`"
)]
pub trait AtomicNumber: Ordered {
    /// # Safety
    ///
    /// The element is valid, and is only used atomically.
    #[doc(hidden)]
    unsafe fn exchange(element: *mut Self, change: impl Fn(Self) -> Self) -> Self;
}

macro_rules! atomic_numbers {
    ($($type:ty: $atomic:ty, $bits:ty;)*) => {$(
        impl AtomicNumber for $type {
            #[inline(always)]
            unsafe fn exchange(element: *mut Self, change: impl Fn(Self) -> Self) -> Self {
                let read = |bits: $bits| Self::from_ne_bytes(bits.to_ne_bytes());
                let write = |bits| Some(<$bits>::from_ne_bytes(change(read(bits)).to_ne_bytes()));
                // SAFETY: the caller vouches for the element, which a tensor aligns to its size.
                let (Ok(old) | Err(old)) = unsafe { <$atomic>::from_ptr(element.cast()) }.fetch_update(Relaxed, Relaxed, write);
                read(old)
            }
        }
    )*};
}
atomic_numbers!(i32: AtomicU32, u32; u32: AtomicU32, u32; f32: AtomicU32, u32; i64: AtomicU64, u64; f64: AtomicU64, u64;);

/// A kernel's parameter that updates any element of a tensor with `N` axes, for scatters and
/// histograms. The launch takes a `&mut TensorRef<T>` for it.
///
/// Updates happen in no fixed order. So a float sum can differ in its last bits from run to run, and
/// a GPU flushes subnormal `f32` terms to zero. `TensorRef::index_add` does neither.
pub struct Atomic<T, const N: usize>(Whole<T, N>);

whole_parameter!(Atomic<AtomicNumber>);

macro_rules! updates {
    ($($name:ident: $change:path, $doc:literal;)*) => {
        impl<T: AtomicNumber, const N: usize> Atomic<T, N> {$(
            #[doc = $doc]
            pub fn $name(&self, index: impl Position<N>, value: T) -> T {
                // SAFETY: an `Atomic` exists only while its launch has the tensor to itself.
                unsafe { T::exchange(self.0.find_or_panic(index), |old| $change(old, value)) }
            }
        )*}

        #[allow(missing_docs)]
        pub trait Update<T, I> {
            $(fn $name(&self, index: I, value: T, line: u32) -> Checked<T>;)*
        }

        impl<T: AtomicNumber, const N: usize, I: Position<N>> Update<T, I> for Atomic<T, N> {$(
            #[inline(always)]
            fn $name(&self, index: I, value: T, line: u32) -> Checked<T> {
                let element = in_bounds(self.0.find(index), line)?;
                // SAFETY: an `Atomic` exists only while its launch has the tensor to itself.
                Ok(unsafe { T::exchange(element, |old| $change(old, value)) })
            }
        )*}
    };
}

updates! {
    fetch_add: Arithmetic::plus, "Adds to an element, and returns what it held.";
    fetch_min: Order::min, "Lowers an element to `value`, and returns what it held. NaN is ignored.";
    fetch_max: Order::max, "Raises an element to `value`, and returns what it held. NaN is ignored.";
}

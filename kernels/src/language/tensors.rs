//! Whole tensors, as invocations see them.

use super::{Checked, Len, Read, Shape, in_bounds};
use anyaccel_core::kernel::Row;
use anyaccel_core::{Element, Operand, ir};
use std::ops::{Deref, Index};

/// A tensor or a texture that all invocations share.
pub trait Resource: 'static {
    fn ir_type() -> ir::Type;
    unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self>;

    #[inline(always)]
    fn has_packed_rows(&self) -> bool {
        true
    }
}

pub trait Sample<const N: usize> {
    type Value;
    fn sample(&self, point: [f32; N]) -> Self::Value;
}

/// An index into `N` axes: an array, or for one axis a bare number too.
#[diagnostic::on_unimplemented(message = "{N} axes are indexed with `[usize; {N}]`, not `{Self}`")]
pub trait Position<const N: usize>: Copy {
    #[doc(hidden)]
    fn coordinates(self) -> [usize; N];
}

impl<const N: usize> Position<N> for [usize; N] {
    inlined!(
        fn coordinates(self) -> Self {
            self
        }
    );
}

impl Position<1> for usize {
    inlined!(
        fn coordinates(self) -> [usize; 1] {
            [self]
        }
    );
}

pub(super) struct Whole<T, const N: usize> {
    first: *mut T,
    pub shape: [usize; N],
    pub strides: [isize; N],
}

impl<T, const N: usize> Whole<T, N> {
    inlined! {
        /// The slot holds an operand of `N` axes.
        pub(super) unsafe fn in_slot(row: &Row<'_>, parameter: usize) -> Self {
            // SAFETY: the caller makes the same promise.
            let operand = unsafe { &*row.slots[parameter].cast::<Operand>() };
            Self {
                first: operand.address().as_ptr(),
                shape: std::array::from_fn(|axis| operand.shape()[axis]),
                strides: std::array::from_fn(|axis| operand.strides()[axis]),
            }
        }

        /// The element, if the index is in bounds.
        pub(super) fn find(&self, index: impl Position<N>) -> Option<*mut T> {
            let (index, mut offset, mut axis) = (index.coordinates(), 0, 0);
            // Not an iterator, which is many times slower in a debug build.
            while axis < N {
                if index[axis] >= self.shape[axis] {
                    return None;
                }
                offset += index[axis] as isize * self.strides[axis];
                axis += 1;
            }
            // SAFETY: an index that is in bounds leads to one of the tensor's elements.
            Some(unsafe { self.first.offset(offset) })
        }
    }

    pub(super) fn find_or_panic(&self, index: impl Position<N>) -> *mut T {
        self.find(index).expect("the index is out of bounds")
    }
}

/// Gives a temporary the shape of a reference.
pub(super) struct Held<T>(pub T);

impl<T> Deref for Held<T> {
    type Target = T;
    inlined!(
        fn deref(&self) -> &T {
            &self.0
        }
    );
}

/// Makes a wrapper of [`Whole`] a parameter.
macro_rules! whole_parameter {
    ($name:ident<$bound:path>) => {
        impl<T: $bound, const N: usize> Resource for $name<T, N> {
            fn ir_type() -> ir::Type {
                const { assert!(N > 0, "a tensor with no axes is passed as `&T`") };
                ir::Type::Tensor(T::ir_type().into(), N)
            }

            #[inline(always)]
            unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self> {
                // SAFETY: the slot is the operand that the launch gave, and its rank has been checked.
                Held(Self(unsafe { Whole::in_slot(row, parameter) }))
            }

            #[inline(always)]
            fn has_packed_rows(&self) -> bool {
                self.0.strides[N - 1] == 1
            }
        }

        impl<T: $bound, const N: usize> $name<T, N> {
            /// The length of each axis.
            pub fn shape(&self) -> [usize; N] {
                self.0.shape
            }

            /// The number of elements.
            #[allow(clippy::len_without_is_empty)]
            pub fn len(&self) -> usize {
                self.0.shape.iter().product()
            }
        }

        impl<T: $bound, const N: usize> Shape<N> for $name<T, N> {
            inlined!(
                fn shape(&self) -> [usize; N] {
                    self.0.shape
                }
            );
        }

        impl<T: $bound, const N: usize> Len for $name<T, N> {
            inlined!(
                fn len(&self) -> usize {
                    Self::len(self)
                }
            );
        }
    };
}
pub(super) use whole_parameter;

/// A kernel's parameter that reads any element of a tensor with `N` axes, as `x[[i, j]]`, or with one
/// axis as `x[i]`. The launch takes a `&TensorRef<T>` for it.
pub struct Input<T, const N: usize>(Whole<T, N>);

whole_parameter!(Input<Element>);

impl<T: Element, const N: usize, I: Position<N>> Index<I> for Input<T, N> {
    type Output = T;

    fn index(&self, index: I) -> &T {
        // SAFETY: an `Input` exists only while its launch borrows the tensor.
        unsafe { &*self.0.find_or_panic(index) }
    }
}

impl<T: Element, const N: usize, I: Position<N>> Read<I> for Input<T, N> {
    type Item = T;

    #[inline(always)]
    fn read(&self, line: u32, index: I) -> Checked<&T> {
        // SAFETY: an `Input` exists only while its launch borrows the tensor.
        in_bounds(self.0.find(index), line).map(|element| unsafe { &*element })
    }
}

//! Whole tensors, as invocations see them.

use super::language::{Faults, Len, Read, Shape, inlined};
use super::launch::Pending;
use crate::{Element, TensorRef};
use anyaccel_core::Operand;
use anyaccel_core::kernel::{Describe, Row, Source};
use anyaccel_core::ops::Argument;
use std::ops::{Deref, Index};

/// A parameter that all invocations share.
#[allow(missing_docs, clippy::missing_safety_doc)]
pub trait Shared: Describe {
    type Given<'a>;
    fn give<'a>(launch: &mut Pending<'a>, given: Self::Given<'a>);
    unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self>;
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
    strides: [isize; N],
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
            let (index, mut inside, mut offset) = (index.coordinates(), true, 0isize);
            let mut axis = 0;
            // Not an iterator, which is many times slower in a debug build.
            while axis < N {
                inside &= index[axis] < self.shape[axis];
                offset = offset.wrapping_add((index[axis] as isize).wrapping_mul(self.strides[axis]));
                axis += 1;
            }
            // SAFETY: an index that is in bounds leads to one of the tensor's elements.
            if inside { Some(unsafe { self.first.offset(offset) }) } else { None }
        }

        pub(super) fn find_or_fault(&self, index: impl Position<N>, faults: &Faults, line: u32) -> Option<*mut T> {
            let element = self.find(index);
            faults.in_bounds(element.is_some(), line);
            element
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
    ($name:ident<$bound:path>, writes: $writes:literal $($mutable:tt)?) => {
        impl<T: $bound, const N: usize> Describe for $name<T, N> {
            fn cuda_name(_: &mut Source) -> String {
                const { assert!(N > 0, "a tensor with no axes is passed as `&T`") };
                format!("Whole<{}, {N}>", T::DTYPE)
            }
        }

        impl<T: $bound, const N: usize> Shared for $name<T, N> {
            type Given<'a> = &'a $($mutable)? TensorRef<T>;

            fn give<'a>(launch: &mut Pending<'a>, given: Self::Given<'a>) {
                let view = TensorRef::untyped(given);
                launch.push(Argument::Whole { operand: view.operand, rank: N, writes: $writes }, Some(view.storage));
            }

            #[inline(always)]
            unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self> {
                // SAFETY: the slot is what `give` gave, and its rank has been checked.
                Held(Self(unsafe { Whole::in_slot(row, parameter) }))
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
            inlined!(fn shape(&self) -> [usize; N] { self.0.shape });
        }

        impl<T: $bound, const N: usize> Len for $name<T, N> {
            inlined!(fn len(&self) -> usize { Self::len(self) });
        }
    };
}
pub(super) use whole_parameter;

/// A kernel's parameter that reads any element of a tensor with `N` axes, as `x[[i, j]]`, or with one
/// axis as `x[i]`. The launch takes a `&TensorRef<T>` for it.
pub struct Input<T, const N: usize>(Whole<T, N>);

whole_parameter!(Input<Element>, writes: false);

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
    fn read(&self, faults: &Faults, line: u32, index: I) -> T {
        match self.0.find_or_fault(index, faults, line) {
            // SAFETY: as for `index`.
            Some(element) => unsafe { *element },
            None => T::AFTER_FAULT,
        }
    }
}

/// Lets an invocation own elements other than that at its index. It is private, because nothing
/// checks that each element has one owner, or is written before it is read.
pub(crate) struct Scatter<T, const N: usize>(Whole<T, N>);

#[allow(dead_code)]
const _: () = {
    whole_parameter!(Scatter<Element>, writes: true mut);

    impl<T: Element, const N: usize> Scatter<T, N> {
        pub(crate) fn read_own(&self, index: impl Position<N>) -> T {
            Own::read_own(self, index, &Faults::new(), 0)
        }

        pub(crate) fn write_own(&self, index: impl Position<N>, value: T) {
            Own::write_own(self, index, value, &Faults::new(), 0);
        }
    }
};

#[allow(missing_docs)]
pub trait Own<T, I> {
    fn read_own(&self, index: I, faults: &Faults, line: u32) -> T;
    fn write_own(&self, index: I, value: T, faults: &Faults, line: u32);
}

impl<T: Element, const N: usize, I: Position<N>> Own<T, I> for Scatter<T, N> {
    inlined! {
        fn read_own(&self, index: I, faults: &Faults, line: u32) -> T {
            // SAFETY: the kernel sees to it that no other invocation uses the element.
            self.0.find_or_fault(index, faults, line).map_or(T::AFTER_FAULT, |element| unsafe { *element })
        }

        fn write_own(&self, index: I, value: T, faults: &Faults, line: u32) {
            if let Some(element) = self.0.find_or_fault(index, faults, line) {
                // SAFETY: as for `read_own`.
                unsafe { element.write(value) };
            }
        }
    }
}

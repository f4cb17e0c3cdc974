//! The types that a kernel's variables can have.

use super::{Describe, Source};
use smallvec::SmallVec;
use std::fmt::Debug;

/// Arrays live on each thread's stack.
const MAX_ARRAY_BYTES: usize = 4096;

/// A type that a kernel's variable can have.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a `{Self}`",
    note = "they take numbers, `bool`, complex numbers, and tuples and arrays of those"
)]
pub trait Value: Describe + Copy + Debug {
    /// The value whose bytes are zero.
    #[doc(hidden)]
    const ZEROED: Self;

    /// A CUDA C expression for exactly this value.
    #[doc(hidden)]
    fn cuda_literal(&self, source: &mut Source) -> String;
}

/// A [`Value`] that can be passed to a kernel as bytes.
///
/// # Safety
///
/// It has no padding, and CUDA C lays it out the same way.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot be given a `{Self}` by value",
    note = "it takes numbers, `bool`, complex numbers, and arrays of those"
)]
pub unsafe trait Plain: Value {}

impl<T: Value, const N: usize> Describe for [T; N] {
    fn cuda_name(source: &mut Source) -> String {
        const {
            assert!(N > 0, "an array in a kernel cannot be empty");
            assert!(size_of::<Self>() <= MAX_ARRAY_BYTES, "a kernel's array takes at most 4 KiB");
        }
        format!("Array<{}, {N}>", T::cuda_name(source))
    }
}

impl<T: Value, const N: usize> Value for [T; N] {
    const ZEROED: Self = [T::ZEROED; N];

    fn cuda_literal(&self, source: &mut Source) -> String {
        let items = self.each_ref().map(|item| item.cuda_literal(source));
        format!("{}{{{{{}}}}}", Self::cuda_name(source), items.join(", "))
    }
}

// SAFETY: both languages pack an array's items.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

macro_rules! tuples {
    ($(($($type:ident $field:tt),*))*) => {$(
        #[allow(unused_variables)]
        impl<$($type: Value),*> Describe for ($($type,)*) {
            fn cuda_name(source: &mut Source) -> String {
                source.define::<Self>("Tuple", |source, name| {
                    let fields: &[String] = &[$(format!(" {} _{};", $type::cuda_name(source), $field)),*];
                    format!("struct {name} {{{} }};", fields.concat())
                })
            }
        }

        impl<$($type: Value),*> Value for ($($type,)*) {
            const ZEROED: Self = ($($type::ZEROED,)*);

            fn cuda_literal(&self, source: &mut Source) -> String {
                let fields: &[String] = &[$(self.$field.cuda_literal(source)),*];
                format!("{}{{{}}}", Self::cuda_name(source), fields.join(", "))
            }
        }
    )*};
}
tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

/// A [`Plain`] value whose type is known only at run time.
#[derive(Clone, Debug)]
pub struct Immediate {
    bytes: SmallVec<[u8; 16]>,
    name: fn(&mut Source) -> String,
    literal: fn(&Self, &mut Source) -> String,
}

impl Immediate {
    /// Copies a value.
    #[inline]
    pub fn new<T: Plain>(value: T) -> Self {
        // SAFETY: a `Plain` type has no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const value).cast(), size_of::<T>()) };
        let literal = |own: &Self, source: &mut Source| {
            // SAFETY: these are the bytes of a `T`.
            unsafe { own.bytes.as_ptr().cast::<T>().read_unaligned() }.cuda_literal(source)
        };
        Self { bytes: SmallVec::from_slice(bytes), name: T::cuda_name, literal }
    }

    /// The value's bytes, which are not aligned.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its type's name in CUDA C.
    pub fn cuda_name(&self, source: &mut Source) -> String {
        (self.name)(source)
    }

    /// It as a CUDA C expression.
    pub fn cuda_literal(&self, source: &mut Source) -> String {
        (self.literal)(self, source)
    }
}

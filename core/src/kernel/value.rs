//! The types that a kernel's variables and parameters can have.

use crate::ir;
use smallvec::SmallVec;

/// A value as the IR lays it out, though not aligned.
pub type Bytes = SmallVec<[u8; 16]>;

/// A type that a kernel's variables and parameters can have: a number, a `bool`, or an array, a tuple or a
/// struct of such types. A struct gets it from `#[derive(Value)]`.
///
/// # Safety
///
/// Do not implement it by hand. Devices trust its hidden items to agree on one layout.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a `{Self}`",
    note = "they take numbers, `bool`, complex numbers, tuples, arrays, and structs with `#[derive(anyaccel::kernel::Value)]`"
)]
pub unsafe trait Value: Copy + 'static {
    /// The value whose bytes are zero.
    #[doc(hidden)]
    const ZEROED: Self;
    /// The alignment of its IR type.
    #[doc(hidden)]
    const ALIGN: usize;
    /// The size in bytes of the largest array in it.
    #[doc(hidden)]
    const LARGEST_ARRAY: usize = 0;

    #[doc(hidden)]
    fn ir_type() -> ir::Type;

    /// Appends it, after any padding that it needs.
    #[doc(hidden)]
    fn write(&self, bytes: &mut Bytes);

    /// Reads what `write` appended to `offset` bytes, and moves the offset past it.
    #[doc(hidden)]
    unsafe fn read(bytes: *const u8, offset: &mut usize) -> Self;
}

// SAFETY: the IR packs an array's items, each of which is a multiple of its alignment long.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    const ZEROED: Self = [T::ZEROED; N];
    const ALIGN: usize = T::ALIGN;
    const LARGEST_ARRAY: usize = size_of::<Self>();

    fn ir_type() -> ir::Type {
        const { assert!(N > 0, "an array in a kernel cannot be empty") };
        T::ir_type().array(N)
    }

    #[inline]
    fn write(&self, bytes: &mut Bytes) {
        self.iter().for_each(|item| item.write(bytes));
    }

    #[inline(always)]
    unsafe fn read(bytes: *const u8, offset: &mut usize) -> Self {
        let mut items = Self::ZEROED;
        for item in &mut items {
            // SAFETY: the caller gives what `write` wrote, which is the items in this order.
            *item = unsafe { T::read(bytes, offset) };
        }
        items
    }
}

/// The items of [`Value`] for a struct, or with `tuple` for a tuple, given each field's name, member and type.
#[doc(hidden)]
#[macro_export]
macro_rules! struct_value {
    (@make [] $($member:tt: $value:expr,)*) => { Self { $($member: $value),* } };
    (@make [tuple] $($member:tt: $value:expr,)*) => { ($($value,)*) };
    ($name:literal { $($label:literal $member:tt: $type:ty),* }) => {
        $crate::struct_value!([] $name { $($label $member: $type),* });
    };
    ($kind:tt $name:literal { $($label:literal $member:tt: $type:ty),* }) => {
        const ZEROED: Self = $crate::struct_value!(@make $kind $($member: <$type as $crate::kernel::Value>::ZEROED,)*);
        const ALIGN: usize = $crate::kernel::greatest(&[1, $(<$type as $crate::kernel::Value>::ALIGN),*]);
        const LARGEST_ARRAY: usize = $crate::kernel::greatest(&[$(<$type as $crate::kernel::Value>::LARGEST_ARRAY),*]);

        fn ir_type() -> $crate::ir::Type {
            $crate::ir::Type::new_struct($name, ::std::vec![$(($label, <$type as $crate::kernel::Value>::ir_type())),*])
        }

        #[inline]
        fn write(&self, bytes: &mut $crate::kernel::Bytes) {
            let align = <Self as $crate::kernel::Value>::ALIGN;
            let start = bytes.len().next_multiple_of(align);
            bytes.resize(start, 0);
            $($crate::kernel::Value::write(&{ self.$member }, bytes);)*
            bytes.resize(bytes.len().max(start + 1).next_multiple_of(align), 0);
        }

        #[inline(always)]
        #[allow(unused_variables, unused_unsafe, clippy::let_unit_value, clippy::unused_unit)]
        unsafe fn read(bytes: *const u8, offset: &mut usize) -> Self {
            let align = <Self as $crate::kernel::Value>::ALIGN;
            let start = offset.next_multiple_of(align);
            *offset = start;
            // SAFETY: the caller gives what `write` wrote, which is the fields in this order.
            let value = unsafe { $crate::struct_value!(@make $kind $($member: $crate::kernel::Value::read(bytes, offset),)*) };
            *offset = (*offset).max(start + 1).next_multiple_of(align);
            value
        }
    };
}

#[doc(hidden)]
pub const fn greatest(numbers: &[usize]) -> usize {
    let (mut greatest, mut rest) = (0, numbers);
    while let [first, others @ ..] = rest {
        (greatest, rest) = (if *first > greatest { *first } else { greatest }, others);
    }
    greatest
}

macro_rules! tuples {
    ($(($($type:ident $label:literal $member:tt),*))*) => {$(
        // SAFETY: the type is that of these fields, in their order.
        unsafe impl<$($type: Value),*> Value for ($($type,)*) {
            struct_value!([tuple] "" { $($label $member: $type),* });
        }
    )*};
}
tuples! {
    ()
    (A "0" 0)
    (A "0" 0, B "1" 1)
    (A "0" 0, B "1" 1, C "2" 2)
    (A "0" 0, B "1" 1, C "2" 2, D "3" 3)
    (A "0" 0, B "1" 1, C "2" 2, D "3" 3, E "4" 4)
    (A "0" 0, B "1" 1, C "2" 2, D "3" 3, E "4" 4, F "5" 5)
}

/// A [`Value`] whose type is known only at run time.
#[derive(Clone, Debug)]
pub struct Immediate {
    bytes: Bytes,
    ir_type: fn() -> ir::Type,
}

impl Immediate {
    /// Copies a value.
    #[inline]
    pub fn new<T: Value>(value: T) -> Self {
        let mut bytes = Bytes::new();
        value.write(&mut bytes);
        Self { bytes, ir_type: T::ir_type }
    }

    /// The value as its type lays it out, though not aligned.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its type.
    pub fn ir_type(&self) -> ir::Type {
        (self.ir_type)()
    }
}

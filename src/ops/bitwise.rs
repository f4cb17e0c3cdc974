//! Logic on masks, and on the bits of integers.

use super::elementwise;
use crate::kernel::{Bitwise, Integral};

elementwise! {
    impl[T: Bitwise] T, x;
    /// Where both masks hold, or the bits that both integers have.
    #[doc(alias = "logical_and", alias = "bitwise_and")]
    and, and_into [other] -> T = *x & *other;
    /// Where either mask holds, or the bits that either integer has.
    #[doc(alias = "logical_or", alias = "bitwise_or")]
    or, or_into [other] -> T = *x | *other;
    /// Where exactly one mask holds, or the bits that exactly one integer has.
    #[doc(alias = "logical_xor", alias = "bitwise_xor")]
    xor, xor_into [other] -> T = *x ^ *other;
    /// Where the mask does not hold, or the bits that the integer lacks.
    #[doc(alias = "logical_not", alias = "bitwise_invert")]
    not, not_into [] -> T = !*x;
}

elementwise! {
    impl[T: Integral] T, x;
    /// The bits moved up by so many places. As in NumPy, a negative number of places or too many leave 0.
    #[doc(alias = "bitwise_left_shift")]
    shl, shl_into [places] -> T =
        if places.cast::<u64>() < const { 8 * size_of::<T>() as u64 } { *x << places.cast::<u32>() } else { T::ZERO };
    /// The bits moved down, and filled up with the sign. A negative number of places or too many leave only the sign.
    #[doc(alias = "bitwise_right_shift")]
    shr, shr_into [places] -> T = {
        let last = const { 8 * size_of::<T>() as u32 - 1 };
        if places.cast::<u64>() <= u64::from(last) { *x >> places.cast::<u32>() } else { *x >> last >> 1u32 }
    };
}

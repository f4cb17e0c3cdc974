//! Reads a row's slots as the types that its kernel declares.

use super::Checked;
use crate::gaps::Describe;
use anyaccel_core::kernel::{Row, Value};
use anyaccel_core::ops::Argument;
use anyaccel_core::{DType, Element};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

pub type Returns = Option<DType>;
pub type Threads = Option<usize>;

/// # Safety
///
/// `run` reads each slot as the argument that the kernel's `with` gave for it, and writes a result
/// of type `RETURNS` for each invocation, unless one faults. The syntax tree takes the same arguments.
pub unsafe trait Kernel: Describe {
    const NAME: &'static str;
    const PARAMETERS: &'static [&'static str];
    const RETURNS: Returns;
    const WEIGHT: u32;
    const THREADS: Threads = None;
    unsafe fn run(row: &Row<'_>) -> Checked<()>;
}

#[diagnostic::on_unimplemented(
    message = "an `#[index]` is a `usize` or a `[usize; N]`, not `{Self}`"
)]
pub trait Index: Value {
    const ARGUMENT: Argument;
    /// The index so many invocations along a row.
    fn plus(self, invocations: usize) -> Self;
}

impl Index for usize {
    const ARGUMENT: Argument = Argument::Position;

    #[inline(always)]
    fn plus(self, invocations: usize) -> Self {
        self.wrapping_add(invocations)
    }
}

impl<const N: usize> Index for [usize; N] {
    const ARGUMENT: Argument = Argument::Index(N);

    #[inline(always)]
    fn plus(mut self, invocations: usize) -> Self {
        self[N - 1] = self[N - 1].wrapping_add(invocations);
        self
    }
}

pub const fn dtype<T: Element>() -> Returns {
    Some(T::DTYPE)
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && has_avx2()
}

/// Compiles `work` once more for processors with AVX2. The closure needs `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work()
}

inlined! {
    pub unsafe fn inputs<'a, T>(row: &Row<'a>, parameter: usize) -> &'a [T] {
        // SAFETY: the slot of an input is a row of its elements.
        unsafe { slice::from_raw_parts(row.slots[parameter].cast(), row.len) }
    }

    pub unsafe fn outputs<'a, T>(row: &Row<'a>, parameter: usize) -> &'a mut [T] {
        // SAFETY: the slot of an output is a row of its elements, which nothing else uses.
        unsafe { slice::from_raw_parts_mut(row.slots[parameter].cast(), row.len) }
    }

    pub unsafe fn results<'a, T>(row: &Row<'a>) -> &'a mut [MaybeUninit<T>] {
        let first = if size_of::<T>() == 0 { NonNull::dangling().as_ptr() } else { row.results.cast() };
        // SAFETY: a kernel that returns a value is given room for a row of them.
        unsafe { slice::from_raw_parts_mut(first, row.len) }
    }

    pub unsafe fn by_value<T: Value>(row: &Row<'_>, parameter: usize) -> T {
        // SAFETY: the slot of a value or an index is its bytes.
        unsafe { T::read(row.slots[parameter], &mut 0) }
    }
}

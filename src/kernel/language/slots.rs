//! Carries the types that rustc infers into the CUDA C.

use anyaccel_core::kernel::{Describe, Scalar, Source, Value};
use std::fmt::Debug;
use std::io::Write;
use std::marker::PhantomData;

pub struct Slot<T>(PhantomData<fn(T) -> T>);

impl<T> Slot<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

#[inline(always)]
pub fn pin<T>(_: Slot<T>, value: T) -> T {
    value
}

#[inline(always)]
pub fn scalar<T: Scalar>(value: T) -> T {
    value
}

pub fn debug<T: Debug>(label: &str, value: T) -> T {
    // One write keeps the lines of several threads apart.
    let _ = std::io::stderr().write_all(format!("{label} = {value:?}\n").as_bytes());
    value
}

pub fn name<T: Describe>(source: &mut Source, _: Slot<T>) -> String {
    T::cuda_name(source)
}

pub fn value_name<T: Value>(source: &mut Source, _: Slot<T>) -> String {
    T::cuda_name(source)
}

pub fn literal<T: Value>(source: &mut Source, value: T) -> String {
    value.cuda_literal(source)
}

pub fn owns_functions<T: Scalar>(_: &mut Source, _: Slot<T>) -> String {
    String::new()
}

pub fn may_fault(source: &mut Source) -> String {
    source.note_fault();
    String::new()
}

pub fn divides_by<T: Scalar>(source: &mut Source, _: Slot<T>) -> String {
    if T::IS_INTEGRAL { may_fault(source) } else { String::new() }
}

/// Replaces each `$n$` by the `n`th gap.
pub fn fill(template: &str, gaps: &[String]) -> String {
    let pieces =
        template.split('$').enumerate().map(|(position, piece)| match piece.parse::<usize>() {
            Ok(gap) if position % 2 == 1 => &gaps[gap],
            _ => piece,
        });
    pieces.collect()
}

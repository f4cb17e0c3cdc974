//! Carries what rustc infers into the gaps of a syntax tree.
#![allow(missing_docs)]

use crate::language::{Block, Resource};
use crate::syntax;
use anyaccel_core::ir::Type;
use anyaccel_core::kernel::{Immediate, Scalar, Value};
use std::any::TypeId;
use std::fmt::Debug;
use std::io::Write;
use std::marker::PhantomData;

/// Arrays live on each thread's stack.
const MAX_ARRAY_BYTES: usize = 4096;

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

/// A function, with its generic parameters filled in.
pub trait Describe: 'static {
    fn describe() -> Description;
}

pub struct Description {
    pub(crate) tree: &'static syntax::Function,
    pub(crate) gaps: Vec<Gap>,
}

impl Description {
    pub fn new(tree: &'static syntax::Function, gaps: Vec<Gap>) -> Self {
        Self { tree, gaps }
    }
}

/// A [`Describe`] as a value.
#[derive(Clone, Copy)]
pub struct Definition {
    pub(crate) id: TypeId,
    pub(crate) describe: fn() -> Description,
}

impl Definition {
    pub fn of<F: Describe>() -> Self {
        Self { id: TypeId::of::<F>(), describe: F::describe }
    }
}

pub enum Gap {
    Type(Type),
    Literal(Immediate),
    Helper(Definition),
    Threads(usize),
}

impl Gap {
    pub fn value_type<T: Value>(_: Slot<T>) -> Self {
        const { check_arrays::<T>() };
        Self::Type(T::ir_type())
    }

    pub fn scalar_type<T: Scalar>(_: Slot<T>) -> Self {
        Self::Type(T::ir_type())
    }

    /// `Block::shared` has a limit of its own.
    pub fn shared_type<T: Value>(_: Slot<T>) -> Self {
        Self::Type(T::ir_type())
    }

    pub fn resource_type<R: Resource>(_: Slot<R>) -> Self {
        Self::Type(R::ir_type())
    }

    pub fn literal<T: Value>(value: T) -> Self {
        const { check_arrays::<T>() };
        Self::Literal(Immediate::new(value))
    }

    pub fn helper<F: Describe>(_: Slot<F>) -> Self {
        Self::Helper(Definition::of::<F>())
    }

    pub fn block_size<const THREADS: usize>(_: Slot<Block<THREADS>>) -> Self {
        Self::Threads(THREADS)
    }
}

const fn check_arrays<T: Value>() {
    assert!(T::LARGEST_ARRAY <= MAX_ARRAY_BYTES, "a kernel's array takes at most 4 KiB");
}

/// The macro knows a variable or a label by its name alone, and Rust also by the macro that wrote it. Where
/// a name is shadowed, the kernel's copy checks that both mean the innermost one.
#[derive(Clone, Copy)]
pub struct Innermost;

#[diagnostic::on_unimplemented(
    message = "in a kernel, a macro cannot shadow a name that comes from outside it: rename one of the two"
)]
pub trait IsInnermost: Copy {}
impl IsInnermost for Innermost {}

pub const fn innermost(_: impl IsInnermost) {}

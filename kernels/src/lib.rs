//! The kernel language: what a `#[kernel]` function's native copy calls, and how its syntax tree becomes IR.
//!
//! This crate is internal. It lies below the backends, so that they can use its [`routines`].

// The macro's output names `anyaccel::__private`, of which the part without launch functions is here.
extern crate self as anyaccel;

mod gaps;
mod language;
mod lower;
pub mod reducers;
pub mod routines;
#[cfg(feature = "substitutes")]
mod substitutes;
pub mod syntax;

pub use anyaccel_macros::{Value, formula, kernel};
pub use language::{
    Analytic, Atomic, AtomicNumber, Bitwise, Block, Cast, Input, Integral, Number, Ordered, Output,
    RealFloat,
};
#[cfg(feature = "substitutes")]
pub use substitutes::Substitute;

/// All that the macro's output names.
#[doc(hidden)]
pub mod __private {
    pub use crate::gaps::*;
    pub use crate::language::*;
    pub use crate::lower::program;
    pub use crate::syntax;
    pub use anyaccel_core::kernel::{Program, Row, Scalar, Value};
    pub use anyaccel_core::struct_value;
    pub use std::mem::MaybeUninit;
    pub use std::option::Option::None;
    pub use std::result::Result::{Err, Ok};
    pub use std::vec;
}

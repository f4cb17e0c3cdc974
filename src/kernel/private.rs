//! All that the macro's output names. None of it is a stable interface.
#![allow(missing_docs, clippy::missing_safety_doc)]

pub use super::atomic::Update;
pub use super::input::{Own, Shared};
pub use super::language::*;
pub use super::launch::{Pending, constant, index, input, output, shared, value};
pub use super::texture::Sample;
pub use super::{Analytic, Launch, Number, RealFloat, TensorOrScalar};
pub use crate::{Result, Tensor, TensorRef};
pub use anyaccel_core::kernel::{Describe, Row, Scalar, Source, Value};
pub use std::mem::MaybeUninit;
pub use std::option::Option::None;
pub use std::result::Result::{Err, Ok};
pub use std::string::String;

/// CUDA C knows a variable or a label by its name alone, and Rust also by the macro that wrote it. Where
/// a name is shadowed, the kernel's copy checks that both mean the innermost one.
#[derive(Clone, Copy)]
pub struct Innermost;

#[diagnostic::on_unimplemented(
    message = "in a kernel, a macro cannot shadow a name that comes from outside it: rename one of the two"
)]
pub trait IsInnermost: Copy {}
impl IsInnermost for Innermost {}

pub const fn innermost(_: impl IsInnermost) {}

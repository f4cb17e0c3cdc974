//! All that the macro's output names. None of it is a stable interface.
#![allow(missing_docs, clippy::missing_safety_doc)]

pub use super::atomic::Update;
pub use super::input::{Own, Shared};
pub use super::language::*;
pub use super::launch::{Pending, constant, index, input, output, shared, value};
pub use super::texture::Sample;
pub use super::{Analytic, Launch, Number, RealFloat, TensorOrScalar};
pub use crate::blas::lent as blas;
pub use crate::{Result, Tensor, TensorRef};
pub use anyaccel_core::kernel::{Describe, Row, Scalar, Source, Value};
pub use std::mem::MaybeUninit;
pub use std::option::Option::None;
pub use std::result::Result::{Err, Ok};
pub use std::string::String;

//! Your own steps, written once in Rust and run on every device.
//!
#![doc = include_str!("../../docs/kernels.md")]

pub(crate) mod field;
pub(crate) mod launch;
mod texture;

pub use anyaccel_core::kernel::{Edge, Filter, KernelCode, Value};
pub use anyaccel_kernels::{
    Analytic, Atomic, AtomicNumber, Bitwise, Block, Cast, Input, Integral, Number, Ordered, Output,
    RealFloat, Value,
};
pub use launch::{Launch, TensorOrScalar};
pub use texture::{Texel, Texture};

//! Your own steps, written once in Rust and run on every device.
//!
#![doc = include_str!("../../docs/kernels.md")]

mod atomic;
pub(crate) mod field;
mod input;
mod language;
mod launch;
#[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
mod mingw;
mod number;
#[doc(hidden)]
pub mod private;
pub(crate) mod reducers;
mod texture;

pub use anyaccel_core::kernel::{Edge, Filter, KernelCode};
pub use atomic::{Atomic, AtomicNumber};
pub use input::Input;
pub(crate) use input::Scatter;
pub use launch::{Launch, TensorOrScalar};
pub use number::{Analytic, Cast, Integral, Number, Ordered, RealFloat};
pub use texture::Texture;

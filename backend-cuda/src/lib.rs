//! The CUDA backend of `anyaccel`. It links to nothing: NVIDIA's libraries are found and opened at
//! run time.
//!
//! This crate is internal. Only what `anyaccel` re-exports is a stable interface.

mod api;
mod backend;
mod blas;
mod blocks;
mod call;
mod context;
mod decompose;
mod fft;
mod gpu;
mod graph;
mod handles;
mod kernels;
mod life;
mod loader;
mod logical;
mod memory;
mod portable;
mod product;
mod raw;
mod session;
mod sparse;
mod stream;

pub use backend::{CudaBackend, Settings};
pub use gpu::Gpu;
pub use life::started_before_fork;
pub use loader::{Driver, Installation, Search, describe_libraries};

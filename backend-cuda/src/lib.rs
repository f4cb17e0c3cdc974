//! The CUDA backend of `anyaccel`. It links to nothing: NVIDIA's libraries are found and opened at
//! run time.
//!
//! This crate is internal. Only what `anyaccel` re-exports is a stable interface.

// From the bottom up: `sys`, `loader`, `context`, `ops` and `backend`. Each imports only from those before it.
mod backend;
mod context;
mod loader;
mod ops;
mod sys;

pub use backend::CudaBackend;
pub use context::gpu::Gpu;
pub use context::session::Settings;
pub use loader::{Driver, Installation, Search, describe_libraries};
pub use ops::portable::cuda_c;
pub use sys::life::started_before_fork;

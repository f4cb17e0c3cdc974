//! The backend for any vendor's GPU, through Vulkan, Metal or DirectX 12.
//!
//! This crate is internal. It uses only what `anyaccel::backend` gives any backend: it has memory, one queue and a way
//! to run the IR, and the runtime's portable kernels do the rest.

mod adapters;
mod backend;
mod gpu;
mod half_product;
mod launch;
mod memory;
mod pace;
mod probe;
mod queue;
mod schedule;
mod shader_size;
mod target;
mod transfer;
mod wgsl;

pub use adapters::{Adapter, Class, adapters, started_before_fork};
pub use backend::WgpuBackend;

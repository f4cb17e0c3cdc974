//! Host functions: ndarray in, ndarray out, and the runtime places the work.

pub mod blas;
mod convolution;
mod cost;
mod explain;
mod fft;
pub(crate) mod functions;
mod mirror;
mod pipeline;
mod placement;
mod product;
mod small;
mod solve;
mod tiling;

pub use explain::Placement;
pub(crate) use placement::Placer;
pub use product::MatmulDim;

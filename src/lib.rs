//! Matrix products, FFTs, [BLAS](blas), [dense](linalg) and [sparse] solvers, array operations and your own [kernels](mod@kernel), run on NVIDIA GPUs where
//! one qualifies and on the CPU everywhere else. One binary serves both, and building it needs no CUDA
//! toolkit.
//!
//! *Host functions* such as [`matmul`] and [`rfft`] take and return [`ndarray`] arrays, and the
//! runtime places the work:
//!
//! ```
//! use anyaccel::ndarray::array;
//!
//! let a = array![[1.0f32, 2.0], [3.0, 4.0]];
//! let b = array![[5.0, 6.0], [7.0, 8.0]];
//! assert_eq!(anyaccel::matmul(&a, &b)?, array![[19.0, 22.0], [43.0, 50.0]]);
//! # Ok::<(), anyaccel::Error>(())
//! ```
//!
//! A [`Tensor`] stays on one [`Device`] between operations, which run asynchronously:
//!
//! ```
//! use anyaccel::Device;
//! use anyaccel::ndarray::{array, s};
//!
//! let device = Device::auto()?;
//! let x = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
//! let gram = x.t().matmul(&x)?;
//! let bins = x.slice(s![1.., ..;-1])?.rfft()?;
//! assert_eq!(gram.download()?, array![[10.0, 14.0], [14.0, 20.0]].into_dyn());
//! assert_eq!(bins.shape(), [1, 2]);
//! # Ok::<(), anyaccel::Error>(())
//! ```
//!
//! Both use a default [`Runtime`], made from the environment on first use. `ACCEL=cpu` keeps a
//! program off the GPU, and [`RuntimeBuilder`] lists the other settings.
//!
//! # Errors
//!
//! No input makes a call panic. Besides the errors that each function lists, any call can fail
//! with [`ErrorKind::OutOfMemory`] or a failure of its device, and any that finds a device for
//! itself with [`ErrorKind::InvalidSetting`] or [`ErrorKind::NoDevice`].

// The built-in kernels name this crate as any other does.
extern crate self as anyaccel;

mod backends;
pub mod blas;
pub mod collective;
mod convolution;
mod device;
mod discovery;
mod fft_plan;
mod field;
mod host;
pub mod iterative;
pub mod kernel;
pub mod linalg;
pub mod matrix_market;
mod ops;
mod panels;
pub mod raw;
mod runtime;
pub mod sim;
pub mod sparse;
mod tensor;
pub mod testing;
mod watch;

pub use anyaccel_core::ops::{Family, FftOptions, Form, Norm, Precision, Reduction};
pub use anyaccel_core::{
    DType, DeviceInfo, DeviceKind, Element, Error, ErrorKind, Float, Library, MemoryUsage,
    Priority, Real, Rejection, Result, Version,
};
/// Makes a function a kernel, or with `#[kernel(helper)]` one that kernels can call. The
/// [`kernel`](mod@kernel) module has the manual.
pub use anyaccel_kernels::kernel;
pub use convolution::{ConvolveMode, ConvolveOptions};
pub use device::{CopyStrategy, Device, DeviceStats, Event, PinnedArray, Recording, Stream};
pub use fft_plan::FftPlan;
pub use field::Field;
pub use host::functions::*;
pub use host::{MatmulDim, Placement};
#[doc(hidden)]
pub use kernel::private as __private;
pub use ops::{concatenate, concatenate_into};
pub use panels::Panels;
pub use runtime::{Report, Runtime, RuntimeBuilder, Stats};
pub use tensor::{Tensor, TensorRef, TensorView, TensorViewMut};
pub use watch::Verify;
pub use {half, ndarray, num_complex};

/// What it takes to add a kind of device: implement [`Backend`](backend::Backend) and pass it to
/// [`RuntimeBuilder::backends`]. The example `outside_backend` does that.
pub mod backend {
    pub use anyaccel_core::kernel::LateCheck;
    pub use anyaccel_core::ops::blas::{Matrix, Routine, Storage, Structure, Terms};
    pub use anyaccel_core::ops::{
        Assign, Blas, Combination, Combine, Csr, Decompose, Decomposition, Fft, FftKind, Fill,
        Fold, Gemm, Kernel, Room, Scale, Sparse, SparsePlan, SparseRoutine,
    };
    pub use anyaccel_core::{Address, Backend, Captured, EventId, Operand, StreamId};

    /// The CPU as a backend, to which one whose memory is the host's can pass any call. It has finished
    /// each call when it returns, and takes any stream.
    pub fn cpu() -> std::sync::Arc<dyn Backend> {
        std::sync::Arc::new(anyaccel_cpu::CpuBackend::new(crate::runtime::cores()))
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/array-operations.md")]
#[doc = include_str!("../docs/recording.md")]
#[doc = include_str!("../docs/checking.md")]
#[doc = include_str!("../docs/threads-and-devices.md")]
struct Manual;

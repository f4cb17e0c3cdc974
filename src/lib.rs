//! Matrix products, FFTs, [BLAS](blas), [dense](linalg) and [sparse] solvers, array operations and your own [kernels](mod@kernel), run on a GPU where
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
//! # Fusion
//!
//! An element-wise operation returns at once with a *pending* tensor. When something needs the values, the whole chain
//! runs as one pass over memory, and the temporaries that the program has dropped are never stored.
//!
//! # Errors
//!
//! No input makes a call panic. Besides the errors that each function lists, any call can fail
//! with [`ErrorKind::OutOfMemory`] or a failure of its device, and any that finds a device for
//! itself with [`ErrorKind::InvalidSetting`] or [`ErrorKind::NoDevice`].

// The built-in kernels name this crate as any other does.
extern crate self as anyaccel;

// `scripts/check_layers.py` lists these from the bottom up. Each imports only from those below it.
mod config;
mod device;
pub mod dlpack;
pub mod kernel;
mod multi;
pub mod npy;
mod ops;
pub mod raw;
mod runtime;
mod solvers;
mod tensor;

pub use anyaccel_core::ops::{Family, FftOptions, Form, Norm, Precision, Reduction};
pub use anyaccel_core::{
    Axes, AxisIndex, Capabilities, DType, DeviceInfo, DeviceKind, Element, Error, ErrorKind, Float,
    Library, MemoryUsage, Priority, Real, Rejection, Result, Version,
};
/// Computes an expression of tensors and numbers, with one `?` for all its steps.
///
/// ```
/// use anyaccel::{Device, Keep, formula, ndarray::array};
///
/// let x = Device::auto()?.upload(&array![[1.0f32, 3.0], [0.0, 4.0]])?;
/// let (gain, mean) = (2.0, x.mean_axes(Keep([-1]))?);
/// let y = formula!(gain * (x - mean).abs() / x.max() - 1)?;
/// assert_eq!(y.download()?, array![[-0.5, -0.5], [0.0, 0.0]].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// - It has `+`, `-`, `*`, `/`, brackets, and calls of methods and functions, whose arguments are ordinary Rust.
/// - Variables and fields are borrowed, so they need no `&`, and no call needs a `?`.
/// - A literal takes the type of the elements, so `1` serves for floats too.
/// - The result is a new tensor, and the first error ends the formula.
pub use anyaccel_kernels::formula;
/// Makes a function a kernel, or with `#[kernel(helper)]` one that kernels can call. The
/// [`kernel`](mod@kernel) module has the manual.
pub use anyaccel_kernels::kernel;
pub use config::{CopyStrategy, Fusion, Verify};
pub use device::{Device, DeviceStats, Event, PinnedArray, Recording, Stream};
pub use kernel::field::Field;
pub use multi::{Panels, collective};
pub use ops::convolution::{ConvolveMode, ConvolveOptions};
pub use ops::{
    AttentionOptions, FftPlan, Keep, Metric, PadMode, ReducedAxes, SearchSide, Unique, Window,
    attention, attention_with, blas, concatenate, concatenate_into, einsum, stack, tensordot,
};
pub use runtime::host::functions::*;
pub use runtime::host::{MatmulDim, Placement};
pub use runtime::{Report, Runtime, RuntimeBuilder, Stats, sim, testing};
pub use solvers::{iterative, linalg, matrix_market, sparse};
pub use tensor::{
    Indexing, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut, broadcast_together, meshgrid,
};
pub use {half, ndarray, num_complex};

/// What the `#[kernel]` macro's output, the drop-in BLAS and the cluster crate use. None of it is a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::kernel::launch::{
        Launch, Pending, TensorOrScalar, constant, index, input, output, resource, value,
    };
    pub use crate::npy::parts::{PartReader, SharedDraft, write_part};
    pub use crate::ops::formula;
    pub use crate::runtime::host::blas;
    pub use crate::{Result, Tensor, TensorRef};
    pub use anyaccel_kernels::__private::*;
}

/// What it takes to add a kind of device.
///
#[doc = include_str!("../docs/backends.md")]
pub mod backend {
    pub use anyaccel_core::kernel::{
        Fault, Immediate, KernelCode, KernelId, KernelIr, LateCheck, LoopNest, ReducerIr,
        RowReductionIr, TexelValues, Texels, Traversal,
    };
    pub use anyaccel_core::ops::blas::{Matrix, Routine, Storage, Structure, Terms};
    pub use anyaccel_core::ops::{
        AllocateEntries, Argument, Assign, Blas, Csr, Decompose, Decomposition, Fft, FftKind, Fill,
        Gemm, Kernel, Results, Scale, Sparse, SparseBinary, SparseOperator, SparsePlan,
        SparseRoutine,
    };
    pub use anyaccel_core::{
        Address, Backend, Budget, Captured, Compiler, EventId, Graphs, Location, Operand, Peers,
        PlanCache, Queued, Routines, StreamId, Streams, ir,
    };
    #[cfg(feature = "substitutes")]
    pub use anyaccel_kernels::Substitute;

    /// The CPU as a backend, to which one whose memory is the host's can pass any call. It has finished
    /// each call when it returns, and takes any stream.
    pub fn cpu() -> std::sync::Arc<dyn Backend> {
        std::sync::Arc::new(anyaccel_cpu::CpuBackend::new(crate::config::cores()))
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/array-operations.md")]
#[doc = include_str!("../docs/fusion.md")]
#[doc = include_str!("../docs/recording.md")]
#[doc = include_str!("../docs/checking.md")]
#[doc = include_str!("../docs/threads-and-devices.md")]
struct Manual;

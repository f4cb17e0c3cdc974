//! Hand-written GPU code, paired with a closure for every other device.

use super::arguments::{self, Arguments, Given, Kind};
use crate::{Device, Result};
use anyaccel_core::kernel::{Immediate, Language, RawCode, RawLaunch};
use anyaccel_core::{bail, error};
use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_THREADS: [u32; 3] = [1024, 1024, 64];
const COVERING_THREADS: u32 = 256;

/// A raw launch's blocks and threads, as x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

impl Grid {
    /// With no blocks, a launch does nothing.
    pub fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// The fewest blocks of 256 threads along x that have `threads` in all.
    pub fn covering(threads: usize) -> Self {
        let blocks = threads.div_ceil(COVERING_THREADS as usize).try_into().unwrap_or(u32::MAX);
        Self::new([blocks, 1, 1], [COVERING_THREADS, 1, 1])
    }

    /// Gives each block dynamic shared memory.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    fn check(&self) -> Result<()> {
        let fits = |sizes: [u32; 3], most: [u32; 3]| {
            sizes.iter().zip(most).all(|(&size, most)| size <= most)
        };
        let Self { blocks, threads, .. } = *self;
        if !(fits(blocks, MAX_BLOCKS)
            && fits(threads, MAX_THREADS)
            && (1..=1024).contains(&threads.iter().product::<u32>()))
        {
            bail!(
                InvalidArgument,
                "a grid has up to {MAX_BLOCKS:?} blocks of up to {MAX_THREADS:?} threads, and 1 to 1024 in each, not {blocks:?} of {threads:?}"
            );
        }
        Ok(())
    }
}

/// A function in CUDA C or PTX. Each GPU compiles it on first use, CUDA C through the kernel cache.
///
/// ```
/// use anyaccel::raw::{Grid, RawKernel};
///
/// let source = r#"extern "C" __global__ void twice(const float* x, float* y, unsigned n) {
///     unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
///     if (i < n) y[i] = 2 * x[i];
/// }"#;
/// let twice = RawKernel::cuda_c(source, "twice")?;
/// let device = anyaccel::Device::auto()?;
/// let (x, mut y) = (device.ones::<f32>([1000])?, device.zeros::<f32>([1000])?);
/// // SAFETY: the arguments are those that it declares, and it stays below `n`.
/// unsafe {
///     twice.launch(&device, Grid::covering(1000), (&x, &mut y, 1000u32), |(x, y, _)| {
///         y.iter_mut().zip(x).for_each(|(y, x)| *y = 2.0 * x);
///     })?;
/// }
/// assert_eq!(y.sum()?.item()?, 2000.0);
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone)]
pub struct RawKernel(Arc<RawCode>);

impl RawKernel {
    /// CUDA C++17 that includes no headers. The function `entry` is `extern "C"`.
    pub fn cuda_c(source: &str, entry: &str) -> Result<Self> {
        Self::new(Language::CudaC, source, entry)
    }

    /// PTX, such as `nvcc -ptx` and the Rust CUDA project write.
    pub fn ptx(text: &str, entry: &str) -> Result<Self> {
        Self::new(Language::Ptx, text, entry)
    }

    fn new(language: Language, text: &str, entry: &str) -> Result<Self> {
        let [text, entry] = [text, entry].map(|text| {
            CString::new(text).map_err(|cause| {
                error!(InvalidArgument, "raw code cannot be passed to CUDA: {cause}")
            })
        });
        Ok(Self(Arc::new(RawCode { language, text: text?, entry: entry? })))
    }

    /// Queues the function on a CUDA device, in order with the other uses of its tensors. On any
    /// other device it calls `on_cpu` at once, with the tensors as slices.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a grid past CUDA's limits, and on a GPU
    /// for code that does not compile, with the compiler's messages.
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless each tensor is row-major with no gaps.
    ///
    /// # Safety
    ///
    /// The arguments match the function's parameters. It stays within its tensors, writes only the
    /// mutable ones, and leaves valid values there. A bad access loses every GPU of the process.
    pub unsafe fn launch<A: Arguments>(
        &self,
        device: &Device,
        grid: Grid,
        arguments: A,
        on_cpu: impl for<'a> FnOnce(A::OnCpu<'a>),
    ) -> Result<()> {
        let (given, mut on_cpu) = (arguments.given(), Some(on_cpu));
        // SAFETY: the user guarantees that the code keeps within its arguments, and the closure is given the tensors on the host.
        unsafe {
            self.submit(device, grid, &given, &mut |operands| {
                if let Some(on_cpu) = on_cpu.take() {
                    on_cpu(arguments.on_cpu(operands));
                }
            })
        }
    }

    unsafe fn submit(
        &self,
        device: &Device,
        grid: Grid,
        given: &[Given<'_>],
        on_cpu: &mut dyn FnMut(&[anyaccel_core::Operand]),
    ) -> Result<()> {
        grid.check()?;
        let accesses = arguments::accesses(given)?;
        let value = |Given(argument): &Given<'_>| match argument {
            Kind::Tensor(access) => {
                Immediate::new(access.view.stored().address().as_ptr::<u8>().addr() as u64)
            }
            Kind::Value(value) => value.clone(),
        };
        let values: Vec<_> = given.iter().map(value).collect();
        let parameters: Vec<_> =
            values.iter().map(|value| value.bytes().as_ptr().cast_mut().cast()).collect();
        let Grid { blocks, threads, shared_bytes } = grid;
        let launch = RawLaunch {
            code: &self.0,
            grid: blocks,
            block: threads,
            shared_bytes,
            parameters: &parameters,
        };
        // SAFETY: the caller vouches for the code, and the arguments' borrows for the rights.
        unsafe { device.launch_raw(&launch, &accesses, on_cpu) }
            .map_err(|error| error.context(format_args!("{self:?}")))
    }
}

impl fmt::Debug for RawKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawKernel({})", self.0.entry.to_string_lossy())
    }
}

//! For existing CUDA code: hand-written kernels, and memory and streams shared with other libraries.
//!
//! anyaccel works in each GPU's primary context, as the CUDA runtime, cudarc and cust do, so their
//! pointers and streams are valid here and ours there. Pointers are `CUdeviceptr`s.

mod arguments;
mod kernel;

pub use anyaccel_core::kernel::NativeStream;
pub use arguments::{Argument, Arguments};
pub use kernel::{Grid, RawKernel};

use crate::device::{Access, Buffer};
use crate::{Device, Element, Result, Tensor, TensorRef};
use anyaccel_core::{Address, Layout, Operand, bail, error};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Gives another library tensors' addresses, and the stream on which to queue its work on them.
///
/// That work comes after all earlier uses of the tensors, and later uses come after it. The addresses
/// and the stream are not to be used once `work` has returned. During it, the context is current.
///
/// ```no_run
/// # fn launch_with_cudarc(stream: *mut std::ffi::c_void, x: u64, y: u64) {}
/// let device = anyaccel::Device::auto()?;
/// let (x, mut y) = (device.ones::<f32>([1000])?, device.zeros::<f32>([1000])?);
/// anyaccel::raw::lend(&device, (&x, &mut y), |on, (x, y)| launch_with_cudarc(on.stream(), x, y))?;
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// # Errors
///
/// [`Unsupported`](crate::ErrorKind::Unsupported) unless it is a CUDA device, and
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless each tensor is row-major with no gaps.
/// A tensor that comes of a kernel that can fault is awaited first, and may give its
/// [`KernelFault`](crate::ErrorKind::KernelFault).
pub fn lend<A: Arguments, R>(
    device: &Device,
    arguments: A,
    work: impl FnOnce(NativeStream, A::Pointers) -> R,
) -> Result<R> {
    let accesses = arguments::accesses(&arguments.given())?;
    device.check_cuda()?;
    lend_for(device, &accesses, |stream| {
        work(stream.expect("a CUDA device has streams"), arguments.pointers())
    })
}

/// [`lend`] for lists of row-major tensors, on the CPU too. `work` gets the inputs' addresses, and then the outputs'.
#[doc(hidden)]
pub fn lend_all<T: Element, R>(
    device: &Device,
    inputs: &[&TensorRef<T>],
    outputs: &mut [&mut TensorRef<T>],
    work: impl FnOnce(Option<NativeStream>, &[*mut u8]) -> R,
) -> Result<R> {
    let given = inputs.iter().map(Argument::given).chain(outputs.iter().map(Argument::given));
    let accesses = arguments::accesses(&Vec::from_iter(given))?;
    let addresses = Vec::from_iter(accesses.iter().map(|own| own.view.stored().address().as_ptr()));
    lend_for(device, &accesses, |stream| work(stream, &addresses))
}

fn lend_for<R>(
    device: &Device,
    accesses: &[Access<'_>],
    work: impl FnOnce(Option<NativeStream>) -> R,
) -> Result<R> {
    let (mut work, mut outcome) = (Some(work), None);
    device.lend(accesses, &mut |stream| {
        // What it queued before a panic must still be waited for.
        outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(|| work(stream))));
    })?;
    let outcome = outcome.ok_or_else(|| error!(DeviceFailure, "{device} gave no stream"))?;
    Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Uses another library's row-major array as a tensor during `work`, with no copy.
///
/// Work on the tensor comes after all that is queued on `stream`, and what is queued there later comes
/// after it. The host waits only if a kernel that can fault has had a part in the contents.
///
/// # Errors
///
/// [`Unsupported`](crate::ErrorKind::Unsupported) unless it is a CUDA device, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the pointer is null or not aligned to an
/// element's size. [`KernelFault`](crate::ErrorKind::KernelFault) if such a kernel did fault.
///
/// # Safety
///
/// The memory and the `CUstream` belong to the device's context. The memory holds values of `T` in this
/// shape, and all its other uses, and its freeing, are in order with the stream.
pub unsafe fn borrow<T: Element, R>(
    device: &Device,
    pointer: u64,
    shape: impl AsRef<[usize]>,
    stream: *mut c_void,
    work: impl FnOnce(&mut TensorRef<T>) -> R,
) -> Result<R> {
    let layout = Layout::contiguous(shape.as_ref())?;
    if !layout.is_empty() && (pointer == 0 || !pointer.is_multiple_of(size_of::<T>() as u64)) {
        bail!(InvalidArgument, "{pointer:#x} is not the aligned address of a {}", T::DTYPE);
    }
    let operand = Operand::new(
        Address::new(std::ptr::without_provenance::<u8>(pointer as usize)),
        T::DTYPE,
        layout,
    );
    // SAFETY: the user guarantees that the stream and the memory stay live until this returns.
    let loan = unsafe { device.borrow(&operand, stream)? };
    let outcome =
        work(&mut Tensor::new(Buffer { storage: loan.storage.clone(), region: operand.region() }));
    loan.end().map(|()| outcome)
}

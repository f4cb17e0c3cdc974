//! Passes tensors to and from other array libraries with no copy.
//!
#![doc = include_str!("../../docs/dlpack.md")]

mod abi;
mod export;
mod import;

pub use abi::Managed;
pub use export::Export;
pub use import::{Imported, import};

use crate::{Device, DeviceKind, Result, Runtime};
use abi::{CPU, CUDA, PINNED};
use anyaccel_core::error;
use std::ffi::c_void;

/// DLPack's type and number of a device.
///
/// # Errors
///
/// [`Unsupported`](crate::ErrorKind::Unsupported) unless it is the CPU or a CUDA GPU.
pub fn location(device: &Device) -> Result<(i32, i32)> {
    let ordinal = || device.name().strip_prefix("cuda:")?.parse().ok();
    match device.info().kind() {
        DeviceKind::Cpu => Some((CPU, 0)),
        DeviceKind::Cuda => ordinal().map(|ordinal| (CUDA, ordinal)),
        _ => None,
    }
    .ok_or_else(|| {
        error!(Unsupported, "no other library can reach {device}: copy the tensor to the CPU")
    })
}

/// The runtime's device that has this type and number. Pinned memory is the CPU's.
///
/// # Errors
///
/// [`NoDevice`](crate::ErrorKind::NoDevice) if the runtime has not selected it.
pub fn device_at(runtime: &Runtime, wanted: (i32, i32)) -> Result<Device> {
    if without_pinning(wanted).0 == CPU {
        return Ok(runtime.cpu().clone());
    }
    let is_there = |device: &&Device| location(device).is_ok_and(|own| own == wanted);
    runtime.devices().iter().find(is_there).cloned().ok_or_else(|| {
        let reason = runtime.report().reason().to_owned();
        error!(NoDevice, "the array is on {}, which is not in use: {reason}", describe(wanted))
    })
}

/// The `CUstream` that this thread's work goes to, for a producer to make its array ready on. The CPU has none.
///
/// # Errors
///
/// Those of [`location`].
pub fn stream(device: &Device) -> Result<Option<*mut c_void>> {
    match location(device)?.0 {
        CPU => Ok(None),
        _ => crate::raw::lend(device, (), |on, ()| Some(on.stream())),
    }
}

fn without_pinning(location: (i32, i32)) -> (i32, i32) {
    if matches!(location.0, CPU | PINNED) { (CPU, 0) } else { location }
}

fn describe((kind, number): (i32, i32)) -> String {
    match kind {
        CPU | PINNED => "the CPU".into(),
        CUDA => format!("cuda:{number}"),
        _ => format!("device {number} of DLPack's type {kind}"),
    }
}

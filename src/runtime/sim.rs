//! Simulated GPUs, for developing and testing multi-GPU programs without the hardware.
//!
//! Each has its own memory and truly asynchronous streams, and the CPU computes for it.
//! `ACCEL=sim:N` gives any program N of them. A [`Simulation`] adds delays, missing links and faults:
//!
//! ```
//! use anyaccel::sim::{Fault, Simulation, When};
//! use anyaccel::{ErrorKind, Runtime};
//!
//! let simulation = Simulation::new(2).fault(1, Fault::OutOfMemory, When::Nth(2));
//! let runtime = Runtime::builder().ignore_environment().simulate(simulation).build()?;
//! let flaky = &runtime.devices()[1];
//! let first = flaky.zeros::<f32>([8])?;
//! assert_eq!(first.try_clone().unwrap_err().kind(), ErrorKind::OutOfMemory);
//! # Ok::<(), anyaccel::Error>(())
//! ```
//!
//! They show nothing about speed, scaling, priorities or real links.

pub use anyaccel_sim::{Fault, Simulation, When};

use crate::{Device, Result};
use anyaccel_core::error;
use anyaccel_sim::{Paused, SimBackend};
use std::any::Any;
use std::fmt;

fn simulated(device: &Device) -> Result<&SimBackend> {
    let backend: &dyn Any = device.backend()?;
    backend
        .downcast_ref()
        .ok_or_else(|| error!(InvalidArgument, "{device} is not a simulated device"))
}

/// Makes a fault strike at its next chance on a device.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the device is not simulated.
pub fn inject(device: &Device, fault: Fault) -> Result<()> {
    simulated(device).map(|backend| backend.inject(fault))
}

/// Stops the stream that this thread's work on a device is going to, until the guard is dropped, so
/// that a test can look at work in flight without depending on timing.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the device is not simulated.
pub fn pause(device: &Device) -> Result<Pause> {
    let backend = simulated(device)?;
    // SAFETY: the current stream is this backend's, and stays live while the device is borrowed.
    Ok(Pause { _held: unsafe { backend.pause(device.current_stream()?) } })
}

/// Lets a [paused](pause) stream go on when it is dropped. Awaiting its work before then
/// never returns.
#[must_use]
pub struct Pause {
    _held: Paused,
}

impl fmt::Debug for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pause").finish_non_exhaustive()
    }
}

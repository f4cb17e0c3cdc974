//! What every part of `anyaccel` shares: element types, layouts, errors, validated operation
//! descriptors and the [`Backend`] trait.
//!
//! This crate is internal. Only what `anyaccel` re-exports is a stable interface.

mod axis;
mod backend;
mod budget;
mod cache;
mod capabilities;
mod dtype;
mod error;
pub mod host_memory;
mod info;
pub mod kernel;
mod layout;
mod loops;
mod operand;
pub mod ops;
pub mod process;
mod region;
mod report;

pub use anyaccel_ir as ir;
pub use axis::{Axes, AxisIndex, AxisList, even_range, resolve_axes, resolve_axis};
pub use backend::{
    Backend, Captured, Compiler, CudaInterop, EventId, Graphs, Peers, Priority, Queued, Routines,
    StreamId, Streams,
};
pub use budget::Budget;
pub use cache::PlanCache;
pub use capabilities::Capabilities;
pub use dtype::{DType, Element, Float, Real};
pub use error::{Error, ErrorKind, Result};
pub use info::{DeviceInfo, DeviceKind, MemoryUsage, Version};
pub use layout::{Dims, Layout, MAX_RANK, broadcast_shapes};
pub use loops::Loops;
pub use operand::{Address, Location, Operand};
pub use region::Region;
pub use report::{Library, Rejection};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays valid if a holder panics, as all of ours does.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows a number of bytes in the largest binary unit that it fills.
pub fn format_bytes(bytes: u128) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match (bytes.max(1).ilog2() as usize / 10).min(UNITS.len()) {
        0 => format!("{bytes} bytes"),
        power => format!("{:.1} {}", bytes as f64 / 1024f64.powi(power as i32), UNITS[power - 1]),
    }
}

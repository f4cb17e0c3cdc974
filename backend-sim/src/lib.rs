//! The simulated GPUs of `anyaccel`. Each wraps a synchronous backend that computes in host memory, and adds
//! asynchronous streams, checked memory and injected faults.
//!
//! This crate is internal. Only what `anyaccel` re-exports is a stable interface.

mod backend;
mod damage;
mod faults;
mod memory;
mod simulation;
mod stream;

pub use backend::{Paused, SimBackend, devices};
pub use simulation::{Fault, MAX_DEVICES, Simulation, When};

//! Work that spans several devices, or does not fit one.

pub mod collective;
mod panels;

pub use panels::Panels;

//! Backends that wrap another backend.

pub(crate) mod sim;

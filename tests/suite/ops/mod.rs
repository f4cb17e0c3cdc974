//! The array operations, against ndarray and plain loops.

mod constructors;
mod elementwise;
mod indexing;
mod reductions;

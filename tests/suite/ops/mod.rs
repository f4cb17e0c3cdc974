//! The array operations, against ndarray and plain loops.

mod axes;
mod constructors;
mod elementwise;
mod indexing;
mod reductions;

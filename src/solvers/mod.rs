//! Dense, sparse and iterative solvers, and the files that their matrices come in.

pub mod iterative;
pub mod linalg;
pub mod matrix_market;
pub mod sparse;

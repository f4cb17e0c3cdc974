//! The Fortran and CBLAS symbols of Netlib's reference BLAS, with 32-bit integers, on anyaccel's
//! default runtime. `docs/libblas.md` is the manual.
//!
//! Each routine is written once, for every type and for both interfaces, and `abi` exports it under
//! all its names. Every function here is unsafe as BLAS is: the caller promises that each array
//! is as large as the other arguments say, and that nothing else uses the outputs.
#![allow(clippy::too_many_arguments, reason = "they are BLAS's")]

mod abi;
mod call;
mod errors;
mod level1;
mod level2;
mod level3;
mod scalars;
#[cfg(test)]
mod tests;

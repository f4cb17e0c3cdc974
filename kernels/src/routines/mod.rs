//! Portable routines: operations written as kernels, for any backend that has no faster way of its own.
//!
//! Each function describes launches on operands that have been validated, and that are not empty.
#![allow(clippy::eq_op)]

/// Evaluates `$work` with `$type` as the Rust type of a `DType` that BLAS takes.
macro_rules! with_field {
    ($dtype:expr, |$type:ident| $work:expr) => {
        with_type!($dtype, $type, $work, F32 f32, F64 f64, Complex32 num_complex::Complex32, Complex64 num_complex::Complex64)
    };
}

/// Evaluates `$work` with `$type` as the Rust type of a `DType`.
macro_rules! with_type {
    ($dtype:expr, |$type:ident| $work:expr) => {
        with_type!($dtype, $type, $work, F32 f32, F64 f64, Complex32 Complex32, Complex64 Complex64, F16 f16, BF16 bf16,
            I32 i32, I64 i64, U32 u32, U8 u8, Bool bool)
    };
    ($dtype:expr, $type:ident, $work:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $(anyaccel_core::DType::$variant => {
                type $type = $rust;
                $work
            })*
            other => unreachable!("{other} is missing from this list"),
        }
    };
}

mod blas;
mod elementwise;
mod fft;
mod hermitian;
mod plan;
mod product;
mod reductions;
mod sparse;
mod strides;
#[cfg(test)]
mod tests;
mod transpose;

pub use elementwise::{conjugate, copy, fill, identity_program, plain_copy, scale};
pub use hermitian::hermitian;
pub use plan::{Allocate, portable};
pub use reductions::{fold, reduce_vector};

//! One tile on one thread, for the types that the processor computes in.

use super::{Matrix, Tile};
use anyaccel_core::Float;
use anyaccel_core::ops::blas::Triangle;
use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};

pub(super) trait Native: Float + faer::traits::ComplexField {
    /// Does the product and returns true, if our own kernel is the faster one for it.
    unsafe fn multiply_in_strips(
        tile: &Tile,
        conjugate: [bool; 2],
        alpha: Complex64,
        accumulate: bool,
        needed: Option<Triangle>,
    ) -> bool;
}

macro_rules! natives {
    ($($type:ty = [$real:ty; $parts:literal]),*) => {$(
        impl Native for $type {
            #[inline(always)]
            #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
            unsafe fn multiply_in_strips(tile: &Tile, conjugate: [bool; 2], alpha: Complex64, accumulate: bool, needed: Option<Triangle>) -> bool {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the caller vouches for the tile, whose elements have these parts.
                return unsafe {
                    let alpha = [alpha.re as $real, alpha.im as $real];
                    let task = super::blocking::Task { alpha, conjugate, accumulate, needed };
                    super::blocking::multiply::<$real, $parts>(tile, task)
                };
                #[cfg(not(target_arch = "x86_64"))]
                false
            }
        }
    )*};
}
natives!(f32 = [f32; 1], f64 = [f64; 1], Complex32 = [f32; 2], Complex64 = [f64; 2]);

/// `c = alpha · a · b`, added to `c` if `accumulate`.
///
/// # Safety
///
/// The matrices are valid host memory of type `T`, and nothing else uses `c`.
#[inline(always)]
pub(super) unsafe fn multiply<T: Native>(
    tile: &Tile,
    conjugate: [bool; 2],
    alpha: T,
    accumulate: bool,
) {
    // SAFETY: the caller makes the same promise.
    unsafe {
        if !T::multiply_in_strips(tile, conjugate, alpha.widen(), accumulate, None) {
            multiply_by_faer(tile, conjugate, alpha, accumulate);
        }
    }
}

#[inline(never)]
unsafe fn multiply_by_faer<T: Native>(
    tile: &Tile,
    conjugate: [bool; 2],
    alpha: T,
    accumulate: bool,
) {
    let [c, a, b] = tile;
    let [conjugate_a, conjugate_b] = conjugate.map(|yes| if yes { Conj::Yes } else { Conj::No });
    let accumulate = if accumulate { Accum::Add } else { Accum::Replace };
    // SAFETY: the caller vouches for the matrices, and faer reads `c` only to accumulate.
    let (c, a, b) = unsafe {
        let view = |x: &Matrix| {
            MatRef::<T>::from_raw_parts(
                x.at(0, 0),
                x.rows,
                x.columns,
                x.row_stride,
                x.column_stride,
            )
        };
        let c = MatMut::<T>::from_raw_parts_mut(
            c.at(0, 0),
            c.rows,
            c.columns,
            c.row_stride,
            c.column_stride,
        );
        (c, view(a), view(b))
    };
    matmul_with_conj(c, accumulate, a, conjugate_a, b, conjugate_b, alpha, Par::Seq);
}

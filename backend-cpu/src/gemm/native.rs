//! One tile on one thread, for the types that the processor computes in: by our own loops, by
//! matrixmultiply or by faer, whichever `benches` found fastest.

use super::{Matrix, Tile};
use anyaccel_core::Float;
use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};

type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub(super) trait Native: Float + faer::traits::ComplexField {
    const MATRIXMULTIPLY: Option<Gemm<Self>>;

    /// Does the product and returns true, if our own loops are the faster ones for it.
    #[cfg(target_arch = "x86_64")]
    unsafe fn multiply_in_strips(
        tile: &Tile,
        conjugate: [bool; 2],
        alpha: Complex64,
        accumulate: bool,
    ) -> bool;
}

macro_rules! natives {
    ($($type:ty = [$real:ty; $parts:literal], $gemm:expr;)*) => {$(
        impl Native for $type {
            const MATRIXMULTIPLY: Option<Gemm<Self>> = $gemm;

            #[inline(always)]
            #[cfg(target_arch = "x86_64")]
            unsafe fn multiply_in_strips(tile: &Tile, conjugate: [bool; 2], alpha: Complex64, accumulate: bool) -> bool {
                let task = super::blocking::Task { alpha: [alpha.re as $real, alpha.im as $real], conjugate, accumulate };
                // SAFETY: the caller vouches for the tile, whose elements have these parts.
                unsafe { super::blocking::multiply::<$real, $parts>(tile, task) }
            }
        }
    )*};
}
natives! {
    f32 = [f32; 1], Some(matrixmultiply::sgemm);
    f64 = [f64; 1], Some(matrixmultiply::dgemm);
    Complex32 = [f32; 2], None;
    Complex64 = [f64; 2], None;
}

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
    // SAFETY: the caller gives valid host memory, and no other thread uses the output.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if T::multiply_in_strips(tile, conjugate, alpha.widen(), accumulate) {
            return;
        }
        multiply_by_library(tile, conjugate, alpha, accumulate)
    }
}

/// matrixmultiply allocates and packs both factors whatever their size, so with AVX2 it catches up with faer
/// only on large products. faer's AVX-512 is faster throughout.
fn suits_matrixmultiply([c, a, _]: &Tile) -> bool {
    let sides = [c.rows, c.columns, a.columns];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && (c.row_stride == 1 || c.column_stride == 1) {
        return !is_x86_feature_detected!("avx512f") && sides.iter().all(|&side| side >= 512);
    }
    sides.iter().all(|&side| side >= 8) && sides.iter().any(|&side| side > 64)
}

#[inline(never)]
unsafe fn multiply_by_library<T: Native>(
    tile: &Tile,
    conjugate: [bool; 2],
    alpha: T,
    accumulate: bool,
) {
    let ([c, a, b], beta) = (tile, T::narrow(f64::from(accumulate).into()));
    // SAFETY: the caller vouches for the matrices, and both libraries read `c` only to accumulate.
    unsafe {
        if let Some(gemm) = T::MATRIXMULTIPLY.filter(|_| suits_matrixmultiply(tile)) {
            #[rustfmt::skip]
            return gemm(
                c.rows, a.columns, c.columns,
                alpha, a.at(0, 0), a.row_stride, a.column_stride, b.at(0, 0), b.row_stride, b.column_stride,
                beta, c.at(0, 0), c.row_stride, c.column_stride,
            );
        }
        let factor = |x: &Matrix| {
            MatRef::from_raw_parts(x.at(0, 0), x.rows, x.columns, x.row_stride, x.column_stride)
        };
        let c = MatMut::from_raw_parts_mut(
            c.at(0, 0),
            c.rows,
            c.columns,
            c.row_stride,
            c.column_stride,
        );
        let [conjugate_a, conjugate_b] =
            conjugate.map(|yes| if yes { Conj::Yes } else { Conj::No });
        let accumulate = if accumulate { Accum::Add } else { Accum::Replace };
        matmul_with_conj(
            c,
            accumulate,
            factor(a),
            conjugate_a,
            factor(b),
            conjugate_b,
            alpha,
            Par::Seq,
        );
    }
}

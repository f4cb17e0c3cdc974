//! One tile on one thread, for the types that the processor computes in: by our own loops, by
//! matrixmultiply or by faer, whichever `benches` found fastest.

use super::{Matrix, Tile};
use anyaccel_core::Float;
use anyaccel_core::ops::blas::Triangle;
use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::matmul::triangular::{self, BlockStructure};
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
                let task = super::unpacked::Task { alpha: [alpha.re as $real, alpha.im as $real], conjugate, accumulate };
                // SAFETY: the caller vouches for the tile, whose elements have these parts.
                unsafe { super::unpacked::multiply::<$real, $parts>(tile, task) }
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
    // SAFETY: the caller makes the same promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if T::multiply_in_strips(tile, conjugate, alpha.widen(), accumulate) {
            return;
        }
        multiply_by_library(tile, conjugate, alpha, accumulate)
    }
}

/// matrixmultiply allocates and packs both factors whatever their size, and faer's AVX-512 is faster.
fn suits_matrixmultiply([c, a, _]: &Tile) -> bool {
    let sides = [c.rows, c.columns, a.columns];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && (c.row_stride == 1 || c.column_stride == 1) {
        return !is_x86_feature_detected!("avx512f") && sides.iter().all(|&side| side >= 128);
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
        let (c, accumulate, [(a, conjugate_a), (b, conjugate_b)]) =
            for_faer(tile, conjugate, accumulate);
        matmul_with_conj(c, accumulate, a, conjugate_a, b, conjugate_b, alpha, Par::Seq);
    }
}

/// [`multiply`] for one triangle of `c`, which is square. It needs the same.
pub(super) unsafe fn multiply_triangle<T: Native>(
    tile: &Tile,
    conjugate: [bool; 2],
    alpha: Complex64,
    accumulate: bool,
    needed: Triangle,
) {
    // SAFETY: the caller makes the same promise.
    let (c, accumulate, [(a, conjugate_a), (b, conjugate_b)]) =
        unsafe { for_faer::<T>(tile, conjugate, accumulate) };
    let (whole, part) = match needed {
        Triangle::Lower => (BlockStructure::Rectangular, BlockStructure::TriangularLower),
        Triangle::Upper => (BlockStructure::Rectangular, BlockStructure::TriangularUpper),
    };
    triangular::matmul_with_conj(
        c,
        part,
        accumulate,
        a,
        whole,
        conjugate_a,
        b,
        whole,
        conjugate_b,
        T::narrow(alpha),
        Par::Seq,
    );
}

type Factor<'a, T> = (MatRef<'a, T>, Conj);

/// # Safety
///
/// As for [`multiply`], for as long as the tile is borrowed.
unsafe fn for_faer<T: Native>(
    [c, a, b]: &Tile,
    conjugate: [bool; 2],
    accumulate: bool,
) -> (MatMut<'_, T>, Accum, [Factor<'_, T>; 2]) {
    // SAFETY: the caller vouches for the matrices.
    unsafe {
        let factor = |x: &Matrix, is_conjugated: bool| {
            let view = MatRef::from_raw_parts(
                x.at(0, 0),
                x.rows,
                x.columns,
                x.row_stride,
                x.column_stride,
            );
            (view, if is_conjugated { Conj::Yes } else { Conj::No })
        };
        (
            MatMut::from_raw_parts_mut(
                c.at(0, 0),
                c.rows,
                c.columns,
                c.row_stride,
                c.column_stride,
            ),
            if accumulate { Accum::Add } else { Accum::Replace },
            [factor(a, conjugate[0]), factor(b, conjugate[1])],
        )
    }
}

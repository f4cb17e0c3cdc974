//! One tile on one thread, for the types that the processor computes in.

use super::{Matrix, Tile};
use anyaccel_core::Float;
use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};

pub(super) trait Native: Float + faer::traits::ComplexField {}

impl Native for f32 {}
impl Native for f64 {}
impl Native for Complex32 {}
impl Native for Complex64 {}

/// `c = alpha · a · b`, added to `c` if `accumulate`.
///
/// # Safety
///
/// The matrices are valid host memory of type `T`, and nothing else uses `c`.
#[inline]
pub(super) unsafe fn multiply<T: Native>(
    [c, a, b]: &Tile,
    conjugate: [bool; 2],
    alpha: T,
    accumulate: bool,
) {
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

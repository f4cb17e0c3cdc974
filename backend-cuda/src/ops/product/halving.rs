//! Cuts a large level-3 routine into halves, so that the split product does most of its arithmetic.

use super::{Kernels, split};
use crate::context::call::Call;
use crate::ops::blas;
use anyaccel_core::Result;
use anyaccel_core::ops::Op;
use anyaccel_core::ops::blas::{Blas, Routine};

/// The least triangle that is left to cuBLAS.
pub(super) const LEAF_ORDER: usize = 512;
/// A cut at a multiple of this keeps the halves aligned, and their tiles whole.
const GRAIN: usize = 128;

/// The operations that do the routine's work, if they should be the faster.
fn halves(op: &Blas) -> Option<[Op; 4]> {
    let order = op.order().filter(|&order| op.is_level_3() && order >= 2 * LEAF_ORDER)?;
    let (half, width) = (order / 2, op.operands()[0].shape()[1]);
    // Two halves that leave multiprocessors idle take twice as long as the whole. A solve goes in steps anyway.
    let is_busy = match op.routine() {
        Routine::Solve(_) => true,
        Routine::Update(..) => split::fills_the_gpu(half.saturating_mul(half) / 2),
        _ => split::fills_the_gpu(half.saturating_mul(width)),
    };
    let has_split_product = |parts: &[Op; 4]| {
        parts.iter().any(|part| matches!(part, Op::Gemm(own) if split::suits(own)))
    };
    is_busy.then(|| op.halves(half.next_multiple_of(GRAIN))).filter(has_split_product)
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Blas) -> Result<()> {
    let Some(parts) = kernels.split.exist().then(|| halves(op)).flatten() else {
        // SAFETY: the caller keeps the operands live on the call's stream.
        return unsafe { blas::run(call, op) };
    };
    for part in &parts {
        // SAFETY: each part's operands lie within the routine's, and none reads what it writes.
        unsafe {
            match part {
                Op::Blas(part) => run(call, kernels, part)?,
                Op::Gemm(part) => super::run(call, kernels, part)?,
                Op::Nothing => {}
                other => {
                    unreachable!("a routine that has a product among its parts has no {other:?}")
                }
            }
        }
        call.free_temporaries();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel_core::ops::blas::{
        self, Diagonal, Matrix, Side, Storage, Structure, Terms, Triangle,
    };
    use anyaccel_core::ops::{Form, Precision};
    use anyaccel_core::{Address, DType, Layout, Operand};

    /// The share of the arithmetic that goes to the split product.
    fn share(op: Result<Op>, precision: Precision) -> f64 {
        fn split_flops(op: &Op) -> f64 {
            match op {
                Op::Blas(op) => halves(op).iter().flatten().map(split_flops).sum(),
                Op::Gemm(own) if split::suits(own) => op.flops(),
                _ => 0.0,
            }
        }
        let Ok(Op::Blas(mut op)) = op else { panic!("{op:?}") };
        op.allow(precision);
        split_flops(&Op::Blas(op)) / op.flops()
    }

    fn matrix(dtype: DType, shape: [usize; 2]) -> Operand {
        Operand::new(
            Address::new(std::ptr::null::<u8>()),
            dtype,
            Layout::contiguous(&shape).unwrap(),
        )
    }

    fn trsm(dtype: DType, order: usize, width: usize) -> Result<Op> {
        let lower = Structure::Triangular(Triangle::Lower, Diagonal::Stored);
        let a = (&matrix(dtype, [order; 2]), Matrix::new(lower, Storage::Full));
        blas::triangular(Routine::Solve, Side::Left, 1.0.into(), a, &matrix(dtype, [order, width]))
    }

    fn syrk(order: usize, terms: usize) -> Result<Op> {
        let (p, c) = (matrix(DType::F32, [order, terms]), matrix(DType::F32, [order; 2]));
        let upper = Matrix::new(Structure::Symmetric(Triangle::Upper), Storage::Full);
        blas::update(Terms::Square, 1.0.into(), [(&p, Form::Plain); 2], 0.0.into(), (&c, upper))
    }

    #[test]
    fn large_routines_are_mostly_split_products() {
        for precision in [Precision::Default, Precision::Fast] {
            assert!(share(trsm(DType::F32, 8192, 8192), precision) > 0.9);
            assert!(share(trsm(DType::Complex32, 5001, 3000), precision) > 0.8);
            assert!(share(syrk(8192, 8192), precision) >= 0.75);
        }
    }

    #[test]
    fn strict_narrow_small_and_double_routines_stay_whole() {
        assert_eq!(share(trsm(DType::F32, 8192, 8192), Precision::Strict), 0.0);
        for op in [
            trsm(DType::F64, 8192, 8192),
            trsm(DType::F32, 8192, 4),
            syrk(2048, 8192),
            syrk(8192, 0),
        ] {
            assert_eq!(share(op, Precision::Default).max(0.0), 0.0);
        }
    }
}

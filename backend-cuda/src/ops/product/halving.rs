//! Gives most of a large level-3 routine's arithmetic to the split product: as one triangle of a product, or by cutting
//! the routine into halves.

use super::Kernels;
use super::split::Mask;
use super::substitution::{self, Reading};
use crate::context::call::Call;
use crate::ops::blas;
use anyaccel_core::Result;
use anyaccel_core::ops::blas::{Blas, Routine};
use anyaccel_core::ops::{Gemm, Op};

/// The least triangle that is left to cuBLAS.
pub(super) const LEAF_ORDER: usize = 512;
/// A cut at a multiple of this keeps the halves aligned, and their tiles whole.
const GRAIN: usize = 128;

/// The product whose triangle an update is, if it should be split.
fn masked_product(kernels: &Kernels, op: &Blas) -> Option<(Gemm, Mask)> {
    let (&Routine::Update(matrix, _), all) = (op.routine(), 0..op.order()?) else { return None };
    match op.is_level_3().then(|| op.rectangle(&all, &all, op.beta(), &op.operands()[0]))? {
        [Op::Gemm(product), Op::Nothing] => Some((product, Mask::of(matrix))),
        _ => None,
    }
    .filter(|(product, mask)| kernels.split.suits(product, Some(*mask)))
}

/// The operations that do the routine's work, if they should be the faster.
fn halves(kernels: &Kernels, op: &Blas) -> Option<[Op; 4]> {
    let order = op.order().filter(|&order| op.is_level_3() && order > LEAF_ORDER)?;
    let (half, width) = (order / 2, op.operands()[0].shape()[1]);
    let cut = || op.halves(half.next_multiple_of(GRAIN));
    if kernels.substitution.suit(op) {
        return Some(cut());
    }
    // Two halves that leave multiprocessors idle take twice as long as the whole. A solve goes in steps anyway.
    let is_busy = match op.routine() {
        Routine::Solve(_) => true,
        Routine::Update(..) => kernels.split.fills_the_gpu(half.saturating_mul(half) / 2),
        _ => kernels.split.fills_the_gpu(half.saturating_mul(width)),
    };
    let has_split_product = |parts: &[Op; 4]| {
        parts.iter().any(|part| matches!(part, Op::Gemm(own) if kernels.split.suits(own, None)))
    };
    (is_busy && half >= LEAF_ORDER).then(cut).filter(has_split_product)
}

/// cuBLAS multiplies a large matrix by two vectors in turn sooner than by both at once.
fn is_faster_by_columns(op: &Gemm) -> bool {
    matches!(op.dimensions(), [(4096..), 2, (4096..)])
}

/// # Safety
///
/// The operands are live on the call's stream.
unsafe fn run_whole(call: &mut Call<'_>, kernels: &Kernels, op: &Blas) -> Result<()> {
    let is_ours = kernels.substitution.suit(op) && op.order() <= Some(substitution::MAX_ORDER);
    // SAFETY: the caller keeps the operands live on the call's stream, and our kernel takes those that it suits.
    unsafe {
        match (is_ours.then(|| kernels.substitution.loaded(call)), op.routine(), op.operands()) {
            (Some(Some(ours)), Routine::Solve(matrix), [x, a]) => {
                let (is_lower, has_unit_diagonal) = (matrix.is_lower(), matrix.has_unit_diagonal());
                ours.solve(
                    call,
                    op.alpha().re as f32,
                    (a, Reading { is_lower, has_unit_diagonal }),
                    x,
                )
            }
            _ => blas::run(call, op),
        }
    }
}

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Blas) -> Result<()> {
    if op.is_level_3() {
        kernels.split.prepare(call, op.dtype(), op.precision(), op.flops());
    }
    if let Some((product, mask)) = masked_product(kernels, op)
        // SAFETY: the caller keeps the operands live on the call's stream, and the mask keeps the product to the triangle.
        && unsafe { kernels.split.run(call, &product, Some(mask)) }?
    {
        return Ok(());
    }
    let Some(parts) = halves(kernels, op) else {
        // SAFETY: the caller keeps the operands live on the call's stream.
        return unsafe { run_whole(call, kernels, op) };
    };
    for part in &parts {
        // SAFETY: each part's operands lie within the routine's, and none reads what it writes.
        unsafe {
            match part {
                Op::Blas(part) => run(call, kernels, part)?,
                Op::Gemm(part) if is_faster_by_columns(part) => (0..2).try_for_each(|column| {
                    super::run(call, kernels, &part.part(1, column..column + 1))
                })?,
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
    use super::super::split::tests::gpu;
    use super::*;
    use anyaccel_core::ops::blas::{
        self, Diagonal, Matrix, Side, Storage, Structure, Terms, Triangle,
    };
    use anyaccel_core::ops::{Form, Precision};
    use anyaccel_core::{Address, DType, Layout, Operand, Version};

    /// The share of the arithmetic that goes to the split product.
    fn share(op: Result<Op>, precision: Precision) -> f64 {
        fn split_flops(op: &Op) -> f64 {
            let kernels = &Kernels::new(&gpu("NVIDIA H200", 9, 132), Version::new(13, 0));
            match op {
                Op::Blas(own) if masked_product(kernels, own).is_some() => op.flops(),
                Op::Blas(op) => halves(kernels, op).iter().flatten().map(split_flops).sum(),
                Op::Gemm(own) if kernels.split.suits(own, None) => op.flops(),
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
            assert_eq!(share(syrk(8192, 8192), precision), 1.0);
        }
    }

    #[test]
    fn strict_narrow_small_and_double_routines_stay_whole() {
        assert_eq!(share(trsm(DType::F32, 8192, 8192), Precision::Strict), 0.0);
        for op in [
            trsm(DType::F64, 8192, 8192),
            trsm(DType::F32, 8192, 4),
            syrk(512, 8192),
            syrk(8192, 0),
        ] {
            assert_eq!(share(op, Precision::Default).max(0.0), 0.0);
        }
    }
}

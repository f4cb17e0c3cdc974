//! Products.

use super::argument::{ANY_WAY, Argument, by_columns};
use super::handle;
use crate::context::call::Call;
use crate::sys::cublas::*;
use crate::sys::driver::call;
use anyaccel_core::ops::{Gemm, Precision};
use anyaccel_core::{DType, Loops, Result};
use std::ffi::c_int;

/// cuBLAS counts in 32 bits, and some of its kernels overflow close to the top of that range.
const LONGEST_AXIS: usize = 1 << 30;

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, op: &Gemm) -> Result<()> {
    let halves = |len: usize| [0..len / 2, len / 2..len];
    let (shape, k) = (op.c().shape(), op.dimensions()[2]);
    let too_long = (0..shape.len()).find(|&axis| shape[axis] > LONGEST_AXIS);
    let parts = match too_long {
        Some(axis) => halves(shape[axis]).map(|range| op.part(axis, range)),
        None if k > LONGEST_AXIS => halves(k).map(|range| op.terms(range)),
        None => {
            // cuBLAS writes by columns, so any other output is computed as the transposed product.
            // SAFETY: the caller keeps the operands live on the call's stream.
            return unsafe {
                multiply(call, &if by_columns(op.c()).is_some() { *op } else { op.transposed() })
            };
        }
    };
    // SAFETY: each part lies within the operands.
    parts.iter().try_for_each(|part| unsafe { run(call, part) }.map(|()| call.free_temporaries()))
}

unsafe fn multiply(call: &mut Call<'_>, op: &Gemm) -> Result<()> {
    // SAFETY: the caller vouches for the operands.
    unsafe {
        let a = Argument::input(call, op.a(), op.conjugate()[0], ANY_WAY)?;
        let b = Argument::input(call, op.b(), op.conjugate()[1], ANY_WAY)?;
        Argument::with_output(call, op.c(), op.reads_output(), |call, c| {
            call_cublas(call, op, [c, &a, &b])
        })
    }
}

unsafe fn call_cublas(call: &mut Call<'_>, op: &Gemm, [c, a, b]: [&Argument; 3]) -> Result<()> {
    let dtype = op.c().dtype();
    let (data_type, compute_type) = types(dtype, op.precision())?;
    let weights = [op.alpha(), op.beta()].map(|weight| Weight::new(weight, dtype));
    let [alpha, beta] = weights.each_ref().map(Weight::pointer);
    let [m, n, k] = op.dimensions().map(|len| len as c_int);
    let mut outer = Loops::over([c, a, b].map(|x| x.operand.layout()), 0..op.row_axis());
    let longest = (0..outer.counts.len())
        .filter(|&l| outer.counts[l] <= LONGEST_AXIS)
        .max_by_key(|&l| outer.counts[l]);
    let (count, steps) = longest.map_or((1, [0; 3]), |level| outer.take(level));
    let [c_step, a_step, b_step] = steps.map(|step| step as i64);

    let cublas = &call.session.installation.cublas;
    let (_state, handle) = handle(call)?;
    for index in 0..outer.total() {
        let offsets = outer.offsets(index);
        let [c_at, a_at, b_at] =
            std::array::from_fn(|i| [c, a, b][i].operand.address_at(offsets[i]).as_ptr());
        // SAFETY: the caller vouches for the operands, the lock keeps the handle to this thread,
        // and cuBLAS has read the weights when it returns.
        unsafe {
            if count == 1 {
                call!(
                    cublas,
                    cublasGemmEx(
                        handle,
                        a.transpose,
                        b.transpose,
                        m,
                        n,
                        k,
                        alpha,
                        a_at,
                        data_type,
                        a.leading,
                        b_at,
                        data_type,
                        b.leading,
                        beta,
                        c_at,
                        data_type,
                        c.leading,
                        compute_type,
                        CUBLAS_GEMM_DEFAULT,
                    )
                )?;
            } else {
                call!(
                    cublas,
                    cublasGemmStridedBatchedEx(
                        handle,
                        a.transpose,
                        b.transpose,
                        m,
                        n,
                        k,
                        alpha,
                        a_at,
                        data_type,
                        a.leading,
                        a_step,
                        b_at,
                        data_type,
                        b.leading,
                        b_step,
                        beta,
                        c_at,
                        data_type,
                        c.leading,
                        c_step,
                        count as c_int,
                        compute_type,
                        CUBLAS_GEMM_DEFAULT,
                    )
                )?;
            }
        }
        if c.operand.address() == op.c().address() {
            call.note_written();
        }
    }
    Ok(())
}

fn types(dtype: DType, precision: Precision) -> Result<(c_int, c_int)> {
    let single = match precision {
        Precision::Strict => CUBLAS_COMPUTE_32F_PEDANTIC,
        Precision::Fast => CUBLAS_COMPUTE_32F_FAST_TF32,
        _ => CUBLAS_COMPUTE_32F,
    };
    let compute = match dtype.real() {
        DType::F32 => single,
        DType::F64 => CUBLAS_COMPUTE_64F,
        _ => CUBLAS_COMPUTE_32F,
    };
    Ok((data_type(dtype)?, compute))
}

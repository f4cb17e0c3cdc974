//! Sparse products and sums.

use super::{Description, PLAIN, arrays, describe, with_handle};
use crate::context::call::Call;
use crate::sys::Handle;
use crate::sys::cublas::{Weight, data_type};
use crate::sys::cusparse::*;
use crate::sys::driver::call;
use anyaccel_core::ops::{AllocateEntries, SparseBinary, SparseOperator};
use anyaccel_core::{Address, Result, bail};
use num_complex::Complex64;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// # Safety
///
/// The operands, and what `room` gives, are live on the call's stream.
pub(crate) unsafe fn run(
    call: &mut Call<'_>,
    op: &SparseBinary,
    allocate: AllocateEntries<'_>,
) -> Result<()> {
    with_handle(call, |call, cusparse, handle| {
        // SAFETY: the caller keeps the operands live on the call's stream.
        let outcome = unsafe {
            match op.operator() {
                SparseOperator::Product => multiply(call, cusparse, handle, op, allocate),
                SparseOperator::Sum(weights) => add(call, cusparse, handle, op, weights, allocate),
                other => bail!(Unsupported, "cuSPARSE has no {other:?}"),
            }
        };
        call.finish().and(outcome)
    })
}

fn workspace(call: &mut Call<'_>, bytes: usize) -> Result<*mut c_void> {
    call.temporary_bytes(bytes.max(1)).map(Address::as_ptr)
}

unsafe fn multiply(
    call: &mut Call<'_>,
    cusparse: &Cusparse,
    handle: Handle,
    op: &SparseBinary,
    allocate: AllocateEntries<'_>,
) -> Result<()> {
    let ([left, right], offsets) = (op.inputs(), op.offsets().address().as_ptr());
    let (dtype, shape) = (left.values().dtype(), [left.shape()[0], right.shape()[1]]);
    let matrices = [
        Description::matrix(cusparse, left)?,
        Description::matrix(cusparse, right)?,
        Description::rows(cusparse, shape, 0, [offsets, null_mut(), null_mut()], dtype)?,
    ];
    let weights = [1.0, 0.0].map(|weight| Weight::new(weight.into(), dtype));
    let ([a, b, c], [one, zero]) =
        (matrices.each_ref().map(|matrix| matrix.handle), weights.each_ref().map(Weight::pointer));
    let (dtype, method) = (data_type(dtype)?, CUSPARSE_SPGEMM_DEFAULT);
    // SAFETY: the caller vouches for the operands, and each workspace has the size that was asked for.
    unsafe {
        let progress =
            describe!(cusparse, cusparseSpGEMM_createDescr(), cusparseSpGEMM_destroyDescr)?;
        let stages = [
            ("cusparseSpGEMM_workEstimation", cusparse.cusparseSpGEMM_workEstimation),
            ("cusparseSpGEMM_compute", cusparse.cusparseSpGEMM_compute),
        ];
        for (name, stage) in stages {
            let run = |bytes: &mut usize, work| {
                cusparse.check(
                    name,
                    stage(
                        handle,
                        PLAIN,
                        PLAIN,
                        one,
                        a,
                        b,
                        zero,
                        c,
                        dtype,
                        method,
                        progress.handle,
                        bytes,
                        work,
                    ),
                )
            };
            let mut bytes = 0;
            run(&mut bytes, null_mut())?;
            let work = workspace(call, bytes)?;
            run(&mut bytes, work)?;
        }
        let [mut rows, mut breadth, mut entries] = [0; 3];
        call!(cusparse, cusparseSpMatGetSize(c, &mut rows, &mut breadth, &mut entries))?;
        let [columns, values] = allocate(entries as usize)?.map(Address::as_ptr);
        if entries == 0 {
            return Ok(());
        }
        call!(cusparse, cusparseCsrSetPointers(c, offsets, columns, values))?;
        call!(
            cusparse,
            cusparseSpGEMM_copy(
                handle,
                PLAIN,
                PLAIN,
                one,
                a,
                b,
                zero,
                c,
                dtype,
                method,
                progress.handle
            )
        )?;
        call.finish()
    }
}

unsafe fn add(
    call: &mut Call<'_>,
    cusparse: &Cusparse,
    handle: Handle,
    op: &SparseBinary,
    weights: [Complex64; 2],
    allocate: AllocateEntries<'_>,
) -> Result<()> {
    let (_, routines) = call.session.installation.cusparse()?;
    let (inputs, offsets) = (op.inputs().each_ref(), op.offsets().address().as_ptr());
    let (dtype, [m, n]) = (inputs[0].values().dtype(), inputs[0].shape().map(|len| len as c_int));
    let [a_len, b_len] = inputs.map(|matrix| matrix.values().shape()[0] as c_int);
    if a_len.checked_add(b_len).is_none() {
        bail!(Unsupported, "cuSPARSE adds fewer than 2^31 entries, not {a_len} and {b_len}");
    }
    let [[a_offsets, a_columns, a_values], [b_offsets, b_columns, b_values]] = inputs.map(arrays);
    let weights = weights.map(|weight| Weight::new(weight, dtype));
    let [alpha, beta] = weights.each_ref().map(Weight::pointer);
    // SAFETY: the caller vouches for the operands, and the workspace has the size that was asked for.
    unsafe {
        let description = describe!(cusparse, cusparseCreateMatDescr(), cusparseDestroyMatDescr)?;
        let (general, mut bytes, mut entries) = (description.handle, 0, 0);
        macro_rules! geam {
            ($name:ident, $columns:expr, $values:expr, $last:expr) => {
                routines.$name.get(dtype).and_then(|(name, function)| {
                    let status = function(
                        handle, m, n, alpha, general, a_len, a_values, a_offsets, a_columns, beta,
                        general, b_len, b_values, b_offsets, b_columns, general, $values, offsets,
                        $columns, $last,
                    );
                    cusparse.check(name, status)
                })
            };
        }
        geam!(geam_size, null_mut(), null_mut(), &mut bytes)?;
        let work = workspace(call, bytes)?;
        call!(cusparse, optional cusparseXcsrgeam2Nnz(
            handle, m, n, general, a_len, a_offsets, a_columns, general, b_len, b_offsets, b_columns,
            general, offsets, &mut entries, work
        ))?;
        call.finish()?;
        let [columns, values] = allocate(entries as usize)?.map(Address::as_ptr);
        geam!(geam, columns, values, work)
    }
}

//! A sparse matrix, or a triangle's inverse, times dense vectors. The algorithms are those whose
//! bits repeat.

use super::{Description, PLAIN, describe, with_handle};
use crate::context::call::Call;
use crate::context::current::Context;
use crate::sys::Handle;
use crate::sys::cublas::{Weight, data_type};
use crate::sys::cusparse::*;
use crate::sys::driver::call;
use anyaccel_core::ops::blas::{Diagonal, Triangle};
use anyaccel_core::ops::{Sparse, SparsePlan, SparseRoutine};
use anyaccel_core::{Operand, Result, bail};
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

struct Plan {
    context: Context,
    /// The matrix, and for a solve what cuSPARSE has learnt about it.
    descriptions: Vec<Description>,
    /// Whether the workspace holds the analysis.
    is_analysed: AtomicBool,
}

impl Drop for Plan {
    fn drop(&mut self) {
        let descriptions = std::mem::take(&mut self.descriptions);
        match self.context.enter_for_cleanup() {
            Some(_current) => drop(descriptions),
            None => std::mem::forget(descriptions),
        }
    }
}

/// cuSPARSE has a function for each, with nearly the same arguments.
#[derive(Clone, Copy)]
enum Step {
    Size(*mut usize),
    Analyse(*mut c_void),
    Run(*mut c_void),
}

pub(crate) fn plan(call: &mut Call<'_>, op: &Sparse) -> Result<SparsePlan> {
    with_handle(call, |call, cusparse, handle| {
        let (mut descriptions, mut bytes) = (vec![Description::matrix(cusparse, &op.matrix())?], 0);
        // SAFETY: these calls touch only descriptions and locals.
        unsafe {
            if let SparseRoutine::Solve(triangle, diagonal) = op.routine() {
                let fill = if triangle == Triangle::Lower {
                    CUSPARSE_FILL_MODE_LOWER
                } else {
                    CUSPARSE_FILL_MODE_UPPER
                };
                let unit = if diagonal == Diagonal::Unit {
                    CUSPARSE_DIAG_TYPE_UNIT
                } else {
                    CUSPARSE_DIAG_TYPE_NON_UNIT
                };
                for (attribute, mut value) in
                    [(CUSPARSE_SPMAT_FILL_MODE, fill), (CUSPARSE_SPMAT_DIAG_TYPE, unit)]
                {
                    let value = (&raw mut value).cast();
                    call!(
                        cusparse,
                        cusparseSpMatSetAttribute(
                            descriptions[0].handle,
                            attribute,
                            value,
                            size_of::<c_int>()
                        )
                    )?;
                }
                descriptions.push(describe!(
                    cusparse,
                    cusparseSpSV_createDescr(),
                    cusparseSpSV_destroyDescr
                )?);
            }
            take_step(cusparse, handle, &descriptions, op, Step::Size(&mut bytes))?;
        }
        let plan = Plan { context: call.session.context, descriptions, is_analysed: false.into() };
        Ok(SparsePlan::new(Arc::new(plan), bytes.max(1)))
    })
}

/// # Safety
///
/// The operands are live on the call's stream, and the plan was made for this matrix.
pub(crate) unsafe fn run(call: &mut Call<'_>, op: &Sparse) -> Result<()> {
    with_handle(call, |_, cusparse, handle| {
        let ours = op.plan().and_then(|(plan, workspace)| {
            Some((plan.state().downcast_ref::<Plan>()?, workspace.as_ptr()))
        });
        let Some((plan, workspace)) = ours else {
            bail!(
                Unsupported,
                "cuSPARSE cannot plan {:?} for shape {:?}",
                op.routine(),
                op.matrix().shape()
            );
        };
        // SAFETY: the caller vouches for the operands, and the workspace has the size that was asked for.
        let take = |step| unsafe { take_step(cusparse, handle, &plan.descriptions, op, step) };
        // A failure may spoil the workspace, so it is analysed again after one.
        if !plan.is_analysed.swap(false, Relaxed) {
            take(Step::Analyse(workspace))?;
        }
        take(Step::Run(workspace)).map(|()| plan.is_analysed.store(true, Relaxed))
    })
}

unsafe fn take_step(
    cusparse: &Cusparse,
    handle: Handle,
    descriptions: &[Description],
    op: &Sparse,
    step: Step,
) -> Result<()> {
    let (a, input, output) = (descriptions[0].handle, op.input(), op.output());
    let (dtype, weights) = (
        data_type(output.dtype())?,
        op.weights().map(|weight| Weight::new(weight, output.dtype())),
    );
    let [alpha, beta] = weights.each_ref().map(Weight::pointer);
    // SAFETY: the caller vouches for the operands, which are packed. Each description outlives its use.
    unsafe {
        let vector = |x: &Operand| {
            describe!(
                cusparse,
                cusparseCreateDnVec(x.layout().len() as i64, x.address().as_ptr(), dtype),
                cusparseDestroyDnVec
            )
        };
        let matrix = |x: &Operand| {
            let ([m, n], first) = ([0, 1].map(|axis| x.shape()[axis] as i64), x.address().as_ptr());
            describe!(
                cusparse,
                cusparseCreateDnMat(m, n, n, first, dtype, CUSPARSE_ORDER_ROW),
                cusparseDestroyDnMat
            )
        };
        match op.routine() {
            SparseRoutine::Multiply if output.shape()[1] == 1 => {
                let dense = [vector(input)?, vector(output)?];
                let (x, y, method) = (dense[0].handle, dense[1].handle, CUSPARSE_SPMV_CSR_ALG2);
                match step {
                    Step::Size(bytes) => call!(
                        cusparse,
                        cusparseSpMV_bufferSize(
                            handle, PLAIN, alpha, a, x, beta, y, dtype, method, bytes
                        )
                    ),
                    Step::Analyse(_) if cusparse.cusparseSpMV_preprocess.is_none() => Ok(()),
                    Step::Analyse(work) => {
                        call!(cusparse, optional cusparseSpMV_preprocess(handle, PLAIN, alpha, a, x, beta, y, dtype, method, work))
                    }
                    Step::Run(work) => call!(
                        cusparse,
                        cusparseSpMV(handle, PLAIN, alpha, a, x, beta, y, dtype, method, work)
                    ),
                }
            }
            SparseRoutine::Multiply => {
                let dense = [matrix(input)?, matrix(output)?];
                let (x, y, method) = (dense[0].handle, dense[1].handle, CUSPARSE_SPMM_CSR_ALG3);
                match step {
                    Step::Size(bytes) => call!(
                        cusparse,
                        cusparseSpMM_bufferSize(
                            handle, PLAIN, PLAIN, alpha, a, x, beta, y, dtype, method, bytes
                        )
                    ),
                    Step::Analyse(work) => call!(
                        cusparse,
                        cusparseSpMM_preprocess(
                            handle, PLAIN, PLAIN, alpha, a, x, beta, y, dtype, method, work
                        )
                    ),
                    Step::Run(work) => call!(
                        cusparse,
                        cusparseSpMM(
                            handle, PLAIN, PLAIN, alpha, a, x, beta, y, dtype, method, work
                        )
                    ),
                }
            }
            SparseRoutine::Solve(..) => {
                let (known, method) = (descriptions[1].handle, CUSPARSE_SPSV_ALG_DEFAULT);
                let vectors = if let Step::Run(_) = step { output.shape()[0] } else { 1 };
                (0..vectors).try_for_each(|row| {
                    let dense = [
                        vector(&input.narrow(0, row..row + 1))?,
                        vector(&output.narrow(0, row..row + 1))?,
                    ];
                    let (b, x) = (dense[0].handle, dense[1].handle);
                    match step {
                        Step::Size(bytes) => call!(
                            cusparse,
                            cusparseSpSV_bufferSize(
                                handle, PLAIN, alpha, a, b, x, dtype, method, known, bytes
                            )
                        ),
                        Step::Analyse(work) => call!(
                            cusparse,
                            cusparseSpSV_analysis(
                                handle, PLAIN, alpha, a, b, x, dtype, method, known, work
                            )
                        ),
                        Step::Run(_) => call!(
                            cusparse,
                            cusparseSpSV_solve(handle, PLAIN, alpha, a, b, x, dtype, method, known)
                        ),
                    }
                })
            }
            other => bail!(Unsupported, "cuSPARSE has no {other:?}"),
        }
    }
}

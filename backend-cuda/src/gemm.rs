//! Products through cuBLAS. An operand is copied only if cuBLAS cannot take its layout.

use crate::api::Handle;
use crate::api::cublas::*;
use crate::api::driver::call;
use crate::kernels::Launch;
use crate::session::Call;
use crate::stream::BlasState;
use anyaccel_core::ops::{Gemm, Precision};
use anyaccel_core::{DType, Layout, Loops, Operand, Result, bail, lock};
use num_complex::Complex64;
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
            // SAFETY: the caller makes the same promise.
            return unsafe {
                multiply(call, &if by_columns(op.c()).is_some() { *op } else { op.transposed() })
            };
        }
    };
    // SAFETY: each part lies within the operands.
    parts.iter().try_for_each(|part| unsafe { run(call, part) }.map(|()| call.free_temporaries()))
}

/// The leading dimension, if cuBLAS can read each matrix as it is.
fn by_columns(operand: &Operand) -> Option<c_int> {
    let (&[.., rows, columns], &[ref batch @ .., row_stride, column_stride]) =
        (operand.shape(), operand.strides())
    else {
        return None;
    };
    let leading = if columns == 1 { rows as isize } else { column_stride };
    let fits = (rows == 1 || row_stride == 1)
        && leading >= rows as isize
        && batch.iter().all(|&stride| stride >= 0);
    c_int::try_from(leading).ok().filter(|_| fits)
}

/// An operand as cuBLAS takes it.
struct Argument {
    operand: Operand,
    transpose: c_int,
    leading: c_int,
}

impl Argument {
    fn plain(operand: &Operand) -> Option<Self> {
        by_columns(operand).map(|leading| Self {
            operand: *operand,
            transpose: CUBLAS_OP_N,
            leading,
        })
    }

    /// cuBLAS conjugates only what it also transposes.
    fn factor(operand: &Operand, conjugate: bool) -> Option<Self> {
        Self::plain(operand).filter(|_| !conjugate).or_else(|| {
            let leading = by_columns(&operand.with_layout(operand.layout().matrix_transposed()))?;
            Some(Self {
                operand: *operand,
                transpose: if conjugate { CUBLAS_OP_C } else { CUBLAS_OP_T },
                leading,
            })
        })
    }

    /// A temporary like `operand`, by columns, in which a repeated matrix is stored once.
    /// Returns the stored part of each too.
    fn packed(call: &mut Call<'_>, operand: &Operand) -> Result<(Self, [Operand; 2])> {
        let rows = operand.shape().len() - 2;
        let mut distinct = *operand.layout();
        distinct.shape[..rows].copy_from_slice(&operand.layout().without_repeats().shape[..rows]);
        let layout = Layout::contiguous(&distinct.matrix_transposed().shape)?.matrix_transposed();
        let stored = call.temporary(operand.dtype(), layout)?;
        let whole = stored.with_layout(layout.stretched(operand.shape()));
        let argument =
            Self { operand: whole, transpose: CUBLAS_OP_N, leading: layout.shape[rows] as c_int };
        Ok((argument, [operand.with_layout(distinct), stored]))
    }
}

unsafe fn multiply(call: &mut Call<'_>, op: &Gemm) -> Result<()> {
    let mut factor = |operand: &Operand, conjugate: bool| -> Result<Argument> {
        if let Some(argument) = Argument::factor(operand, conjugate) {
            return Ok(argument);
        }
        let (argument, [from, to]) = Argument::packed(call, operand)?;
        let launch = if conjugate {
            Launch::conjugate(call, &from, &to)
        } else {
            Launch::copy(call, &from, &to)
        };
        // SAFETY: the caller vouches for the factor, and the temporary is the call's own.
        unsafe { launch?.run(call) }.map(|()| argument)
    };
    let (a, b) = (factor(op.a(), op.conjugate()[0])?, factor(op.b(), op.conjugate()[1])?);
    // SAFETY: the caller vouches for the output, and the temporary is the call's own.
    unsafe {
        if let Some(c) = Argument::plain(op.c()) {
            return call_cublas(call, op, [&c, &a, &b], Call::note_written);
        }
        let (c, [output, stored]) = Argument::packed(call, op.c())?;
        if op.reads_output() {
            Launch::copy(call, &output, &stored)?.run(call)?;
        }
        call_cublas(call, op, [&c, &a, &b], |_| {})?;
        Launch::copy(call, &stored, &output)?.run(call)?;
    }
    call.note_written();
    Ok(())
}

unsafe fn call_cublas<'a>(
    call: &mut Call<'a>,
    op: &Gemm,
    [c, a, b]: [&Argument; 3],
    after_each: fn(&mut Call<'a>),
) -> Result<()> {
    let dtype = op.c().dtype();
    let (data_type, compute_type) = types(dtype, op.precision())?;
    let weights = [op.alpha(), op.beta()].map(|weight| Weight::new(weight, dtype));
    let [alpha, beta] = weights.each_ref().map(|weight| std::ptr::from_ref(weight).cast());
    let [m, n, k] = op.dimensions().map(|len| len as c_int);
    let mut outer = Loops::over([c, a, b].map(|x| x.operand.layout()), 0..op.row_axis());
    let longest = (0..outer.counts.len())
        .filter(|&l| outer.counts[l] <= LONGEST_AXIS)
        .max_by_key(|&l| outer.counts[l]);
    let (count, steps) = longest.map_or((1, [0; 3]), |level| outer.take(level));
    let [c_step, a_step, b_step] = steps.map(|step| step as i64);

    let cublas = &call.session.installation.cublas;
    let mut state = lock(&call.stream.blas);
    let handle = prepare(call, &mut state)?;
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
        after_each(call);
    }
    Ok(())
}

/// The stream's handle, with its workspace set.
fn prepare(call: &Call<'_>, state: &mut BlasState) -> Result<Handle> {
    let (session, stream) = (call.session, call.stream.handle);
    let cublas = &session.installation.cublas;
    if state.handle.is_none() {
        state.handle = lock(&session.idle_handles).pop();
    }
    let create = || {
        let mut handle = Handle::NULL;
        // SAFETY: the context is current, and the pointer is to a local.
        unsafe { call!(cublas, cublasCreate_v2(&mut handle)) }.map(|()| handle)
    };
    let handle = match state.handle {
        Some(handle) => handle,
        None => *state.handle.insert(session.with_room(&call.current, 0, create)?),
    };
    if state.workspace.is_none() {
        let bytes = session.workspace_bytes;
        let workspace = session
            .allocate(&call.current, stream, bytes)
            .map_err(|e| e.context("cuBLAS's workspace"))?;
        // SAFETY: the handle is this stream's alone. Setting the stream resets the workspace, so
        // it comes first.
        unsafe {
            call!(
                cublas,
                cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
            )
            .and_then(|()| call!(cublas, cublasSetStream_v2(handle, stream)))
            .and_then(|()| call!(cublas, cublasSetWorkspace_v2(handle, workspace.as_ptr(), bytes)))
            .inspect_err(|_| session.memory.free(&call.current, stream, workspace, bytes))?;
        }
        state.workspace = Some(workspace);
    }
    Ok(handle)
}

fn types(dtype: DType, precision: Precision) -> Result<(c_int, c_int)> {
    let single = match precision {
        Precision::Strict => CUBLAS_COMPUTE_32F_PEDANTIC,
        Precision::Fast => CUBLAS_COMPUTE_32F_FAST_TF32,
        _ => CUBLAS_COMPUTE_32F,
    };
    Ok(match dtype {
        DType::F32 => (CUDA_R_32F, single),
        DType::Complex32 => (CUDA_C_32F, single),
        DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
        DType::Complex64 => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
        DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
        DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
        other => bail!(Unsupported, "cuBLAS cannot multiply {other}"),
    })
}

/// Alpha or beta in the compute type. cuBLAS loads a complex one with aligned instructions.
#[repr(C, align(16))]
union Weight {
    single: [f32; 2],
    double: [f64; 2],
}

impl Weight {
    fn new(value: Complex64, dtype: DType) -> Self {
        match dtype.real() {
            DType::F64 => Self { double: [value.re, value.im] },
            _ => Self { single: [value.re as f32, value.im as f32] },
        }
    }
}

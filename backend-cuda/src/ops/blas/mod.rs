//! Products and BLAS routines through cuBLAS.

mod argument;
pub(crate) mod gemm;
mod level1;
mod level2;
mod level3;

use crate::context::call::Call;
use crate::context::stream::BlasState;
use crate::sys::Handle;
use crate::sys::cublas::*;
use crate::sys::driver::call;
use anyaccel_core::ops::blas::{Blas, Matrix, Routine};
use anyaccel_core::{Result, lock};
use std::ffi::c_int;
use std::sync::MutexGuard;

/// # Safety
///
/// The operands are live on the call's stream.
pub(crate) unsafe fn run(call: &mut Call<'_>, op: &Blas) -> Result<()> {
    // SAFETY: the caller keeps the operands live on the call's stream.
    unsafe {
        match (*op.routine(), op.is_level_3()) {
            (Routine::Multiply(a), false) => level2::multiply(call, op, a),
            (Routine::Apply(a) | Routine::Solve(a), false) => level2::triangular(call, op, a),
            (Routine::Update(c, terms), false) => level2::update(call, op, c, terms),
            (Routine::Multiply(a), true) => level3::multiply(call, op, a),
            (Routine::Apply(a) | Routine::Solve(a), true) => level3::triangular(call, op, a),
            (Routine::Update(c, terms), true) => level3::update(call, op, c, terms),
            _ => level1::run(call, op),
        }
    }
}

/// Calls the operation's type's version of a routine with the stream's handle. The caller supplies the
/// `unsafe`.
macro_rules! routine {
    ($call:expr, $op:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let installation = $call.session.installation;
        installation.routines.$name.get($op.dtype()).and_then(|(name, function)| {
            let (_state, handle) = super::handle($call)?;
            installation.cublas.check(name, function(handle, $($argument),*))
        })
    }};
}
use routine;

/// The triangle that cuBLAS sees, which is the other if it reads the matrix `transposed`.
fn fill_mode(matrix: Matrix, transposed: bool) -> c_int {
    if matrix.is_lower() != transposed { CUBLAS_FILL_MODE_LOWER } else { CUBLAS_FILL_MODE_UPPER }
}

fn diagonal_type(matrix: Matrix) -> c_int {
    if matrix.has_unit_diagonal() { CUBLAS_DIAG_UNIT } else { CUBLAS_DIAG_NON_UNIT }
}

/// The stream's handle, with its workspace set, and the lock that keeps it to this thread.
fn handle<'a>(call: &Call<'a>) -> Result<(MutexGuard<'a, BlasState>, Handle)> {
    let mut state = lock(&call.stream.blas);
    prepare(call, &mut state).map(|handle| (state, handle))
}

fn prepare(call: &Call<'_>, state: &mut BlasState) -> Result<Handle> {
    let (session, stream) = (call.session, call.stream.handle);
    let cublas = &session.installation.cublas;
    if state.handle.is_none() {
        state.handle = lock(&session.idle_handles).pop();
    }
    let create = || {
        let mut handle = Handle::NULL;
        // SAFETY: the context is current, and the pointer is to a local.
        call.current.set_up(|| unsafe { call!(cublas, cublasCreate_v2(&mut handle)) })?;
        Ok(handle)
    };
    let handle = match state.handle {
        Some(handle) => handle,
        None => *state.handle.insert(session.with_eviction(&call.current, 0, create)?),
    };
    if state.workspace.is_none() {
        let bytes = session.workspace_bytes;
        let workspace = call.allocate(bytes).map_err(|e| e.context("cuBLAS's workspace"))?;
        // SAFETY: the handle is this stream's alone. Setting the stream resets the workspace, so
        // it comes first.
        unsafe {
            call!(
                cublas,
                cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
            )
            .and_then(|()| call!(cublas, cublasSetStream_v2(handle, stream)))
            .and_then(|()| call!(cublas, cublasSetWorkspace_v2(handle, workspace.as_ptr(), bytes)))
            .inspect_err(|_| {
                if call.stream.capture.is_none() {
                    session.free(call.stream, workspace, bytes)
                }
            })?;
        }
        state.workspace = Some(workspace);
    }
    Ok(handle)
}

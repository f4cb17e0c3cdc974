//! Dense factorisations through cuSOLVER.

use crate::context::call::Call;
use crate::ops::routines::Launch;
use crate::sys::Handle;
use crate::sys::cublas::CUBLAS_FILL_MODE_LOWER;
use crate::sys::cusolver::*;
use crate::sys::driver::call;
use anyaccel_core::ops::{Decompose, Decomposition};
use anyaccel_core::{Layout, Operand, Result, bail, error};
use std::ffi::{c_int, c_void};

/// Up to here Jacobi's method is one kernel, where QR iteration takes a hundred. It is also the more accurate: in double
/// precision, QR iteration drops terms of up to about 50 ε, which can exceed our documented bound for a small matrix.
const MAX_JACOBI_COLUMNS: usize = 32;

fn suits_jacobi(op: &Decompose) -> bool {
    op.kind() == Decomposition::Svd && op.matrix().shape()[1] <= MAX_JACOBI_COLUMNS
}

/// The default settings of Jacobi's method: full accuracy, and sorted values.
struct JacobiSettings {
    cusolver: &'static Cusolver,
    handle: Handle,
}

impl JacobiSettings {
    fn new(cusolver: &'static Cusolver) -> Result<Self> {
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cusolver, cusolverDnCreateGesvdjInfo(&mut handle)) }?;
        Ok(Self { cusolver, handle })
    }
}

impl Drop for JacobiSettings {
    fn drop(&mut self) {
        // SAFETY: only host code reads the settings, and the routine that was given them has returned.
        unsafe { (self.cusolver.cusolverDnDestroyGesvdjInfo)(self.handle) };
    }
}

/// Has finished when it returns, since a handle's own workspace must be idle before the next stream
/// borrows it.
///
/// # Safety
///
/// The operands are live on the call's stream.
pub(super) unsafe fn run(call: &mut Call<'_>, op: &Decompose) -> Result<()> {
    let (session, stream) = (call.session, call.stream.handle);
    let (cusolver, _) = session.installation.cusolver()?;
    if let Some(large) =
        op.results().iter().chain([op.matrix()]).find(|x| x.layout().len() > c_int::MAX as usize)
    {
        bail!(
            Unsupported,
            "cuSOLVER takes fewer than 2^31 elements, not shape {:?}",
            large.shape()
        );
    }
    if op.prefers_safety() && !suits_jacobi(op) {
        bail!(Unsupported, "cuSOLVER's {:?} of this matrix has failed its check twice", op.kind());
    }
    let current = session.context.enter()?;
    let create = || {
        let mut handle = Handle::NULL;
        // SAFETY: the context is current, and the pointer is to a local.
        current.set_up(|| unsafe { call!(cusolver, cusolverDnCreate(&mut handle)) })?;
        Ok(handle)
    };
    // SAFETY: the handle is ours for now, and the caller vouches for the stream and the operands.
    session.solver_handles.lend(
        || session.with_eviction(&current, 0, create),
        |handle| unsafe {
            call!(cusolver, cusolverDnSetStream(handle, stream))?;
            let outcome = factorise(call, handle, op);
            call.finish().and(outcome)
        },
    )
}

unsafe fn factorise(call: &mut Call<'_>, handle: Handle, op: &Decompose) -> Result<()> {
    let (cusolver, routines) = call.session.installation.cusolver()?;
    let (matrix, results, dtype) = (op.matrix(), op.results(), op.matrix().dtype());
    let pointer = |operand: &Operand| operand.address().as_ptr::<c_void>();
    let (a, status, [m, n]) =
        (pointer(matrix), pointer(op.status()), [0, 1].map(|axis| matrix.shape()[axis] as c_int));
    let temporary = |call: &mut Call<'_>, len: c_int| {
        call.temporary_bytes(len.max(1) as usize * dtype.size())
            .map(|address| address.as_ptr::<c_void>())
    };
    macro_rules! routine {
        ($name:ident($($argument:expr),*)) => {
            routines.$name.get(dtype).and_then(|(name, function)| cusolver.check(name, function(handle, $($argument),*)))
        };
    }
    let uncountable = || {
        error!(Unsupported, "cuSOLVER cannot count its workspace for shape {:?}", matrix.shape())
    };
    // Allocates the elements that a size function asks for.
    macro_rules! workspace {
        ($name:ident($($argument:expr),* $(; $settings:expr)?)) => {{
            let mut len = 0;
            routine!($name($($argument),*, &mut len $(, $settings)?))?;
            if len < 0 {
                return Err(uncountable());
            }
            (temporary(call, len)?, len)
        }};
    }
    let lower = CUBLAS_FILL_MODE_LOWER;
    // SAFETY: the operands are packed by columns with the sizes that each routine needs. All that can
    // be refused comes before the matrix is changed.
    unsafe {
        match op.kind() {
            Decomposition::Lu => {
                let (work, _) = workspace!(getrf_size(m, n, a, m));
                call.note_written();
                routine!(getrf(m, n, a, m, work, pointer(&results[0]), status))
            }
            Decomposition::Cholesky => {
                let (work, len) = workspace!(potrf_size(lower, n, a, m));
                call.note_written();
                routine!(potrf(lower, n, a, m, work, len, status))
            }
            Decomposition::Qr => {
                let (q, columns, k) =
                    (pointer(&results[0]), results[0].shape()[1] as c_int, m.min(n));
                let factors = temporary(call, k)?;
                let (work, len) = workspace!(geqrf_size(m, n, a, m));
                let (q_work, q_len) = workspace!(ungqr_size(m, columns, k, q, m, factors));
                let [from, to] = [matrix, &results[0]].map(|x| x.narrow(1, 0..k as usize));
                let copy_reflections = Launch::copy(call, &from, &to)?;
                call.note_written();
                routine!(geqrf(m, n, a, m, factors, work, len, status))?;
                copy_reflections.run(call)?;
                routine!(ungqr(m, columns, k, q, m, factors, q_work, q_len, status))
            }
            kind @ (Decomposition::Eigenvalues | Decomposition::Eigenvectors) => {
                let mode = match kind {
                    Decomposition::Eigenvectors => CUSOLVER_EIG_MODE_VECTOR,
                    _ => CUSOLVER_EIG_MODE_NOVECTOR,
                };
                let values = pointer(&results[0]);
                let (work, len) = workspace!(heevd_size(mode, lower, n, a, m, values));
                call.note_written();
                routine!(heevd(mode, lower, n, a, m, values, work, len, status))
            }
            Decomposition::Svd if suits_jacobi(op) && !op.prefers_safety() => {
                let settings = JacobiSettings::new(cusolver)?;
                // It gives V and not Vᴴ, and needs memory for both factors even where it computes neither.
                let v = call.temporary(dtype, Layout::contiguous(&[n as usize; 2])?)?;
                let (mode, u, is_thin, make_vh) = match results {
                    [_, u, vh] => {
                        let copy =
                            if dtype.is_complex() { Launch::conjugate } else { Launch::copy };
                        let is_thin = u.shape()[1] == n as usize;
                        (CUSOLVER_EIG_MODE_VECTOR, pointer(u), is_thin, Some(copy(call, &v, vh)?))
                    }
                    _ => (CUSOLVER_EIG_MODE_NOVECTOR, temporary(call, m * n)?, true, None),
                };
                let (thin, values, v) = (c_int::from(is_thin), pointer(&results[0]), pointer(&v));
                let (work, len) = workspace!(gesvdj_size(mode, thin, m, n, a, m, values, u, m, v, n; settings.handle));
                call.note_written();
                routine!(gesvdj(
                    mode,
                    thin,
                    m,
                    n,
                    a,
                    m,
                    values,
                    u,
                    m,
                    v,
                    n,
                    work,
                    len,
                    status,
                    settings.handle
                ))?;
                make_vh.map_or(Ok(()), |launch| launch.run(call))
            }
            Decomposition::Svd => {
                let (jobs, [u, vh]) = match results {
                    [_, u, vh] => (
                        if u.shape()[1] == n as usize { b"SS" } else { b"AA" },
                        [u, vh].map(pointer),
                    ),
                    _ => (b"NN", [std::ptr::null_mut(); 2]),
                };
                let ([left, right], values) = (jobs.map(u8::cast_signed), pointer(&results[0]));
                // The size wraps round unnoticed. Doubling both sides at most quadruples it, so a smaller
                // matrix gives warning.
                for halvings in (1..=m.ilog2().saturating_sub(10)).rev() {
                    let mut len = 0;
                    routine!(gesvd_size(m >> halvings, (n >> halvings).max(1), &mut len))?;
                    if len > c_int::MAX / 4 {
                        return Err(uncountable());
                    }
                }
                let ((work, len), unconverged) =
                    (workspace!(gesvd_size(m, n)), temporary(call, n)?);
                call.note_written();
                routine!(gesvd(
                    left,
                    right,
                    m,
                    n,
                    a,
                    m,
                    values,
                    u,
                    m,
                    vh,
                    n,
                    work,
                    len,
                    unconverged,
                    status
                ))
            }
            other => bail!(Unsupported, "cuSOLVER has no {other:?}"),
        }
    }
}

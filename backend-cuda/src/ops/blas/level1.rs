//! Routines on vectors.

use super::argument::{Vector, count};
use super::{handle, routine};
use crate::context::call::Call;
use crate::ops::routines::Launch;
use crate::sys::cublas::*;
use crate::sys::driver::call;
use crate::sys::{Handle, Status};
use anyaccel_core::ops::blas::{Blas, Routine};
use anyaccel_core::{DType, Result, bail};
use num_complex::Complex64;

/// # Safety
///
/// The operands are live on the call's stream.
pub(super) unsafe fn run(call: &mut Call<'_>, op: &Blas) -> Result<()> {
    let (operands, dtype) = (op.operands(), op.dtype());
    let (routines, result) = (&call.session.installation.routines, operands[0].address().as_ptr());
    let len = count(operands[1].shape()[0]);
    // SAFETY: the caller vouches for the operands, and cuBLAS has read the weights when it returns.
    unsafe {
        match *op.routine() {
            Routine::Swap | Routine::Rotate(_) => {
                let n = len?;
                Vector::with_output(call, &operands[0], false, |call, x| {
                    Vector::with_output(call, &operands[1], false, |call, y| match op.routine() {
                        Routine::Rotate(weights) => rotate(call, op, n, [x, y], weights),
                        _ => routine!(call, op, swap(n, x.lowest, x.step, y.lowest, y.step)),
                    })
                })
            }
            Routine::Axpy => {
                let (n, alpha) = (len?, Weight::new(op.alpha(), dtype));
                let x = Vector::input(call, &operands[1], false)?;
                Vector::with_output(call, &operands[0], false, |call, y| {
                    routine!(call, op, axpy(n, alpha.pointer(), x.lowest, x.step, y.lowest, y.step))
                })
            }
            routine @ (Routine::Dot | Routine::ConjugateDot) => {
                let (n, versions) =
                    (len?, if routine == Routine::Dot { &routines.dot } else { &routines.dotc });
                let (name, dot) = versions.get(dtype)?;
                let x = Vector::input(call, &operands[1], false)?;
                let y = Vector::input(call, &operands[2], false)?;
                to_device(call, name, |handle| {
                    dot(handle, n, x.lowest, x.step, y.lowest, y.step, result)
                })
            }
            routine @ (Routine::Asum | Routine::Nrm2) => {
                let (n, versions) =
                    (len?, if routine == Routine::Asum { &routines.asum } else { &routines.nrm2 });
                let ((name, norm), x) =
                    (versions.get(dtype)?, Vector::input(call, &operands[1], false)?);
                // These do nothing for a negative step, and do not care about the order.
                to_device(call, name, |handle| norm(handle, n, x.lowest, x.step.abs(), result))
            }
            other => match anyaccel_kernels::routines::reduce_vector(op) {
                Some(kernel) => Launch::kernel(call, kernel)?.run(call),
                None => bail!(Unsupported, "the GPU has no {other:?}"),
            },
        }
    }
}

unsafe fn rotate(
    call: &mut Call<'_>,
    op: &Blas,
    n: i32,
    [x, y]: [Vector; 2],
    weights: &[Complex64; 4],
) -> Result<()> {
    let [c, s] = [0, 1].map(|index| Weight::new(weights[index], op.dtype()));
    // The flag for a full matrix, then that matrix by columns.
    let double = [-1.0, weights[0].re, weights[2].re, weights[1].re, weights[3].re];
    let single = double.map(|weight| weight as f32);
    let modified = match op.dtype() {
        DType::F32 => Some(single.as_ptr().cast()),
        DType::F64 => Some(double.as_ptr().cast()),
        _ => None,
    };
    // SAFETY: the caller vouches for the vectors, and cuBLAS has read the weights when it returns.
    unsafe {
        match modified {
            Some(matrix) => routine!(call, op, rotm(n, x.lowest, x.step, y.lowest, y.step, matrix)),
            None => routine!(
                call,
                op,
                rot(n, x.lowest, x.step, y.lowest, y.step, c.pointer(), s.pointer())
            ),
        }
    }
}

/// Runs a routine whose scalar result stays on the device, so that the host need not wait.
fn to_device(
    call: &mut Call<'_>,
    name: &str,
    routine: impl FnOnce(Handle) -> Status,
) -> Result<()> {
    let (cublas, (_state, handle)) = (&call.session.installation.cublas, handle(call)?);
    // SAFETY: the lock keeps the handle to this thread.
    let set_mode = |mode| unsafe { call!(cublas, optional cublasSetPointerMode_v2(handle, mode)) };
    set_mode(CUBLAS_POINTER_MODE_DEVICE)?;
    cublas.check(name, routine(handle)).and(set_mode(CUBLAS_POINTER_MODE_HOST))
}

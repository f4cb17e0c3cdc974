//! Dense factorisations, through faer.

mod lu;
mod qr;
mod spectral;

use crate::Workers;
use crate::blas::Number;
use anyaccel_core::ops::{Decompose, Decomposition};
use anyaccel_core::{DType, Operand, Result, bail, error};
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::traits::ComplexField;
use faer::{MatMut, Par};
use num_complex::{Complex32, Complex64};

/// The multiplications that make another of faer's threads, which spin, worth having.
const GRAIN: f64 = 3e7;
/// How many times as much work a spectrum is as an elimination.
const SPECTRAL_WORK: f64 = 6.0;

trait Entry: Number + ComplexField {}
impl<T: Number + ComplexField> Entry for T {}

/// # Safety
///
/// The operands are valid host memory, and no other thread uses them.
pub(crate) unsafe fn run(workers: &Workers, op: &Decompose) -> Result<()> {
    let run_as = match op.matrix().dtype() {
        DType::F32 => run_as::<f32>,
        DType::F64 => run_as::<f64>,
        DType::Complex32 => run_as::<Complex32>,
        DType::Complex64 => run_as::<Complex64>,
        other => bail!(Unsupported, "the CPU cannot factorise {other}"),
    };
    let [rows, columns] = [0, 1].map(|axis| op.matrix().shape()[axis] as f64);
    let is_spectral = matches!(op.kind(), Decomposition::Eigenvectors | Decomposition::Svd);
    let passes = if is_spectral { SPECTRAL_WORK } else { 1.0 };
    let width = workers.width(passes * rows * columns * rows.min(columns), GRAIN);
    let status = workers.in_own_pool(width, |threads| {
        // SAFETY: the caller vouches for the operands, which have this function's type.
        unsafe { run_as(op, if threads > 1 { Par::rayon(threads) } else { Par::Seq }) }
    })?;
    // SAFETY: the status is one `i32`.
    unsafe { op.status().address().as_ptr::<i32>().write(status) };
    Ok(())
}

/// Returns the status.
unsafe fn run_as<T: Entry>(op: &Decompose, par: Par) -> Result<i32> {
    let (results, [rows, columns]) = (op.results(), [0, 1].map(|axis| op.matrix().shape()[axis]));
    // SAFETY: the operands are packed and distinct, with the types that the decomposition names.
    unsafe {
        let a = MatMut::<T>::from_raw_parts_mut(
            op.matrix().address().as_ptr(),
            rows,
            columns,
            1,
            rows as isize,
        );
        let matrix = |index: usize| {
            let [rows, columns] = [0, 1].map(|axis| results[index].shape()[axis]);
            MatMut::<T>::from_column_major_slice_mut(zeroed(&results[index]), rows, columns)
        };
        let method = spectral::Method { par, prefers_safety: op.prefers_safety() };
        match op.kind() {
            Decomposition::Lu => {
                lu::factor(a, zeroed(&results[0]), par);
                Ok(0)
            }
            Decomposition::Cholesky => cholesky(a, par),
            Decomposition::Qr => qr::factor(a, matrix(0), par).map(|()| 0),
            Decomposition::Eigenvalues => spectral::eigen(a, zeroed(&results[0]), false, method),
            Decomposition::Eigenvectors => spectral::eigen(a, zeroed(&results[0]), true, method),
            Decomposition::Svd => {
                let vectors = (results.len() > 1).then(|| [1, 2].map(matrix));
                spectral::svd(a, zeroed(&results[0]), vectors, method)
            }
            other => bail!(Unsupported, "the CPU has no {other:?}"),
        }
    }
}

/// # Safety
///
/// The operand is packed, holds numbers of type `T`, and is the caller's for `'a`.
unsafe fn zeroed<'a, T>(result: &Operand) -> &'a mut [T] {
    let (first, len) = (result.address().as_ptr::<T>(), result.layout().len());
    // SAFETY: the caller vouches for the memory, and zero bytes are a number.
    unsafe {
        first.write_bytes(0, len);
        std::slice::from_raw_parts_mut(first, len)
    }
}

fn scratch(need: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(need)
        .map_err(|_| error!(OutOfMemory, "cannot allocate a factorisation's workspace"))
}

/// One thread for a step that is too small to share.
fn par_for(multiplications: usize, par: Par) -> Par {
    if (multiplications as f64) < GRAIN / 8.0 { Par::Seq } else { par }
}

fn cholesky<T: Entry>(a: MatMut<'_, T>, par: Par) -> Result<i32> {
    let mut memory = scratch(cholesky_in_place_scratch::<T>(a.nrows(), par, Default::default()))?;
    Ok(
        match cholesky_in_place(
            a,
            Default::default(),
            par,
            MemStack::new(&mut memory),
            Default::default(),
        ) {
            Ok(_) => 0,
            Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
        },
    )
}

//! Operands as cuBLAS takes them. One is copied only if cuBLAS cannot take its layout.

use crate::context::call::Call;
use crate::ops::routines::Launch;
use crate::sys::cublas::*;
use anyaccel_core::{Layout, Operand, Result, error};
use std::ffi::{c_int, c_void};

pub(super) const ANY_WAY: &[c_int] = &[CUBLAS_OP_T, CUBLAS_OP_C];

/// The leading dimension, if cuBLAS can read each matrix as it is.
pub(super) fn by_columns(operand: &Operand) -> Option<c_int> {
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
pub(super) struct Argument {
    pub operand: Operand,
    pub transpose: c_int,
    pub leading: c_int,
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
    pub(super) fn factor(operand: &Operand, conjugate: bool) -> Option<Self> {
        Self::plain(operand).filter(|_| !conjugate).or_else(|| {
            let leading = by_columns(&operand.transposed())?;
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

    /// The operand, or a packed copy unless it can be read in one of the `allowed` ways or as it is.
    ///
    /// # Safety
    ///
    /// The operand is live on the call's stream.
    pub(super) unsafe fn input(
        call: &mut Call<'_>,
        operand: &Operand,
        conjugate: bool,
        allowed: &[c_int],
    ) -> Result<Self> {
        let fits = |argument: &Self| argument.is_plain() || allowed.contains(&argument.transpose);
        if let Some(argument) = Self::factor(operand, conjugate).filter(fits) {
            return Ok(argument);
        }
        let (argument, [from, to]) = Self::packed(call, operand)?;
        // SAFETY: the caller vouches for the operand, and the temporary is the call's own.
        unsafe { copy(call, &from, &to, conjugate)?.run(call) }.map(|()| argument)
    }

    /// Lets `work` write the operand by columns, through a packed copy if need be.
    ///
    /// # Safety
    ///
    /// The operand is live on the call's stream.
    pub(super) unsafe fn with_output(
        call: &mut Call<'_>,
        operand: &Operand,
        reads: bool,
        work: impl FnOnce(&mut Call<'_>, &Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(argument) = Self::plain(operand) {
            return work(call, &argument).map(|()| call.note_written());
        }
        let (argument, [output, stored]) = Self::packed(call, operand)?;
        // SAFETY: the caller vouches for the operand, and the temporary is the call's own.
        unsafe { through(call, [&output, &stored], reads, false, |call| work(call, &argument)) }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.transpose == CUBLAS_OP_N
    }

    pub(super) fn pointer(&self) -> *mut c_void {
        self.operand.address().as_ptr()
    }
}

fn copy(call: &mut Call<'_>, from: &Operand, to: &Operand, conjugate: bool) -> Result<Launch> {
    if conjugate { Launch::conjugate(call, from, to) } else { Launch::copy(call, from, to) }
}

/// Lets `work` write a temporary that stands for an output, or for its conjugate.
unsafe fn through(
    call: &mut Call<'_>,
    [output, temporary]: [&Operand; 2],
    reads: bool,
    conjugate: bool,
    work: impl FnOnce(&mut Call<'_>) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller vouches for both.
    unsafe {
        if reads {
            copy(call, output, temporary, conjugate)?.run(call)?;
        }
        work(call)?;
        copy(call, temporary, output, conjugate)?.run(call)?;
    }
    call.note_written();
    Ok(())
}

/// A length as cuBLAS counts it.
pub(super) fn count(len: usize) -> Result<c_int> {
    c_int::try_from(len)
        .map_err(|_| error!(Unsupported, "cuBLAS takes lengths below 2^31, not {len}"))
}

/// A vector as cuBLAS takes it.
#[derive(Clone, Copy)]
pub(super) struct Vector {
    /// With a negative step, this is the last element.
    pub lowest: *mut c_void,
    pub step: c_int,
}

impl Vector {
    fn plain(operand: &Operand) -> Option<Self> {
        let step = if operand.shape()[0] == 1 { 1 } else { operand.strides()[0] };
        // cuBLAS may compute offsets in 32 bits too.
        c_int::try_from(operand.layout().span().1).ok().filter(|_| step != 0)?;
        Some(Self { lowest: operand.span().start.as_ptr(), step: step as c_int })
    }

    fn packed(call: &mut Call<'_>, operand: &Operand) -> Result<(Self, Operand)> {
        let temporary = call.temporary(operand.dtype(), Layout::contiguous(operand.shape())?)?;
        Ok((Self { lowest: temporary.address().as_ptr(), step: 1 }, temporary))
    }

    /// # Safety
    ///
    /// The operand is live on the call's stream.
    pub(super) unsafe fn input(
        call: &mut Call<'_>,
        operand: &Operand,
        conjugate: bool,
    ) -> Result<Self> {
        if let Some(vector) = Self::plain(operand).filter(|_| !conjugate) {
            return Ok(vector);
        }
        let (vector, temporary) = Self::packed(call, operand)?;
        // SAFETY: the caller vouches for the operand, and the temporary is the call's own.
        unsafe { copy(call, operand, &temporary, conjugate)?.run(call) }.map(|()| vector)
    }

    /// Lets `work` change the operand, or its conjugate.
    ///
    /// # Safety
    ///
    /// The operand is live on the call's stream.
    pub(super) unsafe fn with_output(
        call: &mut Call<'_>,
        operand: &Operand,
        conjugate: bool,
        work: impl FnOnce(&mut Call<'_>, Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(vector) = Self::plain(operand).filter(|_| !conjugate) {
            return work(call, vector).map(|()| call.note_written());
        }
        let (vector, temporary) = Self::packed(call, operand)?;
        // SAFETY: the caller vouches for the operand, and the temporary is the call's own.
        unsafe { through(call, [operand, &temporary], true, conjugate, |call| work(call, vector)) }
    }
}

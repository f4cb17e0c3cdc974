//! The operations that a backend can do in its own way.

use super::{Queued, StreamId};
use crate::ops::{
    AllocateEntries, Assign, Blas, Decompose, Family, Fft, Fill, Gemm, Scale, Sparse, SparseBinary,
    SparsePlan,
};
use crate::{DType, Result, error};
use std::any::Any;

/// The part of a [`Backend`](super::Backend) that has its own code for whole operations, such as a vendor's library.
///
/// Each method may return [`Unsupported`](crate::ErrorKind::Unsupported), as it does by default. The runtime then
/// launches portable kernels, which it has for all but factorisations and sparse triangular solves.
///
/// # Safety
///
/// As for [`Backend`](super::Backend).
#[allow(clippy::missing_safety_doc, unused_variables)]
pub unsafe trait Routines {
    /// Whether it has routines for this family and type.
    fn supports(&self, family: Family, dtype: DType) -> bool;

    /// Sets every element to one value.
    unsafe fn fill(&self, stream: StreamId, op: &Fill) -> Result<Queued> {
        lacks(Family::Fill)
    }

    /// Copies elements between any two layouts.
    unsafe fn assign(&self, stream: StreamId, op: &Assign) -> Result<Queued> {
        lacks(Family::Assign)
    }

    /// Multiplies every element by one value, in place.
    unsafe fn scale(&self, stream: StreamId, op: &Scale) -> Result<Queued> {
        lacks(Family::Scale)
    }

    /// Multiplies matrices.
    unsafe fn gemm(&self, stream: StreamId, op: &Gemm) -> Result<Queued> {
        lacks(Family::Product)
    }

    /// Runs a Fourier transform.
    unsafe fn fft(&self, stream: StreamId, op: &Fft) -> Result<Queued> {
        lacks(Family::Fft)
    }

    /// Does the planning for transforms like `op`, whose addresses mean nothing, and keeps the
    /// plans for as long as the returned value lives.
    fn plan_fft(&self, op: &Fft) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }

    /// Runs a BLAS routine.
    unsafe fn blas(&self, stream: StreamId, op: &Blas) -> Result<Queued> {
        lacks(Family::Blas)
    }

    /// Factorises a dense matrix.
    unsafe fn decompose(&self, stream: StreamId, op: &Decompose) -> Result<Queued> {
        lacks(Family::Decomposition)
    }

    /// Applies a sparse matrix to dense vectors.
    unsafe fn sparse(&self, stream: StreamId, op: &Sparse) -> Result<Queued> {
        lacks(Family::Sparse)
    }

    /// What to keep with `op`'s matrix, for the same routine on inputs of the same shape.
    unsafe fn plan_sparse(&self, stream: StreamId, op: &Sparse) -> Result<Option<SparsePlan>> {
        Ok(None)
    }

    /// Multiplies or adds two sparse matrices, into the memory that one call of `allocate` gives on this stream. It
    /// has finished when it returns, even with an error. With no entries, the offsets need not be written.
    unsafe fn sparse_binary(
        &self,
        stream: StreamId,
        op: &SparseBinary,
        allocate: AllocateEntries<'_>,
    ) -> Result<()> {
        lacks(Family::Sparse)
    }
}

fn lacks<T>(family: Family) -> Result<T> {
    Err(error!(Unsupported, "it has no {family} operation"))
}

pub(super) struct NoRoutines;

// SAFETY: it does nothing.
unsafe impl Routines for NoRoutines {
    fn supports(&self, _: Family, _: DType) -> bool {
        false
    }
}

//! Sparse matrices.
//!
#![doc = include_str!("../../../docs/sparse.md")]
//!
#![doc = include_str!("examples.md")]

mod apply;
mod arrays;
mod assembly;
mod binary;
mod convert;
mod direct;
mod expansion;
mod host_factors;
mod incomplete;

pub use arrays::CsrArrays;
pub(crate) use assembly::Assembly;
pub use assembly::{SparseIndex, checked_triplets};
pub use direct::{Factorisation, cholesky, lu, solve};
pub use incomplete::{IncompleteFactors, incomplete_cholesky, incomplete_lu};

use crate::device::{View, unrecorded};
use crate::{Device, Field, Form, Result, Tensor};
use anyaccel_core::ops::Csr;
use std::fmt;
use std::sync::{Arc, OnceLock};

/// A matrix in compressed sparse rows, on one device. It never changes, so clones share it.
#[derive(Clone)]
pub struct CsrMatrix<T>(Arc<Shared<T>>);

struct Shared<T> {
    shape: [usize; 2],
    offsets: Arc<Tensor<i32>>,
    columns: Arc<Tensor<i32>>,
    values: Tensor<T>,
    transposed: OnceLock<CsrMatrix<T>>,
    conjugated: OnceLock<CsrMatrix<T>>,
    analyses: apply::Analyses,
}

impl<T: Field> CsrMatrix<T> {
    /// The arrays have the properties of a [`Csr`], though perhaps no entry.
    fn new(
        shape: [usize; 2],
        [offsets, columns]: [Arc<Tensor<i32>>; 2],
        values: Tensor<T>,
    ) -> Self {
        let (transposed, conjugated) = (OnceLock::new(), OnceLock::new());
        Self(Arc::new(Shared {
            shape,
            offsets,
            columns,
            values,
            transposed,
            conjugated,
            analyses: Default::default(),
        }))
    }

    /// The device that holds it.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn device(&self) -> &Device {
        self.0.values.device()
    }

    /// The numbers of rows and columns.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn shape(&self) -> [usize; 2] {
        self.0.shape
    }

    /// The number of stored entries, of which some may be zero.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn nnz(&self) -> usize {
        self.0.values.len()
    }

    /// A copy on any device.
    ///
    /// See the [example](crate::sparse#building-and-reading).
    pub fn to(&self, device: &Device) -> Result<Self> {
        let pattern = [self.0.offsets.to(device)?, self.0.columns.to(device)?];
        Ok(Self::new(self.shape(), pattern.map(Arc::new), self.0.values.to(device)?))
    }

    /// The transpose, the conjugate or the adjoint. Each is made once, and kept with the matrix.
    ///
    /// See the [example](crate::sparse#arithmetic-on-sparse-matrices).
    #[doc(alias("transpose", "conj"))]
    pub fn in_form(&self, form: Form) -> Result<Self> {
        let kept = |place: &OnceLock<Self>, make: &dyn Fn() -> Result<Self>| match place.get() {
            Some(matrix) => Ok(matrix.clone()),
            None => unrecorded(make).map(|matrix| place.get_or_init(|| matrix).clone()),
        };
        match form {
            Form::Transposed => kept(&self.0.transposed, &|| self.transpose()),
            Form::Adjoint => self.in_form(Form::Transposed)?.in_form(Form::Conjugated),
            Form::Conjugated if T::DTYPE.is_complex() => {
                kept(&self.0.conjugated, &|| Ok(self.with_values(self.0.values.conj()?)))
            }
            _ => Ok(self.clone()),
        }
    }

    fn with_values(&self, values: Tensor<T>) -> Self {
        Self::new(self.shape(), [self.0.offsets.clone(), self.0.columns.clone()], values)
    }

    fn arrays(&self) -> [View<'_>; 3] {
        [self.0.offsets.untyped(), self.0.columns.untyped(), self.0.values.untyped()]
    }

    fn describe(&self) -> Result<Csr> {
        let [offsets, columns, values] = self.arrays().map(|array| array.operand());
        Ok(Csr::new(self.shape(), [offsets?, columns?, values?]))
    }
}

impl<T: Field> fmt::Debug for CsrMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CsrMatrix<{}>{:?} with {} entries on {}",
            T::DTYPE,
            self.shape(),
            self.nnz(),
            self.device()
        )
    }
}

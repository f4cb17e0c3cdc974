//! Sparse matrices from sparse matrices.

use super::CsrMatrix;
use crate::{DType, Element, ErrorKind, Family, Field, Result, Tensor, TensorRef};
use anyaccel_core::bail;
use anyaccel_core::ops::{SparseBinary, SparseOperator};
use ndarray::s;
use std::ops::Range;
use std::sync::Arc;

/// cuSPARSE's status for a product with more multiplications than it can count.
const INSUFFICIENT_RESOURCES: i32 = 11;

impl<T: Field> CsrMatrix<T> {
    /// The product with another sparse matrix. It waits, to learn how many entries there are.
    ///
    /// See the [example](crate::sparse#arithmetic-on-sparse-matrices).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), which names both shapes.
    #[doc(alias("spgemm"))]
    pub fn matmul_sparse(&self, other: &Self) -> Result<Self> {
        let (left, right) = (self.shape(), other.shape());
        if left[1] != right[0] {
            bail!(InvalidShape, "cannot multiply sparse matrices of shapes {left:?} and {right:?}");
        }
        self.device().check_same(other.device())?;
        if self.nnz() == 0 || other.nnz() == 0 {
            return self.nothing([left[0], right[1]]);
        }
        self.sparse_binary(SparseOperator::Product, other)
    }

    /// The sum, which has an entry wherever either has one. It waits, to learn how many there are.
    ///
    /// See the [example](crate::sparse#arithmetic-on-sparse-matrices).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the shapes differ.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.add_scaled(T::ONE, other)
    }

    /// `self + weight · other`, as for [`add`](Self::add).
    ///
    /// See the [example](crate::sparse#arithmetic-on-sparse-matrices).
    #[doc(alias("geam"))]
    pub fn add_scaled(&self, weight: T, other: &Self) -> Result<Self> {
        if self.shape() != other.shape() {
            bail!(
                InvalidShape,
                "cannot add sparse matrices of shapes {:?} and {:?}",
                self.shape(),
                other.shape()
            );
        }
        self.device().check_same(other.device())?;
        match (self.nnz(), other.nnz()) {
            (_, 0) => Ok(self.clone()),
            (0, _) => other.scale(weight),
            _ => self.sparse_binary(SparseOperator::Sum([T::ONE, weight].map(T::widen)), other),
        }
    }

    /// The matrix with every entry multiplied by a number.
    ///
    /// See the [example](crate::sparse#arithmetic-on-sparse-matrices).
    pub fn scale(&self, factor: T) -> Result<Self> {
        Ok(self.with_values(self.0.values.mul(factor)?))
    }

    pub(super) fn nothing(&self, shape: [usize; 2]) -> Result<Self> {
        Self::from_triplets::<usize>(self.device(), shape, &[], &[], &[])
    }

    /// The backend's own routine.
    fn by_routine(&self, operator: SparseOperator, other: &Self) -> Result<Self> {
        let (device, shape) = (self.device(), [self.shape()[0], other.shape()[1]]);
        let offsets = device.allocate(DType::I32, &[shape[0] + 1])?;
        let op =
            SparseBinary::new(operator, [self.describe()?, other.describe()?], offsets.operand()?);
        let inputs = [self.arrays(), other.arrays()].concat();
        // SAFETY: these are the operation's operands, and the offsets are new.
        let [columns, values] = unsafe { device.sparse_binary(&op, &inputs, offsets.view())? };
        if columns.region.layout().is_empty() {
            return self.nothing(shape);
        }
        let pattern = [offsets, columns].map(|indices| Arc::new(Tensor::new(indices)));
        Ok(Self::new(shape, pattern, Tensor::new(values)))
    }

    /// The shapes fit, and both have entries.
    fn sparse_binary(&self, operator: SparseOperator, other: &Self) -> Result<Self> {
        let device = self.device();
        let outcome = self.by_routine(operator, other).or_else(|error| {
            if error.kind() != ErrorKind::Unsupported || !device.supports(Family::Sparse, T::DTYPE)
            {
                return Err(error);
            }
            let result = match operator {
                SparseOperator::Sum([_, weight]) => self.expanded_sum(T::narrow(weight), other),
                _ => self.expanded_product(other),
            };
            result.inspect(|_| device.count_operation(Family::Sparse))
        });
        match outcome {
            Ok(result) => Ok(result),
            // A product's workspace grows with its multiplications, however few entries it has.
            Err(error)
                if matches!(operator, SparseOperator::Product)
                    && self.shape()[0] > 1
                    && !device.is_cpu()
                    && (error.kind() == ErrorKind::OutOfMemory
                        || error.code() == Some(INSUFFICIENT_RESOURCES)) =>
            {
                let [top, bottom] = self.halves()?;
                top.matmul_sparse(other)?.above(&bottom.matmul_sparse(other)?)
            }
            Err(error) => {
                let cpu = device.fall_back(error)?;
                self.to(cpu)?.sparse_binary(operator, &other.to(cpu)?)?.to(device)
            }
        }
    }

    /// The earlier rows and the later ones.
    fn halves(&self) -> Result<[Self; 2]> {
        let ([rows, breadth], offsets) = (self.shape(), &self.0.offsets);
        let middle = offsets.slice(s![rows / 2])?.item()? as usize;
        let part = |rows: Range<usize>, entries: Range<usize>| {
            let offsets = offsets.slice(s![rows.start..=rows.end])?.sub(entries.start as i32)?;
            let columns = self.0.columns.slice(s![entries.clone()])?.try_clone()?;
            let values = self.0.values.slice(s![entries])?.try_clone()?;
            Ok(Self::new([rows.len(), breadth], [offsets, columns].map(Arc::new), values))
        };
        Ok([part(0..rows / 2, 0..middle)?, part(rows / 2..rows, middle..self.nnz())?])
    }

    /// These rows, and then those of a matrix of the same breadth.
    fn above(&self, lower: &Self) -> Result<Self> {
        anyaccel_core::ops::check_count(self.nnz() + lower.nnz(), "entries")?;
        let later_offsets = lower.0.offsets.slice(s![1..])?.add(self.nnz() as i32)?;
        let pattern =
            [joined(&self.0.offsets, &later_offsets)?, joined(&self.0.columns, &lower.0.columns)?];
        let shape = [self.shape()[0] + lower.shape()[0], self.shape()[1]];
        Ok(Self::new(shape, pattern.map(Arc::new), joined(&self.0.values, &lower.0.values)?))
    }
}

pub(super) fn joined<T: Element>(first: &TensorRef<T>, second: &TensorRef<T>) -> Result<Tensor<T>> {
    first.device().filled(&[first.len() + second.len()], |whole| {
        whole.slice_mut(s![..first.len()])?.assign(first)?;
        whole.slice_mut(s![first.len()..])?.assign(second)
    })
}

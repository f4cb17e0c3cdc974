//! What a solver needs of a matrix.

use super::Partition;
use crate::sparse::{CsrMatrix, Factorisation, IncompleteFactors};
use crate::{Device, Field, Form, Result, Tensor, TensorRef, TensorView, linalg};
use anyaccel_core::bail;

/// A matrix, known by what it does to a vector. Implement it to solve without storing one.
#[doc(alias = "LinearOperator")]
pub trait Operator<T: Field> {
    /// `y = a · x`, for two vectors. It fails if their lengths are not the matrix's.
    #[doc(alias = "matvec")]
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()>;

    /// `y = aᴴ · x`, for least squares and singular values.
    #[doc(alias = "rmatvec")]
    fn apply_adjoint(&self, _x: &TensorRef<T>, _y: &mut TensorRef<T>) -> Result<()> {
        bail!(
            InvalidArgument,
            "this solver needs the operator's adjoint: implement `apply_adjoint`"
        )
    }

    /// The vectors' device, and the numbers of rows and columns, for least squares, eigenvalues and singular values.
    fn extent(&self) -> Result<(Device, [usize; 2])> {
        bail!(
            InvalidArgument,
            "this solver needs the operator's device and shape: implement `extent`"
        )
    }

    /// The diagonal, for Jacobi's preconditioner. Without one there is no preconditioning.
    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        Ok(None)
    }

    /// The entries, for the incomplete factors and for eigenvalues near a shift.
    fn to_csr(&self) -> Result<CsrMatrix<T>> {
        bail!(
            InvalidArgument,
            "this needs the operator's entries: give a matrix, or implement `to_csr`"
        )
    }

    /// How the matrix is divided, if several processes share it. The other methods then speak of this process's rows and
    /// its parts of the vectors, and [`to_csr`](Self::to_csr) gives its block of the diagonal.
    fn partition(&self) -> Option<&dyn Partition> {
        None
    }
}

impl<T: Field> Operator<T> for CsrMatrix<T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.matmul_into(x, y)
    }

    fn apply_adjoint(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.gemm(T::ONE, Form::Adjoint, x, T::ZERO, y)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        Ok((self.device().clone(), self.shape()))
    }

    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        self.diagonal().map(Some)
    }

    fn to_csr(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

macro_rules! dense {
    ($($type:ty),*) => {$(
        impl<T: Field> Operator<T> for $type {
            fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
                linalg::matrix_shape(self.shape()).and_then(|_| self.matmul_into(x, y))
            }

            fn apply_adjoint(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
                crate::blas::gemv(T::ONE, self, Form::Adjoint, x, T::ZERO, y)
            }

            fn extent(&self) -> Result<(Device, [usize; 2])> {
                Ok((self.device().clone(), linalg::matrix_shape(self.shape())?))
            }

            fn diagonal(&self) -> Result<Option<Tensor<T>>> {
                linalg::order(self.shape())?;
                TensorRef::diagonal(self, 0)?.try_clone().map(Some)
            }

            fn to_csr(&self) -> Result<CsrMatrix<T>> {
                CsrMatrix::from_dense(self)
            }
        }
    )*};
}
dense!(TensorRef<T>, Tensor<T>, TensorView<'_, T>);

/// The inverse of the matrix that was factorised.
impl<T: Field> Operator<T> for Factorisation<T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.solve_into(x, y)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        Ok(self.extent())
    }
}

/// The inverse of the factors' product.
impl<T: Field> Operator<T> for IncompleteFactors<T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.solve_into(x, y)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        self.factors.extent()
    }
}

impl<T: Field, A: Operator<T> + ?Sized> Operator<T> for &A {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        (**self).apply(x, y)
    }

    fn apply_adjoint(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        (**self).apply_adjoint(x, y)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        (**self).extent()
    }

    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        (**self).diagonal()
    }

    fn to_csr(&self) -> Result<CsrMatrix<T>> {
        (**self).to_csr()
    }

    fn partition(&self) -> Option<&dyn Partition> {
        (**self).partition()
    }
}

//! What a solver needs of a matrix.

use crate::sparse::CsrMatrix;
use crate::{Field, Result, Tensor, TensorRef, TensorView, linalg};

/// A square matrix, known by what it does to a vector. Implement it to solve without storing one.
#[doc(alias = "LinearOperator")]
pub trait Operator<T: Field> {
    /// `y = a · x`, for two vectors of one length. It fails if that is not the matrix's.
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()>;

    /// The diagonal, for Jacobi's preconditioner. Without one there is no preconditioning.
    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        Ok(None)
    }
}

impl<T: Field> Operator<T> for CsrMatrix<T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.matmul_into(x, y)
    }

    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        self.diagonal().map(Some)
    }
}

macro_rules! dense {
    ($($type:ty),*) => {$(
        impl<T: Field> Operator<T> for $type {
            fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
                linalg::order(self.shape()).and_then(|_| self.matmul_into(x, y))
            }

            fn diagonal(&self) -> Result<Option<Tensor<T>>> {
                linalg::order(self.shape()).and_then(|_| linalg::diagonal_of(self)).map(Some)
            }
        }
    )*};
}
dense!(TensorRef<T>, Tensor<T>, TensorView<'_, T>);

impl<T: Field, A: Operator<T> + ?Sized> Operator<T> for &A {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        (**self).apply(x, y)
    }

    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        (**self).diagonal()
    }
}

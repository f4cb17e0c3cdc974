//! What makes a system easier before it is solved.

use super::Operator;
use crate::sparse::{incomplete_cholesky, incomplete_lu};
use crate::{Device, Field, Result, Tensor, TensorRef, kernel};

/// What makes a system easier before it is solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Nothing.
    None,
    /// Dividing by the matrix's diagonal, where it has one that is not zero.
    #[default]
    Jacobi,
    /// The matrix's [`incomplete_cholesky`], if it is positive definite.
    IncompleteCholesky,
    /// The matrix's [`incomplete_lu`]. It is not for conjugate gradients.
    IncompleteLu,
}

/// A preconditioner that is ready for use: a product with `weights`, or else the operator, where those are 1.
pub(super) struct Preconditioning<'a, T> {
    pub weights: Tensor<T>,
    pub operator: Option<Box<dyn Operator<T> + 'a>>,
}

#[kernel]
fn reciprocal<T: Field>(x: &T) -> T {
    let size = x.norm();
    let inverse = T::from_parts(x.real() / size / size, -x.imag() / size / size);
    if inverse.is_finite() { inverse } else { T::ONE }
}

impl<'a, T: Field> Preconditioning<'a, T> {
    pub(super) fn new(
        (kind, given): (Preconditioner, Option<&'a dyn Operator<T>>),
        a: &dyn Operator<T>,
        device: &Device,
    ) -> Result<Self> {
        let mut this = Self { weights: device.ones([])?, operator: None };
        match (kind, given) {
            (_, Some(given)) => this.operator = Some(Box::new(given)),
            (Preconditioner::None, _) => {}
            (Preconditioner::Jacobi, _) => {
                if let Some(diagonal) = a.diagonal()? {
                    this.weights = reciprocal::launch(&diagonal)?;
                }
            }
            (Preconditioner::IncompleteCholesky, _) => {
                this.operator = Some(Box::new(incomplete_cholesky(&a.to_csr()?)?))
            }
            (Preconditioner::IncompleteLu, _) => {
                this.operator = Some(Box::new(incomplete_lu(&a.to_csr()?)?))
            }
        }
        Ok(this)
    }

    pub(super) fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        match &self.operator {
            Some(operator) => operator.apply(x, y),
            None => x.mul_into(&self.weights, y),
        }
    }
}

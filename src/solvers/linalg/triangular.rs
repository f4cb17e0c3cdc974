//! Systems whose matrix is triangular already.

use super::{order, solution_shape, substitute};
use crate::blas::{Diagonal, Triangle};
use crate::{Field, Form, Result, Tensor, TensorRef};
use anyaccel_core::bail;

/// The `x` for which `a · x = b`, where only one triangle of `a` is read. `b` is a vector, or has one in each column. For
/// the transposed system, give `a.t()` and the other triangle.
///
/// ```
/// use anyaccel::{Device, blas::Triangle, linalg, ndarray::array};
///
/// let device = Device::auto()?;
/// let (l, b) = (device.upload(&array![[2.0, 0.0], [1.0, 1.0]])?, device.upload(&array![4.0, 5.0])?);
/// assert_eq!(linalg::solve_triangular(&l, &b, Triangle::Lower)?.download()?, array![2.0, 3.0].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape), and [`Singular`](crate::ErrorKind::Singular) if the diagonal has a
/// zero. Looking for that waits for `a`, which [`blas::trsm`](crate::blas::trsm) does not.
#[doc(alias("trtrs"))]
pub fn solve_triangular<T: Field>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    triangle: Triangle,
) -> Result<Tensor<T>> {
    order(a.shape()).and(solution_shape(a.shape(), b.shape()))?;
    a.device().check_same(b.device())?;
    if let Some(row) = a.diagonal(0)?.download()?.iter().position(|&own| own == T::ZERO) {
        bail!(Singular, "the triangular matrix is singular: element {row} of its diagonal is zero");
    }
    let mut x = b.try_clone()?;
    substitute(a, triangle, Diagonal::Stored, Form::Plain, &mut x).map(|()| x)
}

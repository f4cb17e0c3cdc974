//! The dense solvers in a form that neither waits for the device nor fails on a bad matrix.
//!
//! Each returns a status for each matrix too: [`OK`], one of the other constants here, or from [`cholesky`] the order of
//! the leading block that is not positive definite. A bad matrix's results are NaN. Wrong shapes are errors still.
//!
//! ```
//! use anyaccel::linalg::with_status::{self, OK, SINGULAR};
//! use anyaccel::{Device, ndarray::array};
//!
//! let device = Device::auto()?;
//! let a = device.upload(&array![[[2.0f32, 0.0], [0.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]])?;
//! let (x, status) = with_status::solve(&a, &*device.ones([2])?)?;
//! assert_eq!(status.download()?, array![OK, SINGULAR].into_dyn());
//! let x = x.download()?;
//! assert!(x[[0, 1]] == 0.25 && x[[1, 1]].is_nan());
//! # Ok::<(), anyaccel::Error>(())
//! ```
//!
//! Only the host can give a hard matrix a second try. So beyond the [small orders](crate::linalg#batches), a matrix whose rows
//! and columns need more than plain scaling is [`SINGULAR`] here, and a spectrum that fails its check is [`NOT_CONVERGED`].

pub use super::status::{DEVICE_FAILURE, NOT_CONVERGED, NOT_FINITE, OK, SINGULAR};

use super::batch::Batch;
use super::status::Wait;
use super::systems::Systems;
use super::{Cholesky, Eig, Eigh, LogDeterminant, Lu, Qr, Svd, check_system};
use crate::blas::Triangle;
use crate::{Field, Result, Tensor, TensorRef};

/// A result, and a status for each matrix.
pub type WithStatus<R> = Result<(R, Tensor<i32>)>;

fn from_lu<T: Field, R>(
    a: &TensorRef<T>,
    result: impl FnOnce(&Systems<T>) -> Result<R>,
) -> WithStatus<R> {
    let systems = Systems::new(a, Wait::No)?;
    Ok((result(&systems)?, systems.statuses()?))
}

/// [`linalg::solve`](super::solve), with a status. See the [example](self).
#[doc(alias("solve_ex"))]
pub fn solve<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> WithStatus<Tensor<T>> {
    check_system(Batch::square(a.shape())?, a, b)?;
    from_lu(a, |systems| systems.solve(b))
}

/// [`linalg::inverse`](super::inverse), with a status. See the [example](self).
#[doc(alias("inv_ex"))]
pub fn inverse<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T>> {
    from_lu(a, Systems::inverse)
}

/// [`linalg::log_determinant`](super::log_determinant), with a status. A singular matrix's is still that of 0. See the
/// [example](self).
pub fn log_determinant<T: Field>(a: &TensorRef<T>) -> WithStatus<LogDeterminant<T>> {
    from_lu(a, Systems::log_determinant)
}

/// [`linalg::det`](super::det), with a status. A singular matrix's is still 0. See the [example](self).
pub fn det<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T>> {
    from_lu(a, Systems::determinant)
}

/// [`linalg::solve_triangular`](super::solve_triangular), with a status that likewise tells only of a zero on the diagonal.
/// See the [example](self).
pub fn solve_triangular<T: Field>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    triangle: Triangle,
) -> WithStatus<Tensor<T>> {
    super::triangular::solve_with_status(a, b, triangle)
}

/// [`linalg::lu`](super::lu), with a status. A singular matrix has factors, and its solutions are NaN. See the
/// [example](self).
#[doc(alias("lu_factor_ex"))]
pub fn lu<T: Field>(a: &TensorRef<T>) -> WithStatus<Lu<T>> {
    let lu = Lu::new(a, Wait::No)?;
    lu.status().map(|status| (lu, status))
}

/// [`linalg::cholesky`](fn@super::cholesky), with a status. See the [example](self).
#[doc(alias("cholesky_ex"))]
pub fn cholesky<T: Field>(a: &TensorRef<T>) -> WithStatus<Cholesky<T>> {
    Cholesky::new(a, Wait::No)
}

/// [`linalg::qr`](fn@super::qr), with a status. Dependent columns have factors, and their solutions are NaN. See the
/// [example](self).
pub fn qr<T: Field>(a: &TensorRef<T>) -> WithStatus<Qr<T>> {
    let qr = Qr::new(a, false, Wait::No)?;
    qr.status().map(|status| (qr, status))
}

/// [`linalg::eigh`](super::eigh), with a status. See the [example](self).
pub fn eigh<T: Field>(a: &TensorRef<T>) -> WithStatus<Eigh<T>> {
    Eigh::new(a, true, Wait::No)
}

/// [`linalg::eigvalsh`](super::eigvalsh), with a status. See the [example](self).
pub fn eigvalsh<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T::Part>> {
    Eigh::new(a, false, Wait::No).map(|(found, status)| (found.into_parts().0, status))
}

/// [`linalg::generalised_eigh`](super::generalised_eigh), with a status, which is that of `b`'s [`cholesky`] if that
/// fails. See the [example](self).
pub fn generalised_eigh<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> WithStatus<Eigh<T>> {
    super::eigen::generalised(a, b, Wait::No)
}

/// [`linalg::eig`](super::eig), with a status. It works on the CPU, so it waits. See the [example](self).
pub fn eig<T: Field>(a: &TensorRef<T>) -> WithStatus<Eig<T>> {
    let (found, status) = super::general_eigen::decompose(a, true, Wait::No)?;
    Ok((found, a.device().upload(&status)?))
}

/// [`linalg::eigvals`](super::eigvals), with a status. It works on the CPU, so it waits. See the [example](self).
pub fn eigvals<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T::Complex>> {
    let (found, status) = super::general_eigen::decompose(a, false, Wait::No)?;
    Ok((found.values, a.device().upload(&status)?))
}

/// [`linalg::svd`](fn@super::svd), with a status. See the [example](self).
pub fn svd<T: Field>(a: &TensorRef<T>) -> WithStatus<Svd<T>> {
    Svd::new(a, super::svd::Vectors::Thin, Wait::No)
}

/// [`linalg::svdvals`](super::svdvals), with a status. See the [example](self).
pub fn svdvals<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T::Part>> {
    let (found, status) = Svd::new(a, super::svd::Vectors::None, Wait::No)?;
    Ok((found.into_parts().1, status))
}

/// [`linalg::lstsq`](super::lstsq), with a status. See the [example](self).
pub fn lstsq<T: Field>(a: &TensorRef<T>, b: &TensorRef<T>) -> WithStatus<Tensor<T>> {
    check_system(Batch::of(a.shape())?, a, b)?;
    let (factors, status) = svd(a)?;
    Ok((factors.solve(b)?, status))
}

/// [`linalg::pinv`](super::pinv), with a status. See the [example](self).
pub fn pinv<T: Field>(a: &TensorRef<T>) -> WithStatus<Tensor<T>> {
    let (factors, status) = svd(a)?;
    Ok((factors.pinv()?, status))
}

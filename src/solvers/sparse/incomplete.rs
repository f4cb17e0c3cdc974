//! Factors that keep only the matrix's own entries, as preconditioners. The CPU finds them, and the device applies them.

use super::{CsrArrays, CsrMatrix};
use crate::blas::{Diagonal, Triangle};
use crate::kernel::Cast;
use crate::linalg::{epsilon, order};
use crate::{Field, Form, Result, Tensor, TensorRef};
use anyaccel_core::{bail, error};

/// Where a factorisation breaks down, the diagonal is first raised by this share, and then by ever twice as much.
const FIRST_SHIFT: f64 = 1e-3;
/// A pivot below this share of its diagonal element would make a poor preconditioner.
const SMALL_PIVOT: f64 = 1e-8;

/// Triangular factors whose product is near a sparse matrix. As an [`Operator`](crate::iterative::Operator), it applies the
/// inverse of that product.
pub struct IncompleteFactors<T> {
    /// The lower factor, or both.
    pub(crate) factors: CsrMatrix<T>,
    is_hermitian: bool,
}

/// A factorisation's entries, or the row where it broke down.
type Outcome<T> = std::result::Result<Vec<T>, usize>;

/// Tries a factorisation with ever greater shifts. Under the last, a positive definite matrix is diagonally dominant
/// once it is scaled.
fn with_least_shift<T>(order: usize, factorise: &dyn Fn(f64) -> Outcome<T>) -> Outcome<T> {
    let mut shift = 0.0;
    loop {
        match factorise(shift) {
            Err(_) if shift < 2.0 * order as f64 => shift = FIRST_SHIFT.max(2.0 * shift),
            outcome => return outcome,
        }
    }
}

fn is_sound<T: Field>(share_of_diagonal: f64) -> bool {
    share_of_diagonal > SMALL_PIVOT.max(4.0 * epsilon::<T>())
}

/// IC(0) of the positive definite matrix that has `a`'s lower triangle. Where that does not exist, the diagonal is raised
/// until it does.
///
/// See the [example](crate::sparse#direct-and-incomplete-factors).
///
/// # Errors
///
/// [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite) if the entries alone show that,
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("ichol", "ic0"))]
pub fn incomplete_cholesky<T: Field>(a: &CsrMatrix<T>) -> Result<IncompleteFactors<T>> {
    let (order, mut lower) = (order(&a.shape())?, a.download()?.positive_lower_triangle()?);
    let Ok(values) = with_least_shift(order, &|shift| shifted_cholesky(&lower, shift)) else {
        bail!(
            NotPositiveDefinite,
            "the sparse matrix is not positive definite: its diagonal is far too small"
        )
    };
    lower.values = values;
    let factors =
        CsrMatrix::from_csr(a.device(), a.shape(), &lower.offsets, &lower.columns, &lower.values)?;
    Ok(IncompleteFactors { factors, is_hermitian: true })
}

/// The factor's entries for the matrix with its diagonal times `1 + shift`. Each row of `lower` ends in its diagonal.
fn shifted_cholesky<T: Field>(lower: &CsrArrays<T>, shift: f64) -> Outcome<T> {
    let (mut values, mut dense_row) =
        (lower.values.clone(), vec![T::ZERO; lower.offsets.len() - 1]);
    let before_diagonal = |row: usize| lower.offsets[row]..lower.offsets[row + 1] - 1;
    for row in 0..dense_row.len() {
        let own = before_diagonal(row);
        let diagonal = values[own.end].real().cast::<f64>();
        let mut square = diagonal * (1.0 + shift);
        for at in own.clone() {
            let other = before_diagonal(lower.columns[at]);
            let term = |at: usize| dense_row[lower.columns[at]] * values[at].conj();
            values[at] =
                other.clone().fold(values[at], |rest, at| rest - term(at)) / values[other.end];
            dense_row[lower.columns[at]] = values[at];
            square -= values[at].norm().cast::<f64>().powi(2);
        }
        if !is_sound::<T>(square / diagonal) {
            return Err(row);
        }
        values[own.end] = T::of(square.sqrt());
        own.for_each(|at| dense_row[lower.columns[at]] = T::ZERO);
    }
    Ok(values)
}

/// ILU(0) of a square matrix. It exchanges no rows. Where a pivot would vanish or change its sign, the diagonal is
/// raised until none does.
///
/// See the [example](crate::sparse#direct-and-incomplete-factors).
///
/// # Errors
///
/// [`Singular`](crate::ErrorKind::Singular) if a pivot is zero, [`InvalidShape`](crate::ErrorKind::InvalidShape) unless
/// it is square, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it is finite.
#[doc(alias("spilu", "ilu0"))]
pub fn incomplete_lu<T: Field>(a: &CsrMatrix<T>) -> Result<IncompleteFactors<T>> {
    let (order, device) = (order(&a.shape())?, a.device());
    // A diagonal that is missing may fill in.
    let indices = Vec::from_iter(0..order);
    let zeros =
        CsrMatrix::from_triplets(device, a.shape(), &indices, &indices, &vec![T::ZERO; order])?;
    let arrays = a.add(&zeros)?.download()?;
    arrays.check_finite()?;
    let values = with_least_shift(order, &|shift| shifted_lu(&arrays, shift)).map_err(|row| {
        error!(
            Singular,
            "the incomplete LU has no usable pivot in row {row}: `sparse::lu` exchanges rows"
        )
    })?;
    let factors =
        CsrMatrix::from_csr(device, a.shape(), &arrays.offsets, &arrays.columns, &values)?;
    Ok(IncompleteFactors { factors, is_hermitian: false })
}

/// As [`shifted_cholesky`], for a matrix that stores its whole diagonal.
fn shifted_lu<T: Field>(a: &CsrArrays<T>, shift: f64) -> Outcome<T> {
    let (mut values, mut places, mut diagonals) =
        (a.values.clone(), vec![None; a.offsets.len() - 1], Vec::new());
    for row in 0..places.len() {
        a.row(row).for_each(|at| places[a.columns[at]] = Some(at));
        let diagonal = places[row].ok_or(row)?;
        values[diagonal] *= T::of(1.0 + shift);
        for at in a.row(row).start..diagonal {
            let pivot = diagonals[a.columns[at]];
            let factor = values[at] / values[pivot];
            values[at] = factor;
            for other in pivot + 1..a.row(a.columns[at]).end {
                if let Some(place) = places[a.columns[other]] {
                    values[place] = values[place] - factor * values[other];
                }
            }
        }
        let (pivot, before) = (values[diagonal].widen(), a.values[diagonal]);
        let is_usable = if before == T::ZERO {
            pivot.norm() > 0.0
        } else {
            is_sound::<T>(pivot.fdiv(before.widen()).re)
        };
        if !is_usable || !values[a.row(row)].iter().all(|x| x.is_finite()) {
            return Err(row);
        }
        a.row(row).for_each(|at| places[a.columns[at]] = None);
        diagonals.push(diagonal);
    }
    Ok(values)
}

impl<T: Field> IncompleteFactors<T> {
    /// Applies the inverse of the factors' product to a vector, or to each column.
    ///
    /// See the [example](crate::sparse#direct-and-incomplete-factors).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    pub fn solve(&self, b: &TensorRef<T>) -> Result<Tensor<T>> {
        self.factors.device().filled(b.shape(), |x| self.solve_into(b, x))
    }

    /// [`solve`](Self::solve) into an output of `b`'s shape.
    ///
    /// See the [example](crate::sparse#direct-and-incomplete-factors).
    pub fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let (diagonal, second, form) = match self.is_hermitian {
            true => (Diagonal::Stored, Triangle::Lower, Form::Adjoint),
            false => (Diagonal::Unit, Triangle::Upper, Form::Plain),
        };
        let half = self.factors.solve_triangular(Triangle::Lower, diagonal, Form::Plain, b)?;
        self.factors.solve_triangular_into(second, Diagonal::Stored, form, &half, x)
    }
}

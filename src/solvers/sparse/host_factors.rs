//! faer's sparse factors of a scaled matrix, in double precision: `T` is the user's type, and `W` that of the work.
//!
//! faer takes compressed columns, so it sees our rows as those of the transpose.

use super::CsrArrays;
use crate::kernel::Cast;
use crate::linalg::scaling::{NO_EXPONENT, exponent, shifted, size};
use crate::linalg::{epsilon, matching};
use crate::ops::philox;
use crate::{Error, Field, Result};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::{bail, error};
use anyaccel_cpu::Workers;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::sparse::linalg::LuError;
use faer::sparse::linalg::cholesky::{LltRef, factorize_symbolic_cholesky};
use faer::sparse::linalg::lu::{LuRef, NumericLu, factorize_symbolic_lu};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::traits::ComplexField;
use faer::{Conj, MatMut, Par, Side};

/// The entries that make another of faer's threads worth having.
const GRAIN: f64 = 1e5;
/// Rows or columns whose exponents differ by no more than this are in like units.
const LIKE_UNITS: i32 = 10;
const MAX_REFINEMENTS: usize = 3;

pub(super) trait HostFactors<T>: Send + Sync {
    /// Replaces a right-hand side with its solution.
    fn solve(&self, column: &mut [T]) -> Result<()>;
}

/// Applies the inverse of the scaled matrix in place, or with `true` its adjoint.
type Inverse<W> = Box<dyn Fn(&mut [W], bool) -> Result<()> + Send + Sync>;

/// A matrix as `diag(2^rows) · â · diag(2^columns)`.
struct Scaled<W> {
    rows: Vec<i32>,
    columns: Vec<i32>,
    inverse: Inverse<W>,
    /// `â`, where solutions are refined.
    matrix: Option<CsrArrays<W>>,
}

fn too_large<E>(_: E) -> Error {
    error!(
        OutOfMemory,
        "the sparse factors do not fit in memory: an iterative solver needs far less"
    )
}

fn scratch(need: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(need).map_err(too_large)
}

fn transpose<W>(a: &CsrArrays<W>) -> SparseColMatRef<'_, usize, W> {
    let order = a.offsets.len() - 1;
    let pattern = SymbolicSparseColMatRef::new_checked(order, order, &a.offsets, None, &a.columns);
    SparseColMatRef::new(pattern, &a.values)
}

fn in_pool<R: Send>(workers: &Workers, entries: usize, work: impl FnOnce(Par) -> R + Send) -> R {
    let width = workers.width(entries as f64, GRAIN);
    workers.in_own_pool(width, |threads| {
        work(if threads > 1 { Par::rayon(threads) } else { Par::Seq })
    })
}

fn scaled<T: Field, W: Field>(a: &CsrArrays<T>, rows: &[i32], columns: &[i32]) -> CsrArrays<W> {
    let values =
        a.entries().map(|(row, column, x)| shifted(x.cast::<W>(), -rows[row] - columns[column]));
    CsrArrays { offsets: a.offsets.clone(), columns: a.columns.clone(), values: values.collect() }
}

/// Whether rounding errors drown the solutions. As for a dense matrix, two steps of the power method find the norm of the
/// inverse once the columns have length 1. `a` is the matrix, or a triangle that is mirrored.
fn is_singular<T: Field, W: Field>(
    inverse: &Inverse<W>,
    a: &CsrArrays<W>,
    is_mirrored: bool,
) -> Result<bool> {
    let order = a.offsets.len() - 1;
    if order == 0 {
        return Ok(false);
    }
    let random = |at: usize| W::of(f64::from(philox([at as u32, 0, 0, 0], 0)[0] as i32));
    let mut x = Vec::from_iter((0..order).map(random));
    let (mut step, mut squares) = (x.clone(), vec![0.0; order]);
    inverse(&mut x, false)?;
    for (row, column, value) in a.entries() {
        let mirror = (is_mirrored && row != column).then_some((column, row, value.conj()));
        for (row, column, value) in mirror.into_iter().chain([(row, column, value)]) {
            squares[column] += value.norm_sqr().cast::<f64>();
            step[row] -= value * x[column];
        }
    }
    inverse(&mut step, false)?;

    let length = |x: &[W]| x.iter().map(|x| x.norm_sqr().cast::<f64>()).sum::<f64>().sqrt();
    let weigh = |x: &mut [W], by: f64| {
        x.iter_mut().zip(&squares).for_each(|(x, square)| *x *= W::of(square.sqrt() * by));
    };
    // Factors that have grown can hide a singular matrix, but refinement then adds the same solution again.
    if length(&step) > length(&x) / 4.0 || !length(&x).powi(4).is_finite() {
        return Ok(true);
    }
    weigh(&mut x, 1.0);
    let unit = length(&x).recip();
    weigh(&mut x, unit);
    inverse(&mut x, true)?;
    let error = length(&x) * (2.0 * epsilon::<T>() + f64::EPSILON * (order as f64).sqrt() / 4.0);
    Ok(error.is_nan() || error >= 1.0)
}

/// `None` if the matrix is singular.
fn lu_inverse<T: Field, W: Field + ComplexField>(
    matrix: &CsrArrays<W>,
    workers: &Workers,
) -> Result<Option<Inverse<W>>> {
    let (order, a) = (matrix.offsets.len() - 1, transpose(matrix));
    if order == 0 {
        return Ok(Some(Box::new(|_, _| Ok(()))));
    }
    let symbolic = factorize_symbolic_lu(a.symbolic(), Default::default()).map_err(too_large)?;
    let mut numeric = NumericLu::new();
    let has_pivots = in_pool(workers, a.val().len(), |par| {
        let mut memory =
            scratch(symbolic.factorize_numeric_lu_scratch::<W>(par, Default::default()))?;
        match symbolic.factorize_numeric_lu(
            &mut numeric,
            a,
            par,
            MemStack::new(&mut memory),
            Default::default(),
        ) {
            Ok(_) => Ok(true),
            Err(LuError::SymbolicSingular { .. }) => Ok(false),
            Err(error) => Err(too_large(error)),
        }
    })?;
    let inverse: Inverse<W> = Box::new(move |x, is_adjoint| {
        let mut memory = scratch(symbolic.solve_in_place_scratch::<W>(1, Par::Seq))?;
        let (factors, stack) =
            (LuRef::new_unchecked(&symbolic, &numeric), MemStack::new(&mut memory));
        let x = MatMut::from_column_major_slice_mut(x, order, 1);
        match is_adjoint {
            true => factors.solve_in_place_with_conj(Conj::Yes, x, Par::Seq, stack),
            false => factors.solve_transpose_in_place_with_conj(Conj::No, x, Par::Seq, stack),
        }
        Ok(())
    });
    Ok((has_pivots && !is_singular::<T, W>(&inverse, matrix, false)?).then_some(inverse))
}

pub(super) fn lu<T: Field, W: Field + ComplexField>(
    a: CsrArrays<T>,
    workers: &Workers,
) -> Result<Box<dyn HostFactors<T>>> {
    a.check_finite()?;
    let order = a.offsets.len() - 1;
    let exponents = Vec::from_iter(a.values.iter().map(|&x| exponent(size(x))));
    let nonzero = || a.entries().zip(&exponents).filter(|&(_, &own)| own != NO_EXPONENT);
    let (mut rows, mut columns) = (vec![NO_EXPONENT; order], vec![NO_EXPONENT; order]);
    nonzero().for_each(|((row, ..), &own)| rows[row] = rows[row].max(own));
    nonzero().for_each(|((row, column, _), &own)| {
        columns[column] = columns[column].max(own - rows[row])
    });
    for (line, exponents) in [("row", &rows), ("column", &columns)] {
        if let Some(index) = exponents.iter().position(|&own| own == NO_EXPONENT) {
            bail!(Singular, "the sparse matrix is singular: {line} {index} has only zeros");
        }
    }
    // A matching's scaling is the surer where units differ widely, and may rescue a matrix that looks singular.
    let spread = |own: &[i32]| own.iter().max().zip(own.iter().min()).map_or(0, |(a, b)| a - b);
    let prefers_matching = spread(&rows).max(spread(&columns)) > LIKE_UNITS;
    let mut tried = None;
    for matches in [prefers_matching, !prefers_matching] {
        let (mut rows, mut columns) = (rows.clone(), columns.clone());
        let entries = |row: usize| (&a.columns[a.row(row)], &exponents[a.row(row)]);
        if matches && !matching::tighten(entries, &mut columns, &mut rows, 0)
            || tried.as_ref() == Some(&columns)
        {
            break;
        }
        let matrix = scaled::<T, W>(&a, &rows, &columns);
        if let Some(inverse) = lu_inverse::<T, W>(&matrix, workers)? {
            return Ok(Box::new(Scaled { rows, columns, inverse, matrix: Some(matrix) }));
        }
        tried = Some(columns);
    }
    bail!(
        Singular,
        "the {order} columns of the sparse matrix are dependent, to the precision of {}: lsqr takes such a matrix",
        T::DTYPE
    )
}

pub(super) fn cholesky<T: Field, W: Field + ComplexField>(
    a: CsrArrays<T>,
    workers: &Workers,
) -> Result<Box<dyn HostFactors<T>>> {
    let (order, lower) = (a.offsets.len() - 1, a.positive_lower_triangle()?);
    let exponents = Vec::from_iter(
        lower.offsets[1..].iter().map(|end| exponent(size(lower.values[end - 1])) >> 1),
    );
    let indefinite = || {
        error!(
            NotPositiveDefinite,
            "the sparse matrix is not positive definite, to the precision of {}",
            T::DTYPE
        )
    };
    let lower = scaled::<T, W>(&lower, &exponents, &exponents);
    let a = transpose(&lower);
    let symbolic = factorize_symbolic_cholesky(
        a.symbolic(),
        Side::Upper,
        Default::default(),
        Default::default(),
    )
    .map_err(too_large)?;
    let mut numeric = zeroed_vec::<W>(symbolic.len_val()).map_err(too_large)?;
    in_pool(workers, lower.values.len(), |par| {
        let mut memory =
            scratch(symbolic.factorize_numeric_llt_scratch::<W>(par, Default::default()))?;
        let stack = MemStack::new(&mut memory);
        let outcome = symbolic.factorize_numeric_llt(
            &mut numeric,
            a,
            Side::Upper,
            Default::default(),
            par,
            stack,
            Default::default(),
        );
        outcome.map(drop).map_err(|_| indefinite())
    })?;
    let inverse: Inverse<W> = Box::new(move |x, _| {
        let mut memory = scratch(symbolic.solve_in_place_scratch::<W>(1, Par::Seq))?;
        let x = MatMut::from_column_major_slice_mut(x, order, 1);
        LltRef::new(&symbolic, &numeric).solve_in_place_with_conj(
            Conj::Yes,
            x,
            Par::Seq,
            MemStack::new(&mut memory),
        );
        Ok(())
    });
    if is_singular::<T, W>(&inverse, &lower, true)? {
        return Err(indefinite());
    }
    Ok(Box::new(Scaled { rows: exponents.clone(), columns: exponents, inverse, matrix: None }))
}

impl<T: Field, W: Field> HostFactors<T> for Scaled<W> {
    fn solve(&self, column: &mut [T]) -> Result<()> {
        let given = || column.iter().zip(&self.rows);
        let unit = given().map(|(&x, row)| exponent(size(x)) - row).max().unwrap_or(0);
        let b = Vec::from_iter(given().map(|(&x, row)| shifted(x.cast::<W>(), -row - unit)));
        let mut x = b.clone();
        (self.inverse)(&mut x, false)?;
        // Refinement makes the error small in every row, whatever its units (Skeel, 1980).
        let mut previous = f64::INFINITY;
        for matrix in self.matrix.iter().cycle().take(MAX_REFINEMENTS) {
            let mut error = 0.0f64;
            let mut step = Vec::from_iter(b.iter().enumerate().map(|(row, &target)| {
                let terms = matrix.row(row).map(|at| matrix.values[at] * x[matrix.columns[at]]);
                let (residual, scale) = terms
                    .fold((target, size(target)), |(rest, scale), term| {
                        (rest - term, scale + size(term))
                    });
                error = error.max(size(residual) / scale);
                residual
            }));
            if error <= 2.0 * epsilon::<T>() || error > previous / 2.0 {
                break;
            }
            (self.inverse)(&mut step, false)?;
            x.iter_mut().zip(step).for_each(|(x, step)| *x += step);
            previous = error;
        }
        for ((result, x), own) in column.iter_mut().zip(x).zip(&self.columns) {
            *result = shifted(x, unit - own).cast();
        }
        Ok(())
    }
}

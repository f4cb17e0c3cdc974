//! The checked eigenpairs of one general matrix on the host, by way of faer's Schur form. faer does not tell when it has
//! not converged, and its eigenvectors overflow for a very defective matrix.
//!
//! These functions are generic, so that only a program which calls them compiles faer's part.

use super::balancing::Balance;
use super::epsilon;
use super::phases::NEARLY_GREATEST;
use super::scaling::{NO_EXPONENT, exponent, shifted, size};
use crate::ops::philox;
use crate::{Field, Result};
use anyaccel_core::error;
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_cpu::Workers;
use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, evd_cplx, evd_real, evd_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use num_complex::Complex64;

/// The multiplications that make another of faer's threads worth having here, where most steps are short.
const GRAIN: f64 = 1e8;

pub(crate) struct Eigenpairs {
    pub values: Vec<Complex64>,
    /// A matrix, row by row, with one vector in each column.
    pub vectors: Vec<Complex64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Scaled,
    /// Scaling can make the vectors worse (Watkins, 2006).
    Unscaled,
    /// With noise the size of a rounding error, which breaks the symmetries that stall an iteration.
    Perturbed,
}

/// The sorted eigenpairs of a finite matrix of `T`s, or `None` if no attempt is within `T`'s bound.
pub(crate) fn eigenpairs<T: Field>(
    element: &(dyn Fn(usize, usize) -> Complex64 + Sync),
    order: usize,
    has_vectors: bool,
    workers: Option<&Workers>,
) -> Result<Option<Eigenpairs>> {
    let mut balance =
        Balance::permuting(order, |row, column| element(row, column) == Complex64::ZERO);
    let mut a = zeroed_vec::<Complex64>(order * order)?;
    for (position, own) in a.iter_mut().enumerate() {
        *own = element(balance.order[position % order], balance.order[position / order]);
    }
    let unit = normalise(&mut a);
    let mut attempts = |par: Par| {
        for attempt in [Attempt::Scaled, Attempt::Unscaled, Attempt::Perturbed] {
            if let Some(found) = checked::<T>(&a, &mut balance, has_vectors, attempt, par)? {
                return Ok(Some(found));
            }
        }
        Ok::<_, crate::Error>(None)
    };
    let found = match workers {
        Some(workers) => workers
            .in_own_pool(workers.width((order as f64).powi(3), GRAIN), |threads| {
                attempts(if threads > 1 { Par::rayon(threads) } else { Par::Seq })
            }),
        None => attempts(Par::Seq),
    };
    let Some(Eigenpairs { values, vectors: columns }) = found? else { return Ok(None) };

    let mut ranks = Vec::from_iter(0..order);
    let key = |index: usize| (values[index].re, values[index].im);
    ranks.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).expect("checked values are finite"));
    let mut vectors = zeroed_vec(columns.len())?;
    for (place, &index) in ranks.iter().enumerate().filter(|_| has_vectors) {
        let column = &columns[index * order..][..order];
        let least =
            column.iter().map(|x| x.norm_sqr()).fold(0.0, f64::max) * NEARLY_GREATEST.powi(2);
        let large = column.iter().zip(&balance.order).filter(|(x, _)| x.norm_sqr() >= least);
        let turn =
            large.min_by_key(|&(_, row)| row).map_or(Complex64::ONE, |(x, _)| x.conj() / x.norm());
        column
            .iter()
            .zip(&balance.order)
            .for_each(|(x, row)| vectors[row * order + place] = x * turn);
    }
    Ok(Some(Eigenpairs {
        values: ranks.iter().map(|&index| shifted(values[index], unit)).collect(),
        vectors,
    }))
}

/// Brings the greatest element to about 1, and returns the exponent that it had.
#[inline]
fn normalise(x: &mut [Complex64]) -> i32 {
    let own = exponent(x.iter().map(|&x| size(x)).fold(0.0, f64::max));
    let unit = if own == NO_EXPONENT { 0 } else { own };
    x.iter_mut().for_each(|x| *x = shifted(*x, -unit));
    unit
}

#[inline]
fn length(x: &[Complex64]) -> f64 {
    x.iter().map(|x| x.norm_sqr()).sum::<f64>().sqrt()
}

/// Matrices lie by columns here, the vectors too.
fn checked<T: Field>(
    a: &[Complex64],
    balance: &mut Balance,
    has_vectors: bool,
    attempt: Attempt,
    par: Par,
) -> Result<Option<Eigenpairs>> {
    let (order, mut b) = (balance.order.len(), zeroed_vec(a.len())?);
    b.copy_from_slice(a);
    balance.scales.fill(1.0);
    if attempt == Attempt::Scaled {
        balance.scale(MatMut::from_column_major_slice_mut(&mut b, order, order));
    } else if attempt == Attempt::Perturbed {
        let noise = length(a) / order as f64 * f64::EPSILON / f64::from(1 << 29);
        for (position, x) in b.iter_mut().enumerate() {
            *x += noise * f64::from(philox([position as u32, 0, 0, 0], 0)[0] as i32);
        }
    }
    let unit = normalise(&mut b);
    let Some(mut found) = unchecked::<T>(&b, order, has_vectors, par)? else { return Ok(None) };
    let bound = 10.0 * (order as f64).sqrt() * epsilon::<T>();

    // The values have the traces of the matrix and of its square.
    let (mut excess, norm) = ([Complex64::ZERO; 2], length(&b));
    for (own, value) in found.values.iter().enumerate() {
        excess[0] += b[own * order + own] - value;
        excess[1] += (0..order)
            .map(|other| b[own * order + other] * b[other * order + own])
            .sum::<Complex64>()
            - value * value;
    }
    if !(excess[0].norm() <= bound * norm * (order as f64).sqrt()
        && excess[1].norm() <= 2.0 * bound * norm * norm)
    {
        return Ok(None);
    }

    let mut mended: Option<(Complex64, Vec<Complex64>)> = None;
    for (vector, &value) in found.vectors.chunks_mut(order).zip(&found.values) {
        if !vector.iter().all(|x| x.is_finite()) {
            mended.take_if(|(known, _)| *known != value);
            vector.copy_from_slice(
                &mended.get_or_insert_with(|| (value, null_vector(&b, value, order))).1,
            );
        }
        normalise(vector);
        vector.iter_mut().zip(&balance.scales).for_each(|(x, scale)| *x *= scale);
        normalise(vector);
        let length = length(vector);
        vector.iter_mut().for_each(|x| *x /= length);
    }
    found.values.iter_mut().for_each(|value| *value = shifted(*value, unit));
    if has_vectors {
        for ((residual, vector), value) in
            b.chunks_mut(order).zip(found.vectors.chunks(order)).zip(&found.values)
        {
            residual.iter_mut().zip(vector).for_each(|(residual, x)| *residual = -x * value);
        }
        let [matrix, vectors] =
            [a, &found.vectors].map(|own| MatRef::from_column_major_slice(own, order, order));
        let residuals = MatMut::from_column_major_slice_mut(&mut b, order, order);
        matmul(residuals, Accum::Add, matrix, vectors, Complex64::ONE, par);
        // Between close values, faer divides by ε times the sum of all the elements' sizes, which grows with the order.
        let limit = bound * (order as f64).sqrt() * length(a);
        return Ok(b.chunks(order).all(|residual| length(residual) <= limit).then_some(found));
    }
    Ok(Some(found))
}

fn unchecked<T: Field>(
    b: &[Complex64],
    order: usize,
    has_vectors: bool,
    par: Par,
) -> Result<Option<Eigenpairs>> {
    let (no, wanted) = (
        ComputeEigenvectors::No,
        if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No },
    );
    let scratch = |need| {
        MemBuffer::try_new(need)
            .map_err(|_| error!(OutOfMemory, "cannot allocate the eigenvalues' workspace"))
    };
    let (mut values, mut vectors) =
        (zeroed_vec::<Complex64>(order)?, zeroed_vec(if has_vectors { b.len() } else { 0 })?);
    if const { T::DTYPE.is_complex() } {
        let mut memory =
            scratch(evd_scratch::<Complex64>(order, no, wanted, par, Default::default()))?;
        let right =
            has_vectors.then(|| MatMut::from_column_major_slice_mut(&mut vectors, order, order));
        let (b, diagonal) = (
            MatRef::from_column_major_slice(b, order, order),
            DiagMut::from_slice_mut(&mut values),
        );
        let outcome =
            evd_cplx(b, diagonal, None, right, par, MemStack::new(&mut memory), Default::default());
        return Ok(outcome.is_ok().then_some(Eigenpairs { values, vectors }));
    }
    let (mut real, mut parts) = (zeroed_vec::<f64>(b.len())?, zeroed_vec::<f64>(vectors.len())?);
    real.iter_mut().zip(b).for_each(|(real, x)| *real = x.re);
    let (mut re, mut im) = (vec![0.0; order], vec![0.0; order]);
    let mut memory = scratch(evd_scratch::<f64>(order, no, wanted, par, Default::default()))?;
    let outcome = evd_real(
        MatRef::from_column_major_slice(&real, order, order),
        DiagMut::from_slice_mut(&mut re),
        DiagMut::from_slice_mut(&mut im),
        None,
        has_vectors.then(|| MatMut::from_column_major_slice_mut(&mut parts, order, order)),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    );
    // A conjugate pair's first vector has its real and imaginary parts in the pair's two columns.
    let mut index = 0;
    while index < order {
        let is_pair = im[index] != 0.0 && index + 1 < order;
        values[index] = Complex64::new(re[index], im[index]);
        if is_pair {
            values[index + 1] = values[index].conj();
        }
        for at in (index * order..(index + 1) * order).filter(|_| has_vectors) {
            vectors[at] = Complex64::new(parts[at], if is_pair { parts[at + order] } else { 0.0 });
            if is_pair {
                vectors[at + order] = vectors[at].conj();
            }
        }
        index += 1 + usize::from(is_pair);
    }
    Ok(outcome.is_ok().then_some(Eigenpairs { values, vectors }))
}

/// What `b − value` sends nearly to zero, by one step of inverse iteration that is rescaled as it grows.
#[inline]
fn null_vector(b: &[Complex64], value: Complex64, order: usize) -> Vec<Complex64> {
    let mut rows = Vec::from_iter(
        (0..order).map(|row| Vec::from_iter(b[row..].iter().step_by(order).copied())),
    );
    (0..order).for_each(|own| rows[own][own] -= value);
    for k in 0..order {
        let best = (k..order).rev().max_by(|&a, &b| size(rows[a][k]).total_cmp(&size(rows[b][k])));
        rows.swap(k, best.unwrap_or(k));
        let (pivots, below) = rows.split_at_mut(k + 1);
        let pivots = &mut pivots[k][k..];
        if size(pivots[0]) < f64::EPSILON {
            pivots[0] = f64::EPSILON.into();
        }
        for row in below.iter_mut().filter(|row| row[k] != Complex64::ZERO) {
            let factor = row[k] / pivots[0];
            row[k..].iter_mut().zip(&*pivots).for_each(|(x, pivot)| *x -= factor * pivot);
        }
    }
    let mut x = vec![Complex64::ONE; order];
    for k in (0..order).rev() {
        let known: Complex64 = (k + 1..order).map(|other| rows[k][other] * x[other]).sum();
        x[k] = (x[k] - known) / rows[k][k];
        normalise(&mut x);
    }
    x
}

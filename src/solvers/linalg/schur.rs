//! The checked eigenpairs of one general matrix on the host, by way of faer's Schur form. faer does not tell when it has
//! not converged, and its eigenvectors are coarse for close values and overflow for a very defective matrix.
//!
//! These functions are generic, so that only a program which calls them compiles faer's part.

use super::balancing::Balance;
use super::epsilon;
use super::inverse_iteration::{Hessenberg, scratch};
use super::phases::NEARLY_GREATEST;
use super::scaling::{normalise, shifted};
use crate::ops::philox;
use crate::{Field, Result};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_cpu::Workers;
use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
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

    for vector in found.vectors.chunks_mut(order) {
        if !vector.iter().all(|x| x.is_finite()) {
            vector.fill(Complex64::ONE);
        }
        normalise(vector);
        vector.iter_mut().zip(&balance.scales).for_each(|(x, scale)| *x *= scale);
        to_unit_length(vector);
    }
    found.values.iter_mut().for_each(|value| *value = shifted(*value, unit));

    // Between close values faer divides by ε times the sum of all the elements' sizes, which is coarser than the bound.
    let limit = bound * length(a);
    let poor = poor_vectors(a, &found, limit, &mut b, par);
    if !poor.is_empty() && order > 1 {
        let mut hessenberg = Hessenberg::new(a, order, par)?;
        for &index in &poor {
            let vector = &mut found.vectors[index * order..][..order];
            hessenberg.improve(found.values[index], vector);
            to_unit_length(vector);
        }
    }
    Ok((poor.is_empty() || poor_vectors(a, &found, limit, &mut b, par).is_empty()).then_some(found))
}

#[inline]
fn to_unit_length(vector: &mut [Complex64]) {
    normalise(vector);
    let length = length(vector);
    vector.iter_mut().for_each(|x| *x /= length);
}

/// The places of the vectors, if there are any, whose residuals are past the limit.
#[inline]
fn poor_vectors(
    a: &[Complex64],
    Eigenpairs { values, vectors }: &Eigenpairs,
    limit: f64,
    residuals: &mut [Complex64],
    par: Par,
) -> Vec<usize> {
    if vectors.is_empty() {
        return Vec::new();
    }
    let order = values.len();
    for (position, (residual, x)) in residuals.iter_mut().zip(vectors).enumerate() {
        *residual = -x * values[position / order];
    }
    let [matrix, vectors] =
        [a, vectors].map(|own| MatRef::from_column_major_slice(own, order, order));
    let sums = MatMut::from_column_major_slice_mut(residuals, order, order);
    matmul(sums, Accum::Add, matrix, vectors, Complex64::ONE, par);
    let is_small = |index: usize| length(&residuals[index * order..][..order]) <= limit;
    (0..order).filter(|&index| !is_small(index)).collect()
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

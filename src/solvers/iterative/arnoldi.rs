//! A few eigenpairs by Arnoldi's method with thick restarts, which for a Hermitian matrix is that of Lanczos. The basis stays
//! on the device, and the small projected problem is the host's.

use super::Operator;
use super::vectors::{Sums, divide};
use crate::kernel::Cast;
use crate::linalg::{self, eigenpairs, epsilon};
use crate::{Device, Field, Form, Result, Tensor, TensorRef};
use anyaccel_core::{bail, error};
use ndarray::{Array1, Array2, ArrayView1, Axis, s};
use num_complex::Complex64;

/// No residual falls below so many ε of the matrix's norm.
pub(super) const ROUNDING: f64 = 32.0;
/// A value is known to be unwanted when its residual is this share of its distance from those that are.
const SETTLED: f64 = 1e-4;

pub(super) struct Goal<'a> {
    pub count: usize,
    /// The greater, the more a value is wanted.
    pub score: &'a dyn Fn(Complex64) -> f64,
    pub is_hermitian: bool,
    pub tolerance: f64,
    pub capacity: usize,
    pub max_products: usize,
}

/// The wanted pairs. Each vector is a combination of the rows of `basis`.
pub(super) struct Found<T> {
    pub values: Vec<Complex64>,
    /// The residual that each may have.
    pub bounds: Vec<f64>,
    pub coordinates: Array2<Complex64>,
    pub basis: Tensor<T>,
}

/// An eigenpair of the projected matrix.
struct Ritz {
    value: Complex64,
    vector: Array1<Complex64>,
    residual: f64,
}

/// With `V` as the first `len` rows of `basis` and `next` as the one after, `a · Vᵀ = [Vᵀ next] · projected`.
struct Arnoldi<'a, T> {
    a: &'a dyn Operator<T>,
    basis: Tensor<T>,
    projected: Array2<Complex64>,
    len: usize,
    products: usize,
}

pub(super) fn search<T: Field>(
    a: &dyn Operator<T>,
    (device, order): (&Device, usize),
    start: Option<&TensorRef<T>>,
    goal: &Goal<'_>,
) -> Result<Found<T>> {
    let Goal { count, score, capacity, .. } = *goal;
    let (basis, projected) =
        (device.zeros([capacity + 1, order])?, Array2::zeros([capacity + 1, capacity]));
    let mut arnoldi = Arnoldi { a, basis, projected, len: 0, products: 0 };
    arnoldi.start_afresh(start)?;
    // One start vector shows only one copy of a repeated value. So the converged vectors are locked, and a new start
    // looks for better ones, until it finds none.
    let (mut locked, mut scores, mut norm) = (0, Vec::new(), 0.0f64);
    for restarts in 1usize.. {
        arnoldi.extend(capacity)?;
        let mut pairs = arnoldi.ritz_pairs(goal.is_hermitian)?;
        // Conjugates stay together where scores tie, since a real basis keeps both.
        let key =
            |pair: &Ritz| [score(pair.value), pair.value.re, pair.value.im.abs(), pair.value.im];
        pairs.sort_by(|a, b| key(b).partial_cmp(&key(a)).expect("checked values are not NaN"));
        norm = arnoldi
            .projected
            .iter()
            .chain(pairs.iter().map(|pair| &pair.value))
            .fold(norm, |norm, x| norm.max(x.norm()));
        let rounding = ROUNDING * epsilon::<T>() * norm;
        let bound = |pair: &Ritz| (goal.tolerance * pair.value.norm()).max(rounding);
        let is_converged =
            |pair: &Ritz| pair.residual <= bound(pair) / (4.0 * (count as f64).sqrt());
        let is_settled = |pair: &Ritz| {
            is_converged(pair)
                || pair.residual <= SETTLED * (score(pairs[count - 1].value) - score(pair.value))
        };
        let converged = pairs[..count].iter().filter(|pair| is_converged(pair)).count();
        if converged == count && (locked == 0 || pairs[..=locked].iter().all(is_settled)) {
            let is_unchanged =
                |(pair, before): (&Ritz, &f64)| score(pair.value) <= before + bound(pair);
            let is_done =
                capacity == order || (locked > 0 && pairs.iter().zip(&scores).all(is_unchanged));
            let rotation = arnoldi.truncate(&pairs[..count])?;
            if is_done {
                let vectors =
                    Array2::from_shape_fn([count, capacity], |(pair, at)| pairs[pair].vector[at]);
                // Each restart adds its rounding errors to the basis.
                let drift = rounding * (restarts as f64).sqrt();
                return Ok(Found {
                    values: pairs[..count].iter().map(|pair| pair.value).collect(),
                    bounds: pairs[..count].iter().map(|pair| bound(pair) + drift).collect(),
                    coordinates: vectors.dot(&rotation.t().mapv(|x| x.conj())),
                    basis: arnoldi.basis.slice(s![..arnoldi.len, ..])?.try_clone()?,
                });
            }
            (locked, scores) =
                (arnoldi.len, pairs[..count].iter().map(|pair| score(pair.value)).collect());
            arnoldi.start_afresh(None)?;
        } else if arnoldi.products >= goal.max_products {
            bail!(
                NotConverged,
                "{converged} of {count} values converged in {} products, and the search had not ended: raise `max_iterations` or `basis`, loosen the `tolerance`, or for small or inner values use `near`",
                arnoldi.products
            );
        } else {
            arnoldi.truncate(&pairs[..((capacity + count) / 2).min(capacity - 2)])?;
        }
    }
    unreachable!("the products run out")
}

fn inner(x: ArrayView1<'_, Complex64>, y: &Array1<Complex64>) -> Complex64 {
    x.iter().zip(y).map(|(x, y)| x.conj() * y).sum()
}

impl<T: Field> Arnoldi<'_, T> {
    /// Continues from a vector that is not coupled to the basis: the given one, or else a random one.
    fn start_afresh(&mut self, given: Option<&TensorRef<T>>) -> Result<()> {
        let (device, order, len) = (self.basis.device(), self.basis.shape()[1], self.len);
        self.projected.row_mut(len).fill(Complex64::ZERO);
        if len == order {
            return Ok(());
        }
        let random = || device.normal::<T::Part>([order], self.products as u64)?.cast();
        let mut next = given.map_or_else(random, TensorRef::try_clone)?;
        let remainder =
            Sums::default().orthogonalise(&*self.basis.slice(s![..len, ..])?, &mut next)?[len].re;
        if !(remainder.is_finite() && remainder > 0.0) {
            bail!(InvalidArgument, "the start vector must be finite, and not all zeros");
        }
        divide::launch(&mut next, remainder)?;
        self.basis.slice_mut(s![len, ..])?.assign(&next)
    }

    fn extend(&mut self, capacity: usize) -> Result<()> {
        let mut next = self.basis.device().zeros([self.basis.shape()[1]])?;
        for step in self.len..capacity {
            self.a.apply(&*self.basis.slice(s![step, ..])?, &mut next)?;
            let column = Array1::from(
                Sums::default().orthogonalise(&*self.basis.slice(s![..=step, ..])?, &mut next)?,
            );
            let (remainder, whole) =
                (column[step + 1].re, column.fold(0.0, |whole, x| x.norm().hypot(whole)));
            if !whole.is_finite() {
                bail!(InvalidArgument, "a product with the matrix is NaN or infinite");
            }
            self.projected.slice_mut(s![..step + 2, step]).assign(&column);
            (self.len, self.products) = (step + 1, self.products + 1);
            // The basis spans an invariant subspace.
            if remainder <= 4.0 * epsilon::<T>() * whole || self.len == next.len() {
                self.start_afresh(None)?;
            } else {
                divide::launch(&mut next, remainder)?;
                self.basis.slice_mut(s![step + 1, ..])?.assign(&next)?;
            }
        }
        Ok(())
    }

    fn ritz_pairs(&self, is_hermitian: bool) -> Result<Vec<Ritz>> {
        let (len, projected) = (self.len, &self.projected);
        let (values, vectors) = if is_hermitian {
            // The upper triangle is the one whose every element was measured.
            let adjoint = projected
                .slice(s![..len, ..])
                .t()
                .mapv(|x| x.conj().cast::<T::InDoublePrecision>());
            let found = linalg::eigh(&*self.basis.device().host_device().upload(&adjoint)?)?;
            let values = found.values().download()?.iter().map(|value| value.cast()).collect();
            (values, found.vectors().download()?.iter().map(|x| x.cast()).collect())
        } else {
            let found = eigenpairs::<T>(&|row, column| projected[[row, column]], len, true, None)?;
            let found = found.ok_or_else(|| {
                error!(NotConverged, "the projected matrix's eigenvalues failed their check")
            })?;
            (found.values, found.vectors)
        };
        let pair = |(index, value)| {
            let vector = Array1::from_iter(vectors[index..].iter().step_by(len).copied());
            Ritz { value, residual: projected.row(len).dot(&vector).norm(), vector }
        };
        Ok(values.into_iter().enumerate().map(pair).collect())
    }

    /// Keeps only the space of these vectors, and of their conjugates if the basis is real. Returns the new basis's
    /// coordinates, one vector in each row.
    fn truncate(&mut self, pairs: &[Ritz]) -> Result<Array2<Complex64>> {
        let (len, mut rotation) = (self.len, Array2::<Complex64>::zeros([0, self.len]));
        for (index, Ritz { value, vector, .. }) in pairs.iter().enumerate() {
            let parts = if T::DTYPE.is_complex() || value.im == 0.0 {
                vec![vector.clone()]
            } else {
                let twins = |value: Complex64| {
                    pairs[..index].iter().filter(|pair| pair.value == value).count()
                };
                let both = || vec![vector.mapv(|x| x.re.into()), vector.mapv(|x| x.im.into())];
                if twins(value.conj()) > twins(*value) { Vec::new() } else { both() }
            };
            // A restart must leave room for a step, unless the basis is the whole space.
            if rotation.nrows() + parts.len() >= len && len < self.basis.shape()[1] {
                break;
            }
            for mut part in parts {
                for row in rotation.rows().into_iter().chain(rotation.rows()) {
                    let share = inner(row, &part);
                    part.scaled_add(-share, &row);
                }
                let remainder = inner(part.view(), &part).re.sqrt();
                if remainder > 1e3 * f64::EPSILON {
                    rotation
                        .push(Axis(0), part.mapv(|x| x / remainder).view())
                        .expect("the rows are alike");
                }
            }
        }
        let (kept, image) = (rotation.nrows(), self.projected.dot(&rotation.t()));
        self.projected.fill(Complex64::ZERO);
        self.projected
            .slice_mut(s![..kept, ..kept])
            .assign(&rotation.mapv(|x| x.conj()).dot(&image.slice(s![..len, ..])));
        self.projected.slice_mut(s![kept, ..kept]).assign(&image.row(len));

        let weights = self.basis.device().upload(&rotation.mapv(T::narrow))?;
        let rotated = weights.strict_product(&*self.basis.slice(s![..len, ..])?, Form::Plain)?;
        let next = self.basis.slice(s![len, ..])?.try_clone()?;
        self.basis.slice_mut(s![..kept, ..])?.assign(&rotated)?;
        self.basis.slice_mut(s![kept, ..])?.assign(&next)?;
        self.len = kept;
        Ok(rotation)
    }
}

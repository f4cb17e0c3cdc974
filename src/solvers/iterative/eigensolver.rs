//! A few eigenvalues or singular values of a large matrix.

use super::arnoldi::{Found, Goal, ROUNDING, search};
use super::{Operator, check_tolerance, default_tolerance};
use crate::kernel::Cast;
use crate::linalg::{self, Eig, Eigh, Svd, epsilon, with_settled_phases};
use crate::sparse::{self, CsrMatrix};
use crate::{Device, Field, Float, Form, Result, Tensor, TensorRef};
use anyaccel_core::bail;
use ndarray::{Array1, Axis, s};
use num_complex::Complex64;

/// The end of the spectrum that an [`Eigensolver`] looks at. SciPy's names are in brackets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// The greatest absolute values (`"LM"`).
    #[default]
    LargestMagnitude,
    /// The greatest real parts (`"LA"`, `"LR"`).
    Largest,
    /// The least real parts (`"SA"`, `"SR"`).
    Smallest,
}

/// The options of a search for a few eigenvalues or singular values, which [`eigsh`](Self::eigsh), [`eigs`](Self::eigs) or
/// [`svds`](Self::svds) then runs.
#[must_use]
#[doc(alias("arpack", "lanczos", "arnoldi"))]
pub struct Eigensolver<'a, T> {
    count: usize,
    which: Which,
    shift: Option<T>,
    tolerance: f64,
    max_iterations: Option<usize>,
    basis: usize,
    start: Option<&'a TensorRef<T>>,
}

impl<'a, T: Field> Eigensolver<'a, T> {
    /// The defaults, for so many values.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    pub fn new(count: usize) -> Self {
        let (tolerance, basis) =
            (default_tolerance::<T>(), count.saturating_mul(2).saturating_add(30));
        Self {
            count,
            which: Which::default(),
            shift: None,
            tolerance,
            max_iterations: None,
            basis,
            start: None,
        }
    }

    /// Which values: by default the greatest in size. It undoes [`near`](Self::near).
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    pub fn which(self, which: Which) -> Self {
        Self { which, shift: None, ..self }
    }

    /// The eigenvalues that are nearest to `shift`, which must not be one itself. They are found through the
    /// [`sparse::lu`] of the shifted matrix, which is by far the quickest way to small and inner ones.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    #[doc(alias("sigma", "shift_invert"))]
    pub fn near(self, shift: T) -> Self {
        Self { shift: Some(shift), ..self }
    }

    /// The `‖a · vector − value · vector‖ / |value|` to reach: by default 10⁻¹⁰, or 10⁻⁵ in single precision.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    #[doc(alias("tol"))]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The products with the matrix after which it gives up: by default 10,000, and 20 more for each row.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    #[doc(alias("maxiter"))]
    pub fn max_iterations(self, products: usize) -> Self {
        Self { max_iterations: Some(products), ..self }
    }

    /// The vectors that it keeps: by default 30, and 2 more for each value. It needs 6 more than there are values.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    #[doc(alias("ncv"))]
    pub fn basis(self, vectors: usize) -> Self {
        Self { basis: vectors, ..self }
    }

    /// A first guess at an eigenvector, or at a right singular vector, in place of a random one.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    #[doc(alias("v0"))]
    pub fn start(self, vector: &'a TensorRef<T>) -> Self {
        Self { start: Some(vector), ..self }
    }

    /// The wanted eigenpairs of a Hermitian matrix, ordered as [`linalg::eigh`] orders them.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    ///
    /// # Errors
    ///
    /// [`NotConverged`](crate::ErrorKind::NotConverged), also if the matrix proves not to be Hermitian;
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless it is square and has so many values;
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a bad option, or a matrix that is not finite; and
    /// [`Singular`](crate::ErrorKind::Singular) if the shift is an eigenvalue.
    pub fn eigsh(self, a: &(impl Operator<T> + ?Sized)) -> Result<Eigh<T>> {
        let Eig::<T> { values, vectors } = self.solve(&a, true)?;
        Ok(Eigh { values: values.cast()?, vectors: vectors.cast()? })
    }

    /// The wanted eigenpairs of any square matrix, ordered as [`linalg::eig`] orders them. It fails as
    /// [`eigsh`](Self::eigsh) does.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    pub fn eigs(self, a: &(impl Operator<T> + ?Sized)) -> Result<Eig<T>> {
        self.solve(&a, false)
    }

    /// The greatest singular values of any matrix, and their vectors. It fails as [`eigsh`](Self::eigsh) does, and takes
    /// neither `Smallest` nor a shift.
    ///
    /// See the [example](crate::iterative#a-few-eigenvalues).
    pub fn svds(self, a: &(impl Operator<T> + ?Sized)) -> Result<Svd<T>> {
        let (device, shape @ [rows, columns]) = whole_extent(&a)?;
        if self.which == Which::Smallest || self.shift.is_some() {
            bail!(InvalidArgument, "`svds` finds only the greatest singular values");
        }
        self.check(&device, shape)?;
        let padded =
            self.start.map(|start| crate::concatenate(&[&*device.zeros([rows])?, start], 0));
        let padded = padded.transpose()?;
        let options = Eigensolver { which: Which::Largest, start: padded.as_deref(), ..self };
        let both = options.eigsh(&Augmented { a: &a, device, rows, columns })?.vectors;
        // The halves of those vectors are not orthogonal where values are near zero.
        let right = linalg::qr(&*both.slice(s![rows.., ..])?)?.into_parts().0;
        linalg::svd(&images(&a, &right.t(), rows)?.t())?.times_adjoint(&right)
    }

    fn check(&self, device: &Device, shape @ [rows, columns]: [usize; 2]) -> Result<()> {
        let count = self.count;
        if count == 0 || count > rows.min(columns) {
            bail!(
                InvalidShape,
                "a matrix of shape {shape:?} has {} values, so {count} cannot be found",
                rows.min(columns)
            );
        }
        if self.basis.saturating_sub(count) < 6 {
            bail!(
                InvalidArgument,
                "{count} values need a basis of at least 6 more vectors, not {}",
                self.basis
            );
        }
        if self.shift.is_some_and(|shift| !shift.is_finite()) {
            bail!(InvalidArgument, "the shift is NaN or infinite");
        }
        if let Some(start) = self.start {
            if start.shape() != [columns] {
                bail!(
                    InvalidShape,
                    "the start vector must have shape [{columns}], not {:?}",
                    start.shape()
                );
            }
            device.check_same(start.device())?;
        }
        check_tolerance(self.tolerance)
    }

    fn solve(self, a: &dyn Operator<T>, is_hermitian: bool) -> Result<Eig<T>> {
        let (device, shape) = whole_extent(a)?;
        let order = linalg::order(&shape)?;
        self.check(&device, shape)?;
        let score = |value: Complex64| match self.which {
            Which::Largest if self.shift.is_none() => value.re,
            Which::Smallest if self.shift.is_none() => -value.re,
            _ => value.norm(),
        };
        let goal = Goal {
            count: self.count,
            score: &score,
            is_hermitian,
            tolerance: self.tolerance,
            capacity: self.basis.min(order),
            max_products: self
                .max_iterations
                .unwrap_or(order.saturating_mul(20).saturating_add(10_000)),
        };
        let Some(shift) = self.shift else {
            return checked(a, search(a, (&device, order), self.start, &goal)?, &goal);
        };
        // The eigenvalues of a Hermitian matrix that are nearest to a number are nearest to its real part.
        let shift = if is_hermitian { T::of(shift.widen().re) } else { shift };
        let indices = Vec::from_iter(0..order);
        let identity =
            CsrMatrix::from_triplets(&device, shape, &indices, &indices, &vec![T::ONE; order])?;
        let shifted = a.to_csr()?.add_scaled(-shift, &identity)?;
        let inverse = sparse::lu(&shifted)
            .map_err(|error| error.context("less the shift, which must not be an eigenvalue"))?;
        let mut found = search(&inverse, (&device, order), self.start, &goal)?;
        found.values.iter_mut().for_each(|value| *value = shift.widen() + value.finv());
        let norm =
            shifted.download()?.values().iter().fold(0.0, |norm, x| x.widen().norm().hypot(norm));
        found
            .bounds
            .fill((self.tolerance + ROUNDING * epsilon::<T>()) * (norm + shift.widen().norm()));
        checked(a, found, &goal)
    }
}

fn whole_extent<T: Field>(a: &dyn Operator<T>) -> Result<(Device, [usize; 2])> {
    if a.partition().is_some() {
        bail!(InvalidArgument, "the eigensolver takes no matrix that is divided among processes");
    }
    a.extent()
}

/// The product with each row of `vectors`.
fn images<T: Field>(a: &dyn Operator<T>, vectors: &TensorRef<T>, len: usize) -> Result<Tensor<T>> {
    let mut images = vectors.device().zeros([vectors.shape()[0], len])?;
    for (index, vector) in vectors.unstack(0)?.enumerate() {
        a.apply(&*vector.try_clone()?, &mut *images.slice_mut(s![index, ..])?)?;
    }
    Ok(images)
}

/// The pairs in order, once their residuals have been computed afresh.
fn checked<T: Field>(a: &dyn Operator<T>, found: Found<T>, goal: &Goal<'_>) -> Result<Eig<T>> {
    let (Found { values, bounds, coordinates, basis }, mut ranks) =
        (found, Vec::from_iter(0..goal.count));
    ranks.sort_by(|&a, &b| {
        values[a].re.total_cmp(&values[b].re).then(values[a].im.total_cmp(&values[b].im))
    });
    let (device, order) = (basis.device(), basis.shape()[1]);
    let sorted = device
        .upload(&Array1::from_iter(ranks.iter().map(|&index| T::Complex::narrow(values[index]))))?;
    let coordinates =
        device.upload(&coordinates.select(Axis(0), &ranks).mapv(T::Complex::narrow))?;
    let combined = |rows: &TensorRef<T>| coordinates.strict_product(&*rows.cast()?, Form::Plain);
    let vectors = combined(&basis)?;
    let residuals = combined(&images(a, &basis, order)?)?
        .sub(vectors.mul(sorted.insert_axis(1)?)?)?
        .norm_axes([1])?;
    for (residual, &index) in residuals.download()?.iter().map(|own| own.cast::<f64>()).zip(&ranks)
    {
        if residual.is_nan() || residual > bounds[index] {
            let hint = if goal.is_hermitian { "not be Hermitian" } else { "be nearly defective" };
            bail!(
                NotConverged,
                "the pair with the value {:e} has a residual of {residual:.2e}, where {:.2e} is allowed: the matrix may {hint}, or a shift be too near to an eigenvalue",
                values[index],
                bounds[index]
            );
        }
    }
    let vectors = vectors.div(vectors.norm_axes(crate::Keep([1]))?.cast::<T::Complex>()?)?;
    let vectors =
        with_settled_phases(&*vectors.t().insert_axis(0)?)?.into_shape([order, goal.count])?;
    Ok(Eig { values: sorted, vectors })
}

/// `[[0, a], [aᴴ, 0]]`, whose greatest eigenvalues are `a`'s singular values. `aᴴ · a` would lose the small ones' digits.
struct Augmented<'a, T> {
    a: &'a dyn Operator<T>,
    device: Device,
    rows: usize,
    columns: usize,
}

impl<T: Field> Operator<T> for Augmented<'_, T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        let (left, right) = (s![..self.rows], s![self.rows..]);
        self.a.apply(&*x.slice(right)?, &mut *y.slice_mut(left)?)?;
        self.a.apply_adjoint(&*x.slice(left)?, &mut *y.slice_mut(right)?)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        Ok((self.device.clone(), [self.rows.saturating_add(self.columns); 2]))
    }
}

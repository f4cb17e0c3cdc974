//! Linear algebra's expected results, in `Complex64` with ndarray's product, which no backend uses.

use super::arrangement::Placed;
use super::numbers::{Number, Random};
use anyaccel::ndarray::{Array2, ArrayD, Axis, Zip};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Form};

pub type Dense = Array2<Complex64>;

/// Marks an element that a routine must neither use nor change.
pub const UNUSED: Complex64 = Complex64::new(f64::NAN, f64::NAN);
pub const FORMS: [Form; 4] = [Form::Plain, Form::Transposed, Form::Conjugated, Form::Adjoint];

/// Random numbers that `T` holds exactly.
pub fn random_dense<T: Number>(random: &mut Random, [rows, columns]: [usize; 2]) -> Dense {
    Dense::from_shape_simple_fn((rows, columns), || random.number::<T>().exact())
}

/// Each form undoes itself, so this also gives what to store.
pub fn in_form(matrix: &Dense, form: Form) -> Dense {
    let is_transposed = matches!(form, Form::Transposed | Form::Adjoint);
    let turned = if is_transposed { matrix.t() } else { matrix.view() };
    turned.mapv(|z| if matches!(form, Form::Conjugated | Form::Adjoint) { z.conj() } else { z })
}

pub fn place<T: Number>(device: &Device, matrix: &Dense, random: &mut Random) -> Placed<T> {
    Placed::holding(device, matrix.mapv(T::nearest).into_dyn().view(), random)
}

/// Places the only column.
pub fn place_vector<T: Number>(device: &Device, column: &Dense, random: &mut Random) -> Placed<T> {
    Placed::holding(device, column.column(0).mapv(T::nearest).into_dyn().view(), random)
}

/// A vector or a scalar becomes a column.
pub fn widened<T: Number>(array: &ArrayD<T>) -> Dense {
    let mut wide = array.mapv(T::exact);
    while wide.ndim() < 2 {
        wide.insert_axis_inplace(Axis(wide.ndim()));
    }
    wide.into_dimensionality().unwrap()
}

/// What was written to an output's tensor.
pub fn written<T: Number>(output: &Placed<T>) -> Dense {
    widened(&output.outputs()[0])
}

/// A sum of products, with the sum of its terms' magnitudes for the error bound.
pub struct Sum {
    pub value: Dense,
    size: Array2<f64>,
    terms: usize,
}

impl Sum {
    /// As in BLAS, a zero weight does not read.
    pub fn weighed(weight: Complex64, matrix: &Dense) -> Self {
        let value = matrix.mapv(|z| if weight == Complex64::ZERO { weight } else { weight * z });
        Self { size: value.mapv(Complex64::norm), value, terms: 1 }
    }

    pub fn product(alpha: Complex64, a: &Dense, b: &Dense) -> Self {
        Self::weighed(Complex64::ZERO, &Dense::zeros((a.nrows(), b.ncols()))).plus(alpha, a, b)
    }

    pub fn plus(self, alpha: Complex64, a: &Dense, b: &Dense) -> Self {
        let size = a.mapv(Complex64::norm).dot(&b.mapv(Complex64::norm)) * alpha.norm();
        let (value, terms) = (self.value + a.dot(b) * alpha, self.terms + a.ncols());
        Self { value, size: self.size + size, terms }
    }

    /// Elements that are `UNUSED` in the value must still be so.
    #[track_caller]
    pub fn check<T: Number>(&self, actual: &Dense, what: &str) {
        assert_eq!(actual.dim(), self.value.dim(), "{what}");
        // Rounding errors mostly cancel, and the root keeps a dropped term from hiding in the bound.
        let bound = T::EPSILON * (4.0 + 2.0 * (self.terms as f64).sqrt());
        Zip::indexed(actual).and(&self.value).and(&self.size).for_each(|at, got, wanted, size| {
            let is_right =
                if wanted.is_nan() { got.is_nan() } else { (got - wanted).norm() <= bound * size };
            assert!(is_right, "{what} of {}: {got} for {wanted} at {at:?}", T::DTYPE);
        });
    }
}

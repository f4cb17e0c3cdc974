//! Random inputs, and checks of results.

use crate::Outcome;
use anyaccel::ndarray::{ArrayD, ArrayRef, Dimension};
use anyaccel::num_complex::Complex64;
use anyaccel::{DType, Float};

/// Each part is uniform on [-1, 1).
pub fn random<T: Float>(shape: &[usize]) -> ArrayD<T> {
    let mut generator = fastrand::Rng::new();
    let mut part = move || 2.0 * generator.f64() - 1.0;
    ArrayD::from_shape_simple_fn(shape, || T::narrow(Complex64::new(part(), part())))
}

fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F64 => f64::EPSILON,
        DType::F16 => 2f64.powi(-10),
        DType::BF16 => 2f64.powi(-7),
        _ => f32::EPSILON.into(),
    }
}

fn check_close(pairs: impl Iterator<Item = (Complex64, Complex64)>, bound: f64) -> Outcome {
    let (error, size) = pairs.fold((0.0, 0.0), |(error, size), (x, y)| {
        (error + (x - y).norm_sqr(), size + y.norm_sqr())
    });
    let error = (error / size).sqrt();
    if error <= bound {
        Ok(())
    } else {
        Err(format!("a wrong result: its error is {error:e}, over {bound:e}").into())
    }
}

/// Checks `c = a · b` for row-major matrices by a random vector, in double precision.
pub fn check_product<T: Float>(a: &ArrayD<T>, b: &ArrayD<T>, c: &ArrayD<T>) -> Outcome {
    let [k, n] = [b.shape()[0], b.shape()[1]];
    let times = |matrix: &ArrayD<T>, vector: &[Complex64]| -> Vec<Complex64> {
        let rows = matrix.as_slice().unwrap_or_default().chunks(vector.len());
        rows.map(|row| row.iter().zip(vector).map(|(x, y)| x.widen() * y).sum()).collect()
    };
    let vector: Vec<Complex64> = random(&[n]).into_iter().collect();
    let sum_epsilon = epsilon(T::DTYPE).min(f32::EPSILON.into());
    // The last term is the error of the check's own sums along the rows.
    let bound =
        sum_epsilon * (k as f64).sqrt() + epsilon(T::DTYPE) + f64::EPSILON * (n as f64).sqrt();
    check_close(times(c, &vector).into_iter().zip(times(a, &times(b, &vector))), bound)
}

/// Checks sums of so many terms against a peer's.
pub fn check_agreement<T: Float>(ours: &[T], theirs: &[T], terms: usize) -> Outcome {
    let pairs = ours.iter().zip(theirs).map(|(x, y)| (x.widen(), y.widen()));
    check_close(pairs, 4.0 * epsilon(T::DTYPE) * (terms as f64).sqrt())
}

/// Checks a transform against the CPU's, which the test suite holds to the definition.
pub fn check_transform<T: Float, D: Dimension>(
    result: &ArrayRef<T, D>,
    on_cpu: &ArrayRef<T, D>,
) -> Outcome {
    let bound = 2.0 * epsilon(T::DTYPE) * (result.len() as f64).log2();
    check_close(result.iter().zip(on_cpu.iter()).map(|(x, y)| (x.widen(), y.widen())), bound)
}

/// Checks single-precision results against others that may round differently.
pub fn check_elements(result: &ArrayD<f32>, expected: &ArrayD<f32>) -> Outcome {
    let pairs = result.iter().zip(expected).map(|(x, y)| (x.widen(), y.widen()));
    check_close(pairs, 6.0 * epsilon(DType::F32))
}

pub fn product_flops(dtype: DType, [m, n, k]: [usize; 3]) -> f64 {
    (m * n * k) as f64 * if dtype.is_complex() { 8.0 } else { 2.0 }
}

/// A product's shape, as one number if it is square.
pub fn describe([m, n, k]: [usize; 3]) -> String {
    if m == n && n == k { n.to_string() } else { format!("{m} × {n} × {k}") }
}

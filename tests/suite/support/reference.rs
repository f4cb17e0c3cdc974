//! Products and transforms by their definitions, in about 100 bits. Nothing here is shared with a
//! backend.

use anyaccel::ndarray::{ArrayD, Axis, IxDyn};
use anyaccel::num_complex::Complex64;
use std::ops::{Add, Mul, Neg};

/// An unevaluated sum of two doubles.
#[derive(Clone, Copy, Debug, Default)]
struct Wide(f64, f64);

impl Wide {
    fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_share = high - a;
        Self(high, (a - (high - b_share)) + (b - b_share))
    }

    fn ratio(self, divisor: f64) -> Self {
        let quotient = self.0 / divisor;
        let remainder = self + -(Self(quotient, 0.0) * Self(divisor, 0.0));
        Self::sum(quotient, remainder.0 / divisor)
    }
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let Self(high, low) = Self::sum(self.0, other.0);
        Self::sum(high, low + self.1 + other.1)
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self::sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Neg for Wide {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

/// A complex number of two [`Wide`] parts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exact(Wide, Wide);

impl Exact {
    pub fn rounded(self) -> Complex64 {
        Complex64::new(self.0.0, self.1.0)
    }

    pub fn distance(self, value: Complex64) -> f64 {
        (self + Self::from(-value)).rounded().norm()
    }

    pub fn conj(self) -> Self {
        Self(self.0, -self.1)
    }

    pub fn real_part(self) -> Self {
        Self(self.0, Wide::default())
    }

    pub fn ratio(self, divisor: f64) -> Self {
        Self(self.0.ratio(divisor), self.1.ratio(divisor))
    }

    /// `exp(2πi / n)`, by its power series.
    fn root_of_unity(n: usize) -> Self {
        let angle = Self(
            Wide::default(),
            Wide(std::f64::consts::TAU, 2.4492935982947064e-16).ratio(n as f64),
        );
        let one = Self::from(Complex64::ONE);
        (1..80).rev().fold(one, |tail, k| one + (angle * tail).ratio(k.into()))
    }
}

impl From<Complex64> for Exact {
    fn from(z: Complex64) -> Self {
        Self(Wide(z.re, 0.0), Wide(z.im, 0.0))
    }
}

impl Add for Exact {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Mul for Exact {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 + -(self.1 * other.1), self.0 * other.1 + self.1 * other.0)
    }
}

/// One element of NumPy's `matmul`, and the sum of its terms' magnitudes.
pub fn product_element(
    a: &ArrayD<Complex64>,
    b: &ArrayD<Complex64>,
    index: &[usize],
) -> (Exact, f64) {
    let matrix_axes = usize::from(a.ndim() > 1) + usize::from(b.ndim() > 1);
    let (batch, position) = index.split_at(index.len() - matrix_axes);
    let [mut row, mut column] = [a, b].map(|factor| {
        let own = &batch[batch.len() - factor.ndim().saturating_sub(2)..];
        own.iter().fold(factor.view(), |view, &i| {
            let i = if view.shape()[0] == 1 { 0 } else { i };
            view.index_axis_move(Axis(0), i)
        })
    });
    if a.ndim() > 1 {
        row = row.index_axis_move(Axis(0), position[0]);
    }
    if b.ndim() > 1 {
        column = column.index_axis_move(Axis(1), position[position.len() - 1]);
    }
    row.iter().zip(&column).fold(Default::default(), |(sum, size): (Exact, f64), (&x, &y)| {
        (sum + Exact::from(x) * Exact::from(y), size + (x.norm_sqr() * y.norm_sqr()).sqrt())
    })
}

/// The unscaled transform along one axis, at the given bins.
pub fn dft(data: &ArrayD<Exact>, axis: usize, inverse: bool, bins: &[usize]) -> ArrayD<Exact> {
    let n = data.shape()[axis];
    let root = if inverse { Exact::root_of_unity(n) } else { Exact::root_of_unity(n).conj() };
    let powers: Vec<Exact> =
        std::iter::successors(Some(Complex64::ONE.into()), |&w| Some(w * root)).take(n).collect();
    let mut shape = data.shape().to_vec();
    shape[axis] = bins.len();
    let mut result = ArrayD::default(IxDyn(&shape));
    for (lane, mut spectrum) in data.lanes(Axis(axis)).into_iter().zip(result.lanes_mut(Axis(axis)))
    {
        for (&bin, value) in bins.iter().zip(&mut spectrum) {
            *value = lane
                .iter()
                .enumerate()
                .fold(Exact::default(), |sum, (j, &x)| sum + x * powers[j * bin % n]);
        }
    }
    result
}

#[test]
fn the_reference_is_more_exact_than_a_double() {
    let twelfth = Exact::root_of_unity(12);
    assert!((twelfth * twelfth * twelfth).distance(Complex64::I) < 1e-29);
    let [a, b] = [[1e20, 1.0, -1e20], [1.0; 3]]
        .map(|x| anyaccel::ndarray::arr1(&x).mapv(Complex64::from).into_dyn());
    assert_eq!(product_element(&a, &b, &[]).0.rounded(), Complex64::ONE);
}

//! BLAS on tensors, and on the caller's memory as the drop-in library uses it.

mod lent;
mod level1;
mod level2;
mod level3;
mod refusals;
mod rotations;

use crate::support::dense::{Dense, UNUSED, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Number, Random};
use anyaccel::blas::{Diagonal, Triangle};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Family, Field};

trait Scalar: Number + Field<Part: Number> {}
impl<T: Number + Field<Part: Number>> Scalar for T {}

const TRIANGLES: [Triangle; 2] = [Triangle::Upper, Triangle::Lower];
const DIAGONALS: [Diagonal; 2] = [Diagonal::Stored, Diagonal::Unit];

fn everywhere(case: impl Fn(&Device, &mut Random)) {
    on_every_device(Some(Family::Blas), |_, device| case(device, &mut Random(1)));
}

/// Often one of the weights that have a path of their own.
fn weight<T: Number>(random: &mut Random) -> T {
    match random.below(6) {
        0 => T::of(0.0),
        1 => T::of(1.0),
        _ => random.number(),
    }
}

/// An output's old elements, which are NaN if they must not be read.
fn old_output<T: Number>(random: &mut Random, shape: [usize; 2], beta: Complex64) -> Dense {
    random_dense::<T>(random, shape).mapv(|z| if beta == Complex64::ZERO { UNUSED } else { z })
}

fn is_in(triangle: Triangle, (i, j): (usize, usize)) -> bool {
    if triangle == Triangle::Upper { i <= j } else { i >= j }
}

/// A matrix with a structure.
struct Special {
    /// What it means.
    whole: Dense,
    /// What a routine is given, with `UNUSED` or nonsense wherever it must not look.
    stored: Dense,
    triangle: Triangle,
    diagonals: usize,
}

impl Special {
    fn new(whole: Dense, triangle: Triangle, diagonals: usize) -> Self {
        let is_kept =
            |(i, j): (usize, usize)| is_in(triangle, (i, j)) && i.abs_diff(j) <= diagonals;
        let stored =
            Dense::from_shape_fn(whole.dim(), |at| if is_kept(at) { whole[at] } else { UNUSED });
        Self { whole, stored, triangle, diagonals }
    }

    fn symmetric<T: Number>(
        random: &mut Random,
        n: usize,
        diagonals: usize,
        hermitian: bool,
    ) -> Self {
        let source = random_dense::<T>(random, [n, n]);
        let whole = Dense::from_shape_fn((n, n), |(i, j)| match source[(i.min(j), i.max(j))] {
            _ if i.abs_diff(j) > diagonals => Complex64::ZERO,
            z if hermitian && i == j => z.re.into(),
            z if hermitian && i > j => z.conj(),
            z => z,
        });
        let mut matrix = Self::new(whole, random.pick(&TRIANGLES), diagonals);
        if hermitian {
            matrix.stored.diag_mut().map_inplace(|z| z.im = 99.0);
        }
        matrix
    }

    /// It is well conditioned.
    fn triangular<T: Number>(
        random: &mut Random,
        n: usize,
        diagonals: usize,
        diagonal: Diagonal,
    ) -> Self {
        let (source, triangle) = (random_dense::<T>(random, [n, n]), random.pick(&TRIANGLES));
        let whole = Dense::from_shape_fn((n, n), |(i, j)| match source[(i, j)] {
            _ if i.abs_diff(j) > diagonals || !is_in(triangle, (i, j)) => Complex64::ZERO,
            _ if i == j && diagonal == Diagonal::Unit => Complex64::ONE,
            z if i == j => T::nearest(z + 2.0).exact(),
            z => z / n.min(diagonals).next_power_of_two() as f64,
        });
        let mut matrix = Self::new(whole, triangle, diagonals);
        if diagonal == Diagonal::Unit {
            matrix.stored.diag_mut().fill(UNUSED);
        }
        matrix
    }

    fn band(&self) -> Dense {
        let sides = if self.triangle == Triangle::Upper {
            [0, self.diagonals]
        } else {
            [self.diagonals, 0]
        };
        band_of(&self.stored, sides)
    }

    /// As a column.
    fn packed(&self) -> Dense {
        let kept = self.stored.indexed_iter().filter(|(at, _)| is_in(self.triangle, *at));
        let elements: Vec<Complex64> = kept.map(|(_, &z)| z).collect();
        Dense::from_shape_vec((elements.len(), 1), elements).unwrap()
    }

    /// Puts [`packed`](Self::packed) elements where they are in a full matrix.
    fn unpacked(&self, packed: &Dense) -> Dense {
        let mut elements = packed.iter();
        let element =
            |at| if is_in(self.triangle, at) { *elements.next().unwrap() } else { UNUSED };
        Dense::from_shape_fn(self.whole.dim(), element)
    }

    /// Marks the elements of an update's result that it must leave alone.
    fn mask(&self, result: &mut Dense) {
        result
            .indexed_iter_mut()
            .filter(|(at, _)| !is_in(self.triangle, *at))
            .for_each(|(_, z)| *z = UNUSED);
    }
}

fn band_of(matrix: &Dense, [below, above]: [usize; 2]) -> Dense {
    Dense::from_shape_fn((matrix.nrows(), below + above + 1), |(i, place)| {
        (i + place).checked_sub(below).and_then(|j| matrix.get((i, j))).map_or(UNUSED, |&z| z)
    })
}

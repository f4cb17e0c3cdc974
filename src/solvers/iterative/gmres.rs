//! GMRES, preconditioned on the right so that it minimises the system's own residual. The basis stays
//! on the device, and the small least-squares problem is the host's.

use super::Cycle;
use super::vectors::divide;
use crate::linalg::epsilon;
use crate::{Field, Result};
use ndarray::{Array1, s};
use num_complex::Complex64;

pub(super) fn improve<T: Field>(cycle: &mut Cycle<'_, '_, T>) -> Result<()> {
    let Cycle { a, sums, preconditioning, x, r: next, length, restart, monitor } = cycle;
    let (device, len) = (preconditioning.weights.device(), next.len());
    let order = sums.0.map_or(len, |partition| partition.shape()[0]);
    let most = (*restart).min(order).min(monitor.limit - monitor.progress.iterations);
    let (mut basis, mut weighted) = (device.zeros::<T>([most, len])?, device.zeros::<T>([len])?);
    let mut problem = LeastSquares::new(epsilon::<T>());
    for step in 0..most {
        basis.slice_mut(s![step, ..])?.assign(next)?;
        preconditioning.apply(next, &mut weighted)?;
        a.apply(&weighted, next)?;
        let column = sums.orthogonalise(&*basis.slice(s![..=step, ..])?, next)?;
        let remainder = column[step + 1].re;
        let share = problem.add_column(column);
        if !monitor.goes_on(share) || remainder == 0.0 || problem.columns.len() == step {
            break;
        }
        divide::launch(next, remainder)?;
    }
    let coordinates =
        device.upload(&Array1::from_iter(problem.solve().map(|y| T::narrow(y * *length))))?;
    coordinates.matmul_into(&*basis.slice(s![..coordinates.len(), ..])?, &mut weighted)?;
    preconditioning.apply(&weighted, next)?;
    x.add_assign(&**next)
}

/// The least `‖e₁ − H · y‖` for a Hessenberg `H`, which rotations keep triangular as it grows.
struct LeastSquares {
    columns: Vec<Vec<Complex64>>,
    rotations: Vec<(Complex64, f64)>,
    target: Vec<Complex64>,
    epsilon: f64,
}

impl LeastSquares {
    fn new(epsilon: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), target: vec![Complex64::ONE], epsilon }
    }

    /// Returns the new least length, or NaN at a breakdown. A column that adds nothing is left out.
    fn add_column(&mut self, mut column: Vec<Complex64>) -> f64 {
        for (row, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[row], column[row + 1]);
            (column[row], column[row + 1]) =
                (cosine.conj() * upper + sine * lower, cosine * lower - sine * upper);
        }
        let last = self.columns.len();
        let size = column[last].norm().hypot(column[last + 1].re);
        if size == 0.0 || !size.is_finite() {
            return f64::NAN;
        }
        // Dividing by what is only rounding error would send `x` far along the matrix's null space.
        if size <= 4.0 * self.epsilon * column.iter().fold(0.0, |length, x| x.norm().hypot(length))
        {
            return self.target[last].norm();
        }
        let (cosine, sine, target) =
            (column[last] / size, column[last + 1].re / size, self.target[last]);
        column[last] = size.into();
        self.target[last] = cosine.conj() * target;
        self.target.push(-sine * target);
        self.rotations.push((cosine, sine));
        self.columns.push(column);
        self.target[last + 1].norm()
    }

    fn solve(mut self) -> impl Iterator<Item = Complex64> {
        self.target.pop();
        for (index, column) in self.columns.iter().enumerate().rev() {
            let y = self.target[index] / column[index].re;
            self.target[index] = y;
            self.target[..index]
                .iter_mut()
                .zip(column)
                .for_each(|(target, element)| *target -= element * y);
        }
        self.target.into_iter()
    }
}

//! LSQR (Paige and Saunders, 1982), started again from the true residual until that passes the test.

use super::vectors::{Sums, add_multiple, divide};
use super::{Monitor, Operator, Stop};
use crate::linalg::epsilon;
use crate::{Field, Result, Tensor, TensorRef};

struct State<'a, T> {
    a: &'a dyn Operator<T>,
    x: &'a mut TensorRef<T>,
    /// The newest vectors of the bidiagonalisation, on the side of the rows and of the columns.
    u: Tensor<T>,
    v: Tensor<T>,
    /// The most that the matrix has stretched a vector.
    norm: f64,
}

/// Improves `x` until the residual is small, or is as good as orthogonal to the matrix's columns.
pub(super) fn solve<T: Field>(
    a: &dyn Operator<T>,
    b: &TensorRef<T>,
    x: &mut TensorRef<T>,
    monitor: &mut Monitor<'_>,
) -> Result<Stop> {
    let sums = Sums(a.partition());
    let (u, v) = (b.device().zeros(b.shape())?, b.device().zeros(x.shape())?);
    let (mut state, b_norm, mut previous) =
        (State { a, x, u, v, norm: 0.0 }, sums.length(b)?, [f64::INFINITY; 2]);
    loop {
        a.apply(state.x, &mut state.u)?;
        let residual = sums.combined_length((&mut state.u, (-1.0).into()), (b, 1.0.into()))?;
        monitor.progress.residual = if residual == 0.0 { 0.0 } else { residual / b_norm };
        if monitor.progress.residual <= monitor.tolerance {
            return Ok(Stop::Converged);
        }
        divide::launch(&mut state.u, residual)?;
        a.apply_adjoint(&state.u, &mut state.v)?;
        let slope = sums.length(&state.v)?;
        state.norm = state.norm.max(slope);
        // Rounding leaves about this much in the residual, in any direction.
        let noise = epsilon::<T>() * (b_norm + state.norm * sums.length(state.x)?);
        let share_of_noise =
            if noise < b_norm * epsilon::<T>().sqrt() { noise / residual } else { 0.0 };
        match monitor.stop {
            _ if !slope.is_finite() => return Ok(Stop::Breakdown),
            _ if slope <= (monitor.tolerance + share_of_noise) * state.norm => {
                return Ok(Stop::Converged);
            }
            Some(stop) => return Ok(stop),
            _ if monitor.progress.iterations >= monitor.limit => return Ok(Stop::IterationLimit),
            _ if residual > previous[0] / 2.0 && slope > previous[1] / 2.0 => {
                return Ok(Stop::Stagnated);
            }
            _ => previous = [residual, slope],
        }
        divide::launch(&mut state.v, slope)?;
        state.improve(residual, slope, monitor)?;
    }
}

impl<T: Field> State<'_, T> {
    /// `u` is the residual divided by its length, and `v` is `aᴴ · u` divided by `alpha`.
    fn improve(&mut self, residual: f64, mut alpha: f64, monitor: &mut Monitor<'_>) -> Result<()> {
        let Self { a, x, u, v, norm } = self;
        let sums = Sums(a.partition());
        let (mut direction, mut image, mut back) = (v.try_clone()?, u.try_clone()?, v.try_clone()?);
        let (mut share, mut lead) = (1.0, alpha);
        loop {
            a.apply(v, &mut image)?;
            let beta = sums.combined_length((u, (-alpha).into()), (&image, 1.0.into()))?;
            *norm = norm.max(alpha.hypot(beta));
            alpha = 0.0;
            if beta > 0.0 {
                divide::launch(u, beta)?;
                a.apply_adjoint(u, &mut back)?;
                alpha = sums.combined_length((v, (-beta).into()), (&back, 1.0.into()))?;
            }
            let pivot = lead.hypot(beta);
            let (cosine, sine) = (lead / pivot, beta / pivot);
            let step = T::of(cosine * share * residual / pivot);
            if !step.is_finite() {
                monitor.stop = Some(Stop::Breakdown);
                return Ok(());
            }
            add_multiple::launch(x, T::ONE, &direction, step)?;
            (share, lead) = (share * sine, -cosine * alpha);
            // `lead` is what the slope would be now. Past rounding error, `x` would drift along a null space.
            if !monitor.goes_on(share)
                || lead.abs() <= (monitor.tolerance / 2.0).max(epsilon::<T>()) * *norm
            {
                return Ok(());
            }
            divide::launch(v, alpha)?;
            add_multiple::launch(&mut direction, T::of(-sine * alpha / pivot), &*v, T::ONE)?;
        }
    }
}

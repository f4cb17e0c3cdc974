//! Preconditioned conjugate gradients. With a diagonal preconditioner, an iteration is one product and three fused
//! kernels, and brings one number to the host.

use super::Cycle;
use crate::kernel::{Analytic, Cast};
use crate::{Field, Result, kernel};
use num_complex::Complex64;

#[kernel]
fn inner<T: Field>(x: &T, y: &T) -> f64 {
    (x.conj() * *y).real().cast()
}

/// Returns the terms of `rᴴ · z` and `‖r‖²` as one number, so that one pass sums both. A step that is
/// not finite is not taken, and makes them NaN.
#[kernel]
fn advance<T: Field>(
    x: &mut T,
    r: &mut T,
    p: &T,
    q: &T,
    weight: &T,
    curvature: &f64,
    alignment: f64,
    length: f64,
) -> Complex64 {
    let step = (alignment / *curvature).cast::<T::Part>();
    let is_sound = step.is_finite();
    if is_sound {
        *x += p.scale(step).scale(length.cast::<T::Part>());
        *r -= q.scale(step);
    }
    let square = if is_sound { r.norm_sqr().cast::<f64>() } else { f64::NAN };
    Complex64::new(weight.real().cast::<f64>() * square, square)
}

#[kernel]
fn turn<T: Field>(p: &mut T, r: &T, weight: &T, kept: f64) {
    *p = r.scale(weight.real()) + p.scale(kept.cast::<T::Part>());
}

pub(super) fn improve<T: Field>(cycle: &mut Cycle<'_, '_, T>) -> Result<()> {
    let Cycle { a, sums, preconditioning, x, r, length, monitor, .. } = cycle;
    let (weights, device) = (&preconditioning.weights, preconditioning.weights.device());
    let (mut p, mut q) = (device.zeros::<T>(r.shape())?, device.zeros::<T>(r.shape())?);
    let (mut curvature, mut terms) = (device.zeros([])?, device.zeros([])?);
    preconditioning.apply(r, &mut p)?;
    let mut alignment = sums.total(inner::with(&**r, &p).sum()?.item()?)?.re;
    loop {
        a.apply(&p, &mut q)?;
        inner::with(&p, &q).sum_into([0], &mut curvature)?;
        sums.complete(&mut curvature)?;
        advance::with(x, r, &p, &q, weights, &curvature, alignment, *length)
            .sum_into([0], &mut terms)?;
        let Complex64 { re: mut next, im: square } = sums.total(terms.item()?)?;
        if !monitor.goes_on(square.sqrt()) {
            return Ok(());
        }
        let mut eased = &**r;
        if let Some(operator) = &preconditioning.operator {
            operator.apply(r, &mut q)?;
            (next, eased) = (sums.total(inner::with(&**r, &q).sum()?.item()?)?.re, &q);
        }
        turn::launch(&mut p, eased, weights, next / alignment)?;
        alignment = next;
    }
}

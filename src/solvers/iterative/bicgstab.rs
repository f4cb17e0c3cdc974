//! BiCGSTAB, preconditioned on the right. It keeps six vectors, however long it runs.

use super::vectors::add_multiple;
use super::{Cycle, Stop};
use crate::{Field, Result, TensorRef, kernel};
use num_complex::Complex64;

/// A step of least residual that is nearer to a right angle than this cosine loses the digits of the next, so it is
/// lengthened (Sleijpen and van der Vorst, 1995).
const MIN_COSINE: f64 = 0.1;

#[kernel]
fn inner_term<T: Field>(x: &T, y: &T) -> Complex64 {
    x.conj().cast::<Complex64>() * y.cast::<Complex64>()
}

pub(super) fn improve<T: Field>(cycle: &mut Cycle<'_, '_, T>) -> Result<()> {
    let Cycle { a, sums, preconditioning, x, r, length: unit, monitor, .. } = cycle;
    let (device, one) = (r.device().clone(), Complex64::ONE);
    let add = |y: &mut TensorRef<T>, x: &TensorRef<T>, weight: Complex64| {
        add_multiple::launch(y, T::ONE, x, T::narrow(weight))
    };
    let inner =
        |x: &TensorRef<T>, y: &TensorRef<T>| sums.total(inner_term::with(x, y).sum()?.item()?);
    // The residual is the usual shadow, but structure often makes that orthogonal to what follows.
    let part = sums.0.map_or(0, |partition| partition.index()) as u64;
    let seed = (part << 32) + monitor.progress.iterations as u64;
    let shadow = device.normal::<T::Part>(r.shape(), seed)?.cast::<T>()?;
    let (mut p, mut eased) = (r.try_clone()?, device.zeros(r.shape())?);
    let (mut v, mut t) = (device.zeros(r.shape())?, device.zeros(r.shape())?);
    let mut alignment = inner(&shadow, r)?;
    loop {
        preconditioning.apply(&p, &mut eased)?;
        a.apply(&eased, &mut v)?;
        let step = alignment.fdiv(inner(&shadow, &v)?);
        if !T::narrow(step).is_finite() {
            monitor.stop = Some(Stop::Breakdown);
            return Ok(());
        }
        add(x, &eased, step * *unit)?;
        let halfway = sums.combined_length((r, one), (&v, -step))?;
        if !monitor.is_short_of(halfway) {
            monitor.goes_on(halfway);
            return Ok(());
        }

        preconditioning.apply(r, &mut eased)?;
        a.apply(&eased, &mut t)?;
        let image = sums.length(&t)?;
        let cosine = inner(&t, r)? / image / halfway;
        let weight =
            Complex64::from_polar(cosine.norm().max(MIN_COSINE) * halfway / image, cosine.arg());
        if !T::narrow(weight).is_finite() {
            monitor.stop = Some(Stop::Breakdown);
            return Ok(());
        }
        add(x, &eased, weight * *unit)?;
        let share = sums.combined_length((r, one), (&t, -weight))?;
        let next = inner(&shadow, r)?;
        if !monitor.goes_on(share) || next == Complex64::ZERO {
            return Ok(());
        }
        add(&mut p, &v, -weight)?;
        add_multiple::launch(
            &mut p,
            T::narrow(next.fdiv(alignment) * step.fdiv(weight)),
            &**r,
            T::ONE,
        )?;
        alignment = next;
    }
}

//! Eigenvalues and singular values. Each function returns the status.

use super::qr::Reflections;
use super::{Entry, scratch};
use crate::blas::Number;
use anyaccel_core::Result;
use anyaccel_core::host_memory::zeroed_vec;
use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::perm::swap_cols_idx;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Auto, MatMut, MatRef, Par};

#[derive(Clone, Copy)]
pub(super) struct Method {
    pub par: Par,
    /// Asks for QR iteration, in place of divide and conquer.
    pub prefers_safety: bool,
}

fn store_real_parts<T: Entry>(numbers: &[T], parts: &mut [T::Part]) {
    parts.iter_mut().zip(numbers).for_each(|(part, number)| *part = number.parts()[0]);
}

pub(super) fn eigen<T: Entry>(
    mut a: MatMut<'_, T>,
    values: &mut [T::Part],
    has_vectors: bool,
    Method { par, prefers_safety }: Method,
) -> Result<i32> {
    let order = a.nrows();
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut params: SelfAdjointEvdParams = Auto::<T>::auto();
    if prefers_safety {
        params.recursion_threshold = usize::MAX;
    }
    let mut memory = scratch(self_adjoint_evd_scratch::<T>(order, wanted, par, params.into()))?;
    let (mut spectrum, mut workspace) =
        (zeroed_vec::<T>(order)?, zeroed_vec(if has_vectors { order * order } else { 0 })?);
    let mut vectors =
        has_vectors.then(|| MatMut::from_column_major_slice_mut(&mut workspace, order, order));
    let (diagonal, stack) = (DiagMut::from_slice_mut(&mut spectrum), MemStack::new(&mut memory));
    let outcome = self_adjoint_evd(a.rb(), diagonal, vectors.rb_mut(), par, stack, params.into());
    if let Some(vectors) = vectors {
        a.copy_from(vectors);
    }
    store_real_parts(&spectrum, values);
    Ok(outcome.is_err().into())
}

/// `vectors` are `U` and `Vᴴ`, zeroed.
pub(super) fn svd<T: Entry>(
    mut a: MatMut<'_, T>,
    values: &mut [T::Part],
    vectors: Option<[MatMut<'_, T>; 2]>,
    method: Method,
) -> Result<i32> {
    let (order, par) = (a.ncols(), method.par);
    if a.nrows() < 2 * order {
        return direct_svd(a.rb(), values, vectors, method);
    }
    let (reflections, mut workspace) =
        (Reflections::triangulate(a.rb_mut(), par)?, zeroed_vec(order * order)?);
    let mut r = MatMut::from_column_major_slice_mut(&mut workspace, order, order);
    r.copy_from_triangular_upper(a.rb().subrows(0, order));
    let Some([mut u, vh]) = vectors else { return direct_svd(r.rb(), values, None, method) };
    u.rb_mut().diagonal_mut().fill(T::ONE);
    let status =
        direct_svd(r.rb(), values, Some([u.rb_mut().get_mut(..order, ..order), vh]), method)?;
    reflections.apply(a.rb(), u, par).map(|()| status)
}

fn direct_svd<T: Entry>(
    a: MatRef<'_, T>,
    values: &mut [T::Part],
    vectors: Option<[MatMut<'_, T>; 2]>,
    Method { par, prefers_safety }: Method,
) -> Result<i32> {
    let (rows, order) = a.shape();
    let wanted = match &vectors {
        Some([u, _]) if u.ncols() == rows => ComputeSvdVectors::Full,
        Some(_) => ComputeSvdVectors::Thin,
        None => ComputeSvdVectors::No,
    };
    // This keeps faer from its own QR.
    let mut params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<T>::auto() };
    if prefers_safety {
        params.recursion_threshold = usize::MAX;
    }
    let mut memory =
        scratch(svd::svd_scratch::<T>(rows, order, wanted, wanted, par, params.into()))?;
    let (mut spectrum, (mut u, mut v)) =
        (zeroed_vec::<T>(order)?, vectors.map(|[u, v]| (u, v)).unzip());
    let (diagonal, stack) = (DiagMut::from_slice_mut(&mut spectrum), MemStack::new(&mut memory));
    let outcome = svd::svd(a, diagonal, u.rb_mut(), v.rb_mut(), par, stack, params.into());
    // faer leaves negligible values out of order.
    for place in 0..order {
        let size = |index: usize| spectrum[index].parts()[0];
        let greatest = (place..order)
            .fold(place, |best, next| if size(next) > size(best) { next } else { best });
        spectrum.swap(place, greatest);
        for vectors in [&mut u, &mut v].into_iter().flatten() {
            swap_cols_idx(vectors.rb_mut(), place, greatest);
        }
    }
    if let Some(mut v) = v {
        for (i, j) in (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            (v[(i, j)], v[(j, i)]) = (Number::conj(v[(j, i)]), Number::conj(v[(i, j)]));
        }
    }
    store_real_parts(&spectrum, values);
    Ok(outcome.is_err().into())
}

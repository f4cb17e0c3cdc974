//! Improves single eigenvectors of a general matrix on the host, each in time that grows with the square of the order.
//! Everything is inline, so that only a program which calls it compiles faer's part.

use super::scaling::{normalise, size};
use crate::Result;
use anyaccel_core::error;
use anyaccel_core::host_memory::zeroed_vec;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_right_in_place_scratch,
    apply_block_householder_sequence_on_the_right_in_place_with_conj,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Conj, Mat, MatMut, Par};
use num_complex::Complex64;

/// A vector that has grown to this is scaled down, long before it could overflow.
const LARGE: f64 = 1e100;

/// A matrix as `q · h · qᴴ`, where `h` is zero below its first subdiagonal. Both lie by columns.
pub(super) struct Hessenberg {
    order: usize,
    h: Vec<Complex64>,
    q: Vec<Complex64>,
    /// The triangular factor of the latest shift, by rows.
    r: Vec<Complex64>,
}

#[inline]
pub(super) fn scratch(need: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(need)
        .map_err(|_| error!(OutOfMemory, "cannot allocate the eigenvalues' workspace"))
}

impl Hessenberg {
    /// `a` lies by columns, has an order of 2 or more, and its greatest element is about 1.
    #[inline]
    pub(super) fn new(a: &[Complex64], order: usize, par: Par) -> Result<Self> {
        let new = || zeroed_vec(a.len());
        let (mut this, steps) = (Self { order, h: new()?, q: new()?, r: new()? }, order - 1);
        this.h.copy_from_slice(a);
        let [mut h, mut q] = [&mut this.h, &mut this.q]
            .map(|own| MatMut::from_column_major_slice_mut(own, order, order));
        let block = recommended_block_size::<Complex64>(steps, steps);
        let mut memory = scratch(
            hessenberg_in_place_scratch::<Complex64>(order, block, par, Default::default()).or(
                apply_block_householder_sequence_on_the_right_in_place_scratch::<Complex64>(
                    steps, block, steps,
                ),
            ),
        )?;
        let (mut factors, stack) = (Mat::zeros(block, steps), MemStack::new(&mut memory));
        hessenberg_in_place(h.rb_mut(), factors.as_mut(), par, stack, Default::default());
        q.rb_mut().diagonal_mut().fill(Complex64::ONE);
        apply_block_householder_sequence_on_the_right_in_place_with_conj(
            h.rb().submatrix(1, 0, steps, steps),
            factors.as_ref(),
            Conj::No,
            q.submatrix_mut(1, 1, steps, steps),
            par,
            stack,
        );
        Ok(this)
    }

    /// Turns a vector towards what `a − value` sends nearest to zero, with the inverse of that matrix's adjoint and then its
    /// own. The inverse alone would make the vector of a defective matrix worse. Those of a repeated value stay apart.
    #[inline]
    pub(super) fn improve(&mut self, value: Complex64, vector: &mut [Complex64]) {
        self.triangulate(value);
        let (order, rows) = (self.order, self.r.chunks(self.order).enumerate());
        let project = |column: &[Complex64]| -> Complex64 {
            column.iter().zip(&*vector).map(|(q, x)| q.conj() * x).sum()
        };
        let mut y = Vec::from_iter(self.q.chunks(order).map(project));
        let divide = |y: &mut [Complex64], at: usize, pivot: Complex64| {
            y[at] /= if size(pivot) < f64::EPSILON { f64::EPSILON.into() } else { pivot };
            if size(y[at]) > LARGE {
                normalise(y);
            }
        };
        for (at, row) in rows.clone() {
            divide(&mut y, at, row[at].conj());
            let known = y[at];
            y.iter_mut().zip(row).skip(at + 1).for_each(|(y, r)| *y -= r.conj() * known);
        }
        for (at, row) in rows.rev() {
            let known: Complex64 = y.iter().zip(row).skip(at + 1).map(|(y, r)| r * y).sum();
            y[at] -= known;
            divide(&mut y, at, row[at]);
        }
        vector.fill(Complex64::ZERO);
        for (column, weight) in self.q.chunks(order).zip(y) {
            vector.iter_mut().zip(column).for_each(|(x, q)| *x += q * weight);
        }
    }

    /// Rotates `h − value` into `r`. What lies below the diagonal has no meaning.
    #[inline]
    fn triangulate(&mut self, value: Complex64) {
        let order = self.order;
        for (at, row) in self.r.chunks_mut(order).enumerate() {
            row.iter_mut().zip(self.h[at..].iter().step_by(order)).for_each(|(r, h)| *r = *h);
            row[at] -= value;
        }
        for at in 0..order - 1 {
            let (upper, lower) = self.r[at * order..].split_at_mut(order);
            let length = upper[at].norm().hypot(lower[at].norm());
            if lower[at] != Complex64::ZERO {
                let (cosine, sine) = (upper[at] / length, lower[at] / length);
                for (x, y) in upper.iter_mut().zip(lower).skip(at) {
                    (*x, *y) = (cosine.conj() * *x + sine.conj() * *y, cosine * *y - sine * *x);
                }
            }
        }
    }
}

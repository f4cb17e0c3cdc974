//! QR from faer's Householder reflections. Its own QR drops what is left of a column below
//! `16 · rows · ε` of its norm, which in a tall `f32` matrix is most of it.

use super::{Entry, par_for, scratch};
use anyaccel_core::Result;
use anyaccel_core::host_memory::zeroed_vec;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflection_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back,
    make_householder_in_place,
};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::from_real;
use faer::{Accum, Conj, MatMut, MatRef, Par};

/// The reflections that are applied together.
const PANEL: usize = 64;

pub(super) fn factor<T: Entry>(mut a: MatMut<'_, T>, mut q: MatMut<'_, T>, par: Par) -> Result<()> {
    let reflections = Reflections::triangulate(a.rb_mut(), par)?;
    q.rb_mut().diagonal_mut().fill(T::ONE);
    reflections.apply(a.rb(), q, par)
}

/// Each panel's triangular factor. The vectors lie below the matrix's diagonal.
pub(super) struct Reflections<T> {
    factors: Vec<T>,
    panel: usize,
}

impl<T: Entry> Reflections<T> {
    /// Leaves `R` in the upper triangle.
    pub(super) fn triangulate(mut a: MatMut<'_, T>, par: Par) -> Result<Self> {
        let count = a.nrows().min(a.ncols());
        let panel = PANEL.min(count);
        let mut this = Self { factors: zeroed_vec(panel * count)?, panel };
        let mut memory = this.scratch(a.rb())?;
        let mut factors = MatMut::from_column_major_slice_mut(&mut this.factors, panel, count);
        for start in (0..count).step_by(panel) {
            let len = panel.min(count - start);
            let rest = a.rb_mut().get_mut(start.., start..);
            let factor = factors.rb_mut().submatrix_mut(0, start, len, len);
            clear_columns(rest, factor, par, MemStack::new(&mut memory));
        }
        Ok(this)
    }

    /// Multiplies `target` by `Q`.
    pub(super) fn apply(&self, a: MatRef<'_, T>, target: MatMut<'_, T>, par: Par) -> Result<()> {
        let (count, mut memory) = (self.factors.len() / self.panel, self.scratch(target.rb())?);
        let factors = MatRef::from_column_major_slice(&self.factors, self.panel, count);
        reflect(a.subcols(0, count), factors, Conj::No, target, par, MemStack::new(&mut memory));
        Ok(())
    }

    fn scratch(&self, target: MatRef<'_, T>) -> Result<MemBuffer> {
        scratch(reflection_scratch::<T>(target.nrows(), self.panel, target.ncols()))
    }
}

/// Triangulates as many columns as `factor` has, and reflects the others likewise.
fn clear_columns<T: Entry>(
    a: MatMut<'_, T>,
    mut factor: MatMut<'_, T>,
    par: Par,
    stack: &mut MemStack,
) {
    let (len, par) = (factor.ncols(), par_for(a.nrows() * a.ncols() * factor.ncols(), par));
    let (mut panel, others) = a.split_at_col_mut(len);
    if len == 1 {
        let (mut head, tail) = panel.rb_mut().col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = from_real(&make_householder_in_place(&mut head[0], tail).tau);
    } else {
        let half = len / 2;
        let (early, mut between, _, late) = factor.rb_mut().split_at_mut(half, half);
        clear_columns(panel.rb_mut(), early, par, stack);
        clear_columns(panel.rb_mut().get_mut(half.., half..), late, par, stack);
        // The factor holds the inner products of the vectors, which start with an unstored 1.
        let (left_top, right_top, left, right) =
            panel.rb().get(half.., ..).split_at(len - half, half);
        let (full, unit) = (BlockStructure::Rectangular, BlockStructure::UnitTriangularLower);
        triangular::matmul(
            between.rb_mut(),
            full,
            Accum::Replace,
            left_top.adjoint(),
            full,
            right_top,
            unit,
            T::ONE,
            Par::Seq,
        );
        matmul(between, Accum::Add, left.adjoint(), right, T::ONE, par);
    }
    if others.ncols() > 0 {
        reflect_back(panel.rb(), factor.rb(), Conj::Yes, others, par, stack);
    }
}

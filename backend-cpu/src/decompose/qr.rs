//! QR from faer's Householder reflections. Its own QR drops what is left of a column below
//! `16 · rows · ε` of its norm, which in a tall `f32` matrix is most of it.

use super::{Entry, par_for};
use anyaccel_core::Result;
use anyaccel_core::host_memory::zeroed_vec;
use faer::linalg::householder::make_householder_in_place;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure::*};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::from_real;
use faer::utils::thread::join_raw;
use faer::{Accum, MatMut, MatRef, Par};

/// The reflections that are applied together.
const PANEL: usize = 64;
/// Inner products are summed in parts of at least this many rows.
const ROWS_AT_A_TIME: usize = 512;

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
        let mut workspace = zeroed_vec(panel * a.ncols())?;
        let mut factors = MatMut::from_column_major_slice_mut(&mut this.factors, panel, count);
        for start in (0..count).step_by(panel) {
            let len = panel.min(count - start);
            let rest = a.rb_mut().get_mut(start.., start..);
            let factor = factors.rb_mut().submatrix_mut(0, start, len, len);
            clear_columns(rest, factor, par, &mut workspace);
        }
        Ok(this)
    }

    /// Multiplies `target` by `Q`.
    pub(super) fn apply(
        &self,
        a: MatRef<'_, T>,
        mut target: MatMut<'_, T>,
        par: Par,
    ) -> Result<()> {
        let (count, mut workspace) =
            (self.factors.len() / self.panel, zeroed_vec(self.panel * target.ncols())?);
        let factors = MatRef::from_column_major_slice(&self.factors, self.panel, count);
        for start in (0..count).step_by(self.panel).rev() {
            let len = self.panel.min(count - start);
            let block = [a.get(start.., start..start + len), factors.submatrix(0, start, len, len)];
            reflect(block, false, target.rb_mut().get_mut(start.., ..), par, &mut workspace);
        }
        Ok(())
    }
}

/// `sums += leftᴴ · right`. In one long sum of like terms, the rounding errors would not cancel.
fn add_inner_products<T: Entry>(
    mut sums: MatMut<'_, T>,
    [left, right]: [MatRef<'_, T>; 2],
    par: Par,
) {
    let step = ROWS_AT_A_TIME.max(left.nrows().isqrt());
    let par = par_for(step * left.ncols() * right.ncols(), par);
    for start in (0..left.nrows()).step_by(step) {
        let [left, right] =
            [left, right].map(|side| side.subrows(start, step.min(side.nrows() - start)));
        matmul(sums.rb_mut(), Accum::Add, left.adjoint(), right, T::ONE, par);
    }
}

/// Multiplies `target` by `I − vectors · factor⁻¹ · vectorsᴴ`, or by its adjoint.
fn reflect<T: Entry>(
    [vectors, factor]: [MatRef<'_, T>; 2],
    is_adjoint: bool,
    target: MatMut<'_, T>,
    par: Par,
    workspace: &mut [T],
) {
    let (len, columns) = (vectors.ncols(), target.ncols());
    let par = par_for(target.nrows() * len * columns, par);
    // Threads that take columns of their own meet once, not at every product.
    if par.degree() > 1 && columns >= PANEL {
        let half = columns / 2;
        let ((left, right), (left_room, right_room)) =
            (target.split_at_col_mut(half), workspace.split_at_mut(len * half));
        return join_raw(
            |par| reflect([vectors, factor], is_adjoint, left, par, left_room),
            |par| reflect([vectors, factor], is_adjoint, right, par, right_room),
            par,
        );
    }
    let ((corner, below), (top, rest)) = (vectors.split_at_row(len), target.split_at_row_mut(len));
    let mut shares =
        MatMut::from_column_major_slice_mut(&mut workspace[..len * columns], len, columns);
    triangular::matmul(
        shares.rb_mut(),
        Rectangular,
        Accum::Replace,
        corner.adjoint(),
        UnitTriangularUpper,
        top.rb(),
        Rectangular,
        T::ONE,
        Par::Seq,
    );
    add_inner_products(shares.rb_mut(), [below, rest.rb()], par);
    match is_adjoint {
        true => solve_lower_triangular_in_place(factor.adjoint(), shares.rb_mut(), Par::Seq),
        false => solve_upper_triangular_in_place(factor, shares.rb_mut(), Par::Seq),
    }
    triangular::matmul(
        top,
        Rectangular,
        Accum::Add,
        corner,
        UnitTriangularLower,
        shares.rb(),
        Rectangular,
        -T::ONE,
        Par::Seq,
    );
    matmul(rest, Accum::Add, below, shares.rb(), -T::ONE, par);
}

/// Triangulates as many columns as `factor` has, and reflects the others likewise.
fn clear_columns<T: Entry>(
    a: MatMut<'_, T>,
    mut factor: MatMut<'_, T>,
    par: Par,
    workspace: &mut [T],
) {
    let (len, par) = (factor.ncols(), par_for(a.nrows() * a.ncols() * factor.ncols(), par));
    let (mut panel, others) = a.split_at_col_mut(len);
    if len == 1 {
        let (mut head, tail) = panel.rb_mut().col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = from_real(&make_householder_in_place(&mut head[0], tail).tau);
    } else {
        let half = len / 2;
        let (early, mut between, _, late) = factor.rb_mut().split_at_mut(half, half);
        clear_columns(panel.rb_mut(), early, par, workspace);
        clear_columns(panel.rb_mut().get_mut(half.., half..), late, par, workspace);
        // The factor holds the inner products of the vectors, which start with an unstored 1.
        let (left_top, right_top, left, right) =
            panel.rb().get(half.., ..).split_at(len - half, half);
        let (full, unit) = (Rectangular, UnitTriangularLower);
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
        add_inner_products(between, [left, right], par);
    }
    if others.ncols() > 0 {
        reflect([panel.rb(), factor.rb()], true, others, par, workspace);
    }
}

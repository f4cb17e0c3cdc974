//! LU by halves, on faer's products. Its own LU turns a singular matrix into NaN, where cuSOLVER
//! passes over the column.

use super::{Entry, par_for};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

/// `a` lies by columns, is not wide, and has a swap for each column. Those count from 1.
pub(super) fn factor<T: Entry>(a: MatMut<'_, T>, swaps: &mut [i32], par: Par) {
    if let [swap] = swaps {
        return columns(a).for_each(|column| *swap = eliminate(column) as i32 + 1);
    }
    let half = swaps.len() / 2;
    let par = par_for(a.nrows() * half * half, par);
    let ((mut left, mut right), (early, late)) =
        (a.split_at_col_mut(half), swaps.split_at_mut(half));
    factor(left.rb_mut(), early, par);
    exchange(right.rb_mut(), early);
    let ((corner, below), (mut top, mut rest)) =
        (left.split_at_row_mut(half), right.split_at_row_mut(half));
    solve_unit_lower_triangular_in_place(corner.rb(), top.rb_mut(), par);
    matmul(rest.rb_mut(), Accum::Add, below.rb(), top.rb(), -T::ONE, par);
    factor(rest, late, par);
    exchange(below, late);
    late.iter_mut().for_each(|swap| *swap += half as i32);
}

fn columns<T: Entry>(a: MatMut<'_, T>) -> impl Iterator<Item = &mut [T]> {
    a.col_iter_mut().filter_map(|column| Some(column.try_as_col_major_mut()?.as_slice_mut()))
}

/// Brings the first of the greatest elements to the top and divides the rest by it. Returns its row.
fn eliminate<T: Entry>(column: &mut [T]) -> usize {
    // Several maxima at once take no branches.
    let greater = |a: T::Part, b: T::Part| if b > a { b } else { a };
    let (groups, rest) = column.as_chunks::<4>();
    let lanes = groups.iter().fold([column[0].size(); 4], |lanes, group| {
        std::array::from_fn(|lane| greater(lanes[lane], group[lane].size()))
    });
    let greatest = rest.iter().map(|x| x.size()).chain(lanes).fold(lanes[0], greater);
    let row = column.iter().position(|x| x.size() == greatest).unwrap_or(0);
    column.swap(0, row);
    let pivot = column[0];
    if pivot != T::ZERO {
        T::divide(&mut column[1..], pivot);
    }
    row
}

fn exchange<T: Entry>(a: MatMut<'_, T>, swaps: &[i32]) {
    // A column's swaps wait for each other, but not for another column's.
    let mut rest = columns(a);
    loop {
        let mut group: [_; 4] = std::array::from_fn(|_| rest.next());
        for (row, &other) in swaps.iter().enumerate() {
            group.iter_mut().flatten().for_each(|column| column.swap(row, other as usize - 1));
        }
        if group[3].is_none() {
            return;
        }
    }
}

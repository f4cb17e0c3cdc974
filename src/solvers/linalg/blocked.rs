//! LU and Cholesky by panels of columns, for a device whose products far outrun its library's factorisations. The library
//! factorises each panel on a stream of its own, while products still apply the one before to the rest of the matrix.
//!
//! Matrices are given by their transposes. A panel is a copy, since work on one allocation is never overlapped.

use super::batch::dimensions;
use super::factors::{partner, trace_back};
use super::is_single_precision;
use super::status::OK;
use super::workpiece::Workpiece;
use crate::blas::{self, Diagonal, Side, Triangle};
use crate::kernel::{Input, Output};
use crate::{Field, Form, Precision, Priority, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;
use std::ops::Range;

/// With fewer, the products are too small a part of the work.
const MIN_PANELS: usize = 8;
/// A product that updates a triangle wastes half of its square on the diagonal, so it takes only so many panels' columns.
const PANELS_PER_STRIP: usize = 2;

/// The columns of a panel, if this stack's matrices are better factorised here.
pub(super) fn panel_width<T: Field>(stack: &TensorRef<T>) -> Option<usize> {
    let (device, [_, order, _]) = (stack.device(), dimensions(stack));
    let width = 2 * device.info().leaf_order()?;
    let may_split = is_single_precision::<T>() && device.precision() != Precision::Strict;
    (may_split && order >= MIN_PANELS * width).then_some(width)
}

trait Panel<T>: Sized {
    /// Copies these columns, from the diagonal down.
    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self>;

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()>;

    /// Writes the factors back, and any swaps.
    fn store(&mut self, matrix: &mut TensorRef<T>, swaps: &mut TensorRef<i32>) -> Result<()>;

    /// Brings some columns to the right of the panel up to date.
    fn update(&self, matrix: &mut TensorRef<T>, columns: Range<usize>) -> Result<()>;
}

/// Keeps the first failure. One that names a leading block counts from the panel's `start`.
#[kernel]
fn note_panel(status: &mut i32, own: &i32, start: i32) {
    if *status == OK {
        *status = if *own > 0 { *own + start } else { *own };
    }
}

fn sweep<T: Field, P: Panel<T>>(
    stack: &mut TensorRef<T>,
    width: usize,
    swaps: &mut TensorRef<i32>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    let (device, [count, order, _]) = (stack.device().clone(), dimensions(stack));
    let ahead = device.stream(Priority::High)?;
    for position in 0..count {
        let mut matrix = stack.slice_mut(s![position, .., ..])?;
        let mut swaps = swaps.slice_mut(s![position..=position, ..])?;
        let mut status = status.slice_mut(s![position..=position])?;
        let mut before = None::<P>;
        for start in (0..order).step_by(width) {
            let end = order.min(start + width);
            before.iter().try_for_each(|before| before.update(&mut matrix, start..end))?;
            let (mut panel, mut outcome) = (P::copy(&matrix, start..end)?, device.zeros([1])?);
            // The library waits for its work, so what is to overlap that must be queued first.
            if let Some(before) = before.filter(|_| end < order) {
                before.update(&mut matrix, end..order)?;
            }
            ahead.run(|| panel.factorise(&mut outcome))?;
            note_panel::launch(&mut status, &outcome, start as i32)?;
            panel.store(&mut matrix, &mut swaps)?;
            before = Some(panel);
        }
    }
    Ok(())
}

/// The block of these columns and rows, as a stack of one.
fn copy_block<T: Field>(
    matrix: &TensorRef<T>,
    columns: Range<usize>,
    rows: Range<usize>,
) -> Result<Workpiece<T>> {
    Ok(Workpiece { columns: matrix.slice(s![columns, rows])?.insert_axis(0)?.try_clone()? })
}

struct CholeskyPanel<T> {
    columns: Range<usize>,
    diagonal: Workpiece<T>,
    below: Tensor<T>,
}

impl<T: Field> Panel<T> for CholeskyPanel<T> {
    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self> {
        let diagonal = copy_block(matrix, columns.clone(), columns.clone())?;
        let below = matrix.slice(s![columns.clone(), columns.end..])?.try_clone()?;
        Ok(Self { columns, diagonal, below })
    }

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()> {
        self.diagonal.decompose(Decomposition::Cholesky, &[], false, status)?;
        let (l, below) = (self.diagonal.columns.remove_axis(0)?, self.below.view_mut());
        let (lower, stored) = (Triangle::Lower, Diagonal::Stored);
        blas::trsm(Side::Right, T::ONE, &l.t(), lower, stored, Form::Adjoint, &mut below.into_t())
    }

    fn store(&mut self, matrix: &mut TensorRef<T>, _: &mut TensorRef<i32>) -> Result<()> {
        let Range { start, end } = self.columns;
        matrix
            .slice_mut(s![start..end, start..end])?
            .assign(&*self.diagonal.columns.remove_axis(0)?)?;
        matrix.slice_mut(s![start..end, end..])?.assign(&self.below)
    }

    /// It may write above the diagonal.
    fn update(&self, matrix: &mut TensorRef<T>, columns: Range<usize>) -> Result<()> {
        let step = PANELS_PER_STRIP * self.columns.len();
        columns.clone().step_by(step).try_for_each(|start| {
            let end = columns.end.min(start + step);
            let l = self.below.slice(s![.., start - self.columns.end..])?;
            let level = l.slice(s![.., ..end - start])?;
            let mut strip = matrix.slice_mut(s![start..end, start..])?.into_t();
            strip.subtract_product(&l.t(), &level, Form::Conjugated, Precision::Default)
        })
    }
}

/// As [`Decomposition::Cholesky`] for each matrix of a stack.
pub(super) fn cholesky<T: Field>(
    stack: &mut TensorRef<T>,
    width: usize,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    let mut no_swaps = stack.device().zeros([stack.shape()[0], 0])?;
    sweep::<T, CholeskyPanel<T>>(stack, width, &mut no_swaps, status)
}

struct LuPanel<T> {
    columns: Range<usize>,
    factors: Workpiece<T>,
    /// They count from the panel's first row.
    swaps: Tensor<i32>,
    /// Where each row of the diagonal block comes from, and where the one that was there goes.
    origins: Tensor<i32>,
    destinations: Tensor<i32>,
}

/// The row to which the swaps of `steps` take each of those steps' own rows.
#[kernel]
fn trace_forward(#[index] row: usize, swaps: &Input<i32, 2>, steps: [usize; 2]) -> i32 {
    let mut place = steps[0] + row;
    for step in steps[0]..steps[1] {
        let other = partner(swaps, 0, step);
        place = if place == step {
            other
        } else if place == other {
            step
        } else {
            place
        };
    }
    place as i32
}

#[kernel]
fn gather<T: Field>(
    #[index] [column, row]: [usize; 2],
    matrix: &Input<T, 2>,
    origins: &Input<i32, 1>,
) -> T {
    matrix[[column, origins[[row]] as usize]]
}

/// A row below the diagonal block is replaced only by one of the block's, so no thread reads what another writes.
#[kernel]
fn send_down<T: Field>(
    #[index] [column, row]: [usize; 2],
    matrix: &Output<T, 2>,
    destinations: &Input<i32, 1>,
    block: [usize; 2],
) {
    let destination = destinations[[row]] as usize;
    if destination >= block[1] {
        matrix.set([column, destination], matrix.get([column, block[0] + row]));
    }
}

impl<T: Field> LuPanel<T> {
    /// Makes the panel's swaps in some other columns, but returns the rows of its diagonal block rather than write them.
    fn exchange(&self, columns: &mut TensorRef<T>) -> Result<Tensor<T>> {
        let Range { start, end } = self.columns;
        let shape = [columns.shape()[0], end - start];
        let top = gather::with(&*columns, &self.origins).over(shape).collect()?;
        send_down::with(columns, &self.destinations, [start, end]).over(shape).run().map(|()| top)
    }
}

impl<T: Field> Panel<T> for LuPanel<T> {
    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self> {
        let factors = copy_block(matrix, columns.clone(), columns.start..matrix.shape()[1])?;
        let rows = |shape: &[usize]| matrix.device().uninitialised::<i32>(shape);
        let (swaps, width) = (rows(&[1, columns.len()])?, [columns.len()]);
        Ok(Self { columns, factors, swaps, origins: rows(&width)?, destinations: rows(&width)? })
    }

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()> {
        self.factors.decompose(Decomposition::Lu, &[self.swaps.untyped()], false, status)
    }

    fn store(&mut self, matrix: &mut TensorRef<T>, swaps: &mut TensorRef<i32>) -> Result<()> {
        let Range { start, end } = self.columns;
        matrix
            .slice_mut(s![start..end, start..])?
            .assign(&*self.factors.columns.remove_axis(0)?)?;
        swaps.slice_mut(s![.., start..end])?.assign(&self.swaps.add(start as i32)?)?;
        let mut origins = self.origins.view_mut().into_shape([1, end - start])?;
        trace_back::with(&*swaps, start).collect_into(&mut origins)?;
        trace_forward::with(&*swaps, [start, end]).collect_into(&mut self.destinations)?;
        let mut earlier = matrix.slice_mut(s![..start, ..])?;
        let top = self.exchange(&mut earlier)?;
        earlier.slice_mut(s![.., start..end])?.assign(&top)
    }

    fn update(&self, matrix: &mut TensorRef<T>, columns: Range<usize>) -> Result<()> {
        let Range { start, end } = self.columns;
        let mut later = matrix.slice_mut(s![columns, ..])?;
        let mut u = self.exchange(&mut later)?;
        let l = self.factors.columns.slice(s![0, .., ..end - start])?;
        let (lower, unit) = (Triangle::Lower, Diagonal::Unit);
        blas::trsm(
            Side::Left,
            T::ONE,
            &l.t(),
            lower,
            unit,
            Form::Plain,
            &mut u.view_mut().into_t(),
        )?;
        later.slice_mut(s![.., start..end])?.assign(&u)?;
        let below = self.factors.columns.slice(s![0, .., end - start..])?;
        later.slice_mut(s![.., end..])?.subtract_product(
            &u,
            &below,
            Form::Plain,
            Precision::Default,
        )
    }
}

/// As [`Decomposition::Lu`] for each matrix of a stack.
pub(super) fn lu<T: Field>(
    stack: &mut TensorRef<T>,
    width: usize,
    swaps: &mut TensorRef<i32>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    sweep::<T, LuPanel<T>>(stack, width, swaps, status)
}

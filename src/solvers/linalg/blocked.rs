//! LU and Cholesky by panels of columns, for a device whose products far outrun its library's factorisations. The backend
//! factorises each panel on a stream of its own, while products still apply the one before to the rest of the matrix.
//!
//! A panel is a copy, since work on one allocation is never overlapped.

use super::batch::dimensions;
use super::is_single_precision;
use super::status::OK;
use super::swaps::{Way, follow};
use super::workpiece::Workpiece;
use crate::blas::{self, Diagonal, Side, Triangle};
use crate::kernel::{Input, Output};
use crate::{Field, Form, Precision, Priority, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::Decomposition;
use ndarray::s;
use std::ops::Range;

/// The columns of a panel, if this stack's matrices have at least so many. With fewer, products are too little of the work.
fn panel_width<T: Field>(stack: &TensorRef<T>, leaves: usize, min_panels: usize) -> Option<usize> {
    let (device, [_, order, _]) = (stack.device(), dimensions(stack));
    let width = leaves * device.info().leaf_order()?;
    let may_split = is_single_precision::<T>() && device.precision() != Precision::Strict;
    (may_split && order >= min_panels * width).then_some(width)
}

/// The columns of a panel, if this stack's matrices are better factorised by [`lu`].
pub(super) fn lu_width<T: Field>(stack: &TensorRef<T>) -> Option<usize> {
    panel_width(stack, 2, 4)
}

/// The same for [`cholesky`], whose panels cost less, so that wider ones repay their faster products.
pub(super) fn cholesky_width<T: Field>(stack: &TensorRef<T>) -> Option<usize> {
    panel_width(stack, 4, 8).or_else(|| panel_width(stack, 2, 8))
}

trait Panel<T>: Sized {
    /// What all of a matrix's panels write, beside the matrix.
    type Results;

    /// Copies these columns, from the diagonal down.
    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self>;

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()>;

    /// Writes the factors back.
    fn store(&mut self, matrix: &mut TensorRef<T>, results: &mut Self::Results) -> Result<()>;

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
    matrix: &mut TensorRef<T>,
    width: usize,
    results: &mut P::Results,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    let (device, order) = (matrix.device().clone(), matrix.shape()[0]);
    let (ahead, mut before) = (device.stream(Priority::High)?, None::<P>);
    for start in (0..order).step_by(width) {
        let end = order.min(start + width);
        before.iter().try_for_each(|before| before.update(matrix, start..end))?;
        let (mut panel, mut outcome) = (P::copy(matrix, start..end)?, device.zeros([1])?);
        // A library waits for its work, so what is to overlap that must be queued first.
        if let Some(before) = before.filter(|_| end < order) {
            before.update(matrix, end..order)?;
        }
        ahead.run(|| panel.factorise(&mut outcome))?;
        note_panel::launch(&mut *status, &outcome, start as i32)?;
        panel.store(matrix, results)?;
        before = Some(panel);
    }
    Ok(())
}

/// The block of these rows and columns, as a stack of one.
fn copy_block<T: Field>(
    matrix: &TensorRef<T>,
    rows: Range<usize>,
    columns: Range<usize>,
) -> Result<Workpiece<T>> {
    Workpiece::unchecked(&*matrix.slice(s![rows, columns])?.insert_axis(0)?)
}

struct CholeskyPanel<T> {
    columns: Range<usize>,
    diagonal: Workpiece<T>,
    /// Its transpose.
    below: Tensor<T>,
}

impl<T: Field> Panel<T> for CholeskyPanel<T> {
    type Results = ();

    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self> {
        let diagonal = copy_block(matrix, columns.clone(), columns.clone())?;
        let below = matrix.slice(s![columns.end.., columns.clone()])?.t().try_clone()?;
        Ok(Self { columns, diagonal, below })
    }

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()> {
        self.diagonal.decompose(Decomposition::Cholesky, &[], false, status)?;
        let (l, below) = (self.diagonal.columns.remove_axis(0)?, self.below.view_mut());
        let (lower, stored) = (Triangle::Lower, Diagonal::Stored);
        blas::trsm(Side::Right, T::ONE, &l.t(), lower, stored, Form::Adjoint, &mut below.into_t())
    }

    fn store(&mut self, matrix: &mut TensorRef<T>, (): &mut ()) -> Result<()> {
        let Range { start, end } = self.columns;
        self.diagonal.keep_lower()?;
        let l = self.diagonal.columns.remove_axis(0)?;
        matrix.slice_mut(s![start..end, start..end])?.assign(&l.t())?;
        matrix.slice_mut(s![end.., start..end])?.assign(&self.below.t())
    }

    fn update(&self, matrix: &mut TensorRef<T>, Range { start, end }: Range<usize>) -> Result<()> {
        let l = self.below.slice(s![.., start - self.columns.end..])?;
        let mut strip = matrix.slice_mut(s![start.., start..end])?;
        if end - start == l.shape()[1] {
            let one = T::ONE.real();
            return blas::herk(-one, &l.t(), Form::Plain, one, &mut strip, Triangle::Lower);
        }
        // What this writes above the diagonal is cleared when these columns are stored.
        let level = l.slice(s![.., ..end - start])?;
        strip.subtract_product(&l.t(), &level, Form::Conjugated, Precision::Default)
    }
}

/// As [`Decomposition::Cholesky`] for each matrix of a stack of transposes. Zeros above the diagonal stay.
pub(super) fn cholesky<T: Field>(
    columns: &mut TensorRef<T>,
    width: usize,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    (0..columns.shape()[0]).try_for_each(|position| {
        let mut matrix = columns.slice_mut(s![position, .., ..])?.into_t();
        let mut status = status.slice_mut(s![position..=position])?;
        sweep::<T, CholeskyPanel<T>>(&mut matrix, width, &mut (), &mut status)
    })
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

#[kernel]
fn gather<T: Field>(#[index] [_, column]: [usize; 2], matrix: &Input<T, 2>, origin: &i32) -> T {
    matrix[[*origin as usize, column]]
}

/// A row below the diagonal block is replaced only by one of the block's, so no thread reads what another writes.
#[kernel]
fn send_down<T: Field>(
    #[index] [row, column]: [usize; 2],
    matrix: &Output<T, 2>,
    destination: &i32,
    block: [usize; 2],
) {
    if *destination as usize >= block[1] {
        matrix.set([*destination as usize, column], matrix.get([block[0] + row, column]));
    }
}

impl<T: Field> LuPanel<T> {
    /// Makes the panel's swaps in some other columns, but returns the rows of its diagonal block rather than write them.
    fn exchange(&self, columns: &mut TensorRef<T>) -> Result<Tensor<T>> {
        let Range { start, end } = self.columns;
        let shape = [end - start, columns.shape()[1]];
        let top = gather::with(&*columns, self.origins.t()).over(shape).collect()?;
        send_down::with(columns, self.destinations.t(), [start, end])
            .over(shape)
            .run()
            .map(|()| top)
    }
}

impl<T: Field> Panel<T> for LuPanel<T> {
    /// The swaps, as a stack of one.
    type Results = Tensor<i32>;

    fn copy(matrix: &TensorRef<T>, columns: Range<usize>) -> Result<Self> {
        let factors = copy_block(matrix, columns.start..matrix.shape()[0], columns.clone())?;
        let rows = || matrix.device().uninitialised::<i32>(&[1, columns.len()]);
        Ok(Self { factors, swaps: rows()?, origins: rows()?, destinations: rows()?, columns })
    }

    fn factorise(&mut self, status: &mut TensorRef<i32>) -> Result<()> {
        self.factors.decompose(Decomposition::Lu, &[self.swaps.untyped()], false, status)
    }

    fn store(&mut self, matrix: &mut TensorRef<T>, swaps: &mut Tensor<i32>) -> Result<()> {
        let Range { start, end } = self.columns;
        matrix
            .slice_mut(s![start.., start..end])?
            .assign(&self.factors.columns.remove_axis(0)?.t())?;
        swaps.slice_mut(s![.., start..end])?.assign(&self.swaps.add(start as i32)?)?;
        self.origins = follow(swaps, start..end, Way::Backward)?;
        self.destinations = follow(swaps, start..end, Way::Forward)?;
        let mut earlier = matrix.slice_mut(s![.., ..start])?;
        let top = self.exchange(&mut earlier)?;
        earlier.slice_mut(s![start..end, ..])?.assign(&top)
    }

    fn update(&self, matrix: &mut TensorRef<T>, columns: Range<usize>) -> Result<()> {
        let Range { start, end } = self.columns;
        let mut later = matrix.slice_mut(s![.., columns])?;
        let mut u = self.exchange(&mut later)?;
        let l = self.factors.columns.slice(s![0, .., ..end - start])?;
        let (lower, unit) = (Triangle::Lower, Diagonal::Unit);
        blas::trsm(Side::Left, T::ONE, &l.t(), lower, unit, Form::Plain, &mut u)?;
        later.slice_mut(s![start..end, ..])?.assign(&u)?;
        let below = self.factors.columns.slice(s![0, .., end - start..])?;
        let mut rest = later.slice_mut(s![end.., ..])?;
        rest.subtract_product(&below.t(), &u, Form::Plain, Precision::Default)
    }
}

/// As [`Decomposition::Lu`] for each matrix of a stack. Those lie by rows, which are then swapped many times faster.
pub(super) fn lu<T: Field>(
    stack: &mut TensorRef<T>,
    width: usize,
    swaps: &mut TensorRef<i32>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    let [count, order, _] = dimensions(stack);
    let mut own_swaps = stack.device().zeros([1, order])?;
    (0..count).try_for_each(|position| {
        let mut matrix = stack.slice_mut(s![position, .., ..])?;
        let mut status = status.slice_mut(s![position..=position])?;
        sweep::<T, LuPanel<T>>(&mut matrix, width, &mut own_swaps, &mut status)?;
        swaps.slice_mut(s![position..=position, ..])?.assign(&own_swaps)
    })
}

//! The shapes of a batch of matrices, and of the right-hand sides that go with it. The solvers see every batch as a
//! *stack*, which has exactly one axis in front of its matrices.

use crate::ops::change_reshaped;
use crate::{Element, Result, Tensor, TensorCow, TensorRef};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Dims, Layout, bail, broadcast_shapes};

/// Takes a stack of right-hand sides, and writes the stack of their solutions.
pub(super) type Solve<'a, T> = &'a dyn Fn(&TensorRef<T>, &mut TensorRef<T>) -> Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Batch {
    axes: Dims<usize>,
    pub(super) count: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Batch {
    pub(super) fn of(shape: &[usize]) -> Result<Self> {
        let [ref axes @ .., rows, columns] = *shape else {
            bail!(InvalidShape, "a matrix has two axes, and a batch more, not shape {shape:?}")
        };
        let layout = Layout::contiguous(axes)?;
        Ok(Self { axes: layout.shape, count: layout.len(), rows, columns })
    }

    pub(crate) fn square(shape: &[usize]) -> Result<Self> {
        match Self::of(shape)? {
            this if this.rows == this.columns => Ok(this),
            _ => bail!(InvalidShape, "this needs a square matrix, not shape {shape:?}"),
        }
    }

    /// The shape of a result that has this one for each matrix.
    pub(super) fn shape(&self, each: &[usize]) -> Dims<usize> {
        self.axes.iter().chain(each).copied().collect()
    }

    /// A view of a tensor that has this batch's axes, or a copy if strides cannot merge them.
    pub(super) fn stack<'a, T: Element>(&self, x: &'a TensorRef<T>) -> Result<TensorCow<'a, T>> {
        let each = &x.shape()[self.axes.len()..];
        x.to_shape(&*Dims::from_iter([self.count].iter().chain(each).copied()))
    }

    /// Gives a stack of results the batch's axes.
    pub(super) fn unstack<T: Element>(&self, stack: Tensor<T>) -> Result<Tensor<T>> {
        let shape = self.shape(&stack.shape()[1..]);
        stack.into_shape(&*shape)
    }

    /// What a message calls one of the matrices.
    pub(super) fn name(&self, mut position: usize) -> String {
        if self.axes.is_empty() {
            return "the matrix".into();
        }
        let mut index = self.axes.to_vec();
        for own in index.iter_mut().rev() {
            (*own, position) = (position % *own, position / *own);
        }
        format!("matrix {index:?} of the batch")
    }

    /// The shape of `x` in `a · x = b`.
    pub(crate) fn solution_shape(&self, b: &[usize]) -> Result<Dims<usize>> {
        let rows = self.rows;
        let found = match *b {
            [len] if len == rows => Some(self.shape(&[self.columns])),
            [ref axes @ .., len, width] if len == rows => broadcast_shapes(&self.axes, axes)
                .map(|axes| axes.iter().copied().chain([self.columns, width]).collect()),
            _ => None,
        };
        let Some(shape) = found else {
            bail!(
                InvalidShape,
                "a matrix of shape {:?} needs a right-hand side of shape [{rows}] or [{rows}, k], with any batch axes that broadcast in front of that, not {b:?}",
                &*self.shape(&[rows, self.columns])
            )
        };
        Ok(shape)
    }

    /// Checks a solve's operands, before anything is written.
    pub(super) fn check_solve<T: Element>(&self, b: &TensorRef<T>, x: &TensorRef<T>) -> Result<()> {
        check_output(&x.untyped().outline(), &self.solution_shape(b.shape())?)?;
        b.device().check_same(x.device())
    }

    /// A new tensor, which `solve_into` fills with the solution.
    pub(super) fn solved<T: Element>(
        &self,
        b: &TensorRef<T>,
        solve_into: Solve<'_, T>,
    ) -> Result<Tensor<T>> {
        b.device().filled(&self.solution_shape(b.shape())?, |x| solve_into(b, x))
    }

    /// Gives `solve` the checked operands as stacks. An axis along which the matrices are broadcast joins the columns.
    pub(super) fn solve_stacked<T: Element>(
        &self,
        b: &TensorRef<T>,
        x: &mut TensorRef<T>,
        solve: Solve<'_, T>,
    ) -> Result<()> {
        if x.is_empty() {
            return Ok(());
        }
        let (b, x) = match b.ndim() {
            1 => (b.insert_axis(1)?, x.view_mut().into_shape(&*self.shape(&[self.columns, 1]))?),
            _ => (b.view(), x.view_mut()),
        };
        let (outer, mut b_shape) = (x.ndim() - 2, Dims::from_iter(x.shape().iter().copied()));
        b_shape[outer] = self.rows;
        let is_own = |axis: &usize| {
            (axis + self.axes.len()).checked_sub(outer).is_some_and(|own| self.axes[own] != 1)
        };
        let (own, shared) = ((0..outer).filter(is_own), (0..outer).filter(|axis| !is_own(axis)));
        let order = Dims::from_iter(own.chain([outer]).chain(shared).chain([outer + 1]));
        let width = x.len() / self.count / self.columns;
        let b = b.broadcast(&*b_shape)?.permute(order.iter().copied())?;
        let b = b.into_reshaped(&[self.count, self.rows, width])?;
        let mut x = x.into_permuted(order.iter().copied())?;
        change_reshaped(&mut x, &[self.count, self.columns, width], false, |x| solve(&b, x))
    }
}

/// The count, rows and columns of a stack.
pub(super) fn dimensions<T: Element>(stack: &TensorRef<T>) -> [usize; 3] {
    [0, 1, 2].map(|axis| stack.shape()[axis])
}

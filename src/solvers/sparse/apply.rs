//! A sparse matrix, or a triangle's inverse, times dense vectors.

use super::CsrMatrix;
use crate::blas::{Diagonal, Triangle};
use crate::device::{Buffer, View, unrecorded};
use crate::linalg::{order, solution_shape};
use crate::{DType, Field, Form, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::{Sparse, SparsePlan, SparseRoutine, check_output};
use anyaccel_core::{Layout, bail, lock};
use ndarray::s;
use num_complex::Complex64;
use std::sync::{Mutex, OnceLock};

/// Each number of dense columns has a plan of its own, so the oldest make way.
const MAX_PLANS: usize = 8;
/// cuSPARSE's grid overflows at about a million dense columns, in some versions silently.
const MAX_DENSE_COLUMNS: usize = 1 << 18;
/// Some versions of cuSPARSE fault or go wrong on an output that is less aligned.
const OUTPUT_ALIGNMENT: usize = 16;

/// What is worked out about a matrix at its first use.
#[derive(Default)]
pub(super) struct Analyses {
    /// The most recently used comes last.
    plans: Mutex<Vec<Planned>>,
    first_zero_pivot: OnceLock<Option<usize>>,
}

struct Planned {
    purpose: (SparseRoutine, usize),
    plan: SparsePlan,
    workspace: Buffer,
}

#[kernel]
fn is_zero<T: Field>(x: &T) -> u8 {
    (*x == T::ZERO) as u8
}

impl<T: Field> CsrMatrix<T> {
    /// The product with a dense vector or matrix.
    ///
    /// See the [example](crate::sparse#products-and-solves).
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), which names both shapes.
    #[doc(alias("dot", "spmv", "spmm"))]
    pub fn matmul(&self, x: &TensorRef<T>) -> Result<Tensor<T>> {
        self.device().filled(&self.product_shape(Form::Plain, x)?, |y| self.matmul_into(x, y))
    }

    /// [`matmul`](Self::matmul) into an output of exactly the result's shape.
    ///
    /// See the [example](crate::sparse#products-and-solves).
    pub fn matmul_into(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.gemm(T::ONE, Form::Plain, x, T::ZERO, y)
    }

    /// `y = alpha · self · x + beta · y`, with the matrix [in a form](Self::in_form).
    ///
    /// As in BLAS, `y` is not read if `beta` is zero, nor the factors if `alpha` is.
    ///
    /// See the [example](crate::sparse#products-and-solves).
    #[doc(alias("csrmv", "csrmm"))]
    pub fn gemm(
        &self,
        alpha: T,
        form: Form,
        x: &TensorRef<T>,
        beta: T,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        check_output(&y.untyped().outline(), &self.product_shape(form, x)?)?;
        self.device().check_same(x.device()).and(self.device().check_same(y.device()))?;
        if y.is_empty() || self.nnz() == 0 || alpha == T::ZERO {
            return if beta == T::ZERO { y.fill(beta) } else { y.mul_assign(beta) };
        }
        self.in_form(form)?.apply(SparseRoutine::Multiply, [alpha.widen(), beta.widen()], x, y)
    }

    fn product_shape(&self, form: Form, x: &TensorRef<T>) -> Result<Vec<usize>> {
        let [mut rows, mut columns] = self.shape();
        if matches!(form, Form::Transposed | Form::Adjoint) {
            (rows, columns) = (columns, rows);
        }
        if x.ndim() > 2 || x.shape().first() != Some(&columns) {
            bail!(
                InvalidShape,
                "cannot multiply a sparse matrix of shape [{rows}, {columns}] by shape {:?}",
                x.shape()
            );
        }
        Ok([&[rows], &x.shape()[1..]].concat())
    }

    /// Solves with one triangle, taken [in a form](Self::in_form). The other's entries are ignored.
    /// `b` is a vector, or has one in each column.
    ///
    /// See the [example](crate::sparse#products-and-solves).
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if a stored diagonal has a zero or a gap, and
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape).
    #[doc(alias("spsolve_triangular", "spsv", "spsm"))]
    pub fn solve_triangular(
        &self,
        triangle: Triangle,
        diagonal: Diagonal,
        form: Form,
        b: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        let shape = solution_shape(&self.shape(), b.shape())?;
        self.device().filled(&shape, |x| self.solve_triangular_into(triangle, diagonal, form, b, x))
    }

    /// [`solve_triangular`](Self::solve_triangular) into an output of `b`'s shape.
    ///
    /// See the [example](crate::sparse#products-and-solves).
    pub fn solve_triangular_into(
        &self,
        triangle: Triangle,
        diagonal: Diagonal,
        form: Form,
        b: &TensorRef<T>,
        x: &mut TensorRef<T>,
    ) -> Result<()> {
        order(&self.shape())?;
        check_output(&x.untyped().outline(), &solution_shape(&self.shape(), b.shape())?)?;
        self.device().check_same(b.device()).and(self.device().check_same(x.device()))?;
        if diagonal == Diagonal::Stored
            && let Some(row) = unrecorded(|| self.first_zero_pivot())?
        {
            bail!(Singular, "element [{row}, {row}] of the triangular matrix is zero");
        }
        if x.is_empty() || self.nnz() == 0 {
            return x.assign(b);
        }
        let seen = if matches!(form, Form::Transposed | Form::Adjoint) {
            triangle.opposite()
        } else {
            triangle
        };
        let (routine, weights) =
            (SparseRoutine::Solve(seen, diagonal), [Complex64::ONE, Complex64::ZERO]);
        self.in_form(form)?.apply(routine, weights, &b.t(), &mut x.view_mut().into_t())
    }

    fn first_zero_pivot(&self) -> Result<Option<usize>> {
        let known = &self.0.analyses.first_zero_pivot;
        if known.get().is_none() && self.shape()[0] > 0 {
            let zeros = is_zero::launch(&self.diagonal()?)?;
            let first = zeros.argmax()?.item()? as usize;
            let _ = known.set((zeros.max()?.item()? > 0).then_some(first));
        }
        Ok(known.get().copied().flatten())
    }

    /// The shapes fit the routine, once a vector is taken as a product's column or a solve's row.
    fn apply(
        &self,
        routine: SparseRoutine,
        weights: [Complex64; 2],
        x: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        let is_cpu = self.device().is_cpu();
        if let (SparseRoutine::Multiply, &[_, columns], false) = (routine, y.shape(), is_cpu)
            && columns > MAX_DENSE_COLUMNS
        {
            return (0..columns).step_by(MAX_DENSE_COLUMNS).try_for_each(|start| {
                let part = s![.., start..columns.min(start + MAX_DENSE_COLUMNS)];
                self.apply(routine, weights, &*x.slice(part)?, &mut *y.slice_mut(part)?)
            });
        }
        let is_packed = |dense: &TensorRef<T>| dense.untyped().region.layout().is_contiguous();
        if !is_packed(x) {
            return self.apply(routine, weights, &*x.try_clone()?, y);
        }
        let start = y.untyped().operand()?.address().as_ptr::<u8>().addr();
        if !is_packed(y) || !(is_cpu || start.is_multiple_of(OUTPUT_ALIGNMENT)) {
            let mut packed = if weights[1] == Complex64::ZERO {
                self.device().zeros(y.shape())?
            } else {
                y.try_clone()?
            };
            return self.apply(routine, weights, x, &mut packed).and_then(|()| y.assign(&packed));
        }
        let as_matrix = |view: View<'_>| {
            let shape = match (view.region.shape(), routine) {
                (&[len], SparseRoutine::Multiply) => [len, 1],
                (&[len], _) => [1, len],
                (shape, _) => [shape[0], shape[1]],
            };
            Ok::<_, crate::Error>(view.operand()?.with_layout(Layout::contiguous(&shape)?))
        };
        let op = Sparse::new(
            routine,
            weights,
            &self.describe()?,
            [as_matrix(y.untyped())?, as_matrix(x.untyped())?],
        );
        let [offsets, columns, values] = self.arrays();
        // SAFETY: the borrows give the right to write `y` and keep writers from the others.
        unsafe { self.0.analyses.submit(op, [y.untyped(), x.untyped(), offsets, columns, values]) }
    }
}

impl Analyses {
    /// Runs `op` with the plan that is kept for its like.
    ///
    /// # Safety
    ///
    /// The views hold the operands, the caller has the right to write the first, and nobody the others.
    unsafe fn submit(&self, mut op: Sparse, views: [View<'_>; 5]) -> Result<()> {
        let (device, mut storages) = (views[0].device(), views.map(|view| view.storage).to_vec());
        if device.is_cpu() {
            // SAFETY: the caller may write the first view and keeps writers from the rest.
            return unsafe { device.submit(&op, &storages) };
        }
        // A forked child must fail before it waits for a lock.
        device.health()?;
        let (purpose, mut plans) = ((op.routine(), op.input().shape()[1]), lock(&self.plans));
        let planned = match plans.iter().position(|planned| planned.purpose == purpose) {
            Some(index) => Some(plans.remove(index)),
            None => match device.plan_sparse(&op)? {
                Some(plan) => Some(Planned {
                    purpose,
                    workspace: device.allocate(DType::U8, &[plan.workspace_bytes()])?,
                    plan,
                }),
                None => None,
            },
        };
        if let Some(Planned { plan, workspace, .. }) = &planned {
            op.set_plan(plan.clone(), workspace.operand()?);
            storages.push(&workspace.storage);
        }
        // SAFETY: the caller may write the first view and keeps writers from the rest, and the lock gives the right to write the workspace.
        unsafe { device.submit(&op, &storages)? };
        if plans.len() == MAX_PLANS {
            plans.remove(0);
        }
        plans.extend(planned);
        Ok(())
    }
}

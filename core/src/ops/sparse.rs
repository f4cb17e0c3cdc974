//! Operations on matrices in compressed sparse rows.

use super::blas::{Diagonal, Triangle};
use super::{Family, Operation, Usage, Usages};
use crate::{Address, Backend, Operand, Queued, Result, StreamId, bail};
use num_complex::Complex64;
use std::any::Any;
use std::sync::Arc;

/// The output, the input and the matrix's three arrays. A plan adds a workspace.
const USER_OPERANDS: usize = 5;

/// A sparse matrix with at least one entry. Its arrays are packed, its indices are `i32` and in
/// bounds, and the columns of each row rise strictly.
#[derive(Clone, Copy, Debug)]
pub struct Csr {
    shape: [usize; 2],
    arrays: [Operand; 3],
}

impl Csr {
    #[doc(hidden)]
    pub fn new(shape: [usize; 2], arrays: [Operand; 3]) -> Self {
        Self { shape, arrays }
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Where each row's entries start, and where the last row's end.
    pub fn offsets(&self) -> &Operand {
        &self.arrays[0]
    }

    /// Each entry's column.
    pub fn columns(&self) -> &Operand {
        &self.arrays[1]
    }

    /// Each entry's value.
    pub fn values(&self) -> &Operand {
        &self.arrays[2]
    }
}

/// What a sparse matrix `a` does to packed, row-major matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SparseRoutine {
    /// `output = alpha · a · input + beta · output`. A zero `beta` does not read.
    Multiply,
    /// Each row of the output is the solution, with one triangle of `a`, for that row of the input.
    /// A stored diagonal has no zero.
    Solve(Triangle, Diagonal),
}

/// What a backend keeps with a matrix for one routine and one shape of input.
#[derive(Clone, Debug)]
pub struct SparsePlan {
    state: Arc<dyn Any + Send + Sync>,
    workspace_bytes: usize,
}

impl SparsePlan {
    /// Asks for a workspace, whose contents are kept from each use of the plan to the next.
    pub fn new(state: Arc<dyn Any + Send + Sync>, workspace_bytes: usize) -> Self {
        Self { state, workspace_bytes }
    }

    /// The backend's own part.
    pub fn state(&self) -> &(dyn Any + Send + Sync) {
        &*self.state
    }

    /// The size of the workspace.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }
}

/// A sparse matrix applied to dense vectors.
#[derive(Clone, Debug)]
pub struct Sparse {
    routine: SparseRoutine,
    shape: [usize; 2],
    weights: [Complex64; 2],
    /// The output, the input, the matrix's arrays, and any plan's workspace.
    operands: Vec<Operand>,
    plan: Option<SparsePlan>,
}

impl Sparse {
    /// The shapes fit the routine, and are not empty.
    #[doc(hidden)]
    pub fn new(
        routine: SparseRoutine,
        weights: [Complex64; 2],
        matrix: &Csr,
        [output, input]: [Operand; 2],
    ) -> Self {
        let operands = [output, input].into_iter().chain(matrix.arrays).collect();
        Self { routine, shape: matrix.shape, weights, operands, plan: None }
    }

    #[doc(hidden)]
    pub fn set_plan(&mut self, plan: SparsePlan, workspace: Operand) {
        self.operands.push(workspace);
        self.plan = Some(plan);
    }

    /// What is computed.
    pub fn routine(&self) -> SparseRoutine {
        self.routine
    }

    /// `[alpha, beta]`.
    pub fn weights(&self) -> [Complex64; 2] {
        self.weights
    }

    /// The sparse matrix.
    pub fn matrix(&self) -> Csr {
        Csr { shape: self.shape, arrays: [2, 3, 4].map(|index| self.operands[index]) }
    }

    /// The dense matrix to read.
    pub fn input(&self) -> &Operand {
        &self.operands[1]
    }

    /// The dense matrix to write.
    pub fn output(&self) -> &Operand {
        &self.operands[0]
    }

    /// What [`Routines::plan_sparse`](crate::Routines::plan_sparse) gave, and its workspace. Its uses never overlap.
    pub fn plan(&self) -> Option<(&SparsePlan, Address)> {
        self.plan.as_ref().zip(self.operands.get(5).map(Operand::address))
    }
}

impl Operation for Sparse {
    fn family(&self) -> Option<Family> {
        Some(Family::Sparse)
    }

    fn usages(&self) -> Usages<'_> {
        let usage = |index| match index {
            0 if self.weights[1] != Complex64::ZERO => Usage::Update,
            1..USER_OPERANDS => Usage::Read,
            // The workspace is read too, but must not pass one input's failure on to later results.
            _ => Usage::Overwrite,
        };
        self.operands.iter().zip((0..).map(usage)).collect()
    }

    fn user_operands(&self) -> usize {
        USER_OPERANDS
    }

    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation> {
        Box::new(Self { operands: copies.to_vec(), plan: None, ..*self })
    }

    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued> {
        // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
        unsafe { backend.routines().sparse(stream, self) }
    }
}

/// Checks that a sparse matrix's rows, columns or entries can be counted in 32 bits.
pub fn check_count(count: usize, things: &str) -> Result<()> {
    if count >= i32::MAX as usize {
        bail!(InvalidShape, "a sparse matrix has fewer than {} {things}, not {count}", i32::MAX);
    }
    Ok(())
}

/// How two sparse matrices give a third. Entries that cancel stay, as zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SparseOperator {
    /// Their product.
    Product,
    /// Their sum, with these weights.
    Sum([Complex64; 2]),
}

/// Makes a sparse matrix, with the properties of a [`Csr`], from two others.
#[derive(Clone, Debug)]
pub struct SparseBinary {
    operator: SparseOperator,
    inputs: [Csr; 2],
    offsets: Operand,
}

/// Given the result's number of entries, allocates its columns and its values.
pub type AllocateEntries<'a> = &'a mut dyn FnMut(usize) -> Result<[Address; 2]>;

impl SparseBinary {
    /// The shapes fit the operator.
    #[doc(hidden)]
    pub fn new(operator: SparseOperator, inputs: [Csr; 2], offsets: Operand) -> Self {
        Self { operator, inputs, offsets }
    }

    /// What is computed.
    pub fn operator(&self) -> SparseOperator {
        self.operator
    }

    /// The left and the right matrix.
    pub fn inputs(&self) -> &[Csr; 2] {
        &self.inputs
    }

    /// The result's offsets, to write.
    pub fn offsets(&self) -> &Operand {
        &self.offsets
    }
}

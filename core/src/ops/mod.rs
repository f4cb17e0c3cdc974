//! Operation descriptors. The functions here are the only way to make one: they check shapes and
//! aliasing and handle empty and trivial cases, so that backends cannot disagree about those.

pub mod blas;
mod decompose;
mod elementwise;
mod fft;
mod gemm;
mod kernel;
mod operation;
mod reduction;
mod sparse;

pub use blas::Blas;
pub use decompose::{Decompose, Decomposition, decompose};
use elementwise::weigh;
pub use elementwise::{Assign, Fill, Scale, assign, fill, fill_zero, scale};
pub use fft::{Fft, FftKind, FftOptions, Norm, fft, fft_shape, fft_shift, is_smooth};
pub use gemm::{Form, Gemm, Precision, Product, gemm, product_shape};
pub use kernel::{Argument, Arguments, Kernel, Results, kernel, kernel_shape};
use operation::{LONG_ELEMENTS, LONG_FLOPS};
pub use operation::{Operation, Usage, Usages};
pub use reduction::Reduction;
pub use sparse::{
    AllocateEntries, Csr, Sparse, SparseBinary, SparseOperator, SparsePlan, SparseRoutine,
    check_count,
};

use crate::{Backend, DType, Operand, Queued, Result, StreamId, bail};
use std::any::Any;
use std::fmt;
use std::ops::Range;

/// A group of operations that a device has or lacks as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Setting elements to one value.
    Fill,
    /// Copying elements within a device.
    Assign,
    /// Multiplying elements by one value.
    Scale,
    /// Matrix products.
    Product,
    /// Fourier transforms.
    Fft,
    /// Combining several arrays into one, as an all-reduce does.
    Fold,
    /// `#[kernel]` functions, and the array operations that are built on them.
    Kernel,
    /// BLAS routines, except those that are just a product, a copy or a scaling.
    Blas,
    /// Factorisations of dense matrices, eigenvalues and singular values.
    Decomposition,
    /// Products, sums and triangular solves of sparse matrices.
    Sparse,
}

impl Family {
    /// Whether any device that runs kernels has these operations.
    #[doc(hidden)]
    pub fn is_portable(self) -> bool {
        self != Self::Decomposition
    }

    /// Whether these operations have so much arithmetic that the CPU beats a device's software `f64`.
    #[doc(hidden)]
    pub fn is_heavy(self) -> bool {
        matches!(self, Self::Product | Self::Fft | Self::Blas | Self::Sparse)
    }

    /// Whether the API has these operations for a type at all.
    pub fn is_defined_for(self, dtype: DType) -> bool {
        match self {
            Self::Fill | Self::Assign | Self::Kernel => true,
            Self::Scale | Self::Product => {
                matches!(dtype.real(), DType::F32 | DType::F64 | DType::F16 | DType::BF16)
            }
            Self::Fold => dtype != DType::Bool,
            Self::Fft | Self::Blas | Self::Decomposition | Self::Sparse => {
                matches!(dtype.real(), DType::F32 | DType::F64)
            }
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fill => "fill",
            Self::Assign => "assign",
            Self::Scale => "scale",
            Self::Product => "product",
            Self::Fft => "FFT",
            Self::Fold => "fold",
            Self::Kernel => "kernel",
            Self::Blas => "BLAS",
            Self::Decomposition => "factorisation",
            Self::Sparse => "sparse",
        })
    }
}

/// An operation with at most three operands. Host functions can cut these into tiles.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Op {
    /// The call was valid and changes no element.
    Nothing,
    Fill(Fill),
    Assign(Assign),
    Scale(Scale),
    Gemm(Gemm),
    Fft(Fft),
    Blas(Blas),
}

impl Op {
    /// The operation's family, unless there is nothing to do.
    #[inline]
    pub fn family(&self) -> Option<Family> {
        Some(match self {
            Self::Nothing => return None,
            Self::Fill(_) => Family::Fill,
            Self::Assign(_) => Family::Assign,
            Self::Scale(_) => Family::Scale,
            Self::Gemm(_) => Family::Product,
            Self::Fft(_) => Family::Fft,
            Self::Blas(_) => Family::Blas,
        })
    }

    /// How many of the [`operands`](Self::operands) are written.
    #[inline]
    pub fn outputs(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Blas(op) => op.outputs(),
            _ => 1,
        }
    }

    /// The outputs, then the inputs.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        let operands = match self {
            Self::Nothing => [None; 3],
            Self::Fill(Fill { output, .. }) | Self::Scale(Scale { output, .. }) => {
                [Some(output), None, None]
            }
            Self::Assign(Assign { input, output }) | Self::Fft(Fft { input, output, .. }) => {
                [Some(output), Some(input), None]
            }
            Self::Gemm(Gemm { a, b, c, .. }) => [Some(c), Some(a), Some(b)],
            Self::Blas(op) => [0, 1, 2].map(|index| op.operands().get(index)),
        };
        operands.into_iter().flatten()
    }

    /// The same operation on copies of the [`operands`](Self::operands), in their order.
    pub fn relocated(&self, copies: &[Operand]) -> Self {
        debug_assert!(self.operands().map(Operand::shape).eq(copies.iter().map(Operand::shape)));
        self.rebuilt(copies)
    }

    fn rebuilt(&self, copies: &[Operand]) -> Self {
        match self {
            Self::Nothing => Self::Nothing,
            Self::Fill(op) => Self::Fill(Fill { output: copies[0], ..*op }),
            Self::Scale(op) => Self::Scale(Scale { output: copies[0], ..*op }),
            Self::Assign(_) => Self::Assign(Assign { output: copies[0], input: copies[1] }),
            Self::Fft(op) => Self::Fft(Fft { output: copies[0], input: copies[1], ..*op }),
            Self::Gemm(op) => Self::Gemm(Gemm { c: copies[0], a: copies[1], b: copies[2], ..*op }),
            Self::Blas(op) => Self::Blas(op.with_operands(copies)),
        }
    }

    /// Whether each position along this axis of the output can be computed alone.
    pub fn splits_along(&self, axis: usize) -> bool {
        match self {
            Self::Nothing => false,
            Self::Fft(op) => !op.axes().contains(&axis),
            Self::Blas(op) => op.splits_along(axis),
            Self::Fill(_) | Self::Assign(_) | Self::Scale(_) | Self::Gemm(_) => true,
        }
    }

    /// The work for a non-empty range of an axis that it [splits along](Self::splits_along).
    pub fn part(&self, axis: usize, range: Range<usize>) -> Self {
        debug_assert!(self.splits_along(axis));
        let narrow = |operand: &Operand| operand.narrow(axis, range.clone());
        match self {
            Self::Gemm(op) => Self::Gemm(op.part(axis, range)),
            Self::Blas(op) => Self::Blas(op.part(axis, range)),
            _ => self.rebuilt(&self.operands().map(narrow).collect::<Vec<_>>()),
        }
    }

    /// Whether the result depends on what the output held before.
    pub fn reads_output(&self) -> bool {
        match self {
            Self::Fill(_) | Self::Assign(_) => false,
            Self::Nothing | Self::Scale(_) => true,
            Self::Gemm(op) => op.reads_output(),
            Self::Blas(op) => op.reads_output(),
            Self::Fft(op) => op.is_in_place(),
        }
    }

    /// About how many real additions and multiplications it takes; at least one for each element.
    #[inline]
    pub fn flops(&self) -> f64 {
        match self {
            Self::Gemm(op) => op.flops(),
            Self::Fft(op) => op.flops(),
            Self::Blas(op) => op.flops(),
            _ => self.operands().next().map_or(0.0, |output| output.layout().len() as f64),
        }
    }

    /// Hands the operation to the backend's method for it.
    ///
    /// # Safety
    ///
    /// As for the methods of [`Backend`].
    #[inline]
    pub unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued> {
        // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
        unsafe {
            match self {
                Self::Nothing => Ok(None),
                Self::Fill(op) => backend.routines().fill(stream, op),
                Self::Assign(op) => backend.routines().assign(stream, op),
                Self::Scale(op) => backend.routines().scale(stream, op),
                Self::Gemm(op) => backend.routines().gemm(stream, op),
                Self::Fft(op) => backend.routines().fft(stream, op),
                Self::Blas(op) => backend.routines().blas(stream, op),
            }
        }
    }
}

impl Operation for Op {
    fn family(&self) -> Option<Family> {
        self.family()
    }

    fn usages(&self) -> Usages<'_> {
        let written = if self.reads_output() { Usage::Update } else { Usage::Overwrite };
        let (mut usages, outputs) = (Usages::new(), self.outputs());
        for (index, operand) in self.operands().enumerate() {
            usages.push((operand, if index < outputs { written } else { Usage::Read }));
        }
        usages
    }

    fn is_long(&self) -> bool {
        self.flops() >= LONG_FLOPS
            || self.operands().next().is_some_and(|output| output.layout().len() >= LONG_ELEMENTS)
    }

    fn pin_plans(&self, backend: &dyn Backend) -> Option<Box<dyn Any + Send + Sync>> {
        if let Self::Fft(fft) = self { backend.routines().plan_fft(fft).ok() } else { None }
    }

    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation> {
        Box::new(self.relocated(copies))
    }

    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued> {
        // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
        unsafe { self.run(backend, stream) }
    }
}

/// Checks an output's shape, and the only aliasing that Rust's borrows leave possible.
#[inline]
pub fn check_output(output: &Operand, shape: &[usize]) -> Result<()> {
    if output.shape() != shape {
        bail!(InvalidShape, "the result has shape {shape:?}, but the output {:?}", output.shape());
    }
    if output.layout().repeats() {
        bail!(InvalidArgument, "an output with strides {:?} overlaps itself", output.strides());
    }
    Ok(())
}

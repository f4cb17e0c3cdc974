//! Combining several arrays into one, element by element.

use super::{Family, Op, check_output};
use crate::{DType, Operand, Result, bail};

/// How elements are combined. NaN wins in all three, and integer sums wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum. `f16` and `bf16` accumulate in `f32`.
    Sum,
    /// The smallest. Complex numbers have none.
    Min,
    /// The largest. Complex numbers have none.
    Max,
}

impl Reduction {
    #[doc(hidden)]
    pub fn check(self, dtype: DType) -> Result<()> {
        if !Family::Fold.is_defined_for(dtype) || (dtype.is_complex() && self != Self::Sum) {
            bail!(InvalidArgument, "{self:?} is not defined for {dtype}");
        }
        Ok(())
    }
}

/// Reduces the input's first axis, in order from index 0. The output has its other axes.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    pub(super) input: Operand,
    pub(super) output: Operand,
    pub(super) reduction: Reduction,
}

impl Fold {
    /// The elements to read.
    pub fn input(&self) -> &Operand {
        &self.input
    }

    /// The elements to write.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// How they are combined.
    pub fn reduction(&self) -> Reduction {
        self.reduction
    }

    /// The input at index 0 of its first axis.
    #[doc(hidden)]
    pub fn first(&self) -> Operand {
        self.input.with_layout(self.input.layout().select(1..self.input.shape().len()))
    }
}

/// Describes `output = reduction(input[0], input[1], ..)`.
pub fn fold(reduction: Reduction, input: &Operand, output: &Operand) -> Result<Op> {
    reduction.check(input.dtype())?;
    let [(1..), rest @ ..] = input.shape() else {
        bail!(InvalidShape, "shape {:?} has nothing to reduce", input.shape());
    };
    check_output(output, rest)?;
    Ok(if output.layout().is_empty() {
        Op::Nothing
    } else {
        Op::Fold(Fold { input: *input, output: *output, reduction })
    })
}

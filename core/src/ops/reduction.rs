//! The ways in which collectives combine arrays.

use super::Family;
use crate::{DType, Result, bail};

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

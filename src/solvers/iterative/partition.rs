//! Vectors of which a process holds only a part.

use crate::Result;
use num_complex::Complex64;

/// How an [`Operator`](super::Operator)'s rows and vectors are divided among processes that all run the same solve. Each
/// method gives the same bits in all of them.
pub trait Partition {
    /// The numbers of rows and columns of the whole matrix.
    fn shape(&self) -> [usize; 2];

    /// A number that no other process has.
    fn index(&self) -> usize;

    /// Replaces each value by its sum over the processes.
    fn sum(&self, values: &mut [Complex64]) -> Result<()>;

    /// The length of a whole vector, given that of this process's part.
    fn norm(&self, own: f64) -> Result<f64>;
}

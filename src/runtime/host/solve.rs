//! Linear systems of host arrays.

use super::cost::Work;
use crate::device::new_array;
use crate::{Device, Field, Result, Runtime, linalg};
use ndarray::{Array, ArrayRef, Dimension};

impl Runtime {
    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column. The work goes to the
    /// CPU or to one GPU, which must hold the matrix twice.
    ///
    /// ```
    /// # use anyaccel::{Runtime, ndarray::array};
    /// let x = Runtime::global()?.solve(&array![[0.0, 2.0], [4.0, 0.0]], &array![2.0, 8.0])?;
    /// assert_eq!(x, array![2.0, 1.0]);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`linalg::solve`].
    pub fn solve<T: Field, A: Dimension, B: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
    ) -> Result<Array<T, B>> {
        let order = linalg::order(a.shape())?;
        let mut x = new_array(&linalg::solution_shape(a.shape(), b.shape())?)?;
        self.execute_whole(&Work::solve(T::DTYPE, order, b.len()), &mut |device: &Device| {
            linalg::solve(&*device.upload(a)?, &*device.upload(b)?)?.download_into(&mut x)
        })?;
        Ok(x)
    }
}

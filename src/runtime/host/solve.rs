//! Linear systems of host arrays.

use super::cost::Work;
use crate::device::new_array;
use crate::{Device, Field, Result, Runtime, linalg};
use anyaccel_core::bail;
use ndarray::{Array, ArrayRef, Dimension};

impl Runtime {
    /// The `x` for which `a · x = b`. `b` is a vector, or has one in each column. Leading axes are a
    /// [batch](linalg#batches). The work goes to the CPU or to one GPU, which must hold `a` twice.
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
    /// Those of [`linalg::solve`], and [`InvalidShape`](crate::ErrorKind::InvalidShape) if `x` has more axes than `b`'s type.
    pub fn solve<T: Field, A: Dimension, B: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
    ) -> Result<Array<T, B>> {
        let shape = linalg::Batch::square(a.shape())?.solution_shape(b.shape())?;
        if B::NDIM.is_some_and(|axes| axes != shape.len()) {
            bail!(
                InvalidShape,
                "the solution has shape {:?}, so `b` must have as many axes, or a dynamic number",
                &*shape
            );
        }
        let (mut x, order) = (new_array(&shape)?, a.shape()[a.ndim() - 1]);
        self.execute_whole(
            &Work::solve(T::DTYPE, order, [a.len(), x.len()]),
            &mut |device: &Device| {
                linalg::solve(&*device.upload(a)?, &*device.upload(b)?)?.download_into(&mut x)
            },
        )?;
        Ok(x)
    }
}

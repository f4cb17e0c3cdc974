//! Products of host arrays.

use crate::device::{lend, lend_mut, new_array};
use crate::{Float, Form, Result, Runtime};
use anyaccel_core::Operand;
use anyaccel_core::ops::{self, Product};
use ndarray::{Array, ArrayRef, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

mod sealed {
    pub trait Sealed<Right> {}
}

/// The dimension types that can be multiplied, and the dimension of their product.
pub trait MatmulDim<Right: Dimension>: Dimension + sealed::Sealed<Right> {
    /// The larger of the two, less one for each vector.
    type Output: Dimension;
}

macro_rules! product_dimensions {
    ($($left:ident: $($output:ident)*;)*) => {
        $(product_dimensions!(@row $left, [Ix1 Ix2 Ix3 Ix4 Ix5 Ix6 IxDyn], [$($output)* IxDyn]);)*
    };
    (@row $left:ident, [$($right:ident)*], [$($output:ident)*]) => {$(
        impl sealed::Sealed<$right> for $left {}
        impl MatmulDim<$right> for $left {
            type Output = $output;
        }
    )*};
}

// One column for each of Ix1 to Ix6 on the right.
product_dimensions! {
    Ix1: Ix0 Ix1 Ix2 Ix3 Ix4 Ix5;
    Ix2: Ix1 Ix2 Ix3 Ix4 Ix5 Ix6;
    Ix3: Ix2 Ix3 Ix3 Ix4 Ix5 Ix6;
    Ix4: Ix3 Ix4 Ix4 Ix4 Ix5 Ix6;
    Ix5: Ix4 Ix5 Ix5 Ix5 Ix5 Ix6;
    Ix6: Ix5 Ix6 Ix6 Ix6 Ix6 Ix6;
    IxDyn: IxDyn IxDyn IxDyn IxDyn IxDyn IxDyn;
}

impl Runtime {
    /// The matrix product, by the rules of NumPy's `matmul`: the last two axes are matrices, the
    /// others broadcast, and a vector is a row on the left and a column on the right.
    ///
    /// ```
    /// # use anyaccel::{Runtime, ndarray::array};
    /// let sums = Runtime::global()?.matmul(&array![[1.0, 2.0], [3.0, 4.0]], &array![1.0, 1.0])?;
    /// assert_eq!(sums, array![3.0, 7.0]);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape), which names both shapes.
    pub fn matmul<T: Float, A: MatmulDim<B>, B: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
    ) -> Result<Array<T, <A as MatmulDim<B>>::Output>> {
        if let Some(product) = self.small_product(a, b) {
            return Ok(product);
        }
        let mut output = new_array(&ops::product_shape(lend(a)?.shape(), lend(b)?.shape())?)?;
        self.matmul_into(a, b, &mut output).map(|()| output)
    }

    /// [`matmul`](Self::matmul) into an output of exactly the result's shape.
    #[inline]
    pub fn matmul_into<T: Float, A: Dimension, B: Dimension, C: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
        output: &mut ArrayRef<T, C>,
    ) -> Result<()> {
        if self.small_product_into(a, b, output) {
            return Ok(());
        }
        // SAFETY: all three are borrowed, the output mutably.
        unsafe { self.multiply(&Product::plain(&lend(a)?, &lend(b)?), &lend_mut(output)?) }
    }

    /// `c = alpha · a · b + beta · c`, with shapes as for [`matmul`](Self::matmul).
    ///
    /// As in BLAS, `c` is not read if `beta` is zero, nor the factors if `alpha` is.
    #[allow(clippy::too_many_arguments)]
    pub fn gemm<T: Float, A: Dimension, B: Dimension, C: Dimension>(
        &self,
        alpha: T,
        a: &ArrayRef<T, A>,
        a_form: Form,
        b: &ArrayRef<T, B>,
        b_form: Form,
        beta: T,
        c: &mut ArrayRef<T, C>,
    ) -> Result<()> {
        let (a, b) = (lend(a)?, lend(b)?);
        let product =
            Product { alpha: alpha.widen(), a: (&a, a_form), b: (&b, b_form), beta: beta.widen() };
        // SAFETY: all three are borrowed, the output mutably.
        unsafe { self.multiply(&product, &lend_mut(c)?) }
    }

    unsafe fn multiply(&self, product: &Product<'_>, output: &Operand) -> Result<()> {
        // SAFETY: the caller vouches for the operands.
        unsafe { self.execute(&ops::gemm(product, output, self.config().precision)?) }
    }
}

//! The contractions that have names of their own.

use super::subscripts::{LABELS, Labels, Subscripts};
use super::{einsum, evaluate};
use crate::kernel::{Cast, Number};
use crate::{Axes, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{Dims, MAX_RANK, bail, resolve_axes};
use num_complex::Complex64;

/// The sums of products over pairs of axes. The result has `a`'s other axes, and then `b`'s.
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the axes exist and have the same lengths.
pub fn tensordot<T: Number, A, B>(
    a: &TensorRef<T>,
    b: &TensorRef<T>,
    a_axes: impl Axes<A>,
    b_axes: impl Axes<B>,
) -> Result<Tensor<T>> {
    let (a_axes, b_axes) = (
        resolve_axes(a.shape(), &a_axes.into_list())?,
        resolve_axes(b.shape(), &b_axes.into_list())?,
    );
    if !a_axes.iter().map(|&axis| a.shape()[axis]).eq(b_axes.iter().map(|&axis| b.shape()[axis])) {
        bail!(
            InvalidShape,
            "axes {a_axes:?} of shape {:?} do not match axes {b_axes:?} of shape {:?}",
            a.shape(),
            b.shape()
        );
    }
    let b_label = |axis| {
        b_axes.iter().position(|&own| own == axis).map_or(MAX_RANK + axis, |pair| a_axes[pair])
    };
    let inputs: Vec<Labels> = vec![(0..a.ndim()).collect(), (0..b.ndim()).map(b_label).collect()];
    let (labels, mut lens) =
        (|| inputs.iter().flat_map(|labels| labels.iter().copied()), [1; LABELS]);
    labels().zip(a.shape().iter().chain(b.shape())).for_each(|(label, &len)| lens[label] = len);
    let output =
        Dims::checked(&labels().filter(|label| !a_axes.contains(label)).collect::<Vec<_>>())?;
    evaluate(&Subscripts { inputs, output, lens }, &[a, b])
}

#[kernel]
fn conjugate_product<T: Number>(a: &T, b: &T) -> T {
    (if const { T::DTYPE.is_complex() } { a.cast::<Complex64>().conj().cast() } else { *a }) * *b
}

#[kernel]
fn determinant<T: Number>(a: &T, b: &T, c: &T, d: &T) -> T {
    *a * *d - *b * *c
}

impl<T: Number> TensorRef<T> {
    /// The sums of products along the last axis, with this tensor conjugated. The other axes are broadcast.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the last axes have the same length.
    pub fn vecdot(&self, other: &Self) -> Result<Tensor<T>> {
        if self.ndim() == 0 || self.shape().last() != other.shape().last() {
            bail!(
                InvalidShape,
                "shapes {:?} and {:?} do not end in vectors of one length",
                self.shape(),
                other.shape()
            );
        }
        conjugate_product::with::<T>(self, other).sum_in_own_type([-1])
    }

    /// The matrix of the products of each element of this vector with each of another.
    pub fn outer(&self, other: &Self) -> Result<Tensor<T>> {
        einsum("i,j", &[self, other])
    }

    /// The cross products of vectors along the last axis. The other axes are broadcast.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the last axes have length 3.
    pub fn cross(&self, other: &Self) -> Result<Tensor<T>> {
        let shape = anyaccel_core::broadcast_shapes(self.shape(), other.shape());
        let Some(shape) =
            shape.filter(|_| [self, other].iter().all(|x| x.shape().last() == Some(&3)))
        else {
            bail!(
                InvalidShape,
                "a cross product needs vectors of 3, not shapes {:?} and {:?}",
                self.shape(),
                other.shape()
            )
        };
        self.device().filled(&shape, |output| {
            (0..3).try_for_each(|axis| {
                let [a, b, c, d] =
                    [(self, 1), (self, 2), (other, 1), (other, 2)].map(|(x, later)| {
                        x.view().narrow(x.ndim() - 1, (axis + later) % 3..(axis + later) % 3 + 1)
                    });
                determinant::with::<T>(a, b, c, d).collect_into(
                    &mut output.view_mut().into_narrowed(shape.len() - 1, axis..axis + 1),
                )
            })
        })
    }

    /// The sum of the main [`diagonal`](Self::diagonal) of each matrix of the last two axes.
    pub fn trace(&self) -> Result<Tensor<T::Sum>> {
        self.diagonal(0)?.sum_axes([-1])
    }
}

//! Copies that repeat, shift or mask a tensor's elements.

use super::lanes::{around, with_len};
use super::pad::{PadMode, pad_matrices};
use super::search::SearchSide;
use crate::kernel::{Integral, Number};
use crate::{AxisIndex, Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{Dims, Layout, MAX_RANK, bail, error, resolve_axis};

/// With fewer elements, a launch takes longer than its work.
const FEW: usize = 1 << 20;

#[kernel]
fn triangle<T: Element>(
    #[index] [_, row, column]: [usize; 3],
    x: &T,
    offset: i64,
    is_upper: bool,
) -> T {
    let (x, above) = (*x, column as i64 - row as i64);
    if (above == offset) | ((above > offset) == is_upper) { x } else { T::ZEROED }
}

fn times(len: usize, count: usize) -> Result<usize> {
    len.checked_mul(count)
        .ok_or_else(|| error!(OutOfMemory, "{count} times {len} elements are too large to address"))
}

impl<T: Element> TensorRef<T> {
    /// The whole tensor repeated so many times along each axis. The shorter of the shape and the counts is filled up with
    /// ones at the front.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![1, 2, 3])?;
    /// assert_eq!(x.tile([2])?.download()?, array![1, 2, 3, 1, 2, 3].into_dyn());
    /// assert_eq!(x.repeat(2, 0)?.download()?, array![1, 1, 2, 2, 3, 3].into_dyn());
    /// assert_eq!(x.roll(1, 0)?.download()?, array![3, 1, 2].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let given = Dims::checked(counts.as_ref())?;
        let rank = given.len().max(self.ndim());
        let filled = |own: &[usize]| -> Dims<usize> {
            std::iter::repeat_n(1, rank - own.len()).chain(own.iter().copied()).collect()
        };
        let (x, mut counts) = (self.reshape(&*filled(self.shape()))?, filled(&given));
        let shape = x
            .shape()
            .iter()
            .zip(&*counts)
            .map(|(&len, &count)| times(len, count))
            .collect::<Result<Dims<_>>>()?;
        if Layout::contiguous(&shape)?.is_empty() {
            return self.device().zeros(&*shape);
        }
        // Each count is a broadcast axis in front of its own.
        let pairs = x.shape().iter().zip(x.strides()).zip(&*counts);
        let axes = pairs
            .flat_map(|((&len, &stride), &count)| [(count, 0), (len, stride)])
            .filter(|&(len, _)| len > 1);
        if axes.clone().count() <= MAX_RANK {
            let mut layout = Layout::default();
            axes.for_each(|(len, stride)| layout.push(len, stride));
            return x.with_layout(layout).try_clone()?.into_shape(&*shape);
        }
        let first = (0..rank).find(|&axis| counts[axis] > 1 && x.shape()[axis] > 1).unwrap_or(0);
        let (lanes, count) = (
            around(&with_len(&shape, first, x.shape()[first]), first),
            std::mem::replace(&mut counts[first], 1),
        );
        x.tile(&*counts)?.into_shape(lanes)?.tile([1, count, 1])?.into_shape(&*shape)
    }

    /// Each position of an axis repeated `count` times in a row.
    #[doc(alias = "repeat_interleave")]
    pub fn repeat(&self, count: usize, axis: impl AxisIndex) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let [outer, len, inner] = around(self.shape(), axis);
        let shape = with_len(self.shape(), axis, times(len, count)?);
        Layout::contiguous(&shape)?;
        self.to_shape([outer, len, 1, inner])?
            .broadcast([outer, len, count, inner])?
            .try_clone()?
            .into_shape(&*shape)
    }

    /// [`repeat`](Self::repeat) with a count for each position. It waits, to learn the length.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless the counts broadcast to the axis, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if one is negative.
    pub fn repeat_each<I: Integral>(
        &self,
        counts: &TensorRef<I>,
        axis: impl AxisIndex,
    ) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let counts =
            counts.broadcast([self.shape()[axis]]).map_err(|error| error.context("the counts"))?;
        if counts.is_empty() {
            return self.try_clone();
        }
        let (ends, least) = (counts.cast::<i64>()?.cumsum(0)?, counts.min()?.item()?);
        if least < I::ZERO {
            bail!(InvalidArgument, "nothing can be repeated {least:?} times");
        }
        // A sum that has wrapped was negative on the way.
        if ends.min()?.item()? < 0 {
            bail!(OutOfMemory, "the sum of the counts is too large to address");
        }
        let places = self.device().arange(ends.max()?.item()? as usize)?;
        self.take(&ends.search_sorted(&places, SearchSide::Right)?, axis)
    }

    /// The elements moved `shift` positions on along an axis. Those that pass its end come back at its start.
    pub fn roll(&self, shift: isize, axis: impl AxisIndex) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let len = self.shape()[axis];
        let cut = len - shift.rem_euclid(len.max(1) as isize) as usize;
        let lanes @ [_, _, inner] = around(self.shape(), axis);
        // Two copies are quicker only if they are large, and can move wide pieces.
        if !self.device().is_cpu()
            && !self.is_empty()
            && (inner == 1 || self.len() < FEW)
            && let Ok(x) = self.reshape(lanes)
        {
            return pad_matrices(&x, [len - cut, 0], [len, inner], PadMode::Wrap)?
                .into_shape(self.shape());
        }
        super::concatenate(
            &[&self.view().narrow(axis, cut..len), &self.view().narrow(axis, 0..cut)],
            axis,
        )
    }

    fn triangle(&self, offset: isize, is_upper: bool) -> Result<Tensor<T>> {
        let &[ref batch @ .., rows, columns] = self.shape() else {
            bail!(InvalidShape, "a triangle needs two axes or more, not shape {:?}", self.shape())
        };
        let matrices = self.to_shape([batch.iter().product(), rows, columns])?;
        triangle::launch(&matrices, offset as i64, is_upper)?.into_shape(self.shape())
    }

    /// Each matrix of the last two axes with zeros above a diagonal. The main one is 0, and those above it are positive.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are fewer than two axes.
    pub fn tril(&self, diagonal: isize) -> Result<Tensor<T>> {
        self.triangle(diagonal, false)
    }

    /// As [`tril`](Self::tril), with zeros below the diagonal.
    pub fn triu(&self, diagonal: isize) -> Result<Tensor<T>> {
        self.triangle(diagonal, true)
    }
}

impl<T: Number> TensorRef<T> {
    /// Each element along an axis less the one before it, `order` times over. The axis gets that much shorter.
    pub fn diff(&self, order: usize, axis: impl AxisIndex) -> Result<Tensor<T>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let left = self.shape()[axis].saturating_sub(order);
        if order == 0 || left == 0 || self.is_empty() {
            return self.view().narrow(axis, 0..left).try_clone();
        }
        let step = |x: &Self| {
            let len = x.shape()[axis];
            TensorRef::sub(&x.view().narrow(axis, 1..len), x.view().narrow(axis, 0..len - 1))
        };
        (1..order).try_fold(step(self)?, |differences, _| step(&differences))
    }
}

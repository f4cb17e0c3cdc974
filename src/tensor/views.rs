//! Views, which rearrange strides and copy nothing.

use super::{RawView, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::{Axes, Element, Real, Result};
use anyaccel_core::{Dims, Layout, Region, bail, resolve_axes};
use ndarray::{IxDyn, SliceArg, SliceInfoElem};
use num_complex::Complex;
use std::marker::PhantomData;

fn slice(region: &Region, ranges: &[SliceInfoElem]) -> Result<Region> {
    let shape = region.shape();
    let named = ranges.iter().filter(|range| !range.is_new_axis()).count();
    if named != shape.len() {
        bail!(
            InvalidShape,
            "the slice names {named} axes, but shape {shape:?} has {}",
            shape.len()
        );
    }
    let (mut part, mut axis, mut lens, mut strides) = (*region, 0, Vec::new(), Vec::new());
    for range in ranges {
        match *range {
            SliceInfoElem::Slice { start, end, step } => {
                part = part.slice_axis(axis, start, end, step)?;
                lens.push(part.shape()[axis]);
                strides.push(part.strides()[axis]);
            }
            SliceInfoElem::Index(index) => part = part.index_axis(axis, index)?,
            SliceInfoElem::NewAxis => {
                lens.push(1);
                strides.push(1);
                continue;
            }
        }
        axis += 1;
    }
    Ok(part.with_layout(Layout { shape: Dims::checked(&lens)?, strides: Dims::checked(&strides)? }))
}

// These keep the view's own lifetime, so that they chain.
impl<T: Element> TensorView<'_, T> {
    /// See [`TensorRef::t`].
    #[must_use]
    pub fn t(self) -> Self {
        let reversed = self.raw.region.layout().select((0..self.ndim()).rev());
        self.with_layout(reversed)
    }

    /// See [`TensorRef::mt`].
    #[must_use]
    pub fn mt(self) -> Self {
        let swapped = self.raw.region.layout().matrix_transposed();
        self.with_layout(swapped)
    }

    /// See [`TensorRef::permute`].
    pub fn permute<A>(self, axes: impl Axes<A>) -> Result<Self> {
        let layout =
            self.raw.region.layout().permute(&resolve_axes(self.shape(), &axes.into_list())?)?;
        Ok(self.with_layout(layout))
    }

    /// See [`TensorRef::reshape`].
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.raw.region.layout().reshape(shape.as_ref()).map(|layout| self.with_layout(layout))
    }

    /// See [`TensorRef::slice`].
    pub fn slice(self, ranges: impl SliceArg<IxDyn>) -> Result<Self> {
        Ok(Self {
            raw: RawView { region: slice(&self.raw.region, ranges.as_ref())?, ..self.raw },
            ..self
        })
    }

    /// See [`TensorRef::broadcast`].
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.raw.region.layout().broadcast(shape.as_ref()).map(|layout| self.with_layout(layout))
    }
}

impl<'a, T: Element> TensorViewMut<'a, T> {
    /// Any rearrangement but a broadcast keeps the elements distinct.
    pub(super) fn rearranged(
        self,
        change: impl FnOnce(TensorView<'a, T>) -> Result<TensorView<'a, T>>,
    ) -> Result<Self> {
        Ok(Self { raw: change(TensorView { raw: self.raw, borrow: PhantomData })?.raw, ..self })
    }

    /// [`TensorRef::t`], keeping the right to write.
    #[must_use]
    pub fn into_t(self) -> Self {
        Self { raw: self.t().raw, ..self }
    }

    /// [`TensorRef::mt`], keeping the right to write.
    #[must_use]
    pub fn into_mt(self) -> Self {
        Self { raw: self.mt().raw, ..self }
    }

    /// [`TensorRef::permute`], keeping the right to write.
    pub fn into_permuted<A>(self, axes: impl Axes<A>) -> Result<Self> {
        self.rearranged(|view| view.permute(axes))
    }

    /// [`TensorRef::reshape`], keeping the right to write.
    pub fn into_shape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.rearranged(|view| view.reshape(shape))
    }

    /// [`TensorRef::slice`], keeping the right to write.
    pub fn into_slice(self, ranges: impl SliceArg<IxDyn>) -> Result<Self> {
        self.rearranged(|view| view.slice(ranges))
    }
}

impl<T: Element> Tensor<T> {
    /// [`TensorRef::reshape`], keeping ownership. It never needs a copy.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the sizes differ. The tensor is then unchanged.
    pub fn set_shape(&mut self, shape: impl AsRef<[usize]>) -> Result<()> {
        self.raw = self.reshape(shape)?.raw;
        Ok(())
    }

    /// [`set_shape`](Self::set_shape) for a chain of calls: it takes the tensor, and gives it back reshaped.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the sizes differ.
    pub fn into_shape(mut self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.set_shape(shape).map(|()| self)
    }
}

impl<T: Element> TensorRef<T> {
    /// All the elements, to read.
    pub fn view(&self) -> TensorView<'_, T> {
        TensorView { raw: self.raw, borrow: PhantomData }
    }

    /// All the elements, to write. The view's `into_` methods rearrange it.
    pub fn view_mut(&mut self) -> TensorViewMut<'_, T> {
        TensorViewMut { raw: self.raw, borrow: PhantomData }
    }

    /// Reverses the order of all axes.
    pub fn t(&self) -> TensorView<'_, T> {
        self.view().t()
    }

    /// Swaps the last two axes, which transposes each matrix of a batch. With fewer, does nothing.
    pub fn mt(&self) -> TensorView<'_, T> {
        self.view().mt()
    }

    /// The view whose axis `i` is this tensor's `axes[i]`.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless each axis is named once.
    pub fn permute<A>(&self, axes: impl Axes<A>) -> Result<TensorView<'_, T>> {
        self.view().permute(axes)
    }

    /// The same elements in row-major order, under another shape.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the sizes differ, or if strides cannot
    /// express the result, for which [`to_shape`](Self::to_shape) makes a copy.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<TensorView<'_, T>> {
        self.view().reshape(shape)
    }

    /// [`reshape`](Self::reshape) as NumPy does it: a view where strides can express the result, and otherwise a
    /// copy.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[1, 2], [3, 4]])?;
    /// assert!(x.to_shape([4])?.is_view());
    /// assert_eq!(x.t().to_shape([4])?.download()?, array![1, 3, 2, 4].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the sizes differ.
    pub fn to_shape(&self, shape: impl AsRef<[usize]>) -> Result<TensorCow<'_, T>> {
        self.view().into_reshaped(shape.as_ref())
    }

    /// Repeats the elements to fill a shape, by NumPy's rules.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if they do not allow it.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<TensorView<'_, T>> {
        self.view().broadcast(shape)
    }

    /// Selects elements with [`ndarray::s!`], by ndarray's rules: a negative step reverses the
    /// range that is given.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) where ndarray would panic.
    pub fn slice(&self, ranges: impl SliceArg<IxDyn>) -> Result<TensorView<'_, T>> {
        self.view().slice(ranges)
    }

    /// [`slice`](Self::slice), to write.
    pub fn slice_mut(&mut self, ranges: impl SliceArg<IxDyn>) -> Result<TensorViewMut<'_, T>> {
        self.view_mut().into_slice(ranges)
    }
}

impl<T: Element> TensorCow<'_, T> {
    /// Whether it shares the original tensor's memory.
    pub fn is_view(&self) -> bool {
        self.copy.is_none()
    }

    /// The elements as a tensor of their own. They are copied unless that has been done already.
    pub fn into_owned(self) -> Result<Tensor<T>> {
        match self.copy {
            Some(copy) => Ok(copy),
            None => self.try_clone(),
        }
    }
}

impl<T: Real> TensorRef<Complex<T>> {
    /// The real signal of [`rfft_in_place`](Self::rfft_in_place) and
    /// [`irfft_in_place`](Self::irfft_in_place): the first `len` real numbers in each row of
    /// `len / 2 + 1` bins.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the last axis has another length, or gaps.
    pub fn samples_mut(&mut self, len: usize) -> Result<TensorViewMut<'_, T>> {
        let region = self.raw.region.real_samples(self.ndim().saturating_sub(1), len)?;
        Ok(TensorViewMut { raw: RawView { region, ..self.raw }, borrow: PhantomData })
    }
}

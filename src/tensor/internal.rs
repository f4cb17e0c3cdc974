//! Views that only the library's own operations need.

use super::{RawView, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::{DType, Element, Result};
use anyaccel_core::{Layout, Region};
use num_complex::Complex64;
use std::marker::PhantomData;
use std::ops::Range;

/// The same bytes as elements of 16, if the last axis is packed and everything is aligned to those.
fn in_vectors(raw: RawView, x: crate::device::View<'_>) -> Option<RawView> {
    let (size, mut layout) = (x.region.dtype().size(), *x.region.layout());
    let (per_vector, last) = (size_of::<Complex64>() / size, layout.rank().checked_sub(1)?);
    let fits = layout.strides[last] == 1
        && layout.shape[last].is_multiple_of(per_vector)
        && layout
            .axes()
            .take(last)
            .all(|(len, stride)| len == 1 || stride % per_vector as isize == 0)
        && x.operand().is_ok_and(|own| {
            own.address().as_ptr::<u8>().addr().is_multiple_of(size_of::<Complex64>())
        });
    // Verification compares elements as numbers, and a device may lack the type.
    let device = x.device();
    if !fits || device.is_cpu() || device.diagnostics().is_on() || !device.info().capabilities().f64
    {
        return None;
    }
    layout.strides[..last].iter_mut().for_each(|stride| *stride /= per_vector as isize);
    layout.shape[last] /= per_vector;
    let mut region = Region::new(DType::Complex64, layout);
    region.offset = x.region.offset;
    Some(RawView { region, ..raw })
}

impl<'a, T: Element> TensorView<'a, T> {
    /// The layout reaches only elements that this view has.
    pub(crate) fn with_layout(self, layout: Layout) -> Self {
        Self { raw: RawView { region: self.raw.region.with_layout(layout), ..self.raw }, ..self }
    }

    /// The range is in bounds.
    pub(crate) fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        Self { raw: RawView { region: self.raw.region.narrow(axis, range), ..self.raw }, ..self }
    }

    /// [`TensorRef::to_shape`], keeping the view's own lifetime.
    pub(crate) fn into_reshaped(self, shape: &[usize]) -> Result<TensorCow<'a, T>> {
        match self.reshape(shape) {
            Ok(view) => Ok(view.into()),
            Err(error) if Layout::contiguous(shape)?.len() != self.len() => Err(error),
            Err(_) => Ok(self.try_clone()?.into_shape(shape)?.into()),
        }
    }

    /// [`into_reshaped`](Self::into_reshaped), with no gaps between the elements.
    pub(crate) fn into_packed(self, shape: &[usize]) -> Result<TensorCow<'a, T>> {
        if self.is_packed() {
            self.into_reshaped(shape)
        } else {
            Ok(self.try_clone()?.into_shape(shape)?.into())
        }
    }

    /// For moving elements on a GPU, whose threads are quickest with 16 bytes at a time.
    pub(crate) fn in_vectors(self) -> Option<TensorView<'a, Complex64>> {
        Some(TensorView { raw: in_vectors(self.raw, self.untyped())?, borrow: PhantomData })
    }
}

impl<'a, T: Element> TensorViewMut<'a, T> {
    /// The range is in bounds.
    pub(crate) fn into_narrowed(self, axis: usize, range: Range<usize>) -> Self {
        Self { raw: self.view().narrow(axis, range).raw, ..self }
    }

    /// [`TensorView::in_vectors`]. Only bytes of `T`s may be written to it.
    pub(crate) fn into_vectors(self) -> Option<TensorViewMut<'a, Complex64>> {
        Some(TensorViewMut { raw: in_vectors(self.raw, self.untyped())?, borrow: PhantomData })
    }
}

impl<T: Element> TensorRef<T> {
    /// Whether the elements lie in row-major order with no gaps.
    pub(crate) fn is_packed(&self) -> bool {
        self.raw.region.layout().is_contiguous()
    }

    /// Itself, if `U` is `T`.
    pub(crate) fn same_type<U: Element>(&self) -> Option<TensorView<'_, U>> {
        (T::DTYPE == U::DTYPE).then_some(TensorView { raw: self.raw, borrow: PhantomData })
    }

    /// Itself, if `U` is `T`.
    pub(crate) fn same_type_mut<U: Element>(&mut self) -> Option<TensorViewMut<'_, U>> {
        (T::DTYPE == U::DTYPE).then_some(TensorViewMut { raw: self.raw, borrow: PhantomData })
    }
}

impl<'a, T> From<TensorView<'a, T>> for TensorCow<'a, T> {
    fn from(view: TensorView<'a, T>) -> Self {
        Self { raw: view.raw, copy: None, borrow: PhantomData }
    }
}

impl<T> From<Tensor<T>> for TensorCow<'_, T> {
    fn from(tensor: Tensor<T>) -> Self {
        Self { raw: tensor.raw, copy: Some(tensor), borrow: PhantomData }
    }
}

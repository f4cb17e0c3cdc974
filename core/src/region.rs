//! Some elements of an allocation, wherever its memory turns out to be.

use crate::{DType, Layout, Result, bail};
use std::ops::Range;

/// What a view holds beside its allocation. It becomes an [`Operand`](crate::Operand) once that has a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Where the element with index zero lies, in bytes from the allocation's start.
    pub offset: isize,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

#[allow(missing_docs)]
impl Region {
    /// It starts where its allocation does.
    #[inline]
    pub fn new(dtype: DType, layout: Layout) -> Self {
        Self { offset: 0, dtype, layout }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The size of the elements if they were packed.
    pub fn bytes(&self) -> usize {
        self.layout.len().saturating_mul(self.dtype.size())
    }

    /// The offsets from the lowest element to the end of the highest.
    pub fn span(&self) -> Range<isize> {
        let (lowest, count) = self.layout.span();
        self.shifted(lowest).offset..self.shifted(lowest + count as isize).offset
    }

    #[inline]
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// With index zero so many elements further on.
    #[inline]
    pub fn shifted(&self, elements: isize) -> Self {
        Self {
            offset: self.offset.wrapping_add(elements.wrapping_mul(self.dtype.size() as isize)),
            ..*self
        }
    }

    /// A range of one axis, which the caller knows to be in bounds.
    #[inline]
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        debug_assert!(range.start <= range.end && range.end <= self.layout.shape[axis]);
        let offset = (range.start as isize).wrapping_mul(self.layout.strides[axis]);
        let mut part = self.shifted(offset);
        part.layout.shape[axis] = range.len();
        part
    }

    /// Every `step`th element of a range, from its end if the step is negative, as in ndarray.
    pub fn slice_axis(
        &self,
        axis: usize,
        start: isize,
        end: Option<isize>,
        step: isize,
    ) -> Result<Self> {
        let (shape, len) = (self.shape(), self.shape()[axis]);
        let resolve = |index: isize| match index {
            0.. => Some(index as usize).filter(|&index| index <= len),
            _ => len.checked_add_signed(index),
        };
        let (Some(first), Some(last)) = (resolve(start), end.map_or(Some(len), resolve)) else {
            let end = end.map_or(String::new(), |end| end.to_string());
            bail!(InvalidShape, "{start}..{end} is outside axis {axis} of shape {shape:?}");
        };
        if step == 0 {
            bail!(InvalidShape, "the step for axis {axis} of shape {shape:?} is zero");
        }
        let count = last.saturating_sub(first).div_ceil(step.unsigned_abs());
        let origin = if step < 0 && count > 0 { last - 1 } else { first };
        let mut part = self.narrow(axis, origin..origin);
        part.layout.shape[axis] = count;
        if count > 1 {
            part.layout.strides[axis] = part.layout.strides[axis].wrapping_mul(step);
        }
        Ok(part)
    }

    /// One position of an axis, counted from the end if negative. The axis stays, with length 1.
    pub fn index_axis(&self, axis: usize, index: isize) -> Result<Self> {
        let (shape, len) = (self.shape(), self.shape()[axis]);
        match if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) } {
            Some(position) if position < len => Ok(self.narrow(axis, position..position + 1)),
            _ => bail!(InvalidShape, "index {index} is outside axis {axis} of shape {shape:?}"),
        }
    }

    /// The `len` real samples that an in-place real transform keeps in each complex lane.
    pub fn real_samples(&self, axis: usize, len: usize) -> Result<Self> {
        let (shape, strides) = (self.shape(), self.strides());
        if len == 0 || shape.get(axis) != Some(&(len / 2 + 1)) {
            let bins = len / 2 + 1;
            bail!(
                InvalidShape,
                "{len} samples need {bins} bins on axis {axis}, not shape {shape:?}"
            );
        }
        if shape[axis] > 1 && strides[axis] != 1 && !self.layout.is_empty() {
            bail!(InvalidShape, "samples need stride 1 on axis {axis}, not strides {strides:?}");
        }
        let mut layout = self.layout;
        layout.strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(2));
        (layout.shape[axis], layout.strides[axis]) = (len, 1);
        Ok(Self { dtype: self.dtype.real(), layout, ..*self })
    }
}

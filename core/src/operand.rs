//! An array in some device's memory, without ownership.

use crate::{DType, Layout, Result, bail};
use std::ops::Range;

/// A backend's name for one of its buffers, or for a byte in one. The runtime reads through it only on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(*mut u8);

// SAFETY: an address is only a number; every access through one is in unsafe code.
unsafe impl Send for Address {}
// SAFETY: as for `Send`.
unsafe impl Sync for Address {}

impl Address {
    /// Wraps a pointer, which the host need not be able to read.
    #[inline]
    pub fn new<T>(pointer: *const T) -> Self {
        Self(pointer.cast_mut().cast())
    }

    /// The address as a pointer.
    #[inline]
    pub fn as_ptr<T>(self) -> *mut T {
        self.0.cast()
    }

    /// The address some bytes further on.
    #[inline]
    #[must_use]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }
}

/// A byte in one of a backend's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// What [`Backend::allocate`](crate::Backend::allocate) gave.
    pub buffer: Address,
    /// The distance from the buffer's start, in bytes.
    pub offset: isize,
}

impl Location {
    /// Their sum, for a backend whose buffers are ranges of addresses.
    #[inline]
    pub fn address(self) -> Address {
        self.buffer.offset(self.offset)
    }

    /// The location some bytes further on.
    #[inline]
    #[must_use]
    pub fn plus(self, bytes: isize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

/// One input or output of an operation.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    location: Location,
    dtype: DType,
    layout: Layout,
}

impl Operand {
    /// Where the element with index zero lies.
    #[inline]
    pub fn location(&self) -> Location {
        self.location
    }

    /// The [`location`](Self::location) as one address.
    #[inline]
    pub fn address(&self) -> Address {
        self.location.address()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The step along each axis, in elements. It may be negative, and in an input zero.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Operand {
    #[inline]
    pub fn new(buffer: Address, dtype: DType, layout: Layout) -> Self {
        Self::at(Location { buffer, offset: 0 }, dtype, layout)
    }

    #[inline]
    pub fn at(location: Location, dtype: DType, layout: Layout) -> Self {
        Self { location, dtype, layout }
    }

    /// With index zero so many elements further on in the same buffer.
    #[inline]
    pub fn shifted(&self, elements: isize) -> Self {
        Self {
            location: self.location.plus(elements.wrapping_mul(self.dtype.size() as isize)),
            ..*self
        }
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    #[inline]
    pub fn with_address(&self, address: Address) -> Self {
        Self::new(address, self.dtype, self.layout)
    }

    /// With its last two axes swapped, if it has two.
    #[inline]
    pub fn transposed(&self) -> Self {
        self.with_layout(self.layout.matrix_transposed())
    }

    /// A vector as a matrix of one column, and a matrix as it is.
    #[inline]
    pub fn as_matrix(&self) -> Self {
        let mut matrix = *self;
        if self.layout.rank() == 1 {
            matrix.layout.push(1, 1);
        }
        matrix
    }

    /// The size of the elements if they were packed.
    pub fn bytes(&self) -> usize {
        self.layout.len().saturating_mul(self.dtype.size())
    }

    /// The address of the element at an offset.
    #[inline]
    pub fn address_at(&self, offset: isize) -> Address {
        self.address().offset(offset.wrapping_mul(self.dtype.size() as isize))
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn span(&self) -> Range<Address> {
        let (lowest, count) = self.layout.span();
        self.address_at(lowest)..self.address_at(lowest + count as isize)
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
        Ok(Self::at(self.location, self.dtype.real(), layout))
    }
}

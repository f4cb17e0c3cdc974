//! An array in some device's memory, without ownership.

use crate::{DType, Layout, Region, Result};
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
    buffer: Address,
    region: Region,
}

impl Operand {
    /// Where the element with index zero lies.
    #[inline]
    pub fn location(&self) -> Location {
        Location { buffer: self.buffer, offset: self.region.offset }
    }

    /// The [`location`](Self::location) as one address.
    #[inline]
    pub fn address(&self) -> Address {
        self.location().address()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.region.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.region.layout.shape
    }

    /// The step along each axis, in elements. It may be negative, and in an input zero.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.region.layout.strides
    }
}

impl Region {
    /// These elements of a buffer.
    #[inline]
    pub fn within(self, buffer: Address) -> Operand {
        Operand { buffer, region: self }
    }

    /// An operand for checking shapes, or for a launch that gets its buffers later.
    #[inline]
    pub fn without_buffer(self) -> Operand {
        self.within(Address::new(std::ptr::null::<u8>()))
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Operand {
    #[inline]
    pub fn new(buffer: Address, dtype: DType, layout: Layout) -> Self {
        Region::new(dtype, layout).within(buffer)
    }

    #[inline]
    pub fn region(&self) -> Region {
        self.region
    }

    #[inline]
    pub fn set_buffer(&mut self, buffer: Address) {
        self.buffer = buffer;
    }

    #[inline]
    pub fn shifted(&self, elements: isize) -> Self {
        self.region.shifted(elements).within(self.buffer)
    }

    #[inline]
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        self.region.narrow(axis, range).within(self.buffer)
    }

    pub fn slice_axis(
        &self,
        axis: usize,
        start: isize,
        end: Option<isize>,
        step: isize,
    ) -> Result<Self> {
        Ok(self.region.slice_axis(axis, start, end, step)?.within(self.buffer))
    }

    pub fn real_samples(&self, axis: usize, len: usize) -> Result<Self> {
        Ok(self.region.real_samples(axis, len)?.within(self.buffer))
    }

    /// The same bytes as another type of the same size.
    pub fn reinterpreted(&self, dtype: DType) -> Self {
        Region { dtype, ..self.region }.within(self.buffer)
    }

    pub fn bytes(&self) -> usize {
        self.region.bytes()
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.region.layout
    }

    #[inline]
    pub fn with_layout(&self, layout: Layout) -> Self {
        self.region.with_layout(layout).within(self.buffer)
    }

    #[inline]
    pub fn with_address(&self, address: Address) -> Self {
        Self::new(address, self.region.dtype, self.region.layout)
    }

    /// With its last two axes swapped, if it has two.
    #[inline]
    pub fn transposed(&self) -> Self {
        self.with_layout(self.region.layout.matrix_transposed())
    }

    /// A vector as a matrix of one column, and a matrix as it is.
    #[inline]
    pub fn as_matrix(&self) -> Self {
        let mut matrix = *self;
        if self.region.layout.rank() == 1 {
            matrix.region.layout.push(1, 1);
        }
        matrix
    }

    /// The address of the element at an offset.
    #[inline]
    pub fn address_at(&self, offset: isize) -> Address {
        self.address().offset(offset.wrapping_mul(self.region.dtype.size() as isize))
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn span(&self) -> Range<Address> {
        let (lowest, count) = self.region.layout.span();
        self.address_at(lowest)..self.address_at(lowest + count as isize)
    }
}

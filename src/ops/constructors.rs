//! Tensors that are filled by a rule.

use crate::kernel::{Cast, Number, RealFloat};
use crate::{Device, Element, Result, Tensor, TensorRef, kernel};

#[kernel]
fn eye<T: Number>(#[index] [row, column]: [usize; 2]) -> T {
    (row == column).cast()
}

#[kernel]
fn arange<T: Number>(#[index] position: usize) -> T {
    position.cast()
}

/// `start` and `step` are in `unit`s, which are 2 where the distance to the end would overflow.
#[kernel]
fn linspace<T: RealFloat>(
    #[index] position: usize,
    start: f64,
    step: f64,
    unit: f64,
    last: usize,
    end: f64,
) -> T {
    T::of(match position {
        0 => start * unit,
        _ if position == last => end,
        _ => (start + position as f64 * step) * unit,
    })
}

impl Device {
    /// Memory for a row-major result, all of which the caller then writes.
    pub(crate) fn uninitialised<T: Element>(&self, shape: &[usize]) -> Result<Tensor<T>> {
        self.allocate(T::DTYPE, shape).map(Tensor::new)
    }

    /// A new row-major tensor that `fill` writes whole.
    pub(crate) fn filled<T: Element>(
        &self,
        shape: &[usize],
        fill: impl FnOnce(&mut TensorRef<T>) -> Result<()>,
    ) -> Result<Tensor<T>> {
        let mut tensor = self.uninitialised(shape)?;
        fill(&mut tensor).map(|()| tensor)
    }

    /// # Safety
    ///
    /// No element is read before it has been written.
    #[doc(hidden)]
    pub unsafe fn unwritten<T: Element>(&self, shape: &[usize]) -> Result<Tensor<T>> {
        self.uninitialised(shape)
    }

    /// A new tensor with one value everywhere.
    pub fn full<T: Element>(&self, shape: impl AsRef<[usize]>, value: T) -> Result<Tensor<T>> {
        self.filled(shape.as_ref(), |tensor| tensor.fill(value))
    }

    /// A new tensor of ones.
    pub fn ones<T: Number>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.full(shape, T::ONE)
    }

    /// The identity matrix.
    pub fn eye<T: Number>(&self, size: usize) -> Result<Tensor<T>> {
        self.filled(&[size, size], TensorRef::fill_eye)
    }

    /// The numbers from 0 to `len - 1`, each [cast](Cast::cast) to `T`.
    pub fn arange<T: Number>(&self, len: usize) -> Result<Tensor<T>> {
        self.filled(&[len], TensorRef::fill_arange)
    }

    /// `len` evenly spaced numbers, of which the first is `start` and any other last is `end`.
    pub fn linspace<T: RealFloat>(&self, start: T, end: T, len: usize) -> Result<Tensor<T>> {
        self.filled(&[len], |tensor| tensor.fill_linspace(start, end))
    }
}

impl<T: Number> TensorRef<T> {
    /// Sets a matrix's diagonal to one and the rest to zero. It need not be square.
    pub fn fill_eye(&mut self) -> Result<()> {
        eye::with().collect_into(self)
    }

    /// Sets the elements to those of [`Device::arange`], in row-major order.
    pub fn fill_arange(&mut self) -> Result<()> {
        arange::with().collect_into(self)
    }
}

impl<T: RealFloat> TensorRef<T> {
    /// Sets the elements to those of [`Device::linspace`], in row-major order.
    pub fn fill_linspace(&mut self, start: T, end: T) -> Result<()> {
        if self.len() <= 1 {
            return self.fill(start);
        }
        let (start, end, last): (f64, f64, _) = (start.cast(), end.cast(), self.len() - 1);
        let unit = if (end - start).is_finite() { 1.0 } else { 2.0 };
        let step = (end / unit - start / unit) / last as f64;
        linspace::with(start / unit, step, unit, last, end).collect_into(self)
    }
}

//! Arrays that stay on one device. The typed layer is thin: the work is in non-generic code.

mod axes;
mod internal;
mod views;

pub use axes::{Indexing, broadcast_together, meshgrid};

use crate::device::{Buffer, Storage, View, lend, lend_mut, new_array};
use crate::{Device, Element, Result};
use anyaccel_core::{Region, bail, ops};
use ndarray::{ArrayD, ArrayRef, Dimension};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

/// A [`View`] whose lifetime the wrapping type tracks.
#[derive(Clone, Copy)]
struct RawView {
    storage: NonNull<Storage>,
    region: Region,
}

// SAFETY: it stands for a `&Storage`, which is `Sync`.
unsafe impl Send for RawView where Storage: Sync {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawView where Storage: Sync {}

/// An array on a device that owns its memory, in row-major order. Its methods are on [`TensorRef`].
///
/// Dropping it does not wait: the memory is freed after the work that uses it.
pub struct Tensor<T> {
    raw: RawView,
    storage: Arc<Storage>,
    element: PhantomData<T>,
}

/// Some of a tensor's elements, to read.
#[derive(Clone, Copy)]
pub struct TensorView<'a, T> {
    raw: RawView,
    borrow: PhantomData<&'a T>,
}

/// Some of a tensor's elements, to read and write. No element appears twice.
pub struct TensorViewMut<'a, T> {
    raw: RawView,
    borrow: PhantomData<&'a mut T>,
}

/// Elements to read, which are either a view or a copy. It comes from [`to_shape`](TensorRef::to_shape).
pub struct TensorCow<'a, T> {
    raw: RawView,
    copy: Option<Tensor<T>>,
    borrow: PhantomData<&'a T>,
}

/// What [`Tensor`], [`TensorView`], [`TensorViewMut`] and [`TensorCow`] dereference to. Take `&TensorRef<T>` for
/// an input and `&mut TensorRef<T>` for an output.
///
/// Operations return once they are queued. Their operands must be on one device, or they fail with
/// [`DeviceMismatch`](crate::ErrorKind::DeviceMismatch). A call that is refused leaves its output
/// as it was; one that fails part-way poisons the output's tensor until all of it is overwritten.
///
/// ```
/// use anyaccel::{Device, Result, TensorRef, ndarray::{array, s}};
///
/// fn centre(rows: &mut TensorRef<f32>) -> Result<()> {
///     let mean = rows.mean_axes([0])?;
///     rows.sub_assign(&mean)
/// }
///
/// let mut x = Device::auto()?.upload(&array![[9.0, 9.0], [1.0, 2.0], [3.0, 6.0]])?;
/// centre(&mut x.slice_mut(s![1.., ..])?)?;
/// assert_eq!(x.download()?, array![[9.0, 9.0], [-1.0, -2.0], [1.0, 2.0]].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
// Unsized, so that `mem::swap` cannot move a view into a type that outlives its memory.
#[repr(C)]
pub struct TensorRef<T> {
    raw: RawView,
    element: PhantomData<T>,
    unsized_tail: [()],
}

impl<T> Tensor<T> {
    /// The buffer's elements are initialised values of `T`.
    pub(crate) fn new(Buffer { storage, region }: Buffer) -> Self {
        Self {
            raw: RawView { storage: NonNull::from(&*storage), region },
            storage,
            element: PhantomData,
        }
    }

    pub(crate) fn into_buffer(self) -> Buffer {
        Buffer { storage: self.storage, region: self.raw.region }
    }
}

impl Device {
    /// Copies an array with any strides into a new row-major tensor.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) for more than 8 axes.
    pub fn upload<T: Element, D: Dimension>(&self, array: &ArrayRef<T, D>) -> Result<Tensor<T>> {
        let host = lend(array)?;
        let buffer = self.allocate(T::DTYPE, host.shape())?;
        // SAFETY: `array` is borrowed for the call, and the buffer is new.
        unsafe { buffer.view().upload(&host)? };
        Ok(Tensor::new(buffer))
    }

    /// A new row-major tensor of zeros.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) for more than 8 axes.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.allocate_zeros(T::DTYPE, shape.as_ref()).map(Tensor::new)
    }
}

macro_rules! derefs {
    ($($type:ty),*; mutable: $($mutable:ty),*) => {
        $(impl<T> Deref for $type {
            type Target = TensorRef<T>;

            fn deref(&self) -> &TensorRef<T> {
                // SAFETY: a `TensorRef` is a `RawView` followed by nothing.
                unsafe { &*(ptr::slice_from_raw_parts(&raw const self.raw, 0) as *const TensorRef<T>) }
            }
        }

        impl<T: Element> fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        })*

        $(impl<T> DerefMut for $mutable {
            fn deref_mut(&mut self) -> &mut TensorRef<T> {
                // SAFETY: as for `deref`, and these types have the right to write.
                unsafe { &mut *(ptr::slice_from_raw_parts_mut(&raw mut self.raw, 0) as *mut TensorRef<T>) }
            }
        })*
    };
}
derefs!(Tensor<T>, TensorView<'_, T>, TensorViewMut<'_, T>, TensorCow<'_, T>; mutable: Tensor<T>, TensorViewMut<'_, T>);

impl<'a, T> TensorView<'a, T> {
    pub(crate) fn into_untyped(self) -> View<'a> {
        // SAFETY: the view borrows the storage for `'a`.
        View { storage: unsafe { self.raw.storage.as_ref() }, region: self.raw.region }
    }
}

impl<T: Element> TensorRef<T> {
    pub(crate) fn untyped(&self) -> View<'_> {
        // SAFETY: whatever `self` was reached through owns or borrows the storage.
        View { storage: unsafe { self.raw.storage.as_ref() }, region: self.raw.region }
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.untyped().device()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.raw.region.shape()
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.raw.region.strides()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.region.layout().len()
    }

    /// Whether an axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the elements to a new row-major tensor on the same device.
    pub fn try_clone(&self) -> Result<Tensor<T>> {
        self.to(self.device())
    }

    /// Copies the elements to a new row-major tensor on any device, by the pair's
    /// [strategy](Device::copy_strategy).
    pub fn to(&self, device: &Device) -> Result<Tensor<T>> {
        self.untyped().to(device).map(Tensor::new)
    }

    /// [`to`](Self::to) into an output on any device.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the shapes differ.
    pub fn copy_to(&self, output: &mut Self) -> Result<()> {
        // SAFETY: the borrows give the right to write one and keep writers from the other.
        unsafe { output.untyped().receive(&self.untyped()) }
    }

    /// Queues the work behind a [pending](crate#fusion) tensor, and does not wait for it. Whatever reads the tensor does
    /// that too, so this is only for timing a loop, or for keeping a GPU busy while the host does something else.
    #[doc(alias = "eval")]
    pub fn evaluate(&self) -> Result<()> {
        self.untyped().storage.compute()
    }

    /// Blocks until the last write to this tensor has finished.
    ///
    /// # Errors
    ///
    /// The failure of any operation that the tensor was computed by.
    pub fn wait(&self) -> Result<()> {
        self.untyped().storage.wait()
    }

    /// [`wait`](Self::wait) for at most `timeout`. Returns whether the tensor is ready.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        crate::device::poll(timeout, &|| self.is_ready())
    }

    /// Whether [`wait`](Self::wait) would return at once. It fails as that would.
    pub fn is_ready(&self) -> Result<bool> {
        self.untyped().storage.is_ready()
    }

    /// Copies another tensor's elements here.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if `source` does not broadcast to this shape.
    pub fn assign(&mut self, source: &Self) -> Result<()> {
        // SAFETY: the borrows give the right to write one and keep writers from the other.
        unsafe { self.untyped().assign(&source.untyped()) }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        // SAFETY: the borrow gives the right to write.
        unsafe { self.untyped().submit(&ops::fill(&self.untyped().operand()?, value), &[]) }
    }

    /// Copies a host array here: [`Device::upload`] without the allocation.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the shapes differ.
    pub fn upload_from<D: Dimension>(&mut self, array: &ArrayRef<T, D>) -> Result<()> {
        self.check_host_shape(array.shape())?;
        // SAFETY: the borrows keep `array` valid and give the right to write.
        unsafe { self.untyped().upload(&lend(array)?) }
    }

    /// Waits for the elements and copies them to a new array.
    ///
    /// # Errors
    ///
    /// The failure of any operation that these elements were computed by.
    pub fn download(&self) -> Result<ArrayD<T>> {
        let mut array = new_array(self.shape())?;
        self.download_into(&mut array)?;
        Ok(array)
    }

    /// [`download`](Self::download) into an array with any strides.
    ///
    /// # Errors
    ///
    /// Also [`InvalidShape`](crate::ErrorKind::InvalidShape) if the shapes differ.
    pub fn download_into<D: Dimension>(&self, array: &mut ArrayRef<T, D>) -> Result<()> {
        self.check_host_shape(array.shape())?;
        // SAFETY: `array` is borrowed mutably, and the device holds values of `T`.
        unsafe { self.untyped().download(&lend_mut(array)?) }
    }

    /// Waits for the only element and returns it.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless there is exactly one.
    pub fn item(&self) -> Result<T> {
        match (self.len() == 1)
            .then(|| self.download())
            .transpose()?
            .as_ref()
            .and_then(|array| array.first())
        {
            Some(&element) => Ok(element),
            None => {
                bail!(InvalidShape, "a tensor of shape {:?} is not a single element", self.shape())
            }
        }
    }

    fn check_host_shape(&self, shape: &[usize]) -> Result<()> {
        if shape != self.shape() {
            bail!(InvalidShape, "the tensor has shape {:?}, but the array {shape:?}", self.shape());
        }
        Ok(())
    }
}

impl<T: Element> fmt::Debug for TensorRef<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}>{:?} on {}", T::DTYPE, self.shape(), self.device())
    }
}

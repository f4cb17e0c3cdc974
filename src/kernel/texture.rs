//! Arrays that kernels read between their elements.

use super::launch::{Given, Pending};
use super::{Edge, Filter};
use crate::{Result, TensorRef};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::kernel::{Row, Texels};
use anyaccel_core::ops::Argument;
use anyaccel_core::{Dims, bail, error, ir};
use anyaccel_kernels::__private::{Resource, Sample, Shape};
use ndarray::{ArrayRef, ArrayViewMutD, Dim, Dimension};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The longest axis that every GPU takes, for one, two and three axes.
const MAX_LEN: [usize; 3] = [65_536, 65_536, 4096];

/// An unchanging array of `f32` with one to three axes, which a kernel samples at any coordinates.
///
/// It belongs to no device. Each GPU makes its own copy on first use, which counts towards its memory
/// limit. Once the texture and its clones are dropped, the GPU frees that when it next needs room,
/// loads a texture or reports its [memory](crate::Device::memory).
///
/// ```
/// use anyaccel::kernel::{Edge, Filter, Texture};
/// use anyaccel::{Device, ndarray::array};
///
/// #[anyaccel::kernel]
/// fn look_up(x: &f32, table: &Texture<1>) -> f32 {
///     table.sample([*x])
/// }
///
/// let table = Texture::new(&array![0.0, 10.0, 40.0], Filter::Linear, Edge::Clamp)?;
/// let x = Device::auto()?.upload(&array![0.5, 7.0])?;
/// assert_eq!(look_up::launch(&x, &table)?.download()?, array![5.0, 40.0].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[derive(Clone)]
#[repr(transparent)]
pub struct Texture<const N: usize>(Arc<Texels>);

impl<const N: usize> Texture<N> {
    /// Copies an array with any strides.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if an axis is empty, or longer than 65,536
    /// (4096 with three axes).
    pub fn new(values: &ArrayRef<f32, Dim<[usize; N]>>, filter: Filter, edge: Edge) -> Result<Self>
    where
        Dim<[usize; N]>: Dimension,
    {
        Self::filled(values.shape(), filter, edge, |mut copy| {
            copy.assign(values);
            Ok(())
        })
    }

    /// Waits for a tensor on any device, and copies it.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), and also unless it has `N` axes.
    pub fn from_tensor(values: &TensorRef<f32>, filter: Filter, edge: Edge) -> Result<Self> {
        Self::filled(values.shape(), filter, edge, |mut copy| values.download_into(&mut copy))
    }

    fn filled(
        shape: &[usize],
        filter: Filter,
        edge: Edge,
        fill: impl FnOnce(ArrayViewMutD<'_, f32>) -> Result<()>,
    ) -> Result<Self> {
        const { assert!(matches!(N, 1..=3), "a texture has one, two or three axes") };
        let most = MAX_LEN[N - 1];
        if shape.len() != N || !shape.iter().all(|len| (1..=most).contains(len)) {
            bail!(
                InvalidShape,
                "this texture must have {N} axes of 1 to {most} elements, not shape {shape:?}"
            );
        }
        let mut values = zeroed_vec(shape.iter().product())?;
        fill(
            ArrayViewMutD::from_shape(shape, &mut values)
                .map_err(|cause| error!(InvalidShape, "{cause}"))?,
        )?;
        Ok(Self(Arc::new(Texels { shape: Dims::checked(shape)?, values, filter, edge })))
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.0.shape[axis])
    }

    /// The value at a point, given as an index is: `[2.0, 3.0]` is the element `[2, 3]`. NaN counts
    /// as 0, and so does an infinity where the texture repeats.
    #[inline]
    pub fn sample(&self, point: [f32; N]) -> f32 {
        self.0.sample(point)
    }
}

impl<const N: usize> Sample<N> for Texture<N> {
    #[inline(always)]
    fn sample(&self, point: [f32; N]) -> f32 {
        Self::sample(self, point)
    }
}

impl<const N: usize> Shape<N> for Texture<N> {
    #[inline(always)]
    fn shape(&self) -> [usize; N] {
        Self::shape(self)
    }
}

impl<const N: usize> Given for Texture<N> {
    type As<'a> = &'a Self;

    fn give<'a>(launch: &mut Pending<'a>, given: &'a Self) {
        launch.push(Argument::Texture(given.0.clone()), None);
    }
}

impl<const N: usize> Resource for Texture<N> {
    fn ir_type() -> ir::Type {
        ir::Type::Texture(N)
    }

    #[inline(always)]
    unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self> {
        // SAFETY: the slot is the `Arc` that `give` gave, and this type is only that.
        unsafe { &*row.slots[parameter].cast::<Self>() }
    }
}

impl<const N: usize> fmt::Debug for Texture<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture{:?} ({:?}, {:?})", self.0.shape, self.0.filter, self.0.edge)
    }
}

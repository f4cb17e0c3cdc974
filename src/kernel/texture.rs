//! Arrays that kernels read between their elements.

use super::launch::{Given, Pending};
use super::{Edge, Filter};
use crate::{DType, Element, Result, TensorRef};
use anyaccel_core::host_memory::zeroed_vec;
use anyaccel_core::kernel::{Row, TexelValues, Texels};
use anyaccel_core::ops::Argument;
use anyaccel_core::{Dims, bail, error, ir};
use anyaccel_kernels::__private::{Resource, Sample, Shape};
use ndarray::{ArrayRef, ArrayViewMutD, Dim, Dimension};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The longest axis that every GPU takes, for one, two and three axes.
const MAX_LEN: [usize; 3] = [65_536, 65_536, 4096];

/// What a texture's elements are made of: `f32`, or `u8`, which is sampled as a fraction of 255.
pub trait Texel: Element + Default {
    #[doc(hidden)]
    fn gather(values: Vec<Self>) -> TexelValues;
}

impl Texel for f32 {
    fn gather(values: Vec<Self>) -> TexelValues {
        TexelValues::Floats(values)
    }
}

impl Texel for u8 {
    fn gather(values: Vec<Self>) -> TexelValues {
        TexelValues::Bytes(values)
    }
}

/// An unchanging array with one to three axes, which a kernel samples at any coordinates. Each element has 1, 2 or 4
/// channels, and with several a sample is an array of `f32`.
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
pub struct Texture<const N: usize, const CHANNELS: usize = 1>(Arc<Texels>);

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
        Self::from_texels(values, filter, edge)
    }

    /// Waits for a tensor on any device, and copies it.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), and also unless it has `N` axes.
    pub fn from_tensor(values: &TensorRef<f32>, filter: Filter, edge: Edge) -> Result<Self> {
        Self::from_texel_tensor(values, filter, edge)
    }
}

impl<const N: usize, const CHANNELS: usize> Texture<N, CHANNELS> {
    /// Copies an array of floats or bytes with any strides, whose last axis is the channels. One channel needs no axis.
    /// With bytes, an [`Edge::Border`] is rounded to a fraction of 255 too.
    ///
    /// ```
    /// use anyaccel::kernel::{Edge, Filter, Texture};
    ///
    /// let pixels = anyaccel::ndarray::array![[[255u8, 0, 0, 255], [0, 0, 255, 255]]];
    /// let image = Texture::<2, 4>::from_texels(&pixels, Filter::Linear, Edge::Clamp)?;
    /// assert_eq!(image.sample([0.0, 0.5]), [0.5, 0.0, 0.5, 1.0]);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`new`](Texture::new), and also unless the last axis has `CHANNELS` elements.
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if bytes have a border that is not between 0 and 1.
    pub fn from_texels<T: Texel, D: Dimension>(
        values: &ArrayRef<T, D>,
        filter: Filter,
        edge: Edge,
    ) -> Result<Self> {
        Self::filled(values.shape(), filter, edge, |mut copy| {
            copy.assign(values);
            Ok(())
        })
    }

    /// [`from_texels`](Self::from_texels) for a tensor on any device, which it waits for.
    ///
    /// # Errors
    ///
    /// As for `from_texels`.
    pub fn from_texel_tensor<T: Texel>(
        values: &TensorRef<T>,
        filter: Filter,
        edge: Edge,
    ) -> Result<Self> {
        Self::filled(values.shape(), filter, edge, |mut copy| values.download_into(&mut copy))
    }

    fn filled<T: Texel>(
        whole: &[usize],
        filter: Filter,
        mut edge: Edge,
        fill: impl FnOnce(ArrayViewMutD<'_, T>) -> Result<()>,
    ) -> Result<Self> {
        const { assert!(matches!(N, 1..=3), "a texture has one, two or three axes") };
        const { assert!(matches!(CHANNELS, 1 | 2 | 4), "a texture has one, two or four channels") };
        let (most, (shape, rest)) = (MAX_LEN[N - 1], whole.split_at(N.min(whole.len())));
        let has_channels = rest == [CHANNELS] || rest.is_empty() && CHANNELS == 1;
        if shape.len() != N || !has_channels || !shape.iter().all(|len| (1..=most).contains(len)) {
            let channels = if CHANNELS > 1 {
                format!(" and one of {CHANNELS} channels")
            } else {
                String::new()
            };
            bail!(
                InvalidShape,
                "this texture must have {N} axes of 1 to {most} elements{channels}, not shape {whole:?}"
            );
        }
        if let (Edge::Border(value), DType::U8) = (&mut edge, T::DTYPE) {
            if !(0.0..=1.0).contains(value) {
                bail!(InvalidArgument, "a texture of bytes has a border from 0 to 1, not {value}");
            }
            *value = (*value * 255.0).round() / 255.0;
        }
        let mut values = zeroed_vec(whole.iter().product())?;
        fill(
            ArrayViewMutD::from_shape(whole, &mut values)
                .map_err(|cause| error!(InvalidShape, "{cause}"))?,
        )?;
        let (shape, values) = (Dims::checked(shape)?, T::gather(values));
        Ok(Self(Arc::new(Texels { shape, channels: CHANNELS, values, filter, edge })))
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.0.shape[axis])
    }
}

macro_rules! samples {
    ($($channels:literal: $value:ty = |$sums:pat_param| $result:expr;)*) => {$(
        impl<const N: usize> Texture<N, $channels> {
            /// The value at a point, given as an index is: `[2.0, 3.0]` is the element `[2, 3]`. NaN counts
            /// as 0, and so does an infinity where the texture repeats.
            #[inline]
            pub fn sample(&self, point: [f32; N]) -> $value {
                let $sums = self.0.sample::<N, $channels>(point, 0);
                $result
            }
        }

        impl<const N: usize> Sample<N> for Texture<N, $channels> {
            type Value = $value;

            #[inline(always)]
            fn sample(&self, point: [f32; N]) -> $value {
                Self::sample(self, point)
            }
        }
    )*};
}
samples!(1: f32 = |[only]| only; 2: [f32; 2] = |all| all; 4: [f32; 4] = |all| all;);

impl<const N: usize, const CHANNELS: usize> Shape<N> for Texture<N, CHANNELS> {
    #[inline(always)]
    fn shape(&self) -> [usize; N] {
        Self::shape(self)
    }
}

impl<const N: usize, const CHANNELS: usize> Given for Texture<N, CHANNELS> {
    type As<'a> = &'a Self;

    fn give<'a>(launch: &mut Pending<'a>, given: &'a Self) {
        launch.push(Argument::Texture(given.0.clone()), None);
    }
}

impl<const N: usize, const CHANNELS: usize> Resource for Texture<N, CHANNELS> {
    fn ir_type() -> ir::Type {
        ir::Type::Texture(N, CHANNELS)
    }

    #[inline(always)]
    unsafe fn read(row: &Row<'_>, parameter: usize) -> impl Deref<Target = Self> {
        // SAFETY: the slot is the `Arc` that `give` gave, and this type is only that.
        unsafe { &*row.slots[parameter].cast::<Self>() }
    }
}

impl<const N: usize, const CHANNELS: usize> fmt::Debug for Texture<N, CHANNELS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture{:?} ({:?}, {:?})", self.0.shape, self.0.filter, self.0.edge)
    }
}

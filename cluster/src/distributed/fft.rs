//! Transforms. Each rank does the axes that it holds whole. For the divided one, the tensor is divided along another meanwhile.

use super::DistributedTensor;
use crate::call::Call;
use anyaccel::num_complex::Complex;
use anyaccel::{Element, FftOptions, Real, Result, Tensor, TensorRef};
use anyaccel_core::bail;

type Transform<'a, T, U> = &'a dyn Fn(&TensorRef<T>, &FftOptions) -> Result<Tensor<U>>;

/// A transform's axes in two groups. Each scales by its own lengths, so together they scale as the whole.
struct Groups {
    whole: FftOptions,
    divided: FftOptions,
    has_whole: bool,
    /// Whether the divided axis is the one that a real transform halves.
    ends_with_divided: bool,
}

impl<T: Element> DistributedTensor<T> {
    /// Runs `transform` with one rank's whole tensor, and otherwise `in_groups`.
    fn transform<U: Element>(
        &self,
        name: &'static str,
        (options, transform): (&FftOptions, Transform<'_, T, U>),
        in_groups: impl FnOnce(&mut Call<'_>, Groups) -> Result<DistributedTensor<U>>,
    ) -> Result<DistributedTensor<U>> {
        self.cluster().call(name, |call| {
            if self.shape().len() < 2 {
                bail!(
                    InvalidShape,
                    "a transform of a divided tensor needs two or more axes, not shape {:?}",
                    self.shape()
                );
            }
            let axes = options.resolve_axes(self.shape())?;
            call.agree(format_args!("{:?} {} with {options:?}", T::DTYPE, self.division))?;
            if self.cluster().size() == 1 || !axes.contains(&self.axis()) {
                return self.resized(transform(&self.local, options)?);
            }
            let whole = Vec::from_iter(axes.iter().copied().filter(|&axis| axis != self.axis()));
            in_groups(
                call,
                Groups {
                    has_whole: !whole.is_empty(),
                    whole: options.clone().axes(whole),
                    divided: options.clone().axes([self.axis()]),
                    ends_with_divided: axes.last() == Some(&self.axis()),
                },
            )
        })
    }

    /// With one rank, even the divided axis may change its length.
    fn resized<U: Element>(&self, local: Tensor<U>) -> Result<DistributedTensor<U>> {
        let mut division = self.division.clone();
        if self.cluster().size() == 1 {
            division.shape[division.axis] = local.shape()[division.axis];
        }
        division.around(local)
    }

    fn along_divided<U: Element>(
        &self,
        call: &mut Call<'_>,
        groups: &Groups,
        transform: Transform<'_, T, U>,
    ) -> Result<DistributedTensor<U>> {
        let others = (0..self.shape().len()).filter(|&axis| axis != self.axis());
        let longest =
            others.rev().max_by_key(|&axis| self.shape()[axis]).expect("there are two axes");
        let turned =
            self.redistribute_in(call, longest)?.map(|own| transform(own, &groups.divided))?;
        turned.redistribute_in(call, self.axis())
    }

    fn along_whole<U: Element>(
        &self,
        groups: &Groups,
        transform: Transform<'_, T, U>,
    ) -> Result<DistributedTensor<U>> {
        self.map(|own| transform(own, &groups.whole))
    }
}

impl<T: Real> DistributedTensor<Complex<T>> {
    /// [`TensorRef::fft_with`] of the whole tensor, divided as this one is.
    ///
    /// # Errors
    ///
    /// Also [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) if it has only one axis.
    #[doc(alias("fft2", "fftn"))]
    pub fn fft_with(&self, options: &FftOptions) -> Result<Self> {
        self.complex("fft", options, &TensorRef::fft_with)
    }

    /// The inverse of [`fft_with`](Self::fft_with).
    #[doc(alias("ifft2", "ifftn"))]
    pub fn ifft_with(&self, options: &FftOptions) -> Result<Self> {
        self.complex("ifft", options, &TensorRef::ifft_with)
    }

    fn complex(
        &self,
        name: &'static str,
        options: &FftOptions,
        transform: Transform<'_, Complex<T>, Complex<T>>,
    ) -> Result<Self> {
        self.transform(name, (options, transform), |call, groups| {
            self.along_divided(call, &groups, transform)?.into_transformed(&groups, transform)
        })
    }

    fn into_transformed(
        self,
        groups: &Groups,
        transform: Transform<'_, Complex<T>, Complex<T>>,
    ) -> Result<Self> {
        if groups.has_whole { self.along_whole(groups, transform) } else { Ok(self) }
    }

    /// The inverse of [`rfft_with`](DistributedTensor::rfft_with), with `len` samples along the axis that is listed last.
    #[doc(alias("irfft2", "irfftn"))]
    pub fn irfft_with(&self, len: usize, options: &FftOptions) -> Result<DistributedTensor<T>> {
        let real =
            &|own: &TensorRef<Complex<T>>, options: &FftOptions| own.irfft_with(len, options);
        self.transform("irfft", (options, real), |call, groups| match groups.ends_with_divided {
            true if groups.has_whole => {
                self.along_whole(&groups, &TensorRef::ifft_with)?.along_divided(call, &groups, real)
            }
            true => self.along_divided(call, &groups, real),
            false => {
                self.along_divided(call, &groups, &TensorRef::ifft_with)?.along_whole(&groups, real)
            }
        })
    }
}

impl<T: Real> DistributedTensor<T> {
    /// [`TensorRef::rfft_with`] of the whole tensor. It fails as [`fft_with`](DistributedTensor::fft_with) does.
    #[doc(alias("rfft2", "rfftn"))]
    pub fn rfft_with(&self, options: &FftOptions) -> Result<DistributedTensor<Complex<T>>> {
        let real = &TensorRef::rfft_with;
        self.transform("rfft", (options, real), |call, groups| match groups.ends_with_divided {
            true => self
                .along_divided(call, &groups, real)?
                .into_transformed(&groups, &TensorRef::fft_with),
            false => {
                self.along_whole(&groups, real)?.along_divided(call, &groups, &TensorRef::fft_with)
            }
        })
    }
}

//! Reductions over any axes, of a tensor's elements or of a kernel's return values.

use super::axes::{Listed, ReducedAxes};
use super::lanes::{Reduced, result_shape};
use crate::device::{Buffer, View};
use crate::kernel::launch::Pending;
use crate::kernel::{Analytic, Launch, Number, Ordered};
use crate::{DType, Device, Element, Result, Tensor, TensorRef};
use anyaccel_core::kernel::{MAX_STATE_BYTES, Reducer};
use anyaccel_core::{Address, Layout, Operand, Region, bail, ops};
use anyaccel_kernels::reducers::{all, extreme, norm, position, product, scaled_norm, sum};

impl<T: Element> TensorRef<T> {
    pub(super) fn elements(&self) -> Launch<'_, T> {
        Pending::elements(self.untyped()).into_launch()
    }
}

#[derive(Clone, Copy)]
struct Reduction {
    name: &'static str,
    reducer: &'static dyn Reducer,
    needs_values: bool,
}

impl Reduction {
    /// `None` reduces every axis.
    fn collect(self, launch: Pending<'_>, listed: Option<Listed>) -> Result<Buffer> {
        let (device, shape) = (launch.device(None)?, launch.shape(None)?);
        let Reduced { axes, shape: result, count } =
            Reduced::new(self.name, &shape, listed.as_ref())?;
        if count > 0 && launch.program.threads.is_none() {
            let with_ones = Layout::contiguous(&result_shape(&shape, &axes, true))?;
            let region = Region::new(self.reducer.output(), with_ones);
            let output = launch.collect_as(&shape, region, Some((self.reducer, axes)))?;
            return Ok(Buffer {
                region: region.with_layout(Layout::contiguous(&result)?),
                ..output
            });
        }
        let output = device.allocate(self.reducer.output(), &result)?;
        // SAFETY: the output is new, and has the reducer's type.
        unsafe { self.write(launch, listed.as_ref(), output.view()) }.map(|()| output)
    }

    /// # Safety
    ///
    /// The caller has the right to write the output, which has the reducer's type.
    unsafe fn write(
        self,
        launch: Pending<'_>,
        listed: Option<&Listed>,
        output: View<'_>,
    ) -> Result<()> {
        let shape = launch.shape(None)?;
        if let (Some(_), Some(dtype)) = (launch.program.threads, launch.program.returns) {
            // A block's threads are busy with the block's own work, so its results are reduced afterwards.
            let returned = launch.collect(dtype)?;
            // SAFETY: the caller answers for the output.
            return unsafe { self.write(Pending::elements(returned.view()), listed, output) };
        }
        let Reduced { axes, shape: result, count } = Reduced::new(self.name, &shape, listed)?;
        let with_ones = result_shape(&shape, &axes, true);
        if output.region.shape() != &*with_ones {
            ops::check_output(&output.outline(), &result)?;
        }
        let output =
            output.with(output.region.with_layout(output.region.layout().reshape(&with_ones)?));
        let has_no_values = count == 0;
        if has_no_values && self.needs_values {
            bail!(
                InvalidShape,
                "there is no {} of nothing: axes {axes:?} of shape {shape:?} are empty",
                self.name
            );
        }
        // SAFETY: the caller answers for the output, of which this is only another shape.
        unsafe {
            launch.submit(&shape, Some((output, Some((self.reducer, axes)))))?;
            if has_no_values { self.fill_empty(output.device(), output) } else { Ok(()) }
        }
    }

    /// # Safety
    ///
    /// As for [`write`](Self::write).
    unsafe fn fill_empty(self, device: &Device, output: View<'_>) -> Result<()> {
        let (mut state, mut result) = ([0u64; MAX_STATE_BYTES / 8], [0u64; 2]);
        let value = device.allocate(self.reducer.output(), &[])?;
        // SAFETY: the arrays can hold any state and any element, the temporary is new, and the
        // caller has the right to write the output.
        unsafe {
            self.reducer.start(state.as_mut_ptr().cast(), 1);
            self.reducer.finish(state.as_ptr().cast(), 1, 0, (result.as_mut_ptr().cast(), 1));
            value.view().upload(&Operand::new(
                Address::new(result.as_ptr()),
                self.reducer.output(),
                Layout::default(),
            ))?;
            output.assign(&value.view())
        }
    }
}

impl<R: Element> Launch<'_, R> {
    /// Combines the return values with a reducer of `R`s whose results are `O`s.
    pub(super) fn reduced<O: Element>(
        self,
        name: &'static str,
        reducer: &'static dyn Reducer,
        listed: Option<Listed>,
    ) -> Result<Tensor<O>> {
        assert_eq!(reducer.output(), O::DTYPE);
        Reduction { name, reducer, needs_values: false }
            .collect(self.pending, listed)
            .map(Tensor::new)
    }
}

impl<R: Number> Launch<'_, R> {
    /// [`sum_axes`](Self::sum_axes), in which integers wrap in their own type.
    pub(super) fn sum_in_own_type<A>(self, axes: impl ReducedAxes<A>) -> Result<Tensor<R>> {
        self.reduced("sum", sum::get::<R, R::Wide, R, false>(), Some(axes.listed()))
    }
}

/// Gives launches and tensors each reduction in three forms.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        impl[$($generics:tt)*] $element:ty: $name:ident, $axes:ident, $into:ident -> $result:ty = $reducer:expr, needs_values: $needs:literal;
    )*) => {$(
        // So that only programs which use it compile its loops.
        #[inline]
        fn $name<$($generics)*>(_: &Launch<'_, $element>) -> Reduction {
            Reduction { name: stringify!($name), reducer: $reducer, needs_values: $needs }
        }

        impl<$($generics)*> Launch<'_, $element> {
            #[doc = concat!("Runs the kernel, and gives the [`", stringify!($name), "`](TensorRef::", stringify!($name), ") of what it returns, which is never stored.")]
            #[inline]
            pub fn $name(self) -> Result<Tensor<$result>> {
                $name(&self).collect(self.pending, None).map(Tensor::new)
            }

            #[doc = concat!("The same as [`", stringify!($axes), "`](TensorRef::", stringify!($axes), ") of what the kernel returns.")]
            #[inline]
            pub fn $axes<A>(self, axes: impl ReducedAxes<A>) -> Result<Tensor<$result>> {
                $name(&self).collect(self.pending, Some(axes.listed())).map(Tensor::new)
            }

            #[doc = concat!("The same as [`", stringify!($into), "`](TensorRef::", stringify!($into), ") of what the kernel returns.")]
            #[inline]
            pub fn $into<A>(self, axes: impl ReducedAxes<A>, output: &mut TensorRef<$result>) -> Result<()> {
                // SAFETY: the borrow gives the right to write the output, and the table below pairs its type with the reducer.
                unsafe { $name(&self).write(self.pending, Some(&axes.listed()), output.untyped()) }
            }
        }

        impl<$($generics)*> TensorRef<$element> {
            $(#[$doc])*
            ///
            /// The result has no axes and stays on the device; [`item`](Self::item) waits for it.
            #[inline]
            pub fn $name(&self) -> Result<Tensor<$result>> {
                self.elements().$name()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") over some axes, which the result lacks unless they are inside [`Keep`](crate::Keep). A negative axis counts from the end.")]
            ///
            /// # Errors
            ///
            /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if an axis is missing or named twice.
            #[inline]
            pub fn $axes<A>(&self, axes: impl ReducedAxes<A>) -> Result<Tensor<$result>> {
                self.elements().$axes(axes)
            }

            #[doc = concat!("[`", stringify!($axes), "`](Self::", stringify!($axes), ") into an output, which lacks the axes or has them with length 1.")]
            #[inline]
            pub fn $into<A>(&self, axes: impl ReducedAxes<A>, output: &mut TensorRef<$result>) -> Result<()> {
                self.elements().$into(axes, output)
            }
        }
    )*};
}

reductions! {
    /// The sum of the elements. Floats are added in double precision, and integers in a wrapping `i64`.
    impl[T: Number] T: sum, sum_axes, sum_into -> T::Sum = sum::get::<T, T::Wide, T::Sum, false>(), needs_values: false;
    /// The product of the elements, in double precision or a wrapping `i64`. It overflows only if the result does.
    impl[T: Number] T: prod, prod_axes, prod_into -> T::Sum = product::get::<T, T::Wide, T::Sum>(), needs_values: false;
    /// The mean of the elements, added in double precision. That of none is NaN.
    impl[T: Number] T: mean, mean_axes, mean_into -> T::Mean =
        sum::get::<T, <T::Mean as Number>::Wide, T::Mean, true>(), needs_values: false;
    /// The least element, or NaN if there is one. With no elements it is an error.
    impl[T: Ordered] T: min, min_axes, min_into -> T = extreme::get::<T, false>(), needs_values: true;
    /// The greatest element, or NaN if there is one. With no elements it is an error.
    impl[T: Ordered] T: max, max_axes, max_into -> T = extreme::get::<T, true>(), needs_values: true;
    /// Where the [`min`](Self::min) first is, counted row-major through the reduced axes.
    impl[T: Ordered] T: argmin, argmin_axes, argmin_into -> i64 = position::get::<T, false>(), needs_values: true;
    /// Where the [`max`](Self::max) first is, counted row-major through the reduced axes.
    impl[T: Ordered] T: argmax, argmax_axes, argmax_into -> i64 = position::get::<T, true>(), needs_values: true;
    /// The root of the sum of the squared absolute values. Nothing overflows or underflows on the way.
    impl[T: Analytic] T: norm, norm_axes, norm_into -> T::Part =
        if const { matches!(T::DTYPE.real(), DType::F64) } { scaled_norm::get::<T>() } else { norm::get::<T>() }, needs_values: false;
    /// How many elements are true.
    #[doc(alias = "count_nonzero")]
    impl[] bool: count, count_axes, count_into -> i64 = sum::get::<bool, i64, i64, false>(), needs_values: false;
    /// Whether an element is true.
    impl[] bool: any, any_axes, any_into -> bool = sum::get::<bool, i64, bool, false>(), needs_values: false;
    /// Whether no element is false.
    impl[] bool: all, all_axes, all_into -> bool = all::get(), needs_values: false;
}

//! Reductions across the divided axis. Every rank gets the whole result, with the same bits.

use super::DistributedTensor;
use crate::call::Call;
use anyaccel::kernel::{Analytic, Cast, Number, Ordered};
use anyaccel::{Element, ReducedAxes, Reduction, Result, Tensor, kernel};
use anyaccel_core::{Dims, bail, resolve_axes};

/// A rank's share of a sum stays in this type, so that it neither overflows nor rounds where the whole would not.
#[kernel]
fn widened<T: Number, W: Number>(x: &T) -> W {
    (*x).cast()
}

#[kernel]
fn divide<W: Number>(sum: &mut W, count: f64) {
    *sum /= count.cast::<W>();
}

/// The axes of a reduction, among which is the divided one.
struct Across {
    axes: Dims<usize>,
    /// How many elements each result is of.
    count: usize,
    /// The result's shape, with the reduced axes left out.
    rest: Dims<usize>,
}

impl<T: Element> DistributedTensor<T> {
    /// `finish` gives the result without the reduced axes.
    fn reduce<A, U: Element>(
        &self,
        name: &'static str,
        axes: impl ReducedAxes<A>,
        finish: impl FnOnce(&mut Call<'_>, &Across) -> Result<Tensor<U>>,
    ) -> Result<Tensor<U>> {
        let (listed, shape) = (axes.listed(), self.shape());
        self.cluster().call(name, |call| {
            let axes = resolve_axes(shape, &listed.axes)?;
            if !axes.contains(&self.axis()) {
                bail!(InvalidShape, "axes {axes:?} leave out the divided one of {}: reduce each part with `map` and `Keep`", self.division);
            }
            call.agree(format_args!("{:?} {}, over axes {axes:?}", T::DTYPE, self.division))?;
            let kept = |axis: usize| if axes.contains(&axis) { listed.are_kept.then_some(1) } else { Some(shape[axis]) };
            let rest = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
            let across = Across { axes, count: axes.iter().map(|&axis| shape[axis]).product(), rest };
            finish(call, &across)?.into_shape(Vec::from_iter((0..shape.len()).filter_map(kept)))
        })
    }

    fn is_whole(&self) -> bool {
        self.cluster().size() == 1
    }
}

impl<T: Number> DistributedTensor<T> {
    fn wide_sum<W: Number>(&self, call: &mut Call<'_>, across: &Across) -> Result<Tensor<W::Sum>> {
        let mut sums = widened::with::<T, W>(&self.local).sum_axes(&*across.axes)?;
        self.cluster().all_reduce_in(call, &mut sums, Reduction::Sum).map(|()| sums)
    }
}

impl<T: Ordered> DistributedTensor<T> {
    fn extreme(
        &self,
        call: &mut Call<'_>,
        across: &Across,
        reduction: Reduction,
    ) -> Result<Tensor<T>> {
        let is_least = reduction == Reduction::Min;
        let mut own = match (self.range().is_empty() && across.count > 0, is_least) {
            (true, _) => self
                .local
                .device()
                .full(&*across.rest, if is_least { T::HIGHEST } else { T::LOWEST })?,
            (_, true) => self.local.min_axes(&*across.axes)?,
            (_, false) => self.local.max_axes(&*across.axes)?,
        };
        self.cluster().all_reduce_in(call, &mut own, reduction).map(|()| own)
    }
}

/// Gives each reduction in two forms.
macro_rules! reductions {
    ($(impl[$($generics:tt)*] $element:ty: $name:ident, $axes:ident -> $result:ty, |$this:ident, $call:ident, $across:ident| $body:expr;)*) => {$(
        impl<$($generics)*> DistributedTensor<$element> {
            #[doc = concat!("[`TensorRef::", stringify!($name), "`](anyaccel::TensorRef::", stringify!($name), ") of the whole tensor, on every rank.")]
            pub fn $name(&self) -> Result<Tensor<$result>> {
                self.$axes(0..self.shape().len())
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") over some axes, of which one is the divided one. [`map`](Self::map) reduces others.")]
            pub fn $axes<A>(&self, axes: impl ReducedAxes<A>) -> Result<Tensor<$result>> {
                let $this = self;
                self.reduce(stringify!($name), axes, |$call, $across| match self.is_whole() {
                    true => self.local.$axes(&*$across.axes),
                    false => $body,
                })
            }
        }
    )*};
}

reductions! {
    impl[T: Number] T: sum, sum_axes -> T::Sum, |x, call, across| x.wide_sum::<T::Wide>(call, across)?.cast();
    impl[T: Number] T: mean, mean_axes -> T::Mean, |x, call, across| {
        let mut sums = x.wide_sum::<<T::Mean as Number>::Wide>(call, across)?;
        divide::launch(&mut sums, across.count as f64).and_then(|()| sums.cast())
    };
    impl[T: Ordered] T: min, min_axes -> T, |x, call, across| x.extreme(call, across, Reduction::Min);
    impl[T: Ordered] T: max, max_axes -> T, |x, call, across| x.extreme(call, across, Reduction::Max);
    impl[T: Analytic] T: norm, norm_axes -> T::Part, |x, call, across| {
        let own = x.local.norm_axes(&*across.axes)?.cast::<f64>()?;
        x.cluster().all_gather_in(call, &own.insert_axis(0)?, 0)?.norm_axes([0])?.cast()
    };
    impl[] bool: count, count_axes -> i64, |x, call, across| {
        let mut own = x.local.count_axes(&*across.axes)?;
        x.cluster().all_reduce_in(call, &mut own, Reduction::Sum).map(|()| own)
    };
}

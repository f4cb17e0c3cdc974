//! Running sums. Each invocation takes one segment of a lane, starting from the running sum of the
//! segments' own sums. The order of additions depends on the length alone.

use super::{around, change_reshaped};
use crate::kernel::{Input, Number, Output};
use crate::{AxisIndex, Result, Tensor, TensorRef, kernel};
use anyaccel_core::ops::check_output;
use anyaccel_core::resolve_axis;

/// Short, because a GPU's neighbouring threads read this far apart.
const SEGMENT: usize = 8;
/// With this many lanes side by side, a GPU's threads write neighbouring elements anyway.
const MANY_LANES: usize = 8;

/// The outer index, the segment and the inner index of an invocation.
#[kernel(helper)]
fn locate(position: usize, [_, len, inner]: [usize; 3]) -> [usize; 3] {
    let (lanes, segments) = (position / inner, len.div_ceil(SEGMENT));
    [lanes / segments, lanes % segments, position % inner]
}

#[kernel]
fn segment_sums<T: Number, A: Number>(#[index] position: usize, x: &Input<T, 3>) -> A {
    let [outer, segment, inner] = locate(position, x.shape());
    let mut sum = A::ZERO;
    for i in segment * SEGMENT..x.shape()[1].min((segment + 1) * SEGMENT) {
        sum += x[[outer, i, inner]].cast::<A>();
    }
    sum
}

/// Each invocation owns its segment of the output.
#[kernel]
fn cumsum<T: Number, A: Number, O: Number>(
    #[index] position: usize,
    x: &Input<T, 3>,
    carried: &Input<A, 3>,
    output: &Output<O, 3>,
) {
    let [outer, segment, inner] = locate(position, x.shape());
    let mut sum = if segment == 0 { A::ZERO } else { carried[[outer, segment - 1, inner]] };
    for i in segment * SEGMENT..x.shape()[1].min((segment + 1) * SEGMENT) {
        sum += x[[outer, i, inner]].cast::<A>();
        output.set([outer, i, inner], sum.cast());
    }
}

/// The same additions for one element. That repeats work, but a GPU's writes then coalesce.
#[kernel]
fn one_cumsum<T: Number, A: Number, O: Number>(
    #[index] index: [usize; 3],
    x: &Input<T, 3>,
    carried: &Input<A, 3>,
) -> O {
    let [outer, last, inner] = index;
    let segment = last / SEGMENT;
    let mut sum = if segment == 0 { A::ZERO } else { carried[[outer, segment - 1, inner]] };
    for step in 0..SEGMENT {
        let term = x[[outer, last.min(segment * SEGMENT + step), inner]].cast::<A>();
        sum = if step <= last % SEGMENT { sum + term } else { sum };
    }
    sum.cast()
}

/// Along the middle one of three axes, adding in `A`.
fn scan<T: Number, A: Number, O: Number>(
    x: &TensorRef<T>,
    output: &mut TensorRef<O>,
) -> Result<()> {
    let [outer, len, inner] = around(x.shape(), 1);
    let segments = [outer, len.div_ceil(SEGMENT), inner];
    let carried = if len > SEGMENT {
        let sums = segment_sums::with::<T, A>(x).over(segments).collect()?;
        x.device().filled(&segments, |carried| scan::<A, A, A>(&sums, carried))?
    } else {
        x.device().zeros::<A>([0; 3])?
    };
    if inner < MANY_LANES && !x.device().is_cpu() {
        return one_cumsum::with::<T, A, O>(x, &carried).over(x.shape()).collect_into(output);
    }
    cumsum::with(x, &carried, output).over(segments).run()
}

impl<T: Number> TensorRef<T> {
    /// The running sums along an axis, added as by [`sum`](Self::sum). Every device gives the same bits.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there is no such axis.
    pub fn cumsum(&self, axis: impl AxisIndex) -> Result<Tensor<T::Sum>> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        self.device().filled(self.shape(), |output| self.cumsum_into(axis, output))
    }

    /// [`cumsum`](Self::cumsum) into an output of the same shape.
    pub fn cumsum_into(&self, axis: impl AxisIndex, output: &mut TensorRef<T::Sum>) -> Result<()> {
        let lanes = around(self.shape(), resolve_axis(self.shape(), axis.signed())?);
        check_output(&output.untyped().operand(), self.shape())?;
        let x = self.to_shape(lanes)?;
        change_reshaped(output, &lanes, |output| scan::<T, T::Wide, T::Sum>(&x, output))
    }
}

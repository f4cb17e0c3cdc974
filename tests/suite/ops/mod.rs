//! The array operations, against ndarray, plain loops and values from NumPy.

mod axes;
mod constructors;
mod contractions;
mod elementwise;
mod functions;
mod indexing;
mod networks;
mod numpy_names;
mod rearranging;
mod reductions;
mod searching;
mod signals;
mod softmax;
mod sorting;
mod statistics;
mod temporaries;

use crate::support::devices::is_emulated;
use anyaccel::kernel::Cast;
use anyaccel::ndarray::{ArrayD, Axis};
use anyaccel::{Device, DeviceKind, Element, Result, Tensor};

/// Whether a device can take the cases of hundreds of thousands of elements in reasonable time.
fn is_quick(device: &Device) -> bool {
    device.info().kind() != DeviceKind::Custom && (device.is_cpu() || !is_emulated())
}

#[track_caller]
fn array<T: Element>(tensor: Result<Tensor<T>>) -> ArrayD<T> {
    tensor.unwrap().download().unwrap()
}

fn lanes<T: Clone>(array: &ArrayD<T>, axis: usize) -> Vec<Vec<T>> {
    array.lanes(Axis(axis)).into_iter().map(|lane| lane.to_vec()).collect()
}

/// Each is within `tolerance` of the exact value's size plus `floor`, or is the same infinity or NaN.
#[track_caller]
fn assert_near<T: Element>(
    actual: &[T],
    exact: &[f64],
    [tolerance, floor]: [f64; 2],
    what: impl std::fmt::Debug,
) {
    assert_eq!(actual.len(), exact.len(), "{what:?}");
    for (position, (actual, &exact)) in
        actual.iter().map(|x| x.cast::<f64>()).zip(exact).enumerate()
    {
        let is_near =
            exact.is_finite() && (actual - exact).abs() <= tolerance * (exact.abs() + floor);
        assert!(
            is_near || actual == exact || actual.is_nan() && exact.is_nan(),
            "{actual} for {exact}, at {position} of {what:?}"
        );
    }
}

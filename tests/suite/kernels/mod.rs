//! `#[kernel]` functions, and raw code.

mod blocks;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod cache;
mod compile_errors;
mod complex;
mod faults;
mod language;
mod launches;
mod numbers;
mod random;
mod raw;
mod structs;
mod textures;

use crate::support::devices::on_every_device;
use anyaccel::ndarray::arr1;
use anyaccel::{Device, Element, Family, Result, Tensor};

pub fn everywhere(case: impl Fn(&Device)) {
    on_every_device(Some(Family::Kernel), |_, device| case(device));
}

pub fn vector<T: Element>(device: &Device, values: &[T]) -> Tensor<T> {
    device.upload(&arr1(values)).unwrap()
}

#[track_caller]
pub fn values<T: Element>(tensor: Result<Tensor<T>>) -> Vec<T> {
    tensor.unwrap().download().unwrap().into_iter().collect()
}

/// Equal in every bit, except that all NaNs are alike.
#[track_caller]
pub fn assert_same<T: Element>(actual: &[T], expected: &[T], what: impl std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len(), "{what:?}");
    for (position, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "at {position} of {what:?}");
    }
}

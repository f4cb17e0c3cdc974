//! Each test runs again as the ranks of real jobs, under every MPI that is installed. `docs/testing.md` says how to run
//! them on other devices.

mod collectives;
mod failures;
mod files;
mod jobs;
mod sparse;
mod starting;
mod tensors;

use anyaccel::kernel::{Cast, Number};
use anyaccel::ndarray::ArrayD;
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Element, ErrorKind, Result, Tensor, TensorRef};
use anyaccel_cluster::{Cluster, DistributedTensor};

/// The same on every rank, and on the CPU. Small whole numbers are exact in every type.
fn random<T: Number>(shape: &[usize], seed: u64) -> Tensor<T> {
    let part = |seed| Device::cpu().integers::<i64>(shape, 0..9, seed).unwrap().download().unwrap();
    let (real, imaginary) = (part(2 * seed), part(2 * seed + 1));
    let values =
        real.iter().zip(&imaginary).map(|(&re, &im)| Complex64::new(re as f64, im as f64).cast());
    Device::cpu().upload(&ArrayD::from_shape_vec(shape, values.collect()).unwrap()).unwrap()
}

fn divided<T: Element>(
    cluster: &Cluster,
    whole: &TensorRef<T>,
    axis: usize,
) -> DistributedTensor<T> {
    let part = |device: &Device, range: std::ops::Range<usize>| {
        device.upload(&whole.download()?.slice_axis(anyaccel::ndarray::Axis(axis), range.into()))
    };
    DistributedTensor::from_fn(cluster, whole.shape(), axis, part).unwrap()
}

#[track_caller]
fn assert_same<T: Element>(found: &TensorRef<T>, wanted: &TensorRef<T>) {
    assert_eq!(found.download().unwrap(), wanted.download().unwrap());
}

/// Within `share` of the greatest element.
#[track_caller]
fn assert_near<T: Element>(found: &TensorRef<T>, wanted: &TensorRef<T>, share: f64) {
    assert_eq!(found.shape(), wanted.shape());
    let [found, wanted] =
        [found, wanted].map(|own| own.download().unwrap().mapv(Cast::cast::<Complex64>));
    let bound = share * wanted.iter().map(|x| x.norm()).fold(0.0, f64::max);
    assert!(
        found.iter().zip(&wanted).all(|(a, b)| (a - b).norm() <= bound),
        "{found} is not {wanted}"
    );
}

#[track_caller]
fn assert_fails<R>(outcome: Result<R>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("it should have failed with {words:?}") };
    assert!(
        error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)),
        "{error:?}"
    );
}

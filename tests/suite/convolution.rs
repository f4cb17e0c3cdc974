//! Convolutions, on every device, against their definition.

use crate::support::arrangement::{Placed, Strides};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Number, Random, for_each_field};
use crate::support::{assert_fails, check_property};
use anyaccel::ConvolveMode::{Circular, Full, Same, Valid};
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::ndarray::{ArrayD, Dimension, array};
use anyaccel::num_complex::Complex64;
use anyaccel::{ConvolveOptions, Device, Family, Field, Runtime};
use proptest::prelude::*;

fn check<T: Number + Field>(runtime: &Runtime, device: &Device, seed: u64) {
    let random = &mut Random(seed);
    let (rank, mode) = (1 + random.below(3), random.pick(&[Full, Same, Valid, Circular]));
    let axes = random.shuffled(rank)[random.below(rank)..].to_vec();
    // For each axis: the lengths of the signal, the filter and the result, and where that starts.
    let lens: Vec<[usize; 4]> = (0..rank)
        .map(|axis| {
            let n = 1 + random.below(if rank == 1 { 150 } else { 7 });
            let m = 1 + random.below(if matches!(mode, Full | Same) { n + 3 } else { n });
            match mode {
                _ if !axes.contains(&axis) => {
                    random.pick(&[[n, n, n, 0], [1, n, n, 0], [n, 1, n, 0]])
                }
                Full => [n, m, n + m - 1, 0],
                Same => [n, m, n, (m - 1) / 2],
                Valid => [n, m, n - m + 1, m - 1],
                _ => [n, m, n, 0],
            }
        })
        .collect();
    let [signal, filter, mut output] =
        [(0, Strides::AnyOrRepeated), (1, Strides::AnyOrRepeated), (2, Strides::Any)].map(
            |(which, strides)| {
                Placed::<T>::new(
                    device,
                    &lens.iter().map(|lens| lens[which]).collect::<Vec<_>>(),
                    strides,
                    random,
                )
            },
        );
    let (x, h) = (signal.values(), filter.values());
    let term = |at: &[usize], tap: &[usize], weight: T| {
        let source = |axis: usize| match (lens[axis], axes.contains(&axis)) {
            ([n, m, ..], false) => (tap[axis] == at[axis] % m).then_some(at[axis] % n),
            ([n, ..], true) if mode == Circular => Some((at[axis] + n - tap[axis]) % n),
            ([n, .., start], true) => (at[axis] + start).checked_sub(tap[axis]).filter(|&i| i < n),
        };
        Some(x[&*(0..rank).map(source).collect::<Option<Vec<_>>>()?].exact() * weight.exact())
    };
    let expected = ArrayD::from_shape_fn(output.tensor().shape(), |at| {
        h.indexed_iter()
            .filter_map(|(tap, &weight)| term(at.slice(), tap.slice(), weight))
            .sum::<Complex64>()
    });

    let options = ConvolveOptions::new().axes(axes.iter().map(|&axis| axis as isize)).mode(mode);
    signal.tensor().convolve_into(&filter.tensor(), &mut output.tensor_mut(), &options).unwrap();
    let written = output.tensor().download().unwrap();
    let norm = |x: &ArrayD<T>| x.iter().map(|x| x.exact().norm_sqr()).sum::<f64>().sqrt();
    let bound = 4.0 * T::EPSILON * (2.0 * expected.len() as f64).log2() * norm(&x) * norm(&h);
    for result in [written, runtime.convolve_with(&x, &h, &options).unwrap()] {
        assert_eq!(result.shape(), expected.shape());
        let is_close = result.iter().zip(&expected).all(|(x, y)| (x.exact() - y).norm() <= bound);
        assert!(is_close, "{mode:?} over {axes:?} of {lens:?}: {result:?}, not {expected:?}");
    }
    [signal, filter].iter().for_each(Placed::assert_unchanged);
}

#[test]
fn any_mode_axes_and_strides() {
    on_every_device(Some(Family::Fft), |runtime, device| {
        check_property(12, &any::<u64>(), |seed| for_each_field!(check(runtime, device, seed)));
    });
}

#[test]
fn one_filter_serves_every_row_and_bad_shapes_are_named() {
    on_every_device(Some(Family::Fft), |_, device| {
        let rows = device.upload(&array![[1.0, 2.0, 3.0], [0.0, 1.0, 0.0]]).unwrap();
        let result = rows.convolve(&device.upload(&array![1.0, -1.0]).unwrap()).unwrap();
        let expected = array![[1.0, 1.0, 1.0, -3.0], [0.0, 1.0, -1.0, 0.0]].into_dyn();
        assert_eq!(result.download().unwrap().mapv(f64::round), expected);
        let refusal = |shape: [usize; 2], mode| {
            rows.convolve_with(&device.zeros(shape).unwrap(), &ConvolveOptions::new().mode(mode))
        };
        assert_fails(refusal([3, 2], Full), InvalidShape, &["[2, 3]", "[3, 2]", "broadcast"]);
        assert_fails(refusal([1, 0], Same), InvalidShape, &["empty"]);
        assert_fails(refusal([1, 4], Circular), InvalidShape, &["longer"]);

        let valid = ConvolveOptions::new().mode(Valid);
        let swapped =
            device.upload(&array![1.0, 2.0]).unwrap().convolve_with(&rows, &valid).unwrap();
        assert_eq!(
            swapped.download().unwrap().mapv(f64::round),
            array![[4.0, 7.0], [1.0, 2.0]].into_dyn()
        );
        let crossing = rows.convolve_with(&rows.t(), &valid.all_axes());
        assert_fails(crossing, InvalidShape, &["[2, 3]", "[3, 2]", "within the other"]);
    });
}

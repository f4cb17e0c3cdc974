use super::{array, is_quick, lanes};
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::half::f16;
use anyaccel::kernel::{Cast, Ordered};
use anyaccel::ndarray::ArrayD;
use anyaccel::{Device, Element};
use std::cmp::Ordering;

/// Any bits, many ties, near neighbours, and the values that have a rule of their own.
fn awkward<T: Ordered>(shape: &[usize], random: &mut Random) -> ArrayD<T> {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-320];
    ArrayD::from_shape_simple_fn(shape, || match random.below(8) {
        0 => T::of(random.pick(&special)),
        1 => T::of(random.below(7) as f64 - 3.0),
        2 => T::of(1.0 + random.below(1000) as f64 * f64::EPSILON),
        _ if T::DTYPE.is_real_float() => {
            T::of((random.unit() - 0.5) * 10f64.powi(random.below(9) as i32 - 4))
        }
        _ => ((random.0 ^ random.below(1 << 40) as u64) as i64 >> random.below(64)).cast(),
    })
}

/// The positions in a stable order, with NaN greatest.
fn order<T: Ordered>(lane: &[T], is_descending: bool) -> Vec<usize> {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let compare = |a: T, b: T| a.partial_cmp(&b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    let mut order: Vec<usize> = (0..lane.len()).collect();
    order.sort_by(|&i, &j| if is_descending { Ordering::reverse } else { |same| same }(compare(lane[i], lane[j])));
    order
}

#[track_caller]
fn assert_picked<T: Element>(
    actual: &[T],
    lane: &[T],
    order: &[usize],
    what: &dyn std::fmt::Debug,
) {
    let bits = |x: &T| (x.cast::<i64>(), x.cast::<f64>().to_bits());
    assert!(actual.iter().map(bits).eq(order.iter().map(|&i| bits(&lane[i]))), "{what:?}");
}

fn check<T: Ordered>(device: &Device, shape: &[usize], axis: usize, is_descending: bool) {
    let host = awkward::<T>(shape, &mut Random(shape[axis] as u64));
    let (x, what) = (device.upload(&host).unwrap(), (T::DTYPE, shape, axis, is_descending));
    let (sorted, positions) = match is_descending {
        true => (x.sort_descending(axis), x.argsort_descending(axis)),
        false => (x.sort(axis), x.argsort(axis)),
    };
    let results = lanes(&array(sorted), axis).into_iter().zip(lanes(&array(positions), axis));
    for (lane, (sorted, positions)) in lanes(&host, axis).iter().zip(results) {
        let order = order(lane, is_descending);
        assert!(positions.iter().map(|&i| i as usize).eq(order.iter().copied()), "{what:?}");
        assert_picked(&sorted, lane, &order, &what);
    }
}

#[test]
fn every_length_sorts_stably_with_nan_last() {
    everywhere(|device| {
        for (shape, axis) in
            [(&[70, 1][..], 1), (&[9, 16], 1), (&[3, 17, 5], 1), (&[5, 1000], 1), (&[2, 4353], 1)]
        {
            check::<f32>(device, shape, axis, false);
        }
        let long = [
            (&[600, 33][..], 1),
            (&[100, 70], 0),
            (&[3, 4352], 1),
            (&[9000, 3], 0),
            (&[700_001], 0),
        ];
        for (shape, axis) in long.into_iter().filter(|_| is_quick(device)) {
            check::<f32>(device, shape, axis, axis == 1);
            check::<f64>(device, shape, axis, axis == 0);
        }
    });
}

#[test]
fn every_type_has_its_own_order() {
    everywhere(|device| {
        for len in [300, 5000].into_iter().filter(|&len| len < 1000 || is_quick(device)) {
            check::<f64>(device, &[len], 0, true);
            check::<i64>(device, &[len], 0, false);
            check::<i32>(device, &[len], 0, true);
            check::<f16>(device, &[len], 0, false);
            check::<u8>(device, &[len], 0, true);
        }
    });
}

#[test]
fn the_top_few_are_the_start_of_the_descending_order() {
    fn check<T: Ordered>(device: &Device, shape: &[usize], axis: usize, k: usize, has_nans: bool) {
        let is_kept = |x: T| has_nans || x.cast::<f64>() < 2.0;
        let host = awkward::<T>(shape, &mut Random(k as u64))
            .mapv(|x| if is_kept(x) { x } else { T::ONE });
        let (top, positions) = device.upload(&host).unwrap().top_k(k, axis).unwrap();
        let results =
            lanes(&array(Ok(top)), axis).into_iter().zip(lanes(&array(Ok(positions)), axis));
        for (lane, (top, positions)) in lanes(&host, axis).iter().zip(results) {
            let order = &order(lane, true)[..k];
            assert!(
                positions.iter().map(|&i| i as usize).eq(order.iter().copied()),
                "{k} of {shape:?}"
            );
            assert_picked(&top, lane, order, &shape);
        }
    }
    everywhere(|device| {
        for (shape, axis, k) in [(&[4, 9][..], 1, 9), (&[50, 3], 0, 7), (&[2, 5003], 1, 3)] {
            check::<f32>(device, shape, axis, k, axis == 0);
        }
        for (shape, k) in [([1, 300_007], 100), ([2200, 1000], 5), ([2, 9000], 4000)]
            .into_iter()
            .filter(|_| is_quick(device))
        {
            check::<f32>(device, &shape, 1, k, true);
            check::<f64>(device, &shape, 1, k, false);
        }
    });
}

#[test]
fn empty_tensors_and_bad_arguments() {
    everywhere(|device| {
        let (empty, x) =
            (device.zeros::<f32>([3, 0]).unwrap(), vector(device, &[0.0, -0.0, -1.0f32]));
        assert_eq!(
            [empty.sort(0), empty.sort(1)].map(|sorted| sorted.unwrap().shape().to_vec()),
            [[3, 0]; 2]
        );
        assert_eq!(empty.argsort(-1).unwrap().shape(), [3, 0]);
        assert_eq!(empty.top_k(2, 0).unwrap().1.shape(), [2, 0]);
        assert_eq!(x.top_k(0, 0).unwrap().0.shape(), [0]);
        assert_same(&values(x.flip(0).unwrap().sort(0)), &[-1.0, -0.0, 0.0], "a reversed view");
        assert_fails(x.sort(1), InvalidShape, &["no axis 1"]);
        assert_fails(x.top_k(4, 0), InvalidShape, &["top 4", "[3]"]);
        assert_fails(
            x.broadcast([1 << 32, 3]).unwrap().sort(0),
            InvalidShape,
            &["4294967296", "limit"],
        );
    });
}

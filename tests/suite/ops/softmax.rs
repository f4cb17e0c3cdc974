use super::{array, assert_near, is_quick, lanes};
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::half::f16;
use anyaccel::kernel::RealFloat;
use anyaccel::{Device, Keep};

fn check<T: RealFloat>(device: &Device, shape: &[usize], axis: usize) {
    let host = Random(shape[axis] as u64).array::<f64>(shape).mapv(|x| T::of(500.0 + 4.0 * x));
    let (x, what, epsilon) =
        (device.upload(&host).unwrap(), (T::DTYPE, shape), T::EPSILON.cast::<f64>());
    let shifted = lanes(&host.mapv(|x| x.cast::<f64>() - 500.0), axis);
    // In parts, so that the reference's own sum loses few digits.
    let log_of_sum = |lane: &Vec<f64>| {
        lane.chunks(100).map(|part| part.iter().map(|x| x.exp()).sum::<f64>()).sum::<f64>().ln()
    };
    let logs = Vec::from_iter(shifted.iter().map(log_of_sum));
    let exact = Vec::from_iter(
        shifted.iter().zip(&logs).flat_map(|(lane, log)| lane.iter().map(move |x| x - log)),
    );
    let (tolerance, least) =
        (if epsilon < 1e-4 { 16.0 * epsilon } else { epsilon }, T::MIN_POSITIVE.cast());
    assert_near(&lanes(&array(x.log_softmax(axis)), axis).concat(), &exact, [tolerance, 1.0], what);
    assert_near(
        &lanes(&array(x.softmax(axis)), axis).concat(),
        &Vec::from_iter(exact.iter().map(|x| x.exp())),
        [tolerance, least],
        what,
    );
    assert_near(
        &values(x.log_sum_exp_axes(Keep([axis]))),
        &Vec::from_iter(logs.iter().map(|log| log + 500.0)),
        [epsilon, 0.0],
        what,
    );
}

#[test]
fn every_length_and_axis() {
    everywhere(|device| {
        for (shape, axis) in [(&[300, 1][..], 1), (&[5, 37, 3], 1), (&[3, 1500], 1), (&[9000], 0)] {
            check::<f32>(device, shape, axis);
        }
        for (shape, axis) in
            [(&[9000, 7][..], 1), (&[9, 8192], 1), (&[9, 20_000], 1), (&[700, 600], 0)]
                .into_iter()
                .filter(|_| is_quick(device))
        {
            check::<f32>(device, shape, axis);
            check::<f64>(device, shape, axis);
            check::<f16>(device, shape, axis);
        }
    });
}

#[test]
fn infinities_nan_and_nothing() {
    const INFINITY: f32 = f32::INFINITY;
    everywhere(|device| {
        // The long lanes take the path that reads them twice.
        for len in [2, 17_000].into_iter().filter(|&len| len == 2 || is_quick(device)) {
            let results = [1.0, -INFINITY, INFINITY, f32::NAN].map(|first| {
                let x = vector(device, &[vec![first], vec![-INFINITY; len - 1]].concat());
                [
                    values(x.softmax(0))[0],
                    values(x.softmax(0))[1],
                    values(x.log_softmax(0))[1],
                    values(x.log_sum_exp())[0],
                ]
            });
            let spoiled = |log| [f32::NAN, f32::NAN, f32::NAN, log];
            let expected = [
                [1.0, 0.0, -INFINITY, 1.0],
                spoiled(-INFINITY),
                spoiled(INFINITY),
                spoiled(f32::NAN),
            ];
            assert_same(results.as_flattened(), expected.as_flattened(), len);
        }
        let empty = device.zeros::<f32>([2, 0]).unwrap();
        assert_eq!(empty.softmax(1).unwrap().shape(), [2, 0]);
        assert_eq!(values(empty.log_sum_exp_axes([1])), [-INFINITY; 2]);
        assert_fails(empty.softmax(2), InvalidShape, &["no axis 2"]);
    });
}

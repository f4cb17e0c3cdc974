use super::{array, assert_near, is_quick, lanes};
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape};
use anyaccel::Keep;
use anyaccel::ndarray::Array1;
use anyaccel::num_complex::Complex32;

const SINGLE: [f64; 2] = [f32::EPSILON as f64, 0.0];
const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn variance(lane: &[f64], ddof: usize) -> f64 {
    let shifted = || lane.iter().map(|x| x - lane[lane.len() / 2]);
    let mean = shifted().sum::<f64>() / lane.len() as f64;
    shifted().map(|x| (x - mean).powi(2)).sum::<f64>() / (lane.len() - ddof) as f64
}

#[test]
fn variances_lose_no_digits_far_from_zero() {
    everywhere(|device| {
        let random = &mut Random(1);
        for (shape, axis) in [(&[40, 3][..], 1), (&[3, 1000, 5], 1), (&[20_000], 0)] {
            let host = random.array::<f32>(shape).mapv(|x| x + 1000.0);
            let (x, lanes) = (device.upload(&host).unwrap(), lanes(&host.mapv(f64::from), axis));
            let exact = |ddof| Vec::from_iter(lanes.iter().map(|lane| variance(lane, ddof)));
            assert_near(&values(x.var_axes([axis], 1)), &exact(1), SINGLE, shape);
            assert_near(
                &values(x.std_axes(Keep([axis]), 0)),
                &Vec::from_iter(exact(0).into_iter().map(f64::sqrt)),
                SINGLE,
                shape,
            );
        }
        let mut doubles: Vec<f64> = (0..10_000).map(|_| 1e9 + random.unit()).collect();
        doubles[0] += 1e3;
        assert_near(
            &values(vector(device, &doubles).var(0)),
            &[variance(&doubles, 0)],
            [1e-12, 0.0],
            "an outlier first",
        );
        assert_eq!(values(vector(device, &[1, 2, 3, 4]).var(0)), [1.25]);
        let variances =
            [(&[][..], 0), (&[1.0], 1), (&[1.0, 2.0], 5), (&[INFINITY, 1.0], 0), (&[7.0; 3], 0)];
        let variances = variances.map(|(x, ddof)| values(vector::<f64>(device, x).var(ddof))[0]);
        assert_same(&variances, &[NAN, NAN, INFINITY, NAN, 0.0], "NumPy's");
        assert_fails(
            vector(device, &[1f32]).var_axes([1], 0),
            InvalidShape,
            &["variance", "no axis 1"],
        );
    });
}

#[test]
fn quantiles_lie_between_the_nearest_two() {
    everywhere(|device| {
        let random = &mut Random(2);
        let cases =
            [(&[30, 1][..], 1), (&[4, 7, 3], 1), (&[300, 2], 0), (&[2, 1100], 1), (&[100_000], 0)];
        for (shape, axis) in cases.into_iter().take(4 + usize::from(is_quick(device))) {
            let host = random.array::<f32>(shape);
            let (x, mut lanes) =
                (device.upload(&host).unwrap(), lanes(&host.mapv(f64::from), axis));
            lanes.iter_mut().for_each(|lane| lane.sort_by(f64::total_cmp));
            for q in [0.0, 0.31, 0.5, 1.0] {
                let place = q * (shape[axis] - 1) as f64;
                let between = |lane: &Vec<f64>| {
                    lane[place as usize] * (1.0 - place.fract())
                        + lane[place.ceil() as usize] * place.fract()
                };
                let ours =
                    if q == 0.5 { x.median_axes([axis]) } else { x.quantile_axes([axis], q) };
                assert_near(
                    &values(ours),
                    &Vec::from_iter(lanes.iter().map(between)),
                    SINGLE,
                    (shape, q),
                );
            }
        }
        let medians = [&[][..], &[1.0, f32::NAN, 2.0], &[f32::MAX; 2], &[1.0, f32::INFINITY]]
            .map(|x| values(vector(device, x).median())[0]);
        assert_same(&medians, &[f32::NAN, f32::NAN, f32::MAX, f32::INFINITY], "NumPy's");
        // Long rows with ties on both sides of the middle, ties across it, and NaN above it and at it.
        let rows = anyaccel::ndarray::Array2::from_shape_fn((4, 600), |(row, i)| match row {
            0 => (i * 7 % 600 / 100) as f64 - 3.0,
            1 => (i * 7 % 600 / 80) as f64,
            2 if i != 77 => 1.0,
            _ => f64::NAN,
        });
        assert_same(
            &values(device.upload(&rows).unwrap().median_axes([1])),
            &[-0.5, 3.0, f64::NAN, f64::NAN],
            "long rows",
        );
        let x = device.arange::<f32>(24).unwrap().into_shape([2, 3, 4]).unwrap();
        assert_eq!(
            array(x.median_axes(Keep([0, 2]))),
            anyaccel::ndarray::array![[[7.5], [11.5], [15.5]]].into_dyn()
        );
        assert_fails(x.quantile(1.5), InvalidArgument, &["1.5"]);
    });
}

#[test]
fn products_overflow_only_where_the_result_does() {
    crate::support::devices::on_every_device(None, |_, device| {
        let random = &mut Random(3);
        for (shape, axis) in [(&[9, 5][..], 1), (&[300, 3], 0), (&[2, 5000], 1)] {
            let host = random.array::<f32>(shape).mapv(|x| 1.0 + x / 8.0);
            let (x, lanes) = (device.upload(&host).unwrap(), lanes(&host.mapv(f64::from), axis));
            let running = |lane: &Vec<f64>| {
                Vec::from_iter(
                    lane.iter()
                        .scan(1.0, |product, x| Some(*product * x).inspect(|own| *product = *own)),
                )
            };
            assert_near(
                &super::lanes(&array(x.cumprod(axis)), axis).concat(),
                &Vec::from_iter(lanes.iter().flat_map(running)),
                SINGLE,
                shape,
            );
            assert_near(
                &values(x.prod_axes([axis])),
                &Vec::from_iter(lanes.iter().map(|lane| lane.iter().product())),
                SINGLE,
                shape,
            );
        }
        let turns = vector(device, &[2f64.powi(900), 2f64.powi(-900)].repeat(3000));
        assert_eq!((values(turns.prod()), values(turns.cumprod(0))[5999]), (vec![1.0], 1.0));
        let zero_first = vector(device, &[&[0f32][..], &[1e30; 5000]].concat());
        assert!(
            values(zero_first.cumprod(0))
                .into_iter()
                .chain(values(zero_first.prod()))
                .all(|x| x == 0.0)
        );
        let products =
            [&[][..], &[1e300, 1e300], &[INFINITY, 0.0], &[5e-324, 2.0], &[-1e-300, 1e-300]];
        assert_same(
            &products.map(|x| values(vector(device, x).prod())[0]),
            &[1.0, INFINITY, NAN, 1e-323, -0.0],
            "NumPy's",
        );
        assert_eq!(values(vector(device, &[200u8, 200, 3]).cumprod(0)), [200, 40_000, 120_000]);
        assert_eq!(values(vector(device, &[Complex32::I; 3]).prod()), [-Complex32::I]);
    });
}

#[test]
fn a_histogram_counts_by_its_own_edges() {
    everywhere(|device| {
        let random = &mut Random(4);
        for (bins, low, high) in
            [(1, 0.0, 1.0), (10, -0.3, 0.7), (5000, -1.0, 1.0), (100, 1000.0, 1000.01)]
        {
            let edges = values(
                device.zeros::<f32>([0]).unwrap().histogram(bins, low..=high).map(|own| own.1),
            );
            assert_near(
                &edges,
                &Array1::linspace(low, high, bins + 1).to_vec(),
                [f32::EPSILON.into(), 1e-8],
                bins,
            );
            let mut x: Vec<f32> = (0..if is_quick(device) { 300_000 } else { 2000 })
                .map(|_| (low + (high - low) * (1.2 * random.unit() - 0.1)) as f32)
                .collect();
            x.extend(
                edges
                    .iter()
                    .take(99)
                    .chain(edges.last())
                    .flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]),
            );
            x.extend([f32::NAN, f32::INFINITY, f32::MIN]);
            x.retain(|&x| crate::support::devices::survives(device, x));
            let mut expected = vec![0; bins];
            for x in x.iter().filter(|x| (edges[0]..=edges[bins]).contains(x)) {
                expected[edges.partition_point(|edge| edge <= x).min(bins) - 1] += 1;
            }
            assert_eq!(
                values(vector(device, &x).histogram(bins, low..=high).map(|own| own.0)),
                expected,
                "{bins}"
            );
        }
        let (counts, edges) = vector(device, &[3f32, 3.0]).histogram(2, None).unwrap();
        assert_eq!((values(Ok(counts)), values(Ok(edges))), (vec![0, 2], vec![2.5, 3.0, 3.5]));
        let x = vector(device, &[1.0, f32::NAN]);
        assert_fails(x.histogram(0, 0.0..=1.0), InvalidArgument, &["not 0"]);
        assert_fails(x.histogram(3, None), InvalidArgument, &["NaN"]);
        assert_fails(x.histogram(1000, 1.0..=1.000_001), InvalidArgument, &["too narrow", "f32"]);
    });
}

#[test]
fn bincount_has_a_bin_for_each_number() {
    everywhere(|device| {
        let random = &mut Random(5);
        let (x, mut expected): (Vec<i32>, _) =
            ((0..9000).map(|_| random.below(6000) as i32).chain([6000]).collect(), vec![0; 6001]);
        x.iter().for_each(|&bin| expected[bin as usize] += 1);
        assert_eq!(values(vector(device, &x).bincount(10)), expected);
        assert_eq!(values(vector(device, &[1]).bincount(4)), [0, 1, 0, 0]);
        assert_eq!(values(vector::<i32>(device, &[]).bincount(0)), [0i64; 0]);
        assert_fails(vector(device, &[1, -7]).bincount(0), InvalidArgument, &["negative", "-7"]);
    });
}

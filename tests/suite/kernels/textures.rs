//! Sampling, against the definition in double precision.

use super::{values, vector};
use crate::support::assert_fails;
use crate::support::devices::on_every_device;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::kernel::{Edge, Filter, Input, Texture};
use anyaccel::ndarray::{Array1, Array2, ArrayD, Axis, Dimension, array};
use anyaccel::{Device, Family, Priority, kernel};

#[kernel]
fn sample<const N: usize>(
    #[index] point: usize,
    points: &Input<f32, 2>,
    texture: &Texture<N>,
) -> f32 {
    let mut at = [0.0; N];
    for axis in 0..N {
        at[axis] = points[[point, axis]];
    }
    texture.sample(at)
}

fn element(values: &ArrayD<f32>, edge: Edge, index: &[i64]) -> f64 {
    let fold = |(&i, &len): (&i64, &usize)| {
        let len = len as i64;
        match edge {
            Edge::Wrap => Some(i.rem_euclid(len)),
            Edge::Mirror if i.div_euclid(len) % 2 == 0 => Some(i.rem_euclid(len)),
            Edge::Mirror => Some(len - 1 - i.rem_euclid(len)),
            Edge::Border(_) => (0..len).contains(&i).then_some(i),
            _ => Some(i.clamp(0, len - 1)),
        }
        .map(|i| i as usize)
    };
    match (index.iter().zip(values.shape()).map(fold).collect::<Option<Vec<_>>>(), edge) {
        (Some(index), _) => values[&*index].into(),
        (None, Edge::Border(value)) => value.into(),
        _ => unreachable!(),
    }
}

/// The exact value, and how far a device may be from it.
fn reference(values: &ArrayD<f32>, filter: Filter, edge: Edge, point: &[f32]) -> (f64, f64) {
    let point: Vec<f64> = point.iter().map(|&x| x.into()).collect();
    if filter == Filter::Nearest {
        return (
            element(values, edge, &Vec::from_iter(point.iter().map(|x| (x + 0.5).floor() as i64))),
            0.0,
        );
    }
    let (mut sum, mut low, mut high) = (0.0, f64::MAX, f64::MIN);
    for corner in anyaccel::ndarray::indices(vec![4; point.len()]) {
        let index: Vec<i64> = point
            .iter()
            .zip(corner.slice())
            .map(|(x, &step)| x.floor() as i64 + step as i64 - 1)
            .collect();
        let weight: f64 =
            point.iter().zip(&index).map(|(x, &i)| (1.0 - (x - i as f64).abs()).max(0.0)).product();
        let value = element(values, edge, &index);
        (sum, low, high) = (sum + weight * value, low.min(value), high.max(value));
    }
    let per_axis = values.shape().iter().map(|&len| 1.0 / 256.0 + len as f64 / 2_097_152.0);
    (sum, per_axis.sum::<f64>() * (high - low) + 8.0 * f64::from(f32::EPSILON) * high.max(-low))
}

fn check<const N: usize>(shape: [usize; N]) {
    let random = &mut Random(N as u64);
    let contents = random.array::<f32>(&shape);
    let points = Array2::from_shape_fn((400, N), |(point, axis)| {
        let x = (random.unit() * 5.0 - 2.0) * shape[axis] as f64;
        [x, x.round(), x.round() + 0.5, x * 1000.0][point % 4] as f32
    });
    for filter in [Filter::Nearest, Filter::Linear] {
        for edge in [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Border(2.5)] {
            let texture =
                Texture::<N>::from_tensor(&Device::cpu().upload(&contents).unwrap(), filter, edge)
                    .unwrap();
            on_every_device(Some(Family::Kernel), |_, device| {
                let samples = values(
                    sample::with(&device.upload(&points).unwrap(), &texture).over([400]).collect(),
                );
                for (point, actual) in points.rows().into_iter().zip(samples) {
                    let (expected, bound) =
                        reference(&contents, filter, edge, point.as_slice().unwrap());
                    assert!(
                        (f64::from(actual) - expected).abs() <= bound,
                        "{texture:?} at {point}: {actual} for {expected}"
                    );
                }
            });
        }
    }
}

#[test]
fn every_filter_and_edge_in_one_two_and_three_dimensions() {
    check([37]);
    check([13, 1]);
    check([5, 3, 10]);
}

#[kernel]
fn along_the_top(x: &f32, image: &Texture<2>) -> f32 {
    image.sample([0.0, *x]) + image.shape()[1] as f32 * 100.0
}

#[test]
fn one_texture_serves_every_device_and_stream_and_outlives_its_handle() {
    let image = array![[1.0, 0.0], [2.0, 0.0], [4.0, 0.0], [8.0, 0.0]];
    let [clamped, wrapped] = [Edge::Clamp, Edge::Wrap]
        .map(|edge| Texture::new(&image.t(), Filter::Linear, edge).unwrap());
    on_every_device(Some(Family::Kernel), |_, device| {
        let x = vector(device, &[1.5, f32::NAN, f32::INFINITY, -1e30]);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert_eq!(
                        values(along_the_top::launch(&x, &clamped)),
                        [403.0, 401.0, 408.0, 401.0]
                    )
                });
            }
        });
        let stream = device.stream(Priority::High).unwrap();
        assert_eq!(
            values(stream.run(|| along_the_top::launch(&x, &wrapped))),
            [403.0, 401.0, 401.0, 401.0]
        );

        let used = device.memory().unwrap().used();
        let result = along_the_top::launch(
            &x,
            &Texture::new(&Array2::ones((64, 8)), Filter::Nearest, Edge::Clamp).unwrap(),
        );
        assert_eq!(values(result), [801.0; 4]);
        assert_eq!(device.memory().unwrap().used(), used);
    });
}

#[test]
fn shapes_that_a_gpu_could_not_take_are_refused_everywhere() {
    let make = |len| Texture::new(&Array1::zeros(len), Filter::Linear, Edge::Clamp);
    assert_eq!(make(65_536).unwrap().shape(), [65_536]);
    assert_fails(make(65_537), InvalidShape, &["65536", "[65537]"]);
    assert_fails(make(0), InvalidShape, &["[0]"]);
    let flat = Device::cpu().zeros([4]).unwrap();
    assert_fails(
        Texture::<2>::from_tensor(&flat, Filter::Linear, Edge::Clamp),
        InvalidShape,
        &["2 axes", "[4]"],
    );
}

#[kernel]
fn sample_channels(
    #[index] [point, channel]: [usize; 2],
    points: &Input<f32, 2>,
    pairs: &Texture<2, 2>,
    colours: &Texture<2, 4>,
) -> f32 {
    let at = [points[[point, 0]], points[[point, 1]]];
    if channel < 2 { pairs.sample(at)[channel] } else { colours.sample(at)[channel - 2] }
}

#[test]
fn each_channel_is_sampled_by_itself_and_bytes_count_from_zero_to_one() {
    let random = &mut Random(8);
    let pairs = random.array::<f32>(&[5, 7, 2]);
    let colours = ArrayD::from_shape_simple_fn(vec![6, 3, 4], || random.below(256) as u8);
    let points = Array2::from_shape_simple_fn((60, 2), || random.below(40) as f32 * 0.25 - 1.875);
    let planes = [pairs.clone(), colours.mapv(|byte| f32::from(byte) / 255.0)];
    let planes = Vec::from_iter(
        planes.iter().flat_map(|all| all.axis_iter(Axis(2))).map(|own| own.to_owned()),
    );
    on_every_device(Some(Family::Kernel), |_, device| {
        for (filter, edge) in [
            (Filter::Linear, Edge::Clamp),
            (Filter::Nearest, Edge::Wrap),
            (Filter::Linear, Edge::Border(1.0)),
        ] {
            let pairs = Texture::from_texels(&pairs, filter, edge).unwrap();
            let colours =
                Texture::from_texel_tensor(&device.upload(&colours).unwrap(), filter, edge)
                    .unwrap();
            let on_device = device.upload(&points).unwrap();
            let samples =
                values(sample_channels::with(&on_device, &pairs, &colours).over([60, 6]).collect());
            for (point, samples) in points.rows().into_iter().zip(samples.chunks(6)) {
                for (plane, &sample) in planes.iter().zip(samples) {
                    let (expected, bound) = reference(plane, filter, edge, &point.to_vec());
                    // Hardware turns a byte into a 16-bit fraction before it filters.
                    assert!(
                        (f64::from(sample) - expected).abs() <= bound + 2e-5,
                        "{sample} for {expected} at {point}"
                    );
                }
            }
        }
    });
    assert_fails(
        Texture::<2, 4>::from_texels(&pairs, Filter::Linear, Edge::Clamp),
        InvalidShape,
        &["[5, 7, 2]"],
    );
}

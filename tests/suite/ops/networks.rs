//! Layer normalisation, attention, and the example's encoder, against plain loops in double precision.

#[path = "../../../examples/embed/src/encoder.rs"]
mod encoder;

use crate::support::assert_fails;
use crate::support::devices::{builder, is_emulated, on_every_device};
use crate::support::numbers::Random;
use anyaccel::half::f16;
use anyaccel::kernel::{Cast, RealFloat};
use anyaccel::ndarray::{Array2, ArrayD, ArrayView2, Axis, Ix2, array, s};
use anyaccel::{AttentionOptions, Device, ErrorKind, Result, TensorRef, attention, attention_with};

#[track_caller]
fn assert_near<T: RealFloat>(ours: &TensorRef<T>, expected: &ArrayD<f64>, tolerance: f64) {
    let ours = ours.download().unwrap();
    assert_eq!(ours.shape(), expected.shape());
    for (x, y) in ours.iter().zip(expected) {
        assert!(
            (x.cast::<f64>() - y).abs() <= tolerance,
            "{x:?} is not {y}, in shape {:?}",
            ours.shape()
        );
    }
}

fn normalised(
    x: &ArrayD<f64>,
    weight: &ArrayD<f64>,
    bias: &ArrayD<f64>,
    epsilon: f64,
) -> ArrayD<f64> {
    let last = Axis(x.ndim() - 1);
    let deviation = x.var_axis(last, 0.0).mapv(|own| (own + epsilon).sqrt()).insert_axis(last);
    (x - &x.mean_axis(last).unwrap().insert_axis(last)) / deviation * weight + bias
}

fn attended(
    [q, k, v]: [ArrayView2<'_, f64>; 3],
    scale: f64,
    sees: impl Fn(usize, usize) -> bool,
) -> Array2<f64> {
    let mut weights = q.dot(&k.t());
    weights
        .indexed_iter_mut()
        .for_each(|((i, j), own)| *own = if sees(i, j) { (*own * scale).exp() } else { 0.0 });
    weights.dot(&v) / weights.sum_axis(Axis(1)).mapv(|sum| sum.max(1e-300)).insert_axis(Axis(1))
}

#[test]
fn layer_norm_follows_its_formula() {
    fn check<T: RealFloat>(device: &Device, shape: &[usize], offset: f64, tolerance: f64) {
        let (random, row) = (&mut Random(1), &shape[shape.len() - 1..]);
        let given = [random.array::<f64>(shape) + offset, random.array(row), random.array(row)]
            .map(|x| x.mapv(T::of));
        let [x, weight, bias] = given.each_ref().map(|x| device.upload(x).unwrap());
        let wide = given.map(|x| x.mapv(Cast::cast::<f64>));
        assert_near(
            &x.layer_norm(&weight, &bias, 1e-5).unwrap(),
            &normalised(&wide[0], &wide[1], &wide[2], 1e-5),
            tolerance,
        );
    }
    on_every_device(None, |_, device| {
        check::<f32>(device, &[3, 5, 384], 100.0, 3e-5);
        check::<f64>(device, &[4, 33], 1e6, 1e-9);
        check::<f16>(device, &[2, 40], 0.0, 2e-3);
        let x = device.ones::<f32>([2, 3]).unwrap();
        assert_fails(
            x.layer_norm(device.ones([4]).unwrap(), 0.0, 0.0),
            ErrorKind::InvalidShape,
            &["weight", "[4]"],
        );
        assert_fails(x.layer_norm(1.0, 0.0, -1.0), ErrorKind::InvalidArgument, &["epsilon"]);
        assert_eq!(
            x.slice(s![.., ..0]).unwrap().layer_norm(1.0, 0.0, 0.0).unwrap().shape(),
            [2, 0]
        );
    });
}

/// The keys are shared by the heads, and the queries have gaps.
fn check_attention<T: RealFloat>(
    device: &Device,
    [rows, count, features, width]: [usize; 4],
    mask_rows: usize,
    tolerance: f64,
) -> Result<()> {
    let random = &mut Random(2);
    let shapes = [[2, rows, 2, features], [2, 1, count, features], [2, 2, count, width]];
    let given = shapes.map(|shape| (random.array::<f64>(&shape) * 2.0).mapv(T::of));
    let mask = ArrayD::from_shape_fn(vec![2, 1, mask_rows.max(1), count], |at| {
        at[2] != 1 && random.below(4) > 0
    });
    let [q, k, v] = given.each_ref().map(|x| device.upload(x).unwrap());
    let (hidden, is_causal) = (device.upload(&mask)?, mask_rows != 1);
    let options = match mask_rows {
        0 => AttentionOptions::new().causal(),
        1 => AttentionOptions::new().mask(&hidden),
        _ => AttentionOptions::new().causal().mask(&hidden).scale(0.3),
    };
    let ours = attention_with(&q.permute([0, 2, 1, 3])?, &k, &v, &options)?;
    let scale = if mask_rows > 1 { 0.3 } else { (features as f64).sqrt().recip() };
    let ([q, k, v], mut expected) =
        (given.map(|x| x.mapv(Cast::cast::<f64>)), ArrayD::zeros(vec![2, 2, rows, width]));
    for (a, b) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let operands =
            [q.slice(s![a, .., b, ..]), k.slice(s![a, 0, .., ..]), v.slice(s![a, b, .., ..])];
        let sees = |i: usize, j| {
            (!is_causal || j <= i) && (mask_rows == 0 || mask[[a, 0, i % mask_rows, j]])
        };
        expected.slice_mut(s![a, b, .., ..]).assign(&attended(operands, scale, sees));
    }
    assert_near(&ours, &expected, tolerance);
    Ok(())
}

#[test]
fn attention_follows_its_formula_under_any_mask() {
    on_every_device(None, |_, device| {
        check_attention::<f32>(device, [9, 37, 5, 3], 9, 3e-6).unwrap();
        if is_emulated() || device.name().starts_with(crate::interpreter::NAME) {
            return;
        }
        check_attention::<f32>(device, [130, 300, 32, 32], 1, 3e-6).unwrap();
        check_attention::<f32>(device, [300, 270, 70, 150], 0, 5e-6).unwrap();
        check_attention::<f64>(device, [100, 65, 64, 64], 100, 1e-13).unwrap();
        check_attention::<f16>(device, [1, 40, 16, 8], 1, 1e-3).unwrap();
    });
}

#[test]
fn attention_takes_odd_shapes_and_keeps_nan() {
    on_every_device(None, |_, device| {
        let ones = |shape: &[usize]| device.ones::<f32>(shape).unwrap();
        let run =
            |shapes: [&[usize]; 3]| attention(&ones(shapes[0]), &ones(shapes[1]), &ones(shapes[2]));
        assert_near(
            &run([&[2, 1, 1, 3, 4], &[5, 4], &[2, 1, 5, 2]]).unwrap(),
            &ArrayD::ones(vec![2, 2, 1, 3, 2]),
            1e-6,
        );
        assert_near(&run([&[3, 4], &[0, 4], &[0, 2]]).unwrap(), &ArrayD::zeros(vec![3, 2]), 0.0);
        assert_near(&run([&[3, 0], &[2, 0], &[2, 2]]).unwrap(), &ArrayD::ones(vec![3, 2]), 0.0);
        assert_fails(
            run([&[3, 4], &[5, 3], &[5, 2]]),
            ErrorKind::InvalidShape,
            &["[3, 4]", "[5, 3]"],
        );
        let x = device.upload(&array![[1e4f32, 0.0], [f32::NAN, 0.0], [0.0, 1e4]]).unwrap();
        let keys = x.slice(s![..;2, ..]).unwrap();
        let result = attention(&x, &keys, &keys).unwrap().download().unwrap();
        assert!(
            result[[0, 0]] == 1e4 && result[[1, 0]].is_nan() && result[[2, 0]] == 0.0,
            "{result}"
        );
    });
}

#[test]
fn attention_never_stores_its_scores() -> Result<()> {
    for selection in ["cpu", "sim:1"] {
        let device = builder(selection).build()?.device()?;
        let (x, mask) = (device.ones::<f32>([1024, 8])?, device.full([1024], true)?);
        attention_with(&x, &x, &x, &AttentionOptions::new().mask(&mask))?.wait()?;
        assert!(device.memory()?.peak() < 4 * 4 * x.len() as u64);
    }
    Ok(())
}

#[test]
fn the_examples_encoder_is_bert() -> Result<()> {
    const WIDTH: usize = 8;
    let weights = |name: &str| {
        let (outputs, inputs) = match name {
            _ if name.contains("intermediate") => (12, WIDTH),
            _ if name.contains("0.output.dense") => (WIDTH, 12),
            _ if name.contains("_embeddings") => (20, WIDTH),
            _ => (WIDTH, WIDTH),
        };
        let shape = if name.ends_with("bias") || name.contains("Norm") {
            vec![outputs]
        } else {
            vec![outputs, inputs]
        };
        Random(name.bytes().fold(0, |hash, byte| hash * 31 % 1_000_003 + u64::from(byte)))
            .array::<f32>(&shape)
    };
    let wide = |name: &str| weights(name).mapv(f64::from);
    let matrix = |x: ArrayD<f64>| x.into_dimensionality::<Ix2>().unwrap();
    let norm = |x: Array2<f64>, name: &str| {
        matrix(normalised(
            &x.into_dyn(),
            &wide(&format!("{name}.weight")),
            &wide(&format!("{name}.bias")),
            1e-12,
        ))
    };
    let dense = |x: &Array2<f64>, name: &str| {
        matrix(
            x.dot(&matrix(wide(&format!("encoder.layer.0.{name}.weight"))).t())
                + wide(&format!("encoder.layer.0.{name}.bias")),
        )
    };
    let table = |name: &str, rows: &[usize]| {
        matrix(wide(&format!("embeddings.{name}_embeddings.weight"))).select(Axis(0), rows)
    };
    let x = norm(
        table("word", &[4, 19, 7]) + table("position", &[0, 1, 2]) + table("token_type", &[0; 3]),
        "embeddings.LayerNorm",
    );
    let inputs = ["query", "key", "value"].map(|name| dense(&x, &format!("attention.self.{name}")));
    let heads = [0, 4].map(|first| {
        attended(inputs.each_ref().map(|own| own.slice(s![.., first..first + 4])), 0.5, |_, _| true)
    });
    let joined = anyaccel::ndarray::concatenate![Axis(1), heads[0], heads[1]];
    let x = norm(
        &x + dense(&joined, "attention.output.dense"),
        "encoder.layer.0.attention.output.LayerNorm",
    );
    let hidden =
        dense(&x, "intermediate.dense").mapv(|x| x / 2.0 * (1.0 + libm::erf(x / 2f64.sqrt())));
    let sums = norm(&x + dense(&hidden, "output.dense"), "encoder.layer.0.output.LayerNorm")
        .sum_axis(Axis(0));
    let expected = (&sums / sums.dot(&sums).sqrt()).insert_axis(Axis(0)).into_dyn();
    for selection in ["cpu", "sim:1"] {
        let device = builder(selection).build()?.device()?;
        let encoder = encoder::Encoder::load(&|name| device.upload(&weights(name)), 1, 2, 1e-12)?;
        let (tokens, mask) = (
            device.upload(&array![[4, 19, 7, 0]])?,
            device.upload(&array![[true, true, true, false]])?,
        );
        assert_near(&*encoder.embed(&tokens, &mask)?, &expected, 1e-5);
    }
    Ok(())
}

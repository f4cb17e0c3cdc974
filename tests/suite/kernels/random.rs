//! Random kernels give the same results interpreted, native, as CUDA C and as WGSL.

use super::{everywhere, values};
use crate::support::devices::interpreting;
use crate::support::numbers::Random;
use anyaccel::ndarray::Array1;
use anyaccel::{Device, Result, Tensor, TensorRef};

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all)]
mod generated {
    // This makes cargo write the kernels anew for another seed.
    const _: Option<&str> = option_env!("ANYACCEL_TEST_SEED");
    anyaccel_random_kernels::kernels!(24);
}

type Launcher = fn(&TensorRef<i64>, &TensorRef<f64>, &TensorRef<i32>) -> Result<Tensor<i64>>;

#[test]
fn every_device_agrees_with_the_interpreter() {
    let mut random = Random(crate::support::seed());
    let integers =
        [0, 1, -1, 2, 127, -128, 255, 65_535, i32::MIN.into(), i32::MAX.into(), i64::MIN, i64::MAX];
    let floats = [0.0, -0.0, 0.5, -2.5, 1e-40, 3e9, -1e19, 1e300, f64::INFINITY, f64::NAN];
    let integers = Array1::from_shape_fn(300, |i| {
        if i % 2 == 0 {
            random.pick(&integers)
        } else {
            (random.0 ^ random.below(1 << 50) as u64) as i64 >> (i % 64)
        }
    });
    let floats = Array1::from_shape_fn(300, |i| {
        if i % 3 == 0 { random.pick(&floats) } else { (random.unit() - 0.5) * 300.0 }
    });
    let table = Array1::from_shape_fn(11, |_| random.below(2000) as i32 - 1000);
    let run = |device: &Device, launch: Launcher| {
        values(launch(
            &device.upload(&integers).unwrap(),
            &device.upload(&floats).unwrap(),
            &device.upload(&table).unwrap(),
        ))
    };
    let oracle = interpreting().build().unwrap().device().unwrap();
    let expected = generated::KERNELS.map(|(_, launch)| run(&oracle, launch));
    for (results, (source, _)) in expected.iter().zip(generated::KERNELS) {
        let distinct = std::collections::HashSet::<_>::from_iter(results).len();
        assert!(distinct > 100, "only {distinct} results differ, so this tests little:\n{source}");
    }
    everywhere(|device| {
        for (expected, (source, launch)) in expected.iter().zip(generated::KERNELS) {
            let keeps_subnormals = device.info().capabilities().exact_floats;
            let differs = |(actual, expected): (&i64, &i64)| {
                actual != expected && (keeps_subnormals || expected & 1 == 0)
            };
            let wrong = run(device, launch).iter().zip(expected).position(differs);
            assert_eq!(
                wrong.map(|i| (integers[i], floats[i])),
                None,
                "for these inputs of\n{source}"
            );
        }
    });
}

use crate::kernels::{everywhere, values};
use crate::support::assert_fails;
use crate::support::devices::builder;
use anyaccel::Device;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, OutOfMemory};
use anyaccel::half::{bf16, f16};
use anyaccel::kernel::RealFloat;
use anyaccel::ndarray::Array2;
use anyaccel::num_complex::Complex32;

#[test]
fn tensors_by_rule() {
    everywhere(|device| {
        assert_eq!(
            (values(device.full([2], true)), values(device.ones::<u8>([3]))),
            (vec![true; 2], vec![1; 3])
        );
        assert_eq!(
            device.eye::<Complex32>(5).unwrap().download().unwrap(),
            Array2::eye(5).into_dyn()
        );
        let mut wide = device.full([2, 3], 7).unwrap();
        wide.fill_eye().unwrap();
        assert_eq!(values(Ok(wide)), [1, 0, 0, 0, 1, 0]);
        assert_fails(
            device.zeros::<f32>([4]).unwrap().fill_eye(),
            InvalidShape,
            &["2 axes", "[4]"],
        );
        assert_fails(device.eye::<f32>(usize::MAX), OutOfMemory, &["too large"]);
        assert_eq!(values(device.arange::<i64>(4)), [0, 1, 2, 3]);
        assert_eq!(values(device.linspace(1.0f32, -1.0, 5)), [1.0, 0.5, 0.0, -0.5, -1.0]);
        assert_eq!(values(device.linspace(-1e308, 1e308, 3)), [-1e308, 0.0, 1e308]);
        assert_eq!(values(device.linspace(0.1f64, 0.7, 50))[49], 0.7);
        assert_eq!(
            [0, 1].map(|len| values(device.linspace(3.0f32, 4.0, len))),
            [vec![], vec![3.0]]
        );
    });
}

#[test]
fn random_numbers_have_the_same_bits_on_every_device() {
    fn check<T: RealFloat>() {
        let cpu = builder("cpu").build().unwrap().device().unwrap();
        let (uniform, normal) =
            (values(cpu.uniform::<T>([5003], 9)), values(cpu.normal::<T>([5003], 9)));
        assert!(uniform.iter().all(|x| (0.0..1.0).contains(&x.cast::<f64>())));
        everywhere(|device| {
            assert_eq!(values(device.uniform::<T>([5003], 9)), uniform);
            assert_eq!(values(device.normal::<T>([5003], 9)), normal);
            assert_ne!(values(device.uniform::<T>([5003], 9 + (1 << 32))), uniform);
        });
    }
    check::<f32>();
    check::<f64>();
    check::<f16>();
    check::<bf16>();
}

#[test]
fn random_numbers_have_their_distributions() {
    check_distributions::<f32>();
    check_distributions::<f64>();
}

fn check_distributions<T: RealFloat>() {
    let widened = |x| Vec::from_iter(values::<T>(x).into_iter().map(T::cast::<f64>));
    const COUNT: usize = 400_000;
    // Five standard errors.
    let is_near = |values: &dyn Fn(usize) -> f64, mean: f64, deviation: f64| {
        ((0..COUNT).map(values).sum::<f64>() / COUNT as f64 - mean).abs()
            < 5.0 * deviation / (COUNT as f64).sqrt()
    };
    everywhere(|device| {
        let (u, z) =
            (widened(device.uniform::<T>([COUNT], 1)), widened(device.normal::<T>([COUNT], 1)));
        assert!(is_near(&|i| u[i], 0.5, 0.289) && is_near(&|i| u[i] * u[i], 1.0 / 3.0, 0.3));
        assert!(
            is_near(&|i| z[i], 0.0, 1.0)
                && is_near(&|i| z[i].powi(2), 1.0, 1.415)
                && is_near(&|i| z[i].powi(4), 3.0, 9.8)
        );
        assert!(is_near(&|i| f64::from(z[i] > 2.0), 0.02275, 0.15));
        assert!(
            [1, 32, 64].iter().all(|lag| is_near(&|i| z[i] * z[(i + lag) % COUNT], 0.0, 1.0))
                && is_near(&|i| z[i].powi(2) * (u[i] - 0.5), 0.0, 0.5)
        );

        let mut turned = device.zeros::<T>([3, 2]).unwrap();
        turned.view_mut().into_t().fill_uniform(1).unwrap();
        assert_eq!(widened(turned.t().try_clone()), u[..6]);
    });
}

/// Whether counts that should be alike are within five standard deviations of χ².
fn are_even(counts: &[usize]) -> bool {
    let (mean, freedom) =
        (counts.iter().sum::<usize>() as f64 / counts.len() as f64, (counts.len() - 1) as f64);
    let chi_squared: f64 = counts.iter().map(|&count| (count as f64 - mean).powi(2) / mean).sum();
    (chi_squared - freedom).abs() < 5.0 * (2.0 * freedom).sqrt()
}

#[test]
fn random_integers_fill_their_range_evenly() {
    let on_cpu = values(Device::cpu().integers([20_001], -50i64..50, 3));
    let mut counts = [0; 100];
    on_cpu.iter().for_each(|&x| counts[(x + 50) as usize] += 1);
    assert!(are_even(&counts));
    everywhere(|device| {
        assert_eq!(values(device.integers([20_001], -50i64..=49, 3)), on_cpu);
        let any = values(device.integers::<i64>([200], .., 3));
        assert!(any.iter().any(|&x| x < i64::MIN / 2) && any.iter().any(|&x| x > i64::MAX / 2));
        assert_fails(device.integers([1], 5i64..5, 0), InvalidArgument, &["no integer"]);
    });
}

#[test]
fn permutations_are_complete_and_equally_likely() {
    let cpu = Device::cpu();
    let mut counts = std::collections::HashMap::<_, usize>::new();
    (0..6000)
        .for_each(|seed| *counts.entry(values(cpu.permutation::<i32>(5, seed))).or_default() += 1);
    assert!(counts.len() == 120 && are_even(&Vec::from_iter(counts.into_values())));
    // Neighbours land in unrelated places, and so do those that the cipher sees as neighbours.
    let large = values(cpu.permutation::<i32>(1 << 18, 1));
    for lag in [1, 514] {
        let mut cells = [0; 1024];
        large
            .iter()
            .zip(&large[lag..])
            .for_each(|(a, b)| cells[(a >> 13 << 5 | b >> 13) as usize] += 1);
        assert!(are_even(&cells), "{lag}");
    }
    everywhere(|device| {
        for len in [0, 1, 7, 3000] {
            let mut positions = values(device.permutation::<i32>(len, 2));
            assert_eq!(positions, values(cpu.permutation::<i32>(len, 2)));
            positions.sort_unstable();
            assert!(positions.into_iter().eq(0..len as i32));
        }
        assert_fails(device.permutation::<u8>(257, 0), InvalidArgument, &["u8", "257"]);
    });
}

use crate::kernels::{everywhere, values};
use crate::support::assert_fails;
use crate::support::devices::builder;
use anyaccel::ErrorKind::{InvalidShape, OutOfMemory};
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
    const COUNT: usize = 400_000;
    // Five standard errors.
    let is_near = |values: &dyn Fn(usize) -> f64, mean: f64, deviation: f64| {
        ((0..COUNT).map(values).sum::<f64>() / COUNT as f64 - mean).abs()
            < 5.0 * deviation / (COUNT as f64).sqrt()
    };
    everywhere(|device| {
        let (u, z) =
            (values(device.uniform::<f64>([COUNT], 1)), values(device.normal::<f64>([COUNT], 1)));
        assert!(is_near(&|i| u[i], 0.5, 0.289) && is_near(&|i| u[i] * u[i], 1.0 / 3.0, 0.3));
        assert!(
            is_near(&|i| z[i], 0.0, 1.0)
                && is_near(&|i| z[i].powi(2), 1.0, 1.415)
                && is_near(&|i| z[i].powi(4), 3.0, 9.8)
        );
        assert!(is_near(&|i| f64::from(z[i] > 2.0), 0.02275, 0.15));
        assert!(
            is_near(&|i| z[i] * z[(i + 1) % COUNT], 0.0, 1.0)
                && is_near(&|i| z[i].powi(2) * (u[i] - 0.5), 0.0, 0.5)
        );

        let mut turned = device.zeros::<f64>([3, 2]).unwrap();
        turned.view_mut().into_t().fill_uniform(1).unwrap();
        assert_eq!(values(turned.t().try_clone()), u[..6]);
    });
}

//! Bad calls give the same clear error on every device, and change nothing.

use crate::support::assert_fails;
use crate::support::devices::{on_every_device, on_every_selection};
use anyaccel::ErrorKind::{DeviceMismatch, InvalidArgument, InvalidShape, OutOfMemory};
use anyaccel::ndarray::{Array2, Array3, ArrayD, arr0, s};
use anyaccel::num_complex::Complex32;
use anyaccel::{Family, FftOptions, FftPlan};

#[test]
fn mismatched_products_name_both_shapes_and_leave_the_output() {
    on_every_device(None, |runtime, device| {
        let (a, b, mut c) =
            (Array2::<f32>::ones((2, 3)), Array2::ones((4, 5)), Array2::from_elem((2, 5), 7.0));
        let [x, y, mut z] = [&a, &b, &c].map(|array| device.upload(array).unwrap());
        assert_fails(runtime.matmul(&a, &b), InvalidShape, &["[2, 3]", "[4, 5]", "3 and 4"]);
        assert_fails(x.matmul(&y), InvalidShape, &["[2, 3]", "[4, 5]", "3 and 4"]);
        assert_fails(runtime.matmul_into(&a, &a.t(), &mut c), InvalidShape, &["[2, 2]", "[2, 5]"]);
        assert_fails(x.matmul_into(&x.t(), &mut z), InvalidShape, &["[2, 2]", "[2, 5]"]);
        assert_fails(
            runtime.matmul(&Array3::<f32>::ones((2, 1, 1)), &Array3::ones((3, 1, 1))),
            InvalidShape,
            &["batch"],
        );
        assert_fails(runtime.matmul(&arr0(1.0).into_dyn(), &a), InvalidShape, &["[]", "axis"]);
        assert!(c.iter().chain(&z.download().unwrap()).all(|&element| element == 7.0));
        assert_eq!(device.stats().operations_of(Family::Product), 0);
    });
}

#[test]
fn bad_transforms_are_refused() {
    on_every_device(None, |runtime, device| {
        let axes = |axes: &[isize]| FftOptions::new().axes(axes.iter().copied());
        let (mut x, real) =
            (device.zeros::<Complex32>([4, 6]).unwrap(), device.zeros::<f32>([4, 6]).unwrap());
        assert_fails(x.fft_with(&axes(&[2])), InvalidShape, &["[4, 6]", "no axis 2"]);
        assert_fails(x.fft_with(&axes(&[isize::MIN])), InvalidShape, &["no axis"]);
        assert_fails(x.ifft_in_place(&axes(&[1, -1])), InvalidShape, &["twice"]);
        assert_fails(x.irfft(0), InvalidShape, &["length 0"]);
        assert_fails(x.irfft(usize::MAX), OutOfMemory, &["too large"]);
        assert_fails(real.rfft_with(&axes(&[])), InvalidShape, &["needs an axis"]);
        assert_fails(real.rfft_into(&mut x, &axes(&[1])), InvalidShape, &["[4, 4]", "[4, 6]"]);
        assert_fails(x.rfft_in_place(6, &axes(&[1])), InvalidShape, &["4 bins"]);
        assert_fails(x.rfft_in_place(6, &axes(&[0])), InvalidShape, &["must be the last"]);
        assert_fails(x.view_mut().into_t().samples_mut(6), InvalidShape, &["stride 1"]);
        assert_fails(runtime.rfft(&Array2::<f64>::zeros((3, 0))), InvalidShape, &["no points"]);
        assert_fails(runtime.rfft(&arr0(1.0)), InvalidShape, &["no axis"]);
        assert_fails(
            FftPlan::fft(device, [4, 5], &axes(&[1])).unwrap().run(&x),
            InvalidShape,
            &["[4, 5]", "[4, 6]"],
        );
    });
    assert_fails(anyaccel::fftfreq(0, 1.0), InvalidShape, &["length 0"]);
    assert_fails(anyaccel::fftfreq(4, 0.0), InvalidArgument, &["spacing"]);
}

#[test]
fn bad_views_are_refused() {
    on_every_device(None, |_, device| {
        let mut x = device.zeros::<u8>([4, 6]).unwrap();
        assert_fails(x.slice(s![..5, ..]), InvalidShape, &["0..5", "[4, 6]"]);
        assert_fails(x.slice(s![..]), InvalidShape, &["1 axes", "[4, 6]"]);
        assert_fails(x.slice(s![isize::MIN, ..]), InvalidShape, &["outside"]);
        assert_fails(x.permute([0, 0]), InvalidShape, &["[0, 0]"]);
        assert_fails(x.reshape([5, 5]), InvalidShape, &["[4, 6]", "[5, 5]"]);
        assert_fails(x.t().reshape([24]), InvalidShape, &["try_clone"]);
        assert_fails(x.broadcast([4, 7]), InvalidShape, &["[4, 6]", "[4, 7]"]);
        assert_fails(x.broadcast([usize::MAX, 4, 6]), InvalidShape, &["broadcast"]);
        assert_fails(x.item(), InvalidShape, &["[4, 6]"]);
        assert_fails(x.upload_from(&Array2::zeros((6, 4))), InvalidShape, &["[4, 6]", "[6, 4]"]);
        assert_fails(
            device.upload(&ArrayD::<u8>::zeros(vec![1; 9])),
            InvalidShape,
            &["9 axes", "limit is 8"],
        );
    });
}

#[test]
fn tensors_on_different_devices_do_not_mix() {
    on_every_selection(|builder| {
        let [first, second] = [0; 2].map(|_| builder.clone().build().unwrap());
        let device = first.device().unwrap();
        let mut x = device.zeros::<f32>([2, 2]).unwrap();
        for other in first.devices()[1..].iter().chain(second.devices()).chain([first.cpu()]) {
            let y = other.zeros([2, 2]).unwrap();
            if device.is_cpu() {
                assert_eq!(x.matmul(&y).unwrap().device(), other);
            } else {
                assert_fails(x.matmul(&y), DeviceMismatch, &[device.name(), other.name()]);
                assert_fails(x.assign(&y), DeviceMismatch, &[device.name(), other.name()]);
            }
        }
    });
}

#[test]
fn an_allocation_that_is_too_large_is_an_error_and_harms_nothing() {
    on_every_device(Some(Family::Product), |runtime, device| {
        assert_fails(
            device.zeros::<f32>([1 << 20, 1 << 20]),
            OutOfMemory,
            &["4.0 TiB", device.name()],
        );
        assert_fails(device.zeros::<f64>([usize::MAX / 2]), OutOfMemory, &["too large"]);
        assert_fails(device.zeros::<u8>([usize::MAX, 2]), OutOfMemory, &["too large"]);
        let one = arr0(1.0f32);
        let column = one.broadcast((1 << 24, 1)).unwrap();
        assert_fails(runtime.matmul(&column, &column.t()), OutOfMemory, &["1.0 PiB"]);
        let x = device.upload(&one).unwrap();
        assert_fails(x.broadcast([1 << 48]).unwrap().download(), OutOfMemory, &["1.0 PiB"]);
        let x = x.reshape([1]).unwrap();
        assert_eq!(x.matmul(&x).unwrap().item().unwrap(), 1.0);
    });
}

#[test]
fn the_memory_limit_holds_and_caches_give_way() {
    const LIMIT: usize = 64 << 20;
    on_every_selection(|builder| {
        let device = builder.memory_limit(LIMIT as u64).build().unwrap().device().unwrap();
        if !device.is_cpu() {
            assert_fails(
                device.zeros::<u8>([LIMIT + 1]),
                OutOfMemory,
                &["memory limit of 64.0 MiB"],
            );
        }
        for _ in 0..2 {
            drop(device.zeros::<u8>([LIMIT / 10 * 9]).unwrap());
            let mut impulse = device.zeros::<Complex32>([262_147]).unwrap();
            impulse.slice_mut(s![0]).unwrap().fill(Complex32::ONE).unwrap();
            assert!(
                impulse
                    .fft()
                    .unwrap()
                    .download()
                    .unwrap()
                    .iter()
                    .all(|bin| (bin - 1.0).norm() < 1e-5)
            );
        }
        assert!(device.memory().unwrap().peak() <= LIMIT as u64);
    });
}

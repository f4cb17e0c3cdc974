use super::contractions::has_libraries;
use super::{array, assert_near};
use crate::kernels::{everywhere, values};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape};
use anyaccel::Window;
use anyaccel::num_complex::Complex64;
use std::f64::consts::TAU;

#[test]
fn windows_have_numpys_values() {
    let cases = [
        (Window::Hann, [0.0, 0.5]),
        (Window::Hamming, [0.08, 0.54]),
        (Window::Blackman, [0.0, 0.34]),
        (Window::Bartlett, [0.0, 0.5]),
        (Window::Kaiser(8.6), [0.001_332_513_997_902_419_8, 0.340_393_622_440_188_56]),
    ];
    everywhere(|device| {
        for (window, [a, b]) in cases {
            assert_near(
                &values(device.window::<f64>(window, 5)),
                &[a, b, 1.0, b, a],
                [1e-15, 1.0],
                window,
            );
            assert_near(
                &values(device.periodic_window::<f64>(window, 4)),
                &[a, b, 1.0, b],
                [1e-15, 1.0],
                window,
            );
            assert_eq!(
                [0, 1].map(|len| values(device.window::<f64>(window, len))),
                [vec![], vec![1.0]]
            );
        }
        assert_fails(device.window::<f64>(Window::Kaiser(f64::NAN), 4), InvalidArgument, &["NaN"]);
    });
}

#[test]
fn short_time_transforms_follow_the_definition_and_invert() {
    everywhere(|device| {
        let (host, window) =
            (Random(1).array::<f64>(&[2, 53]), device.window(Window::Hamming, 12).unwrap());
        let (x, weights) = (device.upload(&host).unwrap(), values(window.try_clone()));
        assert_fails(x.stft(&window, 0), InvalidArgument, &["hop"]);
        assert_fails(x.t().stft(&window, 5), InvalidShape, &["window of 12", "[53, 2]"]);
        assert_fails(x.stft(&x, 5), InvalidShape, &["vector", "[2, 53]"]);
        if !has_libraries(device, "the STFT") {
            return;
        }
        let spectra = x.stft(&window, 5).unwrap();
        assert_eq!(spectra.shape(), [2, 9, 7]);
        for (at, bin) in array(spectra.try_clone()).indexed_iter() {
            let term = |i: usize| {
                Complex64::cis(-TAU * (at[2] * i) as f64 / 12.0)
                    * weights[i]
                    * host[[at[0], 5 * at[1] + i]]
            };
            assert!((bin - (0..12).map(term).sum::<Complex64>()).norm() < 1e-13);
        }
        let covered =
            Vec::from_iter(host.indexed_iter().filter(|(at, _)| at[1] < 52).map(|(_, &x)| x));
        assert_near(&values(spectra.istft(&window, 5)), &covered, [1e-13, 1.0], "the inverse");
        assert_fails(spectra.mt().istft(&window, 5), InvalidShape, &["7 bins", "[2, 7, 9]"]);
    });
}

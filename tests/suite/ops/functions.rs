//! The element-wise operations that have rules of their own.

use super::assert_near;
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::KernelFault;
use anyaccel::half::f16;
use anyaccel::num_complex::Complex64;
use anyaccel::{Result, Tensor, TensorRef};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2};

const INFINITY: f32 = f32::INFINITY;

#[test]
fn bits_of_integers() {
    everywhere(|device| {
        let x = vector(device, &[12, -12]);
        assert_eq!(
            [x.and(10), x.or(10), x.xor(10), x.not()].map(values),
            [[8, 0], [14, -2], [6, -2], [-13, 11]]
        );
        let (x, places) = (x.insert_axis(1).unwrap(), vector(device, &[0, 2, 31, 32, -1]));
        assert_eq!(values(x.shl(&places)), [12, 48, 0, 0, 0, -12, -48, 0, 0, 0]);
        assert_eq!(values(x.shr(&places)), [12, 3, 0, 0, 0, -12, -3, -1, -1, -1]);
        assert_eq!(values(vector(device, &[255u8, 255]).shr(vector(device, &[7, 8]))), [1, 0]);
    });
}

/// NumPy's `divmod`.
fn floored(x: f32, divisor: f32) -> (f32, f32) {
    let rest = x % divisor;
    let (whole, rest) =
        match (((x - rest) / divisor).round(), rest != 0.0 && (rest < 0.0) != (divisor < 0.0)) {
            (whole, true) => (whole - 1.0, rest + divisor),
            (whole, false) => (whole, rest),
        };
    (if divisor == 0.0 { x / divisor } else { whole.copysign(x / divisor) }, rest.copysign(divisor))
}

#[test]
fn floor_division_and_powers_follow_python() {
    everywhere(|device| {
        let (x, y) =
            (vector(device, &[7, -7, 7, -7, i32::MIN, 6]), vector(device, &[2, 2, -2, -2, -1, -3]));
        assert_eq!(
            [x.floor_div(&y), x.floor_rem(&y)].map(values),
            [[3, -4, -4, 3, i32::MIN, -2], [1, 1, -1, -1, 0, 0]]
        );
        assert_fails(x.floor_div(0).and_then(|x| x.wait()), KernelFault, &["by zero"]);
        assert_eq!(
            values(vector(device, &[3, -1, 2, 0, 2]).pow(vector(device, &[4, -3, -1, 0, 32]))),
            [81, -1, 0, 1, 0]
        );

        let random = &mut Random(1);
        let special =
            [0.0, -0.0, 0.1, -0.1, 1.0, 0.3, -3.0, 1e-40, 1e20, INFINITY, -INFINITY, f32::NAN];
        let all = Vec::from_iter(
            special
                .into_iter()
                .filter(|&x| crate::support::devices::survives(device, x))
                .chain((0..40).map(|_| (random.below(200) as f32 - 100.0) * 0.1)),
        );
        let (x, y) =
            (vector(device, &all).into_shape([all.len(), 1]).unwrap(), vector(device, &all));
        let (wholes, rests): (Vec<_>, Vec<_>) =
            all.iter().flat_map(|&x| all.iter().map(move |&y| floored(x, y))).unzip();
        assert_same(&values(x.floor_div(&y)), &wholes, "quotients");
        assert_same(&values(x.floor_rem(&y)), &rests, "remainders");
        assert_eq!(values(vector(device, &[-2f32, 3.0]).pow(3.0).unwrap().square()), [64.0, 729.0]);
    });
}

#[test]
fn neighbours_signs_and_sums_of_exponentials() {
    everywhere(|device| {
        let all =
            [0.0, -0.0, 1e-45, -1e-45, f32::MIN_POSITIVE, 1.0, -2.0, f32::MAX, -INFINITY, f32::NAN];
        let x = vector(device, &all);
        let safe = all.map(|x| {
            if crate::support::devices::survives(device, x.abs().next_down())
                && crate::support::devices::survives(device, x)
            {
                x
            } else {
                3.0
            }
        });
        assert_same(
            &values(vector(device, &safe).next_after(INFINITY)),
            &safe.map(f32::next_up),
            "up",
        );
        assert_same(
            &values(vector(device, &safe).neg().unwrap().next_after(-INFINITY)),
            &safe.map(|x| (-x).next_down()),
            "down",
        );
        let halves =
            Vec::from_iter([0, 1, 0x3ff, 0x400, 0x401, 0x3bff, 0x3c00, 0x7bff].map(f16::from_bits));
        let above = vector(device, &halves).next_after(f16::INFINITY).unwrap();
        assert!(
            values(above.try_clone())
                .into_iter()
                .eq(halves.iter().map(|x| f16::from_bits(x.to_bits() + 1)))
        );
        assert_eq!(values(above.next_after(f16::ZERO)), halves);
        assert_eq!(values(x.is_sign_negative())[..4], [false, true, false, true]);
        assert_eq!(
            values(vector(device, &[3f32; 2]).copysign(vector(device, &[-0.0, 0.0]))),
            [-3.0, 3.0]
        );
        let sums = vector(device, &[1000.0, 0.0, -INFINITY, INFINITY, f32::NAN])
            .log_add_exp(vector(device, &[1000.0, -30.0, -INFINITY, INFINITY, 1.0]));
        assert_near(
            &values(sums),
            &[1000.0 + LN_2, (-30f64).exp(), f64::NEG_INFINITY, f64::INFINITY, f64::NAN],
            [3e-7, 0.0],
            "sums",
        );
    });
}

#[test]
fn special_functions_have_scipys_values() {
    everywhere(|device| {
        let x = vector(device, &[-2.5, 0.0, 0.5, 3.0, 20.0]);
        let erf =
            [-0.999_593_047_982_555, 0.0, 0.520_499_877_813_046_5, 0.999_977_909_503_001_4, 1.0];
        let erfc = [
            1.999_593_047_982_555,
            1.0,
            0.479_500_122_186_953_5,
            2.209_049_699_858_544e-5,
            5.395_865_611_607_901e-176,
        ];
        let log_gamma = [
            -0.056_243_716_497_674_05,
            f64::INFINITY,
            0.572_364_942_924_7,
            LN_2,
            39.339_884_187_199_495,
        ];
        assert_near(&values(x.erf()), &erf, [2e-15, 0.0], "erf");
        assert_near(&values(x.erfc()), &erfc, [2e-15, 0.0], "erfc");
        assert_near(&values(x.log_gamma()), &log_gamma, [2e-15, 1.0], "log_gamma");
    });
}

#[test]
fn a_sine_does_not_depend_on_its_neighbours() {
    everywhere(|device| {
        let moderate = Vec::from_iter((0..500).map(|i| i as f32 * 7.3 - 1000.0));
        let with_huge = vector(device, &[&moderate[..], &[1e30]].concat());
        let (alone, beside) = (values(vector(device, &moderate).sin()), values(with_huge.sin()));
        assert_eq!(alone, beside[..500]);
        assert_near(
            &beside[499..],
            &[moderate[499], 1e30].map(|x| f64::from(x).sin()),
            [4e-7, 0.0],
            "sines",
        );
    });
}

#[test]
fn complex_functions_take_numpys_side_of_each_cut() {
    type Function = fn(&TensorRef<Complex64>) -> Result<Tensor<Complex64>>;
    const FAR: f64 = 461.556_739_369_649_05;
    let [a, b, c, d] = [
        1.316_957_896_924_816_6,
        1.818_446_459_232_066_8,
        1.107_148_717_794_090_4,
        1.443_635_475_178_810_3,
    ];
    let inputs = [(2.0, 0.0), (2.0, -0.0), (-0.0, 3.0), (1e-9, 1e-9), (1e200, 1e200)];
    let cases: [(Function, [(f64, f64); 5]); 6] = [
        (
            TensorRef::asin,
            [(FRAC_PI_2, a), (FRAC_PI_2, -a), (0.0, b), (1e-9, 1e-9), (FRAC_PI_4, FAR)],
        ),
        (
            TensorRef::acos,
            [(0.0, -a), (0.0, a), (FRAC_PI_2, -b), (FRAC_PI_2 - 1e-9, -1e-9), (FRAC_PI_4, -FAR)],
        ),
        (
            TensorRef::atan,
            [(c, 0.0), (c, 0.0), (-FRAC_PI_2, LN_2 / 2.0), (1e-9, 1e-9), (FRAC_PI_2, 5e-201)],
        ),
        (
            TensorRef::asinh,
            [
                (d, 0.0),
                (d, 0.0),
                (-1.762_747_174_039_086, FRAC_PI_2),
                (1e-9, 1e-9),
                (FAR, FRAC_PI_4),
            ],
        ),
        (
            TensorRef::acosh,
            [(a, 0.0), (a, 0.0), (b, FRAC_PI_2), (1e-9, FRAC_PI_2 - 1e-9), (FAR, FRAC_PI_4)],
        ),
        (
            TensorRef::atanh,
            [
                (0.549_306_144_334_054_9, FRAC_PI_2),
                (0.549_306_144_334_054_9, -FRAC_PI_2),
                (0.0, 1.249_045_772_398_254_4),
                (1e-9, 1e-9),
                (5e-201, FRAC_PI_2),
            ],
        ),
    ];
    everywhere(|device| {
        let check = |result, expected: &[(f64, f64)]| {
            let parts =
                Vec::from_iter(values::<Complex64>(result).into_iter().flat_map(|z| [z.re, z.im]));
            assert_near(
                &parts,
                &Vec::from_iter(expected.iter().flat_map(|&(re, im)| [re, im])),
                [4e-15, 0.0],
                expected,
            );
        };
        let z = vector(device, &inputs.map(|(re, im)| Complex64::new(re, im)));
        cases.iter().for_each(|(function, expected)| check(function(&z), expected));
        let z = vector(device, &[Complex64::new(1e-9, 1e-9), Complex64::new(3.0, -4.0)]);
        let [exp, ln, angle] = [Complex64::new(3.0, -4.0).exp().re, 5f64.ln(), (-4f64).atan2(3.0)];
        check(z.exp_m1(), &[(1e-9, 1e-9 + 1e-18), (exp - 1.0, 3f64.exp() * (-4f64).sin())]);
        check(z.ln_1p(), &[(1e-9, 1e-9 - 1e-18), (32f64.ln() / 2.0, -FRAC_PI_4)]);
        check(z.sign(), &[(0.5f64.sqrt(), 0.5f64.sqrt()), (0.6, -0.8)]);
        let z = vector(device, &[Complex64::new(3.0, -4.0)]);
        check(z.log2(), &[(ln / LN_2, angle / LN_2)]);
        check(z.pow(Complex64::new(0.5, 0.0)), &[(2.0, -1.0)]);
        check(z.pow(Complex64::new(2.0, 0.0)), &[(-7.0, -24.0)]);
        assert_eq!(values(z.norm_sqr()), [25.0]);
    });
}

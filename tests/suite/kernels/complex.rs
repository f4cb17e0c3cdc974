//! Complex functions: their accuracy, their range, and the special values of C99's Annex G.

use super::{assert_same, everywhere, values, vector};
use crate::support::numbers::Random;
use anyaccel::kernel::{Analytic, Cast};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, kernel};

#[kernel]
fn complex_functions<T: Analytic>(operation: &u32, z: &T) -> T {
    match *operation {
        0 => z.sqrt(),
        1 => z.exp(),
        2 => z.ln(),
        3 => z.sin(),
        4 => z.cos(),
        5 => z.tan(),
        6 => z.sinh(),
        7 => z.cosh(),
        8 => z.tanh(),
        9 => z.powf(1.5.cast()),
        10 => z.powi(-3),
        _ => T::from_parts(z.norm(), z.arg()),
    }
}

#[kernel]
fn polar(z: &Complex64) -> Complex64 {
    Complex64::from_polar(z.norm(), z.arg()) * Complex64::cis(0.25)
}

#[test]
fn complex_functions_agree_with_num_complex() {
    let references: [fn(Complex64) -> Complex64; 12] = [
        Complex64::sqrt,
        Complex64::exp,
        Complex64::ln,
        Complex64::sin,
        Complex64::cos,
        |z| z.sin() / z.cos(),
        Complex64::sinh,
        Complex64::cosh,
        |z| z.sinh() / z.cosh(),
        |z| z.powf(1.5),
        |z| z.powi(-3),
        |z| Complex64::new(z.norm(), z.arg()),
    ];
    let edges = [(-4.0, 0.0), (-4.0, -0.0), (0.0, 3.0), (25.0, 1.0), (-1.0, -25.0)]
        .map(|(re, im)| Complex32::new(re, im));
    let singles: Vec<_> =
        Random(3).array::<Complex32>(&[200]).into_iter().map(|z| z * 3.0).chain(edges).collect();
    let doubles: Vec<Complex64> = singles.iter().map(|z| z.cast()).collect();
    everywhere(|device| {
        let mut operations = vector(device, &Vec::from_iter(0..12));
        operations.set_shape([12, 1]).unwrap();
        let single = values(complex_functions::launch(&operations, vector(device, &singles)));
        let double = values(complex_functions::launch(&operations, vector(device, &doubles)));
        let cases = references
            .iter()
            .enumerate()
            .flat_map(|(number, f)| doubles.iter().map(move |&z| (number, z, f(z))));
        for ((number, z, expected), (single, double)) in cases.zip(single.into_iter().zip(double)) {
            let bound = 20.0 * if number == 2 { expected.norm().max(1.0) } else { expected.norm() };
            assert!(
                (single.cast::<Complex64>() - expected).norm() <= bound * f64::from(f32::EPSILON),
                "{number} of {z}: {single}"
            );
            assert!(
                (double - expected).norm() <= bound * f64::EPSILON,
                "{number} of {z}: {double} for {expected}"
            );
        }
        for (turned, z) in values(polar::launch(vector(device, &doubles))).into_iter().zip(&doubles)
        {
            assert!((turned - z * Complex64::cis(0.25)).norm() <= 20.0 * f64::EPSILON * z.norm());
        }
    });
}

const SQRT: u32 = 0;
const EXP: u32 = 1;
const LN: u32 = 2;
const SIN: u32 = 3;
const COS: u32 = 4;
const SINH: u32 = 6;
const COSH: u32 = 7;
const TANH: u32 = 8;
const POWF: u32 = 9;
const POWI: u32 = 10;
const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Each part is equal, or within `bound` of its own size.
fn check<T: Analytic>(device: &Device, bound: f64, cases: &[(u32, [f64; 2], [f64; 2])]) {
    let operations: Vec<_> = cases.iter().map(|case| case.0).collect();
    let inputs: Vec<T> =
        cases.iter().map(|&(_, [re, im], _)| Complex64::new(re, im).cast()).collect();
    let results =
        values(complex_functions::launch(vector(device, &operations), vector(device, &inputs)));
    for (case, result) in cases.iter().zip(results.into_iter().map(Cast::cast::<Complex64>)) {
        let agrees = |(got, wanted): (f64, f64)| {
            got == wanted || got.is_nan() && wanted.is_nan() || (got / wanted - 1.0).abs() <= bound
        };
        assert!([result.re, result.im].into_iter().zip(case.2).all(agrees), "{case:?}: {result}");
    }
}

#[test]
fn special_values_follow_annex_g() {
    let cases = [
        (SQRT, [NAN, INF], [INF, INF]),
        (SQRT, [-INF, 1.0], [0.0, INF]),
        (SQRT, [INF, -1.0], [INF, 0.0]),
        (SQRT, [INF, NAN], [INF, NAN]),
        (SQRT, [1.0, NAN], [NAN, NAN]),
        (EXP, [INF, 0.0], [INF, 0.0]),
        (EXP, [INF, 2.0], [-INF, INF]),
        (EXP, [-INF, INF], [0.0, 0.0]),
        (EXP, [INF, NAN], [INF, NAN]),
        (EXP, [NAN, 0.0], [NAN, 0.0]),
        (EXP, [1.0, INF], [NAN, NAN]),
        (LN, [0.0, 0.0], [-INF, 0.0]),
        (LN, [-0.0, 0.0], [-INF, std::f64::consts::PI]),
        (LN, [NAN, INF], [INF, NAN]),
        (SINH, [0.0, INF], [0.0, NAN]),
        (SINH, [-INF, 0.0], [-INF, 0.0]),
        (SINH, [INF, NAN], [INF, NAN]),
        (SINH, [NAN, 0.0], [NAN, 0.0]),
        (COSH, [0.0, NAN], [NAN, 0.0]),
        (COSH, [-INF, 1.0], [INF, -INF]),
        (COSH, [-INF, INF], [INF, NAN]),
        (TANH, [-INF, NAN], [-1.0, 0.0]),
        (TANH, [NAN, 0.0], [NAN, 0.0]),
        (TANH, [30.0, INF], [NAN, NAN]),
        (COS, [0.0, INF], [INF, 0.0]),
        (POWF, [INF, 0.0], [INF, 0.0]),
    ];
    everywhere(|device| {
        check::<Complex32>(device, 1e-6, &cases);
        check::<Complex64>(device, 1e-15, &cases);
    });
}

#[test]
fn only_a_result_that_is_too_large_overflows() {
    let of = |function: fn(Complex64) -> Complex64, operation, [re, im]: [f32; 2]| {
        let z: Complex64 = Complex32::new(re, im).cast();
        let wanted: Complex64 = function(z).cast::<Complex32>().cast();
        (operation, [z.re, z.im], [wanted.re, wanted.im])
    };
    let singles = [
        (SIN, [0.0, 95.0], [0.0, INF]),
        of(Complex64::sqrt, SQRT, [3e38, 3e38]),
        of(Complex64::sqrt, SQRT, [1e-45, 1e-45]),
        of(Complex64::ln, LN, [3e38, 3e38]),
        of(Complex64::ln, LN, [1e-45, 1e-45]),
        of(Complex64::exp, EXP, [89.0, 0.8]),
        of(Complex64::exp, EXP, [150.0, 1e-30]),
        of(Complex64::sinh, SINH, [-89.7, 0.8]),
        of(Complex64::cosh, COSH, [-120.0, 1e-20]),
        of(|z| z.powf(1.5), POWF, [4.7e25, 2.7e25]),
        (POWI, [1e30, 1e30], [0.0, 0.0]),
    ];
    let doubles = [
        (SQRT, [1.2e308, 1.6e308], [1.6e308f64.sqrt(), 0.4e308f64.sqrt()]),
        (EXP, [800.0, 1e-100], [INF, 400f64.exp() * 1e-100 * 400f64.exp()]),
        (LN, [1.5e308, 1.5e308], [1.5e308f64.ln() + 2f64.ln() / 2.0, 1f64.atan()]),
    ];
    everywhere(|device| {
        let singles = Vec::from_iter(
            singles
                .into_iter()
                .filter(|case| crate::support::devices::survives(device, case.1[0] as f32)),
        );
        check::<Complex32>(device, 20.0 * f64::from(f32::EPSILON), &singles);
        check::<Complex64>(device, 20.0 * f64::EPSILON, &doubles);
    });
}

#[kernel]
fn divide(a: &Complex32, b: &Complex32) -> Complex32 {
    *a / *b
}

#[test]
fn quotients_are_right_over_the_whole_range_in_kernels_and_arrays() {
    let (random, z) = (&mut Random(4), Complex32::new(3e20, 4e20));
    let mut number = |_| random.number::<Complex32>() * 2f32.powi(random.below(253) as i32 - 126);
    let all = [0; 2].map(|_| (0..4000).map(&mut number).chain([z]).collect::<Vec<_>>());
    let (infinity, i) = (Complex32::new(f32::INFINITY, f32::INFINITY), Complex32::I);
    everywhere(|device| {
        // A device that may take subnormal numbers for zero gets none, and may give zero for one.
        let is_exact = device.info().capabilities().exact_floats;
        let allowed =
            |z: &Complex32| if is_exact || z.re.is_normal() && z.im.is_normal() { *z } else { i };
        let [a, b] = all.each_ref().map(|own| Vec::from_iter(own.iter().map(allowed)));
        let least = if is_exact { 2e-45 } else { 2.0 * f64::from(f32::MIN_POSITIVE) };
        let quotients = |device: &Device, a: &[_], b: &[_]| {
            values(divide::launch(vector(device, a), vector(device, b)))
        };
        let results = quotients(device, &a, &b);
        assert_same(&results, &values(vector(device, &a).div(vector(device, &b))), "div");
        if is_exact {
            assert_same(&results, &quotients(&Device::cpu(), &a, &b), "the CPU's");
        }
        assert_eq!(results[4000], Complex32::ONE);
        for ((a, b), got) in a.iter().zip(&b).zip(results) {
            let wanted = a.cast::<Complex64>() / b.cast::<Complex64>();
            let bound = 4.0 * f64::from(f32::EPSILON) * wanted.norm() + least;
            match wanted.cast::<Complex32>().is_finite() {
                true => {
                    assert!((got.cast::<Complex64>() - wanted).norm() <= bound, "{a} / {b}: {got}")
                }
                false => assert!(got.is_infinite(), "{a} / {b}: {got}"),
            }
        }
        let inverse = values(vector(device, &[z]).recip())[0] * 1e21;
        assert!((inverse - Complex32::new(1.2, -1.6)).norm() < 1e-6);
        let special = quotients(device, &[infinity, z, z], &[i, infinity, Complex32::ZERO]);
        assert_eq!(special, [infinity.conj(), Complex32::ZERO, infinity]);
    });
}

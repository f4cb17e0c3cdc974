//! Each function against the `libm` crate's in double precision, which is within about an ulp.

use super::{double, single};

const SAMPLES: usize = 60_000;

/// Numbers of every size, moderate ones, those near whole numbers and quarter turns, and the special ones.
fn arguments(widen: fn(u64) -> f64) -> Vec<f64> {
    let mut state = 1u64;
    let mut next = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        state ^ state >> 32
    };
    let hardest_turn = 6381956970095103.0 * 2f64.powi(797);
    let special =
        [0.0, 0.5, 1.0, 2.0, 3.0, 1e-320, 1e-42, hardest_turn, f64::MAX, f64::INFINITY, f64::NAN];
    let mut all: Vec<f64> = special.iter().flat_map(|&x| [x, -x]).collect();
    for case in 0..SAMPLES {
        let unit = next() as i64 as f64 / i64::MAX as f64;
        all.push(match case % 6 {
            0 => widen(next()),
            1 => unit * 2f64.powi((next() % 11) as i32),
            2 => unit * 2.0,
            3 => (unit * 4.0).round() + unit * 0.5f64.powi((next() % 50) as i32),
            4 => (unit * 1e5).round() * std::f64::consts::FRAC_PI_2,
            _ => unit * 12.0,
        });
    }
    all
}

macro_rules! check {
    ($test:ident, $module:ident, $float:ty, $reference_error:literal) => {
        #[test]
        fn $test() {
            type Case = (&'static str, f64, fn($float, $float) -> $float, fn(f64, f64) -> f64);
            macro_rules! unary {
                ($name:ident, $reference:ident, $ulps:literal) => {
                    (stringify!($name), $ulps, |x, _| $module::$name(x), |x, _| libm::$reference(x))
                };
            }
            let cases: [Case; 26] = [
                unary!(exp, exp, 1.2),
                unary!(exp2, exp2, 1.2),
                unary!(exp_m1, expm1, 2.0),
                unary!(sinh, sinh, 2.5),
                unary!(cosh, cosh, 2.0),
                unary!(tanh, tanh, 3.0),
                unary!(ln, log, 1.2),
                unary!(ln_1p, log1p, 1.5),
                unary!(log2, log2, 1.2),
                unary!(log10, log10, 1.2),
                unary!(cbrt, cbrt, 1.2),
                unary!(asinh, asinh, 2.0),
                (
                    "acosh",
                    2.5,
                    |x, _| $module::acosh(x),
                    |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
                ),
                unary!(atanh, atanh, 2.0),
                unary!(sin, sin, 1.6),
                unary!(cos, cos, 1.6),
                unary!(tan, tan, 3.5),
                unary!(asin, asin, 2.5),
                unary!(acos, acos, 1.5),
                unary!(atan, atan, 2.0),
                unary!(erf, erf, 1.5),
                unary!(erfc, erfc, 4.0),
                unary!(log_gamma, lgamma, 6.0),
                ("powf", 1.2, $module::powf, libm::pow),
                ("atan2", 2.5, $module::atan2, libm::atan2),
                ("hypot", 1.2, $module::hypot, libm::hypot),
            ];
            let all = arguments(|bits| <$float>::from_bits(bits as _).into());
            let specials = all[..22].iter().flat_map(|&x| all[..22].iter().map(move |&y| (x, y)));
            let others = all.iter().enumerate().map(|(i, &x)| (x, all[i * 7 / 5 % all.len()]));
            let pairs: Vec<_> =
                specials.chain(others).map(|(x, y)| (x as $float, y as $float)).collect();
            let mut failures = Vec::new();
            for (name, ulps, ours, reference) in cases {
                let error = |&(x, y): &($float, $float)| {
                    let (actual, exact) = (ours(x, y), reference(x.into(), y.into()));
                    if actual.to_bits() == (exact as $float).to_bits()
                        || actual.is_nan() && exact.is_nan()
                    {
                        return 0.0;
                    }
                    // Among negative numbers, it has zeros that no float marks.
                    let floor = if name == "log_gamma" && x < 0.0 {
                        4.0 - f64::from(x)
                    } else {
                        <$float>::MIN_POSITIVE.into()
                    };
                    let unit = f64::from_bits(exact.abs().max(floor).to_bits() >> 52 << 52);
                    let error =
                        (f64::from(actual) - exact).abs() / unit / f64::from(<$float>::EPSILON);
                    if error > 0.0 { error } else { f64::INFINITY }
                };
                let worst = pairs.iter().max_by(|a, b| error(a).total_cmp(&error(b))).unwrap();
                if error(worst) > ulps + $reference_error {
                    failures.push(format!("{name} is off by {} ulps at {worst:?}", error(worst)));
                }
            }
            assert_eq!(failures, [""; 0]);
            for power in 0..=10 {
                let (exponent, exact) = (power as $float, 10f64.powi(power) as $float);
                assert_eq!(
                    ($module::powf(10.0, exponent), $module::log10(exact)),
                    (exact, exponent)
                );
                assert_eq!($module::cbrt(exponent.powi(3)), exponent);
                assert_eq!($module::log2($module::exp2(exponent)), exponent);
            }
        }
    };
}
check!(single_precision_is_within_its_ulps, single, f32, 0.0);
check!(double_precision_is_within_its_ulps, double, f64, 1.0);

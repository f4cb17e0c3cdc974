//! The substitutes against the host's own arithmetic.

use super::double::rounding;
use super::*;
use anyaccel_core::ir::{Interpreter, Resources, evaluate};

/// Numbers at the edges, and random ones whose exponents and last bits often agree.
fn doubles(count: usize) -> Vec<f64> {
    let mut state = 1u64;
    let mut random = move || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state ^ state >> 29
    };
    let edges = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 5e-324, 1e-310, 1e-40, 1e300, f64::MIN_POSITIVE];
    let edges = edges.into_iter().chain([f64::MAX, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]);
    let others = (0..count).map(|position| match position % 3 {
        0 => f64::from_bits(random()),
        1 => random() as i64 as f64 / 2f64.powi(position as i32 % 80),
        _ => (random() % 64) as f64 * (1.0 + (random() % 4) as f64 * f64::EPSILON),
    });
    edges.chain(others).collect()
}

#[track_caller]
fn assert_same(actual: u64, expected: f64, operands: impl std::fmt::Debug) {
    let actual = f64::from_bits(actual);
    let is_same = actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan();
    assert!(is_same, "{actual:e} for {expected:e}, of {operands:?}");
}

#[test]
fn software_doubles_have_the_hardwares_bits() {
    use soft_double::*;
    let numbers = doubles(400);
    for (&a, &b) in numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b))) {
        let (x, y) = (a.to_bits(), b.to_bits());
        assert_same(add(x, y), a + b, (a, b));
        assert_same(multiply(x, y), a * b, (a, b));
        assert_same(divide(x, y), a / b, (a, b));
        assert_eq!((is_less(x, y), is_equal(x, y)), (a < b, a == b), "{a:e} and {b:e}");
        for c in [-(a * b), a, -b * 1e-17, 0.0, -0.0, f64::NEG_INFINITY, 3.0] {
            assert_same(mul_add(x, y, c.to_bits()), a.mul_add(b, c), (a, b, c));
        }
    }
    for a in doubles(100_000) {
        let x = a.to_bits();
        assert_same(sqrt(x), a.sqrt(), a);
        assert_same(trunc(x), a.trunc(), a);
        assert_same(from_single(to_single(x)), f64::from(a as f32), a);
        assert_same(from_unsigned(x), x as f64, x);
        assert_same(from_signed(a as i64), a as i64 as f64, a);
        assert_eq!(
            (unsigned_to_single(x), signed_to_single(x as i64)),
            (x as f32, x as i64 as f32)
        );
        assert!(a.is_nan() || a.abs() >= 9e18 || to_whole(x) as i64 == a as i64, "{a:e}");
    }
}

struct NoTensors;

impl Resources for NoTensors {
    fn len(&self, _: usize, _: usize) -> usize {
        0
    }
    fn is_writable(&self, _: usize) -> bool {
        false
    }
    fn read(&self, _: usize, _: &[usize], _: &mut [u8]) {}
    fn write(&mut self, _: usize, _: &[usize], _: &[u8]) {}
    fn sample(&self, _: usize, _: &[f32], _: usize) -> f32 {
        0.0
    }
}

/// Calls `check` with the operands, and with what the substitute's IR makes of them.
fn interpret(substitute: Substitute, cases: &[[f64; 3]], check: impl Fn([f64; 3], f64)) {
    let mut module = Module::default();
    let id = substitute.add_to(&mut module).unwrap();
    module.validate().unwrap();
    let (mut interpreter, ty) = (Interpreter::new(&module), module[id].result.scalar().unwrap());
    for case in cases {
        let bits = case.map(|x| evaluate::convert(Scalar::F64, ty, x.to_bits()));
        for (parameter, &own) in bits.iter().enumerate().take(module[id].parameters.len()) {
            evaluate::to_bytes(own, interpreter.argument(id, parameter));
        }
        let result = evaluate::from_bytes(interpreter.call(id, &mut NoTensors).unwrap());
        check(bits.map(|own| evaluate::float(ty, own)), evaluate::float(ty, result));
    }
}

#[test]
fn roundings_and_remainders_are_exact() {
    let numbers = doubles(60);
    let pairs: Vec<_> =
        numbers.iter().flat_map(|&a| numbers.iter().map(move |&b| [a, b, 0.0])).collect();
    for ty in [Scalar::F32, Scalar::F64] {
        interpret(Substitute::Binary(BinaryOp::Rem, ty), &pairs, |[a, b, _], rest| {
            assert_same(rest.to_bits(), a % b, (a, b))
        });
    }
    interpret(Substitute::Binary(BinaryOp::Div, Scalar::F64), &pairs, |[a, b, _], quotient| {
        // A subnormal quotient is rounded twice.
        if (a / b).is_subnormal() {
            return assert!((quotient - a / b).abs() <= 5e-324);
        }
        assert_same(quotient.to_bits(), a / b, (a, b))
    });
    for a in doubles(10_000) {
        assert_same(rounding::floor(a).to_bits(), a.floor(), a);
        assert_same(rounding::ceil(a).to_bits(), a.ceil(), a);
        assert_same(rounding::round(a).to_bits(), a.round(), a);
        assert_same(rounding::round_ties_even(a).to_bits(), a.round_ties_even(), a);
    }
}

#[test]
fn the_sine_of_any_angle_is_within_two_ulps() {
    let hardest = 6_381_956_970_095_103.0 * 2f64.powi(797);
    let angles: Vec<_> = doubles(3000).into_iter().chain([hardest]).map(|x| [x; 3]).collect();
    for (ty, epsilon) in [(Scalar::F32, f32::EPSILON.into()), (Scalar::F64, f64::EPSILON)] {
        for (math, exact) in [(Math::Sin, libm::sin as fn(f64) -> f64), (Math::Cos, libm::cos)] {
            interpret(Substitute::Math(math, ty), &angles, |[x, ..], actual| {
                let is_close = (actual - exact(x)).abs() <= 2.0 * epsilon * exact(x).abs();
                assert!(is_close || actual.is_nan() && !x.is_finite(), "{math:?} of {x:e} in {ty}");
            });
        }
    }
}

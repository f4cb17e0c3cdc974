//! What operations on numbers give at their edges, against the standard library.

use super::{assert_same, everywhere, values, vector};
use crate::support::numbers::Random;
use anyaccel::half::{bf16, f16};
use anyaccel::kernel;
use anyaccel::kernel::{Cast, RealFloat};
use anyaccel::num_complex::Complex32;
use anyaccel::{Device, Element, Tensor};

/// The operation's number along the first axis, and `values` along each of the other two.
fn table<T: Element>(
    device: &Device,
    operations: usize,
    values: &[T],
) -> (Tensor<u32>, Tensor<T>, Tensor<T>) {
    let (mut numbers, mut rows) =
        (vector(device, &Vec::from_iter(0..operations as u32)), vector(device, values));
    numbers.set_shape([operations, 1, 1]).unwrap();
    rows.set_shape([values.len(), 1]).unwrap();
    (numbers, rows, vector(device, values))
}

fn pairs<T: Copy>(values: &[T]) -> impl Iterator<Item = (T, T)> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)))
}

const EDGES: [i64; 22] = [
    0,
    1,
    -1,
    2,
    -2,
    7,
    -7,
    8,
    31,
    32,
    65,
    127,
    -128,
    255,
    32_767,
    -32_768,
    0x7fff_ffff,
    -0x8000_0000,
    0x1_2345_6789,
    -0x0123_4567_89ab,
    i64::MAX,
    i64::MIN,
];

/// Each row is what the kernel says, and what the standard library must agree with.
macro_rules! integer_cases {
    ($($test:ident $type:ident)*; $a:ident $b:ident $divisor:ident; $cases:tt) => {
        $(integer_cases!(@one $test $type $a $b $divisor $cases);)*
    };
    (@one $test:ident $type:ident $a:ident $b:ident $divisor:ident
        [$($number:literal: $kernel:expr => $reference:expr,)*]) => {
        #[test]
        #[allow(clippy::unnecessary_cast)]
        fn $test() {
            #[kernel]
            fn apply(operation: &u32, left: &i64, right: &i64) -> i64 {
                let ($a, $b) = (*left as $type, *right as $type);
                let $divisor = if $b == 0 { 3 } else { $b };
                match *operation {
                    $($number => ($kernel) as i64,)*
                    _ => ($a as u64).wrapping_add_signed($b as i64) as $type as i64,
                }
            }
            let references: &[fn($type, $type, $type) -> i64] = &[
                $(#[allow(unused_variables)] |$a, $b, $divisor| ($reference) as i64,)*
                |a, b, _| a.wrapping_add(b) as i64,
            ];
            everywhere(|device| {
                let (operations, left, right) = table(device, references.len(), &EDGES);
                let mut results = values(apply::launch(&operations, &left, &right)).into_iter();
                for (number, reference) in references.iter().enumerate() {
                    for (a, b) in pairs(&EDGES).map(|(a, b)| (a as $type, b as $type)) {
                        assert_eq!(results.next(), Some(reference(a, b, if b == 0 { 3 } else { b })), "{number} of {a} and {b}");
                    }
                }
            });
        }
    };
}

integer_cases!(
    i8_wraps i8  u8_wraps u8  i16_wraps i16  u16_wraps u16  i32_wraps i32  u32_wraps u32
    i64_wraps i64  u64_wraps u64  usize_wraps usize;
    a b divisor;
    [
        0: a + b => a.wrapping_add(b),
        1: a - b => a.wrapping_sub(b),
        2: a * b => a.wrapping_mul(b),
        3: a / divisor => a.wrapping_div(divisor),
        4: a % divisor => a.wrapping_rem(divisor),
        5: a << b => a.wrapping_shl(b as u32),
        6: a >> b => a.wrapping_shr(b as u32),
        7: !a & b | (a ^ 5) => !a & b | (a ^ 5),
        8: a.pow(b as u32 % 70) => a.wrapping_pow(b as u32 % 70),
        9: a.rem_euclid(divisor) => a.wrapping_rem_euclid(divisor),
        10: a.div_euclid(divisor) => a.wrapping_div_euclid(divisor),
        11: a.saturating_add(b) => a.saturating_add(b),
        12: a.saturating_sub(b) => a.saturating_sub(b),
        13: a.abs_diff(b) => a.abs_diff(b),
        14: a.wrapping_neg().wrapping_mul(b).wrapping_sub(a) => a.wrapping_neg().wrapping_mul(b).wrapping_sub(a),
        15: a.count_ones() + 100 * a.leading_zeros() + 10_000 * a.trailing_zeros()
            => a.count_ones() + 100 * a.leading_zeros() + 10_000 * a.trailing_zeros(),
        16: a.rotate_left(b as u32) => a.rotate_left(b as u32),
        17: a.rotate_right(b as u32).reverse_bits() => a.rotate_right(b as u32).reverse_bits(),
        18: a.min(b) ^ a.max(b).clamp(3, 100) => a.min(b) ^ a.max(b).clamp(3, 100),
        19: a < b => a < b,
        20: (a as f32).to_bits() => (a as f32).to_bits(),
        21: (a as f64).to_bits() => (a as f64).to_bits(),
        22: (a as u32).div_ceil(divisor as u32 | 1) => (a as u32).div_ceil(divisor as u32 | 1),
        23: (a as u64).is_multiple_of(b as u64) => (a as u64).is_multiple_of(b as u64),
        24: -(a as i32) ^ (b as i32).abs() => (a as i32).wrapping_neg() ^ (b as i32).wrapping_abs(),
        25: (a as i8).signum() as u8 ^ (b as i8).unsigned_abs() => (a as i8).signum() as u8 ^ (b as i8).unsigned_abs(),
    ]
);

const SPECIAL: [f64; 26] = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    -1.0,
    1.5,
    2.5,
    -2.5,
    0.1,
    -7.3,
    255.9,
    256.0,
    -129.0,
    65_519.9,
    2_147_483_648.0,
    -2_147_483_649.0,
    4.3e9,
    9.3e18,
    -1e30,
    1e300,
    1e-40,
    5e-324,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Leaves out what is subnormal, or has a subnormal square's reciprocal, where the device may take that for zero.
fn special_for(device: &Device) -> impl Iterator<Item = f64> {
    let keeps_subnormals = device.info().capabilities().exact_floats;
    SPECIAL.into_iter().filter(move |x| keeps_subnormals || ![9.3e18, 1e-40, 5e-324].contains(x))
}

#[kernel]
fn exact<T: RealFloat>(operation: &u32, a: &T, b: &T) -> T {
    let (a, b) = (*a, *b);
    match *operation {
        0 => a + b,
        1 => a - b,
        2 => a * b,
        3 => a / b,
        4 => a % b,
        5 => a * b + T::of(0.1),
        6 => a.mul_add(b, -(a * b)),
        7 => a.sqrt(),
        8 => a.floor() + b.ceil(),
        9 => a.round(),
        10 => a.round_ties_even(),
        11 => a.trunc() - b.fract(),
        12 => a.abs().copysign(if b.is_nan() { T::ONE } else { b }),
        13 => a.signum() * b.recip(),
        14 => a.rem_euclid(b),
        15 => a.div_euclid(b),
        16 => a.to_degrees() + b.to_radians(),
        17 => {
            (a < b).cast::<T>()
                + (a == b).cast::<T>() * T::of(2.0)
                + (a >= b).cast::<T>() * T::of(4.0)
        }
        18 => (u8::from(a.is_nan()) + 2 * u8::from(a.is_finite()) + 4 * u8::from(a.is_infinite()))
            .cast(),
        19 => (!a.is_nan() && a.is_sign_negative() != b.abs().is_sign_positive()).cast(),
        20 => a.min(b),
        21 => a.max(b).clamp(T::of(-3.0), T::ONE),
        _ => a.powi(5) * b.powi(-2),
    }
}

#[test]
fn basic_float_operations_give_the_same_bits() {
    fn check<T: RealFloat>() {
        everywhere(|device| {
            let inputs = Vec::from_iter(special_for(device).map(T::of));
            let expected: Vec<T> = (0..23)
                .flat_map(|number| pairs(&inputs).map(move |(a, b)| exact(&number, &a, &b)))
                .collect();
            let (operations, a, b) = table(device, 23, &inputs);
            assert_same(&values(exact::launch(&operations, &a, &b)), &expected, T::DTYPE);
        });
    }
    check::<f32>();
    check::<f64>();
    check::<f16>();
    check::<bf16>();
}

#[kernel]
fn residues(a: &f32, b: &f32) -> Complex32 {
    let product = a * b;
    Complex32::new(a * b - product, a.mul_add(*b, -product))
}

#[test]
fn only_mul_add_fuses() {
    everywhere(|device| {
        let x = vector(device, &[1.0 + f32::EPSILON]);
        assert_eq!(
            values(residues::launch(&x, &x)),
            [Complex32::new(0.0, f32::EPSILON * f32::EPSILON)]
        );
    });
}

#[kernel]
fn casts(operation: &u32, a: &f64, b: &f64) -> i64 {
    let single = *b as f32;
    match *operation {
        0 => (*a as i8) as i64 * 1000 + (single as u8) as i64,
        1 => (*a as i32) as i64 ^ (single as u32) as i64,
        2 => (*a as u32) as i64 ^ (single as i32) as i64,
        3 => *a as i64 ^ (single as u64) as i64,
        4 => (*a as usize) as i64 ^ single as i64,
        5 => (*a as i16) as i64 * 100_000 + (single as u16) as i64,
        _ => f32::from_bits(f16::from_f32(single).to_f32().to_bits()) as i64,
    }
}

#[test]
fn floats_saturate_into_integers() {
    let expected: Vec<i64> = (0..7)
        .flat_map(|number| pairs(&SPECIAL).map(move |(a, b)| casts(&number, &a, &b)))
        .collect();
    everywhere(|device| {
        let (operations, a, b) = table(device, 7, &SPECIAL);
        assert_eq!(values(casts::launch(&operations, &a, &b)), expected);
    });
}

#[kernel]
fn transcendental<T: RealFloat>(operation: &u32, a: &T, b: &T) -> T {
    match *operation {
        0 => a.exp(),
        1 => a.exp2(),
        2 => a.exp_m1(),
        3 => a.ln(),
        4 => a.ln_1p(),
        5 => a.log2(),
        6 => a.log10(),
        7 => a.sin(),
        8 => a.cos(),
        9 => a.tan(),
        10 => a.asin(),
        11 => a.acos(),
        12 => a.atan(),
        13 => a.sinh(),
        14 => a.cosh(),
        15 => a.tanh(),
        16 => a.asinh(),
        17 => a.acosh(),
        18 => a.atanh(),
        19 => a.cbrt(),
        20 => a.powf(*b),
        21 => a.atan2(*b),
        22 => a.erf(),
        23 => a.erfc(),
        _ => a.hypot(*b),
    }
}

#[test]
fn transcendental_functions_agree_within_the_documented_ulps() {
    fn check<T: RealFloat>(ulps: f64) {
        let random = &mut Random(5);
        let spread =
            (0..40).map(|_| (2.0 * random.unit() - 1.0) * 4f64.powf(8.0 * random.unit() - 5.0));
        let inputs: Vec<T> = SPECIAL
            .into_iter()
            .chain([0.999_99, 1.000_01, -0.999])
            .chain(spread)
            .map(T::of)
            .collect();
        everywhere(|device| {
            let (operations, a, b) = table(device, 25, &inputs);
            let mut results = values(transcendental::launch(&operations, &a, &b)).into_iter();
            for (number, (a, b)) in
                (0..25).flat_map(|number| pairs(&inputs).map(move |pair| (number, pair)))
            {
                let expected: f64 =
                    T::of(transcendental::<f64>(&number, &a.cast(), &b.cast())).cast();
                let actual: f64 = results.next().unwrap().cast();
                let ulp = expected.abs().max(T::MIN_POSITIVE.cast()).log2().floor().exp2()
                    * T::EPSILON.cast::<f64>();
                let is_close = expected.is_finite() && (actual - expected).abs() <= ulps * ulp;
                let may_be_flushed = T::DTYPE.size() < 8
                    && ![a.cast(), b.cast(), expected as f32]
                        .into_iter()
                        .all(|x| crate::support::devices::survives(device, x));
                assert!(
                    is_close
                        || may_be_flushed
                        || actual == expected
                        || actual.is_nan() && expected.is_nan(),
                    "{number} of {a:?} and {b:?}: {actual} for {expected}"
                );
            }
        });
    }
    check::<f32>(6.0);
    check::<f64>(6.0);
    check::<f16>(1.0);
    check::<bf16>(1.0);
}

#[kernel]
fn negated_and_widened(x: &i32) -> i64 {
    let x = *x as i16;
    x.wrapping_neg() as i64 + (x.wrapping_sub(1).wrapping_add(1).unsigned_abs() as i16) as i64
}

/// NVIDIA's assembler gets this wrong if it is given the 16-bit instructions.
#[test]
fn the_least_short_integer_negates_to_itself() {
    everywhere(|device| {
        assert_eq!(
            values(negated_and_widened::launch(super::vector(device, &[-32_768, -5]))),
            [-65_536, 10]
        );
    });
}

//! Each construct means what Rust means by it: the original function is the reference.
#![allow(clippy::needless_range_loop, clippy::manual_range_contains, clippy::never_loop)]
#![allow(clippy::unnecessary_cast, clippy::while_let_loop)]

use super::{assert_same, everywhere, values, vector};
use crate::support::child::in_child;
use crate::support::numbers::Random;
use anyaccel::half::{bf16, f16};
use anyaccel::kernel;
use anyaccel::kernel::{Analytic, Cast, RealFloat};
use anyaccel::num_complex::{Complex, Complex32, Complex64};
use anyaccel::{Device, Element, Result, Tensor};

fn agrees<T: Element, R: Element>(
    inputs: &[T],
    original: fn(&T) -> R,
    launch: impl Fn(&Tensor<T>) -> Result<Tensor<R>>,
) {
    let expected: Vec<R> = inputs.iter().map(original).collect();
    everywhere(|device| assert_same(&values(launch(&vector(device, inputs))), &expected, device));
}

fn small_integers() -> Vec<i32> {
    (-40..=40).collect()
}

const LIMIT: i32 = 7;
const TABLE: [[i32; 2]; 3] = [[1, 2], [3, 4], [5, 6]];

#[kernel]
fn branches(x: &i32) -> i32 {
    const LOCAL: i32 = LIMIT + 4;
    let x = *x;
    let size = match x {
        i32::MIN..-20 => -3,
        -20..=-1 if x % 2 == 0 => -2,
        -19 | -17 => -1,
        0 => return 1000,
        LIMIT => 77,
        LOCAL => 78,
        n @ 1..9 => n * 2,
        n if {
            let half = n / 2;
            half > 15
        } =>
        {
            5
        }
        _ => 6,
    };
    let parity = match (x % 2 == 0, x > 0, [x % 3, x % 5]) {
        (true, true, [0, _]) => 1,
        (false, _, [_, 0 | 1]) => 2,
        (_, positive, [a, b]) => a + b + i32::from(positive),
    };
    let late: i32;
    if x < -5 {
        late = 1;
    } else if x < 5 {
        late = 2;
    } else {
        late = 3;
    }
    let x = x + if size > 0 { 1 } else { -1 };
    size * 10_000 + parity * 1000 + late * 100 + x
}

#[test]
fn let_if_and_match() {
    agrees(&small_integers(), branches, |x| branches::launch(x));
}

#[kernel]
fn loops(x: &i32) -> i64 {
    let (n, mut total) = (x.abs(), 0i64);
    'rows: for i in 0..n {
        for j in (i..=n).rev() {
            if j == 3 * i {
                continue 'rows;
            }
            if i * j > 200 {
                break 'rows;
            }
            if j % 4 == 1 {
                continue;
            }
            total = total * 3 % 1_000_003 + i64::from(i - j);
        }
    }
    for i in (*x..17).step_by(3).rev().step_by(2) {
        total = total * 5 % 1_000_003 + i as i64;
    }
    for i in 250..=255u8 {
        total += i as i64;
    }
    for [a, b] in TABLE {
        total = total * a as i64 - b as i64;
    }
    let (mut value, mut steps) = (n + 1, 0);
    while value != 1 && {
        steps += 1;
        steps < 50
    } {
        value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
    }
    let mut root = 0;
    let found = 'search: loop {
        loop {
            match root * root >= n {
                true => break 'search root,
                false => break,
            }
        }
        root += 1;
    };
    total * 10_000 + (steps * 100 + found) as i64
}

#[test]
fn loops_and_labels() {
    agrees(&small_integers(), loops, |x| loops::launch(x));
}

#[kernel(helper)]
fn bump(counter: &mut i32, by: i32) -> i32 {
    *counter += by;
    *counter
}

#[kernel(helper)]
fn sort<const N: usize>(items: &mut [i32; N]) {
    for i in 1..items.len() {
        let mut j = i;
        while j > 0 && items[j - 1] > items[j] {
            (items[j - 1], items[j]) = (items[j], items[j - 1]);
            j -= 1;
        }
    }
}

mod elsewhere {
    #[anyaccel::kernel(helper)]
    pub fn split(x: i32) -> (i32, (bool, u8)) {
        (x / 4, (x < 0, x.rem_euclid(4) as u8))
    }
}

#[kernel]
fn aggregates(x: &i32) -> i32 {
    let mut items = [*x % 7, *x % 5, 3, -*x, *x % 11];
    sort(&mut items);
    let (quarter, (is_negative, rest)) = elsewhere::split(*x);
    let mut grid = [[0; 2]; 4];
    grid[rest as usize][usize::from(is_negative)] = quarter;
    grid[grid[0][0].unsigned_abs() as usize % 4][1] += TABLE[rest as usize % 3][1];
    let mut pair = (items, grid[1]);
    pair.0[4] ^= bump(&mut pair.1[1], 9);
    let [first, _, middle, _, last] = pair.0;
    first
        + 10 * middle
        + 100 * last
        + 1000 * pair.1[1]
        + 10_000 * (grid[0][0] + grid[2][1] + grid[3][0])
}

#[test]
fn tuples_arrays_and_helpers() {
    agrees(&small_integers(), aggregates, |x| aggregates::launch(x));
}

#[kernel]
#[allow(non_snake_case)]
fn order(x: &i32) -> i32 {
    let mut int = *x;
    let float = int + bump(&mut int, 3) * 10 + int * 100;
    let r#typeof = (
        int,
        {
            int *= 2;
            int
        },
        int + bump(&mut int, 1),
    );
    let faults = int > 0 && bump(&mut int, 5) > 20 || bump(&mut int, 7) > 0;
    let mut größe = [1, 2];
    größe[(bump(&mut int, 1) & 1) as usize] = int;
    let N = größe[0] - größe[1];
    float + r#typeof.0 + r#typeof.1 * 7 + r#typeof.2 * 13 + faults as i32 + int * 31 + N
}

#[test]
fn effects_come_from_left_to_right_and_any_name_will_do() {
    agrees(&small_integers(), order, |x| order::launch(x));
}

#[kernel]
fn literals(x: &f32) -> f64 {
    let (mut single, double) = (0.1, 0.1);
    single += x;
    let byte = 200;
    let wide = 3_000_000_000 as i64
        + (!0 as u32) as i64
        + i64::from(byte / 3u8)
        + -9_223_372_036_854_775_808 / i64::MAX;
    let special = (f32::INFINITY > *x) as u8
        + (f64::NAN * double).is_nan() as u8
        + (1e-45 > 0.0f32) as u8
        + b'a';
    f64::from(single * std::f32::consts::PI) + double + wide as f64 + f64::from(special)
}

#[test]
fn literals_have_the_types_that_rustc_infers() {
    agrees(&[0.0, 0.3, -7.25, 1e10], literals, |x| literals::launch(x));
}

#[kernel(helper)]
fn horner<T: Analytic, const N: usize>(x: T, coefficients: [f64; N]) -> T {
    let mut sum = T::ZERO;
    for coefficient in coefficients {
        sum = sum * x + T::of(coefficient);
    }
    sum
}

#[kernel]
fn generic<T: RealFloat>(x: &T) -> T {
    let rounded = (*x * T::of(8.0)).round().max(-T::ONE).clamp(T::of(-3.0), T::of(5.5));
    horner(*x, [0.5, -1.25, 3.0]) / (x.abs() + T::EPSILON).sqrt() + rounded.mul_add(*x, T::PI)
        - x.cast::<f64>().powi(3).cast()
}

#[kernel]
fn generic_complex<T: Analytic>(z: &T) -> T {
    horner(z.conj(), [1.0, 0.25, -2.0]) / *z + T::from_parts(z.imag(), z.norm_sqr()).scale(z.real())
        - z.recip()
}

#[test]
fn generics_over_float_types() {
    fn random<T: crate::support::numbers::Number>() -> Vec<T> {
        Random(1).array::<T>(&[203]).into_iter().collect()
    }
    agrees(&random::<f32>(), generic, |x| generic::launch(x));
    agrees(&random::<f64>(), generic, |x| generic::launch(x));
    agrees(&random::<f16>(), generic, |x| generic::launch(x));
    agrees(&random::<bf16>(), generic, |x| generic::launch(x));
    agrees(&random::<f32>(), generic_complex, |z| generic_complex::launch(z));
    agrees(&random::<Complex32>(), generic_complex, |z| generic_complex::launch(z));
    agrees(&random::<Complex64>(), generic_complex, |z| generic_complex::launch(z));
}

#[kernel]
fn complex_operators(z: &Complex32) -> Complex32 {
    let Complex { re, im: imaginary } = *z;
    let mut w = Complex32::new(imaginary, 2.0) * z + Complex { im: re, re: 0.5 } / z;
    w.re -= 1.0;
    w *= 2.0 / z - (3.0 - z) * 0.25 + (z + 1.5) / 4.0;
    w /= Complex32::I - 0.5 * -*z;
    if w == *z { Complex::ZERO } else { w }
}

#[test]
fn complex_numbers() {
    let inputs: Vec<_> = Random(2).array::<Complex32>(&[99]).into_iter().collect();
    agrees(&inputs, complex_operators, |z| complex_operators::launch(z));
}

#[kernel]
fn chatty(x: &i32) -> i32 {
    dbg!((*x, [1.5f32; 2]));
    dbg!(*x + 1) * 2
}

#[test]
fn dbg_prints_on_the_cpu() {
    in_child(
        |child| {
            let output = child.0.output().unwrap();
            assert!(output.status.success());
            let shown = String::from_utf8(output.stderr).unwrap();
            crate::support::assert_mentions(
                shown,
                &["language.rs:", "] (*x, [1.5f32; 2]) = (20, [1.5, 1.5])\n", "] *x + 1 = 21\n"],
            );
        },
        || assert_eq!(values(chatty::launch(vector(&Device::cpu(), &[20]))), [42]),
    );
}

#[kernel]
fn masked(x: &f32, keeps: &bool) -> f32 {
    keeps.cast::<f32>() * x
}

#[kernel]
fn three_ways(a: &i32, b: &i32) -> i32 {
    10 * ((*a > *b) as i32 - (*a < *b) as i32) - a.signum()
}

#[kernel]
fn low_bits(x: &f32) -> u32 {
    *x as u64 as u32
}

/// Only the first loop can be written out.
#[kernel]
fn short_loops(limit: &u32, #[constant] count: usize) -> u32 {
    let (mut squares, mut sum) = ([0; 4], 0);
    for i in 0..count {
        squares[i] = (i * i) as u32;
    }
    for i in 0..4 {
        if squares[i] > *limit {
            break;
        }
        sum += squares[i];
    }
    sum
}

#[test]
fn what_shader_compilers_recognise_keeps_its_meaning() {
    everywhere(|device| {
        let x = vector(device, &[f32::NAN, f32::INFINITY, -1.0]);
        let products = values(masked::launch(&x, vector(device, &[false; 3])));
        assert_same(&products, &[f32::NAN, f32::NAN, -0.0], "a mask as a factor");
        let [a, b] = [[-5, 0, 7], [1, 0, 2]].map(|own| vector(device, &own));
        assert_eq!(values(three_ways::launch(&a, &b)), [-9, 0, 9]);
        assert_eq!(
            values(low_bits::launch(vector(device, &[4_294_968_320.0, 1e12]))),
            [1024, 3_567_583_232]
        );
    });
}

#[test]
fn short_loops_over_arrays_keep_their_jumps_and_their_faults() {
    everywhere(|device| {
        let limits = vector(device, &[0u32, 4, 9]);
        assert_eq!(values(short_loops::launch(&limits, 4)), [0, 5, 14]);
        assert_eq!(values(short_loops::launch(&limits, 2)), [0, 1, 1]);
        let outcome = short_loops::launch(&limits, 5).and_then(|sums| sums.download());
        assert!(outcome.unwrap_err().to_string().contains("bounds"));
    });
}

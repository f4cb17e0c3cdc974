//! Roots of unity, and transforms of a few points in one thread's registers.
#![allow(clippy::manual_memcpy)]

use crate::{Analytic, Cast, Number, RealFloat, kernel};
use std::f64::consts::{FRAC_PI_2, TAU};

/// The most points that a thread transforms at once.
pub(super) const MAX_RADIX: usize = 16;
pub(super) const RADICES: [usize; 13] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15, 16];

/// A turn's number of steps, which is at most 2³⁰, and the angle of a quarter of a step.
#[kernel(helper)]
pub(super) fn turn<P: RealFloat>(period: u32) -> (u32, P) {
    (period, P::of(FRAC_PI_2) / period.cast::<P>())
}

/// `exp(−2πi · steps / period)`. Whole quarter turns are taken off in integers, and Taylor's series do the rest.
#[kernel(helper)]
pub(super) fn root<C: Analytic>(steps: u32, (period, unit): (u32, C::Part)) -> C {
    let one = C::Part::ONE;
    let quarters = (steps.cast::<C::Part>() * unit)
        .mul_add(C::Part::of(4.0 / FRAC_PI_2), C::Part::of(0.5))
        .cast::<u32>();
    let angle = (steps.wrapping_mul(4).wrapping_sub(quarters.wrapping_mul(period)) as i32)
        .cast::<C::Part>()
        * unit;
    let terms: u32 = const { if C::DTYPE.size() == 8 { 4 } else { 8 } };
    let (square, mut sine, mut cosine) = (angle * angle, one, one);
    for term in 0..terms {
        let power = (2 * (terms - term)) as f64;
        sine = sine.mul_add(square * C::Part::of(-1.0 / (power * (power + 1.0))), one);
        cosine = cosine.mul_add(square * C::Part::of(-1.0 / (power * (power - 1.0))), one);
    }
    let z = if quarters % 2 == 0 {
        C::from_parts(cosine, -angle * sine)
    } else {
        C::from_parts(-angle * sine, -cosine)
    };
    if quarters & 2 == 0 { z } else { -z }
}

/// Multiplies each point by its own power of a root. No power is more than three products from a root that was
/// computed afresh, which keeps the error small.
#[kernel(helper)]
fn twist_points<C: Analytic, const ROWS: usize, const COLUMNS: usize>(
    points: &mut [C; MAX_RADIX],
    steps: u32,
    turn: (u32, C::Part),
) {
    let (first, fourth): (C, C) =
        (root(steps, turn), if ROWS * COLUMNS > 4 { root(4 * steps, turn) } else { C::ONE });
    let (second, eighth) = (first * first, fourth * fourth);
    let (low, high) =
        ([C::ONE, first, second, second * first], [C::ONE, fourth, eighth, eighth * fourth]);
    for point in 1..ROWS * COLUMNS {
        points[point] *= if point < 4 {
            low[point % 4]
        } else if point % 4 == 0 {
            high[point / 4]
        } else {
            low[point % 4] * high[point / 4]
        };
    }
}

/// Decimation in frequency, for a power of two.
#[kernel(helper)]
fn even_transform<C: Analytic, const RADIX: usize>(points: &mut [C; MAX_RADIX]) {
    let (stages, mut x) = (RADIX.trailing_zeros(), *points);
    for stage in 0..stages {
        let half = RADIX >> (stage + 1);
        for pair in 0..RADIX / 2 {
            let (offset, upper) = (pair % half, pair / half * 2 * half + pair % half);
            let (z, angle) = (x[upper] - x[upper + half], -TAU * offset as f64 / (2 * half) as f64);
            x[upper] += x[upper + half];
            x[upper + half] = if offset == 0 {
                z
            } else if 2 * offset == half {
                C::from_parts(z.imag(), -z.real())
            } else {
                z * C::from_parts(C::Part::of(angle.cos()), C::Part::of(angle.sin()))
            };
        }
    }
    for point in 0..RADIX {
        points[point] = x[((point as u32).reverse_bits() >> (32 - stages)) as usize];
    }
}

/// The definition, for an odd length, with each pair of mirrored points taken together.
#[kernel(helper)]
fn odd_transform<C: Analytic, const RADIX: usize>(points: &mut [C; MAX_RADIX]) {
    let x = *points;
    for bin in 1..RADIX / 2 + 1 {
        let (mut even, mut odd) = (x[0], C::ZERO);
        for point in 1..RADIX / 2 + 1 {
            let angle = TAU * (bin * point % RADIX) as f64 / RADIX as f64;
            even += (x[point] + x[RADIX - point]).scale(C::Part::of(angle.cos()));
            odd += (x[point] - x[RADIX - point]).scale(C::Part::of(angle.sin()));
        }
        let turned = C::from_parts(odd.imag(), -odd.real());
        (points[bin], points[RADIX - bin]) = (even + turned, even - turned);
        points[0] += x[bin] + x[RADIX - bin];
    }
}

#[kernel(helper)]
fn simple_transform<C: Analytic, const RADIX: usize>(points: &mut [C; MAX_RADIX]) {
    if RADIX.is_multiple_of(2) {
        even_transform::<C, RADIX>(points)
    } else {
        odd_transform::<C, RADIX>(points)
    }
}

/// Good and Thomas's method for two coprime factors, which needs no roots between its steps.
#[kernel(helper)]
fn factored_transform<C: Analytic, const ROWS: usize, const COLUMNS: usize>(
    points: &mut [C; MAX_RADIX],
) {
    let (mut grid, mut line) = ([[C::ZERO; COLUMNS]; ROWS], [C::ZERO; MAX_RADIX]);
    for column in 0..COLUMNS {
        for row in 0..ROWS {
            line[row] = points[(row * COLUMNS + column * ROWS) % (ROWS * COLUMNS)];
        }
        simple_transform::<C, ROWS>(&mut line);
        for row in 0..ROWS {
            grid[row][column] = line[row];
        }
    }
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            line[column] = grid[row][column];
        }
        simple_transform::<C, COLUMNS>(&mut line);
        for step in 0..COLUMNS {
            points[row + step * ROWS] = line[(row + step * ROWS) % COLUMNS];
        }
    }
}

/// One butterfly: the transform of `ROWS · COLUMNS` points, each of which is twisted before it or after it, or both.
#[kernel(helper)]
pub(super) fn butterfly<C: Analytic, const ROWS: usize, const COLUMNS: usize>(
    points: &mut [C; MAX_RADIX],
    twists: [bool; 2],
    [start, before, after]: [u32; 3],
    turns: [(u32, C::Part); 2],
) {
    if twists[0] {
        let common: C = root(start, turns[0]);
        twist_points::<C, ROWS, COLUMNS>(points, before, turns[0]);
        for point in 0..ROWS * COLUMNS {
            points[point] *= common;
        }
    }
    if COLUMNS == 1 {
        simple_transform::<C, ROWS>(points)
    } else {
        factored_transform::<C, ROWS, COLUMNS>(points)
    }
    if twists[1] {
        twist_points::<C, ROWS, COLUMNS>(points, after, turns[1]);
    }
}

//! Takes whole quarter turns off an angle of any size, by Payne and Hanek's method. A table gives each exponent the
//! bits of 2/π that do not only add whole turns, so no case needs a branch.

use super::constants::TWO_OVER_PI;
use super::constants::double::HALF_PI;

const ROUNDER: f64 = (3u64 << 51) as f64;

/// Row `k` is `2^k · 2/π` modulo 2, in pieces of so many bits.
const fn table<const ROWS: usize, const N: usize>(widths: [usize; N]) -> [[f64; N]; ROWS] {
    let (mut rows, mut row) = ([[0.0; N]; ROWS], 0);
    while row < ROWS {
        let (mut piece, mut taken) = (0, 0);
        while piece < N {
            let first = 63 + row + taken;
            let words =
                (TWO_OVER_PI[first / 64] as u128) << 64 | TWO_OVER_PI[first / 64 + 1] as u128;
            let bits = (words << (first % 64) >> (128 - widths[piece])) as u64;
            taken += widths[piece];
            rows[row][piece] = bits as f64 * f64::from_bits((1024 - taken as u64) << 52);
            piece += 1;
        }
        row += 1;
    }
    rows
}

inlined! {
    /// The number of quarter turns in the lowest bits, and the angle that is left as the sum of two floats.
    pub fn single(x: f32) -> (u32, (f32, f32)) {
        // From here on, a float is an even whole number.
        const FIRST_EXPONENT: u32 = 127 + 24;
        static TABLE: [[f64; 2]; 105] = table([29, 53]);
        let row = (x.to_bits() >> 23 & 0xff).saturating_sub(FIRST_EXPONENT);
        let scaled = f64::from(f32::from_bits(x.to_bits() - (row << 23)));
        let [high, low] = TABLE[row as usize];
        let exact = scaled * high;
        let rounded = scaled.mul_add(low, exact) + ROUNDER;
        let angle = scaled.mul_add(low, exact - (rounded - ROUNDER)) * HALF_PI.0;
        // The last term is NaN for an angle that is not finite.
        (rounded.to_bits() as u32, (angle as f32, x * 0.0))
    }

    fn sum(a: f64, b: f64) -> (f64, f64) {
        let part = (a + b) - a;
        (a + b, (a - ((a + b) - part)) + (b - part))
    }

    fn product(a: f64, b: f64) -> (f64, f64) {
        (a * b, a.mul_add(b, -(a * b)))
    }

    /// As [`single`].
    pub fn double(x: f64) -> (u64, (f64, f64)) {
        const FIRST_EXPONENT: u32 = 1023 + 53;
        static TABLE: [[f64; 4]; 972] = table([53; 4]);
        let row = ((x.to_bits() >> 52) as u32 & 0x7ff).saturating_sub(FIRST_EXPONENT);
        let scaled = f64::from_bits(x.to_bits() - (u64::from(row) << 52));
        let [a, b, c, d] = TABLE[row as usize];
        let (a, b, c) = (product(scaled, a), product(scaled, b), product(scaled, c));
        let within_turn = (0.25 * a.0).round_ties_even().mul_add(-4.0, a.0);
        let rounded = (within_turn + a.1 + b.0) + ROUNDER;
        let (high, first) = sum(within_turn - (rounded - ROUNDER), a.1);
        let (high, second) = sum(high, b.0);
        let (high, third) = sum(high, b.1);
        let (high, fourth) = sum(high, c.0);
        let low = scaled.mul_add(d, (first + second) + (third + fourth) + c.1);
        let (angle, error) = product(high, HALF_PI.0);
        (rounded.to_bits(), (angle, low.mul_add(HALF_PI.0, high.mul_add(HALF_PI.1, error)) + x * 0.0))
    }
}

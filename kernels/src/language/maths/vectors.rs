//! The ways to take quarter turns off an angle that suit a vectorised loop.

use super::arithmetic::Pair;
use super::trigonometric::{cos_of, is_moderate, moderate_quadrant, sin_of, tan_of};
use super::{Bits, Circular, F, quadrant};
use std::mem::MaybeUninit;

inlined! {
    pub(super) fn any_quadrant(x: F) -> (Bits, Pair) {
        let (moderate, any) = (moderate_quadrant(x), quadrant(x));
        if is_moderate(x) { moderate } else { any }
    }

    /// Writes the function of each angle, unless one of them needs the table. Returns whether it has.
    pub fn of_moderate_angles(function: Circular, angles: &[F], results: &mut [MaybeUninit<F>]) -> bool {
        let mut are_moderate = true;
        for (result, &x) in results.iter_mut().zip(angles) {
            are_moderate &= is_moderate(x);
            result.write(match function {
                Circular::Sin => sin_of(x, moderate_quadrant(x)),
                Circular::Cos => cos_of(moderate_quadrant(x)),
                Circular::Tan => tan_of(x, moderate_quadrant(x)),
            });
        }
        are_moderate
    }
}

//! The scalar steps that the small factorisations share. Those that have thresholds are for matrices whose greatest element is about 1.

use crate::kernel::{Cast, RealFloat};
use crate::linalg::scaling::{NO_EXPONENT, exponent, power_of_two};
use crate::{Field, kernel};

/// A sweep count past this many for each value means that the iteration has failed.
pub(super) const MAX_SWEEPS: usize = 30;

/// The order of two stacks' matrices. So found, it shows the compiler that no index below it needs a check.
#[kernel(helper)]
pub(super) fn least_side(first: [usize; 3], second: [usize; 3]) -> usize {
    first[1].min(first[2]).min(second[1]).min(second[2])
}

/// The greater of the parts' absolute values, and ∞ for NaN.
#[kernel(helper)]
pub(super) fn part_size<T: Field<Part = R>, R: RealFloat>(x: T) -> R {
    if x.is_finite() { x.real().abs().max(x.imag().abs()) } else { R::INFINITY }
}

/// The exponent of a matrix's greatest element, or 0, and two factors that divide by that power. One might overflow.
#[kernel(helper)]
pub(super) fn normalising<R: RealFloat>(greatest: R) -> (i32, [R; 2]) {
    let own = exponent(greatest.cast::<f64>());
    let own = if own == NO_EXPONENT { 0 } else { own };
    (own, [power_of_two(-(own / 2)).cast::<R>(), power_of_two(own / 2 - own).cast::<R>()])
}

/// Below this, a sum of squares has lost digits to underflow, and its root is far below any rounding error.
#[kernel(helper)]
fn underflows<R: RealFloat>(squares: R) -> bool {
    squares < R::MIN_POSITIVE / (R::EPSILON * R::EPSILON)
}

/// For a vector with this `head` and a tail with these `squares`: `(length, tau, factor)`. With `v` as 1 followed by the tail
/// times `factor`, the adjoint of `I − tau · v · vᴴ` leaves only the real `length`, of either sign.
#[kernel(helper)]
pub(super) fn reflection<T: Field<Part = R>, R: RealFloat>(head: T, squares: R) -> (R, T, T) {
    let whole = head.norm_sqr() + squares;
    if underflows(whole) || (squares == R::ZERO && head.imag() == R::ZERO) {
        return (head.real(), T::ZERO, T::ZERO);
    }
    let length = -whole.sqrt().copysign(head.real());
    let gap = T::from_parts(head.real() - length, head.imag());
    (length, T::from_parts(-gap.real() / length, -gap.imag() / length), T::ONE / gap)
}

/// The cosine and sine that turn `(x, y)` into `(length, 0)`, and that length.
#[kernel(helper)]
pub(super) fn rotation<R: RealFloat>(x: R, y: R) -> (R, R, R) {
    let squares = x * x + y * y;
    if underflows(squares) {
        return (R::ONE, R::ZERO, x);
    }
    let length = squares.sqrt();
    let inverse = length.recip();
    (x * inverse, y * inverse, length)
}

/// Whether an element between these two on the diagonal is only rounding error.
#[kernel(helper)]
pub(super) fn is_negligible<R: RealFloat>(element: R, before: R, after: R) -> bool {
    element.abs() <= R::EPSILON * (before.abs() + after.abs() + R::of(0.5)) * R::of(0.5)
}

/// The eigenvalue of `[[near, coupling], [coupling, far]]` that is closer to `near`, less `near`: Wilkinson's shift.
#[kernel(helper)]
pub(super) fn shift<R: RealFloat>(near: R, far: R, coupling: R) -> R {
    let half = (far - near) * R::of(0.5);
    let root = (half * half + coupling * coupling).sqrt().copysign(half);
    if root == R::ZERO { R::ZERO } else { -coupling * (coupling / (half + root)) }
}

//! Plane rotations. Those that are made on a device stay there, so the making is a kernel.
#![allow(missing_docs, reason = "only the drop-in library sees the helpers")]

use super::level1::{check_vectors, mix};
use crate::kernel::{Cast, Input, Output, RealFloat, TensorOrScalar};
use crate::{Field, Float, Real, Result, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_core::ops::blas::rotation;
use num_complex::Complex64;

#[kernel]
fn rotate<T: Field>(x: &mut T, y: &mut T, c: &T::Part, s: &T) {
    let turned = x.scale(*c) + *s * *y;
    *y = y.scale(*c) - s.conj() * *x;
    *x = turned;
}

/// Replaces `x` and `y` by `c·x + s·y` and `c·y − conj(s)·x`. With a real `s` this is also `csrot`
/// and `zdrot`.
///
/// See the [example](crate::blas#rotations).
#[doc(alias("srot", "drot", "crot", "zrot", "csrot", "zdrot"))]
pub fn rot<T: Field>(
    x: &mut TensorRef<T>,
    y: &mut TensorRef<T>,
    c: impl TensorOrScalar<T::Part>,
    s: impl TensorOrScalar<T>,
) -> Result<()> {
    match (c.as_scalar(), s.as_scalar()) {
        (Some(c), Some(s)) => mix(rotation(c.widen().re, s.widen()), x, y),
        _ => check_vectors([x, y]).and_then(|()| rotate::launch(x, y, c, s)),
    }
}

/// What `rotg` leaves in `a`, `b`, `c` and `s`.
#[kernel(helper)]
pub fn givens(
    a: Complex64,
    b: Complex64,
    is_complex: bool,
) -> (Complex64, Complex64, f64, Complex64) {
    let (a_size, b_size) = (a.re.hypot(a.im), b.re.hypot(b.im));
    if b_size == 0.0 {
        return (a, b, 1.0, b);
    }
    // The result has the sign of `a`, or for real numbers that of the larger one.
    let sign = if !is_complex && a_size <= b_size {
        b / b_size
    } else if a_size == 0.0 {
        Complex64::ONE
    } else {
        a / a_size
    };
    let size = a_size.hypot(b_size);
    let (c, s) = ((a * sign.conj()).re / size, sign * (b.conj() / size));
    let encoded = if a_size > b_size {
        s.re
    } else if c != 0.0 {
        1.0 / c
    } else {
        1.0
    };
    (sign * size, if is_complex { b } else { Complex64::new(encoded, 0.0) }, c, s)
}

#[kernel]
fn make_rotation<T: Field>(a: &mut T, b: &mut T, c: &mut T::Part, s: &mut T) {
    let made = givens(a.cast(), b.cast(), const { T::DTYPE.is_complex() });
    *a = made.0.cast();
    *b = made.1.cast();
    *c = made.2.cast();
    *s = made.3.cast();
}

/// Sets `c` and `s` to the rotation for [`rot`] that takes `[a, b]` to `[r, 0]`, and `a` to `r`. A real
/// `b` becomes Netlib's one-number code for the rotation, and a complex one stays.
///
/// The four have one shape, usually with no axes, and each element is a rotation of its own.
///
/// See the [example](crate::blas#rotations).
#[doc(alias("srotg", "drotg", "crotg", "zrotg"))]
pub fn rotg<T: Field>(
    a: &mut TensorRef<T>,
    b: &mut TensorRef<T>,
    c: &mut TensorRef<T::Part>,
    s: &mut TensorRef<T>,
) -> Result<()> {
    make_rotation::launch(a, b, c, s)
}

/// The matrix, by rows, that a modified rotation's five parameters stand for.
#[kernel(helper)]
pub fn modified_rotation<T: RealFloat>([flag, a, c, b, d]: [T; 5]) -> [T; 4] {
    if flag < T::ZERO {
        [a, b, c, d]
    } else if flag == T::ZERO {
        [T::ONE, b, c, T::ONE]
    } else {
        [a, T::ONE, -T::ONE, d]
    }
}

#[kernel]
fn rotate_modified<T: RealFloat>(x: &mut T, y: &mut T, parameters: &Input<T, 1>) {
    if parameters[0] != T::of(-2.0) {
        let [a, b, c, d] = modified_rotation([
            parameters[0],
            parameters[1],
            parameters[2],
            parameters[3],
            parameters[4],
        ]);
        let turned = a * *x + b * *y;
        *y = c * *x + d * *y;
        *x = turned;
    }
}

fn check_parameters(shape: &[usize]) -> Result<()> {
    if shape != [5] {
        bail!(InvalidShape, "a modified rotation has 5 parameters, not shape {shape:?}");
    }
    Ok(())
}

/// Applies a modified rotation from [`rotmg`] to each pair of elements.
///
/// See the [example](crate::blas#rotations).
#[doc(alias("srotm", "drotm"))]
pub fn rotm<T: Real + RealFloat>(
    x: &mut TensorRef<T>,
    y: &mut TensorRef<T>,
    parameters: &TensorRef<T>,
) -> Result<()> {
    check_vectors([x, y]).and(check_parameters(parameters.shape()))?;
    rotate_modified::launch(x, y, parameters)
}

/// Brings a weight within 2^±24, and returns the factor that its row needs to make up for that.
#[kernel(helper)]
fn rescale(weight: &mut f64) -> f64 {
    const STEP: f64 = 4096.0;
    let mut factor = 1.0;
    while *weight != 0.0 && weight.abs() <= 1.0 / (STEP * STEP) {
        *weight *= STEP * STEP;
        factor /= STEP;
    }
    while weight.is_finite() && weight.abs() >= STEP * STEP {
        *weight /= STEP * STEP;
        factor *= STEP;
    }
    factor
}

/// The new `[d1, d2, x1]` and the parameters, with every element of the matrix written out.
#[kernel(helper)]
pub fn modified_givens([d1, d2, x1]: [f64; 3], y1: f64) -> ([f64; 3], [f64; 5]) {
    let (p1, p2) = (d1 * x1, d2 * y1);
    let refused = ([0.0; 3], [-1.0, 0.0, 0.0, 0.0, 0.0]);
    if d1 < 0.0 {
        return refused;
    }
    if p2 == 0.0 {
        return ([d1, d2, x1], [-2.0, 1.0, 0.0, 0.0, 1.0]);
    }
    let keeps_order = (p1 * x1).abs() > (p2 * y1).abs();
    let [a, b, c, d] =
        if keeps_order { [1.0, p2 / p1, -y1 / x1, 1.0] } else { [p1 / p2, 1.0, -1.0, x1 / y1] };
    let growth = a * d - b * c;
    if if keeps_order { growth <= 0.0 } else { p2 * y1 < 0.0 } {
        return refused;
    }
    let [mut d1, mut d2, x1] = if keeps_order {
        [d1 / growth, d2 / growth, x1 * growth]
    } else {
        [d2 / growth, d1 / growth, y1 * growth]
    };
    let (top, bottom) = (rescale(&mut d1), rescale(&mut d2));
    let flag = if top != 1.0 || bottom != 1.0 {
        -1.0
    } else if keeps_order {
        0.0
    } else {
        1.0
    };
    ([d1, d2, x1 * top], [flag, a * top, c * bottom, b * top, d * bottom])
}

#[kernel]
fn make_modified<T: RealFloat>(
    d1: &mut T,
    d2: &mut T,
    x1: &mut T,
    y1: &T,
    parameters: &Output<T, 1>,
) {
    let (state, made) = modified_givens([d1.cast(), d2.cast(), x1.cast()], y1.cast());
    *d1 = state[0].cast();
    *d2 = state[1].cast();
    *x1 = state[2].cast();
    #[allow(clippy::needless_range_loop, reason = "kernels have no iterators")]
    for index in 0..5 {
        parameters.set(index, made[index].cast());
    }
}

/// Makes the modified rotation `h` that zeroes the second element of `[√d1·x1, √d2·y1]`, and updates
/// `d1`, `d2` and `x1`, which have no axes.
///
/// The five parameters are Netlib's flag and `h` by columns. Here all of `h` is written, whatever the flag.
///
/// See the [example](crate::blas#rotations).
#[doc(alias("srotmg", "drotmg"))]
pub fn rotmg<T: Real + RealFloat>(
    d1: &mut TensorRef<T>,
    d2: &mut TensorRef<T>,
    x1: &mut TensorRef<T>,
    y1: impl TensorOrScalar<T>,
    parameters: &mut TensorRef<T>,
) -> Result<()> {
    check_parameters(parameters.shape())?;
    make_modified::with(d1, d2, x1, y1, parameters).over([]).run()
}

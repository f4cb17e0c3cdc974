//! Multiplies by a small triangle, or solves with it, for a strip of columns at a time. The strip is
//! packed so that SIMD runs across it whichever way the matrices lie.

use super::Number;
use super::level3::element;
use anyaccel_core::Operand;
use anyaccel_core::ops::blas::Matrix;
use pulp::{Arch, Simd, WithSimd};
use std::mem::MaybeUninit;

/// The greatest order. The triangle and a strip then stay in the first-level cache.
pub(super) const LARGEST: usize = 32;
/// A row of a strip is this many registers, whose sums are independent.
const REGISTERS: usize = 8;

/// `b = alpha · a · b`, or with the inverse of `a` if it is to `solve`.
///
/// # Safety
///
/// The operands are valid, `a`'s order is at most [`LARGEST`], and nothing else uses `b`.
pub(super) unsafe fn run<T: Number>(
    matrix: Matrix,
    solve: bool,
    alpha: T,
    a: &Operand,
    b: &Operand,
) {
    let order = b.shape()[0];
    // An upper triangle is a lower one whose rows and columns run backwards.
    let place = |index: usize| if matrix.is_lower() { index } else { order - 1 - index };
    let mut lower = [const { MaybeUninit::<T>::uninit() }; LARGEST * (LARGEST + 1) / 2];
    for row in 0..order {
        for column in 0..row + usize::from(!matrix.has_unit_diagonal()) {
            // SAFETY: the element lies in the stored triangle.
            let value = unsafe { *element::<T>(a, place(row), place(column)) };
            let value = value.conj_if(matrix.is_conjugated());
            lower[row * (row + 1) / 2 + column].write(if solve && column < row {
                -value
            } else {
                value
            });
        }
    }
    let down = if matrix.is_lower() { b.strides()[0] } else { -b.strides()[0] };
    Arch::new().dispatch(Strips {
        lower: lower.as_ptr().cast(),
        is_unit: matrix.has_unit_diagonal(),
        solve,
        alpha,
        first: element(b, place(0), 0),
        shape: [order, b.shape()[1]],
        strides: [down, b.strides()[1]],
    });
}

/// Made only by [`run`].
struct Strips<T> {
    /// Packed by rows, with no diagonal if that is ones. For solving, the rest is negated.
    lower: *const T,
    is_unit: bool,
    solve: bool,
    alpha: T,
    first: *mut T,
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<T: Number> WithSimd for Strips<T> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "closures may miss the target features")]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { lower, is_unit, solve, alpha, first, shape: [order, columns], strides } = self;
        let (zeros, breadth) = (
            [T::ZERO.splat(simd); REGISTERS],
            REGISTERS * size_of::<T::Register<S>>() / size_of::<T>(),
        );
        let mut strip = MaybeUninit::<[[T::Register<S>; REGISTERS]; LARGEST]>::uninit();
        let rows = strip.as_mut_ptr().cast::<[T::Register<S>; REGISTERS]>();
        for start in (0..columns).step_by(breadth) {
            let (len, outside) =
                (breadth.min(columns - start), first.wrapping_offset(start as isize * strides[1]));
            let inside = [rows.cast::<T>(), outside];
            let steps = [[breadth as isize, 1], strides];
            // SAFETY: the strip has room for `order` rows, which are written before they are read,
            // and these `len` columns lie within `b`.
            unsafe {
                if len < breadth {
                    (0..order).for_each(|row| rows.add(row).write(zeros));
                }
                copy(inside[1], steps[1], inside[0], steps[0], [order, len]);
                if alpha != T::ONE {
                    for element in std::slice::from_raw_parts_mut(rows.cast::<T>(), order * breadth)
                    {
                        *element = *element * alpha;
                    }
                }
                for step in 0..order {
                    let row = if solve { step } else { order - 1 - step };
                    let (weights, adds_own) = (lower.add(row * (row + 1) / 2), solve || is_unit);
                    let mut sums = zeros;
                    for column in 0..row + usize::from(!adds_own) {
                        let (weight, terms) =
                            ((*weights.add(column)).splat(simd), &*rows.add(column));
                        for i in 0..REGISTERS {
                            sums[i] = T::multiply_add::<S, false>(simd, weight, terms[i], sums[i]);
                        }
                    }
                    let elements =
                        std::slice::from_raw_parts_mut(rows.add(row).cast::<T>(), breadth);
                    // The row comes last, as in a product, so that small terms are not lost in it.
                    if adds_own {
                        for (i, element) in elements.iter_mut().enumerate() {
                            *element = *element + *sums.as_ptr().cast::<T>().add(i);
                        }
                    } else {
                        elements.copy_from_slice(std::slice::from_raw_parts(
                            sums.as_ptr().cast(),
                            breadth,
                        ));
                    }
                    if solve && !is_unit {
                        T::divide(elements, *weights.add(row));
                    }
                }
                copy(inside[0], steps[0], inside[1], steps[1], [order, len]);
            }
        }
    }
}

/// # Safety
///
/// Both matrices are valid, and do not overlap.
#[inline(always)]
unsafe fn copy<T: Copy>(
    from: *const T,
    from_steps: [isize; 2],
    to: *mut T,
    to_steps: [isize; 2],
    [rows, columns]: [usize; 2],
) {
    // SAFETY: every index lies within both matrices.
    unsafe {
        if from_steps[1] == 1 && to_steps[1] == 1 {
            for row in 0..rows as isize {
                to.offset(row * to_steps[0])
                    .copy_from_nonoverlapping(from.offset(row * from_steps[0]), columns);
            }
            return;
        }
        for column in 0..columns as isize {
            let (from, to) = (from.offset(column * from_steps[1]), to.offset(column * to_steps[1]));
            for row in 0..rows as isize {
                *to.offset(row * to_steps[0]) = *from.offset(row * from_steps[0]);
            }
        }
    }
}

//! Strided vectors, and the two SIMD loops on which levels 1 and 2 stand.

use super::Number;
use anyaccel_core::{Operand, Result, error};
use pulp::{Arch, Simd, WithSimd};
use smallvec::SmallVec;
use std::ops::Range;

/// Shorter vectors are not worth the choice of instructions.
const MIN_FOR_SIMD: usize = 8;

/// Room for a copy of a vector, which a short one finds on the stack.
pub(super) type Spare<T> = SmallVec<[T; 256]>;

#[derive(Clone, Copy)]
pub(super) struct Vector<T> {
    pub first: *mut T,
    pub step: isize,
    pub len: usize,
}

// SAFETY: it is only an address and two numbers; every access is in unsafe code.
unsafe impl<T> Sync for Vector<T> {}

impl<T: Number> Vector<T> {
    /// The operand's first axis.
    #[inline]
    pub(super) fn of(operand: &Operand) -> Self {
        let len = operand.shape()[0];
        Self { first: operand.address().as_ptr(), step: operand.strides()[0], len }
    }

    #[inline(always)]
    pub(super) fn at(self, index: usize) -> *mut T {
        self.first.wrapping_offset(index as isize * self.step)
    }

    #[inline(always)]
    pub(super) fn part(self, range: Range<usize>) -> Self {
        Self { first: self.at(range.start), len: range.len(), ..self }
    }

    /// The same elements with no gaps, which are copied to `spare` if need be.
    ///
    /// # Safety
    ///
    /// The elements are valid.
    #[inline]
    pub(super) unsafe fn packed(self, spare: &mut Spare<T>) -> Result<Self> {
        if self.step == 1 {
            return Ok(self);
        }
        let lacking = |_| error!(OutOfMemory, "cannot copy a vector of {} {}", self.len, T::DTYPE);
        spare.try_reserve_exact(self.len).map_err(lacking)?;
        // SAFETY: the caller vouches for the elements.
        spare.extend((0..self.len).map(|index| unsafe { *self.at(index) }));
        Ok(Self { first: spare.as_mut_ptr(), step: 1, len: self.len })
    }

    /// Lets `change` work on a [`packed`](Self::packed) vector, and keeps what it writes.
    ///
    /// # Safety
    ///
    /// The elements are valid, and nothing else uses them.
    #[inline]
    pub(super) unsafe fn change_packed(self, change: impl FnOnce(Self)) -> Result<()> {
        let mut spare = Spare::new();
        // SAFETY: the caller vouches for the elements.
        unsafe {
            change(self.packed(&mut spare)?);
            spare.iter().enumerate().for_each(|(index, &element)| *self.at(index) = element);
        }
        Ok(())
    }

    /// Multiplies by a weight, as [`Number::weighed`] does.
    ///
    /// # Safety
    ///
    /// The elements are valid unless the weight is zero, and nothing else uses them.
    #[inline]
    pub(super) unsafe fn weigh(self, weight: T) {
        for element in (0..self.len).filter(|_| weight != T::ONE).map(|index| self.at(index)) {
            // SAFETY: the caller vouches for the elements.
            unsafe {
                *element = if weight == T::ZERO { weight } else { (*element).weighed(weight) }
            };
        }
    }
}

#[inline(always)]
fn suit_simd<T, const N: usize>(rows: &[Vector<T>; N], other: &Vector<T>) -> bool {
    other.len >= MIN_FOR_SIMD && other.step == 1 && rows.iter().all(|row| row.step == 1)
}

/// Each row's dot product with `x`. The rows are conjugated if that is asked for.
///
/// # Safety
///
/// All are valid, and have `x`'s length.
#[inline]
pub(super) unsafe fn dots<T: Number, const N: usize>(
    rows: [Vector<T>; N],
    conjugate: bool,
    x: Vector<T>,
) -> [T; N] {
    match (suit_simd(&rows, &x), T::IS_COMPLEX && conjugate) {
        (true, true) => Arch::new().dispatch(Dots::<T, N, true> { rows, x }),
        (true, false) => Arch::new().dispatch(Dots::<T, N, false> { rows, x }),
        // SAFETY: the caller vouches for the elements.
        (false, conjugate) => rows.map(|row| unsafe { scalar_dot(row, conjugate, x, 0) }),
    }
}

#[inline(always)]
unsafe fn scalar_dot<T: Number>(row: Vector<T>, conjugate: bool, x: Vector<T>, start: usize) -> T {
    // SAFETY: the caller vouches for the elements.
    (start..x.len)
        .fold(T::ZERO, |sum, i| sum + unsafe { (*row.at(i)).conj_if(conjugate) * *x.at(i) })
}

/// Made only by [`dots`], of valid vectors with no gaps.
struct Dots<T, const N: usize, const CONJUGATE: bool> {
    rows: [Vector<T>; N],
    x: Vector<T>,
}

impl<T: Number, const N: usize, const CONJUGATE: bool> WithSimd for Dots<T, N, CONJUGATE> {
    type Output = [T; N];

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "closures may miss the target features")]
    fn with_simd<S: Simd>(self, simd: S) -> [T; N] {
        let (Self { rows, x }, lanes) = (self, size_of::<T::Register<S>>() / size_of::<T>());
        // Eight separate sums in all hide the additions' latency.
        let (chains, registers) = (8 / N, x.len / lanes);
        let (mut sums, mut results) = ([[T::ZERO.splat(simd); 8]; N], [T::ZERO; N]);
        macro_rules! step {
            ($register:expr, $chain:expr) => {
                let factor = x.first.cast::<T::Register<S>>().add($register).read_unaligned();
                for row in 0..N {
                    let at = rows[row].first.cast::<T::Register<S>>().add($register);
                    let sum = &mut sums[row][$chain];
                    *sum = T::multiply_add::<S, CONJUGATE>(simd, at.read_unaligned(), factor, *sum);
                }
            };
        }
        // SAFETY: every register and every remaining element lies within the vectors.
        unsafe {
            for group in 0..registers / chains {
                for chain in 0..chains {
                    step!(group * chains + chain, chain);
                }
            }
            for register in registers / chains * chains..registers {
                step!(register, 0);
            }
            for row in 0..N {
                results[row] = scalar_dot(rows[row], CONJUGATE, x, registers * lanes);
                for chain in 0..if registers < chains { 1 } else { chains } {
                    results[row] = results[row] + T::total(simd, sums[row][chain]);
                }
            }
        }
        results
    }
}

/// Adds each row, times its weight, to `y`. The rows are conjugated if that is asked for.
///
/// # Safety
///
/// All are valid and have `y`'s length, and nothing else uses `y`. A row may be `y` itself.
#[inline]
pub(super) unsafe fn axpys<T: Number, const N: usize>(
    weights: [T; N],
    rows: [Vector<T>; N],
    conjugate: bool,
    y: Vector<T>,
) {
    match (suit_simd(&rows, &y), T::IS_COMPLEX && conjugate) {
        (true, true) => Arch::new().dispatch(Axpys::<T, N, true> { weights, rows, y }),
        (true, false) => Arch::new().dispatch(Axpys::<T, N, false> { weights, rows, y }),
        // SAFETY: the caller vouches for the elements.
        (false, conjugate) => unsafe { scalar_axpys(weights, rows, conjugate, y, 0) },
    }
}

#[inline(always)]
unsafe fn scalar_axpys<T: Number, const N: usize>(
    weights: [T; N],
    rows: [Vector<T>; N],
    conjugate: bool,
    y: Vector<T>,
    start: usize,
) {
    for i in start..y.len {
        for (weight, row) in weights.into_iter().zip(rows) {
            // SAFETY: the caller vouches for the elements.
            unsafe { *y.at(i) = *y.at(i) + weight * (*row.at(i)).conj_if(conjugate) };
        }
    }
}

/// Made only by [`axpys`], of valid vectors with no gaps.
struct Axpys<T, const N: usize, const CONJUGATE: bool> {
    weights: [T; N],
    rows: [Vector<T>; N],
    y: Vector<T>,
}

impl<T: Number, const N: usize, const CONJUGATE: bool> WithSimd for Axpys<T, N, CONJUGATE> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "closures may miss the target features")]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { weights, rows, y }, lanes) =
            (self, size_of::<T::Register<S>>() / size_of::<T>());
        let mut factors = [T::ZERO.splat(simd); N];
        for row in 0..N {
            factors[row] = weights[row].splat(simd);
        }
        // SAFETY: every register and every remaining element lies within the vectors.
        unsafe {
            for register in 0..y.len / lanes {
                let target = y.first.cast::<T::Register<S>>().add(register);
                let mut sum = target.read_unaligned();
                for row in 0..N {
                    let term = rows[row].first.cast::<T::Register<S>>().add(register);
                    sum = T::multiply_add::<S, CONJUGATE>(
                        simd,
                        term.read_unaligned(),
                        factors[row],
                        sum,
                    );
                }
                target.write_unaligned(sum);
            }
            scalar_axpys(weights, rows, CONJUGATE, y, y.len / lanes * lanes);
        }
    }
}

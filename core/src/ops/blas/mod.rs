//! The BLAS routines that are not just a product, a copy or a scaling.

mod describe;
mod matrix;
mod split;

pub use describe::*;
pub use matrix::{Diagonal, Matrix, Side, Storage, Structure, Triangle};

use crate::Operand;
use crate::ops::Precision;
use num_complex::Complex64;

/// What a [`Blas`] does. Each variant starts with its operands, in order.
///
/// `x` and `y` are vectors of one length. `b` and `c` are both vectors, or both matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Routine {
    /// `x, y`: exchanges them.
    Swap,
    /// `x, y`: replaces each pair by `[h[0]·x + h[1]·y, h[2]·x + h[3]·y]`. For a complex type `h` is
    /// `[c, s, -conj(s), c]` with a real `c`.
    Rotate([Complex64; 4]),
    /// `y, x`: `y += alpha · x`.
    Axpy,
    /// `result, x, y`: `Σ x·y`.
    Dot,
    /// `result, x, y`: `Σ conj(x)·y`, for a complex type.
    ConjugateDot,
    /// `result, x, y`: `alpha + Σ x·y` of `f32`s, computed in `f64`. The result is either type.
    WideDot,
    /// `result, x`: `Σ |re| + |im|`, which is real.
    Asum,
    /// `result, x`: the Euclidean norm, which is real, with no overflow or underflow on the way.
    Nrm2,
    /// `result, x`: the first index of the greatest `|re| + |im|`, as an `i64` from 0. A NaN counts
    /// only if it comes first.
    Iamax,
    /// `c, a, b`: `c = alpha · a · b + beta · c`, where `a` is a general band, symmetric or Hermitian.
    Multiply(Matrix),
    /// `b, a`: `b = alpha · a · b`, where `a` is triangular. For a vector, `alpha` is 1.
    Apply(Matrix),
    /// `b, a`: `b = alpha · a⁻¹ · b`, where `a` is triangular. For a vector, `alpha` is 1.
    Solve(Matrix),
    /// `c, p, q`: one triangle of `c = terms + beta · c`. `c` is symmetric or Hermitian, and neither
    /// transposed nor conjugated. `p` and `q` are vectors, with `beta` 1, or have `c`'s rows.
    Update(Matrix, Terms),
}

/// What [`Routine::Update`] adds. `*` is the adjoint for a Hermitian `c`, and else the transpose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Terms {
    /// Nothing. There is no `p` or `q`.
    None,
    /// `alpha · p · p*`. There is no `q`.
    Square,
    /// `alpha · p · q*`, plus the `*` of that.
    Pair,
    /// `alpha · p · qᵀ`.
    Product,
}

/// One call of a BLAS routine on `f32`, `f64`, `Complex32` or `Complex64`.
///
/// Elements that a matrix's structure leaves out must not affect the result, or be changed. If `beta`
/// is zero, the output's old elements must not affect it either. Only vectors meet a matrix that is
/// banded or packed.
#[derive(Clone, Copy, Debug)]
pub struct Blas {
    routine: Routine,
    operands: [Operand; 3],
    count: u8,
    conjugate: [bool; 2],
    /// That of the products which it is cut into.
    precision: Precision,
    alpha: Complex64,
    beta: Complex64,
}

impl Blas {
    /// What is to be done.
    #[inline]
    pub fn routine(&self) -> &Routine {
        &self.routine
    }

    /// The operands that the routine names.
    #[inline]
    pub fn operands(&self) -> &[Operand] {
        &self.operands[..self.count.into()]
    }

    /// A weight, which the element type can hold exactly.
    #[inline]
    pub fn alpha(&self) -> Complex64 {
        self.alpha
    }

    /// The old output's weight, which the element type can hold exactly.
    #[inline]
    pub fn beta(&self) -> Complex64 {
        self.beta
    }

    /// Whether an update's `p`, and its `q`, are conjugated first. Never for real types.
    #[inline]
    pub fn conjugate(&self) -> [bool; 2] {
        self.conjugate
    }

    #[inline]
    fn new<const N: usize>(routine: Routine, operands: [&Operand; N]) -> Self {
        Self {
            routine,
            operands: std::array::from_fn(|index| *operands[index.min(N - 1)]),
            count: N as u8,
            conjugate: [false; 2],
            precision: Precision::Strict,
            alpha: Complex64::ONE,
            beta: Complex64::ZERO,
        }
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Blas {
    /// The type of the vectors and matrices, which a scalar result need not have.
    #[inline]
    pub fn dtype(&self) -> crate::DType {
        self.operands[1].dtype()
    }

    #[inline]
    pub fn outputs(&self) -> usize {
        if matches!(self.routine, Routine::Swap | Routine::Rotate(_)) { 2 } else { 1 }
    }

    #[inline]
    pub fn reads_output(&self) -> bool {
        match self.routine {
            Routine::Multiply(_) => self.beta != Complex64::ZERO,
            _ => !self.operands[0].shape().is_empty(),
        }
    }

    /// The part of a full matrix that is written, if that is not all of it.
    pub fn written_triangle(&self) -> Option<Triangle> {
        match self.routine {
            Routine::Update(c, _) if c.storage == Storage::Full => c.triangle(),
            _ => None,
        }
    }

    /// Whether it has more arithmetic than memory traffic, as only level 3 can.
    #[inline]
    pub fn is_level_3(&self) -> bool {
        self.operands().iter().all(|operand| operand.shape().len() == 2)
    }

    #[inline]
    pub fn flops(&self) -> f64 {
        let [first, second, _] = self.operands.each_ref().map(|x| x.layout().len() as f64);
        let columns = |index: usize| self.operands[index].shape().get(1).map_or(1.0, |&n| n as f64);
        let per_term = if self.dtype().is_complex() { 8.0 } else { 2.0 };
        per_term
            * match self.routine {
                Routine::Multiply(_) => second * columns(0),
                Routine::Apply(_) | Routine::Solve(_) => second * columns(0) / 2.0,
                Routine::Update(_, Terms::None) => first / 2.0,
                Routine::Update(_, Terms::Pair) => first * columns(1),
                Routine::Update(..) => first * columns(1) / 2.0,
                _ => second,
            }
    }

    /// The routine with each weight replaced by its size. On the operands' sizes, it sums those of the terms.
    pub fn on_sizes(&self) -> Self {
        let size = |weight: Complex64| weight.norm().into();
        let routine = if let Routine::Rotate(h) = self.routine {
            Routine::Rotate(h.map(size))
        } else {
            self.routine
        };
        Self { routine, alpha: size(self.alpha), beta: size(self.beta), ..*self }
    }

    /// What turns a solve's result back into its input.
    pub fn inverse(&self) -> Option<Self> {
        let Routine::Solve(matrix) = self.routine else { return None };
        Some(Self { routine: Routine::Apply(matrix), alpha: self.alpha.inv(), ..*self })
    }

    #[inline]
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Lets its products use any method that keeps the error bound, unless the user is strict. That is never TF32.
    #[inline]
    pub fn allow(&mut self, precision: Precision) {
        self.precision = precision.without_tf32();
    }

    /// The same routine on other operands.
    pub fn with_operands(&self, operands: &[Operand]) -> Self {
        let last = operands.len() - 1;
        Self { operands: std::array::from_fn(|index| operands[index.min(last)]), ..*self }
    }
}

//! BLAS routines, each written once over the element type.

mod level1;
mod level2;
mod level3;
mod number;
mod triangle;
mod vector;

pub(crate) use level2::multiply as multiply_vector;
pub(crate) use number::Number;

use crate::Workers;
use anyaccel_core::ops::blas::{Blas, Routine, Terms};
use anyaccel_core::{DType, Float, Result, bail};
use num_complex::{Complex32, Complex64};
use vector::Vector;

/// # Safety
///
/// The operands are valid host memory, and no other thread uses the outputs.
#[inline]
pub(crate) unsafe fn run(workers: &Workers, op: &Blas) -> Result<()> {
    // SAFETY: each arm's element type is the operands'.
    unsafe {
        match op.dtype() {
            DType::F32 => run_as::<f32>(workers, op),
            DType::F64 => run_as::<f64>(workers, op),
            DType::Complex32 => run_as::<Complex32>(workers, op),
            DType::Complex64 => run_as::<Complex64>(workers, op),
            other => bail!(Unsupported, "BLAS has no routines for {other}"),
        }
    }
}

unsafe fn run_as<T: Number>(workers: &Workers, op: &Blas) -> Result<()> {
    let (operands, alpha) = (op.operands(), T::narrow(op.alpha()));
    let vector = |index: usize| Vector::<T>::of(&operands[index]);
    let result = operands[0].address();
    // SAFETY: the caller vouches for the operands, and each result has the type that its routine names.
    unsafe {
        let store_real = |value: f64| match operands[0].dtype() {
            DType::F32 => *result.as_ptr() = f32::narrow(value.into()),
            _ => *result.as_ptr() = value,
        };
        match (*op.routine(), op.order()) {
            (Routine::Swap, _) => level1::mix(workers, [vector(0), vector(1)], |x, y| (y, x)),
            (Routine::Rotate(weights), _) => {
                let [a, b, c, d] = weights.map(T::narrow);
                let (a, d) = (a.parts()[0], d.parts()[0]);
                let turn = |x: T, y: T| (x.times_part(a) + b * y, c * x + y.times_part(d));
                level1::mix(workers, [vector(0), vector(1)], turn);
            }
            (Routine::Axpy, _) => level1::axpy(workers, alpha, vector(1), vector(0)),
            (routine @ (Routine::Dot | Routine::ConjugateDot), _) => {
                let conjugate = matches!(routine, Routine::ConjugateDot);
                *result.as_ptr() = level1::dot(workers, vector(1), conjugate, vector(2));
            }
            (Routine::WideDot, _) => {
                let [x, y] = [1, 2].map(|index| Vector::of(&operands[index]));
                store_real(op.alpha().re + level1::wide_dot(workers, x, y));
            }
            (Routine::Asum, _) => store_real(level1::asum(workers, vector(1))),
            (Routine::Nrm2, _) => store_real(level1::nrm2(workers, vector(1))),
            (Routine::Iamax, _) => *result.as_ptr() = level1::iamax(workers, vector(1)) as i64,
            (Routine::Multiply(matrix), _)
                if operands[0].layout().len() == operands[0].shape()[0] =>
            {
                let (operands, beta) = ([0, 1, 2].map(|i| &operands[i]), T::narrow(op.beta()));
                level2::multiply(workers, matrix, operands, [alpha, beta])?;
            }
            (Routine::Update(matrix, terms), _) if terms == Terms::None || !op.is_level_3() => {
                level2::update::<T>(workers, op, matrix, terms)?;
            }
            (routine @ (Routine::Apply(matrix) | Routine::Solve(matrix)), None) => {
                let solve = matches!(routine, Routine::Solve(_));
                level2::triangular(matrix, solve, alpha, &operands[1], vector(0))?;
            }
            (_, Some(order)) => level3::run::<T>(workers, op, order)?,
            (other, None) => bail!(Unsupported, "the CPU has no {other:?}"),
        }
    }
    Ok(())
}

//! The BLAS routines. Those of level 1 are here.

mod matrices;
mod stored;

use super::elementwise::{identity_program, times};
use super::plan::{Plan, weight};
use super::product::{add_products, summation};
use super::reduce_vector;
use crate::lower::ir_only;
use crate::reducers::{norm, scaled_norm};
use crate::{Analytic, kernel};
use anyaccel_core::ops::blas::Routine;
use anyaccel_core::ops::{Argument, Blas};
use anyaccel_core::{DType, Result, error};
use num_complex::{Complex32, Complex64};

#[kernel(routine)]
fn swap<T: Analytic>(x: &mut T, y: &mut T) {
    (*x, *y) = (*y, *x);
}

#[kernel(routine)]
fn rotate<T: Analytic>(x: &mut T, y: &mut T, h11: T, h12: T, h21: T, h22: T) {
    let first = times(*x, h11, false) + times(*y, h12, false);
    (*x, *y) = (first, times(*x, h21, false) + times(*y, h22, false));
}

#[kernel(routine)]
fn axpy<T: Analytic>(y: &mut T, x: &T, alpha: T) {
    *y += times(*x, alpha, false);
}

#[kernel(routine)]
fn sum_of_parts<T: Analytic>(x: &T) -> T::Part {
    x.real().norm() + x.imag().norm()
}

pub(super) fn run(plan: &mut Plan<'_>, op: &Blas) -> Result<()> {
    let (operands, dtype) = (op.operands(), op.dtype());
    let (first, second) = (&operands[0], operands.get(1).unwrap_or(&operands[0]));
    let pair = [Argument::Output(*first), Argument::Output(*second)];
    let reduced = [Argument::Input(*second)];
    match op.routine() {
        Routine::Swap => {
            plan.launch(with_field!(dtype, |T| ir_only(swap::of::<T>())), &pair, first.shape())
        }
        Routine::Rotate(h) => {
            let arguments = [&pair[..], &h.map(|own| weight(dtype, own))].concat();
            plan.launch(
                with_field!(dtype, |T| ir_only(rotate::of::<T>())),
                &arguments,
                first.shape(),
            )
        }
        Routine::Axpy => {
            let arguments =
                [Argument::Output(*first), Argument::Input(*second), weight(dtype, op.alpha())];
            plan.launch(with_field!(dtype, |T| ir_only(axpy::of::<T>())), &arguments, first.shape())
        }
        routine @ (Routine::Dot | Routine::ConjugateDot) => {
            add_products(plan, [*second, operands[2]], [*routine != Routine::Dot, false], first)
        }
        Routine::Asum => {
            let program = with_field!(dtype, |T| ir_only(sum_of_parts::of::<T>()));
            plan.reduce((program, summation(dtype.real())), &reduced, first, second.shape()[0])
        }
        Routine::Nrm2 => {
            let reducer = match dtype {
                DType::F32 => norm::get::<f32>(),
                DType::Complex32 => norm::get::<Complex32>(),
                DType::F64 => scaled_norm::get::<f64>(),
                _ => scaled_norm::get::<Complex64>(),
            };
            plan.reduce((identity_program(dtype), reducer), &reduced, first, second.shape()[0])
        }
        Routine::Multiply(matrix) | Routine::Apply(matrix) | Routine::Solve(matrix) => {
            matrices::apply(plan, op, matrix)
        }
        Routine::Update(matrix, _) => matrices::update(plan, op, matrix),
        other => {
            plan.push(reduce_vector(op).ok_or_else(|| error!(Unsupported, "it lacks {other:?}"))?)
        }
    }
}

//! The reductions that collectives and BLAS need.

use super::elementwise::map;
use crate::reducers::{extreme, position, sum};
use crate::{Analytic, Cast, Input, Number, Ordered, kernel};
use anyaccel_core::kernel::{Immediate, Program};
use anyaccel_core::ops::blas::Routine;
use anyaccel_core::ops::{self, Argument, Blas, Family, Kernel, Reduction, Results};
use anyaccel_core::{DType, Layout, Operand, Result, bail};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// It adds in `W`.
#[kernel(routine)]
fn add_rows<T: Number, W: Number>(#[index] column: usize, rows: &Input<T, 2>) -> T {
    let mut sum = rows[[0, column]].cast::<W>();
    for row in 1..rows.shape()[0] {
        sum += rows[[row, column]].cast::<W>();
    }
    sum.cast()
}

#[kernel(routine)]
fn extreme_of_rows<T: Ordered>(#[index] column: usize, rows: &Input<T, 2>, is_max: bool) -> T {
    let mut best = rows[[0, column]];
    for row in 1..rows.shape()[0] {
        let x = rows[[row, column]];
        best = if is_max {
            extreme::merge::<T, true>(best, x)
        } else {
            extreme::merge::<T, false>(best, x)
        };
    }
    best
}

/// Combines a matrix's rows into the output, in order from the first.
pub fn fold(reduction: Reduction, rows: &Operand, output: &Operand) -> Result<Kernel> {
    fn ordered<T: Ordered, W: Number>(adds: bool) -> Program {
        if adds { add_rows::program::<T, W>() } else { extreme_of_rows::program::<T>() }
    }
    let adds = reduction == Reduction::Sum;
    let program = match output.dtype() {
        DType::F32 => ordered::<f32, f32>(adds),
        DType::F64 => ordered::<f64, f64>(adds),
        DType::F16 => ordered::<f16, f32>(adds),
        DType::BF16 => ordered::<bf16, f32>(adds),
        DType::I32 => ordered::<i32, i32>(adds),
        DType::I64 => ordered::<i64, i64>(adds),
        DType::U32 => ordered::<u32, u32>(adds),
        DType::U8 => ordered::<u8, u8>(adds),
        DType::Complex32 if adds => add_rows::program::<Complex32, Complex32>(),
        DType::Complex64 if adds => add_rows::program::<Complex64, Complex64>(),
        other => bail!(InvalidArgument, "{reduction:?} is not defined for {other}"),
    };
    let is_max = (!adds).then(|| Argument::Value(Immediate::new(reduction == Reduction::Max)));
    let arguments =
        [Argument::Position, Argument::Whole { operand: *rows, rank: 2, writes: false }];
    map(Program { family: Family::Fold, ..program }, arguments.into_iter().chain(is_max), output)
}

/// The products are exact in double precision.
#[kernel(routine)]
fn wide_product(#[index] position: usize, x: &f32, y: &f32, start: f64) -> f64 {
    *x as f64 * *y as f64 + if position == 0 { start } else { 0.0 }
}

/// As in Netlib's loop, nothing beats a NaN that comes first, and a later one beats nothing.
#[kernel(routine)]
fn blas_size<T: Analytic>(#[index] position: usize, x: &T) -> f64 {
    let size = (x.real().magnitude() + x.imag().magnitude()).cast::<f64>();
    if size == size {
        size
    } else if position == 0 {
        f64::INFINITY
    } else {
        -1.0
    }
}

/// The launch for `WideDot` or `Iamax`, which vendors' libraries lack or leave undefined for NaN.
pub fn reduce_vector(op: &Blas) -> Option<Result<Kernel>> {
    let ([result, x], y) = (op.operands().first_chunk()?, op.operands().get(2));
    let mut arguments = ops::Arguments::from_iter([Argument::Position, Argument::Input(*x)]);
    let (program, reducer) = match (op.routine(), y) {
        (Routine::WideDot, Some(y)) => {
            arguments.extend([Argument::Input(*y), Argument::Value(Immediate::new(op.alpha().re))]);
            let is_single = result.dtype() == DType::F32;
            (
                wide_product::program(),
                if is_single {
                    sum::get::<f64, f64, f32, false>()
                } else {
                    sum::get::<f64, f64, f64, false>()
                },
            )
        }
        (Routine::Iamax, _) => {
            let program = match x.dtype() {
                DType::F32 => blas_size::program::<f32>(),
                DType::F64 => blas_size::program::<f64>(),
                DType::Complex32 => blas_size::program::<Complex32>(),
                _ => blas_size::program::<Complex64>(),
            };
            (program, position::get::<f64, true>())
        }
        _ => return None,
    };
    Some(Layout::contiguous(&[1]).and_then(|one| {
        let results = Results {
            output: result.with_layout(one),
            reduction: Some((reducer, [0].into_iter().collect())),
        };
        ops::kernel(program, arguments, x.shape(), Some(results))
    }))
}

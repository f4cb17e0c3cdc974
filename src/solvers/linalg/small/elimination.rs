//! Solves a stack of small systems by the LU factors of their matrices, each scaled if that matters.

use super::rescaling::{judge, rescale};
use super::substitution::{substitute, suits_substitution};
use super::{SUSPECT, lanes, lu};
use crate::kernel::{Input, Output};
use crate::linalg::batch::{Batch, dimensions};
use crate::linalg::factors::{Factorised, Factors};
use crate::linalg::scaling::{NO_EXPONENT, Scaling, exponent, half_range, shifted, size};
use crate::linalg::status::{NOT_FINITE, OK, Wait, first_failure};
use crate::linalg::swaps::{origin, partner};
use crate::linalg::triangular::{Reading, substitute_column};
use crate::{Field, Result, Tensor, TensorRef, kernel};

const LOWER: Reading = Reading { is_lower: true, is_unit: true, is_conjugated: false };
const UPPER: Reading = Reading { is_lower: false, is_unit: false, is_conjugated: false };

pub(in crate::solvers::linalg) struct Elimination<T> {
    factors: Factors<T>,
    status: Tensor<i32>,
    /// With the scaled matrices. Both are zero for one that needed no scaling.
    scaling: Option<(Scaling, Tensor<T>)>,
}

#[kernel]
fn only_not_finite(status: &i32) -> i32 {
    if *status == NOT_FINITE { NOT_FINITE } else { OK }
}

fn first_pass<T: Field>(a: &TensorRef<T>) -> Result<(Factors<T>, Tensor<i32>)> {
    let ([count, order, _], device) = (dimensions(a), a.device());
    let (elements, swaps) =
        (device.uninitialised(a.shape())?, device.uninitialised(&[count, order])?);
    let (mut factors, mut status) =
        (Factors { elements, lies_by_columns: false, swaps }, device.full([count], SUSPECT)?);
    lanes::lu(a, &mut factors, &mut status)?;
    lu::factorise(a, false, &mut factors, &mut status).map(|()| (factors, status))
}

/// The factors of the matrices themselves.
pub(in crate::solvers::linalg) fn factorise_as_given<T: Field>(
    a: &TensorRef<T>,
) -> Result<Factors<T>> {
    Ok(first_pass(a)?.0)
}

impl<T: Field> Elimination<T> {
    pub(in crate::solvers::linalg) fn new(
        a: &TensorRef<T>,
        batch: &Batch,
        wait: Wait,
    ) -> Result<Self> {
        let (mut factors, mut status) = first_pass(a)?;
        if wait == Wait::Yes && first_failure(&status)?.is_none() {
            return Ok(Self { factors, status, scaling: None });
        }
        let ([count, order, _], device) = (dimensions(a), a.device());
        let (mut rows, mut columns) =
            (device.zeros([count, 1, order])?, device.zeros([count, 1, order])?);
        let mut scaled = device.zeros(a.shape())?;
        rescale::launch(&mut status, a, &mut rows, &mut columns, &mut scaled)?;
        lu::factorise(&scaled, true, &mut factors, &mut status)?;
        judge(&mut status, &factors.elements)?;
        batch.check(&only_not_finite::launch(&status)?, T::DTYPE, wait)?;
        Ok(Self { factors, status, scaling: Some((Scaling { rows, columns }, scaled)) })
    }

    /// Whether the host has seen that no matrix is even suspect.
    pub(in crate::solvers::linalg) fn is_all_regular(&self) -> bool {
        self.scaling.is_none()
    }
}

#[kernel(helper)]
fn solve_column<T: Field>(
    both: &Input<T, 3>,
    swaps: &Input<i32, 2>,
    x: &Output<T, 3>,
    [matrix, column]: [usize; 2],
) {
    for row in 0..both.shape()[1] {
        let (other, own) = (partner(swaps, matrix, row), x.get([matrix, row, column]));
        x.set([matrix, row, column], x.get([matrix, other, column]));
        x.set([matrix, other, column], own);
    }
    substitute_column(both, x, [matrix, column], LOWER);
    substitute_column(both, x, [matrix, column], UPPER);
}

#[kernel]
fn solve_plain<T: Field>(
    #[index] [matrix, column]: [usize; 2],
    both: &Input<T, 3>,
    swaps: &Input<i32, 2>,
    b: &Input<T, 3>,
    x: &Output<T, 3>,
) {
    for row in 0..both.shape()[1] {
        x.set([matrix, row, column], b[[matrix, row, column]]);
    }
    solve_column(both, swaps, x, [matrix, column]);
}

#[kernel]
fn exchanged<T: Field>(
    #[index] [matrix, row, column]: [usize; 3],
    swaps: &Input<i32, 2>,
    b: &Input<T, 3>,
) -> T {
    b[[matrix, origin(swaps, matrix, row), column]]
}

/// Solves again where the matrix was scaled, and refines once, as for a large one.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn solve_scaled<T: Field>(
    #[index] [matrix, column]: [usize; 2],
    both: &Input<T, 3>,
    swaps: &Input<i32, 2>,
    rows: &Input<i32, 3>,
    columns: &Input<i32, 3>,
    scaled: &Input<T, 3>,
    b: &Input<T, 3>,
    x: &Output<T, 3>,
    step: &Output<T, 3>,
) {
    let (order, mut any_bits) = (both.shape()[1], 0);
    for row in 0..order {
        any_bits |= rows[[matrix, 0, row]] | columns[[matrix, 0, row]];
    }
    if any_bits == 0 {
        return;
    }
    let mut unit = NO_EXPONENT;
    for row in 0..order {
        unit = unit.max(exponent(size(b[[matrix, row, column]])) - rows[[matrix, 0, row]]);
        x.set([matrix, row, column], T::ZERO);
    }
    unit -= const { half_range::<T>() };
    for _ in 0..2 {
        for row in 0..order {
            let mut residual = shifted(b[[matrix, row, column]], -rows[[matrix, 0, row]] - unit);
            for term in 0..order {
                residual -= scaled[[matrix, row, term]] * x.get([matrix, term, column]);
            }
            step.set([matrix, row, column], residual);
        }
        solve_column(both, swaps, step, [matrix, column]);
        for row in 0..order {
            x.set(
                [matrix, row, column],
                x.get([matrix, row, column]) + step.get([matrix, row, column]),
            );
        }
    }
    for row in 0..order {
        x.set(
            [matrix, row, column],
            shifted(x.get([matrix, row, column]), unit - columns[[matrix, 0, row]]),
        );
    }
}

impl<T: Field> Factorised<T> for Elimination<T> {
    fn factors(&self) -> &Factors<T> {
        &self.factors
    }

    fn scaling(&self) -> Option<&Scaling> {
        self.scaling.as_ref().map(|(scaling, _)| scaling)
    }

    fn status(&self) -> Result<Tensor<i32>> {
        self.status.try_clone()
    }

    fn solve_into(&self, b: &TensorRef<T>, x: &mut TensorRef<T>) -> Result<()> {
        let (Factors { elements, swaps, .. }, [count, _, width]) = (&self.factors, dimensions(b));
        if suits_substitution(elements, width) {
            exchanged::with(swaps, b).collect_into(x)?;
            substitute(elements, &[LOWER, UPPER], x)?;
        } else if !lanes::solve(&self.factors, b, x)? {
            solve_plain::with(elements, swaps, b, x).over([count, width]).run()?;
        }
        let Some((Scaling { rows, columns }, scaled)) = &self.scaling else { return Ok(()) };
        let mut step = b.device().zeros(b.shape())?;
        solve_scaled::with(elements, swaps, rows, columns, scaled, b, x, &mut step)
            .over([count, width])
            .run()
    }
}

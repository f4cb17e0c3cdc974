//! The singular value decomposition, as Golub and Kahan find it: reflections from both sides make a matrix bidiagonal, and
//! shifted QR sweeps diagonal.

use super::steps::{
    MAX_SWEEPS, is_negligible, normalising, part_size, reflection, rotation, shift,
};
use crate::kernel::{Block, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::phases::{NEARLY_GREATEST, phase};
use crate::linalg::status::{NOT_CONVERGED, NOT_FINITE, OK};
use crate::linalg::svd::{Normalised, Vectors};
use crate::linalg::workpiece::Survey;
use crate::{Field, Result, TensorRef, kernel};

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// `a` is not wide. The phases are settled by the vectors of one side, which is the right if `a` is a transpose.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn diagonalise<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    a: &Input<T, 3>,
    u: &Output<T, 3>,
    values: &Output<R, 2>,
    vh: &Output<T, 3>,
    exponent: &mut i32,
    status: &mut i32,
    leading_side: usize,
    #[constant] has_vectors: bool,
) {
    let (long, short, basis) = (a.shape()[1].min(N), a.shape()[2].min(N), u.shape()[2].min(N));
    // The left side starts as the matrix. Each then holds its reflections, and at last its vectors, all by columns.
    let mut sides = block.shared::<[[[T; PITCH]; N]; 2]>();
    let mut taus = block.shared::<[[T; N]; 2]>();
    let mut v = block.shared::<[T; N]>();
    let mut diagonal = block.shared::<[R; N]>();
    let mut beside = block.shared::<[R; N]>();
    let mut turns = block.shared::<[[[R; 2]; 2]; N]>();
    block.each(|column| {
        let mut greatest = R::ZERO;
        if column < short {
            for row in 0..long {
                sides[LEFT][column][row] = a[[matrix, row, column]];
                greatest = greatest.max(part_size::<T, R>(sides[LEFT][column][row]));
            }
        }
        diagonal[column] = greatest;
    });
    let mut greatest = R::ZERO;
    for column in 0..short {
        greatest = greatest.max(diagonal[column]);
    }
    let (is_finite, (unit, [first, second])) = (greatest.is_finite(), normalising(greatest));
    *exponent = unit;
    block.each(|column| {
        if column < short {
            for row in 0..N {
                let element = sides[LEFT][column][row].scale(first).scale(second);
                sides[LEFT][column][row] = if is_finite { element } else { T::ZERO };
            }
        }
    });

    for k in 0..short {
        let mut squares = R::ZERO;
        for row in k + 1..long {
            squares += sides[LEFT][k][row].norm_sqr();
        }
        let (down, left_tau, factor) = reflection(sides[LEFT][k][k], squares);
        block.each(|row| {
            let other = if row == k { T::ONE } else { T::ZERO };
            v[row] = if row > k { sides[LEFT][k][row] * factor } else { other };
            sides[LEFT][k][row] = v[row];
        });
        block.each(|column| {
            if column > k && column < short {
                let mut share = T::ZERO;
                for row in k..long {
                    share += v[row].conj() * sides[LEFT][column][row];
                }
                share *= left_tau.conj();
                for row in 0..N {
                    sides[LEFT][column][row] -= share * v[row];
                }
            }
        });

        squares = R::ZERO;
        for column in k + 2..short {
            squares += sides[LEFT][column][k].norm_sqr();
        }
        let head = if k + 1 < short { sides[LEFT][k + 1][k].conj() } else { T::ZERO };
        let (across, right_tau, factor) = reflection(head, squares);
        block.each(|column| {
            let other = if column == k + 1 { T::ONE } else { T::ZERO };
            sides[RIGHT][k][column] =
                if column > k + 1 { sides[LEFT][column][k].conj() * factor } else { other };
        });
        block.each(|thread| {
            if thread == 0 {
                (diagonal[k], beside[k], taus[LEFT][k], taus[RIGHT][k]) =
                    (down, across, left_tau, right_tau);
            }
        });
        let mut product = block.per_thread(T::ZERO);
        for column in k + 1..short {
            let weight = sides[RIGHT][k][column];
            block.each(|row| product[row] += sides[LEFT][column][row] * weight);
        }
        block.each(|row| v[row] = product[row] * right_tau);
        block.each(|column| {
            if column > k && column < short {
                let share = sides[RIGHT][k][column].conj();
                for row in 0..N {
                    sides[LEFT][column][row] -= share * v[row];
                }
            }
        });
    }

    // The products of the reflections, from the last. Those on the right start one row further down.
    if has_vectors {
        for side in 0..2 {
            let (len, count) = if side == LEFT { (long, basis) } else { (short, short) };
            for k in (0..count).rev() {
                let is_reflected = k >= side && k < short;
                block.each(|row| {
                    v[row] = if is_reflected { sides[side][k - side][row] } else { T::ZERO };
                    sides[side][k][row] = if row == k { T::ONE } else { T::ZERO };
                });
                if is_reflected {
                    let tau = taus[side][k - side];
                    block.each(|column| {
                        if column >= k && column < count {
                            let mut share = T::ZERO;
                            for row in k..len {
                                share += v[row].conj() * sides[side][column][row];
                            }
                            share *= tau;
                            for row in 0..N {
                                sides[side][column][row] -= share * v[row];
                            }
                        }
                    });
                }
            }
        }
    }

    let mut end = short - 1;
    for _ in 0..MAX_SWEEPS * short {
        while end > 0 && is_negligible(beside[end - 1], diagonal[end - 1], diagonal[end]) {
            end -= 1;
        }
        if end == 0 {
            break;
        }
        let (mut start, mut has_zero) = (end, is_negligible(diagonal[end], R::ZERO, R::ZERO));
        while start > 0 && !is_negligible(beside[start - 1], diagonal[start - 1], diagonal[start]) {
            start -= 1;
            has_zero |= is_negligible(diagonal[start], R::ZERO, R::ZERO);
        }
        block.each(|thread| {
            if thread == 0 && has_zero {
                // A zero on the diagonal would stop a shifted sweep. Demmel and Kahan's, which has no shift, moves it to the end.
                for i in start..end + 1 {
                    if is_negligible(diagonal[i], R::ZERO, R::ZERO) {
                        diagonal[i] = R::ZERO;
                    }
                }
                let (mut left, mut right) = ([R::ONE, R::ZERO], [R::ONE, R::ZERO]);
                for i in start..end {
                    let (cosine, sine, length) = rotation(diagonal[i] * right[0], beside[i]);
                    if i > start {
                        beside[i - 1] = left[1] * length;
                    }
                    right = [cosine, sine];
                    (left[0], left[1], diagonal[i]) =
                        rotation(left[0] * length, diagonal[i + 1] * sine);
                    turns[i] = [left, right];
                }
                let last = diagonal[end] * right[0];
                (diagonal[end], beside[end - 1]) = (last * left[0], last * left[1]);
            } else if thread == 0 {
                let (before, coupling, last) = (diagonal[end - 1], beside[end - 1], diagonal[end]);
                let offset =
                    shift(last * last, before * before + coupling * coupling, coupling * last);
                let mut lead = ((diagonal[start] - last) * (diagonal[start] + last) - offset)
                    / diagonal[start];
                let (mut bulge, mut own, mut next) =
                    (beside[start], diagonal[start], beside[start]);
                for i in start..end {
                    let (cosine, sine, length) = rotation(lead, bulge);
                    if i > start {
                        beside[i - 1] = length;
                    }
                    let (kept, below) = (cosine * next - sine * own, cosine * diagonal[i + 1]);
                    let (left_cosine, left_sine, length) =
                        rotation(cosine * own + sine * next, sine * diagonal[i + 1]);
                    (diagonal[i], turns[i]) = (length, [[left_cosine, left_sine], [cosine, sine]]);
                    (lead, own) = (
                        left_cosine * kept + left_sine * below,
                        left_cosine * below - left_sine * kept,
                    );
                    (bulge, next) = (left_sine * beside[i + 1], left_cosine * beside[i + 1]);
                }
                (diagonal[end], beside[end - 1]) = (own, lead);
            }
        });
        if has_vectors {
            for i in start..end {
                for side in 0..2 {
                    let [cosine, sine] = turns[i][side];
                    block.each(|row| {
                        let (left, right) = (sides[side][i][row], sides[side][i + 1][row]);
                        sides[side][i][row] = left.scale(cosine) + right.scale(sine);
                        sides[side][i + 1][row] = right.scale(cosine) - left.scale(sine);
                    });
                }
            }
        }
    }
    *status = if !is_finite {
        NOT_FINITE
    } else if end > 0 {
        NOT_CONVERGED
    } else {
        OK
    };

    block.each(|own| {
        let (mut place, mut turn, mut sign) = (own, T::ONE, R::ONE);
        if own < short {
            let value = diagonal[own].abs();
            place = 0;
            for other in 0..short {
                let is_tied = (diagonal[other].abs() == value) & (other < own);
                place += ((diagonal[other].abs() > value) | is_tied) as usize;
            }
            values.set([matrix, place], value);
            sign = R::ONE.copysign(diagonal[own]);
        }
        if has_vectors && own < short {
            let len = if leading_side == LEFT { long } else { short };
            let (mut greatest, mut leading) = (R::ZERO, 0);
            for row in 0..len {
                greatest = greatest.max(sides[leading_side][own][row].norm_sqr());
            }
            let least = greatest * R::of(const { NEARLY_GREATEST * NEARLY_GREATEST });
            for row in (0..len).rev() {
                leading =
                    if sides[leading_side][own][row].norm_sqr() >= least { row } else { leading };
            }
            turn = phase(sides[leading_side][own][leading]).conj();
            turn = if leading_side == LEFT { turn } else { turn.scale(sign) };
            for row in 0..short {
                vh.set([matrix, place, row], (sides[RIGHT][own][row] * turn.scale(sign)).conj());
            }
        }
        if has_vectors && own < basis {
            for row in 0..long {
                u.set([matrix, row, place], sides[LEFT][own][row] * turn);
            }
        }
    });
}

pub(in crate::solvers::linalg) fn svd<T: Field>(
    a: &TensorRef<T>,
    vectors: Vectors,
) -> Result<Normalised<T>> {
    let ([count, rows, columns], device) = (dimensions(a), a.device());
    let [u, vh] = match vectors {
        Vectors::None => [[count, 0, 0]; 2],
        Vectors::Thin => [[count, rows, rows.min(columns)], [count, rows.min(columns), columns]],
        Vectors::Full => [[count, rows, rows], [count, columns, columns]],
    };
    let (mut u, mut vh) = (device.uninitialised::<T>(&u)?, device.uninitialised::<T>(&vh)?);
    let mut values = device.uninitialised(&[count, rows.min(columns)])?;
    let (mut exponents, mut status) = (device.zeros([count])?, device.zeros([count])?);
    let (tall, mut left, mut right, side) = match rows < columns {
        true => (a.mt(), vh.view_mut().into_mt(), u.view_mut().into_mt(), RIGHT),
        false => (a.view(), u.view_mut(), vh.view_mut(), LEFT),
    };
    let has_vectors = vectors != Vectors::None;
    super::launch!(
        diagonalise::<T>(
            &tall,
            &mut left,
            &mut values,
            &mut right,
            &mut exponents,
            &mut status,
            side,
            has_vectors
        ),
        count,
        rows.max(columns)
    )?;
    let survey =
        Survey { exponents: exponents.into_shape([count, 1, 1])?, status, is_ordinary: false };
    Ok(Normalised { u, values, vh, survey })
}

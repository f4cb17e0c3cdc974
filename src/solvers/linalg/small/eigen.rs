//! Eigenvalues and eigenvectors of Hermitian matrices: reflections make a matrix tridiagonal, and shifted QL sweeps diagonal.

use super::steps::{
    MAX_SWEEPS, is_negligible, normalising, part_size, reflection, rotation, shift,
};
use crate::kernel::{Block, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::eigen::Found;
use crate::linalg::phases::{NEARLY_GREATEST, phase};
use crate::linalg::status::{NOT_CONVERGED, NOT_FINITE, OK};
use crate::{Field, Result, TensorRef, kernel};

#[kernel]
fn diagonalise<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    a: &Input<T, 3>,
    values: &Output<R, 2>,
    vectors: &Output<T, 3>,
    status: &mut i32,
    #[constant] has_vectors: bool,
) {
    let order = a.shape()[1].min(N);
    let mut columns = block.shared::<[[T; PITCH]; N]>();
    let mut v = block.shared::<[T; N]>();
    let mut w = block.shared::<[T; N]>();
    let mut taus = block.shared::<[T; N]>();
    let mut diagonal = block.shared::<[R; N]>();
    let mut beside = block.shared::<[R; N]>();
    let mut turns = block.shared::<[[R; 2]; N]>();
    block.each(|column| {
        let mut greatest = R::ZERO;
        for row in column..order {
            let element = a[[matrix, row, column]];
            let element =
                if row == column { T::from_parts(element.real(), R::ZERO) } else { element };
            columns[row][column] = element.conj();
            columns[column][row] = element;
            greatest = greatest.max(part_size::<T, R>(element));
        }
        diagonal[column] = greatest;
    });
    let mut greatest = R::ZERO;
    for column in 0..order {
        greatest = greatest.max(diagonal[column]);
    }
    let (is_finite, (_, [first, second])) = (greatest.is_finite(), normalising(greatest));
    block.each(|column| {
        if column < order {
            for row in 0..N {
                let element = columns[column][row].scale(first).scale(second);
                columns[column][row] = if is_finite { element } else { T::ZERO };
            }
        }
    });

    // Each column makes way for the vector of its reflection.
    for k in 0..order {
        let mut squares = R::ZERO;
        for row in k + 2..order {
            squares += columns[k][row].norm_sqr();
        }
        let (length, tau, factor) = reflection(columns[k][k + 1], squares);
        let own = columns[k][k].real();
        block.each(|row| {
            let other = if row == k + 1 { T::ONE } else { T::ZERO };
            v[row] = if row > k + 1 { columns[k][row] * factor } else { other };
            columns[k][row] = v[row];
        });
        block.each(|thread| {
            if thread == 0 {
                (diagonal[k], beside[k], taus[k]) = (own, length, tau);
            }
        });
        if tau == T::ZERO {
            continue;
        }
        let mut product = block.per_thread(T::ZERO);
        for column in k + 1..order {
            let weight = v[column];
            block.each(|row| product[row] += columns[column][row] * weight);
        }
        block.each(|row| w[row] = if row > k { product[row] * tau } else { T::ZERO });
        let mut overlap = T::ZERO;
        for row in k + 1..order {
            overlap += w[row].conj() * v[row];
        }
        let weight = (tau * overlap).scale(R::of(0.5));
        block.each(|row| w[row] -= weight * v[row]);
        block.each(|column| {
            if column > k && column < order {
                let (of_v, of_w) = (w[column].conj(), v[column].conj());
                for row in 0..N {
                    columns[column][row] -= v[row] * of_v + w[row] * of_w;
                }
            }
        });
    }

    // The product of the reflections, from the last.
    if has_vectors {
        for k in (0..order).rev() {
            block.each(|row| columns[k][row] = if row == k { T::ONE } else { T::ZERO });
            if k == 0 {
                break;
            }
            let tau = taus[k - 1];
            block.each(|row| v[row] = columns[k - 1][row]);
            block.each(|column| {
                if column >= k && column < order {
                    let mut share = T::ZERO;
                    for row in k..order {
                        share += v[row].conj() * columns[column][row];
                    }
                    share *= tau;
                    for row in 0..N {
                        columns[column][row] -= share * v[row];
                    }
                }
            });
        }
    }

    // Each bound of N shows the compiler that an index needs no check.
    let (last, mut done) = ((order - 1).min(N - 1), 0);
    for _ in 0..MAX_SWEEPS * order {
        let first_open = done;
        for i in first_open..last {
            if !is_negligible(beside[i], diagonal[i], diagonal[i + 1]) {
                break;
            }
            done = i + 1;
        }
        if done >= last {
            break;
        }
        let (start, mut end) = (done.min(N - 2), last);
        for i in (start + 1..last).rev() {
            end = if is_negligible(beside[i], diagonal[i], diagonal[i + 1]) { i } else { end };
        }
        let end = end.min(N - 1);
        block.each(|thread| {
            if thread == 0 {
                let offset = shift(diagonal[start], diagonal[start + 1], beside[start]);
                let mut lead = diagonal[end] - diagonal[start] - offset;
                let (mut cosine, mut sine, mut moved) = (R::ONE, R::ONE, R::ZERO);
                for i in (start..end).rev() {
                    let kept = cosine * beside[i];
                    (cosine, sine, beside[i + 1]) = rotation(lead, sine * beside[i]);
                    let lower = diagonal[i + 1] - moved;
                    let mixed = (diagonal[i] - lower) * sine + (kept + kept) * cosine;
                    moved = sine * mixed;
                    (diagonal[i + 1], lead, turns[i]) =
                        (lower + moved, cosine * mixed - kept, [cosine, sine]);
                }
                diagonal[start] -= moved;
                (beside[start], beside[end]) = (lead, R::ZERO);
            }
        });
        if has_vectors {
            let mut right = block.per_thread(T::ZERO);
            block.each(|row| right[row] = columns[end][row]);
            for i in (start..end).rev() {
                let [cosine, sine] = turns[i];
                block.each(|row| {
                    let left = columns[i][row];
                    columns[i + 1][row] = left.scale(sine) + right[row].scale(cosine);
                    right[row] = left.scale(cosine) - right[row].scale(sine);
                });
            }
            block.each(|row| columns[start][row] = right[row]);
        }
    }
    *status = if !is_finite {
        NOT_FINITE
    } else if done < last {
        NOT_CONVERGED
    } else {
        OK
    };

    block.each(|own| {
        if own >= order {
            return;
        }
        let mut place = 0;
        for other in 0..order {
            let is_tied = (diagonal[other] == diagonal[own]) & (other < own);
            place += ((diagonal[other] < diagonal[own]) | is_tied) as usize;
        }
        values.set([matrix, place], diagonal[own] / first / second);
        if has_vectors {
            let (mut greatest, mut leading) = (R::ZERO, 0);
            for row in 0..order {
                greatest = greatest.max(columns[own][row].norm_sqr());
            }
            let least = greatest * R::of(const { NEARLY_GREATEST * NEARLY_GREATEST });
            for row in (0..order).rev() {
                leading = if columns[own][row].norm_sqr() >= least { row } else { leading };
            }
            let turn = phase(columns[own][leading]).conj();
            for row in 0..order {
                vectors.set([matrix, row, place], columns[own][row] * turn);
            }
        }
    });
}

pub(in crate::solvers::linalg) fn eigh<T: Field>(
    a: &TensorRef<T>,
    has_vectors: bool,
) -> Result<Found<T>> {
    let ([count, order, _], device) = (dimensions(a), a.device());
    let side = if has_vectors { order } else { 0 };
    let (mut values, mut vectors) =
        (device.uninitialised(&[count, order])?, device.uninitialised(&[count, side, side])?);
    let mut status = device.zeros([count])?;
    super::launch!(
        diagonalise::<T>(a, &mut values, &mut vectors, &mut status, has_vectors),
        count,
        order
    )?;
    Ok((values, vectors, status))
}

//! LU with row exchanges, and a first verdict on the matrix.

use super::SUSPECT;
use super::steps::least_side;
use crate::kernel::Cast;
use crate::kernel::{Block, Input, Output, RealFloat};
use crate::linalg::batch::dimensions;
use crate::linalg::conditioning::noise;
use crate::linalg::elimination::LIKE_ROWS;
use crate::linalg::factors::Factors;
use crate::linalg::scaling::root_of_range;
use crate::linalg::status::OK;
use crate::{Field, Result, TensorRef, kernel};

/// The columns that the CPU updates at once.
const VECTOR: usize = 8;

/// Whether rows whose squared lengths have these bounds need no scaling.
#[kernel(helper)]
pub(super) fn are_plain_rows<T: Field<Part = R>, R: RealFloat>(least: R, greatest: R) -> bool {
    let large = R::of(const { root_of_range::<T>() });
    let is_alike = greatest <= least * R::of(const { (4 << (2 * LIKE_ROWS)) as f64 });
    is_alike && greatest < large && least > large.recip()
}

/// With columns of length 1, the inverse's norm is below 2 over the determinant (Guggenheimer and others, 1995), whose
/// square is the `volume`.
#[kernel(helper)]
pub(super) fn is_clearly_regular<R: RealFloat>(volume: R, noise: R) -> bool {
    volume > R::of(4.0) * noise * noise
}

/// Where the power method starts: between −½ and ½, and in no pattern that a matrix might share.
#[kernel(helper)]
fn scrambled<R: RealFloat>(index: usize) -> R {
    let bits = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
    ((bits ^ (bits >> 15)).wrapping_mul(0x85eb_ca6b) >> 16).cast::<R>() * R::of(1.0 / 65536.0)
        - R::of(0.5)
}

/// Factorises the suspects. Those that may be badly scaled, singular or not finite stay so.
#[kernel]
fn eliminate<T: Field<Part = R>, R: RealFloat, const N: usize, const PITCH: usize>(
    block: &Block<N>,
    #[index] matrix: usize,
    a: &Input<T, 3>,
    output: &Output<T, 3>,
    swaps: &Output<i32, 2>,
    status: &mut i32,
    is_rescaled: bool,
    noise: R,
) {
    if *status != SUSPECT {
        return;
    }
    let order = least_side(a.shape(), output.shape()).min(N);
    let mut both = block.shared::<[[T; PITCH]; N]>();
    let mut vector = block.shared::<[T; N]>();
    // The squared lengths of the rows, and then of the columns once the rows have length 1.
    let mut rows = block.shared::<[R; N]>();
    let mut columns = block.shared::<[R; N]>();
    block.each(|row| {
        if row < order {
            let mut squares = R::ZERO;
            for column in 0..order {
                both[row][column] = a[[matrix, row, column]];
                squares += both[row][column].norm_sqr();
            }
            rows[row] = squares;
        }
    });
    let mut lengths = block.per_thread(R::ZERO);
    let (mut least, mut greatest) = (R::INFINITY, R::ZERO);
    for row in 0..order {
        let weight = rows[row].recip();
        block.each(|column| lengths[column] += both[row][column].norm_sqr() * weight);
        least = if rows[row] < least { rows[row] } else { least };
        greatest = if rows[row] > greatest { rows[row] } else { greatest };
    }
    block.each(|column| columns[column] = lengths[column]);
    let large = R::of(const { root_of_range::<T>() });
    let mut is_plain = are_plain_rows::<T, R>(least, greatest);

    // The square of the determinant under those scalings.
    let mut volume = R::ONE;
    for k in 0..order {
        let (mut best, mut size) = (k, R::ZERO);
        for row in k..order {
            let own = both[row][k].real().abs() + both[row][k].imag().abs();
            best = if own > size { row } else { best };
            size = if own > size { own } else { size };
        }
        let pivot = both[best][k];
        is_plain &= columns[k] > large.recip();
        volume *= pivot.norm_sqr() / (rows[best] * columns[k]);
        block.each(|column| {
            let element = both[best][column];
            both[best][column] = both[k][column];
            both[k][column] = element;
            vector[column] = if column > k { element } else { T::ZERO };
        });
        block.each(|thread| {
            if thread == 0 {
                (rows[k], rows[best]) = (rows[best], rows[k]);
                swaps.set([matrix, k], best as i32 + 1);
            }
        });
        block.each(|row| {
            if row > k && row < order && size > R::ZERO {
                let factor = both[row][k] / pivot;
                // Whole vectors of columns, from the one that has the pivot's.
                for group in k / VECTOR..N.div_ceil(VECTOR) {
                    for lane in 0..VECTOR.min(N) {
                        both[row][group * VECTOR + lane] -= factor * vector[group * VECTOR + lane];
                    }
                }
                both[row][k] = factor;
            }
        });
    }
    for row in 0..order {
        block.each(|column| {
            if column < order {
                output.set([matrix, row, column], both[row][column]);
            }
        });
    }

    let is_usable = is_plain || is_rescaled;
    *status = if is_usable && is_clearly_regular(volume, noise) { OK } else { SUSPECT };
    if *status == OK || !is_usable {
        return;
    }
    // Two steps of the power method, with `l`, `u`, `uᴴ` and `lᴴ`.
    let mut squares = R::ZERO;
    for row in 0..order {
        squares += scrambled::<R>(row) * scrambled::<R>(row);
    }
    block.each(|row| vector[row] = T::from_parts(scrambled::<R>(row), R::ZERO));
    for half in 0..4 {
        let (is_forward, is_adjoint, is_unit) = (half % 2 == 0, half >= 2, half % 3 == 0);
        if is_forward {
            block.each(|row| {
                let weight = if is_adjoint { columns[row] } else { rows[row] };
                vector[row] = vector[row].scale(weight.sqrt() / squares.sqrt());
            });
        }
        for step in 0..order {
            let k = if is_forward { step } else { order - 1 - step };
            let pivot = if is_adjoint { both[k][k].conj() } else { both[k][k] };
            let known = if is_unit { vector[k] } else { vector[k] / pivot };
            block.each(|row| {
                if row == k {
                    vector[row] = known;
                } else if (row > k) == is_forward {
                    vector[row] -=
                        known * if is_adjoint { both[k][row].conj() } else { both[row][k] };
                }
            });
        }
        if !is_forward {
            block.each(|row| {
                let weight = if is_adjoint { rows[row] } else { columns[row] };
                vector[row] = vector[row].scale(weight.sqrt());
            });
            squares = R::ZERO;
            for row in 0..order {
                squares += vector[row].norm_sqr();
            }
        }
    }
    if squares > R::ZERO && squares * noise * noise < R::ONE {
        *status = OK;
    }
}

/// Writes the suspects' factors, row by row, and clears those that are regular.
pub(super) fn factorise<T: Field>(
    a: &TensorRef<T>,
    is_rescaled: bool,
    Factors { elements, swaps, .. }: &mut Factors<T>,
    status: &mut TensorRef<i32>,
) -> Result<()> {
    let [count, order, _] = dimensions(a);
    let noise = noise::<T>(order).cast::<T::Part>();
    super::launch!(eliminate::<T>(a, elements, swaps, status, is_rescaled, noise), count, order)
}

//! Reads the elements of a symmetric, triangular, banded or packed matrix.

use crate::{Analytic, Input, Number, Value, kernel};
use anyaccel_core::Operand;
use anyaccel_core::ops::blas::{Matrix, Storage, Structure};

/// A [`Matrix`] in the vector that spans its operand.
#[derive(Clone, Copy, Value)]
pub(super) struct Stored {
    origin: usize,
    steps: [usize; 2],
    /// The stored matrix's rows.
    rows: usize,
    /// How many diagonals below and above the main one are stored.
    pub stored: [usize; 2],
    /// The same for the matrix that the routine uses.
    pub used: [usize; 2],
    is_packed: bool,
    is_transposed: bool,
    is_conjugated: bool,
    pub is_hermitian: bool,
    pub has_unit_diagonal: bool,
}

impl Stored {
    /// `longest` is the longer side of the matrix.
    pub(super) fn new(matrix: &Matrix, operand: &Operand, longest: usize) -> Self {
        let (strides, origin) = (operand.strides(), operand.layout().span().0.unsigned_abs());
        let [down, across] = [strides[0], strides[strides.len() - 1]].map(isize::cast_unsigned);
        let (stored, origin, steps) = match matrix.storage() {
            Storage::Band { below, above } => {
                let first = origin.wrapping_add(below.wrapping_mul(across));
                (
                    [below, above].map(|count| count.min(longest)),
                    first,
                    [down.wrapping_sub(across), across],
                )
            }
            _ => (
                if matrix.is_lower() { [longest, 0] } else { [0, longest] },
                origin,
                [down, across],
            ),
        };
        let used = match matrix.structure() {
            Structure::Symmetric(_) | Structure::Hermitian(_) => [stored[0].max(stored[1]); 2],
            _ if matrix.is_transposed() => [stored[1], stored[0]],
            _ => stored,
        };
        Self {
            origin,
            steps,
            rows: longest,
            stored,
            used,
            is_packed: matrix.storage() == Storage::Packed,
            is_transposed: matrix.is_transposed(),
            is_conjugated: matrix.is_conjugated(),
            is_hermitian: matrix.is_hermitian(),
            has_unit_diagonal: matrix.has_unit_diagonal(),
        }
    }
}

#[kernel(helper)]
pub(super) fn is_stored(matrix: Stored, row: usize, column: usize) -> bool {
    (row <= column + matrix.stored[0]) & (column <= row + matrix.stored[1])
}

/// Where a stored element lies.
#[kernel(helper)]
pub(super) fn offset(matrix: Stored, row: usize, column: usize) -> usize {
    let triangle = row * (row + 1) / 2;
    let packed =
        column + if matrix.stored[1] == 0 { triangle } else { row * matrix.rows - triangle };
    matrix.origin
        + if matrix.is_packed {
            packed * matrix.steps[0]
        } else {
            row * matrix.steps[0] + column * matrix.steps[1]
        }
}

/// An element within the band of the matrix that the routine uses.
#[kernel(helper)]
pub(super) fn element<T: Analytic>(
    values: &Input<T, 1>,
    matrix: Stored,
    row: usize,
    column: usize,
) -> T {
    let (i, j) = if matrix.is_transposed { (column, row) } else { (row, column) };
    let is_mirrored = !is_stored(matrix, i, j);
    let x = values[if is_mirrored { offset(matrix, j, i) } else { offset(matrix, i, j) }];
    if matrix.is_hermitian & (i == j) {
        T::from_parts(x.real(), T::Part::ZERO)
    } else if matrix.is_conjugated != (matrix.is_hermitian & is_mirrored) {
        x.conj()
    } else {
        x
    }
}

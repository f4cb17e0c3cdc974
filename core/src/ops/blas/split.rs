//! Rewrites a BLAS call as smaller ones and products, for the CPU's caches and threads, for
//! devices that cannot hold it whole, and for those whose products are the faster.

use super::{Blas, Matrix, Routine, Storage, Terms};
use crate::Operand;
use crate::ops::{Form, Gemm, Op, weigh};
use num_complex::Complex64;
use std::ops::Range;

fn block(matrix: &Operand, rows: &Range<usize>, columns: &Range<usize>) -> Operand {
    matrix.narrow(0, rows.clone()).narrow(1, columns.clone())
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Blas {
    fn product(
        &self,
        alpha: Complex64,
        [a, b]: [(Operand, bool); 2],
        beta: Complex64,
        c: &Operand,
    ) -> Op {
        let (conjugate, precision) = ([a.1, b.1], self.precision);
        let [a, b, c] = [&a.0, &b.0, c].map(Operand::as_matrix);
        Op::Gemm(Gemm { a, b, c, conjugate, alpha, beta, precision })
    }

    /// Whether each position along this axis of the output can be computed alone.
    pub fn splits_along(&self, axis: usize) -> bool {
        match self.routine {
            Routine::Swap | Routine::Rotate(_) | Routine::Axpy => true,
            Routine::Multiply(_) | Routine::Apply(_) | Routine::Solve(_) => axis == 1,
            _ => false,
        }
    }

    /// The work for a non-empty range of an axis that it [splits along](Self::splits_along).
    pub fn part(&self, axis: usize, range: Range<usize>) -> Self {
        let mut operands = self.operands.map(|operand| match axis {
            0 => operand.narrow(0, range.clone()),
            _ => operand,
        });
        if axis == 1 {
            let is_in_place = self.count == 2;
            operands[0] = operands[0].narrow(1, range.clone());
            operands[2] = if is_in_place { operands[2] } else { operands[2].narrow(1, range) };
        }
        Self { operands, ..*self }
    }

    /// The side of the routine's full square matrix, if it has one.
    #[inline]
    pub fn order(&self) -> Option<usize> {
        use Routine::{Apply, Multiply, Solve, Update};
        let (Multiply(matrix) | Apply(matrix) | Solve(matrix) | Update(matrix, _)) = &self.routine
        else {
            return None;
        };
        (matrix.storage == Storage::Full).then(|| self.operands[0].shape()[0])
    }

    /// Operations that do this one's work if they are run in order: the square matrix is cut after
    /// `cut` rows, which is more than none and less than its [`order`](Self::order).
    pub fn halves(&self, cut: usize) -> [Op; 4] {
        use Routine::{Apply, Multiply, Solve};
        let [output, a, input] = &self.operands;
        let (first, second) = (0..cut, cut..output.shape()[0]);
        let (Multiply(matrix) | Apply(matrix) | Solve(matrix)) = &self.routine else {
            let ([top, ..], [bottom, one, two]) = (self.strip(first), self.strip(second));
            return [top, bottom, one, two];
        };
        // The stored corner takes the rows `from` to the rows `to`.
        let (to, from) = if matrix.is_lower() { (second, first) } else { (first, second) };
        let corner = (block(a, &to, &from), matrix.conjugated);
        let rows = |operand: &Operand, range: &Range<usize>| operand.narrow(0, range.clone());
        let diagonal = |range: &Range<usize>, alpha| {
            let operands = [rows(output, range), block(a, range, range), rows(input, range)];
            Op::Blas(Self { operands, alpha, ..*self })
        };
        let (alpha, one) = (self.alpha, Complex64::ONE);
        let across = |alpha, source: &Operand, beta| {
            self.product(alpha, [corner, (rows(source, &from), false)], beta, &rows(output, &to))
        };
        match self.routine {
            Solve(_) => [
                diagonal(&from, alpha),
                across(-one, output, alpha),
                diagonal(&to, one),
                Op::Nothing,
            ],
            Apply(_) => [
                diagonal(&to, alpha),
                across(alpha, output, one),
                diagonal(&from, alpha),
                Op::Nothing,
            ],
            _ => {
                let mirrored = (corner.0.transposed(), corner.1 != matrix.is_hermitian());
                let back = self.product(
                    alpha,
                    [mirrored, (rows(input, &to), false)],
                    one,
                    &rows(output, &from),
                );
                [diagonal(&from, alpha), diagonal(&to, alpha), across(alpha, input, one), back]
            }
        }
    }

    fn updated(&self) -> (Matrix, Terms) {
        let Routine::Update(matrix, terms) = self.routine else {
            unreachable!("callers have matched an update")
        };
        (matrix, terms)
    }

    /// The part of a full update whose greater index is in `range`: a triangle, then a rectangle.
    /// Strips that do not overlap can run at once.
    pub fn strip(&self, range: Range<usize>) -> [Op; 3] {
        let [c, p, q] = &self.operands;
        let [p, q] = [p, q].map(|factor| factor.narrow(0, range.clone()));
        let triangle = Op::Blas(Self { operands: [block(c, &range, &range), p, q], ..*self });
        if range.start == 0 {
            return [triangle, Op::Nothing, Op::Nothing];
        }
        let before = 0..range.start;
        let (rows, columns) =
            if self.updated().0.is_lower() { (range, before) } else { (before, range) };
        let [one, two] = self.rectangle(&rows, &columns, self.beta, &block(c, &rows, &columns));
        [triangle, one, two]
    }

    /// `output = terms + beta · output`, for these rows and columns of an update's terms.
    pub fn rectangle(
        &self,
        rows: &Range<usize>,
        columns: &Range<usize>,
        beta: Complex64,
        output: &Operand,
    ) -> [Op; 2] {
        let (matrix, terms) = self.updated();
        let term = |alpha, left: usize, right: usize, beta| {
            let row = self.operands[1 + right].narrow(0, columns.clone()).as_matrix().transposed();
            let factors = [
                (self.operands[1 + left].narrow(0, rows.clone()), self.conjugate[left]),
                (row, self.conjugate[right] != matrix.is_hermitian()),
            ];
            self.product(alpha, factors, beta, output)
        };
        match terms {
            Terms::None => [weigh(output, beta), Op::Nothing],
            Terms::Square => [term(self.alpha, 0, 0, beta), Op::Nothing],
            Terms::Product => [term(self.alpha, 0, 1, beta), Op::Nothing],
            Terms::Pair => {
                let second = if matrix.is_hermitian() { self.alpha.conj() } else { self.alpha };
                [term(self.alpha, 0, 1, beta), term(second, 1, 0, Complex64::ONE)]
            }
        }
    }

    /// An update that adds the transpose of what this one does.
    pub fn with_transposed_terms(mut self) -> Self {
        let (matrix, terms) = self.updated();
        if matrix.is_hermitian() {
            (self.conjugate, self.alpha) = (self.conjugate.map(|was| !was), self.alpha.conj());
        } else if terms == Terms::Product {
            self.operands.swap(1, 2);
            self.conjugate.reverse();
        }
        self
    }

    /// The same work on the transpose of a full update's `c`.
    pub fn transposed_update(&self) -> Self {
        let ((matrix, terms), mut op) = (self.updated(), self.with_transposed_terms());
        op.routine = Routine::Update(matrix.stored_by_columns().in_form(Form::Transposed), terms);
        op.operands[0] = op.operands[0].transposed();
        op
    }
}

//! One call from the program: its arguments as operands, and the way to the runtime.

use crate::errors;
use anyaccel::__private::blas::execute;
use anyaccel::{DType, Result, Runtime};
use anyaccel_core::ops::Op;
use anyaccel_core::ops::blas::Matrix;
use anyaccel_core::{Address, Layout, Operand};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interface {
    Fortran,
    ColumnMajor,
    RowMajor,
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// Such as `dgemm`.
    pub name: &'static str,
    pub dtype: DType,
    pub interface: Interface,
}

impl Call {
    /// Whether every argument is valid, each given with its position in Fortran. If not, the first
    /// that is not has been reported.
    #[inline(always)]
    pub(crate) fn accepts(self, arguments: &[(u8, bool)]) -> bool {
        let are_valid = arguments.iter().all(|argument| argument.1);
        if !are_valid {
            errors::report(self, arguments);
        }
        are_valid
    }

    /// Whether a leading dimension leaves room for a matrix of this shape.
    #[inline]
    pub(crate) fn holds(self, leading: isize, [rows, columns]: [isize; 2]) -> bool {
        leading >= if self.interface == Interface::RowMajor { columns } else { rows }.max(1)
    }

    #[inline]
    fn operand<const N: usize>(self, first: Address, axes: [(isize, isize); N]) -> Operand {
        let mut layout = Layout::default();
        axes.into_iter().for_each(|(len, stride)| layout.push(len.max(0) as usize, stride));
        Operand::new(first, self.dtype, layout)
    }

    /// With a negative step, the program passes the address of the last element.
    #[inline]
    pub(crate) fn vector(self, lowest: Address, len: isize, step: isize) -> Operand {
        let skipped = (len - 1).max(0) * (-step).max(0) * self.dtype.size() as isize;
        self.operand(lowest.offset(skipped), [(len, step)])
    }

    #[inline]
    pub(crate) fn matrix(
        self,
        first: Address,
        [rows, columns]: [isize; 2],
        leading: isize,
    ) -> Operand {
        let (down, across) =
            if self.interface == Interface::RowMajor { (leading, 1) } else { (1, leading) };
        self.operand(first, [(rows, down), (columns, across)])
    }

    /// A band of `width` diagonals, of a matrix of this shape.
    #[inline]
    pub(crate) fn band(
        self,
        first: Address,
        [rows, columns]: [isize; 2],
        [width, leading]: [isize; 2],
        matrix: Matrix,
    ) -> (Operand, Matrix) {
        let lines = if self.interface == Interface::RowMajor { rows } else { columns };
        (self.operand(first, [(lines, leading), (width, 1)]), self.stored(matrix))
    }

    #[inline]
    pub(crate) fn packed(self, first: Address, order: isize, matrix: Matrix) -> (Operand, Matrix) {
        (self.operand(first, [(order * (order + 1) / 2, 1)]), self.stored(matrix))
    }

    #[inline]
    fn stored(self, matrix: Matrix) -> Matrix {
        if self.interface == Interface::RowMajor { matrix } else { matrix.stored_by_columns() }
    }

    /// # Safety
    ///
    /// The operands are valid, and nothing else uses the outputs.
    #[inline]
    pub(crate) unsafe fn run(self, op: &Result<Op>) {
        let attempt = || match op {
            Ok(Op::Nothing) => Ok(()),
            // SAFETY: the caller gives valid host memory, and no other thread uses the output.
            Ok(op) => unsafe { execute(Runtime::global()?, op) },
            Err(error) => Err(error.clone()),
        };
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => errors::stop(self, &error),
            Err(_) => errors::stop(self, &"an internal error, which is described above"),
        }
    }
}

//! Upper bounds of unsigned integers. They prove most indices into a block's arrays, whose checks a GPU's compiler
//! would keep.

use anyaccel_core::ir::{BinaryOp, Expression, ExpressionId, Function, Operation, evaluate};

/// The greatest value that each of a function's expressions can have, if it is an unsigned integer.
#[derive(Default)]
pub(super) struct Bounds(Vec<Option<u64>>);

impl Bounds {
    pub(super) fn of(&self, id: ExpressionId) -> Option<u64> {
        self.0[id.0]
    }

    /// Takes in what is known of an expression wherever it is used from now on.
    pub(super) fn tighten(&mut self, id: ExpressionId, bound: u64) {
        self.0[id.0] = self.0[id.0].map(|known| known.min(bound));
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    /// Adds the expression that is about to become the function's next.
    pub(super) fn push(
        &mut self,
        function: &Function,
        Expression { ty, operation, .. }: &Expression,
    ) {
        let unsigned = ty.scalar().filter(|scalar| scalar.is_integer() && !scalar.is_signed());
        self.0.push(unsigned.map(|scalar| {
            let greatest = evaluate::limits(scalar).1 as u64;
            // A result that might wrap can be anything.
            self.derive(function, operation).map_or(greatest, |bound| bound.min(greatest))
        }));
    }

    fn derive(&self, function: &Function, operation: &Operation) -> Option<u64> {
        let constant = |id: ExpressionId| {
            if let Operation::Constant(bits) = function[id].operation { Some(bits) } else { None }
        };
        match *operation {
            Operation::Constant(bits) => Some(bits),
            Operation::Thread => function.threads?.checked_sub(1).map(|last| last as u64),
            Operation::Convert(x) => self.of(x),
            // This is how `min` is lowered.
            Operation::Select(condition, x, y) if matches!(function[condition].operation, Operation::Binary(BinaryOp::Lt, a, b) if (a, b) == (x, y)) => {
                Some(self.of(x)?.min(self.of(y)?))
            }
            Operation::Select(_, x, y) => Some(self.of(x)?.max(self.of(y)?)),
            Operation::Binary(BinaryOp::Add, x, y) => self.of(x)?.checked_add(self.of(y)?),
            Operation::Binary(BinaryOp::Mul, x, y) => self.of(x)?.checked_mul(self.of(y)?),
            Operation::Binary(BinaryOp::Div, x, y) => {
                self.of(x)?.checked_div(constant(y).unwrap_or(1))
            }
            Operation::Binary(BinaryOp::Rem, _, y) => self.of(y)?.checked_sub(1),
            Operation::Binary(BinaryOp::Shr, x, y) => {
                self.of(x)?.checked_shr(constant(y).unwrap_or(0) as u32)
            }
            Operation::Binary(BinaryOp::And, x, y) => Some(self.of(x)?.min(self.of(y)?)),
            _ => None,
        }
    }
}

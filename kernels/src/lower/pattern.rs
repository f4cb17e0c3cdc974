//! Patterns, as conditions and bindings.

use super::builder::Value;
use super::expression::position;
use super::{Lowering, Operand};
use crate::syntax::{Bound, Pattern};
use anyaccel_core::ir::BinaryOp;

impl<'b> Lowering<'b> {
    pub(super) fn bind(&self, pattern: &Pattern, value: Value<'b>) {
        match *pattern {
            Pattern::Name(variable, name) => {
                value.name(name);
                self.define(variable, Operand::Value(value));
            }
            Pattern::Mutable(variable, name) => {
                self.define(variable, Operand::Place(self.builder.hold(name, value)))
            }
            Pattern::Parts(parts) => parts.iter().for_each(|(member, own)| {
                self.bind(own, value.part(position(&value.ty(), *member)))
            }),
            Pattern::All(patterns) => patterns.iter().for_each(|own| self.bind(own, value)),
            Pattern::Equals(_) | Pattern::Range(..) | Pattern::Any(_) => {}
        }
    }

    /// Whether the value fits the pattern.
    pub(super) fn fits(&self, pattern: &Pattern, value: Value<'b>) -> Value<'b> {
        let (always, never) = (self.builder.truth(true), self.builder.truth(false));
        let compare = |op, bound: &Bound| {
            let bound = match *bound {
                Bound::Integer(integer) => value.integer(integer),
                Bound::Literal(gap) => self.literal(gap),
            };
            self.binary(op, value, bound, 0)
        };
        match pattern {
            Pattern::Name(..) | Pattern::Mutable(..) => always,
            Pattern::Parts(parts) => parts.iter().fold(always, |all, (member, own)| {
                all & self.fits(own, value.part(position(&value.ty(), *member)))
            }),
            Pattern::Equals(bound) => compare(BinaryOp::Eq, bound),
            Pattern::Range(start, end, is_inclusive) => {
                let ends = [
                    (BinaryOp::Ge, start),
                    (if *is_inclusive { BinaryOp::Le } else { BinaryOp::Lt }, end),
                ];
                ends.iter().fold(always, |all, (op, bound)| {
                    bound.as_ref().map_or(all, |bound| all & compare(*op, bound))
                })
            }
            Pattern::Any(patterns) => {
                patterns.iter().fold(never, |any, own| any | self.fits(own, value))
            }
            Pattern::All(patterns) => {
                patterns.iter().fold(always, |all, own| all & self.fits(own, value))
            }
        }
    }
}

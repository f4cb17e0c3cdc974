//! A block's operations, as phases over shared memory.

use super::builder::Value;
use super::expression::item;
use super::numbers::convert;
use super::{Lowering, Operand, type_in};
use crate::syntax::Node;
use anyaccel_core::ir::{Operation, Place, Root, Scalar, Space, Statement, Type};

impl<'b> Lowering<'b> {
    pub(super) fn block_operation(&self, node: &Node) -> Value<'b> {
        let builder = self.builder;
        let place = |variable| self.place(&Node::Variable(variable));
        match *node {
            Node::Shared(variable, name, ty) => {
                let place = builder.variable(name, type_in(&self.gaps[ty]), Space::Shared);
                if let (Root::Variable(id), false) = (place.root, self.unit.is_trusted) {
                    builder.push(Statement::Clear(id));
                }
                self.define(variable, Operand::Place(place));
            }
            Node::PerThread(variable, name, [value]) => {
                let value = self.value(value);
                let place = builder.variable(name, value.ty(), Space::PerThread);
                builder.store(&place, value);
                self.define(variable, Operand::Place(place));
            }
            Node::Phase(closure) => self.phase(|thread| _ = self.closure(closure, &[thread])),
            Node::Reduce(values, combine) => return self.reduce(&place(values), combine),
            Node::ReduceGroups(values, width, combine) => {
                self.reduce_groups(&place(values), self.value(width), combine)
            }
            Node::SharedAtomic(op, target, value, line) => {
                let (target, value) = (Place { line, ..self.place(target) }, self.value(value));
                return builder.add(value.ty(), Operation::SharedAtomic(op, target, value.id));
            }
            Node::Scan(values, combine) => return self.scan(&place(values), combine),
            Node::MultiplyAdd(tiles, line) => self.multiply_add(tiles.map(place), line),
            _ => return self.unknown("a block's operation"),
        }
        builder.unit()
    }

    pub(super) fn phase(&self, work: impl FnOnce(Value<'b>)) {
        self.is_in_phase.set(true);
        let (body, _) =
            self.builder.nested(|| work(self.builder.add(Scalar::Usize, Operation::Thread)));
        self.is_in_phase.set(false);
        self.builder.push(Statement::Phase(body));
    }

    fn multiply_add(&self, [a, b, sums]: [Place; 3], line: u32) {
        let builder = self.builder;
        let (b_type, at) =
            (builder.type_of(&b), |tile, row, column| item(&item(tile, row, line), column, line));
        let [rows, terms] =
            [builder.type_of(&a).part_count(), b_type.part_count()].map(|len| builder.index(len));
        let columns =
            builder.index(b_type.part(0).map_or(0, |(row, _): (&Type, _)| row.part_count()));
        self.phase(|thread| {
            builder.count([thread, rows * columns, builder.index(self.threads)], |position| {
                let (row, column) = (position / columns, position % columns);
                let sum = builder.hold("sum", builder.load(&at(&sums, row, column)));
                builder.count([builder.index(0), terms, builder.index(1)], |term| {
                    let old = builder.load(&sum);
                    let [x, y] = [at(&a, row, term), at(&b, term, column)]
                        .map(|own| convert(builder.load(&own), &old.ty()));
                    builder.store(
                        &sum,
                        self.scalar_method("mul_add", x, &[y, old], line).unwrap_or(old),
                    );
                });
                builder.store(&at(&sums, row, column), builder.load(&sum));
            });
        });
    }
}

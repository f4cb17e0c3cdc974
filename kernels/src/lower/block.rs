//! A block's operations, as phases over shared memory.

use super::builder::Value;
use super::expression::item;
use super::numbers::convert;
use super::{Lowering, Operand, type_in};
use crate::syntax::{Closure, Node};
use anyaccel_core::ir::{Operation, Place, Root, Scalar, Space, Statement, Type};

impl<'b> Lowering<'b> {
    pub(super) fn block_operation(&self, node: &Node) -> Value<'b> {
        let builder = self.builder;
        let place = |variable| self.place(&Node::Variable(variable));
        match *node {
            Node::Shared(variable, name, ty) => {
                let place = builder.variable(name, type_in(&self.gaps[ty]), Space::Shared);
                if let Root::Variable(id) = place.root {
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
            Node::Scan(values, combine) => return self.scan(&place(values), combine),
            Node::MultiplyAdd(tiles, line) => self.multiply_add(tiles.map(place), line),
            _ => return self.unknown("a block's operation"),
        }
        builder.unit()
    }

    fn phase(&self, work: impl FnOnce(Value<'b>)) {
        self.is_in_phase.set(true);
        let (body, _) =
            self.builder.nested(|| work(self.builder.add(Scalar::Usize, Operation::Thread)));
        self.is_in_phase.set(false);
        self.builder.push(Statement::Phase(body));
    }

    /// Copies the threads' values to a shared array, and runs a phase for each of 1, 2, 4, … below their number.
    fn rounds(&self, values: &Place, round: impl FnOnce(&Place, Value<'b>, Value<'b>)) -> Place {
        let (builder, ty) = (self.builder, self.builder.type_of(values).array(self.threads));
        let known =
            self.scratch.borrow().iter().find(|place| builder.type_of(place) == ty).cloned();
        let all = known.unwrap_or_else(|| {
            let place = builder.variable("scratch", ty, Space::Shared);
            self.scratch.borrow_mut().push(place.clone());
            place
        });
        self.phase(|thread| builder.store(&item(&all, thread, 0), builder.load(values)));
        let distance = builder.hold("distance", builder.index(1));
        builder.repeat(|| {
            let current = builder.load(&distance);
            builder.break_if(current.ge(builder.index(self.threads)));
            self.phase(|thread| round(&all, thread, current));
            builder.store(&distance, current + current);
        });
        all
    }

    fn combine(&self, closure: &Closure, all: &Place, [first, second, result]: [Value<'b>; 3]) {
        let operands = [first, second].map(|index| self.load(&item(all, index, 0)));
        self.builder.store(&item(all, result, 0), self.closure(closure, &operands));
    }

    fn reduce(&self, values: &Place, combine: &Closure) -> Value<'b> {
        let all = self.rounds(values, |all, thread, distance| {
            let first = thread * (distance + distance);
            let is_pair = (first + distance).lt(self.builder.index(self.threads));
            self.builder
                .when(is_pair, || self.combine(combine, all, [first, first + distance, first]));
        });
        self.load(&item(&all, self.builder.index(0), 0))
    }

    fn scan(&self, values: &Place, combine: &Closure) -> Value<'b> {
        let builder = self.builder;
        let all = self.rounds(values, |all, thread, half| {
            builder.when((thread & half).ne(half.zero()), || {
                self.combine(combine, all, [(thread & -half) - half.integer(1), thread, thread]);
            });
        });
        let total = builder.load(&item(&all, builder.index(self.threads - 1), 0));
        self.phase(|thread| builder.store(values, builder.load(&item(&all, thread, 0))));
        total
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

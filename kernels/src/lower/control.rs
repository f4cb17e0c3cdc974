//! Branches, loops and jumps. The IR leaves only the innermost loop, so a longer jump sets a flag.

use super::builder::{Merge, Value};
use super::{Lowering, Operand, type_in};
use crate::syntax::{Arm, Closure, Items, Node, Pattern};
use anyaccel_core::ir::{Block, FaultKind, Operation, Place, Scalar, Space, Statement, evaluate};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// After a fault a GPU goes on with made-up values, so a loop that could have more rounds than this asks whether
/// there has been one.
const MAX_UNGUARDED_ROUNDS: i128 = 4096;

/// The longest loop that trusted code unrolls.
const MAX_UNROLLED_ROUNDS: u64 = 16;
/// The most rounds, and expressions in all, of a loop that checked code unrolls to keep an array in registers.
const MAX_ARRAY_ROUNDS: u64 = 32;
const MAX_UNROLLED_EXPRESSIONS: usize = 4096;

/// Arms this short are both evaluated, since some shader compilers take time with the square of the number of branches.
const MAX_SELECTED_STATEMENTS: usize = 3;

#[derive(Default)]
pub(super) struct Loop {
    /// Nothing can jump out of one that is unrolled.
    is_unrolled: bool,
    result: Merge,
    is_left: Cell<bool>,
    /// How many jumps start in it, or pass through it.
    jumps: Cell<usize>,
    /// The jumps that pass through this loop on their way out.
    escapes: RefCell<Vec<Escape>>,
}

struct Escape {
    /// It is true while the jump is under way.
    flag: Place,
    /// How many further loops it passes through.
    depth: usize,
    continues: bool,
}

/// What is left of a range.
struct Steps<'b> {
    first: Value<'b>,
    /// How many values follow the first. This and the step are unsigned, and wrap.
    after: Value<'b>,
    step: Value<'b>,
    has_first: Value<'b>,
    /// What no value exceeds, if they are unsigned.
    bound: Option<u64>,
    is_long: Value<'b>,
}

impl<'b> Lowering<'b> {
    pub(super) fn control(&self, node: &Node) -> Value<'b> {
        let builder = self.builder;
        let optional =
            |node: Option<&Node>| node.map_or_else(|| builder.unit(), |node| self.value(node));
        match *node {
            Node::Block(statements, last) => {
                self.values(statements);
                return optional(last);
            }
            Node::If(condition, then, otherwise) => {
                return self.choose(
                    self.value(condition),
                    || self.value(then),
                    || optional(otherwise),
                );
            }
            Node::Match(subject, arms) => return self.arms(self.value(subject), arms),
            Node::Loop(body) => return self.repeat(builder.truth(true), || _ = self.value(body)),
            Node::Let(pattern, value) => self.bind(pattern, self.value(value)),
            Node::Declare(variable, name, ty) => self.define(
                variable,
                Operand::Place(builder.variable(name, type_in(&self.gaps[ty]), Space::Local)),
            ),
            Node::While(condition, body) => {
                self.repeat(builder.truth(true), || {
                    self.leave_unless(self.value(condition));
                    self.value(body);
                });
            }
            Node::For(pattern, items, body) => self.for_loop(pattern, items, body),
            Node::Break(depth, value) => self.jump(depth, false, optional(value)),
            Node::Continue(depth) => self.jump(depth, true, builder.unit()),
            // A closure is a loop of one round, and no other loop holds it.
            Node::Return(value) if self.is_in_phase.get() => {
                let depth = self.loops.borrow().len().saturating_sub(1);
                self.jump(depth, false, optional(value));
            }
            Node::Return(value) => builder.push(Statement::Return(optional(value).id)),
            _ => return self.unknown("a statement"),
        }
        builder.unit()
    }

    pub(super) fn choose(
        &self,
        condition: Value<'b>,
        then: impl FnOnce() -> Value<'b>,
        otherwise: impl FnOnce() -> Value<'b>,
    ) -> Value<'b> {
        if let Some(truth) = condition.bits() {
            return if truth != 0 { then() } else { otherwise() };
        }
        let (builder, result, mut values) = (self.builder, Merge::default(), [condition; 2]);
        let mut arms =
            [builder.nested(|| values[0] = then()), builder.nested(|| values[1] = otherwise())];
        let is_trivial = |(block, ends): &(Block, bool)| {
            *ends && block.len() <= MAX_SELECTED_STATEMENTS && builder.has_no_effect(block)
        };
        if (self.unit.unrolls || self.unit.is_trusted)
            && arms.iter().all(is_trivial)
            && values[0].ty().scalar().is_some()
        {
            arms.into_iter()
                .flat_map(|(block, _)| block)
                .for_each(|statement| builder.push(statement));
            return condition.select(values[0], values[1]);
        }
        for ((block, _), value) in arms.iter_mut().zip(values).filter(|((_, ends), _)| *ends) {
            block.extend(builder.nested(|| result.give(value)).0);
        }
        builder.join(condition, arms);
        result.take(builder)
    }

    /// The arms follow each other and are not nested, since compilers limit the depth of nesting.
    fn arms(&self, subject: Value<'b>, arms: &[Arm]) -> Value<'b> {
        let (builder, result, any_ends) = (self.builder, Merge::default(), Cell::new(false));
        let is_open = builder.hold("unmatched", builder.truth(true));
        for Arm { pattern, guard, body } in arms {
            builder.when(builder.load(&is_open) & self.fits(pattern, subject), || {
                self.bind(pattern, subject);
                builder.when(
                    guard.map_or_else(|| builder.truth(true), |guard| self.value(guard)),
                    || {
                        builder.store(&is_open, builder.truth(false));
                        result.give(self.value(body));
                        any_ends.set(any_ends.get() || builder.is_reachable.get());
                    },
                );
            });
        }
        builder.is_reachable.set(any_ends.get());
        result.take(builder)
    }

    /// A loop that the source can jump out of. It gives what `break` gave.
    fn repeat(&self, is_long: Value<'b>, body: impl FnOnce()) -> Value<'b> {
        let (builder, own) = (self.builder, Rc::new(Loop::default()));
        let is_long = if self.unit.is_trusted { builder.truth(false) } else { is_long };
        self.loops.borrow_mut().push(own.clone());
        builder.repeat(|| {
            builder
                .when(is_long, || builder.break_if(builder.add(Scalar::Bool, Operation::Faulted)));
            body();
        });
        self.loops.borrow_mut().pop();
        for Escape { flag, depth, continues } in own.escapes.take() {
            builder.when(builder.load(&flag), || {
                builder.store(&flag, builder.truth(false));
                self.jump(depth, continues, builder.unit());
            });
        }
        builder.is_reachable.set(own.is_left.get());
        own.result.take(builder)
    }

    fn jump(&self, depth: usize, continues: bool, value: Value<'b>) {
        let (builder, loops) = (self.builder, self.loops.borrow());
        let innermost = loops.last().filter(|innermost| !innermost.is_unrolled);
        let (Some(innermost), Some(target), true) =
            (innermost, loops.iter().nth_back(depth), builder.is_reachable.get())
        else {
            self.unknown("a jump");
            return;
        };
        target.result.give(value);
        innermost.jumps.set(innermost.jumps.get() + 1);
        let Some(depth) = depth.checked_sub(1) else {
            target.is_left.set(target.is_left.get() || !continues);
            return builder.push(if continues { Statement::Continue } else { Statement::Break });
        };
        let flag = builder.hold("jumps", builder.truth(true));
        innermost.escapes.borrow_mut().push(Escape { flag, depth, continues });
        builder.push(Statement::Break);
    }

    fn leave_unless(&self, condition: Value<'b>) {
        self.builder.when(!condition, || self.jump(0, false, self.builder.unit()));
    }

    /// Runs a closure's body in place, inside a phase.
    pub(super) fn closure(&self, closure: &Closure, arguments: &[Value<'b>]) -> Value<'b> {
        closure
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(pattern, value)| self.bind(pattern, *value));
        let outer = self.loops.take();
        let value = match closure.returns_early {
            true => self.repeat(self.builder.truth(false), || {
                self.jump(0, false, self.value(&closure.body))
            }),
            false => self.value(&closure.body),
        };
        self.loops.replace(outer);
        value
    }

    /// A loop from `start` to just below `end`.
    fn count(&self, start: Value<'b>, end: Value<'b>, round: &dyn Fn(Value<'b>)) {
        let (builder, mark, jumps) = (self.builder, self.builder.mark(), Cell::new(0));
        let range = start.bits().zip(end.bits()).map(|(first, end)| first..end);
        let rounds = range.clone().map_or(u64::MAX, |own| own.end.wrapping_sub(own.start));
        if !self.unit.is_trusted || rounds > MAX_UNROLLED_ROUNDS {
            let next = builder.hold("next", start);
            self.repeat(is_long(start, end), || {
                let current = builder.load(&next);
                self.leave_unless(current.lt(end));
                current.assume_at_most(last_of(end, false));
                // The counter moves on before the body, so that `continue` has nothing left to do.
                builder.store(&next, current + current.integer(1));
                round(current);
                jumps.set(self.loops.borrow().last().map_or(0, |own| own.jumps.get()));
            });
            // A loop round phases may declare shared variables, which unrolling would multiply.
            let is_worth_unrolling = self.unit.unrolls
                && (self.is_in_phase.get() || !builder.has_block())
                && rounds <= MAX_ARRAY_ROUNDS
                && range.as_ref().is_some_and(|own| !own.is_empty())
                && jumps.get() == 1
                && builder.expressions_since(&mark) * rounds as usize <= MAX_UNROLLED_EXPRESSIONS
                && builder.has_indexed_own_array_since(&mark);
            if !is_worth_unrolling {
                return;
            }
            builder.go_back_to(mark);
        }
        self.loops.borrow_mut().push(Rc::new(Loop { is_unrolled: true, ..Loop::default() }));
        range
            .into_iter()
            .flatten()
            .for_each(|index| round(builder.constant(start.scalar(), index)));
        self.loops.borrow_mut().pop();
    }

    fn for_loop(&self, pattern: &Pattern, items: &Items, body: &Node) {
        let builder = self.builder;
        let round = |item| {
            self.bind(pattern, item);
            self.value(body);
        };
        match *items {
            Items::Range(start, end, false) => {
                self.count(self.value(start), self.value(end), &round)
            }
            Items::Array(array) => {
                let array = self.value(array);
                self.count(builder.index(0), builder.index(array.ty().part_count()), &|index| {
                    round(array.item(index))
                });
            }
            _ => {
                let Steps { first, after, step, has_first, bound, is_long } = self.steps(items);
                let (next, left, has_next) = (
                    builder.hold("next", first),
                    builder.hold("left", after),
                    builder.hold("more", has_first),
                );
                self.repeat(is_long, || {
                    self.leave_unless(builder.load(&has_next));
                    let (current, after) = (builder.load(&next), builder.load(&left));
                    current.assume_at_most(bound);
                    builder.store(&has_next, after.ne(after.zero()));
                    builder.store(&left, after - after.integer(1));
                    builder.store(&next, current + step.to(current.scalar()));
                    round(current);
                });
            }
        }
    }

    fn steps(&self, items: &Items) -> Steps<'b> {
        match *items {
            Items::Range(start, end, is_inclusive) => {
                let (first, end) = (self.value(start), self.value(end));
                let counter = if first.scalar().unsigned() == Scalar::U64 {
                    Scalar::U64
                } else {
                    Scalar::Usize
                };
                let distance = end.to(counter) - first.to(counter);
                let (after, has_first) = if is_inclusive {
                    (distance, end.ge(first))
                } else {
                    (distance - distance.integer(1), first.lt(end))
                };
                Steps {
                    first,
                    after,
                    step: after.integer(1),
                    has_first,
                    bound: last_of(end, is_inclusive),
                    is_long: is_long(first, end),
                }
            }
            Items::Rev(items) => {
                let own @ Steps { first, after, step, .. } = self.steps(items);
                Steps { first: first + (after * step).to(first.scalar()), step: -step, ..own }
            }
            Items::StepBy(items, factor, line) => {
                let (own, factor) = (self.steps(items), self.value(factor));
                let is_valid = factor.ne(factor.zero());
                self.builder.check(is_valid, FaultKind::Division, line);
                let factor = is_valid.select(factor, factor.integer(1)).to(own.step.scalar());
                Steps { after: own.after / factor, step: own.step * factor, ..own }
            }
            Items::Array(_) => {
                let unknown = self.unknown("a range");
                Steps {
                    first: unknown,
                    after: unknown,
                    step: unknown,
                    has_first: unknown,
                    bound: None,
                    is_long: unknown,
                }
            }
        }
    }
}

/// The greatest value of a range that has this end, if it is unsigned.
fn last_of(end: Value<'_>, is_inclusive: bool) -> Option<u64> {
    end.bound().map(|bound| bound.saturating_sub((!is_inclusive).into()))
}

/// A compiler that knows the ends, as it does those of `#[constant]` parameters, drops the question and can unroll.
fn is_long<'b>(start: Value<'b>, end: Value<'b>) -> Value<'b> {
    let ty = start.scalar();
    let (least, greatest) = evaluate::limits(ty);
    let known = |value: Value<'_>| value.bits().map(|bits| evaluate::integer(ty, bits));
    let last = known(end).or(end.bound().map(i128::from)).unwrap_or(greatest);
    if last - known(start).unwrap_or(least) <= MAX_UNGUARDED_ROUNDS {
        return start.builder.truth(false);
    }
    let distance = (end - start).to(ty.unsigned());
    distance.gt(distance.integer(MAX_UNGUARDED_ROUNDS))
}

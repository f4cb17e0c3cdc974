//! Where a block's threads must wait for each other, for a printer whose threads all run the whole function.

use crate::{Effects, ExpressionId, Function, Statement};

/// A statement of a function whose phases have been replaced by their bodies and barriers.
#[derive(Clone, Debug)]
pub enum Ordered<'f> {
    /// One that holds no others.
    Simple(&'f Statement),
    /// A [`Statement::If`].
    If(ExpressionId, Vec<Self>, Vec<Self>),
    /// A [`Statement::Loop`].
    Loop(Vec<Self>),
    /// The threads wait for each other, and then see these effects of the others.
    Barrier(Effects),
    /// The threads tell each other whether they have had a fault, so that they leave loops together.
    ShareFaults,
}

impl Function {
    /// The body, with barriers only between effects that conflict. `callees` are the
    /// [module's effects](crate::Module::effects).
    pub fn ordered(&self, callees: &[Effects]) -> Vec<Ordered<'_>> {
        let unordered = self.threads.map(|_| Effects::default());
        let mut body = Vec::new();
        Placer { function: self, callees, unordered, is_in_reading_loop: false }
            .block(&self.body, &mut body);
        body
    }
}

struct Placer<'f, 'e> {
    function: &'f Function,
    callees: &'e [Effects],
    /// In uniform code, what the block's threads have done since their last barrier.
    unordered: Option<Effects>,
    /// Whether the innermost loop of uniform code writes nothing, so that its jumps need no barrier.
    is_in_reading_loop: bool,
}

impl<'f> Placer<'f, '_> {
    fn block(&mut self, block: &'f [Statement], out: &mut Vec<Ordered<'f>>) {
        for statement in block {
            if let Statement::Phase(body) = statement {
                self.phase(body, out);
                continue;
            }
            let only_reads = self.order_uniform(statement, out);
            out.push(match statement {
                Statement::If(condition, then, otherwise) => {
                    let [then, otherwise] =
                        [then, otherwise].map(|own| self.nested(own, only_reads));
                    Ordered::If(*condition, then, otherwise)
                }
                Statement::Loop(body) => {
                    let outer = std::mem::replace(&mut self.is_in_reading_loop, only_reads);
                    let body = self.nested(body, only_reads);
                    self.is_in_reading_loop = outer;
                    Ordered::Loop(body)
                }
                simple => Ordered::Simple(simple),
            });
        }
    }

    /// A block that `only_reads` leaves its effects unordered, as a simple statement does. Any other ends in order.
    fn nested(&mut self, block: &'f [Statement], only_reads: bool) -> Vec<Ordered<'f>> {
        let (mut out, before) = (Vec::new(), self.unordered);
        self.block(block, &mut out);
        match only_reads {
            true => self.unordered = before,
            false => self.flush(&mut out),
        }
        out
    }

    fn effects(&self, statements: &[Statement]) -> Effects {
        self.function.effects(statements, self.callees)
    }

    /// Adds the barrier that uniform code still owes, if any.
    fn flush(&mut self, out: &mut Vec<Ordered<'f>>) {
        if let Some(done) = self.unordered.filter(|done| done.uses_memory()) {
            out.push(Ordered::Barrier(done));
            self.unordered = Some(Effects::default());
        }
    }

    /// A phase's barrier waits until a later statement needs it, so that loads can start before it.
    fn phase(&mut self, body: &'f [Statement], out: &mut Vec<Ordered<'f>>) {
        for statement in body.chunks(1) {
            if self.unordered.is_some_and(|done| done.conflicts_with(self.effects(statement))) {
                self.flush(out);
            }
            let unordered = self.unordered.take();
            self.block(statement, out);
            self.unordered = unordered;
        }
        self.unordered = self.unordered.map(|done| done | self.effects(body));
    }

    /// Orders a statement of uniform code, other than a phase, after the threads' earlier work. Returns whether it only reads.
    fn order_uniform(&mut self, statement: &Statement, out: &mut Vec<Ordered<'f>>) -> bool {
        let Some(done) = self.unordered else { return false };
        let own = self.effects(std::slice::from_ref(statement));
        let only_reads = !own.conflicts_with(own);
        let branches = matches!(statement, Statement::If(..) | Statement::Loop(_));
        let must_be_in_order = match statement {
            Statement::Break | Statement::Continue => !self.is_in_reading_loop,
            Statement::Return(_) => true,
            _ => branches && !only_reads,
        };
        if must_be_in_order || done.conflicts_with(own) {
            self.flush(out);
        }
        out.extend((!branches && own.asks_for_faults).then_some(Ordered::ShareFaults));
        if !branches || only_reads {
            self.unordered = self.unordered.map(|done| done | own);
        }
        only_reads
    }
}

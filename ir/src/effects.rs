//! What code does that other threads of its block can notice. A printer needs a barrier only between effects that
//! conflict.

use crate::{Function, Module, Operation, Place, Space, Statement};
use std::ops::BitOr;

/// How some memory is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    #[default]
    None,
    Read,
    Write,
}

/// The effects of some statements, with those of the functions that they call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    shared: Use,
    tensors: Use,
    /// Whether they ask if there has been a fault.
    pub asks_for_faults: bool,
}

impl Effects {
    /// Whether one thread's `self` and another's `later` need a barrier between them.
    pub fn conflicts_with(self, later: Self) -> bool {
        let conflict = |a: Use, b: Use| a.min(b) != Use::None && a.max(b) == Use::Write;
        conflict(self.shared, later.shared) || conflict(self.tensors, later.tensors)
    }

    /// Whether they write a tensor.
    pub fn writes_tensors(self) -> bool {
        self.tensors == Use::Write
    }

    /// Whether they use memory that other threads can reach.
    pub fn uses_memory(self) -> bool {
        self.shared.max(self.tensors) != Use::None
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            shared: self.shared.max(other.shared),
            tensors: self.tensors.max(other.tensors),
            asks_for_faults: self.asks_for_faults || other.asks_for_faults,
        }
    }
}

impl Module {
    /// The effects of each function.
    pub fn effects(&self) -> Vec<Effects> {
        let mut all = Vec::new();
        for function in &self.functions {
            all.push(function.effects(&function.body, &all));
        }
        all
    }
}

impl Function {
    /// The effects of some of its statements, given [those of the functions](Module::effects) before it.
    pub fn effects(&self, statements: &[Statement], callees: &[Effects]) -> Effects {
        let none = Effects::default();
        let of_place = |place: &Place, shared: Use| match self.space_of(place) {
            Space::Shared => Effects { shared, ..none },
            _ => none,
        };
        let of_statement = |statement: &Statement| match statement {
            Statement::Let(id) => match &self[*id].operation {
                Operation::Load(place) => of_place(place, Use::Read),
                Operation::SharedAtomic(_, place, _) => of_place(place, Use::Write),
                Operation::Read(_) => Effects { tensors: Use::Read, ..none },
                Operation::Atomic(..) => Effects { tensors: Use::Write, ..none },
                Operation::Call(callee, _) => callees[callee.0],
                Operation::Faulted => Effects { asks_for_faults: true, ..none },
                _ => none,
            },
            Statement::Store(place, _) => of_place(place, Use::Write),
            Statement::Write(..) => Effects { tensors: Use::Write, ..none },
            Statement::Clear(_) => Effects { shared: Use::Write, ..none },
            Statement::If(_, then, otherwise) => {
                self.effects(then, callees) | self.effects(otherwise, callees)
            }
            Statement::Loop(body) | Statement::Phase(body) => self.effects(body, callees),
            _ => none,
        };
        statements.iter().map(of_statement).fold(none, BitOr::bitor)
    }
}

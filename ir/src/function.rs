//! Modules, functions and statements.

use crate::{Element, Expression, ExpressionId, Operation, Place, Root, Scalar, Step, Type};
use std::ops::Index;

/// A position in [`Module::functions`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionId(pub usize);

/// A position in [`Function::variables`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VariableId(pub usize);

/// Functions, each after those that it calls. Its `Display` is a listing.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The functions.
    pub functions: Vec<Function>,
}

/// A kernel or a helper, with its generic parameters filled in.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name in the source, which need not be unique.
    pub name: &'static str,
    /// What it takes.
    pub parameters: Vec<Parameter>,
    /// What it returns. Reaching the end of the body returns zero.
    pub result: Type,
    /// The size of the block, if a block of threads runs it together.
    ///
    /// Its code outside phases is *uniform*: it means the same whether it runs once or on every thread.
    pub threads: Option<usize>,
    /// Its variables.
    pub variables: Vec<Variable>,
    /// Its expressions, each after those that it uses.
    pub expressions: Vec<Expression>,
    /// What it does.
    pub body: Block,
}

/// One parameter of a [`Function`].
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the source.
    pub name: &'static str,
    /// Its type.
    pub ty: Type,
    /// Whether it is a place of the caller's, which the function can change.
    pub is_reference: bool,
}

/// Memory that lasts for one call of a [`Function`].
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the source, which need not be unique.
    pub name: &'static str,
    /// Its type.
    pub ty: Type,
    /// Who shares it.
    pub space: Space,
}

/// Who shares a [`Variable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// It starts as zero. If a phase writes it, nothing reads that value after the phase or on another thread.
    Local,
    /// Each thread of a block has its own, which lasts across phases. Uniform code can only store to all of them.
    PerThread,
    /// A block has one, which holds anything until it is written. Only phases and `Clear` write it, and a phase
    /// comes between a read in uniform code and the next write.
    Shared,
}

/// Statements that run in order.
pub type Block = Vec<Statement>;

/// What a function does next.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Evaluates an expression.
    Let(ExpressionId),
    /// Writes a place.
    Store(Place, ExpressionId),
    /// Writes a tensor's element. Of two writes that race, either may win.
    Write(Element, ExpressionId),
    /// Records a fault at this source line unless the condition holds. Only an invocation's first fault counts.
    /// A device may stop there, or go on: the code stays in bounds either way, and its loops end.
    Check(ExpressionId, FaultKind, u32),
    /// Runs the first block if the condition holds, and otherwise the second.
    If(ExpressionId, Block, Block),
    /// Repeats a block.
    Loop(Block),
    /// Leaves the innermost loop.
    Break,
    /// Starts the innermost loop's next round.
    Continue,
    /// Leaves the function.
    Return(ExpressionId),
    /// Each thread of the block runs this, in any order or at once, and then they all wait for each other.
    /// It holds no phase, and nothing jumps out of it.
    Phase(Block),
    /// Sets a shared variable to zero, as a phase of its own.
    Clear(VariableId),
}

/// Why an invocation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An index was out of bounds.
    Index,
    /// An integer was divided by zero.
    Division,
}

impl Statement {
    /// The expressions that it uses itself, apart from those of its blocks. A `Let` uses its operands.
    pub fn operands(&self, function: &Function) -> Vec<ExpressionId> {
        match self {
            Self::Let(id) => function[*id].operation.operands(),
            Self::Store(place, value) => place.indices().chain([*value]).collect(),
            Self::Write(element, value) => element.operands().chain([*value]).collect(),
            Self::Check(x, ..) | Self::If(x, ..) | Self::Return(x) => vec![*x],
            Self::Loop(_) | Self::Break | Self::Continue | Self::Phase(_) | Self::Clear(_) => {
                Vec::new()
            }
        }
    }
}

/// Every statement, nested ones included, in the order of the source.
pub fn statements(block: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut waiting: Vec<_> = block.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = waiting.pop()?;
        match statement {
            Statement::If(_, then, otherwise) => waiting.extend(then.iter().chain(otherwise).rev()),
            Statement::Loop(body) | Statement::Phase(body) => waiting.extend(body.iter().rev()),
            _ => {}
        }
        Some(statement)
    })
}

impl Function {
    /// The [`statements`] of its body.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        statements(&self.body)
    }

    /// The type of a place, unless it does not exist.
    pub fn type_of(&self, place: &Place) -> Option<&Type> {
        let whole = match place.root {
            Root::Variable(id) => &self.variables.get(id.0)?.ty,
            Root::Reference(position) => {
                &self.parameters.get(position).filter(|parameter| parameter.is_reference)?.ty
            }
        };
        place.path.iter().try_fold(whole, |ty, step| match (step, ty) {
            (Step::Part(position), _) => Some(ty.part(*position)?.0),
            (Step::Item(_), Type::Array(item, _)) => Some(&**item),
            _ => None,
        })
    }

    /// Who shares a place.
    #[inline]
    pub fn space_of(&self, place: &Place) -> Space {
        match place.root {
            Root::Variable(id) => self.variables[id.0].space,
            Root::Reference(_) => Space::Local,
        }
    }
}

impl Module {
    /// The expressions of all functions.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.functions.iter().flat_map(|function| &function.expressions)
    }

    /// Whether any of the code can record a fault.
    pub fn can_fault(&self) -> bool {
        let mut statements = self.functions.iter().flat_map(Function::statements);
        statements.any(|statement| matches!(statement, Statement::Check(..) | Statement::Write(..)))
            || self.expressions().any(|expression| {
                matches!(expression.operation, Operation::Read(_) | Operation::Atomic(..))
            })
    }

    /// Whether any of the code has a loop.
    pub fn has_loops(&self) -> bool {
        let mut statements = self.functions.iter().flat_map(Function::statements);
        statements.any(|statement| matches!(statement, Statement::Loop(_)))
    }

    /// Whether any of the code has a value of this type.
    pub fn uses(&self, scalar: Scalar) -> bool {
        // Constants that were folded away stay in the arena, and do not count.
        self.functions.iter().any(|function| {
            let mut used = function.statements().flat_map(|statement| statement.operands(function));
            used.any(|id| function[id].ty.contains(scalar))
        })
    }

    /// The size of all variables in one space, each padded to the 16 bytes that a GPU moves at once.
    pub fn bytes_in(&self, space: Space) -> usize {
        let variables = self.functions.iter().flat_map(|function| &function.variables);
        let own = variables.filter(|variable| variable.space == space);
        own.map(|variable| variable.ty.size().next_multiple_of(16)).sum()
    }
}

impl Index<FunctionId> for Module {
    type Output = Function;

    #[inline]
    fn index(&self, id: FunctionId) -> &Function {
        &self.functions[id.0]
    }
}

impl Index<ExpressionId> for Function {
    type Output = Expression;

    #[inline]
    fn index(&self, id: ExpressionId) -> &Expression {
        &self.expressions[id.0]
    }
}

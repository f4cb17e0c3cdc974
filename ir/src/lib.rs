//! Kernels as plain data: the intermediate representation (IR) that backends compile or interpret.
//!
//! **It is unstable.** Any release may add to these types or change them.
//!
//! A [`Module`] holds [`Function`]s. Each has an arena of typed [`Expression`]s, and a body of structured
//! [`Statement`]s that says when they are evaluated. There are no pointers and no `goto`.
//!
//! The operations are a small scalar core. Complex numbers arrive as structs, `f16` and `bf16` are only
//! stored and converted, and whatever Rust would check has an explicit [`Statement::Check`] in front of it.

mod barriers;
mod effects;
mod expression;
mod function;
mod interpret;
mod listing;
#[cfg(test)]
mod tests;
mod types;
mod validate;

pub use barriers::Ordered;
pub use effects::Effects;
pub use expression::{
    Argument, AtomicOp, BinaryOp, Element, Expression, ExpressionId, Math, Operation, Place, Root,
    SHUFFLE_WIDTH, Step, UnaryOp,
};
pub use function::{
    Block, FaultKind, Function, FunctionId, Module, Parameter, Space, Statement, Variable,
    VariableId, statements,
};
pub use interpret::{Interpreter, Race, Resources, Stop, evaluate};
pub use types::{Field, Scalar, Struct, Type};
pub use validate::Invalid;

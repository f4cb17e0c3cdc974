//! A function as the macro saw it, without types. A `Gap` or a `Variable` is a number, and a `Line` is the source's.
#![allow(missing_docs)]

pub use anyaccel_core::ir::{AtomicOp, BinaryOp, UnaryOp};
// The tree is written with this module's names alone, whatever the user's code has renamed.
pub use std::option::Option::{None, Some};

type Gap = usize;
type Variable = usize;
type Line = u32;
type Name = &'static str;
type Child = &'static Node;
type List<T> = &'static [T];

pub struct Function {
    pub name: Name,
    pub parameters: List<Parameter>,
    pub result: Gap,
    /// The size of its block, if it takes one.
    pub threads: Option<Gap>,
    /// How many variables it declares.
    pub variables: usize,
    pub body: Node,
}

pub struct Parameter {
    pub name: Name,
    pub ty: Gap,
    pub is_reference: bool,
    pub pattern: Pattern,
}

pub enum Node {
    Literal(Gap),
    /// For a per-thread variable, the thread's own value.
    Variable(Variable),
    Field(Child, Member),
    Index(Child, Child, Line),
    Unary(UnaryOp, Child),
    Binary(BinaryOp, Child, Child, Line),
    And(Child, Child),
    Or(Child, Child),
    /// A value of the gap's type.
    Construct(Constructor, Gap, List<Node>),
    /// Some fields, and where the others come from.
    Struct(Gap, List<(Member, Node)>, Option<Child>),
    /// The receiver comes first.
    Method(Name, List<Node>, Line),
    Call(Gap, List<Node>),
    /// `&mut` of a place, as a helper's argument.
    Borrow(Child),

    /// Statements, and the expression at the end.
    Block(List<Node>, Option<Child>),
    Let(&'static Pattern, Child),
    /// A `let` with no value.
    Declare(Variable, Name, Gap),
    Assign(&'static Target, Child, Line),
    /// `place op= value`
    Update(BinaryOp, Child, Child, Line),
    If(Child, Child, Option<Child>),
    Match(Child, List<Arm>),
    Loop(Child),
    While(Child, Child),
    For(&'static Pattern, &'static Items, Child),
    /// Past so many inner loops.
    Break(usize, Option<Child>),
    Continue(usize),
    /// From the function, or from the closure that it stands in.
    Return(Option<Child>),

    Shared(Variable, Name, Gap),
    PerThread(Variable, Name, List<Node>),
    Phase(&'static Closure),
    Reduce(Variable, &'static Closure),
    /// In groups of so many threads.
    ReduceGroups(Variable, Child, &'static Closure),
    /// An atomic update of a place in shared memory.
    SharedAtomic(AtomicOp, Child, Child, Line),
    Scan(Variable, &'static Closure),
    MultiplyAdd([Variable; 3], Line),
}

#[derive(Clone, Copy)]
pub enum Member {
    Position(usize),
    Name(Name),
}

#[derive(Clone, Copy)]
pub enum Constructor {
    Compose,
    Repeat,
    Convert,
    FromBits,
    FromParts,
    FromPolar,
    Cis,
}

pub struct Closure {
    pub parameters: List<Pattern>,
    pub returns_early: bool,
    pub body: Node,
}

pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Child>,
    pub body: Node,
}

/// What a `for` loop runs over.
pub enum Items {
    Array(Child),
    /// The ends, and whether the second is included.
    Range(Child, Child, bool),
    Rev(&'static Items),
    StepBy(&'static Items, Child, Line),
}

/// The left side of an assignment. `_` has no parts.
pub enum Target {
    Place(Node),
    Parts(List<Target>),
}

/// `_` has no parts.
pub enum Pattern {
    Name(Variable, Name),
    Mutable(Variable, Name),
    Parts(List<(Member, Pattern)>),
    Equals(Bound),
    /// The ends, and whether the second is included.
    Range(Option<Bound>, Option<Bound>, bool),
    Any(List<Pattern>),
    All(List<Pattern>),
}

pub enum Bound {
    Integer(i128),
    Literal(Gap),
}

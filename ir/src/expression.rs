//! Expressions, and the places that they read.

use crate::{FunctionId, Type, VariableId};

/// How many neighbouring threads a [`Shuffle`](Operation::Shuffle) can reach. A device whose subgroups are smaller
/// passes the values through shared memory.
pub const SHUFFLE_WIDTH: usize = 32;

/// A position in [`Function::expressions`](crate::Function::expressions).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExpressionId(pub usize);

/// A value that never changes. A [`Statement::Let`](crate::Statement::Let) computes it, and the statements
/// after that one in the same block can use it. Those that are [given](Operation::is_given) need no `Let`.
#[derive(Clone, Debug)]
pub struct Expression {
    /// Its type.
    pub ty: Type,
    /// How it is computed.
    pub operation: Operation,
    /// The source's name for it, if it has one.
    pub name: Option<&'static str>,
}

/// How an [`Expression`] is computed.
#[derive(Clone, Debug)]
pub enum Operation {
    /// The scalar with these bits, the unused ones being zero.
    Constant(u64),
    /// The value of any type whose bytes are zero.
    Zero,
    /// The parameter at this position, which is not a reference.
    Parameter(usize),
    /// A struct or an array from all of its parts.
    Compose(Vec<ExpressionId>),
    /// An array whose items are all the same.
    Repeat(ExpressionId),
    /// A field, or an item at a fixed position.
    Part(ExpressionId, usize),
    /// An array's item, at a `usize` index that is in bounds.
    Item(ExpressionId, ExpressionId),
    /// What a place holds now.
    Load(Place),
    /// An operator with one operand.
    Unary(UnaryOp, ExpressionId),
    /// An operator whose operands have the same type, except in a shift.
    Binary(BinaryOp, ExpressionId, ExpressionId),
    /// A function whose arguments have the same type.
    Math(Math, Vec<ExpressionId>),
    /// The second if the first is true, and otherwise the third.
    Select(ExpressionId, ExpressionId, ExpressionId),
    /// A conversion like Rust's `as`, so a float saturates into an integer and NaN gives 0. Nothing converts to
    /// `bool`, and half precision converts only to and from `f32`, rounding to even.
    Convert(ExpressionId),
    /// The same bits as another scalar of the same size.
    Bitcast(ExpressionId),
    /// What an earlier function in the module returns.
    Call(FunctionId, Vec<Argument>),
    /// The length of a tensor's or a texture's axis.
    Len(ExpressionId, usize),
    /// A tensor's element.
    Read(Element),
    /// Combines a tensor's element with a value atomically, and gives what it held.
    Atomic(AtomicOp, Element, ExpressionId),
    /// [`Atomic`](Self::Atomic) for a `u32` or an `i32` in shared memory.
    SharedAtomic(AtomicOp, Place, ExpressionId),
    /// Another thread's value of a per-thread variable. That thread is in the same run of [`SHUFFLE_WIDTH`] threads. It
    /// stands at the top level of a phase that does not write the variable.
    Shuffle(VariableId, ExpressionId),
    /// A texture's [value](Type::sample) at a point, with one `f32` for each axis.
    Sample(ExpressionId, Vec<ExpressionId>),
    /// The thread's number in its block, as a `usize`. Only a phase has one.
    Thread,
    /// Whether a fault has been recorded. In uniform code, and in what that calls, it includes the faults of the
    /// block's other threads.
    Faulted,
}

/// An element of a tensor. An access out of bounds touches no memory, gives zero and records a fault.
#[derive(Clone, Debug)]
pub struct Element {
    /// The tensor.
    pub tensor: ExpressionId,
    /// One `usize` for each axis.
    pub index: Vec<ExpressionId>,
    /// The source line.
    pub line: u32,
}

/// A variable, or a part of one.
#[derive(Clone, Debug)]
pub struct Place {
    /// The whole.
    pub root: Root,
    /// The way from there to the part.
    pub path: Vec<Step>,
    /// The source line that names the part, or 0.
    pub line: u32,
}

/// What a [`Place`] is a part of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Root {
    /// One of the function's variables.
    Variable(VariableId),
    /// What the parameter at this position refers to.
    Reference(usize),
}

/// One step into a [`Place`].
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A field, or an item at a fixed position.
    Part(usize),
    /// An array's item, at a `usize` index that is in bounds.
    Item(ExpressionId),
}

/// What a call gives for one parameter.
#[derive(Clone, Debug)]
pub enum Argument {
    /// A value, a tensor or a texture.
    Value(ExpressionId),
    /// A place for a reference. It is not in shared memory, and overlaps no other argument.
    Reference(Place),
}

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    /// `-`, which wraps.
    Neg,
    /// `!`, for integers and `bool`.
    Not,
}

/// Rust's operators. Integers wrap, and floats follow IEEE 754 with no contraction.
///
/// An integer `Div` or `Rem` never has a divisor of zero, nor a quotient that overflows. A shift's amount is a
/// `u32` below the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    /// The operator in Rust, C and the shader languages.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::Rem => "%",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }

    /// Whether it gives a `bool` for any operands.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// How an atomic update combines. For floats, `Min` and `Max` ignore NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum AtomicOp {
    Add,
    Min,
    Max,
}

macro_rules! math {
    ($($variant:ident $name:literal)*) => {
        /// The kernel language's methods of the same [`name`](Self::name), for `f32` and `f64` or, from `CountOnes` on, for integers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Math {
            $($variant),*
        }

        impl Math {
            /// The method's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The function with this name.
            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

math! {
    Abs "abs" Sqrt "sqrt" Floor "floor" Ceil "ceil" Trunc "trunc" Round "round" RoundTiesEven "round_ties_even"
    CopySign "copysign" MulAdd "mul_add"
    Cbrt "cbrt" Exp "exp" Exp2 "exp2" ExpM1 "exp_m1" Ln "ln" Ln1p "ln_1p" Log2 "log2" Log10 "log10"
    Sin "sin" Cos "cos" Tan "tan" Asin "asin" Acos "acos" Atan "atan"
    Sinh "sinh" Cosh "cosh" Tanh "tanh" Asinh "asinh" Acosh "acosh" Atanh "atanh"
    Erf "erf" Erfc "erfc" LogGamma "log_gamma"
    Powf "powf" Atan2 "atan2" Hypot "hypot"
    CountOnes "count_ones" LeadingZeros "leading_zeros" TrailingZeros "trailing_zeros" ReverseBits "reverse_bits"
}

impl Math {
    /// How many arguments it takes.
    pub fn arity(self) -> usize {
        match self {
            Self::MulAdd => 3,
            Self::CopySign | Self::Powf | Self::Atan2 | Self::Hypot => 2,
            _ => 1,
        }
    }

    /// Whether it counts an integer's bits, and so gives a `u32`.
    pub fn counts_bits(self) -> bool {
        matches!(self, Self::CountOnes | Self::LeadingZeros | Self::TrailingZeros)
    }

    /// Whether devices may differ in its last bits.
    pub fn is_approximate(self) -> bool {
        (Self::Cbrt as u8..=Self::Hypot as u8).contains(&(self as u8))
    }
}

impl Operation {
    /// Whether it has its value throughout the function.
    pub fn is_given(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Zero | Self::Parameter(_))
    }

    /// The expressions that it uses.
    pub fn operands(&self) -> Vec<ExpressionId> {
        match self {
            Self::Constant(_) | Self::Zero | Self::Parameter(_) | Self::Thread | Self::Faulted => {
                Vec::new()
            }
            Self::Repeat(x) | Self::Convert(x) | Self::Bitcast(x) => vec![*x],
            Self::Part(x, _) | Self::Unary(_, x) | Self::Len(x, _) => vec![*x],
            Self::Item(x, y) | Self::Binary(_, x, y) => vec![*x, *y],
            Self::Select(x, y, z) => vec![*x, *y, *z],
            Self::Compose(all) | Self::Math(_, all) => all.clone(),
            Self::Load(place) => place.indices().collect(),
            Self::Read(element) => element.operands().collect(),
            Self::Atomic(_, element, value) => element.operands().chain([*value]).collect(),
            Self::SharedAtomic(_, place, value) => place.indices().chain([*value]).collect(),
            Self::Shuffle(_, thread) => vec![*thread],
            Self::Sample(texture, point) => point.iter().copied().chain([*texture]).collect(),
            Self::Call(_, arguments) => {
                let used = |argument: &Argument| match argument {
                    Argument::Value(value) => vec![*value],
                    Argument::Reference(place) => place.indices().collect(),
                };
                arguments.iter().flat_map(used).collect()
            }
        }
    }
}

impl Element {
    pub(crate) fn operands(&self) -> impl Iterator<Item = ExpressionId> {
        self.index.iter().copied().chain([self.tensor])
    }
}

impl Place {
    /// All of `root`.
    pub fn whole(root: Root) -> Self {
        Self { root, path: Vec::new(), line: 0 }
    }

    pub(crate) fn indices(&self) -> impl Iterator<Item = ExpressionId> {
        self.path.iter().filter_map(|step| if let Step::Item(i) = step { Some(*i) } else { None })
    }
}

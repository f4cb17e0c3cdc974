//! Prints the IR as CUDA C, for `prelude.cu`.
//!
//! Every name from the source gets a suffix of its kind and number, so that it can be no keyword and has no namesake.

use anyaccel_core::ir::{
    Argument, AtomicOp, BinaryOp, Effects, Element, ExpressionId, FaultKind, Function, FunctionId,
    Math, Module, Operation, Ordered, Place, Root, Scalar, Space, Statement, Step, Type, UnaryOp,
    evaluate,
};
use anyaccel_core::kernel::Fault;

const INDENT: &str = "    ";

/// The CUDA C of a module's types and functions.
pub fn cuda_c(module: &Module) -> String {
    Printer::new(module).finish()
}

pub(super) struct Printer<'m> {
    module: &'m Module,
    effects: Vec<Effects>,
    structs: Vec<Type>,
    /// The structs' definitions, each after those that it uses.
    definitions: String,
}

/// The part of a name that C allows.
fn stem(name: &str) -> String {
    let plain: String = name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    let stem = plain.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if stem.is_empty() { "t".into() } else { stem.into() }
}

/// What follows a value of type `whole` to name one of its parts.
fn member(whole: &Type, position: usize) -> String {
    match whole {
        Type::Struct(own) => format!(".{}_f{position}", stem(own.fields[position].name)),
        _ => format!(".items[{position}]"),
    }
}

fn constant(ty: Scalar, bits: u64) -> String {
    let is_decimal = match ty {
        Scalar::F32 => f32::from_bits(bits as u32).is_normal() || bits == 0,
        _ => f64::from_bits(bits).is_normal() || bits == 0,
    };
    match (ty, evaluate::integer(ty, bits)) {
        (Scalar::Bool, _) => evaluate::show(ty, bits),
        (Scalar::F16 | Scalar::BF16, _) => format!("{ty}{{{bits:#x}}}"),
        (Scalar::F32, _) if is_decimal => format!("{}f", evaluate::show(ty, bits)),
        (Scalar::F64, _) if is_decimal => evaluate::show(ty, bits),
        (Scalar::F32 | Scalar::F64, _) => {
            format!("bitcast<{ty}>({})", constant(ty.unsigned(), bits))
        }
        (_, value) if value.abs() <= i32::MAX.into() => format!("{ty}({value})"),
        _ => format!("{ty}({bits:#x}ull)"),
    }
}

impl<'m> Printer<'m> {
    pub(super) fn new(module: &'m Module) -> Self {
        Self { module, effects: module.effects(), structs: Vec::new(), definitions: String::new() }
    }

    pub(super) fn function_name(&self, id: FunctionId) -> String {
        format!("{}_d{}", stem(self.module[id].name), id.0)
    }

    pub(super) fn type_name(&mut self, ty: &Type) -> String {
        let own = match ty {
            Type::Scalar(scalar) => return scalar.to_string(),
            Type::Array(item, len) => return format!("Array<{}, {len}>", self.type_name(item)),
            Type::Tensor(element, rank) => {
                return format!("Tensor<{}, {rank}>", self.type_name(element));
            }
            Type::Texture(rank, channels) => return format!("Texture<{rank}, {channels}>"),
            Type::Struct(own) => own,
        };
        let name = |position| format!("{}_s{position}", stem(own.name));
        if let Some(position) = self.structs.iter().position(|known| known == ty) {
            return name(position);
        }
        let fields = own.fields.iter().enumerate();
        let fields: String = fields
            .map(|(position, field)| {
                format!(" {} {};", self.type_name(&field.ty), &member(ty, position)[1..])
            })
            .collect();
        self.definitions += &format!("struct {} {{{fields} }};\n", name(self.structs.len()));
        self.structs.push(ty.clone());
        name(self.structs.len() - 1)
    }

    fn composed(&mut self, ty: &Type, parts: Vec<String>) -> String {
        let (name, parts) = (self.type_name(ty), parts.join(", "));
        if let Type::Array(..) = ty {
            format!("{name}{{{{{parts}}}}}")
        } else {
            format!("{name}{{{parts}}}")
        }
    }

    /// An expression for the value that `bytes` starts with.
    pub(super) fn literal(&mut self, ty: &Type, bytes: &[u8]) -> String {
        if let Some(scalar) = ty.scalar() {
            return constant(scalar, evaluate::from_bytes(&bytes[..scalar.size()]));
        }
        let parts = (0..).map_while(|position| ty.part(position));
        let parts = parts.map(|(part, offset)| self.literal(part, &bytes[offset..])).collect();
        self.composed(ty, parts)
    }

    /// Every type that has been named, and then the functions.
    pub(super) fn finish(mut self) -> String {
        let functions: String =
            (0..self.module.functions.len()).map(|id| self.function(FunctionId(id))).collect();
        format!("{}\n{functions}", self.definitions)
    }

    fn function(&mut self, id: FunctionId) -> String {
        let function = &self.module[id];
        let mut uses = vec![0; function.expressions.len()];
        function
            .statements()
            .flat_map(|statement| statement.operands(function))
            .for_each(|id| uses[id.0] += 1);
        let mut body = Body {
            printer: self,
            function,
            uses,
            texts: vec![None; function.expressions.len()],
            lines: String::new(),
        };
        let mut parameters = String::from("Faults& faults");
        for (position, parameter) in function.parameters.iter().enumerate() {
            let (ty, name) = (body.printer.type_name(&parameter.ty), body.parameter(position));
            parameters += &match parameter.ty {
                _ if parameter.is_reference => format!(", {ty}& {name}"),
                Type::Texture(..) => format!(", const {ty}& {name}"),
                // Tensors too: behind a reference, their lengths would be checked again after every store.
                _ => format!(", const {ty} {name}"),
            };
        }
        for (position, variable) in function.variables.iter().enumerate() {
            let (ty, name) = (body.printer.type_name(&variable.ty), body.variable(position));
            body.line(
                1,
                if variable.space == Space::Shared {
                    format!("__shared__ Shared<{ty}> {name}[TEAMS];")
                } else {
                    format!("{ty} {name}{{}};")
                },
            );
        }
        body.block(1, &function.ordered(&body.printer.effects));
        if !matches!(function.body.last(), Some(Statement::Return(_))) {
            body.line(1, "return {};");
        }
        let lines = body.lines;
        format!(
            "{} {}({parameters}) {{\n{lines}}}\n\n",
            self.type_name(&function.result),
            self.function_name(id)
        )
    }
}

/// One function in progress.
struct Body<'a, 'm> {
    printer: &'a mut Printer<'m>,
    function: &'m Function,
    uses: Vec<usize>,
    /// What stands for each expression that has been evaluated: a name, or its formula if it is used only once.
    texts: Vec<Option<String>>,
    lines: String,
}

impl Body<'_, '_> {
    fn line(&mut self, depth: usize, line: impl AsRef<str>) {
        self.lines.extend(std::iter::repeat_n(INDENT, depth).chain([line.as_ref(), "\n"]));
    }

    fn parameter(&self, position: usize) -> String {
        format!("{}_p{position}", stem(self.function.parameters[position].name))
    }

    fn variable(&self, position: usize) -> String {
        format!("{}_v{position}", stem(self.function.variables[position].name))
    }

    fn threads(&self) -> usize {
        self.function.threads.unwrap_or(1)
    }

    fn block(&mut self, depth: usize, block: &[Ordered<'_>]) {
        for statement in block {
            let last_line = match statement {
                Ordered::Simple(statement) => self.simple(statement),
                Ordered::If(condition, then, otherwise) => {
                    let opening = format!("if ({}) {{", self.text(*condition));
                    self.line(depth, opening);
                    self.block(depth + 1, then);
                    if !otherwise.is_empty() {
                        self.line(depth, "} else {");
                        self.block(depth + 1, otherwise);
                    }
                    Some("}".into())
                }
                Ordered::Loop(body) => {
                    self.line(depth, "for (;;) {");
                    self.block(depth + 1, body);
                    Some("}".into())
                }
                Ordered::Barrier(_) => Some("barrier();".into()),
                Ordered::ShareFaults => Some("faults.share();".into()),
            };
            last_line.into_iter().for_each(|line| self.line(depth, line));
        }
    }

    fn simple(&mut self, statement: &Statement) -> Option<String> {
        Some(match statement {
            Statement::Let(id) => self.define(*id)?,
            Statement::Store(place, value) => {
                format!("{} = {};", self.place(place), self.text(*value))
            }
            Statement::Write(element, value) => {
                format!("{};", self.access("write", element, Some(*value)))
            }
            Statement::Check(condition, kind, line) => {
                let (condition, fault) = (self.text(*condition), Fault::new(*kind, *line).0);
                format!("faults.check({condition}, {fault}); // line {line}")
            }
            Statement::Break => "break;".into(),
            Statement::Continue => "continue;".into(),
            Statement::Return(value) => format!("return {};", self.text(*value)),
            Statement::Clear(id) => {
                format!("clear<{}>({}[team()]);", self.threads(), self.variable(id.0))
            }
            Statement::If(..) | Statement::Loop(_) | Statement::Phase(_) => return None,
        })
    }

    /// The line that evaluates an expression, unless it can wait for its only use.
    fn define(&mut self, id: ExpressionId) -> Option<String> {
        let (expression, formula) = (&self.function[id], self.formula(id));
        let has_effect = matches!(
            expression.operation,
            Operation::Call(..)
                | Operation::Read(_)
                | Operation::Atomic(..)
                | Operation::SharedAtomic(..)
                | Operation::Shuffle(..)
        );
        let can_change = matches!(expression.operation, Operation::Load(_) | Operation::Faulted);
        match self.uses[id.0] {
            0 => return has_effect.then(|| format!("{formula};")),
            1 if !has_effect
                && !can_change
                && expression.name.is_none()
                && expression.ty.scalar().is_some() =>
            {
                self.texts[id.0] = Some(formula);
                return None;
            }
            _ => {}
        }
        let name = format!("{}_e{}", stem(expression.name.unwrap_or_default()), id.0);
        let line = format!("const {} {name} = {formula};", self.printer.type_name(&expression.ty));
        self.texts[id.0] = Some(name);
        Some(line)
    }

    fn text(&mut self, id: ExpressionId) -> String {
        self.texts[id.0].clone().unwrap_or_else(|| self.formula(id))
    }

    fn all(&mut self, ids: &[ExpressionId]) -> Vec<String> {
        ids.iter().map(|id| self.text(*id)).collect()
    }

    fn place(&mut self, place: &Place) -> String {
        let (mut text, mut ty) = match place.root {
            Root::Variable(id) => (self.variable(id.0), &self.function.variables[id.0].ty),
            Root::Reference(position) => {
                (self.parameter(position), &self.function.parameters[position].ty)
            }
        };
        if self.function.space_of(place) == Space::Shared {
            text += "[team()].value";
        }
        for step in &place.path {
            let (suffix, position) = match *step {
                Step::Part(position) => (member(ty, position), position),
                Step::Item(index) => (format!(".items[{}]", self.text(index)), 0),
            };
            (text, ty) = (text + &suffix, ty.part(position).map_or(ty, |(part, _)| part));
        }
        text
    }

    fn access(
        &mut self,
        method: &str,
        Element { tensor, index, line }: &Element,
        value: Option<ExpressionId>,
    ) -> String {
        let (tensor, index, fault) =
            (self.text(*tensor), self.all(index).join(", "), Fault::new(FaultKind::Index, *line).0);
        let value = value.map_or(String::new(), |value| format!(", {}", self.text(value)));
        format!("{tensor}.{method}(faults, {fault}, {{{{{index}}}}}{value})")
    }

    /// A C expression that binds as tightly as a call does.
    fn formula(&mut self, id: ExpressionId) -> String {
        let function = self.function;
        let (ty, scalar) = (&function[id].ty, |id: &ExpressionId| {
            function[*id].ty.scalar().unwrap_or(Scalar::Bool)
        });
        match &function[id].operation {
            Operation::Constant(bits) => constant(scalar(&id), *bits),
            Operation::Zero => format!("{}{{}}", self.printer.type_name(ty)),
            Operation::Parameter(position) => self.parameter(*position),
            Operation::Compose(parts) => {
                let parts = self.all(parts);
                self.printer.composed(ty, parts)
            }
            Operation::Repeat(item) => {
                format!("repeated<{}>({})", ty.part_count(), self.text(*item))
            }
            Operation::Part(whole, position) => {
                self.text(*whole) + &member(&function[*whole].ty, *position)
            }
            Operation::Item(array, index) => {
                format!("{}.items[{}]", self.text(*array), self.text(*index))
            }
            Operation::Load(place) => self.place(place),
            Operation::Unary(op, x) => match (op, scalar(x), self.text(*x)) {
                (UnaryOp::Not, Scalar::Bool, x) => format!("(!{x})"),
                (UnaryOp::Not, ty, x) => format!("{ty}(~{x})"),
                (UnaryOp::Neg, ty, x) if ty.is_float() => format!("(- {x})"),
                (UnaryOp::Neg, ty, x) => binary(BinaryOp::Sub, ty, "0", &x),
            },
            Operation::Binary(op @ (BinaryOp::Lt | BinaryOp::Ge), x, len)
                if matches!(function[*len].operation, Operation::Len(..)) =>
            {
                format!(
                    "({}is_below({}, {}))",
                    if *op == BinaryOp::Ge { "!" } else { "" },
                    self.text(*x),
                    self.text(*len)
                )
            }
            Operation::Binary(op, x, y) => binary(*op, scalar(x), &self.text(*x), &self.text(*y)),
            Operation::Math(math, arguments) => {
                call_math(*math, scalar(&arguments[0]), &self.all(arguments).join(", "))
            }
            Operation::Select(condition, then, otherwise) => {
                format!(
                    "({} ? {} : {})",
                    self.text(*condition),
                    self.text(*then),
                    self.text(*otherwise)
                )
            }
            Operation::Convert(x) => match (scalar(x), scalar(&id), self.text(*x)) {
                (from, _, x) if from.is_half() => format!("widen({x})"),
                (_, to, x) if to.is_half() => format!("to_{to}({x})"),
                (from, to, x) if from.is_float() && to.is_integer() => {
                    let (least, greatest) = evaluate::limits(to);
                    let [least, greatest] = [least, greatest]
                        .map(|limit| constant(to, evaluate::from_integer(to, limit)));
                    format!("saturate({x}, {least}, {greatest})")
                }
                (_, to, x) => wrapped(to, &x),
            },
            Operation::Bitcast(x) => format!("bitcast<{}>({})", scalar(&id), self.text(*x)),
            Operation::Call(callee, arguments) => {
                let name = self.printer.function_name(*callee);
                let passed = arguments.iter().map(|argument| match argument {
                    Argument::Value(value) => format!(", {}", self.text(*value)),
                    Argument::Reference(place) => format!(", {}", self.place(place)),
                });
                format!("{name}(faults{})", passed.collect::<String>())
            }
            Operation::Len(whole, axis) => format!("{}.len({axis})", self.text(*whole)),
            Operation::Read(element) => self.access("read", element, None),
            Operation::Atomic(op, element, value) => {
                let method = match op {
                    AtomicOp::Add => "fetch_add",
                    AtomicOp::Min => "fetch_min",
                    AtomicOp::Max => "fetch_max",
                };
                self.access(method, element, Some(*value))
            }
            Operation::SharedAtomic(op, place, value) => {
                format!("atomic{op:?}(&{}, {})", self.place(place), self.text(*value))
            }
            Operation::Shuffle(variable, thread) => {
                format!("shuffle({}, {})", self.variable(variable.0), self.text(*thread))
            }
            Operation::Sample(texture, point) => {
                format!("{}.sample({{{{{}}}}})", self.text(*texture), self.all(point).join(", "))
            }
            // The remainder changes nothing, but lets the compiler drop the checks of indices into shared arrays.
            Operation::Thread => format!("usize(threadIdx.x % {})", self.threads()),
            Operation::Faulted => "(faults.code != 0)".into(),
        }
    }
}

fn binary(op: BinaryOp, ty: Scalar, x: &str, y: &str) -> String {
    let symbol = op.symbol();
    // C++ wraps only in unsigned types, and computes narrower ones as `int`.
    let wide = if ty.size() < Scalar::U32.size() { Scalar::U32 } else { ty.unsigned() };
    match op {
        BinaryOp::Rem if ty.is_float() => format!("::fmod({x}, {y})"),
        _ if op.is_comparison() || ty.is_float() || ty == wide => format!("({x} {symbol} {y})"),
        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl => {
            wrapped(ty, &format!("{wide}({x}) {symbol} {wide}({y})"))
        }
        _ => wrapped(ty, &format!("{x} {symbol} {y}")),
    }
}

/// Converts as C does. NVIDIA's assembler does not wrap a 16-bit negation, so that −(−32768) is 32768 once it is
/// widened. It must therefore see only 32-bit arithmetic.
fn wrapped(ty: Scalar, value: &str) -> String {
    match ty {
        Scalar::I16 | Scalar::U16 => format!("{ty}(opaque(u32({value})))"),
        _ => format!("{ty}({value})"),
    }
}

fn call_math(math: Math, ty: Scalar, arguments: &str) -> String {
    let name = match math {
        Math::ReverseBits => return format!("{ty}(reverse_bits({}({arguments})))", ty.unsigned()),
        _ if math.counts_bits() => {
            return format!("{}({}({arguments}))", math.name(), ty.unsigned());
        }
        Math::Abs => "fabs",
        Math::RoundTiesEven => "rint",
        Math::MulAdd => "fma",
        Math::ExpM1 => "expm1",
        Math::Ln => "log",
        Math::Ln1p => "log1p",
        Math::LogGamma => "lgamma",
        Math::Powf => "pow",
        _ => math.name(),
    };
    format!("::{name}({arguments})")
}

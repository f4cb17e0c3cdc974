//! Prints one of the IR's functions.

use super::{EXACT, Printer, Style, stem};
use anyaccel_core::ir::{
    Argument, BinaryOp, Element, ExpressionId, FaultKind, Function, FunctionId, Operation, Ordered,
    Place, Root, Scalar, Space, Statement, Step, Type, VariableId, statements,
};
use anyaccel_core::kernel::Fault;
use anyaccel_kernels::Substitute;
use std::collections::HashSet;

const INDENT: &str = "    ";
/// A compiler does not follow the parts of a larger value.
const MAX_REGISTER_BYTES: usize = 512;

fn is_resource(ty: &Type) -> bool {
    matches!(ty, Type::Tensor(..) | Type::Texture(..))
}

impl Printer<'_> {
    /// The name of a function whose tensors and textures are these of the launch's arguments, in order.
    pub(super) fn function(
        &mut self,
        id: FunctionId,
        resources: Vec<usize>,
        style: Style,
    ) -> String {
        let is_lenient = id.0 >= self.own_functions && Substitute::is_lenient(&self.module[id]);
        let style = if is_lenient { Style { is_relaxed: true, is_rough: true } } else { style };
        let key = (id, resources, style);
        if let Some(name) = self.instances.get(&key) {
            return name.clone();
        }
        let function = self.module[id].clone();
        let name = format!("{}_d{}", stem(function.name), self.instances.len());
        self.instances.insert(key.clone(), name.clone());
        let (ordered, mut is_used) =
            (function.ordered(&self.effects), vec![false; function.expressions.len()]);
        // Backwards, so that what only unused values need is unused too.
        for statement in function.statements().collect::<Vec<_>>().into_iter().rev() {
            if !matches!(statement, Statement::Let(id) if !is_used[id.0] && !has_effect(&function[*id].operation))
            {
                statement.operands(&function).into_iter().for_each(|id| is_used[id.0] = true);
            }
        }
        let mut body = Body {
            printer: self,
            id,
            function: &function,
            resources: &key.1,
            style,
            is_used,
            guards: guards(&function),
            lines: String::new(),
            depth: 1,
        };
        let parameters = body.declare();
        body.block(&ordered);
        let result = body.printer.type_name(&function.result);
        if !matches!(function.body.last(), Some(Statement::Return(_))) {
            body.line(format!("return {result}();"));
        }
        let lines = body.lines;
        self.definitions += &format!("fn {name}({parameters}) -> {result} {{\n{lines}}}\n\n");
        name
    }
}

fn has_effect(operation: &Operation) -> bool {
    matches!(
        operation,
        Operation::Call(..)
            | Operation::Read(_)
            | Operation::Atomic(..)
            | Operation::SharedAtomic(..)
    )
}

/// The conditions that are checked, that end loops or that guard tensors, and their parts.
fn guards(function: &Function) -> HashSet<ExpressionId> {
    let is_guarded = |statement: &Statement| match statement {
        Statement::Let(id) => {
            matches!(function[*id].operation, Operation::Read(_) | Operation::Atomic(..))
        }
        _ => matches!(statement, Statement::Break | Statement::Write(..)),
    };
    let conditions = function.statements().filter_map(|statement| match statement {
        Statement::Check(condition, ..) => Some(*condition),
        Statement::If(condition, then, _) => statements(then).any(is_guarded).then_some(*condition),
        _ => None,
    });
    let (mut waiting, mut all): (Vec<_>, _) = (conditions.collect(), HashSet::new());
    while let Some(id) = waiting.pop() {
        match function[id].operation {
            _ if !all.insert(id) => {}
            Operation::Unary(_, x) => waiting.push(x),
            Operation::Binary(BinaryOp::And | BinaryOp::Or, x, y) => waiting.extend([x, y]),
            _ => {}
        }
    }
    all
}

/// One function in progress.
struct Body<'a, 'p> {
    printer: &'a mut Printer<'p>,
    id: FunctionId,
    function: &'a Function,
    resources: &'a [usize],
    style: Style,
    is_used: Vec<bool>,
    guards: HashSet<ExpressionId>,
    lines: String,
    depth: usize,
}

impl<'a> Body<'a, '_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.lines.extend(std::iter::repeat_n(INDENT, self.depth).chain([line.as_ref(), "\n"]));
    }

    /// Declares the variables, and gives the list of parameters.
    fn declare(&mut self) -> String {
        for (position, variable) in self.function.variables.iter().enumerate() {
            if variable.space != Space::Shared {
                let (name, ty) = (self.variable(position), self.printer.type_name(&variable.ty));
                self.line(format!("var {name}: {ty};"));
            }
        }
        let values =
            self.function.parameters.iter().enumerate().filter(|(_, own)| !is_resource(&own.ty));
        let parameters = values.map(|(position, parameter)| {
            let (name, ty) = (self.parameter(position), self.printer.type_name(&parameter.ty));
            if parameter.is_reference {
                format!("{name}: ptr<function, {ty}>")
            } else {
                format!("{name}: {ty}")
            }
        });
        parameters.collect::<Vec<_>>().join(", ")
    }

    fn parameter(&self, position: usize) -> String {
        format!("{}_p{position}", stem(self.function.parameters[position].name))
    }

    fn variable(&mut self, position: usize) -> String {
        let variable = &self.function.variables[position];
        let name = format!("{}_v{position}", stem(variable.name));
        if variable.space != Space::Shared {
            return name;
        }
        let is_in_words = self.is_in_words(Root::Variable(VariableId(position)));
        self.printer.shared_variable(format!("{name}_of{}", self.id.0), &variable.ty, is_in_words)
    }

    /// Whether a shared variable has atomics for its 32-bit integers, and a word for each `bool`. WGSL updates only
    /// atomics, and naga gives a `bool` a stride of one byte, which NVIDIA's driver cannot address.
    fn is_in_words(&self, root: Root) -> bool {
        let Root::Variable(id) = root else { return false };
        let is_updated = |own: &Operation| matches!(own, Operation::SharedAtomic(_, place, _) if place.root == root);
        let variable = &self.function.variables[id.0];
        variable.space == Space::Shared
            && (super::types::has_bool(&variable.ty)
                || self.function.expressions.iter().any(|own| is_updated(&own.operation)))
    }

    /// The launch's argument that a tensor or a texture is.
    fn resource(&self, id: ExpressionId) -> usize {
        let Operation::Parameter(position) = self.function[id].operation else {
            unreachable!("only a parameter is a tensor")
        };
        self.resources
            [self.function.parameters[..position].iter().filter(|own| is_resource(&own.ty)).count()]
    }

    fn nested(&mut self, opening: impl AsRef<str>, block: &[Ordered<'_>]) {
        self.line(opening);
        self.depth += 1;
        self.block(block);
        self.depth -= 1;
    }

    fn block(&mut self, block: &[Ordered<'_>]) {
        for statement in block {
            let last_line = match statement {
                Ordered::Simple(statement) => self.simple(statement),
                Ordered::If(condition, then, otherwise) => {
                    let condition = self.text(*condition);
                    self.nested(format!("if {condition} {{"), then);
                    if !otherwise.is_empty() {
                        self.nested("} else {", otherwise);
                    }
                    Some("}".into())
                }
                Ordered::Loop(body) => {
                    self.nested("loop {", body);
                    Some("}".into())
                }
                Ordered::Barrier(done) if done.writes_tensors() => {
                    Some("storageBarrier(); workgroupBarrier();".into())
                }
                Ordered::Barrier(_) => Some("workgroupBarrier();".into()),
                Ordered::ShareFaults => Some(self.printer.share_faults()),
            };
            last_line.into_iter().for_each(|line| self.line(line));
        }
    }

    fn simple(&mut self, statement: &Statement) -> Option<String> {
        Some(match statement {
            Statement::Let(id) => self.define(*id)?,
            Statement::Store(place, value) => {
                let (target, text) = (self.place(place), self.text(*value));
                match self.is_in_words(place.root) {
                    true => self.printer.atomic_store(&self.function[*value].ty, &target, &text),
                    false => format!("{target} = {text};"),
                }
            }
            Statement::Write(element, value) => {
                let writer = self.printer.writer(self.tensor(element));
                self.access(&writer, element, Some(*value)) + ";"
            }
            Statement::Check(..) if self.printer.is_trusted => return None,
            Statement::Check(condition, kind, line) => {
                format!(
                    "check({}, {}u); // line {line}",
                    self.text(*condition),
                    Fault::new(*kind, *line).0
                )
            }
            Statement::Break => "break;".into(),
            Statement::Continue => "continue;".into(),
            Statement::Return(value) => format!("return {};", self.text(*value)),
            Statement::Clear(id) => {
                let (name, is_in_words) =
                    (self.variable(id.0), self.is_in_words(Root::Variable(*id)));
                self.printer.clear(&name, &self.function.variables[id.0].ty, is_in_words)
            }
            Statement::If(..) | Statement::Loop(_) | Statement::Phase(_) => return None,
        })
    }

    /// The statements that evaluate an expression, if it matters.
    fn define(&mut self, id: ExpressionId) -> Option<String> {
        let (expression, name) = (&self.function[id], self.text(id));
        if !self.is_used[id.0] && !has_effect(&expression.operation) {
            return None;
        }
        Some(match &expression.operation {
            Operation::Select(condition, then, otherwise) if expression.ty.scalar().is_none() => {
                let [condition, then, otherwise] =
                    [condition, then, otherwise].map(|own| self.text(*own));
                format!("var {name} = {otherwise}; if {condition} {{ {name} = {then}; }}")
            }
            Operation::Call(callee, arguments) => self.call(&name, *callee, arguments),
            _ => format!("let {name} = {};", self.formula(id)),
        })
    }

    /// WGSL has no pointers to parts of variables, so those are copied in and out. No argument overlaps another.
    fn call(&mut self, name: &str, callee: FunctionId, arguments: &[Argument]) -> String {
        let (mut passed, mut resources, mut before, mut after) =
            (Vec::new(), Vec::new(), String::new(), String::new());
        for (position, argument) in arguments.iter().enumerate() {
            match argument {
                Argument::Value(id) if is_resource(&self.function[*id].ty) => {
                    resources.push(self.resource(*id))
                }
                Argument::Value(id) => passed.push(self.text(*id)),
                Argument::Reference(place) if place.path.is_empty() => {
                    passed.push(format!("&{}", self.place(place)))
                }
                Argument::Reference(place) => {
                    let (copy, place) = (format!("{name}_c{position}"), self.place(place));
                    before += &format!("var {copy} = {place}; ");
                    after += &format!(" {place} = {copy};");
                    passed.push(format!("&{copy}"));
                }
            }
        }
        let function = self.printer.function(callee, resources, self.style);
        format!("{before}let {name} = {function}({});{after}", passed.join(", "))
    }

    /// An expression's name, or its formula if it needs no `Let`.
    fn text(&mut self, id: ExpressionId) -> String {
        match &self.function[id] {
            own if own.operation.is_given() => self.formula(id),
            own => format!("{}_e{}", stem(own.name.unwrap_or_default()), id.0),
        }
    }

    fn all(&mut self, ids: &[ExpressionId]) -> Vec<String> {
        ids.iter().map(|id| self.text(*id)).collect()
    }

    /// A `usize` that is known to be small, as a `u32`.
    fn index(&mut self, id: ExpressionId) -> String {
        let index = self.text(id);
        self.printer.convert([Scalar::Usize, Scalar::U32], &index, self.style)
    }

    fn place(&mut self, place: &Place) -> String {
        let (mut text, mut ty) = match place.root {
            Root::Variable(id) => (self.variable(id.0), &self.function.variables[id.0].ty),
            Root::Reference(position) => {
                (format!("(*{})", self.parameter(position)), &self.function.parameters[position].ty)
            }
        };
        for step in &place.path {
            let (suffix, position) = match *step {
                Step::Part(position) => (self.printer.member(ty, position), position),
                Step::Item(index) => (format!("[{}]", self.index(index)), 0),
            };
            (text, ty) = (text + &suffix, ty.part(position).map_or(ty, |(part, _)| part));
        }
        text
    }

    /// The launch's argument, the type of its elements, and its number of axes.
    fn tensor(&self, element: &Element) -> (usize, &'a Type, usize) {
        let Type::Tensor(ty, rank) = &self.function[element.tensor].ty else {
            unreachable!("the IR is valid")
        };
        (self.resource(element.tensor), ty, *rank)
    }

    fn access(&mut self, function: &str, element: &Element, value: Option<ExpressionId>) -> String {
        let arguments = self.all(&element.index.iter().copied().chain(value).collect::<Vec<_>>());
        format!(
            "{function}({}u, {})",
            Fault::new(FaultKind::Index, element.line).0,
            arguments.join(", ")
        )
    }

    /// NVIDIA's compiler fails on the three-way comparison that it makes of two plain ones, and gets a saturating 64-bit
    /// sum wrong. So it may recognise only the comparisons that are guards, from which it learns much.
    fn hides_order(&self, id: ExpressionId) -> bool {
        use BinaryOp::{Ge, Gt, Le, Lt};
        let Operation::Binary(Lt | Le | Gt | Ge, x, _) = self.function[id].operation else {
            return false;
        };
        !self.style.is_relaxed
            && self.function[x].ty.scalar().is_some_and(Scalar::is_integer)
            && !self.guards.contains(&id)
    }

    fn formula(&mut self, id: ExpressionId) -> String {
        let (function, style) = (self.function, self.style);
        let (ty, scalar) = (&function[id].ty, |id: &ExpressionId| {
            function[*id].ty.scalar().unwrap_or(Scalar::Bool)
        });
        match &function[id].operation {
            Operation::Constant(bits) => self.printer.constant(scalar(&id), *bits, style),
            Operation::Zero if ty.scalar().is_some() => {
                self.printer.constant(scalar(&id), 0, style)
            }
            // A compiler that saw a float's zero could turn its product with NaN into zero.
            Operation::Zero if !style.is_relaxed && ty.size() <= MAX_REGISTER_BYTES => {
                self.printer.literal(ty, &vec![0; ty.size()])
            }
            Operation::Zero => self.printer.type_name(ty) + "()",
            Operation::Parameter(position) => self.parameter(*position),
            Operation::Compose(parts) => {
                format!("{}({})", self.printer.type_name(ty), self.all(parts).join(", "))
            }
            Operation::Repeat(item) => {
                format!(
                    "{}({})",
                    self.printer.type_name(ty),
                    vec![self.text(*item); ty.part_count()].join(", ")
                )
            }
            Operation::Part(whole, position) => {
                self.text(*whole) + &self.printer.member(&function[*whole].ty, *position)
            }
            Operation::Item(array, index) => {
                format!("{}[{}]", self.text(*array), self.index(*index))
            }
            Operation::Load(place) => match (self.place(place), self.is_in_words(place.root)) {
                (text, true) => self.printer.atomic_load(ty, &text),
                (text, false) => text,
            },
            Operation::Unary(op, x) => {
                let text = self.text(*x);
                self.printer.unary(*op, scalar(x), &text, style)
            }
            Operation::Binary(op, x, y) => {
                let mut texts = self.all(&[*x, *y]);
                if self.hides_order(id) {
                    texts[0] = self.printer.hidden(scalar(x), &texts[0]);
                }
                // A long division has a branch, which hides even a power of two from the compiler.
                let (op, y) = match (*op, scalar(x), &function[*y].operation) {
                    (BinaryOp::Div, Scalar::Usize | Scalar::U64, Operation::Constant(y))
                        if y.is_power_of_two() =>
                    {
                        (BinaryOp::Shr, format!("{}u", y.ilog2()))
                    }
                    (BinaryOp::Rem, ty @ (Scalar::Usize | Scalar::U64), Operation::Constant(y))
                        if y.is_power_of_two() =>
                    {
                        (BinaryOp::And, self.printer.constant(ty, y - 1, style))
                    }
                    _ => (*op, texts.remove(1)),
                };
                self.printer.binary(op, scalar(x), &texts[0], &y, style)
            }
            Operation::Math(math, arguments) => {
                let texts = self.all(arguments);
                self.printer.math(
                    *math,
                    scalar(&arguments[0]),
                    &texts.iter().map(String::as_str).collect::<Vec<_>>(),
                    style,
                )
            }
            Operation::Select(condition, then, otherwise) => {
                format!("select({})", self.all(&[*otherwise, *then, *condition]).join(", "))
            }
            Operation::Convert(x) => {
                let text = self.text(*x);
                self.printer.convert([scalar(x), scalar(&id)], &text, style)
            }
            Operation::Bitcast(x) => {
                let text = self.text(*x);
                self.printer.bitcast([scalar(x), scalar(&id)], &text)
            }
            Operation::Call(..) => unreachable!("a call is a statement"),
            Operation::Len(whole, axis) => self.printer.len(self.resource(*whole), *axis),
            Operation::Read(element) => {
                let reader = self.printer.reader(self.tensor(element));
                self.access(&reader, element, None)
            }
            Operation::Atomic(op, element, value) => {
                let updater = self.printer.updater(self.tensor(element), *op, self.is_used[id.0]);
                self.access(&updater, element, Some(*value))
            }
            Operation::SharedAtomic(op, place, value) => {
                format!(
                    "bitcast<u32>(atomic{op:?}(&{}, bitcast<{ty}>({})))",
                    self.place(place),
                    self.text(*value)
                )
            }
            Operation::Shuffle(variable, thread) => {
                format!(
                    "{}({}, {})",
                    self.printer.shuffler(ty),
                    self.variable(variable.0),
                    self.index(*thread)
                )
            }
            Operation::Sample(texture, point) => {
                let sample = Substitute::Sample(point.len(), ty.part_count().max(1));
                let sampler = self.printer.substitute(sample, vec![self.resource(*texture)], EXACT);
                let channel = if ty.scalar().is_some() { "[0]" } else { "" };
                format!("{sampler}(array({})){channel}", self.all(point).join(", "))
            }
            Operation::Thread => {
                self.printer.convert([Scalar::U32, Scalar::Usize], "thread", style)
            }
            Operation::Faulted => "(fault != 0u)".into(),
        }
    }
}

//! Expressions and places.

use super::builder::{Merge, Value};
use super::{Lowering, Operand, type_in};
use crate::gaps::Gap;
use crate::syntax::{Constructor, Member, Node, Target};
use anyaccel_core::ir::{
    Argument, AtomicOp, BinaryOp, Element, FaultKind, Operation, Place, Scalar, Space, Statement,
    Step, Type,
};

/// The position of a field or an item.
pub(super) fn position(ty: &Type, member: Member) -> usize {
    match (member, ty) {
        (Member::Position(position), _) => position,
        (Member::Name(name), Type::Struct(own)) => {
            own.fields.iter().position(|field| field.name == name).unwrap_or(usize::MAX)
        }
        (Member::Name(_), _) => usize::MAX,
    }
}

/// A part of a place. The index is in bounds.
pub(super) fn item(place: &Place, index: Value<'_>, line: u32) -> Place {
    let step = index.bits().map_or(Step::Item(index.id), |position| Step::Part(position as usize));
    Place { root: place.root, path: place.path.iter().copied().chain([step]).collect(), line }
}

impl<'b> Lowering<'b> {
    pub(super) fn value(&self, node: &Node) -> Value<'b> {
        let builder = self.builder;
        match *node {
            _ if !builder.is_reachable.get() => builder.unit(),
            Node::Literal(gap) => self.literal(gap),
            Node::Variable(_) | Node::Field(..) | Node::Index(..) => match self.operand(node) {
                Operand::Value(value) => value,
                Operand::Place(place) => self.load(&place),
            },
            Node::Unary(op, x) => self.unary(op, self.value(x)),
            Node::Binary(op, x, y, line) => self.binary(op, self.value(x), self.value(y), line),
            Node::And(x, y) => self.short_circuit(BinaryOp::And, self.value(x), y),
            Node::Or(x, y) => self.short_circuit(BinaryOp::Or, self.value(x), y),
            Node::Construct(constructor, ty, nodes) => {
                self.construct(constructor, type_in(&self.gaps[ty]), &self.values(nodes))
            }
            Node::Struct(ty, fields, rest) => {
                let ty = type_in(&self.gaps[ty]);
                let mut parts = vec![None; ty.part_count()];
                for (member, node) in fields {
                    let value = self.value(node);
                    parts.get_mut(position(&ty, *member)).map(|part| part.replace(value));
                }
                let rest = rest.map_or_else(|| builder.unit(), |rest| self.value(rest));
                builder.compose(
                    ty,
                    (0..)
                        .zip(parts)
                        .map(|(position, part)| part.unwrap_or_else(|| rest.part(position))),
                )
            }
            Node::Method("len", [whole], _) => self.len(self.operand(whole)),
            Node::Method(name, nodes, line) => self.method(name, &self.values(nodes), line),
            Node::Call(gap, nodes) => {
                let arguments = nodes.iter().map(|node| match node {
                    Node::Borrow(place) => Argument::Reference(self.place(place)),
                    _ => Argument::Value(self.value(node).id),
                });
                let Gap::Helper(definition) = self.gaps[gap] else {
                    return self.unknown("a helper");
                };
                self.call(definition, arguments.collect())
            }
            Node::Assign(target, value, line) => {
                self.assign(target, self.value(value), line);
                builder.unit()
            }
            Node::Update(op, target, value, line) => {
                let (value, place) = (self.value(value), Place { line, ..self.place(target) });
                builder.store(&place, self.binary(op, builder.load(&place), value, line));
                builder.unit()
            }
            Node::Shared(..)
            | Node::PerThread(..)
            | Node::Phase(_)
            | Node::Reduce(..)
            | Node::ReduceGroups(..)
            | Node::SharedAtomic(..)
            | Node::Scan(..)
            | Node::MultiplyAdd(..) => self.block_operation(node),
            _ => self.control(node),
        }
    }

    /// `&&` or `||`. Without a branch, a GPU's compiler can use both conditions to drop later bounds checks.
    fn short_circuit(&self, op: BinaryOp, x: Value<'b>, y: &Node) -> Value<'b> {
        let (builder, result, mut right) = (self.builder, Merge::default(), x);
        let is_needed = if op == BinaryOp::And { x } else { !x };
        if let Some(truth) = is_needed.bits() {
            return if truth != 0 { self.value(y) } else { x };
        }
        let (mut evaluation, ends) = builder.nested(|| right = self.value(y));
        if builder.has_no_effect(&evaluation) {
            evaluation.into_iter().for_each(|statement| builder.push(statement));
            return x.binary(op, right);
        }
        result.give(x);
        if ends {
            evaluation.extend(builder.nested(|| result.give(right)).0);
        }
        builder.push(Statement::If(is_needed.id, evaluation, Vec::new()));
        result.take(builder)
    }

    pub(super) fn values(&self, nodes: &[Node]) -> Vec<Value<'b>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    pub(super) fn literal(&self, gap: usize) -> Value<'b> {
        match &self.gaps[gap] {
            Gap::Literal(value) => self.builder.literal(&value.ir_type(), value.bytes()),
            _ => self.unknown("a literal"),
        }
    }

    pub(super) fn load(&self, place: &Place) -> Value<'b> {
        let value = self.builder.load(place);
        // No thread may start the next phase's writes until all have read.
        if self.builder.space_of(place) == Space::Shared && !self.is_in_phase.get() {
            self.builder.push(Statement::Phase(Vec::new()));
        }
        value
    }

    fn type_of(&self, operand: &Operand<'b>) -> Type {
        match operand {
            Operand::Value(value) => value.ty(),
            Operand::Place(place) => self.builder.type_of(place),
        }
    }

    /// Follows fields and indices without reading the whole that they are parts of.
    fn operand(&self, node: &Node) -> Operand<'b> {
        let (whole, index, line) = match *node {
            Node::Variable(variable) => return self.variable(variable),
            Node::Field(whole, member) => {
                let whole = self.operand(whole);
                let line = if let Operand::Place(place) = &whole { place.line } else { 0 };
                let index = self.builder.index(position(&self.type_of(&whole), member));
                (whole, index, line)
            }
            Node::Index(whole, index, line) => {
                let (whole, index) = (self.operand(whole), self.value(index));
                if let (Operand::Value(tensor), Type::Tensor(ty, _)) =
                    (&whole, self.type_of(&whole))
                {
                    return Operand::Value(
                        self.builder
                            .add((*ty).clone(), Operation::Read(element(*tensor, index, line))),
                    );
                }
                let is_inside = match self.unit.is_trusted && index.bits().is_none() {
                    true => self.builder.truth(true),
                    false => index.lt(self.builder.index(self.type_of(&whole).part_count())),
                };
                self.builder.check(is_inside, FaultKind::Index, line);
                (whole, is_inside.select(index, index.zero()), line)
            }
            _ => return Operand::Value(self.value(node)),
        };
        match whole {
            Operand::Value(whole) => Operand::Value(whole.item(index)),
            Operand::Place(whole) => Operand::Place(item(&whole, index, line)),
        }
    }

    pub(super) fn place(&self, node: &Node) -> Place {
        match self.operand(node) {
            Operand::Place(place) => place,
            Operand::Value(_) => self.builder.hold("unknown", self.unknown("a place")),
        }
    }

    fn assign(&self, target: &Target, value: Value<'b>, line: u32) {
        match target {
            Target::Place(node) => self.builder.store(&Place { line, ..self.place(node) }, value),
            Target::Parts(targets) => targets
                .iter()
                .zip(value.parts())
                .for_each(|(own, part)| self.assign(own, part, line)),
        }
    }

    fn construct(&self, constructor: Constructor, ty: Type, values: &[Value<'b>]) -> Value<'b> {
        match (constructor, values) {
            (Constructor::Compose, _) | (Constructor::FromParts, _) if ty.scalar().is_none() => {
                self.builder.compose(ty, values.iter().copied())
            }
            (Constructor::FromParts, &[re, _]) => re,
            (Constructor::Repeat, &[item]) if item.bits() == Some(0) => {
                self.builder.add(ty, Operation::Zero)
            }
            (Constructor::Repeat, &[item]) => self.builder.add(ty, Operation::Repeat(item.id)),
            (Constructor::Convert, &[x]) => super::numbers::convert(x, &ty),
            (Constructor::FromBits, &[x]) => x.bitcast(ty.scalar().unwrap_or(Scalar::Bool)),
            (Constructor::FromPolar, &[radius, angle]) => {
                self.complex_helper("from_polar", &[radius, angle])
            }
            (Constructor::Cis, &[angle]) => {
                self.complex_helper("from_polar", &[angle.float(1.0), angle])
            }
            _ => self.unknown("a constructor"),
        }
    }

    fn shape(&self, whole: Value<'b>, rank: usize) -> impl Iterator<Item = Value<'b>> {
        (0..rank).map(move |axis| whole.builder.add(Scalar::Usize, Operation::Len(whole.id, axis)))
    }

    fn len(&self, whole: Operand<'b>) -> Value<'b> {
        match (self.type_of(&whole), whole) {
            (Type::Tensor(_, rank), Operand::Value(tensor)) => self
                .shape(tensor, rank)
                .reduce(|count, len| count * len)
                .unwrap_or_else(|| self.builder.index(1)),
            (array, _) => self.builder.index(array.part_count()),
        }
    }

    fn method(&self, name: &'static str, values: &[Value<'b>], line: u32) -> Value<'b> {
        let (builder, Some((&receiver, arguments))) = (self.builder, values.split_first()) else {
            return self.unknown(name);
        };
        let result = match (receiver.ty(), name, arguments) {
            (Type::Tensor(_, rank) | Type::Texture(rank, _), "shape", []) => Some(
                builder.compose(Type::from(Scalar::Usize).array(rank), self.shape(receiver, rank)),
            ),
            (Type::Texture(_, channels), "sample", [point]) => Some(builder.add(
                Type::sample(channels),
                Operation::Sample(receiver.id, point.parts().map(|x| x.id).collect()),
            )),
            (Type::Tensor(ty, _), "get", &[index]) => {
                Some(builder.add((*ty).clone(), Operation::Read(element(receiver, index, line))))
            }
            (Type::Tensor(..), "set", &[index, value]) => {
                builder.push(Statement::Write(element(receiver, index, line), value.id));
                Some(builder.unit())
            }
            (Type::Tensor(..), _, &[index, value]) => {
                let op = match name {
                    "fetch_add" => AtomicOp::Add,
                    "fetch_min" => AtomicOp::Min,
                    _ => AtomicOp::Max,
                };
                Some(builder.add(
                    value.ty(),
                    Operation::Atomic(op, element(receiver, index, line), value.id),
                ))
            }
            (Type::Scalar(_), ..) => self.scalar_method(name, receiver, arguments, line),
            _ => self.complex_method(name, receiver, arguments),
        };
        result.unwrap_or_else(|| self.unknown(name))
    }
}

/// `index` is an array, or for one axis a bare number.
fn element(tensor: Value<'_>, index: Value<'_>, line: u32) -> Element {
    let index = if index.ty().scalar().is_some() {
        vec![index.id]
    } else {
        index.parts().map(|own| own.id).collect()
    };
    Element { tensor: tensor.id, index, line }
}

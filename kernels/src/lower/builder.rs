//! Appends statements to a function, folding constants as it goes.
//!
//! Nothing here fails. rustc has checked the source, and the IR's validator catches any mistake of ours.

use super::bounds::Bounds;
use anyaccel_core::ir::{
    self, BinaryOp, Block, Expression, ExpressionId, FaultKind, Function, Math, Operation, Place,
    Root, Scalar, Space, Statement, Step, Type, UnaryOp, VariableId, evaluate,
};
use std::cell::{Cell, RefCell};

pub(super) struct Builder {
    /// Its body is the block in hand.
    function: RefCell<Function>,
    bounds: RefCell<Bounds>,
    /// A user's kernel must give the same bits for a constant as for a variable, so it leaves those to the device.
    folds_functions: bool,
    /// Statements that nothing can reach are dropped, since their types need not fit.
    pub is_reachable: Cell<bool>,
}

/// An expression. Its operators are the IR's own, with no checks and no half precision.
#[derive(Clone, Copy)]
pub(super) struct Value<'b> {
    pub builder: &'b Builder,
    pub id: ExpressionId,
}

/// How far a function had been built.
pub(super) struct Mark {
    expressions: usize,
    variables: usize,
    statements: usize,
    is_reachable: bool,
}

impl Builder {
    pub(super) fn new(function: Function, folds_functions: bool) -> Self {
        Self {
            function: RefCell::new(function),
            bounds: RefCell::default(),
            folds_functions,
            is_reachable: Cell::new(true),
        }
    }

    pub(super) fn finish(self) -> Function {
        self.function.into_inner()
    }

    pub(super) fn has_block(&self) -> bool {
        self.function.borrow().threads.is_some()
    }

    pub(super) fn mark(&self) -> Mark {
        let Function { expressions, variables, body, .. } = &*self.function.borrow();
        Mark {
            expressions: expressions.len(),
            variables: variables.len(),
            statements: body.len(),
            is_reachable: self.is_reachable.get(),
        }
    }

    /// Forgets what has been added to the block in hand since then.
    pub(super) fn go_back_to(&self, mark: Mark) {
        let function = &mut *self.function.borrow_mut();
        function.expressions.truncate(mark.expressions);
        function.variables.truncate(mark.variables);
        function.body.truncate(mark.statements);
        self.bounds.borrow_mut().truncate(mark.expressions);
        self.is_reachable.set(mark.is_reachable);
    }

    /// Constants do not count.
    pub(super) fn expressions_since(&self, mark: &Mark) -> usize {
        let added = &self.function.borrow().expressions[mark.expressions..];
        added.iter().filter(|own| !own.operation.is_given()).count()
    }

    /// Whether one of a thread's own arrays has had an index that is no constant.
    pub(super) fn has_indexed_own_array_since(&self, mark: &Mark) -> bool {
        let function = self.function.borrow();
        let is_indexed = |place: &Place| {
            function.space_of(place) != Space::Shared
                && place.path.iter().any(|step| matches!(step, Step::Item(_)))
        };
        ir::statements(&function.body[mark.statements..]).any(|statement| match statement {
            Statement::Store(place, _) => is_indexed(place),
            Statement::Let(id) => match &function[*id].operation {
                Operation::Load(place) => is_indexed(place),
                other => matches!(other, Operation::Item(..)),
            },
            _ => false,
        })
    }

    pub(super) fn push(&self, statement: Statement) {
        let jumps =
            matches!(statement, Statement::Break | Statement::Continue | Statement::Return(_));
        if self.is_reachable.get() {
            self.function.borrow_mut().body.push(statement);
            self.is_reachable.set(!jumps);
        }
    }

    pub(super) fn add(&self, ty: impl Into<Type>, operation: Operation) -> Value<'_> {
        let (is_given, id) =
            (operation.is_given(), ExpressionId(self.function.borrow().expressions.len()));
        let expression = Expression { ty: ty.into(), operation, name: None };
        self.bounds.borrow_mut().push(&self.function.borrow(), &expression);
        self.function.borrow_mut().expressions.push(expression);
        if !is_given {
            self.push(Statement::Let(id));
        }
        Value { builder: self, id }
    }

    pub(super) fn constant(&self, ty: Scalar, bits: u64) -> Value<'_> {
        self.add(ty, Operation::Constant(bits))
    }

    pub(super) fn truth(&self, truth: bool) -> Value<'_> {
        self.constant(Scalar::Bool, truth.into())
    }

    pub(super) fn index(&self, index: usize) -> Value<'_> {
        self.constant(Scalar::Usize, index as u64)
    }

    pub(super) fn unit(&self) -> Value<'_> {
        self.add(Type::unit(), Operation::Zero)
    }

    /// The value that `bytes` starts with.
    pub(super) fn literal(&self, ty: &Type, bytes: &[u8]) -> Value<'_> {
        match ty.scalar() {
            Some(scalar) => self.constant(scalar, evaluate::from_bytes(&bytes[..scalar.size()])),
            None if bytes[..ty.size()].iter().all(|&byte| byte == 0) => {
                self.add(ty.clone(), Operation::Zero)
            }
            None => {
                let parts = (0..).map_while(|position| ty.part(position));
                self.compose(
                    ty.clone(),
                    parts.map(|(part, offset)| self.literal(part, &bytes[offset..])),
                )
            }
        }
    }

    pub(super) fn compose<'b>(
        &'b self,
        ty: Type,
        parts: impl IntoIterator<Item = Value<'b>>,
    ) -> Value<'b> {
        let parts: Vec<_> = parts.into_iter().map(|part| part.id).collect();
        self.add(ty, if parts.is_empty() { Operation::Zero } else { Operation::Compose(parts) })
    }

    pub(super) fn variable(&self, name: &'static str, ty: impl Into<Type>, space: Space) -> Place {
        let variables = &mut self.function.borrow_mut().variables;
        variables.push(ir::Variable { name, ty: ty.into(), space });
        Place::whole(Root::Variable(VariableId(variables.len() - 1)))
    }

    /// A new variable that starts with a value.
    pub(super) fn hold(&self, name: &'static str, value: Value<'_>) -> Place {
        let place = self.variable(name, value.ty(), Space::Local);
        self.store(&place, value);
        place
    }

    pub(super) fn type_of(&self, place: &Place) -> Type {
        self.function.borrow().type_of(place).cloned().unwrap_or_else(Type::unit)
    }

    pub(super) fn space_of(&self, place: &Place) -> Space {
        self.function.borrow().space_of(place)
    }

    pub(super) fn load(&self, place: &Place) -> Value<'_> {
        self.add(self.type_of(place), Operation::Load(place.clone()))
    }

    pub(super) fn store(&self, place: &Place, value: Value<'_>) {
        self.push(Statement::Store(place.clone(), value.id));
    }

    pub(super) fn check(&self, condition: Value<'_>, kind: FaultKind, line: u32) {
        if condition.bits() != Some(1) {
            self.push(Statement::Check(condition.id, kind, line));
        }
    }

    /// The statements that `work` adds, and whether their end can be reached.
    pub(super) fn nested(&self, work: impl FnOnce()) -> (Block, bool) {
        let (outer, is_reachable) =
            (std::mem::take(&mut self.function.borrow_mut().body), self.is_reachable.get());
        work();
        (
            std::mem::replace(&mut self.function.borrow_mut().body, outer),
            self.is_reachable.replace(is_reachable),
        )
    }

    /// Whether the statements only compute values from the thread's own, so that running them does no harm.
    pub(super) fn has_no_effect(&self, block: &Block) -> bool {
        let function = self.function.borrow();
        block.iter().all(|statement| {
            let Statement::Let(id) = statement else { return false };
            match &function[*id].operation {
                Operation::Load(place) => function.space_of(place) != Space::Shared,
                Operation::Part(..) | Operation::Len(..) | Operation::Convert(_) => true,
                Operation::Unary(..) | Operation::Binary(..) | Operation::Select(..) => true,
                _ => false,
            }
        })
    }

    pub(super) fn branch(
        &self,
        condition: Value<'_>,
        then: impl FnOnce(),
        otherwise: impl FnOnce(),
    ) {
        match condition.bits() {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => self.join(condition, [self.nested(then), self.nested(otherwise)]),
        }
    }

    /// Adds a branch between two [`nested`](Self::nested) blocks.
    pub(super) fn join(&self, condition: Value<'_>, [then, otherwise]: [(Block, bool); 2]) {
        self.push(Statement::If(condition.id, then.0, otherwise.0));
        self.is_reachable.set(then.1 || otherwise.1);
    }

    pub(super) fn when(&self, condition: Value<'_>, then: impl FnOnce()) {
        self.branch(condition, then, || {});
    }

    pub(super) fn repeat(&self, body: impl FnOnce()) {
        self.push(Statement::Loop(self.nested(body).0));
    }

    pub(super) fn break_if(&self, condition: Value<'_>) {
        self.when(condition, || self.push(Statement::Break));
    }

    /// Loops from `start` in steps of `step`, for as long as that is below `end`. The counter must not wrap.
    pub(super) fn count<'b>(
        &'b self,
        [start, end, step]: [Value<'b>; 3],
        body: impl FnOnce(Value<'b>),
    ) {
        let counter = self.hold("next", start);
        self.repeat(|| {
            let current = self.load(&counter);
            self.break_if(current.ge(end));
            self.store(&counter, current + step);
            body(current);
        });
    }
}

impl<'b> Value<'b> {
    fn with<T>(self, look: impl FnOnce(&Expression) -> T) -> T {
        look(&self.builder.function.borrow()[self.id])
    }

    pub(super) fn ty(self) -> Type {
        self.with(|own| own.ty.clone())
    }

    /// Its type, which is a scalar.
    pub(super) fn scalar(self) -> Scalar {
        self.with(|own| own.ty.scalar().unwrap_or(Scalar::Bool))
    }

    /// Its bits, if it is a constant.
    pub(super) fn bits(self) -> Option<u64> {
        self.with(|own| match own.operation {
            Operation::Constant(bits) => Some(bits),
            Operation::Zero => own.ty.scalar().map(|_| 0),
            _ => None,
        })
    }

    /// The greatest that it can be, if it is an unsigned integer.
    pub(super) fn bound(self) -> Option<u64> {
        self.builder.bounds.borrow().of(self.id)
    }

    /// Promises that it is at most `bound` wherever it is used from now on.
    pub(super) fn assume_at_most(self, bound: Option<u64>) {
        bound
            .into_iter()
            .for_each(|bound| self.builder.bounds.borrow_mut().tighten(self.id, bound));
    }

    pub(super) fn name(self, name: &'static str) {
        self.builder.function.borrow_mut().expressions[self.id.0].name.get_or_insert(name);
    }

    /// An integer constant of its type.
    pub(super) fn integer(self, value: i128) -> Self {
        self.builder.constant(self.scalar(), evaluate::from_integer(self.scalar(), value))
    }

    /// A float constant of its type.
    pub(super) fn float(self, value: f64) -> Self {
        self.builder
            .constant(self.scalar(), evaluate::convert(Scalar::F64, self.scalar(), value.to_bits()))
    }

    pub(super) fn zero(self) -> Self {
        self.builder.constant(self.scalar(), 0)
    }

    /// The constant that folding gave, or else a new expression.
    fn folded(self, ty: Scalar, bits: Option<u64>, operation: Operation) -> Self {
        self.builder.add(ty, bits.map_or(operation, Operation::Constant))
    }

    pub(super) fn unary(self, op: UnaryOp) -> Self {
        let bits = self.bits().map(|x| evaluate::unary(op, self.scalar(), x));
        self.folded(self.scalar(), bits, Operation::Unary(op, self.id))
    }

    pub(super) fn binary(self, op: BinaryOp, other: Self) -> Self {
        let ty = self.scalar();
        match (ty, op, self.bits(), other.bits()) {
            (Scalar::Bool, BinaryOp::And, Some(1), _)
            | (Scalar::Bool, BinaryOp::Or, Some(0), _) => other,
            (Scalar::Bool, BinaryOp::And, _, Some(1))
            | (Scalar::Bool, BinaryOp::Or, _, Some(0)) => self,
            (_, BinaryOp::Lt, _, Some(limit))
                if self.bound().is_some_and(|bound| bound < limit) =>
            {
                self.builder.truth(true)
            }
            (.., x, y) => {
                let bits = x.zip(y).map(|(x, y)| evaluate::binary(op, ty, x, y));
                self.folded(
                    if op.is_comparison() { Scalar::Bool } else { ty },
                    bits,
                    Operation::Binary(op, self.id, other.id),
                )
            }
        }
    }

    /// A function of it and of any further arguments.
    pub(super) fn math(self, math: Math, others: &[Self]) -> Self {
        let arguments = [self].iter().chain(others).map(|argument| argument.id).collect();
        let constant = self.bits().filter(|_| self.builder.folds_functions && others.is_empty());
        self.folded(
            if math.counts_bits() { Scalar::U32 } else { self.scalar() },
            constant.map(|x| evaluate::math(math, self.scalar(), [x, 0, 0])),
            Operation::Math(math, arguments),
        )
    }

    pub(super) fn select(self, then: Self, otherwise: Self) -> Self {
        match self.bits() {
            Some(0) => otherwise,
            Some(_) => then,
            None => self.builder.add(then.ty(), Operation::Select(self.id, then.id, otherwise.id)),
        }
    }

    pub(super) fn to(self, ty: Scalar) -> Self {
        if ty == self.scalar() {
            return self;
        }
        self.folded(
            ty,
            self.bits().map(|x| evaluate::convert(self.scalar(), ty, x)),
            Operation::Convert(self.id),
        )
    }

    pub(super) fn bitcast(self, ty: Scalar) -> Self {
        self.folded(ty, self.bits(), Operation::Bitcast(self.id))
    }

    pub(super) fn part(self, position: usize) -> Self {
        let ty = self.ty().part(position).map_or_else(Type::unit, |(ty, _)| ty.clone());
        match self.with(|own| match &own.operation {
            Operation::Compose(parts) => parts.get(position).copied(),
            _ => None,
        }) {
            Some(id) => Self { id, ..self },
            None if self.with(|own| matches!(own.operation, Operation::Zero)) => {
                self.builder.add(ty, Operation::Zero)
            }
            None => self.builder.add(ty, Operation::Part(self.id, position)),
        }
    }

    /// An array's item, at an index that is in bounds.
    pub(super) fn item(self, index: Self) -> Self {
        match (index.bits(), self.ty()) {
            (None, Type::Array(item, _)) => {
                self.builder.add((*item).clone(), Operation::Item(self.id, index.id))
            }
            (position, _) => self.part(position.unwrap_or(0) as usize),
        }
    }

    pub(super) fn parts(self) -> impl Iterator<Item = Self> {
        (0..self.ty().part_count()).map(move |position| self.part(position))
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*; $($comparison:ident $name:ident),*) => {
        $(impl std::ops::$op for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(operators!(@op $op), other)
            }
        })*

        impl Value<'_> {$(
            pub(super) fn $name(self, other: Self) -> Self {
                self.binary(BinaryOp::$comparison, other)
            }
        )*}
    };
    (@op BitAnd) => { BinaryOp::And };
    (@op BitOr) => { BinaryOp::Or };
    (@op $op:ident) => { BinaryOp::$op };
}
operators!(Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bitand, BitOr bitor, Shl shl, Shr shr; Eq eq, Ne ne, Lt lt, Gt gt, Ge ge);

impl std::ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl std::ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}

/// Where the values of several branches meet. It gets its type from the first that is not `()`.
#[derive(Default)]
pub(super) struct Merge(RefCell<Option<Place>>);

impl Merge {
    pub(super) fn give(&self, value: Value<'_>) {
        let (builder, ty) = (value.builder, value.ty());
        if builder.is_reachable.get() && !ty.is_unit() {
            builder.store(
                self.0
                    .borrow_mut()
                    .get_or_insert_with(|| builder.variable("value", ty, Space::Local)),
                value,
            );
        }
    }

    pub(super) fn take<'b>(&self, builder: &'b Builder) -> Value<'b> {
        self.0.take().map_or_else(|| builder.unit(), |place| builder.load(&place))
    }
}

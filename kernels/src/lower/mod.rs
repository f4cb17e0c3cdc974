//! Lowers syntax trees to IR, inferring each type from those of the parameters and the gaps.

mod block;
mod bounds;
mod builder;
mod collective;
mod complex;
mod control;
mod expression;
mod numbers;
mod pattern;

use crate::gaps::{Definition, Description, Gap, Slot};
use crate::language::Kernel;
use anyaccel_core::ir::{self, FunctionId, Module, Operation, Place, Root, Statement, Type};
use anyaccel_core::kernel::{Code, Fault, Program, Row};
use anyaccel_core::ops::{Argument, Family};
use anyaccel_core::{Result, bail};
use builder::{Builder, Value};
use control::Loop;
use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// What backends are given of a kernel.
#[inline]
pub fn program<K: Kernel>() -> Program {
    Program {
        code: Code::Native,
        // SAFETY: a backend passes a row of this launch.
        run: |row| unsafe { K::run(row) }.err().unwrap_or(Fault::NONE),
        ..ir_only(Slot::<K>::NEW)
    }
}

/// A kernel for work that the CPU has its own routine for. It costs no build time for native code.
#[inline]
pub(crate) fn ir_only<K: Kernel>(_: Slot<K>) -> Program {
    Program {
        id: TypeId::of::<K>(),
        name: K::NAME,
        parameters: K::PARAMETERS,
        returns: K::RETURNS,
        family: Family::Kernel,
        is_identity: false,
        threads: K::THREADS,
        weight: K::WEIGHT.saturating_mul(K::THREADS.unwrap_or(1) as u32),
        code: Code::Ir,
        run: interpreted,
        lower: |module, arguments| lower_checked(module, Definition::of::<K>(), arguments),
    }
}

fn interpreted(_: &Row<'_>) -> Fault {
    unreachable!("the CPU interprets a kernel that has only IR")
}

/// [`ir_only`] for an inner loop, which is lowered by [`lower_trusted`].
#[inline]
pub(crate) fn trusted<K: Kernel>(kernel: Slot<K>) -> Program {
    let lower = |module: &mut Module, arguments: Option<&[Argument]>| {
        lower_trusted(module, Definition::of::<K>(), arguments.unwrap_or_default())
    };
    Program { code: Code::TrustedIr, lower, ..ir_only(kernel) }
}

/// Adds functions and their helpers to a module.
pub(crate) fn lower_all<const N: usize>(
    module: &mut Module,
    definitions: [Definition; N],
) -> Result<[FunctionId; N]> {
    lower_in(Unit::default(), module, definitions, &[])
}

fn lower_checked(
    module: &mut Module,
    definition: Definition,
    arguments: Option<&[Argument]>,
) -> Result<FunctionId> {
    let unit = Unit { unrolls: arguments.is_some(), ..Unit::default() };
    lower_in(unit, module, [definition], arguments.unwrap_or_default()).map(|[id]| id)
}

/// [`lower_all`] for our own code that never faults, and writes shared memory before it reads it. Its arrays are not
/// checked or cleared, its constant arguments are folded in, and short loops over constant ranges are unrolled.
pub(crate) fn lower_trusted(
    module: &mut Module,
    definition: Definition,
    arguments: &[Argument],
) -> Result<FunctionId> {
    let unit = Unit { is_trusted: true, ..Unit::default() };
    lower_in(unit, module, [definition], arguments).map(|[id]| id)
}

fn lower_in<const N: usize>(
    unit: Unit,
    module: &mut Module,
    definitions: [Definition; N],
    arguments: &[Argument],
) -> Result<[FunctionId; N]> {
    unit.module.replace(std::mem::take(module));
    let ids = definitions.map(|definition| unit.function(definition, arguments));
    *module = unit.module.into_inner();
    if let Some(what) = unit.unknown.get() {
        bail!(Unsupported, "a bug in anyaccel left `{what}` without IR");
    }
    Ok(ids)
}

/// The functions that have been lowered so far.
#[derive(Default)]
struct Unit {
    is_trusted: bool,
    /// Whether checked code has its loops over arrays unrolled.
    unrolls: bool,
    module: RefCell<Module>,
    known: RefCell<Vec<(TypeId, FunctionId)>>,
    /// Something that the macro accepts and this module does not.
    unknown: Cell<Option<&'static str>>,
}

impl Unit {
    fn function(&self, definition: Definition, arguments: &[Argument]) -> FunctionId {
        if let Some((_, id)) = self.known.borrow().iter().find(|(own, _)| *own == definition.id) {
            return *id;
        }
        let function = self.lower(&(definition.describe)(), arguments);
        let functions = &mut self.module.borrow_mut().functions;
        functions.push(function);
        self.known.borrow_mut().push((definition.id, FunctionId(functions.len() - 1)));
        FunctionId(functions.len() - 1)
    }

    fn lower(
        &self,
        Description { tree, gaps }: &Description,
        arguments: &[Argument],
    ) -> ir::Function {
        let threads = tree
            .threads
            .and_then(|gap| if let Gap::Threads(count) = gaps[gap] { Some(count) } else { None });
        let parameters = tree.parameters.iter().map(|own| ir::Parameter {
            name: own.name,
            ty: type_in(&gaps[own.ty]),
            is_reference: own.is_reference,
        });
        let function = ir::Function {
            name: tree.name,
            parameters: parameters.collect(),
            result: type_in(&gaps[tree.result]),
            threads,
            variables: Vec::new(),
            expressions: Vec::new(),
            body: Vec::new(),
        };
        let builder = Builder::new(function, self.is_trusted);
        let lowering = Lowering {
            unit: self,
            builder: &builder,
            gaps,
            variables: RefCell::new(vec![None; tree.variables]),
            loops: RefCell::default(),
            threads: threads.unwrap_or(1),
            is_in_phase: Cell::new(false),
            scratch: RefCell::default(),
        };
        for (position, own) in tree.parameters.iter().enumerate() {
            match (&own.pattern, arguments.get(position)) {
                (pattern, Some(Argument::Constant(value))) => {
                    lowering.bind(pattern, builder.literal(&value.ir_type(), value.bytes()))
                }
                (&crate::syntax::Pattern::Name(variable, _), _) if own.is_reference => lowering
                    .define(variable, Operand::Place(Place::whole(Root::Reference(position)))),
                _ => lowering.bind(
                    &own.pattern,
                    builder.add(type_in(&gaps[own.ty]), Operation::Parameter(position)),
                ),
            }
        }
        let value = lowering.value(&tree.body);
        if !value.ty().is_unit() {
            builder.push(Statement::Return(value.id));
        }
        drop(lowering);
        builder.finish()
    }
}

fn type_in(gap: &Gap) -> Type {
    if let Gap::Type(ty) = gap { ty.clone() } else { Type::unit() }
}

/// A value, or a place that has not been read yet.
#[derive(Clone)]
enum Operand<'b> {
    Value(Value<'b>),
    Place(Place),
}

/// One function in progress.
struct Lowering<'b> {
    unit: &'b Unit,
    builder: &'b Builder,
    gaps: &'b [Gap],
    /// What each of the tree's variables stands for. One that never changes is only a name for its value.
    variables: RefCell<Vec<Option<Operand<'b>>>>,
    /// Innermost last.
    loops: RefCell<Vec<Rc<Loop>>>,
    threads: usize,
    is_in_phase: Cell<bool>,
    /// The shared arrays that reductions and scans work in, one for each type.
    scratch: RefCell<Vec<Place>>,
}

impl<'b> Lowering<'b> {
    fn define(&self, variable: usize, operand: Operand<'b>) {
        self.variables.borrow_mut()[variable] = Some(operand);
    }

    fn variable(&self, variable: usize) -> Operand<'b> {
        let known = self.variables.borrow()[variable].clone();
        known.unwrap_or_else(|| Operand::Value(self.unknown("a variable")))
    }

    /// Makes the lowering fail, unless nothing reaches this code.
    fn unknown(&self, what: &'static str) -> Value<'b> {
        if self.builder.is_reachable.get() {
            self.unit.unknown.set(Some(what));
        }
        self.builder.unit()
    }

    fn call(&self, definition: Definition, arguments: Vec<ir::Argument>) -> Value<'b> {
        let id = self.unit.function(definition, &[]);
        let result = self.unit.module.borrow()[id].result.clone();
        self.builder.add(result, Operation::Call(id, arguments))
    }
}

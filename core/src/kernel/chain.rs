//! Several launches as one: what each invocation of a fused kernel does, step by step.

use super::{KernelIr, Program, Reducer, ReducerIr, RowReductionIr};
use crate::Result;
use crate::ir::{
    self, Expression, ExpressionId, Function, FunctionId, Module, Operation, Parameter, Place,
    Root, Statement, Type,
};
use smallvec::SmallVec;
use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// A thread forgets its chains when it has seen this many.
const MAX_KNOWN: usize = 1024;

/// Where a step gets one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The launch's argument at this position.
    Argument(usize),
    /// The result of the earlier step at this position.
    Step(usize),
}

/// What a step does with its inputs.
#[derive(Clone, Copy)]
pub enum Action {
    /// Calls an element kernel. Only the last step can fault, or write to an argument.
    Call(Program),
    /// Combines its one input along the launch's last axis, and gives each invocation the result for its row.
    ReduceRow(&'static dyn Reducer),
}

/// One step of a [`Chain`].
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Step {
    pub action: Action,
    pub inputs: SmallVec<[Source; 4]>,
}

/// The structure of a fused kernel, which holds no values and no sizes. Its last step is a call, whose result is the
/// kernel's.
pub struct Chain {
    id: u64,
    steps: Vec<Step>,
    reducer: Option<&'static dyn Reducer>,
    code: OnceLock<Result<Arc<KernelIr>>>,
}

type Structure = (Vec<(TypeId, SmallVec<[Source; 4]>)>, Option<TypeId>);

impl Chain {
    /// The chain of these steps. `reducer` combines what the last one returns.
    pub fn of(steps: Vec<Step>, reducer: Option<&'static dyn Reducer>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        thread_local!(static KNOWN: RefCell<HashMap<Structure, Arc<Chain>>> = RefCell::default());
        let structure = |step: &Step| match step.action {
            Action::Call(program) => (program.id, step.inputs.clone()),
            Action::ReduceRow(reducer) => (reducer.id(), step.inputs.clone()),
        };
        let key = (steps.iter().map(structure).collect(), reducer.map(Reducer::id));
        if let Ok(Some(known)) = KNOWN.try_with(|known| known.borrow().get(&key).cloned()) {
            return known;
        }
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let chain = Arc::new(Self { id, steps, reducer, code: OnceLock::new() });
        // A thread that is ending does without the cache.
        let _ = KNOWN.try_with(|known| {
            let mut known = known.borrow_mut();
            if known.len() == MAX_KNOWN {
                known.clear();
            }
            known.insert(key, chain.clone());
        });
        chain
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// Each comes after those whose results it takes.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether a step reduces rows.
    pub fn reduces_rows(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::ReduceRow(_)))
    }

    /// `program` is the kernel's, and `arguments` how many it has.
    pub(crate) fn ir(&self, program: &Program, arguments: usize) -> Result<Arc<KernelIr>> {
        self.code.get_or_init(|| self.lower(program, arguments).map(Arc::new)).clone()
    }

    fn lower(&self, program: &Program, arguments: usize) -> Result<KernelIr> {
        let unused = Parameter { name: "", ty: Type::unit(), is_reference: false };
        let mut lowering = Lowering {
            steps: &self.steps,
            module: Module::default(),
            lowered: Vec::new(),
            parameters: vec![unused; arguments],
        };
        let reducers = lowering.add_steps()?;
        let mut row_reductions = Vec::new();
        for (position, reducer) in reducers {
            let value = lowering.add_function("row_value", self.steps[position].inputs[0]);
            lowering.add_row_result(position, reducer);
            row_reductions.push(RowReductionIr { value, reducer });
        }
        let entry = lowering.add_function(program.name, Source::Step(self.steps.len() - 1));
        KernelIr::new(program, lowering.module, entry, self.reducer, row_reductions)
    }
}

/// What stands for a step in the IR.
#[derive(Clone, Copy)]
enum Lowered {
    Function(FunctionId),
    /// A row's result, once it has a parameter.
    Parameter(usize),
}

struct Lowering<'a> {
    steps: &'a [Step],
    module: Module,
    /// One for each step.
    lowered: Vec<Lowered>,
    /// One for each argument, and then one for each row reduction so far.
    parameters: Vec<Parameter>,
}

impl Lowering<'_> {
    /// Adds the steps' own functions, whose parameters give the arguments their types. Returns the row reductions.
    fn add_steps(&mut self) -> Result<Vec<(usize, ReducerIr)>> {
        let (mut known, mut reducers) = (HashMap::new(), Vec::new());
        for (position, step) in self.steps.iter().enumerate() {
            let function = match step.action {
                Action::Call(program) => match known.get(&program.id) {
                    Some(&function) => function,
                    None => {
                        *known.entry(program.id).or_insert((program.lower)(&mut self.module, None)?)
                    }
                },
                Action::ReduceRow(reducer) => {
                    let reducer = reducer.lower(&mut self.module)?;
                    reducers.push((position, reducer));
                    reducer.lift
                }
            };
            for (input, parameter) in step.inputs.iter().zip(&self.module[function].parameters) {
                if let Source::Argument(argument) = *input {
                    self.parameters[argument] = parameter.clone();
                }
            }
            self.lowered.push(Lowered::Function(function));
        }
        Ok(reducers)
    }

    fn add_row_result(&mut self, step: usize, reducer: ReducerIr) {
        let ty = self.module[reducer.finish].result.clone();
        self.lowered[step] = Lowered::Parameter(self.parameters.len());
        self.parameters.push(Parameter { name: "row", ty, is_reference: false });
    }

    /// Adds a function that returns `result`, and runs only the steps which that needs.
    fn add_function(&mut self, name: &'static str, result: Source) -> FunctionId {
        let mut function = Function {
            name,
            parameters: self.parameters.clone(),
            result: Type::unit(),
            threads: None,
            variables: Vec::new(),
            expressions: Vec::new(),
            body: Vec::new(),
        };
        let value = self.evaluate(result, &mut function, &mut HashMap::new());
        function.result = function[value].ty.clone();
        if !function.result.is_unit() {
            function.body.push(Statement::Return(value));
        }
        self.module.functions.push(function);
        FunctionId(self.module.functions.len() - 1)
    }

    fn evaluate(
        &self,
        source: Source,
        function: &mut Function,
        values: &mut HashMap<Source, ExpressionId>,
    ) -> ExpressionId {
        if let Some(&value) = values.get(&source) {
            return value;
        }
        let (lowered, inputs) = match source {
            Source::Argument(position) => (Lowered::Parameter(position), &[][..]),
            Source::Step(step) => (self.lowered[step], &self.steps[step].inputs[..]),
        };
        let (ty, operation) = match lowered {
            Lowered::Parameter(position) => {
                (&self.parameters[position].ty, Operation::Parameter(position))
            }
            Lowered::Function(callee) => {
                let pass = |input: &Source| match *input {
                    Source::Argument(position) if self.parameters[position].is_reference => {
                        ir::Argument::Reference(Place::whole(Root::Reference(position)))
                    }
                    _ => ir::Argument::Value(self.evaluate(*input, function, values)),
                };
                (
                    &self.module[callee].result,
                    Operation::Call(callee, inputs.iter().map(pass).collect()),
                )
            }
        };
        let value = ExpressionId(function.expressions.len());
        function.body.extend((!operation.is_given()).then_some(Statement::Let(value)));
        function.expressions.push(Expression { ty: ty.clone(), operation, name: None });
        values.insert(source, value);
        value
    }
}

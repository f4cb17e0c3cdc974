//! Runs a module's functions on the host, one invocation at a time.

pub mod evaluate;
mod races;

pub use races::Race;

use crate::{
    Argument, Block, Element, ExpressionId, FaultKind, Function, FunctionId, Module, Operation,
    Place, Root, Space, Statement, Step, Type,
};
use races::{Actor, Detector, Location};
use std::ops::Range;

/// The most axes that a tensor can have.
const MAX_RANK: usize = 8;

/// A launch's tensors and textures. Each is known by its position among the called function's parameters.
pub trait Resources {
    /// The length of an axis.
    fn len(&self, parameter: usize, axis: usize) -> usize;
    /// Whether the launch may change a tensor.
    fn is_writable(&self, parameter: usize) -> bool;
    /// Copies an element out of a tensor. The index is in bounds.
    fn read(&self, parameter: usize, index: &[usize], element: &mut [u8]);
    /// Copies an element into a tensor. The index is in bounds.
    fn write(&mut self, parameter: usize, index: &[usize], element: &[u8]);
    /// The value of one of a texture's channels at a point.
    fn sample(&self, parameter: usize, point: &[f32], channel: usize) -> f32;
}

/// Why a call ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The first fault, and its source line.
    Fault(FaultKind, u32),
    /// The first race, if races are [checked](Interpreter::checking_races).
    Race(Race),
    /// As many accesses have been checked for races as were asked for.
    CheckedEnough,
}

/// Where a function's values lie. Nothing is recursive, so each function needs room for only one call.
struct Frame {
    parameters: Vec<Range<usize>>,
    /// A per-thread variable's range is that of thread 0, and the other threads' follow.
    variables: Vec<Range<usize>>,
    all_variables: Range<usize>,
    expressions: Vec<Range<usize>>,
    result: Range<usize>,
}

/// Runs the functions of a [valid](Module::validate) module. Values are bytes, laid out as their [`Type`] says.
pub struct Interpreter<'m> {
    module: &'m Module,
    frames: Vec<Frame>,
    memory: Vec<u8>,
    actor: Actor,
    detector: Option<Detector>,
}

impl<'m> Interpreter<'m> {
    /// Makes room for every function's values.
    pub fn new(module: &'m Module) -> Self {
        let mut memory = Vec::new();
        let frames = module.functions.iter().map(|function| frame(function, &mut memory)).collect();
        Self { module, frames, memory, actor: Actor::default(), detector: None }
    }

    /// Makes a race an error: between a block's threads, or between calls, which stand for invocations. It stops
    /// after so many `accesses`.
    #[must_use]
    pub fn checking_races(self, accesses: usize) -> Self {
        Self { detector: Some(Detector::new(accesses)), ..self }
    }

    /// The value of a parameter that is not a tensor or a texture. It is kept from one call to the next, and
    /// after a call a reference's shows what the function left there.
    pub fn argument(&mut self, function: FunctionId, parameter: usize) -> &mut [u8] {
        &mut self.memory[self.frames[function.0].parameters[parameter].clone()]
    }

    /// Runs one invocation, or one block, of a function that no other calls. It gives the return value.
    pub fn call(&mut self, id: FunctionId, resources: &mut dyn Resources) -> Result<&[u8], Stop> {
        self.actor =
            Actor { invocation: self.actor.invocation + 1, phase: self.actor.phase + 1, thread: 0 };
        let (function, frame) = (&self.module[id], &self.frames[id.0]);
        let references = match function.parameters.iter().any(|parameter| parameter.is_reference) {
            true => frame.parameters.iter().map(|range| range.start).collect(),
            false => Vec::new(),
        };
        let mut machine = Machine {
            module: self.module,
            frames: &self.frames,
            memory: &mut self.memory,
            actor: &mut self.actor,
            detector: self.detector.as_mut(),
            resources,
            kernel: function,
        };
        machine.run(&Call { function, frame, references, is_in_phase: false })?;
        Ok(&self.memory[frame.result.clone()])
    }
}

fn frame(function: &Function, memory: &mut Vec<u8>) -> Frame {
    let allocate = |memory: &mut Vec<u8>, ty: &Type, copies: usize| {
        let start = memory.len();
        memory.resize(start + ty.size() * copies, 0);
        start..start + ty.size()
    };
    let mut parameters = Vec::new();
    for (position, parameter) in function.parameters.iter().enumerate() {
        parameters.push(allocate(memory, &parameter.ty, 1));
        if matches!(parameter.ty, Type::Tensor(..) | Type::Texture(..)) {
            evaluate::to_bytes(position as u64, &mut memory[parameters[position].clone()]);
        }
    }
    let (start, mut variables, mut expressions) = (memory.len(), Vec::new(), Vec::new());
    for variable in &function.variables {
        let copies = function.threads.filter(|_| variable.space == Space::PerThread);
        variables.push(allocate(memory, &variable.ty, copies.unwrap_or(1)));
    }
    let all_variables = start..memory.len();
    for expression in &function.expressions {
        let range = match expression.operation {
            Operation::Parameter(position) => parameters[position].clone(),
            _ => allocate(memory, &expression.ty, 1),
        };
        if let Operation::Constant(bits) = expression.operation {
            evaluate::to_bytes(bits, &mut memory[range.clone()]);
        }
        expressions.push(range);
    }
    let result = allocate(memory, &function.result, 1);
    Frame { parameters, variables, all_variables, expressions, result }
}

/// A function that is running.
struct Call<'a> {
    function: &'a Function,
    frame: &'a Frame,
    /// The address that each reference parameter refers to.
    references: Vec<usize>,
    is_in_phase: bool,
}

impl Call<'_> {
    #[inline]
    fn range(&self, id: ExpressionId) -> Range<usize> {
        self.frame.expressions[id.0].clone()
    }
}

/// Where control goes after a block.
#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

struct Machine<'a> {
    module: &'a Module,
    frames: &'a [Frame],
    memory: &'a mut [u8],
    actor: &'a mut Actor,
    detector: Option<&'a mut Detector>,
    resources: &'a mut dyn Resources,
    kernel: &'a Function,
}

impl Machine<'_> {
    fn run(&mut self, call: &Call<'_>) -> Result<(), Stop> {
        self.memory[call.frame.all_variables.clone()].fill(0);
        if self.block(call, &call.function.body)? != Flow::Return {
            self.memory[call.frame.result.clone()].fill(0);
        }
        Ok(())
    }

    #[inline]
    fn bits(&self, call: &Call<'_>, id: ExpressionId) -> u64 {
        evaluate::from_bytes(&self.memory[call.range(id)])
    }

    fn block(&mut self, call: &Call<'_>, block: &Block) -> Result<Flow, Stop> {
        for statement in block {
            match statement {
                Statement::Let(id) => self.expression(call, *id)?,
                Statement::Store(place, value) => {
                    let value = call.range(*value);
                    let address = self.access(call, place, value.len(), true)?;
                    self.memory.copy_within(value.clone(), address);
                    if let (Root::Variable(id), false) = (place.root, call.is_in_phase)
                        && call.function.space_of(place) == Space::PerThread
                    {
                        let step = call.frame.variables[id.0].len();
                        for thread in 1..call.function.threads.unwrap_or(1) {
                            self.memory.copy_within(value.clone(), address + thread * step);
                        }
                    }
                }
                Statement::Write(element, value) => {
                    let (tensor, index) = self.locate(call, element, Some(true))?;
                    let index = &index[..element.index.len()];
                    self.resources.write(tensor, index, &self.memory[call.range(*value)]);
                }
                Statement::Check(condition, kind, line) => {
                    if self.bits(call, *condition) == 0 {
                        return Err(Stop::Fault(*kind, *line));
                    }
                }
                Statement::If(condition, then, otherwise) => {
                    let chosen = if self.bits(call, *condition) != 0 { then } else { otherwise };
                    match self.block(call, chosen)? {
                        Flow::Next => {}
                        jump => return Ok(jump),
                    }
                }
                Statement::Loop(body) => loop {
                    match self.block(call, body)? {
                        Flow::Break => break,
                        Flow::Return => return Ok(Flow::Return),
                        Flow::Next | Flow::Continue => {}
                    }
                },
                Statement::Break => return Ok(Flow::Break),
                Statement::Continue => return Ok(Flow::Continue),
                Statement::Return(value) => {
                    self.memory.copy_within(call.range(*value), call.frame.result.start);
                    return Ok(Flow::Return);
                }
                Statement::Phase(body) => {
                    let inner =
                        Call { references: call.references.clone(), is_in_phase: true, ..*call };
                    self.actor.phase += 1;
                    for thread in 0..call.function.threads.unwrap_or(1) {
                        self.actor.thread = thread;
                        self.block(&inner, body)?;
                    }
                    (self.actor.phase, self.actor.thread) = (self.actor.phase + 1, 0);
                }
                Statement::Clear(id) => self.memory[call.frame.variables[id.0].clone()].fill(0),
            }
        }
        Ok(Flow::Next)
    }

    /// The address of a place, of which `size` bytes are about to be used.
    fn access(
        &mut self,
        call: &Call<'_>,
        place: &Place,
        size: usize,
        writes: bool,
    ) -> Result<usize, Stop> {
        let (function, space) = (call.function, call.function.space_of(place));
        let (mut address, mut ty, name) = match place.root {
            Root::Variable(id) => {
                let (variable, range) = (&function.variables[id.0], &call.frame.variables[id.0]);
                let copy = if space == Space::PerThread { self.actor.thread } else { 0 };
                (range.start + copy * range.len(), &variable.ty, variable.name)
            }
            Root::Reference(position) => {
                (call.references[position], &function.parameters[position].ty, "")
            }
        };
        for step in &place.path {
            let position = match step {
                Step::Part(position) => *position,
                Step::Item(index) => self.bits(call, *index) as usize,
            };
            let (part, offset) =
                ty.part(position).ok_or(Stop::Fault(FaultKind::Index, place.line))?;
            (ty, address) = (part, address + offset);
        }
        if let (Some(detector), Space::Shared) = (&mut self.detector, space) {
            // Any two accesses to one scalar both cover its first byte.
            let size = if ty.scalar().is_some() { 1 } else { size };
            for location in (address..address + size).map(Location::Shared) {
                detector.access(name, location, *self.actor, place.line, writes)?;
            }
        }
        Ok(address)
    }

    /// The tensor and the index of an element that is in bounds. `writes` is `None` for an atomic update.
    fn locate(
        &mut self,
        call: &Call<'_>,
        element: &Element,
        writes: Option<bool>,
    ) -> Result<(usize, [usize; MAX_RANK]), Stop> {
        let (tensor, mut index, mut position) =
            (self.bits(call, element.tensor) as usize, [0; MAX_RANK], 0);
        for (axis, id) in element.index.iter().enumerate() {
            let (own, len) = (self.bits(call, *id) as usize, self.resources.len(tensor, axis));
            if own >= len {
                return Err(Stop::Fault(FaultKind::Index, element.line));
            }
            (index[axis], position) = (own, position * len + own);
        }
        if let (Some(detector), Some(writes)) = (&mut self.detector, writes)
            && self.resources.is_writable(tensor)
        {
            let (name, location) =
                (self.kernel.parameters[tensor].name, Location::Element(tensor, position));
            detector.access(name, location, *self.actor, element.line, writes)?;
        }
        Ok((tensor, index))
    }

    fn expression(&mut self, call: &Call<'_>, id: ExpressionId) -> Result<(), Stop> {
        let (function, own) = (call.function, call.range(id));
        let scalar = |id: &ExpressionId| function[*id].ty.scalar().unwrap_or(crate::Scalar::Bool);
        let part = |whole: &ExpressionId, position: usize| {
            let (_, offset) =
                function[*whole].ty.part(position).ok_or(Stop::Fault(FaultKind::Index, 0))?;
            Ok(call.range(*whole).start + offset)
        };
        let bits = match &function[id].operation {
            Operation::Constant(_) | Operation::Zero | Operation::Parameter(_) => return Ok(()),
            Operation::Compose(parts) => {
                for (position, given) in parts.iter().enumerate() {
                    self.memory.copy_within(call.range(*given), part(&id, position)?);
                }
                return Ok(());
            }
            Operation::Repeat(item) => {
                let item = call.range(*item);
                own.step_by(item.len())
                    .for_each(|start| self.memory.copy_within(item.clone(), start));
                return Ok(());
            }
            Operation::Part(whole, position) => return self.copy(part(whole, *position)?, own),
            Operation::Item(array, index) => {
                return self.copy(part(array, self.bits(call, *index) as usize)?, own);
            }
            Operation::Load(place) => {
                let address = self.access(call, place, own.len(), false)?;
                return self.copy(address, own);
            }
            Operation::Select(condition, then, otherwise) => {
                let chosen = if self.bits(call, *condition) != 0 { then } else { otherwise };
                return self.copy(call.range(*chosen).start, own);
            }
            Operation::Call(callee, arguments) => {
                let result = self.call(call, *callee, arguments)?;
                return self.copy(result, own);
            }
            Operation::Read(element) => {
                let (tensor, index) = self.locate(call, element, Some(false))?;
                self.resources.read(tensor, &index[..element.index.len()], &mut self.memory[own]);
                return Ok(());
            }
            Operation::Atomic(op, element, value) => {
                let (tensor, index) = self.locate(call, element, None)?;
                let (index, bytes) = (&index[..element.index.len()], &mut [0; 8][..own.len()]);
                self.resources.read(tensor, index, bytes);
                let old = evaluate::from_bytes(bytes);
                evaluate::to_bytes(
                    evaluate::atomic(*op, scalar(value), old, self.bits(call, *value)),
                    bytes,
                );
                self.resources.write(tensor, index, bytes);
                old
            }
            Operation::SharedAtomic(op, place, value) => {
                // Like reads, these race with writes and not with each other.
                let address = self.access(call, place, own.len(), false)?;
                let (value, ty) = (self.bits(call, *value), scalar(value));
                let bytes = &mut self.memory[address..address + own.len()];
                let old = evaluate::from_bytes(bytes);
                evaluate::to_bytes(evaluate::atomic(*op, ty, old, value), bytes);
                old
            }
            Operation::Shuffle(variable, thread) => {
                let first = call.frame.variables[variable.0].start;
                return self.copy(first + self.bits(call, *thread) as usize * own.len(), own);
            }
            Operation::Unary(op, x) => evaluate::unary(*op, scalar(x), self.bits(call, *x)),
            Operation::Binary(op, x, y) => {
                evaluate::binary(*op, scalar(x), self.bits(call, *x), self.bits(call, *y))
            }
            Operation::Math(math, arguments) => {
                let bits = [0, 1, 2]
                    .map(|position| arguments.get(position).map_or(0, |x| self.bits(call, *x)));
                evaluate::math(*math, scalar(&arguments[0]), bits)
            }
            Operation::Convert(x) => evaluate::convert(scalar(x), scalar(&id), self.bits(call, *x)),
            Operation::Bitcast(x) => self.bits(call, *x),
            Operation::Len(whole, axis) => {
                self.resources.len(self.bits(call, *whole) as usize, *axis) as u64
            }
            Operation::Sample(texture, point) => {
                let point: Vec<_> =
                    point.iter().map(|x| f32::from_bits(self.bits(call, *x) as u32)).collect();
                let texture = self.bits(call, *texture) as usize;
                for (channel, bytes) in self.memory[own].as_chunks_mut().0.iter_mut().enumerate() {
                    *bytes = self.resources.sample(texture, &point, channel).to_ne_bytes();
                }
                return Ok(());
            }
            Operation::Thread => self.actor.thread as u64,
            // The first fault ends the call.
            Operation::Faulted => 0,
        };
        evaluate::to_bytes(bits, &mut self.memory[own]);
        Ok(())
    }

    #[inline]
    fn copy(&mut self, from: usize, to: Range<usize>) -> Result<(), Stop> {
        self.memory.copy_within(from..from + to.len(), to.start);
        Ok(())
    }

    /// Returns the address of the result.
    fn call(
        &mut self,
        caller: &Call<'_>,
        id: FunctionId,
        arguments: &[Argument],
    ) -> Result<usize, Stop> {
        let (function, frame, mut references) = (&self.module[id], &self.frames[id.0], Vec::new());
        for (position, (argument, range)) in arguments.iter().zip(&frame.parameters).enumerate() {
            match argument {
                Argument::Value(value) => {
                    self.memory.copy_within(caller.range(*value), range.start)
                }
                Argument::Reference(place) => {
                    references.resize(position, 0);
                    references.push(self.access(caller, place, range.len(), true)?);
                }
            }
        }
        self.run(&Call { function, frame, references, is_in_phase: false })?;
        Ok(frame.result.start)
    }
}

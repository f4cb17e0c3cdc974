//! Launches of `#[kernel]` functions.

use super::operation::{LONG_ELEMENTS, LONG_FLOPS};
use super::{Family, Operation, Usage, Usages, check_output};
use crate::kernel::{Action, Chain, Immediate, LoopNest, Program, Reducer, Texels};
use crate::{
    Address, Backend, Dims, Layout, Operand, Queued, Result, StreamId, bail, broadcast_shapes,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// With this much, and the macro's limit on their number, parameters fit a GPU launch's 4 KiB.
const MAX_VALUE_BYTES: usize = 512;

/// What one of a kernel's parameters is given.
#[derive(Clone, Debug)]
pub enum Argument {
    /// Each invocation reads and writes its own element.
    Output(Operand),
    /// Each invocation reads one element.
    Input(Operand),
    /// An input whose elements are all the same.
    Uniform(Immediate),
    /// Any invocation reads any element, and if `writes` changes it. There must be `rank` axes.
    #[allow(missing_docs)]
    Whole { operand: Operand, rank: usize, writes: bool },
    /// A value.
    Value(Immediate),
    /// A value that is compiled into GPU code.
    Constant(Immediate),
    /// A texture.
    Texture(Arc<Texels>),
    /// The invocation's row-major position.
    Position,
    /// The invocation's index, with so many axes.
    Index(usize),
}

/// A launch's arguments. Most fit without an allocation, and more room would slow every launch.
pub type Arguments = SmallVec<[Argument; 4]>;

impl Argument {
    /// The tensor, if it is one.
    #[inline]
    pub fn operand(&self) -> Option<&Operand> {
        match self {
            Self::Output(operand) | Self::Input(operand) | Self::Whole { operand, .. } => {
                Some(operand)
            }
            _ => None,
        }
    }

    /// Whether the kernel may change the tensor.
    #[inline]
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Output(_) | Self::Whole { writes: true, .. })
    }

    /// How many [counters](LoopNest) it has.
    #[inline]
    pub fn counters(&self) -> usize {
        match self {
            Self::Output(_) | Self::Input(_) | Self::Position => 1,
            Self::Index(rank) => *rank,
            _ => 0,
        }
    }
}

/// Where a kernel's return values go.
#[derive(Clone, Copy)]
pub struct Results {
    /// It has the launch's axes, with length 1 for the reduced ones.
    pub output: Operand,
    /// What combines them, and over which axes. With none, each is stored.
    pub reduction: Option<(&'static dyn Reducer, Dims<usize>)>,
}

/// Runs a kernel function once for each index of a shape.
#[derive(Clone)]
pub struct Kernel {
    program: Program,
    arguments: Arguments,
    shape: Dims<usize>,
    results: Option<Results>,
    /// What runs in place of the program's own code, if the launch is fused.
    chain: Option<Arc<Chain>>,
}

/// The shape that a launch's tensors imply: that of its outputs, or else of its inputs.
pub fn kernel_shape(program: &Program, arguments: &[Argument]) -> Result<Option<Dims<usize>>> {
    let mut shape: Option<Dims<usize>> = None;
    for argument in arguments {
        if let Argument::Output(output) = argument {
            return Ok(Some(output.layout().shape));
        }
    }
    for argument in arguments {
        let Argument::Input(input) = argument else { continue };
        let (known, own) = (shape.unwrap_or_default(), input.shape());
        shape = broadcast_shapes(&known, own);
        if shape.is_none() {
            bail!(
                InvalidShape,
                "`{}` cannot broadcast shapes {known:?} and {own:?} together",
                program.name
            );
        }
    }
    Ok(shape)
}

/// Describes a launch. It has no invocations if the shape is empty.
pub fn kernel(
    program: Program,
    mut arguments: Arguments,
    shape: &[usize],
    results: Option<Results>,
) -> Result<Kernel> {
    let shape = Layout::contiguous(shape)?.shape;
    let mut value_bytes = 0;
    for (argument, parameter) in arguments.iter_mut().zip(program.parameters) {
        if let Argument::Value(value) = argument {
            value_bytes += value.bytes().len().next_multiple_of(8);
        }
        fit(argument, &shape).map_err(|error| {
            error.context(format_args!("the argument `{parameter}` of `{}`", program.name))
        })?;
    }
    if value_bytes > MAX_VALUE_BYTES {
        bail!(
            InvalidArgument,
            "`{}` takes {value_bytes} bytes by value, but the limit is {MAX_VALUE_BYTES}: pass a tensor, or mark an array #[constant]",
            program.name
        );
    }
    if let Some(Results { output, reduction }) = &results {
        let mut kept = shape;
        reduction.iter().flat_map(|(_, axes)| axes.iter()).for_each(|&axis| kept[axis] = 1);
        check_output(output, &kept)?;
    }
    Ok(Kernel { program, arguments, shape, results, chain: None })
}

fn fit(argument: &mut Argument, shape: &[usize]) -> Result<()> {
    match argument {
        Argument::Output(output) => check_output(output, shape)?,
        Argument::Input(input) if !input.shape().iter().eq(shape) => {
            *input = input.with_layout(input.layout().broadcast(shape)?)
        }
        Argument::Whole { operand, rank, .. } if operand.shape().len() != *rank => {
            bail!(InvalidShape, "it must have {rank} axes, not shape {:?}", operand.shape())
        }
        Argument::Index(rank) if *rank != shape.len() => {
            bail!(InvalidShape, "it has {rank} axes, but the launch has shape {shape:?}")
        }
        _ => {}
    }
    Ok(())
}

impl Kernel {
    /// The function's name.
    pub fn name(&self) -> &str {
        self.program.name
    }

    /// There is one invocation for each index of this shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// What each parameter of the [entry function](crate::kernel::KernelIr::entry) is given. Element-wise tensors
    /// have the launch's shape.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// Where the return values go, if the kernel has any.
    pub fn results(&self) -> Option<&Results> {
        self.results.as_ref()
    }

    /// About how many simple operations one invocation takes. A loop of unknown length counts as a short one.
    pub fn weight(&self) -> u32 {
        self.program.weight
    }

    /// The axes along which the return values are combined.
    pub fn reduced_axes(&self) -> &[usize] {
        self.results
            .as_ref()
            .and_then(|results| results.reduction.as_ref())
            .map_or(&[], |(_, axes)| axes)
    }
}

impl Operation for Kernel {
    fn family(&self) -> Option<Family> {
        (self.invocations() > 0).then_some(self.program.family)
    }

    fn usages(&self) -> Usages<'_> {
        let mut usages = Usages::new();
        for argument in &self.arguments {
            if let Some(operand) = argument.operand() {
                usages.push((
                    operand,
                    if argument.is_written() { Usage::Update } else { Usage::Read },
                ));
            }
        }
        if let Some(results) = &self.results {
            usages.push((&results.output, Usage::Overwrite));
        }
        usages
    }

    fn is_long(&self) -> bool {
        self.invocations() >= LONG_ELEMENTS
            || self.invocations() as f64 * f64::from(self.program.weight) >= LONG_FLOPS
    }

    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation> {
        Box::new(self.relocated(copies))
    }

    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued> {
        // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
        unsafe { backend.kernel(stream, self) }
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Kernel {
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn reducer(&self) -> Option<&'static dyn Reducer> {
        Some(self.results.as_ref()?.reduction?.0)
    }

    pub fn invocations(&self) -> usize {
        self.shape.iter().product()
    }

    /// The tensors in the arguments' order, then that of the results, and whether each is written.
    pub fn operands(&self) -> impl Iterator<Item = (&Operand, bool)> {
        let given = self.arguments.iter().filter_map(|a| Some((a.operand()?, a.is_written())));
        given.chain(self.results.iter().map(|results| (&results.output, true)))
    }

    fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let given = self.arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Output(operand)
            | Argument::Input(operand)
            | Argument::Whole { operand, .. } => Some(operand),
            _ => None,
        });
        given.chain(self.results.iter_mut().map(|results| &mut results.output))
    }

    /// The same launch on copies of the [`operands`](Self::operands).
    pub fn relocated(&self, copies: &[Operand]) -> Self {
        let mut kernel = self.clone();
        kernel.operands_mut().zip(copies).for_each(|(operand, copy)| *operand = *copy);
        kernel
    }

    /// Gives each of the [`operands`](Self::operands) its buffer.
    #[inline]
    pub fn bind(&mut self, buffers: impl Iterator<Item = Address>) {
        self.operands_mut().zip(buffers).for_each(|(operand, buffer)| operand.set_buffer(buffer));
    }

    /// The launch with this shape and these results that runs a chain, which ends as this launch does.
    pub fn fused(&self, chain: Arc<Chain>, arguments: Arguments) -> Self {
        let weights = chain.steps().iter().map(|step| match step.action {
            Action::Call(program) => program.weight,
            Action::ReduceRow(_) => 1,
        });
        let weight = weights.fold(0, u32::saturating_add);
        let program = Program { weight, is_identity: false, parameters: &[], ..self.program };
        Self { program, arguments, shape: self.shape, results: self.results, chain: Some(chain) }
    }

    #[inline]
    pub fn chain(&self) -> Option<&Chain> {
        self.chain.as_deref()
    }

    /// The length of the last axis, if a step of the chain reduces along that.
    #[inline]
    pub fn row_len(&self) -> Option<usize> {
        self.chain().filter(|chain| chain.reduces_rows()).and(self.shape.last().copied())
    }

    /// The loops over the kept axes and over the reduced ones, and whether memory is densest along
    /// a reduced one. The counters are the arguments', then the results', then the position within
    /// the reduced axes. The last two are zero where unused. A chain's rows count as reduced.
    pub fn loop_nests(&self) -> (LoopNest, LoopNest, bool) {
        if let Some(nests) = self.flat_nests() {
            return nests;
        }
        let rank = self.shape.len();
        let last = [rank.saturating_sub(1)];
        let reduced = if self.row_len().is_some() { &last } else { self.reduced_axes() };
        let mut counters = SmallVec::<[Dims<isize>; 8]>::new();
        for argument in &self.arguments {
            match argument {
                Argument::Output(operand) | Argument::Input(operand) => {
                    counters.push(operand.layout().strides)
                }
                Argument::Position => counters.push(self.row_major_steps(|_| true)),
                Argument::Index(_) => {
                    counters.extend((0..rank).map(|own| self.row_major_steps(|axis| axis == own)))
                }
                _ => {}
            }
        }
        let stored = self.results.map(|results| results.output.layout().stretched(&self.shape));
        counters.push(stored.map_or(self.row_major_steps(|_| false), |layout| layout.strides));
        let counts = self.reducer().is_some_and(Reducer::uses_positions);
        counters.push(self.row_major_steps(|axis| counts && reduced.contains(&axis)));

        let mut order = self.guide().map_or((0..rank).collect(), |guide| guide.memory_order());
        order = order.iter().copied().filter(|&axis| self.shape[axis] != 1).collect();
        let nest = |wanted: bool| {
            let axes = order.iter().copied().filter(|axis| reduced.contains(axis) == wanted);
            LoopNest::new(&self.shape, &counters, axes)
        };
        (nest(false), nest(true), order.last().is_some_and(|axis| reduced.contains(axis)))
    }

    /// [`loop_nests`](Self::loop_nests) for the commonest launch: a map over packed tensors, which is one loop.
    #[inline]
    fn flat_nests(&self) -> Option<(LoopNest, LoopNest, bool)> {
        let is_plain = |argument: &Argument| {
            argument.counters() == 0
                || matches!(argument, Argument::Input(x) | Argument::Output(x) if x.layout().is_contiguous())
        };
        let stores_plainly = self.results.as_ref().is_none_or(|results| {
            results.reduction.is_none() && results.output.layout().is_contiguous()
        });
        let knows_index =
            self.arguments.iter().any(|argument| matches!(argument, Argument::Index(_)));
        if !stores_plainly
            || self.row_len().is_some()
            || knows_index
            || self.invocations() <= 1
            || !self.arguments.iter().all(is_plain)
        {
            return None;
        }
        let tensors = self.arguments.iter().map(Argument::counters).sum();
        let (mut kept, mut reduced) = (LoopNest::default(), LoopNest::default());
        kept.counts.push(self.invocations());
        for step in std::iter::repeat_n(1, tensors).chain([self.results.is_some().into(), 0]) {
            kept.steps.push([step].into_iter().collect());
            reduced.steps.push(Dims::new());
        }
        Some((kept, reduced, false))
    }

    /// The steps of a row-major count through some axes.
    fn row_major_steps(&self, counts: impl Fn(usize) -> bool) -> Dims<isize> {
        let (mut steps, mut step): (Dims<isize>, _) = (self.shape.iter().map(|_| 0).collect(), 1);
        for axis in (0..self.shape.len()).rev().filter(|&axis| counts(axis)) {
            steps[axis] = step;
            step *= self.shape[axis] as isize;
        }
        steps
    }

    /// The layout whose memory order the loops follow. A kernel that knows its index goes in
    /// row-major order, as what it gathers most likely lies.
    fn guide(&self) -> Option<&Layout> {
        let mut streamed =
            self.results.iter().filter(|r| r.reduction.is_none()).map(|r| &r.output).next();
        for argument in &self.arguments {
            match argument {
                Argument::Position | Argument::Index(_) => return None,
                Argument::Output(operand) | Argument::Input(operand)
                    if streamed.is_none() && !operand.layout().repeats() =>
                {
                    streamed = Some(operand)
                }
                _ => {}
            }
        }
        streamed.map(Operand::layout)
    }
}

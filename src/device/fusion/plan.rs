//! Joins a launch and the pending results that it reads into one kernel.

use super::graph::{Locked, Node};
use super::views::Invocations;
use crate::device::recorder::{self, OpenRecording};
use crate::device::{Device, Storage};
use anyaccel_core::Region;
use anyaccel_core::kernel::{Action, Chain, MAX_FUSED_ARGUMENTS, Source, Step};
use anyaccel_core::ops::{Argument, Arguments, Kernel};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const MAX_STEPS: usize = 64;
/// With these two, a kernel's parameters fit a GPU launch's 4 KiB, and its tiles the CPU's cache.
const MAX_TENSORS: usize = 20;
const MAX_VALUE_BYTES: usize = 768;
/// A GPU does this many simple operations in less time than another launch takes.
const SPARE_OPERATIONS: f64 = (1 << 25) as f64;
/// The simple operations that take as long as moving an element, on the CPU and on a GPU.
const OPERATIONS_PER_MOVE: [f64; 2] = [16.0, 64.0];

/// A launch whose tensors have all been computed.
pub(super) struct Plan {
    /// `None` if the launch runs as it is.
    pub fused: Option<Kernel>,
    /// One for each argument that is a tensor. The launch's caller, or one of the nodes, keeps it alive.
    pub storages: SmallVec<[*const Storage; 8]>,
    pub nodes: Vec<Arc<Node>>,
}

/// A pending result that must be stored before there can be a plan.
pub(super) struct Cut(pub *const Storage);

struct Planner<'a> {
    graph: &'a Locked,
    sink: &'a Kernel,
    is_cpu: bool,
    can_reduce_rows: bool,
    recording: Option<Arc<OpenRecording>>,
    arguments: Arguments,
    storages: SmallVec<[*const Storage; 8]>,
    nodes: Vec<Arc<Node>>,
    steps: Vec<Step>,
    /// For each step, whether it depends on a row's reduction.
    follows_rows: Vec<bool>,
    known: Vec<(*const Storage, Region, Source)>,
}

/// `times_inlined` is that of the sink's own node, if it has one. A cut's allocation is kept alive by the sink's caller
/// or by a node, which lasts as long as the lock is held.
pub(super) fn plan(
    graph: &Locked,
    device: &Device,
    (sink, times_inlined): (&Kernel, u32),
    storages: &[&Storage],
    fuses: bool,
) -> Result<Plan, Cut> {
    let Some(&first_pending) = storages.iter().find(|storage| storage.deferral.is_pending()) else {
        let storages = storages.iter().map(|&storage| storage as _).collect();
        return Ok(Plan { fused: None, storages, nodes: Vec::new() });
    };
    if !fuses || sink.program().threads.is_some() {
        return Err(Cut(first_pending));
    }
    let mut planner = Planner {
        graph,
        sink,
        is_cpu: device.is_cpu(),
        can_reduce_rows: sink.reducer().is_none() && sink.arguments().iter().all(is_element_wise),
        recording: recorder::current(),
        arguments: Arguments::new(),
        storages: SmallVec::new(),
        nodes: Vec::new(),
        steps: Vec::new(),
        follows_rows: Vec::new(),
        known: Vec::new(),
    };
    let (mut storages, mut inputs) = (storages.iter(), SmallVec::new());
    for argument in sink.arguments() {
        let storage = argument.operand().and_then(|_| storages.next().copied());
        inputs.push(match (argument, storage) {
            (Argument::Input(input), Some(storage)) => {
                planner.read(storage, input.region(), input.layout().repeats(), times_inlined)?
            }
            (_, Some(storage)) if storage.deferral.is_pending() => return Err(Cut(storage)),
            _ => planner.pass(argument.clone(), storage),
        });
    }
    let last_call = planner.steps.last().filter(|step| matches!(step.action, Action::Call(_)));
    if !(sink.program().is_identity && last_call.is_some()) {
        planner.push(Action::Call(*sink.program()), inputs);
    }
    if planner.is_too_large() {
        return Err(Cut(first_pending));
    }
    let Planner { arguments, storages, nodes, steps, .. } = planner;
    let fused = sink.fused(Chain::of(steps, sink.reducer()), arguments);
    Ok(Plan { fused: Some(fused), storages, nodes })
}

/// Whether an argument means the same under any view of the launch.
pub(super) fn is_element_wise(argument: &Argument) -> bool {
    !matches!(
        argument,
        Argument::Whole { .. } | Argument::Texture(_) | Argument::Position | Argument::Index(_)
    )
}

impl Planner<'_> {
    fn pass(&mut self, argument: Argument, storage: Option<&Storage>) -> Source {
        self.storages.extend(storage.map(std::ptr::from_ref));
        self.arguments.push(argument);
        Source::Argument(self.arguments.len() - 1)
    }

    fn push(&mut self, action: Action, inputs: SmallVec<[Source; 4]>) -> Source {
        let is_reduction = matches!(action, Action::ReduceRow(_));
        self.follows_rows.push(is_reduction || inputs.iter().any(|&own| self.follows_rows(own)));
        self.steps.push(Step { action, inputs });
        Source::Step(self.steps.len() - 1)
    }

    fn follows_rows(&self, source: Source) -> bool {
        matches!(source, Source::Step(step) if self.follows_rows[step])
    }

    fn is_too_large(&self) -> bool {
        let value_bytes = |argument: &Argument| match argument {
            Argument::Value(value) | Argument::Uniform(value) => {
                value.bytes().len().next_multiple_of(8)
            }
            _ => 0,
        };
        self.steps.len() > MAX_STEPS
            || self.arguments.len() > MAX_FUSED_ARGUMENTS
            || self.storages.len() > MAX_TENSORS
            || self.arguments.iter().map(value_bytes).sum::<usize>() > MAX_VALUE_BYTES
    }

    /// Where each invocation gets its element of a region, which has the sink's shape. The reader `broadcasts` it, and
    /// has itself been inlined `reader_times`.
    fn read(
        &mut self,
        storage: &Storage,
        mut region: Region,
        broadcasts: bool,
        reader_times: u32,
    ) -> Result<Source, Cut> {
        let mut layout = *region.layout();
        layout
            .strides
            .iter_mut()
            .zip(layout.shape.iter())
            .for_each(|(stride, &len)| *stride *= isize::from(len > 1));
        region = region.with_layout(layout);
        let mut is_read_elsewhere = false;
        for (_, known, source) in self.known.iter().filter(|known| known.0 == storage) {
            if (known.offset, known.dtype(), known.strides())
                == (region.offset, region.dtype(), region.strides())
            {
                return Ok(*source);
            }
            is_read_elsewhere = true;
        }
        let source = match self.graph.node(storage) {
            None => self.pass(Argument::Input(region.without_buffer()), Some(storage)),
            Some(node) => {
                let is_free = !self.is_cpu
                    && self.sink.invocations() as f64 * node.weight <= SPARE_OPERATIONS;
                let has_gaps =
                    layout.axes().rfind(|axis| axis.0 > 1).is_some_and(|axis| axis.1.abs() > 1);
                if (is_read_elsewhere || has_gaps) && !is_free
                    || self.is_better_stored(storage, &node, reader_times)
                {
                    return Err(Cut(storage));
                }
                let source = self.inline(&node, &region)?.ok_or(Cut(storage))?;
                // Each element would be computed many times over.
                if broadcasts && !is_free && !self.follows_rows(source) || self.is_too_large() {
                    return Err(Cut(storage));
                }
                self.nodes.push(node);
                source
            }
        };
        self.known.push((storage, region, source));
        Ok(source)
    }

    /// A result that is wanted again is stored, unless computing it once more costs less than a pass over memory.
    fn is_better_stored(&self, storage: &Storage, node: &Node, reader_times: u32) -> bool {
        let times = node.times_inlined.load(Relaxed);
        let passes = node.traffic / storage.bytes as f64
            + node.weight / OPERATIONS_PER_MOVE[usize::from(!self.is_cpu)];
        times > reader_times && (times > 1 || passes >= 2.0)
    }

    /// Adds the steps that compute a region of a node's results, unless that cannot be done.
    fn inline(&mut self, node: &Node, region: &Region) -> Result<Option<Source>, Cut> {
        let (op, mut inputs) = (&node.op, SmallVec::<[Source; 4]>::new());
        let is_own_type = op.results().is_some_and(|own| own.output.dtype() == region.dtype());
        if !is_own_type
            || node.recording.as_ref().map(Arc::as_ptr) != self.recording.as_ref().map(Arc::as_ptr)
        {
            return Ok(None);
        }
        let invocations = match op.reducer() {
            None => Invocations::behind(region),
            Some(_) if self.can_reduce_rows && is_one_for_each_row(region, op) => {
                Invocations::of_rows(region)
            }
            Some(_) => return Ok(None),
        };
        let (mut storages, times) = (node.inputs.iter(), node.times_inlined.load(Relaxed));
        for argument in op.arguments() {
            inputs.push(
                match argument.operand().and_then(|input| Some((input, storages.next()?))) {
                    Some((input, storage)) => match invocations.part_of(&input.region()) {
                        Some(part) => {
                            self.read(&storage.0, part, input.layout().repeats(), times)?
                        }
                        None => return Ok(None),
                    },
                    None => self.pass(argument.clone(), None),
                },
            );
        }
        Ok(Some(match op.reducer() {
            Some(reducer) if op.program().is_identity => {
                self.push(Action::ReduceRow(reducer), inputs)
            }
            Some(reducer) => {
                let values = self.push(Action::Call(*op.program()), inputs);
                self.push(Action::ReduceRow(reducer), smallvec::smallvec![values])
            }
            None => self.push(Action::Call(*op.program()), inputs),
        }))
    }
}

/// Whether a region of a reduction's results repeats each along a row as long as those that were reduced, and no further.
fn is_one_for_each_row(region: &Region, reduction: &Kernel) -> bool {
    let mut axes = region.layout().axes().rev();
    axes.next() == reduction.shape().last().map(|&len| (len, 0))
        && axes.all(|(len, stride)| len == 1 || stride != 0)
}

//! Gathers an operation's launches and workspaces, so that a refusal comes before anything is written.

use super::{blas, copy, fft, fill, product, scale, sparse};
use crate::Cast;
use anyaccel_core::kernel::{Immediate, Program, Reducer, Value};
use anyaccel_core::ops::{self, Argument, Kernel, Op, Operation, Results, Sparse};
use anyaccel_core::{Address, Capabilities, DType, Dims, Layout, Operand, Result};
use num_complex::Complex64;
use std::any::Any;

/// Work that needs a larger workspace is done in parts, where it can be.
const USUAL_WORKSPACE_BYTES: usize = 256 << 20;

/// Gives so many bytes of workspace, which last until all the launches have run.
pub type Allocate<'a> = &'a mut dyn FnMut(usize) -> Result<Address>;

pub(super) struct Plan<'a> {
    pub capabilities: &'a Capabilities,
    allocate: Allocate<'a>,
    launches: Vec<Kernel>,
    /// The workspaces and their sizes. Launches run in order, so a later step can reuse an idle one.
    busy: Vec<(Address, usize)>,
    idle: Vec<(Address, usize)>,
}

/// The launches that do an operation's work if they run in order, unless it has none that suit the device.
pub fn portable(
    op: &dyn Operation,
    capabilities: &Capabilities,
    allocate: Allocate<'_>,
) -> Option<Result<Vec<Kernel>>> {
    let family = op.family()?;
    let suits = |has: &Capabilities| {
        op.usages().iter().all(|(operand, _)| has.suits(family, operand.dtype()))
    };
    if !suits(capabilities) {
        let mut native = *capabilities;
        native.f64_is_emulated = false;
        return suits(&native).then(|| {
            Err(anyaccel_core::error!(
                Unsupported,
                "its f64 is in software, which is too slow for this"
            ))
        });
    }
    let mut plan =
        Plan { capabilities, allocate, launches: Vec::new(), busy: Vec::new(), idle: Vec::new() };
    let op: &dyn Any = op;
    let outcome = match op.downcast_ref::<Sparse>() {
        Some(op) => plan.push(sparse::multiply(op)?),
        None => plan.add(op.downcast_ref()?),
    };
    Some(outcome.map(|()| plan.launches))
}

impl Plan<'_> {
    pub(super) fn add(&mut self, op: &Op) -> Result<()> {
        self.scoped(|plan| match op {
            Op::Nothing => Ok(()),
            Op::Fill(op) => plan.push(fill(op)),
            Op::Assign(op) => plan.push(copy(op.input(), op.output())),
            Op::Scale(op) => plan.push(scale(op.output(), op.output(), op.factor())),
            Op::Gemm(op) => product::multiply(plan, op),
            Op::Fft(op) => fft::transform(plan, op),
            Op::Blas(op) => blas::run(plan, op),
        })
    }

    /// Adds an operation as two, for the halves of an axis that it splits along.
    pub(super) fn add_halves(&mut self, op: &Op, axis: usize, len: usize) -> Result<()> {
        [0..len / 2, len / 2..len].into_iter().try_for_each(|half| self.add(&op.part(axis, half)))
    }

    /// The workspaces that `work` takes are idle afterwards.
    pub(super) fn scoped(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let earlier = self.busy.len();
        work(self).map(|()| self.idle.extend(self.busy.drain(earlier..)))
    }

    pub(super) fn push(&mut self, launch: Result<Kernel>) -> Result<()> {
        launch.map(|launch| self.launches.push(launch))
    }

    /// Adds a launch that returns nothing.
    pub(super) fn launch(
        &mut self,
        program: Program,
        arguments: &[Argument],
        shape: &[usize],
    ) -> Result<()> {
        self.push(ops::kernel(program, arguments.into(), shape, None))
    }

    /// Adds a launch that combines `len` values along an extra last axis into each element of the output.
    pub(super) fn reduce(
        &mut self,
        (program, reducer): (Program, &'static dyn Reducer),
        arguments: &[Argument],
        output: &Operand,
        len: usize,
    ) -> Result<()> {
        let (mut shape, mut layout) = (output.layout().shape, *output.layout());
        let axes = Dims::from_iter([shape.len()]);
        shape.push(len);
        layout.push(1, 1);
        let results =
            Results { output: output.with_layout(layout), reduction: Some((reducer, axes)) };
        self.push(ops::kernel(program, arguments.into(), &shape, Some(results)))
    }

    /// The elements of this type that a workspace should keep within.
    pub(super) fn workspace_len(&self, dtype: DType) -> usize {
        self.capabilities.buffer_bytes.min(USUAL_WORKSPACE_BYTES) / dtype.size()
    }

    /// A row-major workspace.
    pub(super) fn workspace(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let layout = Layout::contiguous(shape)?;
        let bytes = layout.len().saturating_mul(dtype.size());
        let memory = match self.idle.iter().position(|&(_, size)| size >= bytes) {
            Some(position) => self.idle.swap_remove(position),
            None => ((self.allocate)(bytes)?, bytes),
        };
        self.busy.push(memory);
        Ok(Operand::new(memory.0, dtype, layout))
    }
}

pub(super) fn value(value: impl Value) -> Argument {
    Argument::Value(Immediate::new(value))
}

/// A number as a value of a type that BLAS takes.
pub(super) fn weight(dtype: DType, number: Complex64) -> Argument {
    with_field!(dtype, |T| value(number.cast::<T>()))
}

pub(super) fn whole(operand: &Operand, writes: bool) -> Argument {
    Argument::Whole { operand: *operand, rank: operand.shape().len(), writes }
}

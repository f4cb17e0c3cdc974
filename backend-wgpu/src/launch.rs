//! Runs a kernel.

use crate::gpu::{Gpu, Pipeline};
use crate::memory::{Memory, offset};
use crate::pace::{self, Pace};
use crate::queue::{Dispatch, FaultReport, storage_buffer};
use crate::schedule::{Pass, Schedule};
use crate::wgsl::{self, LOOP_CUT_SHORT, Resource, Shader, Word};
use anyaccel_core::kernel::{Fault, LateCheck, Texels};
use anyaccel_core::ops::{Argument, Kernel};
use anyaccel_core::{Error, ErrorKind, Operand, Queued, Result, bail};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The simple operations that take as long as moving an invocation's elements.
const MOVE_WEIGHT: u64 = 32;

pub(crate) struct Compiled {
    shader: Shader,
    pipeline: Arc<Pipeline>,
    pace: Pace,
}

fn compiled(
    gpu: &Gpu,
    op: &Kernel,
    schedule: &Schedule,
    compilations: &AtomicU64,
) -> Result<Arc<Compiled>> {
    gpu.variants.get(&schedule.variant, 0, || {
        let shader = wgsl::shader(op, &schedule.variant, &gpu.target)?;
        let limit = gpu.device.limits().max_compute_workgroup_storage_size;
        if shader.shared_bytes > limit as usize {
            let (name, bytes) = (op.name(), shader.shared_bytes);
            bail!(
                Unsupported,
                "the kernel `{name}` needs {bytes} bytes of shared memory (its limit is {limit})"
            );
        }
        let writes: Vec<_> = shader
            .resources
            .iter()
            .map(|(_, writes)| *writes)
            .chain(shader.reports_faults.then_some(true))
            .collect();
        let name = |cause: Error| {
            Error::new(cause.kind(), format!("compiling the kernel `{}`: {cause}", op.name()))
        };
        compilations.fetch_add(1, Relaxed);
        Ok(Compiled {
            pipeline: gpu.pipeline(&shader.source, &writes).map_err(name)?,
            shader,
            pace: Pace::default(),
        })
    })
}

fn operand(op: &Kernel, resource: Resource) -> Option<&Operand> {
    match resource {
        Resource::Argument(position) => op.arguments()[position].operand(),
        Resource::Results => op.results().map(|results| &results.output),
        Resource::Parts => None,
    }
}

fn texels(op: &Kernel, resource: Resource) -> Option<&Arc<Texels>> {
    let Resource::Argument(position) = resource else { return None };
    if let Argument::Texture(texels) = &op.arguments()[position] { Some(texels) } else { None }
}

pub(crate) fn run(
    gpu: &Arc<Gpu>,
    memory: &Memory,
    op: &Kernel,
    compilations: &AtomicU64,
) -> Result<Queued> {
    let code = op.ir()?;
    let schedule = Schedule::new(op, &code)?;
    let compiled = compiled(gpu, op, &schedule, compilations)?;
    let state_bytes =
        code.reducer.map(|reducer| code.module[reducer.start].result.size().next_multiple_of(4));
    let states = schedule.second.map_or(1, |_| schedule.traversal.kept.total() * schedule.parts);
    let parts = state_bytes
        .map(|bytes| memory.allocate(states * bytes).map(|address| (address, states * bytes)))
        .transpose()?;
    let queue = || {
        let buffer =
            |&(resource, _): &(Resource, bool)| match (resource, operand(op, resource), parts) {
                (_, Some(operand), _) if !operand.shape().contains(&0) => {
                    Ok(memory.buffer(operand.location().buffer))
                }
                (Resource::Parts, _, Some((address, _))) => Ok(memory.buffer(address)),
                _ => match texels(op, resource) {
                    Some(texels) => memory.texture(texels),
                    // An empty tensor has no memory, and every index into it faults.
                    None => storage_buffer(&gpu.device, 16),
                },
            };
        let buffers = compiled.shader.resources.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        let (invocations, mut reports) = (op.shape().iter().product::<usize>() as u64, Vec::new());
        for pass in [schedule.first].into_iter().chain(schedule.second) {
            let words: Vec<_> = compiled
                .shader
                .words
                .iter()
                .map(|&word| value_of(word, op, &schedule, &pass) as u32)
                .collect();
            let work = if pass.is_second {
                0
            } else {
                invocations.saturating_mul(u64::from(op.weight()) + MOVE_WEIGHT)
            };
            let (pipeline, reports_faults, blocks) =
                (&*compiled.pipeline, compiled.shader.reports_faults, 0..pass.blocks as u32);
            let dispatch = Dispatch {
                pipeline,
                buffers: &buffers,
                words: &words,
                blocks,
                work,
                reports_faults,
            };
            let pace = (code.has_loops && !code.is_trusted && !pass.is_second)
                .then(|| (&compiled.pace, pace::magnitude(op)));
            reports.extend(pace::dispatch(gpu, &dispatch, pace).map_err(may_have_written)?);
        }
        Ok(reports)
    };
    let reports: Result<Vec<_>> = queue();
    parts.into_iter().for_each(|(address, bytes)| memory.free(address, bytes));
    Ok(Some(reports?)
        .filter(|reports| !reports.is_empty())
        .map(|reports| check(gpu.clone(), op.name().into(), reports)))
}

/// An earlier piece may have run, so the error must not promise that the output is untouched.
pub(crate) fn may_have_written(error: Error) -> Error {
    if error.kind() == ErrorKind::DeviceLost {
        error
    } else {
        Error::new(ErrorKind::DeviceFailure, error.to_string())
    }
}

fn check(gpu: Arc<Gpu>, name: String, reports: Vec<FaultReport>) -> LateCheck {
    Box::new(move || {
        reports.iter().try_for_each(|report| match gpu.queue.fault(report)? {
            LOOP_CUT_SHORT => bail!(
                DeviceFailure,
                "a thread of the kernel `{name}` needs more than the 65,535 rounds of loops that llvmpipe allows"
            ),
            code => Fault(code).check(&name),
        })
    })
}

/// Only the lower 32 bits count.
fn value_of(word: Word, op: &Kernel, schedule: &Schedule, pass: &Pass) -> usize {
    let (nests, widths) =
        ([&schedule.traversal.kept, &schedule.traversal.reduced], schedule.traversal.widths);
    let innermost = |nest: usize| nests[nest].counts.len() - 1;
    match word {
        Word::Groups { nest } => nests[nest].groups(widths[nest]),
        Word::Count { nest, level } if level == innermost(nest) => {
            nests[nest].counts[level].div_ceil(widths[nest])
        }
        Word::Count { nest, level } => nests[nest].counts[level],
        Word::InnerLen { nest } => nests[nest].counts[innermost(nest)],
        Word::Step { nest, level, counter } => nests[nest].steps[counter][level].cast_unsigned(),
        Word::Values => nests[1].total(),
        Word::LaneBits => pass.lanes.ilog2() as usize,
        Word::LanesAreAdjacent => pass.lanes_are_adjacent.into(),
        Word::BlocksPerPart => pass.blocks_per_part,
        Word::Parts => schedule.parts,
        Word::IsSecondPass => pass.is_second.into(),
        Word::Origin(resource) => operand(op, resource).map_or(0, origin),
        Word::Len { argument, axis } => match &op.arguments()[argument] {
            Argument::Texture(texels) => texels.shape[axis],
            other => other.operand().map_or(0, |operand| operand.shape()[axis]),
        },
        Word::Stride { argument, axis } => {
            op.arguments()[argument].operand().map_or(0, |own| own.strides()[axis].cast_unsigned())
        }
        Word::Value { argument, word } => {
            let (Argument::Value(value) | Argument::Uniform(value)) = &op.arguments()[argument]
            else {
                return 0;
            };
            u32::from_ne_bytes(std::array::from_fn(|byte| {
                value.bytes().get(4 * word + byte).copied().unwrap_or(0)
            })) as usize
        }
    }
}

/// The place in its buffer of the element with index zero.
pub(crate) fn origin(operand: &Operand) -> usize {
    offset(operand.location()) as usize / operand.dtype().size()
}

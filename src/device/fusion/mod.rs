//! Fusion. An element-wise launch returns a *pending* allocation, which has no memory but knows its launch. Whatever
//! needs the values runs that launch and the pending ones behind it as one kernel. Those stay pending themselves, so a
//! temporary that is then dropped has never been stored.

mod compute;
mod flush;
mod graph;
mod lone;
mod plan;
mod views;

pub(super) use flush::{LARGE_BYTES, flush_readers};
pub(super) use graph::Deferral;

use super::{Buffer, Device, Storage, recorder};
use crate::Result;
use crate::config::Fusion;
use anyaccel_core::Region;
use anyaccel_core::ops::{Argument, Kernel, Operation};
use graph::{Input, Locked};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;

/// On the CPU, fewer elements take less time than a plan does, and on a GPU than their launch.
const LARGE_INVOCATIONS: usize = 1 << 15;
/// The longest path through pending results.
const MAX_DEPTH: usize = 32;
/// A thread computes its pending results once it has this many, so that looking through them stays quick.
const MAX_PENDING: usize = 256;
/// What a kernel with a loop counts as, in simple operations.
const LOOP_WEIGHT: f64 = 1000.0;

impl Device {
    /// Runs a launch whose operands have no buffers yet.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline]
    pub(crate) unsafe fn launch(&self, op: &mut Kernel, storages: &[&Storage]) -> Result<()> {
        if !self.is_cpu() {
            lone::note_inputs(&storages[..storages.len() - usize::from(op.results().is_some())]);
        }
        // SAFETY: the caller answers for the rights, and `bind` puts the operands in the allocations.
        unsafe {
            if storages.iter().any(|storage| storage.deferral.is_pending()) {
                return self.launch_with_pending(op, storages);
            }
            op.bind(storages.iter().map(|storage| storage.address()));
            self.submit(op, storages)
        }
    }

    #[inline(never)]
    unsafe fn launch_with_pending(&self, op: &Kernel, storages: &[&Storage]) -> Result<()> {
        storages.iter().try_for_each(|storage| self.check_same(&storage.device))?;
        if op.family().is_none() {
            return self.health();
        }
        for (storage, _) in
            storages.iter().zip(op.operands()).filter(|(_, (_, is_written))| *is_written)
        {
            storage.compute().and_then(|()| storage.flush_readers())?;
        }
        // SAFETY: the caller answers for the rights.
        unsafe { self.launch_fused(op, storages) }
    }

    /// Gives a launch's results, which are `region` of a new allocation, now or when they are needed.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), without the results' allocation.
    #[inline]
    pub(crate) unsafe fn collect(
        &self,
        op: &mut Kernel,
        inputs: &[&Storage],
        region: Region,
    ) -> Result<Buffer> {
        let may_pay = op.invocations() >= LARGE_INVOCATIONS
            || match self.is_cpu() {
                true => inputs.iter().any(|input| input.deferral.is_pending()),
                false => {
                    !lone::is_likely_alone(inputs)
                        || self.0.fusion == Fusion::Blocking
                        || recorder::is_active()
                }
            };
        if may_pay && let Some(pending) = self.defer(op, inputs, region)? {
            return Ok(pending);
        }
        let output = Buffer::new(self, region.dtype(), *region.layout())?;
        let mut storages = SmallVec::<[&Storage; 8]>::from_slice(inputs);
        storages.push(&output.storage);
        // SAFETY: the output is new, and the caller answers for the rest.
        unsafe { self.launch(op, &storages)? };
        drop(storages);
        lone::note_computed(&output.storage);
        Ok(output)
    }

    /// Whether a launch could be a step of a later one. What fails with this device or these sizes must fail now.
    fn can_fuse(&self, op: &Kernel, region: &Region) -> Result<bool> {
        let is_input =
            |argument: &Argument| plan::is_element_wise(argument) && !argument.is_written();
        let has_dense_rows = |(operand, _): (&anyaccel_core::Operand, bool)| {
            operand.strides().last().is_some_and(|stride| stride.abs() <= 1)
        };
        let reduces_rows = |backend: &dyn anyaccel_core::Backend| {
            op.shape().last().is_some_and(|len| (2..=backend.max_fused_row()).contains(len))
                && op.reduced_axes() == [op.shape().len() - 1]
                && op.operands().all(has_dense_rows)
        };
        Ok(self.0.fusion != Fusion::Off
            && op.family().is_some()
            && op.program().threads.is_none()
            && op.arguments().iter().all(is_input)
            && region.bytes() <= self.0.largest_allocation
            && (reduces_rows(self.backend()?) || op.reducer().is_none()))
    }

    #[inline(never)]
    fn defer(&self, op: &Kernel, inputs: &[&Storage], region: Region) -> Result<Option<Buffer>> {
        let recording = recorder::current();
        // A recording must see who uses its tensors, and when.
        let is_watched = match &recording {
            Some(recording) => recording.device != *self,
            None => {
                self.0.open_recordings.load(Relaxed) > 0
                    || inputs.iter().any(|input| input.is_recorded())
            }
        };
        if is_watched || !self.can_fuse(op, &region)? {
            return Ok(None);
        }
        let (code, has) = (op.ir()?, self.info().capabilities());
        if code.can_fault || !has.has_every_feature() && has.lacks(&code.needs).is_some() {
            return Ok(None);
        }
        let mut shares = SmallVec::new();
        for input in inputs {
            self.check_same(&input.device)?;
            input.last_write()?;
            let Some(share) = input.share() else { return Ok(None) };
            shares.push(Input::new(share));
        }
        if let Some(recording) = &recording {
            shares.iter().for_each(|Input(input)| recording.note_deferred_read(input));
        }
        let mut graph = Locked::new();
        while let Some(deep) = inputs
            .iter()
            .find(|input| graph.node(input).is_some_and(|node| node.depth == MAX_DEPTH))
        {
            drop(graph);
            deep.compute()?;
            graph = Locked::new();
        }
        let storage = Storage::without_memory(self, region.bytes());
        let weight = if code.has_loops { LOOP_WEIGHT } else { op.program().weight.into() };
        let is_crowded = graph
            .defer(&storage, op.clone(), shares, recording, weight)
            .is_multiple_of(MAX_PENDING)
            && graph.select(|_, _, _, is_own| is_own).len() >= MAX_PENDING / 2;
        drop(graph);
        if is_crowded {
            // One that fails stays pending, and gives its error to whatever reads it.
            let _ = self.flush_own();
        }
        Ok(Some(Buffer { storage, region }))
    }
}

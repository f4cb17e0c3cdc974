//! Runs a launch together with the pending results that it reads.

use super::graph::{Locked, Node};
use super::plan::{Cut, Plan, plan};
use crate::config::Fusion;
use crate::device::{Device, Storage, recorder};
use crate::{ErrorKind, Result};
use anyaccel_core::ops::Kernel;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A pending result is computed after another has been, if it holds this many times its size of dropped tensors.
const HELD_AFTER_COMPUTING: usize = 4;

/// What is to run.
#[derive(Clone, Copy)]
enum Job<'a> {
    /// With one allocation for each operand, to which the caller has the rights that a launch needs.
    Launch(&'a Kernel, &'a [&'a Storage]),
    Pending(&'a Storage),
}

impl Storage {
    /// Queues the launch behind a pending allocation. If that fails, it stays pending.
    #[inline]
    pub(crate) fn compute(&self) -> Result<()> {
        if self.deferral.is_pending() { self.compute_pending() } else { Ok(()) }
    }

    #[cold]
    fn compute_pending(&self) -> Result<()> {
        // Releasing memory takes some, so where that is scarce it cannot wait until it has run out.
        if self.device.0.large_bytes.load(Relaxed) > self.device.0.largest_allocation / 2 {
            self.device.release_held_memory(self.bytes, 1);
        }
        let run = || self.compute_with(self.device.0.fusion);
        match run() {
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory
                    && self.device.release_all_held_memory() =>
            {
                run()?
            }
            outcome => outcome?,
        }
        self.device.release_held_memory(self.bytes, HELD_AFTER_COMPUTING);
        Ok(())
    }

    /// A launch belongs to the recording that it was deferred in, whenever it runs.
    pub(super) fn compute_with(&self, fusion: Fusion) -> Result<()> {
        let run = || self.device.run_job(Job::Pending(self), fusion);
        if !recorder::is_active() {
            return recorder::unrecorded(run);
        }
        let recording = Locked::new().node(self).and_then(|node| node.recording.clone());
        match recording.zip(recorder::current()) {
            Some((own, current)) if Arc::ptr_eq(&own, &current) => run(),
            _ => recorder::unrecorded(run),
        }
    }
}

impl Device {
    /// [`launch`](Self::launch) for a kernel that reads pending results. What it writes has been computed.
    ///
    /// # Safety
    ///
    /// The same.
    pub(super) unsafe fn launch_fused(&self, op: &Kernel, storages: &[&Storage]) -> Result<()> {
        self.run_job(Job::Launch(op, storages), self.0.fusion)
    }

    fn run_job(&self, job: Job<'_>, mut fusion: Fusion) -> Result<()> {
        let mut is_compiling = false;
        loop {
            let mut graph = Locked::new();
            let node: Arc<Node>;
            let (op, times_inlined, inputs, result, pending): (
                _,
                _,
                SmallVec<[&Storage; 8]>,
                _,
                _,
            ) = match job {
                Job::Launch(op, storages) => {
                    let (inputs, result) =
                        storages.split_at(storages.len() - usize::from(op.results().is_some()));
                    (op, 0, inputs.into(), result.first().copied(), None)
                }
                Job::Pending(storage) => {
                    graph = graph.wait_for_result(storage);
                    // A launch that falls back to the CPU comes here again, to write its result.
                    match graph.node(storage).filter(|_| !graph.is_computed_by_this_thread(storage))
                    {
                        Some(own) => node = own,
                        None => return Ok(()),
                    }
                    if let Some(recording) =
                        node.recording.as_ref().filter(|_| !recorder::is_active())
                    {
                        recording.note_missing_work();
                    }
                    let inputs = node.inputs.iter().map(|input| &*input.0).collect();
                    (
                        &node.op,
                        node.times_inlined.load(Relaxed),
                        inputs,
                        Some(storage),
                        Some(storage),
                    )
                }
            };
            let plan = match plan(&graph, self, (op, times_inlined), &inputs, fusion != Fusion::Off)
            {
                Ok(plan) => plan,
                Err(Cut(storage)) => {
                    // SAFETY: the job or a node keeps it alive, and no node can finish while the lock is held.
                    let first = unsafe { &*storage }.share();
                    drop(graph);
                    match first.map_or(Ok(()), |first| first.compute_with(fusion)) {
                        // The fused kernel needs no room for temporaries, so it is worth waiting for.
                        Err(error) if is_compiling && error.kind() == ErrorKind::OutOfMemory => {
                            (fusion, is_compiling) = (Fusion::Blocking, false)
                        }
                        outcome => outcome?,
                    }
                    continue;
                }
            };
            let running = graph.start(pending, &plan.storages);
            if plan.fused.as_ref().is_some_and(|fused| !self.can_run_now(fused, fusion)) {
                (fusion, is_compiling) = (Fusion::Off, fusion == Fusion::On);
                continue;
            }
            // SAFETY: the plan reads what the job and its nodes do, and `running` keeps writers from that. The result
            // is the job's, which no other thread is computing.
            unsafe { self.run_plan(op, plan, result)? };
            let _finished = pending.map(|storage| Locked::new().finish(storage));
            drop(running);
            return Ok(());
        }
    }

    /// A recording keeps what it first runs, so it waits for the compiler.
    fn can_run_now(&self, fused: &Kernel, fusion: Fusion) -> bool {
        let compiler = self.backend().ok().and_then(|backend| backend.compiler());
        let waits = fusion == Fusion::Blocking || recorder::is_active();
        waits || compiler.is_none_or(|compiler| compiler.prepare(fused))
    }

    /// # Safety
    ///
    /// The caller has the rights that [`launch`](Self::launch) needs, to the plan's allocations and the result.
    unsafe fn run_plan(&self, op: &Kernel, plan: Plan, result: Option<&Storage>) -> Result<()> {
        let Plan { fused, storages, nodes } = plan;
        result.map_or(Ok(()), Storage::reserve)?;
        // SAFETY: the nodes, or the job, keep each alive.
        let storages = storages.iter().map(|&storage| unsafe { &*storage }).chain(result);
        let (storages, mut op): (SmallVec<[_; 8]>, _) =
            (storages.collect(), fused.unwrap_or_else(|| op.clone()));
        op.bind(storages.iter().map(|storage| storage.address()));
        // SAFETY: the operands now lie in the allocations, for whose rights the caller answers.
        let outcome = unsafe { self.submit(&op, &storages) };
        let has_run = outcome.as_ref().err().is_none_or(|own| own.kind() == ErrorKind::KernelFault);
        if has_run && !nodes.is_empty() {
            nodes.iter().for_each(|node| _ = node.times_inlined.fetch_add(1, Relaxed));
            self.0.counters.count_fused(nodes.len());
        }
        outcome
    }
}

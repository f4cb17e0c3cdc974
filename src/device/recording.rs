//! A sequence of operations that is replayed as one.

use super::accelerator::Accelerator;
use super::fusion::flush_readers;
use super::recorder::{self, KeptAccess, Step};
use super::replay_lock::{lock_accesses, refuse_replay_while_locked};
use super::replayable::Ownership;
use super::{Access, Device, Usage};
use crate::{DType, Result};
use anyaccel_core::process::Uninherited;
use anyaccel_core::{Captured, Graphs, error};
use std::collections::HashMap;
use std::fmt;
use std::mem::needs_drop;
use std::sync::Arc;

/// Operations that [`Device::record`] has kept, to do again for far less than they cost to call.
///
/// It keeps their tensors and plans alive, and borrows nothing. Any thread may replay it.
pub struct Recording {
    device: Device,
    steps: Uninherited<Vec<Step>>,
    graph: Option<Graph>,
}

/// The steps as one piece of the backend's work.
struct Graph {
    captured: Captured,
    /// One for each allocation. The first stands for the backend's own memory, and so orders replays.
    accesses: Vec<KeptAccess>,
}

impl Device {
    /// Calls `work`, whose operations on this device run as usual, and keeps them to be replayed.
    /// Returns what `work` returns too.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let device = Device::auto()?;
    /// let (mut x, mut step) = (device.zeros::<f32>([2])?, device.ones::<f32>([])?);
    /// let (recording, squares) = device.record(|| {
    ///     x.add_assign(&step)?;
    ///     x.mul(&x)
    /// })?;
    /// step.fill(2.0)?;
    /// recording.replay()?;
    /// assert_eq!(squares.download()?, array![9.0, 9.0].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `work`. Inside it, [`NotRecordable`](crate::ErrorKind::NotRecordable) comes from reading
    /// or awaiting a tensor, from work on another device, from host functions and from
    /// [`raw`](crate::raw) calls. After it, the same comes if other threads took part in the work, or if
    /// it replaced a tensor that it had read.
    pub fn record<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(Recording, R)> {
        let ownership = Ownership { by_closure: can_own(&work), by_result: needs_drop::<R>() };
        let (mut work, mut returned) = (Some(work), None);
        let steps = recorder::collect(self, ownership, &mut || {
            work.take().map(|work| work()).transpose().map(|value| returned = value)
        })?;
        let returned = returned.unwrap_or_else(|| unreachable!("the work has run"));
        Ok((Recording::new(self, steps), returned))
    }

    fn graphs(&self) -> Result<Option<(&Accelerator, &dyn Graphs)>> {
        Ok(self
            .accelerator()?
            .and_then(|accelerator| Some((accelerator, accelerator.backend.graphs()?))))
    }
}

fn can_own<T>(_: &T) -> bool {
    needs_drop::<T>()
}

impl Recording {
    fn new(device: &Device, steps: Vec<Step>) -> Self {
        let log = |error: &_| tracing::debug!("{device} will replay step by step: {error}");
        let graph = Graph::capture(device, &steps).inspect_err(log).ok().flatten();
        Self { device: device.clone(), steps: Uninherited::new(steps), graph }
    }

    /// Queues the operations again, on what their tensors now hold. Values that came from the host,
    /// such as scalars, seeds and uploads, are those that were recorded.
    ///
    /// # Errors
    ///
    /// Those of the operations.
    pub fn replay(&self) -> Result<()> {
        refuse_replay_while_locked()?;
        if recorder::is_active() { self.queue() } else { recorder::unrecorded(|| self.queue()) }
    }

    fn queue(&self) -> Result<()> {
        let inherited =
            || error!(DeviceLost, "the recording belongs to the process that forked this one");
        let steps = self.steps.get().ok_or_else(inherited)?;
        let whole = self.graph.as_ref().zip(self.device.graphs()?);
        let Some((graph, (accelerator, graphs))) = whole.filter(|_| !recorder::is_active()) else {
            // SAFETY: each step was valid when it was recorded, and the replay lock on its allocations stands in
            // for the borrows.
            return steps.iter().try_for_each(|step| unsafe {
                self.device.dispatch(&*step.work, &borrowed(&step.accesses))
            });
        };
        let accesses = borrowed(&graph.accesses);
        flush_readers(&accesses)?;
        let _guard = lock_accesses(&accesses);
        // SAFETY: the stream comes after every conflicting use, the capture and earlier replays.
        let replay = |stream| unsafe { graphs.replay(stream, &graph.captured) };
        accelerator
            .in_order(&accesses, true, replay)
            .map_err(|error| error.context(&self.device))?;
        let families = steps.iter().filter_map(|step| step.work.family());
        families.for_each(|family| self.device.count_operation(family));
        Ok(())
    }

    /// Whether a replay is one launch of a CUDA graph, not one for each operation.
    pub fn is_graph(&self) -> bool {
        self.graph.is_some()
    }
}

fn borrowed(accesses: &[KeptAccess]) -> Vec<Access<'_>> {
    accesses.iter().map(KeptAccess::borrow).collect()
}

impl Graph {
    fn capture(device: &Device, steps: &[Step]) -> Result<Option<Self>> {
        let Some((accelerator, graphs)) =
            device.graphs()?.filter(|_| !steps.is_empty() && !device.diagnostics().is_on())
        else {
            return Ok(None);
        };
        let token = device.allocate(DType::U8, &[1])?;
        let mut accesses = vec![KeptAccess::new(token.storage, token.region, Usage::Overwrite)];
        // A graph would keep using a workspace after it had been freed.
        let no_workspace =
            &mut |_| Err(error!(Unsupported, "a portable routine needs a workspace"));
        let mut captured = None;
        accelerator.in_order(&borrowed(&accesses), false, |stream| {
            // SAFETY: nothing runs, and the steps keep their operands for as long as the graph lives.
            unsafe {
                let mut issue_all = |stream| {
                    steps.iter().try_for_each(|step| {
                        accelerator.issue_with(&*step.work, stream, no_workspace).map(drop)
                    })
                };
                captured = Some(graphs.capture(stream, &mut issue_all)?);
            }
            Ok(None)
        })?;

        let mut places = HashMap::new();
        // A step reads before it writes, and its inputs come after its outputs.
        let reads_first = steps.iter().flat_map(|step| {
            let those = |reads| {
                step.accesses.iter().filter(move |access| (access.usage == Usage::Read) == reads)
            };
            those(true).chain(those(false))
        });
        for &KeptAccess { ref storage, region, usage } in reads_first {
            let place = *places.entry(Arc::as_ptr(storage)).or_insert_with(|| {
                accesses.push(KeptAccess::new(storage.clone(), region, usage));
                accesses.len() - 1
            });
            if accesses[place].usage == Usage::Read && usage != Usage::Read {
                accesses[place].usage = Usage::Update;
            }
        }
        Ok(captured.map(|captured| Self { captured, accesses }))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let Some(Graph { captured, accesses }) = self.graph.take() else { return };
        let Ok(Some((accelerator, graphs))) = self.device.graphs() else { return };
        let _ = accelerator.in_order(&borrowed(&accesses[..1]), false, |stream| {
            // SAFETY: the stream comes after every replay.
            unsafe { graphs.free_captured(stream, captured) };
            Ok(None)
        });
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Recording of {} operations on {}",
            self.steps.get().map_or(0, Vec::len),
            self.device
        )
    }
}

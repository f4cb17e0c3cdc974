//! The moments at which pending results are computed though nothing reads them.

use super::graph::{Input, Locked, Node, has_nodes};
use crate::Result;
use crate::device::{Access, Device, Storage, Usage};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

/// A smaller allocation is not worth a look for memory to release.
pub(in crate::device) const LARGE_BYTES: usize = 64 << 10;

fn compute_all(storages: Vec<Weak<Storage>>) -> Result<()> {
    // One failure should not keep the others from running.
    let compute = |storage: Arc<Storage>| storage.compute_with(storage.device.0.fusion);
    storages.iter().filter_map(Weak::upgrade).map(compute).fold(Ok(()), Result::and)
}

/// Whether a tensor owns an allocation that [`Locked::select`] lends.
fn is_kept(storage: &Arc<Storage>) -> bool {
    Storage::other_owners(storage) > 1
}

/// The memory of dropped tensors that a node keeps in use, also through nodes that have been dropped.
fn held_bytes(graph: &Locked, node: &Node, seen: &mut Vec<*const Storage>) -> usize {
    let mut bytes = 0;
    for Input(input) in &node.inputs {
        if Storage::other_owners(input) == 0 && !seen.contains(&Arc::as_ptr(input)) {
            seen.push(Arc::as_ptr(input));
            bytes += graph.node(input).map_or(input.bytes, |node| held_bytes(graph, &node, seen));
        }
    }
    bytes
}

impl Device {
    /// Queues what this thread has deferred here and the program still holds.
    pub(crate) fn flush_own(&self) -> Result<()> {
        self.flush(|_, _, _, is_own| is_own)
    }

    /// [`flush_own`](Self::flush_own) for every thread, but for what another is recording.
    pub(in crate::device) fn flush_all(&self) -> Result<()> {
        self.flush(|_, _, node, is_own| is_own || node.recording.is_none())
    }

    fn select(
        &self,
        is_wanted: impl Fn(&Locked, &Storage, &Node, bool) -> bool,
    ) -> Vec<Weak<Storage>> {
        Locked::new().select(|graph, storage, node, is_own| {
            storage.device == *self && is_kept(storage) && is_wanted(graph, storage, node, is_own)
        })
    }

    fn flush(&self, is_wanted: impl Fn(&Locked, &Storage, &Node, bool) -> bool) -> Result<()> {
        if has_nodes() { compute_all(self.select(is_wanted)) } else { Ok(()) }
    }

    /// For an allocation of `bytes`, computes this thread's results that hold over `factor` times their size of dropped
    /// tensors. One that fails stays pending, and gives its error to whatever reads it.
    #[inline]
    pub(in crate::device) fn release_held_memory(&self, bytes: usize, factor: usize) {
        if bytes >= LARGE_BYTES {
            let _ = self.flush(|graph, storage, node, is_own| {
                is_own && held_bytes(graph, node, &mut Vec::new()) / factor > storage.bytes
            });
        }
    }

    /// Computes every result that holds a dropped tensor, since memory has run out. Returns whether there was one.
    #[cold]
    pub(in crate::device) fn release_all_held_memory(&self) -> bool {
        let holders = self.select(|graph, _, node, is_own| {
            (is_own || node.recording.is_none()) && held_bytes(graph, node, &mut Vec::new()) > 0
        });
        let has_any = !holders.is_empty();
        let _ = compute_all(holders);
        has_any
    }
}

impl Storage {
    /// Computes the pending results that read this allocation, which is about to change.
    #[inline]
    pub(in crate::device) fn flush_readers(&self) -> Result<()> {
        // The write to a pending allocation is the one that its readers wait for.
        let has_readers = self.deferral.readers.load(SeqCst) > 0 && !self.deferral.is_pending();
        if has_readers { self.compute_readers() } else { Ok(()) }
    }

    #[cold]
    fn compute_readers(&self) -> Result<()> {
        // Those that the program has dropped go with their last reader, and need no memory.
        let mut read: Vec<*const Storage> = vec![self];
        let kept = Locked::new().select(|_, storage, node, _| {
            let depends = node.inputs.iter().any(|input| read.contains(&Arc::as_ptr(&input.0)));
            // One that is kept will be stored, so its own readers can wait.
            read.extend((depends && !is_kept(storage)).then_some(Arc::as_ptr(storage)));
            depends && is_kept(storage)
        });
        compute_all(kept)?;
        // Another thread's plan may keep a dropped one alive.
        let rest = Locked::new()
            .wait_for_reads(self)
            .select(|_, _, node, _| node.inputs.iter().any(|input| std::ptr::eq(&*input.0, self)));
        compute_all(rest)?;
        drop(Locked::new().wait_for_reads(self));
        Ok(())
    }
}

/// [`Storage::flush_readers`] for each access that writes.
#[inline]
pub(in crate::device) fn flush_readers(accesses: &[Access<'_>]) -> Result<()> {
    let mut writes = accesses.iter().filter(|access| access.usage != Usage::Read);
    writes.try_for_each(|access| access.view.storage.flush_readers())
}

//! Runs work on several tensors: in order with their other uses, or on copies in host memory.

use super::View;
use super::accelerator::Accelerator;
use super::deferred::Causes;
use crate::{DType, ErrorKind, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::kernel::LateCheck;
use anyaccel_core::ops::Usage;
use anyaccel_core::{Layout, Operand, Region, StreamId};

#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub view: View<'a>,
    pub usage: Usage,
}

impl Accelerator {
    /// Calls `work` with this thread's stream, once that comes after every conflicting use.
    #[inline]
    pub(super) fn in_order(
        &self,
        accesses: &[Access<'_>],
        is_long: bool,
        work: impl FnOnce(StreamId) -> Result<Option<LateCheck>>,
    ) -> Result<()> {
        let (queue, mut causes) = (self.current_queue()?, Causes::default());
        let reads = || accesses.iter().filter(|access| access.usage == Usage::Read);
        let writes = || accesses.iter().filter(|access| access.usage != Usage::Read);
        reads().try_for_each(|read| read.view.storage.before_read(&queue, &mut causes))?;
        for Access { view, usage } in writes() {
            view.storage.before_write(
                &queue,
                *usage == Usage::Update || view.is_partial(),
                &mut causes,
            )?;
        }
        // Whatever waits for an earlier lazy event then waits for no long operation that came after it.
        if is_long {
            queue.record_pending()?;
        }
        let (check, failure) =
            work(queue.stream()).map_or_else(|error| (None, Some(error)), |check| (check, None));

        // Even a failure may have queued some work.
        let event = queue.lazy_event()?;
        let deferred = self.deferred_errors.defer(causes, check, &event);
        let was_refused = failure.as_ref().is_some_and(|error| {
            matches!(
                error.kind(),
                ErrorKind::Unsupported | ErrorKind::OutOfMemory | ErrorKind::InvalidArgument
            )
        });
        reads().try_for_each(|read| read.view.storage.after_read(&event))?;
        for Access { view, .. } in writes() {
            match was_refused {
                true => view.storage.after_read(&event)?,
                false => {
                    view.storage.after_write(event.clone(), failure.as_ref(), deferred.clone())?
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

/// Calls `work` with copies of the operands in host memory, and writes back those that it changes.
/// Whole spans travel, since the device may be unable even to gather a strided view.
///
/// # Safety
///
/// The caller has the right to write the allocations that are written.
pub(super) unsafe fn through_host(
    accesses: &[Access<'_>],
    work: impl FnOnce(&[Operand]) -> Result<()>,
) -> Result<()> {
    let mut copies: Vec<(View<'_>, HostBuffer, bool)> = Vec::new();
    let mut relocated = Vec::new();
    for Access { view, .. } in accesses {
        if view.region.layout().is_empty() {
            relocated.push(view.operand()?);
            continue;
        }
        let known = copies.iter().position(|(span, ..)| std::ptr::eq(span.storage, view.storage));
        if known.is_none() {
            let sharing =
                || accesses.iter().filter(|other| std::ptr::eq(other.view.storage, view.storage));
            let span = view.with(byte_span(sharing().map(|other| &other.view.region))?);
            let copy = HostBuffer::new(span.region.bytes())?;
            if sharing().any(|other| other.usage != Usage::Overwrite)
                || view.region.bytes() < span.region.bytes()
            {
                // SAFETY: the copy has the span's size, and bytes need not be initialised.
                unsafe { span.download(&span.operand()?.with_address(copy.address()))? };
            }
            copies.push((span, copy, sharing().any(|other| other.usage != Usage::Read)));
        }
        let (span, copy, _) = &copies[known.unwrap_or(copies.len() - 1)];
        relocated.push(
            view.operand()?
                .with_address(copy.address().offset(view.region.offset - span.region.offset)),
        );
    }
    work(&relocated)?;
    for (span, copy, _) in copies.iter().filter(|(.., is_written)| *is_written) {
        // SAFETY: the copy mirrors the span, and the right to write covers the allocation.
        unsafe { span.upload(&span.operand()?.with_address(copy.address()))? };
    }
    Ok(())
}

/// The bytes from the lowest element of some regions to the highest.
fn byte_span<'a>(regions: impl Iterator<Item = &'a Region>) -> Result<Region> {
    let spans = regions.map(Region::span).filter(|span| !span.is_empty());
    let all = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
    Ok(Region::new(DType::U8, Layout::contiguous(&[all.len()])?).shifted(all.start))
}

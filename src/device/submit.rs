//! The one way by which an operation reaches a backend.

use super::accelerator::Accelerator;
use super::{Buffer, Device, Storage, View};
use crate::{DType, ErrorKind, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Address, Layout, Operand};
use anyaccel_cpu::CpuBackend;

/// An operation with this much arithmetic, or this many elements, takes far longer than an event.
const LONG_FLOPS: f64 = 2e8;
const LONG_ELEMENTS: usize = 1 << 20;

impl Device {
    /// Runs an operation on this CPU device.
    ///
    /// # Safety
    ///
    /// The operands are valid host memory, and nothing else uses the output.
    #[inline]
    pub(crate) unsafe fn run_on_host(&self, op: &Op) -> Result<()> {
        debug_assert!(self.is_cpu());
        // SAFETY: the caller makes the same promise.
        unsafe { op.run(self.host(), CpuBackend::STREAM)? };
        self.count(op);
        Ok(())
    }

    #[inline]
    fn count(&self, op: &Op) {
        if let Some(family) = op.family() {
            self.0.counters.count_operation(family);
        }
    }
}

impl View<'_> {
    /// Queues an operation whose output is this view, in order with every use of its operands.
    ///
    /// # Safety
    ///
    /// The operation's inputs lie in `inputs`, in order, and are initialised. The caller has the
    /// right to write the output, and nobody has the right to write the inputs.
    pub(crate) unsafe fn submit(&self, op: &Op, inputs: &[&Storage]) -> Result<()> {
        let device = self.device();
        inputs.iter().try_for_each(|input| device.check_same(&input.device))?;
        // SAFETY: the caller makes the same promises, and the CPU's memory is host memory.
        unsafe {
            let Some(accelerator) = device.accelerator()? else { return device.run_on_host(op) };
            if op.family().is_none() {
                return Ok(());
            }
            self.enqueue(accelerator, op, inputs).or_else(|error| {
                let cpu = device.stand_in(&error).ok_or_else(|| error.context(device))?;
                device.note_fallback(&error);
                self.run_through_host(cpu, op, inputs)
            })
        }
    }

    unsafe fn enqueue(
        &self,
        accelerator: &Accelerator,
        op: &Op,
        inputs: &[&Storage],
    ) -> Result<()> {
        let queue = accelerator.current_queue()?;
        inputs.iter().try_for_each(|input| input.before_read(&queue))?;
        self.storage.before_write(&queue, op.reads_output() || self.is_partial())?;
        // Whatever waits for a mark then waits for no long operation that came after it.
        if op.flops() >= LONG_FLOPS || self.operand.layout().len() >= LONG_ELEMENTS {
            queue.seal()?;
        }
        // SAFETY: the queue is open, and has been ordered after every conflicting use.
        let outcome = unsafe { op.run(&*accelerator.backend, queue.stream()) };

        // Even a failure may have queued some work.
        let mark = queue.mark()?;
        inputs.iter().try_for_each(|input| input.after_read(&mark))?;
        match &outcome {
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::OutOfMemory) =>
            {
                self.storage.after_read(&mark)?;
            }
            _ => self.storage.after_write(mark, outcome.as_ref().err())?,
        }
        outcome.map(|()| self.device().count(op))
    }

    /// Runs on the CPU what the device cannot. Whole spans travel, since the device may be unable
    /// even to gather a strided view.
    unsafe fn run_through_host(&self, cpu: &Device, op: &Op, inputs: &[&Storage]) -> Result<()> {
        let storages = || std::iter::once(self.storage).chain(inputs.iter().copied());
        let mut copies: Vec<(View<'_>, HostBuffer)> = Vec::new();
        let mut relocated = Vec::new();
        for (storage, operand) in storages().zip(op.operands()) {
            let known = copies.iter().position(|(span, _)| std::ptr::eq(span.storage, storage));
            if known.is_none() {
                let sharing = storages()
                    .zip(op.operands())
                    .filter(|(other, _)| std::ptr::eq(*other, storage));
                let span =
                    View { storage, operand: byte_span(sharing.map(|(_, operand)| operand))? };
                let copy = HostBuffer::new(span.operand.bytes())?;
                if !copies.is_empty() || op.reads_output() || operand.bytes() < span.operand.bytes()
                {
                    // SAFETY: the copy has the span's size, and bytes need not be initialised.
                    unsafe { span.download(&span.operand.with_address(copy.address()))? };
                }
                copies.push((span, copy));
            }
            let (span, copy) = &copies[known.unwrap_or(copies.len() - 1)];
            let offset = position(operand.address()) - position(span.operand.address());
            relocated.push(operand.with_address(copy.address().offset(offset as isize)));
        }
        let (output, copy) = &copies[0];
        // SAFETY: the copies mirror the operands, and the right to write covers the allocation.
        unsafe {
            cpu.run_on_host(&op.relocated(&relocated))?;
            output.upload(&output.operand.with_address(copy.address()))
        }
    }

    /// Copies another view here, broadcasting it.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    pub(crate) unsafe fn assign(&self, input: &View<'_>) -> Result<()> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(&ops::assign(&input.operand, &self.operand)?, &[input.storage]) }
    }

    /// A row-major copy of initialised elements, on any device.
    pub(crate) fn to(self, device: &Device) -> Result<Buffer> {
        let copy = device.allocate(self.operand.dtype(), self.operand.shape())?;
        // SAFETY: the copy is new, and holding a view keeps writers away.
        unsafe { copy.view().receive(&self)? };
        Ok(copy)
    }
}

fn position(address: Address) -> usize {
    address.as_ptr::<u8>().addr()
}

/// The bytes from the lowest element of some operands to the highest.
fn byte_span<'a>(operands: impl Iterator<Item = &'a Operand>) -> Result<Operand> {
    let ends = operands.map(Operand::span).map(|span| (span.start, span.end));
    let nothing = Address::new(std::ptr::null::<u8>());
    let (start, end) =
        ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((nothing, nothing));
    Ok(Operand::new(start, DType::U8, Layout::contiguous(&[position(end) - position(start)])?))
}

//! Operations of every kind behind one trait, for the rare runs that are recorded or watched.

use super::exclusion::hold_all;
use super::{Access, Device, recorder};
use crate::device::verification::Checkable;
use crate::{Family, Result};
use anyaccel_core::ops::{Descriptor, Kernel, Op};
use anyaccel_core::{Backend, StreamId};
use std::any::Any;

/// The accesses that its methods take are its operands, in order. Callers have the right to write
/// those that are written, and nobody has the right to write the others.
pub(super) trait Operation: Send + Sync {
    fn family(&self) -> Option<Family>;

    fn checkable(&self) -> &dyn Checkable;

    fn boxed(&self) -> Box<dyn Operation>;

    /// How many of its operands mean something to the user.
    fn described_operands(&self) -> usize {
        usize::MAX
    }

    /// Queues it, in order with every use of its operands.
    unsafe fn submit_unobserved(&self, device: &Device, accesses: &[Access<'_>]) -> Result<()>;

    /// Hands it straight to a backend.
    unsafe fn issue(&self, backend: &dyn Backend, stream: StreamId) -> Result<()>;

    /// What keeps its plans from being evicted.
    fn plans(&self, _: &dyn Backend) -> Option<Box<dyn Any + Send + Sync>> {
        None
    }
}

impl Device {
    /// The way by which every operation on tensors is run.
    ///
    /// # Safety
    ///
    /// As [`Operation`] says.
    #[inline]
    pub(super) unsafe fn submit(&self, op: &dyn Operation, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: the caller makes the same promises.
        unsafe {
            if recorder::is_active() {
                return recorder::run_and_note(self, op, accesses);
            }
            let _held = hold_all(accesses);
            if self.watch().is_on() {
                self.run_watched(op, accesses)
            } else {
                op.submit_unobserved(self, accesses)
            }
        }
    }
}

impl Operation for Op {
    fn family(&self) -> Option<Family> {
        self.family()
    }

    fn checkable(&self) -> &dyn Checkable {
        self
    }

    fn boxed(&self) -> Box<dyn Operation> {
        Box::new(self.clone())
    }

    unsafe fn submit_unobserved(&self, device: &Device, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: the caller makes the same promises.
        unsafe { device.queue_op(self, accesses) }
    }

    unsafe fn issue(&self, backend: &dyn Backend, stream: StreamId) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.run(backend, stream) }
    }

    fn plans(&self, backend: &dyn Backend) -> Option<Box<dyn Any + Send + Sync>> {
        if let Self::Fft(fft) = self { backend.plan_fft(fft).ok() } else { None }
    }
}

impl Operation for Kernel {
    fn family(&self) -> Option<Family> {
        Some(Family::Kernel)
    }

    fn checkable(&self) -> &dyn Checkable {
        self
    }

    fn boxed(&self) -> Box<dyn Operation> {
        Box::new(self.clone())
    }

    unsafe fn submit_unobserved(&self, device: &Device, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: the caller makes the same promises.
        unsafe { device.queue_kernel(self, accesses) }
    }

    unsafe fn issue(&self, backend: &dyn Backend, stream: StreamId) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { backend.kernel(stream, self) }.map(drop)
    }
}

pub(super) struct Whole<D>(pub D);

impl<D: Descriptor + Checkable + Sync> Operation for Whole<D> {
    fn family(&self) -> Option<Family> {
        Some(D::FAMILY)
    }

    fn checkable(&self) -> &dyn Checkable {
        &self.0
    }

    fn boxed(&self) -> Box<dyn Operation> {
        Box::new(Self(self.0.clone()))
    }

    fn described_operands(&self) -> usize {
        // Any further one is a workspace.
        5
    }

    unsafe fn submit_unobserved(&self, device: &Device, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: the caller makes the same promises.
        unsafe { device.queue_whole(&self.0, accesses) }
    }

    unsafe fn issue(&self, backend: &dyn Backend, stream: StreamId) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the operands.
        unsafe { self.0.run(backend, stream) }
    }
}

//! The one way by which an operation reaches a backend.

use super::accelerator::Accelerator;
use super::access::through_host;
use super::fusion::flush_readers;
use super::replay_lock::{lock_accesses, lock_for_user_code};
use super::verification::Checkable;
use super::{Access, Buffer, Device, Storage, Usage, View, recorder, trace};
use crate::{Error, Family, Result};
use anyaccel_core::kernel::RawLaunch;
use anyaccel_core::ops::{self, Op, Operation};
use anyaccel_core::{Operand, Queued, StreamId};
use anyaccel_cpu::CpuBackend;
use anyaccel_kernels::routines;
use smallvec::SmallVec;

impl Device {
    /// Queues an operation, in order with every other use of its operands.
    ///
    /// # Safety
    ///
    /// The operands lie in `storages`, in order, and those that are read are initialised. The caller
    /// has the right to write those that are written, and nobody has the right to write the others.
    #[inline]
    pub(crate) unsafe fn submit(&self, op: &dyn Checkable, storages: &[&Storage]) -> Result<()> {
        storages.iter().try_for_each(|storage| self.check_same(&storage.device))?;
        if op.family().is_none() {
            return self.health();
        }
        // `collect` would copy each region several times, which shows in a small call.
        let mut accesses = SmallVec::<[_; 4]>::new();
        for (&storage, &(operand, usage)) in storages.iter().zip(&op.usages()) {
            accesses.push(Access { view: View { storage, region: operand.region() }, usage });
        }
        // SAFETY: the accesses are the operands, for whose rights the caller answers.
        unsafe { self.dispatch(op, &accesses) }
    }

    /// Passes an operation through the hooks for fusion, recording, logging and verification.
    ///
    /// # Safety
    ///
    /// The accesses are the operands, in order, with the rights that [`submit`](Self::submit) needs.
    #[inline]
    pub(super) unsafe fn dispatch(
        &self,
        op: &dyn Checkable,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        flush_readers(accesses)?;
        // SAFETY: each path needs only the accesses and rights that the caller gives.
        unsafe {
            if recorder::is_active() {
                return recorder::run_and_note(self, op, accesses);
            }
            let _guard = lock_accesses(accesses);
            if self.diagnostics().is_on() {
                self.run_with_diagnostics(op, accesses)
            } else {
                self.run(op, accesses)
            }
        }
    }

    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    #[inline]
    pub(super) unsafe fn run(&self, op: &dyn Operation, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: `queue` orders the stream after conflicting uses, and gives the CPU only host memory.
        unsafe {
            let on_cpu = |cpu: &CpuBackend, copies: Option<&[Operand]>| {
                let moved = copies.map(|copies| op.relocated(copies));
                moved.as_deref().unwrap_or(op).run(cpu, CpuBackend::STREAM).map(drop)
            };
            self.queue(
                op.family(),
                || op.is_long(),
                accesses,
                |accelerator, stream| accelerator.issue(op, stream),
                on_cpu,
            )
        }
    }

    /// The one place where work is queued, falls back to the CPU, and is counted. `on_cpu` is given copies of
    /// the operands if their own memory is not the host's.
    ///
    /// # Safety
    ///
    /// The caller has the right to write the accesses that are written.
    #[inline]
    unsafe fn queue(
        &self,
        family: Option<Family>,
        is_long: impl FnOnce() -> bool,
        accesses: &[Access<'_>],
        on_device: impl FnOnce(&Accelerator, StreamId) -> Result<Queued>,
        on_cpu: impl FnOnce(&CpuBackend, Option<&[Operand]>) -> Result<()>,
    ) -> Result<()> {
        let mut ran_on = self;
        if let Some(accelerator) = self.accelerator()? {
            let work = |stream| on_device(accelerator, stream);
            if let Err(error) = accelerator.in_order(accesses, is_long(), work) {
                ran_on = self.fall_back(error)?;
                // SAFETY: only the accesses that the caller may write are written back.
                unsafe { through_host(accesses, |copies| on_cpu(self.host(), Some(copies)))? };
            }
        } else {
            on_cpu(self.host(), None)?;
        }
        ran_on.count_operation(family);
        Ok(())
    }

    /// Runs an operation on this CPU device, in memory that no tensor owns.
    ///
    /// # Safety
    ///
    /// The operands are valid host memory, and nothing else uses the output.
    #[inline]
    pub(crate) unsafe fn run_on_host(&self, op: &Op) -> Result<()> {
        debug_assert!(self.is_cpu());
        // SAFETY: the CPU backend is synchronous, so the caller's memory outlasts the work.
        unsafe { op.run(self.host(), CpuBackend::STREAM)? };
        self.count_operation(op.family());
        Ok(())
    }

    #[inline]
    pub(crate) fn count_operation(&self, family: impl Into<Option<Family>>) {
        if let Some(family) = family.into() {
            self.0.counters.count_operation(family);
        }
    }

    pub(super) fn check_all_here(&self, accesses: &[Access<'_>]) -> Result<()> {
        accesses.iter().try_for_each(|access| self.check_same(access.view.device()))
    }

    /// The CPU, if work may go there after `error`, which is then counted as a fallback.
    pub(crate) fn fall_back(&self, error: Error) -> Result<&Self> {
        let cpu = self.stand_in(&error).ok_or_else(|| error.context(self))?;
        self.note_fallback(&error);
        Ok(cpu)
    }

    /// Queues raw code on a CUDA device, and elsewhere calls `on_cpu` with the tensors in host memory.
    ///
    /// # Safety
    ///
    /// The caller has the rights that [`submit`](Self::submit) needs, and the code uses only the tensors, as the accesses say.
    pub(crate) unsafe fn launch_raw(
        &self,
        launch: &RawLaunch<'_>,
        accesses: &[Access<'_>],
        on_cpu: &mut dyn FnMut(&[Operand]),
    ) -> Result<()> {
        self.check_all_here(accesses)?;
        recorder::refuse("a raw kernel")?;
        flush_readers(accesses)?;
        let _guard = lock_for_user_code(accesses);
        if self.diagnostics().logs {
            let operands =
                accesses.iter().map(|access| (access.view.region, access.usage != Usage::Read));
            trace::log(self, trace::describe("raw kernel", operands), "its operands are there");
        }
        if launch.grid.contains(&0) {
            return self.health();
        }
        let mut on_host = |copies: Option<&[Operand]>| {
            let own: Vec<_> =
                accesses.iter().map(|access| access.view.operand()).collect::<Result<_>>()?;
            on_cpu(copies.unwrap_or(&own));
            Ok(())
        };
        // SAFETY: the caller answers for the code and the rights, and `queue` orders the stream.
        unsafe {
            // For other accelerators the closure is the kernel itself, so running it is no fallback.
            if !self.is_cpu() && self.backend()?.cuda().is_none() {
                through_host(accesses, |copies| on_host(Some(copies)))?;
                self.count_operation(Family::Kernel);
                return Ok(());
            }
            let on_device =
                |_: &Accelerator, stream| self.cuda()?.1.launch_raw(stream, launch).map(|()| None);
            self.queue(
                Some(Family::Kernel),
                || true,
                accesses,
                on_device,
                |_, copies| on_host(copies),
            )
        }
    }
}

impl View<'_> {
    /// Queues an operation whose first operand is this view, in order with every use of its operands.
    ///
    /// # Safety
    ///
    /// The other operands lie in `others`, in order, and are initialised. The caller has the right to
    /// write the outputs, and nobody has the right to write the inputs.
    pub(crate) unsafe fn submit(&self, op: &Op, others: &[&Storage]) -> Result<()> {
        let mut storages = SmallVec::<[_; 4]>::new();
        storages.push(self.storage);
        others.iter().for_each(|other| storages.push(other));
        // SAFETY: the storages are the operands', for whose rights the caller answers.
        unsafe { self.device().submit(op, &storages) }
    }

    /// Copies another view here, broadcasting it.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    pub(crate) unsafe fn assign(&self, input: &View<'_>) -> Result<()> {
        let has_dense_rows = self.region.strides().last().is_none_or(|&stride| stride == 1);
        // SAFETY: the caller has the right to write this view, and keeps writers from the input.
        unsafe {
            if input.storage.deferral.is_pending() && has_dense_rows {
                let op = ops::assign(&input.outline(), &self.outline())?;
                if let Op::Assign(op) = op {
                    let mut copy = routines::plain_copy(op.input(), op.output())?;
                    return self.device().launch(&mut copy, &[input.storage, self.storage]);
                }
            }
            self.submit(&ops::assign(&input.operand()?, &self.operand()?)?, &[input.storage])
        }
    }

    /// A row-major copy of initialised elements, on any device.
    pub(crate) fn to(self, device: &Device) -> Result<Buffer> {
        let copy = device.allocate(self.region.dtype(), self.region.shape())?;
        // SAFETY: the copy is new, and holding a view keeps writers away.
        unsafe { copy.view().receive(&self)? };
        Ok(copy)
    }
}

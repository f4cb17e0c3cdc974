//! The one way by which an operation reaches a backend.

use super::access::through_host;
use super::exclusion::hold_for_user_code;
use super::{Access, Buffer, Device, Storage, Usage, View, recorder, trace};
use crate::{DeviceKind, Error, Family, Result};
use anyaccel_core::kernel::RawLaunch;
use anyaccel_core::ops::{self, Kernel, Op};
use anyaccel_core::{Backend, Operand};
use anyaccel_cpu::CpuBackend;
use smallvec::SmallVec;

/// An operation with this much arithmetic, or this many elements, takes far longer than an event.
const LONG_FLOPS: f64 = 2e8;
pub(super) const LONG_ELEMENTS: usize = 1 << 20;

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
            self.count_operation(family);
        }
    }

    #[inline]
    pub(crate) fn count_operation(&self, family: Family) {
        self.0.counters.count_operation(family);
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

    /// Queues a kernel, in order with every use of its tensors.
    ///
    /// # Safety
    ///
    /// The accesses are the kernel's operands, in order. The caller has the right to write those that
    /// are written, and nobody has the right to write the others.
    pub(crate) unsafe fn launch(&self, op: &Kernel, accesses: &[Access<'_>]) -> Result<()> {
        self.check_all_here(accesses)?;
        if op.invocations() == 0 {
            return self.health();
        }
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(op, accesses) }
    }

    pub(super) unsafe fn queue_kernel(&self, op: &Kernel, accesses: &[Access<'_>]) -> Result<()> {
        let on_host = |cpu: &Self, op: &Kernel| {
            // SAFETY: the caller vouches for the operands, and the CPU is given them in host memory.
            unsafe { cpu.host().kernel(CpuBackend::STREAM, op)? };
            cpu.count_operation(Family::Kernel);
            Ok(())
        };
        let Some(accelerator) = self.accelerator()? else { return on_host(self, op) };
        let is_long = op.invocations() >= LONG_ELEMENTS
            || op.invocations() as f64 * f64::from(op.program().weight) >= LONG_FLOPS;
        // SAFETY: the caller makes the same promises, and the stream comes after every conflicting use.
        unsafe {
            if let Err(error) = accelerator
                .in_order(accesses, is_long, |stream| accelerator.backend.kernel(stream, op))
            {
                let cpu = self.fall_back(error)?;
                return through_host(accesses, |copies| on_host(cpu, &op.relocated(copies)));
            }
        }
        self.count_operation(Family::Kernel);
        Ok(())
    }

    pub(super) unsafe fn queue_op(&self, op: &Op, accesses: &[Access<'_>]) -> Result<()> {
        // SAFETY: the caller vouches for the accesses, and the CPU's memory is host memory.
        unsafe {
            let Some(accelerator) = self.accelerator()? else { return self.run_on_host(op) };
            let is_long = op.flops() >= LONG_FLOPS
                || accesses[0].view.operand.layout().len() >= LONG_ELEMENTS;
            if let Err(error) = accelerator.in_order(accesses, is_long, |stream| {
                op.run(&*accelerator.backend, stream).map(|()| None)
            }) {
                let cpu = self.fall_back(error)?;
                return through_host(accesses, |copies| cpu.run_on_host(&op.relocated(copies)));
            }
        }
        self.count(op);
        Ok(())
    }

    /// Queues raw code on a CUDA device, and elsewhere calls `on_cpu` with the tensors in host memory.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), and the code uses only the tensors, as the accesses say.
    pub(crate) unsafe fn launch_raw(
        &self,
        launch: &RawLaunch<'_>,
        accesses: &[Access<'_>],
        on_cpu: &mut dyn FnMut(&[Operand]),
    ) -> Result<()> {
        self.check_all_here(accesses)?;
        recorder::refuse("a raw kernel")?;
        let _held = hold_for_user_code(accesses);
        if self.watch().logs {
            let operands =
                accesses.iter().map(|access| (&access.view.operand, access.usage != Usage::Read));
            trace::log(self, trace::describe("raw kernel", operands), "its operands are there");
        }
        let mut on_host = |operands: &[Operand]| {
            on_cpu(operands);
            Ok(())
        };
        // SAFETY: the caller makes the same promises, and the stream comes after every conflicting use.
        unsafe {
            match self.accelerator()? {
                _ if launch.grid.contains(&0) => return Ok(()),
                None => {
                    on_host(&accesses.iter().map(|access| access.view.operand).collect::<Vec<_>>())?
                }
                Some(accelerator)
                    if matches!(self.info().kind(), DeviceKind::Cuda | DeviceKind::Logical) =>
                {
                    let queue =
                        |stream| accelerator.backend.launch_raw(stream, launch).map(|()| None);
                    if let Err(error) = accelerator.in_order(accesses, true, queue) {
                        return self.fall_back(error).and_then(|_| through_host(accesses, on_host));
                    }
                }
                Some(_) => through_host(accesses, on_host)?,
            }
        }
        self.count_operation(Family::Kernel);
        Ok(())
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
        let device = self.device();
        others.iter().try_for_each(|other| device.check_same(&other.device))?;
        if op.family().is_none() {
            return device.health();
        }
        let usage = if op.reads_output() { Usage::Update } else { Usage::Overwrite };
        let storages = [self.storage].into_iter().chain(others.iter().copied());
        let access = |(index, (storage, &operand))| Access {
            view: View { storage, operand },
            usage: if index < op.outputs() { usage } else { Usage::Read },
        };
        let accesses: SmallVec<[_; 3]> =
            storages.zip(op.operands()).enumerate().map(access).collect();
        // SAFETY: the caller makes the same promises.
        unsafe { device.submit(op, &accesses) }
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

//! Queues the operations that have many operands: factorisations and sparse work.

use super::access::through_host;
use super::exclusion::hold_all;
use super::operation::Whole;
use super::recorder;
use super::{Access, Buffer, Device, Storage, Usage, View};
use crate::device::verification::Checkable;
use crate::{DType, Family, Result};
use anyaccel_core::ops::{Combine, Descriptor, Sparse, SparsePlan};
use anyaccel_core::{Backend, bail};
use anyaccel_cpu::CpuBackend;

impl Device {
    /// Queues an operation, in order with every use of its operands.
    ///
    /// # Safety
    ///
    /// The operands lie in `storages`, in order, and those that are read are initialised. The caller
    /// has the right to write those that are written, and nobody has the right to write the others.
    pub(crate) unsafe fn submit_whole<D: Descriptor + Checkable + Sync>(
        &self,
        op: &D,
        storages: &[&Storage],
    ) -> Result<()> {
        let access = |(index, (&storage, &operand))| Access {
            view: View { storage, operand },
            usage: op.usage(index),
        };
        let accesses: Vec<_> = storages.iter().zip(op.operands()).enumerate().map(access).collect();
        self.check_all_here(&accesses)?;
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(&Whole(op.clone()), &accesses) }
    }

    pub(super) unsafe fn queue_whole<D: Descriptor>(
        &self,
        op: &D,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        let on_host = |cpu: &Self, op: &D| {
            // SAFETY: the caller vouches for the operands, and the CPU is given them in host memory.
            unsafe { op.run(cpu.host(), CpuBackend::STREAM)? };
            cpu.count_operation(D::FAMILY);
            Ok(())
        };
        let Some(accelerator) = self.accelerator()? else { return on_host(self, op) };
        let is_long = op
            .operands()
            .iter()
            .any(|operand| operand.layout().len() >= super::submit::LONG_ELEMENTS);
        // SAFETY: the caller makes the same promises, and the stream comes after every conflicting use.
        unsafe {
            if let Err(error) = accelerator.in_order(accesses, is_long, |stream| {
                op.run(&*accelerator.backend, stream).map(|()| None)
            }) {
                let cpu = self.fall_back(error)?;
                return through_host(accesses, |copies| on_host(cpu, &op.relocated(copies)));
            }
        }
        self.count_operation(D::FAMILY);
        Ok(())
    }

    /// What the backend wants kept for operations like `op`. One that it cannot do has no plan.
    pub(crate) fn plan_sparse(&self, op: &Sparse) -> Result<Option<SparsePlan>> {
        let Some(accelerator) = self.accelerator()? else { return Ok(None) };
        // SAFETY: the current queue is open.
        match unsafe { accelerator.backend.plan_sparse(accelerator.current_queue()?.stream(), op) }
        {
            Err(error) if self.stand_in(&error).is_some() => Ok(None),
            outcome => outcome.map_err(|error| error.context(self)),
        }
    }

    /// Makes a sparse matrix and waits. Returns its columns and values.
    ///
    /// # Safety
    ///
    /// `inputs` are the arrays of the operation's matrices, and `offsets` is its new output.
    pub(crate) unsafe fn combine(
        &self,
        op: &Combine,
        inputs: &[View<'_>],
        offsets: View<'_>,
    ) -> Result<[Buffer; 2]> {
        recorder::refuse("making a sparse matrix from two others")?;
        let reads = inputs.iter().map(|&view| Access { view, usage: Usage::Read });
        let accesses: Vec<_> =
            reads.chain([Access { view: offsets, usage: Usage::Overwrite }]).collect();
        let _held = hold_all(&accesses);
        let (dtype, mut made) = (op.inputs()[0].values().dtype(), None);
        let mut room = |entries: usize| {
            anyaccel_core::ops::check_count(entries, "entries")?;
            let arrays =
                [self.allocate(DType::I32, &[entries])?, self.allocate(dtype, &[entries])?];
            Ok(made.insert(arrays).each_ref().map(|array| array.operand.address()))
        };
        // SAFETY: the caller vouches for the operands, and the stream comes after every conflicting use.
        // The new arrays need no order, for the backend has finished with them when it returns.
        unsafe {
            match self.accelerator()? {
                None => self.host().combine(CpuBackend::STREAM, op, &mut room)?,
                Some(accelerator) => {
                    accelerator.in_order(&accesses, true, |stream| {
                        accelerator.backend.combine(stream, op, &mut room).map(|()| None)
                    })?;
                }
            }
        }
        let Some(arrays) = made else {
            bail!(DeviceFailure, "{self} made no room for a sparse result")
        };
        self.count_operation(Family::Sparse);
        if self.watch().is_on() {
            self.watch_combination(
                op,
                &[inputs, &[offsets, arrays[0].view(), arrays[1].view()]].concat(),
            )?;
        }
        Ok(arrays)
    }
}
